//! `mcp-wezterm client-config`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::client::Client;
use super::document::Document;
use super::entry::{APPROVAL_MEANS, Entry};
use super::program::is_in_cache;
use crate::cli::setup::{Outcome, Setup};
use crate::sys::this_program;

pub(in crate::cli) fn run(setup: &Setup, client: Client) -> Outcome {
    setup.config()?;
    let (program, mut remarks) = (this_program(), io::stderr());
    let mut document = Document::parse("", client == Client::Codex).map_err(io::Error::other)?;
    let written = Entry::new(setup, &program)?.write(client, true, &mut document);
    written.map_err(io::Error::other)?;
    writeln!(io::stdout(), "{}", document.text().trim())?;
    if let Some(setting) = client.approval() {
        writeln!(remarks, "{setting} {APPROVAL_MEANS}")?;
    }
    if is_in_cache(&program) {
        writeln!(
            remarks,
            "This path is in a cache, and goes when that is cleaned. `mcp-wezterm init` makes a copy that stays."
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
