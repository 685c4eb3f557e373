//! What the person's ssh configuration means for a host.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::timeout;

use super::route::Route;
use crate::background::blocking;
use crate::environment::command_path;

/// Neither call connects, but `Match exec` may run anything.
const PATIENCE: Duration = Duration::from_secs(5);
/// Settings under which no command would run, as `ssh -G` names them, and the value that is needed.
/// An ssh before 8.7 knows none of them, and would refuse the option.
const NEEDED: [(&str, &str); 3] = [
    ("stdinnull", "no"),
    ("sessiontype", "default"),
    ("forkafterauthentication", "no"),
];

impl Route {
    /// Undoes settings that keep commands from running, and takes the person's own open connection
    /// if there is one: it may have needed a second factor.
    pub(crate) async fn fit_to_settings(mut self) -> Self {
        // ssh may be in a folder that only the login profile adds.
        command_path().await;
        let settings = self.ask(&["-G"]).await.unwrap_or_default();
        let value = |key: &str| {
            settings
                .lines()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
        };
        for (key, needed) in NEEDED {
            if value(key).is_some_and(|value| value != needed) {
                self.overrides.push(format!("-o{key}={needed}"));
            }
        }
        self.is_borrowed =
            value("controlpath").is_some() && self.ask(&["-O", "check"]).await.is_some();
        self
    }

    /// What ssh prints, if it succeeds. Where it fails, connecting will say why.
    async fn ask(&self, options: &'static [&str]) -> Option<String> {
        let route = self.clone();
        let start = move || {
            let mut ssh = route.plain_command();
            ssh.args(options).args(route.destination.arguments());
            ssh.stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(Stdio::null());
            crate::sys::in_own_session(&mut ssh);
            Ok(Command::from(ssh).kill_on_drop(true).spawn().ok())
        };
        let ssh = blocking(start).await.ok()??;
        let said = timeout(PATIENCE, ssh.wait_with_output()).await.ok()?.ok()?;
        (said.status.success()).then(|| String::from_utf8_lossy(&said.stdout).into())
    }
}
