//! Taking a lock without going to sleep.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// How often a thread yields before it sleeps on a lock. Each time takes about a microsecond.
const MAX_YIELDS: usize = 200;

/// For the locks that the guard shares with the thread that settles steps. Waking a thread on another
/// processor takes longer than all else that the guard does for a call.
pub(super) fn lock_soon<T>(lock: &Mutex<T>) -> MutexGuard<'_, T> {
    for _ in 0..MAX_YIELDS {
        match lock.try_lock() {
            Ok(guard) => return guard,
            Err(_) => std::thread::yield_now(),
        }
    }
    lock.lock().unwrap_or_else(PoisonError::into_inner)
}
