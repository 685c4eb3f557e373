//! The settings, as the rest of the program sees them once the file is read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Config {
    /// None for the built-in configuration.
    pub(crate) path: Option<PathBuf>,
    pub(crate) profiles: Vec<Profile>,
    pub(crate) default_profile: String,
    pub(crate) backend: Backend,
    pub(crate) shell: Shell,
    pub(crate) max_wait: Duration,
    pub(crate) confirm_timeout: Duration,
    pub(crate) ssh_config: Option<PathBuf>,
    pub(crate) max_sessions: usize,
    pub(crate) max_log_bytes: u64,
    /// None for never.
    pub(crate) idle_ttl: Option<Duration>,
}

/// A profile, with the global lists folded in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Profile {
    pub(crate) name: String,
    pub(crate) writes: bool,
    pub(crate) confirm: bool,
    pub(crate) confirm_methods: Vec<ConfirmMethod>,
    pub(crate) allow: Vec<String>,
    pub(crate) deny: Vec<String>,
    pub(crate) allowed_paths: Vec<PathBuf>,
    /// None for any host.
    pub(crate) allowed_hosts: Option<Vec<String>>,
    pub(crate) confine: Confine,
    /// None for never.
    pub(crate) default_timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backend {
    Auto,
    Wezterm,
    Embedded,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Shell {
    #[default]
    Bash,
    Zsh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConfirmMethod {
    Zenity,
    Elicitation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Confine {
    Auto,
    Required,
    Off,
}

impl Shell {
    pub(crate) fn program(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Zsh => "zsh",
        }
    }
}

impl ConfirmMethod {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Zenity => "zenity",
            Self::Elicitation => "elicitation",
        }
    }
}

impl Profile {
    /// Whether the kernel has anything to enforce.
    pub(crate) fn wants_confinement(&self) -> bool {
        let everywhere = self.allowed_paths.iter().any(|p| p == Path::new("/"));
        self.confine != Confine::Off && !(self.writes && everywhere)
    }
}

pub(crate) fn expand_home(path: &Path, home: &Path) -> PathBuf {
    match path.strip_prefix("~") {
        Ok(rest) => home.components().chain(rest.components()).collect(),
        Err(_) => path.to_owned(),
    }
}
