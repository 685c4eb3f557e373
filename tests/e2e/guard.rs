//! The walls that the keeper holds by answering a workspace's system calls, each seen by its effect.

use std::fs;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::Path;
use std::process::Command;

use crate::support::workspace::{System, Workspace, inside, on_each_system};
use crate::support::*;

/// A server for a project that holds the test's scripts.
fn start(workspace: &Workspace) -> Server {
    let world = &workspace.world;
    world.write(
        "src/app/attempt.py",
        include_str!("../data/guard/attempt.py"),
    );
    world.write(
        "src/app/everyday.py",
        include_str!("../data/guard/everyday.py"),
    );
    trust(workspace, &workspace.project);
    workspace.untrusted_server()
}

fn trust(workspace: &Workspace, project: &Path) {
    let ran = workspace.world.run(
        workspace
            .command(&workspace.world.binary)
            .arg("trust")
            .arg(project),
    );
    assert_eq!(ran.code, 0, "{}", ran.stderr);
}

/// Asserts what each Python statement comes to, and returns the note.
#[track_caller]
fn attempt(server: &Server, cases: &[(&str, &str)]) -> String {
    let quoted: Vec<_> = cases
        .iter()
        .map(|(code, _)| format!("\"{code}\""))
        .collect();
    let result = server.inside(&format!("python3 attempt.py {}; false", quoted.join(" ")));
    let codes = cases.iter().map(|(code, _)| *code);
    let found: Vec<_> = codes.zip(text(&result["stdout"]).lines()).collect();
    assert_eq!(found, cases, "{result}");
    result["note"].as_str().unwrap_or_default().into()
}

#[test]
fn everyday_programs_work() {
    needs!("python3", "node", "gcc", "script");
    on_each_system(|workspace| {
        let server = start(workspace);
        let node = "const s = require('http').createServer((_, r) => r.end('served')).listen(0, () => \
            fetch('http://127.0.0.1:' + s.address().port).then(r => r.text()).then(t => { console.log(t); process.exit() }))";
        for (command, prints) in [
            ("python3 everyday.py", "all work"),
            (&format!("node -e \"{node}\""), "served"),
            (
                "echo 'int main(){}' > a.c && gcc a.c && ./a.out && echo built",
                "built",
            ),
            (
                "script -qec 'test -t 0 && echo terminal' /dev/null",
                "terminal",
            ),
            (
                "git add a.c && git commit -qm c && git gc -q && git log -1 --format=%s",
                "c",
            ),
            (
                "mkdir -p d/e .git/hooks && cp -a a.c d/e && tar c d | tar x -C $TMPDIR && rm -r d && echo copied > /dev/stdout",
                "copied",
            ),
            (
                "sleep 99 & kill $!; wait $!; echo $?; timeout 0.01 sleep 99; echo $?",
                "143\n124",
            ),
        ] {
            assert_eq!(server.works(command).trim(), prints);
        }
    });
}

