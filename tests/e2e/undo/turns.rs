//! Two agents work on the same paths at once, each with a keeper of its own.

use super::*;

/// Two agents do `work` after `setup`, and can meet at the pipes `there` and `back`. All of it is then taken back.
fn take_back_both(case: &str, setup: &str, work: impl FnOnce(&Workspace, &[Server; 2])) {
    on_this_kernel(|workspace| {
        workspace.as_person(&format!("mkfifo there back; {setup}"));
        let before = workspace.picture();
        work(workspace, &[workspace.server(), workspace.server()]);
        workspace.cli(&["undo", "--since", "1h"]);
        assert_eq!(workspace.picture(), before, "{case}");
    });
}

/// Two agents run their Python statement for each `i`, and meet before each.
fn race(setup: &str, statements: [&str; 2]) {
    take_back_both(&format!("{statements:?}"), setup, |_, servers| {
        let pipes = [
            "out, inp = open('there', 'wb', 0), open('back', 'rb', 0)",
            "inp, out = open('there', 'rb', 0), open('back', 'wb', 0)",
        ];
        let calls = [0, 1].map(|n| {
            let program = format!(
                "import os\n{}\nfor i in range(1, 101):\n out.write(b'.'); inp.read(1)\n try: {}\n except FileNotFoundError: pass",
                pipes[n], statements[n]
            );
            servers[n].begin("exec_once", inside(&format!("python3 -c \"{program}\"")))
        });
        for (server, call) in servers.iter().zip(calls) {
            assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
        }
    });
}

#[test]
fn two_agents_that_change_the_same_files_at_once_are_both_taken_back() {
    needs!("python3");
    race(
        "mkdir a b; for i in $(seq 100); do echo mine-$i >a/$i; done",
        [
            "os.rename(f'a/{i}', f'b/{i}')",
            "open(f'b/{i}', 'w').write('new')",
        ],
    );
}

#[test]
fn work_in_a_folder_that_another_agent_renames_at_that_moment_is_taken_back() {
    needs!("python3");
    for work in [
        "[os.mkdir(f'a{i}/deep/{n}') for n in range(20)]",
        "[open(f'a{i}/{n}', 'w').write('new') for n in range(20)]",
        "any(iter(lambda: not os.path.exists(f'a{i}'), None)); os.remove(f'b{i}/deep/file')",
    ] {
        race(
            "mkdir -p a{1..100}/deep; for i in {1..100}; do echo mine-$i >a$i/deep/file; done",
            ["os.rename(f'a{i}', f'b{i}')", work],
        );
    }
}

#[test]
fn a_file_that_another_agent_touches_while_it_is_open_is_shown_and_taken_back() {
    for (file, other) in [
        ("src/new", "mv src lib"),
        ("src/main.c", "mv src lib"),
        ("log", "mv log log.1; echo second >log"),
        ("log", "echo second >saved; mv saved log"),
        ("notes", "rm notes"),
        ("notes", "sed -i s/one/other/ notes"),
        ("notes", "cp notes copy; : >notes"),
        ("notes", "mv notes old; gzip -n old"),
        ("notes", "exec 4>>notes; echo other >&4"),
    ] {
        take_back_both(other, "cp -a . ../copy", |workspace, servers| {
            let first = format!(
                "exec 3>>{file}; echo one >&3; echo >there; read line <back; echo two >&3; exec 3>&-; echo >there"
            );
            let call = servers[0].begin("exec_once", inside(&first));
            servers[1].changes(&format!(
                "read line <there; {other}; echo >back; read line <there; [ ! -e /dev/fd/4 ] || echo last >&4"
            ));
            assert_has!(servers[0].outcome(call).unwrap()["changes"], "paths": [file]);
            let patch = workspace.cli(&["diff", "--since", "1h"]);
            workspace.world.write("src/patch", &patch);
            workspace.as_person("git -C ../copy apply ../patch && diff -r --no-dereference -x .git -x there -x back . ../copy >&2");
        });
    }
}

#[test]
fn a_log_that_is_opened_anew_after_another_agent_has_rotated_it_is_taken_back() {
    take_back_both("a log", "", |_, servers| {
        let first = "exec 3>>notes; echo one >&3; echo >there; read line <back; exec 3>>notes; echo two >&3";
        let call = servers[0].begin("exec_once", inside(first));
        servers[1].changes("read line <there; mv notes notes.1; echo >back");
        servers[0].outcome(call).unwrap();
    });
}

