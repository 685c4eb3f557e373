//! `grants.json`: what the person has allowed for good, for all servers.

use std::fmt::{self, Display};
use std::fs;
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::audit::{self, Decision};
use super::files::{create_private_folder, lock, private_file, with_suffix};
use super::folder::StateFolder;
use super::status::SessionId;
use crate::clock::Moment;
use crate::config::Project;
use crate::error::{Code, Error, Result};
use crate::random;
use crate::sys::cached::CachedFile;

const FORMAT: u64 = 1;
const MAX_FILE_BYTES: usize = 4 << 20;
/// A longer file takes too long to parse on the runtime's thread.
const MAX_CACHED_BYTES: usize = 16 << 10;
const ID_CHARS: usize = 8;
/// A session is allowed before its folder is made, and never this long before.
const SESSION_START_TIME: Duration = Duration::from_secs(3600);

/// Where a command wants to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Connection {
    /// A name in lower case, or an address.
    pub(crate) host: String,
    pub(crate) port: u16,
    /// What `host` resolves to, if that is private, link-local or loopback.
    pub(crate) private_address: Option<IpAddr>,
}

/// Where a grant holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub(crate) profile: String,
    /// None for this machine.
    pub(crate) host: Option<String>,
    pub(crate) project: Option<Project>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Allowed {
    /// Work in the scope's project.
    Project,
    Connection {
        to: Connection,
    },
    /// Any command that starts so.
    Prefix {
        prefix: String,
    },
    /// This text in this folder, without variables or standard input.
    Command {
        command: String,
        folder: Option<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) id: String,
    #[serde(flatten)]
    pub(crate) allowed: Allowed,
    #[serde(flatten)]
    pub(crate) scope: Scope,
    pub(crate) time: String,
    /// The way in which the person said so.
    pub(crate) by: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct GrantList(pub(crate) Vec<Grant>);

#[derive(Serialize, Deserialize)]
struct Document<G> {
    format: u64,
    grants: G,
}

impl Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

impl Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Project => write!(f, "work in the project"),
            Self::Connection { to } => match to.private_address {
                Some(address) => write!(f, "connect to {to} (private address {address})"),
                None => write!(f, "connect to {to}"),
            },
            Self::Prefix { prefix } => write!(f, "run `{prefix} …`"),
            Self::Command { command, folder } => {
                write!(f, "run `{command}` in {}", folder.as_deref().unwrap_or("~"))
            }
        }
    }
}

impl GrantList {
    /// An error for a file that is damaged, or of a newer version.
    pub(crate) fn load(state: &StateFolder) -> Result<Self> {
        let (path, mut bytes) = (file(state), Vec::new());
        let opened = private_file().read(true).open(&path);
        match opened.and_then(|file| file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes)) {
            Ok(_) => Self::parse(&bytes),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(cause) => Err(format!("cannot be read ({cause}). Fix that")),
        }
        .map_err(|fault| {
            let path = path.display();
            Code::StorageFailed.because(format!(
                "no stored grant holds, and none can be added: {path} {fault}, or move the file away"
            ))
        })
    }

    /// The same without waiting for a disk. None if the kernel does not have the file at hand.
    pub(crate) fn load_cached(state: &StateFolder) -> Option<Self> {
        let mut bytes = [0; MAX_CACHED_BYTES];
        let file = CachedFile::open(&file(state)).ok()?;
        let length = file.read_at(&mut bytes, 0).ok()?;
        Self::parse(&bytes[..length]).ok()
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let damaged = |cause| format!("is damaged ({cause}). Repair it");
        match serde_json::from_slice(bytes).map_err(damaged)? {
            Version { format: FORMAT } => serde_json::from_slice(bytes)
                .map(|document: Document<_>| Self(document.grants))
                .map_err(damaged),
            Version { format } => Err(format!(
                "has format {format}, and this version reads format {FORMAT}. Use a newer mcp-wezterm"
            )),
        }
    }

    pub(crate) fn within(&self, scope: &Scope) -> impl Iterator<Item = &Allowed> {
        let held = self.0.iter().filter(move |grant| grant.scope == *scope);
        held.map(|grant| &grant.allowed)
    }

    /// Each granted project, with its profile.
    pub(crate) fn projects(&self) -> impl Iterator<Item = (&str, &Project)> {
        let grants = self.0.iter().filter(|g| g.allowed == Allowed::Project);
        grants.filter_map(|grant| Some((&*grant.scope.profile, grant.scope.project.as_ref()?)))
    }

    /// A yes to a name does not cover a private address that the person was not shown.
    pub(crate) fn allows_connection(&self, scope: &Scope, wanted: &Connection) -> bool {
        self.within(scope).any(|allowed| {
            matches!(allowed, Allowed::Connection { to }
                if (&to.host, to.port) == (&wanted.host, wanted.port)
                    && (wanted.private_address.is_none() || to.private_address == wanted.private_address))
        })
    }

    /// The new grant. None if there is one like it already.
    pub(crate) fn add(&mut self, scope: &Scope, allowed: Allowed, by: &str) -> Option<Grant> {
        if self.within(scope).any(|known| *known == allowed) {
            return None;
        }
        self.0.push(Grant {
            id: random::word(ID_CHARS),
            allowed,
            scope: scope.clone(),
            time: Moment::now().to_string(),
            by: by.into(),
        });
        self.0.last().cloned()
    }
}

