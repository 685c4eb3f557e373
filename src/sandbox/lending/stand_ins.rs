//! The stand-ins, and the folder in which commands find them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::git;
use super::lender::Lender;
use super::stand_in::StandIn;
use super::variables::Variables;
use crate::paths::stable_name;

const ALL: &[StandIn] = &[git::SSH, git::HTTPS, super::signing::STAND_IN];
const PROGRAM: &str = "mcp-wezterm";

pub(super) fn named(name: &[u8]) -> Option<&'static StandIn> {
    ALL.iter().find(|one| one.name.as_bytes() == name)
}

/// None unless this process was started under the name of a stand-in.
pub(crate) fn run_stand_in() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    let stand_in = named(Path::new(&arguments.next()?).file_name()?.as_bytes())?;
    Some((stand_in.run)(arguments.collect()).unwrap_or_else(|cause| {
        let _ = writeln!(io::stderr(), "{PROGRAM}: {cause}");
        ExitCode::FAILURE
    }))
}

/// This binary may lie in a folder that a mount covers. So with a namespace it is mounted beside the
/// stand-ins' symlinks, and without one a further symlink leads to it.
pub(in crate::sandbox) struct StandIns {
    /// Commands have to be allowed to run it.
    pub(in crate::sandbox) binary: PathBuf,
    settings: PathBuf,
}

impl StandIns {
    /// `settings` is a folder that commands can read, but not write. None if this binary is gone.
    pub(in crate::sandbox) fn find(settings: &Path) -> Option<Self> {
        let running = std::env::current_exe().ok()?;
        // After an upgrade, the new release is in its place.
        let replaced = running
            .to_str()
            .and_then(|path| path.strip_suffix(" (deleted)"));
        Some(Self {
            binary: replaced.map_or(&*running, Path::new).canonicalize().ok()?,
            settings: settings.into(),
        })
    }

    fn folder(&self, is_mounted: bool) -> PathBuf {
        self.settings.join(match is_mounted {
            true => "stand-ins".into(),
            false => format!("stand-ins-{}", stable_name(&[&self.binary])),
        })
    }

    /// Makes the file that the binary is to be mounted on. None on a full disk.
    pub(in crate::sandbox) fn mount_point(&self) -> Option<PathBuf> {
        let file = self.folder(true).join(PROGRAM);
        let make = || fs::create_dir_all(self.folder(true)).and_then(|()| File::create(&file));
        (file.exists() || make().is_ok()).then_some(file)
    }

    /// A stand-in that cannot be made is left out, and commands then do without that login.
    pub(in crate::sandbox) fn set_up(&self, lender: &Lender, is_mounted: bool) -> Variables {
        let (folder, mut variables) = (self.folder(is_mounted), Variables::default());
        if !is_mounted {
            let _ = fs::create_dir_all(&folder);
            let _ = symlink(&self.binary, folder.join(PROGRAM));
        }
        for stand_in in ALL {
            let path = folder.join(stand_in.name);
            let _ = symlink(PROGRAM, &path);
            if path.exists() {
                (stand_in.set_up)(lender, &path, &mut variables);
            }
        }
        variables
    }
}
