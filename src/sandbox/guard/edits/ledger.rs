//! Lists the objects that confined commands put in a repository. Whatever else is there is the person's.
//!
//! Each line is written before its call goes ahead, to a file that no command can reach.

use std::collections::HashMap;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::objects::{hash_of, strike_held};
use crate::git;
use crate::sys::has_writer;

/// A longer ledger, or a larger pack, puts the whole repository in doubt.
const MAX_LEDGER_BYTES: u64 = 64 << 20;
const MAX_PACKED_OBJECTS: usize = 500_000;
/// This line says that objects may have come in unseen.
const DOUBT: &str = "doubt";

/// How something comes to a path in a repository's `objects`.
pub(in crate::sandbox::guard) enum Arrival {
    /// It is opened for writing, or made there.
    Written,
    /// This regular file is renamed or linked to it.
    File(PathBuf),
    /// A symlink, or a folder with all that is in it.
    Other,
}

pub(in crate::sandbox::guard) struct Ledger {
    folder: PathBuf,
    /// By repository.
    open: Mutex<HashMap<PathBuf, File>>,
}

/// The ledger of one repository.
pub(super) struct Made(String);

impl Ledger {
    pub(super) fn new(folder: PathBuf) -> Self {
        let open = Mutex::default();
        Self { folder, open }
    }

    /// A repository may be replaced between commands.
    pub(super) fn close(&self) {
        (self.open.lock().unwrap_or_else(PoisonError::into_inner)).clear();
    }

    /// The file of this `kind` about `folder`, which is the same after the folder has been renamed.
    pub(super) fn file(&self, folder: &Path, kind: &str) -> io::Result<PathBuf> {
        let found = folder.metadata()?;
        let born = found.created().map_or(0, nanoseconds);
        Ok(self.folder.join(format!("{}-{born}.{kind}", found.ino())))
    }

    pub(super) fn append_to(&self, file: &Path) -> io::Result<File> {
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
        let now = nanoseconds(SystemTime::now());
        let lines: String = match new_objects(repository, inside, arrival) {
            Some(ids) if ids.is_empty() => return Ok(()),
            Some(ids) => ids.iter().map(|id| format!("\n{id} {now}")).collect(),
            None => format!("\n{DOUBT}"),
        };
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if !open.contains_key(repository) {
            let file = self.append_to(&self.file(repository, "made")?)?;
            if file.metadata()?.len() > MAX_LEDGER_BYTES {
                return Ok(());
            }
            open.insert(repository.into(), file);
        }
        (&open[repository]).write_all(lines.as_bytes())
    }

    /// None if the repository is in doubt.
    pub(super) fn read(&self, repository: &Path) -> Option<Made> {
        let mut text = String::new();
        match File::open(self.file(repository, "made").ok()?) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            file => drop(
                (file.ok()?.take(MAX_LEDGER_BYTES))
                    .read_to_string(&mut text)
                    .ok()?,
            ),
        }
        ((text.len() as u64) < MAX_LEDGER_BYTES && !text.contains(DOUBT)).then_some(Made(text))
    }
}

impl Made {
    /// When a confined command first put this object there.
    pub(super) fn at(&self, id: &str) -> Option<SystemTime> {
        let rest = &self.0[self.0.find(id)? + id.len()..];
        let time = rest.lines().next().and_then(|it| it.trim().parse().ok());
        Some(UNIX_EPOCH + Duration::from_nanos(time.unwrap_or(0)))
    }
}

pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn nanoseconds(time: SystemTime) -> u128 {
    let since = time.duration_since(UNIX_EPOCH);
    since.unwrap_or_default().as_nanos()
}

/// None if they cannot be told.
fn new_objects(repository: &Path, inside: &Path, arrival: &Arrival) -> Option<Vec<String>> {
    let names: Vec<_> = inside.iter().map(|name| name.to_string_lossy()).collect();
    let names: Vec<_> = names.iter().map(|name| &**name).collect();
    let is_hex = |name: &str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
    match (&names[..], arrival) {
        (_, Arrival::Other) | (["info", "alternates"], _) => None,
        (["pack", name], _) if name.starts_with("multi-pack-index") => None,
        (["pack", name], Arrival::File(source)) if name.ends_with(".idx") => {
            let index = File::open(source).ok()?;
            (has_writer(&index) != Some(true)).then_some(())?;
            let hash_bytes = hash_of(repository)?.output_len();
            let mut ids = git::packed_ids(index, hash_bytes, MAX_PACKED_OBJECTS).ok()?;
            // `git gc` only packs again what was there.
            strike_held(repository, &mut ids);
            Some(ids.into_iter().collect())
        }
        (["pack", name], _) if name.ends_with(".idx") => None,
        ([start, rest], _) if is_hex(start) && is_hex(rest) => {
            Some(vec![format!("{start}{rest}").to_lowercase()])
        }
        _ => Some(Vec::new()),
    }
}
