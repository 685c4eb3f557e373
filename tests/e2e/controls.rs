//! Listing and killing when nothing else works, and what is known after a reboot.

use std::fs;
use std::os::unix::process::CommandExt;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_command_that_used_up_the_process_limit_is_listed_and_killed() {
    if !rustix::process::getuid().is_root() {
        return skip("only root can lend a user whose processes are all the test's");
    }
    needs!("prlimit", "python3");
    in_pid_namespace(|| {
        let mut world = World::new();
        let user = 61_000 + std::process::id() % 100;
        world.binary = world.outside("mcp-wezterm");
        fs::copy(BINARY, &world.binary).unwrap();
        std::os::unix::fs::chown(&world.home, Some(user), Some(user)).unwrap();
        let limited = || {
            let mut command = world.command("prlimit");
            command
                .arg("--nproc=40")
                .arg(&world.binary)
                .uid(user)
                .gid(user);
            command
        };
        let greedy = "import os, time\nwhile True:\n  try:\n    if os.fork() == 0: time.sleep(99); os._exit(0)\n  except OSError:\n    open('full', 'w'); time.sleep(0.01)";
        world.write("greedy.py", greedy);
        let server = Server::spawn(&mut limited()).initialized(json!({}));
        let session = server.start(json!({}));
        // Threads that are idle this long used to be given up, and their places taken.
        session.run_with("python3 greedy.py", json!({ "wait_s": 12 }));
        until_true("no process can be started", || world.has("full"));
        assert_eq!(server.list().len(), 1);
        server.refused("limit_reached", "exec_once", json!({ "command": "true" }));
        session.call("kill_session", json!({}));
        assert!(world.processes("greedy.py").is_empty());
    });
}

#[test]
fn a_session_whose_folder_is_gone_says_so_and_can_be_listed_and_ended() {
    let world = World::new();
    let server = world.server();
    let ids = [(); 3].map(|()| server.start(json!({})).id);
    let keepers = ids.each_ref().map(|id| world.keeper_of(id));
    ids.iter()
        .for_each(|id| drop(server.session(id).run("echo a")));
    until_true("it is removed", || {
        fs::remove_dir_all(world.home.join(".mcp-tools")).is_ok()
    });
    let refused = server.session(&ids[0]).refused(
        "storage_failed",
        "run_command",
        json!({ "command": "echo b" }),
    );
    assert_contains!(refused, "removed", "kill_session");
    assert_eq!(server.list().len(), 3);
    server.session(&ids[0]).call("kill_session", json!({}));
    until_true("the first has ended", || !is_alive(keepers[0]));
    assert_contains!(world.cli(&["sessions"]).stdout, ids[1], ids[2]);
    assert_eq!(world.cli(&["kill", &ids[1]]).code, 0);
    until_true("the second has ended", || !is_alive(keepers[1]));
    assert!(is_alive(keepers[2]));
    server.close();
    until_true("the one that nobody can reach has ended", || {
        !is_alive(keepers[2])
    });
}

#[test]
fn a_socket_that_was_removed_is_made_anew() {
    let world = World::new();
    let id = world.server().start(json!({})).id;
    let socket = world.folder_of(&id).join("socket");
    fs::remove_file(&socket).unwrap();
    assert_has!(world.server().session(&id).run("echo back"), "stdout": "back\n");
}

#[test]
fn commands_are_slowed_and_killed_before_their_keepers() {
    let world = World::new();
    let server = world.server();
    let compare = "for p in $$ $PPID; do echo $(cut -d' ' -f19 /proc/$p/stat) $(cat /proc/$p/oom_score_adj); done";
    for result in [server.exec(compare), server.start(json!({})).run(compare)] {
        let numbers: Vec<i32> = text(&result["stdout"])
            .split_whitespace()
            .map(|n| n.parse().unwrap())
            .collect();
        assert!(
            numbers[0] > numbers[2] && numbers[1] > numbers[3],
            "{numbers:?}"
        );
    }
    assert_has!(server.call("exec_once", json!({ "command": "cat /proc/self/oom_score_adj", "profile": "ask" })), "stdout": "800\n");
}

#[test]
fn after_a_reboot_an_agent_learns_what_was_running_and_where() {
    in_pid_namespace(|| {
        for shutdown in [Signal::TERM, Signal::KILL] {
            let world = World::new();
            world.write("app/file", "");
            let server = world.server();
            let [build, killed] =
                ["build", "killed"].map(|name| server.start(json!({ "name": name })).id);
            server.session(&build).run("cd app");
            server
                .session(&build)
                .run_until("echo go''ing; sleep 99", "going");
            server.close();
            assert_eq!(world.cli(&["kill", &killed]).code, 0);
            let keeper = world.keeper_of(&build);
            signal(keeper, shutdown);
            until_true("the keeper is gone", || !is_alive(keeper));

            let server = world.server();
            let listed = server.call("list_sessions", json!({}));
            let folder = world.home.join("app");
            assert_has!(listed, "sessions": []);
            assert_eq!(listed["interrupted"].as_array().unwrap().len(), 1);
            assert_has!(listed["interrupted"][0], "name": "build", "cwd": folder, "was_running": true, "command": "echo go''ing; sleep 99");
            assert_contains!(
                server.refused("unknown_session", "resume_last", json!({})),
                "running `echo go''ing; sleep 99`",
                folder.to_str().unwrap()
            );
            server.session(&build).call("kill_session", json!({}));
            assert_eq!(
                server.call("list_sessions", json!({})).get("interrupted"),
                None
            );
        }
    });
}

#[test]
fn sessions_go_on_and_new_ones_start_when_the_forker_has_been_killed() {
    in_pid_namespace(|| {
        let world = World::new();
        let server = world.server();
        let first = server.start(json!({}));
        let parent = first.run("cut -d' ' -f4 /proc/$PPID/stat");
        let forker = text(&parent["stdout"]).trim().parse().unwrap();
        assert!(world.processes("mcp-wezterm host").contains(&forker));
        signal(forker, Signal::KILL);
        until_true("it is gone", || !is_alive(forker));
        assert_has!(first.run("echo on"), "stdout": "on\n");
        assert_has!(server.exec("echo new"), "stdout": "new\n");
    });
}
