//! A call's permissions, with their commands parsed and their symlinks resolved.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::deny::DenyList;
use super::expand::Arg;
use super::paths::{Files, normalise};
use super::request::Place;
use super::secrets::{self, may_be_same};
use super::syntax::simple_words;
use crate::paths::is_below;
use crate::permissions::{Connection, PathSet, Permissions};

#[derive(Default)]
pub struct Rules {
    pub(crate) permissions: Permissions,
    /// The words of each entry.
    allow: Vec<Vec<String>>,
    pub(super) deny: Arc<DenyList>,
    /// As written, for remote hosts.
    allowed_paths: Vec<PathBuf>,
    /// With symlinks resolved, for this machine.
    allowed_local_paths: Vec<PathBuf>,
    own_files: Vec<PathBuf>,
    /// `ALLOWED_PATHS` is narrower than `/`.
    pub(super) limits_paths: bool,
    /// As written and with symlinks resolved, like the sets below.
    read_paths: Vec<PathBuf>,
    pub(super) private: PathSet,
    protected: PathSet,
    hidden: PathSet,
    hidden_elsewhere: PathSet,
    pub(super) environments: PathSet,
    /// The profile says what may be read, so what the lists cannot tell is left to the kernel.
    pub(super) describes_reading: bool,
}

impl Rules {
    /// This reads the disk, to resolve symlinks.
    pub fn new(permissions: Permissions) -> Self {
        let (home, path) = (Path::new("/"), "");
        let resolve = |at: &Path| Files::new(Place::Local { home, path }).resolve(at).path;
        let resolved = |all: &[PathBuf]| all.iter().map(|path| resolve(path)).collect::<Vec<_>>();
        // In a workspace only the kernel judges paths.
        let judged = |set: &PathSet| {
            let paths = set.iter().filter(|_| !permissions.is_workspace);
            paths.map(PathBuf::from).collect::<Vec<_>>()
        };
        let both = |paths: &[PathBuf]| [paths.to_vec(), resolved(paths)].concat();
        let hidden = judged(&permissions.hidden);
        let allowed_paths = permissions.allowed_paths.iter().map(|path| normalise(path));
        let allowed_paths: Vec<_> = allowed_paths.collect();
        let allow = permissions.allow.iter().filter_map(|e| simple_words(e));
        Self {
            read_paths: (both(&permissions.read_paths).into_iter())
                .chain(permissions.opened(false).cloned())
                .chain(permissions.toolchains.iter().cloned())
                .collect(),
            private: PathSet::new(resolved(&permissions.private)),
            protected: PathSet::new(both(&judged(&permissions.protected))),
            hidden: PathSet::new(both(&hidden)),
            hidden_elsewhere: secrets::on_another_machine(&hidden, &permissions.home),
            environments: secrets::environments(),
            describes_reading: !permissions.read_paths.is_empty()
                || !hidden.is_empty()
                || !permissions.private.is_empty(),
            allow: allow.filter(|words| !words.is_empty()).collect(),
            deny: Arc::new(DenyList::new(&permissions.deny)),
            limits_paths: !permissions.is_workspace
                && !allowed_paths.iter().any(|path| path == Path::new("/")),
            allowed_paths,
            allowed_local_paths: (resolved(&permissions.allowed_paths).into_iter())
                .chain(permissions.opened(true).cloned())
                .collect(),
            own_files: resolved(&permissions.own_files),
            permissions,
        }
    }

    /// Rules under which nothing but the deny list refuses.
    pub(super) fn deny_list_only(&self) -> Self {
        let mut open = Self::default();
        (open.deny, open.permissions.writes) = (Arc::clone(&self.deny), true);
        open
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
        !self.limits_paths || is_below(resolved, roots)
    }

    pub(super) fn permits_reading(&self, resolved: &Path) -> bool {
        is_below(resolved, &self.read_paths)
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
        self.permissions.allowed_domains.holds(&Connection {
            host: host.into(),
            port,
            private_address: None,
            program: None,
        })
    }

    pub(super) fn protects_anything(&self) -> bool {
        let names = &self.permissions.protected_names;
        !self.protected.is_empty() || (!self.permissions.is_workspace && !names.is_empty())
    }

    /// Whether `path`, which may be a glob, can be one of `PROTECTED_PATHS`.
    pub(super) fn protects(&self, path: &Path) -> bool {
        let names = &self.permissions.protected_names;
        self.protected.holds_by(path, may_be_same)
            || (!self.permissions.is_workspace && names.holds_by(path, may_be_same))
    }

    pub(super) fn is_own_file(&self, resolved: &Path) -> bool {
        is_below(resolved, &self.own_files)
    }

    pub(super) fn agents_write(&self, path: &Path) -> bool {
        is_below(path, &self.permissions.agent_folders)
            || is_below(path, &self.permissions.likely_agent_folders)
    }
}

/// If the entry's words lead the command, how many of them are arguments.
pub fn spelled_arguments<S: AsRef<str>>(entry: &[S], program: &str, args: &[Arg]) -> Option<usize> {
    let (name, words) = entry.split_first()?;
    let leading = args.get(..words.len())?;
    let same = |(word, arg): (&S, &Arg)| arg.exact() == Some(word.as_ref());
    (name.as_ref() == program && words.iter().zip(leading).all(same)).then_some(words.len())
}
