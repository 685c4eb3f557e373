//! A program in a workspace gets what the kernel would give it, and is told where it does not.

use std::fs;

use rustix::process::Signal;

use crate::support::internet::{PUBLIC, in_own_network};
use crate::support::workspace::{System, inside, on_each_system, on_system};
use crate::support::*;
use crate::talking_back::is_sleeping;

#[test]
fn socket_and_file_calls_come_to_the_same_inside_and_outside() {
    needs!("python3");
    in_own_network(|_| {
        on_each_system(|workspace| {
            let program = include_str!("../data/guard/twin.py");
            workspace.world.write("src/app/twin.py", program);
            let outside = workspace.as_person("python3 twin.py");
            assert_contains!(outside, "restarts False EINTR", "restarts True connected");
            let inside = workspace.server().works("timeout 45 python3 twin.py");
            let pairs = outside.lines().zip(inside.lines());
            let differences: Vec<_> = pairs.filter(|(one, other)| one != other).collect();
            assert_eq!(differences, []);
            assert_eq!(inside.lines().count(), outside.lines().count());
        });
    });
}

#[test]
fn the_keeper_sends_for_a_process_whose_socket_another_could_swap() {
    needs!("gcc");
    on_each_system(|workspace| {
        let program = include_str!("../data/guard/shared_table.c");
        workspace.world.write("src/app/a.c", program);
        let said = workspace.server().works("gcc a.c && ./a.out");
        assert_eq!(said.trim(), "caller\nkeeper\nno clone3");
    });
}

#[test]
fn headless_chromium_draws_a_page() {
    needs!("chromium");
    in_own_network(|_| {
        on_each_system(|workspace| {
            let page = "<body><script>document.body.append(6 * 7, ' drawn')</script>";
            workspace.world.write("src/app/page.html", page);
            let result = workspace.server().inside(
                "timeout -s KILL 45 chromium --headless --no-sandbox --user-data-dir=$TMPDIR/profile \
                --screenshot=page.png --dump-dom file://$PWD/page.html",
            );
            assert!(text(&result["stdout"]).contains("42 drawn"), "{result}");
            // Under Yama, Chromium ends if its handler of crashes has no folder.
            assert!(
                !text(&result["stderr"]).contains("--database is required"),
                "{result}"
            );
            assert!(
                fs::read(workspace.project.join("page.png"))
                    .unwrap()
                    .starts_with(b"\x89PNG")
            );
        });
    });
}

fn threads(process: u32) -> usize {
    fs::read_dir(format!("/proc/{process}/task"))
        .unwrap()
        .count()
}

#[test]
fn callers_that_are_killed_while_they_connect_leave_no_thread_behind() {
    needs!("python3");
    let program = "import os, signal, socket
server = socket.socket(socket.AF_UNIX); server.bind('full'); server.listen(0)
socket.socket(socket.AF_UNIX).connect('full')
children = [os.fork() or socket.socket(socket.AF_UNIX).connect('full') for _ in range(20)]
input('forked')
for child in children: os.kill(child, signal.SIGKILL)
input('killed')";
    on_each_system(|workspace| {
        workspace.world.write("src/app/full.py", program);
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        let keeper = workspace.world.keeper_of(&session.id);
        let before = threads(keeper);
        session.run_until("python3 full.py", "forked");
        until_true("all are blocked", || threads(keeper) >= before + 20);
        session.send("\n");
        until_true("the threads have ended", || threads(keeper) <= before);
    });
}

#[test]
fn an_alarm_interrupts_a_connection_that_waits_for_the_person() {
    needs!("python3");
    in_own_network(|internet| {
        let web = internet.web_server(80);
        on_each_system(|workspace| {
            let server = workspace.server();
            let program = format!(
                "import os, signal, socket, sys; signal.signal(signal.SIGALRM, lambda *_: sys.exit(7)); \
                open('pid', 'w').write(str(os.getpid())); socket.socket().connect(('{PUBLIC}', 80))"
            );
            let call = server.begin("exec_once", inside(&format!("python3 -c \"{program}\"")));
            server.question();
            signal(
                workspace.world.read("src/app/pid").parse().unwrap(),
                Signal::ALARM,
            );
            assert_has!(server.outcome(call).unwrap(), "exit_code": 7);
        });
        assert!(web.requests().is_empty());
    });
}

