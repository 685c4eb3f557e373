//! The two clocks, patterns, cancellation and progress.

use crate::support::*;

#[test]
fn a_command_outlasts_its_call() {
    let world = World::with("MAX_WAIT_S: 1");
    let server = world.server();
    let session = server.start(json!({}));
    session.until_status("idle");
    let began = std::time::Instant::now();
    let arguments = json!({ "command": format!("{UNTIL_GO}; echo built; (exit 3)"), "timeout_s": 600, "wait_s": 500 });
    let started = [
        server.call("exec_once", arguments.clone()),
        session.call("run_command", arguments),
    ];
    let least_left = 599.0 - began.elapsed().as_secs_f64();
    assert_eq!(
        server
            .list()
            .iter()
            .filter(|listed| listed["status"] == "running")
            .count(),
        2
    );
    assert_contains!(text(&started[0]["note"]), "session");
    world.write("go", "");
    for result in started {
        assert_has!(result, "status": "running", "exit_code": null);
        assert!((least_left..600.0).contains(&result["timeout_in_s"].as_f64().unwrap()));
        let reader = server.session(result["session_id"].as_str().unwrap_or(&session.id));
        let ended = until("it has finished", || {
            Some(reader.read(json!({ "cursor": 0, "wait_s": 1 })))
                .filter(|read| read["status"] != "running")
        });
        assert_has!(ended, "status": "finished", "exit_code": 3);
        assert_contains!(text(&ended["stdout"]), "built\n");
    }
}

#[test]
fn a_pattern_sees_text_that_came_before_the_call() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.call(
        "send_input",
        json!({ "data": "echo list''ening; seq 20000; printf 'rea''dy'; sleep 311\n" }),
    );
    session.screen_with("ready");
    assert_has!(session.read(json!({ "wait_for": "^listening$", "max_bytes": 200 })), "matched": true, "status": "running", "more": true);
    let far = session.read(json!({ "wait_for": "ready$", "max_bytes": 1000 }));
    assert!(
        text(&far["stdout"]).ends_with("20000\nready")
            && far["omitted_bytes"].as_u64().unwrap() > 100_000,
        "{far}"
    );
    assert_has!(session.read(json!({ "wait_for": "ready", "wait_s": 0.1 })), "matched": false, "stdout": "");
}

#[test]
fn a_pattern_does_not_match_the_echo_of_what_was_sent() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    assert_has!(session.run_with("echo other # needle", json!({ "wait_for": "needle" })), "matched": false, "status": "finished");
    session.call("send_input", json!({ "data": "echo other # needle\n" }));
    assert_has!(session.read(json!({ "wait_for": "needle" })), "matched": false, "status": "finished");
    session.run("while read -r line; do sleep 0.2; echo \"got $line\"; done");
    let answered = session.call(
        "send_input",
        json!({ "data": "needle\n", "wait_for": "needle" }),
    );
    assert_has!(answered, "stdout": "needle\ngot needle\n", "matched": true);
}

#[test]
fn wait_any_returns_those_that_are_ready_and_moves_no_cursor() {
    let world = World::new();
    let server = world.server();
    let (slow, quick) = (server.start(json!({})), server.start(json!({})));
    slow.run_until("echo begun; sleep 311", "begun");
    quick.run_with(
        &format!("{UNTIL_GO}; echo result; (exit 6)"),
        json!({ "wait_s": 0 }),
    );
    let ids = json!([slow.id, quick.id]);
    assert_has!(server.call("wait_any", json!({ "session_ids": ids, "wait_s": 0.1 })), "sessions": []);
    let waiting = server.begin("wait_any", json!({ "session_ids": ids }));
    world.write("go", "");
    let woken =
        json!([{ "session_id": quick.id, "status": "finished", "exit_code": 6, "matched": false }]);
    assert_has!(server.outcome(waiting).unwrap(), "sessions": woken);
    assert_has!(server.call("wait_any", json!({ "session_ids": ids, "wait_for": "^result" }))["sessions"][0], "matched": true);
    assert_contains!(text(&quick.read(json!({}))["stdout"]), "result\n");
}

#[test]
fn cancelling_stops_the_command() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let command = json!({ "command": "sleep 311; touch next" });
    let calls = [
        server.begin("exec_once", command.clone()),
        session.begin("run_command", command),
    ];
    until_true("both run", || world.processes("sleep 311").len() == 3);
    calls.into_iter().for_each(|call| server.cancel(call));
    until_true("both are stopped", || {
        world.processes("sleep 311").is_empty()
    });
    session.read(json!({ "wait_s": 30 }));
    assert_has!(session.run("echo fine"), "stdout": "fine\n");
    assert!(!world.has("next"));
}

