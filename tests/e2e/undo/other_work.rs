//! What the person and other agents have done stays.

use super::*;

#[test]
fn a_later_edit_is_merged_and_one_that_overlaps_changes_nothing() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let id = server.changes("sed -i 2s/.*/agent/ src/main.c; rm notes");
        workspace.as_person("sed -i 2s/.*/person/ src/main.c");
        let edited = workspace.picture();
        assert_contains!(workspace.cli_error(&["undo", &id]), "src/main.c", "--force");
        assert_contains!(
            server.refused("conflict", "undo", json!({ "id": id })),
            "src/main.c"
        );
        assert_eq!(workspace.picture(), edited);
        let forced = workspace.cli(&["undo", &id, "--force"]);
        assert_eq!(
            workspace.as_person("sed -n 2p src/main.c; cat notes"),
            "2\ndraft\n"
        );
        workspace.cli(&[
            "undo",
            forced
                .split('`')
                .nth(1)
                .unwrap()
                .rsplit(' ')
                .next()
                .unwrap(),
        ]);
        assert_eq!(workspace.picture(), edited);

        workspace.as_person("sed -i '2s/.*/agent/; 20s/.*/person/' src/main.c");
        assert_contains!(
            workspace.cli(&["undo", &id, "--dry-run"]),
            "would merge src/main.c",
            "would restore notes"
        );
        assert!(!workspace.project.join("notes").exists());
        workspace.cli(&["undo", &id, "--path", "src"]);
        assert_eq!(
            workspace.as_person("sed -n '2p; 20p' src/main.c; ls notes || true"),
            "2\nperson\n"
        );
        assert_contains!(
            workspace.cli_error(&["undo", &id, "--path", "run"]),
            "none of those paths"
        );
    });
}

#[test]
fn what_the_person_does_during_the_command_is_not_the_commands() {
    on_each_system(|workspace| {
        lived_in(workspace);
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        session.run_until("sed -i 2s/.*/agent/ src/main.c; echo agent >>notes; mkdir made; echo begun; read; sed -i 10s/.*/agent/ src/main.c", "begun");
        workspace.as_person("sed -i 20s/.*/person/ src/main.c; sed -i '1i person' notes; echo mine >made/mine; rm run");
        let id = listed(workspace)[0]["id"].clone();
        assert_contains!(
            server.refused("busy", "undo", json!({ "id": id })),
            "still running"
        );
        assert_has!(session.send("\n")["changes"], "id": id, "deleted": 0);
        server.call("undo", json!({ "id": id }));
        let left = workspace
            .as_person("sed -n '2p; 10p; 20p' src/main.c; cat notes made/mine; ls run || true");
        assert_eq!(left, "2\n10\nperson\nperson\ndraft\nmine\n");
    });
}

#[test]
fn one_agents_changes_are_undone_and_anothers_stay() {
    on_this_kernel(|workspace| {
        let (one, other) = (workspace.server(), workspace.server());
        one.changes("sed -i 2s/.*/one/ src/main.c; echo one >one");
        other.changes("sed -i 20s/.*/other/ src/main.c; echo other >other");
        one.changes("mv src lib; rm one notes");
        let agent = listed(workspace)[0]["agent"].clone();
        assert_contains!(
            workspace.cli_error(&["undo", "--since", "1h", "--agent", "nobody"]),
            text(&agent)
        );
        workspace.cli(&["undo", "--since", "1h", "--agent", text(&agent)]);
        let left = workspace
            .as_person("sed -n '2p; 20p' src/main.c; cat notes other; ls -d one lib || true");
        assert_eq!(left, "2\nother\ndraft\nother\n");
    });
}

#[test]
fn a_file_that_was_moved_goes_back_with_its_later_edits() {
    on_this_kernel(|workspace| {
        let id = workspace.server().changes("mv src lib");
        workspace.as_person("echo person >>lib/deep/x");
        workspace.cli(&["undo", &id]);
        assert_eq!(
            workspace.as_person("cat src/deep/x; ls -d lib || true"),
            "deep\nperson\n"
        );
    });
}

