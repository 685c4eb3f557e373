//! The bare repositories through which objects pass. Only keepers write them.
//!
//! | In a project's folder | Holds |
//! |---|---|
//! | `REMOTE.git` | Only what came from that remote. `refs/fetched/ID` is each id that was fetched as one of its branches or tags, and `refs/other/ID` any other |
//! | `NAME.tmp` | A push that is being judged, or a shallow fetch |
//! | `lock` | Nothing. Whoever uses the folder holds a shared lock on it |

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ring::digest::{SHA256, digest};

use super::persons_git::PersonsGit;
use super::refs::Refs;
use crate::paths::{real, stable_name};
use crate::permissions::Permissions;
use crate::sandbox::guard::edits::ledger::Ledger;
use crate::sys::create_private_folder;

const LOCK: &str = "lock";
const NAME_BYTES: usize = 16;
const TEMPORARY: &str = "tmp";
const MAX_IDLE_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// A project's folder, which `prune` leaves alone while this lives.
pub(super) struct Relays {
    pub(super) folder: PathBuf,
    _in_use: File,
}

impl Relays {
    pub(super) fn open(permissions: &Permissions) -> io::Result<Self> {
        let project = permissions
            .project
            .as_ref()
            .ok_or(io::ErrorKind::NotFound)?;
        let all = real(&permissions.state.relay);
        // What cannot be removed is in nobody's way.
        let _ = clear(&all, is_abandoned);
        let folder = all.join(stable_name(&[&project.repository()]));
        create_private_folder(&folder)?;
        let lock = File::create(folder.join(LOCK))?;
        lock.lock_shared()?;
        Ok(Self {
            folder,
            _in_use: lock,
        })
    }
}

