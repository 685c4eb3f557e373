//! A client's own shell tool, which runs commands outside the walls and without undo.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::client::{CLAUDE_RULE, Client, NAME};
use super::document::{Document, DocumentError};
use super::entry::turned_off_by;
use super::settings_file::{self, FileError};

pub(super) const MEANS: &str =
    "What an agent runs there meets none of mcp-wezterm's walls, and cannot be undone";
const CLAUDE_TOOL: &str = "Bash";
const GEMINI_TOOL: &str = "run_shell_command";
/// The highest, so that no rule from an earlier "always allow" comes first.
const GEMINI_PRIORITY: u64 = 999;
const OPENCODE_TOOL: &str = "bash";
const CURSOR_TOOL: &str = "Shell";
const CURSOR_ADVICE: &str =
    "This shell is turned off. Run commands with the tools of the MCP server wezterm.";

#[derive(PartialEq)]
pub(super) enum OwnShell {
    Off,
    /// [`turn_off`] would end that.
    On,
    /// Only the person can turn it off, in this way.
    Beyond(String),
}

impl OwnShell {
    /// By the settings for all projects. A project's own can differ.
    pub(super) fn of(client: Client, home: &Path) -> Result<Self, FileError> {
        if client == Client::Vscode {
            let way = "No file tells whether it is, and init cannot turn it off: in the Chat view, open Configure Tools, and untick the tools that run commands in a terminal";
            return Ok(Self::Beyond(way.into()));
        }
        let path = client.rules_file(home);
        let mut settings = settings_file::open(&path)?;
        if is_off(client, &settings.get(&[])) || (client == Client::Gemini && gemini_denies(home)) {
            return Ok(Self::Off);
        }
        if let Some(obstacle) = obstacle(client, home) {
            return Ok(Self::Beyond(format!(
                "{obstacle}, so it would have no shell at all. Change that, and run `mcp-wezterm init --exclusive`"
            )));
        }
        turn_off(client, &mut settings)?;
        Ok(match is_off(client, &settings.get(&[])) {
            true => Self::On,
            false => Self::Beyond(format!(
                "A rule of yours in {} comes before the one that would turn it off. Remove that, and run `mcp-wezterm init --exclusive`",
                path.display()
            )),
        })
    }

    /// What to tell the person, unless it is off.
    pub(super) fn warning(&self, client: Client) -> Option<String> {
        let name = client.name();
        match self {
            Self::Off => None,
            Self::On => Some(format!(
                "{name}: its own shell is still on. {MEANS}. `mcp-wezterm init --exclusive --client {name}` turns it off"
            )),
            Self::Beyond(way) if client == Client::Vscode => {
                Some(format!("{name}: its own shell may be on. {MEANS}. {way}"))
            }
            Self::Beyond(way) => Some(format!("{name}: its own shell is still on. {MEANS}. {way}")),
        }
    }
}

/// Which of the person's settings keeps `client` from using this server, in words.
pub(super) fn obstacle(client: Client, home: &Path) -> Option<String> {
    let (path, setting) = if client == Client::Claude {
        let path = client.rules_file(home);
        let denied = settings_file::open(&path)
            .ok()?
            .get(&["permissions", "deny"]);
        let is_for_all_tools =
            |rule: &Value| *rule == CLAUDE_RULE || *rule == format!("{CLAUDE_RULE}__*");
        denied
            .as_array()?
            .iter()
            .any(is_for_all_tools)
            .then_some((path, "`permissions.deny`"))?
    } else {
        let path = client.file(home);
        let setting = turned_off_by(client, &settings_file::open(&path).ok()?)?;
        (path, setting)
    };
    Some(format!(
        "In {}, {setting} turns this server off",
        path.display()
    ))
}

