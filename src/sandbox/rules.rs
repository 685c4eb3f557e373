//! Landlock. Its rules can only allow, so a path is hidden by allowing all its siblings.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};
use rustix::fs::FileType;

use super::links::open_resolved;
use super::system::kernel_abi;

pub(super) type Rights = BitFlags<AccessFs>;

pub(super) const READ: Rights = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});
pub(super) const LIST: Rights = make_bitflags!(AccessFs::{ReadDir});
pub(super) const DEVICE: Rights =
    make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | IoctlDev});
pub(super) const READ_DEVICE: Rights = make_bitflags!(AccessFs::{ReadFile | IoctlDev});
pub(super) const CONNECT: Rights = make_bitflags!(AccessFs::{ResolveUnix});
/// Files in a folder that others use too. They cannot be listed, and only the guard changes them.
pub(super) const SHARED_FILES: Rights = make_bitflags!(AccessFs::{ReadFile});

/// A process can often have only 1,024 descriptors, and a folder can have more entries than that.
const MAX_OPEN_FILES: usize = 256;

/// A file's device and inode numbers.
type Identity = (u64, u64);

fn identity(found: rustix::fs::Stat) -> Identity {
    (found.st_dev, found.st_ino)
}

pub(super) fn write() -> Rights {
    AccessFs::from_all(ABI::from(kernel_abi())) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
}

/// Rules whose files are open, so that making a ruleset of them takes next to no time.
#[derive(Default)]
pub(super) struct Rules {
    all: Vec<(OwnedFd, Rights)>,
    /// The rules beyond [`MAX_OPEN_FILES`]. Each file is opened again for a ruleset.
    closed: Vec<(PathBuf, Identity, Rights)>,
    /// The folders whose entries were allowed one by one. A later entry is not.
    pub(super) split: Vec<PathBuf>,
}

impl Rules {
    /// A path that cannot be opened is passed over, which only ever allows less.
    pub(super) fn allow(&mut self, path: &Path, rights: Rights) {
        let Ok(file) = open_resolved(path) else {
            return;
        };
        let before = self.all.len();
        self.allow_open(file, rights);
        if self.all.len() > before.max(MAX_OPEN_FILES)
            && let Some((file, rights)) = self.all.pop()
            && let Ok(found) = rustix::fs::fstat(file)
        {
            self.closed.push((path.into(), identity(found), rights));
        }
    }

    pub(super) fn allow_open(&mut self, file: OwnedFd, rights: Rights) {
        let abi = ABI::from(kernel_abi());
        let is_folder = rustix::fs::fstat(&file)
            .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
        let rights = rights
            & if is_folder {
                AccessFs::from_all(abi)
            } else {
                AccessFs::from_file(abi)
            };
        self.all
            .extend((!rights.is_empty()).then_some((file, rights)));
    }

    /// Allows `path`, but for those of `hidden` that lie in it.
    pub(super) fn allow_around(&mut self, path: &Path, rights: Rights, hidden: &[PathBuf]) {
        if !hidden.iter().any(|inner| inner.starts_with(path)) {
            return self.allow(path, rights);
        }
        if hidden.iter().any(|inner| inner == path) {
            return;
        }
        self.allow(path, LIST);
        self.split.push(path.into());
        for entry in path.read_dir().into_iter().flatten().flatten() {
            self.allow_around(&entry.path(), rights, hidden);
        }
    }

    /// Those of `paths` that a rule lets a command read. A rule stays with its file through a rename.
    pub(super) fn readable<'a>(&self, paths: &'a [PathBuf]) -> impl Iterator<Item = &'a PathBuf> {
        let closed = self
            .closed
            .iter()
            .filter(|(.., rights)| rights.contains(AccessFs::ReadFile));
        let reading = self
            .all
            .iter()
            .filter(|(_, rights)| rights.contains(AccessFs::ReadFile));
        let files: HashSet<_> = reading
            .flat_map(|(file, _)| rustix::fs::fstat(file))
            .map(identity)
            .chain(closed.map(|(_, file, _)| *file))
            .collect();
        paths.iter().filter(move |path| {
            let mut above = path.ancestors().flat_map(rustix::fs::stat);
            path.exists() && above.any(|found| files.contains(&identity(found)))
        })
    }

    /// These rules and `more`, as a descriptor for [`enter`].
    pub(super) fn ruleset(&self, more: &Self) -> io::Result<OwnedFd> {
        let build = || -> Result<Option<OwnedFd>, RulesetError> {
            let abi = ABI::from(kernel_abi());
            // By default the crate would drop what the kernel lacks, and `confined` could be untrue.
            let mut ruleset = Ruleset::default()
                .set_compatibility(CompatLevel::HardRequirement)
                .handle_access(AccessFs::from_all(abi))?;
            if !Scope::from_all(abi).is_empty() {
                ruleset = ruleset.scope(Scope::from_all(abi))?;
            }
            let rules = self.all.iter().chain(&more.all);
            let rules = rules.map(|(file, rights)| {
                Ok::<_, RulesetError>(PathBeneath::new(file.as_fd(), *rights))
            });
            let reopened =
                self.closed
                    .iter()
                    .chain(&more.closed)
                    .filter_map(|(path, known, rights)| {
                        let file = open_resolved(path).ok()?;
                        let is_same = identity(rustix::fs::fstat(&file).ok()?) == *known;
                        is_same.then(|| Ok::<_, RulesetError>(PathBeneath::new(file, *rights)))
                    });
            Ok(ruleset
                .create()?
                .add_rules(rules)?
                .add_rules(reopened)?
                .into())
        };
        build()
            .map_err(io::Error::other)?
            .ok_or_else(|| io::Error::other("the kernel refused the Landlock rules"))
    }
}

/// Confines the calling process for good. It allocates nothing, so it may run just before exec.
pub(super) fn enter(ruleset: BorrowedFd<'_>) -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: the call takes a descriptor and flags, and touches no memory.
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
