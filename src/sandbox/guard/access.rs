//! An editor asks `access` whether it can save a file. A protected file's read-only mount would say no,
//! although the command can write a draft of it. The answer opens nothing.

use libc::c_long;
use rustix::fs::{self, Access, FileType};

use super::call::{Call, Reply};
use super::file_arguments::locate;
use super::file_calls::Name;
use super::resolve::Target;
use super::rules::GuardRules;

/// Each call, where it has its path, and the index of its mode.
pub(super) const ACCESS_CALLS: &[(c_long, Name, usize)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, Name::Path(0), 1),
    (libc::SYS_faccessat, Name::Below(0), 2),
    (libc::SYS_faccessat2, Name::Below(0), 2),
];

/// None for any other call.
pub(super) fn answer(rules: &GuardRules, call: &Call) -> Option<Reply> {
    let &(_, name, mode) = ACCESS_CALLS.iter().find(|it| it.0 == call.number)?;
    let can_be_drafted = || {
        if call.number == libc::SYS_faccessat2 && call.int(3) & !libc::AT_EACCESS != 0 {
            return None;
        }
        let target = locate(call, name, true).ok()?;
        let Target::Existing(file) = &target else {
            return None;
        };
        let kind = FileType::from_raw_mode(fs::fstat(file).ok()?.st_mode);
        let protection = &mut rules.files().protection;
        let (path, restrictions) = (protection.name(&target).ok()?.1?, rules.restrictions());
        let wanted = Access::from_bits(call.int(mode) as _)?;
        Some(
            kind == FileType::RegularFile
                && restrictions.protects(&path)
                && protection.is_editable(&restrictions, &path)
                && !rules.desk.is_own_file(&path)
                && fs::access(protection.on_disk(&path), wanted).is_ok(),
        )
    };
    Some(match can_be_drafted() {
        Some(true) => Reply::Done(0),
        _ => Reply::Proceed,
    })
}
