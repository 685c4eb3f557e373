//! Finds what in a change of a repository's configuration could run a program, or send the person's
//! pushes elsewhere. A key that is not known here could do either.

use std::collections::{BTreeMap, BTreeSet};

use super::config::Setting;
use super::keys::is_harmless;

/// git has a helper of its own for each. Any other scheme names a program.
const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];
const USUAL_REMOTE: &str = "origin";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Branch {
    /// The person cannot have pushed it yet.
    New,
    Gone,
    InUse,
    /// It counts as new for a key that it does not have yet.
    Unknown,
}

/// What the settings do not say by themselves.
pub(crate) trait Facts {
    /// `remote` is where a push of it has gone so far.
    fn branch(&self, name: &str, remote: &str) -> Branch;
    /// Whether no agent can have given hooks to a repository at this path.
    fn is_safe_remote(&self, path: &str) -> bool;
    /// Whether this value of `core.worktree` names the repository's own folder.
    fn is_own_tree(&self, path: &str) -> bool;
    /// Whether it names a submodule's folder that no longer has a `.git`.
    fn is_former_tree(&self, path: &str) -> bool;
}

/// A key that needs the person's yes, with all its values before and after.
#[derive(Debug, PartialEq)]
pub(crate) struct Concern {
    pub(crate) key: String,
    pub(crate) old: Vec<String>,
    pub(crate) new: Vec<String>,
}

type Key<'a> = (&'a str, Option<&'a str>, &'a str);

/// `around` is what git reads besides this file.
pub(crate) fn concerns(
    old: &[Setting],
    new: &[Setting],
    around: &[Setting],
    facts: &dyn Facts,
) -> Vec<Concern> {
    let mut keys = BTreeMap::<Key<'_>, [Vec<&Setting>; 2]>::new();
    for (side, settings) in [old, new].into_iter().enumerate() {
        for setting in settings {
            keys.entry(key_of(setting)).or_default()[side].push(setting);
        }
    }
    // Whether a key overrides an included one depends on which comes first.
    let stays = |it: &&Setting| {
        let [old, new] = &keys[&key_of(it)];
        !is_harmless(it) && old == new
    };
    let is_reordered = !old.iter().filter(stays).eq(new.iter().filter(stays));
    let vetting = Vetting {
        before: View::of(around, old),
        after: View::of(around, new),
        facts,
    };
    let mut found = Vec::new();
    for (&(section, subsection, name), [old, new]) in &keys {
        let is_safe = match old == new {
            true => !(is_reordered && section.starts_with("include")),
            false => vetting.allows(old, new),
        };
        if !is_safe {
            let parts: Vec<_> = [Some(section), subsection, Some(name)]
                .into_iter()
                .flatten()
                .collect();
            let values = |all: &[&Setting]| all.iter().map(|it| value_of(it).into()).collect();
            found.push(Concern {
                key: parts.join("."),
                old: values(old),
                new: values(new),
            });
        }
    }
    found
}

fn key_of(setting: &Setting) -> Key<'_> {
    (
        &setting.section,
        setting.subsection.as_deref(),
        &setting.key,
    )
}

fn value_of(setting: &Setting) -> &str {
    setting.value.as_deref().unwrap_or("true")
}

/// All that git reads, at one time.
struct View<'a> {
    last: BTreeMap<Key<'a>, &'a str>,
    /// Those that have a URL.
    remotes: BTreeSet<&'a str>,
    /// The remotes that a branch or a default names, whether or not they exist.
    destinations: BTreeSet<&'a str>,
}

impl<'a> View<'a> {
    fn of(around: &'a [Setting], own: &'a [Setting]) -> Self {
        let all = || {
            around
                .iter()
                .chain(own)
                .map(|it| (key_of(it), value_of(it)))
        };
        let remotes = all().filter_map(|(key, _)| match key {
            ("remote", name, "url" | "pushurl") => name,
            _ => None,
        });
        let destinations = all().filter(|(key, _)| {
            matches!(
                key,
                ("branch", _, "remote" | "pushremote") | ("remote", None, "pushdefault")
            )
        });
        Self {
            last: all().collect(),
            remotes: remotes.collect(),
            destinations: destinations.map(|(_, name)| name).collect(),
        }
    }

    fn get(&self, key: Key<'a>) -> Option<&'a str> {
        self.last.get(&key).copied()
    }

    /// That of a branch which names none.
    fn default_remote(&self) -> &'a str {
        let only = self.remotes.first().filter(|_| self.remotes.len() == 1);
        only.copied().unwrap_or(USUAL_REMOTE)
    }

