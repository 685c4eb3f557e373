//! Which paths a command can read and write. No path here has a link in it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::confinement::Confinement;
use super::links::{Links, is_below, real};
use super::storage::Storage;
use super::{git, toolchains};
use crate::environment::own_path;
use crate::store::grants;

/// What programs need in order to run. The resolver's file is often a link into /run.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf /proc /sys \
    /nix/store /snap /dev/zero /dev/random /dev/urandom /run/resolvconf /run/utmp /run/udev \
    /run/log/journal /var/lib/dbus /run/dbus /run/systemd /run/nscd /run/avahi-daemon /var/lib/sss";
/// What else toolchains are installed in, or look up.
const SYSTEM_TOOLCHAINS: &str = "/opt /nix /gnu/store /home/linuxbrew/.linuxbrew /run/current-system \
    /var/lib/dpkg /var/lib/rpm /var/cache/fontconfig /var/cache/man /var/lib/texmf";

pub(super) struct Layout {
    pub(super) read: Vec<PathBuf>,
    pub(super) write: Vec<PathBuf>,
    /// Those inside `write`. They need not exist.
    pub(super) protected: Vec<PathBuf>,
    /// Those that lie inside `read` or `write`, or around them.
    pub(super) hidden: Vec<PathBuf>,
    /// The links that lead to all these, with their targets.
    pub(super) links: Vec<(PathBuf, PathBuf)>,
    /// Files that can be replaced from outside, which a rule or a mount does not survive.
    pub(super) fragile: Vec<PathBuf>,
}

impl Layout {
    pub(super) fn new(confinement: &Confinement, storage: Option<&Storage>) -> Self {
        let Confinement { home, project, .. } = confinement;
        let mut links = Links::default();
        let own_folders = storage
            .into_iter()
            .flat_map(|own| [&own.caches, &own.cargo, &own.tmp, &own.shm]);
        let granted = grants::projects(&confinement.state);
        let projects = project
            .iter()
            .chain(&granted)
            .flat_map(|project| project.folders());
        links.untrusted = projects
            .map(PathBuf::from)
            .chain(own_folders.clone().cloned())
            .collect();
        let mut write: Vec<_> = confinement
            .write
            .iter()
            .filter_map(|path| links.resolve_existing(path))
            .collect();

        let path = own_path();
        let mut wanted: Vec<PathBuf> = SYSTEM.split_whitespace().map(Into::into).collect();
        let (mut read, mut fragile) = (Vec::new(), vec![PathBuf::from("/etc/resolv.conf")]);
        if confinement.reads_toolchains {
            wanted.extend(SYSTEM_TOOLCHAINS.split_whitespace().map(PathBuf::from));
            read = toolchains::find(
                &path,
                &links.resolve(home).unwrap_or(home.clone()),
                &mut links,
            );
            let is_harmless = |file: &PathBuf| {
                toolchains::read_settings(file)
                    .is_some_and(|text| !text.lines().any(toolchains::holds_secret))
            };
            let settings =
                toolchains::settings(home, project.as_ref().map(|project| &*project.root));
            let mut files = git::user_files(home, &mut links);
            files.extend(settings.into_iter().filter(is_harmless));
            fragile.extend_from_slice(&files);
            wanted.extend(files);
        } else {
            wanted.extend(toolchains::program_folders(&path));
        }
        read.extend(
            wanted
                .iter()
                .chain(&confinement.read)
                .filter_map(|path| links.resolve_existing(path)),
        );

        let mut hidden = hidden_paths(confinement);
        read.retain(|path| !is_below(path, &hidden));
        write.retain(|path| !is_below(path, &hidden));
        // These lie in the state folder, which is hidden but for them.
        write.extend(own_folders.cloned());
        read.extend(storage.map(|own| own.settings.clone()));
        let (read, write) = (outermost(read), outermost(write));
        hidden.retain(|path| is_below(path, &read) || is_below(path, &write));

        let mut protected = confinement.protected.clone();
        protected.extend(
            project
                .iter()
                .flat_map(|project| git::also_protected(project, &confinement.protected, home)),
        );
        protected.extend(project.as_ref().map(|_| crate::sys::this_program()));
        let mut protected: Vec<_> = protected
            .iter()
            .flat_map(|path| link_and_target(path))
            .collect();
        // A root is what the person granted, whatever a setting in it says.
        protected.retain(|path| is_below(path, &write) && !write.contains(path));
        let protected = outermost(protected);
        fragile.extend([&write[..], &protected, &hidden].concat());
        Self {
            read,
            write,
            protected,
            hidden,
            links: links.followed.into_iter().collect(),
            fragile,
        }
    }

    /// Changes when one of the fragile files is replaced, made or removed.
    pub(super) fn fingerprint(&self) -> Vec<Option<u64>> {
        self.fragile
            .iter()
            .map(|path| Some(path.metadata().ok()?.ino()))
            .collect()
    }

    pub(super) fn hides_within_writable(&self) -> bool {
        self.hidden.iter().any(|path| is_below(path, &self.write))
    }
}

/// Without those that the user could not read anyway.
fn hidden_paths(confinement: &Confinement) -> Vec<PathBuf> {
    let matches = |path: &PathBuf| -> Vec<PathBuf> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(pattern) = name
            .contains(['*', '?'])
            .then(|| glob::Pattern::new(&name).ok())
            .flatten()
        else {
            return vec![path.clone()];
        };
        let entries = path
            .parent()
            .and_then(|folder| folder.read_dir().ok())
            .into_iter()
            .flatten()
            .flatten();
        entries
            .filter(|entry| pattern.matches(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .collect()
    };
    let home = real(&confinement.home);
    // One that is missing may appear while a session runs, but hardly outside the home folder.
    let matters = |path: &PathBuf| {
        let may_open = |mode| access(path, mode).is_ok();
        may_open(Access::READ_OK)
            || (path.is_dir() && may_open(Access::EXEC_OK))
            || path.starts_with(&home)
            || is_below(path, &confinement.write)
    };
    outermost(
        confinement
            .hidden
            .iter()
            .flat_map(matches)
            .map(|path| real(&path))
            .filter(matters)
            .collect(),
    )
}

/// The name itself, and what it leads to if it is a link.
fn link_and_target(path: &Path) -> [PathBuf; 2] {
    let name = path
        .parent()
        .zip(path.file_name())
        .map(|(folder, name)| real(folder).join(name));
    [name.unwrap_or_else(|| real(path)), real(path)]
}

/// Sorted, and without those that lie inside another.
fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}
