//! Reading and undoing changes for an agent. Each is a task of the supervisor's.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::selection::{Diff, Selection};
use crate::actors::services::Services;
use crate::approval::Call;
use crate::approval::proposal::{Proposal, ProposalKind, Setting};
use crate::background::{blocking, giving_way};
use crate::clock::Moment;
use crate::error::{Code, Error, Result};
use crate::permissions::{Permissions, Project};
use crate::sandbox::WritablePaths;
use crate::secrets::{self, Reach, SharedFinder, Sources};
use crate::text::{excerpt, inert, quote};
use crate::undo::{
    About, History, Listed, Patch, PatchOptions, Plan, Progress, Request, UndoError, Undone,
};

/// A diff is cut here. `paths` picks other files.
const MAX_DIFF_BYTES: usize = 8 << 20;

/// A change that this agent may see.
struct Found {
    history: History,
    listed: Listed,
    paths: Vec<PathBuf>,
}

fn unreadable(cause: io::Error) -> Error {
    Error::storage("read the project's changes", &cause)
}

/// Oldest first, and with a clause for each that cannot be read.
pub(super) async fn list(services: Arc<Services>) -> Result<(Vec<Listed>, Vec<String>)> {
    giving_way(move || match services.agent.project.get() {
        Some(own) => Ok(history_of(&services, own)?.list()),
        None => Ok(Default::default()),
    })
    .await
}

fn history_of(services: &Services, project: &Project) -> Result<History> {
    let store = services.state.undo_store(services.config.max_undo_bytes);
    History::of(&store, project, &services.home).map_err(unreadable)
}

/// Besides those of its project, an agent sees the changes that it has made itself.
fn find(services: &Services, Selection { id, paths }: &Selection) -> Result<Found> {
    let (own, store) = (
        services.agent.project.get(),
        services.state.undo_store(services.config.max_undo_bytes),
    );
    let elsewhere = std::iter::once_with(|| History::with_change(&store, id, &services.home));
    let histories = own.map(|own| history_of(services, own)).transpose()?;
    for history in histories.into_iter().chain(elsewhere.flatten()) {
        let is_own = |listed: &Listed| {
            own.is_some_and(|own| own.root == history.root())
                || services.agent.has_made(&listed.about)
        };
        if let Some(listed) = history.find(id).map_err(unreadable)?.filter(is_own) {
            let paths = paths
                .iter()
                .map(|path| history.absolute(history.root(), path.as_ref()));
            return Ok(Found {
                paths: paths.collect(),
                history,
                listed,
            });
        }
    }
    Err(Code::InvalidArgument.because(format!(
        "this project has no change `{}`. read_changes lists them",
        excerpt(id)
    )))
}

/// The proposal to undo a change, under the profile that made it if this server offers that.
async fn propose(
    services: &Arc<Services>,
    selection: Selection,
) -> Result<(Found, Proposal, Permissions)> {
    let words = std::iter::once(&selection.id).chain(&selection.paths);
    let text = words.fold(String::from("undo"), |text, word| {
        format!("{text} {}", quote(word))
    });
    let shared = Arc::clone(services);
    let found = blocking(move || find(&shared, &selection)).await?;
    let mut profiles = services.config.profiles.iter();
    let own = profiles
        .clone()
        .find(|it| Some(&it.name) == found.listed.about.profile.as_ref());
    let profile = own.or_else(|| profiles.find(|it| it.is_workspace));
    let setting = Setting {
        cwd: Some(found.history.root().to_string_lossy().into()),
        profile: profile.map(|profile| profile.name.clone()),
        ..Setting::default()
    };
    let (mut proposal, permissions) = services.policy.propose(text, setting).await?;
    proposal.kind = ProposalKind::Undo;
    Ok((found, proposal, permissions))
}

