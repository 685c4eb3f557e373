//! The changes of one project, as the store has them.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::format::{About, Author, Header, JOURNAL, read_steps};
use super::site::Site;
use super::state::{Shelf, State, Step};
use super::store::{ProjectMark, Store, is_being_written, subfolders};
use super::summary::{Brief, Outcome, Summary, outcomes};
use crate::clock::Moment;
use crate::git;
use crate::paths::real;
use crate::permissions::Project;
use crate::sys::create_private_folder;

/// After a crash, what changed within this many seconds of the journal's last line is the command's.
const CRASH_SECONDS: i64 = 2;
/// Within this time a keeper notes what a job has left that has just ended.
const JOB_WAIT: Duration = Duration::from_secs(3);
const JOB_POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Progress {
    Running,
    Finished,
    /// Its keeper, or the undo, died.
    Interrupted,
    /// Only its summary is left.
    Dropped,
}

#[derive(Clone)]
pub(crate) struct Listed {
    pub(crate) about: About,
    pub(crate) summary: Summary,
    pub(crate) progress: Progress,
    pub(super) folder: Arc<Path>,
}

pub(crate) struct Change {
    pub(crate) listed: Listed,
    pub(super) steps: Vec<Step>,
}

pub(crate) struct History {
    pub(super) site: Arc<Site>,
    /// More than one if the project has been renamed.
    folders: Vec<PathBuf>,
}

impl History {
    pub(crate) fn of(store: &Store, project: &Project, home: &Path) -> io::Result<Self> {
        Self::of_site(Site::open(store, project, home)?.into())
    }

    pub(super) fn of_site(site: Arc<Site>) -> io::Result<Self> {
        let (store, root) = (&site.store, &site.root);
        let (own, mark) = (store.project_folder(root), ProjectMark::of(root)?);
        let mut folders = store.project_folders();
        let is_same =
            |folder: &Path| ProjectMark::read(folder).is_some_and(|it| it.is_same_project(&mark));
        folders.retain(|folder| *folder == own || is_same(folder));
        Ok(Self { site, folders })
    }

    /// Those of the projects that `folder` lies in, the nearest first. They go by the store, since the
    /// `.git` that marks a project's top may be what has been deleted.
    pub(crate) fn around(store: &Store, folder: &Path, home: &Path) -> io::Result<Vec<Self>> {
        let folders = store.project_folders();
        let marks: Vec<_> = folders
            .iter()
            .filter_map(|it| ProjectMark::read(it))
            .collect();
        let is_known = |root: &&Path| {
            ProjectMark::of(root).is_ok_and(|mark| marks.iter().any(|it| it.is_same_project(&mark)))
        };
        let roots = folder.canonicalize()?;
        roots
            .ancestors()
            .filter(is_known)
            .map(|root| Self::at(store, root, home))
            .collect()
    }

    /// That of the project that has the change `id`, whichever that is.
    pub(crate) fn with_change(store: &Store, id: &str, home: &Path) -> Option<Self> {
        let mut folders = store.project_folders().into_iter();
        let folder = folders.find(|folder| is_id(id) && folder.join(id).is_dir())?;
        Self::at(store, &ProjectMark::read(&folder)?.root, home).ok()
    }

    fn at(store: &Store, root: &Path, home: &Path) -> io::Result<Self> {
        let found = git::project_around(root, home).filter(|it| it.root == root);
        let project = Project {
            root: root.into(),
            git_folder: found.and_then(|it| it.git_folder),
        };
        Self::of(store, &project, home)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.site.root
    }

    /// `path` as a change would name it. It need not exist, and a symlink in the project is not followed.
    pub(crate) fn absolute(&self, base: &Path, path: &Path) -> PathBuf {
        let mut all = PathBuf::new();
        for part in base.join(path).components() {
            match part {
                Component::ParentDir => drop(all.pop()),
                _ if all.starts_with(self.root()) => all.push(part),
                _ => all = real(&all.join(part)),
            }
        }
        all
    }

    /// One undo at a time works on a project. The lock is held until the result is closed.
    pub(crate) fn lock(&self) -> io::Result<File> {
        let folder = self.site.store.project_folder(self.root());
        create_private_folder(&folder)?;
        let folder = File::open(folder)?;
        folder.try_lock()?;
        self.site.close_opened();
        Ok(folder)
    }

