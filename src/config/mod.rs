//! The configuration file: where it is found, what it may say, and the defaults.

mod document;
mod values;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Code, Result};
use crate::text::excerpt;

/// Below the home folder.
pub(crate) const USUAL_CONFIG: &str = ".config/mcp-wezterm/config.yaml";
const BUILT_IN: &str = include_str!("../../config.yaml");
const MAX_CONFIG_BYTES: u64 = 1 << 20;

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

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error(
        "cannot read the configuration {path}: {cause}. Fix the path given by --config or CONFIG"
    )]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path}: {cause}")]
    Invalid { path: PathBuf, cause: String },
    #[error("--profiles names `{name}`, but the configuration has only: {known}")]
    NoSuchProfile { name: String, known: String },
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

impl Config {
    /// Reads `named`, else the person's file, else the built-in one. The working folder is never
    /// searched, since an agent may be able to write it.
    pub(crate) fn load(named: Option<&Path>, home: &Path) -> Result<Self, ConfigError> {
        let usual = home.join(USUAL_CONFIG);
        // A dangling link counts as present: falling back would silently drop the person's rules.
        let present = usual.symlink_metadata().is_ok();
        let named = named.map(|path| expand_home(path, home));
        let path = named.or(present.then_some(usual));
        let bytes = match &path {
            Some(path) => read_bounded(path).map_err(|cause| ConfigError::Unreadable {
                path: path.clone(),
                cause,
            })?,
            None => BUILT_IN.into(),
        };
        match document::parse(&bytes, home) {
            Ok(config) => Ok(Self {
                path: path.and_then(|path| std::path::absolute(path).ok()),
                ..config
            }),
            Err(cause) => Err(ConfigError::Invalid {
                path: path.unwrap_or_else(|| "built-in config.yaml".into()),
                cause: cause.to_string(),
            }),
        }
    }

    /// Keeps only the profiles in `names`. The first one stands in for a default that is not kept.
    pub(crate) fn limit_profiles(&mut self, names: &[String]) -> Result<(), ConfigError> {
        if let Some(name) = names.iter().find(|name| self.find(name).is_none()) {
            return Err(ConfigError::NoSuchProfile {
                name: excerpt(name),
                known: self.profile_names(),
            });
        }
        if let Some(first) = names.first() {
            self.profiles.retain(|p| names.contains(&p.name));
            if !names.contains(&self.default_profile) {
                self.default_profile.clone_from(first);
            }
        }
        Ok(())
    }

    pub(crate) fn profile(&self, name: Option<&str>) -> Result<&Profile> {
        let name = name.unwrap_or(&self.default_profile);
        self.find(name).ok_or_else(|| {
            Code::Denied.because(format!(
                "this server has no profile `{}` to offer. Use one of: {}",
                excerpt(name),
                self.profile_names()
            ))
        })
    }

    fn find(&self, name: &str) -> Option<&Profile> {
        self.profiles.iter().find(|profile| profile.name == name)
    }

    fn profile_names(&self) -> String {
        let names: Vec<_> = self.profiles.iter().map(|p| p.name.as_str()).collect();
        names.join(", ")
    }
}

pub(crate) fn expand_home(path: &Path, home: &Path) -> PathBuf {
    match path.strip_prefix("~") {
        Ok(rest) => home.components().chain(rest.components()).collect(),
        Err(_) => path.to_owned(),
    }
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(MAX_CONFIG_BYTES + 1);
    if file.read_to_end(&mut bytes)? as u64 > MAX_CONFIG_BYTES {
        return Err(io::Error::other("it is larger than the limit of 1 MiB"));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests;
