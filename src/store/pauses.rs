//! Which agents the person has paused: an empty file for each, beside the grants, where no confined
//! command can remove it.

use std::fs;
use std::io;
use std::path::PathBuf;

use super::agents;
use super::audit::{self, Decision};
use super::files::private_file;
use super::folder::StateFolder;
use super::reserve::with_room;
use crate::error::{Code, Error, Result};
use crate::sys::cached::CachedFile;
use crate::sys::create_private_folder;
use crate::text::excerpt;

const ALL: &str = "all";

/// Lets one agent go on while all are paused.
fn exception(state: &StateFolder, label: &str) -> PathBuf {
    state.pauses().join(format!("but {label}"))
}

/// Without a label, whether all are. A file that cannot be looked at counts as a pause.
pub(crate) fn is_paused(state: &StateFolder, label: Option<&str>) -> bool {
    let has = |name: &str| {
        let missing = [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory];
        !state
            .pauses()
            .join(name)
            .symlink_metadata()
            .is_err_and(|cause| missing.contains(&cause.kind()))
    };
    label.is_some_and(has)
        || (has(ALL) && !label.is_some_and(|label| exception(state, label).exists()))
}

/// True only if the kernel knows, without a disk, that there is no pause.
pub(crate) fn is_known_free(state: &StateFolder, label: Option<&str>) -> bool {
    label.into_iter().chain([ALL]).all(|name| {
        CachedFile::open(&state.pauses().join(name))
            .is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
    })
}

/// Pauses this agent, or all, later ones too. A failing audit log is reported, but the pause holds.
pub(crate) fn pause(state: &StateFolder, label: Option<&str>, by: &str) -> Result<()> {
    check_known(state, label)?;
    let store = || {
        create_private_folder(&state.pauses())?;
        mark(state.pauses().join(label.unwrap_or(ALL)))?;
        remove(state, |name| label.is_none() && name.starts_with("but "))
    };
    with_room(state, store).map_err(|cause| Error::storage("store the pause", &cause))?;
    record(state, "pause", label, by)
        .map_err(|cause| Error::storage("audit the pause, which holds", &cause))
}

pub(crate) fn resume(state: &StateFolder, label: Option<&str>, by: &str) -> Result<()> {
    check_known(state, label)?;
    let store = || {
        with_room(state, || create_private_folder(&state.pauses()))?;
        record(state, "resume", label, by)?;
        if let Some(label) = label.filter(|_| is_paused(state, None)) {
            with_room(state, || mark(exception(state, label)))?;
        }
        remove(state, |name| label.is_none_or(|label| name == label))
    };
    store().map_err(|cause| Error::storage("lift the pause", &cause))
}

fn check_known(state: &StateFolder, label: Option<&str>) -> Result<()> {
    let Some(label) = label.filter(|label| !agents::is_known(state, label)) else {
        return Ok(());
    };
    let running: Vec<_> = agents::live(state)
        .into_iter()
        .map(|agent| agent.label)
        .collect();
    let running = if running.is_empty() {
        "none".into()
    } else {
        running.join(", ")
    };
    Err(Code::InvalidArgument.because(format!(
        "there is no agent `{}`. Give --all, or one of those that are running: {running}",
        excerpt(label)
    )))
}

fn mark(path: PathBuf) -> io::Result<()> {
    private_file()
        .write(true)
        .create(true)
        .truncate(true)
        .open(path)
        .map(drop)
}

fn remove(state: &StateFolder, is_meant: impl Fn(&str) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(state.pauses())? {
        let entry = entry?;
        if is_meant(&entry.file_name().to_string_lossy()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn record(state: &StateFolder, action: &str, label: Option<&str>, by: &str) -> io::Result<()> {
    let decision = Decision {
        agent: label.map(String::from),
        command: format!("{action} {}", label.unwrap_or("all agents")),
        ..Decision::act(action, by)
    };
    audit::append_act(state, decision.traced(action), false)
}
