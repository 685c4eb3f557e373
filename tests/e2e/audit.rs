//! The audit log.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use rustix::process::Signal;

use crate::support::pty::Terminal;
use crate::support::sshd::Sshd;
use crate::support::workspace::{System, on_each_system, on_system};
use crate::support::*;
use crate::talking_back::{act, asked, question};

const KEY: &str = "k8Zq3vXw7Lm2Pd9RtY4b";

/// The first record whose `field` has this value.
fn record(world: &World, field: &str, value: &str) -> Value {
    until(&format!("a record has {field} {value}"), || {
        (world.audit().into_iter()).find(|record| record[field] == value)
    })
}

/// The record of `command`, once it has an exit code.
fn ended(world: &World, command: &str) -> Value {
    until("its end is on record", || {
        Some(record(world, "command", command)).filter(|it| it["exit_code"].is_number())
    })
}

fn all_with(world: &World, outcome: &str) -> Vec<Value> {
    let mut records = world.audit();
    records.retain(|record| record["outcome"] == outcome);
    records
}

fn stored(world: &World) -> String {
    fs::read_to_string(world.state_file().with_file_name("audit.jsonl")).unwrap()
}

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
    // A server that is closing gives its last records only so long.
    until_true("the exit code is on record", || {
        world.audit().iter().any(|it| it["exit_code"] == 3)
    });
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

#[test]
fn a_record_names_the_walls_that_its_command_met() {
    on_each_system(|workspace| {
        let (server, world) = (workspace.server(), &workspace.world);
        let session = server.start(json!({ "profile": "workspace" }));
        let read = format!("cat {}/.ssh/id_ed25519", world.home.display());
        for (ending, in_session, code) in [
            ("", false, 1),
            ("; true", false, 0),
            (" 2>&1 | head", false, 0),
            (" # session", true, 1),
            ("; true # session", true, 0),
        ] {
            let command = format!("{read}{ending}");
            match in_session {
                true => session.run(&command),
                false => server.inside(&command),
            };
            let record = ended(world, &command);
            assert_has!(record, "outcome": "allowed", "exit_code": code);
            assert_contains!(record["walls"].to_string(), ".ssh/id_ed25519");
        }
        for command in ["git status", "cat missing"] {
            session.run(command);
            assert_eq!(ended(world, command)["walls"], Value::Null);
        }
        assert_contains!(
            workspace.cli(&["audit"]),
            "met a wall",
            "the sandbox refused"
        );
    });
}

#[test]
fn a_refusal_that_a_program_passes_over_is_recorded_and_masked() {
    needs!("python3");
    on_system(System::ThisKernel, |workspace| {
        workspace
            .world
            .write("src/app/.env", &format!("API_KEY={KEY}\n"));
        let (server, world) = (workspace.server(), &workspace.world);
        let name = format!("{}-{KEY}", std::process::id());
        let address = SocketAddr::from_abstract_name(&name).unwrap();
        let _listener = UnixListener::bind_addr(&address).unwrap();
        let script =
            format!("import socket\nsocket.socket(socket.AF_UNIX).connect_ex('\\x00{name}')\n");
        let call = json!({ "stdin": script, "env": { "API_KEY": KEY } });
        server.works_with("python3 -", call);
        let record = ended(world, "python3 -");
        assert_contains!(
            record["walls"].to_string(),
            "unix socket",
            "[hidden:API_KEY]"
        );
        assert_contains!(text(&record["stdin"]), "connect_ex");
        assert!(!stored(world).contains(KEY));
    });
}

#[test]
fn a_command_that_ends_without_a_server_has_its_exit_code_and_walls() {
    on_system(System::ThisKernel, |workspace| {
        let (server, world) = (workspace.server(), &workspace.world);
        let command = format!("{UNTIL_GO}; cat {}/.ssh/id_ed25519", world.home.display());
        let session = server.start(json!({ "profile": "workspace" }));
        session.run_with(&command, json!({ "wait_s": 0 }));
        record(world, "command", &command);
        server.close();
        world.write("src/app/go", "");
        assert_contains!(ended(world, &command)["walls"].to_string(), "id_ed25519");
    });
}

#[test]
fn a_known_secret_in_the_persons_reason_is_masked() {
    let (of_server, of_call) = ("Zp4Kq8Xw2Vb6Nm1Lc9Rt", "Hj7Fd3Sa5Gk9Ql2We6Yu");
    let world = World::new();
    world.write("app/.env", &format!("API_KEY={KEY}\n"));
    let mut command = world.command(BINARY);
    let server =
        Server::spawn(command.env("MY_TOKEN", of_server)).initialized(json!({ "elicitation": {} }));
    server.start(json!({ "cwd": "~/app", "env": { "CALL_TOKEN": of_call } }));
    let call = server.begin("exec_once", asked("touch ./x"));
    let reason = format!("not {KEY}, {of_server} or {of_call}");
    act(
        &world,
        &["deny", &question(&world, "./x"), "--reason", &reason],
    );
    server.failure(call, "declined");
    assert_has!(record(&world, "outcome", "declined"), "reason": "not [hidden:API_KEY], [hidden:MY_TOKEN] or [hidden:CALL_TOKEN]");
    act(
        &world,
        &["stop", "--all", "--reason", &format!("you leaked {KEY}")],
    );
    assert_has!(record(&world, "outcome", "stop"), "reason": "you leaked [hidden:API_KEY]");
    assert!(!stored(&world).contains(KEY));
}

