//! Commands that hang or end wrongly elsewhere, through `exec_once` and `run_command` alike.

use crate::support::*;

type Run<'a> = &'a dyn Fn(&str, Value) -> Value;

/// Runs `test` with a job, a bash session and a zsh session.
fn in_every_way(test: impl Fn(&World, Run<'_>)) {
    for shell in [None].into_iter().chain(shells().into_iter().map(Some)) {
        println!("in {shell:?}");
        let mut world = World::with(&format!("SHELL: {}", shell.unwrap_or("bash")));
        // The login shell has no say.
        world.set("SHELL", "/usr/bin/fish");
        let server = world.server();
        match shell.map(|_| server.start(json!({}))) {
            Some(session) => test(&world, &|command, more| session.run_with(command, more)),
            None => test(&world, &|command, more| {
                server.call("exec_once", with(json!({ "command": command }), more))
            }),
        }
    }
}

/// The result of a command that prints "so far" and never ends. The timeout grows until it has got that far.
fn past_its_timeout(run: Run<'_>, command: &str) -> Value {
    [1, 2, 4, 8, 16]
        .into_iter()
        .map(|seconds| run(command, json!({ "timeout_s": seconds })))
        .find(|result| text(&result["stdout"]).starts_with("so far\n"))
        .unwrap_or_else(|| panic!("nothing is left of what `{command}` printed"))
}

#[test]
fn text_runs_as_in_a_script_file() {
    in_every_way(|_, run| {
        for (command, stdout) in [
            ("cat >n <<'Z'\none\nZ\necho two; cat n", "two\none\n"),
            ("echo a # why; echo b", "a\n"),
            ("sleep 0.1 & wait", ""),
            ("echo \"ok!go\" '!!' a^b", "ok!go !! a^b\n"),
            ("cat <<Z\na\tb\nZ", "a\tb\n"),
            ("n=2; echo $n", "2\n"),
            (
                "echo \"<html>\"; sleep 0.3; echo '$ '; echo end",
                "<html>\n$ \nend\n",
            ),
            ("printf 'no newline'", "no newline"),
            ("printf %s 'a\rb\x03\x04' | wc -c", "5\n"),
            ("echo 日本語 \\\n  é\n\n", "日本語 é\n"),
            ("-x 2>/dev/null; echo dash", "dash\n"),
        ] {
            assert_has!(run(command, json!({})), "stdout": stdout, "exit_code": 0, "status": "finished");
        }
    });
}

#[test]
fn exit_codes_are_the_commands_own() {
    in_every_way(|_, run| {
        for (command, code) in [
            ("(exit 4)", 4),
            ("no-such-program", 127),
            ("sh -c 'kill -9 $$'", 137),
            ("false | true", 0),
            ("(exit 255)", 255),
        ] {
            assert_has!(run(command, json!({})), "exit_code": code, "status": "finished");
        }
    });
}

#[test]
fn a_syntax_error_waits_for_nothing() {
    in_every_way(|_, run| {
        for command in ["echo \"open", "if true; then", "echo a |", "echo $(", ")"] {
            let result = run(command, json!({}));
            assert_has!(result, "status": "finished");
            assert_ne!(result["exit_code"], 0, "{command}");
        }
        assert_has!(run("echo fine", json!({})), "stdout": "fine\n");
    });
}

#[test]
fn a_failed_check_of_a_variable_stops_the_lines_after_it() {
    in_every_way(|world, run| {
        for check in [": \"${folder:?}\"", "set -u\necho $folder"] {
            assert_ne!(
                run(&format!("{check}\ntouch went-on"), json!({}))["exit_code"],
                0
            );
            assert!(!world.has("went-on"), "{check}");
        }
    });
}

#[test]
fn no_pager_waits() {
    needs!("git", "less");
    in_every_way(|world, run| {
        world.write(
            ".gitconfig",
            "[core]\npager = less\n[user]\nname = t\nemail = t@localhost\n",
        );
        run(
            "git init -q r; for i in $(seq 30); do git -C r commit -q --allow-empty -m c$i; done",
            json!({}),
        );
        let log = run("git -C r log", json!({}));
        assert_has!(log, "status": "finished", "exit_code": 0);
        assert_contains!(text(&log["stdout"]), "c30\n", "c1\n");
    });
}

#[test]
fn a_background_process_holds_nothing_up_and_lives_on() {
    in_every_way(|world, run| {
        let command = "mkfifo gate; (cat gate; echo late; touch survived) & echo early";
        assert_has!(run(command, json!({})), "stdout": "early\n", "exit_code": 0);
        std::fs::write(world.home.join("gate"), "").unwrap();
        until_true("the background process has printed and gone on", || {
            world.has("survived")
        });
    });
}

#[test]
fn the_end_of_an_earlier_job_is_no_part_of_a_commands_output() {
    in_every_way(|_, run| {
        run("mkfifo gate; cat gate >/dev/null &", json!({}));
        assert_has!(run("echo >gate; sleep 0.2; echo alone", json!({})), "stdout": "alone\n");
        assert_has!(run("echo next", json!({})), "stdout": "next\n", "more": false);
    });
}

#[test]
fn a_large_here_document_arrives_whole() {
    in_every_way(|world, run| {
        let body = "0123456789 $not `run`\n".repeat(10_000);
        assert_has!(run(&format!("cat >big <<'Z'\n{body}Z\necho done"), json!({})), "stdout": "done\n");
        assert_eq!(world.read("big"), body);
    });
}

#[test]
fn a_timeout_abandons_the_rest_and_ends_its_own_processes_only() {
    in_every_way(|world, run| {
        run("sleep 310 >/dev/null 2>&1 &", json!({}));
        for command in [
            r#"sh -c 'trap "" TERM INT; sleep 311' & sleep 312"#,
            "setsid sleep 311 & (nohup sleep 311 >/dev/null 2>&1 &); sleep 312",
            "(sleep 311; echo NEXT) || echo NEXT",
            "x=$(sleep 311)",
            "while :; do :; done",
            "trap 'echo caught' TERM INT; f() { sleep 311; echo NEXT; }; f",
        ] {
            let result = past_its_timeout(run, &format!("echo so far; {command}; echo NEXT"));
            assert_has!(result, "status": "timed_out", "exit_code": 124);
            let stdout = text(&result["stdout"]);
            assert!(!stdout.contains("\nNEXT"), "{command}: {stdout}");
            assert!(
                world.processes("sleep 311").is_empty() && world.processes("sleep 312").is_empty(),
                "{command}"
            );
        }
        assert_eq!(world.processes("sleep 310").len(), 1);
        assert_has!(run("echo fine", json!({})), "stdout": "fine\n", "exit_code": 0);
    });
}

#[test]
fn a_jobs_input_is_what_was_given_and_never_the_protocol() {
    let world = World::new();
    let server = world.server();
    assert_has!(server.exec("wc -c"), "stdout": "0\n");
    let stdin = format!("\0{}", "y".repeat(900_000));
    assert_has!(server.call("exec_once", json!({ "command": "wc -c", "stdin": stdin })), "stdout": "900001\n");
    assert_has!(server.call("exec_once", json!({ "command": "true", "stdin": stdin })), "exit_code": 0);
}

#[test]
fn a_job_has_no_terminal_to_ask_on() {
    let world = World::new();
    let result = world.server().exec("read -rsp 'PIN: ' p </dev/tty");
    assert_has!(result, "status": "finished", "exit_code": 1);
    assert_contains!(text(&result["stderr"]), "/dev/tty");
}

#[test]
fn a_job_reads_no_rc_file_and_runs_its_exit_trap_at_a_timeout() {
    let mut world = World::new();
    world.set("BASH_ENV", world.write(".bashrc", "echo from rc"));
    let server = world.server();
    let result = past_its_timeout(
        &|command, more| server.call("exec_once", with(json!({ "command": command }), more)),
        // The trap is still at work while the last of these processes get their signals.
        "trap 'for _ in {1..2000}; do :; done; echo tidied' EXIT
        for _ in {1..20}; do sleep 311 & done; echo so far; wait",
    );
    assert_has!(result, "stdout": "so far\ntidied\n", "status": "timed_out");
}

#[test]
fn many_jobs_at_once_each_keep_their_streams_and_code() {
    let world = World::new();
    let server = world.server();
    for _ in 0..25 {
        let calls: Vec<_> = (0..20)
            .map(|n| {
                (
                    n,
                    server.begin(
                        "exec_once",
                        json!({ "command": format!("echo o{n}; echo e{n} >&2; exit 9") }),
                    ),
                )
            })
            .collect();
        for (n, call) in calls {
            assert_has!(server.outcome(call).unwrap(), "stdout": format!("o{n}\n"), "stderr": format!("e{n}\n"), "exit_code": 9);
        }
    }
    let kept = || {
        server.call("list_sessions", json!({ "include_ended": true }))["sessions"]
            .as_array()
            .unwrap()
            .len()
    };
    until_true("only 256 ended jobs are kept", || kept() == 256);
}

#[test]
fn a_shell_that_exits_leaves_its_code_and_output() {
    for shell in shells() {
        let world = World::with(&format!("SHELL: {shell}"));
        let server = world.server();
        let session = server.start(json!({}));
        assert_has!(session.run("echo last words; exit 7"), "status": "ended", "exit_code": 7);
        assert_contains!(session.pages(json!(0)), "\nlast words\n");
        session.refused("session_ended", "run_command", json!({ "command": "ls" }));
        assert!(server.list().is_empty());
    }
}

#[test]
fn a_session_keeps_its_folder_variables_functions_and_last_status() {
    for shell in shells() {
        let world = World::with(&format!("SHELL: {shell}"));
        let server = world.server();
        let session = server.start(json!({ "env": { "GIVEN": "a 'b' $c" } }));
        std::fs::create_dir(world.home.join("a;%\n b")).unwrap();
        let moved = session.run("cd a*b; declare kept=1; f() { echo $kept $GIVEN; }; (exit 3)");
        assert_has!(moved, "cwd": world.home.join("a;%\n b"));
        assert_has!(session.run("echo $?; f"), "stdout": "3\n1 a 'b' $c\n");
    }
}

#[test]
fn each_of_two_calls_at_once_gets_its_own_result_or_busy() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    for _ in 0..20 {
        let calls = [1, 2].map(|n| {
            session.begin(
                "run_command",
                json!({ "command": format!("echo {n}; (exit {n})") }),
            )
        });
        let outcomes = calls.map(|call| server.outcome(call));
        assert!(outcomes.iter().any(Result::is_ok));
        for (n, outcome) in (1..).zip(outcomes) {
            match outcome {
                Ok(result) => assert_has!(result, "stdout": format!("{n}\n"), "exit_code": n),
                Err(error) => assert!(error.starts_with("busy: "), "{error}"),
            }
        }
    }
    let replay = r"printf '\033]133;D;0\007\033]133;D;mw=0123456789abcdefghjkmnpq;0;/\007\033]133;A\007'; echo after; (exit 5)";
    assert_has!(session.run(replay), "stdout": "after\n", "exit_code": 5);
}
