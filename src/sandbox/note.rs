//! The note that tells an agent which wall its command has met, and the way on.
//!
//! The kernel does not say when Landlock or a mount refuses. So the command's own complaint is
//! read, and counts only if it names a path that the sandbox closes and the user could open.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::landings::Landing;
use super::layout::Layout;
use super::refusals::Refusal;
use super::settings::pnpm_store;
use crate::paths::{is_below, real};
use crate::permissions::{PathSet, Permissions};
use crate::text::expand_home;
use crate::text::{clip, inert};

const MAX_WALLS: usize = 3;
const MAX_COMPLAINTS: usize = 32;
const MAX_SHOWN_CHARS: usize = 160;
const DENIED: [&str; 7] = [
    "isn't writable",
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
/// The most paths that one call can open.
const MAX_OPENED_PATHS: usize = 8;
/// What git says of a repository that it cannot read, as of one that is not there.
const NO_REPOSITORY: [&str; 2] = ["not appear to be a git repository", "' does not exist"];
/// Folders in the home folder that many programs share.
const SHARED_IN_HOME: [&str; 3] = [".cache", ".config", ".local"];
/// git says this of a file that it cannot update, and goes on with the others.
const GIT_WENT_ON: [&str; 2] = ["unable to unlink", "unable to create file"];
const HALF_UPDATED: &str = "git has gone on without that file, so the working tree is HALF UPDATED, and a commit now would \
    revert that file. Check `git status`. If HEAD has moved, the command that finishes the work is `git checkout HEAD -- FILE`. ";
const REPEAT: &str = "repeat exec_once or start_session with";
const UNNAMED_WRITE: &str = "a write outside the project";

/// How a command has ended.
pub(crate) struct Ending<'a> {
    pub(crate) has_failed: bool,
    /// The part of its output that may complain of a wall.
    pub(crate) output: String,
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
    let complaints = ending.output.lines().filter(|line| {
        let signs = [
            &DENIED[..],
            &READ_ONLY,
            &MISSING,
            &NO_REPOSITORY,
            &["no new privileges"],
        ];
        // A program that only warns, and succeeds, has found another way.
        (says(line, &signs.concat()) && (ending.has_failed || !says(line, &["warning: "])))
            || (ending.has_failed
                && (says(line, &OTHER_STORE)
                    || (says(line, &ABSENT) && view.covered_home.is_some())))
    });
    let complaints: Vec<_> = complaints.take(MAX_COMPLAINTS).collect();
    // Programs try many things that they can do without, and do not complain then.
    let matters = |refusal: &&Refusal| match refusal {
        Refusal::Network { .. } => true,
        Refusal::Route(_) => complaints.iter().any(|line| says(line, &DENIED)),
        _ => ending.has_failed || !complaints.is_empty(),
    };
    let refused = refusals
        .iter()
        .filter(matters)
        .map(|refusal| match refusal {
            Refusal::Socket(name) if is_in_own_home(name.as_ref(), view) => (
                format!("the unix socket {}", shown(name)),
                "have the program make its socket in $TMPDIR or in the project".into(),
            ),
            _ => describe(refusal, permissions),
        });
    let mut walls: Vec<Wall> = Vec::new();
    for wall in refused.chain(
        complaints
            .iter()
            .filter_map(|line| blame(line, permissions, view, ending.cwd)),
    ) {
        walls.extend((walls.len() < MAX_WALLS && !walls.contains(&wall)).then_some(wall));
    }
    if walls.len() > 1 {
        walls.retain(|(what, _)| what != UNNAMED_WRITE);
    }
    let (what, mut ways): (Vec<_>, Vec<_>) = walls.into_iter().unzip();
    let needs_more = ways.iter().any(String::is_empty);
    ways.dedup();
    ways.retain(|way| !way.is_empty());
    let elsewhere = permissions
        .asking_profile
        .as_ref()
        .map(|name| format!("send the command to exec_once with `unconfined: true`, which asks the person to run it under profile `{name}`"));
    if needs_more {
        // A command outside the walls needs no path opened.
        ways.retain(|way| !way.starts_with(REPEAT));
        ways.push(elsewhere.unwrap_or("ask the person to do it".into()));
    }
    let is_half_done = says(&ending.output, &GIT_WENT_ON)
        && what.iter().any(|one| one.ends_with("(PROTECTED_PATHS)"));
    let warning = if is_half_done { HALF_UPDATED } else { "" };
    (!what.is_empty()).then(|| {
        format!(
            "the sandbox of profile `{}` refused {}. {warning}To go on, {}",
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

fn is_in_own_home(path: &Path, view: &View<'_>) -> bool {
    view.covered_home.is_some_and(|home| path.starts_with(home)) && !path.exists()
}

/// Says where the files really are that a command has written in the project's own home or `/tmp`.
pub(super) fn of_landings(permissions: &Permissions, landings: &[Landing]) -> Option<String> {
    let places = landings.iter().map(|Landing { seen, real }| {
        format!(
            "{} is really {}",
            shown(seen),
            inert(&real.to_string_lossy())
        )
    });
    let places = places.reduce(|all, next| format!("{all}, and {next}"))?;
    let home = real(&permissions.home);
    let in_home = landings
        .iter()
        .find(|landing| landing.seen.starts_with(&home));
    let way = in_home.map(|landing| match way_to_write(&landing.seen, permissions) {
        way if way.is_empty() => ". The person's own home is unchanged".into(),
        way => format!(". The person's own home is unchanged. To write there, {way}"),
    });
    Some(format!(
        "this project's sandbox has its own home and /tmp, so for programs outside it {places}{}",
        way.unwrap_or_default()
    ))
}

fn says(line: &str, signs: &[&str]) -> bool {
    let line = line.to_lowercase();
    signs.iter().any(|sign| line.contains(sign))
}

fn shown(text: impl AsRef<Path>) -> String {
    inert(&clip(&text.as_ref().to_string_lossy(), MAX_SHOWN_CHARS))
}

/// The argument that opens `path`.
fn argument(name: &str, path: &Path) -> String {
    let path = serde_json::Value::from(path.to_string_lossy());
    format!(
        "{REPEAT} `{name}: [{}]`, which asks the person",
        inert(&path.to_string())
    )
}

/// What has to be opened for a write to `path`: the folder that it is in, since programs replace
/// files and make others beside them. The home folder cannot be opened, so there it is the entry itself.
fn way_to_write(path: &Path, permissions: &Permissions) -> String {
    // A GPU's driver needs all of its devices.
    if path.to_string_lossy().starts_with("/dev/nvidia") && path.exists() {
        let devices = Path::new("/dev").read_dir().into_iter().flatten().flatten();
        let mut all: Vec<_> = devices
            .map(|entry| entry.path().to_string_lossy().into_owned())
            .collect();
        all.retain(|device| device.starts_with("/dev/nvidia") && !Path::new(device).is_dir());
        if (1..=MAX_OPENED_PATHS).contains(&all.len()) {
            let all = inert(&serde_json::Value::from(all).to_string());
            return format!("{REPEAT} `write_paths: {all}`, which asks the person");
        }
    }
    let home = real(&permissions.home);
    let first_missing = path.ancestors().take_while(|above| !above.exists()).last();
    let is_plain_file = path.is_file() || first_missing == Some(path);
    let is_too_wide = |folder: &&Path| {
        home.starts_with(folder)
            || folder.iter().count() <= 2
            || (folder.parent() == Some(&home)
                && SHARED_IN_HOME.iter().any(|name| folder.ends_with(name)))
    };
    let folder = path
        .parent()
        .filter(|folder| is_plain_file && !is_too_wide(folder));
    let target = folder.or(first_missing).unwrap_or(path);
    let is_kernels = ["/proc", "/sys"].iter().any(|top| target.starts_with(top));
    let is_own = permissions
        .own_files
        .iter()
        .any(|own| real(own).starts_with(target));
    let is_closed = PathSet::new(
        permissions
            .hidden
            .iter()
            .chain(permissions.protected.iter())
            .map(real),
    )
    .holds(target)
        || permissions.protected_names.holds(target);
    if home.starts_with(target)
        || is_kernels
        || is_own
        || is_closed
        || (!permissions.writes && !target.starts_with("/dev"))
    {
        return String::new();
    }
    argument("write_paths", target)
}

fn describe(refusal: &Refusal, permissions: &Permissions) -> Wall {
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
            format!("call kill_session with session_id {id}"),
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
        Refusal::Other { what, way } => (inert(what), inert(way)),
        Refusal::Write(path) => (
            format!("a write to {}", shown(path)),
            way_to_write(path, permissions),
        ),
    }
}

/// The wall that a line of output complains of, if it is one.
fn blame(line: &str, permissions: &Permissions, view: &View<'_>, cwd: &Path) -> Option<Wall> {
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
        return Some(describe(&Refusal::Write(path), permissions));
    }
    if is_missing && !(may(&path, Access::READ_OK) && (is_hidden || (is_replaced && !is_open))) {
        return None;
    }
    if says(line, &NO_REPOSITORY) && (is_open || !may(&path, Access::READ_OK)) {
        return None;
    }
    let existing = path.ancestors().find(|above| above.exists())?;
    if is_hidden && !path.starts_with(&permissions.state.projects) {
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
                way_to_write(&path, permissions)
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
        is_refused.then(|| describe(&Refusal::Write(path), permissions))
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
