//! `mcp-wezterm show`: all that is known of a command, from its `id`.
//!
//! | File | Job |
//! |---|---|
//! | `gather` | Puts a record of the audit log together with its output and its change |
//! | `session`, `output`, `diff` | Read one of those each |
//! | `masks` | Takes secrets out |
//! | `sheet` | What is shown, as plain lines or as Markdown |

mod diff;
mod gather;
mod masks;
mod output;
mod session;
mod sheet;

use std::io::{self, Write};
use std::process::ExitCode;

use jiff::Timestamp;

use super::person::require_person;
use super::setup::{Failure, Outcome, Setup};
use super::{labels, pager, when};
use crate::error::Code;
use crate::store::audit::{self, Decision};
use crate::text::excerpt;
use gather::{Gatherer, Purpose};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).args(["id", "since"]))]
pub(super) struct Arguments {
    /// A command's id, as `audit` and `changes` list them, or a job's
    #[arg(conflicts_with = "agent")]
    id: Option<String>,
    #[arg(long, value_name = "WHEN", value_parser = when::moment, help = when::SINCE)]
    since: Option<Timestamp>,
    /// Only this agent's, by its label
    #[arg(long)]
    agent: Option<String>,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    let mut out = io::BufWriter::new(io::stdout().lock());
    if let Some(since) = arguments.since {
        report(setup, since, arguments.agent.as_deref(), &mut out)?;
    } else {
        for line in describe(setup, arguments.id.as_deref().unwrap_or_default())? {
            writeln!(out, "{line}")?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// One command, as lines in which nothing but a tab can act on a terminal. It reads the whole audit log.
fn describe(setup: &Setup, id: &str) -> Result<Vec<String>, Failure> {
    let (decisions, _) = read_decisions(setup)?;
    let mut gatherer = Gatherer::new(setup, Purpose::Person)?;
    let sheet = match gatherer.find(&decisions, id) {
        Some(decision) => Some(gatherer.sheet(decision, &decisions)),
        None => gatherer.sheet_of_change(id),
    };
    let unknown = || {
        let id = excerpt(id);
        Code::InvalidArgument.because(format!(
            "there is no command `{id}` in {}. `mcp-wezterm audit` lists the ids, and with --session those of one session",
            setup.state.audit_file().display()
        ))
    };
    Ok(sheet.ok_or_else(unknown)?.plain())
}

/// For `top`.
pub(super) fn in_pager(setup: &Setup, id: &str) -> Outcome {
    let lines = describe(setup, id)?;
    pager::page(pager::Wait::Always, |input| {
        writeln!(input, "{}", lines.join("\n"))
    })?;
    Ok(ExitCode::SUCCESS)
}

fn report(
    setup: &Setup,
    since: Timestamp,
    agent: Option<&str>,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let (mut decisions, unreadable) = read_decisions(setup)?;
    labels::check(&setup.state, agent)?;
    decisions.retain(|it| {
        when::is_since(&it.time, since) && (agent.is_none() || it.agent.as_deref() == agent)
    });
    let mut gatherer = Gatherer::new(setup, Purpose::Colleague)?;

    let whose = agent.map_or(String::new(), |it| format!(" of {}", sheet::code(it)));
    let since = when::local_with_offset(&since.to_string());
    writeln!(out, "# Commands{whose} since {since}\n")?;
    writeln!(
        out,
        "{} record(s), oldest first. A secret that was recognised is shown as `[hidden:NAME]`.",
        decisions.len()
    )?;
    if unreadable > 0 {
        writeln!(
            out,
            "{unreadable} damaged line(s) of the audit log are left out."
        )?;
    }
    for decision in &decisions {
        write!(out, "\n{}", gatherer.sheet(decision, &[]).markdown())?;
    }
    Ok(())
}

fn read_decisions(setup: &Setup) -> Result<(Vec<Decision>, usize), Failure> {
    // It has every agent's output, and what is masked would tell an agent which of its guesses are secrets.
    require_person("show")?;
    Ok(audit::read(&setup.state.audit_file())?)
}
