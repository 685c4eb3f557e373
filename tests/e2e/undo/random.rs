//! Seeded random calls through the real guard, by one process and by several at once.

use super::*;

/// Each of the processes makes a few calls around each file, and many of those fail.
const PROGRAM: &str = r#"
import glob, os, random, sys

seed, count = map(int, sys.argv[1:])
files, pipes, me = sorted(glob.glob("q?/*")), [os.pipe() for _ in range(count)], 0
for number in range(1, count):
    if os.fork() == 0:
        me = number
        break
random.seed(seed * count + me)

def write(path, mode):
    with open(path, mode) as out:
        out.write(random.choice(["new", "\0new"]))

for file in files:
    for _, other in pipes:
        os.write(other, b".")
    for _ in pipes:
        os.read(pipes[me][0], 1)
    for _ in range(random.randint(2, 16) // count + 1):
        a, b = random.sample([file, file + ".b", file + ".c", file + ".b/x"], 2)
        call, *arguments = random.choice([
            (write, a, "w"), (write, a, "a"), (os.truncate, a, 1), (os.remove, a), (os.rename, a, b),
            (os.rename, a, b), (os.link, a, b), (os.symlink, "../" + b, a), (os.mkdir, a), (os.rmdir, a),
            (os.chmod, a, 0o700), (os.utime, a),
        ])
        try:
            call(*arguments)
        except OSError:
            pass
"#;

fn take_back_random_calls(processes: usize) {
    on_each_system(|workspace| {
        workspace.as_person(FOLDERS);
        std::fs::write(workspace.project.join("calls.py"), PROGRAM).unwrap();
        let server = workspace.server();
        for seed in 0..2 {
            let command = format!("python3 calls.py {seed} {processes} | cat");
            round_trip(workspace, &server, &command);
        }
    });
}

#[test]
fn random_calls_are_taken_back() {
    needs!("python3");
    take_back_random_calls(1);
}

#[test]
fn random_calls_of_several_processes_are_taken_back() {
    needs!("python3");
    take_back_random_calls(4);
}
