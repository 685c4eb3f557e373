//! Input to a program is recorded as text only if that program waited for it and showed it.
//! Every password here has the word `guess`.

use std::fs;

use rustix::process::Signal;

use crate::support::pty::Terminal;
use crate::support::sshd::Sshd;
use crate::support::*;
use crate::talking_back::act;

const HIDDEN: &str = "(hidden input)\n";
const KEY: &str = "k8Zq3vXw7Lm2Pd9RtY4b";
const LEFT_OUT: &str = "may have echoed a password";

/// Waits until the records of input are these.
#[track_caller]
fn assert_inputs(world: &World, wanted: &[&str]) {
    let mut last = Vec::new();
    until_true(&format!("the inputs are {wanted:?}"), || {
        let records = world.audit().into_iter();
        let inputs = records.filter(|it| it["outcome"] == "input");
        let now: Vec<_> = inputs.map(|it| text(&it["command"]).to_owned()).collect();
        if now != last {
            println!("{now:?}");
        }
        last = now;
        last == wanted
    });
}

fn stored(world: &World) -> String {
    fs::read_to_string(world.state_file().with_file_name("audit.jsonl")).unwrap()
}

/// Checks the audit log, the report and `show` of each record. Returns the report.
#[track_caller]
fn assert_no_password(world: &World) -> String {
    let report = act(world, &["show", "--since", "1h"]);
    let records = world.audit();
    let each = records
        .iter()
        .map(|it| act(world, &["show", text(&it["id"])]));
    for shown in each.chain([stored(world), report.clone()]) {
        assert!(!shown.contains("guess"), "{shown}");
    }
    report
}

/// Unlike `send`, this does not take a quiet program for one that has dealt with the input.
fn type_in(session: &Session<'_>, data: &str) {
    session.call("send_input", json!({ "data": data }));
}

fn wait_until(session: &Session<'_>, statuses: &[&str]) {
    until_true(&format!("it is {statuses:?}"), || {
        statuses.contains(&text(&session.read(json!({ "wait_s": 1 }))["status"]))
    });
}

fn wait_for_end(session: &Session<'_>) {
    wait_until(session, &["finished", "idle"]);
}

fn wait_for_prompt(session: &Session<'_>, prompt: &str) {
    until_true(prompt, || session.screen().ends_with(prompt));
}

#[test]
fn lines_for_a_repl_are_recorded_with_their_secrets_masked_even_in_pieces() {
    needs!("python3");
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({ "env": { "API_KEY": KEY } }));
    session.run("python3 -q");
    let mut wanted = Vec::new();
    let (head, tail) = (format!("len('{}", &KEY[..9]), format!("{}')\n", &KEY[9..]));
    for (pieces, recorded) in [
        (&["print(6 * 7)\n"][..], "print(6 * 7)\n"),
        (
            &["password = 1\nprint(password)\n"],
            "password = 1\nprint(password)\n",
        ),
        (&[&head, &tail], "len('[hidden:API_KEY]')\n"),
        (&["1 + 3\x7f", "2\n"], "1 + 2\n"),
    ] {
        wait_for_prompt(&session, ">>>");
        pieces.iter().for_each(|piece| drop(session.send(piece)));
        wanted.push(recorded);
        assert_inputs(&world, &wanted);
    }
    session.call("send_input", json!({ "keys": ["Up", "C-c"] }));
    wanted.push("<Up><C-c>");
    assert_inputs(&world, &wanted);
    let records = world.audit();
    let python = records
        .iter()
        .find(|it| it["command"] == "python3 -q")
        .unwrap();
    assert_has!(records[records.len() - 1], "tool": "send_input", "client": "tests", "agent": python["agent"], "session": session.id, "during": python["id"]);
    assert!(!stored(&world).contains(&KEY[..9]) && !stored(&world).contains(&KEY[9..]));
}

#[test]
fn an_answer_is_recorded_and_a_password_is_not_whatever_its_prompt() {
    needs!("python3");
    let world = World::new();
    let stars = "import os, tty\ntty.setcbreak(0)\nos.write(1, b'Wort ')\n\
                 while os.read(0, 1) not in b'\\r\\n': os.write(1, b'*')";
    world.write("stars.py", stars);
    let server = world.server();
    let session = server.start(json!({}));
    let mut wanted = Vec::new();
    for (command, pieces, recorded) in [
        ("read -rp 'Go on? ' a", &["y\n"][..], "y\n"),
        ("read -rn1 -p 'Go on? ' a", &["n"], "n"),
        ("read -r a", &["no prompt\n"], "no prompt\n"),
        ("read -rs a", &["gu", "ess-x\x7f", "1", "\n"], HIDDEN),
        ("read -rsn99 a", &["guess-2\n"], HIDDEN),
        ("read -rp 'API token: ' a", &["guess-3\n"], HIDDEN),
        ("python3 stars.py", &["gu", "ess-4\n"], HIDDEN),
    ] {
        assert_has!(session.run(command), "status": "waiting_input");
        pieces.iter().for_each(|piece| type_in(&session, piece));
        wait_for_end(&session);
        wanted.push(recorded);
        assert_inputs(&world, &wanted);
    }
    session.run("stty echo icanon; read -rp 'Name: ' a; read -rs b");
    type_in(&session, "me\nguess-5\n");
    wait_for_end(&session);
    wanted.push("me\n(hidden input)\n");
    assert_inputs(&world, &wanted);
    assert_no_password(&world);
}

