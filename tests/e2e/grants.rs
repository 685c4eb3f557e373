//! Grants that last, and the one question for each project.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use crate::support::*;

/// `app` and `other` are repositories. The walls are tested elsewhere, so the home is open.
fn world() -> World {
    let world = World::configured(
        r#"
ALLOWLIST: [ls, echo, pwd]
DENYLIST: [mkdir]
HIDDEN_PATHS: [~/secrets]
DEFAULT_PROFILE: work
profiles:
  work: {ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: false, ALLOWED_PATHS: ["$PROJECT", "~"]}
  careful: {ENABLE_WRITE_COMMANDS: true, ALLOWED_PATHS: ["$PROJECT", "~"]}
  ask: {ENABLE_WRITE_COMMANDS: true, ALLOWED_PATHS: [/]}
  free: {ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: false, ALLOWED_PATHS: [/]}
"#,
    );
    for file in [
        "app/.git/HEAD",
        "app/src/a",
        "other/.git/HEAD",
        "secrets/keys/a",
    ] {
        world.write(file, "");
    }
    world
}

fn at(cwd: &str, command: &str) -> Value {
    json!({ "command": command, "cwd": format!("~/{cwd}") })
}

fn asked(cwd: &str, command: &str) -> Value {
    with(at(cwd, command), json!({ "profile": "ask" }))
}

#[track_caller]
fn verdict(server: &Server, arguments: Value) -> String {
    text(&server.call("check_command", arguments)["verdict"]).into()
}

#[track_caller]
fn run_answering(server: &Server, arguments: Value, answer: &str) -> Value {
    let call = server.begin("exec_once", arguments);
    let question = server.question();
    server.answer(&question, answer);
    assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
    question
}

fn grants(world: &World) -> Vec<Value> {
    serde_json::from_str(&world.cli(&["grants", "--json"]).stdout).unwrap()
}

fn grants_file(world: &World) -> PathBuf {
    fs::create_dir_all(world.folder_of("grants")).unwrap();
    world.folder_of("grants").join("grants.json")
}

#[test]
fn parallel_first_calls_make_one_question_and_a_restart_none() {
    let world = world();
    let server = world.asking_server();
    let check = server.call("check_command", at("app/src", "ls"));
    let root = format!("{}/app", world.home.display());
    assert_has!(check, "verdict": "confirm");
    assert_contains!(text(&check["reason"]), &root);
    server.refused("denied", "exec_once", at("app", "mkdir x"));
    let calls = [
        server.begin("exec_once", at("app", "echo one")),
        server.begin("exec_once", at("app/src", "echo two")),
        server.begin("start_session", json!({ "cwd": "app" })),
    ];
    let question = server.question();
    let second = text(&question["params"]["message"]).lines().nth(1);
    assert_eq!(second.unwrap(), format!("Writable: {root}"));
    server.answer(&question, "remember");
    calls
        .into_iter()
        .for_each(|call| drop(server.outcome(call).unwrap()));
    assert_eq!(server.unseen("elicitation/create"), 0);

    let server = world.server();
    assert_has!(server.call("exec_once", at("app/src", "pwd")), "exit_code": 0);
    let advice = format!("`mcp-wezterm trust {}/other`", world.home.display());
    assert_contains!(
        server.refused("confirm_unavailable", "exec_once", at("other", "ls")),
        &advice
    );
    assert_eq!(
        verdict(
            &server,
            with(at("app", "ls"), json!({ "profile": "careful" }))
        ),
        "confirm"
    );
}

#[test]
fn once_covers_one_job_or_one_session_for_its_life_and_always_one_server() {
    let world = world();
    let server = world.asking_server();
    run_answering(&server, at("app", "ls"), "once");
    let call = server.begin("start_session", json!({ "cwd": "app" }));
    server.answer(&server.question(), "once");
    let started = server.outcome(call).unwrap();
    let id = text(&started["session_id"]);
    assert_has!(server.session(id).run("ls"), "exit_code": 0);
    run_answering(&server, at("app", "ls"), "always");
    assert_eq!(verdict(&server, at("app", "ls")), "allow");
    server.close();

    let server = world.server();
    assert_has!(server.session(id).run("ls"), "exit_code": 0);
    assert_eq!(verdict(&server, at("app", "ls")), "confirm");
    assert!(grants(&world).is_empty());
}

