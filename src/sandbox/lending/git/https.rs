//! The stand-in for git's https helper.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use super::inside;
use super::packets::{self, RESPONSE_END, Section};
use super::request::{Route, Service};
use super::serve::serve;
use crate::environment::{find_program, own_command, own_path, variable};
use crate::paths::{real, stable_name};
use crate::sandbox::lending::lender::Lender;
use crate::sandbox::lending::stand_in::StandIn;
use crate::sandbox::lending::variables::Variables;

const NAME: &str = "git-remote-https";
/// The same program as the real helper. git puts its folder first on `PATH`.
const REAL_HELPER: &str = "git-remote-http";
const EXEC_PATH: &str = "GIT_EXEC_PATH";
/// Without it, cargo fetches with a library that meets no stand-in.
const CARGO_USES_GIT: &str = "CARGO_NET_GIT_FETCH_WITH_CLI";

pub(in crate::sandbox::lending) const HTTPS: StandIn = StandIn {
    name: NAME,
    set_up,
    run,
    serve,
};

fn set_up(_: &Lender, path: &Path, variables: &mut Variables) {
    if let Some(folder) = programs_with(path) {
        variables.set(EXEC_PATH, folder);
        if variable(CARGO_USES_GIT).is_none() {
            variables.set(CARGO_USES_GIT, "true");
        }
    }
}

/// git looks for a helper among its own programs first. So it is given a folder with a symlink to
/// each of those, and one to `stand_in`. That is made once for each installation of git.
fn programs_with(stand_in: &Path) -> Option<PathBuf> {
    let program = real(&find_program("git", &own_path())?);
    let installed = program.metadata().ok()?.ctime().to_string();
    let persons = variable(EXEC_PATH).unwrap_or_default();
    let name = stable_name(&[&program, installed.as_ref(), persons.as_ref()]);
    let folder = stand_in.with_file_name(format!("git-{name}"));
    // A launcher stays the same when the git behind it is replaced.
    let is_whole = || folder.join(REAL_HELPER).exists();
    if !is_whole() {
        let printed = own_command("git")?.arg("--exec-path").output().ok()?.stdout;
        let own = Path::new(std::ffi::OsStr::from_bytes(printed.trim_ascii_end()));
        let draft = folder.with_extension(crate::random::word(8));
        let make = || {
            fs::create_dir(&draft)?;
            symlink(stand_in, draft.join(NAME))?;
            for entry in own
                .read_dir()?
                .flatten()
                .filter(|entry| entry.file_name() != NAME)
            {
                symlink(entry.path(), draft.join(entry.file_name()))?;
            }
            if !is_whole() {
                let _ = fs::remove_dir_all(&folder);
            }
            fs::rename(&draft, &folder)
        };
        // Another keeper may have come first.
        if make().is_err() {
            let _ = fs::remove_dir_all(&draft);
        }
    }
    is_whole().then_some(folder)
}

fn run(arguments: Vec<OsString>) -> io::Result<ExitCode> {
    let url = arguments
        .last()
        .map(|url| url.to_string_lossy())
        .unwrap_or_default();
    let route = inside::route(NAME, &url)?;
    if route == Route::Direct {
        return Err(Command::new(REAL_HELPER).args(&arguments).exec());
    }
    let mut to_git = inside::to_git()?;
    let service = loop {
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        match line.trim_end() {
            "" => return Ok(ExitCode::SUCCESS),
            "capabilities" => to_git.write_all(b"connect\n\n")?,
            other => match other.strip_prefix("connect ").and_then(Service::of) {
                Some(service) => break service,
                None => return Err(io::Error::other("a login is lent only to fetch and push")),
            },
        }
    };
    if (route, service) == (Route::DirectIfPublic, Service::Fetch) && fetch_public(&arguments)? {
        return Ok(ExitCode::SUCCESS);
    }
    let channel = inside::connect(NAME, &url, service)?;
    to_git.write_all(b"\n")?;
    inside::carry(channel)
}

/// Has the real helper serve a fetch. False if the remote does not let it in.
fn fetch_public(arguments: &[OsString]) -> io::Result<bool> {
    let mut settings = variable("GIT_CONFIG_PARAMETERS").map_or(OsString::new(), |mut given| {
        given.push(" ");
        given
    });
    settings.push("'credential.helper='");
    let mut helper = Command::new(REAL_HELPER)
        .args(arguments)
        .envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_ASKPASS", "")])
        .env("GIT_CONFIG_PARAMETERS", settings)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let pipes = helper.stdin.take().zip(helper.stdout.take());
    let outcome = pipes.map_or(Ok(false), |(to, from)| {
        pass_on(to, io::BufReader::new(from))
    });
    helper.wait()?;
    outcome
}

/// The helper marks the end of each answer, which git does not expect on a connection.
fn pass_on(mut to_helper: impl Write, mut from_helper: impl Read) -> io::Result<bool> {
    let (mut to_git, mut first) = (inside::to_git()?, [0]);
    let asked = to_helper.write_all(b"stateless-connect git-upload-pack\n");
    if asked
        .and_then(|()| from_helper.read_exact(&mut first))
        .is_err()
        || first != *b"\n"
    {
        return Ok(false);
    }
    let greeting = Section::read(&mut from_helper)?.unwrap_or_default();
    to_git.write_all(&[b"\n", &*greeting.bytes].concat())?;
    while let Some(request) = Section::read(&mut io::stdin())? {
        to_helper.write_all(&request.bytes)?;
        loop {
            let packet = packets::read(&mut from_helper)
                .map_err(|_| io::Error::other("the connection to the remote has failed"))?;
            if packet == RESPONSE_END {
                break;
            }
            to_git.write_all(&packet)?;
        }
    }
    Ok(true)
}
