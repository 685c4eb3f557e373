//! A profile's lists, compiled once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::deny::DenyList;
use super::expand::Arg;
use super::network::Reach;
use super::paths::{Files, normalise};
use super::request::Place;
use super::secrets::{HiddenVariables, PathSet};
use super::syntax::simple_words;
use crate::config::domain_matches;

/// Lists the folders that agents may write without a question. It may read the disk.
pub type Projects = Arc<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

#[derive(Default)]
pub struct RuleSet<'a> {
    pub allow: &'a [String],
    pub deny: &'a [String],
    /// Absolute, with `~` already expanded.
    pub allowed_paths: &'a [PathBuf],
    pub writes: bool,
    pub confirm: bool,
    /// The server's own files and folders. No redirection may write to or under them.
    pub protected: &'a [PathBuf],
    pub read_paths: &'a [PathBuf],
    /// `PROTECTED_PATHS`.
    pub unwritable: &'a [PathBuf],
    pub hidden_paths: &'a [PathBuf],
    /// What `~` was expanded to, so that hidden paths can be found in a remote home too.
    pub home: Option<&'a Path>,
    pub hidden_env: &'a [String],
    pub pass_env: &'a [String],
    pub reach: Reach,
    pub allowed_domains: &'a [String],
    /// The kernel confines local commands.
    pub confined: bool,
    /// Only the kernel judges paths.
    pub is_workspace: bool,
    /// Entries such as `git status`, which run what a folder configures, need confinement.
    pub distrusts_folders: bool,
    pub projects: Option<Projects>,
}

#[derive(Default)]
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
    /// As written and with links resolved, like the sets below.
    read_paths: Vec<PathBuf>,
    pub(super) unwritable: PathSet,
    hidden: PathSet,
    hidden_elsewhere: PathSet,
    pub(super) environments: PathSet,
    pub(super) hidden_variables: HiddenVariables,
    pub(super) reach: Reach,
    allowed_domains: Vec<String>,
    pub(super) confined: bool,
    pub(super) is_workspace: bool,
    /// The profile says what may be read, so what the lists cannot tell is left to the kernel.
    pub(super) describes_reading: bool,
    pub(super) distrusts_folders: bool,
    pub(super) projects: Option<Projects>,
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
        let hidden = if set.is_workspace {
            &[]
        } else {
            set.hidden_paths
        };
        let unwritable = if set.is_workspace {
            &[]
        } else {
            set.unwritable
        };
        let mut both = |paths: &[PathBuf]| [paths.to_vec(), resolved(paths)].concat();
        Self {
            read_paths: both(set.read_paths),
            unwritable: PathSet::new(both(unwritable)),
            hidden: PathSet::new(both(hidden)),
            hidden_elsewhere: PathSet::elsewhere(hidden, set.home.unwrap_or(home)),
            environments: PathSet::environments(),
            hidden_variables: HiddenVariables::new(set.hidden_env, set.pass_env),
            reach: set.reach,
            allowed_domains: set.allowed_domains.to_vec(),
            confined: set.confined,
            is_workspace: set.is_workspace,
            describes_reading: !set.read_paths.is_empty() || !hidden.is_empty(),
            distrusts_folders: set.distrusts_folders,
            projects: set.projects,
            allow: allow.filter(|words| !words.is_empty()).collect(),
            deny: Arc::new(DenyList::new(set.deny)),
            limits_paths: !set.is_workspace
                && !allowed_paths.iter().any(|path| path == Path::new("/")),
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
            deny: Arc::clone(&self.deny),
            writes: true,
            ..Self::default()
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

    pub(super) fn permits_reading(&self, resolved: &Path) -> bool {
        self.read_paths
            .iter()
            .any(|root| resolved.starts_with(root))
    }

    pub(super) fn hidden(&self, local: bool) -> &PathSet {
        if local {
            &self.hidden
        } else {
            &self.hidden_elsewhere
        }
    }

    /// Whether an entry lets commands read what this user cannot.
    pub(super) fn allows_root(&self) -> bool {
        self.allow
            .iter()
            .any(|words| words[0] == "sudo" || words[0] == "doas")
    }

    pub(super) fn allows_domain(&self, host: &str, port: u16) -> bool {
        let mut patterns = self.allowed_domains.iter();
        patterns.any(|pattern| domain_matches(pattern, host, port))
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
