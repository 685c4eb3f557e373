//! Sessions across the death of servers and hosts, and what is left when they end.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_command_does_not_notice_that_its_server_was_killed() {
    let world = World::new();
    let first = world.server();
    let older = first.start(json!({})).id;
    let session = first.start(json!({}));
    session.run("kept=yes");
    session.run_until(
        &format!("echo before; {UNTIL_GO}; echo after; (exit 5)"),
        "^before",
    );
    let id = session.id;
    first.begin(
        "exec_once",
        json!({ "command": "setsid sleep 311 & sleep 311" }),
    );
    until_true("the job runs", || world.processes("sleep 311").len() >= 2);
    drop(first);
    until_true("the job has ended with its server", || {
        world.processes("sleep 311").is_empty()
    });

    world.write("go", "");
    let second = world.server();
    assert_has!(second.call("resume_last", json!({})), "session_id": id);
    let session = second.session(&id);
    let rest = session.read(json!({ "wait_for": "never" }));
    assert_has!(rest, "status": "finished", "exit_code": 5);
    assert_contains!(text(&rest["stdout"]), "after\n");
    assert_has!(session.run("echo $kept"), "stdout": "yes\n");
    assert_has!(second.session(&older).run("echo too"), "stdout": "too\n");
    until_true("its end is on record", || {
        world.audit().iter().any(|record| record["exit_code"] == 5)
    });
}

#[test]
#[cfg(feature = "test-hooks")]
fn a_session_of_an_earlier_release_is_listed_read_and_killed_but_takes_no_command() {
    let world = World::new();
    let mut earlier = world.command(BINARY);
    let earlier = Server::spawn(earlier.env("MCP_WEZTERM_TEST_PROTOCOL", "1"));
    let earlier = earlier.initialized(json!({}));
    let session = earlier.start(json!({}));
    session.run("sleep 311 &");
    session.run_until(
        &format!("echo before; {UNTIL_GO}; echo af''ter; (exit 5)"),
        "^before",
    );
    let id = session.id;
    assert!(earlier.close().success());

    let server = world.server();
    assert_has!(server.list()[0], "session_id": id, "status": "running");
    let session = server.session(&id);
    session.wait_for("^before");
    let so_far = session.read(json!({ "cursor": 0 }));
    assert_has!(so_far, "status": "running");
    assert_contains!(text(&so_far["stdout"]), "\nbefore\n");
    let waiting = session.begin("read_output", json!({ "wait_for": "never" }));
    world.write("go", "");
    let rest = server.outcome(waiting).unwrap();
    assert_has!(rest, "status": "finished", "exit_code": 5);
    assert_contains!(text(&rest["stdout"]), "after\n");

    for (tool, arguments) in [
        ("run_command", json!({ "command": "touch ran" })),
        ("send_input", json!({ "data": "touch ran\n" })),
        ("read_screen", json!({})),
    ] {
        let refusal = session.refused("session_ended", tool, arguments);
        assert_contains!(refusal, "another release");
        assert_contains!(refusal, "start_session");
    }

    let keeper = world.keeper_of(&id);
    session.call("kill_session", json!({}));
    until_true("the keeper is gone", || !is_alive(keeper));
    assert!(world.processes("sleep 311").is_empty());
    assert!(server.list().is_empty());
    assert!(!world.has("ran"));
}

#[test]
fn a_clean_exit_keeps_the_cursor_exactly_and_stops_no_command() {
    for by_signal in [false, true] {
        let world = World::new();
        let mut first = world.server();
        let session = first.start(json!({}));
        session.run("echo seen");
        session.begin(
            "run_command",
            json!({ "command": format!("touch begun; {UNTIL_GO}; echo un''seen") }),
        );
        until_true("it runs", || world.has("begun"));
        let id = session.id;
        if by_signal {
            signal(first.process.pid(), Signal::TERM);
            first.process.exit();
        }
        assert!(first.close().success());
        world.write("go", "");
        let rest = world
            .server()
            .session(&id)
            .read(json!({ "wait_for": "^unseen" }));
        assert!(
            rest["matched"] == true && !text(&rest["stdout"]).contains("echo seen"),
            "{rest}"
        );
    }
}

