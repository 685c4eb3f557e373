//! `uninit` takes back what `init` added to the clients' files, and nothing else.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::init::{everything, init, new_user};
use crate::support::*;

const EVERYTHING: [&str; 3] = [
    "--client=claude,codex,gemini,opencode,cursor,vscode",
    "--exclusive",
    "--auto-approve",
];
const CLAUDE: &str = ".claude.json";
const CLAUDE_RULES: &str = ".claude/settings.json";
const CODEX: &str = ".codex/config.toml";
const HOOKS: &str = ".cursor/hooks.json";
const OPENCODE: &str = ".config/opencode/opencode.json";
const RECORD: &str = ".mcp-tools/mcp-wezterm/state/sessions.json.d/grants/init.json";

#[track_caller]
fn succeeds(ran: Ran) -> String {
    assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
    ran.stdout
}

fn settings(world: &World, name: &str) -> Value {
    serde_json::from_str(&world.read(name)).unwrap()
}

#[track_caller]
fn replace(world: &World, name: &str, old: &str, new: &str) {
    let text = world.read(name);
    assert_contains!(text, old);
    world.write(name, &text.replacen(old, new, 1));
}

#[track_caller]
fn assert_come_back(files: &[(&str, &str)]) {
    let world = new_user();
    for (name, content) in files {
        world.write(name, content);
    }
    succeeds(init(&world, &EVERYTHING[..1]));
    succeeds(init(&world, &EVERYTHING));
    let before = (everything(&world), world.read(RECORD));
    assert_contains!(
        succeeds(world.cli(&["uninit", "--dry-run"])),
        "would change"
    );
    assert_eq!((everything(&world), world.read(RECORD)), before);
    for _ in 0..2 {
        succeeds(world.cli(&["uninit"]));
        for (name, content) in files {
            assert!(world.has(name) && !world.has(RECORD));
            assert_eq!(world.read(name), *content, "{name}");
        }
    }
}

#[test]
fn each_file_comes_back_byte_for_byte() {
    assert_come_back(&[
        (
            ".gemini/settings.json",
            "\u{feff}{\r\n  // my theme\r\n  \"theme\": \"dark\" /* é */\r\n}\r\n",
        ),
        (
            CODEX,
            "\u{feff}# mine\r\nmodel = \"m\" # best\r\n\r\n[mcp_servers.other]\r\ncommand = \"o\"\r\n\r\n# last\r\n",
        ),
        (
            ".config/opencode/opencode.jsonc",
            "{\n\t\"mcp\": {\n\t\t// first\n\t\t\"other\": {\"type\": \"remote\"},\n\t},\n}",
        ),
        (
            CLAUDE,
            "{\n  \"big\": 12345678901234567890123,\n  \"mcpServers\": {}\n}",
        ),
        (
            CLAUDE_RULES,
            "{\n  \"permissions\": {\n    \"allow\": [],\n    \"deny\": [\"Read(.env)\"]\n  }\n}\n",
        ),
        (".cursor/mcp.json", ""),
        (
            HOOKS,
            "{\n  \"version\": 1,\n  \"hooks\": {\n    \"preToolUse\": [\n      { \"command\": \"mine\" } // why\n    ]\n  }\n}\n",
        ),
    ]);
}

