//! `ALLOWED_PATHS` and the server's own files, on a real folder and on a remote host.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::super::Verdict::{Allow, Confirm, Deny};
use super::Setting;

/// `in` is allowed and is the working folder. `out` is beside it.
fn scene() -> (TempDir, Setting) {
    let root = TempDir::new().unwrap();
    let path = |name| root.path().join(name);
    for folder in ["in/a/b", "in/odd", "in/own", "out"] {
        fs::create_dir_all(path(folder)).unwrap();
    }
    for file in ["in/x.conf", "in/y z.conf", "in/odd/-ox", "out/key"] {
        fs::write(path(file), "").unwrap();
    }
    let links = [
        ("../out", "in/away"),
        ("a/b", "in/deep"),
        ("../out/new", "in/dangling"),
        ("loop", "in/loop"),
        ("own/config", "in/alias"),
    ];
    for (target, link) in links {
        symlink(target, path(link)).unwrap();
    }
    let setting = Setting {
        paths: vec![path("in")],
        protected: vec![path("in/own")],
        cwd: Some(path("in")),
        home: Some(root.path().into()),
        ..Setting::ops()
    };
    (root, setting)
}

#[test]
fn paths_inside_are_allowed() {
    scene().1.expect(
        Allow,
        r#"
        cat x.conf a/../x.conf ~/in/x.conf missing deep/c /dev/null - own/config
        sort *.conf
        for f in *.conf; do wc -l "$f"; done
        cat 'aw*' nothing*
        cd a; cat ../x.conf
        cd a && cd b && cat ../../x.conf
        cd missing && cat ../x.conf
        (cd a/b; ls); cat x.conf
        echo ../out/*
    "#,
    );
}

#[test]
fn paths_outside_are_denied_however_they_are_reached() {
    scene().1.expect(
        Deny,
        r#"
        cat away/key
        cat away/../out/key
        cat aw*/key
        cat */key
        cat {a,away}/key
        cat ~/out/key
        cat "$HOME"/out/key
        cat ../out/$name
        cat ../input
        touch dangling
        echo a > dangling
        cp x.conf --target-directory=../out
        cc -I../out
        for f in x.conf away; do ls $f; done
        cd
        cd away
        cd deep/../..
        cd missing; cat ../x.conf
        cd a || cat away/key
        false && cd a; cat ../x.conf
        (cd a); cat ../x.conf
        cd a | cat ../x.conf
        cd a & cat ../x.conf
        cd a <missing; cat ../x.conf
        if false; then cd a; fi; cat ../x.conf
        ! cd missing && cat ../x.conf
        sudo sh -c 'cat away/key'
    "#,
    );
}

#[test]
fn paths_that_cannot_be_told_are_asked_about() {
    scene().1.expect(
        Confirm,
        r#"
        cat $name
        cat "a/$name"
        cat ~other/x
        cat .*/out/key
        cat **/key
        cat loop
        sort --files0-from=-
        echo $((a / 2))
        cd -
        cd "$name"
        cd odd && sort *
        for f in *.conf; do wc -l $f; done
    "#,
    );
}

#[test]
fn a_link_of_the_shells_own_process_is_not_followed() {
    let (_root, mut setting) = scene();
    setting.paths.push("/proc".into());
    setting.expect(Allow, "cat /proc/self/status");
    setting.expect(Confirm, "cat /proc/self/root/etc/passwd");
}

#[test]
fn the_working_folder_is_judged_even_without_text() {
    let (root, mut setting) = scene();
    assert_eq!(setting.judge("").verdict, Allow);
    setting.cwd = Some(root.path().join("in/away"));
    assert_eq!(setting.judge("").rule, "ALLOWED_PATHS");
}

#[test]
fn the_servers_own_files_are_never_a_redirection_target() {
    let (_root, mut setting) = scene();
    (setting.paths, setting.confirm) = (vec!["/".into()], false);
    setting.expect(
        Deny,
        r#"
        echo a > own/config
        echo a >> alias
        cd own && ls &> new/file
        { ls; } 2> a/../own/config
        bash -c 'echo a >own/config'
        f() { ls; } > own/config
        cat <> own/config
        echo a > own/$name
    "#,
    );
    setting.expect(Allow, "cat < own/config\n echo a > owner");
}

#[test]
fn remote_paths_are_judged_by_their_text() {
    let mut remote = Setting {
        home: None,
        ..Setting::read_only()
    };
    remote.expect(
        Allow,
        "cat hostname /var/log/*.log\n /usr/bin/ls\n for f in /etc/*; do wc \"$f\"; done",
    );
    remote.expect(
        Deny,
        "cat ../opt/x\n cat /e*/x\n cat /etc/.*/opt\n cat ~/x\n sort *\n uniq /etc/*",
    );
    for cwd in [None, Some("~"), Some(".")] {
        remote.cwd = cwd.map(Into::into);
        remote.expect(Allow, "ls\n df -h\n cd /etc && cat hostname\n git log -n 3");
        remote.expect(
            Allow,
            "systemctl status cron\n journalctl -n 5\n curl localhost",
        );
        remote.expect(Deny, "cat x\n grep -r key\n cat ../../etc/hostname");
    }
    for cwd in ["/opt", "..", "~/project", "~/../other", "~other"] {
        remote.cwd = Some(cwd.into());
        assert_eq!(remote.judge("").verdict, Deny, "{cwd}");
    }
}