#[test]
fn a_yes_to_the_project_is_no_yes_to_the_command_also_when_asked_by_retry() {
    let world = world();
    let server = Server::spawn(&mut world.command(BINARY));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
        "io.modelcontextprotocol/clientInfo": { "name": "tests", "version": "1" },
    });
    let arguments = with(at("app", "touch ./x"), json!({ "profile": "careful" }));
    let first = json!({ "name": "exec_once", "arguments": arguments, "_meta": meta });
    let call =
        |parameters| server.response(server.request("tools/call", parameters))["result"].take();
    let yes = json!({ "decision": { "action": "accept", "content": { "decision": "once" } } });
    let mut result = call(first.clone());
    for heading in ["work in this project?", "Run this command?"] {
        assert_contains!(result["inputRequests"], heading);
        let retry = json!({ "requestState": result["requestState"], "inputResponses": yes });
        result = call(with(first.clone(), retry));
    }
    assert_has!(result["structuredContent"], "exit_code": 0);
}

#[test]
fn a_revocation_reaches_a_running_server_and_its_session_and_is_audited() {
    let world = world();
    let trusted = world.cli(&["trust", "app/src", "--profile", "work"]);
    assert_contains!(trusted.stdout, &format!("  {}/app\n", world.home.display()));
    let server = world.server();
    let session = server.start(json!({ "cwd": "app" }));
    assert_has!(session.run("pwd"), "exit_code": 0);
    assert_contains!(
        world.cli(&["revoke", "unknown"]).stderr,
        "no grant `unknown`"
    );
    assert_eq!(
        world.cli(&["revoke", text(&grants(&world)[0]["id"])]).code,
        0
    );
    session.refused(
        "confirm_unavailable",
        "run_command",
        json!({ "command": "pwd" }),
    );
    assert_eq!(verdict(&server, at("app", "ls")), "confirm");
    let audit = world.audit();
    for tool in ["grant", "revoke"] {
        let record = audit.iter().find(|record| record["tool"] == tool).unwrap();
        assert_has!(record, "decided_by": "command line", "profile": "work");
    }
}

#[test]
fn nothing_inside_a_granted_project_changes_its_folders() {
    let world = world();
    world.cli(&["trust", "app"]);
    fs::remove_dir_all(world.home.join("app/.git")).unwrap();
    world.write("app/.vscode/.git/HEAD", "");
    let server = world.server();
    for cwd in ["app/src", "app/.vscode"] {
        let job = server.call("exec_once", at(cwd, "pwd"));
        let card = fs::read_to_string(world.folder_of(text(&job["session_id"])).join("host.json"));
        assert_contains!(
            card.unwrap(),
            &format!(r#""root":"{}/app""#, world.home.display())
        );
    }
    std::os::unix::fs::symlink("../other", world.home.join("app/link")).unwrap();
    assert_eq!(verdict(&server, at("app/link", "ls")), "confirm");
}

#[test]
fn the_home_and_hidden_folders_are_no_projects() {
    let world = world();
    let server = world.asking_server();
    assert_contains!(
        server.refused("denied", "exec_once", json!({ "command": "ls" })),
        "`cwd`"
    );
    let state = grants_file(&world).with_file_name("");
    for folder in ["/", "~", "~/..", "~/secrets/keys", state.to_str().unwrap()] {
        assert_contains!(
            world.cli(&["trust", folder]).stderr,
            "cannot be part of a project"
        );
        let refusal = server.refused("denied", "start_session", json!({ "cwd": folder }));
        assert_contains!(refusal, "`cwd`");
    }
    assert!(grants(&world).is_empty());
}

#[test]
fn a_remembered_command_holds_in_its_project_until_it_is_revoked() {
    let world = world();
    let server = world.asking_server();
    run_answering(&server, asked("app", "touch ./a"), "remember");
    run_answering(&server, asked("app", "echo a >>log"), "remember");
    let other = world.server();
    for (arguments, expected) in [
        (asked("app/src", "touch ./b"), "allow"),
        (asked("app", "echo a >>log"), "allow"),
        (asked("app/src", "echo a >>log"), "confirm"),
        (asked("other", "touch ./b"), "confirm"),
        (asked("app", "touch ./b; mkdir c"), "deny"),
        (
            with(asked("app", "touch ./b"), json!({ "host": "box" })),
            "confirm",
        ),
    ] {
        assert_eq!(verdict(&other, arguments.clone()), expected, "{arguments}");
    }
    world.cli(&["revoke", "--all"]);
    assert_eq!(verdict(&server, asked("app", "touch ./a")), "confirm");
}

#[test]
fn a_command_with_variables_or_input_is_not_remembered() {
    let world = world();
    let server = world.asking_server();
    for secret in [
        json!({ "stdin": "hush" }),
        json!({ "env": { "A": "hush" } }),
    ] {
        let question = run_answering(&server, with(asked("app", "cat >log"), secret), "remember");
        let field = &question["params"]["requestedSchema"]["properties"]["decision"];
        assert_has!(field, "enum": ["deny", "once", "always"]);
    }
    assert!(grants(&world).is_empty());
}

#[test]
fn format_1_is_read_and_a_damaged_or_newer_file_grants_nothing_and_is_kept() {
    let world = world();
    let stored =
        include_str!("../data/grants-format-1.json").replace("/HOME", world.home.to_str().unwrap());
    fs::write(grants_file(&world), &stored).unwrap();
    let server = world.asking_server();
    let remote = json!({ "command": "cargo build -q", "host": "box", "profile": "ask" });
    for arguments in [at("app", "ls"), asked("app", "echo a >>log"), remote] {
        assert_eq!(verdict(&server, arguments), "allow");
    }
    assert_contains!(
        world.cli(&["grants"]).stdout,
        "db.example:5432 (private address 10.0.0.7)"
    );
    let newer = stored.replace(r#""format": 1"#, r#""format": 2"#);
    for (content, fault) in [(&*newer, "has format 2"), (&stored[..300], "is damaged")] {
        fs::write(grants_file(&world), content).unwrap();
        assert_contains!(
            server.call("check_command", at("app", "ls")),
            "confirm",
            fault
        );
        let call = server.begin("exec_once", at("app", "ls"));
        server.answer(&server.question(), "remember");
        assert_contains!(server.failure(call, "storage_failed"), fault);
        for arguments in [&["grants"][..], &["trust", "app"], &["revoke", "--all"]] {
            assert_contains!(world.cli(arguments).stderr, fault, "grants.json");
        }
        assert_eq!(fs::read_to_string(grants_file(&world)).unwrap(), content);
    }
}

#[test]
fn grants_that_are_made_at_the_same_time_are_all_kept() {
    let world = world();
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d", "e", "f"] {
            world.write(&format!("{name}/file"), "");
            scope.spawn(|| assert_eq!(world.cli(&["trust", "--profile", "work", name]).stderr, ""));
        }
    });
    assert_eq!(grants(&world).len(), 6);
}

