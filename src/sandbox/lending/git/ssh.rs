//! The stand-in for the ssh that git runs.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use super::inside;
use super::request::{Request, Route, Service};
use super::serve::serve;
use crate::sandbox::lending::channel::Channel;
use crate::sandbox::lending::lender::Lender;
use crate::sandbox::lending::stand_in::StandIn;
use crate::sandbox::lending::variables::Variables;
use crate::text::quote;

/// By this name git knows which options it takes.
const NAME: &str = "ssh";

pub(in crate::sandbox::lending) const SSH: StandIn = StandIn {
    name: NAME,
    set_up,
    run,
    serve,
};

/// Go and npm set this variable if it is missing, and it comes before `core.sshCommand`.
fn set_up(_: &Lender, path: &Path, variables: &mut Variables) {
    if let Some(path) = path.to_str() {
        variables.set("GIT_SSH_COMMAND", quote(path));
    }
}

fn run(arguments: Vec<OsString>) -> io::Result<ExitCode> {
    let words: Vec<_> = arguments
        .iter()
        .map(|word| word.to_string_lossy())
        .collect();
    let words: Vec<_> = words.iter().map(|word| &**word).collect();
    if words
        .last()
        .is_some_and(|last| last.starts_with("git-lfs-"))
    {
        let channel = Channel::open(NAME)?;
        channel.send(&Request::Lfs)?;
        return channel.receive_outcome().map(|()| ExitCode::FAILURE);
    }
    match wanted(&words) {
        Some((url, service)) if inside::route(NAME, &url)? != Route::Direct => {
            inside::carry(inside::connect(NAME, &url, service)?)
        }
        _ => Err(Command::new(NAME).args(arguments).exec()),
    }
}

/// None unless these are the arguments of a plain fetch or push.
fn wanted(words: &[&str]) -> Option<(String, Service)> {
    let (mut words, mut port) = (words, None);
    let (host, command) = loop {
        words = match words {
            [host, command] => break (host, command),
            ["-4" | "-6", rest @ ..] | ["-o", "SendEnv=GIT_PROTOCOL", rest @ ..] => rest,
            ["-p", number, rest @ ..] => {
                port = Some(number);
                rest
            }
            _ => return None,
        };
    };
    let (program, path) = command.strip_suffix('\'')?.split_once(" '")?;
    let host = match host.rsplit_once('@') {
        _ if !host.contains(':') => host.to_string(),
        Some((user, address)) => format!("{user}@[{address}]"),
        None => format!("[{host}]"),
    };
    let url = match (port, path.chars().next()?) {
        (None, _) => format!("{host}:{path}"),
        (Some(port), '/') => format!("ssh://{host}:{port}{path}"),
        (Some(port), '~') => format!("ssh://{host}:{port}/{path}"),
        (Some(port), _) => format!("ssh://{host}:{port}/~/{path}"),
    };
    Some((url, Service::of(program)?))
}
