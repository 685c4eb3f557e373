//! `mcp-wezterm audit`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::setup::{Outcome, Setup};
use super::table::{self, or_blank};
use crate::state::audit::{self, Decision};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    let (decisions, unreadable) = audit::read(&setup.state.audit_file())?;
    if arguments.json {
        let mut out = io::stdout().lock();
        for decision in &decisions {
            writeln!(out, "{}", audit::escaped_json(decision)?)?;
        }
    } else {
        let row = |d: Decision| {
            let what = if d.command.is_empty() {
                format!("({})", d.tool)
            } else {
                d.command
            };
            let decided = format!("{} ({})", d.outcome, d.decided_by);
            [
                d.time,
                or_blank(d.client),
                or_blank(d.session),
                d.profile,
                or_blank(d.host),
                d.verdict,
                d.rule,
                decided,
                or_blank(d.exit_code),
                what,
            ]
        };
        let headings = [
            "TIME",
            "CLIENT",
            "SESSION",
            "PROFILE",
            "HOST",
            "VERDICT",
            "RULE",
            "OUTCOME (BY)",
            "EXIT",
            "COMMAND",
        ];
        table::print(headings, decisions.into_iter().map(row))?;
    }
    if unreadable > 0 {
        writeln!(
            io::stderr(),
            "mcp-wezterm: {unreadable} line(s) of {} are damaged, and not shown",
            setup.state.audit_file().display()
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
