//! `mcp-wezterm grants`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use super::setup::{Outcome, Setup};
use super::table::{self, or_blank};
use crate::permissions::{Grant, Grants};
use crate::store::audit::escaped_json;
use crate::store::grants;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    let Grants(grants) = grants::listed(&setup.state)?;
    if arguments.json {
        writeln!(io::stdout(), "{}", escaped_json(&grants)?)?;
    } else {
        let headings = ["ID", "TIME", "PROFILE", "HOST", "PROJECT", "ALLOWS"];
        table::print(headings, grants.into_iter().map(row))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn row(grant: Grant) -> [String; 6] {
    let folders = grant.scope.project.iter().flat_map(|found| found.folders());
    let folders: Vec<_> = folders.map(Path::to_string_lossy).collect();
    [
        grant.id,
        super::when::local(&grant.time),
        grant.scope.profile,
        or_blank(grant.scope.host),
        folders.join(" with "),
        match grant.agent {
            Some(agent) => format!("{}, until {agent} exits", grant.allowed),
            None => grant.allowed.to_string(),
        },
    ]
}
