//! Real programs: how input reaches them, and when they count as waiting for it.

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use crate::support::*;

const FUNCTION: &str = "def double(x):\n    if x:\n        return x * 2\n    return 'none'\n";

fn enter(session: &Session<'_>, data: &str) -> Value {
    session.call(
        "send_input",
        json!({ "data": data, "keys": ["Enter"], "wait_s": 30 }),
    )
}

#[test]
fn a_function_sent_to_python_or_ipython_is_defined_as_written() {
    let Some(python) = installed("python/bin/python") else {
        return;
    };
    for arguments in ["-q", "-m IPython --no-banner"] {
        let world = World::new();
        let server = world.server();
        let session = server.start(json!({}));
        assert_has!(session.run(&format!("{python} {arguments}")), "status": "waiting_input");
        assert_has!(session.send(FUNCTION), "status": "waiting_input");
        assert_contains!(
            text(&session.send("print(double(21), double(0))\n")["stdout"]),
            "42 none\n"
        );
        enter(&session, "text = \"\"\"a:\nb\"\"\"");
        assert_contains!(
            text(&session.send("print(repr(text))\n")["stdout"]),
            "'a:\\nb'\n"
        );
        assert_contains!(
            text(&session.send("6 * 7\n6 * 9\n")["stdout"]),
            "42\n",
            "54\n"
        );
        let slow = "import time\nfor _ in range(2):\n    time.sleep(0.3)\n    print('wo' + 'ke')\n";
        assert_contains!(text(&session.send(slow)["stdout"]), "woke\nwoke\n");
    }
}

#[test]
fn paste_forces_either_way() {
    needs!("python3");
    let world = World::new();
    let reads = "import os, tty\ntty.setcbreak(0)\nprint('\\x1b[?2004hready', flush=True)\n\
                 while True: print(repr(os.read(0, 99).decode().replace('\\x1b', 'E').replace('\\r', '\\n')), flush=True)";
    world.write("reads.py", reads);
    let server = world.server();
    let session = server.start(json!({}));
    session.run("python3 reads.py");
    let send = |more| session.call("send_input", with(json!({ "wait_s": 30 }), more));
    assert_has!(send(json!({ "data": "a", "paste": true, "keys": ["b", "Escape", "c"] })), "stdout": "'E[200~aE[201~'\n'b'\n'E'\n'c'\n");
    assert_has!(send(json!({ "data": "a:\n b", "paste": false })), "stdout": "'a:'\n'\\n'\n' b'\n");
    assert_has!(send(json!({ "data": "a:\n b" })), "stdout": "'E[200~a:\\n bE[201~'\n");
    session.refused(
        "invalid_argument",
        "send_input",
        json!({ "data": "a\x1b[201~", "paste": true }),
    );
}

#[test]
fn an_ink_field_is_submitted() {
    let Some(field) = installed("node/field.mjs") else {
        return;
    };
    let node = find("node").unwrap();
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    for (data, keys) in [("widget", json!(["Enter"])), ("widget\n", json!([]))] {
        assert_has!(session.run(&format!("{} {field}", node.display())), "status": "waiting_input");
        let sent = session.call(
            "send_input",
            json!({ "data": data, "keys": keys, "wait_s": 30 }),
        );
        assert_has!(sent, "status": "finished");
        assert_contains!(text(&sent["stdout"]), "submitted widget");
    }
}

#[test]
fn a_relay_waits_only_when_the_program_behind_it_does() {
    needs!("script");
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let sleeps = session.run("script -qc 'printf \"Wait: \"; sleep 1.2; echo done' /dev/null");
    assert_has!(sleeps, "status": "finished", "stdout": "Wait: done\n");
    assert_has!(session.run("script -qc 'read x; sleep 0.5; echo got $x' /dev/null"), "status": "waiting_input");
    assert_has!(session.send("it\n"), "status": "finished", "stdout": "it\ngot it\n");
}

