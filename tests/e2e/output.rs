//! Output that is lost or garbled elsewhere.

use crate::support::*;

#[test]
fn long_output_comes_as_head_and_tail_and_pages_whole() {
    let world = World::new();
    let server = world.server();
    let (command, all) = ("seq 500000; (exit 2)", numbers(500_000));
    let session = server.start(json!({}));
    for result in [server.exec(command), session.run(command)] {
        let stdout = text(&result["stdout"]);
        assert!(
            stdout.len() <= 16384
                && stdout.starts_with("1\n2\n")
                && stdout.ends_with("499999\n500000\n")
        );
        assert_has!(result, "exit_code": 2, "dropped_bytes": 0, "more": false);
        let marker = stdout
            .lines()
            .find(|line| line.contains("omitted"))
            .unwrap();
        assert_eq!(
            stdout.len() - marker.len() - 1 + result["omitted_bytes"].as_u64().unwrap() as usize,
            all.len()
        );
        let reader = server.session(result["session_id"].as_str().unwrap_or(&session.id));
        assert!(
            reader
                .pages(result["start_cursor"].clone())
                .starts_with(&all)
        );
        assert_has!(reader.read(json!({ "grep": "^25000\\d$", "context": 1, "max_bytes": 21 })), "stdout": "249999\n250000\n250001\n", "more": true);
    }
}

#[test]
fn a_flood_is_bounded_and_counted() {
    let world = World::with("MAX_LOG_MIB: 2\nMAX_WAIT_S: 300");
    let mut server = world.server();
    server.time_limit = HEAVY_TIME_LIMIT;
    let (session, other) = (server.start(json!({})), server.start(json!({})));
    // A terminal is far slower than a pipe, the more so in a debug build.
    let flood = |bytes: u64| json!({ "command": format!("head -c {bytes} /dev/zero | tr '\\0' x; printf END"), "timeout_s": 300 });
    let calls = [
        (server.begin("exec_once", flood(300_000_000)), 300_000_003),
        (session.begin("run_command", flood(20_000_000)), 20_000_003),
    ];
    assert_has!(other.run("echo meanwhile"), "stdout": "meanwhile\n");
    for (call, bytes) in calls {
        let result = server.outcome(call).unwrap();
        assert!(text(&result["stdout"]).ends_with("xxEND"), "{result:.300}");
        let counted =
            result["dropped_bytes"].as_u64().unwrap() + result["omitted_bytes"].as_u64().unwrap();
        assert_eq!(
            counted as usize
                + text(&result["stdout"])
                    .lines()
                    .filter(|line| !line.contains("omitted"))
                    .map(str::len)
                    .sum::<usize>(),
            bytes
        );
        let id = result["session_id"].as_str().unwrap_or(&session.id);
        assert!(
            world
                .folder_of(id)
                .join("stdout.log")
                .metadata()
                .unwrap()
                .len()
                < (2 << 20) + 100
        );
        assert!(
            server.session(id).read(json!({ "cursor": 0 }))["dropped_bytes"]
                .as_u64()
                .unwrap()
                > 10_000_000
        );
    }
}

#[test]
fn text_is_clean() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    for (command, stdout) in [
        (r"printf 'a\000b\377c'", "a\u{fffd}b\u{fffd}c"),
        (
            r"for i in $(seq 900); do printf '\r\033[32m%s/900\033[0m' $i; done; echo",
            "900/900\n",
        ),
        (r"printf 'a\r\nb\033]0;title\007\n'", "a\nb\n"),
        (r"printf 'cut \303'", "cut \u{fffd}"),
    ] {
        assert_has!(server.exec(command), "stdout": stdout);
        assert_has!(session.run(command), "stdout": stdout);
    }
    assert_has!(session.run(r"stty -echo; printf 'x\303'; read -r; printf '\251'"), "stdout": "x", "status": "waiting_input");
    assert_has!(session.send("\n"), "stdout": "é");
}

