//! `read_paths` and `write_paths`: which paths can be opened, and what opening one means.

use std::fs::{self, FileType};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::error::{Code, Error, Result};
use crate::paths::{NEW_FILE_PREFIX, is_below, is_named_like_a_file, real};
use crate::permissions::{OpenedPath, PathSet, Permissions, Project};
use crate::text::{excerpt, expand_home, inert};

/// A person cannot weigh more at a glance.
const MAX_PATHS: usize = 8;
/// What lies in these is not files, so only a single device or socket can be opened there.
const KERNELS_OWN: [&str; 3] = ["/dev", "/proc", "/sys"];
/// Whoever can reach a socket with one of these in its path can run anything.
const RUNNING_SOCKETS: &str = "docker podman containerd crio lxd incus libvirt snapd systemd/private /bus dbus tmux screen wezterm kitty nvim emacs x11 wayland sway i3 hypr vscode";
/// Programs run what they find in these folders below the home folder.
const RUN_FROM_HOME: &str = "bin .local/bin .local/lib .local/share/applications .local/share/systemd .config .cargo .rustup .nvm .pyenv .vim .emacs.d .oh-my-zsh";

/// A path as the caller gave it.
#[derive(Clone, Debug)]
pub(crate) struct WantedPath {
    pub(crate) text: String,
    pub(crate) writes: bool,
}

impl WantedPath {
    fn path(&self, cwd: &Path, home: &Path) -> PathBuf {
        let text = self
            .text
            .strip_prefix(NEW_FILE_PREFIX)
            .unwrap_or(&self.text);
        real(&cwd.join(expand_home(Path::new(text), home)))
    }
}

fn kind_of(path: &Path) -> Option<FileType> {
    Some(path.symlink_metadata().ok()?.file_type())
}

fn is_socket(path: &Path) -> bool {
    kind_of(path).is_some_and(|kind| kind.is_socket())
}

fn is_device(path: &Path) -> bool {
    kind_of(path).is_some_and(|kind| kind.is_char_device() || kind.is_block_device())
}

/// The paths without their symlinks, so that the person is shown what is really opened.
pub(super) fn resolve(wanted: &[WantedPath], cwd: &Path, home: &Path) -> Result<Vec<OpenedPath>> {
    if wanted.len() > MAX_PATHS {
        return Err(Code::InvalidArgument.because(format!(
            "`read_paths` and `write_paths` take {MAX_PATHS} paths together. Name a folder that holds several"
        )));
    }
    let resolve = |one @ WantedPath { text, writes }: &WantedPath| {
        let path = one.path(cwd, home);
        let can_be_made = *writes && !crate::permissions::is_pattern(text) && !text.contains('$');
        if text.is_empty()
            || text == NEW_FILE_PREFIX
            || text.contains('\0')
            || path.to_str().is_none()
            || path.is_symlink()
            || !(path.exists() || can_be_made)
        {
            return Err(Code::InvalidArgument.because(format!(
                "there is nothing at `{}`. Give the path of a folder, file, device or socket, without wildcards or variables",
                excerpt(text)
            )));
        }
        let writes = *writes || is_socket(&path);
        Ok(OpenedPath { path, writes })
    };
    wanted.iter().map(resolve).collect()
}

/// Refuses what no yes can open.
pub(super) fn check(opened: &OpenedPath, permissions: &Permissions) -> Result<()> {
    let OpenedPath { path, writes } = opened;
    let holds = |set: &PathSet| set.holds(path) || PathSet::new(set.iter().map(real)).holds(path);
    let own_files: Vec<_> = permissions.own_files.iter().map(|own| real(own)).collect();
    let is_special = is_socket(path) || is_device(path);
    let is_kernels =
        KERNELS_OWN.iter().any(|top| path.starts_with(top)) && !path.starts_with("/dev/shm");
    let changes = *writes && !is_special;
    let fault = if holds(&permissions.hidden) {
        "is in HIDDEN_PATHS, or is the server's state"
    } else if is_below(path, &own_files)
        || (changes && own_files.iter().any(|own| own.starts_with(path)))
    {
        "is or holds the server's state or configuration"
    } else if changes && (holds(&permissions.protected) || permissions.protected_names.holds(path))
    {
        "is in PROTECTED_PATHS"
    } else if changes && real(&permissions.home).starts_with(path) {
        "is the home folder, or lies above it"
    } else if is_kernels && !is_special && (*writes || path.starts_with("/dev")) {
        "belongs to the kernel, where only single devices can be opened"
    } else if path == Path::new("/") {
        "holds everything"
    } else if changes && !permissions.writes {
        "cannot be written under a profile that only reads"
    } else {
        return Ok(());
    };
    let way = permissions.asking_profile.as_ref().map_or(
        "ask the person to do it",
        |_| "send the command with `unconfined: true`",
    );
    Err(Code::Denied.because(format!(
        "{} {fault}, so it cannot be opened. Name a narrower path, or {way}",
        inert(&path.to_string_lossy())
    )))
}

