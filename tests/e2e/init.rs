//! `init` and `client-config`. tests/clients has the real clients read what they write.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

/// A home without a configuration, and a project in it.
pub fn new_user() -> World {
    let mut world = World::new();
    world.env.remove("CONFIG");
    world.set("SSH_AUTH_SOCK", "/tmp/ssh-today/agent.1");
    world.write("app/.git/HEAD", "ref: refs/heads/main\n");
    world
}

pub fn init(world: &World, arguments: &[&str]) -> Ran {
    world.run(
        world
            .command(&world.binary)
            .current_dir(world.home.join("app"))
            .arg("init")
            .args(arguments),
    )
}

pub fn everything(world: &World) -> String {
    let list =
        "find . -type f ! -path './.mcp-tools/*' -exec md5sum {} + | sort; find . -name .mcp-tools";
    world.run(world.command("sh").args(["-c", list])).stdout
}

#[test]
fn it_sets_up_what_is_installed_keeps_all_else_and_can_be_run_twice() {
    let world = new_user();
    let files = [
        (
            ".gemini/settings.json",
            "\u{feff}{\r\n  // my theme\r\n  \"theme\": \"dark\" /* é */\r\n}\r\n",
        ),
        (
            ".codex/config.toml",
            "# mine\r\nmodel = \"m\" # best\r\n\r\n[mcp_servers.other]\r\ncommand = \"o\"\r\n",
        ),
        (
            ".config/opencode/opencode.jsonc",
            "{\n\t\"mcp\": {\n\t\t// first\n\t\t\"other\": {\"type\": \"remote\"},\n\t},\n}",
        ),
        (
            ".claude.json",
            "{\n  \"big\": 12345678901234567890123,\n  \"mcpServers\": {}\n}",
        ),
        (".cursor/mcp.json", ""),
    ];
    files
        .iter()
        .for_each(|(name, content)| drop(world.write(name, content)));
    let before = everything(&world);
    assert_contains!(
        init(&world, &["--dry-run"]).stdout,
        "Would write",
        "codex: would change"
    );
    assert_eq!(everything(&world), before);

    let ran = init(&world, &[]);
    assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
    assert_contains!(
        ran.stdout,
        "agents can now write",
        "--auto-approve",
        "ok   bash"
    );
    assert!(!ran.stdout.contains("vscode"));
    for (name, old) in files {
        let new = world.read(name);
        let mut kept = new.chars();
        assert!(old.chars().all(|c| kept.any(|other| other == c)), "{new}");
        assert!(
            new.contains(BINARY)
                && !new.contains("ssh-today")
                && !new.contains("trust")
                && !new.contains("approve"),
            "{new}"
        );
        assert_eq!(
            new.matches("\r\n").count() == new.matches('\n').count(),
            old.contains('\r'),
            "{new:?}"
        );
        assert_eq!(world.read(&format!("{name}.bak-1")), old);
    }
    let after = everything(&world);
    assert_contains!(
        init(&world, &[]).stdout,
        "Kept the configuration",
        "up to date"
    );
    assert_eq!(everything(&world), after);

    assert_contains!(
        init(&world, &["--auto-approve"]).stdout,
        "without a question of its own"
    );
    assert_contains!(
        world.read(".gemini/settings.json"),
        "\"trust\": true",
        "\"$SSH_AUTH_SOCK\""
    );
    assert_contains!(
        world.read(".codex/config.toml"),
        "default_tools_approval_mode = \"approve\"",
        "env_vars = ["
    );
    assert_contains!(world.read(".claude/settings.json"), "\"mcp__wezterm\"");
    assert_eq!(world.read(".codex/config.toml.bak-1"), files[1].1);

    let server = Server::spawn(world.command(BINARY).current_dir(world.home.join("app")))
        .initialized(json!({}));
    assert_contains!(server.greeting["instructions"], "workspace (default)");
    let backup = json!({ "command": "cat ~/.codex/config.toml.bak-1", "profile": "read_only" });
    assert_has!(server.call("check_command", backup), "verdict": "deny");
    if workspace::has_landlock() {
        assert_has!(server.exec("touch made"), "exit_code": 0, "confined": true);
    }
}

