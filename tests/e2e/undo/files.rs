//! Each kind of change to a file, by each kind of caller.

use super::*;

#[test]
fn every_kind_of_change_is_taken_back_byte_for_byte() {
    on_each_system(|workspace| {
        lived_in(workspace);
        workspace.as_person(r"ln notes twin; mkfifo pipe; echo odd >$'odd\xff %41\n'; head -c 5000000 /dev/urandom >large");
        let server = workspace.server();
        for command in [
            "echo x >src/main.c; echo y >>notes; : >.env; truncate -s 1 run",
            "rm -rf src empty link pipe odd* .env large",
            "sed -i s/1/one/ src/main.c; chmod 600 run; chmod 700 src; ln -sfn notes link",
            "mv src lib; echo more >>lib/main.c; mv large lib/; mkdir src; echo new >src/main.c",
            "mv run swap; mv large run; mv swap large; mv src/deep deep; rm deep/x",
            "rm -r src; echo file >src; rm run; mkdir -p run/in; ln -s .. run/in/up",
            "ln src/main.c other; echo through >>other; rm other",
            "echo 1 >ok; echo 2 >'file (deleted)'; mkdir 'folder (deleted)'",
            "mv src $TMPDIR/away; mkdir -p $TMPDIR/new/sub; echo n >$TMPDIR/new/sub/n; mv $TMPDIR/new .; rm -r $TMPDIR/away",
            "mv notes $TMPDIR/moved; echo over >$TMPDIR/moved; mv src $TMPDIR/folder; echo more >>$TMPDIR/folder/main.c",
            "printf x | dd of=large bs=1 seek=3000000 conv=notrunc 2>/dev/null; mkdir -p a/b; touch a/b/c; chmod -R a-w a src",
            "python3 -c 'import ctypes; assert ctypes.CDLL(None).renameat2(-100, b\"src\", -100, b\"run\", 2) == 0'",
        ] {
            round_trip(workspace, &server, command);
        }
    });
}

