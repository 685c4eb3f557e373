//! A person at `mcp-wezterm attach`, beside the agent.

use rustix::process::Signal;

use crate::support::pty::Terminal;
use crate::support::*;

#[test]
fn attach_redraws_follows_resizes_and_restores_the_terminal() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({ "name": "watched" }));
    session.run("echo ear''lier");
    let mut person = Terminal::attach(&world, "watched");
    person.shows("earlier");
    assert_has!(session.run("stty size"), "stdout": "24 80\n");

    session.run("stty -echo; printf %02500d 0; read -r; printf '%02500d\\n' 0; stty echo");
    person.resize(30, 50);
    until_true("the session has the new size", || {
        session.call("read_screen", json!({}))["cols"] == 50
    });
    session.send("\n");
    assert_contains!(session.pages(json!(0)), format!("\n{}\n", "0".repeat(5000)));

    assert!(!person.is_cooked());
    person.press("\x1d");
    assert!(person.process.exit().success() && person.is_cooked());
    assert_has!(session.run("echo goes on"), "stdout": "goes on\n");
}

#[test]
fn a_person_types_unjudged_and_the_agent_waits_its_turn() {
    for shell in shells() {
        let world = World::with(&format!("SHELL: {shell}"));
        let server = world.server();
        let session = server.start(json!({}));
        session.run("true");
        let person = Terminal::attach(&world, &session.id);
        person.press("mkdir th");
        session.screen_with("mkdir th");
        assert_contains!(
            session.refused("busy", "run_command", json!({ "command": "ls" })),
            "half typed"
        );
        person.press("eirs; cd theirs; (exit 3)\r");
        assert_has!(session.read(json!({ "wait_s": 30 })), "status": "finished", "exit_code": 3);
        assert_has!(session.run("echo mine"), "stdout": "mine\n", "cwd": world.home.join("theirs"));

        person.press("oops");
        session.screen_with("oops");
        person.press("\x15");
        let free = || {
            server
                .outcome(session.begin("run_command", json!({ "command": "echo again" })))
                .ok()
        };
        assert_has!(until("the erased line frees the session", free), "stdout": "again\n");
    }
}

#[test]
fn what_a_person_types_ahead_reaches_their_prompt() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let person = Terminal::attach(&world, &session.id);
    session.run_until("echo begun; until [ -e go ]; do sleep 0.02; done", "^begun");
    person.press("mkdir theirs\r");
    session.screen_with("mkdir theirs");
    world.write("go", "");
    until_true("their command has run", || world.has("theirs"));
}

#[test]
fn the_agent_cannot_type_to_a_persons_program_unasked() {
    let world = World::new();
    let server = world.asking_server();
    for profile in ["look", "ask"] {
        let session = server.start(json!({ "profile": profile }));
        session.run("echo ready");
        let person = Terminal::attach(&world, &session.id);
        person.press("cat\r");
        until_true("their program waits", || {
            session.read(json!({}))["status"] == "waiting_input"
        });
        let call = session.begin("send_input", json!({ "data": "hello\n" }));
        if profile == "ask" {
            server.answer(&server.question(), "deny");
        }
        server.failure(
            call,
            if profile == "ask" {
                "declined"
            } else {
                "denied"
            },
        );
    }
}

#[test]
fn a_persons_password_reaches_the_program_and_nothing_else() {
    let collector = collector::Collector::start(collector::Transport::Http, false);
    let mut world = World::new();
    world.env.extend(collector.env());
    world.set("LOG_FILE", world.home.join("log"));
    let server = world.server();
    let session = server.start(json!({}));
    let person = Terminal::attach(&world, &session.id);
    assert_has!(session.run("read -rsp 'Password: ' p; echo \"length ${#p}\""), "status": "waiting_input");
    let waiting = session.begin("read_output", json!({ "wait_s": 30 }));
    person.press("hunter");
    person.press("2\r");
    let done = server.outcome(waiting).unwrap();
    assert!(
        text(&done["stdout"]).starts_with("length 7\n") && done["status"] == "finished",
        "{done}"
    );
    server.close();
    assert_eq!(
        world
            .run(world.command("grep").args(["-r", "hunter", "."]))
            .code,
        1
    );
    assert!(
        !collector.raw().is_empty()
            && !String::from_utf8_lossy(&collector.raw()).contains("hunter")
    );
}

#[test]
fn a_frozen_viewer_slows_nothing_and_is_redrawn() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let person = Terminal::attach(&world, &session.id);
    signal(person.process.pid(), Signal::STOP);
    assert_has!(session.run("seq 300000; echo the e''nd"), "status": "finished", "dropped_bytes": 0);
    signal(person.process.pid(), Signal::CONT);
    person.shows("the end");
    assert!(!person.shown().contains("\n200000\r"));
    drop(person);
    assert_has!(session.run("echo fine"), "stdout": "fine\n");
}

#[test]
fn output_cannot_reach_the_persons_clipboard() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let person = Terminal::attach(&world, &session.id);
    session.run(r"printf '\e]52;c;eA==\a\e]1337;SetUserVar=a=eA==\a\e[31mred\n'");
    person.shows("\x1b[31mred");
    assert!(
        !person.shown().contains("\x1b]52")
            && !person.shown().contains("\x1b]1337")
            && !person.shown().contains("mw=")
    );
}