#[test]
fn a_grant_waits_for_an_earlier_one_that_a_slow_disk_holds_up() {
    let world = world();
    let path = grants_file(&world).with_added_extension("lock");
    let lock = fs::File::create(&path).unwrap();
    lock.lock().unwrap();
    let mut trust = Owned::spawn(
        world
            .command(BINARY)
            .args(["trust", "app", "--profile", "work"])
            .stdout(Stdio::null()),
    );
    until_true("it waits for the lock", || {
        let mut files = fs::read_dir(format!("/proc/{}/fd", trust.pid()))
            .unwrap()
            .flatten();
        files.any(|file| file.path().read_link().is_ok_and(|to| to == path))
    });
    // This is the slow disk.
    std::thread::sleep(Duration::from_secs(1));
    lock.unlock().unwrap();
    assert!(trust.exit().success());
    assert_eq!(grants(&world).len(), 1);
}

#[test]
fn trust_refuses_an_agents_command_without_its_variables_and_its_parent() {
    let world = world();
    let server = world.server();
    let session = server.start(json!({ "profile": "free" }));
    session.run(&format!(
        "setsid -f env -i HOME=\"$HOME\" '{BINARY}' trust app >said 2>&1"
    ));
    until_true("it has answered", || world.read("said").ends_with('\n'));
    assert_contains!(world.read("said"), "does not run from an agent's command");
    assert!(grants(&world).is_empty());
}

#[test]
fn no_program_of_the_servers_own_comes_from_a_project() {
    for is_granted in [true, false] {
        let mut world = world();
        let bin = world.home.join("app/.venv/bin");
        for name in ["bash", "zenity", "id"] {
            let script = format!("#!/bin/sh\necho {name} >>\"$HOME/ran\"\n");
            let file = world.write(&format!("app/.venv/bin/{name}"), &script);
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
        world.write(".profile", "id");
        world.set("PATH", format!("{}:/usr/bin:/bin", bin.display()));
        world.set("WAYLAND_DISPLAY", "none-such");
        let mut command = world.command(BINARY);
        if is_granted {
            world.cli(&["trust", "app"]);
        } else {
            command.current_dir(world.home.join("app/src"));
        }
        let server = Server::spawn(&mut command).initialized(json!({}));
        let job = server.call(
            "exec_once",
            with(at("other", "echo $PATH"), json!({ "profile": "free" })),
        );
        server.refused(
            "confirm_unavailable",
            "exec_once",
            asked("other", "touch x"),
        );
        assert_eq!(world.read("ran"), "");
        assert!(text(&job["stdout"]).starts_with(bin.to_str().unwrap()));
    }
}
