//! Listing and answering questions from a terminal, and who may do that.

use std::fs::{self, File};

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::Signal;

use crate::support::display::*;
use crate::support::internet::in_own_network;
use crate::support::*;

fn asked(command: &str) -> Value {
    json!({ "command": command, "profile": "ask", "wait_s": 30 })
}

/// A call that gives up waiting for the answer.
fn asked_briefly(command: &str) -> Value {
    with(asked(command), json!({ "wait_s": 1 }))
}

/// Without their deadlines, which are set again just after a question is first listed.
fn listed(world: &World) -> Vec<Value> {
    let printed = world.cli(&["questions", "--json"]).stdout;
    let mut all: Vec<Value> = serde_json::from_str(&printed).unwrap();
    for open in &mut all {
        assert!(open["expires_at"].take().as_u64() > open["asked_at"].as_u64());
    }
    all
}

/// Waits for the question that mentions `part`.
#[track_caller]
fn question(world: &World, part: &str) -> Value {
    let is_meant = |question: &Value| text(&question["text"]).contains(part);
    until(part, || listed(world).into_iter().find(is_meant))
}

#[track_caller]
fn answer(world: &World, verb: &[&str], part: &str) {
    let question = question(world, part);
    let ran = world.cli(&[verb, &[text(&question["id"])]].concat());
    assert_eq!((ran.code, &*ran.stderr), (0, ""));
    until_true("it is no longer listed", || {
        listed(world)
            .iter()
            .all(|open| open["id"] != question["id"])
    });
}

fn decisions(world: &World) -> Vec<String> {
    let both = |record: &Value| {
        format!(
            "{} {}",
            text(&record["decided_by"]),
            text(&record["outcome"])
        )
    };
    world.audit().iter().map(both).collect()
}

/// Takes the lock that an open `top` holds.
fn watch(world: &World) -> File {
    fs::create_dir_all(world.folder_of("")).unwrap();
    fs::write(world.folder_of("watchers"), "").unwrap();
    let file = File::open(world.folder_of("watchers")).unwrap();
    fcntl_lock(&file, FlockOperation::LockShared).unwrap();
    file
}

/// A shell line that answers the open question without the command line's own check.
fn script(world: &World) -> String {
    let file = world.write("answer.py", include_str!("../data/answer.py"));
    format!(
        "python3 {} {}",
        file.display(),
        world.folder_of("").display()
    )
}

#[test]
fn an_answer_from_a_terminal_closes_the_dialog() {
    needs!("zenity", "Xvfb", "openbox", "xdotool");
    let mut world = World::new();
    let _display = Display::start(&mut world);
    let server = world.server();
    let first = server.begin("exec_once", asked("touch ./first"));
    dialog(&world);
    let queued = server.begin("exec_once", asked("touch ./queued"));
    answer(&world, &["deny"], "./queued");
    assert_contains!(server.failure(queued, "declined"), "said no");
    answer(&world, &["approve"], "./first");
    assert_has!(server.outcome(first).unwrap(), "exit_code": 0);
    no_dialog(&world);
    assert!(world.has("first") && !world.has("queued"));
    assert_eq!(decisions(&world), ["terminal declined", "terminal once"]);
}

#[test]
fn the_first_answer_wins() {
    let world = World::new();
    let server = world.asking_server();
    let call = server.begin("exec_once", asked("touch ./x"));
    let form = server.question();
    answer(&world, &["deny"], "./x");
    server.expect(|message| message["method"] == "notifications/cancelled");
    server.answer(&form, "once");
    assert_contains!(server.failure(call, "declined"), "said no");

    let call = server.begin("exec_once", asked("touch ./y"));
    let open = question(&world, "./y");
    server.answer(&server.question(), "once");
    server.outcome(call).unwrap();
    let late = world.cli(&["deny", text(&open["id"])]);
    assert_eq!(late.code, 1);
    assert_contains!(late.stderr, "no open question has the id");
    assert!(!world.has("x") && world.has("y"));
}

#[test]
fn a_question_outlasts_its_call_and_a_yes_serves_the_repeated_one() {
    let world = World::new();
    let server = world.asking_server();
    for command in ["touch ./open", "touch ./queued"] {
        server.refused("confirm_pending", "exec_once", asked_briefly(command));
    }
    answer(&world, &["approve"], "./queued");
    assert!(!world.has("queued"));
    server.call("exec_once", asked("touch ./queued"));
    until_true("it has run", || world.has("queued"));
    answer(&world, &["approve", "--always"], "./open");
    assert_has!(server.call("check_command", json!({ "command": "touch ./other", "profile": "ask" })), "verdict": "allow");
}

