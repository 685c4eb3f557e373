//! A quicker way to find a new file that is made beside the last one, as when an archive is unpacked.
//!
//! It takes two system calls in the place of six. It is only for calls that fail if the file exists,
//! and all that it relies on is looked up again each time, so it gives the answer of `resolve` or none.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::call::Call;
use super::process;

/// The folder of the latest new file, as the kernel spells it for commands.
#[derive(Default)]
pub(super) struct Neighbours(Option<PathBuf>);

impl Neighbours {
    pub(super) fn note(&mut self, new: &Path) {
        self.0 = new.parent().map(PathBuf::from);
    }

    /// To be called when that folder may be gone.
    pub(super) fn forget(&mut self) {
        self.0 = None;
    }

    /// `path` made absolute, if by its text it lies in that folder. `start` is as for `resolve`.
    pub(super) fn spell_out(&self, call: &Call, start: i32, path: &[u8]) -> Option<PathBuf> {
        let folder = self.0.as_ref()?;
        let link = match (path.first(), start) {
            (Some(b'/'), _) => "root".into(),
            (_, libc::AT_FDCWD) => "cwd".into(),
            _ => format!("fd/{start}"),
        };
        let (above, name) = split(folder.as_os_str().as_bytes(), path)?;
        let start = process::read_link(call.thread, &link).ok()?;
        let start = start.as_os_str().as_bytes();
        (start == above || (start == b"/" && above.is_empty()))
            .then(|| folder.join(OsStr::from_bytes(name)))
    }
}

/// The folder that `path` has to start from to name something in `folder`, and that name.
fn split<'a>(folder: &'a [u8], path: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let path = (path.strip_prefix(b"./").or(path.strip_prefix(b"/"))).unwrap_or(path);
    let (above, name) = match memchr::memrchr(b'/', path) {
        Some(at) => (
            folder.strip_suffix(&path[..at])?.strip_suffix(b"/")?,
            &path[at + 1..],
        ),
        None => (folder, path),
    };
    (!matches!(name, b"" | b"." | b"..")).then_some((above, name))
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn only_a_path_that_spells_the_folder_plainly_is_taken() {
        let start = |path: &str| {
            let (above, name) = split(b"/p/ab/c", path.as_bytes())?;
            assert_eq!(name, b"f");
            Some(String::from_utf8_lossy(above).into_owned())
        };
        for (path, above) in [
            ("f", "/p/ab/c"),
            ("./f", "/p/ab/c"),
            ("c/f", "/p/ab"),
            ("./ab/c/f", "/p"),
            ("/p/ab/c/f", ""),
        ] {
            assert_eq!(start(path).as_deref(), Some(above), "{path}");
        }
        let others = "b/c/f ab/f ../c/f ab//c/f c//f //f .//f c/./f c/f/ c/ c/. c/.. . .. /";
        for path in others.split(' ').chain([""]) {
            assert_eq!(start(path), None, "{path}");
        }
    }
}
