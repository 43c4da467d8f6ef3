//! Data keys that a remote service unwrapped. Callers check the policy before they come here.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use moka::future::Cache;
use sha2::{Digest, Sha256};

use super::{Failure, Unwrapped};
use crate::config::{CacheUse, Scope};
use crate::telemetry::metrics;

const LIFE: Duration = Duration::from_secs(3600);
const CAPACITY: u64 = 20_000;

pub struct DataKeyCache(Cache<Question, Arc<Unwrapped>>);

/// A digest of everything that a service's answer depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question([u8; 32]);

impl Question {
    /// `request` is the key, the wrapped key, and any context, role and profile.
    pub fn new(scope: &Scope, request: &impl Debug) -> Self {
        let parts = (&scope.project, scope.policy.role(), request);
        Self(Sha256::digest(format!("{parts:?}")).into())
    }
}

impl DataKeyCache {
    pub fn new() -> Self {
        Self(
            Cache::builder()
                .max_capacity(CAPACITY)
                .time_to_live(LIFE)
                .build(),
        )
    }

    /// Says whether this request would be answered from the cache. A refresh drops the answer
    /// first, so that a key that was disabled stays refused afterwards.
    pub async fn prepare(&self, scope: &Scope, question: &Question) -> bool {
        if scope.cache == CacheUse::Refresh {
            self.0.invalidate(question).await;
        }
        scope.cache == CacheUse::Normal && self.0.contains_key(question)
    }

    /// Requests that miss at the same time share one `ask`. Failures are not kept.
    pub async fn get(
        &self,
        scope: &Scope,
        question: Question,
        ask: BoxFuture<'_, Result<Unwrapped, Failure>>,
    ) -> Result<Unwrapped, Failure> {
        if scope.cache == CacheUse::Bypass {
            return ask.await;
        }
        let fill = async { ask.await.map(Arc::new) };
        let entry = self.0.entry(question).or_try_insert_with(fill).await;
        metrics::cache_lookup(
            "data_key",
            entry.as_ref().is_ok_and(|entry| !entry.is_fresh()),
        );
        Ok(Unwrapped::clone(
            entry.map_err(Arc::unwrap_or_clone)?.value(),
        ))
    }
}
