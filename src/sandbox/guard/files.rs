//! Keeps changes away from protected paths and, where no mount does so, from what is not writable.
//!
//! The keeper only looks, and the kernel then reads the path again. So a program that changes the
//! path or a link at that moment can get past this check, though not past Landlock or a mount.

use std::path::Path;
use std::sync::Arc;

use rustix::fs;
use rustix::io::{Errno, Result};

use super::call::{Call, LOOK_AGAIN, PROCEED, Reply};
use super::checker::Checker;
use super::file_arguments::{makes_only_new, open_changes_content, open_follows, rename_flags};
use super::file_calls::{Effect, FTRUNCATE, FileCall, Flags, Name, WRITING, mode_argument};
use super::git_files::calls::Outcome;
use super::git_files::drafts::land_closed;
use super::git_files::gate::Stop;
use super::operations::{operation, record_pair};
use super::program::{adds_worktree, is_git};
use super::protected::Act;
use super::recording::{Recording, is_touch_of_large_file};
use super::rules::GuardRules;
use super::subject::Subject;
use crate::paths::is_below;
use crate::sandbox::refusals::Refusal;
use crate::sandbox::want::Want;
use crate::undo::{Met, Operation, Unsaved};

/// The owner's rights to list a folder and to enter it.
const LIST_AND_ENTER: u32 = 0o500;
/// A call fails if its file is moved this often while it is being checked.
const MAX_LOOKS: usize = 16;

pub(super) fn check(
    rules: &Arc<GuardRules>,
    call: &Call,
    shape: &'static FileCall,
) -> Result<Reply> {
    (0..MAX_LOOKS)
        .map(|_| check_once(rules, call, shape))
        .find(|outcome| !matches!(outcome, Err(LOOK_AGAIN)))
        .unwrap_or(Err(Errno::BUSY))
}

fn check_once(rules: &Arc<GuardRules>, call: &Call, shape: &'static FileCall) -> Result<Reply> {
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
    files.order.begin(call.thread)?;
    let recording = files.recording.clone();
    recording
        .iter()
        .for_each(|it| it.journal.note_call(call.thread));
    let held = |recording: &Arc<Recording>, met| held(rules, shape, recording, met);
    if let Some(want) = land_closed(rules, &mut files, call) {
        // This call only waits. It is not what the person is asked about.
        return Ok(after_answer(rules, shape, want, false));
    }
    let by_gate = |outcome: Outcome| match outcome {
        Ok(done) => done.map(|value| Ok(Reply::Done(value))),
        Err(Stop::Fail(errno)) => Some(Err(errno)),
        Err(Stop::Ask(want)) => Some(Ok(after_answer(rules, shape, want, true))),
    };
    if matches!(effect, Effect::Remove | Effect::Rename) {
        files.neighbours.forget();
    }
    let mut checker = Checker::new(rules, call, &mut files, check_again);
    let name = shape.names[0];
    // The mounts judge a new time. But undo knows a file by its time.
    let is_only_for_undo = effect == Effect::Label && rules.has_namespace;
    let first = match makes_only_new(effect, open_flags) {
        true => checker.find_new(name),
        false => checker.find(name, follows),
    };
    let first = match first {
        // It is nested too deep to have a path, and so cannot be judged. `rm -r` must still work there.
        Err(Errno::NAMETOOLONG) if effect == Effect::Remove => return Ok(Reply::Proceed),
        Err(errno) if errno != LOOK_AGAIN && is_only_for_undo => return Ok(Reply::Proceed),
        first => first?,
    };
    if let Some(&second) = shape.names.get(1) {
        let second = checker.find(second, false)?;
        checker.order().await_earlier(effect, &[&first, &second])?;
        let pair = (first.named(), second.named());
        let judged = match checker.gate().takes_over(pair.0, pair.1) {
            true => checker.protect(Act::MoveAway, &first),
            false => checker.check_pair(effect, &first, &second),
        };
        if let Some(reply) = checker.divert(shape, judged, None, Some(&first), &second)? {
            return Ok(reply);
        }
        if let Some(reply) = by_gate(checker.gate().pair(effect, pair, rename_flags(call))) {
            return reply;
        }
        let covering = recording.filter(|it| it.covers(&first.path) || it.covers(&second.path));
        if let Some(recording) = &covering {
            let met = record_pair(recording, call, effect, &first, &second);
            if let Some(reply) = held(recording, met)? {
                return Ok(reply);
            }
            checker.order().allow(call, effect, first, Some(second));
        }
        return Ok(Reply::Proceed);
    }
    checker.order().await_earlier(effect, &[&first])?;
    if is_only_for_undo {
        if let Some(recording) = recording.filter(|it| it.covers(&first.path))
            && let Some(operation) = operation(call, effect, Act::Alter, None, &first)
        {
            if let Some(reply) = held(&recording, recording.record(call, operation, None))? {
                return Ok(reply);
            }
            checker.order().allow(call, effect, first, None);
        }
        return Ok(Reply::Proceed);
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
    if effect == Effect::MakeFolder && adds_worktree(rules, call) && meets_wall(rules, call, &first)
    {
        // Its branch would be in the way when the command is sent again with `write_paths`.
        rules.desk.stop_git();
    }
    let judged = checker.protect(act, &first);
    if let Some(reply) = checker.divert(shape, judged, open_flags, None, &first)? {
        return Ok(reply);
    }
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
    let recording = recording.filter(|it| it.covers(&first.path));
    let record = |operation: Option<Operation<'_>>| match recording.as_ref().zip(operation) {
        Some((it, operation)) => held(it, it.record(call, operation, Some(&first))),
        None => Ok(None),
    };
    let operation = operation(call, effect, act, open_flags, &first);
    // The kernel would say the same, unless another command puts a file there first.
    if recording.is_some() && operation.is_none() && first.kind().is_none() {
        return Err(Errno::NOENT);
    }
    let is_recorded = recording.is_some() && operation.is_some();
    if is_recorded && is_touch_of_large_file(call, open_flags, first.status) {
        return Err(Errno::ACCESS);
    }
    if let Some(reply) = record(operation)? {
        return Ok(reply);
    }
    if changes_in_place && checker.has_names_outside(&first)? {
        // The file is replaced by a copy, even for a new mode.
        let reply = record(operation.and(Some(Operation::Write(&first.path))))?;
        return reply.map_or_else(|| checker.separate(&first, name, effect, mode), Ok);
    }
    if is_recorded || (recording.is_some() && effect != Effect::Label) {
        checker.order().allow(call, effect, first, None);
    }
    Ok(Reply::Proceed)
}