#[test]
fn each_of_several_answers_meets_its_own_question() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    // A program that is slow to ask again gets the rest typed ahead, which stays hidden.
    until_true("both answers are recorded", || {
        session.run("read -rp 'Name: ' a; read -rp 'Town: ' b");
        type_in(&session, "me\nhere\n");
        wait_for_end(&session);
        world.audit().iter().any(|it| it["command"] == "me\nhere\n")
    });
}

#[test]
fn a_password_that_is_typed_ahead_is_neither_recorded_nor_shown() {
    needs!("sshd", "ssh");
    for place in [json!({}), json!({ "host": "box" })] {
        let world = World::with("SSH_CONFIG: ~/ssh_config");
        let _sshd = Sshd::start(&world);
        let server = world.server();
        let session = server.start(place);
        let home = world.home.display();
        let late =
            format!("cd {home}; echo be''gun; {UNTIL_GO}; read -rs a; echo; echo le''ngth ${{#a}}");
        session.run_until(&late, "begun");
        type_in(&session, "guess-1\n");
        session.wait_for("guess-1");
        assert_contains!(assert_no_password(&world), "begun", LEFT_OUT);
        world.write("go", "");
        wait_for_end(&session);
        assert_inputs(&world, &[HIDDEN]);
        assert_contains!(assert_no_password(&world), "begun", LEFT_OUT, "length 7");
    }
}

#[test]
fn behind_ssh_commands_are_recorded_and_passwords_are_not() {
    needs!("sshd", "ssh");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let _sshd = Sshd::start(&world);
    let server = world.server();
    let session = server.start(json!({}));
    session.run("ssh -tF ~/ssh_config box \"PS1='far> ' exec bash --norc\"");
    let ask = "read -rsp 'Wort ' a; echo\n";
    let mut wanted = Vec::new();
    for (prompt, line, recorded) in [
        ("far>", ask, ask),
        ("\nWort", "guess-1\n", HIDDEN),
        ("far>", "read -rp 'Sure? ' a\n", "read -rp 'Sure? ' a\n"),
        ("\nSure?", "y\n", "y\n"),
        ("far>", "exit\n", "exit\n"),
    ] {
        wait_for_prompt(&session, prompt);
        type_in(&session, line);
        wanted.push(recorded);
        assert_inputs(&world, &wanted);
    }
    wait_for_end(&session);
    assert!(!assert_no_password(&world).contains(LEFT_OUT));
}

#[test]
fn behind_ssh_a_line_that_looks_like_a_question_proves_nothing() {
    needs!("sshd", "ssh");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let sshd = Sshd::start(&world);
    let server = world.server();
    let session = server.start(json!({ "host": "box" }));
    session.run_until(
        &format!("printf 'Load''ing: '; {UNTIL_GO}; read -rs a"),
        "Loading",
    );
    type_in(&session, "guess-1\n");
    wait_for_prompt(&session, "guess-1");
    sshd.write("go", "");
    wait_for_end(&session);
    assert_inputs(&world, &[HIDDEN]);
    assert_no_password(&world);
}

/// Waits until a command with this text and exit code is on record `count` times.
#[track_caller]
fn assert_ran(world: &World, command: &str, code: i32, count: usize) {
    until_true(&format!("`{command}` has ended {count} time(s)"), || {
        let is_it = |it: &&Value| it["command"] == command && it["exit_code"] == code;
        world.audit().iter().filter(is_it).count() == count
    });
}

#[test]
fn a_password_that_reaches_the_shells_prompt_is_not_recorded_as_a_command() {
    needs!("sshd", "ssh", "zsh");
    for (shell, place) in [
        ("bash", json!({})),
        ("zsh", json!({})),
        ("bash", json!({ "host": "box" })),
    ] {
        let world = World::with(&format!("SSH_CONFIG: ~/ssh_config\nSHELL: {shell}"));
        let _sshd = Sshd::start(&world);
        let server = world.server();
        let session = server.start(place);
        let home = world.home.display();
        session.run_until(&format!("cd {home}; echo be''gun; {UNTIL_GO}"), "begun");
        type_in(&session, "guess-1\n");
        session.wait_for("guess-1");
        world.write("go", "");
        assert_ran(&world, HIDDEN.trim(), 127, 1);
        type_in(&session, "my guess$2!\n");
        assert_ran(&world, HIDDEN.trim(), 127, 2);
        type_in(&session, "guess-3\n");
        assert_ran(&world, HIDDEN.trim(), 127, 3);
        assert_no_password(&world);
        assert!(!act(&world, &["sessions"]).contains("guess"));
    }
}

