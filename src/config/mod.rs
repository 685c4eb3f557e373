//! The configuration file: where it is found, what it may say, and the defaults.

mod compare;
mod copies;
mod document;
mod layers;
mod lists;
mod settings;
mod values;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::{Code, Result};
use crate::text::{excerpt, expand_home};
pub(crate) use compare::{Gap, GapKind};
pub(crate) use copies::{is_earlier_copy, short_file};
use document::BUILT_IN;
pub(crate) use settings::{
    Backend, Config, Confine, ConfirmMethod, Network, PROJECT, Profile, Shell,
};

/// Below the home folder.
pub(crate) const USUAL_CONFIG: &str = ".config/mcp-wezterm/config.yaml";
const MAX_CONFIG_BYTES: u64 = 1 << 20;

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

impl Config {
    /// Reads `named`, else the person's file, else the built-in one. The working folder is never
    /// searched, since an agent may be able to write it.
    pub(crate) fn load(named: Option<&Path>, home: &Path) -> Result<Self, ConfigError> {
        let usual = home.join(USUAL_CONFIG);
        // A dangling link counts as present: falling back would silently drop the person's rules.
        let present = usual.symlink_metadata().is_ok();
        let named = named.map(|path| expand_home(path, home));
        let Some(path) = named.or(present.then_some(usual)) else {
            return Self::built_in(home);
        };
        let bytes = read_bounded(&path).map_err(|cause| ConfigError::Unreadable {
            path: path.clone(),
            cause,
        })?;
        let mut config = Self::parse(&bytes, &path, home)?;
        config.path = std::path::absolute(path).ok();
        Ok(config)
    }

    pub(crate) fn built_in(home: &Path) -> Result<Self, ConfigError> {
        Self::parse(BUILT_IN.as_bytes(), "built-in config.yaml".as_ref(), home)
    }

    fn parse(bytes: &[u8], path: &Path, home: &Path) -> Result<Self, ConfigError> {
        document::parse(bytes, home).map_err(|cause| ConfigError::Invalid {
            path: path.into(),
            cause: cause.to_string(),
        })
    }

    /// The files that the server reads its settings from, or would if they existed.
    pub(crate) fn files(&self, home: &Path) -> Vec<PathBuf> {
        let named = self.path.iter().chain(&self.ssh_config).cloned();
        [home.join(USUAL_CONFIG)].into_iter().chain(named).collect()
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
