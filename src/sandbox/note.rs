//! The note that tells an agent which wall its command has met, and the way on.
//!
//! The kernel does not say when Landlock or a mount refuses. So the command's own complaint is
//! read, and counts only if it names a path that the sandbox closes and the user could open.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::layout::Layout;
use super::refusals::Refusal;
use super::search_paths::{self, NO_LIBRARY};
use super::settings::pnpm_store;
use super::ways::{Entry, REPEAT, argument, shown, way_outside, way_to_write};
use crate::paths::{is_below, real};
use crate::permissions::{PathSet, Permissions};
use crate::text::expand_home;
use crate::text::inert;

const MAX_WALLS: usize = 3;
const MAX_COMPLAINTS: usize = 32;

pub(super) const DENIED: [&str; 8] = [
    "isn't writable",
    "have write permissions",
    "not writable",
    "permission denied",
    "eacces",
    "not permitted",
    "resource busy",
    "cross-device",
];
const READ_ONLY: [&str; 2] = ["read-only file system", "erofs"];
const WRITING: [&str; 6] = ["write", "writing", "create", "touch", "remove", "mkdir"];
/// How a shell starts its complaint about a redirection.
const SHELLS: [&str; 2] = ["bash: ", "zsh:"];
const MISSING: [&str; 2] = ["no such file", "enoent"];
/// What programs say that look for a file before they open it.
const ABSENT: [&str; 4] = [
    "not found",
    "does not exist",
    "cannot find",
    "could not find",
];
const OTHER_STORE: [&str; 1] = ["err_pnpm_unexpected_store"];
/// How programs start that fail to build a sandbox of their own.
const SANDBOXES: [&str; 2] = ["bwrap: ", "unshare: "];

/// What git says of a repository that it cannot read, as of one that is not there.
const NO_REPOSITORY: [&str; 3] = [
    "not appear to be a git repository",
    "' does not exist",
    NO_WORKTREE,
];
const NO_WORKTREE: &str = "' is not a .git file";
/// What git says when it cannot change a configuration file.
const NO_GIT_SETTINGS: [&str; 2] = ["could not lock config file", "could not write config file"];
const MAKING_FOLDER: [&str; 2] = ["mkdir", "create directory"];
const MAKING_FILE: [&str; 3] = ["touch", "regular file", "tee: "];

const UNNAMED_WRITE: &str = "a write outside the project";

/// How a command has ended.
pub(crate) struct Ending<'a> {
    pub(crate) has_failed: bool,
    /// The part of its output that may complain of a wall.
    pub(crate) output: String,
    /// What else it printed, if its errors are mixed into that. Only the audit log goes by this.
    pub(crate) mixed_output: String,
    pub(crate) cwd: &'a Path,
}

/// The files as the command saw them.
pub(super) struct View<'a> {
    pub(super) layout: &'a Layout,
    /// Folders in which nothing new can be made, because something in them is hidden.
    pub(super) split: &'a [PathBuf],
    pub(super) is_isolated: bool,
    /// The person's home folder, if the project's own is in its place.
    pub(super) covered_home: Option<&'a Path>,
}

/// What was refused, and the call that would get past it. That is empty if no narrow one would.
type Wall = (String, String);

