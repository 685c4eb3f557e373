//! What a call does to a path among git's objects, as far as the ledger cares.

use std::path::PathBuf;

pub(in crate::sandbox::guard) enum Arrival {
    /// It is opened for writing, or made there.
    Written,
    /// This regular file is renamed or linked to it.
    File(PathBuf),
    /// A symlink, or a folder with all that is in it.
    Other,
}
