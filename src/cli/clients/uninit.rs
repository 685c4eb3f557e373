//! `mcp-wezterm uninit`.

use std::fs;
use std::io;
use std::process::ExitCode;

use clap::ValueEnum;

use super::client::{Client, NAME};
use super::edits::take_back;
use super::entry::is_ours;
use super::own_shell::OwnShell;
use super::record::{self, Changed, Record};
use super::report::{DRY_RUN, complain, say};
use super::settings_file::{self, FileError};
use crate::cli::person::require_person;
use crate::cli::setup::{Outcome, Setup};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Only for this client; may be repeated [default: all]
    #[arg(long = "client", value_name = "NAME", value_delimiter = ',')]
    clients: Vec<Client>,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
}

pub(in crate::cli) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    // It gives agents their client's shell back.
    require_person("uninit")?;
    // Without a state folder there is no record to guard, and none is to be left behind.
    let needs_lock = !arguments.dry_run && setup.state.grants().exists();
    let _lock = needs_lock.then(|| record::lock(&setup.state)).transpose()?;
    let mut record = Record::load(&setup.state)?;
    let (named, mut are_all_done, mut is_any_known) = (&arguments.clients, true, false);
    let all = Client::value_variants().iter().copied();
    for client in all.filter(|client| named.is_empty() || named.contains(client)) {
        record.adopt(client, setup);
        is_any_known |= record.files.iter().any(|file| file.client == client);
        let is_done = take_back_all(setup, arguments.dry_run, client, &mut record)?;
        are_all_done &= is_done;
        if is_done && !arguments.dry_run {
            are_all_done &= say_what_stays(setup, client)?;
        }
    }
    say(match (is_any_known, arguments.dry_run) {
        (false, _) => "No change by init is on record.",
        (true, true) => DRY_RUN,
        (true, false) => {
            "Restart the clients. The configuration, the grants and running sessions stay."
        }
    })?;
    Ok(ExitCode::from(u8::from(!are_all_done)))
}

/// Returns false if a file had to be left as it is.
fn take_back_all(
    setup: &Setup,
    is_dry: bool,
    client: Client,
    record: &mut Record,
) -> io::Result<bool> {
    let (name, entry_files) = (client.name(), client.files(&setup.home));
    let mut files = record.files.clone();
    files.retain(|file| file.client == client);
    // The entry goes last, and only once the client has its own shell back.
    files.sort_by_key(|file| entry_files.contains(&file.path));
    for file in files {
        match take_back_file(&file, is_dry) {
            Ok(lines) => (lines.iter()).try_for_each(|line| say(&format!("{name}: {line}")))?,
            Err(cause) => {
                let path = file.path.display();
                complain(&format!(
                    "{name}: {path} was left as it is, since {cause}. Mend that and run uninit again"
                ))?;
                return Ok(false);
            }
        }
        record.files.retain(|other| other.path != file.path);
        if !is_dry {
            record.save(&setup.state)?;
        }
    }
    Ok(true)
}

/// Returns what to tell the person.
fn take_back_file(file: &Changed, is_dry: bool) -> Result<Vec<String>, FileError> {
    let (path, text) = (file.path.display(), settings_file::read(&file.path)?);
    let mut document = settings_file::parse(&file.path, &text)?;
    let before = document.text();
    let remarks = take_back(file.client, &file.edits, &mut document)?;
    let mut after = document.text();
    let is_blank = document.is_empty_at(&[]) && file.was_blank && after != before;
    if is_blank {
        after.clear();
    }
    // The steps bring the settings back, but not always their layout.
    if let Some(original) = file
        .original
        .as_ref()
        .and_then(|it| it.text(&file.path, &text))
    {
        after = original;
    }
    let goes = is_blank && file.made.contains(&file.path) && !file.path.is_symlink();
    let kept = remarks.kept.iter();
    let mut lines: Vec<_> = kept
        .map(|keys| format!("`{keys}` in {path} stays, since you have changed it"))
        .collect();
    let verb = match (goes, is_dry) {
        _ if after == before => return Ok(lines),
        (true, true) => "would remove",
        (true, false) => "removed",
        (false, true) => "would change",
        (false, false) => "changed",
    };
    let mut backup = None;
    if !is_dry && (!goes || remarks.entry_had_more) {
        backup = settings_file::replace(&file.path, after.as_bytes())?;
    }
    if !is_dry && goes {
        fs::remove_file(&file.path)?;
        for folder in file.made.iter().filter(|made| **made != file.path) {
            // One that holds anything stays.
            let _ = fs::remove_dir(folder);
        }
    }
    if remarks.entry_had_more {
        lines.push(format!(
            "the entry `{NAME}` in {path} has settings that are not on record as init's. They go with it, and stay in the backup"
        ));
    }
    lines.push(match backup {
        Some(backup) => format!("{verb} {path}; the old one is {}", backup.display()),
        None => format!("{verb} {path}"),
    });
    Ok(lines)
}

/// Returns false if a file that may hold an entry cannot be read.
fn say_what_stays(setup: &Setup, client: Client) -> io::Result<bool> {
    let name = client.name();
    for path in client.files(&setup.home) {
        let file = path.display();
        match settings_file::open(&path) {
            Ok(settings) if is_ours(&settings.get(&[client.servers_key(), NAME])) => {
                say(&format!(
                    "{name}: the entry `{NAME}` in {file} stays, since no record says that init made it. Delete it by hand, or run uninit with the STATE_FILE that init had"
                ))?
            }
            Ok(_) => {}
            Err(cause) => {
                complain(&format!(
                    "{name}: {file} was left as it is, since {cause}. Mend that and run uninit again"
                ))?;
                return Ok(false);
            }
        }
    }
    if matches!(OwnShell::of(client, &setup.home), Ok(OwnShell::Off)) {
        let file = client.rules_file(&setup.home);
        say(&format!(
            "{name}: its own shell stays off, by a setting in {} that is not on record as init's",
            file.display()
        ))?;
    }
    Ok(true)
}
