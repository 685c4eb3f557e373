//! The grants that outlive a server. Those that hold until they are revoked are in `grants.json`.
//! Those of single sessions are in `sessions.json`, where an earlier release does not look for them.
//! A server keeps its "always" answers itself, and lists them in `always.json`. One that is taken
//! off that list no longer holds.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agents;
use super::audit::{self, Decision};
use super::files::{lock_for_sync, private_file, replace_json, with_suffix};
use super::folder::StateFolder;
use super::reserve::with_room;
use crate::clock::Moment;
use crate::error::{Code, Error, Result};
use crate::git;
use crate::permissions::{Grant, Grants, Lifetime, Scope};

const FORMAT: u64 = 1;
const MAX_FILE_BYTES: usize = 4 << 20;
/// The files are read for every call. One of this size takes a single read.
const USUAL_FILE_BYTES: usize = 16 << 10;
/// A session is allowed before its folder is made, and never this long before.
const SESSION_START_TIME: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Document {
    format: u64,
    grants: Vec<Grant>,
}

fn lasting_file(state: &StateFolder) -> PathBuf {
    state.grants().join("grants.json")
}

fn sessions_file(state: &StateFolder) -> PathBuf {
    state.grants().join("sessions.json")
}

fn always_file(state: &StateFolder) -> PathBuf {
    state.grants().join("always.json")
}

/// The "always" answers that are listed, those of servers that have exited included.
pub(crate) fn always(state: &StateFolder) -> Grants {
    read(&always_file(state)).unwrap_or_default()
}

/// What a person can see and revoke: the stored grants, then the "always" answers of live servers.
pub(crate) fn listed(state: &StateFolder) -> Result<Grants> {
    let (mut all, mut always) = (load(state)?, always(state));
    drop_ended(state, &mut always);
    all.0.extend(always.0);
    Ok(all)
}

/// A server that is started again gets its label back, but not its answers.
fn drop_ended(state: &StateFolder, always: &mut Grants) {
    let live = agents::live(state);
    always.0.retain(|grant| {
        let mut holders = live
            .iter()
            .filter(|agent| Some(&agent.label) == grant.agent.as_ref());
        holders.any(|agent| agent.started_at <= grant.made_at())
    });
}

/// Lists an "always" answer.
pub(crate) fn list_always(state: &StateFolder, new: Grant) -> Result<()> {
    change(state, &always_file(state), |grants| {
        drop_ended(state, grants);
        grants.0.push(new);
        Ok(())
    })
}

/// Adds a grant for each other worktree of a trusted project's repository.
pub(crate) fn with_worktrees(mut grants: Grants) -> Grants {
    let mut more = Vec::new();
    for (grant, project) in grants.of_projects() {
        more.extend(git::worktrees(project).into_iter().map(|worktree| {
            let mut shared = grant.clone();
            shared.scope.project = Some(worktree);
            shared
        }));
    }
    grants.0.extend(more);
    grants
}

/// The grants that hold until they are revoked. An error for a file that is damaged, or newer.
pub(crate) fn load(state: &StateFolder) -> Result<Grants> {
    read(&lasting_file(state))
}

/// A session whose grant cannot be read is asked about again.
pub(crate) fn of_sessions(state: &StateFolder) -> Grants {
    read(&sessions_file(state)).unwrap_or_default()
}

fn read(path: &Path) -> Result<Grants> {
    let mut bytes = Vec::with_capacity(USUAL_FILE_BYTES);
    let opened = private_file().read(true).open(path);
    match opened.and_then(|file| file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes)) {
        Ok(_) => parse(&bytes),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Grants::default()),
        Err(cause) => Err(format!("cannot be read ({cause}). Fix that")),
    }
    .map_err(|fault| {
        let path = path.display();
        Code::StorageFailed.because(format!(
            "no stored grant holds, and none can be added: {path} {fault}, or move the file away"
        ))
    })
}

