//! One agent's excess: many jobs, floods, slow patterns, oversized requests and unread replies.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use crate::support::*;

const SLOW_PATTERN: &str = r"\b[abé]*a[abé]{1500}[^abé\n]{9}\b";

fn background(server: &Server, command: &str) -> String {
    text(&server.call("exec_once", json!({ "command": command, "wait_s": 0 }))["session_id"]).into()
}

fn peak_mib(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("VmHWM"))
        .unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<u64>()
        .unwrap()
        / 1024
}

#[test]
fn no_server_clears_a_result_that_a_running_agent_has_not_read() {
    let mut world = World::new();
    world.set("LOG_FILE", world.home.join("log"));
    let servers = [world.server(), world.server()];
    let start = |n: usize| {
        // It prints only after its call has returned, which would have read that.
        let command = format!("until [ -e go{n} ]; do sleep 0.05; done; echo {n}; exit 3");
        let id = background(&servers[usize::from(n >= 280)], &command);
        world.write(&format!("go{n}"), "");
        id
    };
    let ids: Vec<_> = (0..320).map(start).collect();
    let watcher = world.server();
    until_true("all have ended", || watcher.list().is_empty());
    // Naming a session makes a server survey the folder, and clear what it may.
    watcher.start(json!({ "name": "late" }));
    for (n, id) in ids.iter().enumerate() {
        assert_has!(servers[usize::from(n >= 280)].session(id).read(json!({})), "stdout": format!("{n}\n"), "exit_code": 3);
    }
    assert_eq!(world.cli(&["audit"]).stderr, "");
    assert!(!world.read("log").contains("WARN"));
}

#[test]
fn a_busy_lock_is_no_alarm_and_only_puts_the_save_off() {
    let mut world = World::new();
    world.set("LOG_FILE", world.home.join("log"));
    let server = world.server();
    server.exec("true");
    let lock = until("the lock is there", || {
        fs::File::open(world.folder_of("lock")).ok()
    });
    lock.lock().unwrap();
    let id = server.exec("sleep 2")["session_id"].clone();
    drop(lock);
    until_true("it is saved", || {
        fs::read_to_string(world.state_file()).is_ok_and(|saved| saved.contains(text(&id)))
    });
    assert!(!world.read("log").contains("WARN"), "{}", world.read("log"));
}

#[test]
fn prune_spares_unread_output_unless_told_and_a_loss_is_said() {
    let world = World::new();
    let server = world.server();
    let (read, live) = (server.exec("echo read"), server.start(json!({})));
    let unread = background(&server, &format!("{UNTIL_GO}; echo unread"));
    world.write("go", "");
    server.call("wait_any", json!({ "session_ids": [unread] }));
    until_true("the read one is cleared", || {
        assert_contains!(world.cli(&["prune"]).stdout, "cleared");
        !world.folder_of(text(&read["session_id"])).exists()
    });
    assert!(world.folder_of(&unread).exists());
    until_true("the other is cleared", || {
        world.cli(&["prune", "--all"]).stdout.contains("cleared 1")
    });
    let lost = server.session(&unread).read(json!({}));
    assert_has!(lost, "stdout": "", "dropped_bytes": 7);
    assert_contains!(lost["note"], "no longer kept");
    assert_has!(live.run("echo on"), "stdout": "on\n");
}

#[test]
fn the_disk_limit_holds_for_live_logs_without_a_server_and_takes_from_the_biggest() {
    let world = World::with("MAX_DISK_MIB: 8");
    let server = world.server();
    let small = server.start(json!({})).id;
    server.session(&small).run("seq 20000");
    let ids: Vec<_> = (0..4).map(|_| server.start(json!({})).id).collect();
    for id in &ids {
        let flood = format!("{UNTIL_GO}; seq 1000000; touch {id}; read");
        server.session(id).run_with(&flood, json!({ "wait_s": 0 }));
    }
    server.close();
    world.write("go", "");
    let used = |id: &String| {
        fs::metadata(world.folder_of(id).join("stdout.log"))
            .unwrap()
            .blocks()
            * 512
    };
    until_true("the floods are over", || {
        // One look could take one log from before it was shortened, and another from after it grew.
        let before: Vec<_> = ids.iter().map(used).collect();
        let held = ids
            .iter()
            .zip(before)
            .map(|(id, before)| used(id).min(before));
        assert!(held.sum::<u64>() <= 8 << 20);
        ids.iter().all(|id| world.has(id))
    });
    let server = world.server();
    assert_contains!(server.session(&small).pages(json!(0)), numbers(20_000));
    ids.iter()
        .for_each(|id| server.session(id).wait_for("^1000000$"));
    for id in &ids {
        let session = server.session(id);
        assert_contains!(session.read(json!({ "cursor": 0 }))["note"], "MAX_DISK_MIB");
        let kept = session.pages(json!(0));
        assert!(kept.len() > 1 << 20 && numbers(1_000_000).ends_with(&kept));
    }
}