/// sudo gets rules of its own in a mount namespace, and runs from a server that is not root's.
#[test]
fn sudo_with_a_terminal_of_its_own_is_looked_through() {
    needs!("sudo", "unshare", "setpriv");
    if !rustix::process::getuid().is_root() {
        return skip("only root can give sudo rules of its own");
    }
    let mut world = World::new();
    let rules = world.outside("sudoers");
    std::fs::write(
        &rules,
        "Defaults use_pty, !fqdn, !syslog\nALL ALL=(ALL) NOPASSWD: ALL\n",
    )
    .unwrap();
    world.binary = world.outside("mcp-wezterm");
    world.copy_binary(&world.binary);
    let nobody = 65534;
    std::os::unix::fs::chown(&world.home, Some(nobody), Some(nobody)).unwrap();
    let start = format!(
        r#"chmod 440 "$0" && mount --bind "$0" /etc/sudoers && exec setpriv --reuid {nobody} --regid {nobody} --clear-groups "$1""#
    );
    let mut command = world.command("unshare");
    command
        .args(["--mount", "sh", "-c", &start])
        .arg(&rules)
        .arg(&world.binary)
        .process_group(0);
    let server = Server::spawn(&mut command).initialized(json!({}));
    let session = server.start(json!({}));
    let sleeps = session.run("sudo sh -c 'sleep 1.2; echo done'");
    assert_has!(sleeps, "status": "finished");
    assert!(text(&sleeps["stdout"]).ends_with("done\n"));
    assert_has!(session.run("sudo sh -c 'printf \"Go on? \"; read x; echo got $x'"), "status": "waiting_input");
    assert_contains!(text(&session.send("yes\n")["stdout"]), "got yes\n");
    session.call("kill_session", json!({}));
}

#[test]
fn a_program_that_only_keeps_its_input_open_waits_only_after_some_seconds() {
    needs!("node");
    let node = find("node").unwrap().display().to_string();
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    // Its first line keeps a slow start from counting as quiet.
    let works = "console.log('begun'); process.stdin.resume(); setTimeout(() => { console.log('done'); process.exit() }, 1500)";
    assert_has!(session.run(&format!("{node} -e \"{works}\"")), "status": "finished", "stdout": "begun\ndone\n");
    let asks = "process.stdout.write('Name: '); process.stdin.on('data', () => process.exit())";
    assert_has!(session.run(&format!("{node} -e \"{asks}\"")), "status": "waiting_input");
    assert_has!(session.send("x\n"), "status": "finished");
    let began = Instant::now();
    assert_has!(session.run(&format!("{node} -e 'process.stdin.resume()'")), "status": "waiting_input");
    assert!(began.elapsed() > Duration::from_secs(3));
}

#[test]
fn pinentry_is_a_prompt_in_a_frame_and_its_answer_is_kept_nowhere() {
    needs!("gpg", "pinentry-curses");
    let world = World::new();
    world.write("note", "text");
    world.write(
        ".gnupg/gpg-agent.conf",
        "pinentry-program /usr/bin/pinentry-curses\ns2k-count 65536\n",
    );
    let server = world.server();
    let session = server.start(json!({}));
    let mut asked = session.run("chmod 700 .gnupg; gpg -c note");
    assert_has!(asked, "status": "waiting_input");
    assert_contains!(text(&asked["stdout"]), "┌──", "Passphrase");
    for _ in 0..2 {
        assert_has!(asked, "status": "waiting_input");
        asked = session.send("correct-horse-7\n");
    }
    assert_has!(asked, "status": "finished", "exit_code": 0);
    assert!(world.has("note.gpg"));
    assert_eq!(
        world
            .run(world.command("grep").args(["-r", "correct-horse", "."]))
            .code,
        1
    );
}

#[test]
fn a_block_that_is_redrawn_comes_in_its_last_state() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    let redraws = r"for i in $(seq 200); do [ $i = 1 ] || printf '\e[3A'; printf '\e[2K%s\n' a$i b$i c$i; done";
    assert_has!(session.run(redraws), "stdout": "a200\nb200\nc200\n");
    assert_has!(server.exec(redraws), "stdout": "a200\nb200\nc200\n");
    let Some(python) = installed("python/bin/python") else {
        return;
    };
    let bars = "import time\nfrom rich.progress import Progress\nwith Progress(auto_refresh=False) as p:\n  tasks = [p.add_task(n, total=40) for n in ('one', 'two')]\n  \
                for i in range(40):\n    for t in tasks: p.advance(t)\n    if i % 20 == 0: p.print('step', i)\n    p.refresh(); time.sleep(0.01)\n";
    world.write("bars.py", bars);
    let drawn = session.run(&format!("{python} bars.py"));
    let lines: Vec<_> = text(&drawn["stdout"]).lines().collect();
    assert_eq!(lines[..2], ["step 0", "step 20"]);
    assert!(
        lines.len() == 4 && lines[2..].iter().all(|bar| bar.contains("100%")),
        "{lines:?}"
    );
}
