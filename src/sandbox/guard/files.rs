//! Keeps changes away from protected paths and, where no mount does so, from what is not writable.
//!
//! The keeper only looks, and the kernel then reads the path again. So a program that changes the
//! path or a link at that moment can get past this check, though not past Landlock or a mount.

use std::sync::Arc;

use rustix::fs;
use rustix::io::{Errno, Result};

use super::call::{Call, LOOK_AGAIN, PROCEED, Reply};
use super::checker::Checker;
use super::file_arguments::{makes_only_new, open_changes_content, open_follows, rename_flags};
use super::file_calls::{Effect, FTRUNCATE, FileCall, Flags, WRITING, mode_argument};
use super::git_files::calls::Outcome;
use super::git_files::drafts::land_closed;
use super::git_files::gate::Stop;
use super::operations::{operation, record_pair};
use super::program::{adds_worktree, is_git};
use super::protected::Act;
use super::recording::{Recorded, Recording, is_touch_of_large_file};
use super::rules::GuardRules;
use super::subject::Subject;
use super::writable::{may_alter, meets_wall};
use crate::sandbox::refusals::Refusal;
use crate::sandbox::want::Want;
use crate::undo::{Operation, is_closed};

/// A call fails if its file is moved this often while it is being checked.
const MAX_LOOKS: usize = 16;

/// One look at a call. Its steps return a reply if they have settled the call.
struct Look<'a> {
    rules: &'a Arc<GuardRules>,
    call: &'a Call,
    shape: &'static FileCall,
    checker: Checker<'a>,
    recording: Option<Arc<Recording>>,
}

pub(super) fn check(
    rules: &Arc<GuardRules>,
    call: &Call,
    shape: &'static FileCall,
) -> Result<Reply> {
    (0..MAX_LOOKS)
        .map(|look| check_once(rules, call, shape, look == 0))
        .find(|outcome| !matches!(outcome, Err(LOOK_AGAIN)))
        .unwrap_or(Err(Errno::BUSY))
}

fn check_once(
    rules: &Arc<GuardRules>,
    call: &Call,
    shape: &'static FileCall,
    is_first: bool,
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
    files.order.begin(call.thread)?;
    let recording = files.recording.clone();
    recording
        .iter()
        .for_each(|it| it.journal.note_call(call.thread));
    if let Some(want) = land_closed(rules, &mut files, call) {
        // This call only waits. It is not what the person is asked about.
        return Ok(after_answer(rules, shape, want, false));
    }
    if !is_first || matches!(effect, Effect::Remove | Effect::Rename) {
        files.neighbours.forget();
    }
    let mut checker = Checker::new(rules, call, &mut files, check_again);
    let first = match makes_only_new(effect, open_flags) {
        true => checker.find_new(shape.names[0]),
        false => checker.find(shape.names[0], follows),
    };
    let mut look = Look {
        rules,
        call,
        shape,
        checker,
        recording,
    };
    // The mounts judge a new time. But undo knows a file by its time.
    let is_only_for_undo = effect == Effect::Label && rules.has_namespace;
    let first = match first {
        // It is nested too deep to have a path, and so cannot be judged. `rm -r` must still work there.
        Err(Errno::NAMETOOLONG) if effect == Effect::Remove || is_only_for_undo => {
            return Ok(Reply::Proceed);
        }
        first => first?,
    };
    if let Some(&second) = shape.names.get(1) {
        let second = look.checker.find(second, false)?;
        return look.at_pair(first, second);
    }
    look.checker.order().await_earlier(effect, &[&first])?;
    let mode = mode_argument(call.number).map(|index| call.arguments[index] as u32);
    let act = match effect {
        Effect::MakeFolder => Act::MakeFolder,
        Effect::MakeSymlink => Act::MakeSymlink,
        Effect::Remove => Act::Remove,
        _ if mode.is_some_and(is_closed) => Act::Close,
        Effect::Alter | Effect::Label => Act::Alter,
        Effect::Open | Effect::Plant | Effect::Rename | Effect::Link => Act::Write,
    };
    if !is_only_for_undo && let Some(reply) = look.judge(&first, act, open_flags)? {
        return Ok(reply);
    }
    look.prepare(first, act, open_flags, mode)
}

