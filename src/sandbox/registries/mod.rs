//! The person's logins for package registries, which the proxy adds to requests outside the walls.
//! docs/logins.md describes it, and `network::registry` has the HTTP.
//!
//! | File | Job |
//! |---|---|
//! | `sources` | Reading the settings that agents cannot write |
//! | `node`, `python` | The logins in those of each family of tools |
//! | `login` | A login, and the addresses that it is for |
//! | `tools` | Which programs get one |
//! | `requests` | Which requests only read |
//! | `echoes` | Keeping a login out of the registry's answers |
//! | `certificates` | What the proxy shows a tool in the registry's place |
//! | `trust` | The authorities that tools trust, and those that the keeper does |
//! | `notes` | Why a registry has got no login |

mod certificates;
mod echoes;
mod login;
mod node;
mod notes;
mod python;
mod requests;
mod sources;
#[cfg(test)]
mod tests;
mod tools;
mod trust;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use rustls::{RootCertStore, ServerConfig};

pub(super) use echoes::Echoes;
pub(super) use login::Login;
pub(super) use notes::explain_refusal;
pub(super) use requests::{Purpose, has_own_login, is_placeholder, purpose};
pub(super) use sources::Found;
pub(super) use tools::Tool;

use super::scrub::PLACEHOLDER;
use crate::permissions::{Network, Permissions};
use certificates::Certificates;
use login::Kind;
use sources::Sources;
use trust::Bundles;

/// Commands can read `settings`, but not write it. `agents_write` has no symlinks.
pub(super) fn find(
    permissions: &Permissions,
    agents_write: Vec<PathBuf>,
    settings: &Path,
) -> (Found, Option<Registries>) {
    let sources = Sources::new(&permissions.home, agents_write);
    let mut found = read(&sources);
    if !found.has_logins() || permissions.network != Network::Ask {
        return (found, None);
    }
    (found.placeholders).retain(|(name, _)| permissions.hidden_variables.loses_logins(name));
    let registries = Registries::new(sources, &found, &settings.join("authorities"));
    // On a full disk, commands still have to start.
    let registries = registries.map_err(|cause| {
        found.add_gap(format!(
            "no certificate could be set up for lending: {cause}"
        ))
    });
    (found, registries.ok())
}

fn read(sources: &Sources) -> Found {
    let mut found = Found::default();
    node::read(sources, &mut found);
    python::read(sources, &mut found);
    found
}

/// Exists only if the person has a login that can be lent.
pub(super) struct Registries {
    sources: Sources,
    /// As they were when the certificates were made.
    logins: Vec<Login>,
    placeholders: Vec<(String, &'static str)>,
    certificates: Certificates,
    bundles: Bundles,
    /// The files of the person's own authorities that agents cannot write.
    authorities: Vec<PathBuf>,
    /// More of them, in PEM.
    inline_authorities: String,
    roots: OnceLock<Arc<RootCertStore>>,
    /// Held during the question about a request that writes, so that no two share a yes.
    pub(super) publishing: Mutex<()>,
}

impl Registries {
    fn new(sources: Sources, found: &Found, folder: &Path) -> io::Result<Self> {
        let hosts = found.logins.iter().map(|login| &*login.place.host);
        let certificates = Certificates::new(hosts.collect())?;
        let named = trust::named_files(&sources, found);
        let authorities = named.filter_map(|file| sources.trusted(&file)).collect();
        Ok(Self {
            bundles: Bundles::write(folder, &sources, found, &certificates.authority)?,
            authorities,
            inline_authorities: found.npm_authorities.clone(),
            logins: found.logins.clone(),
            placeholders: found.placeholders.clone(),
            roots: OnceLock::new(),
            publishing: Mutex::default(),
            certificates,
            sources,
        })
    }

    /// Whether the proxy reads what `tool` sends to this host.
    pub(super) fn serves(&self, tool: Tool, host: &str, port: u16) -> bool {
        (self.logins.iter()).any(|login| login.is_for(tool, host, port))
    }

    /// Reads the settings again, since a token may have been renewed or removed.
    pub(super) fn logins(&self, tool: Tool, host: &str, port: u16) -> Vec<Login> {
        let mut logins = read(&self.sources).logins;
        logins.retain(|login| login.is_for(tool, host, port));
        logins
    }

    pub(super) fn server_settings(&self) -> io::Result<Arc<ServerConfig>> {
        self.certificates.server_settings()
    }

    /// What a real registry is verified against.
    pub(super) fn roots(&self) -> Arc<RootCertStore> {
        let load = || trust::roots(&self.authorities, &self.inline_authorities);
        Arc::clone(self.roots.get_or_init(load))
    }

    /// They have tools trust the proxy. npm does not try to publish without some token.
    pub(super) fn variables(&self) -> Vec<(String, OsString)> {
        let npms = self.logins.iter().filter(|login| login.kind == Kind::Npm);
        let placeholders = npms.map(|login| {
            let place = login.place.to_string().replacen("https:", "", 1);
            (format!("npm_config_{place}:_authToken"), PLACEHOLDER.into())
        });
        let others = (self.placeholders.iter()).map(|(name, value)| (name.clone(), value.into()));
        self.bundles
            .variables()
            .chain(placeholders)
            .chain(others)
            .collect()
    }
}
