//! The server's entry in a client's settings.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde_json::{Value, json};

use super::client::{Client, NAME};
use super::document::{Document, DocumentError};
use crate::cli::setup::Setup;
use crate::config::expand_home;
use crate::environment::{LOGIN_BOUND, variable};

/// Passed on with the values that they have now. `WEZTERM_UNIX_SOCKET` is not needed: the server finds WezTerm.
const FIXED: [&str; 3] = [
    "LANG",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_PROTOCOL",
];
const PATHS: [&str; 2] = ["STATE_FILE", "LOG_FILE"];

pub(super) const APPROVAL_MEANS: &str = "lets the client call these tools without a question of its own, also headless. \
    What runs is then up to mcp-wezterm's profiles and its own questions alone.";

pub(super) struct Entry {
    program: String,
    arguments: Vec<String>,
    variables: BTreeMap<&'static str, String>,
}

impl Entry {
    pub(super) fn new(setup: &Setup, program: &Path) -> io::Result<Self> {
        let absolute = |path: &Path| {
            let path = std::path::absolute(expand_home(path, &setup.home))?;
            io::Result::Ok(path.to_string_lossy().into_owned())
        };
        let (mut arguments, mut variables) = (Vec::new(), BTreeMap::new());
        if let Some(path) = &setup.config_file {
            arguments.extend(["--config".into(), absolute(path)?]);
        }
        if !setup.profiles.is_empty() {
            arguments.extend(["--profiles".into(), setup.profiles.join(",")]);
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
            arguments,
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
        let arguments = match own_arguments(&old) {
            // They may limit the profiles.
            Some(old) if self.arguments.is_empty() => old,
            _ => self.arguments.iter().map(|word| json!(word)).collect(),
        };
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
            into.set(&variables, name, client.reference(name).into())?;
        }
        for (name, value) in &self.variables {
            if old[client.variables_key()].get(name).is_none() {
                into.set(&variables, name, json!(value))?;
            }
        }
        Ok(())
    }
}

/// The arguments of an entry that starts this program, of whichever version.
fn own_arguments(entry: &Value) -> Option<Vec<Value>> {
    let (program, arguments) = match &entry["command"] {
        Value::Array(words) => words.split_first()?,
        program => (program, entry["args"].as_array()?.as_slice()),
    };
    let is_ours = Path::new(program.as_str()?).ends_with(env!("CARGO_PKG_NAME"));
    is_ours.then(|| arguments.into())
}
