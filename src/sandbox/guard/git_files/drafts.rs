//! A program that opens one of git's files for writing gets a file in memory. The kernel does not tell
//! of a `close`, so that is judged at the first trapped call after it, or when the command ends.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, Access};
use rustix::io::Errno;

use super::gate::{Gate, Named, Stop};
use super::state::Draft;
use crate::sandbox::git_control::read_control;
use crate::sandbox::guard::call::Call;
use crate::sandbox::guard::resolve::{link_to, path_of};
use crate::sandbox::guard::rules::{Files, GuardRules};
use crate::sandbox::refusals::Refusal;
use crate::sandbox::want::Want;
use crate::sys::{has_writer, memory_file};

const MAX_DRAFTS: usize = 64;
/// git reads a worktree's `commondir` back at once, and always writes this.
const USUAL_COMMON_FOLDER: &[u8] = b"../..\n";

impl Gate<'_> {
    /// Returns the descriptor that the caller has got.
    pub(super) fn open_draft(&mut self, file: Named<'_>, flags: i32) -> Result<i64, Stop> {
        let (path, has) = (file.path, |flag| flags & flag == flag);
        match file.kind {
            None if !has(libc::O_CREAT) => return Err(Errno::NOENT.into()),
            Some(_) if has(libc::O_CREAT | libc::O_EXCL) => return Err(Errno::EXIST.into()),
            Some(_) => fs::access(file.link()?, Access::WRITE_OK)?,
            None => {}
        }
        if self.files.git.drafts.len() >= MAX_DRAFTS {
            return Err(self.refuse(path, &format!("{MAX_DRAFTS} such files are open already")));
        }
        let place = self.place(path)?;
        let old = if has(libc::O_TRUNC) {
            Vec::new()
        } else {
            place.content()?
        };
        if file.kind.is_none() {
            self.write(path, &place, b"")?;
            let list = path.ancestors().nth(2);
            if path.ends_with("commondir") && list.is_some_and(|it| it.ends_with("worktrees")) {
                self.replace(path, USUAL_COMMON_FOLDER, true)?;
            }
        }
        // Only a file that was opened by a path counts as open for writing.
        let memory = OwnedFd::from(memory_file(&old)?);
        let mut options = File::options();
        let content = options.read(true).open(link_to(&memory))?;
        let given = options
            .write(true)
            .append(has(libc::O_APPEND))
            .open(link_to(&memory))?;
        let place = place.look()?.into();
        let number = self.call.give(given.as_fd(), flags)?;
        self.files.git.drafts.push(Draft {
            place,
            content,
            is_new: file.kind.is_none(),
            call: self.call.clone(),
        });
        Ok(number)
    }

    fn land(&mut self, draft: &Draft) -> Result<(), Stop> {
        if fs::fstat(&draft.place)?.st_nlink == 0 {
            return Ok(());
        }
        let on_disk = path_of(&draft.place)?;
        let path = self.files.protection.named(&on_disk).unwrap_or(on_disk);
        let content = self.inspect(&path, |_| content_of(draft))?;
        match self.role(&path) {
            Some(_) => self.replace(&path, &content, draft.is_new),
            None if self.watches(&path) => self.write(&path, &self.place(&path)?, &content),
            None => Err(self.refuse(&path, "it was moved while it was being written")),
        }
    }
}

fn content_of(draft: &Draft) -> io::Result<Vec<u8>> {
    read_control(Path::new(&link_to(&OwnedFd::from(
        draft.content.try_clone()?,
    ))))
}

/// Writes each draft that has been closed. One that needs an answer is kept, and its question returned.
pub(in crate::sandbox::guard) fn land_closed(
    rules: &GuardRules,
    files: &mut Files,
    call: &Call,
) -> Option<Want> {
    let is_closed = |draft: &Draft| has_writer(&draft.content) == Some(false);
    while let Some(at) = files.git.drafts.iter().position(is_closed) {
        let draft = files.git.drafts.remove(at);
        match (Gate { rules, files, call }).land(&draft) {
            Err(Stop::Ask(want)) if rules.questions.is_undecided(&want) => {
                files.git.drafts.insert(at, draft);
                return Some(want);
            }
            outcome => report(rules, outcome),
        }
    }
    None
}

/// When a command has ended, nobody is left to wait for an answer.
pub(in crate::sandbox::guard) fn land_last(rules: &GuardRules, files: &mut Files) {
    for draft in std::mem::take(&mut files.git.drafts) {
        let is_open = has_writer(&draft.content) == Some(true);
        let outcome = Gate {
            rules,
            files,
            call: &draft.call,
        }
        .land(&draft);
        match is_open {
            true => files.git.drafts.push(draft),
            false => report(rules, outcome),
        }
    }
}

/// The program has been told that its write worked, so only the note can say otherwise.
fn report(rules: &GuardRules, outcome: Result<(), Stop>) {
    match outcome {
        Ok(()) | Err(Stop::Fail(Errno::ACCESS)) => {}
        Err(Stop::Ask(want)) => {
            let why = "the write seemed to work, but had no yes, and so was left out";
            rules.refusals.add(want.refusal(why));
        }
        Err(Stop::Fail(errno)) => rules.refusals.add(Refusal::GitConfig {
            what: format!("a write of git's configuration, which seemed to work ({errno})"),
            way: "correct that, and write the file again".into(),
        }),
    }
}
