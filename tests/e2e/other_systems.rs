//! Containers, WSL2 and old kernels: a workspace works, or says why not and what to do.

use std::process::Command;

use crate::support::internet::{PUBLIC, in_own_network};
use crate::support::workspace::{System, Workspace, inside, on_system};
use crate::support::*;

/// The product under a seccomp filter that plays `system`.
fn filtered(workspace: &Workspace, system: &str) -> Command {
    let mut command = workspace.command("python3");
    let launcher = include_str!("../data/guard/filtered.py");
    command
        .args(["-c", launcher, system])
        .arg(&workspace.world.binary);
    command
}

fn serve(workspace: &Workspace, mut product: Command) -> Server {
    workspace.cli(&["trust", "."]);
    Server::spawn(&mut product).initialized(json!({ "elicitation": {} }))
}

fn read_only(server: &Server, command: &str) -> Value {
    server.call(
        "exec_once",
        json!({ "command": command, "profile": "read_only" }),
    )
}

/// Asserts that the error and `doctor` both say all of `advice`, and that `read_only` runs.
fn explains(workspace: &Workspace, product: impl Fn() -> Command, advice: [&str; 2]) -> Server {
    let server = serve(workspace, product());
    let error = server
        .outcome(server.begin("exec_once", inside("true")))
        .unwrap_err();
    let doctor = workspace.world.run(product().arg("doctor"));
    assert_eq!(doctor.code, 1, "{}", doctor.stdout);
    for said in [error, doctor.stdout] {
        assert_contains!(said, advice[0], advice[1]);
    }
    assert_has!(read_only(&server, "cat README"), "exit_code": 0, "confined": true);
    server
}

#[test]
fn a_workspace_works_under_dockers_seccomp_profile() {
    needs!("python3", "node", "curl");
    in_own_network(|internet| {
        let web = internet.web_server(80);
        on_system(System::ThisKernel, |workspace| {
            workspace
                .world
                .write("src/app/twin.py", include_str!("../data/guard/twin.py"));
            let server = serve(workspace, filtered(workspace, "docker"));
            server.works("mkdir -p d/e && cp -a README d/e && git add d && git commit -qm d && git mv d f && rm -r f");
            assert_has!(read_only(&server, "cat README"), "exit_code": 0, "confined": true);
            server.meets_wall("echo x >> .git/config");
            server.meets_wall("chmod 600 ~/notes.txt");
            let node = "const s = require('http').createServer((_, r) => r.end('served')).listen(0, () => \
                fetch('http://127.0.0.1:' + s.address().port).then(r => r.text()).then(t => { console.log(t); process.exit() }))";
            assert_eq!(
                server.works(&format!("node -e \"{node}\"")).trim(),
                "served"
            );

            let fetch = inside(&format!("curl -sS http://{PUBLIC}/hello"));
            for (answer, requests) in [("deny", 0), ("once", 1)] {
                let call = server.begin("exec_once", fetch.clone());
                server.answer(&server.question(), answer);
                server.outcome(call).unwrap();
                assert_eq!(web.requests().len(), requests);
            }

            let outside = workspace.as_person("python3 twin.py");
            let result = server.inside("timeout 45 python3 twin.py; false");
            assert_eq!(
                text(&result["stdout"]).lines().count(),
                outside.lines().count(),
                "{result}"
            );
            for (kernel, guard) in outside.lines().zip(text(&result["stdout"]).lines()) {
                let may_fail = ["with threads", "SOCK_SEQPACKET", "SOCK_DGRAM"]
                    .iter()
                    .any(|it| guard.contains(it));
                assert!(
                    kernel == guard || (may_fail && guard.ends_with("EPERM")),
                    "{kernel} / {guard}"
                );
            }
            let unchecked = "python3 -c \"import socket; pair = socket.socketpair(type=socket.SOCK_DGRAM); pair[0].sendmsg([b'x'])\"";
            assert_contains!(server.meets_wall(unchecked), "--cap-add SYS_PTRACE");
            let threaded = "python3 -c \"import socket, threading as t; pair = socket.socketpair(); \
                t.Thread(target=t.Event().wait, daemon=True).start(); pair[0].sendmsg([b'x'])\"";
            assert_contains!(server.meets_wall(threaded), "allows pidfd_getfd");
            let allowed = serve(workspace, filtered(workspace, "docker+ptrace"));
            allowed.works(unchecked);
            allowed.works(threaded);
            let doctor = workspace
                .world
                .run(filtered(workspace, "docker").arg("doctor"));
            assert_contains!(doctor.stdout, "a trial command ran", "--cap-add SYS_PTRACE");
        });
    });
}

