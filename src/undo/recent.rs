//! The last day's finished changes of all projects, kept up to date by reading only the new ones.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::format::Header;
use super::history::{Listed, Progress};
use super::store::{Store, subfolders};
use crate::clock::Moment;

const RECENT: Duration = Duration::from_secs(86_400);

#[derive(Default)]
struct Project {
    /// When a change was last added or removed, if all those were finished at the last look.
    listed_at: Option<SystemTime>,
    /// None for one that is too old, or is no change.
    read: HashMap<PathBuf, Option<Listed>>,
}

#[derive(Default)]
pub(crate) struct Recent(HashMap<PathBuf, Project>);

impl Recent {
    /// Newest first. None if nothing can have changed since the last call.
    pub(crate) fn read(&mut self, store: &Store) -> Option<Vec<Listed>> {
        let mut has_changed = false;
        for folder in store.project_folders() {
            let modified = folder.metadata().and_then(|it| it.modified()).ok();
            let project = self.0.entry(folder.clone()).or_default();
            if std::mem::replace(&mut project.listed_at, modified) == modified {
                continue;
            }
            has_changed = true;
            let changes: HashSet<_> = subfolders(&folder).into_iter().collect();
            project.read.retain(|change, _| changes.contains(change));
            for change in changes {
                if project.read.contains_key(&change) {
                    continue;
                }
                let Some(Header {
                    about,
                    summary: Some(summary),
                    ..
                }) = Header::read(&change).ok()
                else {
                    project.listed_at = None;
                    continue;
                };
                let is_shown =
                    summary.brief.files() > 0 && Moment::now().since(summary.ended_at) < RECENT;
                let listed = is_shown.then(|| Listed {
                    about,
                    summary,
                    progress: Progress::Finished,
                    folder: change.as_path().into(),
                });
                project.read.insert(change, listed);
            }
        }
        has_changed.then(|| {
            let all = self
                .0
                .values()
                .flat_map(|project| project.read.values().flatten());
            let mut all: Vec<_> = all.cloned().collect();
            all.sort_by_key(|it| std::cmp::Reverse(it.about.started_at));
            all
        })
    }
}
