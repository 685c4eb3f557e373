//! Work that would hold up the runtime's one thread: the disk, users' patterns, starting programs.

use tracing::Span;

use crate::error::{Code, Result};

/// Runs `work` on another thread, within the current span.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = Span::current();
    let done = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    done.unwrap_or_else(|cause| Err(Code::Internal.because(format!("{cause}. Try again"))))
}
