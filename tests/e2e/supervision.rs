//! Each kind of actor is made to fail, through a tool that only the feature `test-hooks` adds.
#![cfg(feature = "test-hooks")]

use crate::support::*;

fn world() -> World {
    let mut world = World::new();
    world.set("LOG_FILE", world.home.join("log"));
    world
}

fn fail(server: &Server, actor: &str) {
    server.call(&format!("test/fail/{actor}"), json!({}));
}

/// While an actor is down, calls end in `internal`.
fn when_back(server: &Server, tool: &str, arguments: &Value) -> Value {
    until("the actor is back", || {
        match server.outcome(server.begin(tool, arguments.clone())) {
            Err(error) if error.starts_with("internal: ") => None,
            outcome => Some(outcome.unwrap()),
        }
    })
}

#[test]
fn a_session_actor_is_reconnected_and_its_callers_are_told() {
    let world = world();
    let server = world.server();
    let session = server.start(json!({}));
    let call = session.begin("run_command", json!({ "command": "touch begun; until [ -e go ]; do sleep 0.02; done; echo end; (exit 2)" }));
    until_true("it runs", || world.has("begun"));
    fail(&server, &session.id);
    assert_contains!(server.failure(call, "internal"), "restarted");
    world.write("go", "");
    let rest = when_back(
        &server,
        "read_output",
        &json!({ "session_id": session.id, "wait_for": "never" }),
    );
    assert_has!(rest, "exit_code": 2);
    assert_contains!(text(&rest["stdout"]), "\nend\n");
    assert_contains!(world.read("log"), "the session actor failed");
}

#[test]
fn the_policy_actor_comes_back_without_its_approvals() {
    let world = world();
    let server = world.asking_server();
    let asked = json!({ "command": "touch ./x", "profile": "ask" });
    let call = server.begin("exec_once", asked.clone());
    server.answer(&server.question(), "always");
    server.outcome(call).unwrap();
    fail(&server, "policy");
    assert_has!(when_back(&server, "check_command", &asked), "verdict": "confirm");
}

#[test]
fn an_open_question_is_refused_when_the_confirm_actor_fails() {
    let world = world();
    let server = world.asking_server();
    let asked = json!({ "command": "touch x", "profile": "ask" });
    let call = server.begin("exec_once", asked.clone());
    let question = server.question();
    fail(&server, "confirm");
    server.failure(call, "internal");
    server.answer(&question, "once");
    assert_has!(server.exec("sleep 0.1; ls x"), "exit_code": 2);
    let call = server.begin("exec_once", asked);
    server.answer(&server.question(), "once");
    assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
}

#[test]
fn the_persistence_actor_takes_a_fresh_snapshot() {
    let world = world();
    let server = world.server();
    let id = server.start(json!({})).id;
    let is_saved =
        || std::fs::read_to_string(world.state_file()).is_ok_and(|saved| saved.contains(&id));
    until_true("the session is saved", is_saved);
    std::fs::remove_file(world.state_file()).unwrap();
    fail(&server, "persistence");
    until_true("the session is saved again", is_saved);
    let audited = json!({ "command": "touch audited" });
    assert_has!(when_back(&server, "exec_once", &audited), "exit_code": 0);
}

#[test]
fn the_wezterm_and_ssh_actors_come_back() {
    needs!("sshd", "ssh");
    let mut world = World::with("SSH_CONFIG: ~/ssh_config");
    if !wezterm::install(&mut world) {
        return;
    }
    let (_mux, _sshd) = (wezterm::Mux::start(&world), sshd::Sshd::start(&world));
    let (server, remote) = (
        world.server(),
        json!({ "host": "box", "command": "echo far" }),
    );
    let pane = server.call("exec_once", remote.clone())["wezterm_pane_id"].take();
    fail(&server, "ssh");
    fail(&server, "wezterm");
    assert_has!(when_back(&server, "exec_once", &remote), "stdout": "far\n", "wezterm_pane_id": pane);
    until_true("sessions get panes again", || {
        server.call("start_session", json!({}))["backend"] == "wezterm"
    });
}

#[test]
fn the_server_exits_when_the_supervisor_fails_or_gives_up_and_hosts_live_on() {
    for actor in ["supervisor", "policy"] {
        let world = world();
        let mut server = world.server();
        let id = server.start(json!({})).id;
        for _ in 0..if actor == "policy" { 5 } else { 0 } {
            fail(&server, actor);
            when_back(&server, "check_command", &json!({ "command": "ls" }));
        }
        server.begin(&format!("test/fail/{actor}"), json!({}));
        assert_eq!(server.process.exit().code(), Some(1));
        assert_has!(world.server().session(&id).run("echo alive"), "stdout": "alive\n");
    }
}
