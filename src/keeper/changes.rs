//! Tells the journal and the lender which command runs, and puts what that has changed into its status.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustix::process::Pid;

use super::protocol::Spec;
use crate::clock::Moment;
use crate::permissions::{Permissions, Project};
use crate::sandbox::{Borrower, Sandbox};
use crate::store::{Run, SessionInfo};
use crate::sys::processes;
use crate::undo::{About, Author, Journal};
use crate::{git, random};

const PERSONS_COMMAND: &str = "(typed by the person)";

/// None if the commands cannot write, or undo is off.
pub(super) fn open(spec: &Spec, permissions: &Permissions) -> io::Result<Option<Arc<Journal>>> {
    if !permissions.records_changes() {
        return Ok(None);
    }
    let (home, cwd) = (
        &permissions.home,
        Path::new(spec.cwd.as_deref().unwrap_or("/")),
    );
    let project = (permissions.project.clone()).or_else(|| git::project_around(cwd, home));
    let project = project.unwrap_or_else(|| Project {
        root: cwd.into(),
        git_folder: None,
    });
    let store = spec.disk.state.undo_store(permissions.max_undo_bytes);
    Journal::open(&store, &project, home).map(Some)
}

/// `command` is None for one that the person has typed.
pub(super) fn begin(
    sandbox: Option<&Sandbox>,
    session: &SessionInfo,
    run: &Run,
    command: Option<&str>,
) {
    if let Some(lender) = sandbox.and_then(Sandbox::lender) {
        lender.begin_command(Borrower {
            session: Some(session.id.to_string()),
            agent: command.and(session.agent.clone()),
            traceparent: run.label.traceparent.clone(),
        });
    }
    let Some(journal) = sandbox.and_then(Sandbox::journal) else {
        return;
    };
    journal.begin(About {
        id: (run.label.audit_id.clone()).unwrap_or_else(random::command_id),
        started_at: run.started_at.unwrap_or_else(Moment::now),
        author: command.map_or(Author::Person, |_| Author::Agent),
        agent: command.and(session.agent.clone()),
        session: Some(session.id.to_string()),
        profile: Some(session.profile.clone()),
        command: command.unwrap_or(PERSONS_COMMAND).into(),
        ..About::default()
    });
}

/// To be called when a shell has started, and after each command. `left` lists the processes that it has left.
pub(super) fn note_jobs(sandbox: Option<&Sandbox>, shell: Pid, left: impl FnOnce() -> Vec<Pid>) {
    if let Some(journal) = sandbox.and_then(Sandbox::journal) {
        let all = left().into_iter().filter_map(processes::stat);
        let groups = all
            .filter(|it| it.session == Some(shell))
            .flat_map(|it| it.group);
        journal.note_jobs(&groups.filter(|&it| it != shell).collect::<Vec<_>>());
    }
}

/// Returns what the result has to say about files that were not saved.
pub(super) fn end(sandbox: Option<&Sandbox>, run: &mut Run) -> Option<String> {
    let summary = sandbox?.journal()?.end()?;
    let gaps = summary.gaps();
    run.changes = Some(summary.brief);
    gaps
}

/// For a command whose git was refused a protected file, after [`end`]. Returns what the result has to say.
pub(super) fn take_back(sandbox: Option<&Sandbox>, session: &SessionInfo, run: &mut Run) -> String {
    const STOPPED: &str = "git was stopped at that file";
    const CHECK: &str = "Files that git had already updated may differ from HEAD, so check `git status` before a commit";
    let Some(journal) = sandbox.and_then(Sandbox::journal) else {
        return format!("{STOPPED}, and undo is off. {CHECK}");
    };
    let Some(id) = run.changes.as_ref().map(|brief| brief.id.clone()) else {
        return format!("{STOPPED}, and the command has changed nothing");
    };
    let about = About {
        id: random::command_id(),
        started_at: Moment::now(),
        agent: session.agent.clone(),
        session: Some(session.id.to_string()),
        profile: Some(session.profile.clone()),
        command: format!("undo {id}"),
        undoes: vec![id.clone()],
        ..About::default()
    };
    match journal.take_back(&id, about) {
        Ok(undone) => {
            run.changes = None;
            let remark = undone
                .remark()
                .map_or(String::new(), |it| format!(" ({it})"));
            format!("{STOPPED}, and all that the command had changed was taken back{remark}")
        }
        Err(cause) => {
            format!("{STOPPED}, and change {id} could not be taken back ({cause}). {CHECK}")
        }
    }
}

/// To be called when no process is left.
pub(super) fn close(sandbox: Option<&Sandbox>) {
    sandbox.and_then(|sandbox| sandbox.end_edits(true));
    if let Some(journal) = sandbox.and_then(Sandbox::journal) {
        journal.close();
    }
}
