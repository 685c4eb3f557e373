//! Runs the person's git for one remote, and tells what it said without their secrets.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use super::remote::Remote;
use super::secrets;
use super::settings::Settings;
use crate::sandbox::lending::channel::Channel;
use crate::sandbox::lending::lender::Lender;
use crate::sandbox::lending::outside::{Finished, Outside};
use crate::sandbox::registries::Echoes;
use crate::sandbox::want::Loan;
use crate::secrets::{mask_shapes, without_logins};
use crate::sys::memory_file;
use crate::text::{clip, inert};

/// For logging in and listing the refs. A helper or key that waits for the person gets this long.
pub(super) const LOGIN_TIME: Duration = Duration::from_secs(60);
/// The command's own deadline usually comes first.
const TRANSFER_TIME: Duration = Duration::from_secs(3600);
const OLDEST_VERSION: (u32, u32) = (2, 32);
const MAX_SAID_LINES: usize = 100;
/// Of too many, these are kept from the start, and the rest from the end.
const FIRST_SAID_LINES: usize = 30;
const MAX_LINE_CHARS: usize = 500;

/// Of git's own variables, only these are kept. The others trace, prompt or choose a repository.
const KEPT_VARIABLES: [&str; 4] = ["GIT_SSL_", "GIT_PROXY_SSL_", "GIT_HTTP_", "GIT_EXEC_PATH"];
const VARIABLES: [(&str, &str); 8] = [
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_ALLOW_PROTOCOL", "ssh:https"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("GCM_INTERACTIVE", "never"),
    // Its messages are told apart by their words.
    ("LANGUAGE", "en"),
];
const ENTRIES: [(&str, &str); 5] = [
    ("http.followRedirects", "false"),
    ("core.hooksPath", "/dev/null"),
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
    ("uploadpack.allowFilter", "true"),
];
/// The lines of git, ssh and the remote. A wrapper of the person's may print anything.
const STARTS: [&str; 6] = [
    "fatal: ", "FATAL: ", "error: ", "remote:", "ssh: ", "ERROR: ",
];
const SSH_SIGNS: [&str; 2] = [": Permission denied (", "Host key verification failed"];

pub(super) struct PersonsGit<'a> {
    pub(super) lender: &'a Lender,
    /// That by which the remote is read. None after a yes that was for this connection alone.
    pub(super) loan: Option<Loan>,
    pub(super) remote: Remote,
    pub(super) settings: Settings,
    pub(super) channel: &'a Channel,
    /// Holds every repository that it works in.
    pub(super) folder: &'a Path,
}

/// One run of it.
pub(super) struct Run<'a> {
    git: &'a PersonsGit<'a>,
    outside: Outside<'a>,
    time_limit: Duration,
}

