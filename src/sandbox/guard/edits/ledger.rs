//! Lists the objects that confined commands put in a repository or push.
//! Whatever else is there is the person's.
//!
//! Each line is written before its call goes ahead, to a file that no command can reach.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::arrival::Arrival;
use super::objects::{hash_of, indexes, strike_held};
use crate::git;
use crate::paths::stable_name;
use crate::permissions::Permissions;
use crate::sys::{create_private_folder, has_writer};

/// A longer ledger, or a larger pack, puts the whole repository in doubt.
const MAX_LEDGER_BYTES: u64 = 64 << 20;
const MAX_PACKED_OBJECTS: usize = 500_000;
/// Of the shallow fetches, only the latest count.
const MAX_SHALLOW_TIPS: usize = 1024;
/// This line says that objects may have come in unseen.
const DOUBT: &str = "doubt";

pub(in crate::sandbox) struct Ledger {
    pub(super) folder: PathBuf,
    /// These three are the project's: the folder of its relays, the list of what it has pushed, and that of
    /// the commits which it has fetched without their history.
    pub(super) relays: Option<PathBuf>,
    pushed: Option<PathBuf>,
    shallow: Option<PathBuf>,
    /// By repository.
    open: Mutex<HashMap<PathBuf, File>>,
    /// Lists only grow, so each line is read once in a command.
    known: Mutex<HashMap<PathBuf, Arc<String>>>,
}

/// The objects that confined commands have added to one repository, and those that they have pushed.
#[derive(Clone)]
pub(super) struct Made([Arc<String>; 2]);

impl Ledger {
    pub(in crate::sandbox) fn new(permissions: &Permissions) -> Self {
        let (state, project) = (&permissions.state, permissions.project.as_ref());
        let name = project.map(|it| stable_name(&[&it.repository()]));
        Self {
            folder: state.origins.clone(),
            relays: name.as_ref().map(|name| state.relay.join(name)),
            shallow: (name.as_ref()).map(|name| state.origins.join(format!("{name}.shallow"))),
            pushed: name.map(|name| state.origins.join(name + ".pushed")),
            open: Mutex::default(),
            known: Mutex::default(),
        }
    }

    /// A repository may be replaced between commands.
    pub(super) fn close(&self) {
        locked(&self.open).clear();
        locked(&self.known).clear();
    }

    /// The file of this `kind` about `folder`, which is the same after the folder has been renamed.
    pub(super) fn file(&self, folder: &Path, kind: &str) -> io::Result<PathBuf> {
        let found = folder.metadata()?;
        let born = found.created().map_or(0, nanoseconds);
        Ok(self.folder.join(format!("{}-{born}.{kind}", found.ino())))
    }

    fn append_to(&self, file: &Path) -> io::Result<File> {
        create_private_folder(&self.folder)?;
        File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(file)
    }

    /// `inside` is the path below `objects`. After an error the call must not go ahead.
    pub(in crate::sandbox::guard) fn note(
        &self,
        repository: &Path,
        inside: &Path,
        arrival: &Arrival,
    ) -> io::Result<()> {
        let lines = lines_for(new_objects(repository, inside, arrival));
        if lines.is_empty() {
            return Ok(());
        }
        let mut open = locked(&self.open);
        if !open.contains_key(repository) {
            let file = self.append_to(&self.file(repository, "made")?)?;
            if file.metadata()?.len() > MAX_LEDGER_BYTES {
                return Ok(());
            }
            open.insert(repository.into(), file);
        }
        (&open[repository]).write_all(lines.as_bytes())
    }

    /// Notes the packs of `push`, which may come from any clone. The project's `repository` has an origin
    /// for its own objects already. After an error the push must not go ahead.
    pub(in crate::sandbox) fn note_push(&self, repository: &Path, push: &Path) -> io::Result<()> {
        let list = self.pushed.as_ref().ok_or(io::ErrorKind::NotFound)?;
        for index in indexes(push) {
            let lines = lines_for(not_held(repository, push, File::open(index)?));
            self.add_unless_full(list, &lines, MAX_LEDGER_BYTES)?;
        }
        Ok(())
    }

