//! The folders of a home whose content the person's own programs run by themselves.

use std::path::{Path, PathBuf};

use super::links::real;
use crate::environment::variable;

/// Besides `~/.config`.
const IN_HOME: &str = "bin .local/bin .cargo/bin .bashrc.d .zsh .oh-my-zsh .tmux .vim .emacs.d .doom.d \
    .vscode .local/share/applications .local/share/bash-completion .local/share/dbus-1 \
    .local/share/fish .local/share/nvim .local/share/systemd";

/// `~/.config`, and `XDG_CONFIG_HOME` if that is another folder.
pub(crate) fn config_folders(home: &Path) -> Vec<PathBuf> {
    let named = variable("XDG_CONFIG_HOME").map(PathBuf::from);
    let named = named.filter(|folder| folder.is_absolute() && !home.starts_with(folder));
    let mut all = Vec::from_iter([home.join(".config")].into_iter().chain(named));
    all.dedup();
    all
}

#[derive(Clone)]
pub(crate) struct SettingsFolders {
    /// Where programs look for them.
    named: Vec<PathBuf>,
    /// Where they are, if they are symlinks.
    linked: Vec<PathBuf>,
    /// The dot folders that hold a hidden path, such as `~/.docker`.
    around_secrets: Vec<PathBuf>,
}

impl SettingsFolders {
    /// This reads the disk.
    pub(crate) fn of(home: &Path, hidden: &[PathBuf]) -> Self {
        let real_home = real(home);
        let mut named = config_folders(&real_home);
        let entries = named.iter().flat_map(|folder| folder.read_dir()).flatten();
        let mut linked: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        linked.retain(|entry| entry.is_symlink());
        named.extend(IN_HOME.split_whitespace().map(|name| real_home.join(name)));
        let linked = linked.iter().chain(&named).map(|folder| real(folder));
        let inside = hidden
            .iter()
            .filter_map(|path| path.strip_prefix(home).ok());
        let dotted = inside.filter(|rest| rest.as_os_str().as_encoded_bytes().starts_with(b"."));
        Self {
            linked: linked.filter(|to| !real_home.starts_with(to)).collect(),
            around_secrets: dotted.map(|rest| real_home.join(rest)).collect(),
            named,
        }
    }

    /// Whether `folder` is one of these, lies in one, or holds one. A repository that they only link
    /// into is none of that, since the sandbox protects the targets of the links.
    pub(crate) fn overlap(&self, folder: &Path) -> bool {
        let holds = |all: &[PathBuf]| all.iter().any(|inner| inner.starts_with(folder));
        holds(&self.named)
            // `~/.dotfiles` may have a hidden path in it too.
            || (holds(&self.around_secrets) && !folder.join(".git").exists())
            || self.linked.iter().any(|outer| folder.starts_with(outer))
    }
}
