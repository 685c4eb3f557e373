//! `init --exclusive`, and what else makes agents use this server. tests/clients shows the effect in real clients.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::init::{everything, init, new_user};
use crate::support::pty::Terminal;
use crate::support::*;

const ALL: &str = "--client=claude,codex,gemini,opencode,cursor,vscode";
const OPENCODE: &str = ".config/opencode/opencode.json";

fn settings(world: &World, name: &str) -> Value {
    serde_json::from_str(&world.read(name)).unwrap()
}

fn about_clients(world: &World) -> String {
    let report = world.cli(&["doctor"]).stdout;
    let lines = report
        .lines()
        .filter(|line| line[5..].starts_with("client "));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn init_and_doctor_say_that_a_shell_is_on_until_exclusive_turns_it_off() {
    let world = new_user();
    world.write(".cursor/mcp.json", "{}");
    assert_eq!(about_clients(&world), "");
    let (said, warned) = (init(&world, &[ALL]).stdout, about_clients(&world));
    let before = everything(&world);
    assert_contains!(
        init(&world, &[ALL, "--exclusive", "--dry-run"]).stdout,
        "would be off"
    );
    assert_eq!(everything(&world), before);
    let ran = init(&world, &[ALL, "--exclusive"]);
    assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
    let report = about_clients(&world);
    for name in ["claude", "codex", "gemini", "opencode", "cursor"] {
        assert_contains!(said, format!("\n{name}: its own shell is still on"));
        assert_contains!(
            warned,
            format!("warn client      {name}: its own shell is still on")
        );
        assert_contains!(
            report,
            format!("ok   client      {name}: its own shell is off")
        );
    }
    assert_contains!(
        ran.stdout,
        "\nvscode: its own shell may be on",
        "Configure Tools",
        "file tools"
    );
    assert_contains!(report, "warn client      vscode");

    let hook = &settings(&world, ".cursor/hooks.json")["hooks"]["preToolUse"][0];
    assert_has!(hook, "matcher": "Shell", "failClosed": true);
    let answer = world.run(world.command("sh").args(["-c", text(&hook["command"])]));
    assert_has!(serde_json::from_str::<Value>(&answer.stdout).unwrap(), "permission": "deny");
    assert_contains!(
        world.read(".codex/config.toml"),
        "required = true",
        "[features]\nshell_tool = false"
    );
    let after = everything(&world);
    init(&world, &[ALL, "--exclusive"]);
    assert_eq!(everything(&world), after);
}

#[test]
fn on_a_terminal_init_asks_and_enter_is_yes() {
    for (keys, is_off) in [
        ("\r", true),
        ("what\rY\r", true),
        ("no\r", false),
        ("\x04", false),
    ] {
        let world = new_user();
        let mut terminal = Terminal::run(world.command(BINARY).args(["init", "--client=claude"]));
        terminal.shows("[Y/n]");
        terminal.press(keys);
        assert!(terminal.process.exit().success());
        terminal.shows(if is_off {
            "shell is off"
        } else {
            "shell is still on"
        });
        assert_eq!(world.read(".claude/settings.json").contains("Bash"), is_off);

        let mut again = world.command(BINARY);
        again
            .args(["init", "--client=claude"])
            .args((!is_off).then_some("--keep-shell"));
        assert!(Terminal::run(&mut again).process.exit().success());
        assert_eq!(world.has(".claude/settings.json"), is_off);
    }
}

#[test]
fn a_client_whose_entry_cannot_be_written_keeps_its_shell() {
    let world = new_user();
    let file = world.write(".claude.json", "{}");
    fs::set_permissions(file, fs::Permissions::from_mode(0o400)).unwrap();
    assert_eq!(init(&world, &["--client=claude", "--exclusive"]).code, 1);
    assert!(!world.has(".claude/settings.json"));
    assert_contains!(
        world.cli(&["uninit"]).stdout,
        "No change by init is on record"
    );
}

#[test]
fn a_shell_that_the_persons_rule_keeps_on_is_not_called_off() {
    for rules in [
        json!({ "permission": { "bash": "ask", "*": "allow" } }),
        json!({ "agent": { "build": { "permission": { "bash": "allow" } } } }),
    ] {
        let world = new_user();
        world.write(OPENCODE, &rules.to_string());
        let ran = init(&world, &["--client=opencode", "--exclusive"]);
        assert_eq!(ran.code, 1);
        assert_contains!(about_clients(&world), "still on", "A rule of yours");
    }
    let world = new_user();
    let deny = "[[rule]]\ntoolName = [\"run_shell_command\"]\ndecision = \"deny\"\npriority = 5\n";
    world.write(".gemini/policies/mine.toml", deny);
    assert_contains!(init(&world, &["--client=gemini"]).stdout, "shell is off");
    world.write(
        ".gemini/policies/mine.toml",
        &format!("{deny}commandPrefix = \"x\"\n"),
    );
    assert_contains!(about_clients(&world), "still on");
}

#[test]
fn an_older_entry_comes_to_load_at_the_start_and_to_pass_the_proxy_by_name() {
    let mut world = new_user();
    world.set("HTTPS_PROXY", "http://me:secret@127.0.0.1:9");
    let old = json!({ "mcpServers": { "wezterm": { "command": BINARY, "args": ["--project", "/mine"], "env": { "NO_PROXY": "mine" } } } });
    for name in [".claude.json", ".cursor/mcp.json", ".gemini/settings.json"] {
        world.write(name, &old.to_string());
    }
    assert_contains!(
        about_clients(&world),
        "claude: the entry lacks `alwaysLoad`"
    );
    init(&world, &[ALL]);
    assert!(!about_clients(&world).contains("lacks"));
    let entry = |name| settings(&world, name)["mcpServers"]["wezterm"].take();
    assert_has!(entry(".claude.json"), "alwaysLoad": true);
    assert_has!(entry(".cursor/mcp.json"), "args": ["--project", "/mine"]);
    assert_has!(entry(".cursor/mcp.json")["env"], "https_proxy": "${env:https_proxy}", "NO_PROXY": "mine");
    assert_has!(entry(".gemini/settings.json")["env"], "HTTPS_PROXY": "$HTTPS_PROXY");
    assert_contains!(
        world.read(".codex/config.toml"),
        "\"HTTPS_PROXY\"",
        "omit_tools_from = [\"deferred\"]"
    );
    assert_eq!(
        world
            .run(world.command("grep").args(["-r", "secret@", "."]))
            .code,
        1
    );
}

#[test]
fn an_editors_entry_names_the_open_folder_and_starts_without_one() {
    let mut world = World::new();
    world.write("app/.git/HEAD", "ref: refs/heads/main\n");
    world.write("${workspaceFolder}/.git/HEAD", "ref: refs/heads/main\n");
    world.set("HTTPS_PROXY", "${env:HTTPS_PROXY}");
    let (home, app) = (
        world.home.display().to_string(),
        world.home.join("app").display().to_string(),
    );
    for (client, key) in [("cursor", "mcpServers"), ("vscode", "servers")] {
        let printed: Value =
            serde_json::from_str(&world.cli(&["client-config", client]).stdout).unwrap();
        let given = printed[key]["wezterm"]["args"].as_array().unwrap();
        for (open, used) in [
            (&*app, &app),
            (&*home, &home),
            ("", &home),
            ("${workspaceFolder}", &home),
        ] {
            let arguments = given
                .iter()
                .map(|it| text(it).replace("${workspaceFolder}", open));
            let server =
                Server::spawn(world.command(BINARY).args(arguments)).initialized(json!({}));
            assert_has!(server.exec("echo $PWD ${HTTPS_PROXY-none}"), "stdout": format!("{used} none\n"));
        }
    }
}

#[test]
fn a_tool_that_takes_a_host_and_acts_there_is_open_world() {
    let world = World::new();
    let tools = world.server().tools();
    let hints =
        |name: &str| &tools.iter().find(|tool| tool["name"] == name).unwrap()["annotations"];
    assert_has!(hints("start_session"), "openWorldHint": true, "destructiveHint": false, "readOnlyHint": false);
    assert_has!(hints("exec_once"), "openWorldHint": true);
    assert_has!(hints("focus_ui"), "openWorldHint": false);
}

#[test]
fn an_entry_that_the_client_could_not_use_is_not_written() {
    for (content, cause) in [
        (r#"{"mcpServers": {}, "mcpServers": {"b": {}}}"#, "twice"),
        (
            r#"{"mcpServers": {"wezterm": {"type": "http", "url": "http://localhost:1"}}}"#,
            "another name",
        ),
    ] {
        let world = new_user();
        world.write(".claude.json", content);
        let ran = init(
            &world,
            &["--client=claude", "--exclusive", "--auto-approve"],
        );
        assert_contains!(ran.stderr, "was left as it is", cause);
        assert_eq!((ran.code, &*world.read(".claude.json")), (1, content));
        assert!(!world.has(".claude/settings.json"));
    }
}

#[test]
fn a_client_in_which_this_server_is_turned_off_keeps_its_shell() {
    for (client, file, content) in [
        (
            "codex",
            ".codex/config.toml",
            "[mcp_servers.wezterm]\ncommand = 'mcp-wezterm'\nenabled = false\n",
        ),
        (
            "opencode",
            ".config/opencode/opencode.json",
            r#"{"mcp": {"wezterm": {"enabled": false}}}"#,
        ),
        (
            "gemini",
            ".gemini/settings.json",
            r#"{"mcp": {"allowed": ["other"]}}"#,
        ),
        (
            "gemini",
            ".gemini/settings.json",
            r#"{"mcp": {"excluded": ["wezterm"]}}"#,
        ),
        (
            "claude",
            ".claude/settings.json",
            r#"{"permissions": {"deny": ["mcp__wezterm"]}}"#,
        ),
    ] {
        let world = new_user();
        world.write(file, content);
        let ran = init(&world, &["--client", client, "--exclusive"]);
        assert_eq!(ran.code, 1, "{}", ran.stdout);
        assert_contains!(
            about_clients(&world),
            "is still on",
            "turns this server off",
            file
        );
    }
}

#[test]
fn doctor_names_a_client_that_has_come_to_have_no_shell() {
    let world = new_user();
    assert_eq!(init(&world, &["--client=codex", "--exclusive"]).code, 0);
    let (file, gone) = (".codex/config.toml", "/gone/mcp-wezterm");
    let text = world.read(file).replace(BINARY, gone);
    world.write(file, &text.replace("required = true", "enabled = false"));
    assert_contains!(about_clients(&world), "no shell at all", gone);
}
