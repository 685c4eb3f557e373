//! Acts out a `git mv` that takes files from a protected path, or to one, after one question.
//!
//! The files are copied and then removed. A rename would take a read-only mount along to the new name,
//! and would leave a protected file open to whoever had it open under its old one.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::io::{Errno, Result};

use super::disk::MODE_BITS;
use super::settle::{Settler, Update};
use crate::paths::is_below;
use crate::sandbox::file_edits::{Entry, FileEdit};
use crate::sandbox::git_control::climbs_only_at_first;
use crate::sandbox::git_indexes::is_git_folder;
use crate::sandbox::guard::call::Call;
use crate::sandbox::guard::protected::Area;
use crate::sandbox::guard::rules::GuardRules;
use crate::sandbox::refusals::Refusal;
use crate::undo::Operation;

/// Of what one rename moves.
const MAX_PATHS: usize = 1024;
const MAX_BYTES: usize = 32 << 20;
/// Each of these can make a repository of the folder that it comes into, which only the gate can judge.
const GITS_NAMES: [&str; 7] = [
    ".git",
    "HEAD",
    "objects",
    "refs",
    "worktrees",
    "commondir",
    "config.worktree",
];

/// A file, a symlink, or a folder without what is in it.
#[derive(PartialEq)]
struct Piece {
    leaving: Update,
    arriving: Update,
    mode: u32,
}

/// `objection` is the protected path that keeps the kernel from doing it.
pub(in crate::sandbox::guard) fn act_out_move(
    rules: &GuardRules,
    call: &Call,
    (from, to): (&Path, &Path),
    objection: PathBuf,
) -> Result<i64> {
    let (_turn, mover) = (rules.desk.take_turn(), Settler::new(rules, Some(call)));
    mover.settle(None)?;
    let is_done = match plan(&mover, from, to) {
        Some(pieces) => {
            mover.ask(&objection, shown(&mover, &pieces), true)
                && carry_out(&mover, &pieces)
                    .inspect_err(|cause| mover.complain(&objection, cause))
                    .is_ok()
        }
        None => {
            rules.refusals.add(Refusal::Protected(objection));
            false
        }
    };
    if !is_done {
        // It gives up before it has told the index of the files that it has moved.
        rules.desk.stop_git();
        return Err(Errno::ACCESS);
    }
    Ok(0)
}

/// A folder comes before what is in it. None if no answer allows the move.
fn plan(mover: &Settler<'_>, from: &Path, to: &Path) -> Option<Vec<Piece>> {
    let (mut pending, mut pieces) = (vec![(from.to_owned(), to.to_owned())], Vec::new());
    let mut bytes = 0;
    (!to.starts_with(from)).then_some(())?;
    while let Some((from, to)) = pending.pop() {
        let (entry, is_top) = (mover.spot(&from).ok()?.read().ok()?, pieces.is_empty());
        let replaced = match is_top {
            true => mover.spot(&to).ok()?.read().ok()?,
            false => Entry::Absent,
        };
        let kind = kind_of(&entry)?;
        let is_protected = [
            is_protected(mover, &from, Some(kind), None)?,
            is_protected(mover, &to, kind_of(&replaced), Some(Some(kind)))?,
        ];
        let can_arrive = match &entry {
            Entry::Folder => replaced == Entry::Absent,
            Entry::Symlink(text) => is_top || !is_protected[1] || climbs_only_at_first(text),
            _ => true,
        };
        (can_arrive && replaced != Entry::Folder).then_some(())?;
        if entry == Entry::Folder {
            for inner in mover.on_disk(&from).read_dir().ok()?.take(MAX_PATHS) {
                let name = inner.ok()?.file_name();
                pending.push((from.join(&name), to.join(&name)));
            }
            pending.sort_by(|one, other| other.cmp(one));
        }
        bytes += entry.bytes().len();
        (pieces.len() + pending.len() < MAX_PATHS && bytes <= MAX_BYTES).then_some(())?;
        pieces.push(Piece {
            mode: mover.on_disk(&from).symlink_metadata().ok()?.mode() & MODE_BITS,
            arriving: Update {
                behind: match is_protected[1] {
                    true => mover.behind(&to, &entry).ok()?,
                    false => Vec::new(),
                },
                path: to,
                from: replaced,
                to: entry.clone(),
                is_protected: is_protected[1],
            },
            leaving: Update {
                behind: Vec::new(),
                path: from,
                from: entry,
                to: Entry::Absent,
                is_protected: is_protected[0],
            },
        });
    }
    let needs_yes = |it: &Piece| it.leaving.is_protected || it.arriving.is_protected;
    pieces.iter().any(needs_yes).then_some(pieces)
}

fn kind_of(entry: &Entry) -> Option<FileType> {
    match entry {
        Entry::Absent => None,
        Entry::Folder => Some(FileType::Directory),
        Entry::File { .. } => Some(FileType::RegularFile),
        Entry::Symlink(_) => Some(FileType::Symlink),
    }
}

/// None if the keeper must not touch `path`. No wall holds the keeper, so this also checks what walls do.
fn is_protected(
    mover: &Settler<'_>,
    path: &Path,
    was: Option<FileType>,
    replacement: Option<Option<FileType>>,
) -> Option<bool> {
    let rules = mover.rules;
    let inside = path.strip_prefix(rules.desk.project.as_ref()?).ok()?;
    let mut above = path.ancestors().skip(1).take(inside.iter().count());
    if GITS_NAMES.iter().any(|name| path.ends_with(name))
        || above.any(|it| is_git_folder(it, &mover.on_disk(it)))
        || !is_below(path, &rules.writable)
        || rules.desk.is_own_file(path)
        || rules.desk.has_draft(path)
    {
        return None;
    }
    let (mut files, restrictions) = (rules.files(), rules.restrictions());
    if is_below(path, &restrictions.hidden) || restrictions.move_would_expose(path) {
        return None;
    }
    let is_free = (files.protection).allows(&restrictions, path, was, replacement);
    match files.protection.area(&restrictions, path)? {
        Area::Tree => Some(true),
        Area::ClosedTree if is_free => Some(false),
        _ => None,
    }
}

fn shown(mover: &Settler<'_>, pieces: &[Piece]) -> Vec<FileEdit> {
    let mut edits = Vec::new();
    for piece in pieces {
        let (leaving, arriving) = (&piece.leaving, &piece.arriving);
        if leaving.is_protected {
            edits.push(FileEdit {
                what: format!("moved to {}", mover.name(&arriving.path).display()),
                ..FileEdit::new(mover.name(&leaving.path), &leaving.from, &leaving.to)
            });
        }
        if arriving.is_protected {
            edits.extend(mover.shown(arriving));
        }
    }
    edits
}

fn carry_out(mover: &Settler<'_>, pieces: &[Piece]) -> io::Result<()> {
    let (from, to) = (&pieces[0].leaving.path, &pieces[0].arriving.path);
    if plan(mover, from, to).as_deref() != Some(pieces) {
        return Err(io::Error::other("something else has changed it meanwhile"));
    }
    for Piece { arriving, mode, .. } in pieces {
        let spot = mover.spot(&arriving.path)?;
        if arriving.to == Entry::Folder {
            let make = || spot.make_folder(mode | 0o700);
            mover.journaled(Operation::Make(&arriving.path), make)?;
        }
        mover.write(arriving, &spot)?;
    }
    let mut leaving = pieces.iter().rev().map(|it| &it.leaving);
    leaving.try_for_each(|it| mover.write(it, &mover.spot(&it.path)?))
}
