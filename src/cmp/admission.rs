//! How many requests are worked on at once, and how many may wait.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::Error;
use crate::process::Watch;
use crate::telemetry::{Phase, Progress, metrics};

/// How long a request may wait for the network before it gives its turn away.
const PATIENCE: Duration = Duration::from_millis(500);

/// A number of turns, handed out in order of arrival.
pub(super) struct Lane {
    width: usize,
    turns: Arc<Semaphore>,
    waiting: AtomicUsize,
    /// Requests that have given their turn away, and have not ended.
    stalled: AtomicUsize,
}

/// The right to work, until this is dropped.
pub(super) struct Turn<'a> {
    lane: &'a Lane,
    /// `None` once it has been given away.
    permit: Option<OwnedSemaphorePermit>,
}

struct Waiter<'a>(&'a Lane);

impl Lane {
    pub(super) fn new(width: usize) -> Self {
        let width = width.min(Semaphore::MAX_PERMITS);
        Self {
            width,
            turns: Arc::new(Semaphore::new(width)),
            waiting: AtomicUsize::new(0),
            stalled: AtomicUsize::new(0),
        }
    }

    /// Waits for a turn, unless `max_waiting` others are waiting already.
    pub(super) async fn enter(
        &self,
        max_waiting: usize,
        progress: &Progress,
    ) -> Result<Turn<'_>, Error> {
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
        Ok(Turn {
            lane: self,
            permit: Some(permit),
        })
    }

    fn take_place(&self, max_waiting: usize) -> Result<Waiter<'_>, Error> {
        if !join(&self.waiting, max_waiting) {
            return Err(Error::Overloaded {
                active: self.width,
                queued: max_waiting,
            });
        }
        metrics::queued_requests().inc();
        Ok(Waiter(self))
    }
}

impl Turn<'_> {
    /// Gives the turn away once the request only waits for the network, so that one stalled
    /// repository does not stop every app. The request goes on without, still within the memory
    /// budget and the helm slots. It keeps its files, so `has_room` says whether another's would fit.
    pub(super) async fn yield_if_stalled(
        &mut self,
        max_stalled: usize,
        (progress, watch): (&Progress, &Watch),
        has_room: impl Fn() -> bool,
    ) -> Infallible {
        while self.permit.is_some() {
            tokio::time::sleep(PATIENCE / 2).await;
            if progress.is_stalled(PATIENCE, watch.is_online())
                && has_room()
                && join(&self.lane.stalled, max_stalled)
            {
                self.permit = None;
            }
        }
        std::future::pending().await
    }
}

/// Counts one more, unless there are `max` already.
fn join(count: &AtomicUsize, max: usize) -> bool {
    let one_more = |count| (count < max).then_some(count + 1);
    let joined = count.try_update(Ordering::Relaxed, Ordering::Relaxed, one_more);
    joined.is_ok()
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::Relaxed);
        metrics::queued_requests().dec();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.permit.is_none() {
            self.lane.stalled.fetch_sub(1, Ordering::Relaxed);
        }
        metrics::active_requests().dec();
    }
}
