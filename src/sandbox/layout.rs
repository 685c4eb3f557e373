//! Which paths a command can read and write. No path here has a link in it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::copies::{Copies, Sight};
use super::env_files::EnvFiles;
use super::git_copies::GitCopies;
use super::home::Home;
use super::links::Links;
use super::restrictions::{Names, Restrictions, Search, outermost};
use super::storage::Storage;
use super::{git, settings, toolchains};
use crate::environment::own_path;
use crate::paths::{is_below, real};
use crate::permissions::{PathSet, Permissions};

/// What programs need in order to run. The resolver's file is often a link into /run.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf /proc /sys \
    /nix/store /snap /dev/zero /dev/random /dev/urandom /run/resolvconf /run/utmp /run/udev \
    /run/log/journal /var/lib/dbus /run/dbus /run/systemd /run/nscd /run/avahi-daemon /var/lib/sss";
/// What else toolchains are installed in, or look up.
const SYSTEM_TOOLCHAINS: &str = "/opt /nix /gnu/store /home/linuxbrew/.linuxbrew /run/current-system \
    /var/lib/dpkg /var/lib/rpm /var/cache/fontconfig /var/cache/man /var/lib/texmf";

#[derive(Clone, Default)]
pub(super) struct Layout {
    pub(super) read: Vec<PathBuf>,
    pub(super) write: Vec<PathBuf>,
    /// Folders above private ones. Their names can be listed, so that `ls /` works.
    pub(super) listed: Vec<PathBuf>,
    pub(super) restrictions: Restrictions,
    /// The links that lead to all these, with their targets.
    pub(super) links: Vec<(PathBuf, PathBuf)>,
    pub(super) git_copies: GitCopies,
    pub(super) copies: Copies,
    /// Only a workspace has one.
    pub(super) own_home: Option<Home>,
    /// Where agents can write.
    untrusted: Vec<PathBuf>,
    pub(super) env_files: EnvFiles,
    /// Where `search` has looked.
    roots: Vec<PathBuf>,
    /// The folder of the state file.
    state_folder: PathBuf,
    names: Names,
    search: Search,
    /// Files that can be replaced from outside, which a rule or a mount does not survive.
    fragile: Vec<PathBuf>,
    /// Of those, and of the hidden and protected paths.
    stamps: Vec<Stamp>,
}

/// A file's inode number and time of birth. None if it is missing.
type Stamp = Option<(u64, Option<SystemTime>)>;