#[test]
fn unix_sockets_outside_the_project_are_out_of_reach() {
    needs!("python3");
    on_each_system(|workspace| {
        let (home, project) = (&workspace.world.home, &workspace.project);
        let name = format!("outside{}", home.display());
        let listeners = [
            UnixListener::bind(home.join("src/stream")).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        let outside = UnixDatagram::bind(home.join("src/datagrams")).unwrap();
        let within = UnixDatagram::bind(project.join("datagrams")).unwrap();
        symlink(home.join("src/stream"), project.join("link")).unwrap();
        let server = start(workspace);
        // A project's own /tmp covers a home folder that lies there.
        let is_seen = server.inside("test -S ../stream")["exit_code"] == 0;
        assert!(is_seen || workspace.system != System::NoUserNamespaces);
        let refused = if is_seen { "EACCES" } else { "ENOENT" };
        let through_proc = format!(
            "unix().connect('/proc/{}/cwd/../stream')",
            server.process.pid()
        );
        let note = attempt(
            &server,
            &[
                (&format!("unix().connect(chr(0) + '{name}')"), "EACCES"),
                ("unix().connect('../stream')", refused),
                ("unix().connect('link')", refused),
                ("unix().connect('/proc/self/cwd/link')", refused),
                (&through_proc, "EACCES"),
                (
                    "unix(socket.SOCK_DGRAM).sendto(b'x', '../datagrams')",
                    refused,
                ),
                (
                    "unix(socket.SOCK_DGRAM).sendmsg([b'x'], [], 0, '../datagrams')",
                    refused,
                ),
                (
                    "send_many(unix(socket.SOCK_DGRAM), unix_address('../datagrams'), [b'x'])",
                    refused,
                ),
                (
                    "assert send_many(unix(socket.SOCK_DGRAM), unix_address('datagrams'), [b'one', b'1']) == [3, 1]",
                    "done",
                ),
            ],
        );
        assert_contains!(note, "unix socket @outside");
        for listener in listeners {
            listener.set_nonblocking(true).unwrap();
            assert!(listener.accept().is_err());
        }
        outside.set_nonblocking(true).unwrap();
        assert!(outside.recv(&mut [0; 9]).is_err());
        assert_eq!(within.recv(&mut [0; 9]).unwrap(), 3);
    });
}

#[test]
fn calls_that_the_guard_could_not_judge_fail() {
    needs!("python3");
    on_each_system(|workspace| {
        let raw = |number: i64, arguments| format!("checked(libc.syscall({number}, {arguments}))");
        attempt(
            &start(workspace),
            &[
                (
                    &raw(
                        libc::SYS_io_uring_setup,
                        "1, ctypes.create_string_buffer(120)",
                    ),
                    "ENOSYS",
                ),
                (&raw(libc::SYS_open_tree, "-100, b'.', 0"), "ENOSYS"),
                (&raw(libc::SYS_keyctl, "-1"), "ENOSYS"),
                (&raw(libc::SYS_seccomp, "1, 8, None"), "EBUSY"),
                ("fcntl.ioctl(os.openpty()[1], 0x5412, b'x')", "EPERM"),
                (
                    "socket.socket(socket.AF_PACKET, socket.SOCK_RAW)",
                    "EAFNOSUPPORT",
                ),
                (
                    "socket.socket(type=socket.SOCK_RAW, proto=17)",
                    "EPROTONOSUPPORT",
                ),
                (
                    "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15)",
                    "EPROTONOSUPPORT",
                ),
                (
                    "udp().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'lo')",
                    "EPERM",
                ),
            ],
        );
    });
}

/// Runs the calling test again in a network namespace of its own.
fn in_network_namespace(test: impl FnOnce()) {
    const INSIDE: &str = "MCP_WEZTERM_TEST_IN_NETWORK";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let user =
        (!rustix::process::getuid().is_root()).then_some(["--map-current-user", "--keep-caps"]);
    let ran = Command::new("timeout")
        .args([
            "--signal=KILL",
            &TIME_LIMIT.as_secs().to_string(),
            "unshare",
            "--net",
        ])
        .args(user.into_iter().flatten())
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&ran.stdout) + String::from_utf8_lossy(&ran.stderr);
    assert!(ran.status.success() && said.contains(" 1 passed"), "{said}");
}

/// Makes another machine, 192.0.2.2, and runs `act` on its network. This one is 192.0.2.1.
fn with_other_machine(act: impl FnOnce(&dyn Fn(&mut (dyn FnMut() + Send)))) {
    let other = Owned::spawn(Command::new("unshare").args(["--net", "sleep", "999"]));
    let (pid, ip) = (other.pid(), find("ip").unwrap().display().to_string());
    until_true("it has a network", || {
        fs::read_to_string(format!("/proc/{pid}/comm")).unwrap() == "sleep\n"
    });
    let script = format!(
        "{ip} link set lo up; {ip} link add here type veth peer name there netns {pid}
        {ip} addr add 192.0.2.1/24 dev here; {ip} link set here up
        nsenter -t {pid} -n sh -ec '{ip} addr add 192.0.2.2/24 dev there; {ip} link set there up'"
    );
    assert!(
        Command::new("sh")
            .args(["-ec", &script])
            .status()
            .unwrap()
            .success()
    );
    let network = fs::File::open(format!("/proc/{pid}/ns/net")).unwrap();
    act(&|work| {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                rustix::thread::move_into_link_name_space(std::os::fd::AsFd::as_fd(&network), None)
                    .unwrap();
                work();
            });
        });
    });
}