#[test]
fn a_folder_that_was_closed_is_opened_again() {
    on_this_kernel(|workspace| {
        let (before, server) = (workspace.picture(), workspace.server());
        let id = server.changes("echo x >src/deep/x; rm src/main.c; chmod 0 src/deep");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn a_static_program_is_recorded_too() {
    needs!("cc");
    on_this_kernel(|workspace| {
        workspace.as_person(r#"echo 'int unlink(char *), truncate(char *, long); int main() { unlink("notes"); return truncate(".env", 0); }' | cc -static -xc - -o wipe"#);
        round_trip(workspace, &workspace.server(), "./wipe");
    });
}

#[test]
fn a_result_names_its_change_briefly_and_only_if_there_is_one() {
    on_each_system(|workspace| {
        lived_in(workspace);
        let server = workspace.server();
        for idle in [
            "ls",
            "touch run; git status",
            "echo x >t; rm t; echo x >$TMPDIR/t",
            "cp notes n; cat n >notes; rm n",
            "rm missing; rmdir src",
        ] {
            assert_eq!(server.inside(idle).get("changes"), None, "{idle}");
        }
        assert!(listed(workspace).is_empty() && store_kib(workspace) < 20);
        let result = server.inside("echo x >new; echo x >>notes; rm run; mkdir node_modules; touch node_modules/{1..50} main.o");
        assert_has!(result["changes"], "created": 52, "modified": 1, "deleted": 1, "paths": ["new", "notes", "run"]);
        let many = server.inside("touch src/deep/a-file-with-quite-a-long-name-{1..500}");
        assert!(many["changes"].to_string().len() < 220, "{many}");
        assert_eq!(
            workspace
                .world
                .audit()
                .iter()
                .filter(|it| it["id"] == many["changes"]["id"])
                .count(),
            1
        );
    });
}

#[test]
fn a_sessions_commands_are_recorded_one_by_one_also_without_a_server() {
    on_each_system(|workspace| {
        lived_in(workspace);
        let (before, server) = (workspace.picture(), workspace.server());
        let session = server.start(json!({ "profile": "workspace" }));
        assert_has!(session.run("rm notes")["changes"], "deleted": 1, "paths": ["notes"]);
        assert_eq!(session.run("ls").get("changes"), None);
        let wait = |name| format!("until [ -e {name} ]; do sleep 0.02; done");
        session.run(&format!("({}; rm run) &", wait("one")));
        workspace.as_person("touch one");
        until_true("the background has a change", || {
            listed(workspace).len() == 2 && !workspace.project.join("run").exists()
        });
        session.run_until(&format!("echo begun; {}; rm -r src", wait("two")), "begun");
        drop(server);
        workspace.as_person("touch two");
        let all = until("all have ended", || {
            Some(listed(workspace))
                .filter(|all| all.len() == 3 && all.iter().all(|it| it["note"].is_null()))
        });
        assert_has!(all[1], "by": "background", "paths": ["run"]);
        workspace.cli(&["undo", "--since", "1h"]);
        workspace.as_person("rm one two");
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn a_profile_that_writes_plain_folders_has_undo_too() {
    on_this_kernel(|workspace| {
        workspace.configure("profiles:\n  plain: {ALLOWED_PATHS: [~/src], ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: false}");
        let (before, server) = (workspace.picture(), workspace.server());
        let result = server.call(
            "exec_once",
            json!({ "command": "rm -r src", "profile": "plain" }),
        );
        server.call("undo", json!({ "id": result["changes"]["id"] }));
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn a_build_tool_notices_a_file_that_has_its_old_content_back() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let id = server.changes("echo broken >src/main.c");
        workspace.as_person("touch -d '1 second ago' built; touch -d '1 hour ago' reference");
        workspace.cli(&["undo", &id]);
        workspace.as_person("[ src/main.c -nt built ]");
    });
}

#[test]
fn a_deleted_source_comes_back_as_new_and_a_picture_with_its_date() {
    on_this_kernel(|workspace| {
        let files = "src/main.c untracked.c icon main.o picture";
        workspace.as_person(&format!(
            r"echo old | tee untracked.c main.o; printf '\0' | tee icon picture; git add icon; touch -d 2001-01-01 {files}"
        ));
        let id = workspace.server().changes(&format!("rm {files}"));
        workspace.as_person("touch -d '1 second ago' built");
        workspace.cli(&["undo", &id]);
        let newer = workspace.as_person(&format!("find {files} -newer built"));
        assert_eq!(newer, "src/main.c\nuntracked.c\nicon\n");
        assert_eq!(workspace.as_person("date -r picture +%F"), "2001-01-01\n");
    });
}

#[test]
fn python_does_not_run_a_module_that_was_taken_back_within_its_second() {
    needs!("python3");
    on_this_kernel(|workspace| {
        workspace.as_person("echo 'print(1)' >module.py");
        let (server, run) = (
            workspace.server(),
            "env -u PYTHONDONTWRITEBYTECODE python3 -c 'import module'",
        );
        for _ in 0..3 {
            let id = server.changes("echo 'print(2)' >module.py");
            workspace.as_person("rm -rf __pycache__");
            assert_eq!(workspace.as_person(run), "2\n");
            workspace.cli(&["undo", &id]);
            assert_eq!(workspace.as_person(run), "1\n");
        }
    });
}

#[test]
fn a_file_that_nobody_may_read_keeps_its_mode_under_all_of_its_names() {
    for command in [
        "rm notes",
        "mv notes moved; ln moved third",
        "chmod 0 run; ln run third",
    ] {
        on_this_kernel(|workspace| {
            workspace.as_person("ln notes twin; chmod 0 notes");
            let modes =
                || workspace.as_person("find . -maxdepth 1 -type f -printf '%p %m %s\n' | sort");
            let (before, server) = (modes(), workspace.server());
            let mut id = server.changes(command);
            let after = modes();
            for expected in [&before, &after, &before] {
                id = text(&server.call("undo", json!({ "id": id }))["changes"]["id"]).into();
                assert_eq!(modes(), *expected, "{command}");
            }
            let content = workspace.as_person("chmod 600 notes twin; cat notes twin");
            assert_eq!(content, "draft\ndraft\n");
        });
    }
}

#[test]
fn a_build_that_was_taken_back_is_made_again() {
    needs!("cc");
    on_this_kernel(|workspace| {
        workspace.as_person(
            r"printf 'all: made.o program stamp.o\nmade.o: one.c\n\tcp one.c $@\nprogram: one.c\n\tcc one.c -o $@\n' >Makefile
            printf 'stamp.o: one.c\n\tcp one.c copy.o; touch $@\n' >>Makefile
            echo 'int main() { return 1; }' >one.c; make; touch -d '1 hour ago' *.o program
            echo 'int main() { return 0; }' >one.c",
        );
        workspace.cli(&["undo", &workspace.server().changes("make")]);
        workspace.as_person("make && ./program && cmp one.c made.o && cmp one.c copy.o");
    });
}

#[test]
fn a_file_in_a_cache_that_is_renamed_before_it_is_written_goes_too() {
    on_this_kernel(|workspace| {
        workspace.as_person("mkdir node_modules");
        let (before, server) = (workspace.picture(), workspace.server());
        // The call of `chmod` settles the rename before it.
        let id = server.changes("cd node_modules; mkdir a; exec 3>a/draft; mv a/draft a/file; chmod 700 a; echo new >&3; exec 3>&-; mv a b");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn a_project_that_was_renamed_keeps_its_changes() {
    on_this_kernel(|workspace| {
        let before = workspace.picture();
        let id = workspace.server().changes("rm -r src");
        workspace.as_person("mv ../app ../renamed");
        workspace.project.set_file_name("renamed");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn an_undo_of_the_new_name_moves_the_file_back() {
    on_this_kernel(|workspace| {
        workspace.as_person("mkdir -m 750 src/void; ln -s main.c src/alias; chmod 750 src");
        let (before, server) = (workspace.picture(), workspace.server());
        for (command, path) in [
            ("mv notes new", "new"),
            ("mv notes run", "run"),
            ("mv notes new; echo more >>new; mv new newer", "newer"),
            ("mv notes new; sed -i s/d/D/ new", "new"),
            ("mv link new", "new"),
            ("mv src lib", "lib"),
        ] {
            let id = server.changes(command);
            server.call("undo", json!({ "id": id, "paths": [path] }));
            assert_eq!(workspace.picture(), before, "{command}");
        }
        let id = server.changes("mv notes old; echo fresh >notes; rm run");
        assert_contains!(
            workspace.cli_error(&["undo", &id, "--path", "old"]),
            "old: it was moved here from notes"
        );
        workspace.cli(&["undo", &id, "--path", "old", "--path", "notes"]);
        assert_eq!(
            workspace.as_person("cat notes; ls old run || true"),
            "draft\n"
        );
    });
}

#[test]
fn a_sparse_file_comes_back_sparse() {
    on_this_kernel(|workspace| {
        workspace.as_person(
            "echo start >disk; truncate -s 9M disk; echo middle >>disk; truncate -s 20M disk",
        );
        let (before, server) = (workspace.picture(), workspace.server());
        for command in ["rm disk", "echo x >disk"] {
            workspace.cli(&["undo", &server.changes(command)]);
            assert_eq!(workspace.picture(), before);
            workspace.as_person("[ $(du -k disk | cut -f1) -lt 200 ]");
        }
    });
}

#[test]
fn a_file_that_gets_a_new_time_after_another_change_is_taken_back() {
    on_each_system(|workspace| {
        lived_in(workspace);
        workspace.as_person("head -c 2000000 /dev/urandom >large");
        let server = workspace.server();
        // `touch -c` sets the time by the path, as `unzip` does. Each later call settles the earlier ones.
        for command in [
            "mv notes moved; touch -c -d 2001-01-01 moved",
            "mv large moved; touch moved",
            "chmod +x large; touch large",
            r"printf '\0' >new; mkdir later; touch -c -d 2001-01-01 new",
        ] {
            round_trip(workspace, &server, command);
        }
        assert_eq!(server.inside("touch -c notes large").get("changes"), None);

        let (before, id) = (workspace.picture(), server.changes(r"printf '\0a' >image"));
        workspace.as_person(r"printf '\0b' >image");
        assert_contains!(workspace.cli_error(&["undo", &id]), "image");
        workspace.as_person(r"printf '\0a' >image; touch -d 2001-01-01 image");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn a_new_mode_of_a_file_with_a_name_outside_the_project_is_taken_back() {
    on_each_system(|workspace| {
        lived_in(workspace);
        workspace.as_person("ln notes ~/backup");
        let server = workspace.server();
        round_trip(workspace, &server, "chmod 700 notes; rm notes");
        // The removal that fails gives the file a name in the store for a moment.
        round_trip(workspace, &server, "rmdir run; chmod 700 run; rm run");
    });
}

#[test]
fn folders_that_a_command_has_closed_come_back_closed() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let mut id = server.changes("mkdir -p a/b; echo >a/b/c; chmod 400 a/b; chmod 0 a");
        for _ in 0..3 {
            let undone = server.call("undo", json!({ "id": id }));
            id = text(&undone["changes"]["id"]).into();
        }
        workspace.as_person("test ! -e a");
    });
}

#[test]
fn a_copy_of_an_undos_draft_is_taken_back() {
    on_this_kernel(|workspace| {
        let (before, server) = (workspace.picture(), workspace.server());
        let id = server.changes("echo half >src/.mcp-wezterm-undo");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.picture(), before);
    });
}
