//! Things that are fetched once and kept until shortly before they expire.

use std::hash::Hash;
use std::time::{Duration, Instant, SystemTime};

use moka::future::Cache;

use super::Error;

/// A cache with one fill per key at a time, in which every value says how long it lives.
pub struct Expiring<K, V>(Cache<K, (V, Duration)>);

struct OwnLife;

impl<K, V> moka::Expiry<K, (V, Duration)> for OwnLife {
    fn expire_after_create(&self, _: &K, value: &(V, Duration), _: Instant) -> Option<Duration> {
        Some(value.1)
    }

    fn expire_after_update(
        &self,
        _: &K,
        value: &(V, Duration),
        _: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(value.1)
    }
}

impl<K, V> Expiring<K, V>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    pub fn new() -> Self {
        Self(
            Cache::builder()
                .max_capacity(4096)
                .expire_after(OwnLife)
                .build(),
        )
    }

    pub async fn get(
        &self,
        key: &K,
        fill: impl Future<Output = Result<(V, Duration), Error>>,
    ) -> Result<V, Error> {
        match self.0.try_get_with_by_ref(key, Box::pin(fill)).await {
            Ok((value, _)) => Ok(value),
            Err(error) => Err(Error::clone(&error)),
        }
    }

    pub async fn remove_if(&self, key: &K, stale: impl FnOnce(&V) -> bool) {
        use moka::ops::compute::Op;
        let decide = |entry: Option<moka::Entry<K, (V, Duration)>>| {
            let remove = entry.is_some_and(|entry| stale(&entry.value().0));
            std::future::ready(if remove { Op::Remove } else { Op::Nop })
        };
        self.0.entry_by_ref(key).and_compute_with(decide).await;
    }
}

/// How long to keep something that expires at `expiry`: until five minutes before, or for half
/// of a shorter life.
pub fn life_until(expiry: SystemTime) -> Duration {
    let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
    let left = left.min(Duration::from_secs(24 * 3600));
    left - (left / 2).min(Duration::from_secs(300))
}
