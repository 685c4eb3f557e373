//! Keeps changes away from protected paths and, where no mount does so, from what is not writable.
//!
//! The keeper only looks, and the kernel then reads the path again. So a program that changes the
//! path or a link at that moment can get past this check, though not past Landlock or a mount.

use std::fs::{Metadata, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, Access, FileType};
use rustix::io::{Errno, Result};

use super::call::{Call, PROCEED, Reply};
use super::file_calls::{Effect, FTRUNCATE, FileCall, Flags, Name, WRITING, mode_argument};
use super::git_files::calls::Outcome;
use super::git_files::drafts::land_closed;
use super::git_files::gate::{Gate, Named, Stop};
use super::hard_links;
use super::listener::errno_of;
use super::protected::{Act, Change, Objection};
use super::recording::{Recording, is_touch_of_large_file, only_appends};
use super::resolve::{Target, link_to, resolve};
use super::rules::{Files, GuardRules};
use crate::paths::is_below;
use crate::sandbox::refusals::Refusal;
use crate::sandbox::want::Want;
use crate::undo::{Operation, Unsaved};

/// The owner's rights to list a folder and to enter it.
const LIST_AND_ENTER: u32 = 0o500;

/// A file that a call names.
struct Subject {
    target: Target,
    /// None if it does not exist.
    status: Option<fs::Stat>,
    /// As the command sees it.
    seen: PathBuf,
    /// As the rules name it, which differs once the project has been renamed.
    path: PathBuf,
    /// It is open under a name that has been removed.
    is_unlinked: bool,
}

impl Subject {
    fn kind(&self) -> Option<FileType> {
        (self.status).map(|status| FileType::from_raw_mode(status.st_mode))
    }

    fn named(&self) -> Named<'_> {
        Named {
            target: &self.target,
            path: &self.path,
            kind: self.kind(),
        }
    }

    fn metadata(&self) -> Result<Metadata> {
        match &self.target {
            Target::Existing(file) => std::fs::metadata(link_to(file)).map_err(errno_of),
            Target::Missing { .. } => Err(Errno::NOENT),
        }
    }
}

