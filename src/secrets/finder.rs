//! Collects the secrets around a command, and keeps them up to date while it runs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::files::SecretsFile;
use super::folders::{Folders, is_env_name};
use super::known::{Secret, Secrets};
use super::logins::without_logins;
use super::shapes::{self, mask_shapes};
use super::variables::{Origin, secrets_of};
use crate::git;
use crate::paths::is_below;
use crate::permissions::{HiddenVariables, PathSet, Permissions};
use crate::text::expand_home;

/// After a search of whole projects, the next waits this many times as long as that one took.
const PAUSE_PER_SEARCH: u32 = 30;
/// Of each kind. Past this many, the oldest is no longer looked at, but its secrets stay known.
const MAX_PLACES: usize = 32;
const MAX_PROJECTS: usize = 16;
const MAX_FILES: usize = 1024;
/// Only this much of a command is searched for secrets and for the names of files.
const MAX_COMMAND_BYTES: usize = 128 * 1024;
/// A server searches on the way of a call, so it does that less often than a keeper.
const SERVERS_PAUSE: Duration = Duration::from_secs(5);
const SYSTEM_SETTINGS: &str = "/etc/gitconfig";

/// What a keeper has to be told in order to find a call's secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sources {
    home: PathBuf,
    /// These are searched wherever the command runs: the opened folders, and then its project.
    projects: Vec<PathBuf>,
    variables: HiddenVariables,
}

/// What a confined command can read. It must have no other secret masked: by printing guesses and
/// watching what is masked or held back, it could learn what its walls keep from it.
#[derive(Default)]
pub(crate) struct Reach {
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) hidden: PathSet,
}

#[derive(Default)]
pub(crate) struct Finder {
    sources: Sources,
    reach: Option<Reach>,
    secrets: Secrets,
    /// The secrets of this process's variables, by whether the command is confined.
    inherited: [Option<Vec<Secret>>; 2],
    /// These are searched to their depth, now and then.
    projects: Vec<PathBuf>,
    /// These folders are looked at each time, and so are all files that are known.
    near: Vec<PathBuf>,
    /// Git's configuration files: the person's, and those of repositories.
    settings: Vec<PathBuf>,
    repository_settings: Vec<PathBuf>,
    /// The projects of the last search, and the files that it found.
    searched: Vec<PathBuf>,
    found_deep: Vec<PathBuf>,
    least_pause: Duration,
    next_search: Option<Instant>,
    folders: Folders,
    files: HashMap<PathBuf, SecretsFile>,
    /// The files whose secrets are in `secrets`, as they were last read.
    taken: HashSet<PathBuf>,
}

/// One finder for several owners, such as a job's two streams.
#[derive(Clone, Default)]
pub(crate) struct SharedFinder(Arc<Mutex<Finder>>);

impl SharedFinder {
    /// For a process that runs no command itself.
    pub(crate) fn at(home: &Path) -> Self {
        let (this, home) = (Self::default(), home.into());
        let sources = Sources {
            home,
            ..Sources::default()
        };
        this.lock().restart(&sources, None);
        this.lock().least_pause = SERVERS_PAUSE;
        this
    }

    /// The start of `command`, as it may be written down. `cwd` is None on another machine.
    pub(crate) fn mask_command(
        &self,
        command: &str,
        cwd: Option<&Path>,
        variables: &BTreeMap<String, String>,
    ) -> String {
        let mut finder = self.lock();
        finder.add_variables(variables);
        cwd.inspect(|cwd| finder.visit(cwd, command));
        mask_shapes(&finder.secrets().mask(start_of(command)))
    }

