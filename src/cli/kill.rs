//! `mcp-wezterm kill`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use super::person::{is_agents_command, record_ending};
use super::setup::{Outcome, Setup};
use crate::keeper::{Ending, end_stray};
use crate::store::reserve::with_room;
use crate::store::{
    Act, Intervention, SessionId, SessionInfo, StateFolder, StatusFile, StatusProbe, strays,
};

#[derive(clap::Args)]
#[group(required = true)]
pub(super) struct Arguments {
    /// A session's or job's id or name
    id: Option<String>,
    /// End every session and job of this state file
    #[arg(long, conflicts_with = "id")]
    all: bool,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    let mut strays = strays::find(&setup.state);
    let is_chosen = |about: &SessionInfo| {
        let id = arguments.id.as_deref();
        id.is_none() || id == Some(about.id.as_str()) || id == about.name.as_deref()
    };
    strays.retain(|(file, _)| is_chosen(&file.about));
    let chosen = match &arguments.id {
        Some(_) if !strays.is_empty() => Vec::new(),
        Some(id) => vec![setup.session(id)?],
        None => setup
            .state
            .survey()?
            .into_iter()
            .filter(|probe| probe.has_keeper || probe.lost_keeper)
            .collect(),
    };
    let strays = strays
        .into_iter()
        .map(|(file, keeper)| (file.about.id, end_stray(&keeper)));
    let mut code = ExitCode::SUCCESS;
    for (id, ending) in end_all(&setup.state, chosen).into_iter().chain(strays) {
        match ending {
            Ok(()) => writeln!(io::stdout(), "ended {id}")?,
            Err(cause) => {
                writeln!(io::stderr(), "mcp-wezterm: could not end {id}: {cause}")?;
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}

/// Their agents are told that it was the person, if it is.
pub(super) fn end_all(
    state: &StateFolder,
    chosen: Vec<StatusProbe>,
) -> Vec<(SessionId, io::Result<()>)> {
    let notice = (!is_agents_command()).then(|| Intervention::new(Act::Kill, None));
    finish_endings(state, begin_endings(state, chosen, notice.as_ref()))
}

/// All are begun first, since each may take a second.
pub(super) fn begin_endings(
    state: &StateFolder,
    chosen: Vec<StatusProbe>,
    notice: Option<&Intervention>,
) -> Vec<(SessionId, io::Result<Ending>)> {
    let begin = |probe: StatusProbe| {
        let folder = state.session(&probe.file.about.id);
        record_ending(state, &probe.file, "kill", notice);
        if let Some(notice) = notice.filter(|_| probe.has_keeper) {
            // The kill goes ahead without it: the disk may be why it is needed.
            let _ = with_room(state, || notice.post(&folder));
        }
        let mut ending = Ending::new(folder, Duration::ZERO);
        (probe.file.about.id, ending.step().map(|_| ending))
    };
    chosen.into_iter().map(begin).collect()
}

pub(super) fn finish_endings(
    state: &StateFolder,
    begun: Vec<(SessionId, io::Result<Ending>)>,
) -> Vec<(SessionId, io::Result<()>)> {
    let finish = |(id, ending): (SessionId, io::Result<Ending>)| {
        let (ended, folder) = (ending.and_then(Ending::finish), state.session(&id));
        Intervention::take_down(&folder);
        (id, ended.inspect(|()| StatusFile::dismiss(&folder)))
    };
    begun.into_iter().map(finish).collect()
}
