//! What the walls let a command change, for the cases in which the guard has to know that.

use std::path::Path;

use rustix::fs;

use super::call::Call;
use super::file_calls::Name;
use super::rules::GuardRules;
use super::subject::Subject;
use crate::paths::is_below;

/// Whether the walls will keep the command from making `subject`.
pub(super) fn meets_wall(rules: &GuardRules, call: &Call, subject: &Subject) -> bool {
    let is_read_only = |folder| {
        fs::fstatvfs(folder).is_ok_and(|it| it.f_flag.contains(fs::StatVfsMountFlags::RDONLY))
    };
    subject.kind().is_none()
        && !rules.restrictions().protects(&subject.path)
        && (!is_below(&subject.path, &rules.writable)
            || subject.folder(call).is_some_and(is_read_only))
}

pub(super) fn may_alter(rules: &GuardRules, call: &Call, subject: &Subject) -> bool {
    let Some(status) = subject.status else {
        return true;
    };
    let path = &subject.path;
    if is_below(path, &rules.writable) {
        return true;
    }
    // A pipe, a socket, or a file that is in no folder.
    let is_nameless = !path.is_absolute() || status.st_nlink == 0;
    // `mesg` changes the mode of the terminal that it has open.
    let is_own_terminal = path.starts_with("/dev/pts")
        && matches!(subject.name.0, Name::Descriptor(index)
            if call.take(call.int(index)).is_ok_and(rustix::termios::isatty));
    let touches_null = call.number == libc::SYS_utimensat && path == Path::new("/dev/null");
    is_nameless || is_own_terminal || touches_null
}