    /// The same for any other text, by the secrets that have been found so far.
    pub(crate) fn mask_known(&self, text: &str) -> String {
        mask_shapes(&self.lock().known_secrets().mask(start_of(text)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Finder> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PartialEq for SharedFinder {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Sources {
    pub(crate) fn of(permissions: &Permissions) -> Self {
        let opened = permissions.opened.iter().map(|one| one.path.clone());
        let project = (permissions.project.as_ref()).or(permissions.own_project.as_ref());
        Self {
            home: permissions.home.clone(),
            projects: opened
                .chain(project.map(|project| project.root.clone()))
                .collect(),
            variables: permissions.hidden_variables.clone(),
        }
    }
}

impl Finder {
    /// Forgets all secrets, and starts again with those of this process's variables. What has been
    /// read from the disk is kept, so the next job does not pay for it again.
    pub(crate) fn restart(&mut self, sources: &Sources, reach: Option<Reach>) {
        if self.sources != *sources {
            (self.sources, self.inherited) = (sources.clone(), Default::default());
        }
        let inherited = self.inherited[usize::from(reach.is_some())]
            .get_or_insert_with(|| inherited_secrets(&sources.variables, reach.is_some()));
        (self.secrets, self.reach) = (Secrets(inherited.clone()), reach);
        (self.near, self.projects) = (Vec::new(), Vec::new());
        self.repository_settings.clear();
        self.settings = git::global_files(&sources.home);
        self.settings.push(SYSTEM_SETTINGS.into());
        self.taken.clear();
    }

    /// Adds the secrets among a call's own variables.
    pub(crate) fn add_variables(&mut self, variables: &BTreeMap<String, String>) {
        for (name, value) in variables {
            let origin = match self.sources.variables.names(name) {
                true => Origin::Declared,
                false => Origin::Given,
            };
            self.secrets.extend(secrets_of(name, value, origin));
        }
    }

    /// Adds those of a `.env` file that is no longer on the disk as it was.
    pub(crate) fn add_env_text(&mut self, text: &str) {
        for (name, value) in super::dotenv::parse(text) {
            self.secrets.extend(secrets_of(name, &value, Origin::Given));
        }
    }

    /// The real path of each `.env` file that has secrets now, and their values.
    pub(crate) fn env_files(&mut self) -> Vec<(PathBuf, Vec<String>)> {
        self.known_secrets();
        let has_secrets = |file: &&SecretsFile| {
            !file.secrets.is_empty() && file.real.file_name().is_some_and(is_env_name)
        };
        let values = |file: &SecretsFile| file.secrets.iter().map(|it| it.value.clone()).collect();
        let files = self.files.values().filter(has_secrets);
        files
            .map(|file| (file.real.clone(), values(file)))
            .collect()
    }

    /// Adds the secrets that `command` spells out, such as the `X` of `--token X`.
    pub(crate) fn add_command(&mut self, command: &str) {
        self.secrets
            .extend(shapes::secrets_in(start_of(command), true));
    }

    /// The same for what is typed to a program.
    pub(crate) fn add_input(&mut self, input: &str) {
        self.secrets
            .extend(shapes::secrets_in(start_of(input), false));
    }

    /// From now on, also looks where `command` is likely to read when it runs in `cwd`: in the
    /// project around that, in one that it changes to, and beside each `.env*` file that it names.
    pub(crate) fn visit(&mut self, cwd: &Path, command: &str) {
        for path in self.sources.projects.clone() {
            match path.parent().filter(|_| path.is_file()) {
                Some(folder) => renew(&mut self.near, folder.into(), MAX_PLACES),
                None => self.add_project(path),
            }
        }
        self.enter(cwd);
        let ends_word = |c: char| c.is_whitespace() || "\"';&|<>()=`".contains(c);
        let words = start_of(command)
            .split(ends_word)
            .filter(|word| !word.is_empty());
        let (mut cwd, mut last, mut room) = (cwd.to_owned(), "", MAX_PLACES - 2);
        for word in words {
            let is_folder = matches!(std::mem::replace(&mut last, word), "cd" | "pushd" | "-C");
            if room == 0 || !(is_folder || Path::new(word).file_name().is_some_and(is_env_name)) {
                continue;
            }
            let path = cwd.join(expand_home(Path::new(word), &self.sources.home));
            room -= 1;
            if is_folder && path.is_dir() {
                self.enter(&path);
                cwd = path;
            } else if let Some(folder) = path.parent() {
                renew(&mut self.near, folder.components().collect(), MAX_PLACES);
            }
        }
    }

    /// Searches the projects to their depth now, and not only when that is due.
    pub(crate) fn search(&mut self) {
        let began = Instant::now();
        let each = self.projects.iter().rev();
        self.found_deep = (each.flat_map(|root| self.folders.files_below(root))).collect();
        self.found_deep.truncate(MAX_FILES);
        self.searched.clone_from(&self.projects);
        let pause = self.least_pause.max(began.elapsed() * PAUSE_PER_SEARCH);
        self.next_search = Some(Instant::now() + pause);
    }

    /// The secrets as they are on the disk now, and all earlier ones.
    pub(crate) fn secrets(&mut self) -> &Secrets {
        if self.next_search.is_none_or(|due| due <= Instant::now()) {
            self.search();
        }
        self.known_secrets()
    }

    /// The same without a search of whole projects, unless there has been none yet.
    pub(crate) fn known_secrets(&mut self) -> &Secrets {
        if self.next_search.is_none() {
            self.search();
        }
        let near = self.near.iter().rev();
        let mut paths: Vec<_> = near.flat_map(|at| self.folders.files_in(at)).collect();
        paths.truncate(MAX_FILES);
        for more in [&self.found_deep, &self.settings, &self.repository_settings] {
            paths.extend_from_slice(more);
        }
        self.read(paths);
        &self.secrets
    }

    fn enter(&mut self, folder: &Path) {
        renew(&mut self.near, folder.into(), MAX_PLACES);
        if let Some(project) = git::project_around(folder, &self.sources.home) {
            let git_folder = project.git_folder.unwrap_or(project.root.join(".git"));
            renew(
                &mut self.repository_settings,
                git_folder.join("config"),
                MAX_PROJECTS,
            );
            self.add_project(project.root);
        }
    }

    fn add_project(&mut self, root: PathBuf) {
        if !self.searched.contains(&root) {
            self.next_search = None;
        }
        renew(&mut self.near, root.clone(), MAX_PLACES);
        renew(&mut self.projects, root, MAX_PROJECTS);
    }

    /// Takes the secrets of `paths`, and of the files that those include.
    fn read(&mut self, mut paths: Vec<PathBuf>) {
        let (mut seen, mut new, mut next) = (HashSet::new(), Vec::new(), 0);
        while let Some(path) = paths.get(next).cloned().filter(|_| next < 3 * MAX_FILES) {
            next += 1;
            if !seen.insert(path.clone()) {
                continue;
            }
            if !self.files.get(&path).is_some_and(|f| f.is_current(&path)) {
                let file = SecretsFile::read(&path, &self.sources.home);
                self.files.insert(path.clone(), file);
                self.taken.remove(&path);
            }
            paths.extend_from_slice(&self.files[&path].includes);
            if self.taken.insert(path.clone()) {
                new.push(path);
            }
        }
        self.files.retain(|path, _| seen.contains(path));
        self.taken.retain(|path| seen.contains(path));
        let can_read = |file: &&SecretsFile| {
            self.reach.as_ref().is_none_or(|reach| {
                is_below(&file.real, &reach.readable) && !reach.hidden.holds(&file.real)
            })
        };
        let with_secrets = new.iter().map(|path| &self.files[path]);
        let with_secrets = with_secrets.filter(|file| !file.secrets.is_empty());
        for file in with_secrets.filter(can_read) {
            let is_placeholder = |secret: &Secret| {
                let mut files = self.files.values();
                files.any(|file| file.placeholders.contains(&secret.value) && can_read(&file))
            };
            self.secrets
                .extend(file.secrets.iter().map(|secret| Secret {
                    is_weak: secret.is_weak || is_placeholder(secret),
                    ..secret.clone()
                }));
        }
    }
}

fn start_of(command: &str) -> &str {
    &command[..command.floor_char_boundary(MAX_COMMAND_BYTES)]
}

/// Makes `path` the newest of at most `limit`.
fn renew(paths: &mut Vec<PathBuf>, path: PathBuf, limit: usize) {
    paths.retain(|known| *known != path);
    paths.push(path);
    paths.drain(..paths.len().saturating_sub(limit));
}

/// A confined command gets no hidden variable, and no login that `PASS_ENV` does not let through.
fn inherited_secrets(variables: &HiddenVariables, is_confined: bool) -> Vec<Secret> {
    let mut secrets = Secrets::default();
    for (name, value) in std::env::vars_os() {
        let (name, mut value) = (name.to_string_lossy(), value.to_string_lossy());
        if is_confined && variables.holds(&name) {
            continue;
        }
        if is_confined && variables.loses_logins(&name) {
            value = without_logins(&value).map_or(value, Into::into);
        }
        let origin = match variables.names(&name) {
            true => Origin::Declared,
            false => Origin::Inherited,
        };
        secrets.extend(secrets_of(&name, &value, origin));
    }
    secrets.0
}