#[test]
fn the_last_save_waits_for_another_server_that_a_slow_disk_holds_up() {
    let world = World::new();
    let mut first = world.server();
    let session = first.start(json!({}));
    session.run("true");
    until_true("it has saved once", || world.state_file().exists());
    let lock = std::fs::File::open(world.folder_of("lock")).unwrap();
    lock.lock().unwrap();
    session.run("echo seen");
    let id = session.id;
    signal(first.process.pid(), Signal::TERM);
    // This is the slow disk.
    std::thread::sleep(std::time::Duration::from_secs(2));
    lock.unlock().unwrap();
    first.process.exit();
    let rest = world.server().session(&id).read(json!({}));
    assert!(!text(&rest["stdout"]).contains("seen"), "{rest}");
}

#[test]
fn no_cursor_is_saved_past_a_result_that_never_arrived() {
    use std::io::{Read, Write};
    use std::process::Stdio;
    let world = World::new();
    let first = world.server();
    let session = first.start(json!({}));
    session.call("send_input", json!({ "data": "seq 100000\n" }));
    first.call("wait_any", json!({ "session_ids": [session.id] }));
    let id = session.id;
    first.close();

    let mut deaf = Owned::spawn(
        world
            .command(BINARY)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped()),
    );
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "deaf", "version": "1" } });
    let read =
        json!({ "name": "read_output", "arguments": { "session_id": id, "max_bytes": 500_000 } });
    for (number, method, parameters) in [(1, "initialize", hello), (2, "tools/call", read)] {
        writeln!(
            deaf.0.stdin.as_ref().unwrap(),
            "{}",
            json!({ "jsonrpc": "2.0", "id": number, "method": method, "params": parameters })
        )
        .unwrap();
    }
    deaf.0
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut [0; 10_000])
        .unwrap();
    drop(deaf.0.stdin.take());
    deaf.exit();
    assert_has!(world.server().session(&id).read(json!({})), "start_cursor": 0);
}

#[test]
fn a_deadline_holds_with_no_server_at_all() {
    let world = World::new();
    let first = world.server();
    let session = first.start(json!({}));
    session.run_with(
        "sh -c 'echo begun; exec sleep 311'; echo NEXT",
        json!({ "timeout_s": 2, "wait_for": "^begun" }),
    );
    let id = session.id;
    drop(first);
    until_true("the host has stopped it", || {
        world.cli(&["sessions"]).stdout.contains("timed_out")
    });
    assert_has!(world.server().session(&id).read(json!({})), "status": "timed_out", "exit_code": 124);
}

#[test]
fn servers_share_a_state_file() {
    let world = World::new();
    let (first, second) = (world.server(), world.server());
    let calls: Vec<_> = (0..15)
        .flat_map(|_| {
            [&first, &second].map(|server| (server, server.begin("start_session", json!({}))))
        })
        .collect();
    let ids: Vec<_> = calls
        .into_iter()
        .map(|(server, call)| server.outcome(call).unwrap()["session_id"].take())
        .collect();
    assert!(first.close().success());
    let third = world.server();
    assert_eq!(third.list().len(), 30);
    let saved =
        || serde_json::from_slice::<Value>(&std::fs::read(world.state_file()).unwrap()).unwrap();
    until_true("the state file has all 30", || {
        ids.iter()
            .all(|id| saved()["sessions"][text(id)]["id"] == *id)
    });
    assert_has!(saved(), "format": 1);

    let resumed = third.call("resume_last", json!({}))["session_id"].take();
    assert!(ids.iter().step_by(2).any(|id| *id == resumed));
    let (theirs, ours) = (second.session(text(&ids[1])), third.session(text(&ids[1])));
    assert_contains!(
        ours.refused("busy", "run_command", json!({ "command": "ls" })),
        "attach_session"
    );
    ours.refused("busy", "kill_session", json!({}));
    let waiting = theirs.begin("read_output", json!({ "wait_for": "never" }));
    ours.call("attach_session", json!({}));
    second.failure(waiting, "busy");
    assert_has!(ours.run("echo mine"), "stdout": "mine\n");
    theirs.refused("busy", "read_output", json!({}));
    theirs.call("attach_session", json!({}));
    assert_has!(theirs.run("echo back"), "stdout": "back\n");
}

