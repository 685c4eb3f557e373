//! `read_paths` and `write_paths` lift one wall on a person's yes, and leave the others.

use std::io::Write;
use std::os::unix::net::UnixListener;

use crate::support::workspace::*;
use crate::support::*;

fn opening(command: &str, argument: &str, path: &str) -> Value {
    with(inside(command), json!({ argument: [path] }))
}

/// The argument that a note tells the agent to send.
pub fn advised(note: &str) -> Value {
    let (name, paths) = note
        .split('`')
        .find(|part| part.contains("_paths: "))
        .unwrap_or_else(|| panic!("{note}"))
        .split_once(": ")
        .unwrap();
    json!({ name: serde_json::from_str::<Value>(paths).unwrap() })
}

#[test]
fn the_argument_that_a_note_names_gets_the_command_through() {
    on_each_system(|workspace| {
        workspace.world.write("data/set.csv", "1,2\n");
        workspace.world.write("out/old", "");
        let server = workspace.server();
        for command in [
            "cat ~/data/set.csv",
            "echo x > ~/out/new",
            "mkdir -p ~/.tool/cache",
            "echo x > ~/report.txt",
        ] {
            // A write that lands in the project's own home succeeds, and has a note too.
            let note = text(&server.inside(command)["note"]).to_owned();
            assert!(!note.contains("`ops`"), "{note}");
            let (_, outcome) =
                server.answered("exec_once", with(inside(command), advised(&note)), "once");
            assert_has!(outcome.unwrap(), "exit_code": 0, "confined": true);
        }
        assert_eq!(
            workspace.world.read("out/new") + &workspace.world.read("report.txt"),
            "x\nx\n"
        );
        server.meets_wall("cat ~/data/set.csv");
        assert_contains!(
            server.meets_wall("echo x >> .git/config"),
            "unconfined: true"
        );
    });
}

#[test]
fn only_the_named_wall_is_lifted() {
    on_each_system(|workspace| {
        workspace.world.write("data/set.csv", "1,2\n");
        workspace.world.write(".config/gh/hosts.yml", "token\n");
        workspace.as_person("git init -q ../sibling");
        let server = workspace.server();
        let run = |command, argument, path| {
            server
                .answered("exec_once", opening(command, argument, path), "once")
                .1
                .unwrap()
        };
        let tried = run(
            "cat ~/data/set.csv ~/notes.txt; touch ~/data/new",
            "read_paths",
            "~/data",
        );
        assert_has!(tried, "stdout": "1,2\n");
        assert_has!(run("cat ~/notes.txt ~/.ssh/id_ed25519 ~/.config/gh/*", "read_paths", "~"), "stdout": "personal\n");
        run(
            "cd ../sibling; touch made; echo x > .git/hooks/pre-commit; echo x > .envrc",
            "write_paths",
            "../sibling",
        );
        assert!(workspace.world.has("src/sibling/made"));
        for file in [
            "data/new",
            "src/sibling/.git/hooks/pre-commit",
            "src/sibling/.envrc",
        ] {
            assert!(!workspace.world.has(file), "{file}");
        }
    });
}

#[test]
fn what_no_yes_can_open_is_refused_without_a_question() {
    on_system(System::ThisKernel, |workspace| {
        workspace.as_person("ln -s ~/.ssh keys; touch ~/.bashrc");
        let server = workspace.server();
        let state = workspace.world.state_file();
        for (argument, path) in [
            ("read_paths", "~/.ssh/id_ed25519"),
            ("read_paths", "keys"),
            ("read_paths", "/"),
            ("write_paths", "~"),
            ("write_paths", "~/.bashrc"),
            ("write_paths", ".git/hooks"),
            ("write_paths", "~/.config"),
            ("write_paths", "/dev"),
            ("write_paths", state.parent().unwrap().to_str().unwrap()),
        ] {
            assert_contains!(
                server.refused("denied", "exec_once", opening("true", argument, path)),
                "cannot be opened"
            );
        }
        for path in ["~/missing", "", "~/*.txt"] {
            server.refused(
                "invalid_argument",
                "exec_once",
                opening("true", "read_paths", path),
            );
        }
        let read_only = json!({ "command": "ls", "write_paths": ["~/src"] });
        assert_contains!(
            server.refused("denied", "exec_once", read_only),
            "only reads"
        );
    });
}