#[test]
fn a_takeover_and_a_closed_tab_are_recorded_but_not_what_the_person_types() {
    let mut world = World::new();
    if !wezterm::install(&mut world) {
        return;
    }
    let mux = wezterm::Mux::start(&world);
    let server = world.server();
    let started = server.call("start_session", json!({}));
    let (session, pane) = (
        server.session(text(&started["session_id"])),
        &started["wezterm_pane_id"],
    );
    session.run("cat");
    for line in ["private-one", "private-two"] {
        mux.on(pane, "send-text", &["--no-paste", &format!("{line}\r")]);
        session.screen_with(line);
    }
    let cat = record(&world, "command", "cat");
    assert_has!(record(&world, "outcome", "takeover"), "decided_by": "pane", "session": session.id, "during": cat["id"]);
    assert_eq!(all_with(&world, "takeover").len(), 1);
    mux.on(pane, "kill-pane", &[]);
    assert_has!(record(&world, "outcome", "tab_closed"), "session": session.id);
    assert_has!(record(&world, "command", "cat"), "ended_by": "tab_closed");
    assert!(!stored(&world).contains("private"));
}

fn leave_pending(server: &Server, command: &str) {
    let call = json!({ "command": command, "profile": "ask" });
    server.refused("confirm_pending", "exec_once", call);
}

#[test]
fn a_question_that_expires_after_its_call_is_shown_as_expired() {
    let world = World::with("MAX_WAIT_S: 1\nCONFIRM_TIMEOUT_S: 3");
    let server = world.asking_server();
    // A server that stalls past both times has the question expire within its call.
    until_true("a call returns before its question expires", || {
        let call = server.begin(
            "exec_once",
            json!({ "command": "touch x", "profile": "ask" }),
        );
        server
            .outcome(call)
            .is_err_and(|it| it.starts_with("confirm_pending"))
    });
    let expired = record(&world, "tool", "expired question");
    assert_has!(expired, "outcome": "confirm_timeout", "command": "touch x", "client": "tests");
    until_true("the call's own record says so", || {
        record(&world, "id", text(&expired["during"]))["outcome"] == "confirm_timeout"
    });
}

#[test]
fn a_record_is_pending_only_while_its_question_is_open() {
    let world = World::with("MAX_WAIT_S: 1");
    let server = world.asking_server();
    let outcomes = |wanted: &[&str]| {
        until_true(&format!("the outcomes are {wanted:?}"), || {
            (world.audit().iter().map(|it| text(&it["outcome"]))).eq(wanted.iter().copied())
        });
    };
    leave_pending(&server, "touch x");
    leave_pending(&server, "touch x");
    outcomes(&["asked_again", "confirm_pending"]);
    server.answer(&server.question(), "once");
    outcomes(&["asked_again", "answered", "once"]);
    leave_pending(&server, "touch y");
    signal(server.process.pid(), Signal::KILL);
    drop(server);
    let last = ["asked_again", "answered", "once", "abandoned"];
    outcomes(&last);
    // It takes the label of the one that died.
    let _next = world.server();
    outcomes(&last);
}

#[test]
fn a_dropped_link_is_recorded_and_its_job_is_shown_as_that() {
    needs!("sshd", "ssh");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let sshd = Sshd::start(&world);
    let server = world.server();
    let session = server.start(json!({ "host": "box" }));
    session.run_until("echo be''gun; sleep 312", "begun");
    let command = "echo begun; sleep 313";
    let job = server.call(
        "exec_once",
        json!({ "host": "box", "command": command, "wait_s": 0 }),
    );
    let job = server.session(text(&job["session_id"]));
    until_true("the job has begun", || {
        job.pages(json!(0)).contains("begun")
    });
    for pid in sshd.connections() {
        signal(pid, Signal::KILL);
    }
    until_true("both are on record", || {
        all_with(&world, "link_dropped").len() == 2
    });
    assert_has!(record(&world, "command", command), "ended_by": "link_dropped");
    until_true("the listings say so", || {
        let listed = server.call("list_sessions", json!({ "include_ended": true }));
        listed.to_string().contains("link_dropped")
            && world
                .cli(&["sessions", "--all"])
                .stdout
                .contains("link_dropped")
    });
    assert_has!(job.read(json!({})), "status": "link_dropped");
    Terminal::run(world.command(BINARY).arg("top")).shows("link");
    until_true("the far side has tidied up", || {
        world.processes("sleep 31").is_empty()
    });
}

#[test]
fn a_log_of_the_first_release_opens_whole_and_unchanged() {
    let world = World::new();
    let sample = include_str!("../data/state-format-1/audit.jsonl");
    let file = world.state_file().with_file_name("audit.jsonl");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, sample).unwrap();
    assert_eq!(world.cli(&["audit"]).stderr, "");
    let lines = sample
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let (decisions, exits): (Vec<_>, Vec<_>) = lines.partition(|line| line["event"] == "decision");
    let records = world.audit();
    assert_eq!(records.len(), decisions.len());
    for (record, line) in records.iter().zip(&decisions) {
        let exit = exits.iter().find(|exit| exit["id"] == line["id"]);
        assert_has!(record, "command": line["command"], "outcome": line["outcome"]);
        assert_eq!(record["exit_code"], exit.unwrap_or(line)["exit_code"]);
    }
}