/// Each program has threads. Only those that also pass a descriptor on need `sendmsg`.
#[test]
fn programs_with_threads_work_under_docker_or_once_the_note_is_followed() {
    needs!("python3", "node", "chromium");
    let pool = "import multiprocessing, sys, threading
if __name__ == '__main__':
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool: print(*pool.map(abs, [-42]))";
    let workers = "const cluster = require('cluster'), net = require('net');
        if (cluster.isWorker) process.on('message', (n, socket) => process.send(n + 1));
        else {
            const worker = cluster.fork().on('message', n => { console.log(n); worker.kill(); process.exit() });
            const send = handle => worker.send(41, handle);
            worker.on('online', () => process.argv[2] ? net.createServer().listen(0, function () { send(this) }) : send());
        }";
    in_own_network(|_| {
        on_system(System::ThisKernel, |workspace| {
            workspace.world.set("PATH", "/usr/bin:/bin");
            workspace.configure(&format!("MAX_WAIT_S: {}", TIME_LIMIT.as_secs()));
            workspace.world.write("src/app/pool.py", pool);
            workspace.world.write("src/app/workers.js", workers);
            let docker = serve(workspace, filtered(workspace, "docker"));
            for command in [
                "python3 pool.py fork",
                "python3 pool.py spawn",
                "node workers.js",
            ] {
                assert_eq!(docker.works(command), "42\n");
            }
            let allowed = serve(workspace, filtered(workspace, "docker+ptrace"));
            // Node passes over the refusal, and would wait for ever.
            assert_eq!(allowed.works("node workers.js socket"), "42\n");
            for command in [
                "python3 pool.py forkserver",
                "chromium --headless --no-sandbox --user-data-dir=$(mktemp -d) --dump-dom 'data:text/html,42' 2>/dev/null | grep -o 42",
            ] {
                assert_contains!(docker.meets_wall(command), "--cap-add SYS_PTRACE");
                assert_eq!(allowed.works(command), "42\n");
            }
        });
    });
}

#[test]
fn where_the_listener_is_taken_only_read_only_runs_and_it_has_no_network() {
    needs!("python3", "curl");
    in_own_network(|internet| {
        let web = internet.web_server(80);
        on_system(System::ThisKernel, |workspace| {
            let product = || filtered(workspace, "listener");
            let server = explains(
                workspace,
                product,
                ["only one such listener", "networkingMode=nat"],
            );
            let result = read_only(&server, "curl -sS http://127.0.0.1/hello");
            assert_contains!(result["note"], "refuses every connection");
            assert!(web.requests().is_empty());
        });
    });
}

#[test]
fn before_linux_5_19_only_read_only_runs() {
    on_system(System::LandlockAbi3, |workspace| {
        workspace.world.set("MCP_WEZTERM_TEST_LANDLOCK_ABI", "1");
        explains(
            workspace,
            || workspace.product(),
            ["Linux 5.19", "newer kernel"],
        );
    });
}

#[test]
fn doctor_runs_a_confined_command_and_leaves_nothing_behind() {
    crate::support::workspace::on_each_system(|workspace| {
        let report = workspace
            .world
            .run(workspace.product().arg("doctor"))
            .stdout;
        assert_contains!(report, "a trial command ran under `workspace`");
        assert_eq!(
            workspace.as_person("find $TMPDIR -name '*trial*' -o -path '*/projects/*'"),
            ""
        );
    });
}