#[test]
fn no_packet_passes_between_a_workspace_and_another_machine() {
    needs!("python3", "unshare", "nsenter", "ip");
    in_network_namespace(|| {
        with_other_machine(|over_there| {
            let mut theirs = None;
            over_there(&mut || {
                theirs = Some((
                    TcpListener::bind("192.0.2.2:80").unwrap(),
                    UdpSocket::bind("192.0.2.2:80").unwrap(),
                ));
            });
            let (tcp, udp) = theirs.unwrap();
            on_each_system(|workspace| {
                drop(start(workspace));
                workspace.world.write(
                    ".config/mcp-wezterm/config.yaml",
                    "EXTENDS: built-in\nALLOWED_DOMAINS: [localhost]",
                );
                // Its client cannot ask.
                let server = Server::spawn(&mut workspace.product()).initialized(json!({}));
                let near = UdpSocket::bind("127.0.0.1:81").unwrap();
                near.set_read_timeout(Some(TIME_LIMIT / 9)).unwrap();
                let note = attempt(
                    &server,
                    &[
                        ("socket.socket().connect(('192.0.2.2', 80))", "EACCES"),
                        (
                            "socket.socket(socket.AF_INET6).connect(('::ffff:192.0.2.2', 80))",
                            "EACCES",
                        ),
                        (
                            "socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('192.0.2.2', 80))",
                            "ENOTSUP",
                        ),
                        ("udp().connect(('192.0.2.2', 80))", "EACCES"),
                        ("udp().sendto(b'x', ('192.0.2.2', 80))", "EACCES"),
                        ("udp().sendmsg([b'x'], [], 0, ('192.0.2.2', 80))", "EACCES"),
                        (
                            "send_many(udp(), bytes([0, 0, 0, 80, 192, 0, 2, 2]) + bytes(8), [b'x'])",
                            "EAFNOSUPPORT",
                        ),
                        (
                            "udp().sendmsg([b'near'], [(0, 8, struct.pack('i8x', socket.if_nametoindex('here')))], 0, ('127.0.0.1', 81))",
                            "done",
                        ),
                    ],
                );
                assert_contains!(note, "192.0.2.2:80");
                assert_eq!(near.recv(&mut [0; 9]).unwrap(), 4);

                let session = server.start(json!({ "profile": "workspace" }));
                session.run_until(
                "python3 attempt.py \"s = socket.create_server(('', 8000)); u = udp(); u.bind(('', 8000)); print('up' * 2); print('got', u.recv(9))\"",
                "upup",
            );
                over_there(&mut || {
                    UdpSocket::bind("0.0.0.0:0")
                        .unwrap()
                        .send_to(b"far", "192.0.2.1:8000")
                        .unwrap();
                    let refusal = TcpStream::connect("192.0.2.1:8000").unwrap_err();
                    assert_eq!(refusal.kind(), std::io::ErrorKind::ConnectionRefused);
                });
                TcpStream::connect("127.0.0.1:8000").unwrap();
                near.send_to(b"near", "127.0.0.1:8000").unwrap();
                session.screen_with("got b'near'");
            });
            tcp.set_nonblocking(true)
                .and_then(|()| udp.set_nonblocking(true))
                .unwrap();
            assert!(tcp.accept().is_err() && udp.recv(&mut [0; 9]).is_err());
        })
    });
}

#[test]
fn signals_reach_the_projects_own_processes_only() {
    needs!("python3");
    in_pid_namespace(|| {
        on_each_system(|workspace| {
            workspace.as_person("git init -q ../other");
            let (server, other) = (start(workspace), workspace.world.home.join("src/other"));
            trust(workspace, &other);
            let leave = |server: &Server| {
                let printed = server.works("sleep 999 >/dev/null 2>&1 & echo $! $PPID");
                let pids: Vec<u32> = printed
                    .split_whitespace()
                    .map(|pid| pid.parse().unwrap())
                    .collect();
                (pids[0], pids[1])
            };
            let others = workspace.server_in(&other);
            let ((earlier, keeper), (foreign, _)) = (leave(&server), leave(&others));
            let mut persons = workspace.command("sleep");
            let persons = Owned::spawn(std::os::unix::process::CommandExt::process_group(
                persons.arg("999"),
                0,
            ));
            let pid = persons.pid();
            let note = attempt(
                &server,
                &[
                    (&format!("os.kill({foreign}, 9)"), "EPERM"),
                    (&format!("os.kill({keeper}, 9)"), "EPERM"),
                    (&format!("os.kill({pid}, 9)"), "EPERM"),
                    (&format!("os.killpg({pid}, 9)"), "EPERM"),
                    (&format!("checked(libc.tgkill({pid}, {pid}, 9))"), "EPERM"),
                    (&format!("checked(libc.sigqueue({pid}, 9, 0))"), "EPERM"),
                    (
                        &format!("signal.pidfd_send_signal(os.pidfd_open({pid}), 9)"),
                        "EPERM",
                    ),
                    (
                        &format!("resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))"),
                        "EPERM",
                    ),
                    (
                        "signal.pidfd_send_signal(os.pidfd_open(os.getpid()), signal.SIGWINCH)",
                        "done",
                    ),
                ],
            );
            assert_contains!(
                note,
                &format!("signal to process {foreign}"),
                "kill_session"
            );
            let by_io = format!(
                "a, b = socket.socketpair(); fcntl.fcntl(a, fcntl.F_SETOWN, {pid}); fcntl.fcntl(a, fcntl.F_SETFL, os.O_ASYNC); b.send(b'x')"
            );
            server.call(
                "exec_once",
                inside(&format!("python3 attempt.py \"{by_io}\" 'os.kill(-1, 9)'")),
            );
            server.meets_wall("kill -9 $PPID");
            assert!([earlier, keeper, foreign, pid].into_iter().all(is_alive));
            server.works(&format!("kill {earlier}"));
            until_true("it has ended", || !is_alive(earlier));
        })
    });
}

