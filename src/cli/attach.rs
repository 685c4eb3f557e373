//! `mcp-wezterm attach`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use super::person::{caller, record_act};
use super::setup::{Outcome, Setup};
use super::viewer::{Parting, Viewer};
use crate::environment::{SESSION_VARIABLE, variable};
use crate::error::{Code, Error};
use crate::store::Kind;

pub(super) fn run(setup: &Setup, id_or_name: &str) -> Outcome {
    let file = setup.session(id_or_name)?.file;
    let id = &file.about.id;
    let obstacle = match () {
        () if file.status.is_ended() => Some((Code::SessionEnded, "it has ended")),
        () if file.about.kind == Kind::Job => {
            Some((Code::InvalidArgument, "it is a job, which has no terminal"))
        }
        () if !io::stdin().is_terminal() => Some((Code::InvalidArgument, "this is not a terminal")),
        () if variable(SESSION_VARIABLE).is_some_and(|own| own == id.as_str()) => {
            Some((Code::InvalidArgument, "this is that session"))
        }
        () => None,
    };
    if let Some((code, obstacle)) = obstacle {
        return Err(code
            .because(format!(
                "cannot attach to {id}: {obstacle}. `mcp-wezterm logs -f {id}` prints its output"
            ))
            .into());
    }
    let connected = Viewer::connect(&setup.state.session(id), None);
    let mut viewer = connected.map_err(|cause| match cause.kind() {
        io::ErrorKind::Unsupported => {
            Code::SessionEnded.because(format!("cannot attach to {id}: {cause}"))
        }
        _ => Error::system(format_args!("attach to {id}"), &cause),
    })?;
    record_act(&setup.state, &file.about, "takeover", caller());
    let parting = viewer.run(|| {})?;
    let what = if parting == Parting::SessionEnded {
        "has ended"
    } else {
        "goes on; detached"
    };
    writeln!(io::stderr(), "[session {id} {what}]")?;
    Ok(ExitCode::SUCCESS)
}