pub(super) fn compose(
    permissions: &Permissions,
    view: &View<'_>,
    ending: &Ending<'_>,
    refusals: &[Refusal],
) -> Option<String> {
    let complaints = complaints(&ending.output, ending.has_failed, view);
    // Programs try many things that they can do without, and do not complain then.
    let matters = |refusal: &&Refusal| match refusal {
        Refusal::Network { .. } | Refusal::GitConfig { .. } => true,
        Refusal::Route(_) => complaints.iter().any(|line| says(line, &DENIED)),
        _ => ending.has_failed || !complaints.is_empty(),
    };
    let refused = refusals
        .iter()
        .filter(matters)
        .map(|refusal| describe(refusal, permissions));
    let refused: Vec<_> = refused.collect();
    // A program names a path from its own folder, as git does in a submodule. The guard knows the whole one.
    let is_protected = |(what, _): &Wall| what.contains("which is protected");
    let is_known = refused.iter().any(is_protected);
    let is_inside = |name: &str| !name.starts_with(['/', '~']) && !name.starts_with("..");
    let blamed = complaints.iter().filter_map(|line| {
        let is_guess = is_known && named_path(line).is_some_and(is_inside);
        blame(line, permissions, view, ending.cwd).filter(|wall| !(is_guess && is_protected(wall)))
    });
    let mut walls: Vec<Wall> = Vec::new();
    for wall in refused.into_iter().chain(blamed) {
        walls.extend((walls.len() < MAX_WALLS && !walls.contains(&wall)).then_some(wall));
    }
    let misses_library = walls.is_empty() && says(&ending.output, &NO_LIBRARY);
    if ending.has_failed
        && (misses_library || !walls.is_empty())
        && let Some(closed) = search_paths::closed(permissions, view.layout)
    {
        // A library has more files than the one that was refused first.
        let before = walls.len();
        walls.retain(|(_, way)| !closed.covers(way));
        walls.extend((misses_library || walls.len() < before).then(|| closed.wall()));
    }
    if walls.len() > 1 {
        walls.retain(|(what, _)| what != UNNAMED_WRITE);
    }
    let (what, mut ways): (Vec<_>, Vec<_>) = walls.into_iter().unzip();
    let needs_more = ways.iter().any(String::is_empty);
    ways.dedup();
    ways.retain(|way| !way.is_empty());
    if needs_more {
        // A command outside the walls needs no path opened.
        ways.retain(|way| !way.starts_with(REPEAT));
        ways.push(way_outside(permissions));
    }
    (!what.is_empty()).then(|| {
        format!(
            "the sandbox of profile `{}` refused {}. To go on, {}",
            permissions.profile,
            what.join(", and "),
            ways.join(if needs_more {
                ". Otherwise, "
            } else {
                ", and "
            })
        )
    })
}

/// What a note says has happened, without the way on.
pub(crate) fn without_advice(note: &str) -> &str {
    note.split_once(". To go on, ")
        .map_or(note, |(facts, _)| facts)
}

/// The lines of `output` that may tell of a wall.
pub(super) fn complaints<'a>(output: &'a str, has_failed: bool, view: &View<'_>) -> Vec<&'a str> {
    let signs = [
        &DENIED[..],
        &READ_ONLY,
        &MISSING,
        &NO_REPOSITORY,
        &["no new privileges"],
    ]
    .concat();
    // Most output of a command that has succeeded has none, which is quicker to tell of the whole.
    if !has_failed && !says(output, &signs) {
        return Vec::new();
    }
    let complaints = output.lines().filter(|line| {
        // A program that only warns, and succeeds, has found another way.
        (says(line, &signs) && (has_failed || !says(line, &["warning: "])))
            || (has_failed
                && (says(line, &OTHER_STORE)
                    || (says(line, &ABSENT) && view.covered_home.is_some())))
    });
    complaints.take(MAX_COMPLAINTS).collect()
}

pub(super) fn says(line: &str, signs: &[&str]) -> bool {
    let line = line.to_lowercase();
    signs.iter().any(|sign| line.contains(sign))
}

pub(super) fn describe(refusal: &Refusal, permissions: &Permissions) -> Wall {
    match refusal {
        Refusal::Network { to, why, way } => {
            (format!("a connection to {} ({why})", shown(to)), inert(way))
        }
        Refusal::Route(to) => (
            format!("a connection to {to} (UDP does not leave this machine)"),
            String::new(),
        ),
        Refusal::SharedObject(name) => (
            format!(
                "a change to {}, which this project did not make",
                shown(name)
            ),
            String::new(),
        ),
        Refusal::Socket(name) => {
            let can_be_opened = name.starts_with('/')
                && !PathSet::new(permissions.hidden.iter().map(real)).holds(name.as_ref());
            let way = can_be_opened.then(|| argument("write_paths", name.as_ref()));
            (
                format!("the unix socket {}", shown(name)),
                way.unwrap_or_default(),
            )
        }
        Refusal::Signal {
            pid,
            session: Some(id),
        } => (
            format!("a signal to process {pid}"),
            format!(
                "call kill_session with session_id {id} (while another agent still uses that session, send the command to exec_once with `unconfined: true` instead)"
            ),
        ),
        Refusal::Signal { pid, session: None } => (
            format!("a signal to process {pid}, which it did not start"),
            String::new(),
        ),
        Refusal::Protected(path) => (
            format!(
                "a change to {}, which is protected (PROTECTED_PATHS)",
                shown(path)
            ),
            String::new(),
        ),
        Refusal::Unchecked(why) => (
            format!("changes to the project, because {why}"),
            "have the person correct that".into(),
        ),
        Refusal::HardLink(path) => (
            format!(
                "a change to {}, which has a hard link outside the project",
                shown(path)
            ),
            "put a copy in the file's place first".into(),
        ),
        Refusal::GitConfig { what, way } | Refusal::Other { what, way } => {
            (inert(what), inert(way))
        }
        Refusal::Write(path) => refused_write(path, Entry::Unknown, permissions),
    }
}

