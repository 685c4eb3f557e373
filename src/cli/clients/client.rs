//! What differs between MCP clients: where their settings are, and what those call things.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::environment::{find_program, own_path, variable};

/// The server's name in every client.
pub(super) const NAME: &str = "wezterm";
pub(super) const CLAUDE_RULE: &str = "mcp__wezterm";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::cli) enum Client {
    /// For ~/.cursor/mcp.json
    Cursor,
    /// For ~/.claude.json, or a project's .mcp.json
    Claude,
    /// For ~/.codex/config.toml
    Codex,
    /// For ~/.config/Code/User/mcp.json, or a project's .vscode/mcp.json
    Vscode,
    /// For ~/.gemini/settings.json
    Gemini,
    /// For ~/.config/opencode/opencode.json
    Opencode,
}

impl Client {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Cursor => "cursor",
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Vscode => "vscode",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
        }
    }

    /// The folder that the client makes for itself.
    pub(super) fn folder(self, home: &Path) -> PathBuf {
        let or = |name, usual: PathBuf| folder_in(name).unwrap_or(usual);
        let config = or("XDG_CONFIG_HOME", home.join(".config"));
        match self {
            Self::Cursor => home.join(".cursor"),
            Self::Claude => or("CLAUDE_CONFIG_DIR", home.join(".claude")),
            Self::Codex => or("CODEX_HOME", home.join(".codex")),
            Self::Vscode => config.join("Code/User"),
            Self::Gemini => or("GEMINI_CLI_HOME", home.into()).join(".gemini"),
            Self::Opencode => config.join("opencode"),
        }
    }

    /// The file that lists its servers, for all projects.
    pub(super) fn file(self, home: &Path) -> PathBuf {
        let folder = self.folder(home);
        match self {
            Self::Cursor | Self::Vscode => folder.join("mcp.json"),
            Self::Claude => folder_in("CLAUDE_CONFIG_DIR")
                .unwrap_or(home.into())
                .join(".claude.json"),
            Self::Codex => folder.join("config.toml"),
            Self::Gemini => folder.join("settings.json"),
            Self::Opencode if folder.join("opencode.jsonc").exists() => {
                folder.join("opencode.jsonc")
            }
            Self::Opencode => folder.join("opencode.json"),
        }
    }

    /// Each file that [`Self::file`] may ever have been.
    pub(super) fn files(self, home: &Path) -> Vec<PathBuf> {
        let file = self.file(home);
        match self {
            Self::Opencode => ["json", "jsonc"].map(|it| file.with_extension(it)).into(),
            _ => vec![file],
        }
    }

    /// The file that says which of its own tools it may use.
    pub(super) fn rules_file(self, home: &Path) -> PathBuf {
        match self {
            Self::Claude => self.folder(home).join("settings.json"),
            Self::Cursor => self.folder(home).join("hooks.json"),
            Self::Gemini => self.folder(home).join("policies/mcp-wezterm.toml"),
            Self::Codex | Self::Opencode | Self::Vscode => self.file(home),
        }
    }

    /// The setting of an entry without which the model sees the tools only after it has searched for them.
    pub(super) fn loading_at_start(self) -> Option<(&'static str, Value)> {
        match self {
            Self::Claude => Some(("alwaysLoad", true.into())),
            Self::Codex => Some(("omit_tools_from", json!(["deferred"]))),
            Self::Cursor | Self::Vscode | Self::Gemini | Self::Opencode => None,
        }
    }

    /// What in an entry's arguments stands for the open folder, where the client may start a server elsewhere.
    pub(super) fn open_folder(self) -> Option<&'static str> {
        matches!(self, Self::Cursor | Self::Vscode).then_some("${workspaceFolder}")
    }

    pub(super) fn is_installed(self, home: &Path) -> bool {
        let program = if self == Self::Vscode {
            "code"
        } else {
            self.name()
        };
        self.folder(home).exists()
            || self.file(home).exists()
            || find_program(program, &own_path()).is_some()
    }

    pub(super) fn servers_key(self) -> &'static str {
        match self {
            Self::Cursor | Self::Claude | Self::Gemini => "mcpServers",
            Self::Codex => "mcp_servers",
            Self::Vscode => "servers",
            Self::Opencode => "mcp",
        }
    }

    pub(super) fn variables_key(self) -> &'static str {
        if self == Self::Opencode {
            "environment"
        } else {
            "env"
        }
    }

    /// What in an entry's variables stands for the client's own variable `name`. None for a client
    /// that passes all on, or takes a list of names.
    pub(super) fn reference(self, name: &str) -> Option<String> {
        match self {
            Self::Cursor | Self::Vscode => Some(format!("${{env:{name}}}")),
            Self::Gemini => Some(format!("${name}")),
            Self::Claude | Self::Codex | Self::Opencode => None,
        }
    }

    /// The setting by which it calls the tools without a question of its own, in words.
    pub(super) fn approval(self) -> Option<&'static str> {
        match self {
            Self::Claude => Some(
                "`mcp__wezterm` in permissions.allow of ~/.claude/settings.json, or `--allowedTools mcp__wezterm`,",
            ),
            Self::Codex => Some("`default_tools_approval_mode`"),
            Self::Gemini => Some("`trust`"),
            Self::Cursor | Self::Vscode | Self::Opencode => None,
        }
    }
}

/// A full path, since `uninit` may run in another folder than `init` did.
fn folder_in(name: &str) -> Option<PathBuf> {
    std::path::absolute(variable(name)?).ok()
}
