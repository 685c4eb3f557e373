//! Looks for objects among the files of a repository, by their names alone.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ring::digest::{Algorithm, Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use crate::git;
use crate::sandbox::toolchains::read_settings;

/// A pack's index of version 2 starts with this. Then comes, for each first byte, how many hashes start
/// with it or a lower one, and then the hashes in order.
const INDEX_HEADER: &[u8; 8] = b"\xfftOc\0\0\0\x02";
const HASHES_START: u64 = 8 + 256 * 4;

/// None if the repository has no configuration yet.
pub(super) fn hash_of(repository: &Path) -> Option<&'static Algorithm> {
    let config = git::Config::parse(&read_settings(&repository.join("config"))?);
    let is_long = (config.values("extensions", "objectformat")).any(|it| it == "sha256");
    Some(match is_long {
        true => &SHA256,
        false => &SHA1_FOR_LEGACY_USE_ONLY,
    })
}

pub(super) fn digest(hash: &'static Algorithm, parts: &[&[u8]]) -> String {
    let mut context = Context::new(hash);
    parts.iter().for_each(|part| context.update(part));
    git::hex(context.finish().as_ref())
}

pub(super) fn blob_id(hash: &'static Algorithm, bytes: &[u8]) -> String {
    digest(hash, &[format!("blob {}\0", bytes.len()).as_bytes(), bytes])
}

pub(super) fn indexes(repository: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = repository.join("objects/pack").read_dir();
    let paths = entries.into_iter().flatten().flatten().map(|it| it.path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "idx"))
}

fn open(index: &Path) -> io::Result<File> {
    let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
    File::options().read(true).custom_flags(flags).open(index)
}

fn strike(index: &Path, ids: &mut BTreeSet<String>) -> io::Result<()> {
    git::strike_packed(open(index)?, ids)
}

/// It reads only a few entries.
fn lists(path: &Path, id: &str) -> io::Result<bool> {
    let (index, mut header, mut count) = (open(path)?, [0; 8], [0; 4]);
    index.read_exact_at(&mut header, 0)?;
    if header != *INDEX_HEADER {
        let mut ids = BTreeSet::from([id.to_owned()]);
        return strike(path, &mut ids).map(|()| ids.is_empty());
    }
    index.read_exact_at(&mut count, HASHES_START - 4)?;
    let (mut low, mut high) = (0, u64::from(u32::from_be_bytes(count)));
    let mut hash = vec![0; id.len() / 2];
    while low < high {
        let middle = low.midpoint(high);
        let at = HASHES_START + middle * hash.len() as u64;
        index.read_exact_at(&mut hash, at)?;
        match git::hex(&hash).as_str().cmp(id) {
            Ordering::Less => low = middle + 1,
            Ordering::Greater => high = middle,
            Ordering::Equal => return Ok(true),
        }
    }
    Ok(false)
}

/// A folder can be made under an object's name without the ledger hearing of it.
fn is_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_file())
}

/// Takes out of `ids` those that the repository has.
pub(super) fn strike_held(repository: &Path, ids: &mut BTreeSet<String>) {
    // An index that cannot be read proves nothing.
    indexes(repository).for_each(|index| drop(strike(&index, ids)));
    let objects = repository.join("objects");
    ids.retain(|id| !is_file(&git::loose_object(&objects, id)));
}

/// When the oldest file that has this object was made. None if there is none.
pub(super) fn held_since(repository: &Path, id: &str) -> Option<SystemTime> {
    let loose = Some(git::loose_object(&repository.join("objects"), id)).filter(|it| is_file(it));
    let packs = indexes(repository).filter(|index| lists(index, id).unwrap_or(false));
    let files = packs.chain(loose);
    let found = files.filter_map(|file| file.symlink_metadata().ok());
    let times = found.filter_map(|it| it.created().or_else(|_| it.modified()).ok());
    times.min()
}
