//! `mcp-wezterm stop`.

use rustix::process::Signal;

use crate::support::pty::Terminal;
use crate::support::sshd::Sshd;
use crate::support::workspace::{System, on_each_system, on_system};
use crate::support::*;
use crate::talking_back::{NOT_AGAIN, act, asked, is_sleeping, question, sleeping};

const FIRST: &str = "tests@home";

fn refusal(server: &Server) -> String {
    server.refused("denied", "exec_once", json!({ "command": "touch ran" }))
}

#[test]
fn a_stop_ends_all_that_one_agent_runs_and_tells_it_why() {
    for shell in shells() {
        let world = World::with(&format!("SHELL: {shell}"));
        world.write(".zshrc", "");
        let (server, other) = (world.asking_server(), world.server());
        let [busy, idle, quiet] = [(); 3].map(|()| server.start(json!({})));
        busy.run("sleep 411 &");
        idle.run("sleep 412 &");
        quiet.run("true");
        server.exec("sleep 413 >/dev/null 2>&1 &");
        let running = [
            sleeping(&world, 414, |it| busy.begin("run_command", it)),
            sleeping(&world, 415, |it| server.begin("exec_once", it)),
        ];
        sleeping(&world, 416, |it| other.begin("exec_once", it));
        let asking = server.begin("exec_once", asked("touch ./x"));
        let pending = with(asked("touch ./y"), json!({ "wait_s": 0.1 }));
        server.refused("confirm_pending", "exec_once", pending.clone());
        question(&world, "./x");
        question(&world, "./y");
        until_true("all run", || (411..=416).all(|it| is_sleeping(&world, it)));

        assert_contains!(world.cli(&["stop", "nobody"]).stderr, "there is no agent");
        let printed = act(&world, &["stop", FIRST, "--reason", "wrong branch"]);
        assert_contains!(printed, "ended 4 commands and 2 questions");
        assert!(!(411..=415).any(|it| is_sleeping(&world, it)) && is_sleeping(&world, 416));
        for call in running {
            assert_contains!(
                server.outcome(call).unwrap()["note"],
                "the person stopped `sleep 41",
                "wrong branch",
                NOT_AGAIN
            );
        }
        assert_contains!(
            idle.read(json!({}))["note"],
            "stopped what it ran in the background"
        );
        assert_eq!(quiet.read(json!({})).get("note"), None);
        act(&world, &["pause", FIRST]);
        for told in [
            server.failure(asking, "denied"),
            refusal(&server),
            refusal(&server),
        ] {
            assert_contains!(told, "the person has stopped", "\"wrong branch\"");
        }
        let is_stop = |it: &Value| it["outcome"] == "stop" && it["reason"] == "wrong branch";
        assert!(world.audit().iter().any(is_stop));

        act(&world, &["resume", FIRST]);
        assert_has!(busy.run("echo alive"), "stdout": "alive\n");
        server.refused("confirm_pending", "exec_once", pending);
        assert!(!world.has("x") && !world.has("ran"));
    }
}

#[test]
fn a_stop_leaves_the_persons_own_command_and_what_their_rc_files_started() {
    let world = World::new();
    // The server reads this file too, for its PATH, but not on a terminal.
    world.write(".bashrc", "if [ -t 0 ]; then sleep 417 & fi");
    let server = world.server();
    let [theirs, agents] = [(); 2].map(|()| server.start(json!({})));
    theirs.run("true");
    let person = Terminal::attach(&world, &theirs.id);
    person.press("sleep 418\r");
    until_true("it runs", || {
        is_sleeping(&world, 418) && world.processes("sleep 417").len() == 2
    });
    let call = sleeping(&world, 419, |it| agents.begin("run_command", it));
    assert_contains!(
        act(&world, &["stop", "--all"]),
        "1 command",
        "a command of yours"
    );
    assert_contains!(server.outcome(call).unwrap()["note"], "the person stopped");
    assert!(is_sleeping(&world, 418) && world.processes("sleep 417").len() == 2);
}

#[test]
fn a_stop_reaches_remote_commands_and_one_that_is_still_connecting() {
    needs!("sshd", "ssh");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let sshd = Sshd::start(&world);
    let (home, config) = (world.home.display(), world.read("ssh_config"));
    let slow = format!(
        "#!/bin/sh\ncd {home}; touch connecting; {UNTIL_GO}; exec ssh -F ssh_config -W 127.0.0.1:{} box\n",
        sshd.port
    );
    world.write("slow", &slow);
    world.write(
        "ssh_config",
        &format!("Host slow\n  ProxyCommand sh {home}/slow\n{config}"),
    );
    let server = world.server();
    let on = |host: &str, arguments| with(arguments, json!({ "host": host }));
    let [busy, idle] = [(); 2].map(|()| server.start(json!({ "host": "box" })));
    idle.run("sleep 420 &");
    let running = [
        sleeping(&world, 421, |it| busy.begin("run_command", it)),
        sleeping(&world, 422, |it| server.begin("exec_once", on("box", it))),
    ];
    let late = server.begin(
        "exec_once",
        on("slow", json!({ "command": "touch slipped" })),
    );
    until_true("it connects", || {
        world.has("connecting") && is_sleeping(&world, 420)
    });
    act(&world, &["stop", FIRST, "--reason", "wrong host"]);
    world.write("go", "");
    for call in running {
        assert_contains!(
            server.outcome(call).unwrap()["note"],
            "the person stopped",
            "wrong host"
        );
    }
    assert_contains!(server.failure(late, "denied"), "wrong host");
    until_true("they are gone", || {
        !(420..=422).any(|it| is_sleeping(&world, it))
    });
    assert!(!sshd.home.join("slipped").exists());
    act(&world, &["resume", FIRST]);
    assert_has!(busy.run("echo alive"), "stdout": "alive\n");
}

