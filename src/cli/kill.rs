//! `mcp-wezterm kill`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use super::person::{caller, record_act};
use super::setup::{Outcome, Setup};
use crate::keeper::end_session;
use crate::state::{SessionId, StateFolder, StatusProbe};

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
    let chosen = match &arguments.id {
        Some(id) => vec![setup.session(id)?],
        None => setup
            .state
            .survey()?
            .into_iter()
            .filter(|probe| probe.has_keeper || probe.lost_keeper)
            .collect(),
    };
    let mut code = ExitCode::SUCCESS;
    for (id, ending) in end_all(&setup.state, chosen) {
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
    // All at once, since each may take a second.
    let endings = chosen.into_iter().map(|probe| {
        let folder = state.session(&probe.file.about.id);
        record_act(state, &probe.file.about, "kill", by);
        (
            probe.file.about.id,
            std::thread::spawn(move || end_session(&folder, Duration::ZERO)),
        )
    });
    let failed = |_| Err(io::Error::other("its thread failed"));
    let endings: Vec<_> = endings.collect();
    endings
        .into_iter()
        .map(|(id, ending)| (id, ending.join().unwrap_or_else(failed)))
        .collect()
}