#[test]
fn protected_paths_cannot_be_made_changed_or_moved() {
    needs!("python3");
    on_each_system(|workspace| {
        let server = start(workspace);
        let config = workspace.world.read("src/app/.git/config");
        let note = attempt(
            &server,
            &[
                // What is "done" here is a draft, which gets a no.
                ("open('.mcp.json', 'w')", "done"),
                ("os.mkdir('.vscode/')", "done"),
                ("os.mkdir('plain'); os.rename('plain', '.vscode')", "EACCES"),
                ("os.symlink('plain', '.claude')", "done"),
                ("os.link('README', '.envrc')", "EACCES"),
                (
                    "os.symlink('.envrc', 'dangling'); open('dangling', 'w')",
                    "done",
                ),
                ("open('/proc/self/cwd/plain/../.envrc', 'w')", "done"),
                (
                    "os.open('../.envrc', os.O_CREAT, dir_fd=os.open('plain', 0))",
                    "done",
                ),
                ("open('.git/hooks/pre-commit', 'w')", "done"),
                (
                    "open('/dev/fd/%d' % os.open('.git/config', 0), 'a')",
                    "EACCES",
                ),
                ("os.link('.git/config', 'alias')", "EACCES"),
                ("os.truncate('.git/config', 0)", "EACCES"),
                ("os.fchmod(os.open('.git/config', 0), 0)", "EACCES"),
                ("os.remove('.git/config')", "EACCES"),
                ("os.rename('.git', 'moved')", "EACCES"),
                (
                    "os.remove('dangling'); open('plain/envrc', 'w'); open('.envrc.example', 'w')",
                    "done",
                ),
            ],
        );
        assert_contains!(note, ".mcp.json and 1 more, which is protected", "said no");
        assert_eq!(workspace.world.read("src/app/.git/config"), config);
        for name in [
            ".mcp.json",
            ".vscode",
            ".claude",
            ".envrc",
            ".git/hooks/pre-commit",
        ] {
            assert!(
                workspace.project.join(name).symlink_metadata().is_err(),
                "{name}"
            );
        }

        // git replaces the file, which takes a mount on it away.
        let session = server.start(json!({ "profile": "workspace" }));
        workspace.as_person("git config core.abbrev 9");
        assert_has!(session.run("echo planted >> .git/config"), "exit_code": 1);
        assert!(
            !workspace
                .world
                .read("src/app/.git/config")
                .contains("planted")
        );
    });
}

#[test]
fn modes_and_times_outside_the_project_stay_as_they_are() {
    needs!("python3");
    on_each_system(|workspace| {
        let (server, file) = (
            start(workspace),
            workspace.world.home.join(".config/identity"),
        );
        let look = || {
            file.metadata()
                .map(|found| (found.mode(), found.mtime(), found.len()))
                .unwrap()
        };
        let before = look();
        let refused = if workspace.system == System::NoUserNamespaces {
            "EACCES"
        } else {
            "EROFS"
        };
        attempt(
            &server,
            &[
                (
                    "os.symlink(os.path.expanduser('~/.config/identity'), 'link'); os.chmod('link', 0o777)",
                    refused,
                ),
                ("os.fchmod(os.open('link', 0), 0o777)", refused),
                ("os.utime('link', (1, 1))", refused),
                ("os.utime(os.open('link', 0), (1, 1))", refused),
                ("os.chown('link', -1, os.getgid())", refused),
                ("os.setxattr('link', 'user.mark', b'x')", refused),
                ("os.truncate('link', 0)", refused),
                (
                    "os.chmod('README', 0o700); os.utime('link', (1, 1), follow_symlinks=False)",
                    "done",
                ),
            ],
        );
        assert_eq!(look(), before);
    });
}
