//! What the person's ssh configuration means for a host.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::route::{Route, cannot_run};
use crate::background::blocking;
use crate::clock::patience;
use crate::environment::is_agents_file;
use crate::error::{Code, Error, Result};
use crate::login::{command_path, start_screened};

/// Neither call connects, but `Match exec` may run anything.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
/// Settings under which no command would run, as `ssh -G` names them, and the value that is needed.
/// An ssh before 8.7 knows none of them, and would refuse the option.
const NEEDED: [(&str, &str); 3] = [
    ("stdinnull", "no"),
    ("sessiontype", "default"),
    ("forkafterauthentication", "no"),
];

/// Settings that name what ssh runs or loads on this machine once it connects.
const RUNS_LOCALLY: [&str; 4] = [
    "proxycommand",
    "knownhostscommand",
    "pkcs11provider",
    "securitykeyprovider",
];

fn uses_agents_file(file: &Path) -> Error {
    Code::SshFailed.because(format!(
        "the person's ssh configuration uses {}, which agents can write, and ssh would act on it outside the sandbox. The person has to move that file out of the project",
        crate::text::inert(&file.to_string_lossy())
    ))
}

impl Route {
    /// Undoes settings that keep commands from running, and takes the person's own open connection
    /// if there is one: it may have needed a second factor.
    pub(crate) async fn fit_to_settings(mut self) -> Result<Self> {
        // ssh may be in a folder that only the login profile adds.
        command_path().await;
        let settings = self.ask(&["-G"]).await?.unwrap_or_default();
        let value = |key: &str| {
            settings
                .lines()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
        };
        let commands = RUNS_LOCALLY.into_iter().filter_map(value);
        let words = commands.flat_map(|line| line.split([' ', '\t', '\'', '"', '=']));
        let words: Vec<_> = words.map(String::from).collect();
        let planted = move || Ok(words.into_iter().find(|word| is_agents_file(word)));
        if let Some(file) = blocking(planted).await? {
            return Err(uses_agents_file(file.as_ref()));
        }
        for (key, needed) in NEEDED {
            if value(key).is_some_and(|value| value != needed) {
                self.overrides.push(format!("-o{key}={needed}"));
            }
        }
        self.is_borrowed =
            value("controlpath").is_some() && self.ask(&["-O", "check"]).await?.is_some();
        Ok(self)
    }

    /// What ssh prints, if it succeeds. Where it fails, connecting will say why.
    async fn ask(&self, options: &'static [&str]) -> Result<Option<String>> {
        let route = self.clone();
        let make = move || {
            let mut ssh = route.plain_command();
            ssh.args(options).args(route.destination.arguments());
            ssh.stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(Stdio::null());
            crate::sys::in_own_session(&mut ssh);
            let mut ssh = Command::from(ssh);
            ssh.kill_on_drop(true);
            Ok(ssh)
        };
        let mut ssh = blocking(move || start_screened(make).map_err(cannot_run)).await?;
        let listen = async {
            let mut said = Vec::new();
            let mut output = ssh.child.stdout.take()?.take(MAX_SETTINGS_BYTES);
            output.read_to_end(&mut said).await.ok()?;
            let is_success = ssh.child.wait().await.ok()?.success();
            is_success.then(|| String::from_utf8_lossy(&said).into())
        };
        let said = timeout(patience(PATIENCE), listen).await.ok().flatten();
        ssh.refused()
            .map_or(Ok(said), |file| Err(uses_agents_file(file)))
    }
}
