//! The audit log.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn every_decision_is_recorded_with_its_exit_code_and_stays_inert() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run("(exit 3) # \x1b[2J\u{9b}\u{202e}\n");
    server.refused(
        "denied",
        "exec_once",
        json!({ "command": "mkdir x", "profile": "look", "env": { "TOKEN": "secret-value" } }),
    );
    let (id, listed) = (session.id, server.list());
    server.close();

    let records = world.audit();
    assert_has!(records[0], "tool": "start_session", "session": id);
    assert_has!(records[1], "client": "tests", "session": id, "profile": "free", "host": null, "verdict": "allow", "decided_by": "policy", "exit_code": 3);
    assert_has!(records[2], "command": "mkdir x", "verdict": "deny", "rule": "DENYLIST: mkdir", "outcome": "denied", "env": ["TOKEN"]);
    let file = world.state_file().with_file_name("audit.jsonl");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let table = world.cli(&["audit"]).stdout;
    assert_contains!(table, "(exit 3) # <U+001B>[2J<U+009B><U+202E>⏎");
    for shown in [
        table,
        fs::read_to_string(file).unwrap(),
        world.cli(&["sessions"]).stdout,
        text(&listed[0]["command"]).into(),
    ] {
        assert!(
            !shown.contains(['\x1b', '\u{9b}', '\u{202e}']) && !shown.contains("secret-value"),
            "{shown}"
        );
    }
}

#[test]
fn without_an_audit_log_only_the_allow_list_runs() {
    let world = World::new();
    let file = world.state_file().with_file_name("audit.jsonl");
    fs::create_dir_all(&file).unwrap();
    let server = world.server();
    assert_has!(server.exec("echo allowed"), "exit_code": 0);
    assert_contains!(
        server.refused(
            "storage_failed",
            "exec_once",
            json!({ "command": "touch x" })
        ),
        "audit.jsonl"
    );
    assert!(!world.has("x"));
    fs::remove_dir(file).unwrap();
    assert_has!(server.exec("touch x"), "exit_code": 0);
}

#[test]
fn a_full_log_is_rotated_and_a_cut_line_spoils_no_other() {
    let world = World::new();
    let file = world.state_file().with_file_name("audit.jsonl");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, "x".repeat((16 << 20) - 1)).unwrap();
    assert_eq!(world.cli(&["exec", "true"]).code, 0);
    assert!(file.metadata().unwrap().len() < 1000);
    assert_has!(world.audit()[0], "command": "true", "exit_code": 0);
    assert_contains!(world.cli(&["audit"]).stderr, "1 line(s)");
}

#[test]
fn the_servers_own_files_are_no_target_for_a_redirection() {
    let world = World::new();
    let server = world.server();
    for file in [
        world.outside("config.yaml"),
        world.state_file(),
        world.state_file().with_file_name("audit.jsonl"),
    ] {
        assert_has!(server.call("check_command", json!({ "command": format!("echo >>{}", file.display()) })), "verdict": "deny");
    }
}
