//! For `doctor`: whether the agents of each client that has our entry use this server, and no other shell.

use std::path::Path;

use clap::ValueEnum;

use super::client::{Client, NAME};
use super::entry::{is_ours, missing_program};
use super::own_shell::{OwnShell, obstacle};
use super::settings_file::{self, FileError};

pub(in crate::cli) enum Standing {
    Exclusive(String),
    Bypassed(String),
}

pub(in crate::cli) fn of_all(home: &Path) -> Vec<Standing> {
    let clients = Client::value_variants().iter();
    clients.flat_map(|&client| of(client, home)).collect()
}

fn of(client: Client, home: &Path) -> Vec<Standing> {
    let name = client.name();
    let unknown = |path: &Path, cause: FileError| {
        Standing::Bypassed(format!(
            "{name}: its own shell may be on. {} cannot be read, since {cause}. Mend that",
            path.display()
        ))
    };
    let mut entries = Vec::new();
    for path in client.files(home) {
        match settings_file::open(&path) {
            Ok(settings) => entries.push(settings.get(&[client.servers_key(), NAME])),
            Err(cause) => return vec![unknown(&path, cause)],
        }
    }
    let Some(entry) = entries.into_iter().rfind(is_ours) else {
        return Vec::new();
    };
    let shell = match OwnShell::of(client, home).map(|shell| shell.warning(client)) {
        Ok(Some(warning)) => Standing::Bypassed(warning),
        Ok(None) => match obstacle(client, home) {
            Some(obstacle) => Standing::Bypassed(format!(
                "{name}: it has no shell at all, since its own is off. {obstacle}. Change that, or run `mcp-wezterm uninit --client {name}`"
            )),
            None => Standing::Exclusive(format!("{name}: its own shell is off")),
        },
        Err(cause) => unknown(&client.rules_file(home), cause),
    };
    let missing = (client.loading_at_start()).filter(|(key, _)| entry[key].is_null());
    let deferred = missing.map(|(key, _)| {
        Standing::Bypassed(format!(
            "{name}: the entry lacks `{key}`, so the model has to search for these tools. `mcp-wezterm init --client {name}` adds it"
        ))
    });
    let gone = missing_program(&entry).map(|program| {
        Standing::Bypassed(format!(
            "{name}: the entry starts {program}, which is not there. `mcp-wezterm init --client {name}` mends it"
        ))
    });
    [shell].into_iter().chain(deferred).chain(gone).collect()
}
