//! Acts out a call on a protected path. All of this runs on the call's own thread.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{self, MemfdFlags, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::desk::{DRAFT_NAME, Draft, MAX_DRAFTS, Removal, WATCHED_DESCRIPTOR, Wanted};
use super::disk::{MODE_BITS, OWNER_WRITES, Spot, fill};
use super::settle::Settler;
use super::wish::{Source, Wish};
use crate::sandbox::file_edits::Entry;
use crate::sandbox::guard::call::{Call, PROCEED, Reply};
use crate::sandbox::guard::listener::{checked, errno_of};
use crate::sandbox::guard::process::{Status, follow};
use crate::sandbox::guard::protected::Area;
use crate::sandbox::guard::rules::GuardRules;
use crate::sandbox::refusals::Refusal;
use crate::sys::link_to;
use crate::sys::processes::arguments;
use crate::undo::Operation;

const ONLY_NEW: i32 = libc::O_CREAT | libc::O_EXCL;
/// The commands of git that take submodules along to another commit.
const GOING_ELSEWHERE: [&str; 5] = ["checkout", "switch", "reset", "restore", "read-tree"];

struct Actor<'a> {
    settler: Settler<'a>,
    call: &'a Call,
    spot: Spot,
    /// The path's draft. A new one wants nothing yet, and is not on the desk.
    draft: Draft,
    is_new: bool,
}

/// `is_checkout` if the caller is a git that changes the working tree.
pub(in crate::sandbox::guard) fn act_out(
    rules: &GuardRules,
    call: &Call,
    path: &Path,
    wish: Wish,
    is_checkout: bool,
) -> Result<i64> {
    let (desk, settler) = (&rules.desk, Settler::new(rules, Some(call)));
    let _turn = desk.take_turn();
    let git = is_checkout.then_some(call.thread);
    let goes_on = matches!(wish, Wish::Open { .. } | Wish::MakeSymlink(_))
        && (desk.draft(path)).is_some_and(|it| it.git.is_some() && it.git == git);
    let is_about_folder = matches!(
        wish,
        Wish::MakeFolder { .. } | Wish::Remove { is_folder: true }
    );
    // The drafts of other programs wait for each other, so that one question shows them all.
    if (is_checkout && !goes_on)
        || (is_about_folder && desk.has_removal(path))
        || desk.state().drafts.len() >= MAX_DRAFTS
    {
        settler.settle(None)?;
    }
    let is_dismantled = match (git, &wish) {
        (Some(git), Wish::Remove { .. }) => dismantle_around(&settler, git, path)?,
        _ => false,
    };
    let known = desk.draft(path);
    let found = settler.spot(path).and_then(|spot| Ok((spot.read()?, spot)));
    let has_room = known.is_some() || desk.state().drafts.len() < MAX_DRAFTS;
    let (Ok((before, spot)), true) = (found, has_room) else {
        rules.refusals.add(Refusal::Protected(path.into()));
        git.inspect(|_| desk.stop_git());
        return Err(Errno::ACCESS);
    };
    let mut actor = Actor {
        is_new: known.is_none(),
        draft: known.unwrap_or_else(|| Draft {
            path: path.into(),
            before,
            wanted: Wanted::Absent,
            has_placeholder: false,
            removal: Removal::InPassing,
            git,
        }),
        settler,
        call,
        spot,
    };
    actor.draft.git = git;
    let done = match wish {
        Wish::Open { flags, mode } => return actor.open(flags, mode).map_err(errno_of),
        Wish::MakeFolder { mode } => actor.make_folder(mode),
        Wish::MakeSymlink(text) => actor.make_symlink(text.into()),
        Wish::Remove { is_folder } => actor.remove(is_folder, is_dismantled),
        Wish::SetMode(mode) => actor.set_mode(mode),
        Wish::Label if actor.is_new => actor.refuse(),
        Wish::Label => Ok(()),
        Wish::Receive { from, replaces } => actor.receive(from, replaces),
    };
    done.map(|()| 0).map_err(errno_of)
}