/// Clears the repositories in `all` that are not in use, and returns how many there were.
pub(crate) fn prune_relays(all: &Path) -> io::Result<usize> {
    clear(all, |_| true)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn clear(all: &Path, is_due: impl Fn(&Path) -> bool) -> io::Result<usize> {
    let mut cleared = 0;
    for project in entries(all) {
        let lock = File::open(project.join(LOCK));
        if lock.as_ref().is_ok_and(|lock| lock.try_lock().is_ok()) {
            let due: Vec<_> = entries(&project)
                .filter(|path| path.is_dir() && is_due(path))
                .collect();
            for repository in due {
                // Half of a repository must not pass for a whole one.
                let doomed = temporary_path(&project);
                fs::rename(repository, &doomed)?;
                fs::remove_dir_all(doomed)?;
                cleared += 1;
            }
        }
    }
    Ok(cleared)
}

fn temporary_path(project: &Path) -> PathBuf {
    project
        .join(crate::random::word(NAME_BYTES))
        .with_extension(TEMPORARY)
}

/// For a repository that nobody uses. A temporary one is then that of a keeper that was killed.
fn is_abandoned(repository: &Path) -> bool {
    let used = repository.metadata().and_then(|found| found.modified());
    repository.extension().is_some_and(|end| end == TEMPORARY)
        || used.is_ok_and(|used| used.elapsed().is_ok_and(|idle| idle > MAX_IDLE_TIME))
}

/// Removes the locks and the half packs of a git that was killed. Those would fail each later fetch,
/// and fill the disk. No other git may be writing in `folder`.
fn remove_leftovers(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_leftovers(&entry.path());
        } else if name.ends_with(".lock")
            || (folder.ends_with("objects/pack")
                && (name.starts_with("tmp_")
                    || name.starts_with(".tmp-")
                    || name.ends_with(".keep")))
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

pub(super) struct Relay {
    pub(super) path: PathBuf,
    is_temporary: bool,
}

impl Relay {
    /// An agent chooses the URL, and must not find two with one name.
    fn lasting_path(git: &PersonsGit<'_>, refs: &Refs) -> PathBuf {
        let hash = digest(
            &SHA256,
            format!("{} {}", refs.object_format(), git.remote.url).as_bytes(),
        );
        let name = hash.as_ref()[..NAME_BYTES]
            .iter()
            .map(|byte| format!("{byte:02x}"));
        git.folder.join(name.collect::<String>() + ".git")
    }

    pub(super) fn exists(git: &PersonsGit<'_>, refs: &Refs) -> bool {
        Self::lasting_path(git, refs).exists()
    }

    /// That of the remote. It is never shallow.
    pub(super) fn lasting(git: &PersonsGit<'_>, refs: &Refs) -> io::Result<Self> {
        let path = Self::lasting_path(git, refs);
        if !path.exists() {
            // Another keeper may come first.
            let made = fs::rename(&Self::temporary(git, refs)?.path, &path);
            made.or_else(|cause| path.exists().then_some(()).ok_or(cause))?;
        }
        File::open(&path)?.set_modified(SystemTime::now())?;
        Ok(Self {
            path,
            is_temporary: false,
        })
    }

    pub(super) fn temporary(git: &PersonsGit<'_>, refs: &Refs) -> io::Result<Self> {
        let this = Self {
            path: temporary_path(git.folder),
            is_temporary: true,
        };
        let words = format!(
            "init -q --bare --template= --object-format={}",
            refs.object_format()
        );
        git.command(Some(&this.path), &words)?.output()?;
        Ok(this)
    }

    /// A temporary one that can read this one's objects.
    pub(super) fn annex(&self, git: &PersonsGit<'_>, refs: &Refs) -> io::Result<Self> {
        let annex = Self::temporary(git, refs)?;
        let name = self.path.file_name().unwrap_or_default().display();
        fs::write(
            annex.path.join("objects/info/alternates"),
            format!("../../{name}/objects\n"),
        )?;
        Ok(annex)
    }

    /// Notes this annex's objects as an agent's, so that they do not come back as a teammate's.
    pub(super) fn note_push(&self, git: &PersonsGit<'_>) -> io::Result<()> {
        let permissions = &git.lender.permissions;
        let project = permissions
            .project
            .as_ref()
            .ok_or(io::ErrorKind::NotFound)?;
        Ledger::new(permissions).note_push(&project.repository(), &self.path)
    }

    /// Fetches these objects, with `depth` commits of their history or all of it.
    pub(super) fn bring(
        &self,
        git: &PersonsGit<'_>,
        refs: &Refs,
        ids: &BTreeSet<&str>,
        depth: Option<u32>,
    ) -> io::Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let tips: HashSet<_> = refs.branches_and_tags().map(|(_, id)| id).collect();
        let wanted = ids.iter().map(|id| {
            let kind = if tips.contains(id) {
                "fetched"
            } else {
                "other"
            };
            format!("{id}:refs/{kind}/{id}\n")
        });
        git.check_loan()?;
        let one_at_a_time = File::open(&self.path)?;
        one_at_a_time.lock()?;
        remove_leftovers(&self.path);
        let wanted: String = wanted.collect();
        let fetch = |option: Option<&str>| {
            git.command(Some(&self.path), "fetch -q --no-write-fetch-head --stdin")?
                .args(depth.map(|depth| format!("--depth={depth}")))
                .args(option)
                .args(["--", &git.remote.url])
                .storing_objects()
                .reading(&wanted)?
                .finish()
        };
        let mut fetched = fetch(None)?;
        // A tag `v1` that the remote has dropped is in the way of its new `v1/final`.
        if fetched.code != 0 && fetched.stderr.contains("'refs/tags/") {
            fetched = fetch(Some("--no-tags"))?;
        }
        match fetched.code {
            0 if depth.is_some() => {
                let named = ids.iter().copied().filter(|id| tips.contains(id));
                // Without the note, the person is asked about the protected files.
                let _ = Ledger::new(&git.lender.permissions).note_shallow(named);
                Ok(())
            }
            0 => Ok(()),
            _ => Err(git.failure(&fetched)),
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if self.is_temporary {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}
