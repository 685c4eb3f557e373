//! What is mounted where in a command's namespace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::layout::Layout;
use super::restrictions::Restrictions;
use super::storage::Storage;
use crate::paths::{is_below, real};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Mount {
    /// This path of the real tree.
    Writable(PathBuf),
    ReadOnly(PathBuf),
    /// An empty folder that cannot be listed, in which only what is mounted later appears.
    Cover,
    /// A file that cannot be opened.
    Sealed,
    /// A link with this target, inside a cover.
    Link(PathBuf),
}

/// By path, so that a folder comes before all that lies in it.
pub(super) type Mounts = BTreeMap<PathBuf, Mount>;

/// The project's own folders, and the shared ones that they stand in for.
pub(super) fn replaced_folders(layout: &Layout, storage: &Storage) -> Vec<(PathBuf, PathBuf)> {
    let pairs = [("/tmp", &storage.tmp), ("/dev/shm", &storage.shm)]
        .map(|(shared, own)| (real(Path::new(shared)), own.clone()));
    pairs
        .into_iter()
        .filter(|(shared, _)| shared.is_dir() && !is_below(shared, &layout.write))
        .collect()
}

fn hiding(path: &Path) -> Mount {
    if path.is_dir() {
        Mount::Cover
    } else {
        Mount::Sealed
    }
}

/// What a namespace that is in use has to have. Folders above these are not made mount points, since
/// a shell that is already in one would stay below the new mount. The guard keeps them in place.
pub(super) fn restricting(restrictions: &Restrictions) -> Mounts {
    let protected = restrictions
        .protected
        .iter()
        .filter(|path| path.exists() && !path.is_symlink());
    let hidden = restrictions.hidden.iter().filter(|path| path.exists());
    (protected.map(|path| (path.clone(), Mount::ReadOnly(path.clone()))))
        .chain(hidden.map(|path| (path.clone(), hiding(path))))
        .collect()
}

/// `own_read` and `own_write` are the session's own folders. With `storage`, all else is read-only.
pub(super) fn plan(
    layout: &Layout,
    storage: Option<&Storage>,
    own_read: &[PathBuf],
    own_write: &[PathBuf],
) -> Mounts {
    let (mut mounts, mut covered) = (Mounts::new(), Vec::new());
    let is_backing =
        |path: &PathBuf| storage.is_some_and(|own| *path == own.tmp || *path == own.shm);
    let write: Vec<_> = layout
        .write
        .iter()
        .chain(own_write)
        .filter(|path| !is_backing(path))
        .cloned()
        .collect();
    let hidden = layout
        .restrictions
        .hidden
        .iter()
        .filter(|path| path.exists());
    let protected = layout
        .restrictions
        .protected
        .iter()
        .filter(|path| path.exists() && !path.is_symlink());
    for path in hidden.clone().chain(protected.clone()) {
        // A mount point cannot be renamed, which would take what is in it out of the way.
        let inside = path
            .ancestors()
            .skip(1)
            .filter(|above| is_below(above, &write));
        mounts.extend(inside.map(|above| (above.into(), Mount::Writable(above.into()))));
    }
    mounts.extend(protected.map(|path| (path.clone(), Mount::ReadOnly(path.clone()))));
    for path in hidden {
        mounts.retain(|other, _| !other.starts_with(path));
        mounts.insert(path.clone(), hiding(path));
        covered.push(path.clone());
    }
    let replaced = storage.map_or(Vec::new(), |storage| replaced_folders(layout, storage));
    covered.extend(replaced.iter().map(|(shared, _)| shared.clone()));

    // What is allowed has to be put back where it would be covered.
    let is_covered =
        |path: &Path| is_below(path, &covered) && !covered.iter().any(|cover| cover == path);
    let is_visible = |path: &Path, roots: &[PathBuf]| {
        roots.iter().any(|root| {
            path != root
                && path.starts_with(root)
                && !covered
                    .iter()
                    .any(|cover| cover.starts_with(root) && path.starts_with(cover))
        })
    };
    let roots = [&write[..], &layout.read].concat();
    for path in layout
        .read
        .iter()
        .chain(own_read)
        .filter(|path| is_covered(path) && !is_visible(path, &roots))
    {
        mounts.insert(path.clone(), Mount::ReadOnly(path.clone()));
    }
    for path in write
        .iter()
        .filter(|path| storage.is_some() || is_covered(path))
    {
        mounts.insert(path.clone(), Mount::Writable(path.clone()));
    }
    for (link, target) in layout
        .links
        .iter()
        .filter(|(link, _)| is_covered(link) && !is_visible(link, &roots))
    {
        mounts.insert(link.clone(), Mount::Link(target.clone()));
    }
    // Libraries that read git's configuration do not follow `GIT_CONFIG_GLOBAL`.
    for (original, copy) in layout
        .git_copies
        .replaced
        .iter()
        .filter(|(_, copy)| copy.exists())
    {
        mounts.insert(original.clone(), Mount::ReadOnly(copy.clone()));
    }
    for (shared, own) in replaced {
        // The way to a project in /tmp must not be the agent's to write, or it would seem to be the real one.
        let first_step =
            |path: &PathBuf| Some(shared.join(path.strip_prefix(&shared).ok()?.iter().next()?));
        for folder in mounts.keys().filter_map(first_step).collect::<Vec<_>>() {
            mounts.entry(folder).or_insert(Mount::Cover);
        }
        mounts.insert(shared, Mount::Writable(own));
    }
    mounts
}
