//! A mount namespace, inside a user namespace unless this is root. It is built once, by a child that
//! then exits, and each command joins it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, StatVfsMountFlags};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount_change, move_mount,
    open_tree,
};
use rustix::process::{
    Pid, Resource, Rlimit, WaitOptions, getegid, geteuid, getrlimit, setrlimit, waitpid,
};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::links::{open_resolved, open_resolved_in};
use super::mounts::{Mount, Mounts};

/// What the child reports, unless it has an error to tell.
const IN_USER_NAMESPACE: &str = "user";
const AS_ROOT: &str = "root";
const FORBIDDEN: &str = "forbidden";
const ADDED: &str = "added";

pub(super) struct Namespace {
    /// In the order in which they are joined.
    handles: Vec<File>,
    /// Its root folder, through which the keeper sees its mounts.
    pub(super) root: File,
    /// Its own `/dev/pts`, for a workspace.
    pub(super) terminals: Option<OwnedFd>,
}

/// What a workspace has besides its mounts: a tree that is otherwise read-only, and its own terminals.
pub(super) struct Isolation<'a> {
    pub(super) terminal: Option<&'a Path>,
}

impl Namespace {
    pub(super) fn is_available() -> bool {
        Self::build(&Mounts::new(), None).is_ok_and(|built| built.is_some())
    }

    /// None where the system forbids it.
    pub(super) fn build(
        mounts: &Mounts,
        isolation: Option<Isolation<'_>>,
    ) -> io::Result<Option<Self>> {
        let work = || match unshare_namespaces() {
            Ok(kind) => apply_mounts(mounts, isolation.as_ref()).map(|()| kind),
            Err(_) => Ok(FORBIDDEN),
        };
        in_child(work, |child, report| {
            Self::open(child, report, isolation.is_some())
        })
    }

    /// Adds those of `mounts` that it lacks. The processes that are in it see them at once.
    pub(super) fn add(&self, mounts: &Mounts) -> io::Result<()> {
        let work = || {
            self.enter()?;
            let mut lacking = mounts.clone();
            lacking.retain(|path, mount| is_lacking(path, mount));
            apply_mounts(&lacking, None).map(|()| ADDED)
        };
        in_child(work, |_, report| match report {
            ADDED => Ok(()),
            error => Err(io::Error::other(error.to_owned())),
        })
    }

    fn open(child: i32, report: &str, is_isolated: bool) -> io::Result<Option<Self>> {
        let kinds = match report {
            FORBIDDEN => return Ok(None),
            IN_USER_NAMESPACE => ["user", "mnt", "ipc"].as_slice(),
            AS_ROOT => &["mnt", "ipc"],
            error => return Err(io::Error::other(error.to_owned())),
        };
        let kinds = kinds.iter().filter(|&&kind| kind != "ipc" || is_isolated);
        let handles = kinds
            .map(|kind| File::open(format!("/proc/{child}/ns/{kind}")))
            .collect::<Result<_, _>>()?;
        let terminals = is_isolated.then(|| {
            rustix::fs::open(
                format!("/proc/{child}/root/dev/pts"),
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
            )
        });
        Ok(Some(Self {
            handles,
            root: File::open(format!("/proc/{child}/root"))?,
            terminals: terminals.transpose()?,
        }))
    }

    /// It allocates nothing, so it may run just before exec.
    pub(super) fn enter(&self) -> io::Result<()> {
        let mut handles = self.handles.iter();
        Ok(handles.try_for_each(|handle| move_into_link_name_space(handle.as_fd(), None))?)
    }
}

/// Runs `work` in a child, which stays until `then` has been given its PID and its report or error.
fn in_child<T>(
    work: impl FnOnce() -> io::Result<&'static str>,
    then: impl FnOnce(i32, &str) -> io::Result<T>,
) -> io::Result<T> {
    let (mut ours, mut theirs) = UnixStream::pair()?;
    // SAFETY: the child takes no lock but the allocator's, which libc keeps usable across a fork,
    // and leaves by `_exit`.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {
            drop(ours);
            let report = work().map_or_else(|cause| cause.to_string(), String::from);
            let _ = (
                theirs.write_all(report.as_bytes()),
                theirs.shutdown(Shutdown::Write),
                theirs.read(&mut [0]),
            );
            // SAFETY: this runs none of the parent's exit handlers.
            unsafe { libc::_exit(0) }
        }
        child => child,
    };
    drop(theirs);
    let mut report = String::new();
    let outcome = ours
        .read_to_string(&mut report)
        .and_then(|_| then(child, &report));
    let _ = ours.shutdown(Shutdown::Both);
    let _ = waitpid(Pid::from_raw(child), WaitOptions::empty());
    outcome
}

