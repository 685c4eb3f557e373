//! Full-screen programs, and the terminal's size.

use crate::support::*;

const MENU: &str = "
import curses
def menu(screen, chosen=0):
    while True:
        for row, name in enumerate(['apple', 'pear', 'plum']):
            screen.addstr(row, 2, name, curses.A_REVERSE if row == chosen else 0)
        if screen.getch() != curses.KEY_DOWN:
            return chosen
        chosen += 1
print('chose', curses.wrapper(menu))
";

#[test]
fn a_menus_choice_is_highlighted_and_a_step_is_one_call() {
    needs!("python3");
    let world = World::new();
    world.write("menu.py", MENU);
    let server = world.server();
    let session = server.start(json!({}));
    let choice = |row, text: &str| json!([{ "row": row, "start_col": 2, "end_col": 2 + text.len(), "text": text }]);
    assert_has!(session.run("echo first; python3 menu.py"), "stdout": "first\n  apple\n  pear\n  plum", "full_screen": true, "highlights": choice(0, "apple"));
    let down = json!({ "keys": ["Down"], "wait_s": 30 });
    assert_has!(session.call("send_input", down), "status": "waiting_input", "highlights": choice(1, "pear"));
    session.call("send_input", json!({ "keys": ["Down"] }));
    assert_has!(session.call("read_screen", json!({ "wait_s": 30 })), "highlights": choice(2, "plum"));
    assert_has!(session.send("\n"), "status": "finished", "stdout": "chose 2\n");
}

#[test]
fn each_step_in_vim_returns_the_settled_screen() {
    needs!("vim", "vim.tiny");
    for editor in ["vim", "vim.tiny"] {
        let world = World::new();
        world.write("notes", "one\ntwo\n");
        let server = world.server();
        let session = server.start(json!({}));
        let opened = session.run(&format!("{editor} notes"));
        assert_has!(opened, "status": "waiting_input");
        assert!(
            text(&opened["stdout"]).starts_with("one\ntwo\n~\n")
                && text(&opened["stdout"]).len() < 400
        );
        let typed = session.call(
            "send_input",
            json!({ "data": "Gox=1", "keys": ["Escape"], "wait_s": 30 }),
        );
        assert_has!(typed, "cursor_row": 2, "cursor_col": 2);
        assert!(
            text(&typed["stdout"]).starts_with("one\ntwo\nx=1\n")
                && !session.screen().contains("INSERT")
        );
        session.send("oif a:\n  b\x1b");
        assert_has!(session.send(":wq\n"), "status": "finished", "stdout": "");
        assert_eq!(world.read("notes"), "one\ntwo\nx=1\nif a:\n  b\n");
    }
}

#[test]
fn wait_for_matches_the_screen() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let draws = format!(
        r"printf '\e[?1049h\e[3;3Hloading'; {UNTIL_GO}; printf '\e[3;3Hready  '; read; printf '\e[?1049l'"
    );
    assert_has!(session.run_until(&draws, "loading"), "stdout": "\n\n  loading", "status": "running");
    assert_has!(session.call("read_screen", json!({ "wait_for": "ready", "wait_s": 0.1 })), "matched": false);
    let waits = ["read_screen", "read_output"]
        .map(|tool| session.begin(tool, json!({ "wait_for": "ready$" })));
    world.write("go", "");
    for wait in waits {
        assert_has!(server.outcome(wait).unwrap(), "matched": true);
    }
    let job = server.exec("true");
    server.refused(
        "session_ended",
        "read_screen",
        json!({ "session_id": job["session_id"], "wait_s": 5 }),
    );
}

#[test]
fn a_screen_that_nobody_read_is_logged_once() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    assert_has!(session.run(r"printf '\e[?1049h\e[Hold\e[Hnew\e[?1049l'; echo after"), "stdout": "new\nafter\n");
    assert_has!(session.run(r"printf '\e[?1049h\e[Hleft on'"), "stdout": "left on\n");
    assert_has!(session.run("echo logged"), "stdout": "logged\n");
}

#[test]
fn a_program_that_never_stops_drawing_still_waits() {
    needs!("python3");
    let world = World::new();
    let clock = "import curses, time\ndef run(s):\n  s.timeout(10)\n  while s.getch() < 0: s.addstr(0, 0, str(time.time()))\ncurses.wrapper(run)";
    world.write("clock.py", clock);
    let server = world.server();
    let session = server.start(json!({}));
    assert_has!(session.run("python3 clock.py"), "status": "waiting_input", "full_screen": true);
    assert_has!(session.send("q"), "status": "finished");
}

#[test]
fn a_size_that_was_asked_for_holds_until_the_person_types() {
    let world = World::new();
    let server = world.server();
    assert_has!(server.start(json!({})).run("stty size"), "stdout": "36 200\n");
    server.refused(
        "invalid_argument",
        "start_session",
        json!({ "cols": 70000 }),
    );
    let session = server.start(json!({ "cols": 500, "rows": 50 }));
    let long = "x".repeat(300);
    assert_contains!(
        text(&session.run(&format!("sh -c 'ps aux; : {long}' </dev/tty"))["stdout"]),
        long
    );
    let viewer = pty::Terminal::attach(&world, &session.id);
    viewer.shows("xxx");
    assert_has!(session.run("stty size"), "stdout": "50 500\n");
    viewer.press("\r");
    let rows = || session.call("read_screen", json!({}))["rows"].clone();
    until_true("the viewer's size holds", || rows() != 50);
    drop(viewer);
    until_true("the session's own size is back", || rows() == 50);
}
