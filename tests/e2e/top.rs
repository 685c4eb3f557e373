//! `mcp-wezterm top`, through a real pseudo-terminal.

use rustix::process::Signal;

use crate::support::pty::Terminal;
use crate::support::*;

fn top(world: &World) -> Terminal {
    let top = Terminal::run(world.command(&world.binary).arg("top"));
    top.screen_with("? keys");
    top
}

fn ask(server: &Server, command: &str) -> u64 {
    server.begin(
        "exec_once",
        json!({ "command": command, "profile": "ask", "wait_s": 40 }),
    )
}

/// Rows may still come and go, so the keys are pressed anew whenever its place changes.
#[track_caller]
fn select(top: &Terminal, part: &str) {
    let mut aimed_at = None;
    until(part, || {
        let screen = top.screen();
        let mut rows = screen.lines().skip(2).enumerate();
        let (row, line) = rows.find(|(_, line)| line.contains(part))?;
        if aimed_at.replace(row) != Some(row) {
            top.press(&format!("n{}", "j".repeat(row)));
        }
        line.starts_with('>').then_some(())
    });
}

#[test]
fn what_needs_the_person_comes_first() {
    let world = World::new();
    let top = top(&world);
    top.screen_with("No agent is running");
    let (one, other) = (world.server(), world.server());
    one.start(json!({ "name": "quiet" })).run("true");
    one.start(json!({ "name": "broken" })).run("(exit 3)");
    one.start(json!({ "name": "busy" }))
        .run_until(&format!("echo begun; {UNTIL_GO}"), "begun");
    other
        .start(json!({ "name": "login" }))
        .run("read -sp 'Password: '");
    ask(&other, "touch ./x");
    let screen = top.screen_with_all(&[
        "question  ",
        "password",
        "tests@home-2",
        "failed 3",
        "running",
        "free",
        "(exit 3)",
        "agents: 2",
    ]);
    let at = |part| {
        screen
            .find(part)
            .unwrap_or_else(|| panic!("{part} in\n{screen}"))
    };
    let order = ["question  ", "login", "broken", "busy", "quiet"].map(at);
    assert!(order.is_sorted(), "{screen}");

    drop(other);
    top.screen_with("questions: 0");
    top.screen_with("gone");
}

#[test]
fn only_a_typed_word_answers_and_only_a_question_that_was_seen_whole() {
    let world = World::new();
    let (top, server) = (top(&world), world.server());
    let call = ask(
        &server,
        &format!("{}touch ./last-line", "echo filler\n".repeat(30)),
    );
    select(&top, "question  ");
    top.press("\r");
    top.screen_with("more lines");
    top.press("y\ryes\ra\r\r\t\ronce\ralways\r#");
    assert!(!top.screen_with("Enter: #").contains("./last-line\n"));
    top.press("\r ");
    top.screen_with("touch ./last-line");
    top.screen_with("type once");
    top.press("y\ryes\r\r1\ro\r%");
    top.screen_with("Enter: %");
    assert_contains!(world.cli(&["questions"]).stdout, "./last-line");
    top.press("\ronce\r");
    assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
    assert_has!(world.audit()[0], "decided_by": "terminal", "outcome": "once");
    top.screen_with("questions: 0");

    let call = ask(&server, "touch ./refused");
    select(&top, "question  ");
    top.press("\r");
    top.screen_with("type once");
    top.press("deny\r");
    server.failure(call, "declined");
    assert!(world.has("last-line") && !world.has("refused"));
}

#[test]
fn an_answer_never_goes_to_the_question_that_took_its_place() {
    let world = World::new();
    let (top, server) = (top(&world), world.server());
    let first = ask(&server, "touch ./first");
    select(&top, "question  ");
    top.press("\r");
    top.screen_with("type once");
    let open: Value = serde_json::from_str(&world.cli(&["questions", "--json"]).stdout).unwrap();
    world.cli(&["deny", text(&open[0]["id"])]);
    server.failure(first, "declined");
    top.screen_with("answered elsewhere");
    ask(&server, "touch ./second");
    top.screen_with("questions: 1");
    top.press("once\r");
    top.screen_with("no open question has the id");
    assert_contains!(world.cli(&["questions"]).stdout, "./second");
}

