//! `mcp-wezterm tabs`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::setup::{Outcome, Setup, runtime};
use crate::login::keep_own_path;
use crate::wezterm::{open_lost, open_missing};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Only for the sessions whose tab went when WezTerm quit
    #[arg(long)]
    lost: bool,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    keep_own_path();
    let outcomes = runtime()?.block_on(async {
        if arguments.lost {
            open_lost(&setup.state, &setup.home).await
        } else {
            open_missing(&setup.state, &setup.home).await
        }
    })?;
    let mut code = ExitCode::SUCCESS;
    for error in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
        writeln!(io::stderr(), "mcp-wezterm: {error}")?;
        code = ExitCode::FAILURE;
    }
    match outcomes.iter().flatten().count() {
        1 => writeln!(io::stdout(), "Opened 1 tab")?,
        count => writeln!(io::stdout(), "Opened {count} tabs")?,
    }
    Ok(code)
}
