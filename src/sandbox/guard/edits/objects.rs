//! Looks for objects among the files of a repository, by their names alone.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ring::digest::{Algorithm, Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use crate::git;
use crate::sandbox::toolchains::read_settings;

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

fn indexes(repository: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = repository.join("objects/pack").read_dir();
    let paths = entries.into_iter().flatten().flatten().map(|it| it.path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "idx"))
}

fn strike(index: &Path, ids: &mut BTreeSet<String>) -> io::Result<()> {
    let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
    let index = File::options().read(true).custom_flags(flags).open(index)?;
    git::strike_packed(index, ids)
}

/// Takes out of `ids` those that the repository has.
pub(super) fn strike_held(repository: &Path, ids: &mut BTreeSet<String>) {
    // An index that cannot be read proves nothing.
    indexes(repository).for_each(|index| drop(strike(&index, ids)));
    let objects = repository.join("objects");
    ids.retain(|id| !git::loose_object(&objects, id).exists());
}

/// When the oldest file that has this object was made. None if there is none.
pub(super) fn held_since(repository: &Path, id: &str) -> Option<SystemTime> {
    let lists = |index: &PathBuf| {
        let mut ids = BTreeSet::from([id.to_owned()]);
        strike(index, &mut ids).is_ok() && ids.is_empty()
    };
    let loose = git::loose_object(&repository.join("objects"), id);
    let files = indexes(repository).filter(lists).chain([loose]);
    let found = files.filter_map(|file| file.symlink_metadata().ok());
    let times = found.filter_map(|it| it.created().or_else(|_| it.modified()).ok());
    times.min()
}
