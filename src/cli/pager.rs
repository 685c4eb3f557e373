//! The person's pager.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use crate::environment::{own_path, variable};

/// Options of `less` for a text that is printed and left on the screen if it fits.
pub(super) const IF_LONG: &str = "FRX";
/// For a text that `top` covers again as soon as the pager ends.
pub(super) const ALWAYS: &str = "R";

const PAGER: &str = "pager=${PAGER:-$(command -v less || echo cat)}; $pager";
/// These pagers end without waiting for a key.
const THEN_WAIT: &str =
    "; case ${pager##*/} in cat|more) printf '\\nEnter goes back '; read -r _ </dev/tty;; esac";

/// Shows what `write` writes, and waits until the person has read it. `less_options` hold unless they have their own.
pub(super) fn page(
    less_options: &str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let (mut script, mut less) = (
        PAGER.to_owned(),
        variable("LESS").unwrap_or(less_options.into()),
    );
    if less_options == ALWAYS {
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
