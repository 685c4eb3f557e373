//! The person's pager.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use crate::environment::{own_path, variable};

/// When the pager waits for the person.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    /// A text that fits is printed and left on the screen.
    IfLong,
    /// For a text that `top` covers again as soon as the pager ends.
    Always,
}

const PAGER: &str = "pager=${PAGER:-$(command -v less || echo cat)}; $pager";
/// These pagers end without waiting for a key.
const THEN_WAIT: &str =
    "; case ${pager##*/} in cat|more) printf '\\nEnter goes back '; read -r _ </dev/tty;; esac";

/// Shows what `write` writes, and waits until the person has read it.
pub(super) fn page(
    wait: Wait,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let options = match wait {
        Wait::IfLong => "FRX",
        Wait::Always => "R",
    };
    let mut less = variable("LESS").unwrap_or(options.into());
    let mut script = PAGER.to_owned();
    if wait == Wait::Always {
        script += THEN_WAIT;
        // With the person's own F, `less` would end at once on a short text.
        less.push(" -+F");
    }
    let mut pager = Command::new("/bin/sh");
    pager
        .args(["-c", &script])
        .env("PATH", own_path())
        .env("LESS", less);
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
