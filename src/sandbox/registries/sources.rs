//! Reads the person's settings. Only those that agents cannot write may say where a login goes.
//!
//! A renewed token in a file counts from the next connection on. A new registry counts for sessions that
//! start later, and for jobs within 30 seconds. A `machine` in `.netrc` is for port 443, and for the ports
//! of the indexes that the settings name on that host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::Url;

use super::login::{Kind, Login, Place, Secret};
use crate::environment::exported_secrets;
use crate::sandbox::links::Links;
use crate::sandbox::toolchains::read_settings;
use crate::text::expand_home;

/// Each host is named in a certificate.
const MAX_LOGINS: usize = 64;

pub(super) struct Sources {
    pub(super) home: PathBuf,
    pub(super) agents_write: Vec<PathBuf>,
    /// The keeper's own and those of the person's start files, and so none that a call has set.
    pub(super) variables: BTreeMap<String, String>,
}

/// What the settings say.
#[derive(Default)]
pub(in crate::sandbox) struct Found {
    pub(super) logins: Vec<Login>,
    /// Why each of the other logins cannot be lent, as clauses.
    pub(super) gaps: Vec<String>,
    /// The variables that hold a login and nothing else.
    pub(in crate::sandbox) secret_variables: Vec<String>,
    /// The variables without which a tool would stop before it has made a request, each with a harmless value.
    pub(super) placeholders: Vec<(String, &'static str)>,
    /// A tool's own file of authorities, after the variable that overrides that setting.
    pub(super) authority_files: Vec<(&'static str, PathBuf)>,
    /// The certificates in npm's setting `ca`.
    pub(super) npm_authorities: String,
}

impl Sources {
    pub(super) fn new(home: &Path, agents_write: Vec<PathBuf>) -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self {
            home: home.into(),
            agents_write,
            variables: variables
                .chain(exported_secrets())
                .filter(|(_, value)| !value.is_empty())
                .collect(),
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub(super) fn path(&self, text: &str) -> PathBuf {
        expand_home(text.as_ref(), &self.home)
    }

    /// `path` without symlinks, if it exists and agents can change neither it nor the way there.
    pub(super) fn trusted(&self, path: &Path) -> Option<PathBuf> {
        (path.is_absolute() && path.exists()).then_some(())?;
        let mut links = Links {
            untrusted: self.agents_write.clone(),
            ..Links::default()
        };
        links.resolve(path).filter(|real| !links.is_untrusted(real))
    }

    /// Empty if the file is missing or not to be trusted.
    pub(super) fn text(&self, file: &Path, found: &mut Found) -> String {
        let real = self.trusted(file);
        if real.is_none() && file.is_absolute() && file.exists() {
            let file = file.display();
            found.add_gap(format!(
                "agents can write {file}, so no login is taken from it"
            ));
        }
        let text = real.as_deref().and_then(read_settings).unwrap_or_default();
        text.trim_start_matches('\u{feff}').into()
    }
}

impl Found {
    pub(super) fn has_logins(&self) -> bool {
        !self.logins.is_empty()
    }

    pub(super) fn add_gap(&mut self, why: String) {
        if self.gaps.len() < MAX_LOGINS && !self.gaps.contains(&why) {
            self.gaps.push(why);
        }
    }

    pub(super) fn add(&mut self, kind: Kind, url: &Url, secret: Option<Secret>) {
        let Some(secret) = secret.filter(|_| self.logins.len() < MAX_LOGINS) else {
            return;
        };
        let Some(place) = Place::of(url) else {
            let server = url.origin().ascii_serialization();
            return self.add_gap(format!(
                "the login for {server} is not lent, since that is no https:// address of another machine"
            ));
        };
        self.logins.push(Login {
            registries: Vec::new(),
            place,
            secret,
            kind,
        });
    }
}
