//! The folders to which an undo gives their owner's rights for a while. They are written down first, so
//! that the next undo closes them again if this one is killed.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::site::Site;
use super::state::{State, path_text};

/// A line of the file `opened`.
#[derive(Serialize, Deserialize)]
struct Opened {
    #[serde(with = "path_text")]
    path: PathBuf,
    mode: u32,
    meanwhile: u32,
}

impl Site {
    fn opened_list(&self) -> PathBuf {
        self.store.project_folder(&self.root).join("opened")
    }

    /// To be called before `folder` gets the mode `meanwhile` in the place of `mode`.
    /// An undo goes on if this fails, since it has to work on a full disk.
    pub(super) fn note_opened(&self, folder: &Path, mode: u32, meanwhile: u32) {
        let append = || -> io::Result<()> {
            let path = folder.into();
            let mut line = serde_json::to_vec(&Opened {
                path,
                mode,
                meanwhile,
            })?;
            line.push(b'\n');
            let mut options = File::options();
            let list = options.append(true).create(true).mode(0o600);
            list.open(self.opened_list())?.write_all(&line)
        };
        if mode != meanwhile {
            let _ = append();
        }
    }

    pub(super) fn forget_opened(&self) {
        let _ = std::fs::remove_file(self.opened_list());
    }

    /// Closes what an undo that was killed has left open, unless it has got another mode since.
    pub(super) fn close_opened(&self) {
        let text = std::fs::read_to_string(self.opened_list()).unwrap_or_default();
        let lines = text.lines().rev();
        let mut all: Vec<Opened> = lines
            .filter_map(|it| serde_json::from_str(it).ok())
            .collect();
        all.sort_by(|one, other| other.path.cmp(&one.path));
        for Opened {
            path,
            mode,
            meanwhile,
        } in all
        {
            if self.tree.state(&path) == (State::Folder { mode: meanwhile }) {
                let _ = self.tree.set_mode(&path, mode);
            }
        }
        self.forget_opened();
    }
}