#[test]
fn a_session_is_previewed_attached_to_and_killed() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({ "name": "work" }));
    let mut top = top(&world);
    select(&top, "work");
    session.run("echo $((6 * 7))nd");
    top.screen_with("42nd");
    top.press("w");
    top.screen_with("it has no pane");
    top.press("a");
    until_true("the session is drawn", || {
        !top.screen().contains("agents: 1") && top.screen().contains("42nd")
    });
    top.press("echo $((7 * 7))th\r");
    session.wait_for("49th");
    session.until_status("finished");
    top.press("\x1d");
    top.screen_with("agents: 1");
    top.press("xnx");
    top.screen_with("Kill work?");
    assert_has!(session.run("true"), "exit_code": 0);
    top.press("y");
    top.screen_with("killed");
    let ended = session.refused("session_ended", "run_command", json!({ "command": "true" }));
    assert_contains!(ended, "the person killed it");
    top.press("d");
    top.screen_with_all(&[
        "kill (command line)",
        "takeover (command line)",
        "echo $((6 * 7))nd",
    ]);
    top.press("qq");
    assert!(top.process.exit().success() && top.is_cooked());
}

#[test]
fn an_agent_is_paused_and_resumed_and_a_grant_revoked() {
    let world = World::new();
    let (top, server) = (top(&world), world.server());
    let call = ask(&server, "touch ./x");
    select(&top, "question  ");
    top.press("\r");
    top.screen_with("remember");
    top.press("remember\r");
    server.outcome(call).unwrap();
    top.screen_with("questions: 0");
    select(&top, "tests@home");
    top.press("p");
    top.screen_with("PAUSED");
    assert_contains!(
        server.refused("denied", "exec_once", json!({ "command": "true" })),
        "paused"
    );
    top.press("ry");
    top.screen_with("Resumed tests@home");
    assert_has!(server.exec("true"), "exit_code": 0);
    top.press("g");
    assert_contains!(top.screen_with("ALLOWS"), "touch");
    top.press("xy");
    top.screen_with("Revoked");
    assert_eq!(world.cli(&["grants", "--json"]).stdout.trim(), "[]");
    top.press("?");
    top.screen_with("Pause all agents");
}

#[test]
fn an_agents_text_does_not_act_on_the_terminal() {
    let world = World::new();
    let (mut top, server) = (top(&world), world.server());
    let trick = "\x1b]0;owned\x07\u{202e}\u{9b}2J";
    let session = server.start(json!({ "name": "work" }));
    session.run_with(
        &format!("printf 'out\\342\\200\\256put\\n' # {trick}"),
        json!({}),
    );
    select(&top, "work");
    top.screen_with("out<U+202E>put");
    ask(&server, &format!("touch './{trick}'"));
    select(&top, "question  ");
    top.press("\r");
    top.screen_with("type once");
    top.screen_with("<U+001B>]0;owned");
    top.press("\x1b");
    top.screen_with("? keys");
    top.press("d");
    top.screen_with("OUTCOME");
    assert!(
        !top.shown().contains(['\x07', '\u{202e}', '\u{9b}']) && !top.shown().contains("\x1b]")
    );
    signal(top.process.pid(), Signal::TERM);
    assert!(top.process.exit().success() && top.is_cooked());
}

#[test]
fn an_agent_that_runs_top_can_neither_resume_nor_answer() {
    let world = World::new();
    let _top = top(&world);
    let (agent, other) = (world.server(), world.server());
    ask(&other, "touch ./x");
    let session = agent.start(json!({}));
    session.run_with(
        &format!("env -u MCP_WEZTERM_SESSION {BINARY} top"),
        json!({ "wait_s": 0 }),
    );
    session.screen_with("questions: 1");
    let press = |data: &str, sign: &str| {
        session.call("send_input", json!({ "data": data }));
        session.screen_with(sign);
    };
    press("Ry", "`resume` does not run from an agent");
    press("n\r", "type once");
    press("once\r", "`approve` does not run from an agent");
    assert_contains!(world.cli(&["questions"]).stdout, "./x");
}

#[test]
fn without_a_terminal_it_says_what_to_use() {
    let ran = World::new().cli(&["top"]);
    assert_eq!(ran.code, 1);
    assert_contains!(ran.stderr, "ssh -t", "`sessions`");
}
