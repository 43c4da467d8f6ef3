//! Sharing the runtime's threads.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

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

/// A value that one task at a time works on. If that task is cancelled, the next takes over.
pub type Flight<T> = Arc<tokio::sync::Mutex<T>>;

/// One piece of work per key, however many tasks want it. What needs a size cap or an expiry
/// belongs in a moka cache instead.
pub struct Flights<K, T> {
    joined: Mutex<HashMap<K, Weak<tokio::sync::Mutex<T>>>>,
    kept: Mutex<Vec<Flight<T>>>,
}

impl<K, T> Default for Flights<K, T> {
    fn default() -> Self {
        let (joined, kept) = Default::default();
        Self { joined, kept }
    }
}

impl<K: Eq + Hash, T: Default> Flights<K, T> {
    /// The flight of `key`. Its value is dropped once nobody holds it.
    pub fn join(&self, key: K) -> Flight<T> {
        let mut joined = lock(&self.joined);
        joined.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            joined.retain(|_, flight| flight.strong_count() > 0);
            let flight = Flight::default();
            joined.insert(key, Arc::downgrade(&flight));
            flight
        })
    }
}

impl<K: Eq + Hash, V: Clone> Flights<K, Option<V>> {
    /// The outcome of the first `work` to finish for `key`, kept as long as `self`.
    pub async fn once(&self, key: K, work: impl Future<Output = V>) -> V {
        let flight = self.join(key);
        let mut outcome = flight.lock().await;
        if let Some(outcome) = &*outcome {
            return outcome.clone();
        }
        let value = work.await;
        lock(&self.kept).push(flight.clone());
        outcome.insert(value).clone()
    }
}
