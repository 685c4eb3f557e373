//! Takes finished drafts to the disk: at once if the content is the person's, and else after their yes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::{Errno, Result};
use rustix::thread::{capabilities, set_capabilities};

use super::checkout::Checkout;
use super::desk::{Desk, Draft, Removal, has_ended};
use super::disk::Spot;
use super::versions::is_plain;
use crate::git;
use crate::sandbox::file_edits::{Entry, FileEdit, FileEdits, Setback};
use crate::sandbox::git_control::plain_target;
use crate::sandbox::guard::call::Call;
use crate::sandbox::guard::rules::GuardRules;
use crate::sandbox::mounts::Mount;
use crate::sandbox::refusals::Refusal;
use crate::sandbox::want::Want;
use crate::undo::Operation;

/// How long the keeper's loop waits for a thread whose question it has just withdrawn, and between looks.
const PATIENCE: (Duration, Duration) = (Duration::from_millis(500), Duration::from_millis(2));
const ENDED: &str = "the command ended before the person had answered";

/// Its methods are for whoever has the desk's turn.
pub(in crate::sandbox::guard) struct Settler<'a> {
    pub(super) rules: &'a GuardRules,
    desk: &'a Desk,
    /// The call that is held meanwhile.
    call: Option<&'a Call>,
}

/// A change to one path.
#[derive(PartialEq)]
pub(super) struct Update {
    pub(super) path: PathBuf,
    pub(super) from: Entry,
    pub(super) to: Entry,
    /// What a new symlink leads to that an agent may have written.
    pub(super) behind: Vec<(PathBuf, Entry)>,
    /// Only one end of a move may be otherwise.
    pub(super) is_protected: bool,
}

/// A draft, frozen: the command can no longer change these bytes.
struct Step {
    draft: Draft,
    spot: Spot,
    update: Update,
}

impl Step {
    fn can_wait(&self) -> bool {
        self.update.to == Entry::Absent
            && self.draft.removal == Removal::ByPatch
            && self.draft.git.is_some_and(|git| !has_ended(git))
    }
}

impl<'a> Settler<'a> {
    pub(super) fn new(rules: &'a GuardRules, call: Option<&'a Call>) -> Self {
        let desk = &rules.desk;
        Self { rules, desk, call }
    }

    pub(super) fn on_disk(&self, path: &Path) -> PathBuf {
        self.rules.files().protection.on_disk(path)
    }

    pub(super) fn spot(&self, path: &Path) -> io::Result<Spot> {
        Spot::at(&self.on_disk(path))
    }

    /// Settles all that is due, and the draft of `own`. An error if the held call has to fail.
    pub(super) fn settle(&self, own: Option<&Path>) -> Result<()> {
        let caller = self.call.map(|call| call.thread);
        let (due, mut asked, mut failed) = (self.desk.due(caller, own), Vec::new(), Vec::new());
        let mut put_off = Vec::new();
        for draft in &due {
            let outcome = self.freeze(draft).and_then(|step| match step {
                Some(step) if self.needs_no_yes(&step) => self.apply(&step),
                Some(step) if step.can_wait() && Some(&*draft.path) != own => {
                    put_off.push(Draft {
                        removal: Removal::PutOff,
                        ..step.draft
                    });
                    Ok(())
                }
                step => {
                    asked.extend(step);
                    Ok(())
                }
            });
            failed.extend(outcome.err().map(|cause| self.failure(draft, &cause)));
        }
        let is_allowed = asked.first().is_none_or(|first| {
            let edits = asked.iter().flat_map(|it| self.shown(&it.update)).collect();
            self.ask(
                &first.draft.path,
                edits,
                asked.iter().any(|it| it.draft.git.is_some()),
            )
        });
        for step in &asked {
            match is_allowed.then(|| self.apply(step)) {
                Some(Ok(())) => {}
                Some(Err(cause)) => failed.push(self.failure(&step.draft, &cause)),
                None => failed.push(step.draft.clone()),
            }
        }
        let mut outcome = Ok(());
        for draft in failed.iter().rev() {
            self.discard(draft);
            let is_own = Some(&*draft.path) == own;
            if draft.git.is_some() {
                self.desk.stop_git();
            } else if !is_own {
                self.desk.state().setback.get_or_insert(Setback::WriteLost);
            }
            if is_own || (draft.git.is_some() && draft.git == caller) {
                outcome = Err(Errno::ACCESS);
            }
        }
        due.iter().for_each(|draft| self.desk.forget(&draft.path));
        put_off.into_iter().for_each(|draft| self.desk.put(draft));
        outcome
    }

    fn failure(&self, draft: &Draft, cause: &io::Error) -> Draft {
        self.complain(&draft.path, cause);
        draft.clone()
    }

    pub(super) fn complain(&self, path: &Path, cause: &io::Error) {
        let (path, way) = (path.display(), String::new());
        let what = format!("a change to {path}, which is protected (PROTECTED_PATHS; {cause})");
        self.rules.refusals.add(Refusal::Other { what, way });
    }

