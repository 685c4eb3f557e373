//! Work that would hold up the runtime's one thread: the disk, users' patterns, starting programs.

use tokio::sync::Semaphore;
use tracing::Span;

use crate::error::{Code, Result};

/// Searches that may take long go this many at a time, and leave the other threads to everything else.
const MAX_LONG_SEARCHES: usize = 2;
static LONG_SEARCHES: Semaphore = Semaphore::const_new(MAX_LONG_SEARCHES);

/// As [`blocking`], but a long search waits for its turn.
pub(crate) async fn searching<T: Send + 'static>(
    is_long: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = if is_long {
        LONG_SEARCHES.acquire().await.ok()
    } else {
        None
    };
    blocking(move || work().inspect(|_| drop(turn))).await
}

/// Runs `work` on another thread, within the current span.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = Span::current();
    let done = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    done.unwrap_or_else(|cause| Err(Code::Internal.because(format!("{cause}. Try again"))))
}