#[test]
fn a_typed_line_that_runs_something_is_recorded_whatever_its_first_word() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run("only_here() { echo \"got $1\"; }");
    for (line, code) in [
        ("only_here this", 0),
        ("nothing $(touch a)", 127),
        ("touch b;nothing", 127),
    ] {
        type_in(&session, &format!("{line}\n"));
        assert_ran(&world, line, code, 1);
    }
    until_true("its output is shown", || {
        act(&world, &["show", "--since", "1h"]).contains("got this")
    });
}

#[test]
fn a_remote_program_is_not_kept_off_the_record_by_an_unknown_word_after_it() {
    needs!("sshd", "ssh");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let _sshd = Sshd::start(&world);
    let server = world.server();
    let session = server.start(json!({ "host": "box" }));
    session.run("only_there() { :; }");
    type_in(&session, "only_there;nothing\n");
    assert_ran(&world, "only_there;nothing", 127, 1);
}

#[test]
fn a_password_that_is_refused_at_the_prompt_is_not_recorded() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({ "profile": "look" }));
    session.refused("denied", "send_input", json!({ "data": "guess-1\n" }));
    until_true("it is on record", || stored(&world).contains("denied"));
    assert_contains!(assert_no_password(&world), HIDDEN);
}

#[test]
fn an_editors_command_line_is_recorded() {
    needs!("vim.tiny");
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run("vim.tiny -u NONE note");
    session.screen_with("\n~");
    for keys in ["i", "\x1b", ":wq\n"] {
        session.send(keys);
    }
    wait_for_end(&session);
    assert_inputs(&world, &["(hidden input)<Escape>", ":wq\n"]);
}

#[test]
fn input_stays_on_record_and_hidden_when_its_keeper_dies() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run_until(&format!("echo be''gun; {UNTIL_GO}"), "begun");
    type_in(&session, "guess-1\n");
    session.wait_for("guess-1");
    signal(world.keeper_of(&session.id), Signal::KILL);
    world.write("go", "");
    assert_inputs(&world, &[HIDDEN]);
    assert_contains!(assert_no_password(&world), "begun", LEFT_OUT);
}

#[test]
fn a_password_that_the_person_types_ahead_is_not_shown() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let person = Terminal::attach(&world, &session.id);
    let late = format!("echo be''gun; {UNTIL_GO}; read -rs a; echo; echo le''ngth ${{#a}}");
    session.run_until(&late, "begun");
    person.shows("begun");
    "guess-1\r"
        .split_inclusive(|_| true)
        .for_each(|key| person.press(key));
    session.wait_for("guess-1");
    world.write("go", "");
    wait_for_end(&session);
    assert_contains!(assert_no_password(&world), LEFT_OUT, "length 7");
    assert_inputs(&world, &[]);
}

#[test]
fn input_that_is_judged_first_leaves_no_password_on_record() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run("sh");
    session.refused(
        "denied",
        "send_input",
        json!({ "data": "mkdir x\nguess-1\n" }),
    );
    session.send("exit\n");
    wait_for_end(&session);
    let person = Terminal::attach(&world, &session.id);
    person.shows("exit");
    person.press(&format!("echo be''gun; {UNTIL_GO}; read -rs a\r"));
    session.wait_for("begun");
    type_in(&session, "guess-2\n");
    world.write("go", "");
    assert_inputs(&world, &["exit\n", HIDDEN]);
    assert_contains!(assert_no_password(&world), "mkdir x\n(hidden input)");
}

#[test]
fn a_password_for_sudo_is_not_recorded_from_a_pipe_or_a_jobs_input() {
    let world = World::new();
    let server = world.server();
    let sudo = "sudo() { cat >/dev/null; }";
    let piped = format!("{sudo}; echo guess-One-11 | sudo -S true");
    server.exec(&piped);
    server.start(json!({})).run(&piped);
    let job = json!({ "command": format!("{sudo}; sudo -S true"), "stdin": "guess-2\n" });
    server.call("exec_once", job);
    until_true("all are on record", || {
        stored(&world).matches("sudo -S").count() == 3
    });
    let report = assert_no_password(&world);
    assert_contains!(
        report,
        "echo [hidden:password] | sudo",
        "(may be a password)"
    );
}
