//! What `top` does for the person, by the same means as the subcommands.

use std::io;

use super::view::Action;
use crate::cli::changes::select::Selection;
use crate::cli::changes::undo::undo;
use crate::cli::kill::end_all;
use crate::cli::person::{caller, is_agents_command, record_act, require_person, without_secrets};
use crate::cli::setup::{Failure, Setup, runtime};
use crate::cli::stop::stop;
use crate::error::Error;
use crate::store::questions::{self, Reply};
use crate::store::{SessionId, StatusFile, grants, pauses};
use crate::wezterm::{jump_to, tab_of};

/// Blocks until it is done, and returns what to tell the person.
pub(super) fn perform(setup: &Setup, action: Action) -> Result<String, Failure> {
    let state = &setup.state;
    let all = |label: Option<String>| label.unwrap_or("all agents".into());
    Ok(match action {
        Action::Jump(id) => jump(setup, &id)?,
        Action::Kill(ids) => {
            let probes = ids
                .iter()
                .filter_map(|id| StatusFile::probe(&state.session(id)).ok());
            let endings = end_all(state, probes.collect());
            let count = endings.len();
            for (id, ending) in endings {
                ending.map_err(|cause| Error::system(format_args!("end {id}"), &cause))?;
            }
            format!("Ended {count}")
        }
        Action::Pause(label) => {
            pauses::pause(state, label.as_deref(), is_agents_command(), caller())?;
            format!("Paused {}. What is running goes on; s stops it", all(label))
        }
        Action::Resume(label) => {
            require_person("resume")?;
            pauses::resume(state, label.as_deref(), caller())?;
            format!("Resumed {}", all(label))
        }
        Action::Stop(label, reason) => {
            let done = stop(state, label.as_deref(), reason)?;
            let key = if label.is_some() { 'r' } else { 'R' };
            format!("Stopped {}: {done}. {key} resumes", all(label))
        }
        Action::Answer(id, reply, reason) => {
            require_person("approve")?;
            let reason = reason.map(|it| without_secrets(state, it));
            questions::answer(state, &id, reply, reason)?;
            if reply == Reply::Deny {
                "Denied"
            } else {
                "Approved"
            }
            .into()
        }
        Action::Revoke(id) => {
            grants::revoke(state, Some(&id), caller())?;
            format!("Revoked {id}")
        }
        Action::Undo(id) => undo(setup, &Selection::of(id).into())?,
        Action::Quit | Action::Attach(_) | Action::Diff(_) | Action::Show(_) => String::new(),
    })
}

fn jump(setup: &Setup, id: &SessionId) -> Result<String, Failure> {
    let (state, runtime) = (&setup.state, runtime()?);
    let file = StatusFile::probe(&state.session(id))?.file;
    let pane = runtime.block_on(tab_of(state, &setup.home, id))?;
    record_act(state, &file.about, "takeover", caller());
    let is_in_front = runtime.block_on(jump_to(&pane)).map_err(io::Error::other)?;
    Ok(if is_in_front {
        ""
    } else {
        "Its tab is selected, but its window may be covered or not open"
    }
    .into())
}