fn refused_write(path: &Path, entry: Entry, permissions: &Permissions) -> Wall {
    (
        format!("a write to {}", shown(path)),
        way_to_write(path, entry, permissions),
    )
}

/// None unless `path` is git's user configuration. git replaces that file, so opening it would not do.
fn refused_git_settings(path: &Path, permissions: &Permissions, layout: &Layout) -> Option<Wall> {
    let (home, mut files) = (
        &permissions.home,
        crate::git::global_files(&permissions.home),
    );
    files.extend(layout.git_copies.global.clone());
    files.iter().find(|file| real(file) == path)?;
    let own = layout.own_home.as_ref().zip(layout.own_git_settings(home));
    let way = own.map(|(own, name)| {
        let variables =
            serde_json::json!({ "GIT_CONFIG_GLOBAL": own.folder.join(name).to_string_lossy() });
        format!(
            "{REPEAT} `env: {}`, which changes this project's own copy",
            inert(&variables.to_string())
        )
    });
    Some((
        "a change to the person's git settings".into(),
        way.unwrap_or_default(),
    ))
}

/// The wall that a line of output complains of, if it is one.
pub(super) fn blame(
    line: &str,
    permissions: &Permissions,
    view: &View<'_>,
    cwd: &Path,
) -> Option<Wall> {
    if says(line, &["no new privileges"]) {
        return Some(("sudo".into(), String::new()));
    }
    if SANDBOXES.iter().any(|name| line.starts_with(name))
        && says(line, &[&DENIED[..], &READ_ONLY].concat())
    {
        return Some((
            "the namespaces and mounts of a second sandbox inside it".into(),
            String::new(),
        ));
    }
    let layout = view.layout;
    if says(line, &OTHER_STORE) {
        let store = real(&pnpm_store(&permissions.home));
        let is_closed =
            view.covered_home.is_none() && store.is_dir() && !is_below(&store, &layout.write);
        let what = "the person's pnpm store. Do not reinstall, which would break their own pnpm";
        return is_closed.then(|| (what.into(), argument("write_paths", &store)));
    }
    let is_ours = view.is_isolated && says(line, &READ_ONLY);
    let unnamed = || {
        is_ours.then(|| {
            (
                UNNAMED_WRITE.into(),
                format!("{REPEAT} that folder in `write_paths`, which asks the person"),
            )
        })
    };
    let Some(path) = named_path(line)
        .map(|name| real(&cwd.join(expand_home(Path::new(name), &permissions.home))))
    else {
        return unnamed();
    };
    if says(line, &NO_GIT_SETTINGS)
        && let Some(wall) = refused_git_settings(&path, permissions, layout)
    {
        return Some(wall);
    }
    let entry = if says(line, &MAKING_FOLDER) {
        Entry::Folder
    } else if says(line, &MAKING_FILE) || says(line, &SHELLS) || line.starts_with("sh: ") {
        Entry::File
    } else {
        Entry::Unknown
    };
    let may = |path: &Path, mode| access(path, mode).is_ok();
    let is_in_tmp = view.is_isolated && path.starts_with("/tmp");
    let is_replaced = is_in_tmp || view.covered_home.is_some_and(|home| path.starts_with(home));
    let is_open = is_below(&path, &layout.write) || is_below(&path, &layout.read);
    let is_hidden = is_below(&path, &layout.restrictions.hidden)
        || PathSet::new(permissions.hidden.iter().map(real)).holds(&path);
    // A program that looks into other processes complains of the files that those have open.
    if path.starts_with("/proc") || path == Path::new("/dev/null") {
        return None;
    }
    let is_missing = says(line, &MISSING)
        || (says(line, &ABSENT) && !says(line, &NO_REPOSITORY) && !says(line, &DENIED));
    // A folder in the person's home or the machine's `/tmp` is not there for the command, so a new file in it is "missing".
    let folder = path
        .parent()
        .filter(|folder| *folder != Path::new("/tmp") && may(folder, Access::WRITE_OK));
    if is_missing
        && is_replaced
        && !is_open
        && !is_hidden
        && !path.exists()
        && folder.is_some()
        && (says(line, &WRITING) || says(line, &SHELLS))
    {
        return Some(refused_write(&path, entry, permissions));
    }
    if is_missing && !(may(&path, Access::READ_OK) && (is_hidden || (is_replaced && !is_open))) {
        return None;
    }
    if says(line, &NO_REPOSITORY) && (is_open || !may(&path, Access::READ_OK)) {
        return None;
    }
    if says(line, &[NO_WORKTREE]) && !is_hidden {
        // git says this only as it is about to move or remove the worktree.
        return Some(refused_write(path.parent()?, Entry::Folder, permissions));
    }
    let existing = path.ancestors().find(|above| above.exists())?;
    if layout.env_files.found.contains(&path)
        && !PathSet::new(permissions.hidden.iter().map(real)).holds(&path)
    {
        Some((
            format!("{}, which may hold the person's secrets", shown(&path)),
            argument("read_paths", &path),
        ))
    } else if is_hidden && !path.starts_with(&permissions.state.projects) {
        Some((
            format!("{}, which is hidden (HIDDEN_PATHS)", shown(&path)),
            String::new(),
        ))
    } else if layout.restrictions.protects(&path) {
        Some(describe(&Refusal::Protected(path), permissions))
    } else if is_below(&path, &layout.write) {
        let beside_hidden = view.split.iter().any(|folder| folder == existing);
        beside_hidden
            .then(|| {
                (
                    format!("a new file in {}, beside a hidden one", shown(existing)),
                    "use another folder".into(),
                )
            })
            .or_else(unnamed)
    } else if !is_ours && !is_open && may(&path, Access::READ_OK) {
        Some((
            format!("access to {}", shown(&path)),
            if path.starts_with("/dev")
                || path
                    .metadata()
                    .is_ok_and(|found| found.file_type().is_socket())
                || (says(line, &WRITING) && permissions.writes)
            {
                way_to_write(&path, entry, permissions)
            } else {
                // With only `.git` in sight, git would take every file for changed.
                argument(
                    "read_paths",
                    path.ancestors()
                        .find(|above| above.ends_with(".git"))
                        .and_then(Path::parent)
                        .unwrap_or(&path),
                )
            },
        ))
    } else {
        // The project's own /tmp is open, so a refusal there is the file's own.
        let is_refused = is_ours || ((is_open || !is_in_tmp) && may(existing, Access::WRITE_OK));
        is_refused.then(|| refused_write(&path, entry, permissions))
    }
}