    /// Oldest first, and with a clause for each change that cannot be read.
    pub(crate) fn list(&self) -> (Vec<Listed>, Vec<String>) {
        let (mut all, mut faults) = (Vec::new(), Vec::new());
        for folder in self.folders.iter().flat_map(|project| subfolders(project)) {
            match self.read(&folder) {
                Ok(listed) => all.extend(listed),
                Err(cause) => faults.push(format!("{} cannot be read: {cause}", folder.display())),
            }
        }
        all.sort_by_key(|listed| listed.about.started_at);
        (all, faults)
    }

    pub(crate) fn find(&self, id: &str) -> io::Result<Option<Listed>> {
        let folders = self.folders.iter().filter(|_| is_id(id));
        let mut found = folders.filter_map(|folder| self.read(&folder.join(id)).transpose());
        found.next().transpose()
    }

    /// Waits a little, counted from `start`, if a job may still have files of the change open.
    /// Returns the change as it is then, or None if there was nothing to wait for.
    pub(crate) fn await_job(&self, listed: &Listed, start: Instant) -> io::Result<Option<Listed>> {
        let is_jobs =
            listed.progress == Progress::Finished || listed.about.author == Author::Background;
        if !is_jobs || !is_being_written(&listed.folder) {
            return Ok(None);
        }
        while is_being_written(&listed.folder) && start.elapsed() < JOB_WAIT {
            std::thread::sleep(JOB_POLL);
        }
        self.read(&listed.folder)
    }

    /// None if there is no such change, or it has changed nothing so far.
    fn read(&self, folder: &Path) -> io::Result<Option<Listed>> {
        // This comes first: a change that ends in between then has its summary.
        let is_open = is_being_written(folder);
        let header = match Header::read(folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            header => header?,
        };
        let mut listed = Listed {
            progress: match header.summary {
                _ if !folder.join(JOURNAL).exists() => Progress::Dropped,
                Some(_) => Progress::Finished,
                None if is_open => Progress::Running,
                None => Progress::Interrupted,
            },
            about: header.about,
            summary: header.summary.unwrap_or_default(),
            folder: folder.into(),
        };
        if matches!(listed.progress, Progress::Running | Progress::Interrupted) {
            let change = self.load(&listed)?;
            listed.summary.brief = Brief::of(&listed.about.id, &change.outcomes(), &self.site.git);
            listed.summary.ended_at = Moment::now();
        }
        let Summary {
            brief,
            unsaved,
            skipped,
            ..
        } = &listed.summary;
        Ok((brief.files() + unsaved + skipped > 0).then_some(listed))
    }

    /// One that has been dropped has no steps.
    pub(crate) fn load(&self, listed: &Listed) -> io::Result<Change> {
        let mut steps = Vec::new();
        if listed.progress != Progress::Dropped {
            let journal = File::open(listed.folder.join(JOURNAL))?;
            let last_line = rustix::fs::fstat(&journal)?.st_mtime;
            steps = read_steps(BufReader::new(journal))?;
            let is_open = |step: &&mut Step| step.after == State::Unknown;
            for step in steps
                .iter_mut()
                .filter(is_open)
                .filter(|_| listed.progress != Progress::Finished)
            {
                let Ok(found) = self.site.tree.look(&step.path) else {
                    continue;
                };
                if listed.progress == Progress::Running
                    || found.changed <= last_line + CRASH_SECONDS
                {
                    step.has_same_content = found.state.stamp() == step.before.stamp();
                    step.after = found.state;
                }
            }
        }
        Ok(Change {
            listed: listed.clone(),
            steps,
        })
    }
}

impl Listed {
    /// What keeps it from being undone in full, as a clause.
    pub(crate) fn remark(&self) -> Option<String> {
        let has_lost_spare =
            self.summary.spare_bytes > 0 && !self.folder.join(Shelf::Spare.name()).exists();
        let state = match self.progress {
            Progress::Dropped => Some("its files have been dropped from the store"),
            Progress::Running => Some("still running"),
            Progress::Interrupted => Some("it was interrupted by a crash"),
            Progress::Finished if has_lost_spare => {
                Some("the files that can be rebuilt have been dropped from the store")
            }
            Progress::Finished => None,
        };
        let clauses = state
            .map(String::from)
            .into_iter()
            .chain(self.summary.gaps());
        clauses.reduce(|one, other| format!("{one}; {other}"))
    }
}

impl Change {
    pub(crate) fn is_dropped(&self) -> bool {
        self.listed.progress == Progress::Dropped
    }

    pub(crate) fn outcomes(&self) -> Vec<Outcome<'_>> {
        outcomes(self.steps.iter())
    }
}

/// An id is used as a folder's name.
fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