    /// None if the command has changed nothing.
    fn freeze(&self, draft: &Draft) -> io::Result<Option<Step>> {
        let to = draft.wanted.read()?;
        if to == draft.before {
            return Ok(None);
        }
        if to != Entry::Absent
            && draft.path.ends_with(".git")
            && !self.leads_to_same(&draft.path, &to)
        {
            return Err(io::Error::other("no answer lets it lead elsewhere"));
        }
        let spot = self.spot(&draft.path)?;
        let (from, draft) = (found(draft, &spot)?, draft.clone());
        let behind = self.behind(&draft.path, &to)?;
        Ok((from != to).then_some(Step {
            update: Update {
                path: draft.path.clone(),
                from,
                to,
                behind,
                is_protected: true,
            },
            draft,
            spot,
        }))
    }

    /// Whether the `.git` file at `path` would lead to the git folder that it leads to now.
    fn leads_to_same(&self, path: &Path, to: &Entry) -> bool {
        let on_disk = self.on_disk(path);
        let now = on_disk.parent().and_then(git::own_git_folder);
        matches!(to, Entry::File { .. })
            && now.is_some()
            && plain_target(&on_disk, to.bytes()) == now
    }

    pub(super) fn behind(&self, path: &Path, to: &Entry) -> io::Result<Vec<(PathBuf, Entry)>> {
        let Entry::Symlink(text) = to else {
            return Ok(Vec::new());
        };
        (Checkout::new(self.rules, path).ok_or(Errno::ACCESS)?).behind(path, text)
    }

    fn needs_no_yes(&self, step: &Step) -> bool {
        let Update {
            path,
            from,
            to,
            behind,
            ..
        } = &step.update;
        match step.draft.git {
            Some(_) if path.ends_with(".git") && self.leads_to_same(path, to) => true,
            Some(_) => {
                behind.is_empty()
                    && Checkout::new(self.rules, path)
                        .is_some_and(|it| it.git_may_bring(&step.draft, from, to))
            }
            None => self.is_template_hook(step),
        }
    }

    fn is_template_hook(&self, step: &Step) -> bool {
        let (Entry::Absent, Entry::File { bytes, mode }) = (&step.update.from, &step.update.to)
        else {
            return false;
        };
        let (files, rules) = (self.rules.files(), self.rules.restrictions());
        is_plain(*mode)
            && (files.protection).is_template_content(
                &rules,
                &files.git.write,
                &step.draft.path,
                bytes,
            )
    }

    /// From the top of the project, if it lies there.
    pub(super) fn name<'p>(&self, path: &'p Path) -> &'p Path {
        let name = (self.desk.project.as_ref()).and_then(|it| path.strip_prefix(it).ok());
        name.unwrap_or(path)
    }

    pub(super) fn shown(&self, update: &Update) -> Vec<FileEdit> {
        let own = FileEdit::new(self.name(&update.path), &update.from, &update.to);
        let behind = (update.behind.iter()).map(|(name, entry)| FileEdit::linked(name, entry));
        [own].into_iter().chain(behind).collect()
    }

    /// If `files` cannot be shown, the note names `path`.
    pub(super) fn ask(&self, path: &Path, files: Vec<FileEdit>, is_checkout: bool) -> bool {
        let edits = FileEdits { files, is_checkout };
        if let Some(obstacle) = edits.obstacle() {
            self.complain(path, &io::Error::other(obstacle));
            return false;
        }
        let (want, declined) = (Want::Edit(edits), self.desk.state().declined.clone());
        let Err(why) = declined.map_or_else(|| self.desk.questions.ask(&want, || false), Err)
        else {
            return true;
        };
        self.rules.refusals.add(want.refusal(&why));
        self.desk.state().declined = Some(why);
        false
    }

    fn apply(&self, step: &Step) -> io::Result<()> {
        let (
            Step {
                draft,
                spot,
                update,
            },
            path,
        ) = (step, &step.update.path);
        if found(draft, spot)? != update.from || self.behind(path, &update.to)? != update.behind {
            return Err(io::Error::other("something else has changed it meanwhile"));
        }
        self.write(update, spot)?;
        let is_dismantled = path.ends_with(".git")
            && update.to == Entry::Absent
            && draft.removal != Removal::Outdated;
        if let Some(tree) = path.parent().filter(|_| is_dismantled) {
            self.rules.files().protection.dismantle(tree);
        }
        Ok(())
    }

    /// A new folder has to be there already.
    pub(super) fn write(&self, update: &Update, spot: &Spot) -> io::Result<()> {
        let Update { path, from, to, .. } = update;
        let is_there = spot.look().is_ok();
        if update.is_protected {
            Checkout::new(self.rules, path).and_then(|it| it.had(path)?.note(from, to));
        }
        match to {
            Entry::Absent => {
                let remove = || spot.remove(*from == Entry::Folder);
                return self.journaled(Operation::Remove(path), remove);
            }
            Entry::Symlink(text) => {
                if is_there {
                    self.journaled(Operation::Remove(path), || spot.remove(false))?;
                }
                self.journaled(Operation::Make(path), || spot.make_symlink(text))?;
                // What it leads to is protected from now on.
                self.rules.files().protection.forget_survey();
                return Ok(());
            }
            Entry::Folder => {}
            Entry::File { bytes, mode } if matches!(from, Entry::Symlink(_)) => {
                self.journaled(Operation::Remove(path), || spot.remove(false))?;
                self.journaled(Operation::Make(path), || spot.create(bytes, *mode))?;
            }
            Entry::File { bytes, mode } if is_there => {
                let replace =
                    || spot.replace(bytes, *mode, update.is_protected && self.gets_mount(path));
                self.journaled(Operation::Write(path), replace)?;
            }
            Entry::File { bytes, mode } => {
                self.journaled(Operation::Make(path), || spot.create(bytes, *mode))?;
            }
        }
        if update.is_protected {
            self.mount(path);
        }
        Ok(())
    }

    fn gets_mount(&self, path: &Path) -> bool {
        path.parent() == self.desk.project.as_deref()
            || (self.rules.restrictions().protected.iter()).any(|it| it == path)
    }

    /// Gives what the keeper has made its read-only mount. After a failure only the guard protects it
    /// until the next command, as it does a file that the person has just made.
    pub(super) fn mount(&self, path: &Path) {
        let namespace = (self.desk.namespace.as_ref()).filter(|_| self.gets_mount(path));
        let Some((namespace, usual)) = namespace.zip(capabilities(None).ok()) else {
            return;
        };
        // The guard's threads have put aside what a keeper that runs as root needs for this.
        let mut all = usual;
        all.effective = all.permitted;
        if set_capabilities(None, all).is_ok() {
            let _ = namespace.add(&[(path.into(), Mount::ReadOnly(path.into()))].into());
            let _ = set_capabilities(None, usual);
        }
    }

    pub(super) fn journaled(
        &self,
        operation: Operation<'_>,
        work: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let recording = self.rules.files().recording.clone();
        match recording {
            Some(recording) => recording.carry_out(operation, work),
            None => work(),
        }
    }

    /// Drops a draft, and its placeholder.
    pub(super) fn discard(&self, draft: &Draft) {
        if draft.has_placeholder
            && let Ok(spot) = self.spot(&draft.path)
            && let Ok(entry) = spot.read()
            && entry.is_blank()
        {
            let remove = || spot.remove(entry == Entry::Folder);
            let _ = self.journaled(Operation::Remove(&draft.path), remove);
        }
        self.desk.forget(&draft.path);
    }
}

