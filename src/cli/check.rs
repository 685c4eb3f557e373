//! `mcp-wezterm check`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::setup::runtime;
use super::{Outcome, Setup, exec};
use crate::actors::Terminals;
use crate::text::inert;

pub(super) fn run(setup: &Setup, arguments: exec::Arguments) -> Outcome {
    let (config, (launch, command)) = (setup.config()?, arguments.split());
    let check = runtime()?.block_on(async {
        let (terminals, _) =
            Terminals::start(config, setup.state.clone(), setup.home.clone()).await?;
        terminals.check(launch, command).await
    })?;
    writeln!(
        io::stdout(),
        "{}: {}\nrule: {}",
        check.verdict,
        inert(&check.reason),
        inert(&check.rule)
    )?;
    Ok(ExitCode::SUCCESS)
}
