//! What a plain `git push` is about to send, so that one question can cover the push and the reading
//! of the remote that comes before it.
//!
//! The stand-in works it out inside the walls, so it proves nothing. The keeper pushes on that yes only
//! if the objects that arrive bear it out, and otherwise asks about those.

use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::getpid;
use serde::{Deserialize, Serialize};

use super::refs::is_id;
use super::remote::Remote;
use super::updates::{Commits, Effect, LOG, MAX_SHOWN_COMMITS, is_ref_name};
use crate::permissions::Lending;
use crate::sandbox::want::Loan;
use crate::sys::processes::{ancestors, arguments};

/// A shell, or git's call of its helper, lies between git and a stand-in.
const MAX_GENERATIONS: usize = 3;
/// These change nothing about which refs are pushed.
const PLAIN_OPTIONS: &str = "-u --set-upstream -q --quiet -qu -uq -v --verbose --progress --no-progress \
    --porcelain --verify --no-verify --atomic";
const ROUTING_KEYS: &str = r"^(push\.default|remote\..*\.(push|mirror))$";
const PLAIN_ROUTING: [&str; 2] = ["push.default simple", "push.default current"];
const BRANCHES: &str = "refs/heads/";

#[derive(Serialize, Deserialize)]
pub(super) struct Forecast {
    branch: String,
    tip: String,
    /// The commits that the remote is not known to have.
    count: usize,
    /// As [`LOG`] prints them.
    log: String,
}

impl Forecast {
    /// Inside the walls. None unless the calling git pushes one branch, without force.
    pub(super) fn of_caller() -> Option<Self> {
        let mut callers = ancestors(getpid()).take(MAX_GENERATIONS).map(arguments);
        let words = callers.find_map(|words| Some(after_push(&words)?.to_vec()))?;
        let (remote, refspec) = operands(&words)?;
        let routing = git(&["config", "--get-regexp", ROUTING_KEYS]).unwrap_or_default();
        (routing.lines().all(|line| PLAIN_ROUTING.contains(&line))).then_some(())?;

        let (source, target) = refspec.split_once(':').unwrap_or((refspec, ""));
        let name = git(&["rev-parse", "--verify", "--symbolic-full-name", source])?;
        let own = name.strip_prefix(BRANCHES);
        let branch = match target.strip_prefix(BRANCHES) {
            Some(branch) => branch,
            None if target.starts_with("refs/") => return None,
            None if target.is_empty() => own?,
            None => own.and(Some(target))?,
        };
        let tip = git(&["rev-parse", "--verify", source])?;
        let known = remote.map_or("--remotes".into(), |name| format!("--remotes={name}"));
        let list = |words: &str| {
            let range = [&tip, "--not", &known, "--"];
            git(&words.split(' ').chain(range).collect::<Vec<_>>())
        };
        Some(Self {
            count: list("rev-list --count")?.parse().ok()?,
            log: list(&format!("{LOG} -n{MAX_SHOWN_COMMITS}"))?,
            branch: branch.into(),
            tip,
        })
    }

    fn commits(&self) -> Commits {
        Commits::of(self.count, &self.log, MAX_SHOWN_COMMITS)
    }

    /// None if it is not well formed.
    pub(super) fn loan(&self, remote: &Remote) -> Option<Loan> {
        let Self { branch, tip, .. } = self;
        (is_ref_name(&format!("{BRANCHES}{branch}")) && is_id(tip)).then_some(())?;
        // A user's name can be made to look like a host.
        let headline = format!(
            "The host is {}, and is read first. At most {} new commit(s), to {tip}",
            remote.host, self.count
        );
        let commits = self.commits();
        Some(Loan {
            lending: Lending::Push {
                remote: remote.url.clone(),
                branch: branch.clone(),
            },
            details: std::iter::once(headline)
                .chain(commits.lines('+'))
                .collect(),
        })
    }

    /// Whether the question has shown all that one about `effect` would.
    pub(super) fn has_shown(&self, effect: &Effect<'_>) -> bool {
        effect.advanced_branch() == Some(&self.branch)
            && effect.update.new.as_ref() == Some(&self.tip)
            && effect.gained.count <= self.count
            && self.commits().newest.starts_with(&effect.gained.newest)
    }
}

fn git(words: &[&str]) -> Option<String> {
    // Standard input is the caller's connection.
    let run = Command::new("git")
        .args(words)
        .stdin(Stdio::null())
        .output();
    let printed = run.ok().filter(|ran| ran.status.success())?.stdout;
    Some(String::from_utf8_lossy(&printed).trim_end().into())
}

/// None unless `words` are a call of `git push`.
fn after_push(words: &[String]) -> Option<&[String]> {
    let (program, mut words) = words.split_first()?;
    Path::new(program).ends_with("git").then_some(())?;
    loop {
        let (first, rest) = words.split_first()?;
        words = match &**first {
            "push" => return Some(rest),
            "-C" | "-c" => rest.get(1..)?,
            option if option.starts_with('-') => rest,
            _ => return None,
        };
    }
}

/// The remote, if one is named, and the one refspec.
fn operands(words: &[String]) -> Option<(Option<&str>, &str)> {
    let is_plain = |word: &str| PLAIN_OPTIONS.split_whitespace().any(|known| known == word);
    let words = words.iter().map(String::as_str);
    let rest: Vec<_> = words.filter(|word| !is_plain(word)).collect();
    match rest[..] {
        _ if rest.iter().any(|word| word.starts_with(['-', '+', ':'])) => None,
        [] => Some((None, "HEAD")),
        [remote] => Some((Some(remote), "HEAD")),
        [remote, refspec] => Some((Some(remote), refspec)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::updates::Update;
    use super::*;

    #[test]
    fn only_a_push_of_one_branch_without_force_is_foretold() {
        for (line, refspec) in [
            ("git push", Some("HEAD")),
            ("/bin/git -C push -c a=b push -u origin a:b", Some("a:b")),
            ("git push -f origin a", None),
            ("git push origin +a", None),
            ("git push origin :a", None),
            ("git push origin a b", None),
            ("git push --tags", None),
            ("git stash push", None),
        ] {
            let words: Vec<_> = line.split(' ').map(String::from).collect();
            let found = after_push(&words).and_then(operands);
            assert_eq!(found.map(|(_, refspec)| refspec), refspec, "{line}");
        }
    }

    #[test]
    fn a_yes_covers_only_what_was_shown() {
        let forecast = Forecast {
            branch: "topic".into(),
            tip: "new".into(),
            count: 2,
            log: "b second\0a first\0".into(),
        };
        let covers = |name: &str, tip: &str, count, log, lost| {
            forecast.has_shown(&Effect {
                update: &Update {
                    name: name.into(),
                    old: Some("old".into()),
                    new: Some(tip.into()),
                },
                gained: Commits::of(count, log, 1),
                lost: Commits::of(lost, "", 1),
                is_bare_data: false,
            })
        };
        assert!(covers("refs/heads/topic", "new", 1, "b second\0", 0));
        assert!(!covers("refs/heads/main", "new", 1, "b second\0", 0));
        assert!(!covers("refs/tags/topic", "new", 1, "b second\0", 0));
        assert!(!covers("refs/heads/topic", "other", 1, "b second\0", 0));
        assert!(!covers("refs/heads/topic", "new", 3, "b second\0", 0));
        assert!(!covers("refs/heads/topic", "new", 1, "b other\0", 0));
        assert!(!covers("refs/heads/topic", "new", 1, "b second\0", 1));
    }
}
