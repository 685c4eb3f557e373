//! Remote hosts, through a real sshd.

use rustix::process::Signal;

use crate::support::pty::Terminal;
use crate::support::sshd::Sshd;
use crate::support::*;

macro_rules! remote {
    ($world:ident, $sshd:ident) => {
        needs!("sshd", "ssh");
        let $world = World::with("SSH_CONFIG: ~/ssh_config");
        let $sshd = Sshd::start(&$world);
    };
}

fn on_box(command: &str, more: Value) -> Value {
    with(json!({ "host": "box", "command": command }), more)
}

#[test]
fn everything_arrives_intact_whatever_the_login_shell_prints() {
    needs!("fish", "dash");
    remote!(world, sshd);
    sshd.write("it's a $dir/.keep", "");
    let awkward = "a 'b' \"c\" $d `e` \\f \\\\ !g\n*é";
    for shell in ["dash", "fish", "bash"] {
        sshd.write(
            ".login",
            &format!("printf 'motd'; echo warning >&2; LOGIN_SHELL={shell}"),
        );
        let server = world.server();
        let given = json!({ "cwd": "~/it's a $dir", "env": { "V": awkward }, "stdin": format!("{awkward}%s\0") });
        let result = server.call(
            "exec_once",
            on_box("pwd; printf %s \"$V\" >&2; tr '\\0' 0; exit 255", given),
        );
        let folder = format!("{}/it's a $dir", sshd.home.display());
        assert_has!(result, "stdout": format!("{folder}\n{awkward}%s0"), "stderr": awkward, "exit_code": 255, "confined": false);
        assert_has!(server.call("exec_once", on_box("pwd; wc -c; [[ $PAGER == cat ]]", json!({}))), "stdout": format!("{}\n0\n", sshd.home.display()), "exit_code": 0);

        let session =
            server.start(json!({ "host": "box", "cwd": folder, "env": { "V": awkward } }));
        assert_has!(session.run("printf %s \"$V\"; (exit 4)"), "stdout": awkward, "exit_code": 4, "cwd": folder);
        session.call("kill_session", json!({}));
    }
}

#[test]
fn large_commands_and_output_cross_whole() {
    remote!(world, sshd);
    let server = world.server();
    let session = server.start(json!({ "host": "box" }));
    let body = "tab\t\\ 'é' $x \x03\n".repeat(12_000);
    let command = format!("cat >big <<'Z'\n{body}Z\nseq 100000");
    let large = json!({ "max_bytes": 1 << 20 });
    for run in [
        &(|| server.call("exec_once", on_box(&command, large.clone()))) as &dyn Fn() -> Value,
        &|| session.run_with(&command, large.clone()),
    ] {
        assert!(run()["stdout"] == numbers(100_000));
        assert!(std::fs::read_to_string(sshd.home.join("big")).unwrap() == body);
        std::fs::remove_file(sshd.home.join("big")).unwrap();
    }
}

#[test]
fn a_timeout_a_cancel_and_the_servers_death_end_the_remote_processes() {
    remote!(world, sshd);
    let server = world.server();
    let session = server.start(json!({ "host": "box" }));
    session.run("sleep 310 &");
    let command = r#"echo so far; setsid sleep 311 & sh -c 'trap "" TERM INT; touch ready; sleep 311' & (sleep 311; touch next); touch next"#;
    for begin in [
        &(|limit| server.begin("exec_once", on_box(command, limit))) as &dyn Fn(Value) -> u64,
        &|limit| session.begin("run_command", with(limit, json!({ "command": command }))),
    ] {
        let result = with_time_enough(2, |seconds| {
            let outcome = server.outcome(begin(json!({ "timeout_s": seconds })));
            let was_ready = std::fs::remove_file(sshd.home.join("ready")).is_ok();
            was_ready.then(|| outcome.unwrap())
        });
        assert_has!(result, "status": "timed_out", "exit_code": 124);
        assert!(
            text(&result["stdout"]).starts_with("so far\n") && result.get("note").is_none(),
            "{result}"
        );
    }
    until_true("they are gone", || world.processes("sleep 311").is_empty());
    assert_eq!(world.processes("sleep 310").len(), 1);
    assert_has!(session.run("echo fine"), "stdout": "fine\n");
    session.call("kill_session", json!({}));
    until_true("the earlier one is gone", || {
        world.processes("sleep 310").is_empty()
    });

    let begin = |server: &Server| {
        let call = server.begin("exec_once", on_box("sleep 312; touch next", json!({})));
        until_true("it runs", || world.processes("sleep 312").len() == 2);
        call
    };
    server.cancel(begin(&server));
    until_true("the cancelled one is gone", || {
        world.processes("sleep 312").is_empty()
    });
    begin(&server);
    drop(server);
    until_true("the orphan is gone", || {
        world.processes("sleep 312").is_empty()
    });
    assert!(!sshd.home.join("next").exists());
}

