//! Each test follows the way on that a note names, and sees the command succeed.

use crate::opened_paths::advised;
use crate::support::workspace::*;
use crate::support::*;

/// Repeats `command` with the argument that `note` names. It has to succeed.
#[track_caller]
pub fn following(server: &Server, command: &str, note: &str) -> Value {
    let argument = match note.contains("`unconfined: true`") {
        true => json!({ "unconfined": true }),
        false => advised(note),
    };
    let call = with(inside(command), argument);
    let result = server.answered("exec_once", call, "once").1.unwrap();
    assert_eq!(result["exit_code"], 0, "{command}: {note}: {result}");
    result
}

/// The same for a command that first meets a wall, whose note has to mention `about`.
#[track_caller]
fn gets_past(server: &Server, command: &str, about: &str) -> Value {
    let note = server.meets_wall(command);
    assert_contains!(note, about);
    following(server, command, &note)
}

#[test]
fn a_new_path_is_made_as_what_the_command_wanted() {
    on_each_system(|workspace| {
        let server = workspace.server();
        for command in [
            "echo x > ~/plain",
            "touch ~/touched",
            "cp README ~/copied",
            "mkdir -p ~/site.example",
            "mkdir -p ~/my.app/data",
        ] {
            following(&server, command, text(&server.inside(command)["note"]));
        }
        workspace.as_person(
            "cd; test -f plain -a -f touched -a -f copied -a -d site.example -a -d my.app/data",
        );
    });
}

#[test]
fn a_file_in_the_projects_home_does_not_pass_for_the_persons() {
    on_system(System::ThisKernel, |workspace| {
        let (server, read) = (workspace.server(), "cat ~/notes.txt");
        server.inside("echo own >~/notes.txt; echo own >~/other.txt");
        let result = server.inside(read);
        assert_has!(result, "stdout": "own\n");
        assert_has!(following(&server, read, text(&result["note"])), "stdout": "personal\n");
        server.works("cat ~/other.txt");
    });
}

#[test]
fn a_path_that_was_opened_can_be_written_in_the_projects_home_again() {
    on_system(System::ThisKernel, |workspace| {
        workspace.world.write(".novel/state", "theirs\n");
        workspace.world.write(
            "src/app/tool",
            "mkdir -p ~/.novel && echo own >~/.novel/state && cat ~/.novel/state",
        );
        let server = workspace.server();
        let opening = json!({ "profile": "workspace", "read_paths": ["~/.novel"] });
        let started = server.answered("start_session", opening, "once").1.unwrap();
        let session = server.session(text(&started["session_id"]));
        server.works("true");
        assert_has!(session.run("cat ~/.novel/state"), "stdout": "theirs\n");
        let keeper = workspace.world.keeper_of(&session.id);
        session.call("kill_session", json!({}));
        until_true("its keeper has gone", || !is_alive(keeper));
        assert_has!(server.inside("sh tool"), "stdout": "own\n");
        let call = with(inside("true"), json!({ "read_paths": ["~/notes.txt"] }));
        server.answered("exec_once", call, "once").1.unwrap();
        assert_has!(server.inside("echo own >~/notes.txt"), "exit_code": 0);
    });
}

#[test]
fn a_keeper_that_waits_for_its_next_job_neither_holds_nor_loses_an_opened_path() {
    on_system(System::ThisKernel, |workspace| {
        workspace.world.write(".novel/state", "theirs\n");
        workspace
            .world
            .write("src/app/tool", "mkdir -p ~/.novel && ls -A ~/.novel");
        let (reader, writer) = (workspace.server(), workspace.server());
        for _ in 0..2 {
            writer.works("true");
            let call = with(
                inside("cat ~/.novel/state"),
                json!({ "read_paths": ["~/.novel"] }),
            );
            assert_has!(reader.answered("exec_once", call, "once").1.unwrap(), "stdout": "theirs\n");
            assert_has!(writer.inside("sh tool && rmdir ~/.novel"), "exit_code": 0, "stdout": "");
        }
    });
}

#[test]
fn an_opened_folder_that_turns_the_home_off_says_so_and_a_narrower_one_does_not() {
    on_system(System::ThisKernel, |workspace| {
        workspace.world.write(".config/novel/settings", "theirs\n");
        workspace.world.write(
            "src/app/tool",
            "cat ~/.config/novel/settings && mkdir ~/.novel",
        );
        let server = workspace.server();
        let run = |path: &str| {
            let call = with(inside("sh tool"), json!({ "read_paths": [path] }));
            server.answered("exec_once", call, "once").1.unwrap()
        };
        assert_contains!(run("~/.config")["note"], "holds hidden paths", "narrower");
        let narrow = run("~/.config/novel");
        assert!(
            narrow["exit_code"] == 0 && narrow.get("note").is_none(),
            "{narrow}"
        );
    });
}

