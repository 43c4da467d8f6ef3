//! Sharing the runtime's threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::task::JoinError;

/// Runs blocking work off the runtime's threads. Its panic is the caller's.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let ended = tokio::task::spawn_blocking(work).await;
    match ended.map_err(JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller next.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Locks even after a panic, which is to fail only the request that it happened in.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
