//! Which agents the person has paused: a file for each, beside the grants, where no confined command
//! can write or remove it.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::agents;
use super::audit::{self, Decision};
use super::files::{private_file, read_small_json};
use super::folder::StateFolder;
use super::reserve::with_room;
use crate::clock::Moment;
use crate::error::{Code, Error, Result};
use crate::reason::PersonsReason;
use crate::sys::cached::CachedFile;
use crate::sys::{Draft, create_private_folder, replace_file};
use crate::text::excerpt;

const ALL: &str = "all";

/// What a pause's file says. One that says nothing is a plain pause of the person's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pause {
    /// Whether the person has also ended what was running.
    pub(crate) is_stop: bool,
    pub(crate) reason: Option<PersonsReason>,
    is_by_agent: bool,
    at: Moment,
}

impl Pause {
    fn rank(&self) -> (bool, bool) {
        (!self.is_by_agent, self.is_stop)
    }

    pub(crate) fn refusal(self) -> Error {
        let deed = match self {
            Self {
                is_by_agent: true, ..
            } => "an agent's command has paused",
            Self { is_stop: true, .. } => "the person has stopped and paused",
            _ => "the person has paused",
        };
        let reason = PersonsReason::clause(self.reason.as_ref());
        Code::Denied.because(format!(
"{deed} this agent{reason}. Nothing was run or typed, but you can still read output. Stop, and ask the person how to go on; `mcp-wezterm resume` is theirs to run"
)).with_reason(self.reason)
    }
}

/// Lets one agent go on while all are paused.
fn exception(state: &StateFolder, label: &str) -> PathBuf {
    state.pauses().join(format!("but {label}"))
}

/// The pause that holds for this agent, or without a label for all. Of two, it is the one that says more.
pub(crate) fn find(state: &StateFolder, label: Option<&str>) -> Option<Pause> {
    let own = label.and_then(|label| read(state, label));
    let of_all =
        read(state, ALL).filter(|_| !label.is_some_and(|label| exception(state, label).exists()));
    own.into_iter()
        .chain(of_all)
        .max_by_key(|pause| (pause.rank(), pause.at))
}

/// A file that cannot be looked at counts as a pause.
fn read(state: &StateFolder, name: &str) -> Option<Pause> {
    let (path, missing) = (
        state.pauses().join(name),
        [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory],
    );
    let is_missing = path
        .symlink_metadata()
        .is_err_and(|cause| missing.contains(&cause.kind()));
    (!is_missing).then(|| read_small_json(&path).unwrap_or_default())
}

pub(crate) fn check_free(state: &StateFolder, label: Option<&str>) -> Result<()> {
    find(state, label).map_or(Ok(()), |pause| Err(pause.refusal()))
}

/// True only if the kernel knows, without a disk, that there is no pause.
pub(crate) fn is_known_free(state: &StateFolder, label: Option<&str>) -> bool {
    label.into_iter().chain([ALL]).all(|name| {
        CachedFile::open(&state.pauses().join(name))
            .is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
    })
}

/// Pauses this agent, or all, later ones too. A failing audit log is reported, but the pause holds.
pub(crate) fn pause(
    state: &StateFolder,
    label: Option<&str>,
    is_by_agent: bool,
    by: &str,
) -> Result<()> {
    impose(
        state,
        label,
        Pause {
            is_by_agent,
            ..Pause::default()
        },
        by,
    )
}

/// The same, as the first step of the person's `stop`.
pub(crate) fn stop(
    state: &StateFolder,
    label: Option<&str>,
    reason: Option<PersonsReason>,
    by: &str,
) -> Result<()> {
    impose(
        state,
        label,
        Pause {
            is_stop: true,
            reason,
            ..Pause::default()
        },
        by,
    )
}

/// Pauses at once, while the reason for a [`stop`] is not ready. That has to follow, and audits it.
pub(crate) fn begin_stop(state: &StateFolder, label: Option<&str>) -> Result<()> {
    let mut pause = Pause {
        is_stop: true,
        ..Pause::default()
    };
    put(state, label, &mut pause)
}

fn impose(state: &StateFolder, label: Option<&str>, mut pause: Pause, by: &str) -> Result<()> {
    put(state, label, &mut pause)?;
    let action = if pause.is_stop { "stop" } else { "pause" };
    record(state, action, label, pause.reason.as_ref(), by)
        .map_err(|cause| Error::storage("audit the pause, which holds", &cause))
}

fn put(state: &StateFolder, label: Option<&str>, pause: &mut Pause) -> Result<()> {
    check_known(state, label)?;
    pause.at = Moment::now();
    let name = label.unwrap_or(ALL);
    let path = state.pauses().join(name);
    let store = || {
        create_private_folder(&state.pauses())?;
        // Neither an agent's command nor a plain pause takes the person's words away.
        if read(state, name).is_none_or(|old| old.rank() <= pause.rank()) {
            let text = serde_json::to_vec(&pause)?;
            replace_file(&path, Draft::Random, |file| file.write_all(&text))?;
        }
        Ok(())
    };
    // An empty file may still fit on a full disk.
    with_room(state, store)
        .or_else(|_| mark(path.clone()))
        .and_then(|()| remove(state, |name| label.is_none() && name.starts_with("but ")))
        .map_err(|cause| Error::storage("store the pause", &cause))
}

pub(crate) fn resume(state: &StateFolder, label: Option<&str>, by: &str) -> Result<()> {
    check_known(state, label)?;
    let store = || {
        with_room(state, || create_private_folder(&state.pauses()))?;
        record(state, "resume", label, None, by)?;
        if let Some(label) = label.filter(|_| find(state, None).is_some()) {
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
    let running: Vec<_> = agents::present(state)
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

fn record(
    state: &StateFolder,
    action: &str,
    label: Option<&str>,
    reason: Option<&PersonsReason>,
    by: &str,
) -> io::Result<()> {
    let decision = Decision {
        agent: label.map(String::from),
        command: format!("{action} {}", label.unwrap_or("all agents")),
        reason: audit::reason_text(reason),
        ..Decision::act(action, by)
    };
    audit::append_act(state, decision.traced(action), false)
}
