//! Plain shell variables.

use super::super::Verdict::{Allow, Deny};
use super::Setting;

#[test]
fn a_variable_that_is_surely_set_stands_for_its_value() {
    for setting in [Setting::read_only(), Setting::read_only().zsh()] {
        setting.expect(
            Allow,
            r#"
            f=passwd; wc -l $f
            DIR=/var/log⏎ls "$DIR"/apt
            a=/etc b=$a/passwd; cat $b
            f=~/notes; cat $f
            cd /etc && f=passwd && cat $f
            n=$(wc -l < passwd); echo "$n"
            d=/etc; for f in passwd group; do p=$d/$f; cat $p; done
        "#,
        );
    }
}

#[test]
fn a_value_that_may_be_another_is_not_trusted() {
    Setting::read_only().expect(
        Deny,
        r#"
        f=/opt/x; cat $f
        f=/opt/x; false && f=passwd; cat $f
        f=/opt/x; true || f=passwd && cat $f
        f=/opt/x; false && f=passwd || cat $f
        f=/opt/x; (f=passwd); cat $f
        f=/opt/x; f=passwd | true; cat $f
        f=/opt/x; f=passwd & cat $f
        f=/opt/x; echo $(f=passwd); cat $f
        f=/opt/x; if false; then f=passwd; else cat $f; fi
        f=passwd; while true; do cat $f; f=/opt/x; done
        f=passwd; for a in $b; do cat $f; f=/opt/x; done
        f=passwd; read f; cat $f
        f=passwd; f=/opt/x g=$(cat $f)
        f=passwd; f=/opt/x <$f
        f=passwd; f+=/../../opt; cat $f
        f=~root/x; cat $f
        f={/opt/x,passwd}; cat $f
        o=-o; sort $o x
        f=passwd cat group
        PATH=/etc; ls
        GIT_DIR=/etc; git log
    "#,
    );
}
