//! What leads a confined command to the stand-ins. This is the only place that adds to `GIT_CONFIG_*`.

use std::ffi::OsString;
use std::process::Command;

const COUNT: &str = "GIT_CONFIG_COUNT";

#[derive(Default)]
pub(in crate::sandbox) struct Variables {
    plain: Vec<(&'static str, OsString)>,
    git_settings: Vec<(String, OsString)>,
}

impl Variables {
    /// The caller's own `env` comes before it.
    pub(in crate::sandbox) fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.plain.push((name, value.into()));
    }

    /// It comes before git's files, but not before `git -c`.
    pub(in crate::sandbox) fn set_for_git(&mut self, key: &str, value: impl Into<OsString>) {
        self.git_settings.push((key.into(), value.into()));
    }

    pub(in crate::sandbox) fn add_plain(&self, command: &mut Command) {
        command.envs(self.plain.iter().map(|(name, value)| (name, value)));
    }

    /// The settings that `command` has or inherits keep their numbers, and these follow.
    pub(in crate::sandbox) fn add_git_settings(&self, command: &mut Command) {
        if self.git_settings.is_empty() {
            return;
        }
        let own = command.get_envs().find(|(name, _)| *name == COUNT);
        let count = own.map_or_else(|| std::env::var_os(COUNT), |(_, own)| own.map(Into::into));
        let count = count.and_then(|count| count.to_str()?.parse::<u16>().ok());
        let first = usize::from(count.unwrap_or(0));
        for (index, (key, value)) in (first..).zip(&self.git_settings) {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        command.env(COUNT, (first + self.git_settings.len()).to_string());
    }
}
