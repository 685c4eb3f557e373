//! Getting another thread of this process out of a wait.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, getpid};

const RECHECK: Duration = Duration::from_millis(10);

thread_local! {
    static CURRENT: RefCell<Option<Arc<Interruptible>>> = const { RefCell::new(None) };
}

/// A piece of work that other threads can interrupt.
#[derive(Default)]
pub(crate) struct Interruptible {
    /// Set only while the work runs, so that no reused thread id is signalled.
    thread: Mutex<Option<Pid>>,
    is_abandoned: AtomicBool,
}

impl Interruptible {
    fn thread(&self) -> MutexGuard<'_, Option<Pid>> {
        self.thread.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn run<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        CURRENT.set(Some(Arc::clone(self)));
        *self.thread() = Some(rustix::thread::gettid());
        let outcome = work();
        *self.thread() = None;
        CURRENT.set(None);
        outcome
    }

    /// Makes the system call that the work is blocked in, if any, fail with EINTR.
    pub(crate) fn interrupt(&self) {
        static HANDLER: Once = Once::new();
        extern "C" fn do_nothing(_: libc::c_int) {}
        let signal = libc::SIGRTMIN();
        // SAFETY: zeros are an action without flags, and the handler touches nothing.
        HANDLER.call_once(|| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = do_nothing as extern "C" fn(libc::c_int) as usize;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        });
        if let Some(thread) = &*self.thread() {
            let (process, thread) = (getpid().as_raw_pid(), thread.as_raw_pid());
            // SAFETY: the call takes numbers only.
            unsafe { libc::syscall(libc::SYS_tgkill, process, thread, signal) };
        }
    }

    /// Ends its present and future waits in [`wait_for`].
    pub(crate) fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::Relaxed)
    }
}

/// Waits until `cell` is set. None if the calling thread's work is abandoned first.
pub(crate) fn wait_for<T>(cell: &OnceLock<T>) -> Option<&T> {
    let Some(work) = CURRENT.with_borrow(Clone::clone) else {
        return Some(cell.wait());
    };
    while cell.get().is_none() && !work.is_abandoned() {
        std::thread::sleep(RECHECK);
    }
    cell.get()
}
