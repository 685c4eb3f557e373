//! What is mounted where in a command's namespace.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::git_copies::store_by_content;
use super::home::MountPoint;
use super::layout::Layout;
use super::restrictions::{Restrictions, outermost};
use super::settings::pnpm_store;
use super::storage::{PNPM_STORE, Storage};
use super::toolchains::read_settings;
use crate::paths::{is_below, real};
use crate::permissions::Permissions;

const SSH_INCLUDES: &str = "/etc/ssh/ssh_config.d";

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
/// `home` is the person's, if the project's own is to cover it.
pub(super) fn plan(
    layout: &Layout,
    storage: Option<&Storage>,
    home: Option<&Path>,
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
    covered.extend(home.map(PathBuf::from));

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
    if let Some((home, storage)) = home.zip(storage) {
        add_home(&mut mounts, layout, storage, home);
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

/// The person's home folder, if the project's own can cover it.
pub(super) fn coverable_home(permissions: &Permissions, layout: &Layout) -> Option<PathBuf> {
    let home = real(&permissions.home);

    // Landlock's rule for the project's home extends to all that is mounted in it. So it could not
    // hide a file there that the person makes or replaces while a command runs.
    let hidden = layout.hidden_by_landlock(permissions);
    let is_in_sight = is_below(&home, &layout.read) || is_below(&home, &layout.write);
    let is_personal = home.is_dir() && !Path::new("/tmp").starts_with(&home);
    (is_personal && !is_in_sight && !hidden.iter().any(|path| path.starts_with(&home)))
        .then_some(home)
}

/// Tools make their own entries in dot folders. Any other folder that leads to a mount is read-only,
/// so that a write beside the project fails instead of seeming to work.
fn add_home(mounts: &mut Mounts, layout: &Layout, storage: &Storage, home: &Path) {
    let own = &storage.home.folder;
    unfold_symlinks(mounts, layout, home);
    // In a folder of the person's that is in sight, a mount at such a place hides the original.
    let is_own =
        |folder: &Path| !is_below(folder, &layout.read) && !is_below(folder, &layout.write);
    for place in (layout.copies.places.iter()).filter(|place| place.parent().is_some_and(is_own)) {
        mounts.remove(place);
    }
    let names = mounts
        .keys()
        .filter_map(|path| path.strip_prefix(home).ok());
    for name in names.map(PathBuf::from).collect::<Vec<_>>() {
        let Some(first) = name.iter().next() else {
            continue;
        };
        let top = home.join(first);
        if !first.as_encoded_bytes().starts_with(b".") || own.starts_with(&top) {
            mounts.entry(top).or_insert(Mount::Cover);
        } else if layout.write.contains(&home.join(&name)) {
            // A mount point cannot be renamed, which would move the project.
            for above in name
                .ancestors()
                .skip(1)
                .filter(|above| *above != Path::new(""))
            {
                if !is_below(&home.join(above), &layout.read) {
                    mounts
                        .entry(home.join(above))
                        .or_insert(Mount::Writable(own.join(above)));
                }
            }
        }
    }
    // The person's store often lies in a folder on `PATH`, which is read-only.
    let store = real(&pnpm_store(home));
    if is_below(&store, &layout.read) && !is_below(&store, &layout.write) && store.is_dir() {
        mounts
            .entry(store)
            .or_insert(Mount::Writable(own.join(PNPM_STORE)));
    }
    mounts.insert(home.into(), Mount::Writable(own.clone()));
}

/// Where a dot folder such as `~/.cache` is a symlink, the project keeps a folder of its own there. That
/// gets a symlink to each thing in the person's that can be read.
fn unfold_symlinks(mounts: &mut Mounts, layout: &Layout, home: &Path) {
    let roots = [&layout.read[..], &layout.write].concat();
    for (link, _) in &layout.links {
        let is_dotted = |name: &Path| name.as_os_str().as_encoded_bytes().starts_with(b".");
        if !link.strip_prefix(home).is_ok_and(is_dotted)
            || !matches!(mounts.get(link), Some(Mount::Link(_)))
        {
            continue;
        }
        let folder = real(link);
        if !folder.is_dir() || is_below(&folder, &roots) {
            continue;
        }
        mounts.remove(link);
        let others = layout
            .links
            .iter()
            .chain(&layout.git_copies.replaced)
            .map(|(path, _)| path);
        let inner = roots
            .iter()
            .chain(others)
            .filter(|path| path.starts_with(&folder));
        for path in outermost(inner.cloned().collect()) {
            let place = link.join(path.strip_prefix(&folder).unwrap_or(&path));
            if !layout
                .copies
                .places
                .iter()
                .any(|copy| copy.starts_with(&place))
            {
                mounts.insert(place, Mount::Link(path));
            }
        }
    }
}

/// Makes what `mounts` need in the project's home, which is to cover `home`.
pub(super) fn prepare_home(
    mounts: &Mounts,
    storage: &Storage,
    home: &Path,
    permissions: &Permissions,
) -> io::Result<()> {
    let (own, mut points) = (&storage.home, Vec::new());
    let is_own = |path: &Path| {
        let twin = path.strip_prefix(home).map(|name| own.folder.join(name));
        twin.is_ok_and(|twin| mounts.get(path) == Some(&Mount::Writable(twin)))
    };
    for (path, mount) in mounts.iter().filter(|(path, _)| *path != home) {
        if let Mount::Writable(source) = mount
            && let Ok(name) = source.strip_prefix(&own.folder)
            && name != Path::new("")
        {
            own.make_folder(name)?;
        }
        let holder = path
            .ancestors()
            .skip(1)
            .find(|above| mounts.contains_key(*above));
        let Some(name) = path
            .strip_prefix(home)
            .ok()
            .filter(|_| holder.is_some_and(is_own))
        else {
            continue;
        };
        let kind = match mount {
            Mount::Link(target) => MountPoint::Symlink(target),
            Mount::Cover => MountPoint::Folder,
            Mount::Writable(source) | Mount::ReadOnly(source) if source.is_dir() => {
                MountPoint::Folder
            }
            _ => MountPoint::File,
        };
        points.push((name, kind, path));
    }
    let opened: Vec<_> = permissions
        .opened
        .iter()
        .map(|one| one.path.clone())
        .collect();
    let is_only_opened = |path: &Path| {
        let mut inside = mounts
            .range(path.to_owned()..)
            .take_while(|(inner, _)| inner.starts_with(path));
        opened.iter().any(|one| one.starts_with(path))
            && inside.all(|(inner, _)| {
                is_below(inner, &opened) || opened.iter().any(|one| one.starts_with(inner))
            })
    };
    let names = points.iter().map(|(name, ..)| *name);
    let (passing, lasting): (Vec<_>, Vec<_>) =
        names.partition(|name| is_only_opened(&home.join(name)));
    storage.leases.replace(own.lease(&passing, &lasting)?);
    (points.iter()).try_for_each(|(name, kind, path)| own.make_mount_point(name, kind, path))
}

/// ssh refuses included settings unless they are root's or the user's, and in a user namespace
/// root's files seem to be nobody's. So copies that the user owns take their place.
pub(super) fn ssh_settings(layout: &Layout, storage: &Storage) -> Mounts {
    let entries = Path::new(SSH_INCLUDES)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let copy = |file: PathBuf| {
        let is_readable =
            is_below(&file, &layout.read) && !is_below(&file, &layout.restrictions.hidden);
        let text = read_settings(&file).filter(|_| is_readable)?;
        let copy = store_by_content(&storage.settings, &text);
        copy.exists().then_some((file, Mount::ReadOnly(copy)))
    };
    entries
        .filter_map(|entry| copy(real(&entry.path())))
        .collect()
}
