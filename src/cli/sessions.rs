//! `mcp-wezterm sessions`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::setup::{Outcome, Setup};
use super::table::{self, or_blank};
use crate::store::strays;
use crate::text::clip;
use crate::tools::list_sessions::Listing;

const COMMAND_CHARS: usize = 60;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print a JSON array, with the fields of list_sessions
    #[arg(long)]
    json: bool,
    /// Also list those that have ended
    #[arg(short, long)]
    all: bool,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    let files = setup.state.survey()?.into_iter().map(|probe| probe.file);
    let files = files.chain(strays::find(&setup.state).into_iter().map(|(file, _)| file));
    let shown = files.filter(|file| arguments.all || !file.status.is_ended());
    let listings: Vec<_> = shown
        .map(|file| Listing::new(file.about, &file.status))
        .collect();
    if arguments.json {
        writeln!(io::stdout(), "{:#}", serde_json::json!(listings))?;
        return Ok(ExitCode::SUCCESS);
    }
    let row = |listing: Listing| {
        [
            listing.session_id,
            or_blank(listing.name),
            or_blank(listing.agent),
            listing.kind.into(),
            listing.profile,
            listing.status.into(),
            or_blank(listing.exit_code),
            or_blank(listing.wezterm_pane_id),
            or_blank(listing.host.map(|host| host + ":")) + &or_blank(listing.cwd),
            clip(&or_blank(listing.command), COMMAND_CHARS),
        ]
    };
    table::print(
        [
            "ID", "NAME", "AGENT", "KIND", "PROFILE", "STATUS", "EXIT", "PANE", "FOLDER", "COMMAND",
        ],
        listings.into_iter().map(row),
    )?;
    Ok(ExitCode::SUCCESS)
}