pub(super) async fn diff(services: Arc<Services>, selection: Selection) -> Result<Diff> {
    let (
        Found {
            history,
            listed,
            paths,
        },
        _,
        permissions,
    ) = propose(&services, selection).await?;
    giving_way(move || {
        let changes = [history.load(&listed).map_err(unreadable)?];
        let everything = PatchOptions {
            with_binaries: false,
            is_shown: &|path| !permissions.hidden.holds(path),
        };
        let finder = SharedFinder::default();
        let mut finder = finder.lock();
        let reach = Reach {
            readable: vec![history.root().into()],
            hidden: permissions.hidden.clone(),
        };
        finder.restart(&Sources::of(&permissions), Some(reach));
        finder.visit(history.root(), "");
        // The project may no longer have the secrets that it had at the time of the change.
        let is_env_file = |path: &Path| {
            path.file_name().is_some_and(secrets::is_env_name) && (everything.is_shown)(path)
        };
        for text in history.past_texts(is_env_file).map_err(unreadable)? {
            finder.add_env_text(&text);
        }
        let is_meant =
            |path: &Path| paths.is_empty() || paths.iter().any(|it| path.starts_with(it));
        let options = PatchOptions {
            is_shown: &|path| (everything.is_shown)(path) && is_meant(path),
            ..everything
        };
        let (mut patch, secrets, mut text) = (
            Patch::new(&history, &changes, &options),
            finder.secrets(),
            String::new(),
        );
        let take = |part: &[u8]| {
            text += &String::from_utf8_lossy(part);
            (text.len() <= MAX_DIFF_BYTES)
                .then_some(())
                .ok_or(io::ErrorKind::FileTooLarge.into())
        };
        let cut = patch.write(Some(&|text| secrets.mask(text)), take).err();
        let cut = cut.map(|_| "the diff is too long to go on; `paths` picks other files".into());
        let remarks = listed.remark().into_iter().chain(patch.remark()).chain(cut);
        Ok(Diff {
            remark: remarks.reduce(|one, other| format!("{one}; {other}")),
            listed,
            text,
        })
    })
    .await
}

pub(super) async fn undo(
    services: Arc<Services>,
    call: Call,
    selection: Selection,
) -> Result<Undone> {
    let (
        Found {
            history,
            listed,
            paths,
        },
        proposal,
        permissions,
    ) = propose(&services, selection).await?;
    let (history, listed) = blocking(move || {
        let later = history
            .await_job(&listed, Instant::now())
            .map_err(unreadable)?;
        Ok((history, later.unwrap_or(listed)))
    })
    .await?;
    let id = listed.about.id.clone();
    match listed.progress {
        Progress::Running => {
            return Err(Code::Busy.because(format!(
                "the command of change {id} is still running, in {}. Wait for its end, or stop it",
                listed.about.session.as_deref().unwrap_or("an undo")
            )));
        }
        Progress::Dropped => {
            return Err(Code::InvalidArgument.because(format!(
                "the files of change {id} have been dropped from the store, so it cannot be undone"
            )));
        }
        Progress::Finished | Progress::Interrupted => {}
    }
    let authorized = services.authorizer.authorize(&call, proposal).await?;
    let about = About {
        id: authorized.audit_id.clone(),
        started_at: Moment::now(),
        agent: services.agent.label(),
        profile: Some(permissions.profile.clone()),
        command: format!("undo {id}"),
        undoes: vec![id.clone()],
        ..About::default()
    };
    blocking(move || {
        let mut writable = WritablePaths::new(&permissions).map_err(|cause| Error::system("check the paths", &cause))?;
        let _turn = history.lock().map_err(|cause| Error::storage("start the undo", &cause))?;
        let changes = [history.load(&listed).map_err(unreadable)?];
        let plan = Plan::new(&history, &changes, &Request { paths, force: false });
        let by_person = format!("ask the person to run `mcp-wezterm undo {id}");
        plan.apply(about, &mut |edit| writable.check(edit)).map_err(|error| match error {
            UndoError::NoSuchPaths => Code::InvalidArgument.because(format!("{error}. `paths` start at {}", inert(&history.root().to_string_lossy()))),
            UndoError::Conflicts(_) => Code::Conflict.because(format!(
                "{error}\nUndo the later changes first, name the other files in `paths`, or {by_person} --force`"
            )),
            UndoError::NotSaved(_) => Code::StorageFailed.because(format!("{error}\nName the other files in `paths` to undo those")),
            UndoError::Refused(_) => Code::Denied.because(format!("{error}. Name the other files in `paths`, or {by_person}`")),
            UndoError::Unsaved(_) => Code::StorageFailed.because(format!("{error}. To go on, {by_person} --force`")),
            UndoError::NothingSaved(_) | UndoError::NotStarted(_) | UndoError::Stopped { .. } => Code::StorageFailed.because(error.to_string()),
        })
    })
    .await
}
