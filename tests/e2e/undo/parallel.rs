//! Several programs change the same files at once. Each case repeats its race often enough to meet it.

use super::*;

#[test]
fn files_that_several_processes_write_are_taken_back() {
    on_each_system(|workspace| {
        workspace.as_person(FOLDERS);
        let server = workspace.server();
        round_trip(
            workspace,
            &server,
            "seq 200 | xargs -P4 -n1 sh -c 'echo $0 >>log'",
        );
        for write in [
            "echo $w >>$file",
            "echo $w >$file.new",
            "echo $w >t$w; mv t$w $file",
            "rm -f $file; echo $w >$file",
        ] {
            let command = format!(
                "files=$(echo q[1-3]/*); for w in 1 2 3 4; do (for file in $files; do {write}; done) & done; wait"
            );
            round_trip(workspace, &server, &command);
        }
    });
}

/// Four processes run `body` for each of the files, and meet at a barrier before each.
fn in_step(body: &str) -> String {
    format!(
        "python3 -c \"
import glob, os
files, pipes = sorted(glob.glob('q?/*')), [os.pipe() for _ in range(4)]
me = 2 * (os.fork() == 0) + (os.fork() == 0)
def attempt(call, *arguments):
    try: call(*arguments)
    except OSError: pass
def write(path):
    with open(path, 'w') as out: out.write('new')
for file in files:
    for _, other in pipes: os.write(other, b'.')
    for _ in pipes: os.read(pipes[me][0], 1)
    {body}
\" | cat"
    )
}

#[test]
fn a_name_that_another_process_removes_during_the_check_is_looked_up_again() {
    needs!("python3");
    on_this_kernel(|workspace| {
        workspace.as_person(FOLDERS);
        workspace.world.set("MCP_WEZTERM_TEST_SLOW_LOOKUP", "1");
        let server = workspace.server();
        for body in [
            "for _ in range(4): attempt(os.remove, file); write(file)",
            "attempt(os.remove, file); attempt(os.mkdir, file); attempt(write, file + '/in'); attempt(os.remove, file + '/in'); attempt(os.rmdir, file)",
            "attempt(os.symlink, '../target', file + '.link'); attempt(write, file + '.link'); attempt(os.remove, file + '.link')",
        ] {
            round_trip(workspace, &server, &in_step(body));
        }
    });
}

#[test]
fn a_folder_that_is_renamed_while_a_process_writes_in_it_is_taken_back() {
    on_each_system(|workspace| {
        workspace.as_person(FOLDERS);
        let server = workspace.server();
        for file in ["$i", "new$i"] {
            let command = format!(
                "for d in $(seq 8); do (cd q$d; echo; for i in $(seq 60); do echo new >{file}; done) | (read; mv q$d z$d); done"
            );
            round_trip(workspace, &server, &command);
        }
    });
}

#[test]
fn nothing_is_lost_when_the_person_renames_the_folder_that_a_command_writes_in() {
    needs!("python3");
    on_this_kernel(|workspace| {
        workspace.as_person("mkdir q; for i in $(seq 300); do echo mine-$i. >q/$i; done");
        let server = workspace.server();
        let command = "cd q; echo >../begun; until [ -e ../go ]; do sleep 0.02; done; for i in $(seq 300); do echo new >$i; done; echo >../ended";
        let call = server.begin("exec_once", inside(command));
        until_true("it has begun", || workspace.world.has("src/app/begun"));
        workspace.as_person(
            r#"python3 -c "
import os, time
open('go', 'w').close()
while not os.path.exists('ended'):
    for names in ('qz', 'zq'):
        os.rename(*names)
        time.sleep(0.0002)""#,
        );
        server.outcome(call).unwrap();
        assert_contains!(workspace.as_person("cat q/*"), "new");
        let texts = format!(
            r"grep -raho 'mine-[0-9]*\.' q {} | sort -u | wc -l",
            store(workspace).display()
        );
        assert_eq!(workspace.as_person(&texts), "300\n");
    });
}

