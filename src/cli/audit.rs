//! `mcp-wezterm audit`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;

use super::setup::{Outcome, Setup};
use super::table::{self, or_blank};
use super::{labels, when};
use crate::store::audit::{self, Decision};

const FOLLOW_TIME: Duration = Duration::from_millis(200);
const HEADINGS: [&str; 12] = [
    "ID",
    "TIME",
    "CLIENT",
    "AGENT",
    "SESSION",
    "PROFILE",
    "HOST",
    "VERDICT",
    "RULE",
    "OUTCOME (BY)",
    "EXIT",
    "COMMAND",
];

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[arg(long, value_name = "WHEN", value_parser = when::moment, help = when::SINCE)]
    since: Option<Timestamp>,
    /// Only this session or job, by id or name
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only this agent, by its label
    #[arg(long)]
    agent: Option<String>,
    /// Go on printing new records
    #[arg(short, long)]
    follow: bool,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    labels::check(&setup.state, arguments.agent.as_deref())?;
    let file = setup.state.audit_file();
    // The log outlasts a session's folder, so an id need not be found.
    let session = arguments.session.as_ref().map(|given| {
        setup
            .session(given)
            .map_or(given.clone(), |found| found.file.about.id.to_string())
    });
    let is_wanted = |decision: &Decision| {
        (arguments.since).is_none_or(|since| when::is_since(&decision.time, since))
            && (session.is_none() || decision.session == session)
            && (arguments.agent.is_none() || decision.agent == arguments.agent)
    };
    let size = || file.metadata().map_or(0, |found| found.len());
    let mut seen = None;
    loop {
        let size_read = size();
        let (mut decisions, unreadable) = audit::read(&file)?;
        decisions.retain(is_wanted);
        let key = |decision: &Decision| (decision.id.clone(), decision.time.clone());
        let before: Option<HashSet<_>> = seen.replace(decisions.iter().map(key).collect());
        decisions.retain(|decision| {
            before
                .as_ref()
                .is_none_or(|all| !all.contains(&key(decision)))
        });
        if arguments.json {
            let mut out = io::stdout().lock();
            for decision in &decisions {
                writeln!(out, "{}", audit::escaped_json(decision)?)?;
            }
        } else {
            table::print_rows(
                before.is_none().then_some(HEADINGS),
                decisions.into_iter().map(table_row),
            )?;
        }
        if unreadable > 0 && before.is_none() {
            writeln!(
                io::stderr(),
                "mcp-wezterm: {unreadable} line(s) of {} are damaged, and not shown",
                file.display()
            )?;
        }
        if !arguments.follow {
            return Ok(ExitCode::SUCCESS);
        }
        while size() == size_read {
            std::thread::sleep(FOLLOW_TIME);
        }
    }
}

fn table_row(mut decision: Decision) -> [String; 12] {
    decision.time = when::local(&decision.time);
    let mut cells = std::iter::once(decision.id.clone()).chain(row(decision));
    std::array::from_fn(|_| cells.next().unwrap_or_default())
}

pub(super) fn row(d: Decision) -> [String; 11] {
    let mut what = if d.command.is_empty() {
        format!("({})", d.tool)
    } else {
        d.command
    };
    if let Some(stdin) = d.stdin {
        what += &format!("  # stdin: {}", crate::text::excerpt(&stdin));
    }
    if !d.walls.is_empty() {
        what += &format!("  # the sandbox refused {}", d.walls.join("; "));
    }
    let at_wall = if d.walls.is_empty() {
        ""
    } else {
        ", met a wall"
    };
    [
        d.time,
        or_blank(d.client),
        or_blank(d.agent),
        or_blank(d.session),
        d.profile,
        or_blank(d.host),
        d.verdict,
        d.rule,
        format!("{} ({}){at_wall}", d.outcome, d.decided_by),
        d.ended_by.unwrap_or(or_blank(d.exit_code)),
        what,
    ]
}
