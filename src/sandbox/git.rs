//! The files that git reads as its configuration, and those that it runs.

use std::path::{Path, PathBuf};

use super::links::Links;
use super::storage::temporary_root;
use super::toolchains::read_settings;
use crate::environment::variable;
use crate::git::{self, Settings, SettingsError};
use crate::paths::real;
use crate::permissions::{PathSet, Project};
use crate::text::expand_home;

/// Includes can form a circle.
const MAX_FILES: usize = 64;
const INCLUDES: &[&str] = &["include.path", "includeif.path"];
/// Either would have git read another configuration.
const REDIRECTIONS: [&str; 2] = ["commondir", "config.worktree"];
/// From githooks(5).
const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit \
    prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive \
    update proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc \
    post-rewrite sendemail-validate post-index-change p4-changelist p4-prepare-changelist \
    p4-post-changelist p4-pre-submit";

/// The paths that `file` gives for any of `keys`, each of which is written as `section.key`.
fn named_in(file: &Path, keys: &[&str], base: &Path, home: &Path) -> Vec<PathBuf> {
    let config = git::Config::parse(&read_settings(file).unwrap_or_default());
    let keys = keys.iter().filter_map(|key| key.split_once('.'));
    let values = keys.flat_map(|(section, key)| config.values(section, key));
    let paths = values.map(Path::new);
    paths
        .map(|path| base.join(expand_home(path, home)))
        .collect()
}

fn user_folder(home: &Path) -> PathBuf {
    variable("XDG_CONFIG_HOME")
        .map_or_else(|| home.join(".config"), PathBuf::from)
        .join("git")
}

fn user_configs(home: &Path) -> Vec<PathBuf> {
    let mut files = vec![home.join(".gitconfig"), user_folder(home).join("config")];
    files.extend(variable("GIT_CONFIG_GLOBAL").map(PathBuf::from));
    files
}

/// The person's own configuration with all that it includes or names, whether or not they exist.
pub(super) fn user_files(home: &Path, links: &mut Links) -> Vec<PathBuf> {
    let (folder, mut pending) = (user_folder(home), user_configs(home));
    let mut all = vec![folder.join("ignore"), folder.join("attributes")];
    while let Some(file) = pending.pop().filter(|_| all.len() < MAX_FILES) {
        // What an agent can write must not choose what it can read.
        if let Some(base) = file.parent()
            && links
                .resolve(&file)
                .is_some_and(|real| !links.is_untrusted(&real))
        {
            pending.extend(named_in(&file, INCLUDES, base, home));
            all.extend(named_in(
                &file,
                &[
                    "core.excludesfile",
                    "core.attributesfile",
                    "commit.template",
                    "gpg.allowedsignersfile",
                ],
                base,
                home,
            ));
            // Templates and hooks are folders, of which git needs what is in them.
            let folders = named_in(
                &file,
                &["init.templatedir", "core.hookspath"],
                Path::new(""),
                home,
            );
            all.extend(
                folders
                    .into_iter()
                    .filter(|folder| folder.is_absolute() && !home.starts_with(folder)),
            );
        }
        all.push(file);
    }
    all
}

/// The person's own configuration, which holds in every repository.
pub(super) fn user_settings(home: &Path) -> Result<Settings, SettingsError> {
    let mut files = user_configs(home);
    files.push("/etc/gitconfig".into());
    // git passes over those of them that it may not read.
    files.retain(|file| !file.exists() || std::fs::File::open(file).is_ok());
    Settings::read(files, home)
}

/// What `PROTECTED_PATHS` keeps in `.git`, which is protected in a submodule's git folder as well.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct GitRules {
    pub(super) project: Project,
    /// Where the project's configuration and hooks really are.
    pub(super) common: PathBuf,
    /// The other projects that a command can write, since the person has opened them.
    pub(super) others: Vec<PathBuf>,
    /// Relative to a git folder.
    pub(super) names: Vec<PathBuf>,
}

