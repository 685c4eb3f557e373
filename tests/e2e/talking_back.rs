//! The person's reasons reach the agent, and so does the news that it was they who ended something.

use crate::lent_git::{COMMIT, SSH, with_forge};
use crate::support::internet::in_own_network;
use crate::support::pty::Terminal;
use crate::support::wezterm::{Mux, install};
use crate::support::workspace::{System, inside, on_system};
use crate::support::*;

pub const NOT_AGAIN: &str = "Do not start it again";

/// The id of the question that mentions `part`, once `list` prints it.
#[track_caller]
fn question_in(list: impl Fn() -> String, part: &str) -> String {
    until(part, || {
        let all: Vec<Value> = serde_json::from_str(&list()).unwrap();
        let open = all.iter().find(|it| text(&it["text"]).contains(part))?;
        Some(text(&open["id"]).into())
    })
}

#[track_caller]
pub fn question(world: &World, part: &str) -> String {
    question_in(|| world.cli(&["questions", "--json"]).stdout, part)
}

#[track_caller]
pub fn act(world: &World, arguments: &[&str]) -> String {
    let ran = world.cli(arguments);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    ran.stdout
}

pub fn asked(command: &str) -> Value {
    json!({ "command": command, "profile": "ask", "wait_s": 40 })
}

/// Starts `sleep SECONDS` by `begin`, and returns the call once that runs.
#[track_caller]
pub fn sleeping(world: &World, seconds: u32, begin: impl FnOnce(Value) -> u64) -> u64 {
    let call = begin(json!({ "command": format!("sleep {seconds}"), "wait_s": 40 }));
    until_true("it sleeps", || is_sleeping(world, seconds));
    call
}

pub fn is_sleeping(world: &World, seconds: u32) -> bool {
    let is_sleep =
        |pid: &u32| std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"sleep\n");
    world
        .processes(&format!("sleep {seconds}"))
        .iter()
        .any(is_sleep)
}

#[track_caller]
fn assert_not_the_persons(result: impl ToString) {
    let result = result.to_string();
    assert!(!result.contains("the person"), "{result}");
}

#[test]
fn the_reason_for_a_no_reaches_the_call_as_bounded_text() {
    let world = World::new();
    let server = world.asking_server();
    let call = server.begin("exec_once", asked("touch ./x"));
    let id = question(&world, "./x");
    let too_long = world.cli(&["deny", &id, "--reason", &"x".repeat(501)]);
    assert_contains!(too_long.stderr, "at most 500 characters");
    let reason = format!("use $(pnpm)\n\x1b[2J{}", "\u{1}".repeat(480));
    act(&world, &["deny", &id, "--reason", &reason]);
    assert_contains!(
        server.failure(call, "declined"),
        "They gave this reason: \"use $(pnpm)⏎<U+001B>[2J"
    );
    assert_has!(world.audit()[0], "outcome": "declined", "reason": reason);
    assert!(!world.has("x"));
}

#[test]
fn the_reason_for_a_late_no_reaches_the_repeated_call_also_during_a_pause() {
    let world = World::new();
    let server = world.asking_server();
    let hasty = with(asked("touch ./x"), json!({ "wait_s": 0.2 }));
    server.refused("confirm_pending", "exec_once", hasty);
    act(
        &world,
        &["deny", &question(&world, "./x"), "--reason", "not there"],
    );
    assert_contains!(
        server.refused("declined", "exec_once", asked("touch ./x")),
        "\"not there\""
    );

    let call = server.begin("exec_once", asked("touch ./y"));
    let id = question(&world, "./y");
    act(&world, &["pause", "--all"]);
    act(&world, &["deny", &id, "--reason", "nor here"]);
    assert_contains!(server.failure(call, "declined"), "\"nor here\"");
}

#[test]
fn the_reason_for_refusing_a_connection_reaches_the_agent_and_not_the_command() {
    needs!("curl");
    in_own_network(|internet| {
        let web = internet.web_server(80);
        on_system(System::ThisKernel, |workspace| {
            let server = workspace.server();
            let fetch = inside("curl -sS http://packages.test/hello; true");
            let call = server.begin("exec_once", with(fetch, json!({ "wait_s": 40 })));
            let id = question_in(|| workspace.cli(&["questions", "--json"]), "packages.test");
            workspace.cli(&["deny", &id, "--reason", "use the mirror"]);
            let result = server.outcome(call).unwrap();
            assert_contains!(
                result["note"],
                "packages.test:80, and gave this reason",
                "use the mirror"
            );
            assert!(!text(&result["stdout"]).contains("mirror") && web.requests().is_empty());
        });
    });
}

#[test]
fn the_reason_for_refusing_a_push_reaches_the_agent_even_if_the_command_succeeds() {
    with_forge(System::ThisKernel, SSH, |workspace, _, _| {
        let server = workspace.server();
        let push = inside(&format!(
            "{COMMIT} mine; git push -q origin HEAD:topic 2>/dev/null; true"
        ));
        let call = server.begin("exec_once", with(push, json!({ "wait_s": 40 })));
        let id = question_in(|| workspace.cli(&["questions", "--json"]), SSH);
        workspace.cli(&["deny", &id, "--reason", "squash first"]);
        assert_contains!(server.outcome(call).unwrap()["note"], "squash first");
    });
}