#[test]
fn an_entry_that_is_there_keeps_its_limits_and_loses_what_is_stale() {
    let world = new_user();
    let old = json!({ "mcpServers": { "wezterm": { "command": "uvx", "args": ["mcp-wezterm", "--profiles=read_only"], "env": { "CONFIG": "/mine.yaml", "XAUTHORITY": "/mine", "SSH_AUTH_SOCK": "/tmp/old" } } } });
    let real = world.write("dotfiles/claude.json", &old.to_string());
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, world.home.join(".claude.json")).unwrap();
    world.write(
        ".codex/config.toml",
        "mcp_servers = { wezterm = { command = \"uv\", args = [\"run\", \"x\"] } }\n",
    );
    let ran = init(&world, &["--client", "claude", "--client", "codex"]);
    assert_contains!(ran.stdout, "codex: replacing", "uv run x");
    let new: Value = serde_json::from_str(&world.read("dotfiles/claude.json")).unwrap();
    assert_has!(new["mcpServers"]["wezterm"], "command": BINARY, "args": ["--profiles", "read_only"], "env": { "CONFIG": "/mine.yaml", "XAUTHORITY": "/mine" });
    assert!(world.home.join(".claude.json").is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_contains!(world.read(".codex/config.toml"), BINARY, "args = []");
    init(&world, &["--client", "claude", "--config", "other.yaml"]);
    assert_contains!(world.read(".claude.json"), "other.yaml", "read_only");
}

#[test]
fn a_file_that_cannot_be_understood_is_left_alone_and_the_others_are_done() {
    for (content, cause) in [
        ("{\"a\": 1 \"b\": 2}", "line 1"),
        ("{\"mcpServers\": []}", "`mcpServers`"),
        ("[]", "top level"),
    ] {
        let world = new_user();
        world.write(".cursor/mcp.json", content);
        let ran = init(&world, &["--client", "cursor,gemini"]);
        assert_contains!(
            ran.stderr,
            ".cursor/mcp.json was left",
            cause,
            "client-config cursor"
        );
        assert_eq!(
            (ran.code, world.read(".cursor/mcp.json")),
            (1, content.into())
        );
        assert_contains!(world.read(".gemini/settings.json"), BINARY);
    }
}

#[test]
fn the_home_folder_is_not_trusted_and_an_agent_cannot_run_it() {
    let mut world = World::new();
    let refused = world
        .server()
        .exec(&format!("env -i HOME=$HOME {BINARY} init --client codex"));
    assert_contains!(refused["stderr"], "does not run from an agent's command");
    assert!(!world.has(".codex") && !world.has(".config"));
    world.env.remove("CONFIG");
    assert_contains!(
        world.cli(&["init"]).stdout,
        "No project is trusted",
        "Give a project's folder\n",
        "No MCP client was found"
    );
    assert_eq!(world.cli(&["grants", "--json"]).stdout.trim(), "[]");
}

#[test]
fn a_program_in_a_cache_is_copied_to_where_it_stays() {
    let mut world = new_user();
    world.write("cache/CACHEDIR.TAG", "");
    world.write("cache/archive/x/pyvenv.cfg", "");
    world.binary = world.write("cache/archive/x/bin/mcp-wezterm", "");
    fs::copy(BINARY, &world.binary).unwrap();
    until_true("the copy runs", || {
        world.command(&world.binary).arg("-V").output().is_ok()
    });
    init(&world, &["--client", "cursor"]);
    fs::remove_dir_all(world.home.join("cache")).unwrap();
    let settings: Value = serde_json::from_str(&world.read(".cursor/mcp.json")).unwrap();
    world.binary = text(&settings["mcpServers"]["wezterm"]["command"]).into();
    assert!(!world.server().tools().is_empty());
}

#[test]
fn a_printed_entry_works_also_where_its_references_stay_unresolved() {
    let mut world = World::new();
    world.set("DISPLAY", ":7");
    for (client, key, display) in [
        ("cursor", "mcpServers", json!("${env:DISPLAY}")),
        ("claude", "mcpServers", json!(null)),
        ("gemini", "mcpServers", json!("$DISPLAY")),
        ("vscode", "servers", json!("${env:DISPLAY}")),
    ] {
        let printed: Value =
            serde_json::from_str(&world.cli(&["client-config", client]).stdout).unwrap();
        let entry = &printed[key]["wezterm"];
        assert_eq!(entry["env"]["DISPLAY"], display);
        let mut command = world.command(text(&entry["command"]));
        command
            .env_remove("CONFIG")
            .env_remove("DISPLAY")
            .args(entry["args"].as_array().unwrap().iter().map(text));
        command.envs(
            entry["env"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, text(value))),
        );
        let server = Server::spawn(&mut command).initialized(json!({}));
        assert_has!(server.exec("echo ${DISPLAY-none}"), "stdout": "none\n");
    }
    assert_contains!(
        world.cli(&["client-config", "codex"]).stdout,
        "[mcp_servers.wezterm]\ncommand = \"/",
        "env_vars = [\"DISPLAY\""
    );
    assert_contains!(
        world.cli(&["client-config", "opencode"]).stdout,
        "\"type\": \"local\""
    );
}

