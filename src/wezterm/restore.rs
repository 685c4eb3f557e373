//! Giving sessions their tabs again. Any process may do so, since no server has to drive a session
//! for it to be shown.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::cli::{CliError, Instance};
use super::discover;
use super::signs::Caption;
use super::tabs::{VIEWER_PATIENCE, Wezterm};
use crate::background::blocking;
use crate::clock::patience;
use crate::config::Backend;
use crate::error::{Code, Error, Result};
use crate::store::tabs::LastTab;
use crate::store::{Kind, Pane, SessionFolder, SessionId, StateFolder, StatusFile};
use crate::sys::watch::{Change, Watches};

/// A process that is stopped may have the turn for ever.
const TURN_PATIENCE: Duration = Duration::from_secs(15);
const RECHECK: Duration = Duration::from_millis(20);
/// From the moment that WezTerm makes its socket until it has a window.
const START_PATIENCE: Duration = Duration::from_secs(60);
const START_RECHECK: Duration = Duration::from_millis(250);

/// The right to open a session's tab, which is held until its viewer has connected. Every server and
/// the Lua module hear of a new WezTerm at once, and the session is to get one tab.
pub(crate) struct Turn {
    _lock: Option<File>,
}

impl Turn {
    pub(crate) async fn take(session: &SessionFolder) -> Self {
        let until = Instant::now() + TURN_PATIENCE;
        loop {
            let path = session.path().to_owned();
            let lock = move || Ok(File::open(path).ok().map(|file| (file.try_lock(), file)));
            match blocking(lock).await.ok().flatten() {
                Some((Ok(()), file)) => return Self { _lock: Some(file) },
                Some((Err(TryLockError::WouldBlock), _)) if Instant::now() < until => {}
                _ => return Self { _lock: None },
            }
            sleep(RECHECK).await;
        }
    }
}

async fn status_of(session: &SessionFolder) -> Result<StatusFile> {
    let session = session.clone();
    let unreadable = |cause| Error::storage("read the session's status", &cause);
    blocking(move || Ok(StatusFile::probe(&session).map_err(unreadable)?.file)).await
}

/// A viewer outlives its WezTerm by a moment, so the session's own word is not enough.
pub(crate) async fn shown_in(session: &SessionFolder) -> Option<Pane> {
    let pane = status_of(session).await.ok()?.status.pane?;
    Instance::of(&pane).await.is_ok().then_some(pane)
}

/// Whether the session's tab went with its WezTerm.
fn is_lost(session: &SessionFolder) -> bool {
    let has_quit = |pane: Pane| {
        Instance::at(pane.socket).is_none_or(|running| running.identity != pane.instance)
    };
    LastTab::of(session).get().is_some_and(has_quit)
}

/// The live sessions that `is_wanted`, oldest first.
async fn sessions(
    state: &StateFolder,
    is_wanted: fn(&SessionFolder) -> bool,
) -> Result<Vec<SessionFolder>> {
    let state = state.clone();
    blocking(move || {
        let ids = (state.ids()).map_err(|cause| Error::storage("list the sessions", &cause))?;
        let folders = ids.iter().map(|id| state.session(id)).filter(is_wanted);
        let mut files: Vec<_> = folders
            .filter_map(|folder| Some(StatusFile::probe(&folder).ok()?.file))
            .filter(|file| file.about.kind == Kind::Session && !file.status.is_ended())
            .collect();
        files.sort_by_key(|file| file.about.created_at);
        Ok((files.iter().map(|file| state.session(&file.about.id))).collect())
    })
    .await
}

async fn open(
    wezterm: &mut Wezterm,
    state: &StateFolder,
    session: &SessionFolder,
    _turn: &Turn,
) -> Result<Pane> {
    let file = status_of(session).await?;
    if file.about.kind != Kind::Session || file.status.is_ended() {
        return Err(Code::InvalidArgument.because(format!(
            "only a live session can get a tab. `mcp-wezterm logs {}` prints its output",
            file.about.id
        )));
    }
    let caption = Caption::of_session(&file.about, &file.status);
    let pane = wezterm.open_session_tab(state, session, &caption).await?;
    let until = Instant::now() + patience(VIEWER_PATIENCE);
    while status_of(session).await?.status.pane.as_ref() != Some(&pane) {
        if Instant::now() > until {
            // One session's failure says nothing of this WezTerm, so the others still try it.
            if let Ok(instance) = Instance::of(&pane).await {
                let _ = instance.kill(pane.id).await;
            }
            return Err(Code::WeztermUnavailable.because(format!(
                "a tab opened, but did not show the session. `mcp-wezterm attach {}` shows it here, or says why not",
                file.about.id
            )));
        }
        sleep(RECHECK).await;
    }
    Ok(pane)
}

/// The session's pane, which is opened if there is none.
pub(crate) async fn tab_of(state: &StateFolder, home: &Path, id: &SessionId) -> Result<Pane> {
    let session = state.session(id);
    let turn = Turn::take(&session).await;
    if let Some(pane) = shown_in(&session).await {
        return Ok(pane);
    }
    let mut wezterm = Wezterm::new(Backend::Auto, home.into());
    let opened = open(&mut wezterm, state, &session, &turn).await;
    opened.map_err(|error| {
        error
            .code
            .because(format!("it has no pane: {}", error.message))
    })
}

