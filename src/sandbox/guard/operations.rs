//! Turns a call into the operations that the journal records.

use std::path::Path;

use rustix::fs::FileType;
use rustix::io::{Errno, Result};

use super::call::Call;
use super::file_arguments::{has_rename_flag, open_changes_content};
use super::file_calls::{Effect, TIME_CALLS};
use super::protected::Act;
use super::recording::{Recorded, Recording, only_appends};
use super::subject::Subject;
use crate::sys::link_to;
use crate::undo::Operation;

/// None for a call that will fail, or changes nothing that undo covers.
pub(super) fn operation<'a>(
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
    // The person may put a file there before this call is recorded.
    let opens_file = is_file || (subject.kind().is_none() && creates && writes);
    Some(match (effect, subject.kind()) {
        _ if subject.is_unlinked => return None,
        (Effect::Open, _) if opens_file && open_flags.is_some_and(only_appends) => {
            Operation::Append(path)
        }
        (Effect::Open, _) if writes && opens_file => Operation::Write(path),
        (Effect::Open | Effect::MakeFolder | Effect::MakeSymlink | Effect::Plant, None)
            if creates =>
        {
            Operation::Make(path)
        }
        (Effect::Remove, Some(_)) => Operation::Remove(path),
        (Effect::Alter, Some(FileType::RegularFile))
            if matches!(call.number, libc::SYS_truncate | libc::SYS_ftruncate) =>
        {
            Operation::Write(path)
        }
        (Effect::Alter, Some(FileType::Directory)) if act == Act::Close => Operation::Close(path),
        (Effect::Alter, Some(_)) => Operation::SetMode(path),
        (Effect::Label, _) if is_file && TIME_CALLS.contains(&call.number) => {
            Operation::SetMode(path)
        }
        _ => return None,
    })
}

/// At least one of the two lies where undo covers it.
pub(super) fn record_pair(
    recording: &Recording,
    call: &Call,
    effect: Effect,
    from: &Subject,
    to: &Subject,
) -> Result<Recorded> {
    let swaps = has_rename_flag(call, libc::RENAME_EXCHANGE);
    let rename = |from: &Subject, to: &Subject| {
        let listed = (from.file.as_ref())
            .filter(|_| from.kind() == Some(FileType::Directory))
            .map(link_to);
        let [from_path, to_path] =
            [from, to].map(|it| Some(&*it.path).filter(|path| recording.covers(path)));
        let operation = Operation::Rename {
            from: from_path,
            to: to_path,
            folder: listed.as_deref().map(Path::new),
            swaps,
        };
        recording.record(call, operation, &to_path.map_or([from, to], |_| [to, from]))
    };
    match (effect, to.status) {
        (Effect::Link, None) if recording.covers(&to.path) => {
            recording.record(call, Operation::Make(&to.path), &[to, from])
        }
        (Effect::Link, None) => Ok(Ok(())),
        // Left to the kernel, it would succeed unrecorded if another command freed the name first.
        (_, Some(_)) if effect == Effect::Link || has_rename_flag(call, libc::RENAME_NOREPLACE) => {
            Err(Errno::EXIST)
        }
        (_, Some(_)) if swaps => match rename(from, to)? {
            Ok(()) => rename(to, from),
            unsaved => Ok(unsaved),
        },
        _ => rename(from, to),
    }
}
