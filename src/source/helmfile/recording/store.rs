//! The recordings of all apps, in memory.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use moka::policy::EvictionPolicy;
use zeroize::Zeroizing;

use super::command::Parts;
use super::passed_on::PassedOn;
use crate::config::Limits;
use crate::digest::Digest;
use crate::process::Inputs;
use crate::source::helmfile::broker::Tape;
use crate::source::helmfile::gateway::Answered;

/// Bounds how long `now` and random values in a helmfile stay put.
const LIFE: Duration = Duration::from_secs(24 * 3600);

/// One run of helmfile: all that it depended on, and what it printed.
pub struct Recording {
    /// Tells it from every other.
    pub id: u64,
    pub command: Parts,
    /// The target revision that it holds for, if not for any.
    pub target_revision: Option<String>,
    pub inputs: Inputs,
    pub tape: Tape,
    /// What the broker wrote that helmfile could see.
    pub given: Digest,
    pub answered: Vec<Answered>,
    pub passed_on: PassedOn,
    pub status: ExitStatus,
    pub stdout: Zeroizing<Vec<u8>>,
    pub stderr: Zeroizing<Vec<u8>>,
}

impl Recording {
    fn size(&self) -> usize {
        let copies = self.passed_on.files.len() + self.passed_on.plaintexts.len();
        let small = 256 * (self.answered.len() + copies + 8) + self.command.size();
        self.inputs.size() + self.tape.size + self.stdout.len() + self.stderr.len() + small
    }
}

/// The latest recording of each of an app's runs.
pub struct Recordings(Cache<Digest, Arc<Recording>>);

impl Recordings {
    /// None yet.
    pub fn new(limits: &Limits) -> Self {
        let cache = Cache::builder()
            .max_capacity(limits.recording_cache_size)
            .weigher(|_, it: &Arc<Recording>| u32::try_from(it.size()).unwrap_or(u32::MAX))
            .eviction_policy(EvictionPolicy::lru())
            .time_to_live(LIFE);
        Self(cache.build())
    }

    pub(super) async fn get(&self, slot: &Digest) -> Option<Arc<Recording>> {
        self.0.get(slot).await
    }

    pub(super) async fn set(&self, slot: Digest, recording: Option<Recording>) {
        match recording {
            Some(recording) => self.0.insert(slot, Arc::new(recording)).await,
            None => self.0.invalidate(&slot).await,
        }
        // The cache evicts lazily, and its cap is a promise about memory.
        self.0.run_pending_tasks().await;
    }
}
