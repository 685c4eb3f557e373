//! Asking the person through the client, and the queue of questions.

use std::time::{Duration, Instant};

use unicode_width::UnicodeWidthStr;

use crate::support::*;

fn asked(command: &str) -> Value {
    json!({ "command": command, "profile": "ask" })
}

fn choices(question: &Value) -> &Value {
    &question["params"]["requestedSchema"]["properties"]["decision"]["enum"]
}

#[test]
fn the_question_shows_exactly_what_would_run() {
    let world = World::new();
    let server = world.asking_server();
    let command = "sort <a >b && printf 'x\\n' # \x1b[2J\u{202e}\nWhy     harmless";
    let call = server.begin(
        "exec_once",
        with(
            asked(command),
            json!({ "env": { "A": "1\n2" }, "stdin": "fed" }),
        ),
    );
    let question = server.question();
    let message = text(&question["params"]["message"]);
    assert_contains!(
        message,
        "┃ sort <a >b && printf 'x\\n' # <U+001B>[2J<U+202E>\n┃ Why     harmless\n",
        "┃ A=1⏎2",
        "┃ fed",
        "ask"
    );
    assert_contains!(message, world.home.to_str().unwrap());
    assert_has!(server.call("exec_once", asked("echo allowed meanwhile")), "exit_code": 0);
    server.answer(&question, "deny");
    server.failure(call, "declined");
    assert!(!world.has("b"));
}

#[test]
fn once_is_good_for_one_call() {
    let world = World::new();
    let server = world.asking_server();
    let calls = [(); 2].map(|()| server.begin("exec_once", asked("echo ran >>log")));
    server.answer(&server.question(), "once");
    server.answer(&server.question(), "deny");
    assert_eq!(
        calls
            .map(|call| server.outcome(call).is_ok())
            .iter()
            .filter(|ran| **ran)
            .count(),
        1
    );
    assert_eq!(world.read("log"), "ran\n");
}

#[test]
fn always_settles_the_queue_and_never_covers_more_than_it_showed() {
    let world = World::new();
    let server = world.asking_server();
    let first = server.begin("exec_once", asked("touch ./a"));
    let question = server.question();
    assert_eq!(
        choices(&question),
        &json!(["deny", "once", "always", "remember"])
    );
    let queued = server.begin("exec_once", asked("touch ./b"));
    server.call("check_command", asked("ls"));
    assert_eq!(server.unseen("elicitation/create"), 0);
    server.answer(&question, "always");
    [first, queued]
        .into_iter()
        .for_each(|call| assert_has!(server.outcome(call).unwrap(), "exit_code": 0));
    assert_has!(server.call("exec_once", asked("touch ./c")), "exit_code": 0);
    assert_has!(server.call("check_command", with(asked("touch ./c"), json!({ "host": "box" }))), "verdict": "confirm");
    server.refused("denied", "exec_once", asked("touch ./c; mkdir x"));

    let varying = server.begin("exec_once", asked("touch $(echo d)"));
    let question = server.question();
    assert_eq!(choices(&question), &json!(["deny", "once"]));
    server.answer(&question, "always");
    server.outcome(varying).unwrap();
    assert_has!(server.call("check_command", asked("touch $(echo d)")), "verdict": "confirm");
}

#[test]
fn a_client_that_declines_at_once_is_suspected() {
    const HUMAN_TIME: Duration = Duration::from_millis(700);
    let world = World::new();
    let server = world.asking_server();
    let refusal = until("the machine lets the answer come at once", || {
        let (began, call) = (Instant::now(), server.begin("exec_once", asked("touch x")));
        server.write(json!({ "jsonrpc": "2.0", "id": server.question()["id"], "result": { "action": "decline" } }));
        Some(server.failure(call, "declined")).filter(|_| began.elapsed() < HUMAN_TIME)
    });
    assert_contains!(refusal, "may not have shown", "zenity");
    assert!(!world.has("x"));
}

#[test]
fn a_client_that_never_answers_is_suspected() {
    let world = World::with("CONFIRM_TIMEOUT_S: 1");
    let server = world.asking_server();
    assert_contains!(
        server.refused("confirm_timeout", "exec_once", asked("touch x")),
        "may not have shown",
        "zenity"
    );
    server.expect(|message| message["method"] == "notifications/cancelled");
    assert!(!world.has("x"));
}

#[test]
fn an_answer_that_comes_late_runs_nothing_until_the_call_is_repeated() {
    let world = World::new();
    let server = world.asking_server();
    let session = server.start(json!({ "profile": "ask" }));
    let typed = json!({ "data": "echo first\necho second >>log\n", "wait_s": 1 });
    session.refused("confirm_pending", "send_input", typed.clone());
    server.answer(&server.question(), "once");
    assert_has!(server.call("exec_once", asked("cat log")), "exit_code": 1);
    until_true("the late answer is on record", || {
        world
            .audit()
            .iter()
            .any(|record| record["tool"] == "late answer" && record["outcome"] == "once")
    });
    session.call("send_input", with(typed, json!({ "wait_s": 30 })));
    until_true("it has run", || world.read("log") == "second\n");
    assert_eq!(session.pages(json!(0)).matches("\nfirst\n").count(), 1);
}