/// Opens a tab for each session that has none, and returns what came of each.
pub(crate) async fn open_missing(state: &StateFolder, home: &Path) -> Result<Vec<Result<Pane>>> {
    let mut wezterm = Wezterm::new(Backend::Auto, home.into());
    wezterm.find().await?;
    open_each(&mut wezterm, state, |_| true).await
}

/// The same for the sessions whose tabs went with their WezTerm, if one runs or is starting.
pub(crate) async fn open_lost(state: &StateFolder, home: &Path) -> Result<Vec<Result<Pane>>> {
    let until = Instant::now() + START_PATIENCE;
    while !sessions(state, is_lost).await?.is_empty() {
        // A socket is made a moment before it listens.
        sleep(START_RECHECK).await;
        let own_home = home.to_owned();
        let running = blocking(move || Ok(discover::instances(None, &own_home))).await?;
        let Some(best) = running.first() else {
            break;
        };
        // A tab that came before WezTerm's first window would take the place of the person's shell.
        match best.list().await {
            Ok(panes) if !panes.is_empty() => {
                let mut wezterm = Wezterm::new(Backend::Auto, home.into());
                return open_each(&mut wezterm, state, is_lost).await;
            }
            Err(error @ CliError::Missing) => return Err(error.into()),
            _ if Instant::now() > until => return Err(CliError::Silent.into()),
            _ => {}
        }
    }
    Ok(Vec::new())
}

async fn open_each(
    wezterm: &mut Wezterm,
    state: &StateFolder,
    is_wanted: fn(&SessionFolder) -> bool,
) -> Result<Vec<Result<Pane>>> {
    let mut outcomes = Vec::new();
    for session in sessions(state, is_wanted).await? {
        let (turn, folder) = (Turn::take(&session).await, session.clone());
        let is_still_wanted = blocking(move || Ok(is_wanted(&folder))).await?;
        if is_still_wanted && shown_in(&session).await.is_none() {
            outcomes.push(open(wezterm, state, &session, &turn).await);
        }
    }
    Ok(outcomes)
}

/// Watches the folders in which WezTerm makes its sockets.
struct Lookout {
    watches: Arc<Watches>,
    is_ready: AsyncFd<OwnedFd>,
}

impl Lookout {
    /// None where WezTerm has never run, since the kernel gives each user only so many of these.
    async fn renewed(old: Option<Self>, home: &Path) -> Option<Self> {
        let (home, watches) = (home.to_owned(), old.as_ref().map(|old| old.watches.clone()));
        let add = move || {
            let mut folders = discover::socket_folders(&home).to_vec();
            folders.retain(|folder| folder.is_dir());
            folders.first()?;
            let watches = watches.or_else(|| Watches::new().ok().map(Arc::new))?;
            folders.iter().for_each(|folder| drop(watches.add(folder)));
            Some(watches)
        };
        let watches = blocking(move || Ok(add())).await.ok().flatten();
        old.or_else(|| {
            let watches = watches?;
            let copy = watches.as_fd().try_clone_to_owned().ok()?;
            // SAFETY: it owns this copy of the descriptor, which nothing else can close or replace.
            let is_ready = unsafe { AsyncFd::register(copy) }.ok()?;
            Some(Self { watches, is_ready })
        })
    }

    /// Sleeps until a socket has come or gone.
    async fn socket_changed(&self) -> io::Result<Vec<Option<String>>> {
        loop {
            let mut readiness = self.is_ready.readable().await?;
            let changes = self.watches.take();
            if changes.is_empty() {
                readiness.clear_ready();
            }
            let socket = |change| match change {
                Change::At(_, name) => name.filter(|name| discover::is_socket_name(name)).map(Some),
                Change::Unknown => Some(None),
            };
            let names: Vec<_> = changes.into_iter().filter_map(socket).collect();
            if !names.is_empty() {
                return Ok(names);
            }
        }
    }

    /// Sleeps until a WezTerm starts. One that quits is no news: its tabs are to wait for the next.
    async fn wezterm_started(&self, home: &Path) -> io::Result<()> {
        loop {
            let (names, folders) = (self.socket_changed().await?, discover::socket_folders(home));
            let is_there = move |name: &Option<String>| {
                (name.as_ref()).is_none_or(|name| folders.iter().any(|it| it.join(name).exists()))
            };
            if blocking(move || Ok(names.iter().any(is_there))).await == Ok(true) {
                return Ok(());
            }
        }
    }
}

/// Brings lost tabs back now, and whenever a WezTerm starts. `found` rings when this process has used
/// a WezTerm, whose folder may be new.
pub(crate) async fn keep_restoring(state: StateFolder, home: PathBuf, found: Arc<Notify>) {
    let (mut lookout, mut is_due) = (None, true);
    loop {
        lookout = Lookout::renewed(lookout, &home).await;
        if is_due {
            let outcomes = open_lost(&state, &home).await;
            let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error)]);
            for error in outcomes.into_iter().filter_map(Result::err) {
                tracing::warn!("a tab did not come back: {error}");
            }
        }
        let started = async { lookout.as_ref()?.wezterm_started(&home).await.ok() };
        is_due = tokio::select! {
            biased;
            Some(()) = started => true,
            () = found.notified() => false,
        };
    }
}
