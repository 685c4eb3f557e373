//! `runs.jsonl`: where each finished command of a session lies in its log, and what it came to.
//!
//! A status file has only the last command. The keeper writes this too, so it needs no server.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};

use serde::{Deserialize, Serialize};

use super::files::private_file;
use super::folder::older_file;
use super::session_folder::SessionFolder;
use super::status::Run;
use crate::clock::Moment;

/// About 8,000 commands. A full file replaces the one older file.
const MAX_FILE_BYTES: u64 = 2 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ran {
    pub(crate) run: Run,
    pub(crate) ended_at: Option<Moment>,
}

/// Records a command of an agent's that has just ended.
pub(crate) fn append(folder: &SessionFolder, run: &Run) -> io::Result<()> {
    if run.label.audit_id.is_none() {
        return Ok(());
    }
    let mut run = run.clone();
    // The audit log has these.
    (run.command, run.label.traceparent, run.finished) = (None, None, true);
    let ended_at = Some(Moment::now());
    // The line break comes first, since a full disk may have cut the last line short.
    let mut line = vec![b'\n'];
    serde_json::to_writer(&mut line, &Ran { run, ended_at })?;
    let path = folder.runs();
    let mut file = private_file().append(true).create(true).open(&path)?;
    file.write_all(&line)?;
    if file.metadata()?.len() >= MAX_FILE_BYTES {
        fs::rename(&path, older_file(&path))?;
    }
    Ok(())
}

/// Oldest first. What cannot be read is left out.
pub(crate) fn read(folder: &SessionFolder) -> Vec<Ran> {
    let path = folder.runs();
    let open = |path| private_file().read(true).open(path).ok();
    let files = [older_file(&path), path].into_iter().filter_map(open);
    files
        .flat_map(|file| {
            let lines = BufReader::new(file.take(2 * MAX_FILE_BYTES)).split(b'\n');
            lines.map_while(Result::ok)
        })
        .filter_map(|line| serde_json::from_slice(&line).ok())
        .collect()
}