fn parse(bytes: &[u8]) -> Result<Grants, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }
    let damaged = |cause| format!("is damaged ({cause}). Repair it");
    let document = serde_json::from_slice::<Document>(bytes);
    let version = match &document {
        Ok(document) => Version {
            format: document.format,
        },
        Err(_) => serde_json::from_slice(bytes).map_err(damaged)?,
    };
    match version {
        Version { format: FORMAT } => document
            .map(|document| Grants(document.grants))
            .map_err(damaged),
        Version { format } => Err(format!(
            "has format {format}, and this version reads format {FORMAT}. Use a newer mcp-wezterm"
        )),
    }
}

/// Stores a grant that outlives the server. One that holds until it is revoked is stored only if it
/// can be put in the audit log too.
pub(crate) fn store(state: &StateFolder, new: Grant) -> Result<()> {
    if new.lifetime.is_until_revoked() {
        return change(state, &lasting_file(state), |grants| {
            if grants.add(new.clone()) {
                record(state, &new, "grant", &new.by)?;
            }
            Ok(())
        });
    }
    let is_over = |grant: &Grant| {
        let is_old = |made| Moment::now().since(made) > SESSION_START_TIME;
        matches!(&grant.lifetime, Lifetime::Session(id) if !state.data().join(id).exists())
            && Moment::parse(&grant.time).is_none_or(is_old)
    };
    change(state, &sessions_file(state), |grants| {
        grants.0.retain(|grant| !is_over(grant));
        grants.add(new);
        Ok(())
    })
}

/// Takes back the grant with this id, or all of them, and returns those. A failing audit log is
/// reported, but keeps no grant alive.
pub(crate) fn revoke(state: &StateFolder, id: Option<&str>, by: &str) -> Result<Vec<Grant>> {
    if id.is_none()
        && let Err(cause) = fs::remove_file(sessions_file(state))
        && cause.kind() != io::ErrorKind::NotFound
    {
        return Err(Error::storage("revoke", &cause));
    }
    let mut revoked = Vec::new();
    for file in [always_file(state), lasting_file(state)] {
        change(state, &file, |grants| {
            if file == always_file(state) {
                drop_ended(state, grants);
            }
            let is_meant = |grant: &mut Grant| id.is_none_or(|id| grant.id == id);
            revoked.extend(grants.0.extract_if(.., is_meant));
            Ok(())
        })?;
    }
    revoked
        .iter()
        .try_for_each(|grant| record(state, grant, "revoke", by))
        .map_err(|cause| Error::storage("audit the revocation, which holds", &cause))?;
    Ok(revoked)
}

fn change(
    state: &StateFolder,
    path: &Path,
    edit: impl FnOnce(&mut Grants) -> io::Result<()>,
) -> Result<()> {
    let failed = |e| Error::storage("store the grants", &e);
    let mut options = private_file();
    options.append(true).create(true);
    let guard = with_room(state, || {
        state
            .create()
            .and_then(|()| options.open(with_suffix(path, ".lock")))
    });
    let guard = guard.map_err(failed)?;
    lock_for_sync(&guard).map_err(failed)?;
    let mut grants = read(path)?;
    let text = |grants: &Grants| {
        serde_json::to_vec_pretty(&Document {
            format: FORMAT,
            grants: grants.0.clone(),
        })
    };
    let store = || {
        let before = text(&grants)?;
        edit(&mut grants)?;
        let bytes = text(&grants)?;
        // Writing it again could fail on a full disk.
        if bytes == before {
            return Ok(());
        }
        if bytes.len() > MAX_FILE_BYTES {
            return Err(io::Error::other("they exceed 4 MiB, so revoke some"));
        }
        with_room(state, || replace_json(path, &bytes))
    };
    store().map_err(failed)
}

fn record(state: &StateFolder, grant: &Grant, action: &str, by: &str) -> io::Result<()> {
    let Scope {
        profile,
        host,
        project,
    } = grant.scope.clone();
    let root = project.map(|project| project.root.display().to_string());
    let place = root.as_ref().map(|root| format!(" ({root})"));
    let what = format!("{}{}", grant.allowed, place.unwrap_or_default());
    let decision = Decision {
        profile,
        host,
        cwd: root,
        command: audit::command_text(&what, false),
        rule: format!("grant {}", grant.id),
        ..Decision::act(action, by)
    };
    audit::append_act(state, decision.traced(action), action == "grant")
}
