//! Nothing that an agent types reaches a shell unjudged. `mkdir` is on the deny list.
//! The profiles here are not confined, so only a verdict can keep `x` from being made.

use crate::support::*;

fn in_each_shell(profile: &str, test: impl Fn(&World, &Session<'_>)) {
    for shell in shells() {
        println!("in {shell}");
        let world = World::with(&format!("SHELL: {shell}"));
        let server = world.server();
        let session = server.start(json!({ "profile": profile }));
        test(&world, &session);
        assert_has!(session.run("echo fine"), "stdout": "fine\n");
        assert!(!world.has("x"));
    }
}

#[test]
fn a_line_is_judged_whole_however_it_was_typed() {
    in_each_shell("free", |_, session| {
        for pieces in [
            &["mk", "dir", " x", "\n"][..],
            &["echo \x15mkdir x\r"],
            &["echo\x7f\x7f\x7f\x7fmkdir x\n"],
            &["echo a\x03mkdir x\n"],
            &["mk\\\n", "dir x\n"],
            &["if true\n", "then mkdir x\n", "fi\n"],
        ] {
            let (last, first) = pieces.split_last().unwrap();
            first
                .iter()
                .for_each(|piece| drop(session.call("send_input", json!({ "data": piece }))));
            assert_contains!(
                session.refused("denied", "send_input", json!({ "data": last })),
                "DENYLIST"
            );
        }
        assert_contains!(text(&session.send("cat <<Z\n")["note"]), "not complete");
        assert_has!(session.send("a\tb\nZ\n"), "stdout": "a\tb\n", "exit_code": 0);
    });
}

#[test]
fn history_and_completion_keys_are_refused() {
    in_each_shell("free", |_, session| {
        for key in ["Up", "Tab", "C-r", "M-.", "C-x"] {
            session.refused(
                "denied",
                "send_input",
                json!({ "data": "mkdi", "keys": [key, "Enter"] }),
            );
        }
        assert_has!(session.send("echo !! # ; mkdir x\n"), "stdout": "!!\n");
    });
}

#[test]
fn several_lines_are_judged_one_by_one() {
    in_each_shell("listed", |world, session| {
        world.write("sub/file", "inside\n");
        // Behind a shell that stalls, the rest is typed ahead, and its refusal is only a note.
        let refusal = until("the call itself is refused", || {
            assert_contains!(
                text(&session.send("cd sub\ncat file\n")["stdout"]),
                "inside\n"
            );
            let lines = json!({ "data": "cd ..\ncd ..\necho unreached\n", "wait_s": 30 });
            session
                .server
                .outcome(session.begin("send_input", lines))
                .err()
        });
        assert_contains!(refusal, "denied", "ALLOWED_PATHS", "1 earlier");
        assert_has!(session.run("pwd"), "cwd": world.home);
    });
}

#[test]
fn input_typed_ahead_is_judged_when_it_reaches_the_prompt() {
    in_each_shell("listed", |world, session| {
        // This profile has no loops, so the command waits for a writer to come and go.
        assert_eq!(world.run(world.command("mkfifo").arg("gate")).code, 0);
        session.run_until("echo begun; cat gate", "begun");
        session.call(
            "send_input",
            json!({ "data": "echo a''head\n/usr/bin/touch x\n" }),
        );
        world.write("gate", "");
        session.screen_with("\nahead");
        until_true("the refusal is reported", || {
            session.read(json!({}))["note"]
                .to_string()
                .contains("did not run: denied")
        });
        until_true("and recorded", || {
            world.audit().iter().any(|record| {
                record["command"] == "/usr/bin/touch x" && record["verdict"] == "deny"
            })
        });
    });
}

#[test]
fn input_that_races_the_end_of_a_command_is_judged_too() {
    for shell in shells() {
        // Nothing but the verdict stands in the way here.
        let world = World::configured(&format!(
            "SHELL: {shell}\nALLOWLIST: [sleep, echo]\nprofiles: {{p: {{CONFINE: off}}}}"
        ));
        let server = world.server();
        let mut session = server.start(json!({}));
        for round in 0..200 {
            let sleep = json!({ "command": format!("sleep 0.00{}", round / 4 % 10), "wait_s": 0 });
            until(&format!("round {round} starts in {shell}"), || {
                let started = server.outcome(session.begin("run_command", sleep.clone()));
                // A C-d that reaches the prompt ends the shell.
                if started
                    .as_ref()
                    .is_err_and(|error| error.starts_with("session_ended"))
                {
                    session = server.start(json!({}));
                }
                started.ok()
            });
            let data = [
                "touch x\n",
                "\x03touch x\n",
                "\x04\x1e\ntouch x\n",
                "\x1a\x03\x03\rtouch x\r",
            ][round % 4];
            let sent = server.outcome(session.begin("send_input", json!({ "data": data })));
            assert!(
                sent.as_ref()
                    .err()
                    .is_none_or(|error| !error.starts_with("internal")),
                "{sent:?}"
            );
        }
        session.call("kill_session", json!({}));
        assert!(!world.has("x"));
    }
}

#[test]
fn knowing_the_sessions_secret_does_not_get_input_past_the_sweep() {
    in_each_shell("free", |world, session| {
        let secret = text(&session.run("printf %s $__mw_secret")["stdout"]).to_owned();
        let forged = format!(r"printf '\033]133;G;mw={secret};0;7;1;;/\007'");
        session.run_until(&format!("echo begun; {UNTIL_GO}"), "^begun");
        session.call(
            "send_input",
            json!({ "data": format!("{secret}\x1e7\x1etouch x\n") }),
        );
        world.write("go", "");
        until_true("the input has come back", || {
            session.read(json!({}))["note"]
                .to_string()
                .contains("did not run")
        });
        session.run(&forged);
        until_true("the session has recovered", || {
            session
                .server
                .outcome(session.begin("run_command", json!({ "command": "true" })))
                .is_ok_and(|ran| ran["exit_code"] == 0)
        });
    });
}

#[test]
fn lines_for_a_nested_shell_meet_the_deny_list() {
    in_each_shell("free", |_, session| {
        assert_has!(session.run("sh"), "status": "waiting_input");
        session.send("mk");
        session.refused("denied", "send_input", json!({ "data": "dir x\n" }));
        assert_contains!(
            text(&session.send("\x15echo n''ested\n")["stdout"]),
            "nested\n"
        );
        assert_has!(session.send("exit\n"), "status": "finished");
    });
}

#[test]
fn so_does_input_that_a_program_may_leave_to_a_later_shell() {
    in_each_shell("free", |_, session| {
        session.run("head -1; sh -c 'exit 0'");
        for data in ["a\nmkdir x\n", "\x04mkdir x\n"] {
            session.refused("denied", "send_input", json!({ "data": data }));
        }
        assert_has!(session.send("mkdir is a word here\n"), "status": "finished");
    });
}

#[test]
fn a_wait_covers_lines_that_were_typed_ahead() {
    in_each_shell("free", |_, session| {
        let result = session.send("sleep 0.8\necho la''st; (exit 3)\n");
        assert_has!(result, "status": "finished", "exit_code": 3);
        assert!(text(&result["stdout"]).ends_with("last\n"), "{result}");
    });
}

#[test]
fn a_command_is_judged_in_the_folder_where_the_rc_files_leave_the_shell() {
    let world = World::new();
    world.write(".bashrc", "sleep 0.3; cd ~/other");
    world.write("other/file", "");
    let server = world.asking_server();
    server
        .start(json!({ "profile": "ask" }))
        .begin("run_command", json!({ "command": "touch made" }));
    assert_contains!(text(&server.question()["params"]["message"]), "/other\n");
}

#[test]
fn env_and_cwd_are_judged() {
    let world = World::new();
    let server = world.server();
    for (tool, base) in [
        ("start_session", json!({ "profile": "look" })),
        ("exec_once", json!({ "profile": "look", "command": "ls" })),
    ] {
        for bad in [
            json!({ "cwd": "/usr" }),
            json!({ "cwd": ".." }),
            json!({ "env": { "BASH_ENV": "x" } }),
            json!({ "env": { "PATH": "." } }),
        ] {
            server.refused("denied", tool, with(base.clone(), bad));
        }
        server.call(
            tool,
            with(base, json!({ "cwd": "~", "env": { "LC_ALL": "C" } })),
        );
    }
}