#[test]
fn a_file_that_is_open_for_writing_is_a_conflict() {
    on_this_kernel(|workspace| {
        let (before, server) = (workspace.picture(), workspace.server());
        let session = server.start(json!({ "profile": "workspace" }));
        let id = session.run("exec 7>notes")["changes"]["id"].clone();
        assert_contains!(
            workspace.cli_error(&["undo", text(&id)]),
            "notes: bash (PID",
            "open for writing"
        );
        // What is written through the descriptor later belongs to the command that opened it.
        session.run("echo late >&7; exec 7>&-");
        until_true("the file is noted", || {
            workspace.cli(&["diff", text(&id)]).contains("+late")
        });
        workspace.cli(&["undo", text(&id)]);
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn a_deleted_file_is_saved_as_it_was_whoever_writes_to_it_afterwards() {
    on_this_kernel(|workspace| {
        workspace.as_person("ln run ../outside");
        let (before, server) = (workspace.picture(), workspace.server());
        let mut open = std::fs::File::options()
            .write(true)
            .open(workspace.project.join("notes"))
            .unwrap();
        let id = server.changes("rm notes run");
        std::io::Write::write_all(&mut open, b"LATER").unwrap();
        workspace.as_person("echo later >../outside");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn build_output_that_was_made_again_is_no_conflict() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let id = server.changes("echo edit >notes; echo 1 >main.o");
        assert_has!(server.inside("echo 22 >main.o")["changes"], "modified": 1, "paths": []);
        assert_contains!(workspace.cli(&["undo", &id]), "1 file(s) stay as they are");
        assert_eq!(workspace.as_person("cat notes main.o"), "draft\n22\n");
    });
}

#[test]
fn an_ignored_file_of_the_persons_stays_theirs_after_a_round_trip() {
    for (away, back) in [
        ("git stash -aq", "git stash pop -q"),
        ("cp .env kept.o; rm .env", "cp kept.o .env"),
        ("cp .env kept.o; rm .env", "mv kept.o .env"),
    ] {
        on_this_kernel(|workspace| {
            let (secret, server) = (workspace.as_person("cat .env"), workspace.server());
            server.changes(away);
            server.changes(back);
            let removal = server.inside("rm .env")["changes"].clone();
            assert_has!(removal, "paths": [".env"]);
            workspace.cli(&["prune"]);
            workspace.cli(&["undo", text(&removal["id"])]);
            assert_eq!(workspace.as_person("cat .env"), secret, "{back}");
        });
    }
}

#[test]
fn an_agents_ignored_file_that_the_person_has_edited_is_named_and_is_theirs() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let id = server.changes("echo edit >notes; echo agent | tee one.o >two.o");
        workspace.as_person("echo person >>one.o");
        let session = server.start(json!({ "profile": "workspace" }));
        session.run_until("echo again >two.o; mkdir mark; echo begun; read", "begun");
        workspace.as_person("echo person >>two.o");
        session.send("\n");
        for arguments in [&["undo", &id, "--dry-run"][..], &["undo", &id]] {
            assert_contains!(
                workspace.cli(arguments),
                "edited or rebuilt after the change: one.o, two.o"
            );
        }
        let removal = server.changes("rm one.o two.o");
        workspace.cli(&["prune"]);
        workspace.cli(&["undo", &removal]);
        assert_eq!(
            workspace.as_person("cat one.o two.o"),
            "agent\nperson\nagain\nperson\n"
        );
    });
}

#[test]
fn edits_are_merged_only_with_a_line_between_them() {
    on_this_kernel(|workspace| {
        let id = workspace.server().changes("sed -i 2s/.*/agent/ src/main.c");
        workspace.as_person("sed -i 3s/.*/person/ src/main.c");
        assert_contains!(workspace.cli_error(&["undo", &id]), "cannot be merged");
        workspace.as_person("sed -i '3s/.*/3/; 4s/.*/person/' src/main.c");
        workspace.cli(&["undo", &id]);
        assert_eq!(
            workspace.as_person("sed -n 2,4p src/main.c"),
            "2\n3\nperson\n"
        );
    });
}