impl Layout {
    pub(super) fn new(permissions: &Permissions, storage: Option<&Storage>) -> io::Result<Self> {
        let Permissions { home, project, .. } = permissions;
        let mut links = Links::default();
        let own_folders = storage.into_iter().flat_map(|own| {
            [
                &own.caches,
                &own.cargo,
                &own.home.folder,
                &own.tmp,
                &own.shm,
            ]
        });
        let agents_write = permissions.agent_folders.iter().chain(own_folders.clone());
        links.untrusted = agents_write.cloned().collect();
        let allowed = permissions.allowed_paths.iter();
        let allowed: Vec<_> = allowed
            .filter_map(|path| links.resolve_existing(path))
            .collect();
        let mut write = if permissions.writes {
            allowed.clone()
        } else {
            Vec::new()
        };

        let path = own_path();
        let mut wanted: Vec<PathBuf> = SYSTEM.split_whitespace().map(Into::into).collect();
        let (mut read, mut fragile) = (Vec::new(), vec![PathBuf::from("/etc/resolv.conf")]);
        let mut git_copies = GitCopies::default();
        let mut toolchains: Vec<PathBuf>;
        if permissions.describes_reading() {
            git_copies = GitCopies::make(permissions, &mut links);
            toolchains = toolchains::find(
                &path,
                &links.resolve(home).unwrap_or(home.clone()),
                &mut links,
            );
            let system = SYSTEM_TOOLCHAINS.split_whitespace();
            toolchains.extend(system.filter_map(|root| links.resolve_existing(root.as_ref())));
            let mut files = git::user_files(home, &mut links);
            files.extend(settings::harmless(
                home,
                project.as_ref().map(|project| &*project.root),
            ));
            fragile.extend_from_slice(&files);
            wanted.extend(files);
        } else {
            let folders = toolchains::program_folders(&path);
            toolchains = folders
                .filter_map(|folder| links.resolve_existing(&folder))
                .collect();
        }
        read.extend(
            wanted
                .iter()
                .chain(&permissions.read_paths)
                .filter_map(|path| links.resolve_existing(path)),
        );

        let private: Vec<_> = permissions.private.iter().map(|path| real(path)).collect();
        let mut listed = Vec::new();
        for root in allowed.into_iter().filter(|_| !permissions.writes) {
            add_around(root, &private, &mut read, &mut listed);
        }
        // One that has become a symlink since the person saw it is not what they opened.
        let is_unchanged = |path: &&PathBuf| path.canonicalize().is_ok_and(|real| real == **path);
        read.extend(permissions.opened(false).filter(is_unchanged).cloned());
        write.extend(permissions.opened(true).filter(is_unchanged).cloned());

        let granted = [&read[..], &write].concat();
        read.extend_from_slice(&toolchains);
        fragile.extend_from_slice(&write);
        let mut this = Self {
            roots: [&read[..], &write].concat(),
            links: std::mem::take(&mut links.followed).into_iter().collect(),
            names: Names::new(permissions, &write),
            state_folder: real(permissions.state.file.parent().unwrap_or(home)),
            fragile,
            listed,
            git_copies,
            own_home: storage.map(|own| own.home.clone()),
            untrusted: links.untrusted,
            env_files: EnvFiles::new(toolchains, granted, &path),
            ..Self::default()
        };
        let hidden = this.search(permissions, &write)?;
        read.retain(|path| !is_below(path, &hidden));
        write.retain(|path| !is_below(path, &hidden));
        // These lie in the state folder, which is hidden but for them.
        write.extend(own_folders.cloned());
        read.extend(storage.map(|own| own.settings.clone()));
        read.extend(this.git_copies.copies().filter(|copy| copy.exists()));
        (this.read, this.write) = (outermost(read), outermost(write));
        this.copy_settings(permissions, &hidden)?;
        // A copy takes the place of the symlink to its original.
        this.links
            .retain(|(link, _)| !this.copies.places.contains(link));
        Ok(this.restricted(permissions, hidden))
    }

    /// The same readable and writable paths, with what is hidden and protected in them now.
    pub(super) fn refreshed(&self, permissions: &Permissions) -> io::Result<Self> {
        let mut this = self.clone();
        let hidden = this.search(permissions, &self.write)?;
        this.copy_settings(permissions, &hidden)?;
        Ok(this.restricted(permissions, hidden))
    }

    fn copy_settings(&mut self, permissions: &Permissions, hidden: &[PathBuf]) -> io::Result<()> {
        if let Some(own) = &self.own_home {
            if self.copies.has_lost_original() {
                own.clear_outdated();
            }
            let sight = InSight {
                layout: self,
                permissions,
                hidden,
            };
            self.copies = Copies::make(permissions, own, &self.untrusted, &sight)?;
        }
        Ok(())
    }

    /// What `GIT_CONFIG_GLOBAL` is to name where the project's home is not mounted. The variable would
    /// defeat tests that give git another `HOME`, so it is set only if the person's file will not do.
    pub(super) fn git_settings(&self, home: &Path) -> Option<PathBuf> {
        let has_secrets = self.git_copies.global.is_some();
        let own = self.own_home.as_ref().zip(self.own_git_settings(home));
        let own = own.filter(|(own, name)| has_secrets || own.is_edited(name.as_ref()));
        own.map(|(own, name)| own.folder.join(name))
            .or_else(|| self.git_copies.global.clone())
    }