pub(super) fn check(
    rules: &Arc<GuardRules>,
    call: &Call,
    shape: &'static FileCall,
) -> Result<Reply> {
    let (effect, mut open_flags) = (shape.effect, None);
    let follows = match shape.flags {
        Flags::Follows => true,
        Flags::Stays => false,
        Flags::At(index) if effect == Effect::Link => {
            call.int(index) & libc::AT_SYMLINK_FOLLOW != 0
        }
        Flags::At(index) => call.int(index) & libc::AT_SYMLINK_NOFOLLOW == 0,
        Flags::Open(index) => open_follows(*open_flags.insert(call.int(index))),
        Flags::OpenHow => {
            let how = call.read_words(call.arguments[2], 3)?;
            let flags = *open_flags.insert(how[0] as i32);
            if flags & WRITING == 0 {
                return Ok(Reply::Proceed);
            }
            // The path has another root. Programs fall back on `openat`.
            if how[2] & libc::RESOLVE_IN_ROOT != 0 {
                return Err(Errno::NOSYS);
            }
            open_follows(flags)
        }
    };
    let mut files = rules.files();
    let recording = files.recording.clone();
    recording
        .iter()
        .for_each(|it| it.journal.note_call(call.thread));
    let hold = |(recording, file): (&Recording, Unsaved)| {
        let (rules, recording) = (Arc::clone(rules), recording.clone());
        // Much can change while the person thinks, so all is checked again.
        Reply::Later(Box::new(move |call| {
            match recording.ask(file).then(|| check(&rules, call, shape)) {
                Some(Ok(Reply::Proceed)) => Err(PROCEED),
                Some(Ok(Reply::Done(value))) => Ok(value),
                Some(Err(errno)) => Err(errno),
                Some(Ok(Reply::Later(_))) | None => Err(Errno::ACCESS),
            }
        }))
    };
    if let Some(want) = land_closed(rules, &mut files, call) {
        // This call only waits. It is not what the person is asked about.
        return Ok(after_answer(rules, shape, want, false));
    }
    let by_gate = |outcome: Outcome| match outcome {
        Ok(done) => done.map(|value| Ok(Reply::Done(value))),
        Err(Stop::Fail(errno)) => Some(Err(errno)),
        Err(Stop::Ask(want)) => Some(Ok(after_answer(rules, shape, want, true))),
    };
    let mut checker = Checker {
        rules,
        call,
        files: &mut files,
    };
    let name = shape.names[0];
    let first = match checker.find(locate(call, name, follows)?) {
        // It is nested too deep to have a path, and so cannot be judged. `rm -r` must still work there.
        Err(Errno::NAMETOOLONG) if effect == Effect::Remove => return Ok(Reply::Proceed),
        first => first?,
    };
    if let Some(&second) = shape.names.get(1) {
        let second = checker.find(locate(call, second, false)?)?;
        let pair = (first.named(), second.named());
        match checker.gate().takes_over(pair.0, pair.1) {
            true => checker.protect(Act::MoveAway, &first)?,
            false => checker.check_pair(effect, &first, &second)?,
        }
        if let Some(reply) = by_gate(checker.gate().pair(effect, pair, rename_flags(call))) {
            return reply;
        }
        let unsaved = recording
            .as_ref()
            .and_then(|it| Some((it, record_pair(it, call, effect, &first, &second).err()?)));
        return Ok(unsaved.map_or(Reply::Proceed, hold));
    }
    let mode = mode_argument(call.number).map(|index| call.arguments[index] as u32);
    let act = match effect {
        Effect::MakeFolder => Act::MakeFolder,
        Effect::MakeSymlink => Act::MakeSymlink,
        Effect::Remove => Act::Remove,
        _ if mode.is_some_and(|mode| mode & LIST_AND_ENTER != LIST_AND_ENTER) => Act::Close,
        Effect::Alter | Effect::Label => Act::Alter,
        Effect::Open | Effect::Plant | Effect::Rename | Effect::Link => Act::Write,
    };
    let is_by_git = &|| is_git(rules, call);
    if let Some(reply) = by_gate(
        checker
            .gate()
            .before_rules(effect, first.named(), is_by_git),
    ) {
        return reply;
    }
    checker.protect(act, &first)?;
    if let Some(reply) = by_gate(
        checker
            .gate()
            .after_rules(effect, first.named(), open_flags),
    ) {
        return reply;
    }
    // Before its third version, Landlock takes this for reading.
    let truncates =
        open_flags.is_some_and(|flags| flags & (libc::O_ACCMODE | libc::O_TRUNC) == libc::O_TRUNC);
    let escapes_landlock = truncates || matches!(effect, Effect::Alter | Effect::Label);
    if escapes_landlock && !rules.has_namespace && !may_alter(rules, call, name, &first) {
        return Err(checker.refuse(Refusal::Write(first.seen)));
    }
    let changes_in_place = match effect {
        Effect::Open => open_flags.is_none_or(open_changes_content),
        effect => effect == Effect::Alter,
    };
    if let Some(recording) = &recording
        && let Some(operation) = operation(call, effect, act, open_flags, &first)
        && recording.covered(&first.path).is_some()
    {
        if is_touch_of_large_file(call, open_flags, first.status) {
            return Err(Errno::ACCESS);
        }
        if let Err(file) = recording.record(call, operation) {
            return Ok(hold((recording, file)));
        }
    }
    if changes_in_place && checker.has_names_outside(&first)? {
        return checker.separate(&first, name, effect, mode);
    }
    Ok(Reply::Proceed)
}