#[test]
fn a_remembered_path_holds_for_its_project_until_it_is_revoked() {
    on_each_system(|workspace| {
        workspace.world.write("data/set.csv", "1,2\n");
        let server = workspace.server();
        server
            .answered(
                "exec_once",
                opening("true", "read_paths", "~/data"),
                "remember",
            )
            .1
            .unwrap();
        assert_eq!(workspace.server().works("cat ~/data/set.csv"), "1,2\n");
        let session =
            server.start(json!({ "profile": "workspace", "read_paths": ["~/data/set.csv"] }));
        workspace
            .server_in(&workspace.other_project("other"))
            .meets_wall("cat ~/data/set.csv");

        let grants: Value = serde_json::from_str(&workspace.cli(&["grants", "--json"])).unwrap();
        let grant = grants
            .as_array()
            .unwrap()
            .iter()
            .find(|grant| grant["kind"] == "path")
            .unwrap();
        workspace.cli(&["revoke", text(&grant["id"])]);
        server.meets_wall("cat ~/data/set.csv");
        server.declined(
            "run_command",
            json!({ "session_id": session.id, "command": "cat ~/data/set.csv" }),
        );
    });
}

#[test]
fn a_remembered_folder_that_becomes_a_symlink_opens_nothing() {
    on_each_system(|workspace| {
        workspace.world.write("data/set.csv", "");
        workspace.world.write("private/diary", "dear\n");
        let server = workspace.server();
        server
            .answered(
                "exec_once",
                opening("true", "read_paths", "~/data"),
                "remember",
            )
            .1
            .unwrap();
        workspace.as_person("rm -r ~/data && ln -s private ~/data");
        assert_has!(server.inside("cat ~/private/diary ~/data/diary"), "stdout": "");
    });
}

#[test]
fn a_socket_is_opened_alone_and_the_question_says_what_it_amounts_to() {
    on_each_system(|workspace| {
        workspace.world.write("run/.keep", "");
        let listener = UnixListener::bind(workspace.world.home.join("run/docker.sock")).unwrap();
        let _other = UnixListener::bind(workspace.world.home.join("run/other.sock")).unwrap();
        std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"hello"));
        let connect = |name| {
            format!(
                "/usr/bin/python3 -c \"import socket as k; s = k.socket(k.AF_UNIX); s.connect('$HOME/run/{name}.sock'); print(s.recv(9).decode())\""
            )
        };
        let server = workspace.server();
        let way_on = advised(&server.meets_wall(&connect("docker")));
        let both = format!("{}; {}", connect("docker"), connect("other"));
        let (question, outcome) = server.answered("exec_once", with(inside(&both), way_on), "once");
        assert_contains!(question, "amounts to leaving the walls");
        assert_has!(outcome.unwrap(), "stdout": "hello\n", "exit_code": 1);
    });
}

#[test]
fn a_device_can_be_opened() {
    on_each_system(|workspace| {
        let (server, write) = (workspace.server(), "echo x > /dev/urandom");
        let way_on = advised(&server.meets_wall(write));
        assert_eq!(way_on, json!({ "write_paths": ["/dev/urandom"] }));
        assert_has!(server.answered("exec_once", with(inside(write), way_on), "once").1.unwrap(), "exit_code": 0);
    });
}

#[test]
fn an_empty_folder_that_is_opened_can_become_a_worktree() {
    on_each_system(|workspace| {
        workspace.as_person("mkdir ../second");
        let call = opening("git worktree add -q ../second", "write_paths", "../second");
        assert_has!(workspace.server().answered("exec_once", call, "once").1.unwrap(), "exit_code": 0);
    });
}