#[test]
fn cancelling_withdraws_the_question() {
    let world = World::new();
    let server = world.asking_server();
    let call = server.begin("exec_once", asked("touch x"));
    let question = server.question();
    server.cancel(call);
    assert_eq!(
        server.expect(|message| message["method"] == "notifications/cancelled")["params"]["requestId"],
        question["id"]
    );
    server.answer(&question, "once");
    let again = server.begin("exec_once", asked("touch x"));
    server.answer(&server.question(), "deny");
    server.failure(again, "declined");
    assert!(!world.has("x"));
}

#[test]
fn the_newest_protocol_asks_by_retry_and_trusts_only_its_own_id_once() {
    let world = World::new();
    let server = Server::spawn(&mut world.command(BINARY));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
        "io.modelcontextprotocol/clientInfo": { "name": "tests", "version": "1" },
    });
    let call = |command: &str, state: Option<&Value>| {
        let yes = json!({ "decision": { "action": "accept", "content": { "decision": "once" } } });
        let retry = state.map_or(
            json!({}),
            |state| json!({ "requestState": state, "inputResponses": yes }),
        );
        let parameters = with(
            json!({ "name": "exec_once", "arguments": asked(command), "_meta": meta }),
            retry,
        );
        server.response(server.request("tools/call", parameters))["result"].take()
    };
    let first = call("echo ran >>log", None);
    assert_has!(first, "resultType": "input_required");
    assert_contains!(first["inputRequests"].to_string(), "echo ran >>log");
    let forged = call("echo ran >>log", Some(&json!("forged")));
    assert_has!(forged, "resultType": "input_required");
    assert_has!(call("echo ran >>log", Some(&forged["requestState"]))["structuredContent"], "exit_code": 0);
    assert_has!(call("echo other >>log", Some(&forged["requestState"])), "resultType": "input_required");
    assert_eq!(world.read("log"), "ran\n");
}

/// The question that these arguments lead to, which is then denied.
fn question_for(server: &Server, arguments: Value) -> Value {
    let call = server.begin("exec_once", arguments);
    let question = server.question();
    server.answer(&question, "deny");
    server.failure(call, "declined");
    question
}

#[test]
fn the_first_three_lines_say_what_runs_and_where_and_that_there_is_more() {
    let world = World::new();
    let server = world.asking_server();
    let top = |arguments: Value| {
        let question = question_for(&server, arguments.clone());
        let message = text(&question["params"]["message"]);
        for line in text(&arguments["command"]).lines() {
            assert_contains!(message, &format!("┃ {line}\n"));
        }
        let top: Vec<_> = message.lines().take(3).map(String::from).collect();
        assert!(top.iter().all(|line| line.width() <= 100), "{top:?}");
        top
    };
    assert_eq!(
        top(asked("echo building\ntouch one\nrm -f one")),
        [
            "Run this command? 3 lines, programs: touch, rm, echo",
            &format!("On this machine, in {}", world.home.display()),
            "MORE BELOW (2 more lines) ┃ echo building"
        ]
    );
    assert_eq!(top(asked("touch one"))[2], "┃ touch one");
    let extras = json!({ "env": { "A": "1" }, "stdin": "fed" });
    assert_eq!(
        top(with(asked("touch one"), extras))[2],
        "MORE BELOW (variables, stdin) ┃ touch one"
    );
    let wide = top(asked(&format!("echo {}; touch one", "漢".repeat(50))));
    assert_contains!(wide[0], "programs: touch, echo");
    assert_contains!(wide[2], "MORE BELOW (rest of this line) ┃ echo 漢");
    let many: String = (1..30).map(|n| format!("program{n}; ")).collect();
    assert_contains!(top(asked(&many))[0], "program1, program2", " and OTHERS");
    let deep = format!("{}/project", "deep".repeat(40));
    world.write(&format!("{deep}/file"), "");
    let place = &top(with(
        asked("touch one"),
        json!({ "cwd": world.home.join(deep) }),
    ))[1];
    assert!(
        place.contains('…') && place.ends_with("deep/project"),
        "{place}"
    );
}

#[test]
fn the_field_says_what_always_grants() {
    let world = World::new();
    let server = world.asking_server();
    for (command, grant) in [
        ("cargo build", "`cargo build …`"),
        ("rm -f one", "this exact command in this folder"),
    ] {
        let question = question_for(&server, asked(command));
        let field = &question["params"]["requestedSchema"]["properties"]["decision"];
        assert_has!(field, "enum": ["deny", "once", "always", "remember"], "default": "deny");
        assert_contains!(field["title"].to_string(), "always", grant);
        assert_contains!(text(&field["description"]), grant, "until the server exits");
        assert_contains!(text(&question["params"]["message"]), grant);
    }
}
