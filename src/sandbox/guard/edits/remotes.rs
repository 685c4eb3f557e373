//! Finds out what the remotes of a clone or a submodule have.
//!
//! A command can write all of such a repository, its URLs included. So a URL only says where to look,
//! and the keeper looks there itself.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;
use reqwest::{Proxy, Url};

use super::history::{self, Source};
use super::objects::hash_of;
use crate::git;
use crate::paths::{is_below, real};
use crate::permissions::Permissions;
use crate::sandbox::git_proxies;
use crate::sandbox::network::Network;
use crate::sandbox::network::errand::{Way, way_to};
use crate::sandbox::storage::temporary_root;
use crate::sandbox::toolchains::read_settings;

/// Of one repository's remotes, only the first are tried.
pub(super) const MAX_REMOTES: usize = 4;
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
    home: PathBuf,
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
            home: permissions.home.clone(),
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
            Ok(url) if url.scheme() != "file" => {
                let known = self.listed().get(&url).cloned();
                let read = || self.tips(&url, repository, writable, network);
                Source::named(repository, known.unwrap_or_else(read))
            }
            _ => self.local(top, url, writable).map(Source::Local),
        };
        let urls = config.values("remote", "url").take(MAX_REMOTES);
        urls.filter_map(source).collect()
    }

    /// What the repository on this machine has that `url` names from `top`. Empty if an agent can write there.
    pub(super) fn local_tips(&self, top: &Path, url: &str, writable: &[PathBuf]) -> Vec<String> {
        let folder = self.local(top, url, writable);
        let tips = folder.iter().flat_map(|it| history::tips(it));
        tips.take(MAX_TIPS).collect()
    }

    /// The git folder that `url` names from `top`. None if that is on another machine, or an agent can write there.
    fn local(&self, top: &Path, url: &str, writable: &[PathBuf]) -> Option<PathBuf> {
        let path = &match Url::parse(url) {
            Ok(url) => url.to_file_path().ok().filter(|_| url.scheme() == "file")?,
            Err(_) => top.join(url),
        };
        let linked = git::own_git_folder(path).map(|own| git::common_git_folder(&own));
        let places = [
            path.join(".git"),
            path.into(),
            path.with_added_extension("git"),
        ];
        let mut places = linked.into_iter().chain(places);
        let folder = real(&places.find(|it| it.join("objects").is_dir())?);
        let (open, objects) = (self.open(writable)?, real(&folder.join("objects")));
        let is_open = is_below(&folder, &open) || is_below(&objects, &open);
        (!is_open).then_some(folder)
    }

    /// Where this command or any agent can write.
    fn open(&self, writable: &[PathBuf]) -> Option<Vec<PathBuf>> {
        let mut open: Vec<_> = self.agents_write.iter().map(|it| real(it)).collect();
        open.extend(writable.iter().cloned().chain([temporary_root().ok()?]));
        Some(open)
    }

    /// The branches and tags that the remote of `repository` at `url` has now. Empty if it does not tell.
    pub(super) fn tips(
        &self,
        url: &Url,
        repository: &Path,
        writable: &[PathBuf],
        network: Option<&Network>,
    ) -> Vec<String> {
        let read = || {
            matches!(url.scheme(), "http" | "https").then_some(())?;
            let digits = 2 * hash_of(repository)?.output_len();
            let proxy = git_proxies::for_url(&self.home, &self.open(writable)?, url.as_str());
            let to = (url.host_str()?, url.port_or_known_default()?);
            let way = way_to(network, proxy.as_deref(), url.scheme() == "https", to)?;
            Some(tips_in(&read_list(url, way)?, digits))
        };
        let tips = read().unwrap_or_default();
        let mut listed = self.listed();
        if listed.len() >= MAX_LISTS {
            listed.clear();
        }
        listed.insert(url.clone(), tips.clone());
        tips
    }
}

/// The request with which a fetch begins, as gitprotocol-http(5) gives it. It carries no login of the person's.
fn read_list(remote: &Url, way: Way) -> Option<Vec<u8>> {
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
    let client = reqwest::blocking::Client::builder().redirect(redirects);
    let client = match way {
        Way::Direct(addresses) => {
            (client.no_proxy()).resolve_to_addrs(remote.host_str()?, &addresses)
        }
        Way::Through(url, None) => client.proxy(Proxy::all(url).ok()?),
        Way::Through(url, Some(login)) => {
            client.proxy(Proxy::all(url).ok()?.custom_http_auth(login))
        }
    };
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
