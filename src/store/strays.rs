//! Sessions whose folder has been removed. Their keepers still have the status file open.

use std::fs;
use std::path::PathBuf;

use super::folder::StateFolder;
use super::status_file::StatusFile;
use crate::sys::identity::Process;
use crate::sys::lineage::KEEPER_ARGUMENTS;

/// Each with its keeper. This looks at every process.
pub(crate) fn find(state: &StateFolder) -> Vec<(StatusFile, Process)> {
    // The kernel reports paths with their symlinks resolved.
    let data = state.data();
    let real = |part: &std::path::Path| {
        Some(
            part.canonicalize()
                .ok()?
                .join(data.strip_prefix(part).ok()?),
        )
    };
    let data = data.ancestors().find_map(real).unwrap_or_default();
    let read = |(path, open): (PathBuf, PathBuf)| {
        if !path.ends_with("host.json") || path.ancestors().nth(2) != Some(&data) {
            return None;
        }
        serde_json::from_slice(&fs::read(open).ok()?).ok()
    };
    let with_status =
        |keeper: Process| Some((keeper.removed_files().into_iter().find_map(read)?, keeper));
    Process::running(&KEEPER_ARGUMENTS)
        .filter_map(with_status)
        .collect()
}
