//! Retries inside a request's deadline. Argo CD caches an error for an hour after three failures.

use std::time::{Duration, Instant, SystemTime};

use futures::FutureExt;
use reqwest::header::{HeaderMap, RETRY_AFTER};

use super::error::Error;
use crate::config::Scope;

const BRIEF_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(10);
/// How often a server may ask us to come back, as in helm's registry client.
const ASKED_PAUSES: usize = 5;
/// The longest that it may ask for, which matters where there is no deadline.
const LONGEST_ASKED: Duration = Duration::from_secs(60);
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
        self.wait_as_asked(None).await
    }

    async fn wait_as_asked(&mut self, asked: Option<Duration>) -> bool {
        let Some(pause) = self.next_pause(asked) else {
            return false;
        };
        tokio::time::sleep(pause).await;
        (self.pauses, self.attempt_began) = (self.pauses + 1, Instant::now());
        true
    }

    fn next_pause(&self, asked: Option<Duration>) -> Option<Duration> {
        let (pause, reserve) = match (asked, self.pace) {
            (Some(asked), _) => (asked <= LONGEST_ASKED && self.pauses < ASKED_PAUSES)
                .then_some((asked.max(BRIEF_PAUSES[0]), RESERVE))?,
            (None, Pace::Brief) => (*BRIEF_PAUSES.get(self.pauses)?, Duration::ZERO),
            (None, Pace::Patient) => {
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

/// [`retry`] for a download, which also waits as long as the server asks. `cause` finds the
/// request's fault in an error.
pub async fn retry_download<T, E, F: Future<Output = Result<T, E>> + Send>(
    scope: &Scope,
    cause: fn(&E) -> Option<&Error>,
    attempt: impl Fn() -> F,
) -> Result<T, E> {
    let mut backoff = Backoff::new(scope, Pace::Brief);
    loop {
        let error = match attempt().boxed().await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let asked = match cause(&error).filter(|cause| cause.is_passing()) {
            Some(Error::Status { retry_after, .. }) => *retry_after,
            Some(_) => None,
            None => return Err(error),
        };
        if !backoff.wait_as_asked(asked).await {
            return Err(error);
        }
    }
}

/// The pause that `Retry-After` asks for, in seconds or until a date.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let date = u64::try_from(parser.parse_timestamp(text).ok()?.as_second()).ok()?;
        let date = SystemTime::UNIX_EPOCH + Duration::from_secs(date);
        date.duration_since(SystemTime::now()).ok()
    })
}