#[test]
fn a_slow_pattern_is_given_up_with_a_note_and_ends_with_its_call() {
    let world = World::new();
    let line: String = (0..4000u32)
        .map(|n| ['a', 'b', 'é'][(n * n / 7 % 3) as usize])
        .collect();
    world.write("text", &format!("{line}\n").repeat(1500));
    let server = world.server();
    let session = server.start(json!({}));
    session.run("cat text");
    for search in ["grep", "wait_for"] {
        let given_up = session.read(json!({ search: SLOW_PATTERN, "cursor": 0, "max_bytes": 100 }));
        assert_contains!(given_up["note"], "too slow");
    }
    // Each would have a second to itself, and the last search would wait behind them.
    let slow: Vec<_> = (0..200)
        .map(|_| {
            session.begin(
                "read_output",
                json!({ "grep": SLOW_PATTERN, "max_bytes": 100 }),
            )
        })
        .collect();
    assert_has!(server.start(json!({})).run("echo other"), "stdout": "other\n");
    slow.into_iter().for_each(|call| server.cancel(call));
    assert_has!(session.read(json!({ "grep": "cat text", "max_bytes": 100 })), "more": false);
}

#[test]
fn results_wait_while_the_client_does_not_read() {
    const READS: u64 = 200;
    // These wait behind the others, all for one session.
    const SMALL_READS: u64 = 2400;
    let world = World::new();
    let job = world.server().exec("seq 300000")["session_id"].clone();
    let mut server = Owned::spawn(
        world
            .command(BINARY)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped()),
    );
    let mut input = server.0.stdin.take().unwrap();
    let mut send = |id: u64, method: &str, parameters: Value| {
        writeln!(
            input,
            "{}",
            json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": parameters })
        )
        .unwrap();
    };
    send(
        0,
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } }),
    );
    for id in 1..=READS + SMALL_READS {
        let bytes = if id <= READS { 1 << 19 } else { 8192 };
        send(
            id,
            "tools/call",
            json!({ "name": "read_output", "arguments": { "session_id": job, "cursor": 0, "max_bytes": bytes } }),
        );
    }
    // By now the results would have piled up.
    send(
        READS + SMALL_READS + 1,
        "tools/call",
        json!({ "name": "exec_once", "arguments": { "command": "sleep 8; touch done" } }),
    );
    until_true("a later call has run", || world.has("done"));
    assert!(
        peak_mib(server.pid()) < 120,
        "{} MiB",
        peak_mib(server.pid())
    );
    let replies = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let large = replies
        .take((READS + SMALL_READS) as usize + 2)
        .filter(|line| line.as_ref().unwrap().len() > 1 << 20);
    assert_eq!(large.count() as u64, READS);
}

#[test]
fn oversized_input_is_refused_before_it_is_built() {
    let world = World::new();
    let server = world.server();
    let list = "1,".repeat(7_000_000);
    server.write(format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"wait_any","arguments":{{"session_ids":[{list}1]}}}},"id":900}}"#));
    server.failure(900, "too_large");
    for piece in ["a|", "a;", "$(a)", "a ", ") (", "echo one | "] {
        let command = piece.repeat((1 << 20) / piece.len() - 1) + "a";
        match server.outcome(server.begin("check_command", json!({ "command": command }))) {
            Ok(verdict) => assert!(verdict["verdict"].is_string()),
            Err(error) => assert!(error.starts_with("too_large"), "{error}"),
        }
        let peak = peak_mib(server.process.pid());
        // A debug build takes about 25 MiB more than a release.
        assert!(peak < 190, "{piece}: {peak} MiB");
    }
}
