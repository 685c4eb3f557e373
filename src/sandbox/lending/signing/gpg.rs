//! Signatures by gpg keys.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use rustix::event::PollFlags;

use super::armor::{is_pgp_signature, signature_packet};
use super::errand::{Errand, READING_TIME, SIGNING_TIME, not_signed};
use super::failure::Failure;
use super::request::{Reply, gpg_home};
use super::settings::Named;
use super::verdict::passed_on;
use crate::environment::own_command;
use crate::permissions::KeyKind;
use crate::sys::awaited::Awaited;
use crate::sys::{self, in_own_session, memory_file};
use crate::text::{excerpt, misleads, quote};

const PROGRAM: &str = "gpg";
const MAX_KEY_NAME_BYTES: usize = 256;
/// A short id has this many.
const MIN_ID_DIGITS: usize = 8;
/// git looks for this line, and reads no further.
const CREATED: &str = "\n[GNUPG:] SIG_CREATED \n";
/// A signature is a command's text. It must not fetch or import a key, nor start a viewer.
const ONLY_CHECK: [&str; 6] = [
    "--batch",
    "--no-tty",
    "--disable-dirmngr",
    "--no-auto-key-retrieve",
    "--no-auto-key-import",
    "--verify-options=no-show-photos",
];

/// So that one signature's agent is not stopped under another.
static SIGNING: Mutex<()> = Mutex::new(());

pub(super) fn sign(errand: &Errand<'_>, key: &str, object: &[u8]) -> Result<Reply, Failure> {
    let settings = errand.settings()?;
    let named = settings.naming(|value| value == key);
    let is_showable =
        key.len() <= MAX_KEY_NAME_BYTES && !key.contains(misleads) && !key.starts_with('-');
    if !is_showable || !(named == Named::ByPerson || names_one_key(key)) {
        return Err(Failure::VagueKey(excerpt(key)));
    }
    let name = settings.gpg_program.as_deref().unwrap_or(PROGRAM);
    let mut signer = errand.program(name)?;
    errand.borrow(KeyKind::Gpg, key, named, object)?;

    let _turn = SIGNING.lock().unwrap_or_else(PoisonError::into_inner);
    let _agent = errand
        .is_persons(&gpg_home(errand.home()))
        .then(passing_agent);
    signer.input = Some(memory_file(object)?.into());
    signer.command.args(["--status-fd=2", "-bsau", key]);
    let ended = signer.run(SIGNING_TIME)?;
    let signature = String::from_utf8_lossy(&ended.stdout);
    if ended.code == 0 && is_pgp_signature(&signature) {
        return Ok(Reply::success(signature.into(), CREATED));
    }
    let unlock = format!("echo | gpg -su {} >/dev/null", quote(key));
    Err(not_signed(name, ended, key, &unlock))
}

/// gpg would take any part of a name, from which the person could not tell the key.
fn names_one_key(key: &str) -> bool {
    let id = key.trim_start_matches("0x").trim_end_matches('!');
    let is_address = key
        .split_once('@')
        .is_some_and(|(user, host)| !user.is_empty() && !host.is_empty());
    is_address || (id.len() >= MIN_ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// A gpg-agent for as long as the result lives, unless the person has one running. gpg cannot start
/// its own, as it may not listen, and one that stayed would count as the command's process.
fn passing_agent() -> io::Result<(Awaited, io::PipeWriter)> {
    let mut command = own_command("gpg-agent").ok_or(io::ErrorKind::NotFound)?;
    let ((input, mut feed), (echo, output)) = (io::pipe()?, io::pipe()?);
    // The agent runs `cat` once it listens, and ends after it, even if this keeper is killed.
    command
        .args(["--daemon", "--no-detach", "cat"])
        .env_remove("GPG_TTY");
    command.stdin(input).stdout(output).stderr(Stdio::null());
    in_own_session(&mut command);
    feed.write_all(b"\n")?;
    let agent = Awaited::start(move || command.spawn())?;
    sys::wait(
        &[(echo.as_fd(), PollFlags::IN)],
        Some(Instant::now() + READING_TIME),
    )?;
    Ok((agent, feed))
}

pub(super) fn verify(
    errand: &Errand<'_>,
    signature: &str,
    object: &[u8],
) -> Result<Reply, Failure> {
    let packet = signature_packet(signature).ok_or(Failure::NotASignature)?;
    let (settings, scratch) = (errand.settings()?, errand.scratch()?);
    let name = settings.gpg_program.as_deref().unwrap_or(PROGRAM);
    let mut checker = errand.program_with(name, object, &scratch)?;
    (checker.command.args(ONLY_CHECK))
        .args(["--keyid-format=long", "--status-fd=1", "--verify"])
        .arg(scratch.write("signature", &packet)?)
        .arg("-");
    let ended = checker.run(READING_TIME)?;
    let (stdout, stderr) = passed_on(&String::from_utf8_lossy(&ended.stdout), &ended.stderr);
    Ok(Reply::Done {
        is_success: ended.code == 0,
        stdout,
        stderr,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_named_by_its_id_or_its_address() {
        assert!(
            ["A B <a@example.org>", "0x1234ABCD1234ABCD!"]
                .into_iter()
                .all(names_one_key)
        );
        assert!(
            !["", "a", "@", "Release", "*"]
                .into_iter()
                .any(names_one_key)
        );
    }
}
