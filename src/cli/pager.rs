//! The person's pager.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use crate::environment::{own_path, variable};

/// Options of `less` for a text that is printed and left on the screen if it fits.
pub(super) const IF_LONG: &str = "FRX";
/// For a text that `top` covers again as soon as the pager ends.
pub(super) const ALWAYS: &str = "R";

/// Shows what `write` writes, and waits until the person has read it. `less_options` hold unless they have their own.
pub(super) fn page(
    less_options: &str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut pager = Command::new("/bin/sh");
    pager
        .args(["-c", "${PAGER:-$(command -v less || echo cat)}"])
        .env("PATH", own_path());
    pager.envs(variable("LESS").is_none().then_some(("LESS", less_options)));
    let mut pager = pager.stdin(Stdio::piped()).spawn()?;
    let written = pager
        .stdin
        .take()
        .map_or(Ok(()), |mut input| write(&mut input));
    pager.wait()?;
    match written {
        // The person has quit before the end.
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