#[test]
fn jobs_share_connections_beyond_the_limit_of_channels() {
    remote!(world, sshd);
    let server = world.server();
    for _ in 0..12 {
        assert_has!(server.call("exec_once", on_box("true", json!({}))), "exit_code": 0);
    }
    assert_eq!(sshd.logins(), 1);
    let gather = |n| {
        format!("touch in{n}; until [ $(ls | grep -c '^in') = 30 ]; do sleep 0.2; done; echo {n}")
    };
    let calls: Vec<_> = (0..30)
        .map(|n| server.begin("exec_once", on_box(&gather(n), json!({}))))
        .collect();
    for (n, call) in calls.into_iter().enumerate() {
        assert_has!(server.outcome(call).unwrap(), "stdout": format!("{n}\n"), "stderr": "");
    }
    assert!(sshd.logins() < 12);
}

#[test]
fn a_link_that_hangs_or_drops_is_reported_and_the_next_call_reconnects() {
    remote!(world, sshd);
    let server = Server::spawn(world.command(BINARY).env_remove(PATIENCE)).initialized(json!({}));
    let (short, works) = (
        json!({ "timeout_s": 1 }),
        || assert_has!(server.call("exec_once", on_box("echo up", json!({}))), "stdout": "up\n"),
    );
    signal(sshd.process.pid(), Signal::STOP);
    assert_contains!(
        server.refused(
            "ssh_failed",
            "exec_once",
            on_box("touch early", short.clone())
        ),
        "in time"
    );
    signal(sshd.process.pid(), Signal::CONT);
    works();

    let frozen = sshd.connections();
    frozen.iter().for_each(|&pid| signal(pid, Signal::STOP));
    assert_has!(server.call("exec_once", on_box("true", short)), "status": "timed_out");
    works();
    frozen.iter().for_each(|&pid| signal(pid, Signal::KILL));

    let session = server.start(json!({ "host": "box" }));
    let command = "echo once >>ran; sleep 311";
    let calls = [
        server.begin("exec_once", on_box(command, json!({}))),
        session.begin("run_command", json!({ "command": command })),
    ];
    let ran = || std::fs::read_to_string(sshd.home.join("ran")).unwrap_or_default();
    until_true("both run", || {
        ran() == "once\nonce\n" && world.processes("sleep 311").len() == 2
    });
    sshd.connections()
        .into_iter()
        .for_each(|pid| signal(pid, Signal::KILL));
    calls
        .into_iter()
        .for_each(|call| drop(server.failure(call, "ssh_failed")));
    session.refused(
        "session_ended",
        "run_command",
        json!({ "command": "touch local" }),
    );
    works();
    until_true("the far side has tidied up", || {
        world.processes("sleep 311").is_empty()
    });
    assert!(ran() == "once\nonce\n" && !sshd.home.join("early").exists());
    assert_has!(server.call("exec_once", json!({ "host": "hop", "command": "echo jumped" })), "stdout": "jumped\n");
}

#[test]
fn a_job_never_waits_at_a_question_and_gives_sshs_reason() {
    remote!(world, sshd);
    let server = world.server();
    // Bound and not listening, so that it refuses and nothing else can take its port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = socket.local_addr().unwrap().port();
    for (host, reason) in [
        ("stranger", "Host key verification failed"),
        ("locked", "Permission denied"),
        (&format!("box:{closed}"), "refused"),
    ] {
        assert_contains!(
            server.refused(
                "ssh_failed",
                "exec_once",
                json!({ "host": host, "command": "ls" })
            ),
            reason
        );
    }
    assert_contains!(
        server.refused(
            "ssh_failed",
            "start_session",
            json!({ "host": format!("box:{closed}") })
        ),
        "refused"
    );
    let user = text(&server.exec("printf %s $(id -un)")["stdout"]).to_owned();
    assert_has!(server.call("exec_once", json!({ "host": format!("{user}@127.0.0.1:{}", sshd.port), "command": "ls" })), "exit_code": 0);
    assert_contains!(
        server.refused(
            "invalid_argument",
            "exec_once",
            on_box("ls", json!({ "cwd": "/no/such" }))
        ),
        "/no/such"
    );
    assert_contains!(
        server.refused(
            "invalid_argument",
            "start_session",
            json!({ "host": "box", "cwd": "/no/such" })
        ),
        "/no/such"
    );
}

