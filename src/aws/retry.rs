//! Retries inside a request's deadline. Argo CD caches an error for an hour after three failures.

use std::time::{Duration, Instant};

use futures::FutureExt;

use super::Error;
use crate::config::Scope;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// No attempt starts later than this after the first.
const PATIENCE: Duration = Duration::from_secs(10);
/// Left before the deadline, so that the caller hears AWS's error and not a timeout.
const RESERVE: Duration = Duration::from_millis(500);

/// The pauses between attempts at one thing.
pub struct Backoff {
    pause: Duration,
    end: Instant,
    attempt_started: Instant,
    deadline: Option<Instant>,
}

impl Backoff {
    /// Make it just before the first attempt.
    pub fn new(scope: &Scope) -> Self {
        let now = Instant::now();
        Self {
            pause: FIRST_PAUSE,
            end: now + PATIENCE,
            attempt_started: now,
            deadline: scope.deadline,
        }
    }

    /// Waits before another attempt, or returns false if there is no time for one.
    pub async fn wait(&mut self) -> bool {
        let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
        let pause = self.pause.mul_f64(0.5 + jitter / 2.0);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        let next = Instant::now() + pause;
        let done = next + self.attempt_started.elapsed() + RESERVE;
        if next > self.end || self.deadline.is_some_and(|deadline| done > deadline) {
            return false;
        }
        tokio::time::sleep(pause).await;
        self.attempt_started = Instant::now();
        true
    }

    pub(super) async fn run<T, F: Future<Output = Result<T, Error>> + Send>(
        scope: &Scope,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut backoff = Self::new(scope);
        loop {
            // Boxed, because the SDK's futures are tens of kilobytes.
            match attempt().boxed().await {
                Err(error) if error.is_passing() && backoff.wait().await => {}
                result => return result,
            }
        }
    }
}