#[test]
fn the_persons_interrupt_is_told_to_a_waiting_call_and_the_agents_own_is_not() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run("ulimit -c 0");
    let person = Terminal::attach(&world, &session.id);
    for (key, code, name) in [("\x03", 130, "Ctrl-C"), ("\x1c", 131, "Ctrl-\\")] {
        let call = sleeping(&world, 401, |it| session.begin("run_command", it));
        person.press(key);
        let result = server.outcome(call).unwrap();
        assert_has!(result, "exit_code": code);
        assert_contains!(
            text(&result["note"]),
            format!("the person interrupted `sleep 401` with {name}"),
            NOT_AGAIN
        );
    }
    let call = sleeping(&world, 402, |it| session.begin("run_command", it));
    session.call("send_input", json!({ "keys": ["C-c"] }));
    let result = server.outcome(call).unwrap();
    assert_has!(result, "exit_code": 130);
    assert_not_the_persons(result);
}

#[test]
fn an_interrupt_is_told_later_by_every_way_of_looking() {
    let world = World::new();
    let first = world.server();
    let id = first.start(json!({})).id;
    let person = Terminal::attach(&world, &id);
    let interrupt = |server: &Server, seconds: u32| {
        let now = |it| with(it, json!({ "wait_s": 0 }));
        let call = sleeping(&world, seconds, |it| {
            server.session(&id).begin("run_command", now(it))
        });
        server.outcome(call).unwrap();
        person.press("\x03");
        until_true("it has ended", || server.list()[0]["exit_code"] == 130);
    };
    interrupt(&first, 403);
    person.press("(exit 7)\r");
    until_true("the person's own has run", || {
        first.list()[0]["exit_code"] == 7
    });
    first.close();
    let server = world.server();
    let session = server.session(&id);
    for result in [
        server.list().remove(0),
        server.call("wait_any", json!({ "session_ids": [id] }))["sessions"][0].take(),
        session.call("read_screen", json!({})),
        session.read(json!({})),
    ] {
        assert_contains!(result["note"], "the person interrupted `sleep 403`");
    }
    assert_not_the_persons(session.run("true"));
    interrupt(&server, 404);
    assert_contains!(
        session.run("true")["note"],
        "before this, the person interrupted `sleep 404`"
    );
    assert_not_the_persons(session.run("true"));
}

#[test]
fn the_persons_kill_is_told_and_no_new_start_is_advised() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({ "name": "web" }));
    let calls = [
        sleeping(&world, 405, |it| session.begin("run_command", it)),
        sleeping(&world, 406, |it| server.begin("exec_once", it)),
    ];
    act(&world, &["kill", "--all"]);
    for call in calls {
        assert_contains!(
            server.outcome(call).unwrap()["note"],
            "the person killed it while it ran `sleep 40",
            NOT_AGAIN
        );
    }
    let all = server.call("list_sessions", json!({ "include_ended": true }));
    for told in [
        session.refused("session_ended", "run_command", json!({ "command": "true" })),
        server.refused("unknown_session", "resume_last", json!({})),
        server.call("list_sessions", json!({})).to_string(),
        all["sessions"][0].to_string(),
        all["sessions"][1].to_string(),
        world
            .server()
            .session(&session.id)
            .read(json!({}))
            .to_string(),
    ] {
        assert_contains!(told, "the person killed it");
        assert!(!told.contains("start_session"), "{told}");
    }
}

#[test]
fn what_an_agent_ends_is_not_called_the_persons_doing() {
    let world = World::new();
    let (server, other) = (world.server(), world.server());
    let ways: [&dyn Fn(&Session); 3] = [
        &|session| drop(session.call("kill_session", json!({}))),
        &|session| drop(other.exec(&format!("{BINARY} kill {}", session.id))),
        &|session| {
            let viewer = other.start(json!({}));
            viewer.run_with(
                &format!("{BINARY} attach {}", session.id),
                json!({ "wait_s": 0 }),
            );
            viewer.screen_with("sleep 407");
            viewer.call("send_input", json!({ "keys": ["C-c"] }));
        },
    ];
    for end in ways {
        let session = server.start(json!({}));
        let call = sleeping(&world, 407, |it| session.begin("run_command", it));
        end(&session);
        let result = server.outcome(call).unwrap();
        assert_ne!(result["status"], "running");
        assert_not_the_persons(result);
        until_true("it is gone", || !is_sleeping(&world, 407));
    }
    assert_not_the_persons(server.call("list_sessions", json!({})));
}

#[test]
fn an_interrupt_in_a_pane_and_a_closed_tab_are_the_persons() {
    let mut world = World::new();
    if !install(&mut world) {
        return;
    }
    let mux = Mux::start(&world);
    let server = world.server();
    let started = server.call("start_session", json!({}));
    let (session, pane) = (
        server.session(text(&started["session_id"])),
        &started["wezterm_pane_id"],
    );
    let call = sleeping(&world, 408, |it| session.begin("run_command", it));
    mux.on(pane, "send-text", &["--no-paste", "\x03"]);
    assert_contains!(
        server.outcome(call).unwrap()["note"],
        "the person interrupted"
    );
    let call = sleeping(&world, 409, |it| session.begin("run_command", it));
    mux.on(pane, "kill-pane", &[]);
    assert_contains!(
        server.outcome(call).unwrap()["note"],
        "the person closed its tab, which ended `sleep 409`"
    );
}
