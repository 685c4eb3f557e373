//! `mcp-wezterm kill`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use super::person::{caller, record_act};
use super::setup::{Outcome, Setup};
use crate::keeper::{Ending, end_stray};
use crate::store::{SessionId, SessionInfo, StateFolder, StatusFile, StatusProbe, strays};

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

pub(super) fn end_all(
    state: &StateFolder,
    chosen: Vec<StatusProbe>,
) -> Vec<(SessionId, io::Result<()>)> {
    let by = caller();
    // All are begun first, since each may take a second.
    let begin = |probe: StatusProbe| {
        let folder = state.session(&probe.file.about.id);
        record_act(state, &probe.file.about, "kill", by);
        let mut ending = Ending::new(folder, Duration::ZERO);
        (probe.file.about.id, ending.step().map(|_| ending))
    };
    let begun: Vec<_> = chosen.into_iter().map(begin).collect();
    let finish = |(id, ending): (SessionId, io::Result<Ending>)| {
        let ended = ending.and_then(Ending::finish);
        let ended = ended.inspect(|()| StatusFile::dismiss(&state.session(&id)));
        (id, ended)
    };
    begun.into_iter().map(finish).collect()
}