#[test]
fn a_session_outside_the_servers_profiles_is_denied() {
    let world = World::new();
    let id = world.server().start(json!({})).id;
    let limited =
        Server::spawn(world.command(BINARY).args(["--profiles", "look"])).initialized(json!({}));
    for tool in ["read_output", "attach_session", "kill_session"] {
        limited.session(&id).refused("denied", tool, json!({}));
    }
    limited.refused("unknown_session", "resume_last", json!({}));
}

#[test]
fn a_killed_or_frozen_host_affects_its_own_session_only() {
    let mut world = World::new();
    world.set_patience(6);
    let server = world.server();
    let [killed, frozen, healthy] = [(); 3].map(|()| server.start(json!({})));
    killed.run_until("setsid sleep 311 & echo kept; sleep 312", "^kept");
    frozen.run("nohup sleep 313 >/dev/null 2>&1 &");
    let waiting = killed.begin("read_output", json!({ "cursor": 0, "wait_for": "never" }));
    signal(world.keeper_of(&killed.id), Signal::KILL);
    signal(world.keeper_of(&frozen.id), Signal::STOP);
    let stuck = frozen.begin("run_command", json!({ "command": "ls" }));

    assert_has!(healthy.run("echo fine"), "stdout": "fine\n");
    let last = server.outcome(waiting).unwrap();
    assert_has!(last, "status": "ended", "exit_code": null);
    assert_contains!(text(&last["stdout"]), "\nkept\n");
    until_true("two are left", || server.list().len() == 2);
    assert_contains!(
        server.failure(stuck, "internal"),
        "does not answer",
        "kill_session"
    );
    for session in [killed, frozen] {
        session.call("kill_session", json!({}));
    }
    assert!(world.processes("sleep 31").is_empty());
}

#[test]
fn kill_session_ends_every_descendant() {
    let world = World::new();
    let server = world.server();
    let escapees = r#"setsid sleep 311 & (nohup env -u MCP_WEZTERM_SESSION sleep 312 >/dev/null 2>&1 &); sh -c 'trap "" HUP TERM; touch $MCP_WEZTERM_SESSION; sleep 313' &"#;
    let (live, exited) = (server.start(json!({})), server.start(json!({})));
    live.run(escapees);
    exited.run(&format!(
        "{escapees} until [ -e $MCP_WEZTERM_SESSION ]; do sleep 0.02; done; exit"
    ));
    let job = server.session(text(&server.exec(escapees)["session_id"]));
    let running = server.session(text(
        &server.call(
            "exec_once",
            json!({ "command": format!("{escapees} wait"), "wait_s": 0 }),
        )["session_id"],
    ));
    until_true("all have started", || {
        world.processes("sleep 313").len() >= 8
    });
    for session in [&live, &exited, &job, &running] {
        assert_has!(session.call("kill_session", json!({})), "ok": true);
    }
    assert!(world.processes("sleep 31").is_empty());
    assert_has!(live.read(json!({})), "status": "ended");
    assert_has!(running.read(json!({})), "status": "ended");
    assert_has!(job.read(json!({})), "status": "finished", "exit_code": 0);
}

#[test]
fn only_a_session_that_is_unused_and_unattended_is_hung_up() {
    let world = World::with("IDLE_TTL_S: 0.3");
    let (leaving, staying) = (world.server(), world.server());
    let (idle, with_job, driven) = (
        leaving.start(json!({})),
        leaving.start(json!({})),
        staying.start(json!({})),
    );
    with_job.run("sleep 311 &");
    idle.run("true");
    let (host, with_job) = (world.keeper_of(&idle.id), with_job.id);
    leaving.close();
    until_true("the idle one is gone", || !is_alive(host));
    assert_has!(driven.run("sleep 0.5"), "exit_code": 0);
    assert_has!(staying.session(&with_job).run("echo alive"), "stdout": "alive\n");
}

#[test]
fn sessions_and_the_server_survive_replacing_the_binary() {
    let mut world = World::new();
    world.binary = world.outside("installed");
    let install = |world: &World| {
        let _ = std::fs::remove_file(&world.binary);
        world.copy_binary(&world.binary);
    };
    install(&world);
    let old = world.server();
    let before = old.start(json!({})).id;
    install(&world);
    assert_has!(old.start(json!({})).run("echo new"), "stdout": "new\n");
    old.close();
    assert_has!(world.server().session(&before).run("echo kept"), "stdout": "kept\n");
}
