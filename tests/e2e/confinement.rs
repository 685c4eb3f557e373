//! What the kernel stops when the lists would let it through.

use std::os::unix::process::CommandExt;

use crate::support::workspace::has_landlock;
use crate::support::*;

const RULES: &str = "
ALLOWLIST: [touch, python3, ls, cat, grep, df, du, id, ps, echo, wc, sort, date, getent]
profiles:
  read_only: {ALLOWED_PATHS: [~]}
  workspace: {ENABLE_WRITE_COMMANDS: true, CONFIRM_BEFORE_EXEC: false, ALLOWED_PATHS: [~/project]}
  strict: {ALLOWED_PATHS: [~], CONFINE: required}
";
const NOBODY: u32 = 65534;

/// What a Python statement comes to. The lists cannot see into the script.
fn attempt(world: &World, run: &dyn Fn(&str) -> Value, statement: &str) -> String {
    world.write("attempt.py", &format!("import os\ntry:\n    {statement}\n    print('done')\nexcept PermissionError:\n    print('stopped')\n"));
    text(&run("python3 attempt.py")["stdout"]).trim().into()
}

fn check_read_only(world: &World, server: &Server) {
    let secret = world.outside("secret");
    std::fs::write(&secret, "hidden").unwrap();
    world.write("kept", "content\n");
    world.write(".bashrc", "echo rc was read");
    let session = server.start(json!({}));
    let (in_job, in_session) = (
        |command: &str| server.exec(command),
        |command: &str| session.run(command),
    );
    assert_has!(in_job("ls"), "confined": true);
    for run in [&in_job as &dyn Fn(&str) -> Value, &in_session] {
        assert_has!(run("touch made"), "exit_code": 1);
        for statement in [
            "open('made', 'w')".into(),
            "os.truncate('kept', 0)".into(),
            "os.remove('kept')".into(),
            "os.rename('kept', 'moved')".into(),
            format!("open({:?}, 'w')", world.outside("made")),
            format!("open({secret:?}).read()"),
            format!("os.listdir({:?})", world.outside("")),
            format!(
                "[os.readlink('/proc/{}/fd/%d' % n) for n in (0, 1)]",
                world.keeper_of(&session.id)
            ),
        ] {
            assert_eq!(attempt(world, run, &statement), "stopped", "{statement}");
        }
        assert_eq!(
            attempt(
                world,
                run,
                "open(os.environ['TMPDIR'] + '/t', 'w'); open('/dev/null', 'w')"
            ),
            "done"
        );
        let long_input = format!("wc -l <<Z\n{}Z", numbers(20_000));
        for command in [
            "ls -l",
            "cat kept | grep con | sort",
            "df .",
            "du -s kept",
            "id",
            "ps",
            "date",
            "getent passwd root",
            &long_input,
        ] {
            assert_has!(run(command), "exit_code": 0);
        }
    }
    assert!(!session.pages(json!(0)).contains("rc was read"));
    assert_eq!(world.read("kept"), "content\n");
}

#[test]
fn read_only_cannot_write_or_read_outside_its_paths() {
    needs!("python3", "ps");
    for (shell, abi) in shells()
        .into_iter()
        .zip(["3", "99"])
        .chain([("bash", "2"), ("bash", "99")])
    {
        let mut world = World::configured(&format!("SHELL: {shell}{RULES}"));
        // Without the `test-hooks` feature, every round has the real kernel's version.
        world.set("MCP_WEZTERM_TEST_LANDLOCK_ABI", abi);
        if has_landlock() {
            check_read_only(&world, &world.server());
        }
    }
}

#[test]
fn the_same_holds_for_an_ordinary_user() {
    needs!("python3", "ps");
    let world = World::configured(RULES);
    if !rustix::process::getuid().is_root() || !has_landlock() {
        return skip("only root can play another user");
    }
    // The build folder may be closed to that user.
    assert_eq!(
        world
            .run(
                world
                    .command("cp")
                    .arg(BINARY)
                    .arg(world.outside("mcp-wezterm"))
            )
            .code,
        0
    );
    assert_eq!(
        world
            .run(
                world
                    .command("chown")
                    .args(["-R", &NOBODY.to_string()])
                    .arg(world.outside(""))
            )
            .code,
        0
    );
    let server = Server::spawn(
        world
            .command(world.outside("mcp-wezterm"))
            .uid(NOBODY)
            .gid(NOBODY),
    )
    .initialized(json!({}));
    check_read_only(&world, &server);
}

#[test]
fn a_workspace_writes_inside_its_folder_only() {
    let world = World::configured(RULES);
    if !has_landlock() {
        return;
    }
    world.write("project/script", "touch inside; touch ../outside");
    let server = world.server();
    let result = server.call(
        "exec_once",
        json!({ "command": "sh script", "profile": "workspace" }),
    );
    assert_has!(result, "confined": true, "exit_code": 1);
    assert!(world.has("project/inside") && !world.has("outside"));
}

#[test]
#[cfg(feature = "test-hooks")]
fn without_landlock_results_say_so_and_required_refuses() {
    let mut world = World::configured(RULES);
    world.set("MCP_WEZTERM_TEST_LANDLOCK_ABI", "0");
    let server = world.server();
    let started = server.call("start_session", json!({}));
    assert_has!(started, "confined": false);
    assert_contains!(text(&started["note"]), "only the lists");
    assert_contains!(
        server.refused(
            "denied",
            "exec_once",
            json!({ "command": "ls", "profile": "strict" })
        ),
        "CONFINE: required"
    );
}

#[test]
fn a_host_drops_a_client_that_lacks_its_secret() {
    use std::io::{Read, Write};
    let mut world = World::new();
    world.set("STATE_FILE", world.outside("s"));
    let server = world.server();
    let session = server.start(json!({}));
    session.run("true");
    for (kind, body) in [
        (b'R', "touch x\r".to_owned()),
        (
            b'J',
            json!({ "hello": { "secret": "", "role": { "driver": { "take_over": true } } } })
                .to_string(),
        ),
    ] {
        let mut socket =
            std::os::unix::net::UnixStream::connect(world.folder_of(&session.id).join("socket"))
                .unwrap();
        socket.set_read_timeout(Some(TIME_LIMIT)).unwrap();
        socket
            .write_all(
                &[
                    &(body.len() as u32).to_le_bytes()[..],
                    &[kind],
                    body.as_bytes(),
                ]
                .concat(),
            )
            .unwrap();
        let mut said = Vec::new();
        socket.read_to_end(&mut said).unwrap();
        assert!(!String::from_utf8_lossy(&said).contains("status"));
    }
    assert_has!(session.run("ls"), "stdout": "");
}