    /// No relay keeps a shallow fetch, so this notes which of its `tips` were a remote's branches and tags.
    pub(in crate::sandbox) fn note_shallow<'a>(
        &self,
        tips: impl Iterator<Item = &'a str>,
    ) -> io::Result<()> {
        let list = self.shallow.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let lines: String = tips.map(|id| format!("{id}\n")).collect();
        self.add_unless_full(list, &lines, MAX_LEDGER_BYTES)
    }

    /// For a list whose loss only costs a question. It is begun anew before it reaches `max_bytes`.
    pub(super) fn add_or_restart(
        &self,
        list: &Path,
        lines: &str,
        max_bytes: u64,
    ) -> io::Result<()> {
        let mut list = self.append_to(list)?;
        if list.metadata()?.len() + lines.len() as u64 >= max_bytes {
            list.set_len(0)?;
        }
        list.write_all(lines.as_bytes())
    }

    /// A list that has grown past `max_bytes` stays as it is, so its reader can tell that it is incomplete.
    pub(super) fn add_unless_full(
        &self,
        list: &Path,
        lines: &str,
        max_bytes: u64,
    ) -> io::Result<()> {
        let mut list = self.append_to(list)?;
        match list.metadata()?.len() <= max_bytes {
            true => list.write_all(lines.as_bytes()),
            false => Ok(()),
        }
    }

    /// The latest come first.
    pub(super) fn shallow_tips(&self) -> Vec<String> {
        let list = self
            .shallow
            .as_ref()
            .and_then(|it| self.read(it))
            .unwrap_or_default();
        list.lines()
            .rev()
            .take(MAX_SHALLOW_TIPS)
            .map(String::from)
            .collect()
    }

    /// None if the repository is in doubt.
    pub(super) fn made(&self, repository: &Path) -> Option<Made> {
        let added = match self.file(repository, "made") {
            // A project need not be a repository to hold clones.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Arc::default(),
            list => self.read(&list.ok()?)?,
        };
        let lists = [added, self.read(self.pushed.as_ref()?)?];
        (!lists.iter().any(|it| it.contains(DOUBT))).then_some(Made(lists))
    }

    /// None if it is too long, or cannot be read.
    fn read(&self, list: &Path) -> Option<Arc<String>> {
        let mut known = locked(&self.known);
        let mut text = known.remove(list).unwrap_or_default();
        let mut file = match File::open(list) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Some(Arc::default()),
            file => file.ok()?,
        };
        let start = file.seek(SeekFrom::Start(text.len() as u64)).ok()?;
        let mut rest = file.take(MAX_LEDGER_BYTES - start);
        rest.read_to_string(Arc::make_mut(&mut text)).ok()?;
        known.insert(list.into(), Arc::clone(&text));
        (rest.limit() > 0).then_some(text)
    }
}

impl Made {
    /// When a confined command first had this object.
    pub(super) fn at(&self, id: &str) -> Option<SystemTime> {
        let first = |list: &Arc<String>| {
            let start = memchr::memmem::find(list.as_bytes(), id.as_bytes())?;
            let time = list[start + id.len()..].lines().next();
            Some(time.and_then(|it| it.trim().parse().ok()).unwrap_or(0))
        };
        let time = self.0.iter().filter_map(first).min()?;
        Some(UNIX_EPOCH + Duration::from_nanos(time))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn lines_for(ids: Option<BTreeSet<String>>) -> String {
    let now = nanoseconds(SystemTime::now());
    match ids {
        Some(ids) => ids.iter().map(|id| format!("\n{id} {now}")).collect(),
        None => format!("\n{DOUBT}"),
    }
}

/// What the `index` of a pack for `owner` lists, and `repository` lacks. `git gc` only packs again what was there.
fn not_held(repository: &Path, owner: &Path, index: File) -> Option<BTreeSet<String>> {
    let hash_bytes = hash_of(owner)?.output_len();
    let mut ids = git::packed_ids(index, hash_bytes, MAX_PACKED_OBJECTS).ok()?;
    strike_held(repository, &mut ids);
    Some(ids)
}

pub(super) fn nanoseconds(time: SystemTime) -> u128 {
    let since = time.duration_since(UNIX_EPOCH);
    since.unwrap_or_default().as_nanos()
}

/// None if they cannot be told.
fn new_objects(repository: &Path, inside: &Path, arrival: &Arrival) -> Option<BTreeSet<String>> {
    let names: Vec<_> = inside.iter().map(|name| name.to_string_lossy()).collect();
    let names: Vec<_> = names.iter().map(|name| &**name).collect();
    let is_hex = |name: &str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
    match (&names[..], arrival) {
        (_, Arrival::Other) | (["info", "alternates"], _) => None,
        (["pack", name], _) if name.starts_with("multi-pack-index") => None,
        (["pack", name], Arrival::File(source)) if name.ends_with(".idx") => {
            let index = File::open(source).ok()?;
            (has_writer(&index) != Some(true)).then_some(())?;
            not_held(repository, repository, index)
        }
        (["pack", name], _) if name.ends_with(".idx") => None,
        ([start, rest], _) if is_hex(start) && is_hex(rest) => {
            Some([format!("{start}{rest}").to_lowercase()].into())
        }
        _ => Some(BTreeSet::new()),
    }
}