/// Holds a call until the person has answered, and then checks all of it again.
fn after_answer(
    rules: &Arc<GuardRules>,
    shape: &'static FileCall,
    want: Want,
    needs_yes: bool,
) -> Reply {
    let rules = Arc::clone(rules);
    Reply::Later(Box::new(move |call| {
        match rules.questions.ask(&want, || false) {
            // The caller has had a signal.
            Err(_) if rules.questions.is_undecided(&want) => return Err(Errno::INTR),
            Err(_) if needs_yes => return Err(Errno::ACCESS),
            _ => {}
        }
        match check(&rules, call, shape)? {
            Reply::Proceed => Err(PROCEED),
            Reply::Done(value) => Ok(value),
            Reply::Later(work) => work(call),
        }
    }))
}

/// Any other file was saved, or asked about, when it was opened.
pub(super) fn check_truncation(rules: &Arc<GuardRules>, call: &Call) -> Result<Reply> {
    let inode = || Some(fs::fstat(call.look(call.int(0)).ok()?).ok()?.st_ino);
    let is_at_stake =
        (rules.files().recording.as_ref()).is_some_and(|it| it.journal.is_appended_unsaved(inode));
    match is_at_stake {
        true => check(rules, call, FTRUNCATE),
        false => Ok(Reply::Proceed),
    }
}

struct Checker<'a> {
    rules: &'a GuardRules,
    call: &'a Call,
    files: &'a mut Files,
}

impl Checker<'_> {
    fn gate(&mut self) -> Gate<'_> {
        Gate {
            rules: self.rules,
            files: self.files,
            call: self.call,
        }
    }

    fn find(&mut self, target: Target) -> Result<Subject> {
        let (seen, path) = self.files.protection.name(&target)?;
        let Some(path) = path else {
            return Err(self.refuse(Refusal::Write(seen)));
        };
        let status = match &target {
            Target::Existing(file) => Some(fs::fstat(file)?),
            Target::Missing { .. } => None,
        };
        // The kernel marks a removed name in this way, but a file can also be called that.
        let text = seen.as_os_str().as_bytes();
        let is_unlinked = text.ends_with(b" (deleted)") && {
            let named = resolve(self.call, libc::AT_FDCWD, text, false);
            !status.is_some_and(|status| has_inode(named, status.st_ino))
        };
        Ok(Subject {
            is_unlinked,
            target,
            status,
            seen,
            path,
        })
    }

    /// A rename, or a new hard link.
    fn check_pair(&mut self, effect: Effect, from: &Subject, to: &Subject) -> Result<()> {
        let kind = from.kind().ok_or(Errno::NOENT)?;
        if effect == Effect::Link {
            self.protect(Act::Link, from)?;
            self.protect(Act::MoveHere(&from.path, kind), to)?;
            (self.files.hard_links).link(&from.metadata()?, from.is_unlinked);
            return Ok(());
        }
        self.protect(Act::MoveAway, from)?;
        self.protect(Act::MoveHere(&from.path, kind), to)?;
        match to
            .kind()
            .filter(|_| has_rename_flag(self.call, libc::RENAME_EXCHANGE))
        {
            Some(kind) => self.protect(Act::MoveHere(&to.path, kind), from),
            None => Ok(()),
        }
    }

    fn protect(&mut self, act: Act<'_>, subject: &Subject) -> Result<()> {
        let (rules, call) = (self.rules, self.call);
        let change = Change {
            act,
            path: &subject.path,
            kind: subject.kind(),
            is_by_git: &|| is_git(rules, call),
        };
        match self.files.protection.check(&rules.restrictions(), &change) {
            Ok(()) => Ok(()),
            Err(Objection::Moot(errno)) => Err(errno),
            Err(Objection::Refused(refusal)) => Err(self.refuse(refusal)),
        }
    }

    /// Whether a writable file of a workspace may have a name that the command cannot write.
    fn has_names_outside(&mut self, subject: &Subject) -> Result<bool> {
        let has_others = |status: fs::Stat| status.st_nlink > (!subject.is_unlinked).into();
        if subject.kind() != Some(FileType::RegularFile)
            || !subject.status.is_some_and(has_others)
            || !(subject.path.parent()).is_some_and(|folder| is_below(folder, &self.rules.writable))
        {
            return Ok(false);
        }
        let (file, restrictions) = (subject.metadata()?, self.rules.restrictions());
        let Files {
            protection,
            hard_links,
            ..
        } = &mut *self.files;
        if !hard_links.is_private(&file) {
            let Some((project, is_protected)) = protection.project_on_disk(&restrictions) else {
                return Ok(false);
            };
            hard_links.count(&project, is_protected);
        }
        Ok(!hard_links.is_private(&file))
    }

    /// Gives the name a copy of the file, so that the call changes only that.
    fn separate(
        &self,
        subject: &Subject,
        name: Name,
        effect: Effect,
        mode: Option<u32>,
    ) -> Result<Reply> {
        let refuse = || self.refuse(Refusal::HardLink(subject.seen.clone()));
        let (Target::Existing(file), Some(folder), Some(last)) = (
            &subject.target,
            subject.seen.parent(),
            subject.seen.file_name(),
        ) else {
            return Err(refuse());
        };
        // No copy is made for a call that will fail anyway.
        if effect == Effect::Open {
            fs::access(link_to(file), Access::WRITE_OK)?;
        }
        let is_hidden = self.rules.restrictions().move_would_expose(&subject.path);
        if is_hidden || subject.is_unlinked {
            return Err(refuse());
        }
        let folder = match resolve(
            self.call,
            libc::AT_FDCWD,
            folder.as_os_str().as_bytes(),
            true,
        )? {
            found if found.path()? != folder => return Err(refuse()),
            Target::Existing(folder) => folder,
            Target::Missing { .. } => return Err(Errno::NOENT),
        };
        let copy = hard_links::separate(file, &folder, last.as_ref()).map_err(|_| refuse())?;
        let own = copy.metadata().map_err(errno_of)?;
        if has_inode(locate(self.call, name, true), own.ino()) {
            return Ok(Reply::Proceed);
        }
        // The call names a descriptor, which stays with the original.
        let mode = Permissions::from_mode(mode.ok_or_else(refuse)?);
        copy.set_permissions(mode).map_err(errno_of)?;
        Ok(Reply::Done(0))
    }

    fn refuse(&self, refusal: Refusal) -> Errno {
        self.rules.refusals.add(refusal);
        Errno::ACCESS
    }
}

