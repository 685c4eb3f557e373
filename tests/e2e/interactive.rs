//! Prompts, REPLs and full-screen programs.

use crate::support::*;

#[test]
fn a_password_prompt_is_waiting_input_and_its_answer_is_kept_nowhere() {
    for (shell, ask) in [
        ("bash", "read -rsp 'PIN: ' p </dev/tty"),
        ("zsh", "read -rs 'p?PIN: ' </dev/tty"),
    ] {
        needs!(shell);
        let world = World::with(&format!("SHELL: {shell}"));
        let server = world.server();
        let session = server.start(json!({}));
        assert_has!(session.run(&format!("{ask}; echo ${{#p}}")), "status": "waiting_input", "stdout": "PIN: ");
        assert_has!(session.read(json!({ "wait_s": 0.3 })), "status": "waiting_input");
        assert!(text(&session.send("hunter2\nhunter2\n")["stdout"]).ends_with("7\n"));
        session.run("true");
        server.close();
        assert_eq!(
            world
                .run(world.command("grep").args(["-r", "hunter2", "."]))
                .code,
            1
        );
    }
}

#[test]
fn a_quiet_command_is_not_taken_for_one_that_waits() {
    let world = World::new();
    let server = world.server();
    assert_has!(server.start(json!({})).run("printf 'Continue? '; sleep 0.7 | cat; echo no"), "status": "finished");
}

#[test]
fn a_terminal_query_gets_exactly_one_answer() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let query = r"stty -echo; printf '\e[6n'; read -rsd R -t 20 pos; echo rc=$?; read -rsd R -t 0.3 pos || echo once; stty echo";
    assert_has!(session.run_with(query, json!({ "wait_for": "never" })), "stdout": "rc=0\nonce\n");
    let viewer = pty::Terminal::attach(&world, &session.id);
    assert_has!(session.run_with(query, json!({ "wait_for": "never" })), "stdout": "rc=0\nonce\n");
    viewer.shows("once\r\n");
    assert!(!viewer.shown().contains("\x1b[6n"));
}

#[test]
fn a_python_repl_is_driven_call_by_call() {
    needs!("python3");
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({ "env": { "PYTHON_BASIC_REPL": "1" } }));
    assert_has!(session.run("python3 -q"), "status": "waiting_input", "stdout": ">>> ");
    assert_contains!(
        session.refused("busy", "run_command", json!({ "command": "pwd" })),
        "python3"
    );
    for n in 1..30 {
        assert_has!(session.send(&format!("6*{n}\n")), "stdout": format!("6*{n}\n{}\n>>> ", 6 * n), "status": "waiting_input");
    }
    assert_contains!(
        text(&session.send("import time; time.sleep(0.3); print('wo' + 'ke')\n")["stdout"]),
        "woke\n"
    );
    assert_has!(session.call("send_input", json!({ "keys": ["C-d"], "wait_s": 30 })), "status": "finished", "exit_code": 0);
    assert_has!(session.run("pwd"), "stdout": format!("{}\n", world.home.display()));
}

#[test]
fn a_program_is_suspended_and_resumed() {
    for shell in shells() {
        let world = World::with(&format!("SHELL: {shell}"));
        let server = world.server();
        let session = server.start(json!({}));
        session.run("sleep 0.1 & wait");
        assert_has!(session.run("cat"), "status": "waiting_input");
        assert_has!(session.call("send_input", json!({ "keys": ["C-z"], "wait_s": 30 })), "status": "finished", "exit_code": 148);
        assert_has!(session.run("/bin/echo between"), "stdout": "between\n");
        assert_has!(session.run("fg"), "status": "waiting_input");
        assert_has!(session.send("back\n"), "stdout": "back\nback\n");
    }
}

#[test]
fn gdb_is_driven_call_by_call() {
    needs!("gdb");
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    assert_has!(session.run("gdb -q -nx"), "status": "waiting_input");
    assert_contains!(text(&session.send("print 6*7\n")["stdout"]), "= 42\n(gdb) ");
    assert_has!(session.send("quit\n"), "status": "finished", "exit_code": 0);
}

#[test]
fn a_line_that_the_terminal_would_cut_is_refused() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run("cat >typed");
    assert_contains!(
        session.refused(
            "too_large",
            "send_input",
            json!({ "data": "x".repeat(9000) + "\n" })
        ),
        "4,095"
    );
    session.send(&"x".repeat(4000));
    session.refused(
        "too_large",
        "send_input",
        json!({ "data": "x".repeat(100) }),
    );
    let many = format!("\n{}", numbers(20_000));
    session.send(&many);
    assert_has!(session.send("\x04"), "status": "finished");
    assert!(world.read("typed") == "x".repeat(4000) + &many);
}

#[test]
fn a_file_is_edited_and_saved_in_vi() {
    needs!("vi");
    let world = World::new();
    world.write("notes", "one\nthree\n");
    let server = world.server();
    let session = server.start(json!({}));
    assert_has!(session.run("vi notes"), "status": "waiting_input");
    assert!(
        session
            .screen_with("three\n~\n")
            .starts_with("one\nthree\n~\n")
    );
    session.call(
        "send_input",
        json!({ "keys": ["Down", "Right"], "wait_s": 30 }),
    );
    assert_has!(session.call("read_screen", json!({})), "cursor_row": 1, "cursor_col": 1, "status": "waiting_input");
    session.call("send_input", json!({ "data": "Otwo", "keys": ["Escape"] }));
    assert_has!(session.call("send_input", json!({ "data": ":wq\n", "wait_for": "never" })), "status": "finished", "exit_code": 0);
    assert_eq!(world.read("notes"), "one\ntwo\nthree\n");
}

#[test]
fn less_scrolls_by_arrows_and_top_quits() {
    needs!("less", "top");
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run("seq 100 | less");
    session.call(
        "send_input",
        json!({ "keys": ["Down", "Down"], "wait_s": 30 }),
    );
    assert!(session.screen_with("37").starts_with("3\n4\n"));
    assert_has!(session.send("q"), "status": "finished");
    session.run("top");
    assert_contains!(session.screen_with("PID"), "load average");
    assert_has!(session.call("send_input", json!({ "data": "q", "wait_for": "never" })), "status": "finished", "exit_code": 0);
}