fn file(state: &StateFolder) -> PathBuf {
    state.grants().join("grants.json")
}

/// Every project that is granted, under whichever profile.
pub(crate) fn projects(state: &StateFolder) -> Vec<Project> {
    let grants = GrantList::load(state).unwrap_or_default();
    grants.projects().map(|(_, found)| found.clone()).collect()
}

pub(crate) fn allows_connection(
    state: &StateFolder,
    profile: &str,
    project: Option<&Project>,
    to: &Connection,
) -> bool {
    let scope = Scope {
        profile: profile.into(),
        host: None,
        project: project.cloned(),
    };
    GrantList::load(state).is_ok_and(|grants| grants.allows_connection(&scope, to))
}

/// Nothing is granted that could not be put in the audit log.
pub(crate) fn grant(state: &StateFolder, scope: &Scope, all: Vec<Allowed>, by: &str) -> Result<()> {
    change(state, |grants| {
        all.into_iter()
            .filter_map(|allowed| grants.add(scope, allowed, by))
            .try_for_each(|new| record(state, &new, "grant", by))
    })
}

/// Takes back the grant with this id, or all of them, and returns those. A failing audit log is
/// reported, but keeps no grant alive.
pub(crate) fn revoke(state: &StateFolder, id: Option<&str>, by: &str) -> Result<Vec<Grant>> {
    if id.is_none() {
        forget_sessions(state, |_| true).map_err(|cause| Error::storage("revoke", &cause))?;
    }
    let mut revoked = Vec::new();
    change(state, |grants| {
        let is_meant = |grant: &mut Grant| id.is_none_or(|id| grant.id == id);
        revoked.extend(grants.0.extract_if(.., is_meant));
        Ok(())
    })?;
    revoked
        .iter()
        .try_for_each(|grant| record(state, grant, "revoke", by))
        .map_err(|cause| Error::storage("audit the revocation, which holds", &cause))?;
    Ok(revoked)
}

fn change(state: &StateFolder, edit: impl FnOnce(&mut GrantList) -> io::Result<()>) -> Result<()> {
    let (path, failed) = (file(state), |e| Error::storage("store the grants", &e));
    let mut options = private_file();
    options.append(true).create(true);
    let guard = (state.create()).and_then(|()| options.open(with_suffix(&path, ".lock")));
    let guard = guard.map_err(failed)?;
    lock(&guard).map_err(failed)?;
    let mut grants = GrantList::load(state)?;
    let store = |draft: &mut fs::File| {
        edit(&mut grants)?;
        let bytes = serde_json::to_vec_pretty(&Document {
            format: FORMAT,
            grants: grants.0,
        })?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(io::Error::other("they exceed 4 MiB, so revoke some"));
        }
        draft.write_all(&bytes)?;
        // Otherwise a power cut could leave an empty file, which counts as damaged.
        draft.sync_data()
    };
    crate::sys::replace_file(&path, crate::sys::Draft::Fixed, store).map_err(failed)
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
    audit::append(&state.audit_file(), &decision.traced(action).into())
}

/// Has an empty file for each session whose project was allowed `once`, since a session outlives its server.
fn sessions(state: &StateFolder) -> PathBuf {
    state.grants().join("sessions")
}

pub(crate) fn allows_session(state: &StateFolder, id: &SessionId) -> bool {
    sessions(state).join(id.as_str()).exists()
}

pub(crate) fn allow_session(state: &StateFolder, id: &SessionId) -> Result<()> {
    let is_gone = |entry: &fs::DirEntry| {
        let made = entry.metadata().and_then(|found| found.modified());
        !state.data().join(entry.file_name()).exists()
            && made.is_ok_and(|made| Moment::now().since(made.into()) > SESSION_START_TIME)
    };
    create_private_folder(&sessions(state))
        .and_then(|()| forget_sessions(state, is_gone))
        .and_then(|()| fs::write(sessions(state).join(id.as_str()), ""))
        .map_err(|cause| Error::storage("store the session's grant", &cause))
}

fn forget_sessions(state: &StateFolder, which: impl Fn(&fs::DirEntry) -> bool) -> io::Result<()> {
    let entries = fs::read_dir(sessions(state)).into_iter().flatten();
    let mut chosen = entries.flatten().filter(which);
    chosen.try_for_each(|entry| fs::remove_file(entry.path()))
}
