//! Data keys that a remote service unwrapped. Callers check the policy before they come here.

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;

use super::provider::{Attempt, KeyError, Unwrapped};
use crate::config::{CacheUse, Scope};
use crate::digest::{Digest, Fields};
use crate::sops;
use crate::telemetry::metrics;

const LIFE: Duration = Duration::from_secs(3600);
const CAPACITY: u64 = 20_000;

pub struct DataKeyCache(Cache<Digest, Arc<Unwrapped>>);

/// No project gets an answer that another project, or another role, was given.
fn key(scope: &Scope, question: Fields) -> Digest {
    let role = scope.policy.role();
    question.with(&scope.project).with_all(role).finish()
}

/// A data key has 32 bytes, and a group's share of one 33.
fn whole(answer: Unwrapped) -> Result<Unwrapped, KeyError> {
    let fault = match answer.len() {
        32 | 33 => return Ok(answer),
        0 => "the service's answer holds no key; check its endpoint and any proxy".into(),
        _ => sops::Error::DataKey.to_string(),
    };
    Err(KeyError::Broken(fault))
}

impl DataKeyCache {
    pub fn new() -> Self {
        let cache = Cache::builder().max_capacity(CAPACITY).time_to_live(LIFE);
        Self(cache.build())
    }

    /// Says whether this request would be answered from the cache. A refresh drops the answer
    /// first, so that a key that was disabled stays refused afterwards.
    pub async fn prepare(&self, scope: &Scope, question: Fields) -> bool {
        let key = key(scope, question);
        if scope.cache == CacheUse::Refresh {
            self.0.invalidate(&key).await;
        }
        scope.cache == CacheUse::Normal && self.0.contains_key(&key)
    }

    /// Requests that miss at the same time share one `ask`. Failures are not kept.
    pub async fn get(
        &self,
        scope: &Scope,
        question: Fields,
        ask: Attempt<'_, Unwrapped>,
    ) -> Result<Unwrapped, KeyError> {
        let ask = async { ask.await.and_then(whole) };
        if scope.cache == CacheUse::Bypass {
            return ask.await;
        }
        let fill = async { ask.await.map(Arc::new) };
        let entry = self.0.entry(key(scope, question));
        let entry = entry.or_try_insert_with(fill).await;
        let hit = entry.as_ref().is_ok_and(|entry| !entry.is_fresh());
        metrics::cache_lookup("data_key", hit);
        Ok((**entry.map_err(Arc::unwrap_or_clone)?.value()).clone())
    }
}
