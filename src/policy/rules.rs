//! A profile's lists, compiled once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::deny::DenyList;
use super::expand::Arg;
use super::paths::{Files, normalise};
use super::request::Place;
use super::syntax::simple_words;

pub struct RuleSet<'a> {
    pub allow: &'a [String],
    pub deny: &'a [String],
    /// Absolute, with `~` already expanded.
    pub allowed_paths: &'a [PathBuf],
    pub writes: bool,
    pub confirm: bool,
    /// The server's own files and folders. No redirection may write to or under them.
    pub protected: &'a [PathBuf],
}

pub struct Rules {
    /// The words of each entry.
    allow: Vec<Vec<String>>,
    pub(super) deny: Arc<DenyList>,
    /// As written, for remote hosts.
    allowed_paths: Vec<PathBuf>,
    /// With links resolved, for this machine.
    allowed_local_paths: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    /// `ALLOWED_PATHS` is narrower than `/`.
    pub(super) limits_paths: bool,
    pub(super) writes: bool,
    pub(super) confirm: bool,
}

impl Rules {
    pub fn new(set: RuleSet<'_>) -> Self {
        let (home, path) = (Path::new("/"), "");
        let mut files = Files::new(Place::Local { home, path });
        let mut resolved = |paths: &[PathBuf]| -> Vec<PathBuf> {
            paths.iter().map(|path| files.resolve(path).path).collect()
        };
        let allowed_paths: Vec<_> = set.allowed_paths.iter().map(|p| normalise(p)).collect();
        let allow = set.allow.iter().filter_map(|entry| simple_words(entry));
        Self {
            allow: allow.filter(|words| !words.is_empty()).collect(),
            deny: Arc::new(DenyList::new(set.deny)),
            limits_paths: !allowed_paths.iter().any(|path| path == Path::new("/")),
            allowed_paths,
            allowed_local_paths: resolved(set.allowed_paths),
            protected: resolved(set.protected),
            writes: set.writes,
            confirm: set.confirm,
        }
    }

    /// Rules under which nothing but the deny list refuses.
    pub(super) fn deny_list_only(&self) -> Self {
        Self {
            allow: Vec::new(),
            deny: Arc::clone(&self.deny),
            allowed_paths: Vec::new(),
            allowed_local_paths: Vec::new(),
            protected: Vec::new(),
            limits_paths: false,
            writes: true,
            confirm: false,
        }
    }

    /// How many arguments the longest matching entry of the allow list spells out.
    pub(super) fn allowed_arguments(&self, program: &str, args: &[Arg]) -> Option<usize> {
        let spelled = |entry: &Vec<String>| spelled_arguments(entry, program, args);
        self.allow.iter().filter_map(spelled).max()
    }

    pub(super) fn permits(&self, resolved: &Path, local: bool) -> bool {
        let roots = if local {
            &self.allowed_local_paths
        } else {
            &self.allowed_paths
        };
        !self.limits_paths || roots.iter().any(|root| resolved.starts_with(root))
    }

    pub(super) fn protects(&self, resolved: &Path) -> bool {
        self.protected.iter().any(|own| resolved.starts_with(own))
    }
}

/// If the entry's words lead the command, how many of them are arguments.
pub fn spelled_arguments<S: AsRef<str>>(entry: &[S], program: &str, args: &[Arg]) -> Option<usize> {
    let (name, words) = entry.split_first()?;
    let leading = args.get(..words.len())?;
    let same = |(word, arg): (&S, &Arg)| arg.exact() == Some(word.as_ref());
    (name.as_ref() == program && words.iter().zip(leading).all(same)).then_some(words.len())
}
