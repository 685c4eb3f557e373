//! What git runs inside the walls in place of gpg and ssh-keygen.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf, absolute};
use std::process::{Command, ExitCode};

use super::armor::PublicKey;
use super::call::Call;
use super::request::{NAME, Reply, Request, gpg_home};
use crate::environment::variable;
use crate::sandbox::lending::channel::Channel;
use crate::sandbox::lending::variables::Variables;
use crate::sys::memory_file;
use crate::text::quote;

/// For an object, a signature and a public key.
const MAX_INPUT_BYTES: u64 = 3 << 20;
const DEFAULT_KEY: &str = "default-key";

pub(super) fn lead_git_to(stand_in: &Path, variables: &mut Variables) {
    variables.set_for_git("gpg.program", stand_in);
    variables.set_for_git("gpg.ssh.program", stand_in);
    let command = format!("{} {DEFAULT_KEY}", quote(&stand_in.to_string_lossy()));
    variables.set_for_git("gpg.ssh.defaultKeyCommand", command);
}

pub(super) fn run(arguments: Vec<OsString>) -> io::Result<ExitCode> {
    let words: Option<Vec<_>> = arguments.iter().map(|word| word.to_str()).collect();
    let words = words.unwrap_or_default();
    let call = Call::parse(&words);
    let request = match &call {
        Some(call) => request_for(call)?,
        None => (words == [DEFAULT_KEY]).then_some(Request::SshDefaultKey),
    };
    let Some(request) = request else {
        return Err(run_real_program(&arguments, None));
    };
    let channel = Channel::open(NAME)?;
    channel.send(&request)?;
    let Reply::Done {
        is_success,
        stdout,
        stderr,
    } = channel.receive_outcome()?
    else {
        return Err(run_real_program(&arguments, input_of(&request)));
    };
    match call {
        Some(Call::SshSign { object, .. }) => std::fs::write(format!("{object}.sig"), stdout)?,
        _ => io::stdout().write_all(stdout.as_bytes())?,
    }
    io::stderr().write_all(stderr.as_bytes())?;
    Ok(ExitCode::from(u8::from(!is_success)))
}

/// None if the command has all that it needs.
fn request_for(call: &Call<'_>) -> io::Result<Option<Request>> {
    let home = || gpg_home(&std::env::home_dir().unwrap_or_default());
    Ok(Some(match *call {
        Call::GpgSign { key } => Request::GpgSign {
            home: home(),
            key: key.into(),
            object: read(io::stdin())?,
        },
        Call::GpgVerify { signature } => Request::GpgVerify {
            home: home(),
            signature: text_of(signature)?,
            object: read(io::stdin())?,
        },
        Call::SshSign { key, object } => {
            let private = text_of(key.strip_suffix(".pub").unwrap_or(key));
            if private.is_ok_and(|text| !text.is_empty() && PublicKey::parse(&text).is_none()) {
                return Ok(None);
            }
            Request::SshSign {
                file: absolute(key)?,
                public_key: text_of(key).ok(),
                agent: variable("SSH_AUTH_SOCK").map(PathBuf::from),
                object: read(File::open(object)?)?,
            }
        }
        Call::SshVerify {
            signers,
            signature,
            ref check,
        } => Request::SshVerify {
            signers: absolute(signers)?,
            signature: text_of(signature)?,
            object: match check.principal {
                Some(_) => read(io::stdin())?,
                None => Vec::new(),
            },
            check: check.clone(),
        },
    }))
}

/// What was taken from standard input for `request`.
fn input_of(request: &Request) -> Option<&[u8]> {
    match request {
        Request::GpgSign { object, .. }
        | Request::GpgVerify { object, .. }
        | Request::SshVerify { object, .. } => Some(object),
        Request::SshSign { .. } | Request::SshDefaultKey => None,
    }
}

/// It returns only if it fails.
fn run_real_program(arguments: &[OsString], input: Option<&[u8]>) -> io::Error {
    let is_ssh = arguments.first().is_some_and(|first| first == "-Y");
    let name = if is_ssh { "ssh-keygen" } else { "gpg" };
    let mut command = Command::new(name);
    match input.map(memory_file) {
        Some(Ok(file)) => drop(command.stdin(file)),
        Some(Err(cause)) => return cause,
        None => {}
    }
    let cause = command.args(arguments).exec();
    io::Error::other(format!("cannot run {name}: {cause}"))
}

fn text_of(file: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read(File::open(file)?)?).into_owned())
}

fn read(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_INPUT_BYTES {
        let limit = MAX_INPUT_BYTES >> 20;
        return Err(io::Error::other(format!(
            "a signed commit or tag can have {limit} MiB at most. Shorten its message"
        )));
    }
    Ok(bytes)
}
