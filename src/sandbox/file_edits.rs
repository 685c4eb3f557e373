//! Changes to protected files, as the person is asked about them.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::undo::write_hunks;

/// Of all the diffs in one question. A yes has to be about something that was shown whole.
const MAX_SHOWN_BYTES: usize = 64 << 10;

/// What is at a path.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Entry {
    Absent,
    Folder,
    File {
        bytes: Arc<[u8]>,
        mode: u32,
    },
    /// With this text.
    Symlink(Arc<Path>),
}

impl Entry {
    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::File { bytes, .. } => bytes,
            Self::Symlink(text) => text.as_os_str().as_encoded_bytes(),
            Self::Absent | Self::Folder => &[],
        }
    }

    /// Whether it can be a placeholder.
    pub(super) fn is_blank(&self) -> bool {
        *self != Self::Absent && self.bytes().is_empty()
    }
}

/// A refusal that the command's own exit code may not show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Setback {
    /// A program has written a draft that was then refused.
    WriteLost,
    /// git was refused a file of the working tree, and may have changed others before that.
    GitStopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileEdit {
    /// From the top of the project, if it lies there.
    pub(crate) path: String,
    /// Such as "new file, mode 755".
    pub(crate) what: String,
    /// The hunks of a unified diff. None if they are not text.
    pub(crate) diff: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileEdits {
    /// Never empty.
    pub(crate) files: Vec<FileEdit>,
    /// A no takes back the whole command.
    pub(crate) is_checkout: bool,
}

impl FileEdit {
    /// What a new symlink leads to, and so puts to use.
    pub(super) fn linked(path: &Path, entry: &Entry) -> Self {
        Self {
            what: "the symlink leads to it".into(),
            ..Self::new(path, &Entry::Absent, entry)
        }
    }

    pub(super) fn new(path: &Path, from: &Entry, to: &Entry) -> Self {
        let what = match (from, to) {
            (Entry::Folder, Entry::Absent) => "empty folder removed".into(),
            (_, Entry::Absent) => "removed".into(),
            (_, Entry::Folder) => "new folder".into(),
            (_, Entry::Symlink(text)) => format!("symlink to {}", text.display()),
            (Entry::File { mode: old, .. }, Entry::File { mode, .. }) if old == mode => {
                "changed".into()
            }
            (Entry::File { mode: old, .. }, Entry::File { mode, .. }) => {
                format!("changed, mode {old:o} to {mode:o}")
            }
            (_, Entry::File { mode, .. }) => format!("new file, mode {mode:o}"),
        };
        let mut diff = Vec::new();
        if from.bytes() != to.bytes() {
            write_hunks(&mut diff, from.bytes(), to.bytes());
        }
        let diff = String::from_utf8(diff).ok();
        // A removal brings no content, so it can be allowed unseen.
        let is_shown = |diff: &String| *to != Entry::Absent || diff.len() <= MAX_SHOWN_BYTES / 2;
        Self {
            path: path.to_string_lossy().into(),
            what,
            diff: (diff.filter(is_shown)).or_else(|| (*to == Entry::Absent).then(String::new)),
        }
    }
}

impl FileEdits {
    /// What keeps the question from being asked, as a clause.
    pub(super) fn obstacle(&self) -> Option<String> {
        let sizes = self.files.iter().map(|it| Some(it.diff.as_ref()?.len()));
        match sizes.sum::<Option<usize>>() {
            None => Some("the change is not text, so no question can show it".into()),
            Some(bytes) => (bytes > MAX_SHOWN_BYTES).then(|| {
                let limit = MAX_SHOWN_BYTES >> 10;
                format!("no question can show a diff of more than {limit} KiB")
            }),
        }
    }
}

/// The paths, without any content.
impl Display for FileEdits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.files.first().map_or("", |it| &it.path);
        match self.files.len() {
            0 | 1 => f.write_str(first),
            count => write!(f, "{first} and {} more", count - 1),
        }
    }
}