/// Whether the calling process sees something at `path` that `mount` would take away.
fn is_lacking(path: &Path, mount: &Mount) -> bool {
    let (Ok(found), Ok(system)) = (path.symlink_metadata(), rustix::fs::statvfs(path)) else {
        return false;
    };
    let is_read_only = system.f_flag.contains(StatVfsMountFlags::RDONLY);
    match mount {
        Mount::Cover => !(is_read_only && found.mode() & 0o777 == 0o111),
        Mount::Sealed => !(is_read_only && found.file_type().is_char_device()),
        _ => !is_read_only,
    }
}

fn unshare_namespaces() -> io::Result<&'static str> {
    let (user, group, wanted) = (
        geteuid(),
        getegid().as_raw(),
        UnshareFlags::NEWNS | UnshareFlags::NEWIPC,
    );
    // SAFETY: the descriptor table is not among what is unshared.
    let unshare = |flags| unsafe { unshare_unsafe(flags) };
    let kind = if user.is_root() && unshare(wanted).is_ok() {
        AS_ROOT
    } else {
        unshare(wanted | UnshareFlags::NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        IN_USER_NAMESPACE
    };
    // Nothing that is mounted here may show outside. AppArmor lets a namespace be made, and refuses this.
    mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )?;
    Ok(kind)
}

fn apply_mounts(mounts: &Mounts, isolation: Option<&Isolation<'_>>) -> io::Result<()> {
    let at =
        |path: &Path, cause: io::Error| io::Error::other(format!("{}: {cause}", path.display()));
    // The writable ones are copied before the tree becomes read-only. Each takes a descriptor.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: most,
            maximum: most,
        },
    )?;
    let mut sources = Sources::default();
    for (path, mount) in mounts {
        sources
            .hold(path, mount, mounts)
            .map_err(|cause| at(path, cause))?;
    }
    if let Some(isolation) = isolation {
        // Landlock does not cover modes, owners and times.
        restrict(
            open_resolved(Path::new("/"))?.as_fd(),
            libc::MOUNT_ATTR_RDONLY,
            true,
        )?;
        own_terminals(isolation.terminal).map_err(|cause| at(Path::new("/dev/pts"), cause))?;
    }
    for (path, mount) in mounts {
        let tree = sources.detached(path, mount);
        tree.and_then(|tree| mount_at(path, mount, tree.as_ref()))
            .map_err(|cause| at(path, cause))?;
    }
    let mut covers = mounts.iter().filter(|(_, mount)| **mount == Mount::Cover);
    covers.try_for_each(|(path, _)| {
        restrict(open_resolved(path)?.as_fd(), libc::MOUNT_ATTR_RDONLY, false)
    })
}

/// What has to be opened before anything is mounted, since one mount can cover the source of the next.
#[derive(Default)]
struct Sources<'a> {
    /// By the path that each is to be mounted at.
    writable: BTreeMap<&'a Path, OwnedFd>,
    /// The outermost folders that mounts will cover. All read-only sources in one share its descriptor.
    covered: BTreeMap<&'a Path, OwnedFd>,
}

impl<'a> Sources<'a> {
    fn hold(&mut self, path: &'a Path, mount: &'a Mount, all: &Mounts) -> io::Result<()> {
        match mount {
            Mount::Writable(source) => {
                drop(self.writable.insert(path, copy_of(open_resolved(source)?)?))
            }
            Mount::ReadOnly(source) => {
                let above = source
                    .ancestors()
                    .skip(1)
                    .filter(|above| all.contains_key(*above));
                if let Some(folder) = above
                    .last()
                    .filter(|folder| !self.covered.contains_key(folder))
                {
                    self.covered.insert(folder, open_resolved(folder)?);
                }
            }
            Mount::Cover | Mount::Sealed | Mount::Link(_) => {}
        }
        Ok(())
    }