#[test]
fn a_file_that_nobody_else_has_changed_gets_its_layout_back() {
    assert_come_back(&[
        (CLAUDE, r#"{"a":1,"mcpServers":{"x":{"command":"y"}}}"#),
        (CLAUDE_RULES, "{\n}\n"),
        (CODEX, "model = \"m\"\r\n[tui]\nx = 1"),
        (".config/Code/User/mcp.json", "// nothing yet\n"),
        (OPENCODE, "\n"),
    ]);
}

#[test]
fn a_backup_takes_the_place_of_no_change_by_the_person() {
    let changes: [fn(&World); 3] = [
        |world| replace(world, CLAUDE, "\"a\"", "\"b\""),
        |world| {
            replace(world, CLAUDE, "\"a\"", "\"b\"");
            succeeds(init(world, &["--client=claude", "--profiles=ops"]));
        },
        |world| drop(world.write(".claude.json.bak-1", r#"{"c":1}"#)),
    ];
    for (change, key) in changes.into_iter().zip(["b", "b", "a"]) {
        let world = new_user();
        world.write(CLAUDE, r#"{"a":1}"#);
        succeeds(init(&world, &["--client=claude"]));
        change(&world);
        succeeds(world.cli(&["uninit"]));
        assert_eq!(settings(&world, CLAUDE), json!({ key: 1 }));
    }
}

#[test]
fn several_inits_at_once_are_all_taken_back() {
    let world = new_user();
    let script = "for client in claude codex gemini opencode cursor; do \"$0\" init --exclusive --client $client & done; wait";
    let said = succeeds(world.run(world.command("sh").args(["-c", script, BINARY])));
    assert_eq!(said.matches("off from its next start").count(), 5, "{said}");
    succeeds(world.cli(&["uninit"]));
    for made in [CLAUDE, CLAUDE_RULES, CODEX, HOOKS, OPENCODE, ".gemini"] {
        assert!(!world.has(made), "{made}");
    }
}

#[test]
fn settings_and_entries_that_the_person_had_before_are_theirs() {
    assert_come_back(&[
        (
            CLAUDE_RULES,
            "{ \"permissions\": { \"deny\": [\"Bash\"], \"allow\": [\"mcp__wezterm\"] } }",
        ),
        (
            CLAUDE,
            "{\n  \"mcpServers\": {\n    \"wezterm\": {\n      \"command\": \"uvx\",\n      \"args\": [ \"mcp-wezterm\" /* mine */ ]\n    }\n  }\n}\n",
        ),
        (
            CODEX,
            "[features]\nshell_tool = true # for now\n\n[mcp_servers.wezterm]\ncommand = 'other'\nenv_vars = [\"DISPLAY\", \"MINE\"]\n",
        ),
        (
            OPENCODE,
            "{\n  \"permission\": {\n    \"bash\": {\n      // careful\n      \"*\": \"ask\",\n      \"git *\": \"allow\"\n    },\n    \"edit\": \"ask\"\n  }\n}\n",
        ),
    ]);
    assert_come_back(&[
        (
            CODEX,
            "features.memories = true\nmcp_servers.other.command = \"o\"\n",
        ),
        (OPENCODE, "{\n  \"permission\": \"ask\"\n}\n"),
        (
            ".gemini/policies/mcp-wezterm.toml",
            "[[rule]]\ntoolName = \"mine\"\n",
        ),
    ]);
}

#[test]
fn files_and_folders_that_init_made_go_and_a_link_stays_a_link() {
    let world = new_user();
    let real = world.write("dotfiles/codex.toml", "model = \"m\"\n");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(world.home.join(".codex")).unwrap();
    symlink(&real, world.home.join(CODEX)).unwrap();
    succeeds(init(&world, &EVERYTHING));
    succeeds(world.cli(&["uninit", "--client=gemini"]));
    assert!(!world.has(".gemini") && world.has(CLAUDE));
    succeeds(world.cli(&["uninit"]));
    for made in [
        CLAUDE,
        ".claude",
        ".cursor",
        ".config/Code",
        ".config/opencode",
    ] {
        assert!(!world.has(made), "{made}");
    }
    assert!(world.home.join(CODEX).is_symlink());
    assert_eq!(world.read("dotfiles/codex.toml"), "model = \"m\"\n");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_file_is_found_where_init_wrote_it() {
    let mut world = new_user();
    world.set("CODEX_HOME", "codex");
    succeeds(init(&world, &["--client=codex", "--exclusive"]));
    assert!(world.has("app/codex/config.toml"));
    world.env.remove("CODEX_HOME");
    succeeds(world.cli(&["uninit"]));
    assert!(!world.has("app/codex"));
}

#[test]
fn what_the_person_has_changed_since_stays() {
    let world = new_user();
    succeeds(init(&world, &EVERYTHING));
    replace(&world, OPENCODE, "\"deny\"", "\"ask\"");
    replace(&world, CLAUDE, BINARY, "/opt/another-server");
    replace(
        &world,
        CLAUDE_RULES,
        "\"Bash\"",
        "\"WebFetch\", /* why */ \"Bash\"",
    );
    replace(&world, HOOKS, "\"hooks\": {", "\"hooks\": { \"stop\": [],");
    replace(
        &world,
        CODEX,
        "[mcp_servers.wezterm]\n",
        "# above\n[mcp_servers.wezterm]\ntool_timeout_sec = 77\n",
    );
    replace(
        &world,
        CODEX,
        "shell_tool = false\n",
        "# inside\nshell_tool = false\nmemories = true\n",
    );
    let claude = world.read(CLAUDE);
    let said = succeeds(world.cli(&["uninit"]));
    assert_contains!(
        said,
        "`permission.bash` in",
        "`mcpServers.wezterm` in",
        "stay in the backup"
    );
    assert_eq!(
        settings(&world, OPENCODE),
        json!({ "permission": { "bash": "ask" } })
    );
    assert_eq!(world.read(CLAUDE), claude);
    assert_eq!(
        world.read(CLAUDE_RULES).replace(char::is_whitespace, ""),
        "{\"permissions\":{\"deny\":[\"WebFetch\"/*why*/]}}"
    );
    assert_eq!(
        settings(&world, HOOKS),
        json!({ "version": 1, "hooks": { "stop": [] } })
    );
    assert_eq!(
        world.read(CODEX),
        "# above\n\n[features]\n# inside\nmemories = true\n"
    );
    assert_contains!(
        world.read(&format!("{CODEX}.bak-1")),
        "tool_timeout_sec = 77"
    );
}

#[test]
fn a_command_line_is_never_taken_back_by_half() {
    let world = new_user();
    let own = json!({ "mcpServers": { "wezterm": { "command": "uvx", "args": ["mcp-wezterm"] } } });
    world.write(CLAUDE, &own.to_string());
    succeeds(init(&world, &["--client=claude"]));
    replace(&world, CLAUDE, "[]", "[\"--profiles\", \"ops\"]");
    succeeds(world.cli(&["uninit"]));
    assert_has!(settings(&world, CLAUDE)["mcpServers"]["wezterm"], "command": BINARY, "args": ["--profiles", "ops"]);

    let world = new_user();
    succeeds(init(&world, &["--client=claude"]));
    world.write(CLAUDE, &own.to_string());
    succeeds(init(&world, &["--client=claude"]));
    succeeds(world.cli(&["uninit"]));
    assert_eq!(settings(&world, CLAUDE), own);
}

#[test]
fn what_the_first_release_wrote_goes_too_also_after_another_init() {
    for runs_again in [false, true] {
        let world = new_user();
        let program = "/usr/local/bin/mcp-wezterm";
        let entry =
            json!({ "command": program, "args": ["--profiles", "ops"], "env": { "LANG": "C" } });
        world.write(
            CLAUDE,
            &json!({ "mcpServers": { "wezterm": entry, "other": {} } }).to_string(),
        );
        world.write(
            CLAUDE_RULES,
            r#"{ "permissions": { "allow": ["Read", "mcp__wezterm"] } }"#,
        );
        world.write(CODEX, &format!("model = \"m\"\n\n[mcp_servers.wezterm]\ncommand = \"{program}\"\nargs = []\nenv_vars = [\"DISPLAY\"]\n\n[mcp_servers.wezterm.env]\nLANG = \"C\"\n"));
        world.write(
            OPENCODE,
            &json!({ "mcp": { "wezterm": { "type": "local", "command": [program] } } }).to_string(),
        );
        if runs_again {
            succeeds(init(&world, &EVERYTHING));
        }
        succeeds(world.cli(&["uninit"]));
        assert_eq!(
            settings(&world, CLAUDE),
            json!({ "mcpServers": { "other": {} } })
        );
        assert_eq!(
            settings(&world, CLAUDE_RULES),
            json!({ "permissions": { "allow": ["Read"] } })
        );
        assert_eq!(world.read(CODEX), "model = \"m\"\n");
        assert_eq!(settings(&world, OPENCODE), json!({ "mcp": {} }));
    }
}

#[test]
fn no_client_is_left_without_any_shell() {
    let mut world = new_user();
    world.set("STATE_FILE", world.outside("elsewhere/sessions.json"));
    succeeds(init(&world, &EVERYTHING));
    let (state, before) = (world.env.remove("STATE_FILE").unwrap(), everything(&world));
    assert_contains!(world.cli(&["uninit"]).stdout, "STATE_FILE", "stays off");
    assert_eq!(everything(&world), before);

    world.set("STATE_FILE", state);
    let rules = world.read(CLAUDE_RULES);
    world.write(CLAUDE_RULES, "{ broken");
    let ran = world.cli(&["uninit"]);
    assert_contains!(ran.stderr, "settings.json was left", "run uninit again");
    assert!(ran.code == 1 && world.has(CLAUDE) && !world.has(".gemini"));
    world.write(CLAUDE_RULES, &rules);
    succeeds(world.cli(&["uninit"]));
    assert!(!world.has(CLAUDE) && !world.has(CLAUDE_RULES));
}

#[test]
fn an_agent_can_neither_run_it_nor_write_its_record() {
    let world = World::new();
    succeeds(world.cli(&["init", "--client=claude", "--exclusive"]));
    let before = everything(&world);
    let refused = world
        .server()
        .exec(&format!("env -i HOME=$HOME {BINARY} uninit"));
    assert_contains!(refused["stderr"], "does not run from an agent's command");
    assert_eq!(everything(&world), before);

    workspace::on_each_system(|workspace| {
        workspace.cli(&["init", "--client=claude", "--exclusive"]);
        let (record, path) = (
            workspace.world.read(RECORD),
            workspace.world.home.join(RECORD),
        );
        assert_contains!(record, "Bash");
        let script = format!(
            "python3 -c 'print(\"tried\"); open(\"{}\", \"w\")'",
            path.display()
        );
        assert_has!(workspace.server().inside(&script), "stdout": "tried\n", "exit_code": 1);
        assert_eq!(workspace.world.read(RECORD), record);
    });
}

#[test]
fn a_record_of_format_1_opens_and_a_later_or_damaged_one_stops_all_changes() {
    let world = new_user();
    let sample = include_str!("../data/init-format-1.json")
        .replace("/home/me", world.home.to_str().unwrap());
    world.write(CODEX, "[features]\nshell_tool = false\n\n[mcp_servers.wezterm]\ncommand = \"/usr/bin/mcp-wezterm\"\n");
    world.write(CLAUDE_RULES, r#"{ "permissions": { "deny": ["Bash"] } }"#);
    for (record, cause) in [
        (
            sample.replace("\"version\": 1", "\"version\": 2"),
            "a later release",
        ),
        (sample[..99].into(), "EOF"),
    ] {
        world.write(RECORD, &record);
        let before = everything(&world);
        for ran in [world.cli(&["uninit"]), init(&world, &EVERYTHING)] {
            assert_contains!(ran.stderr, "init.json", cause);
            assert_eq!((ran.code, &everything(&world)), (1, &before));
        }
    }
    world.write(RECORD, &sample);
    succeeds(world.cli(&["uninit"]));
    assert_eq!(world.read(CODEX), "[features]\nshell_tool = true\n");
    assert!(!world.has(".claude"));
}
