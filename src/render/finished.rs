//! Keeps each release's finished objects, so that the same text is not parsed and checked again.

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use moka::policy::EvictionPolicy;
use zeroize::Zeroize;

use crate::config::{CacheUse, Limits};
use crate::digest::{Digest, Fields};
use crate::manifest::{self, Finished, Object, Options};
use crate::source::Outputs;
use crate::task::blocking;

/// As long as the text that they come from.
const LIFE: Duration = Duration::from_secs(24 * 3600);

/// Shorter texts cost less to parse than to keep.
const SHORTEST: usize = 2 << 10;

/// Wipes its objects, which hold secrets.
struct Kept(Finished);

impl Drop for Kept {
    fn drop(&mut self) {
        for object in self.0.objects.drain(..) {
            object.into_text().zeroize();
        }
    }
}

/// By the text, where it came from, and the options.
pub struct FinishedObjects(Cache<Digest, Arc<Kept>>);

impl FinishedObjects {
    pub fn new(limits: &Limits) -> Self {
        let weight = |_: &Digest, kept: &Arc<Kept>| {
            let sizes = kept.0.objects.iter().map(|it| it.text().len() + 512);
            u32::try_from(sizes.sum::<usize>() + 512).unwrap_or(u32::MAX)
        };
        let cache = Cache::builder()
            .max_capacity(limits.release_cache_size / 2)
            .weigher(weight)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_live(LIFE);
        Self(cache.build())
    }

    /// As [`manifest::finish`].
    pub async fn finish(
        &self,
        outputs: Outputs,
        mut options: Options,
        cache: CacheUse,
    ) -> Result<Vec<Object>, manifest::Error> {
        options.lookalikes.sort();
        let common = Fields::default().with_value(&options);
        let (keys, outputs) = blocking(move || {
            let keys = outputs.iter().map(|(origin, text)| {
                let key = || common.clone().with_value(origin).with(text.as_str());
                (cache != CacheUse::Bypass && text.len() >= SHORTEST).then(|| key().finish())
            });
            (keys.collect::<Vec<_>>(), outputs)
        })
        .await;
        let mut kept = Vec::new();
        for key in &keys {
            kept.push(match key {
                Some(key) if cache == CacheUse::Normal => self.0.get(key).await,
                _ => None,
            });
        }
        let (objects, new) = blocking(move || {
            let texts = outputs
                .iter()
                .map(|(origin, text)| (origin.clone(), text.as_str()));
            let known: Vec<_> = kept.iter().map(|it| it.as_ref().map(|it| &it.0)).collect();
            let fresh = manifest::finish_rest(&texts.collect::<Vec<_>>(), &options, &known)?;
            let (mut objects, mut new) = (Vec::new(), Vec::new());
            for ((fresh, known), key) in fresh.into_iter().zip(known).zip(keys) {
                match (fresh, key) {
                    (Some(fresh), None) => objects.extend(fresh.objects),
                    (Some(fresh), Some(key)) => {
                        objects.extend_from_slice(&fresh.objects);
                        new.push((key, Arc::new(Kept(fresh))));
                    }
                    (None, _) => objects.extend(known.iter().flat_map(|it| &it.objects).cloned()),
                }
            }
            Ok::<_, manifest::Error>((objects, new))
        })
        .await?;
        if !new.is_empty() {
            for (key, kept) in new {
                self.0.insert(key, kept).await;
            }
            // The cache evicts lazily, and its cap is a promise about memory.
            self.0.run_pending_tasks().await;
        }
        Ok(objects)
    }
}