/// The project whose protected paths hold in `path`: the repository around it, else the folder itself.
pub(super) fn project_around(path: &Path, home: &Path) -> Option<Project> {
    let folder = path.ancestors().find(|above| above.is_dir())?;
    // An empty folder is as good as a new one, which may become a clone or a worktree.
    let is_filled = path
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some());
    crate::git::project_around(folder, home)
        .filter(|project| is_filled || kind_of(&project.root.join(".git")).is_some())
}

/// Whether the profile opens it anyway.
pub(super) fn is_open(opened: &OpenedPath, permissions: &Permissions) -> bool {
    let below = |roots: &[PathBuf]| roots.iter().any(|root| opened.path.starts_with(real(root)));
    let is_allowed = below(&permissions.allowed_paths)
        && (permissions.is_workspace || !below(&permissions.private));
    if opened.writes {
        is_allowed && permissions.writes
    } else {
        is_allowed || below(&permissions.read_paths)
    }
}

/// Those of `wanted` that are to be made as files if they are missing.
pub(super) fn meant_as_files(wanted: &[WantedPath], cwd: &Path, home: &Path) -> Vec<PathBuf> {
    let is_file = |one: &&WantedPath| {
        one.text.starts_with(NEW_FILE_PREFIX)
            || (!one.text.ends_with('/') && is_named_like_a_file(one.text.as_ref()))
    };
    let files = wanted.iter().filter(is_file);
    files.map(|one| one.path(cwd, home)).collect()
}

/// Makes a path that is to be written, since the walls can only open what exists.
pub(crate) fn create(OpenedPath { path, .. }: &OpenedPath, files: &[PathBuf]) -> Result<()> {
    let made = match path.parent() {
        _ if kind_of(path).is_some() => Ok(()),
        Some(folder) if files.contains(path) => {
            fs::create_dir_all(folder).and_then(|()| fs::File::create_new(path).map(drop))
        }
        _ => fs::create_dir_all(path),
    };
    made.map_err(|cause| {
        Error::system(
            format_args!("make {}", inert(&path.to_string_lossy())),
            &cause,
        )
    })
}

/// What is at the path, in a few words.
pub(super) fn noun(path: &Path, files: &[PathBuf]) -> &'static str {
    match kind_of(path) {
        None if files.iter().any(|file| file == path) => "a new file",
        None => "a new folder",
        Some(kind) if kind.is_dir() => "a folder, with all that is in it",
        Some(kind) if kind.is_socket() => "a socket",
        Some(_) if is_device(path) => "a device",
        Some(_) => "a file",
    }
}

/// Says so if opening this gives away more than it seems to. `search_path` is the person's `PATH`.
pub(super) fn warning(
    OpenedPath { path, writes }: &OpenedPath,
    home: &Path,
    search_path: &str,
) -> Option<&'static str> {
    let (name, kind) = (path.to_string_lossy().to_lowercase(), kind_of(path));
    let overlaps = |other: PathBuf| path.starts_with(&other) || other.starts_with(path);
    let in_home = RUN_FROM_HOME.split(' ').map(|name| real(&home.join(name)));
    let on_path = std::env::split_paths(search_path).filter(|folder| folder.is_absolute());
    let is_dotfile = path.parent() == Some(&real(home))
        && path.is_file()
        && path.file_name()?.as_encoded_bytes().starts_with(b".");
    Some(
        if is_socket(path) && RUNNING_SOCKETS.split(' ').any(|sign| name.contains(sign)) {
            "this amounts to leaving the walls: through this socket a command can run anything outside them"
        } else if is_socket(path) {
            "the program behind this socket runs outside the walls, and does what a command asks of it"
        } else if kind.is_some_and(|kind| kind.is_block_device())
            || (is_device(path)
                && [
                    "/dev/pts",
                    "/dev/tty",
                    "/dev/input",
                    "/dev/uinput",
                    "/dev/mem",
                ]
                .iter()
                .any(|start| name.starts_with(start)))
        {
            "this amounts to leaving the walls: the device gives access to a disk, a terminal or the keyboard"
        } else if !writes {
            return None;
        } else if path.is_dir()
            && ["/run", "/var/run", "/tmp/.x11-unix", "/tmp/tmux"]
                .iter()
                .any(|start| name.starts_with(start))
            || ["/tmp", "/var"].contains(&&*name)
        {
            "this can amount to leaving the walls: it opens every socket in the folder"
        } else if is_dotfile
            || in_home
                .chain(on_path.map(|folder| real(&folder)))
                .any(overlaps)
        {
            "your own programs may later run what is written there, outside the walls"
        } else {
            return None;
        },
    )
}
