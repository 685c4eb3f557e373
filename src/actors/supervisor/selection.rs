//! What an agent asks about a change, and the diff that it gets.

use crate::undo::Listed;

/// One change, or some paths of it.
pub(crate) struct Selection {
    pub(crate) id: String,
    /// Relative ones start at the project's top.
    pub(crate) paths: Vec<String>,
}

pub(crate) struct Diff {
    pub(crate) listed: Listed,
    /// With masks for its secrets, and without hidden files.
    pub(crate) text: String,
    pub(crate) remark: Option<String>,
}