#[test]
fn libraries_that_a_variable_names_are_opened_as_the_note_says() {
    needs!("python3", "node");
    on_each_system(|workspace| {
        let world = &mut workspace.world;
        world.set("PATH", "/usr/local/bin:/usr/bin:/bin");
        world.write("py/own.py", "print('python')");
        world.write("js/own.js", "console.log('node')");
        world.write(".profile", "export PYTHONPATH=~/py:~/none NODE_PATH=~/js");
        let server = workspace.server();
        assert_has!(gets_past(&server, "python3 -c 'import own'", "PYTHONPATH"), "stdout": "python\n");
        assert_has!(gets_past(&server, "node -r own -e 0", "NODE_PATH"), "stdout": "node\n");
        assert_eq!(server.inside("cat missing").get("note"), None);
    });
}

#[test]
fn what_only_runs_outside_the_walls_runs_there() {
    on_each_system(|workspace| {
        let server = workspace.server();
        gets_past(&server, "ls ~/.ssh", "HIDDEN_PATHS");
        gets_past(
            &server,
            "echo '[alias] st = status' >>.git/config",
            "PROTECTED_PATHS",
        );
        assert_eq!(workspace.as_person("git config alias.st"), "status\n");
    });
}

#[test]
fn a_second_sandbox_runs_outside_the_first() {
    needs!("bwrap");
    on_system(System::ThisKernel, |workspace| {
        gets_past(
            &workspace.server(),
            "bwrap --dev-bind / / true",
            "second sandbox",
        );
    });
}

#[test]
fn a_process_that_a_command_may_not_signal_is_ended_as_the_note_says() {
    on_each_system(|workspace| {
        let server = workspace.server();
        let mut persons = workspace.command("sleep").arg("600").spawn().unwrap();
        gets_past(&server, &format!("kill {}", persons.id()), "did not start");
        assert!(!persons.wait().unwrap().success());
    });
}

#[test]
fn a_file_with_a_hard_link_outside_can_be_changed_once_it_is_a_copy() {
    on_each_system(|workspace| {
        workspace.as_person("mkdir locked; ln ~/notes.txt locked/kept; chmod 555 locked");
        let (server, write) = (workspace.server(), "echo x >locked/kept");
        assert_contains!(server.meets_wall(write), "put a copy in the file's place");
        server.works("chmod u+w locked; cp locked/kept locked/new; mv locked/new locked/kept");
        server.works(write);
        assert_eq!(workspace.world.read("notes.txt"), "personal\n");
    });
}

