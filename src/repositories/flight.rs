//! One fetch, however many renders want it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use super::Error;
use super::store::Key;
use crate::task::lock;

/// The slots that some request still holds. Nothing stays in memory while the sidecar is idle.
pub(super) struct Flights<T>(Mutex<HashMap<Key, Weak<Slot<T>>>>);

/// The latest answer to one question, and the latest failure.
pub(super) struct Slot<T>(tokio::sync::Mutex<(Option<T>, Option<Failure>)>);

type Failure = (SystemTime, Error);

impl<T> Flights<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn slot(&self, key: Key) -> Arc<Slot<T>> {
        let mut slots = lock(&self.0);
        slots.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            slots.retain(|_, slot| slot.strong_count() > 0);
            let slot = Arc::new(Slot(tokio::sync::Mutex::new((None, None))));
            slots.insert(key, Arc::downgrade(&slot));
            slot
        })
    }
}

impl<T: Clone> Slot<T> {
    /// An answer that is `good`, a failure newer than `began`, or else the outcome of `fetch`. If
    /// the fetching request is cancelled, the next in line takes over.
    pub(super) async fn get(
        &self,
        began: SystemTime,
        good: impl Fn(&T) -> bool,
        fetch: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut state = self.0.lock().await;
        match &*state {
            (Some(answer), _) if good(answer) => return Ok(answer.clone()),
            (_, Some((time, error))) if *time >= began => return Err(error.clone()),
            _ => {}
        }
        let outcome = fetch.await;
        match &outcome {
            Ok(answer) => *state = (Some(answer.clone()), None),
            Err(error) => state.1 = Some((SystemTime::now(), error.clone())),
        }
        outcome
    }
}
