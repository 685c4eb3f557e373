//! `mcp-wezterm client-config`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::{Value, json};

use super::setup::{Outcome, Setup};
use crate::config::expand_home;
use crate::environment::variable;
use crate::sys::this_program;

/// Clients start servers with a bare environment, and these are what dialogs, WezTerm and ssh need.
/// `WEZTERM_UNIX_SOCKET` is not among them: it changes with every start of WezTerm.
const PASSED_ON: &[&str] = &[
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "SSH_AUTH_SOCK",
    "LANG",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_PROTOCOL",
];
const NAME: &str = "wezterm";

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Client {
    /// For ~/.cursor/mcp.json
    Cursor,
    /// For a project's .mcp.json, or claude_desktop_config.json
    Claude,
    /// For ~/.codex/config.toml
    Codex,
    /// For .vscode/mcp.json
    Vscode,
}

pub(super) fn run(setup: &Setup, client: Client) -> Outcome {
    let config = setup.config()?;
    let mut arguments = Vec::new();
    if let Some(path) = config.path.filter(|_| setup.config_file.is_some()) {
        arguments.extend(["--config".into(), path.to_string_lossy().into_owned()]);
    }
    if !setup.profiles.is_empty() {
        arguments.extend(["--profiles".into(), setup.profiles.join(",")]);
    }
    let mut env: BTreeMap<_, _> = PASSED_ON
        .iter()
        .filter_map(|&name| Some((name, variable(name)?)))
        .collect();
    for name in ["STATE_FILE", "LOG_FILE"] {
        if let Some(path) = variable(name) {
            env.insert(
                name,
                std::path::absolute(expand_home(path.as_ref(), &setup.home))?.into(),
            );
        }
    }
    let env: BTreeMap<_, _> = env
        .iter()
        .map(|(name, value)| (*name, Value::from(value.to_string_lossy())))
        .collect();
    let (command, arguments) = (json!(this_program().to_string_lossy()), json!(arguments));
    let text = match client {
        Client::Cursor | Client::Claude => format!(
            "{:#}",
            json!({ "mcpServers": { NAME: { "command": command, "args": arguments, "env": env } } })
        ),
        Client::Vscode => format!(
            "{:#}",
            json!({ "servers": { NAME: { "type": "stdio", "command": command, "args": arguments, "env": env } } })
        ),
        // JSON's strings and arrays are TOML's too.
        Client::Codex => {
            let variables: String = env
                .iter()
                .map(|(name, value)| format!("\n{name} = {value}"))
                .collect();
            format!(
                "[mcp_servers.{NAME}]\ncommand = {command}\nargs = {arguments}\n\n[mcp_servers.{NAME}.env]{variables}"
            )
        }
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(ExitCode::SUCCESS)
}
