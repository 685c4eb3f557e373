//! `mcp-wezterm pause` and `resume`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::person::{BY_PERSON, caller, is_agents_command, require_person};
use super::setup::{Outcome, Setup};
use crate::store::pauses;

#[derive(clap::Args)]
#[group(required = true)]
pub(super) struct Arguments {
    /// An agent's label, as `sessions` and `top` show it
    agent: Option<String>,
    /// Every agent of this state file, later ones too
    #[arg(long, conflicts_with = "agent")]
    all: bool,
}

pub(super) fn pause(setup: &Setup, arguments: &Arguments) -> Outcome {
    pauses::pause(
        &setup.state,
        arguments.agent.as_deref(),
        is_agents_command(),
        caller(),
    )?;
    let who = arguments.agent.as_deref().unwrap_or("all agents");
    writeln!(
        io::stdout(),
        "paused {who}. What is running goes on; `mcp-wezterm stop` ends it"
    )?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn resume(setup: &Setup, arguments: &Arguments) -> Outcome {
    require_person("resume")?;
    pauses::resume(&setup.state, arguments.agent.as_deref(), BY_PERSON)?;
    writeln!(
        io::stdout(),
        "resumed {}",
        arguments.agent.as_deref().unwrap_or("all agents")
    )?;
    Ok(ExitCode::SUCCESS)
}