/// What becomes of a call that the journal has `met`. None if it may go on.
fn held(
    rules: &Arc<GuardRules>,
    shape: &'static FileCall,
    recording: &Arc<Recording>,
    met: std::result::Result<Met, Unsaved>,
) -> Result<Option<Reply>> {
    let file = match met {
        Ok(Met::AsExpected) => return Ok(None),
        Ok(Met::NoFile) => return Err(LOOK_AGAIN),
        Ok(Met::Claimed) => {
            rules.refusals.add(Refusal::Other {
                what: "a change to a file that another command was still saving for undo".into(),
                way: "run it again when that command has ended".into(),
            });
            return Err(Errno::BUSY);
        }
        Err(file) => file,
    };
    let (rules, recording) = (Arc::clone(rules), Arc::clone(recording));
    // Much can change while the person thinks, so all is checked again.
    Ok(Some(Reply::Later(Box::new(move |call| {
        match recording.ask(file) {
            true => check_again(&rules, call, shape),
            false => Err(Errno::ACCESS),
        }
    }))))
}

/// For a call that has been held, on its own thread.
fn check_again(rules: &Arc<GuardRules>, call: &Call, shape: &'static FileCall) -> Result<i64> {
    call.still_waits()?;
    match check(rules, call, shape)? {
        Reply::Proceed => Err(PROCEED),
        Reply::Done(value) => Ok(value),
        Reply::Later(work) => work(call),
    }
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
        check_again(&rules, call, shape)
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

/// Whether the walls will keep the command from making `subject`.
fn meets_wall(rules: &GuardRules, call: &Call, subject: &Subject) -> bool {
    let is_read_only = |folder| {
        fs::fstatvfs(folder).is_ok_and(|it| it.f_flag.contains(fs::StatVfsMountFlags::RDONLY))
    };
    subject.kind().is_none()
        && !rules.restrictions().protects(&subject.path)
        && (!is_below(&subject.path, &rules.writable)
            || subject.folder(call).is_some_and(is_read_only))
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
