//! How much text the policy takes on, and the error for more.

pub const MAX_TEXT_BYTES: usize = 1 << 20;
/// Groups, substitutions and wrappers all count. This also bounds every recursion here.
pub const MAX_NESTING_LEVELS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum TooLarge {
    #[error("the command is longer than the limit of {MAX_TEXT_BYTES} bytes (1 MiB)")]
    Size,
    #[error("the command is nested deeper than the limit of {MAX_NESTING_LEVELS} levels")]
    Nesting,
    #[error(
        "the command passes the limit on the work of judging it; check its syntax, or split it"
    )]
    Work,
}