    fn push_remote(&self, branch: &'a str) -> &'a str {
        (self.get(("branch", Some(branch), "pushremote")))
            .or(self.get(("remote", None, "pushdefault")))
            .or(self.get(("branch", Some(branch), "remote")))
            .unwrap_or(self.default_remote())
    }
}

struct Vetting<'a> {
    before: View<'a>,
    after: View<'a>,
    facts: &'a dyn Facts,
}

impl<'a> Vetting<'a> {
    /// Both have the same key, and one of them may be empty.
    fn allows(&self, old: &[&'a Setting], new: &[&'a Setting]) -> bool {
        let Some(&first) = old.iter().chain(new).next() else {
            return true;
        };
        // git ends a key at a NUL, so the rest could pass for another key.
        if !first.subsection.as_deref().is_none_or(is_plain_text) {
            return false;
        }
        // The old values count too, so that taking a safe change back is safe.
        let each = |is_safe: &dyn Fn(&str) -> bool| {
            let mut values = old.iter().chain(new).map(|it| value_of(it));
            values.all(|value| is_plain_text(value) && is_safe(value))
        };
        match key_of(first) {
            // The remotes of a bare repository may fetch into its branches.
            key @ ("core", None, "bare") if self.before.get(key) == Some("true") => {
                self.after.get(key) == Some("true")
                    || self.after.last.keys().all(|it| it.0 != "remote")
            }
            _ if is_harmless(first) => true,
            ("core", None, "worktree") if new.is_empty() => {
                each(&|it| self.facts.is_former_tree(it))
            }
            ("core", None, "worktree") => new
                .iter()
                .all(|it| is_plain_text(value_of(it)) && self.facts.is_own_tree(value_of(it))),
            // Any other value could name a place for the refs.
            ("extensions", None, "refstorage") => each(&|it| matches!(it, "files" | "reftable")),
            ("core", None, "fsmonitor") => each(&|value| value == "false"),
            ("remote", Some(name), "url") => {
                old.is_empty() && self.is_unused(name) && each(&|url| self.is_plain_url(url))
            }
            ("remote", Some(_), "fetch") => {
                self.after.get(("core", None, "bare")) == Some("true") || each(&only_tracks)
            }
            ("submodule", Some(_), "url") => each(&|url| self.is_plain_url(url)),
            ("diff", None, "submodule") => each(&|way| matches!(way, "short" | "log")),
            ("submodule", Some(_), "gitdir") => each(&|path| {
                let rest = path.strip_prefix(".git/modules/");
                rest.is_some_and(|it| it.split('/').all(|part| !matches!(part, "" | "." | "..")))
            }),
            ("submodule", Some(_), "update") => {
                each(&|way| matches!(way, "checkout" | "rebase" | "merge" | "none"))
            }
            ("branch", Some(name), "remote" | "pushremote") => {
                let is_known = |remote| remote == "." || self.after.remotes.contains(remote);
                new.iter().all(|it| is_known(value_of(it)))
                    && (self.before.push_remote(name) == self.after.push_remote(name)
                        || self.is_unpushed(name, old, new))
            }
            ("branch", Some(name), "merge") => {
                let decides = matches!(
                    self.after.get(("push", None, "default")),
                    Some("upstream" | "tracking")
                );
                let is_own = |it: &&Setting| value_of(it).strip_prefix("refs/heads/") == Some(name);
                each(&|merged| !merged.starts_with('-'))
                    && (new.iter().all(is_own)
                        || (old.is_empty() && !decides)
                        || self.is_unpushed(name, old, new))
            }
            _ => false,
        }
    }

    fn is_unpushed(&self, branch: &'a str, old: &[&Setting], new: &[&Setting]) -> bool {
        match self.facts.branch(branch, self.before.push_remote(branch)) {
            Branch::New => true,
            Branch::Gone => new.is_empty(),
            Branch::Unknown => old.is_empty(),
            Branch::InUse => false,
        }
    }

    /// Whether no push goes to a remote of this name so far, nor would begin to in place of another.
    fn is_unused(&self, name: &str) -> bool {
        let before = &self.before;
        // git looks a URL or a path up among the remotes' names first.
        let is_name = !name.starts_with('.')
            && (name.chars()).all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'));
        is_name
            && !before.remotes.contains(name)
            && (before.remotes.is_empty()
                || (name != USUAL_REMOTE && !before.destinations.contains(name)))
    }