impl Look<'_> {
    /// A rename, or a new hard link.
    fn at_pair(mut self, first: Subject, second: Subject) -> Result<Reply> {
        let (call, effect, checker) = (self.call, self.shape.effect, &mut self.checker);
        checker.order().await_earlier(effect, &[&first, &second])?;
        let pair = (first.named(), second.named());
        let judged = match checker.gate().takes_over(pair.0, pair.1) {
            true => checker.protect(Act::MoveAway, &first),
            false => checker.check_pair(effect, &first, &second),
        };
        if let Some(reply) = checker.divert(self.shape, judged, None, Some(&first), &second)? {
            return Ok(reply);
        }
        let outcome = checker.gate().pair(effect, pair, rename_flags(call));
        if let Some(reply) = self.by_gate(outcome)? {
            return Ok(reply);
        }
        (self.recording).take_if(|it| !it.covers(&first.path) && !it.covers(&second.path));
        if let Some(reply) = self.record(|it| record_pair(it, call, effect, &first, &second))? {
            return Ok(reply);
        }
        if self.recording.is_some() {
            (self.checker.order()).allow(call, effect, first, Some(second));
        }
        Ok(Reply::Proceed)
    }

    /// By the rules for git's files, for protected paths and for what is writable.
    fn judge(
        &mut self,
        subject: &Subject,
        act: Act<'_>,
        open_flags: Option<i32>,
    ) -> Result<Option<Reply>> {
        let (rules, call, effect) = (self.rules, self.call, self.shape.effect);
        let is_by_git = &|| is_git(rules, call);
        let outcome = (self.checker.gate()).before_rules(effect, subject.named(), is_by_git);
        if let reply @ Some(_) = self.by_gate(outcome)? {
            return Ok(reply);
        }
        if effect == Effect::MakeFolder
            && adds_worktree(rules, call)
            && meets_wall(rules, call, subject)
        {
            // Its branch would be in the way when the command is sent again with `write_paths`.
            rules.desk.stop_git();
        }
        let judged = self.checker.protect(act, subject);
        if let reply @ Some(_) =
            (self.checker).divert(self.shape, judged, open_flags, None, subject)?
        {
            return Ok(reply);
        }
        let outcome = (self.checker.gate()).after_rules(effect, subject.named(), open_flags);
        if let reply @ Some(_) = self.by_gate(outcome)? {
            return Ok(reply);
        }
        // Before its third version, Landlock takes this for reading.
        let truncates = open_flags
            .is_some_and(|flags| flags & (libc::O_ACCMODE | libc::O_TRUNC) == libc::O_TRUNC);
        let escapes_landlock = truncates || matches!(effect, Effect::Alter | Effect::Label);
        match escapes_landlock && !rules.has_namespace && !may_alter(rules, call, subject) {
            true => Err(self.checker.refuse(Refusal::Write(subject.seen.clone()))),
            false => Ok(None),
        }
    }

    /// For a call that is allowed: saves what it would destroy, and keeps it from the file's names outside.
    fn prepare(
        mut self,
        subject: Subject,
        act: Act<'_>,
        open_flags: Option<i32>,
        mode: Option<u32>,
    ) -> Result<Reply> {
        let (call, effect) = (self.call, self.shape.effect);
        self.recording.take_if(|it| !it.covers(&subject.path));
        let is_covered = self.recording.is_some();
        let operation = operation(call, effect, act, open_flags, &subject).filter(|_| is_covered);
        match operation {
            // The kernel would say the same, unless another command changed the path first. The call
            // would then succeed unrecorded.
            None if is_covered && subject.kind().is_none() => return Err(Errno::NOENT),
            None if is_covered && makes_only_new(effect, open_flags) => return Err(Errno::EXIST),
            None => {}
            Some(_) if is_touch_of_large_file(call, open_flags, subject.status) => {
                return Err(Errno::ACCESS);
            }
            Some(operation) => {
                if let Some(reply) = self.record(|it| it.record(call, operation, &[&subject]))? {
                    return Ok(reply);
                }
            }
        }
        let changes_in_place = match effect {
            Effect::Open => open_flags.is_none_or(open_changes_content),
            effect => effect == Effect::Alter,
        };
        if changes_in_place && self.checker.has_names_outside(&subject)? {
            // The file is replaced by a copy, even for a new mode.
            let write = Operation::Write(&subject.path);
            if operation.is_some()
                && let Some(reply) = self.record(|it| it.record(call, write, &[&subject]))?
            {
                return Ok(reply);
            }
            return self.checker.separate(&subject, effect, mode);
        }
        if operation.is_some() || (is_covered && effect != Effect::Label) {
            self.checker.order().allow(call, effect, subject, None);
        }
        Ok(Reply::Proceed)
    }

    fn by_gate(&self, outcome: Outcome) -> Result<Option<Reply>> {
        match outcome {
            Ok(done) => Ok(done.map(Reply::Done)),
            Err(Stop::Fail(errno)) => Err(errno),
            Err(Stop::Ask(want)) => Ok(Some(after_answer(self.rules, self.shape, want, true))),
        }
    }

    fn record(&self, tell: impl FnOnce(&Recording) -> Result<Recorded>) -> Result<Option<Reply>> {
        let Some(recording) = &self.recording else {
            return Ok(None);
        };
        let Err(file) = tell(recording)? else {
            return Ok(None);
        };
        let (rules, recording, shape) = (Arc::clone(self.rules), Arc::clone(recording), self.shape);
        // Much can change while the person thinks, so all is checked again.
        Ok(Some(Reply::Later(Box::new(move |call| {
            match recording.ask(file) {
                true => check_again(&rules, call, shape),
                false => Err(Errno::ACCESS),
            }
        }))))
    }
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
