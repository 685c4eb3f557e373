//! Finds out what the remotes of a clone or a submodule have.
//!
//! A command can write all of such a repository, its URLs included. So a URL only says where to look,
//! and the keeper looks there itself.

use std::collections::HashMap;
use std::io::Read;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;

use super::history::Source;
use super::objects::hash_of;
use crate::git;
use crate::paths::{is_below, real};
use crate::permissions::Permissions;
use crate::sandbox::network::Network;
use crate::sandbox::storage::temporary_root;
use crate::sandbox::toolchains::read_settings;

/// Of one repository's remotes, only the first are tried.
const MAX_REMOTES: usize = 4;
/// Of the lists of refs that are kept during a command, and of the commits in each.
const MAX_LISTS: usize = 64;
const MAX_TIPS: usize = 10_000;
const MAX_LIST_BYTES: u64 = 32 << 20;
const MAX_TIME: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 4;
const LIST_TYPE: &str = "application/x-git-upload-pack-advertisement";

pub(super) struct Remotes {
    /// Where the agents of any project can write.
    agents_write: Vec<PathBuf>,
    /// What each host has said in this command.
    listed: Mutex<HashMap<Url, Vec<String>>>,
}

impl Remotes {
    pub(super) fn new(permissions: &Permissions) -> Self {
        let folders = (permissions.agent_folders.iter())
            .chain(&permissions.likely_agent_folders)
            .chain(&permissions.state.all)
            .chain([&permissions.state.projects]);
        Self {
            agents_write: folders.cloned().collect(),
            listed: Mutex::default(),
        }
    }

    pub(super) fn forget(&self) {
        self.listed().clear();
    }

    fn listed(&self) -> MutexGuard<'_, HashMap<Url, Vec<String>>> {
        self.listed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For the `repository` of the working tree at `top`. This command can write `writable`.
    pub(super) fn sources(
        &self,
        top: &Path,
        repository: &Path,
        writable: &[PathBuf],
        network: Option<&Network>,
    ) -> Vec<Source> {
        let config = read_settings(&repository.join("config")).unwrap_or_default();
        let config = git::Config::parse(&config);
        let source = |url: &str| match Url::parse(url) {
            Ok(url) if url.scheme() == "file" => self.local(&url.to_file_path().ok()?, writable),
            Ok(url) => {
                let digits = 2 * hash_of(repository)?.output_len();
                Source::named(repository, self.tips(url, digits, network))
            }
            Err(_) => self.local(&top.join(url), writable),
        };
        let urls = config.values("remote", "url").take(MAX_REMOTES);
        urls.filter_map(source).collect()
    }

    /// None if an agent can write there.
    fn local(&self, path: &Path, writable: &[PathBuf]) -> Option<Source> {
        let linked = git::own_git_folder(path).map(|own| git::common_git_folder(&own));
        let places = [
            path.join(".git"),
            path.into(),
            path.with_added_extension("git"),
        ];
        let mut places = linked.into_iter().chain(places);
        let folder = real(&places.find(|it| it.join("objects").is_dir())?);
        let mut open: Vec<_> = self.agents_write.iter().map(|it| real(it)).collect();
        open.extend(writable.iter().cloned().chain([temporary_root().ok()?]));
        let objects = real(&folder.join("objects"));
        let is_open = is_below(&folder, &open) || is_below(&objects, &open);
        (!is_open).then_some(Source::Local(folder))
    }

    fn tips(&self, url: Url, digits: usize, network: Option<&Network>) -> Vec<String> {
        if let Some(known) = self.listed().get(&url) {
            return known.clone();
        }
        let tips = read_list(&url, network).map_or(Vec::new(), |it| tips_in(&it, digits));
        let mut listed = self.listed();
        if listed.len() >= MAX_LISTS {
            listed.clear();
        }
        listed.insert(url, tips.clone());
        tips
    }
}

/// The request with which a fetch begins, as gitprotocol-http(5) gives it. It carries no login of the
/// person's, and goes only where the command itself may connect.
fn read_list(remote: &Url, network: Option<&Network>) -> Option<Vec<u8>> {
    matches!(remote.scheme(), "http" | "https").then_some(())?;
    let (host, port) = (remote.host_str()?, remote.port_or_known_default()?);
    let addresses = match network {
        Some(network) => network.allowed_addresses(remote.scheme() == "https", host, port)?,
        None => (host, port).to_socket_addrs().ok()?.collect(),
    };
    // A command can be the server there.
    let is_own = |it: &SocketAddr| {
        let address = it.ip().to_canonical();
        address.is_loopback() || address.is_unspecified()
    };
    if addresses.iter().any(is_own) {
        return None;
    }
    let (mut url, origin) = (remote.clone(), remote.origin());
    let mut path = url.path_segments_mut().ok()?;
    path.pop_if_empty().extend(["info", "refs"]);
    drop(path);
    url.set_query(Some("service=git-upload-pack"));
    let redirects = Policy::custom(move |next| {
        match next.url().origin() == origin && next.previous().len() <= MAX_REDIRECTS {
            true => next.follow(),
            false => next.stop(),
        }
    });
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client = reqwest::blocking::Client::builder().redirect(redirects);
    if !addresses.is_empty() {
        client = client.no_proxy().resolve_to_addrs(host, &addresses);
    }
    // Some hosts speak git's protocol only to a client that has git's name.
    let client = client.user_agent("git/mcp-wezterm").build().ok()?;
    let answer = client.get(url).timeout(MAX_TIME).send().ok()?;
    (answer.status().is_success() && answer.headers().get(CONTENT_TYPE)? == LIST_TYPE)
        .then_some(())?;
    let mut list = Vec::new();
    answer.take(MAX_LIST_BYTES).read_to_end(&mut list).ok()?;
    Some(list)
}

/// Each line is its length, an id of so many `digits`, a space and a name. On a forge, strangers can make
/// refs other than branches and tags, such as those of pull requests.
fn tips_in(list: &[u8], digits: usize) -> Vec<String> {
    let tip = |line: &str| {
        let (start, name) = line.split_once(' ')?;
        let id = start.get(start.len().checked_sub(digits)?..)?;
        let starts = ["HEAD\0", "refs/heads/", "refs/tags/"];
        (starts.iter().any(|it| name.starts_with(it))
            && id.bytes().all(|it| it.is_ascii_hexdigit()))
        .then(|| id.to_owned())
    };
    let list = String::from_utf8_lossy(list);
    list.lines().filter_map(tip).take(MAX_TIPS).collect()
}
