//! Recognises the protected files of submodules and nested repositories by what lies around them.
//! No list of them is kept, so it does not matter how many there are, or when they were made.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::change::{Act, Change};
use super::places::Whereabouts;
use crate::git;
use crate::paths::Compare;
use crate::sandbox::git::GitRules;

/// A folder with both of these is a git folder, whatever its name.
const SIGNS: [&str; 2] = ["HEAD", "objects"];
/// A worktree gets its hooks from the folder above this one, even if that has no `HEAD`.
const WORKTREES: &str = "worktrees";
/// A branch's file and its log start with an object id, which has at least as many digits.
const ID_DIGITS: usize = 40;

pub(super) struct Repositories<'a> {
    pub(super) rules: &'a GitRules,
    /// This is asked only for a path that has one of git's names in it.
    pub(super) disk: &'a dyn Fn() -> Whereabouts,
}

impl Repositories<'_> {
    /// If `path` is a hook, or lies in a folder of hooks, the name that it has there.
    pub(super) fn hook<'p>(&self, path: &'p Path) -> Option<&'p OsStr> {
        let mut above = path.mentions("hooks").then(|| path.ancestors())?;
        let hook = above.find(|hook| hook.parent().is_some_and(|folder| self.is_hooks(folder)))?;
        // git ignores its samples, and `git init` writes them.
        let is_sample = hook.extension().is_some_and(|end| end == "sample");
        hook.file_name().filter(|_| !is_sample)
    }

    /// The part of `path` below the folder of hooks that it lies in.
    pub(super) fn inside_hooks<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let folder = path.ancestors().skip(1).find(|it| self.is_hooks(it))?;
        path.strip_prefix(folder).ok()
    }

    /// Whether git would look for hooks in `folder`.
    pub(super) fn is_hooks(&self, folder: &Path) -> bool {
        folder.is_named("hooks")
            && self.may_have_hooks(folder)
            && folder.parent().is_some_and(|git| {
                git.ends_with(".git") || runs_hooks(|sign| self.exists(&git.join(sign)))
            })
    }

    /// Whether git makes the project's own folder of hooks, a sample in it, which it never runs, or what
    /// `is_copy` of the person's templates.
    pub(super) fn is_made_by_init(&self, change: &Change<'_>, is_copy: impl Fn() -> bool) -> bool {
        let hooks = self.rules.common.join("hooks");
        let is_sample = || {
            change.path.parent() == Some(&hooks)
                && change.path.extension().is_some_and(|end| end == "sample")
        };
        let is_harmless = match change.act {
            Act::MakeFolder => change.path == hooks,
            Act::Write => is_sample(),
            _ => false,
        };
        (is_harmless || (change.path.starts_with(&hooks) && is_copy()))
            && change.kind.is_none()
            && !self.exists(&self.rules.common.join("HEAD"))
            && (change.is_by_git)()
    }

    /// Whether hooks are protected at or below `path`.
    pub(super) fn may_have_hooks(&self, path: &Path) -> bool {
        self.rules.protects_hooks() && self.rules.folders().any(|folder| path.starts_with(folder))
    }

    /// Whether making `path` would turn its folder into a git folder with hooks that are not `known`.
    pub(super) fn would_activate_hooks(&self, path: &Path, known: impl Fn(&Path) -> bool) -> bool {
        let is_sign = SIGNS.iter().any(|sign| path.is_named(sign)) || path.is_named(WORKTREES);
        let Some(git) = is_sign.then(|| path.parent()).flatten() else {
            return false;
        };
        let hooks = git.join("hooks");
        if !self.may_have_hooks(&hooks)
            || self.is_hooks(&hooks)
            || !runs_hooks(|sign| path.is_named(sign) || self.exists(&git.join(sign)))
        {
            return false;
        }
        let hooks = (self.disk)().on_disk(&hooks);
        let is_live = |hook: &Path| {
            !hook.as_os_str().as_encoded_bytes().ends_with(b".sample") && !known(hook)
        };
        hooks.is_symlink()
            || hooks.read_dir().map_or(hooks.is_dir(), |entries| {
                entries.flatten().any(|entry| is_live(&entry.path()))
            })
    }

    /// Whether `path` is a submodule's `.git` file, or a protected file in its git folder.
    pub(super) fn belongs_to_submodule(&self, path: &Path) -> bool {
        if path.is_named(".git") && self.leads_to_submodule(path) {
            return true;
        }
        if !path.mentions("modules") {
            return false;
        }
        let folders = path.ancestors().skip(1);
        let mut folders = folders.take_while(|folder| self.rules.is_among_submodules(folder));
        folders.any(|git| {
            let rest = path.strip_prefix(git).unwrap_or(path);
            self.rules.names.iter().any(|name| rest.starts_with(name)) && self.is_submodule(git)
        })
    }

    /// Whether `folder` is the top level of a repository or worktree other than a submodule.
    pub(super) fn is_nested(&self, folder: &Path) -> bool {
        let dot_git = folder.join(".git");
        self.exists(&dot_git) && !self.leads_to_submodule(&dot_git)
    }

    pub(super) fn leads_to_submodule(&self, dot_git: &Path) -> bool {
        let disk = (self.disk)();
        let own = dot_git
            .parent()
            .and_then(|tree| git::own_git_folder(&disk.on_disk(tree)));
        let own = own.filter(|own| !own.join("commondir").exists());
        own.and_then(|own| disk.named(&own))
            .is_some_and(|own| self.rules.is_among_submodules(&own))
    }

    /// `config` decides where there is one, since a command can remove `HEAD` and put it back later.
    fn is_submodule(&self, git: &Path) -> bool {
        let config = (self.disk)().on_disk(&git.join("config"));
        if config.is_file() {
            let mut start = [0; ID_DIGITS];
            let read = File::open(config).and_then(|mut file| file.read_exact(&mut start));
            return read.is_err() || !start.iter().all(u8::is_ascii_hexdigit);
        }
        SIGNS.iter().all(|sign| self.exists(&git.join(sign)))
    }

    fn exists(&self, path: &Path) -> bool {
        (self.disk)().on_disk(path).symlink_metadata().is_ok()
    }
}

/// Whether git can run the hooks of a folder that `has` these names.
fn runs_hooks(has: impl Fn(&str) -> bool) -> bool {
    has("objects") && (has("HEAD") || has(WORKTREES))
}