#[test]
fn an_answer_that_is_not_offered_leaves_the_question_open() {
    let world = World::new();
    let server = world.asking_server();
    server.begin("exec_once", asked("touch ./$(echo x)"));
    let open = question(&world, "touch");
    assert_has!(open, "offers_always": false, "offers_remember": false, "agent": "tests@home", "profile": "ask");
    for flag in ["--always", "--remember"] {
        let ran = world.cli(&["approve", text(&open["id"]), flag]);
        assert_eq!(ran.code, 1);
        assert_contains!(ran.stderr, "does not offer", &flag[2..]);
    }
    assert_eq!(listed(&world), [open]);
}

#[test]
fn a_project_and_a_connection_can_be_remembered() {
    needs!("curl");
    in_own_network(|internet| {
        let _web = internet.web_server(80);
        let world = World::configured(include_str!("../../config.yaml"));
        world.write("app/file", "");
        let (_top, server) = (watch(&world), world.server());
        let fetch = json!({ "command": "curl -sS http://packages.test/hello", "cwd": "app", "profile": "workspace", "wait_s": 30 });
        let call = server.begin("exec_once", fetch);
        answer(&world, &["approve", "--remember"], "this project");
        answer(
            &world,
            &["approve", "--remember"],
            "Connect to packages.test",
        );
        assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
        assert_contains!(world.cli(&["grants"]).stdout, "/app", "packages.test");
    });
}

#[test]
fn a_question_is_shown_whole_and_inert_and_is_not_stored() {
    let world = World::new();
    let server = world.asking_server();
    let command = format!("touch './\u{202e}'\n{}touch ./last", "echo\n".repeat(300));
    server.begin(
        "exec_once",
        with(asked(&command), json!({ "stdin": "hunter2\u{1b}[2J" })),
    );
    let open = question(&world, "hunter2");
    let shown = world.cli(&["questions"]).stdout;
    assert_contains!(
        shown,
        text(&open["id"]),
        "<U+202E>",
        "┃ touch ./last",
        "┃ hunter2<U+001B>[2J"
    );
    let search = world.run(world.command("grep").args(["-r", "hunter2", "."]));
    assert_eq!((search.code, &*search.stdout), (1, ""));
}

#[test]
fn a_stopped_server_holds_nothing_up_and_a_dead_ones_questions_go() {
    let world = World::new();
    let (one, other) = (world.asking_server(), world.asking_server());
    one.begin("exec_once", asked("touch ./one"));
    let first = question(&world, "./one");
    other.begin("exec_once", asked("touch ./other"));
    let second = question(&world, "./other");
    signal(one.process.pid(), Signal::STOP);
    assert_eq!(listed(&world), [first.clone(), second.clone()]);
    let mut approve = world.command(BINARY);
    approve.args(["approve", text(&first["id"])]);
    assert_contains!(
        world.run(approve.env_remove(PATIENCE)).stderr,
        "does not respond"
    );
    drop(one);
    assert_eq!(listed(&world), [second]);

    other.begin("exec_once", asked("touch ./third"));
    answer(&world, &["deny"], "./third");
    answer(&world, &["deny"], "./other");
    until_true("no card is left", || {
        fs::read_dir(world.folder_of("questions")).unwrap().count() == 0
    });
}

#[test]
fn terminal_asks_only_while_one_watches_and_its_question_then_stays() {
    let world = World::new();
    let server = world.server();
    assert!(!world.folder_of("questions").exists());
    assert_contains!(
        server.refused("confirm_unavailable", "exec_once", asked("touch ./x")),
        "open `mcp-wezterm top`"
    );
    let top = watch(&world);
    server.refused("confirm_pending", "exec_once", asked_briefly("touch ./y"));
    drop(top);
    answer(&world, &["approve"], "./y");
    server.call("exec_once", asked("touch ./y"));
    until_true("it has run", || world.has("y"));
    server.refused("confirm_unavailable", "exec_once", asked("touch ./x"));
}

