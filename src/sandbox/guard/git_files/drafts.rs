//! A program that opens one of git's files for writing gets a file in memory. That is judged when the
//! program closes the descriptor that it was given, and again at the first trapped call after its last
//! copy of that is closed, or when the command ends.
//!
//! That is how `cp` and `tar` write a configuration or an index. A write that needs a yes when the command
//! has ended is left out, and the note says so.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, Access, Mode};
use rustix::io::Errno;

use super::gate::{Gate, Named, Stop};
use super::state::Draft;
use crate::paths::{is_below, real};
use crate::sandbox::git_reading::read_up_to;
use crate::sandbox::guard::call::Call;
use crate::sandbox::guard::edits::desk::WATCHED_DESCRIPTOR;
use crate::sandbox::guard::resolve::path_of;
use crate::sandbox::guard::rules::{Files, GuardRules};
use crate::sandbox::refusals::Refusal;
use crate::sandbox::want::Want;
use crate::sys::{has_writer, link_to, memory_file};

const MAX_DRAFTS: usize = 64;
/// git reads a worktree's `commondir` back at once, and always writes this.
const USUAL_COMMON_FOLDER: &[u8] = b"../..\n";

impl Gate<'_> {
    /// Returns the descriptor that the caller has got.
    pub(super) fn open_draft(
        &mut self,
        file: Named<'_>,
        flags: i32,
        templates: Vec<PathBuf>,
    ) -> Result<i64, Stop> {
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
        // A program that reads its index back before that is judged must fail, and not go on with the old one.
        let mut former_index = None;
        if file.kind.is_some() && has(libc::O_TRUNC) && self.is_index(path) {
            former_index = Some(place.content()?);
            self.write(path, &place, b"")?;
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
        let is_free =
            templates.is_empty() && self.call.look(WATCHED_DESCRIPTOR).err() == Some(Errno::BADF);
        let watched = is_free.then(|| self.call.give_as(given.as_fd(), flags, WATCHED_DESCRIPTOR));
        let number = match watched {
            Some(Ok(number)) => number,
            _ => self.call.give(given.as_fd(), flags)?,
        };
        self.files.git.drafts.push(Draft {
            place,
            content,
            is_new: file.kind.is_none(),
            former_index,
            templates,
            call: self.call.clone(),
        });
        Ok(number)
    }

    /// Unless this `is_last`, an index that does not pass stays empty.
    fn land(&mut self, draft: &Draft, is_last: bool) -> Result<(), Stop> {
        if fs::fstat(&draft.place)?.st_nlink == 0 {
            return Ok(());
        }
        let on_disk = path_of(&draft.place)?;
        let path = self.files.protection.named(&on_disk).unwrap_or(on_disk);
        if !self.watches(&path) && draft.templates.is_empty() {
            return Err(self.refuse(&path, "it was moved while it was being written"));
        }
        let place = self.place(&path)?;
        let written = OwnedFd::from(draft.content.try_clone()?);
        let content = self.inspect(&path, |_| {
            read_up_to(link_to(&written).as_ref(), place.max_bytes())
        })?;
        if !draft.templates.is_empty() {
            let original = self.original_of(&path, &draft.templates, &content)?;
            fs::chmod(
                link_to(&draft.place),
                Mode::from_raw_mode(fs::stat(original)?.st_mode & 0o755),
            )?;
        }
        if self.role(&path).is_some() {
            return self.replace(&path, &content, draft.is_new);
        }
        if self.is_index(&path) {
            if let Some(former) = draft.former_index.as_ref().filter(|_| is_last) {
                self.write(&path, &place, former)?;
            }
            self.check_index(&path, &content)?;
        }
        self.write(&path, &place, &content)
    }

    /// The one of `templates` that holds `content`, and that no command can have written.
    fn original_of<'a>(
        &self,
        hook: &Path,
        templates: &'a [PathBuf],
        content: &[u8],
    ) -> Result<&'a PathBuf, Stop> {
        let is_same = |original: &&PathBuf| {
            !is_below(&real(original), &self.files.git.write)
                && read_up_to(original, content.len() as u64).is_ok_and(|it| it == content)
        };
        (templates.iter().find(is_same)).ok_or_else(|| {
            self.refuse(
                hook,
                "it is not the hook of that name in the person's templates, and was left empty",
            )
        })
    }
}

/// For a `close` of [`WATCHED_DESCRIPTOR`]. Libraries such as go-git read the file back with no trapped
/// call in between. The draft is kept, since a copy of the descriptor may write more.
pub(in crate::sandbox::guard) fn land_early(rules: &GuardRules, files: &mut Files, call: &Call) {
    let Ok(closing) = call.look(WATCHED_DESCRIPTOR).and_then(fs::fstat) else {
        return;
    };
    let is_closing = |draft: &Draft| {
        fs::fstat(&draft.content)
            .is_ok_and(|it| (it.st_dev, it.st_ino) == (closing.st_dev, closing.st_ino))
    };
    // A shell moves the descriptor to another number before it writes.
    let found = (files.git.drafts.iter().position(is_closing)).filter(|_| closing.st_size > 0);
    if let Some(at) = found {
        let draft = files.git.drafts.remove(at);
        // What does not pass now is asked about or reported when it lands for good.
        let _ = (Gate { rules, files, call }).land(&draft, false);
        files.git.drafts.insert(at, draft);
    }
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
        match (Gate { rules, files, call }).land(&draft, true) {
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
        .land(&draft, true);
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
