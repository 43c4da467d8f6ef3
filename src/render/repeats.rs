//! The requests that have been answered. Argo CD caches answers itself, so the same question after
//! a success is most likely a hard refresh. After a failure it is a retry.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::digest::Digest;
use crate::task::lock;

/// At least this many answers are remembered, and at most twice as many, in under 1 MiB.
const GENERATION: usize = 28_000;

/// The starts of fingerprints: the newer generation, and the older.
#[derive(Default)]
pub(super) struct Answered(Mutex<[HashSet<u64>; 2]>);

impl Answered {
    /// Whether this request has been answered. It is forgotten until it succeeds again, so that
    /// the retry of a hard refresh keeps what that had finished.
    pub(super) fn take(&self, fingerprint: Digest) -> bool {
        let [newer, older] = &mut *lock(&self.0);
        newer.remove(&start(fingerprint)) | older.remove(&start(fingerprint))
    }

    pub(super) fn add(&self, fingerprint: Digest) {
        let [newer, older] = &mut *lock(&self.0);
        if newer.len() >= GENERATION {
            std::mem::swap(newer, older);
            newer.clear();
        }
        newer.insert(start(fingerprint));
    }
}

fn start(fingerprint: Digest) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|at| fingerprint[at]))
}
