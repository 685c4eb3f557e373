//! `mcp-wezterm undo`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use rustix::fs::FileType;

use super::select::{Selected, Selection};
use crate::cli::person::{BY_PERSON, require_person};
use crate::cli::setup::{Failure, Outcome, Setup};
use crate::clock::Moment;
use crate::error::{Code, Error};
use crate::store::audit::{self, Decision};
use crate::text::{excerpt, inert};
use crate::undo::{About, Author, Plan, Progress, Request, UndoError, Verb, join_overlaps};

#[derive(clap::Args, Default)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Overwrite later edits that are in the way (they are saved too), and pass over what was not saved
    #[arg(long)]
    force: bool,
}

impl From<Selection> for Arguments {
    fn from(selection: Selection) -> Self {
        Self {
            selection,
            ..Self::default()
        }
    }
}

pub(in crate::cli) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    writeln!(io::stdout(), "{}", undo(setup, arguments)?)?;
    Ok(ExitCode::SUCCESS)
}

/// Returns what is to be said about it.
pub(in crate::cli) fn undo(setup: &Setup, arguments: &Arguments) -> Result<String, Failure> {
    // It writes protected paths too.
    require_person("undo")?;
    let Some(Selected {
        history,
        mut changes,
        paths,
    }) = arguments.selection.load(setup)?
    else {
        return Ok("nothing to undo: no agent has changed this project since then".into());
    };
    // A dev server that only fills its cache is in nobody's way.
    changes.retain(|it| {
        it.listed.progress != Progress::Running
            || arguments.selection.id.is_some()
            || it.outcomes().iter().any(|one| !one.is_rebuildable)
    });
    let start = Instant::now();
    for change in &mut changes {
        if let Some(listed) = history.await_job(&change.listed, start)? {
            *change = history.load(&listed)?;
        }
    }
    for listed in changes.iter().map(|it| &it.listed) {
        let (id, command) = (&listed.about.id, excerpt(&listed.about.command));
        let error = match (listed.progress, &listed.about.session) {
            (Progress::Running, session) => Code::Busy.because(format!(
                "the command of change {id} (`{command}`) is still running. Wait for its end, or run `mcp-wezterm kill {}`",
                session.as_deref().unwrap_or("ID")
            )),
            (Progress::Dropped, _) => Code::InvalidArgument.because(format!(
                "the files of change {id} (`{command}`) have been dropped from the store. Only later changes can be undone"
            )),
            _ => continue,
        };
        return Err(error.into());
    }
    let _turn = history
        .lock()
        .map_err(|cause| Error::storage("start the undo", &cause))?;
    let force = arguments.force;
    join_overlaps(&mut changes);
    let plan = Plan::new(&history, &changes, &Request { paths, force });
    if arguments.dry_run {
        return Ok(rehearsal(&plan, history.root()).map_err(refusal)?);
    }
    let undoes: Vec<_> = changes
        .iter()
        .map(|it| it.listed.about.id.clone())
        .collect();
    let command = match &undoes[..] {
        [id] => format!("undo {id}"),
        all => format!("undo of {} changes", all.len()),
    };
    let about = About {
        id: crate::random::command_id(),
        started_at: Moment::now(),
        author: Author::Person,
        command: command.clone(),
        undoes,
        ..About::default()
    };
    let record = Decision {
        id: about.id.clone(),
        cwd: Some(history.root().to_string_lossy().into()),
        command,
        ..Decision::act("undo", BY_PERSON)
    };
    let undone = plan.apply(about, &mut |_| Ok(())).map_err(refusal)?;
    let Some(brief) = undone.summary.as_ref().map(|summary| &summary.brief) else {
        return Ok(undone.remark().unwrap_or_default());
    };
    // The files are back whether or not this can be recorded.
    let _ = audit::append_act(&setup.state, record, false);
    let done = format!(
        "undone: {brief}. `mcp-wezterm undo {}` takes this back",
        brief.id
    );
    Ok(undone
        .remark()
        .map_or(done.clone(), |remark| format!("{done}\n{remark}")))
}

fn rehearsal(plan: &Plan<'_>, root: &std::path::Path) -> Result<String, UndoError> {
    plan.check()?;
    let (rebuildable, mut edits): (Vec<_>, Vec<_>) =
        plan.edits().partition(|edit| edit.is_rebuildable);
    edits.sort_by(|one, other| one.path.cmp(&other.path));
    let mut text = String::new();
    for edit in edits {
        let verb = match edit.verb() {
            _ if edit.is_merged => "merge",
            Verb::Created | Verb::Modified => "restore",
            Verb::Deleted => "remove",
        };
        let path = edit
            .path
            .strip_prefix(root)
            .unwrap_or(&edit.path)
            .to_string_lossy();
        let slash = if edit.will_be.or(edit.was) == Some(FileType::Directory) {
            "/"
        } else {
            ""
        };
        text += &format!("would {verb} {}{slash}\n", inert(&path));
    }
    if !rebuildable.is_empty() {
        text += &format!(
            "would change {} path(s) that can be rebuilt\n",
            rebuildable.len()
        );
    }
    text.extend(plan.remark().map(|remark| remark + "\n"));
    Ok(text + "nothing was changed")
}

fn refusal(error: UndoError) -> Error {
    match error {
        UndoError::NoSuchPaths => Code::InvalidArgument.because(format!("{error}. `mcp-wezterm changes --json` lists its paths")),
        UndoError::Conflicts(_) => Code::Conflict.because(format!(
            "{error}\nUndo the later changes first, choose other files with --path, or overwrite these with --force"
        )),
        UndoError::NotSaved(_) => Code::StorageFailed.because(format!("{error}\nChoose other files with --path, or undo the rest with --force")),
        UndoError::Unsaved(_) => Code::StorageFailed.because(format!("{error}. With --force the undo goes ahead, and cannot itself be undone in full")),
        _ => Code::StorageFailed.because(error.to_string()),
    }
}