#[test]
fn only_the_person_answers_sshs_questions() {
    remote!(world, _sshd);
    let server = world.server();
    for (host, question, answer) in [
        ("stranger", "yes/no", "yes\r"),
        ("locked", "passphrase", "open sesame\r"),
    ] {
        let started = server.call("start_session", json!({ "host": host }));
        assert_has!(started, "status": "waiting_input", "confined": false);
        let session = server.session(text(&started["session_id"]));
        assert_contains!(text(&session.read(json!({}))["stdout"]), question);
        assert_contains!(
            session.refused("busy", "send_input", json!({ "data": answer })),
            "Only the person"
        );
        let person = Terminal::attach(&world, &session.id);
        let waiting = session.begin("read_output", json!({ "wait_s": 40 }));
        person.press(answer);
        assert_has!(server.outcome(waiting).unwrap(), "status": "idle");
        assert_has!(session.run("echo in"), "stdout": "in\n");
        assert!(!session.pages(json!(0)).contains("sesame"));
    }
}

#[test]
fn stop_ends_a_session_that_is_still_at_sshs_question() {
    remote!(world, _sshd);
    let server = world.server();
    let started = server.call("start_session", json!({ "host": "locked" }));
    let session = server.session(text(&started["session_id"]));
    until_true("ssh asks", || session.screen().contains("passphrase"));
    let stopped = world.cli(&["stop", "--all", "--reason", "wrong host"]);
    assert_contains!(stopped.stdout, "ended 1 command");
    let ended = until("it has ended", || {
        Some(session.read(json!({}))).filter(|it| it["status"] == "ended")
    });
    assert_contains!(text(&ended["note"]), "the person", "wrong host");
}

#[test]
fn a_remote_session_is_policed_and_survives_a_restart() {
    remote!(world, sshd);
    sshd.write(".profile", "PS1='far> '; from_rc=yes");
    let first = world.server();
    let session = first.start(json!({ "host": "box" }));
    session.refused("denied", "send_input", json!({ "data": "mkdir x\n" }));
    session.run_until(&format!("echo begun; {UNTIL_GO}"), "^begun");
    session.call("send_input", json!({ "data": "echo a''head\nmk" }));
    sshd.write("go", "");
    session.wait_for("^ahead");
    until_true("it is back at its prompt", || {
        session.read(json!({}))["status"] == "finished"
    });
    session.refused("denied", "send_input", json!({ "data": "dir x\n" }));
    assert_has!(session.run("read -rsp 'Password: ' p; echo ${#p}"), "status": "waiting_input");
    assert_has!(session.send("~.abc\n"), "stdout": "5\n", "exit_code": 0);
    let id = session.id;
    drop(first);
    let server = world.server();
    let session = server.session(&id);
    assert_has!(session.run("echo $from_rc $p"), "stdout": "yes ~.abc\n");
    assert!(!sshd.home.join("x").exists() && !session.screen_with("far>").contains("__mw"));
    assert_has!(session.run("exit 255"), "status": "ended", "exit_code": 255);
}

#[test]
fn hosts_and_remote_paths_are_judged() {
    let world = World::configured(
        "ALLOWLIST: [cat]\nprofiles: {p: {ALLOWED_PATHS: [/srv], ALLOWED_HOSTS: ['web*']}}",
    );
    let server = world.server();
    for (host, command, verdict) in [
        ("web1", "cat /srv/only/there", "allow"),
        ("web1", "cat /srv/../etc/x", "deny"),
        ("db", "cat /srv/x", "deny"),
    ] {
        assert_has!(server.call("check_command", json!({ "host": host, "command": command })), "verdict": verdict);
    }
    assert_contains!(
        server.refused("denied", "start_session", json!({ "host": "db" })),
        "ALLOWED_HOSTS"
    );
}