#[test]
fn a_write_whose_complaint_names_no_path_works_with_its_folder_opened() {
    on_system(System::ThisKernel, |workspace| {
        workspace.world.write(".nvm/keep", "");
        let write = "touch ~/.nvm/new 2>&1 | grep -o 'Read-only file system'; test -e ~/.nvm/new";
        let server = workspace.server();
        assert_contains!(server.meets_wall(write), "that folder in `write_paths`");
        following(&server, write, r#"`write_paths: ["~/.nvm"]`"#);
    });
}

#[test]
fn without_mounts_settings_with_a_login_are_read_as_the_note_says() {
    on_system(System::NoUserNamespaces, |workspace| {
        workspace.world.write(
            ".config/pypoetry/config.toml",
            "url = \"http://me:pw@wheels.test/\"\n",
        );
        gets_past(
            &workspace.server(),
            "cat ~/.config/pypoetry/config.toml",
            "config.toml",
        );
    });
}

#[test]
fn a_file_that_cannot_be_made_beside_a_hidden_one_is_made_in_another_folder() {
    on_system(System::NoUserNamespaces, |workspace| {
        let config = "EXTENDS: built-in\nHIDDEN_PATHS: [\"$PROJECT/keys/private\"]\n";
        let config = workspace
            .world
            .write(".config/mcp-wezterm/config.yaml", config);
        workspace.world.set("CONFIG", config);
        workspace.world.write("src/app/keys/private", "key");
        workspace.world.write("src/app/other/keep", "");
        let server = workspace.server();
        assert_contains!(server.meets_wall("echo x >keys/new"), "use another folder");
        server.works("echo x >other/new");
    });
}

#[test]
fn changes_go_on_once_the_person_has_corrected_what_could_not_be_checked() {
    on_each_system(|workspace| {
        workspace.as_person(
            "mkdir -p .git/modules/sub; for n in {1..300}; do printf '[include]\\npath = f%s\\n' $n; done >.git/modules/sub/config",
        );
        let server = workspace.server();
        assert_contains!(
            server.meets_wall("touch made"),
            "modules/sub/config",
            "correct that"
        );
        workspace.as_person(": >.git/modules/sub/config");
        server.works("touch made");
    });
}

#[test]
fn another_projects_process_is_ended_as_the_note_says() {
    on_each_system(|workspace| {
        let (folder, server) = (workspace.other_project("other"), workspace.server());
        for is_job in [true, false] {
            let other = workspace.server_in(&folder);
            let (file, wait) = (format!("src/other/{is_job}"), json!({ "wait_s": 0 }));
            let command = format!("sh -c 'echo $$ >{is_job}; exec sleep 600'");
            match is_job {
                true => other.call("exec_once", with(inside(&command), wait)),
                false => other
                    .start(json!({ "profile": "workspace" }))
                    .run_with(&command, wait),
            };
            let pid =
                || std::fs::read_to_string(workspace.world.home.join(&file)).unwrap_or_default();
            until_true("it has started", || pid().ends_with('\n'));
            let kill = format!("kill {}", pid().trim());
            let note = server.meets_wall(&kill);
            // Here each server has a user namespace of its own, and its note names no session.
            if is_job || workspace.system == System::NoUserNamespaces {
                following(&server, &kill, &note);
            } else {
                other.close();
                let id = note.split("session_id ").nth(1).unwrap().split(' ').next();
                server
                    .answered("kill_session", json!({ "session_id": id }), "once")
                    .1
                    .unwrap();
            }
            let process = std::path::Path::new("/proc").join(pid().trim());
            until_true("it has ended", || !process.exists());
        }
    });
}

#[test]
fn the_persons_shared_memory_is_changed_outside_the_walls() {
    on_system(System::NoUserNamespaces, |workspace| {
        let file = tempfile::Builder::new().make_in("/dev/shm", |path| {
            Ok(workspace.as_person(&format!("echo mine >{}", path.display())))
        });
        let file = file.unwrap();
        gets_past(
            &workspace.server(),
            &format!("rm {}", file.path().display()),
            "did not make",
        );
        assert!(!file.path().exists());
    });
}

#[test]
fn a_host_that_the_person_refused_is_reached_when_they_allow_it() {
    needs!("curl");
    crate::support::internet::in_own_network(|internet| {
        internet.web_server(80);
        on_system(System::ThisKernel, |workspace| {
            workspace
                .world
                .write("src/app/fetch", "curl -fsS http://packages.test/hello");
            let server = workspace.server();
            let fetch = |answer| {
                server
                    .answered("exec_once", inside("sh fetch"), answer)
                    .1
                    .unwrap()
            };
            assert_contains!(fetch("deny")["note"], "allow it if they are asked");
            assert_has!(fetch("once"), "stdout": "hello\n");
        });
    });
}

#[test]
fn a_worktree_of_the_persons_is_removed_once_it_is_named() {
    on_each_system(|workspace| {
        workspace.as_person("git worktree add -q ../near");
        let (server, remove) = (workspace.server(), "git worktree remove --force ../near");
        assert_contains!(server.meets_wall(remove), "src/near", "`write_paths");
        following(&server, remove, r#"`write_paths: ["~/src/near"]`"#);
        assert_eq!(
            workspace.as_person("ls ..; git worktree list | wc -l"),
            "app\n1\n"
        );
    });
}

#[test]
fn a_git_setting_that_was_refused_is_passed_for_one_call_or_allowed() {
    on_each_system(|workspace| {
        let (server, set) = (workspace.server(), "git config core.pager cat");
        let answered = |answer| server.answered("exec_once", inside(set), answer).1.unwrap();
        assert_contains!(
            answered("deny")["note"],
            "`git -c`",
            "have the person allow that"
        );
        assert_eq!(
            server.works("git -c core.pager=cat config core.pager"),
            "cat\n"
        );
        assert_has!(answered("once"), "exit_code": 0);
        assert_eq!(workspace.as_person("git config core.pager"), "cat\n");
    });
}

#[test]
fn a_file_too_large_for_undo_is_removed_unasked_once_the_limit_is_raised() {
    on_system(System::ThisKernel, |workspace| {
        workspace.configure("MAX_UNDO_MIB: 2");
        workspace.as_person("head -c 3000000 /dev/urandom >large");
        let refused = workspace
            .server()
            .answered("exec_once", inside("rm large"), "deny");
        assert_contains!(refused.1.unwrap()["note"], "raise MAX_UNDO_MIB");
        workspace.configure("MAX_UNDO_MIB: 16");
        workspace.server().works("rm large");
    });
}

#[test]
fn a_file_that_found_the_undo_store_full_is_removed_unasked_after_a_prune() {
    on_system(System::ThisKernel, |workspace| {
        workspace.configure("MAX_UNDO_MIB: 4");
        workspace.as_person("head -c 3000000 /dev/urandom >one; cp one two");
        let server = workspace.server();
        server.works("rm one");
        let refused = server.answered("exec_once", inside("rm two"), "deny");
        assert_contains!(refused.1.unwrap()["note"], "`mcp-wezterm prune --all`");
        workspace.cli(&["prune", "--all"]);
        server.works("rm two");
    });
}