#[test]
fn a_database_does_not_go_back_under_a_later_log() {
    needs!("python3");
    // Without `close`, the rows stay in the write-ahead log.
    let sql = |script: &str, end: &str| {
        format!(
            "python3 -c \"import os, sqlite3; db = sqlite3.connect('d.db'); db.executescript('{script}'); {end}\""
        )
    };
    on_this_kernel(|workspace| {
        workspace.as_person(&sql(
            "pragma journal_mode=wal; create table a(x)",
            "db.close()",
        ));
        let id = workspace
            .server()
            .changes(&sql("create table b(x)", "db.close()"));
        workspace.as_person(&sql("insert into b values (1)", "os._exit(0)"));
        let before = workspace.picture();
        assert_contains!(workspace.cli_error(&["undo", &id]), "d.db-wal");
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn an_edit_of_the_same_length_does_not_pass_for_the_content_before_a_command() {
    on_this_kernel(|workspace| {
        let (before, servers) = (
            workspace.picture(),
            [workspace.server(), workspace.server()],
        );
        let command =
            "chmod 600 notes; echo >begun; until [ -e go ]; do sleep 0.02; done; rm begun notes";
        let call = servers[0].begin("exec_once", inside(command));
        until_true("it has begun", || workspace.world.has("src/app/begun"));
        servers[1].changes("echo DRAFT >notes; touch go");
        servers[0].outcome(call).unwrap();
        workspace.cli(&["undo", "--since", "1h"]);
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn a_moved_file_goes_back_with_its_old_mode_after_a_new_time_or_an_edit() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        for (later, content) in [("touch -d 2001-01-01", "\0a"), (r"printf '\0b' >", "\0b")] {
            workspace.as_person(r"printf '\0a' >image; chmod 644 image");
            let id = server.changes("mv image moved; chmod 700 moved");
            workspace.as_person(&format!("{later} moved"));
            workspace.cli(&["undo", &id]);
            let now = workspace.as_person("test ! -e moved; stat -c %a image; cat image");
            assert_eq!(now, format!("644\n{content}"));
        }
    });
}

#[test]
fn a_log_that_the_person_goes_on_writing_is_saved_with_all_its_lines() {
    use std::io::Write;
    for (first, last) in [
        ("mv notes old", "rm old"),
        ("chmod 600 notes", "true"),
        ("touch -c notes", "rm run"),
    ] {
        on_this_kernel(|workspace| {
            let mut options = std::fs::File::options();
            let mut log = (options.append(true).open(workspace.project.join("notes"))).unwrap();
            let server = workspace.server();
            let command =
                format!("{first}; echo >begun; until [ -e go ]; do sleep 0.02; done; {last}");
            let call = server.begin("exec_once", inside(&command));
            until_true("it has begun", || workspace.world.has("src/app/begun"));
            log.write_all(b"more\n").unwrap();
            workspace.as_person("touch go");
            let result = server.outcome(call).unwrap();
            drop(log);
            workspace.cli(&["undo", text(&result["changes"]["id"])]);
            let now = workspace.as_person("stat -c %a notes; cat notes");
            assert_eq!(now, "644\ndraft\nmore\n", "{first}");
        });
    }
}

#[test]
fn a_new_file_with_the_inode_of_a_deleted_one_does_not_pass_for_it() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        // ext4 gives out the lowest inode that is free near the folder.
        let command = "mv notes moved; echo >begun; until [ -e go ]; do sleep 0.02; done; for i in {1..200}; do echo OTHER >other$i; done; rm other*";
        let call = server.begin("exec_once", inside(command));
        until_true("it has begun", || workspace.world.has("src/app/begun"));
        workspace.as_person("rm moved; mv run go");
        let id = server.outcome(call).unwrap()["changes"]["id"].clone();
        workspace.cli(&["undo", text(&id), "--force"]);
        assert_eq!(workspace.as_person("cat notes"), "draft\n");
    });
}