/// A git that works above a submodule removes its files only to remove all of it, in any order. So the
/// question about its `.git` comes first, and is the only one. True if there was such a submodule.
fn dismantle_around(settler: &Settler<'_>, git: Pid, path: &Path) -> Result<bool> {
    let (rules, mut is_dismantled) = (settler.rules, false);
    let inode = |folder: Result<OwnedFd>| {
        let found = folder.and_then(fs::fstat).ok();
        found.map(|it| (it.st_dev, it.st_ino))
    };
    let works_in = inode(follow(git, "cwd"));
    let mut submodules = Vec::new();
    let mut above = path.ancestors().skip(1);
    let has_reached_git = above.any(|tree| {
        let link = tree.join(".git");
        let Ok(spot) = settler.spot(&link) else {
            return false;
        };
        let is_gits = inode(rustix::io::dup(&spot.folder)) == works_in;
        let area = rules.files().protection.area(&rules.restrictions(), &link);
        if !is_gits && link != path && area == Some(Area::SubmoduleLink) {
            submodules.extend(spot.read().ok().map(|before| (link, before)));
        }
        is_gits
    });
    for (link, before) in submodules.into_iter().rev().filter(|_| has_reached_git) {
        rules.desk.put(Draft {
            path: link.clone(),
            before,
            wanted: Wanted::Absent,
            has_placeholder: false,
            git: Some(git),
            removal: Removal::OnPurpose,
        });
        settler.settle(Some(&link))?;
        is_dismantled = true;
    }
    Ok(is_dismantled && !path.ends_with(".git"))
}