#[test]
fn a_client_that_cuts_by_lines_gets_results_that_fit_and_loses_nothing() {
    let world = World::new();
    let server = Server::spawn(&mut world.command(BINARY));
    let client = json!({ "name": "opencode", "version": "1" });
    server.response(server.request(
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
    ));
    let call = server.begin(
        "exec_once",
        json!({ "command": "seq 3000; yes '' | head -9000 >&2" }),
    );
    let result = server.response(call)["result"].take();
    assert!((1000..2000).contains(&text(&result["content"][0]["text"]).lines().count()));
    let job = server.session(text(&result["structuredContent"]["session_id"]));
    assert!(
        text(&job.read(json!({ "cursor": 0 }))["stdout"])
            .lines()
            .count()
            < 2000
    );
    assert_eq!(job.pages(json!(0)), numbers(3000));
}

const CONFIG: &str = ".config/mcp-wezterm/config.yaml";
const WRITTEN_BY_0_1: &str = include_str!("../data/config-of-init-0.1.0.yaml");
const BEFORE_WORKSPACES: &str = include_str!("../data/config-before-workspaces.yaml");

/// What `doctor` says about the configuration, after the line that names the file.
fn about_config(world: &World) -> String {
    let report = world.cli(&["doctor"]).stdout;
    let lines = report
        .lines()
        .filter(|line| line[5..].starts_with("config "));
    lines.skip(1).collect::<Vec<_>>().join("\n")
}

#[test]
fn an_unchanged_earlier_copy_is_replaced_and_keeps_its_default_profile() {
    let from_windows = format!("\u{feff}{}", WRITTEN_BY_0_1.replace('\n', "\r\n"));
    for (old, default) in [
        (WRITTEN_BY_0_1, "workspace"),
        (&from_windows, "workspace"),
        (BEFORE_WORKSPACES, "read_only"),
    ] {
        let world = new_user();
        world.write(CONFIG, old);
        assert_contains!(about_config(&world), "`mcp-wezterm init` replaces");
        assert_contains!(init(&world, &["--dry-run"]).stdout, "Would replace");
        assert_eq!(world.read(CONFIG), old);
        assert_contains!(init(&world, &[]).stdout, "Replaced");
        assert_eq!(world.read(&format!("{CONFIG}.bak-1")), old);
        assert_contains!(world.read(CONFIG), "\nEXTENDS: built-in\n");
        assert_eq!(about_config(&world), "");
        let server = world.server();
        assert_contains!(
            server.greeting["instructions"],
            format!("{default} (default)")
        );
        let key = json!({ "command": "cat ~/.ssh/id_rsa", "profile": "read_only" });
        assert_has!(server.call("check_command", key), "verdict": "deny");
    }
}

#[test]
fn a_changed_copy_is_kept_and_doctor_names_what_it_lacks() {
    let world = new_user();
    let changed = BEFORE_WORKSPACES.replace("\"reboot\"", "\"halt\"");
    world.write(CONFIG, &changed);
    assert_contains!(init(&world, &[]).stdout, "Kept the configuration");
    assert_eq!(world.read(CONFIG), changed);
    assert_contains!(
        about_config(&world),
        "warn config      this file does not get",
        "Add `EXTENDS: built-in`",
        "lacks the built-in profiles: workspace",
        "DENYLIST of `read_only`, `ops` lacks these built-in entries: reboot\n",
        "~/.ssh, ",
        "*TOKEN*, ",
        "NETWORK of `read_only`, `ops` is looser than the built-in value: ask"
    );
    world.write(CONFIG, "profiles: {mine: {ALLOWED_PATHS: [$PROJECT]}}");
    assert_contains!(about_config(&world), "PROTECTED_PATHS of `mine` lacks");
    world.write(
        CONFIG,
        "EXTENDS: built-in\nprofiles: {ops: {HIDDEN_PATHS: {REMOVE: ~/.ssh}}}",
    );
    assert_eq!(
        about_config(&world),
        "ok   config      HIDDEN_PATHS of `ops` lacks these built-in entries: ~/.ssh"
    );
}