/// What is at a draft's path, if that is not its placeholder.
fn found(draft: &Draft, spot: &Spot) -> io::Result<Entry> {
    let entry = spot.read()?;
    let is_placeholder = draft.has_placeholder && entry.is_blank();
    Ok(if is_placeholder { Entry::Absent } else { entry })
}

/// For a call that has nothing to do with the drafts. It blocks.
pub(in crate::sandbox::guard) fn before_call(rules: &GuardRules, call: &Call) -> Result<()> {
    let _turn = rules.desk.take_turn();
    Settler::new(rules, Some(call)).settle(None)
}

/// True while drafts of a job that has exited are being settled. The questions' bell rings after that.
pub(in crate::sandbox::guard) fn after_exit(rules: &Arc<GuardRules>) -> bool {
    let desk = &rules.desk;
    if desk.state().is_finishing {
        return true;
    }
    if !desk.has_due(None) {
        return false;
    }
    desk.state().is_finishing = true;
    let rules = Arc::clone(rules);
    let finish = move || {
        let turn = rules.desk.take_turn();
        let _ = Settler::new(&rules, None).settle(None);
        drop(turn);
        rules.desk.state().is_finishing = false;
        rules.desk.questions.ring();
    };
    let has_started = std::thread::Builder::new().spawn(finish).is_ok();
    if !has_started {
        desk.state().is_finishing = false;
    }
    has_started
}

/// Drops the drafts that a command has finished too late, and with `is_last` also those that are open.
/// Its questions have to be withdrawn first.
pub(in crate::sandbox::guard) fn end_command(rules: &GuardRules, is_last: bool) -> Option<Setback> {
    let (desk, until) = (&rules.desk, Instant::now() + PATIENCE.0);
    while !desk.state().drafts.is_empty() && Instant::now() < until {
        desk.state().declined = Some(ENDED.into());
        let Ok(_turn) = desk.turn.try_lock() else {
            std::thread::sleep(PATIENCE.1);
            continue;
        };
        let (settler, all) = (Settler::new(rules, None), desk.state().drafts.clone());
        let late = if is_last { all } else { desk.due(None, None) };
        for draft in late.iter().rev() {
            if draft.wanted.read().ok().as_ref() != Some(&draft.before) {
                settler.failure(draft, &io::Error::other(ENDED));
                desk.state().setback.get_or_insert(Setback::WriteLost);
            }
            settler.discard(draft);
        }
        break;
    }
    let mut state = desk.state();
    state.declined = None;
    state.setback.take()
}