    /// The name of the file in the project's home that can be git's whole user configuration.
    pub(super) fn own_git_settings(&self, home: &Path) -> Option<&'static str> {
        self.copies
            .for_git(home, &Vec::from_iter(self.git_copies.originals()))
    }

    /// Where agents can write, in this sandbox or another.
    pub(super) fn agents_write(&self, permissions: &Permissions) -> Vec<PathBuf> {
        let homes = [real(&permissions.state.projects)];
        [&self.write[..], &permissions.agent_folders, &homes].concat()
    }

    /// Looks at the disk, and returns the hidden paths.
    fn search(&mut self, permissions: &Permissions, write: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
        self.search = Search::run(permissions, &self.roots, &self.names)?;
        self.env_files.search();
        self.stamps = self.take_stamps(permissions);
        let mut hidden = self.search.hidden(permissions, write);
        hidden.extend(self.git_copies.originals());
        hidden.extend_from_slice(&self.env_files.found);
        Ok(hidden)
    }

    fn restricted(mut self, permissions: &Permissions, hidden: Vec<PathBuf>) -> Self {
        self.restrictions = Restrictions::new(
            permissions,
            &self.search,
            &self.names,
            hidden,
            &self.read,
            &self.write,
        );
        self
    }

    fn take_stamps(&self, permissions: &Permissions) -> Vec<Stamp> {
        let fragile = self
            .fragile
            .iter()
            .chain(&self.env_files.found)
            .map(PathBuf::as_path);
        // The state file is replaced after each call, which matters only where it is in sight.
        let matters = |path: &&Path| {
            !permissions.state.all.iter().any(|own| own == path)
                || is_below(&self.state_folder, &self.roots)
        };
        fragile
            .chain(self.search.paths(permissions).filter(matters))
            .map(stamp)
            .collect()
    }

    /// The hidden paths that Landlock has to hide even where there are mounts. For the others a mount
    /// is better, since new files beside them can still be read and made.
    pub(super) fn hidden_by_landlock(&self, permissions: &Permissions) -> Vec<PathBuf> {
        let undo = [&*permissions.state.undo];
        let among_work = PathSet::new(permissions.hidden_among_work.iter().chain(undo).map(real));
        let needs_landlock = |path: &&PathBuf| {
            !among_work.holds(path)
                && !is_below(path, &self.write)
                && !self.env_files.found.contains(path)
        };
        self.restrictions
            .hidden
            .iter()
            .filter(needs_landlock)
            .cloned()
            .collect()
    }

    /// False once a file has been made, replaced or removed that these paths depend on.
    pub(super) fn is_current(&self, permissions: &Permissions) -> bool {
        self.stamps == self.take_stamps(permissions)
            && self.env_files.is_current()
            && self.own_home.iter().all(|own| self.copies.is_current(own))
            && Search::run(permissions, &self.roots, &self.names)
                .is_ok_and(|now| now == self.search)
    }
}

struct InSight<'a> {
    layout: &'a Layout,
    permissions: &'a Permissions,
    hidden: &'a [PathBuf],
}

impl Sight for InSight<'_> {
    fn can_read(&self, file: &Path) -> bool {
        !is_below(file, self.hidden)
            && (is_below(file, &self.layout.read) || is_below(file, &self.layout.write))
    }

    fn is_shared(&self, file: &Path) -> bool {
        is_below(file, &self.layout.write)
            || file
                .parent()
                .is_some_and(|folder| is_below(folder, &self.layout.read))
            || self.permissions.opened(false).any(|opened| opened == file)
    }
}

/// Adds all of `path` that is not private to `read`.
fn add_around(
    path: PathBuf,
    private: &[PathBuf],
    read: &mut Vec<PathBuf>,
    listed: &mut Vec<PathBuf>,
) {
    if is_below(&path, private) || path.is_symlink() {
        return;
    }
    if !private.iter().any(|inner| inner.starts_with(&path)) {
        return read.push(path);
    }
    for entry in path.read_dir().into_iter().flatten().flatten() {
        add_around(entry.path(), private, read, listed);
    }
    listed.push(path);
}

/// Where the toolchains are that a confined command can read. `path` is its `PATH`.
pub(crate) fn toolchain_folders(path: &str, home: &Path, untrusted: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut links = Links {
        untrusted,
        ..Links::default()
    };
    let system = SYSTEM_TOOLCHAINS.split_whitespace().map(PathBuf::from);
    outermost(
        system
            .chain(toolchains::find(path, &real(home), &mut links))
            .collect(),
    )
}

/// A new file often gets the inode number of one that was just removed, so that is not enough.
fn stamp(path: &Path) -> Stamp {
    let found = path.metadata().ok()?;
    Some((found.ino(), found.created().ok()))
}
