//! What `init` and `uninit` print. Paths and settings in it are other people's text.

use std::io::{self, Write};

use crate::text::inert_lines;

pub(super) const DRY_RUN: &str = "Nothing was changed. Run it without --dry-run to do this.";

pub(super) fn say(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", inert_lines(line))
}

pub(super) fn complain(line: &str) -> io::Result<()> {
    writeln!(io::stderr(), "mcp-wezterm: {}", inert_lines(line))
}
