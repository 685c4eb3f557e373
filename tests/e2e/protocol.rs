//! The tools' shapes, and bad input of every kind.

use crate::support::*;

#[test]
fn schemas_are_plain_and_fit_in_11_kb() {
    let world = World::new();
    let tools = world.server().tools();
    assert_eq!(tools.len(), 15);
    let shown: Vec<_> = tools.iter().map(|t| json!({ "name": t["name"], "description": t["description"], "inputSchema": t["inputSchema"] })).collect();
    let size = json!(shown).to_string().len();
    assert!(size <= 11_000, "{size} bytes");
    for tool in &tools {
        assert!(
            tool["annotations"]["readOnlyHint"].is_boolean()
                && tool["outputSchema"]["type"] == "object",
            "{tool}"
        );
        for property in tool["inputSchema"]["properties"]
            .as_object()
            .unwrap()
            .values()
        {
            assert!(property["type"].is_string(), "{property}");
            assert!(
                ["anyOf", "$ref", "format"]
                    .iter()
                    .all(|key| property.get(key).is_none()),
                "{property}"
            );
        }
    }
}

#[test]
fn an_exit_code_may_be_null_in_every_output_schema() {
    let world = World::new();
    let tools = world.server().tools();
    let codes = tools
        .iter()
        .filter_map(|tool| tool["outputSchema"]["properties"].get("exit_code"));
    assert_eq!(
        codes.collect::<Vec<_>>(),
        [&json!({ "type": ["integer", "null"] }); 4]
    );
}

#[test]
fn the_instructions_list_the_usable_profiles() {
    let world = World::new();
    let server = Server::spawn(world.command(BINARY).args([
        "--transport",
        "stdio",
        "--profiles",
        "look,ask",
    ]))
    .initialized(json!({}));
    let instructions = text(&server.greeting["instructions"]);
    assert_contains!(
        instructions,
        "- look (default)",
        world.home.to_str().unwrap(),
        "- ask: paths /; asks the person"
    );
    assert!(!instructions.contains("- free"));
    assert_contains!(
        server.refused(
            "denied",
            "exec_once",
            json!({ "command": "ls", "profile": "free" })
        ),
        "ask, look"
    );
    assert_contains!(
        server.refused("denied", "exec_once", json!({ "command": "touch x" })),
        "`ask` would ask"
    );
}

#[test]
fn arguments_may_come_as_strings() {
    let world = World::new();
    let server = world.server();
    let lenient = json!({ "command": "echo $TZ", "timeout_s": "120", "host": "", "cwd": null, "env": "{\"TZ\":\"UTC\"}", "max_bytes": "9999999999" });
    assert_has!(server.call("exec_once", lenient), "stdout": "UTC\n");
    let ended = server.call("list_sessions", json!({ "include_ended": "True" }));
    let woken = server.call(
        "wait_any",
        json!({ "session_ids": json!([ended["sessions"][0]["session_id"]]).to_string() }),
    );
    assert_has!(woken["sessions"][0], "status": "finished", "exit_code": 0);
}

#[test]
fn a_bad_argument_is_named() {
    let world = World::new();
    let server = world.server();
    for (code, tool, arguments, named) in [
        (
            "invalid_argument",
            "exec_once",
            json!({ "command": "ls", "timeout_s": "soon" }),
            "`timeout_s`",
        ),
        (
            "invalid_argument",
            "exec_once",
            json!({ "command": "ls", "timeout_s": -1 }),
            "`timeout_s`",
        ),
        (
            "invalid_argument",
            "exec_once",
            json!({ "command": "ls", "timeout": 1 }),
            "command, host, timeout_s",
        ),
        ("invalid_argument", "exec_once", json!({}), "`command`"),
        (
            "invalid_argument",
            "exec_once",
            json!({ "command": "ls\0" }),
            "NUL",
        ),
        (
            "invalid_argument",
            "exec_once",
            json!({ "command": "ls", "cwd": "/no/such" }),
            "/no/such",
        ),
        (
            "invalid_argument",
            "exec_once",
            json!({ "command": "ls", "env": { "A;B": "1" } }),
            "A;B",
        ),
        (
            "invalid_argument",
            "exec_once",
            json!({ "command": "ls", "host": "-oProxyCommand=id" }),
            "`host`",
        ),
        (
            "invalid_argument",
            "start_session",
            json!({ "name": "a\x1b[2J" }),
            "`name`",
        ),
        (
            "invalid_argument",
            "read_output",
            json!({ "session_id": "x", "grep": "(" }),
            "`grep`",
        ),
        (
            "invalid_argument",
            "send_input",
            json!({ "session_id": "x", "keys": ["Entr"] }),
            "Entr",
        ),
        (
            "invalid_argument",
            "attach_session",
            json!({}),
            "wezterm_pane_id",
        ),
        (
            "too_large",
            "exec_once",
            json!({ "command": "x".repeat((1 << 20) + 1) }),
            "1 MiB",
        ),
        (
            "too_large",
            "check_command",
            json!({ "command": "$(".repeat(70) + &")".repeat(70) }),
            "64",
        ),
        (
            "unknown_session",
            "read_output",
            json!({ "session_id": "../../etc" }),
            "list_sessions",
        ),
        ("unknown_session", "resume_last", json!({}), "start_session"),
    ] {
        assert_contains!(server.refused(code, tool, arguments), named);
    }
    assert_contains!(
        server.response(server.begin("exec_onse", json!({})))["error"]["message"].to_string(),
        "`exec_once`"
    );
    assert_has!(server.exec("echo fine"), "stdout": "fine\n");
}

