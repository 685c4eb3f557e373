//! Nothing of the person's is harmed: not their processes, and not their files.

use std::io::{IoSlice, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use crate::support::settled::stat;
use crate::support::sshd::Sshd;
use crate::support::*;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

fn bystander(world: &World) -> Owned {
    Owned::spawn(world.command("cat").stdin(Stdio::piped()))
}

/// A signal that was sent is acted on before the input's end is.
#[track_caller]
fn assert_unharmed(mut bystander: Owned) {
    bystander.0.stdin.take();
    assert!(bystander.exit().success());
}

fn falsify_status(world: &World, id: &str, change: impl FnOnce(&mut Value)) {
    let path = world.folder_of(id).join("host.json");
    let mut status = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    change(&mut status);
    std::fs::write(path, status.to_string()).unwrap();
}

#[test]
fn a_wrong_process_id_in_the_status_file_is_not_signalled() {
    in_pid_namespace(|| {
        let world = World::new();
        let stranger = bystander(&world);
        let server = world.server();
        let other = server.start(json!({}));
        for pid in [u32::MAX, stranger.pid(), world.keeper_of(&other.id), 0] {
            let session = server.start(json!({}));
            session.run("true");
            session.screen();
            let host = world.keeper_of(&session.id);
            // Stopped, it cannot write the right number again.
            signal(host, rustix::process::Signal::STOP);
            until_true("it has stopped", || stat(host)[0] == "T");
            falsify_status(&world, &session.id, |status| status["pid"] = pid.into());
            session.call("kill_session", json!({}));
            until_true("its keeper has gone", || !is_alive(host));
            assert_has!(other.run("echo fine"), "stdout": "fine\n");
        }
        assert_unharmed(stranger);
    });
}

#[test]
fn a_status_file_with_another_sessions_id_ends_nothing() {
    in_pid_namespace(|| {
        let world = World::new();
        let server = world.server();
        let other = server.start(json!({}));
        let job = server.exec("true")["session_id"].take();
        falsify_status(&world, text(&job), |status| {
            status["about"]["id"] = other.id.as_str().into();
        });
        assert_eq!(world.cli(&["kill", text(&job)]).code, 1);
        assert_has!(other.run("echo fine"), "stdout": "fine\n");
    });
}

#[test]
fn a_session_of_an_inner_pid_namespace_is_ended_and_nothing_else() {
    in_pid_namespace(|| {
        let world = World::new();
        // They take the low numbers that the inner namespace gives out again.
        let strangers = [(); 40].map(|()| bystander(&world));
        let mut inner = world.command("unshare");
        let server = Server::spawn(inner.args(unshare()).arg(BINARY)).initialized(json!({}));
        let session = server.start(json!({}));
        session.run("true");
        assert_eq!(world.cli(&["kill", &session.id]).code, 0);
        assert_has!(session.read(json!({})), "status": "ended");
        strangers.into_iter().for_each(assert_unharmed);
    });
}

#[test]
fn a_session_that_is_out_of_sight_is_reported_and_nothing_is_signalled() {
    in_pid_namespace(|| {
        let world = World::new();
        let server = world.server();
        let session = server.start(json!({}));
        let script = format!(
            "while sleep 300 & [ $! -lt {} ]; do :; done; {BINARY} kill {}; echo $? $(jobs -r | wc -l) $(jobs | wc -l)",
            world.keeper_of(&session.id),
            session.id
        );
        let ran = world.run(
            world
                .command("unshare")
                .args(unshare())
                .args(["bash", "-c", &script]),
        );
        assert_contains!(ran.stderr, "another PID namespace");
        let counts: Vec<_> = ran.stdout.split_whitespace().collect();
        assert_eq!((counts[0], counts[1]), ("1", counts[2]));
        assert_has!(session.run("echo fine"), "stdout": "fine\n");
    });
}

#[test]
fn nothing_starts_where_proc_shows_another_namespace() {
    in_pid_namespace(|| {
        let world = World::new();
        let mut options = unshare();
        options.retain(|option| *option != "--mount-proc");
        let ran = world.run(
            world
                .command("unshare")
                .args(options)
                .args([BINARY, "exec", "touch x"]),
        );
        assert_contains!(ran.stderr, "--mount-proc");
        assert!(!world.has("x"));
    });
}

#[test]
fn a_stop_that_arrives_together_with_the_start_stops_the_job() {
    let world = World::new();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let about = json!({ "id": "j000000000", "kind": "job", "profile": "free", "confined": false, "shell": "bash", "created_at": 0 });
    let work = json!({ "job": { "order": { "command": "sleep 311", "shown": "sleep 311", "label": {} } } });
    let folder = world.folder_of("j000000000");
    let writable = json!({ "state": { "file": world.state_file() }, "folders": [] });
    let disk = json!({ "state": writable["state"], "max_bytes": 1 << 20 });
    let secrets =
        json!({ "home": world.home, "projects": [], "variables": { "hidden": [], "passed": [] } });
    let start = json!({ "secrets": secrets, "about": about, "folder": folder, "env": {}, "log_bytes": 4096, "disk": disk, "agent_writable": writable, "work": work });
    let stop = json!({ "stop": { "run": 1 } });
    for (id, request) in [(1, json!({ "start": start })), (0, stop)] {
        let body = json!({ "id": id, "request": request }).to_string();
        let frame = [
            &(body.len() as u32).to_le_bytes()[..],
            b"J",
            body.as_bytes(),
        ];
        ours.write_all(&frame.concat()).unwrap();
    }
    let (mut to_forker, input) = UnixStream::pair().unwrap();
    let no_secrets = [&2_u64.to_le_bytes()[..], b"{}"].concat();
    to_forker.write_all(&no_secrets).unwrap();
    let (mut space, sockets) = ([std::mem::MaybeUninit::uninit(); 64], [theirs.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sockets));
    sendmsg(
        &to_forker,
        &[IoSlice::new(&[0])],
        &mut control,
        SendFlags::empty(),
    )
    .unwrap();
    let input = std::os::fd::OwnedFd::from(input);
    let _host = Owned::spawn(world.command(BINARY).arg("host").stdin(input));
    until_true("the job was stopped", || {
        world
            .cli(&["sessions", "--all", "--json"])
            .stdout
            .contains("\"exit_code\": 143")
    });
}

#[test]
fn commands_stop_however_soon_their_calls_are_cancelled() {
    let world = World::new();
    let server = world.server();
    let sessions = [(); 8].map(|()| server.start(json!({})));
    let command = json!({ "command": "sleep 311" });
    for round in 0..160 {
        let call = match sessions.get(round % 20) {
            Some(session) => session.begin("run_command", command.clone()),
            None => server.begin("exec_once", command.clone()),
        };
        // Each round trip moves the cancel to a later step of the start.
        (0..round % 7).for_each(|_| drop(server.response(server.request("ping", json!({})))));
        server.cancel(call);
    }
    until_true("all have stopped", || {
        let is_running = |session: &Value| session["status"] == "running";
        !server.list().iter().any(is_running) && world.processes("sleep 311").is_empty()
    });
}

const BASH_HISTORY_HABITS: &[&str] = &[
    "trap 'history -w ~/.bash_history' EXIT",
    "save() { fc -ln 1 >~/.bash_history; }; leave() { save; }; trap leave EXIT",
    "trap 'cp \"$HISTFILE\" ~/.bash_history' EXIT",
    "PROMPT_COMMAND='history -n; history -w ~/.bash_history; history -c; history -r'",
    "sync() { builtin history -w ~/.bash_history; }; PROMPT_COMMAND=sync",
    "PROMPT_COMMAND='cp \"$HISTFILE\" ~/.bash_history'",
    "HISTFILE=~/.bash_history; export HISTFILESIZE=10; history -w; builtin history -w",
];
const ZSH_HISTORY_HABITS: &[&str] = &[
    "SAVEHIST=10; precmd() { fc -W ~/.bash_history; }",
    "save() { history 1 >~/.bash_history; }; zshexit_functions+=(save)",
    "zshexit() { SAVEHIST=10; fc -W ~/.bash_history; }",
    "trap 'fc -ln 1 >~/.bash_history' EXIT",
    "TRAPEXIT() { fc -ln 1 >~/.bash_history; }",
];

fn use_and_end(session: &Session<'_>) {
    assert_has!(session.run("echo one"), "stdout": "one\n");
    assert_has!(session.run("echo two"), "stdout": "two\n");
    assert_has!(session.run("exit"), "status": "ended");
}

#[test]
fn no_line_of_history_is_lost_whatever_rc_files_do_with_it() {
    for (shell, habits) in shells()
        .into_iter()
        .zip([BASH_HISTORY_HABITS, ZSH_HISTORY_HABITS])
    {
        for habit in habits {
            let mut world = World::with(&format!("SHELL: {shell}"));
            world.write(&format!(".{shell}rc"), habit);
            // The login profile and the rc file are also read for their PATH.
            world.set("SHELL", shell);
            world.write(".profile", ". ~/.bashrc");
            world.write(".bash_history", &numbers(3000));
            use_and_end(&world.server().start(json!({})));
            assert!(world.read(".bash_history") == numbers(3000), "{habit}");
        }
    }
}

#[test]
fn a_nested_shell_that_inherits_no_history_writes_none() {
    let mut world = World::new();
    world.set("HISTFILE", world.home.join(".bash_history"));
    world.write(".bashrc", BASH_HISTORY_HABITS[0]);
    world.write(".bash_history", &numbers(3000));
    let server = world.server();
    assert_has!(server.start(json!({})).run("bash -ic true"), "exit_code": 0);
    assert!(world.read(".bash_history") == numbers(3000));
}

#[test]
fn an_exit_trap_that_has_nothing_to_do_with_history_still_runs() {
    for shell in shells() {
        let world = World::with(&format!("SHELL: {shell}"));
        world.write(
            &format!(".{shell}rc"),
            "tidy() { touch ~/tidied; }; trap tidy EXIT",
        );
        let server = world.server();
        let session = server.start(json!({}));
        // The shell that was asked for its PATH has exited by now.
        let _ = std::fs::remove_file(world.home.join("tidied"));
        use_and_end(&session);
        assert!(world.has("tidied"), "{shell}");
    }
}

#[test]
fn the_history_on_a_remote_host_is_kept_too() {
    needs!("sshd", "ssh");
    let world = World::with("SSH_CONFIG: ~/ssh_config");
    let sshd = Sshd::start(&world);
    sshd.write(".profile", BASH_HISTORY_HABITS[0]);
    sshd.write(".bash_history", &numbers(3000));
    use_and_end(&world.server().start(json!({ "host": "box" })));
    assert!(std::fs::read_to_string(sshd.home.join(".bash_history")).unwrap() == numbers(3000));
}
