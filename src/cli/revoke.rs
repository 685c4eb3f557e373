//! `mcp-wezterm revoke`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::person::caller;
use super::setup::{Outcome, Setup};
use crate::error::Code;
use crate::store::grants;
use crate::text::excerpt;

#[derive(clap::Args)]
#[group(required = true)]
pub(super) struct Arguments {
    /// A grant's id, as `grants` lists them
    id: Option<String>,
    /// Take back every grant of this state file
    #[arg(long, conflicts_with = "id")]
    all: bool,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    let revoked = grants::revoke(&setup.state, arguments.id.as_deref(), caller())?;
    if let (Some(id), []) = (&arguments.id, &*revoked) {
        let id = excerpt(id);
        let advice = format!("there is no grant `{id}`. `mcp-wezterm grants` lists them");
        return Err(Code::InvalidArgument.because(advice).into());
    }
    for grant in revoked {
        writeln!(io::stdout(), "revoked {}", excerpt(&grant.id))?;
    }
    Ok(ExitCode::SUCCESS)
}