#[test]
fn without_bash_only_plain_commands_run() {
    remote!(world, sshd);
    sshd.write("bin/.keep", "");
    std::os::unix::fs::symlink("/bin/sh", sshd.home.join("bin/sh")).unwrap();
    sshd.write(".login", "PATH=$HOME/bin");
    let server = world.server();
    assert_has!(server.call("exec_once", on_box("echo 'a b' 2>&1 && pwd >/dev/null", json!({}))), "stdout": "a b\n", "exit_code": 0);
    // sh would run the second echo as a command of its own.
    assert_contains!(
        server.refused(
            "ssh_failed",
            "exec_once",
            on_box("echo a &>/dev/null echo b", json!({}))
        ),
        "no bash"
    );
    assert_contains!(
        server.refused("ssh_failed", "start_session", json!({ "host": "box" })),
        "no bash",
        "exec_once"
    );
}

/// Jobs and a session, each also stopped by a timeout, with nothing of ssh's in their output.
fn works_quietly(server: &Server) {
    for _ in 0..3 {
        let job = server.call(
            "exec_once",
            on_box("cat; echo err >&2", json!({ "stdin": "in" })),
        );
        assert_has!(job, "stdout": "in", "stderr": "err\n", "exit_code": 0);
    }
    let stopped = server.call("exec_once", on_box("sleep 99", json!({ "timeout_s": 2 })));
    assert_has!(stopped, "stdout": "", "stderr": "", "status": "timed_out");
    let session = server.start(json!({ "host": "box" }));
    let stopped = session.run_with("sleep 99", json!({ "timeout_s": 0.5 }));
    assert_has!(stopped, "status": "timed_out");
    assert!(!text(&stopped["stdout"]).contains("channel"), "{stopped}");
    assert_has!(session.run("echo on"), "stdout": "on\n", "more": false);
    assert_has!(session.run("exit 3"), "status": "ended", "exit_code": 3);
}

#[test]
fn the_persons_open_connection_is_used_and_left_open() {
    remote!(world, sshd);
    let shared = format!(
        "ControlMaster auto\nControlPath {}\n",
        world.outside("cm-%n").display()
    );
    world.write("ssh_config", &(shared + &world.read("ssh_config")));
    let ssh = |arguments: &[&str]| {
        let mut command = world.command("ssh");
        command.args(["-F", "ssh_config"]).args(arguments);
        command
    };
    let _persons = Owned::spawn(&mut ssh(&["-N", "box"]));
    until_true("it is open", || {
        world.run(&mut ssh(&["-O", "check", "box"])).code == 0
    });
    // As with a second factor, nobody else can log in.
    std::fs::write(world.outside("authorized"), "").unwrap();
    let server = world.server();
    works_quietly(&server);
    server.close();
    assert_eq!(
        (sshd.logins(), world.run(&mut ssh(&["box", "true"])).code),
        (1, 0)
    );
}

#[test]
fn settings_that_would_keep_commands_from_running_are_undone() {
    remote!(world, _sshd);
    let hostile = "StdinNull yes\nSessionType none\nForkAfterAuthentication yes\n";
    world.write(
        "ssh_config",
        &format!("{hostile}{}", world.read("ssh_config")),
    );
    works_quietly(&world.server());
}

#[test]
fn a_host_that_takes_one_session_a_connection_works() {
    needs!("sshd", "ssh");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let _sshd = Sshd::with(&world, "MaxSessions 1\n");
    works_quietly(&world.server());
}

#[test]
fn a_job_whose_first_word_is_lost_with_the_link_may_have_run() {
    remote!(world, sshd);
    let server = world.server();
    server.call("exec_once", on_box("true", json!({})));
    // What the command prints stays on the far side. The copy keeps the channel open.
    sshd.write(".login", "exec 9>&1 >/dev/null");
    let call = server.begin("exec_once", on_box("touch ran; sleep 600", json!({})));
    until_true("it has run", || sshd.home.join("ran").exists());
    for pid in sshd.connections() {
        signal(pid, Signal::KILL);
    }
    assert_contains!(server.failure(call, "ssh_failed"), "may have run");
}
