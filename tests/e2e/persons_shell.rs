//! The person's rc files and editor help, and do not get in the way.

use crate::support::*;

#[test]
fn an_alias_does_not_stand_in_for_a_judged_program() {
    for shell in shells() {
        let world = World::with(&format!("SHELL: {shell}"));
        let aliases = "alias cat='echo ALIAS' pwd='echo ALIAS' show='cat one'\n";
        world.write(&format!(".{shell}rc"), aliases);
        world.write("one", "text\n");
        let server = world.server();
        let session = server.start(json!({}));
        assert_has!(session.run("cat one; show; pwd >/dev/null; echo $(pwd) | grep -c ALIAS"), "stdout": "text\ntext\n0\n");
        session.run("PATH=$HOME:$PATH; alias late='echo ALIAS'");
        assert_has!(session.run("late; ln -s /bin/echo late; hash -r"), "stdout": "ALIAS\n");
        assert_has!(session.run("late program"), "stdout": "program\n");
        session.run("alias head='echo ALIAS'");
        assert_has!(session.run("head one"), "stdout": "text\n");
        session.run_with("sleep 30", json!({ "timeout_s": 0.1 }));
        let person = pty::Terminal::attach(&world, &session.id);
        person.press("cat mine; head too\r");
        person.shows("ALIAS mine\r\nALIAS too");
    }
}

#[test]
fn an_rc_file_that_asks_with_a_timeout_only_delays_the_first_command() {
    for rc in [
        "read -t 2 -n 1 -p 'Start tmux? '",
        "timeout --foreground 2 head -1",
    ] {
        let world = World::new();
        world.write(".bashrc", rc);
        let server = world.server();
        assert_has!(server.start(json!({})).run("echo ran"), "stdout": "ran\n");
    }
}

#[test]
fn strict_mode_fails_the_command_and_spares_the_session() {
    for shell in shells() {
        let world = World::with(&format!("SHELL: {shell}"));
        let server = world.server();
        let session = server.start(json!({}));
        session.run("kept=yes");
        for failing in [
            "set -euo pipefail\necho \"$NOT_SET\"\necho NEXT",
            "set -e; f() { echo ${NOT_SET:?}; }; f; echo NEXT",
            "set -eu; (false; echo NEXT $kept); echo NEXT",
            "set -eu; false | cat; false; echo NEXT $kept",
            "set -e; trap 'echo $kept' EXIT; trap - EXIT; false; echo NEXT",
        ] {
            let failed = session.run(failing);
            assert_has!(failed, "status": "finished");
            assert!(
                failed["exit_code"] != 0 && !text(&failed["stdout"]).contains("NEXT"),
                "{shell}: {failed}"
            );
        }
        assert_has!(session.run("echo $? $kept; set -eu; false || echo on"), "stdout": "1 yes\non\n");
        assert_has!(session.run("set -eu\nset +ue; false; echo $kept"), "stdout": "yes\n");
        world.write("setenv", "trap 'echo own' ERR");
        for replaces_trap in [
            "trap : ERR",
            "source ./setenv",
            "if . ./setenv; then :; fi",
            "earlier",
        ] {
            let session = server.start(json!({}));
            session.run("earlier() { trap : ERR; }");
            let failed = session.run(&format!("set -eu\n{replaces_trap}\nfalse\necho NEXT $HOME"));
            assert!(
                !text(&failed["stdout"]).contains("NEXT"),
                "{shell}: {failed}"
            );
        }
    }
}

#[test]
fn an_editor_fails_a_job_at_once_and_a_script_in_its_place_still_works() {
    needs!("git", "vim");
    let mut world = World::new();
    world.set("EDITOR", "vim");
    world.set("VISUAL", "vim");
    world.set("GIT_EDITOR", "vim");
    world.write(
        ".gitconfig",
        "[user]\nname = n\nemail = n@example.com\n[core]\neditor = vim\n",
    );
    let server = world.server();
    server.exec("git init -q . && git commit -q --allow-empty -m first");
    let amend = "git commit -q --allow-empty --amend";
    for (command, env) in [
        (amend.into(), json!({})),
        (
            amend.into(),
            json!({ "EDITOR": "/usr/bin/vim -f", "GIT_EDITOR": "vim" }),
        ),
        (format!("EDITOR='vim -f' {amend}"), json!({})),
    ] {
        let failed = server.call("exec_once", json!({ "command": command, "env": env }));
        assert_has!(failed, "status": "finished", "exit_code": 1);
        assert_contains!(failed["stderr"], "a job has no terminal");
    }
    assert_has!(server.exec("${VISUAL:-$EDITOR} file"), "exit_code": 1);
    for way in [
        "GIT_EDITOR=true git",
        "git -c core.editor=true",
        "EDITOR='sed -i s/first/second/' git",
    ] {
        assert_has!(server.exec(&amend.replace("git", way)), "exit_code": 0);
    }
    assert_has!(server.exec(&format!("git config core.editor true; {amend}")), "exit_code": 0);
    assert_has!(server.exec("git log --format=%s"), "stdout": "second\n");
}

#[test]
fn a_job_that_has_long_been_idle_gets_a_note() {
    let world = World::new();
    let server = world.server();
    let job = server.call(
        "exec_once",
        json!({ "command": "echo watching; sleep 60", "wait_s": 0.5 }),
    );
    assert!(!text(&job["note"]).contains("CI"));
    let job = server.session(text(&job["session_id"]));
    job.wait_for("^watching");
    assert_contains!(job.read(json!({ "wait_s": 11 }))["note"], "watching", "CI");
}
