//! The files of one session or job.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::create_private_folder;
use crate::output::LogReader;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stream {
    #[default]
    Stdout,
    Stderr,
}

impl Stream {
    pub(crate) const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SessionFolder(PathBuf);

impl SessionFolder {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        create_private_folder(&self.0)
    }

    pub(crate) fn status_file(&self) -> PathBuf {
        self.0.join("host.json")
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.0.join("socket")
    }

    /// There while the person kills or stops it.
    pub(super) fn notice(&self) -> PathBuf {
        self.0.join("notice")
    }

    /// The text of a full-screen program's screen, for as long as that runs.
    pub(crate) fn screen(&self) -> PathBuf {
        self.0.join("screen")
    }

    /// The hooks and the current command: the only part that a confined shell can read.
    pub(crate) fn shell(&self) -> PathBuf {
        self.0.join("shell")
    }

    /// `TMPDIR` of confined commands.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.0.join("tmp")
    }

    pub(crate) fn log(&self, stream: Stream) -> PathBuf {
        self.0.join(format!("{}.log", stream.as_str()))
    }

    pub(crate) fn reader(&self, stream: Stream) -> io::Result<LogReader> {
        LogReader::open(&self.log(stream))
    }
}
