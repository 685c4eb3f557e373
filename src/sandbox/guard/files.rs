//! Keeps changes away from protected paths and, where no mount does so, from what is not writable.
//!
//! The keeper only looks, and the kernel then reads the path again. So a program that changes the
//! path or a link at that moment can get past this check, though not past Landlock or a mount.

use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType};
use rustix::io::{Errno, Result};

use super::call::{Call, Reply};
use super::file_calls::{Effect, FileCall, Flags, Name, WRITING};
use super::resolve::{Target, resolve};
use super::rules::GuardRules;
use crate::sandbox::refusals::Refusal;
use crate::sandbox::restrictions::Restrictions;

pub(super) fn check(rules: &GuardRules, call: &Call, shape: &FileCall) -> Result<Reply> {
    let (mut effect, mut open_flags) = (shape.effect, None);
    let mut follows = match shape.flags {
        Flags::Follows => true,
        Flags::Stays => false,
        Flags::At(index) if effect == Effect::Link => {
            call.int(index) & libc::AT_SYMLINK_FOLLOW != 0
        }
        Flags::At(index) => call.int(index) & libc::AT_SYMLINK_NOFOLLOW == 0,
        Flags::Open(index) => open_follows(*open_flags.insert(call.int(index))),
        Flags::OpenHow => {
            let how = call.read_words(call.arguments[2], 3)?;
            let flags = *open_flags.insert(how[0] as i32);
            if flags & WRITING == 0 {
                return Ok(Reply::Proceed);
            }
            // The path has another root. Programs fall back on `openat`.
            if how[2] & libc::RESOLVE_IN_ROOT != 0 {
                return Err(Errno::NOSYS);
            }
            open_follows(flags)
        }
    };
    // Before its third version, Landlock takes this for reading.
    let truncates =
        open_flags.is_some_and(|flags| flags & (libc::O_ACCMODE | libc::O_TRUNC) == libc::O_TRUNC);
    let mut moved: Option<PathBuf> = None;
    for &name in shape.names {
        let target = locate(call, name, follows)?;
        let path = match target.path() {
            // Nested too deep to have a path. `rm -r` must still work there.
            Err(Errno::NAMETOOLONG) => continue,
            path => path?,
        };
        let restrictions = rules.restrictions();
        if touches_protected(&restrictions, effect, &target, &path)?
            || moved
                .as_ref()
                .is_some_and(|from| restrictions.move_would_plant(from, &path))
        {
            rules.refusals.add(Refusal::Protected(path));
            return Err(Errno::ACCESS);
        }
        let escapes_landlock = truncates || matches!(effect, Effect::Alter | Effect::Label);
        if escapes_landlock
            && !rules.has_namespace
            && !may_alter(rules, call, name, &target, &path)?
        {
            rules.refusals.add(Refusal::Write(path));
            return Err(Errno::ACCESS);
        }
        // The second name is the new one.
        moved = (effect == Effect::Rename).then_some(path);
        (effect, follows) = (Effect::Rename, false);
    }
    Ok(Reply::Proceed)
}

fn open_follows(flags: i32) -> bool {
    let only_new = libc::O_CREAT | libc::O_EXCL;
    flags & libc::O_NOFOLLOW == 0 && flags & only_new != only_new
}

fn locate(call: &Call, name: Name, follows: bool) -> Result<Target> {
    let (folder, address) = match name {
        Name::Descriptor(index) => return call.take(call.int(index)).map(Target::Existing),
        Name::Path(index) => (libc::AT_FDCWD, call.arguments[index]),
        Name::Below(index) => (call.int(index), call.arguments[index + 1]),
    };
    // `futimens` passes no path.
    let path = if address == 0 {
        Vec::new()
    } else {
        call.read_path(address)?
    };
    resolve(call, folder, &path, follows)
}

/// An error is the one that the call would meet anyway, as in `mkdir -p` and `rm -f`.
fn touches_protected(
    restrictions: &Restrictions,
    effect: Effect,
    target: &Target,
    path: &Path,
) -> Result<bool> {
    if restrictions.protects(path) {
        return match (effect, target) {
            (Effect::MakeFolder, Target::Existing(_)) => Err(Errno::EXIST),
            (Effect::Remove | Effect::Alter | Effect::Label, Target::Missing { .. }) => {
                Err(Errno::NOENT)
            }
            _ => Ok(true),
        };
    }
    if effect == Effect::Rename && restrictions.move_would_expose(path) {
        return Ok(true);
    }
    if !restrictions
        .protected
        .iter()
        .any(|root| root.starts_with(path))
    {
        return Ok(false);
    }
    // What takes the place of a folder above a protected path decides what is found there.
    let is_folder = match target {
        Target::Existing(file) => FileType::from_raw_mode(fs::fstat(file)?.st_mode).is_dir(),
        Target::Missing { .. } => false,
    };
    Ok(match effect {
        Effect::Rename => true,
        Effect::Open | Effect::Plant | Effect::Link => !is_folder,
        Effect::Remove => !is_folder && matches!(target, Target::Existing(_)),
        Effect::MakeFolder | Effect::Alter | Effect::Label => false,
    })
}

fn may_alter(
    rules: &GuardRules,
    call: &Call,
    name: Name,
    target: &Target,
    path: &Path,
) -> Result<bool> {
    let Target::Existing(file) = target else {
        return Ok(true);
    };
    if rules.writable.iter().any(|root| path.starts_with(root)) {
        return Ok(true);
    }
    // A pipe, a socket, or a file that is in no folder.
    let is_nameless = !path.is_absolute() || fs::fstat(file)?.st_nlink == 0;
    // `mesg` changes the mode of the terminal that it has open.
    let is_own_terminal = matches!(name, Name::Descriptor(_))
        && rustix::termios::isatty(file)
        && path.starts_with("/dev/pts");
    let touches_null = call.number == libc::SYS_utimensat && path == Path::new("/dev/null");
    Ok(is_nameless || is_own_terminal || touches_null)
}