    /// The mount, not yet attached anywhere. None for a link.
    fn detached(&mut self, path: &Path, mount: &Mount) -> io::Result<Option<OwnedFd>> {
        let (source, attributes) = match mount {
            Mount::Link(_) => return Ok(None),
            Mount::Cover => {
                return new_file_system("tmpfs", &[("mode", "0111"), ("size", "1m")]).map(Some);
            }
            Mount::Writable(_) => return Ok(self.writable.remove(path)),
            Mount::ReadOnly(source) => (&**source, libc::MOUNT_ATTR_RDONLY),
            Mount::Sealed => (
                Path::new("/dev/null"),
                libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV,
            ),
        };
        let in_covered = source
            .ancestors()
            .skip(1)
            .find_map(|above| Some((self.covered.get(above)?, source.strip_prefix(above).ok()?)));
        let tree = copy_of(match in_covered {
            Some((folder, rest)) => open_resolved_in(folder, rest)?,
            None => open_resolved(source)?,
        })?;
        restrict(tree.as_fd(), attributes, true).map(|()| Some(tree))
    }
}

fn copy_of(source: OwnedFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    Ok(open_tree(source, "", flags)?)
}

fn new_file_system(kind: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let draft = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options
        .iter()
        .try_for_each(|(key, value)| fsconfig_set_string(&draft, *key, *value))?;
    fsconfig_create(&draft)?;
    Ok(fsmount(
        &draft,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::MOUNT_ATTR_NOSUID,
    )?)
}

fn restrict(tree: BorrowedFd<'_>, attributes: u64, is_recursive: bool) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = libc::AT_EMPTY_PATH | if is_recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the call reads the empty path and `change`, whose size it is given.
    match unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// A mount point is missing only inside a cover or the project's own `/tmp`.
fn mount_at(path: &Path, mount: &Mount, tree: Option<&OwnedFd>) -> io::Result<()> {
    if let (Err(_), Some(above), Some(name)) =
        (path.symlink_metadata(), path.parent(), path.file_name())
    {
        let folder = make_folder(above)?;
        match mount {
            Mount::Link(target) => rustix::fs::symlinkat(target, folder, name)?,
            _ if tree.is_some_and(is_folder) => drop(make_folder(path)?),
            _ => rustix::fs::mknodat(
                folder,
                name,
                rustix::fs::FileType::RegularFile,
                Mode::RUSR,
                0,
            )?,
        }
    }
    tree.map_or(Ok(()), |tree| attach(tree, path))
}

/// Opens `path`, and makes what is missing of it. It follows no symlink, since a command may have made one.
fn make_folder(path: &Path) -> io::Result<OwnedFd> {
    match (open_resolved(path), path.parent().zip(path.file_name())) {
        (Err(cause), Some((above, name))) if cause.kind() == io::ErrorKind::NotFound => {
            match rustix::fs::mkdirat(make_folder(above)?, name, Mode::RWXU) {
                Ok(()) | Err(rustix::io::Errno::EXIST) => open_resolved(path),
                Err(cause) => Err(cause.into()),
            }
        }
        (opened, _) => opened,
    }
}

fn is_folder(tree: &OwnedFd) -> bool {
    rustix::fs::fstat(tree)
        .is_ok_and(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_dir())
}

fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(tree, "", open_resolved(path)?, "", flags)?)
}

/// The person's other terminals are then out of sight, and new ones can be opened.
fn own_terminals(session: Option<&Path>) -> io::Result<()> {
    // The session's own would have no name any more, and libc looks for one in /dev too.
    if let Some(terminal) = session {
        let _ = open_resolved(terminal).and_then(copy_of).and_then(|tree| {
            Ok(move_mount(
                tree,
                "",
                CWD,
                "/dev/console",
                MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
            )?)
        });
    }
    attach(
        &new_file_system("devpts", &[("ptmxmode", "0666"), ("mode", "0620")])?,
        Path::new("/dev/pts"),
    )
}