/// git's `fstat` or `close` of [`WATCHED_DESCRIPTOR`], which shows that it has written all.
pub(in crate::sandbox::guard) fn finish_watched(rules: &Arc<GuardRules>, call: &Call) -> Reply {
    let is_watched = |draft: &&Draft| match &draft.wanted {
        Wanted::File(file) if draft.git == Some(call.thread) => {
            let theirs = call.look(WATCHED_DESCRIPTOR).and_then(fs::fstat);
            let both = theirs.ok().zip(fs::fstat(file).ok());
            both.is_some_and(|(one, other)| {
                (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
            })
        }
        _ => false,
    };
    let drafts = rules.desk.state().drafts.clone();
    let Some(path) = drafts.iter().find(is_watched).map(|it| it.path.clone()) else {
        return Reply::Proceed;
    };
    let rules = Arc::clone(rules);
    Reply::Later(Box::new(move |call| {
        let (_turn, settler) = (rules.desk.take_turn(), Settler::new(&rules, Some(call)));
        let settled = settler.settle(Some(&path));
        if call.number == libc::SYS_close {
            return Err(PROCEED);
        }
        settled?;
        let buffer = call.arguments[1 + usize::from(call.number == libc::SYS_newfstatat)];
        let file = settler.spot(&path).and_then(|spot| Ok(spot.look()?));
        let (file, mut status) = (file.map_err(errno_of)?, [0_u8; size_of::<libc::stat>()]);
        // SAFETY: the kernel writes one `stat`, for which there is room.
        checked(unsafe { libc::syscall(libc::SYS_fstat, file.as_raw_fd(), status.as_mut_ptr()) })?;
        call.write(buffer, &mut status).map(|()| 0)
    }))
}

impl Actor<'_> {
    /// What the command takes to be at the path.
    fn seen(&self) -> io::Result<Entry> {
        match self.is_new {
            true => Ok(self.draft.before.clone()),
            false => self.draft.wanted.read(),
        }
    }

    fn refuse(&self) -> io::Result<()> {
        let refusal = Refusal::Protected(self.draft.path.clone());
        self.settler.rules.refusals.add(refusal);
        Err(Errno::ACCESS.into())
    }

    /// Among git's hooks no answer opens a symlink.
    fn is_in_tree(&self) -> bool {
        let rules = self.settler.rules;
        let area = rules
            .files()
            .protection
            .area(&rules.restrictions(), &self.draft.path);
        area == Some(Area::Tree)
    }

    fn masked(&self, mode: u32) -> io::Result<u32> {
        let mask = u32::from_str_radix(Status::of(self.call.thread)?.field("Umask"), 8);
        Ok(mode & MODE_BITS & !mask.unwrap_or(0o022))
    }

    fn keep(&self) {
        self.settler.rules.desk.put(self.draft.clone());
    }

    fn settle_now(&self) -> io::Result<()> {
        self.keep();
        Ok(self.settler.settle(Some(&self.draft.path))?)
    }

    /// Gives the draft this content, and returns a descriptor for it that is opened with `flags`.
    fn write(&mut self, bytes: &[u8], mode: u32, flags: OFlags) -> io::Result<File> {
        let memory = File::from(fs::memfd_create(DRAFT_NAME, MemfdFlags::CLOEXEC)?);
        // Only a descriptor that was opened by a path counts as a writer.
        let (own, theirs) = (reopen(&memory, OFlags::RDONLY)?, reopen(&memory, flags)?);
        fill(&memory, bytes, mode)?;
        self.draft.wanted = Wanted::File(own.into());
        Ok(theirs)
    }

    fn open(&mut self, flags: i32, mode: u32) -> io::Result<i64> {
        let kept = flags & (libc::O_ACCMODE | libc::O_APPEND | libc::O_TRUNC);
        let kept = OFlags::from_bits_retain(kept.cast_unsigned());
        let mode = self.masked(mode)?;
        let file = match (self.seen()?, &self.draft.wanted) {
            (Entry::Absent, _) if flags & libc::O_CREAT == 0 => return Err(Errno::NOENT.into()),
            (Entry::Absent, _) => self.write(&[], mode, kept)?,
            _ if flags & ONLY_NEW == ONLY_NEW => return Err(Errno::EXIST.into()),
            (Entry::Folder, _) => return Err(Errno::ISDIR.into()),
            (Entry::Symlink(_), _) => return Err(Errno::LOOP.into()),
            (_, Wanted::File(file)) => reopen(file, kept)?,
            (Entry::File { mode, .. }, _) if mode & OWNER_WRITES == 0 => {
                return Err(Errno::ACCESS.into());
            }
            (Entry::File { mode, .. }, _) if flags & libc::O_TRUNC != 0 => {
                self.write(&[], mode, kept)?
            }
            (Entry::File { bytes, mode }, _) => self.write(&bytes, mode, kept)?,
        };
        // Any other open of git's may be followed by an `fstat` before the first write.
        if self.draft.git.is_some()
            && flags & ONLY_NEW == ONLY_NEW
            && self.call.look(WATCHED_DESCRIPTOR).err() == Some(Errno::BADF)
            && let Ok(number) = self.call.give_as(file.as_fd(), flags, WATCHED_DESCRIPTOR)
        {
            self.keep();
            return Ok(number);
        }
        let number = self.call.give(file.as_fd(), flags)?;
        self.keep_with_placeholder(mode);
        Ok(number)
    }

    fn keep_with_placeholder(&mut self, mode: u32) {
        if self.draft.before == Entry::Absent && !self.draft.has_placeholder {
            let make = || self.spot.create(&[], mode & 0o666 | 0o600);
            let made = (self.settler).journaled(Operation::Make(&self.draft.path), make);
            self.draft.has_placeholder = made.is_ok();
        }
        self.keep();
    }

    fn make_symlink(&mut self, text: Arc<Path>) -> io::Result<()> {
        if self.seen()? != Entry::Absent {
            return Err(Errno::EXIST.into());
        }
        self.draft.wanted = Wanted::Symlink(text);
        // git looks at it at once. `ln -sf` makes it under another name first.
        if self.draft.git.is_some() {
            return self.settle_now();
        }
        self.keep_with_placeholder(0);
        Ok(())
    }

    fn make_folder(&mut self, mode: u32) -> io::Result<()> {
        if self.seen()? != Entry::Absent {
            return Err(Errno::EXIST.into());
        }
        let (path, mode) = (&self.draft.path, self.masked(mode)? | 0o700);
        (self.settler).journaled(Operation::Make(path), || self.spot.make_folder(mode))?;
        // git tracks no folders, and each file that it puts there is vetted.
        if self.draft.git.is_some() {
            self.settler.mount(path);
        } else {
            (self.draft.wanted, self.draft.has_placeholder) = (Wanted::Folder, true);
            self.keep();
        }
        Ok(())
    }

    fn remove(&mut self, is_folder: bool, is_dismantled: bool) -> io::Result<()> {
        let errno = match (self.seen()?, is_folder) {
            (Entry::Absent, _) => Some(Errno::NOENT),
            (Entry::Folder, false) => Some(Errno::ISDIR),
            (Entry::Folder, true) => (!self.spot.is_empty_folder()?).then_some(Errno::NOTEMPTY),
            (Entry::File { .. } | Entry::Symlink(_), _) => is_folder.then_some(Errno::NOTDIR),
        };
        errno.map_or(Ok(()), Err)?;
        if self.draft.before == Entry::Absent {
            self.settler.discard(&self.draft);
            return Ok(());
        }
        self.draft.wanted = Wanted::Absent;
        let words = arguments(self.call.thread);
        let has = |wanted: &str| words.iter().any(|word| word == wanted);
        self.draft.removal = match () {
            () if is_dismantled => Removal::WithSubmodule,
            () if has("rm") => Removal::OnPurpose,
            () if self.draft.path.ends_with(".git") && GOING_ELSEWHERE.into_iter().any(has) => {
                Removal::Outdated
            }
            () if has("am") || has("apply") => Removal::ByPatch,
            () => Removal::InPassing,
        };
        // Many programs replace a file by removing it first, which is one change or none.
        let is_by_rm = self.draft.git.is_none() && self.draft.removal == Removal::OnPurpose;
        if is_by_rm || is_dismantled || is_folder || self.draft.path.ends_with(".git") {
            return self.settle_now();
        }
        self.keep();
        Ok(())
    }

    fn set_mode(&mut self, wanted: u32) -> io::Result<()> {
        let wanted = wanted & MODE_BITS;
        match (self.seen()?, &self.draft.wanted) {
            (Entry::Absent, _) => Err(Errno::NOENT.into()),
            (Entry::Folder | Entry::Symlink(_), _) => self.refuse(),
            (_, Wanted::File(file)) => Ok(fs::fchmod(file, wanted.into())?),
            (Entry::File { bytes, .. }, _) => {
                self.write(&bytes, wanted, OFlags::RDONLY)?;
                self.settle_now()
            }
        }
    }

    fn receive(&mut self, from: Source, replaces: bool) -> io::Result<()> {
        match self.seen()? {
            _ if from.path == self.draft.path => return Ok(()),
            Entry::Absent => {}
            _ if !replaces => return Err(Errno::EXIST.into()),
            Entry::Folder => return Err(Errno::ISDIR.into()),
            Entry::File { .. } | Entry::Symlink(_) => {}
        }
        let name = from.path.file_name().unwrap_or_default().into();
        let spot = from.folder.map(|folder| Spot { folder, name });
        let draft = self.settler.rules.desk.draft(&from.path);
        let draft = draft.filter(|it| it.before == Entry::Absent);
        let content = match (&draft, &spot) {
            (Some(draft), _) => draft.wanted.read(),
            (None, Some(spot)) => spot.read(),
            (None, None) => Ok(Entry::Absent),
        };
        match content {
            Ok(Entry::File { bytes, mode }) => drop(self.write(&bytes, mode, OFlags::RDONLY)?),
            Ok(Entry::Symlink(text)) if self.is_in_tree() => {
                self.draft.wanted = Wanted::Symlink(text)
            }
            _ => return self.refuse(),
        }
        draft.inspect(|draft| self.settler.discard(draft));
        self.settle_now()?;
        spot.map_or(Ok(()), |spot| {
            (self.settler).journaled(Operation::Remove(&from.path), || spot.remove(false))
        })
    }
}

fn reopen(file: &File, flags: OFlags) -> io::Result<File> {
    let link = link_to(&file);
    Ok(fs::open(link, flags | OFlags::CLOEXEC, Mode::empty())?.into())
}
