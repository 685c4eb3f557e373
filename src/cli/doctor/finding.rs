//! One line of the report.

pub(super) enum Finding {
    Fine(String),
    /// Something does not work, but the server does.
    Warning(String),
    Failure(String),
}