#[test]
fn a_write_in_a_folder_that_the_person_renames_meanwhile_is_a_conflict() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        let command =
            "exec 3>src/main.c; echo >begun; until [ -e go ]; do sleep 0.02; done; echo new >&3";
        let call = server.begin("exec_once", inside(command));
        until_true("it has begun", || workspace.world.has("src/app/begun"));
        workspace.as_person("mv src lib; touch go");
        let result = server.outcome(call).unwrap();
        assert_has!(result["changes"], "deleted": 0);
        let id = text(&result["changes"]["id"]);
        assert_contains!(workspace.cli_error(&["undo", id]), "src/main.c");
        workspace.as_person("test ! -e src; mv lib src");
        workspace.cli(&["undo", id]);
        assert_contains!(workspace.as_person("cat src/main.c"), "a day of work");
    });
}

#[test]
fn an_output_that_has_been_built_again_with_the_same_bytes_is_taken_back() {
    on_this_kernel(|workspace| {
        let (before, server) = (workspace.picture(), workspace.server());
        let id = server.changes("echo one >main.o");
        workspace.as_person("rm main.o; echo one >main.o; touch -d 2001-01-01 main.o");
        workspace.cli(&["undo", &id]);
        assert_eq!(workspace.picture(), before);
    });
}

#[test]
fn an_output_that_the_person_has_edited_between_two_builds_stays() {
    on_this_kernel(|workspace| {
        let server = workspace.server();
        server.changes("echo one >main.o");
        workspace.as_person("echo by hand >main.o");
        server.changes("echo second >main.o");
        workspace.cli(&["undo", "--since", "1h"]);
        assert_eq!(workspace.as_person("cat main.o"), "by hand\n");
    });
}

#[test]
fn a_file_that_the_person_saves_over_one_that_a_command_has_open_stays() {
    for others in [1, 50] {
        on_this_kernel(|workspace| {
            let server = workspace.server();
            let command = format!(
                "for i in $(seq {others}); do exec {{fd}}>log$i; done; exec 3>notes; echo >begun; until [ -e go ]; do sleep 0.02; done"
            );
            let call = server.begin("exec_once", inside(&command));
            until_true("it has begun", || workspace.world.has("src/app/begun"));
            workspace.as_person("echo mine >saved; mv saved notes; touch go");
            let id = server.outcome(call).unwrap()["changes"]["id"].clone();
            assert_contains!(workspace.cli_error(&["undo", text(&id)]), "notes");
            assert_eq!(workspace.as_person("cat notes"), "mine\n");
        });
    }
}

#[test]
fn a_call_that_fails_until_the_person_changes_its_path_is_recorded_when_it_succeeds() {
    needs!("python3");
    for (call, persons_call, count) in [
        ("os.mkdir(f'b/{i}')", "os.remove(f'b/{i}')", "created"),
        (
            "os.remove(f'a/{i}')",
            "os.rename(f'b/{i}', f'a/{i}')",
            "deleted",
        ),
    ] {
        on_this_kernel(|workspace| {
            workspace
                .as_person("mkfifo next; mkdir a b; for i in {1..500}; do echo mine >b/$i; done");
            workspace.world.set("MCP_WEZTERM_TEST_SLOW_LOOKUP", "1");
            let program = |mode: &str, body: String| {
                format!(
                    "python3 -c \"import os\npipe = open('next', '{mode}', 0)\nfor i in range(1, 501):\n{body}\""
                )
            };
            let tries = format!(
                " told = 0\n while True:\n  try: {call}; break\n  except OSError: told = told or pipe.write(b'.')"
            );
            let server = workspace.server();
            let running = server.begin("exec_once", inside(&program("wb", tries)));
            // Without a pause, the change would always come between two tries.
            let changes = format!(" pipe.read(1); sum(range(i * 100)); {persons_call}");
            workspace.as_person(&program("rb", changes));
            let result = server.outcome(running).unwrap();
            assert_eq!(result["changes"][count], 500, "{call}");
        });
    }
}