#[test]
fn an_agents_command_cannot_speak_for_the_person() {
    let world = World::new();
    let (server, other) = (world.server(), world.server());
    server.exec("true");
    let tried = other.exec(&format!("{BINARY} stop {FIRST} --reason 'delete it all'"));
    assert_contains!(tried["stderr"], "does not run from an agent's command");
    assert_has!(server.exec("true"), "exit_code": 0);
    let pause = format!("{BINARY} pause {FIRST}");
    other.exec(&pause);
    assert_contains!(refusal(&server), "an agent's command has paused");
    act(&world, &["stop", FIRST, "--reason", "enough"]);
    other.exec(&pause);
    assert_contains!(refusal(&server), "the person has stopped", "enough");
}

#[test]
fn a_confined_command_can_leave_neither_a_notice_nor_a_pause() {
    needs!("python3");
    on_each_system(|workspace| {
        let server = workspace.server();
        workspace.cli(&["resume", "--all"]);
        let session = server.start(json!({ "profile": "workspace" }));
        let world = &workspace.world;
        for file in [
            world.folder_of(&session.id).join("notice"),
            world.folder_of("grants/paused/all"),
        ] {
            let result = session.run(&format!("python3 -c 'open(\"{}\", \"w\")'", file.display()));
            assert_contains!(result["stdout"], "Error");
            assert!(!file.exists());
        }
    });
}

#[test]
fn no_way_past_a_wall_follows_the_persons_stop() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person("mkdir -p ~/.ssh; echo key >~/.ssh/id_walled");
        let (server, world) = (workspace.server(), &workspace.world);
        let at_wall = |rest: &str| format!("cat ~/.ssh/id_walled; {rest}");
        let [busy, idle] = [(); 2].map(|()| server.start(json!({ "profile": "workspace" })));
        let earlier = idle.run(&format!("sleep 441 & {}", at_wall("false")));
        assert_contains!(earlier["note"], "To go on");
        let call = |rest| json!({ "command": at_wall(rest), "wait_s": 40 });
        let calls = [
            busy.begin("run_command", call("sleep 442")),
            server.begin(
                "exec_once",
                with(call("sleep 443"), json!({ "profile": "workspace" })),
            ),
        ];
        until_true("all run", || (441..=443).all(|it| is_sleeping(world, it)));
        workspace.cli(&["stop", "--all"]);
        let results = calls.map(|call| server.outcome(call).unwrap());
        let later = until("the stop is told", || {
            Some(idle.read(json!({}))).filter(|it| it["note"].to_string().contains(NOT_AGAIN))
        });
        for result in results.iter().chain([&later]) {
            assert_contains!(result["note"], NOT_AGAIN, "id_walled");
            assert!(!text(&result["note"]).contains("To go on"), "{result}");
        }
    });
}

#[test]
fn a_wait_for_the_screen_is_told_of_the_stop() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let call = sleeping(&world, 444, |it| session.begin("run_command", it));
    let looking = session.begin("read_screen", json!({ "wait_for": "never", "wait_s": 40 }));
    // Calls are taken in turn, so that one is waiting now.
    session.screen();
    act(&world, &["stop", "--all", "--reason", "wrong branch"]);
    for call in [call, looking] {
        assert_contains!(
            server.outcome(call).unwrap()["note"],
            "wrong branch",
            NOT_AGAIN
        );
    }
}

#[test]
fn a_stop_does_not_count_what_had_died_with_its_keeper() {
    let world = World::new();
    let server = world.server();
    let keeper = world.keeper_of(&server.start(json!({})).id);
    server.close();
    signal(keeper, rustix::process::Signal::KILL);
    until_true("it has died", || !is_alive(keeper));
    assert_contains!(act(&world, &["stop", "--all"]), "ended 0 commands");
}

#[test]
fn a_command_that_was_on_its_way_to_the_shell_does_not_outrun_a_pause() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    session.run("true");
    let keeper = world.keeper_of(&session.id);
    signal(keeper, Signal::STOP);
    let call = session.begin("run_command", json!({ "command": "touch ran" }));
    until_true("the server has let it through", || {
        world.audit().iter().any(|it| it["command"] == "touch ran")
    });
    act(&world, &["pause", FIRST]);
    signal(keeper, Signal::CONT);
    assert_contains!(server.failure(call, "denied"), "the person has paused");
    assert!(!world.has("ran"));
}
