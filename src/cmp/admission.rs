//! How many requests are worked on at once, and how many may wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::Error;
use crate::telemetry::{Phase, Progress, metrics};

/// A number of turns, handed out in order of arrival.
pub(super) struct Lane {
    width: usize,
    turns: Arc<Semaphore>,
    waiting: AtomicUsize,
}

/// The right to work, until this is dropped.
pub(super) struct Turn(#[expect(dead_code, reason = "held")] OwnedSemaphorePermit);

struct Waiter<'a>(&'a Lane);

impl Lane {
    pub(super) fn new(width: usize) -> Self {
        let width = width.min(Semaphore::MAX_PERMITS);
        Self {
            width,
            turns: Arc::new(Semaphore::new(width)),
            waiting: AtomicUsize::new(0),
        }
    }

    /// Waits for a turn, unless `max_waiting` others are waiting already.
    pub(super) async fn enter(
        &self,
        max_waiting: usize,
        progress: &Progress,
    ) -> Result<Turn, Error> {
        let permit = match self.turns.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                let _place = self.take_place(max_waiting)?;
                let _step = progress.step(Phase::Queue, "waiting for a turn behind other requests");
                let permit = self.turns.clone().acquire_owned().await;
                permit.map_err(|_| Error::Stopped)?
            }
        };
        metrics::active_requests().inc();
        Ok(Turn(permit))
    }

    fn take_place(&self, max_waiting: usize) -> Result<Waiter<'_>, Error> {
        let join = |waiting| (waiting < max_waiting).then_some(waiting + 1);
        self.waiting
            .try_update(Ordering::Relaxed, Ordering::Relaxed, join)
            .map_err(|_| Error::Overloaded {
                active: self.width,
                queued: max_waiting,
            })?;
        metrics::queued_requests().inc();
        Ok(Waiter(self))
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::Relaxed);
        metrics::queued_requests().dec();
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        metrics::active_requests().dec();
    }
}