/// `settings` are those of [`Client::rules_file`].
pub(super) fn turn_off(client: Client, settings: &mut Document) -> Result<(), DocumentError> {
    match client {
        Client::Claude => settings.include(&["permissions"], "deny", [CLAUDE_TOOL]),
        Client::Codex => {
            // Otherwise Codex begins without a server that is slow to start, and so without any shell.
            settings.set_default(&[client.servers_key(), NAME], "required", true.into())?;
            settings.set(&["features"], "shell_tool", false.into())
        }
        Client::Gemini => settings.include(&[], "rule", [gemini_rule()]),
        Client::Opencode => match settings.get(&["permission"]) {
            Value::String(all) => settings.set(
                &[],
                "permission",
                json!({ "*": all, OPENCODE_TOOL: "deny" }),
            ),
            _ => settings.set(&["permission"], OPENCODE_TOOL, "deny".into()),
        },
        Client::Cursor => {
            settings.set_default(&[], "version", 1.into())?;
            settings.include(&["hooks"], "preToolUse", [cursor_hook()])
        }
        Client::Vscode => Ok(()),
    }
}

fn is_off(client: Client, settings: &Value) -> bool {
    let has =
        |list: &Value, element: Value| list.as_array().is_some_and(|all| all.contains(&element));
    match client {
        Client::Claude => [CLAUDE_TOOL, "Bash(*)"]
            .into_iter()
            .any(|rule| has(&settings["permissions"]["deny"], rule.into())),
        Client::Codex => settings["features"]["shell_tool"] == false,
        Client::Gemini => has(&settings["rule"], gemini_rule()),
        Client::Opencode => {
            let agents = settings["agent"]
                .as_object()
                .into_iter()
                .flat_map(|all| all.values());
            let mut own_rules = agents.filter_map(|agent| opencode_rule(&agent["permission"]));
            opencode_rule(&settings["permission"]).is_some_and(denies_all)
                && own_rules.all(denies_all)
        }
        Client::Cursor => has(&settings["hooks"]["preToolUse"], cursor_hook()),
        Client::Vscode => false,
    }
}

fn gemini_rule() -> Value {
    json!({ "toolName": GEMINI_TOOL, "decision": "deny", "priority": GEMINI_PRIORITY })
}

/// Whether the person's own settings or policies turn it off.
fn gemini_denies(home: &Path) -> bool {
    let get = |file: &Path, keys: &[&str]| {
        settings_file::open(file)
            .map(|it| it.get(keys))
            .unwrap_or_default()
    };
    let names = |tools: &Value, tool: &str| {
        tools == tool
            || tools
                .as_array()
                .is_some_and(|all| all.contains(&tool.into()))
    };
    let files = fs::read_dir(Client::Gemini.folder(home).join("policies"));
    let files = files
        .into_iter()
        .flatten()
        .flatten()
        .map(|file| file.path());
    let policies = files.filter(|file| file.extension().is_some_and(|it| it == "toml"));
    let rules = policies.flat_map(|file| {
        get(&file, &["rule"])
            .as_array()
            .cloned()
            .unwrap_or_default()
    });
    let first = rules
        .filter(|rule| names(&rule["toolName"], GEMINI_TOOL) || names(&rule["toolName"], "*"))
        .max_by_key(|rule| (rule["priority"].as_u64(), rule["decision"] != "deny"));
    let is_plain =
        |key: &String| ["toolName", "decision", "priority", "denyMessage"].contains(&key.as_str());
    let denies_all = |rule: Value| {
        rule["decision"] == "deny" && rule.as_object().is_some_and(|it| it.keys().all(is_plain))
    };
    first.is_some_and(denies_all)
        || names(
            &get(&Client::Gemini.file(home), &["tools", "exclude"]),
            GEMINI_TOOL,
        )
}

/// It needs no program of ours, and a hook that fails denies too.
fn cursor_hook() -> Value {
    let answer = json!({ "permission": "deny", "user_message": CURSOR_ADVICE, "agent_message": CURSOR_ADVICE });
    json!({ "matcher": CURSOR_TOOL, "command": format!("echo '{answer}'"), "failClosed": true })
}

/// The last rule that matches decides.
fn opencode_rule(permission: &Value) -> Option<&Value> {
    let Some(rules) = permission.as_object() else {
        return permission.is_string().then_some(permission);
    };
    let matches = |name: &str| glob::Pattern::new(name).is_ok_and(|it| it.matches(OPENCODE_TOOL));
    let last = rules.iter().rfind(|(name, _)| matches(name));
    last.map(|(_, rule)| rule)
}

fn denies_all(rule: &Value) -> bool {
    let last = rule.as_object().and_then(|all| all.iter().next_back());
    rule == "deny" || last.is_some_and(|(pattern, action)| pattern == "*" && action == "deny")
}