/// The last text in quotes, else the last word with a slash, else the word before the complaint.
/// One word before the first colon is the program's own name.
fn named_path(line: &str) -> Option<&str> {
    let program = line
        .split_once(": ")
        .filter(|(name, _)| !name.contains(' '));
    let line = program.map_or(line, |(_, rest)| rest);
    let quoted = [('\'', '\''), ('"', '"'), ('‘', '’'), ('`', '`')]
        .into_iter()
        .find_map(|(open, close)| {
            let (before, _) = line.rsplit_once(close)?;
            Some(before.rsplit_once(open)?.1)
                .filter(|name| !name.is_empty() && (name.contains('/') || !name.contains(' ')))
        });
    let words = line.split([' ', ':', '(', ')', '[', ']', ',']);
    let with_slash = || {
        words
            .rev()
            .find(|word| word.contains('/') && !word.starts_with("//"))
    };
    let before_complaint = || line.rsplit(": ").nth(1).filter(|name| !name.contains(' '));
    quoted.or_else(with_slash).or_else(before_complaint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_is_found_in_each_tools_complaint() {
        for (line, path) in [
            (
                "touch: cannot touch '../a b': Read-only file system",
                Some("../a b"),
            ),
            (
                "/usr/bin/bash: line 1: /h/x: Permission denied",
                Some("/h/x"),
            ),
            (
                "PermissionError: [Errno 13] Permission denied: 'f'",
                Some("f"),
            ),
            ("cat: .env: Permission denied", Some(".env")),
            (
                "error: couldn't read /h/y: Permission denied (os error 13)",
                Some("/h/y"),
            ),
            (
                "critical mamba failed to open /h/z: Permission denied",
                Some("/h/z"),
            ),
            (
                "error: cannot create directories: Permission denied [/h/envs]",
                Some("/h/envs"),
            ),
            ("me@box: Permission denied (publickey).", None),
        ] {
            assert_eq!(named_path(line), path, "{line}");
        }
    }
}