#[test]
fn the_cursor_skips_nothing() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    assert_has!(session.run("echo covered"), "more": false);
    session.call("send_input", json!({ "data": "echo un''read\n" }));
    server.call("wait_any", json!({ "session_ids": [session.id] }));
    assert_has!(session.run("echo later"), "stdout": "later\n", "more": true);
    assert_has!(session.read(json!({ "grep": "^covered" })), "stdout": "covered\n");
    let rest = session.read(json!({}));
    assert!(text(&rest["stdout"]).ends_with("\nunread\n"));
    assert!(!text(&rest["stdout"]).contains("covered"));
    assert_has!(session.run("echo last"), "more": false);
    assert_contains!(
        session.refused(
            "invalid_argument",
            "read_output",
            json!({ "cursor": 99999 })
        ),
        "`cursor`"
    );
}

#[test]
fn a_job_is_read_by_stream_page_and_tail() {
    let world = World::new();
    let server = world.server();
    let started = server.call("exec_once", json!({ "command": "until [ -e go ]; do sleep 0.02; done; seq 1000; echo oops >&2", "wait_s": 0 }));
    assert_has!(started, "status": "running", "stdout": "");
    let job = server.session(text(&started["session_id"]));
    world.write("go", "");
    server.call("wait_any", json!({ "session_ids": [job.id] }));
    assert_has!(job.read(json!({ "stream": "stdout", "max_bytes": 6 })), "stdout": "1\n2\n3\n", "more": true, "remaining_bytes": 3887);
    assert_has!(job.read(json!({ "stream": "stderr", "cursor": 0 })), "stdout": "oops\n");
    assert_has!(job.read(json!({ "tail": true, "max_bytes": 15 })), "stdout": "999\n1000\n", "stderr": "oops\n", "omitted_bytes": 3878, "more": false);
    assert_has!(job.read(json!({})), "stdout": "", "stderr": "", "status": "finished", "exit_code": 0);
}

#[test]
fn nothing_that_was_returned_is_returned_or_counted_again() {
    let world = World::new();
    let server = world.server();
    let session = server.start(json!({}));
    // A job that is disowned gets no notice from the shell, whose place in the log would vary.
    let started = session.run(&format!("({UNTIL_GO}; echo b''g) & disown"));
    let until_prompt = |after: Value| {
        let prompt = json!({ "cursor": after["cursor"], "wait_for": "[#$] $", "wait_s": 20 });
        assert_has!(session.read(prompt), "matched": true);
    };
    until_prompt(started);
    world.write("go", "");
    session.wait_for("bg$");
    assert_has!(session.run("seq 1000"), "more": true, "remaining_bytes": 3);
    assert_has!(session.run("echo hi"), "more": true, "remaining_bytes": 3);
    let unread = session.read(json!({ "wait_for": "^(hi|999)$", "wait_s": 0.2 }));
    assert_has!(unread, "stdout": "bg\n", "more": false, "matched": false);
    assert_has!(session.run("echo next"), "stdout": "next\n", "more": false);

    for (file, prints, last) in [
        ("a", "seq -f a%g 900", "^a900"),
        ("b", "echo la''ter", "later"),
    ] {
        until_prompt(session.run(&format!(
            "(until [ -e {file} ]; do sleep 0.02; done; {prints}) & disown"
        )));
        world.write(file, "");
        session.wait_for(last);
    }
    let found = session.read(json!({ "wait_for": "later", "max_bytes": 600 }));
    assert!(text(&found["stdout"]).ends_with("later\n"), "{found}");
}

#[test]
fn the_one_error_in_a_long_build_is_found_by_one_call() {
    let world = World::new();
    let server = world.server();
    let build = "seq -f 'Compiling error_pages %g' 25000; echo 'src/a.c:3:1: error: no such name'; seq -f 'Compiling %g' 25000";
    let built = server.exec(build);
    let output = text(&built["stdout"]);
    assert_contains!(
        output,
        "1 of their lines looks like an error",
        "] src/a.c:3:1: error: no such name\n"
    );
    let cursor = output
        .split("[cursor=")
        .nth(1)
        .unwrap()
        .split(']')
        .next()
        .unwrap();
    let from_there = server
        .session(text(&built["session_id"]))
        .read(json!({ "cursor": cursor }));
    assert!(text(&from_there["stdout"]).starts_with("src/a.c:3:1"));
}
