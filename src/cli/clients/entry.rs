//! The server's entry in a client's settings.
//!
//! Claude Code and Codex hide a server's tools until the model searches for them, so their entries say to
//! load them from the start. Cursor and VS Code may start the server in the home folder, so theirs name the
//! open folder.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde_json::{Value, json};

use super::client::{Client, NAME};
use super::document::{Document, DocumentError};
use crate::cli::setup::Setup;
use crate::environment::{LOGIN_BOUND, OWN_PROXY, variable};
use crate::store::StateFolder;
use crate::text::expand_home;

/// Passed on with the values that they have now. `WEZTERM_UNIX_SOCKET` is not needed: the server finds WezTerm.
const FIXED: [&str; 3] = [
    "LANG",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_PROTOCOL",
];
const CONFIG: &str = "--config";
const PROFILES: &str = "--profiles";
const PROJECT: &str = "--project";
const PROJECT_HINT: &str = "--project-hint";
const STATE_FILE: &str = "STATE_FILE";
const PATHS: [&str; 2] = [STATE_FILE, "LOG_FILE"];
/// The keys of an entry that say what is started.
pub(super) const COMMAND_LINE: [&str; 2] = ["command", "args"];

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
        for flag in [CONFIG, PROFILES, PROJECT, PROJECT_HINT] {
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
        let names_project = [PROJECT, PROJECT_HINT]
            .map(Value::from)
            .iter()
            .any(|flag| arguments.contains(flag));
        if let Some(folder) = client.open_folder().filter(|_| !names_project) {
            arguments.extend([PROJECT_HINT.into(), folder.into()]);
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
        if let Some((key, value)) = client.loading_at_start() {
            into.set_default(&place, key, value)?;
        }
        if client == Client::Codex {
            into.include(&place, "env_vars", LOGIN_BOUND.into_iter().chain(OWN_PROXY))?;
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
        // By name, since a proxy's URL can hold a password.
        for name in OWN_PROXY {
            into.set_default(&variables, name, client.reference(name).into())?;
        }
        for (name, value) in &self.variables {
            into.set_default(&variables, name, json!(value))?;
        }
        Ok(())
    }
}

fn command_line(entry: &Value) -> Vec<&str> {
    let parts = COMMAND_LINE.iter().map(|key| &entry[key]);
    let words = parts.flat_map(|part| {
        part.as_array()
            .map_or(std::slice::from_ref(part), Vec::as_slice)
    });
    words.filter_map(Value::as_str).collect()
}

/// Whether it starts this program, by whichever way, or the Python server of the same name.
pub(super) fn is_ours(entry: &Value) -> bool {
    let words = command_line(entry);
    words
        .iter()
        .any(|word| word.replace('_', "-").contains(env!("CARGO_PKG_NAME")))
}

/// Whether it starts this program by its full path, as `init` has it do.
pub(super) fn runs_this_program(entry: &Value) -> bool {
    let program = command_line(entry).first().copied().map(Path::new);
    program.is_some_and(|path| path.is_absolute() && path.ends_with(env!("CARGO_PKG_NAME")))
}

/// Whether it has the form that the `init` of release 0.1.0 gave an entry, for a server with this `state`.
pub(super) fn is_from_first_release(client: Client, entry: &Value, state: &StateFolder) -> bool {
    let variables = &entry[client.variables_key()];
    let passes_on = |name: &str| match entry["env_vars"].as_array() {
        Some(names) => names.contains(&name.into()),
        None => client
            .reference(name)
            .is_some_and(|it| variables[name] == it),
    };
    let passes_all_on = matches!(client, Client::Claude | Client::Opencode);
    let is_option = |pair: &[&str]| matches!(pair, [CONFIG | PROFILES, _]);
    let is_later = OWN_PROXY.into_iter().all(passes_on)
        || (client.loading_at_start()).is_some_and(|(key, _)| !entry[key].is_null());
    runs_this_program(entry)
        && command_line(entry)[1..].chunks(2).all(is_option)
        && (client == Client::Opencode || entry["args"].is_array())
        && (passes_all_on || LOGIN_BOUND.into_iter().any(passes_on))
        && !is_later
        && (variables[STATE_FILE].as_str()).is_none_or(|file| state.file() == Path::new(file))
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

/// Whether this server's name in `settings` is that of one which is not started, but reached by a URL.
pub(super) fn is_remote(client: Client, settings: &Document) -> bool {
    let entry = settings.get(&[client.servers_key(), NAME]);
    ["url", "httpUrl"].iter().any(|key| entry[key].is_string())
}

/// The setting, in words, by which the person keeps `client` from starting this server.
pub(super) fn turned_off_by(client: Client, settings: &Document) -> Option<&'static str> {
    let lists_it = |key| {
        let names = settings.get(&["mcp", key]);
        names
            .as_array()
            .filter(|all| !all.is_empty())
            .map(|all| all.contains(&NAME.into()))
    };
    match client {
        Client::Codex | Client::Opencode
            if settings.get(&[client.servers_key(), NAME, "enabled"]) == false =>
        {
            Some("`enabled` in the entry")
        }
        Client::Gemini if lists_it("excluded") == Some(true) => Some("`mcp.excluded`"),
        Client::Gemini if lists_it("allowed") == Some(false) => Some("`mcp.allowed`"),
        _ => None,
    }
}

/// The full path that `entry` starts, if nothing is there.
pub(super) fn missing_program(entry: &Value) -> Option<&str> {
    let program = command_line(entry).first().copied();
    program.filter(|it| Path::new(it).is_absolute() && !Path::new(it).exists())
}

/// Whether it was copied from some login, and not chosen, as a password manager's socket is.
fn is_from_a_login(value: &str) -> bool {
    ["/tmp/", "/run/user/", ":", "wayland-", "unix:", "$"]
        .iter()
        .any(|start| value.starts_with(start))
}
