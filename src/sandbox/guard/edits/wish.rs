//! What a trapped call wants of a protected path.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::sandbox::guard::call::Call;
use crate::sandbox::guard::file_calls::{Effect, FileCall, Flags, Name, mode_argument};

pub(in crate::sandbox::guard) enum Wish {
    Open {
        flags: i32,
        mode: u32,
    },
    MakeFolder {
        mode: u32,
    },
    Remove {
        is_folder: bool,
    },
    /// With this text.
    MakeSymlink(PathBuf),
    SetMode(u32),
    /// Sets the times or the owner, which a draft does not keep.
    Label,
    Receive {
        from: Source,
        replaces: bool,
    },
}

/// A regular file or a symlink that is renamed to the protected path.
pub(in crate::sandbox::guard) struct Source {
    /// As the rules name it.
    pub(in crate::sandbox::guard) path: PathBuf,
    /// Its folder as the command sees it. None for a draft.
    pub(in crate::sandbox::guard) folder: Option<OwnedFd>,
}

impl Wish {
    /// For a call with one path. None if the keeper cannot act it out.
    pub(in crate::sandbox::guard) fn of(
        call: &Call,
        shape: &FileCall,
        open_flags: Option<i32>,
    ) -> Option<Self> {
        let after_name = match shape.names[0] {
            Name::Path(index) | Name::Descriptor(index) => index + 1,
            Name::Below(index) => index + 2,
        };
        let word = |index: usize| call.arguments[index] as u32;
        let creating = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC;
        let flags = open_flags.unwrap_or(creating);
        Some(match (shape.effect, shape.flags) {
            (Effect::Open, _) if flags & (libc::O_DIRECTORY | libc::O_PATH) != 0 => return None,
            (Effect::Open, way) => Self::Open {
                flags,
                mode: match way {
                    Flags::Open(index) => word(index + 1),
                    Flags::OpenHow => call.read_words(call.arguments[2], 2).ok()?[1] as u32,
                    _ => word(after_name),
                },
            },
            (Effect::MakeFolder, _) => Self::MakeFolder {
                mode: word(after_name),
            },
            (Effect::Remove, _) => Self::Remove {
                is_folder: match call.number {
                    libc::SYS_unlinkat => call.int(2) & libc::AT_REMOVEDIR != 0,
                    #[cfg(target_arch = "x86_64")]
                    libc::SYS_rmdir => true,
                    _ => false,
                },
            },
            (Effect::Alter, _) => Self::SetMode(word(mode_argument(call.number)?)),
            (Effect::Label, _) => Self::Label,
            (Effect::MakeSymlink, _) => Self::MakeSymlink(
                OsString::from_vec(call.read_path(call.arguments[0]).ok()?).into(),
            ),
            _ => return None,
        })
    }
}