#[test]
fn a_bad_line_is_answered_and_the_server_carries_on() {
    let world = World::new();
    let server = Server::spawn(&mut world.command(BINARY));
    server.write(r#"{"jsonrpc":"2.0","id":77,"result":{}}"#);
    let server = server.initialized(json!({}));
    let huge = format!(
        r#"{{"method":"ping","params":{{"a":"{}"}},"jsonrpc":"2.0","id":903}}"#,
        "x".repeat(17 << 20)
    );
    for (line, id, code) in [
        ("not json", Value::Null, -32700),
        (
            r#"{"jsonrpc":"2.0","id":901,"method":"ping""#,
            json!(901),
            -32700,
        ),
        ("[]", Value::Null, -32600),
        (r#"{"id":902}"#, json!(902), -32600),
        (&huge, json!(903), -32600),
        (
            r#"{"jsonrpc":"2.0","id":904,"method":"no/such"}"#,
            json!(904),
            -32601,
        ),
    ] {
        server.write(line);
        let answer = server.expect(|message| message.get("error").is_some());
        assert_eq!(
            (&answer["id"], &answer["error"]["code"]),
            (&id, &json!(code)),
            "{line:.80}"
        );
    }
    server.write("\r");
    assert_has!(server.exec("echo fine"), "stdout": "fine\n");
}

#[test]
fn the_text_block_is_complete_by_itself() {
    let world = World::new();
    let server = world.server();
    let result = server.response(server.begin(
        "exec_once",
        json!({ "command": "echo out; echo err >&2; exit 3" }),
    ))["result"]
        .take();
    let id = text(&result["structuredContent"]["session_id"]);
    assert_contains!(
        text(&result["content"][0]["text"]),
        "out\n[stderr]\nerr\n",
        "status: finished",
        "exit_code: 3",
        id
    );
}

#[test]
fn a_name_stands_for_one_live_session() {
    let world = World::with("MAX_SESSIONS: 2");
    let server = world.server();
    let first = server.start(json!({ "name": "build" }));
    assert_has!(server.session("build").run("echo $MCP_WEZTERM_SESSION"), "stdout": format!("{}\n", first.id));
    assert_contains!(
        world.server().refused(
            "invalid_argument",
            "start_session",
            json!({ "name": "build" })
        ),
        first.id
    );
    let other = world.server();
    other.start(json!({}));
    server.refused("limit_reached", "start_session", json!({}));
    assert_contains!(
        server.refused("limit_reached", "exec_once", json!({ "command": "ls" })),
        "MAX_SESSIONS"
    );
    first.call("kill_session", json!({}));
    assert_ne!(server.start(json!({ "name": "build" })).id, first.id);
    assert_has!(server.session("build").run("echo second"), "stdout": "second\n");
}

#[test]
fn the_reference_configuration_gives_the_labelled_verdicts() {
    let world = World::configured(include_str!("../data/reference-config.yaml"));
    let server = world.server();
    let rows: Vec<_> = include_str!("../data/policy-cases.tsv")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .collect();
    assert_eq!(rows.len(), 106);
    for row in rows {
        let columns: Vec<_> = row.splitn(3, '\t').collect();
        for (profile, verdict) in ["read_only", "ops"].into_iter().zip(&columns) {
            let arguments = json!({ "command": columns[2].replace('⏎', "\n"), "profile": profile, "cwd": "/etc" });
            assert_eq!(
                server.call("check_command", arguments)["verdict"],
                *verdict,
                "{profile}: {row}"
            );
        }
    }
}

#[test]
fn a_bare_environment_is_enough() {
    let mut world = World::new();
    let tool = world.write("tools/bin/greet", "#!/bin/sh\necho hello\n");
    assert_eq!(
        world.run(world.command("chmod").arg("+x").arg(tool)).code,
        0
    );
    world.write(".profile", "echo noise; PATH=$HOME/tools/bin:$PATH");
    world.set("SHELL", "/usr/bin/fish");
    let server = world.server();
    assert_has!(server.exec("greet; echo ${CONFIG-withheld}"), "stdout": "hello\nwithheld\n");
    assert_has!(server.start(json!({})).run("greet"), "stdout": "hello\n");
    let refusal = server.refused(
        "confirm_unavailable",
        "exec_once",
        json!({ "command": "greet", "profile": "ask" }),
    );
    assert_contains!(refusal, "DISPLAY", "elicitation");
}

#[test]
fn a_batch_is_answered_as_one_without_what_was_cancelled() {
    let world = World::new();
    let server = world.server();
    let call = |id: u64, command: &str| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": "exec_once", "arguments": { "command": command } } });
    let ping = json!({ "jsonrpc": "2.0", "id": 903, "method": "ping" });
    server.write(json!([
        call(901, "echo one"),
        call(902, "touch began; sleep 99"),
        ping,
        7
    ]));
    until_true("the slow one runs", || world.has("began"));
    server.cancel(902);
    let answers = server.expect(Value::is_array);
    let by_id = |id: Value| {
        answers
            .as_array()
            .unwrap()
            .iter()
            .find(|answer| answer["id"] == id)
            .unwrap()
    };
    assert_eq!(answers.as_array().unwrap().len(), 3);
    assert_has!(by_id(json!(901))["result"]["structuredContent"], "stdout": "one\n");
    assert_has!(by_id(json!(903)), "result": {});
    assert_eq!(by_id(Value::Null).get("id"), None);
    server.write("[]");
    assert_eq!(
        server
            .expect(|answer| answer["error"]["code"] == -32600)
            .get("id"),
        None
    );
}