impl GitRules {
    /// None if nothing in `.git` is protected.
    pub(super) fn new(project: &Project, protected: &PathSet, roots: &[PathBuf]) -> Option<Self> {
        let dot_git = project.root.join(".git");
        let inside = protected
            .iter()
            .filter_map(|path| path.strip_prefix(&dot_git).ok());
        let mut names: Vec<_> = inside.map(PathBuf::from).collect();
        if names.is_empty() {
            return None;
        }
        names.extend(REDIRECTIONS.map(PathBuf::from));
        let linked = || git::own_git_folder(&project.root).map(|own| git::common_git_folder(&own));
        let common = project.git_folder.clone().or_else(linked);
        Some(Self {
            project: project.clone(),
            others: roots
                .iter()
                .filter(|root| **root != project.root)
                .cloned()
                .collect(),
            common: common.unwrap_or_else(|| real(&dot_git)),
            names,
        })
    }

    /// Those of all the projects.
    pub(super) fn folders(&self) -> impl Iterator<Item = &Path> {
        self.project
            .folders()
            .chain(self.others.iter().map(PathBuf::as_path))
    }

    /// Whether the configuration of a repository at `path` is protected.
    pub(super) fn watches(&self, path: &Path) -> bool {
        self.folders().any(|folder| path.starts_with(folder))
            && self
                .names
                .iter()
                .any(|name| Path::new("config").starts_with(name))
    }

    pub(super) fn protects_hooks(&self) -> bool {
        self.names
            .iter()
            .any(|name| Path::new("hooks").starts_with(name))
    }

    /// What is left of `path` below the git folder of one of the projects.
    pub(super) fn inside_git_folder<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let in_other = |root: &PathBuf| path.strip_prefix(root).ok()?.strip_prefix(".git").ok();
        let own = path.strip_prefix(&self.common).ok();
        own.or_else(|| self.others.iter().find_map(in_other))
    }

    /// Whether `path` lies where the repository, or one of its worktrees, keeps submodules.
    pub(super) fn is_among_submodules(&self, path: &Path) -> bool {
        let Some(rest) = self.inside_git_folder(path) else {
            return false;
        };
        let skipped = if rest.starts_with("worktrees") { 2 } else { 0 };
        let mut names = rest.iter().skip(skipped);
        names.next().is_some_and(|name| name == "modules") && names.next().is_some()
    }

    /// Where else git finds the project's own settings and hooks: a `.git` file, a linked worktree,
    /// an include and `core.hooksPath` each move them.
    pub(super) fn also_protected(&self, home: &Path) -> Result<Vec<PathBuf>, SettingsError> {
        let (root, user) = (&self.project.root, user_settings(home)?);
        let dot_git = root.join(".git");
        let mut all = Vec::from_iter(dot_git.is_file().then(|| dot_git.clone()));
        // With `.git/HEAD` damaged, git would take the top level itself for a git folder.
        all.push(root.join("HEAD"));
        let own = git::own_git_folder(root).unwrap_or_else(|| self.common.clone());
        all.extend(REDIRECTIONS.map(|name| own.join(name)));
        all.extend(self.names.iter().map(|name| self.common.join(name)));
        let settings = settings_of(&own, &self.common, home)?;
        all.extend(hooks(&[&user, &settings], &self.common, root));
        all.extend(user.files.into_iter().chain(settings.files));
        all.extend(of_persons_worktrees(&self.common, root, &self.others));
        Ok(all)
    }
}

fn settings_of(own: &Path, common: &Path, home: &Path) -> Result<Settings, SettingsError> {
    Settings::read(
        vec![common.join("config"), own.join("config.worktree")],
        home,
    )
}

/// The files that say where a worktree's settings are. Worktrees inside `tree`, among `opened` or in a
/// project's own `/tmp` are the agent's own, to add and to remove.
fn of_persons_worktrees(common: &Path, tree: &Path, opened: &[PathBuf]) -> Vec<PathBuf> {
    let is_temporary = |back: &Path| {
        (back.starts_with(real(Path::new("/tmp"))) && !back.exists())
            || temporary_root().is_ok_and(|root| back.starts_with(root))
    };
    let is_persons = |own: &PathBuf| {
        read_settings(&own.join("gitdir")).is_some_and(|back| {
            let back = real(&own.join(back.trim_end()));
            back == tree.join(".git")
                || !(back.starts_with(tree)
                    || opened.iter().any(|root| back == root.join(".git"))
                    || is_temporary(&back))
        })
    };
    let persons = inner_folders(&common.join("worktrees")).filter(is_persons);
    let files =
        |own: PathBuf| ["commondir", "config.worktree", "gitdir"].map(|name| own.join(name));
    persons.flat_map(files).collect()
}