fn rename_flags(call: &Call) -> u32 {
    match call.number {
        libc::SYS_renameat2 => call.int(4).cast_unsigned(),
        _ => 0,
    }
}

fn has_rename_flag(call: &Call, flag: u32) -> bool {
    rename_flags(call) & flag != 0
}

/// None for a call that will fail, or changes nothing that undo covers.
fn operation<'a>(
    call: &Call,
    effect: Effect,
    act: Act<'_>,
    open_flags: Option<i32>,
    subject: &'a Subject,
) -> Option<Operation<'a>> {
    let (path, is_file) = (
        &*subject.path,
        subject.kind() == Some(FileType::RegularFile),
    );
    let writes = open_flags.is_none_or(open_changes_content);
    let creates = open_flags.is_none_or(|flags| flags & libc::O_CREAT != 0);
    Some(match (effect, subject.kind()) {
        _ if subject.is_unlinked => return None,
        (Effect::Open, _) if is_file && open_flags.is_some_and(only_appends) => {
            Operation::Append(path)
        }
        (Effect::Open, _) if writes && is_file => Operation::Write(path),
        (Effect::Open | Effect::MakeFolder | Effect::MakeSymlink | Effect::Plant, None)
            if creates =>
        {
            Operation::Make(path)
        }
        (Effect::Remove, Some(_)) => Operation::Remove(path),
        (Effect::Alter, Some(_))
            if matches!(call.number, libc::SYS_truncate | libc::SYS_ftruncate) =>
        {
            Operation::Write(path)
        }
        (Effect::Alter, Some(FileType::Directory)) if act == Act::Close => Operation::Close(path),
        (Effect::Alter, Some(_)) => Operation::SetMode(path),
        _ => return None,
    })
}

