//! The server's entry in a client's settings.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde_json::{Value, json};

use super::client::{Client, NAME};
use super::document::{Document, DocumentError};
use crate::cli::setup::Setup;
use crate::environment::{LOGIN_BOUND, variable};
use crate::text::expand_home;

/// Passed on with the values that they have now. `WEZTERM_UNIX_SOCKET` is not needed: the server finds WezTerm.
const FIXED: [&str; 3] = [
    "LANG",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_PROTOCOL",
];
const CONFIG: &str = "--config";
const PROFILES: &str = "--profiles";
const PATHS: [&str; 2] = ["STATE_FILE", "LOG_FILE"];

pub(super) const APPROVAL_MEANS: &str = "lets the client call these tools without a question of its own, also headless. \
    What runs is then up to mcp-wezterm's profiles and its own questions alone.";

pub(super) struct Entry {
    program: String,
    options: BTreeMap<&'static str, String>,
    variables: BTreeMap<&'static str, String>,
}

impl Entry {
    pub(super) fn new(setup: &Setup, program: &Path) -> io::Result<Self> {
        let absolute = |path: &Path| {
            let path = std::path::absolute(expand_home(path, &setup.home))?;
            io::Result::Ok(path.to_string_lossy().into_owned())
        };
        let (mut options, mut variables) = (BTreeMap::new(), BTreeMap::new());
        if let Some(path) = &setup.config_file {
            options.insert(CONFIG, absolute(path)?);
        }
        if !setup.profiles.is_empty() {
            options.insert(PROFILES, setup.profiles.join(","));
        }
        for name in FIXED {
            variables.extend(variable(name).map(|value| (name, value.to_string_lossy().into())));
        }
        for (name, path) in PATHS
            .into_iter()
            .filter_map(|name| Some((name, variable(name)?)))
        {
            variables.insert(name, absolute(path.as_ref())?);
        }
        Ok(Self {
            program: program.to_string_lossy().into(),
            options,
            variables,
        })
    }

    /// Adds the entry, or brings the one that is there up to date. What the person has set in it stays.
    pub(super) fn write(
        &self,
        client: Client,
        approves: bool,
        into: &mut Document,
    ) -> Result<(), DocumentError> {
        let place = [client.servers_key(), NAME];
        let old = into.get(&place);
        let mut arguments: Vec<Value> = Vec::new();
        for flag in [CONFIG, PROFILES] {
            let value = self
                .options
                .get(flag)
                .cloned()
                .or_else(|| old_option(&old, flag));
            arguments.extend(
                value
                    .into_iter()
                    .flat_map(|value| [flag.into(), value.into()]),
            );
        }
        match client {
            Client::Opencode => into.set(&place, "type", "local".into())?,
            Client::Vscode => into.set(&place, "type", "stdio".into())?,
            _ => {}
        }
        if client == Client::Opencode {
            into.set(
                &place,
                "command",
                [vec![json!(self.program)], arguments].concat().into(),
            )?;
        } else {
            into.set(&place, "command", json!(self.program))?;
            into.set(&place, "args", arguments.into())?;
        }
        match client {
            Client::Codex if approves => {
                into.set(&place, "default_tools_approval_mode", "approve".into())?
            }
            Client::Gemini if approves => into.set(&place, "trust", true.into())?,
            _ => {}
        }
        if client == Client::Codex {
            into.include(&place, "env_vars", &LOGIN_BOUND)?;
        }
        let variables = [client.servers_key(), NAME, client.variables_key()];
        for name in LOGIN_BOUND {
            if old[client.variables_key()][name]
                .as_str()
                .is_none_or(is_from_a_login)
            {
                into.set(&variables, name, client.reference(name).into())?;
            }
        }
        for (name, value) in &self.variables {
            if old[client.variables_key()].get(name).is_none() {
                into.set(&variables, name, json!(value))?;
            }
        }
        Ok(())
    }
}

fn command_line(entry: &Value) -> Vec<&str> {
    let parts = [&entry["command"], &entry["args"]].into_iter();
    let words = parts.flat_map(|part| {
        part.as_array()
            .map_or(std::slice::from_ref(part), Vec::as_slice)
    });
    words.filter_map(Value::as_str).collect()
}

/// Whether it starts this program, by whichever way, or the Python server of the same name.
fn is_ours(entry: &Value) -> bool {
    let words = command_line(entry);
    words
        .iter()
        .any(|word| word.replace('_', "-").contains(env!("CARGO_PKG_NAME")))
}

fn old_option(entry: &Value, flag: &str) -> Option<String> {
    let words = Some(command_line(entry)).filter(|_| is_ours(entry))?;
    let apart = words
        .windows(2)
        .filter(|pair| pair[0] == flag)
        .map(|pair| pair[1]);
    let joined = words
        .iter()
        .filter_map(|word| word.strip_prefix(flag)?.strip_prefix('='));
    let values: Vec<_> = apart.chain(joined).collect();
    (!values.is_empty()).then(|| values.join(","))
}

/// The command line of another server that has this one's name in `settings`.
pub(super) fn other_server(client: Client, settings: &Document) -> Option<String> {
    let entry = settings.get(&[client.servers_key(), NAME]);
    Some(command_line(&entry).join(" ")).filter(|line| !line.is_empty() && !is_ours(&entry))
}

/// Whether it was copied from some login, and not chosen, as a password manager's socket is.
fn is_from_a_login(value: &str) -> bool {
    ["/tmp/", "/run/user/", ":", "wayland-", "unix:", "$"]
        .iter()
        .any(|start| value.starts_with(start))
}