#[test]
fn a_command_that_fails_of_an_interrupted_call_is_told_why() {
    needs!("python3");
    let program = "import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, RESTARTS == 0)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
try:
    for _ in range(3000 if RESTARTS else 300000): os.mkdir(f'd{RESTARTS}'); os.rmdir(f'd{RESTARTS}')
finally: signal.setitimer(signal.ITIMER_REAL, 0)";
    on_system(System::ThisKernel, |workspace| {
        let server = workspace.server();
        let command =
            |restarts| format!("python3 -c \"{}\"", program.replace("RESTARTS", restarts));
        assert_contains!(server.meets_wall(&command("0")), "SA_RESTART");
        server.works(&command("1"));
    });
}

#[test]
fn a_session_whose_project_was_cloned_anew_is_told_to_start_another() {
    on_each_system(|workspace| {
        let server = workspace.server();
        let session = server.start(json!({ "profile": "workspace" }));
        workspace.as_person("cd .. && git clone -q app new && rm -rf app && mv new app");
        let command = format!("cd {} && touch made", workspace.project.display());
        assert_contains!(
            session.run(&command)["note"],
            "has been replaced",
            "start_session"
        );
        let session = server.start(json!({ "profile": "workspace", "cwd": workspace.project }));
        assert_has!(session.run(&command), "exit_code": 0);
    });
}

#[test]
fn kill_all_ends_the_daemon_of_a_job_whose_keeper_was_killed() {
    let world = World::new();
    let server = world.server();
    let result = server.exec("setsid sleep 987 >/dev/null 2>&1 & echo $! $PPID");
    let pids = text(&result["stdout"]).split_whitespace();
    let pids: Vec<u32> = pids.map(|pid| pid.parse().unwrap()).collect();
    let (daemon, keeper) = (pids[0], pids[1]);
    until_true("the daemon sleeps", || is_sleeping(&world, 987));
    server.close();
    signal(keeper, Signal::KILL);
    until_true("the keeper is gone", || !is_alive(keeper));
    assert!(is_alive(daemon));
    assert_contains!(world.cli(&["kill", "--all"]).stdout, "ended");
    until_true("the daemon is gone", || !is_alive(daemon));
    assert_eq!(world.cli(&["kill", "--all"]).stdout, "");
}

/// The kernel's count is played by a file, since a real shortage would hit other processes.
#[test]
fn a_job_that_was_killed_for_memory_says_so() {
    in_namespaces(&[], || {
        let world = World::new();
        let counts = world.write("vmstat", "pgfault 9\noom_kill 3\n");
        let mut mount = world.command("mount");
        assert_eq!(
            world
                .run(mount.arg("--bind").arg(&counts).arg("/proc/vmstat"))
                .code,
            0
        );
        let server = world.server();
        assert_eq!(server.exec("kill -9 $$").get("note"), None);
        let command = format!("echo waiting; {UNTIL_GO}; kill -9 $$");
        let call = server.begin("exec_once", json!({ "command": command }));
        until_true("the job prints", || {
            let logged = |job: &Value| {
                fs::read(
                    world
                        .folder_of(job["session_id"].as_str()?)
                        .join("stdout.log"),
                )
                .ok()
            };
            server
                .list()
                .iter()
                .filter_map(logged)
                .any(|log| String::from_utf8_lossy(&log).contains("waiting"))
        });
        world.write("vmstat", "pgfault 9\noom_kill 4\n");
        world.write("go", "");
        assert_contains!(
            server.outcome(call).unwrap()["note"],
            "killed it because memory ran out"
        );
    });
}
