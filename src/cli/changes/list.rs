//! `mcp-wezterm changes`.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::{Value, json};

use super::select::Filter;
use crate::cli::setup::{Outcome, Setup};
use crate::cli::table;
use crate::cli::when;
use crate::store::audit::escaped_json;
use crate::text::clip;
use crate::undo::{History, Listed};

const HEADINGS: [&str; 6] = ["ID", "TIME", "AGENT", "FILES", "COMMAND", "PATHS"];
const COMMAND_CHARS: usize = 48;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Print a JSON array, with every path
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

pub(in crate::cli) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    let found = arguments.filter.apply(setup)?;
    let all = found
        .iter()
        .flat_map(|(history, all)| all.iter().map(move |one| (history, one)));
    if arguments.json {
        let entries: Vec<_> = all
            .map(|(history, one)| entry(history, one))
            .collect::<io::Result<_>>()?;
        writeln!(io::stdout(), "{}", escaped_json(&entries)?)?;
    } else if all.clone().next().is_none() {
        writeln!(io::stdout(), "no changes are recorded for this project")?;
    } else {
        table::print(HEADINGS, all.map(|(_, one)| row(one)))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn row(listed: &Listed) -> [String; 6] {
    let (about, brief) = (&listed.about, &listed.summary.brief);
    let remark = listed.remark().map(|remark| format!("({remark})"));
    let paths: Vec<_> = brief.paths.iter().cloned().chain(remark).collect();
    [
        about.id.clone(),
        when::local(&about.started_at.to_string()),
        about.who().into(),
        brief.to_string(),
        clip(&about.shown_command(), COMMAND_CHARS),
        paths.join(" "),
    ]
}

/// What can be rebuilt is only counted.
fn entry(history: &History, listed: &Listed) -> io::Result<Value> {
    let (about, brief, change) = (&listed.about, &listed.summary.brief, history.load(listed)?);
    let mut outcomes = change.outcomes();
    outcomes.retain(|one| !one.is_rebuildable);
    let paths: Vec<_> = outcomes.iter().map(|one| one.shown()).collect();
    Ok(json!({
        "id": about.id,
        "time": about.started_at.to_string(),
        "agent": about.agent,
        "by": about.author,
        "session": about.session,
        "command": about.command,
        "undoes": about.undoes,
        "created": brief.created,
        "modified": brief.modified,
        "deleted": brief.deleted,
        "paths": if change.is_dropped() { &brief.paths } else { &paths },
        "note": listed.remark(),
    }))
}
