//! When agents last worked in a project. Each project has an empty file whose time says so.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::files::private_file;
use super::folder::StateFolder;
use crate::clock::Moment;
use crate::paths::stable_name;
use crate::permissions::{OpenedPath, Project};
use crate::sys::create_private_folder;

fn file(state: &StateFolder, folder: &Path) -> PathBuf {
    state.data().join("activity").join(stable_name(&[folder]))
}

/// The folders that a confined command in `project` can write.
pub(crate) fn writable<'a>(
    project: Option<&'a Project>,
    opened: &'a [OpenedPath],
) -> impl Iterator<Item = &'a Path> {
    let opened = opened.iter().filter(|one| one.writes).map(|one| &*one.path);
    project
        .map(|project| &*project.root)
        .into_iter()
        .chain(opened)
}

/// Notes that a command which could write `folder` has just ended.
pub(crate) fn note(state: &StateFolder, folder: &Path) {
    let path = file(state, folder);
    let open = || {
        private_file()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
    };
    let opened = open()
        .or_else(|_| create_private_folder(&state.data().join("activity")).and_then(|()| open()));
    // On a full disk the session's own status still tells, for as long as that is kept.
    let _ = opened.and_then(|file| file.set_modified(SystemTime::now()));
}

/// The last moment at which an agent may have written `folder`. None if none ever could.
pub(crate) fn last(state: &StateFolder, folder: &Path) -> Option<Moment> {
    let noted = file(state, folder)
        .metadata()
        .and_then(|found| found.modified());
    let sessions = state
        .survey()
        .unwrap_or_default()
        .into_iter()
        .filter(|probe| {
            let about = &probe.file.about;
            writable(about.project.as_ref(), &about.opened).any(|own| own == folder)
        });
    let ends = sessions.map(|probe| {
        if probe.has_keeper || probe.lost_keeper {
            Moment::now()
        } else {
            probe.file.status.used_at
        }
    });
    ends.chain(noted.ok().map(Moment::from)).max()
}
