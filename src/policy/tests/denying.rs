//! The deny list.

use super::super::Verdict::{Allow, Deny};
use super::super::deny_listed;
use super::{Setting, list};

/// Only the deny list refuses here.
fn permissive() -> Setting {
    Setting {
        confirm: false,
        ..Setting::ops()
    }
}

#[test]
fn other_spellings_of_a_denied_command_are_denied() {
    permissive().expect(
        Deny,
        r#"
        re\boot
        re\⏎boot
        $'re\x62\157ot'
        {reboot,now}
        ./reboot
        A=1 reboot
        2>/dev/null reboot
        x=reboot; $x
        for c in ls reboot; do $c; done
        ls⏎\reboot
        rm -Rf /
        rm / -rf
        rm -rf -- /
        rm -vfr --no-preserve-root /.
        rm --rec --for /tmp/..
        rm -rf ..
        rm -rf /{tmp/a,}
        cd / && rm -rf *
        sudo rm -rf /*
        rm >/dev/null -rf /
        dd bs=1 if=//dev/./sda
        cd /dev; dd if=zero
        systemctl -q restart a
        /usr/sbin/mkfs.xfs a
        : () { : | : & } ; :
        bash -c ':(){ :|:& };:'
    "#,
    );
}

#[test]
fn denying_looks_through_wrappers_and_constructs() {
    permissive().expect(
        Deny,
        r#"
        sudo -Eu root -- env -i A=1 nohup reboot
        sudo --user root reboot
        command exec -a x reboot
        time -p reboot
        timeout -s KILL 5 reboot
        stdbuf -oL setsid reboot
        env -S 'reboot now'
        busybox reboot
        chroot /mnt reboot
        flock x -c reboot
        su root -c reboot
        watch -n 1 'ls; reboot'
        xargs -n 1 -I{} sh -c 'reboot {}'
        find . -exec ls \; -execdir reboot {} +
        bash -o pipefail -ec "sh -c 'eval reboot'"
        ssh -p 22 box sudo reboot
        ssh box <<E⏎reboot⏎E
        echo reboot | sh
        bash <<< reboot
        trap reboot EXIT
        alias a=reboot
        f() { reboot; }
        case a in a) reboot;; esac
        [[ -n $(reboot) ]]
        echo ${a:-$(reboot)} 
        echo $(( $(reboot) ))
        a=($(reboot))
        export a=`reboot`
        echo `ls` `reboot`
        cat <<E⏎`reboot`⏎E
        cat <<E⏎  $(reboot)⏎E
        ! reboot
        coproc reboot
    "#,
    );
}

#[test]
fn denying_looks_into_text_that_does_not_parse() {
    permissive().expect(
        Deny,
        r#"
        reboot "open
        reboot⏎ls )
        if true; then reboot
        ls ) ; reboot
        echo $(reboot
        fi fi; sudo reboot; ((
        cat <<A <<B⏎A⏎B⏎reboot
    "#,
    );
}

#[test]
fn prose_and_near_misses_are_not_denied() {
    permissive().expect(
        Allow,
        r#"
        echo reboot 'rm -rf /' "$(echo shutdown)"
        grep ':(){:|:&};:' x # :(){:|:&};:
        cat > x <<'E'⏎reboot⏎$(reboot)⏎:(){:|:&};:⏎E
        cat <<E >x; ls⏎reboot⏎E
        sudo grep reboot x
        ssh box echo reboot
        rebooted
        mkfsx
        man shutdown
        rm -rf /tmp/a ./b "$c" ""
        rm -f /
        dd if=/devices/a of=/dev/null
        systemctl status restart.service
        python3 -c 'print(1)' > out
        echo $((x)) "open
    "#,
    );
}

#[test]
fn entries_may_name_options_the_home_folder_and_fragments() {
    let deny = list("git push --force,rm -rf ~,find -delete,dd of=/dev/sd,| sudo tee");
    let setting = Setting {
        deny,
        ..permissive()
    };
    setting.expect(
        Deny,
        r#"
        git push origin -f
        git -C a push --force
        rm -rf $HOME/
        rm -rf /home/user/*
        find . -delete
        dd of=/dev/sdz9
        echo a|sudo  tee b
    "#,
    );
    setting.expect(
        Allow,
        "git push --force-with-lease\n rm -rf ~/a\n find . -depth -ls",
    );
}

#[test]
fn lines_for_another_shell_meet_only_the_deny_list() {
    let rules = Setting::read_only().rules();
    let rule = |text: &str| deny_listed(&rules, text).map(|found| found.rule);
    assert_eq!(rule("sudo reboot\n").as_deref(), Some("DENYLIST: reboot"));
    let deep = format!(
        "{}reboot",
        "( ".repeat(100) + "ls" + &" )".repeat(100) + ";"
    );
    assert_eq!(rule(&deep).as_deref(), Some("DENYLIST: reboot"));
    assert_eq!(rule("touch /opt/x > y\n"), None);
    assert_eq!(rule("grep reboot x\n"), None);
}
