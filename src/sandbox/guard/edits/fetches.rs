//! Tells which commits a fetch without a lent login has brought into the project's repository.
//!
//! Such a fetch runs inside the walls, so the ledger takes its objects for an agent's. Before the first
//! of them is written, the keeper reads the remote's branches and tags itself. Those and their
//! ancestors are the remote's, unless a confined command had them by then.
//!
//! A command can add any remote, so only those that the person has added count.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::Url;
use ring::digest::SHA256;
use rustix::process::Pid;

use super::ledger::{Ledger, Made, nanoseconds};
use super::objects::{digest, strike_held};
use super::remotes::MAX_REMOTES;
use super::trees::{Found, Trees, Version};
use crate::git;
use crate::sandbox::guard::call::Call;
use crate::sandbox::guard::rules::GuardRules;
use crate::sandbox::toolchains::read_settings;
use crate::sys::processes::{ancestors, arguments};

/// A longer list of fetches is begun anew. With a longer one of added remotes, no remote counts.
const MAX_LIST_BYTES: u64 = 4 << 20;
/// Of one command's fetches, and of one fetch's commits.
const MAX_FETCHES: usize = 256;
const MAX_COMMITS: usize = 10_000;
/// The commands with which git stores what it has fetched.
const RECEIVERS: [&str; 2] = ["index-pack", "unpack-objects"];

/// The repository, if `path` is the first file in which git stores a fetch into the project's own.
pub(in crate::sandbox::guard) fn begins(
    rules: &GuardRules,
    call: &Call,
    path: &Path,
) -> Option<PathBuf> {
    let name = path.file_name()?.as_encoded_bytes();
    name.starts_with(b"tmp_").then_some(())?;
    let common = rules.restrictions().git.as_ref()?.common.clone();
    let receives = || (arguments(call.thread).iter()).any(|word| RECEIVERS.contains(&&**word));
    (path.starts_with(common.join("objects")) && receives()).then_some(())?;
    let seen = &mut rules.desk.state().receivers;
    (seen.len() < MAX_FETCHES && !seen.contains(&call.thread)).then_some(())?;
    seen.push(call.thread);
    Some(common)
}

/// Notes what the remotes have that `receiver` may be fetching from. If this fails, the person is asked about
/// the protected files that come from there. It blocks.
pub(in crate::sandbox::guard) fn note_tips(
    rules: &GuardRules,
    receiver: Pid,
    common: &Path,
) -> Option<()> {
    let (desk, repository) = (&rules.desk, rules.files().protection.on_disk(common));
    let words = arguments(ancestors(receiver).next()?);
    // In this order, a remote that is being added is in the list or not in the configuration.
    let mut remotes = remotes(&read_settings(&repository.join("config"))?);
    let added = read_list(&desk.ledger, &repository, "added").ok()?;
    let is_named = |(name, url): &(String, String)| words.contains(name) || words.contains(url);
    if remotes.iter().any(is_named) {
        remotes.retain(is_named);
    }
    remotes.retain(|(_, url)| !added.contains(&key(url)));
    let (writable, mut tips) = (rules.files().git.write.clone(), BTreeSet::new());
    for (_, url) in remotes.iter().take(MAX_REMOTES) {
        tips.extend(match without_login(url) {
            Some(url) => desk
                .remotes
                .tips(&url, &repository, &writable, rules.network.as_deref()),
            None => desk
                .remotes
                .local_tips(repository.parent()?, url, &writable),
        });
    }
    strike_held(&repository, &mut tips);
    (!tips.is_empty()).then_some(())?;
    let tips = Vec::from_iter(tips).join(" ");
    let line = format!("{} {tips}\n", nanoseconds(SystemTime::now()));
    let list = desk.ledger.file(&repository, "fetched").ok()?;
    desk.ledger
        .add_or_restart(&list, &line, MAX_LIST_BYTES)
        .ok()
}

