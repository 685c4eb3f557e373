//! Work that would hold up the runtime's one thread: the disk, users' patterns, starting programs.

use std::sync::Arc;
use std::{panic, thread};

use tokio::sync::Semaphore;
use tracing::Span;

use crate::error::{Code, Result};
use crate::sys::priority;

/// Searches that may take long go this many at a time, and leave the other threads to everything else.
const MAX_LONG_SEARCHES: usize = 2;

/// The queue in which a server's long searches wait for their turn.
#[derive(Clone)]
pub(crate) struct Searches(Arc<Semaphore>);

impl Default for Searches {
    fn default() -> Self {
        Self(Semaphore::new(MAX_LONG_SEARCHES).into())
    }
}

impl Searches {
    /// As [`blocking`], but a long search waits for its turn, and runs at a low priority.
    pub(crate) async fn run<T: Send + 'static>(
        self,
        is_long: bool,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !is_long {
            return blocking(work).await;
        }
        let turn = self.0.acquire_owned().await;
        giving_way(move || work().inspect(|_| drop(turn))).await
    }
}

/// As [`blocking`], at a low priority. That cannot be raised again, so it takes a thread of its own.
pub(crate) async fn giving_way<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    blocking(move || {
        let (mut work, span) = (Some(work), Span::current());
        let lowered = || {
            priority::lower_thread();
            work.take().map(|work| span.in_scope(work))
        };
        let done = thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, lowered).ok()?;
            (thread.join()).unwrap_or_else(|cause| panic::resume_unwind(cause))
        });
        // A command may have used up the process limit.
        let done = done.or_else(|| work.map(|work| work()));
        done.expect("one of the two threads has done the work")
    })
    .await
}

/// Runs `work` on another thread, within the current span.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = Span::current();
    let done = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    done.unwrap_or_else(|cause| Err(Code::Internal.because(format!("{cause}. Try again"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn niceness() -> Result<i32> {
        Ok(rustix::process::getpriority_process(None).unwrap())
    }

    #[tokio::test]
    async fn only_a_long_search_runs_at_a_low_priority() {
        let own = niceness().unwrap();
        let search = |is_long| Searches::default().run(is_long, niceness);
        assert_eq!(search(true).await.unwrap(), 19.min(own + 10));
        assert_eq!(search(false).await.unwrap(), own);
    }
}