    fn is_plain_url(&self, url: &str) -> bool {
        let is_scheme = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.');
        let (scheme, rest) = url.split_at(url.find(|c| !is_scheme(c)).unwrap_or(url.len()));
        match rest.strip_prefix("://") {
            _ if url.is_empty() || url.starts_with('-') || rest.starts_with("::") => false,
            Some(path) if scheme == "file" => {
                path.starts_with('/') && !path.contains('%') && self.facts.is_safe_remote(path)
            }
            Some(host) => SCHEMES.contains(&scheme) && !host.starts_with('-'),
            // A colon before any slash makes it ssh's `host:path`.
            None if url.split('/').next().is_some_and(|it| it.contains(':')) => true,
            None => self.facts.is_safe_remote(url),
        }
    }
}

/// Bytes that are not UTF-8 have all become one character, and so cannot be compared.
fn is_plain_text(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER)
}

/// Whether a fetch with this refspec leaves the local branches alone.
fn only_tracks(refspec: &str) -> bool {
    refspec.rsplit_once(':').is_none_or(|(from, to)| {
        to.starts_with("refs/remotes/")
            || (to.starts_with("refs/tags/") && from.trim_start_matches('+') == to)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::config::parse_settings;

    const CLONE: &str = "[core]\nbare = false\nhooksPath = own\n[remote \"origin\"]\nurl = https://a.test/x\n\
        [remote \"fork\"]\nurl = b.test:x\n[branch \"main\"]\nremote = origin\nmerge = refs/heads/main\n";

    struct ByName;

    impl Facts for ByName {
        fn branch(&self, name: &str, _: &str) -> Branch {
            match name {
                "new" => Branch::New,
                "gone" => Branch::Gone,
                _ => Branch::InUse,
            }
        }

        fn is_safe_remote(&self, path: &str) -> bool {
            !path.contains("agents")
        }

        fn is_own_tree(&self, path: &str) -> bool {
            path == "../own"
        }

        fn is_former_tree(&self, path: &str) -> bool {
            path == "../former"
        }
    }

    fn asked(old: &str, new: &str, around: &str) -> String {
        let [old, new, around] = [old, new, around].map(parse_settings);
        let found = concerns(&old, &new, &around, &ByName);
        Vec::from_iter(found.into_iter().map(|it| it.key)).join(" ")
    }

    fn added(text: &str) -> String {
        asked(CLONE, &format!("{CLONE}{text}"), "")
    }

    #[test]
    fn what_everyday_commands_write_is_no_concern() {
        for text in [
            "[user]\nname = A\n[Core]\nsparseCheckout\n[extensions]\nworktreeConfig = true",
            "[remote \"up\"]\nurl = git@c.test:x\nfetch = +refs/heads/*:refs/remotes/up/*",
            "[remote \"up\"]\nurl = ssh://[::1]/x\nfetch = +refs/tags/v1:refs/tags/v1",
            "[branch \"new\"]\nremote = fork\nmerge = refs/heads/other",
            "[branch \"old\"]\nremote = origin\nmerge = refs/heads/other",
            "[submodule \"a.b\"]\nurl = ../lib\nactive = true\nupdate = rebase",
            "[core]\nworktree = ../own\nfsmonitor = false",
            "[extensions]\nrefStorage = reftable",
            "[extensions]\nrelativeWorktrees\nsubmodulePathConfig",
            "[submodule \"a\"]\ngitdir = .git/modules/a",
            "[remote \"origin\"]\nfollowRemoteHEAD = warn",
        ] {
            assert_eq!(added(text), "", "{text}");
        }
        assert_eq!(asked("", &CLONE.replace("hooksPath", "eol"), ""), "");
        let tracked = format!("{CLONE}[branch \"gone\"]\nremote = fork\nmerge = refs/heads/x");
        assert_eq!(asked(&tracked, CLONE, ""), "");
        assert_eq!(asked("[core]\nworktree = ../former", "", ""), "");
        assert_eq!(asked("[core]\nworktree = ../own", "", ""), "core.worktree");
    }

    #[test]
    fn a_mirror_does_not_become_a_working_repository_unasked() {
        let mirror =
            "[remote \"a\"]\nurl = https://a.test/x\nfetch = +refs/*:refs/*\n[core]\nbare = true";
        assert_eq!(
            asked(mirror, &mirror.replace("true", "false"), ""),
            "core.bare"
        );
        assert_eq!(asked("[core]\nbare = true", "[core]\nbare = false", ""), "");
    }

    #[test]
    fn a_key_or_value_that_could_run_a_program_is_a_concern() {
        for (text, key) in [
            ("[core]\nfsmonitor = x", "core.fsmonitor"),
            ("[core]\nworktree = /home", "core.worktree"),
            ("[alias]\nst = status", "alias.st"),
            ("[blame]\nignoreRevsFile = x", "blame.ignorerevsfile"),
            (
                "[extensions]\nrefStorage = files:///x",
                "extensions.refstorage",
            ),
            ("[unheard]\nof", "unheard.of"),
            ("[hook \"a\"]\ncommand = x", "hook.a.command"),
            ("[diff]\nsubmodule = diff", "diff.submodule"),
            (
                "[submodule \"a\"]\ngitdir = .git/modules/../../x",
                "submodule.a.gitdir",
            ),
            ("[user \"x\"]\nname = a", "user.x.name"),
            (
                "[includeIf \"gitdir:/\"]\npath = x",
                "includeif.gitdir:/.path",
            ),
            ("[color \"x\0\"]\nui = a", "color.x\0.ui"),
            ("[submodule \"s\"]\nupdate = !x", "submodule.s.update"),
            (
                "[branch \"new\"]\nmergeOptions = -s x",
                "branch.new.mergeoptions",
            ),
        ] {
            assert_eq!(added(text), key, "{text}");
        }
        for url in [
            "ext::sh -c x",
            "x://y",
            "-oX=y:z",
            "ssh://-oX",
            "/agents/x",
            "file:///agents",
            "file:///%61",
            "",
        ] {
            assert_eq!(
                added(&format!("[remote \"r\"]\nurl = {url}")),
                "remote.r.url",
                "{url}"
            );
            assert_eq!(
                added(&format!("[submodule \"s\"]\nurl = {url}")),
                "submodule.s.url"
            );
        }
        assert_eq!(
            asked(CLONE, &CLONE.replace("hooksPath", "eol"), ""),
            "core.hookspath"
        );
    }

    #[test]
    fn what_would_send_a_push_elsewhere_is_a_concern() {
        for (text, key) in [
            ("[remote \"origin\"]\nurl = c.test:x", "remote.origin.url"),
            (
                "[remote.origin]\npushurl = c.test:x",
                "remote.origin.pushurl",
            ),
            (
                "[remote \"a.test:x\"]\nurl = c.test:x",
                "remote.a.test:x.url",
            ),
            (
                "[remote \"fork\"]\nfetch = +refs/*:refs/*",
                "remote.fork.fetch",
            ),
            ("[remote]\npushDefault = fork", "remote.pushdefault"),
            (
                "[url \"c.test:\"]\ninsteadOf = b.test:",
                "url.c.test:.insteadof",
            ),
            ("[branch \"main\"]\nremote = fork", "branch.main.remote"),
            (
                "[branch \"main\"]\npushRemote = fork",
                "branch.main.pushremote",
            ),
            (
                "[branch \"main\"]\nmerge = refs/heads/x",
                "branch.main.merge",
            ),
            ("[branch \"old\"]\nremote = fork", "branch.old.remote"),
            ("[branch \"gone\"]\nremote = fork", "branch.gone.remote"),
            ("[branch \"new\"]\nremote = c.test:x", "branch.new.remote"),
        ] {
            assert_eq!(added(text), key, "{text}");
        }
        assert_eq!(
            asked(CLONE, &CLONE.replace("url = b.test:x", ""), ""),
            "remote.fork.url"
        );
        let [fork, origin] = ["fork", "origin"].map(|it| format!("[remote \"{it}\"]\nurl = a:b\n"));
        assert_eq!(
            asked(&fork, &format!("{fork}{origin}"), ""),
            "remote.origin.url"
        );
        assert_eq!(asked("", &fork, &fork), "remote.fork.url");
        let merge = "[branch \"old\"]\nmerge = refs/heads/main";
        assert_eq!(
            asked("", merge, "[push]\ndefault = upstream"),
            "branch.old.merge"
        );
    }

    #[test]
    fn a_key_is_known_in_each_spelling_and_place() {
        let old = "[remote \"a.b\"]\nurl = a:b\n";
        assert_eq!(
            asked(old, &format!("{old}[remote.a \"b\"]\nurl = c:d"), ""),
            "remote.a.b.url"
        );
        assert_ne!(asked("[core]\npager = a", "[core \"\"]\npager = a", ""), "");
        let (include, pager) = ("[include]\npath = x\n", "[core]\npager = a\n");
        assert_eq!(
            asked(&[include, pager].concat(), &[pager, include].concat(), ""),
            "include.path"
        );
    }
}
