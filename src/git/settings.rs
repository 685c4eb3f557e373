//! Reads a git configuration file along with all that it includes.

use std::fs;
use std::path::{Path, PathBuf};

use super::config::{Config, Setting, global_files};
use crate::environment::variable;
use crate::paths::real;
use crate::text::{expand_home, inert};

const MAX_FILES: usize = 256;
const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// A configuration that cannot be read in full, so that what it makes git run is unknown.
#[derive(Debug, thiserror::Error)]
#[error("git's configuration {} {fault}", inert(&file.to_string_lossy()))]
pub(crate) struct SettingsError {
    pub(crate) file: PathBuf,
    fault: String,
}

#[derive(Default)]
pub(crate) struct Settings {
    /// The files that were asked for, and those that they include. They need not exist.
    pub(crate) files: Vec<PathBuf>,
    configs: Vec<Config>,
    home: PathBuf,
}

impl Settings {
    /// Every include is followed, whatever its condition.
    pub(crate) fn read(mut pending: Vec<PathBuf>, home: &Path) -> Result<Self, SettingsError> {
        let mut this = Self {
            home: home.into(),
            ..Self::default()
        };
        let mut seen = Vec::new();
        while let Some(file) = pending.pop() {
            let fail = |fault| SettingsError {
                file: file.clone(),
                fault,
            };
            let folder = file.parent().unwrap_or(&file);
            // Includes can form a circle.
            let identity = (real(folder), real(&file));
            if !seen.contains(&identity) {
                seen.push(identity);
                let config = Config::parse(&text_of(&file).map_err(fail)?);
                let sections = ["include", "includeif"].into_iter();
                let included = sections.flat_map(|section| config.values(section, "path"));
                pending.extend(included.map(|path| folder.join(expand_home(path.as_ref(), home))));
                this.configs.push(config);
            }
            if this.files.len() + pending.len() >= MAX_FILES {
                return Err(fail(format!("leads to more than {MAX_FILES} includes")));
            }
            this.files.push(file);
        }
        Ok(this)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Setting> {
        self.configs.iter().flat_map(Config::settings)
    }

    pub(crate) fn values<'a>(
        &'a self,
        section: &'a str,
        key: &'a str,
    ) -> impl Iterator<Item = &'a str> {
        (self.configs.iter()).flat_map(move |config| config.values(section, key))
    }

    /// Each value of a key, as a path that starts at `base`.
    pub(crate) fn paths(&self, section: &str, key: &str, base: &Path) -> Vec<PathBuf> {
        let values = self.values(section, key);
        let paths = values.map(|value| base.join(expand_home(value.as_ref(), &self.home)));
        paths.collect()
    }
}

/// The person's own list of ignored files, unless it is longer than `max_bytes`.
pub(crate) fn global_ignores(home: &Path, max_bytes: u64) -> Option<Vec<u8>> {
    let settings = Settings::read(global_files(home), home).ok()?;
    let folder = variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let named = settings
        .paths("core", "excludesfile", home)
        .into_iter()
        .next();
    let file = named.unwrap_or(folder.join("git/ignore"));
    let found = file.metadata().ok()?;
    (found.is_file() && found.len() <= max_bytes).then(|| fs::read(file).ok())?
}

/// Empty for what git would not read either.
fn text_of(file: &Path) -> Result<String, String> {
    match file.metadata() {
        Ok(found) if found.len() > MAX_FILE_BYTES => {
            Err(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20))
        }
        Ok(found) if found.is_file() => match fs::read(file) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(cause) => Err(format!("cannot be read ({cause})")),
        },
        _ => Ok(String::new()),
    }
}
