//! What is at a path at one moment. These types are stored.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// The owner's rights to list a folder and to enter it.
pub(super) const LIST_AND_ENTER: u32 = 0o500;

/// Tells one version of a file from another without reading it. A rename keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) inode: u64,
    pub(super) size: u64,
    /// Nanoseconds since the Unix epoch.
    pub(super) modified: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// The call may not be over yet, or the path could not be read.
    #[default]
    Unknown,
    /// Sockets and devices count as absent too, since they cannot be put back.
    Absent,
    Folder {
        mode: u32,
    },
    Pipe {
        mode: u32,
    },
    Symlink {
        #[serde(with = "path_text")]
        target: PathBuf,
    },
    File(FileState),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FileState {
    pub(super) mode: u32,
    pub(super) stamp: Stamp,
    /// None if it was not saved. A file that was only moved, or given another mode, is found by its stamp.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) content: Option<Content>,
    /// For a binary or ignored file as a command has left it, of which no copy is kept. By this it is
    /// known again after it has got a new time, or has been built again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) digest: Option<Digest>,
    /// Tells it from a later file that has got its inode. It is known only while a change is recorded.
    #[serde(skip)]
    pub(super) born: Option<SystemTime>,
}

/// The start of the SHA-256 of a file's content.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Digest(u64);

/// Where a file's bytes are in the folder of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Content(pub(super) Shelf, pub(super) Form);

/// A subfolder of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Shelf {
    Kept,
    /// For what can be rebuilt. It is dropped as a whole when room is needed.
    Spare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Form {
    /// At this offset of the shelf's file `pack`.
    Packed(u64),
    /// A hard link with this number for a name, in a folder `links-N`.
    Linked(u64),
    /// A folder with this number for a name, and a file for each chunk that is not all zeros.
    Chunked(u64),
}

/// What a command did to one path. If someone else changes the path in between, a new step begins.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Step {
    /// Relative inside the project's root, and absolute elsewhere.
    pub(super) path: PathBuf,
    /// When it began, in microseconds since the Unix epoch.
    pub(super) time: u64,
    pub(super) before: State,
    pub(super) after: State,
    /// What was there, or else what the command made, can be built again.
    pub(super) is_rebuildable: bool,
    /// The file was written, but has the content that it had.
    pub(super) has_same_content: bool,
    /// The file could not be saved, and has only been appended to, so it starts with its old content.
    pub(super) is_appended: bool,
    /// The name that the old file had when it was written or deleted, if that is another.
    pub(super) moved_to: Option<PathBuf>,
    pub(super) git_note: Option<Box<GitNote>>,
    /// If the command kept the file open for writing: until when, counted as `time` is.
    pub(super) open_until: Option<u64>,
}

/// What git's other files said, where a step's own file does not tell it all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum GitNote {
    /// For a loose ref: its value in `packed-refs` when the step began.
    Packed(String),
    /// Where `HEAD` led when the step began, and when the change ended.
    Head {
        before: Option<Head>,
        after: Option<Head>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    /// What its file says.
    pub(super) text: String,
    /// None on a branch that has no commit yet.
    pub(super) commit: Option<String>,
}

impl FileState {
    pub(super) fn is_same_file(&self, other: &Self) -> bool {
        (self.stamp.inode, self.born) == (other.stamp.inode, other.born)
    }

    /// The same, but sure of it. Where a file system has no birth times, the size has to be equal too.
    pub(super) fn is_surely(&self, other: &Self) -> bool {
        self.is_same_file(other) && (self.born.is_some() || self.stamp.size == other.stamp.size)
    }
}

impl Digest {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let whole = ring::digest::digest(&ring::digest::SHA256, bytes);
        let start = whole.as_ref().first_chunk().copied();
        Self(u64::from_be_bytes(start.unwrap_or_default()))
    }
}

impl Shelf {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Spare => "spare",
        }
    }
}

impl State {
    pub(super) fn file(&self) -> Option<&FileState> {
        match self {
            Self::File(file) => Some(file),
            _ => None,
        }
    }

    pub(super) fn stamp(&self) -> Option<Stamp> {
        self.file().map(|file| file.stamp)
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    /// Whether they are equal, wherever their content is saved.
    pub(super) fn is_same_version(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(one), Self::File(other)) => {
                (one.mode, one.stamp) == (other.mode, other.stamp)
            }
            (Self::Unknown, _) => false,
            _ => self == other,
        }
    }
}

impl Step {
    pub(super) fn is_change(&self) -> bool {
        match (&self.before, &self.after) {
            (State::File(before), State::File(after)) => {
                before.mode != after.mode || !self.has_same_content
            }
            (before, after) => before != after,
        }
    }
}

/// The present, as the times of a step are counted.
pub(super) fn step_time() -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    now.unwrap_or_default().as_micros() as u64
}

/// Whether a folder with this mode hides what is in it from its owner.
pub(crate) fn is_closed(mode: u32) -> bool {
    mode & LIST_AND_ENTER != LIST_AND_ENTER
}

/// A path as a JSON string. `%`, and each byte that is not UTF-8, is percent-encoded.
pub(super) mod path_text {
    use std::ffi::OsString;
    use std::fmt::Write;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub(in crate::undo) fn serialize<S: Serializer>(
        path: &impl AsRef<Path>,
        out: S,
    ) -> Result<S::Ok, S::Error> {
        if let Some(plain) = path.as_ref().to_str().filter(|it| !it.contains('%')) {
            return out.serialize_str(plain);
        }
        let mut text = String::new();
        for piece in path.as_ref().as_os_str().as_bytes().utf8_chunks() {
            text += &piece.valid().replace('%', "%25");
            for byte in piece.invalid() {
                let _ = write!(text, "%{byte:02X}");
            }
        }
        out.serialize_str(&text)
    }

    pub(in crate::undo) fn deserialize<'de, D: Deserializer<'de>>(
        input: D,
    ) -> Result<PathBuf, D::Error> {
        let text = String::deserialize(input)?;
        let bytes = percent_encoding::percent_decode_str(&text).collect();
        Ok(OsString::from_vec(bytes).into())
    }
}
