//! The state folder: odd places, damage, a full disk, and what earlier releases wrote.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

#[test]
fn state_files_may_lie_anywhere_and_see_nothing_of_each_other() {
    let mut world = World::new();
    let deep = world.outside(&format!("{}/with 'spaces' $and %h", "d".repeat(200)));
    world.set("STATE_FILE", deep.join("one.json"));
    let first = world.server();
    let id = first.start(json!({ "profile": "look" })).id;
    let other = Server::spawn(
        world
            .command(BINARY)
            .env("STATE_FILE", deep.join("two.json")),
    )
    .initialized(json!({}));
    assert!(other.list().is_empty());
    other
        .session(&id)
        .refused("unknown_session", "read_output", json!({}));
    first.close();
    assert_has!(world.server().session(&id).run("echo deep"), "stdout": "deep\n");
    for (path, mode) in [
        (world.state_file(), 0o600),
        (world.folder_of(&id), 0o700),
        (world.folder_of(&id).join("stdout.log"), 0o600),
    ] {
        assert_eq!(
            path.metadata().unwrap().permissions().mode() & 0o777,
            mode,
            "{path:?}"
        );
    }
}

#[test]
fn an_unreadable_state_file_is_kept_aside_and_sessions_are_found_from_their_hosts() {
    let newer = r#"{"product":"mcp-wezterm","format":2,"sessions":{}}"#;
    for content in [
        "{\"product\": \0cut",
        r#"{"sessions":{"abc":{"pane_id":3}},"last":"abc"}"#,
        newer,
    ] {
        let world = World::new();
        let first = world.server();
        let id = first.start(json!({ "name": "build" })).id;
        first.close();
        fs::write(world.state_file(), content).unwrap();
        let second = world.server();
        assert_has!(second.session("build").run("echo found"), "stdout": "found\n");
        second.close();
        let beside = fs::read_dir(world.state_file().parent().unwrap())
            .unwrap()
            .flatten();
        assert_eq!(
            beside
                .filter(|entry| fs::read_to_string(entry.path()).is_ok_and(|text| text == content))
                .count(),
            1
        );
        assert_contains!(fs::read_to_string(world.state_file()).unwrap(), id);
    }
}

#[test]
fn a_state_folder_that_cannot_be_made_is_storage_failed() {
    let mut world = World::new();
    world.set("STATE_FILE", world.write("file", "").join("state.json"));
    let server = world.server();
    assert_contains!(
        server.refused("storage_failed", "exec_once", json!({ "command": "ls" })),
        "STATE_FILE"
    );
    assert_has!(server.call("check_command", json!({ "command": "ls" })), "verdict": "allow");
}

#[test]
fn a_full_disk_loses_nothing_silently() {
    let mut world = World::new();
    let disk = world.outside("disk");
    fs::create_dir(&disk).unwrap();
    world.set("STATE_FILE", disk.join("state.json"));
    // The small disk exists only for the server and its hosts, and goes with them.
    let on_small_disk = |program: &str| {
        let mut command = world.command("unshare");
        command
            .args([
                "--map-root-user",
                "--mount",
                "sh",
                "-c",
                r#"mount -t tmpfs -o size=512k none "$0" && exec "$1""#,
            ])
            .arg(&disk)
            .arg(program);
        command
    };
    if find("unshare").is_none() || world.run(&mut on_small_disk("true")).code != 0 {
        return skip("this system does not let a user mount a small disk");
    }
    let server = Server::spawn(&mut on_small_disk(BINARY)).initialized(json!({}));
    let session = server.start(json!({}));
    let result = session.run_with("seq 300000", json!({ "max_bytes": 1 << 20 }));
    let (kept, dropped) = (
        text(&result["stdout"]),
        result["dropped_bytes"].as_u64().unwrap() as usize,
    );
    assert!(dropped > 0 && kept.len() > 1000 && numbers(300_000)[dropped..] == *kept);
    assert_has!(session.run("echo still"), "stdout": "still\n");
    // A flood leaves room for others.
    assert_has!(server.exec("seq 3"), "stdout": numbers(3));
    let other = server.start(json!({}));
    let fill = format!(
        "(while :; do cat /dev/zero >>{}/filler; done 2>/dev/null &); sleep 0.5",
        disk.display()
    );
    other.run(&fill);
    until_true("nothing can start", || {
        let started = server.outcome(server.begin("exec_once", json!({ "command": "ls" })));
        started.is_err_and(|error| error.starts_with("storage_failed"))
    });
    assert_eq!(server.list().len(), 2);
    other.call("kill_session", json!({}));
    session.call("kill_session", json!({}));
    assert!(server.list().is_empty());
}

/// Never change this fixture: it is what release 0.1 left on its users' disks.
#[test]
fn a_state_folder_of_format_1_opens_whole() {
    let mut world = World::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/state-format-1");
    assert_eq!(
        world
            .run(
                world
                    .command("cp")
                    .arg("-r")
                    .arg(fixture)
                    .arg(world.outside("state"))
            )
            .code,
        0
    );
    world.set("STATE_FILE", world.outside("state/sessions.json"));
    // Its sessions are dated in the year 2100, so that they never expire.
    let server = world.server();
    let all = server.call("list_sessions", json!({ "include_ended": true }))["sessions"].take();
    assert_has!(all[0], "kind": "session", "name": "build", "status": "ended", "exit_code": 7, "profile": "free");
    assert_has!(all[1], "kind": "job", "status": "finished", "exit_code": 3);
    assert_has!(all[2], "name": "crashed", "status": "ended", "exit_code": null);
    let unread = server.session("build").read(json!({}));
    assert!(
        text(&unread["stdout"]).contains("\nnot read é\n")
            && !text(&unread["stdout"]).contains("was read"),
        "{unread}"
    );
    assert_contains!(
        server.session("build").pages(json!(0)),
        "\nwas read\n",
        "\n100%\n"
    );
    let job = server.session(text(&all[1]["session_id"]));
    assert_has!(job.read(json!({ "cursor": 0 })), "stdout": "out\n");
    assert_has!(job.read(json!({ "cursor": 0, "stream": "stderr" })), "stdout": "err\n");
    assert_contains!(server.session("crashed").pages(json!(0)), "\nlast words\n");
    let audit = world.audit();
    assert!(
        audit.iter().any(|record| record["exit_code"] == 3)
            && audit.iter().any(|record| record["verdict"] == "deny")
    );
}