/// Notes the remotes that a command adds to the configuration of `repository`. After an error the
/// change must not go ahead.
pub(in crate::sandbox::guard) fn note_remotes(
    ledger: &Ledger,
    repository: &Path,
    (old, new): (&[u8], &[u8]),
) -> io::Result<()> {
    let [old, new] = [old, new].map(|it| remotes(&String::from_utf8_lossy(it)));
    let added = (new.iter()).filter(|(_, url)| old.iter().all(|it| it.1 != *url));
    let lines: String = added.map(|(_, url)| key(url) + "\n").collect();
    if lines.is_empty() {
        return Ok(());
    }
    ledger.add_unless_full(&ledger.file(repository, "added")?, &lines, MAX_LIST_BYTES)
}

/// Their names and URLs.
fn remotes(config: &str) -> Vec<(String, String)> {
    let settings = git::parse_settings(config).into_iter();
    let urls = settings.filter(|it| it.section == "remote" && it.key == "url");
    urls.filter_map(|it| it.subsection.zip(it.value)).collect()
}

/// None unless it is for http or https.
fn without_login(url: &str) -> Option<Url> {
    let mut url = Url::parse(url).ok()?;
    (url.set_username("").and(url.set_password(None))).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

/// A URL can have a login in it.
fn key(url: &str) -> String {
    digest(&SHA256, &[url.as_bytes()])
}

fn read_list(ledger: &Ledger, repository: &Path, kind: &str) -> io::Result<String> {
    let list = ledger.file(repository, kind)?;
    match list.metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Ok(found) if found.len() > MAX_LIST_BYTES => Err(io::ErrorKind::FileTooLarge.into()),
        _ => std::fs::read_to_string(list),
    }
}

/// The fetches that have been noted for one repository.
pub(super) struct Fetches<'a> {
    ledger: &'a Ledger,
    repository: PathBuf,
    /// Each line is a time, and the new tips that a remote had then.
    list: String,
    /// The commits of each that has been followed.
    brought: RefCell<HashMap<SystemTime, HashSet<String>>>,
}

impl<'a> Fetches<'a> {
    /// None if there are none.
    pub(super) fn read(ledger: &'a Ledger, repository: &Path) -> Option<Self> {
        let list = read_list(ledger, repository, "fetched").ok();
        Some(Self {
            list: list.filter(|it| !it.is_empty())?,
            ledger,
            repository: repository.into(),
            brought: RefCell::default(),
        })
    }

    /// Whether a remote had `commit`, with `version` at `name`, before any confined command had either.
    pub(super) fn have(&self, made: &Made, commit: &str, name: &Path, version: &Version) -> bool {
        let check = || {
            let (time, tips) = self.last_before(made.at(commit)?)?;
            (made.at(&version.id).is_none_or(|it| time < it)).then_some(())?;
            let open = || Trees::open(&self.repository, &self.ledger.folder);
            let follow = || open().map_or_else(HashSet::new, |it| newer(it, tips, made, time));
            let mut brought = self.brought.borrow_mut();
            (brought.entry(time).or_insert_with(follow)).get(commit)?;
            // `git log` believes an object's file whatever its hash is.
            Some(matches!(open()?.find(commit, name)?, Found::Entry(it) if it == *version))
        };
        check() == Some(true)
    }

    fn last_before(&self, limit: SystemTime) -> Option<(SystemTime, &str)> {
        self.list.lines().rev().find_map(|line| {
            let (time, tips) = line.split_once(' ')?;
            let time = UNIX_EPOCH + Duration::from_nanos(time.parse().ok()?);
            (time < limit).then_some((time, tips))
        })
    }
}

/// Those of `tips` and their ancestors that came after `time`.
fn newer(mut trees: Trees, tips: &str, made: &Made, time: SystemTime) -> HashSet<String> {
    let (mut pending, mut found) = (
        Vec::from_iter(tips.split(' ').map(String::from)),
        HashSet::new(),
    );
    while let Some(id) = pending.pop().filter(|_| found.len() < MAX_COMMITS) {
        if !found.contains(&id) && made.at(&id).is_some_and(|it| time < it) {
            pending.extend(trees.earlier(&id).into_iter().flatten());
            found.insert(id);
        }
    }
    found
}