fn record_pair(
    recording: &Recording,
    call: &Call,
    effect: Effect,
    from: &Subject,
    to: &Subject,
) -> std::result::Result<(), Unsaved> {
    let swaps = has_rename_flag(call, libc::RENAME_EXCHANGE);
    let rename = |from: &Subject, to: &Subject| {
        let listed = match &from.target {
            Target::Existing(file) if from.kind() == Some(FileType::Directory) => {
                Some(link_to(file))
            }
            _ => None,
        };
        let (from, to) = (recording.covered(&from.path), recording.covered(&to.path));
        let folder = listed.as_deref().map(Path::new);
        from.or(to).map_or(Ok(()), |_| {
            recording.record(
                call,
                Operation::Rename {
                    from,
                    to,
                    folder,
                    swaps,
                },
            )
        })
    };
    match (effect, to.status) {
        (Effect::Link, None) => recording
            .covered(&to.path)
            .map_or(Ok(()), |to| recording.record(call, Operation::Make(to))),
        (Effect::Link, Some(_)) => Ok(()),
        (_, Some(_)) if has_rename_flag(call, libc::RENAME_NOREPLACE) => Ok(()),
        (_, Some(_)) if swaps => rename(from, to).and_then(|()| rename(to, from)),
        _ => rename(from, to),
    }
}

fn has_inode(found: Result<Target>, inode: u64) -> bool {
    let Ok(Target::Existing(file)) = found else {
        return false;
    };
    fs::fstat(file).is_ok_and(|status| status.st_ino == inode)
}

fn is_git(rules: &GuardRules, call: &Call) -> bool {
    let link = format!("/proc/{}/exe", call.thread.as_raw_pid());
    std::fs::read_link(&link).is_ok_and(|program| {
        program.ends_with("git")
            && !is_below(&program, &rules.writable)
            && !rules.is_in_own_home(&program, &link)
    })
}

fn open_changes_content(flags: i32) -> bool {
    let only_new = libc::O_CREAT | libc::O_EXCL;
    flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0 && flags & only_new != only_new
}

fn open_follows(flags: i32) -> bool {
    let only_new = libc::O_CREAT | libc::O_EXCL;
    flags & libc::O_NOFOLLOW == 0 && flags & only_new != only_new
}

fn locate(call: &Call, name: Name, follows: bool) -> Result<Target> {
    let (folder, address) = match name {
        Name::Descriptor(index) => return call.look(call.int(index)).map(Target::Existing),
        Name::Path(index) => (libc::AT_FDCWD, call.arguments[index]),
        Name::Below(index) => (call.int(index), call.arguments[index + 1]),
    };
    // `futimens` passes no path.
    let path = if address == 0 {
        Vec::new()
    } else {
        call.read_path(address)?
    };
    resolve(call, folder, &path, follows)
}

fn may_alter(rules: &GuardRules, call: &Call, name: Name, subject: &Subject) -> bool {
    let Some(status) = subject.status else {
        return true;
    };
    let path = &subject.path;
    if is_below(path, &rules.writable) {
        return true;
    }
    // A pipe, a socket, or a file that is in no folder.
    let is_nameless = !path.is_absolute() || status.st_nlink == 0;
    // `mesg` changes the mode of the terminal that it has open.
    let is_own_terminal = path.starts_with("/dev/pts")
        && matches!(name, Name::Descriptor(index)
            if call.take(call.int(index)).is_ok_and(rustix::termios::isatty));
    let touches_null = call.number == libc::SYS_utimensat && path == Path::new("/dev/null");
    is_nameless || is_own_terminal || touches_null
}