#[test]
fn a_cancelled_read_takes_no_output_with_it() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run_until(&format!("echo begun; {UNTIL_GO}; echo precious"), "begun");
    server.cancel(session.begin("read_output", json!({ "wait_s": 30 })));
    server.list();
    world.write("go", "");
    session.wait_for("^precious");
    assert_contains!(text(&session.read(json!({}))["stdout"]), "precious\n");
}

#[test]
fn a_long_call_reports_progress_and_is_ended_by_kill_session() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let arguments = json!({ "session_id": session.id, "command": "sleep 311" });
    let call = server.request(
        "tools/call",
        json!({ "name": "run_command", "arguments": arguments, "_meta": { "progressToken": "p" } }),
    );
    assert_has!(server.expect(|message| message["method"] == "notifications/progress")["params"], "progressToken": "p");
    until_true("it runs", || !world.processes("sleep 311").is_empty());
    session.call("kill_session", json!({}));
    assert_has!(server.outcome(call).unwrap(), "status": "ended");
}

/// Reads the status file, since a call would make the keeper look.
fn until_the_keeper_sees_a_wait(world: &World, id: &str) {
    until_true("the keeper has seen the wait", || {
        let stored = std::fs::read(world.folder_of(id).join("host.json")).unwrap();
        serde_json::from_slice::<Value>(&stored)
            .is_ok_and(|file| file["status"]["waiting"].is_u64())
    });
}

#[test]
fn a_wait_for_input_after_a_long_silence_is_noticed_unasked() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let command = format!("{UNTIL_GO}; sleep 3; read x");
    assert_has!(session.run_with(&command, json!({ "wait_s": 0 })), "status": "running");
    world.write("go", "");
    until_the_keeper_sees_a_wait(&world, &session.id);
    session.send("\n");
    assert_has!(session.run("sleep 3; read x"), "status": "waiting_input");
}

#[test]
fn a_late_question_from_an_rc_file_is_noticed_unasked() {
    let world = World::new();
    world.write(".bashrc", "sleep 3; read x");
    let server = world.server();
    until_the_keeper_sees_a_wait(&world, &server.start(json!({})).id);
}

#[test]
fn a_job_leads_its_own_session_with_default_signals() {
    let world = World::new();
    let command = "[ $(cut -d' ' -f6 /proc/$$/stat) = $$ ] && echo leader; grep SigBlk /proc/self/status; yes | true; echo ${PIPESTATUS[0]} $0";
    assert_has!(world.server().exec(command), "stdout": "leader\nSigBlk:\t0000000000000000\n141 bash\n");
}

#[test]
fn a_stopped_program_does_not_wait_for_input() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    assert_has!(session.run("(cat -u; :)"), "status": "waiting_input");
    signal(world.processes("cat -u")[0], rustix::process::Signal::STOP);
    until_true("it counts as running", || {
        session.read(json!({}))["status"] == "running"
    });
}

#[test]
fn eight_jobs_are_collected_by_one_wait_that_shares_its_budget() {
    let world = World::new();
    let server = world.server();
    let start = |n: u32| {
        let count = if n == 0 { 100_000 } else { n };
        let command = format!("{UNTIL_GO}; sleep 0.{n}; seq {count}; echo e{n} >&2; exit {n}");
        server.call("exec_once", json!({ "command": command, "wait_s": 0 }))["session_id"].clone()
    };
    let ids: Vec<_> = (0..8).map(start).collect();
    let wait = server.begin(
        "wait_any",
        json!({ "session_ids": ids, "all": true, "max_bytes": 4000 }),
    );
    world.write("go", "");
    let result = server.response(wait)["result"].take();
    assert_contains!(
        text(&result["content"][0]["text"]),
        "\n1\n2\n[stderr]\ne2\n"
    );
    let entries = result["structuredContent"]["sessions"].as_array().unwrap();
    assert_eq!(entries.len(), 8);
    for (n, entry) in (0..).zip(entries).skip(1) {
        assert_has!(entry, "exit_code": n, "stdout": numbers(n), "stderr": format!("e{n}\n"));
    }
    let long = text(&entries[0]["stdout"]);
    assert!(
        long.starts_with("1\n2\n")
            && long.ends_with("100000\n")
            && (3000..4000).contains(&long.len())
    );
    for id in &ids {
        assert_has!(server.session(text(id)).read(json!({})), "stdout": "", "more": false);
    }
    let plain = server.call("wait_any", json!({ "session_ids": [ids[1]] }));
    assert_eq!(plain["sessions"][0].as_object().unwrap().len(), 4);
}

#[test]
fn wait_s_bounds_a_call_that_waits_for_the_person() {
    let world = World::with("MAX_WAIT_S: 600");
    let server = world.asking_server();
    let touch = json!({ "command": "touch made", "profile": "ask", "wait_s": 1 });
    server.refused("confirm_pending", "exec_once", touch.clone());
    server.answer(&server.question(), "once");
    assert_has!(server.call("exec_once", with(touch, json!({ "wait_s": 30 }))), "exit_code": 0);
}
