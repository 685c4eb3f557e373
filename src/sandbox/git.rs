//! The files that git reads as its configuration.

use std::path::{Path, PathBuf};

use super::links::Links;
use super::toolchains::read_settings;
use crate::config::{Project, expand_home};
use crate::environment::variable;

/// Includes can form a circle.
const MAX_FILES: usize = 64;
const MAX_NESTED_REPOSITORIES: usize = 256;

/// The paths that `file` gives for any of `keys`, in whichever section.
fn named_in(file: &Path, keys: &[&str], base: &Path, home: &Path) -> Vec<PathBuf> {
    let value = |line: &str| {
        let (key, value) = line
            .split_once('=')
            .filter(|_| !line.trim_start().starts_with(['#', ';']))?;
        let key = key.rsplit(']').next()?.trim().to_lowercase();
        let value = value.trim();
        let value = match value.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next()?,
            None => value.split(['#', ';']).next()?.trim_end(),
        };
        (keys.contains(&&*key) && !value.is_empty())
            .then(|| base.join(expand_home(Path::new(value), home)))
    };
    read_settings(file)
        .unwrap_or_default()
        .lines()
        .filter_map(value)
        .collect()
}

/// The person's own configuration with all that it includes or names, whether or not they exist.
pub(super) fn user_files(home: &Path, links: &mut Links) -> Vec<PathBuf> {
    let folder = variable("XDG_CONFIG_HOME")
        .map_or_else(|| home.join(".config"), PathBuf::from)
        .join("git");
    let mut pending = vec![home.join(".gitconfig"), folder.join("config")];
    pending.extend(variable("GIT_CONFIG_GLOBAL").map(PathBuf::from));
    let mut all = vec![folder.join("ignore"), folder.join("attributes")];
    while let Some(file) = pending.pop().filter(|_| all.len() < MAX_FILES) {
        // What an agent can write must not choose what it can read.
        if let Some(base) = file.parent()
            && links
                .resolve(&file)
                .is_some_and(|real| !links.is_untrusted(&real))
        {
            pending.extend(named_in(&file, &["path"], base, home));
            all.extend(named_in(
                &file,
                &[
                    "excludesfile",
                    "attributesfile",
                    "template",
                    "allowedsignersfile",
                ],
                base,
                home,
            ));
            // Templates and hooks are folders, of which git needs what is in them.
            let folders = named_in(&file, &["templatedir", "hookspath"], Path::new(""), home);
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
pub(super) fn also_protected(
    project: &Project,
    protected: &[PathBuf],
    home: &Path,
) -> Vec<PathBuf> {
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
    let settings = common.join("config");
    all.extend(named_in(&settings, &["hookspath"], &project.root, home));
    all.extend(named_in(&settings, &["path"], &common, home));
    let mut folders = vec![common];
    for next in 0..MAX_NESTED_REPOSITORIES {
        let Some(folder) = folders.get(next).cloned() else {
            break;
        };
        if next == 0 || folder.join("HEAD").exists() {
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

fn inner_folders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}