impl PersonsGit<'_> {
    /// `words` are split at spaces. Without a repository, it works in none.
    pub(super) fn command(&self, repository: Option<&Path>, words: &str) -> io::Result<Run<'_>> {
        let mut outside = Outside::new(self.lender, "git").map_err(io::Error::other)?;
        outside.caller = Some(self.channel.0.as_fd());
        outside.own_folders.push(self.folder.into());
        let command = &mut outside.command;
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if name.starts_with("GIT_") && !KEPT_VARIABLES.iter().any(|kept| name.starts_with(kept))
            {
                command.env_remove(name);
            }
        }
        command
            .envs(VARIABLES)
            .envs(self.settings.variables.iter().cloned());
        let persons = self
            .settings
            .entries
            .iter()
            .map(|(key, value)| (&**key, &**value));
        let entries: Vec<_> = persons.chain(ENTRIES).collect();
        command.env("GIT_CONFIG_COUNT", entries.len().to_string());
        for (index, (key, value)) in entries.into_iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        command.envs(repository.map(|folder| ("GIT_DIR", folder)));
        command.args(words.split(' '));
        Ok(Run {
            git: self,
            outside,
            time_limit: TRANSFER_TIME,
        })
    }

    /// An older one would ignore the settings that it is given.
    pub(super) fn check_version(&self) -> io::Result<()> {
        let printed = self.command(None, "version")?.within(LOGIN_TIME).output()?;
        let mut numbers = printed
            .split([' ', '.'])
            .filter_map(|word| word.parse().ok());
        match numbers.next().zip(numbers.next()) >= Some(OLDEST_VERSION) {
            true => Ok(()),
            false => Err(io::Error::other(
                "a login can be lent only with git 2.32 or later. Have the person upgrade git",
            )),
        }
    }

    /// A command can keep its connection open for as long as it likes, so each download checks this anew.
    pub(super) fn check_loan(&self) -> io::Result<()> {
        let refuse = |why| io::Error::other(format!("the person's login is no longer lent: {why}"));
        (self.loan.iter()).try_for_each(|loan| self.lender.permit(loan).map_err(refuse))
    }

    /// The lines of `stderr` that a command may see. A remote's reason is usually among the last.
    pub(super) fn said(&self, stderr: &str) -> Vec<String> {
        let may_pass = |line: &&str| {
            STARTS.iter().any(|start| line.starts_with(start))
                || SSH_SIGNS.iter().any(|sign| line.contains(sign))
        };
        let mut lines: Vec<_> = stderr.lines().filter(may_pass).collect();
        let left_out = lines.len().saturating_sub(MAX_SAID_LINES);
        let gap = format!("remote: ({left_out} lines are left out)");
        if left_out > 0 {
            lines.splice(FIRST_SAID_LINES..FIRST_SAID_LINES + left_out, [&*gap]);
        }
        let mask = self.mask(stderr);
        lines.iter().map(|line| mask(line.trim_end())).collect()
    }

    /// Makes a line safe to show, of the run that printed `stderr`.
    pub(super) fn mask(&self, stderr: &str) -> impl Fn(&str) -> String {
        let known = self.settings.secrets.iter().map(String::as_str);
        let echoes = Echoes::of_secrets(known.chain(secrets::from_helpers(stderr)));
        move |line| {
            let line = String::from_utf8_lossy(&echoes.masked(line.as_bytes())).into_owned();
            let line = mask_shapes(&without_logins(&line).unwrap_or(line));
            inert(&clip(&line, MAX_LINE_CHARS))
        }
    }

    pub(super) fn failure(&self, finished: &Finished) -> io::Error {
        let mut lines = vec!["the person's git, which runs outside the walls, has failed".into()];
        lines.extend(finished.kept_from.clone());
        lines.extend(self.said(&finished.stderr));
        io::Error::other(lines.join("\n"))
    }
}

impl Run<'_> {
    pub(super) fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.outside.command.args(words);
        self
    }

    pub(super) fn env(mut self, name: &str, value: &str) -> Self {
        self.outside.command.env(name, value);
        self
    }

    pub(super) fn within(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// It is ended before it fills the disk.
    pub(super) fn storing_objects(mut self) -> Self {
        self.outside.fills = Some(self.git.folder);
        self
    }

    pub(super) fn reading(mut self, input: impl AsRef<[u8]>) -> io::Result<Self> {
        self.outside.input = Some(memory_file(input.as_ref())?.into());
        Ok(self)
    }

    pub(super) fn reading_the_channel(mut self) -> io::Result<Self> {
        self.outside.input = Some(self.socket()?);
        Ok(self)
    }

    pub(super) fn writing_to_the_channel(mut self) -> io::Result<Self> {
        self.outside.output = Some(self.socket()?);
        Ok(self)
    }

    fn socket(&self) -> io::Result<OwnedFd> {
        self.git.channel.0.as_fd().try_clone_to_owned()
    }

    pub(super) fn finish(self) -> io::Result<Finished> {
        self.outside.run(self.time_limit).map_err(io::Error::other)
    }

    /// What it prints, if it succeeds.
    pub(super) fn output(self) -> io::Result<String> {
        let git = self.git;
        match self.finish()? {
            Finished {
                code: 0, stdout, ..
            } => Ok(String::from_utf8_lossy(&stdout).into_owned()),
            failed => Err(git.failure(&failed)),
        }
    }
}
