//! Retries inside a request's deadline. Argo CD caches an error for an hour after three failures.

use std::time::{Duration, Instant};

use futures::FutureExt;

use crate::config::Scope;

const BRIEF_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(10);
/// Left before the deadline, so that the caller hears the service's error and not a timeout.
const RESERVE: Duration = Duration::from_millis(500);

/// How long the pauses are, and how many.
#[derive(Clone, Copy)]
pub enum Pace {
    /// Three attempts, for downloads, of which one may be long.
    Brief,
    /// Growing, random pauses within [`PATIENCE`], for small calls to a service that throttles.
    Patient,
}

/// The pauses between attempts at one thing.
pub struct Backoff {
    pace: Pace,
    pauses: usize,
    began: Instant,
    attempt_began: Instant,
    deadline: Option<Instant>,
}

impl Backoff {
    /// Make it just before the first attempt.
    pub fn new(scope: &Scope, pace: Pace) -> Self {
        Self {
            pace,
            pauses: 0,
            began: Instant::now(),
            attempt_began: Instant::now(),
            deadline: scope.deadline,
        }
    }

    /// Waits before another attempt, or returns false if there is no time for one.
    pub async fn wait(&mut self) -> bool {
        let Some(pause) = self.next_pause() else {
            return false;
        };
        tokio::time::sleep(pause).await;
        (self.pauses, self.attempt_began) = (self.pauses + 1, Instant::now());
        true
    }

    fn next_pause(&self) -> Option<Duration> {
        let (pause, reserve) = match self.pace {
            Pace::Brief => (*BRIEF_PAUSES.get(self.pauses)?, Duration::ZERO),
            Pace::Patient => {
                let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
                let full = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << self.pauses.min(16)));
                let pause = full.mul_f64(0.5 + jitter / 2.0);
                (self.began.elapsed() + pause <= PATIENCE).then_some((pause, RESERVE))?
            }
        };
        // An attempt that cannot finish would hide the cause behind a timeout.
        let done = Instant::now() + pause + self.attempt_began.elapsed() + reserve;
        self.deadline.is_none_or(|due| done <= due).then_some(pause)
    }
}

/// Repeats `attempt` while its error is `passing` and the request has time.
pub async fn retry<T, E, F: Future<Output = Result<T, E>> + Send>(
    scope: &Scope,
    pace: Pace,
    passing: fn(&E) -> bool,
    attempt: impl Fn() -> F,
) -> Result<T, E> {
    let mut backoff = Backoff::new(scope, pace);
    loop {
        // Boxed, because the AWS SDK's futures are tens of kilobytes.
        match attempt().boxed().await {
            Err(error) if passing(&error) && backoff.wait().await => {}
            outcome => return outcome,
        }
    }
}