/// The folders of hooks that `settings` name, and the hooks that are symlinks. `tree` is the top
/// level that belongs to `common`.
fn hooks(settings: &[&Settings], common: &Path, tree: &Path) -> Vec<PathBuf> {
    let named = settings
        .iter()
        .flat_map(|settings| settings.paths("core", "hookspath", tree));
    let (usual, mut all) = (common.join("hooks"), Vec::new());
    for folder in named.chain([usual.clone()]) {
        // The top level cannot be protected as a whole.
        if tree.starts_with(real(&folder)) {
            all.extend(HOOKS.split_whitespace().map(|name| folder.join(name)));
            continue;
        }
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        all.extend(links.map(|entry| entry.path()));
        all.extend((folder != usual || folder.is_symlink()).then_some(folder));
    }
    all
}

/// Where the repository at `tree` has hooks or settings, other than as plain files in its git folder.
pub(super) fn hooks_of(
    tree: &Path,
    user: &Settings,
    home: &Path,
) -> Result<Vec<PathBuf>, SettingsError> {
    let own = git::own_git_folder(tree).unwrap_or_else(|| real(&tree.join(".git")));
    let common = git::common_git_folder(&own);
    // A repository whose configuration this user may not read runs nothing for them.
    if !common.join("config").is_file() || std::fs::File::open(common.join("config")).is_err() {
        return Ok(hooks(&[user], &common, tree));
    }
    let settings = settings_of(&own, &common, home)?;
    let mut all = hooks(&[user, &settings], &common, tree);
    let usual = [common.join("config"), own.join("config.worktree")];
    all.extend(
        (settings.files.into_iter()).filter(|file| !usual.contains(file) || file.is_symlink()),
    );
    Ok(all)
}

/// Calls `found` for each path that a submodule's settings lead to, outside its usual files.
pub(super) fn of_submodules<E: From<SettingsError>>(
    common: &Path,
    user: &Settings,
    home: &Path,
    found: &mut impl FnMut(PathBuf) -> Result<(), E>,
) -> Result<(), E> {
    let owners = inner_folders(&common.join("worktrees")).chain([common.to_owned()]);
    let mut pending: Vec<_> = owners.map(|owner| owner.join("modules")).collect();
    while let Some(folder) = pending.pop() {
        if !folder.join("config").is_file() {
            // A submodule's name may have slashes.
            pending.extend(inner_folders(&folder));
            continue;
        }
        pending.push(folder.join("modules"));
        let settings = settings_of(&folder, &folder, home)?;
        for tree in settings
            .paths("core", "worktree", &folder)
            .iter()
            .map(|tree| real(tree))
        {
            let mut all = hooks(&[user, &settings], &folder, &tree);
            all.extend(of_persons_worktrees(&folder, &tree, &[]));
            all.into_iter().try_for_each(&mut *found)?;
        }
        let usual = ["config", "config.worktree"].map(|name| folder.join(name));
        let others = settings
            .files
            .into_iter()
            .filter(|file| !usual.contains(file) || file.is_symlink());
        others.into_iter().try_for_each(&mut *found)?;
    }
    Ok(())
}

/// The hooks that the person's templates give each new repository.
pub(super) fn template_hooks(user: &Settings) -> Vec<PathBuf> {
    let mut templates = user.paths("init", "templatedir", Path::new(""));
    templates.extend(variable("GIT_TEMPLATE_DIR").map(PathBuf::from));
    let folders = templates
        .into_iter()
        .flat_map(|folder| folder.join("hooks").read_dir());
    folders
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}

fn inner_folders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}