#[test]
fn the_server_takes_no_answer_from_an_agents_command() {
    needs!("python3", "unshare");
    let world = World::new();
    let server = world.asking_server();
    let call = server.begin("exec_once", asked("touch ./x"));
    let open = question(&world, "./x");
    let (id, script) = (text(&open["id"]), script(&world));
    world.copy_binary(&world.home.join("copy"));
    let session = server.start(json!({}));
    let said_by = |command: &str| {
        world.write("said", "");
        session.run(&format!("{command} >said 2>&1"));
        until("it has answered", || {
            Some(world.read("said")).filter(|said| said.ends_with('\n'))
        })
    };
    for way in [
        "env -i HOME=$HOME".into(),
        "setsid -f env -i HOME=$HOME".into(),
        format!("env -i HOME=$HOME unshare {}", unshare().join(" ")),
    ] {
        assert_contains!(
            said_by(&format!("{way} ./copy approve {id}")),
            "does not run from an agent's command"
        );
    }
    assert_contains!(
        said_by(&format!("setsid -f env -i {script}")),
        "below an agent's command"
    );
    assert_eq!(listed(&world), [open]);

    assert_contains!(
        world.run(world.command("sh").args(["-c", &script])).stdout,
        "Ok"
    );
    assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
}

#[test]
fn a_command_whose_keeper_has_died_is_still_an_agents() {
    needs!("python3");
    let world = World::new();
    let server = world.asking_server();
    server.begin("exec_once", asked("touch ./x"));
    question(&world, "./x");
    let script = script(&world);
    world.write("later", &format!("touch ready; {UNTIL_GO}\n'{BINARY}' resume --all 2>resumed\n{script} >answered\nulimit -x 9; {script} >lowered\ntouch done"));
    let session = server.start(json!({}));
    session.run("setsid -f env -i HOME=$HOME bash later >/dev/null 2>&1");
    until_true("it has started", || world.has("ready"));
    let keeper = world.keeper_of(&session.id);
    signal(keeper, Signal::KILL);
    until_true("the keeper is dead", || !is_alive(keeper));
    world.write("go", "");
    until_true("it is through", || world.has("done"));
    assert_contains!(
        world.read("resumed"),
        "does not run from an agent's command"
    );
    assert_contains!(world.read("answered"), "marks agents' commands");
    assert_contains!(world.read("lowered"), "marks agents' commands");
}

#[test]
fn the_server_takes_no_answer_without_the_secret_or_from_another_namespace() {
    needs!("python3", "unshare");
    let world = World::new();
    let server = world.asking_server();
    server.begin("exec_once", asked("touch ./x"));
    let open = question(&world, "./x");
    let script = script(&world);
    for (line, reason) in [
        (
            "unshare --user --map-current-user SCRIPT wrong",
            "another PID or user namespace",
        ),
        ("SCRIPT wrong", "the question's secret"),
    ] {
        let ran = world.run(
            world
                .command("sh")
                .args(["-c", &line.replace("SCRIPT", &script)]),
        );
        assert_contains!(ran.stdout + &ran.stderr, reason);
    }
    assert_eq!(listed(&world), [open]);
}

#[test]
fn a_confined_command_cannot_read_a_question() {
    if !workspace::has_landlock() {
        return;
    }
    let world = World::configured(
        "{ALLOWLIST: [echo], DEFAULT_PROFILE: ask, profiles: {ask: {ENABLE_WRITE_COMMANDS: true, ALLOWED_PATHS: [/]}, walled: {ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: false, ALLOWED_PATHS: ['~']}}}",
    );
    let server = world.asking_server();
    server.begin("exec_once", asked("touch ./x"));
    question(&world, "./x");
    // The first card may be replaced, so only a look at one that is still there afterwards counts.
    let peeked = until("a card has lasted", || {
        let card = fs::read_dir(world.folder_of("questions"))
            .unwrap()
            .next()?
            .unwrap();
        let name = card.file_name();
        let parts: Vec<_> = name.to_str().unwrap().split('.').collect();
        let path = format!("/proc/{}/fd/{}", parts[1], parts[2]);
        world.write("peek", &format!("cat {path}"));
        let peeked = server.call(
            "exec_once",
            json!({ "command": "sh peek", "profile": "walled" }),
        );
        let content = fs::read_to_string(&path);
        card.path().exists().then(|| {
            assert_contains!(content.unwrap(), "secret");
            peeked
        })
    });
    assert_has!(peeked, "confined": true, "stdout": "");
    assert_contains!(peeked["stderr"], "Permission denied");
}
