//! The settings, as the rest of the program sees them once the file is read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) const PROJECT: &str = "$PROJECT";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Config {
    /// None for the built-in configuration.
    pub(crate) path: Option<PathBuf>,
    pub(crate) extends_built_in: bool,
    pub(crate) profiles: Vec<Profile>,
    pub(crate) default_profile: String,
    pub(crate) backend: Backend,
    pub(crate) shell: Shell,
    pub(crate) max_wait: Duration,
    pub(crate) confirm_timeout: Duration,
    pub(crate) ssh_config: Option<PathBuf>,
    pub(crate) max_sessions: usize,
    pub(crate) max_log_bytes: u64,
    pub(crate) max_disk_bytes: u64,
    /// Zero turns undo off.
    pub(crate) max_undo_bytes: u64,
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
    /// Without `$PROJECT`, which is different for each call.
    pub(crate) allowed_paths: Vec<PathBuf>,
    /// Whether `ALLOWED_PATHS` has `$PROJECT`. The kernel then judges paths, not the lists.
    pub(crate) is_workspace: bool,
    /// These and the next three may start with `$PROJECT`.
    pub(crate) read_paths: Vec<PathBuf>,
    /// The allow list does not read these, except for `read_paths` and the toolchains.
    pub(crate) private_paths: Vec<PathBuf>,
    pub(crate) protected_paths: Vec<PathBuf>,
    pub(crate) hidden_paths: Vec<PathBuf>,
    /// Patterns of names, with `*` and `?`.
    pub(crate) hidden_env: Vec<String>,
    pub(crate) pass_env: Vec<String>,
    pub(crate) network: Network,
    pub(crate) allowed_domains: Vec<String>,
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
    /// `top`, `approve` and `deny`.
    Terminal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Confine {
    Auto,
    Required,
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    #[default]
    Any,
    Ask,
    None,
}

impl Config {
    /// The first profile that runs commands outside the walls on a person's yes.
    pub(crate) fn asking_profile(&self) -> Option<&Profile> {
        let asks = |p: &&Profile| p.writes && p.confirm && !p.wants_confinement();
        self.profiles.iter().find(asks)
    }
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
            Self::Terminal => "terminal",
        }
    }
}

impl Profile {
    /// Whether the kernel has anything to enforce.
    pub(crate) fn wants_confinement(&self) -> bool {
        let everywhere = self.allowed_paths.iter().any(|p| p == Path::new("/"));
        self.confine != Confine::Off && !(self.writes && everywhere)
    }

    /// Whether it has no walls of its own, yet keeps something from commands. Its allow list then
    /// runs inside read-only walls.
    pub(crate) fn walls_allow_list(&self) -> bool {
        let keeps_paths = !self.hidden_paths.is_empty() || !self.private_paths.is_empty();
        self.confine != Confine::Off
            && !self.wants_confinement()
            && (keeps_paths || self.network != Network::Any)
    }

    /// Whether what it can reach depends on the agent's project.
    pub(crate) fn follows_project(&self) -> bool {
        self.is_workspace || self.read_paths.iter().any(|path| path.starts_with(PROJECT))
    }
}