#[test]
fn a_folder_can_be_renamed_while_other_agents_never_stop_writing_in_it() {
    on_this_kernel(|workspace| {
        let servers = [(); 3].map(|()| workspace.server());
        let calls = [0, 1].map(|n| {
            let command = format!(
                "cd src; exec 3>>{n}; echo >../begun{n}; until [ -e ../lib ]; do exec 3>>{n}.$((i++ % 8)) 4>>{n}; done"
            );
            let call = servers[n].begin("exec_once", inside(&command));
            until_true("it has begun", || workspace.world.has(&format!("src/app/begun{n}")));
            call
        });
        assert_has!(servers[2].inside("mv src lib || { mkdir lib; false; }"), "exit_code": 0);
        for (server, call) in servers.iter().zip(calls) {
            assert_has!(server.outcome(call).unwrap(), "exit_code": 0);
        }
    });
}

#[test]
fn a_program_that_opens_a_file_all_the_time_lets_another_agent_have_its_turn() {
    on_this_kernel(|workspace| {
        let servers = [workspace.server(), workspace.server()];
        let command = "exec 3>>notes; echo >begun; until [ -e go ]; do : >>notes; done";
        let call = servers[0].begin("exec_once", inside(command));
        until_true("it has begun", || workspace.world.has("src/app/begun"));
        let other = servers[1].inside("echo other >>notes; code=$?; touch go; exit $code");
        assert_has!(other, "exit_code": 0);
        servers[0].outcome(call).unwrap();
    });
}

/// Plays a keeper that is stuck with all paths of the project, until it is dropped.
struct StuckKeeper(std::fs::File);

impl StuckKeeper {
    /// The project has to have a change.
    fn new(workspace: &Workspace) -> Self {
        let project = store(workspace).read_dir().unwrap().flatten();
        let mut claims = project.map(|it| it.path().join("claims"));
        let file = claims.find_map(|it| std::fs::File::options().write(true).open(it).ok());
        let this = Self(file.unwrap());
        // All bytes but those that show who is there, and who waits.
        this.control(libc::F_OFD_SETLK, 2, 0);
        this
    }

    fn is_waited_for(&self) -> bool {
        self.control(libc::F_OFD_GETLK, 1, 1) != libc::F_UNLCK
    }

    fn control(&self, request: i32, start: i64, length: i64) -> i32 {
        let mut lock = libc::flock {
            l_type: libc::F_WRLCK as _,
            l_whence: libc::SEEK_SET as _,
            l_start: start,
            l_len: length,
            l_pid: 0,
        };
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&self.0);
        // SAFETY: both requests touch only `lock`.
        let code = unsafe { libc::fcntl(descriptor, request, &raw mut lock) };
        assert_eq!(code, 0);
        lock.l_type.into()
    }
}

#[test]
fn a_call_fails_if_another_command_never_lets_go_of_its_path() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        server.changes("rm run");
        let stuck = StuckKeeper::new(workspace);
        assert_contains!(server.meets_wall("echo new >notes"), "still saving");
        assert_eq!(workspace.as_person("cat notes"), "draft\n");
        drop(stuck);
        server.changes("echo new >notes");
    });
}

#[test]
fn a_path_that_has_changed_while_a_call_waited_is_looked_up_again() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        server.changes("rm run");
        let stuck = StuckKeeper::new(workspace);
        let call = server.begin("exec_once", inside("echo new >link"));
        until_true("it waits", || stuck.is_waited_for());
        workspace.as_person("ln -sfn notes link");
        let before = workspace.picture();
        drop(stuck);
        let changes = server.outcome(call).unwrap()["changes"].clone();
        assert_has!(changes, "paths": ["notes"]);
        workspace.cli(&["undo", text(&changes["id"])]);
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn a_lock_that_two_agents_take_in_turn_is_no_change() {
    needs!("python3");
    on_this_kernel(|workspace| {
        workspace.world.set("MCP_WEZTERM_TEST_SLOW_LOOKUP", "1");
        let servers = [workspace.server(), workspace.server()];
        for take in [
            "open('lock', 'x').close()",
            "os.symlink('owner', 'lock')",
            "os.link('README', 'lock')",
        ] {
            let program = format!(
                "import os\nfor _ in range(1500):\n try: {take}\n except FileExistsError: continue\n os.remove('lock')"
            );
            let command = inside(&format!("python3 -c \"{program}\""));
            let calls = servers
                .each_ref()
                .map(|it| it.begin("exec_once", command.clone()));
            for (server, call) in servers.iter().zip(calls) {
                let result = server.outcome(call).unwrap();
                assert_has!(result, "exit_code": 0);
                assert_eq!(result.get("changes"), None, "{take}");
            }
        }
    });
}

#[test]
fn an_output_that_two_builds_write_at_once_is_taken_back_with_both() {
    take_back_both("an output", "", |_, servers| {
        let first = "exec 3>main.o; echo one >&3; echo >there; read line <back; echo end >&3";
        let call = servers[0].begin("exec_once", inside(first));
        servers[1].changes("read line <there; echo second >main.o; echo >back");
        servers[0].outcome(call).unwrap();
    });
}
