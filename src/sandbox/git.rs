//! The files that git reads as its configuration.

use std::path::{Path, PathBuf};

use super::links::Links;
use super::toolchains::read_settings;
use crate::environment::variable;
use crate::git;
use crate::permissions::{PathSet, Project};
use crate::text::expand_home;

/// Includes can form a circle.
const MAX_FILES: usize = 64;
const INCLUDES: &[&str] = &["include.path", "includeif.path"];
const MAX_NESTED_REPOSITORIES: usize = 256;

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

fn user_settings(home: &Path) -> Vec<PathBuf> {
    let mut files = vec![home.join(".gitconfig"), user_folder(home).join("config")];
    files.extend(variable("GIT_CONFIG_GLOBAL").map(PathBuf::from));
    files
}

/// The person's own configuration with all that it includes or names, whether or not they exist.
pub(super) fn user_files(home: &Path, links: &mut Links) -> Vec<PathBuf> {
    let (folder, mut pending) = (user_folder(home), user_settings(home));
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

/// Where else git would find what `protected` keeps in `.git`: a linked worktree, a submodule and
/// `core.hooksPath` each move it.
pub(super) fn also_protected(project: &Project, protected: &PathSet, home: &Path) -> Vec<PathBuf> {
    let dot_git = project.root.join(".git");
    let names: Vec<_> = protected
        .iter()
        .filter_map(|path| path.strip_prefix(&dot_git).ok())
        .collect();
    if names.is_empty() {
        return Vec::new();
    }
    let common = project.git_folder.clone().unwrap_or(dot_git.clone());
    let mut all = Vec::from_iter(dot_git.is_file().then(|| dot_git.clone()));
    // With `.git/HEAD` damaged, git would take the top level itself for a git folder.
    all.push(project.root.join("HEAD"));
    let mut settings = user_settings(home);
    settings.extend(["config", "config.worktree"].map(|name| common.join(name)));
    settings.extend(git::own_git_folder(&project.root).map(|own| own.join("config.worktree")));
    all.extend(settings_and_hooks(settings, &common, &project.root, home));
    let mut folders = vec![common];
    for next in 0..MAX_NESTED_REPOSITORIES {
        let Some(folder) = folders.get(next).cloned() else {
            break;
        };
        let settings = folder.join("config");
        // A command can remove `HEAD`, and put it back later.
        if next == 0 || settings.is_file() || folder.join("HEAD").exists() {
            // A submodule's files. Its `.git` file says which configuration `git status` reads there.
            for tree in named_in(&settings, &["core.worktree"], &folder, home) {
                all.extend(Some(tree.join(".git")).filter(|pointer| pointer.is_file()));
                let mut files = user_settings(home);
                files.push(settings.clone());
                all.extend(settings_and_hooks(files, &folder, &tree, home));
            }
            all.extend(names.iter().map(|name| folder.join(name)));
            // Either would have git read another configuration.
            all.extend(["commondir", "config.worktree"].map(|name| folder.join(name)));
            folders.extend(inner_folders(&folder.join("modules")));
        } else {
            // A submodule's name may have slashes.
            folders.extend(inner_folders(&folder));
        }
        // Those inside the project are the agent's own, to add and to remove.
        let is_persons = |own: &PathBuf| {
            read_settings(&own.join("gitdir")).is_some_and(|back| {
                Path::new(back.trim_end()) == dot_git
                    || !Path::new(&back).starts_with(&project.root)
            })
        };
        for own in inner_folders(&folder.join("worktrees")).filter(is_persons) {
            all.extend(["commondir", "config.worktree", "gitdir"].map(|name| own.join(name)));
        }
    }
    all
}

/// The files in `pending`, all that they include, the folders of hooks that they name, and the hooks
/// that are links. `tree` is the top level that belongs to `git_folder`.
fn settings_and_hooks(
    mut pending: Vec<PathBuf>,
    git_folder: &Path,
    tree: &Path,
    home: &Path,
) -> Vec<PathBuf> {
    let (mut all, mut hooks) = (Vec::new(), Vec::new());
    while let Some(file) = pending.pop().filter(|_| all.len() < MAX_FILES) {
        let base = file.parent().unwrap_or(git_folder);
        pending.extend(named_in(&file, INCLUDES, base, home));
        hooks.extend(named_in(&file, &["core.hookspath"], tree, home));
        all.push(file);
    }
    let usual = git_folder.join("hooks");
    for folder in hooks.iter().chain([&usual]) {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        all.extend(paths.filter(|hook| hook.is_symlink()));
    }
    all.extend(hooks);
    all
}

fn inner_folders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}
