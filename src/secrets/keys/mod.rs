//! Recovers a file's data key: which of its keys are tried, in what order and how often.

mod age;
mod cache;
mod hand_over;
mod inventory;
mod key_file;
mod kms;
mod locked;
mod pgp;
mod provider;

pub use inventory::UnusableKeys;
pub use locked::Locked;
pub use provider::Means;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, Mutex};

use crate::config::Scope;
use crate::net::{Backoff, Pace};
use crate::sops::{self, DataKey, Metadata, WrappedKey};
use cache::DataKeyCache;
use provider::{KeyError, Provider, Unwrapped};

/// Everything that can unwrap a data key.
pub struct Keys {
    pub means: Means,
    cache: LazyLock<DataKeyCache>,
    /// By project, the AWS profiles that its files have named.
    pub profiles: Mutex<HashMap<String, BTreeSet<String>>>,
}

/// A file's data key.
pub struct Unlocked {
    pub data_key: DataKey,
    /// The keys that gave it.
    pub opened_by: String,
    /// What each opened group gave, by its number.
    pub shares: Vec<(usize, Unwrapped)>,
}

fn provider(key: &WrappedKey) -> Box<dyn Provider + '_> {
    match key {
        WrappedKey::Age { recipient, enc } => Box::new(age::Stanza { recipient, enc }),
        WrappedKey::Pgp { enc, .. } => Box::new(pgp::Armored(enc)),
        WrappedKey::Kms(key) => Box::new(key),
        WrappedKey::Service(key) => Box::new(key),
    }
}

impl Keys {
    pub fn new(means: Means) -> Self {
        let cache: LazyLock<_> = LazyLock::new(DataKeyCache::new);
        Self {
            means,
            cache,
            profiles: Mutex::default(),
        }
    }

    pub fn inventory(&self, scope: &Scope) -> Vec<Result<String, UnusableKeys>> {
        inventory::list(&self.means.env, scope)
    }

    /// The key of the age file in an entry, if the project holds its identity and it contains `share`.
    pub async fn age_file_key(
        &self,
        scope: &Scope,
        recipient: &str,
        enc: &str,
        share: &[u8],
    ) -> Option<Unwrapped> {
        let stanza = age::Stanza { recipient, enc };
        let both = stanza
            .search(&self.means, scope, age::file_key_and_contents)
            .await
            .ok()?;
        Some(Unwrapped::new(
            both.strip_suffix(share)
                .filter(|key| key.len() == 16)?
                .to_vec(),
        ))
    }

    /// One attempt at one wrapped key: the project's policy, then the cache, then its provider.
    pub async fn open(&self, scope: &Scope, key: &WrappedKey) -> Result<Unwrapped, KeyError> {
        let provider = provider(key);
        provider.warn(&self.means, scope);
        let ask = provider.open(&self.means, scope);
        match provider.question(&self.means, scope).await? {
            Some(question) => self.cache.get(scope, question, ask).await,
            None => ask.await,
        }
    }

    /// Tries every key once before it waits for any, so that a region that is down costs one
    /// attempt. Passing faults are then retried for as long as the deadline allows.
    pub async fn unlock(
        &self,
        scope: &Scope,
        metadata: &Metadata,
    ) -> Result<Arc<Unlocked>, Locked> {
        let size = if metadata.groups.len() > 1 { 33 } else { 32 };
        let mut untried = self.in_order(scope, metadata).await;
        let mut shares: Vec<(usize, &WrappedKey, Unwrapped)> = Vec::new();
        let mut failures: Vec<(usize, &WrappedKey, KeyError)> = Vec::new();
        let mut backoff = Backoff::new(scope, Pace::Patient);
        loop {
            for (group, key) in untried {
                if shares.iter().any(|(open, ..)| *open == group) {
                    continue;
                }
                match self.open(scope, key).await {
                    Ok(share) if share.len() == size => {
                        shares.push((group, key, share));
                        failures.retain(|(other, ..)| *other != group);
                    }
                    wrong => {
                        let misfit = || KeyError::Broken(sops::Error::DataKey.to_string());
                        failures.push((group, key, wrong.err().unwrap_or_else(misfit)));
                    }
                }
                if shares.len() == metadata.threshold {
                    return join(&shares).map(Arc::new).map_err(Locked::damaged);
                }
            }
            if !failures.iter().any(|it| it.2.is_passing()) || !backoff.wait().await {
                return Err(Locked::new(metadata, shares.len(), failures));
            }
            let passing = failures.extract_if(.., |it| it.2.is_passing());
            untried = passing.map(|(group, key, _)| (group, key)).collect();
        }
    }

    /// The data key, if age and PGP keys are enough for it.
    pub async fn unlock_locally(&self, scope: &Scope, metadata: &Metadata) -> Option<Unlocked> {
        let mut shares = Vec::new();
        for (group, keys) in metadata.groups.iter().enumerate() {
            for key in keys {
                if matches!(key, WrappedKey::Age { .. } | WrappedKey::Pgp { .. })
                    && let Ok(share) = self.open(scope, key).await
                {
                    shares.push((group, key, share));
                    break;
                }
            }
        }
        join(shares.get(..metadata.threshold)?).ok()
    }

    /// Each key with its group, in sops's order: local keys first. Among remote keys, one whose
    /// answer is cached comes first.
    async fn in_order<'a>(
        &self,
        scope: &Scope,
        file: &'a Metadata,
    ) -> Vec<(usize, &'a WrappedKey)> {
        let order = self.means.env.get("SOPS_DECRYPTION_ORDER");
        let mut ranked = Vec::new();
        for (group, keys) in file.groups.iter().enumerate() {
            for key in keys {
                let mut kinds = order.unwrap_or("age,pgp").split(',');
                let place = kinds.position(|kind| kind.trim().eq_ignore_ascii_case(key.kind()));
                let cached = match provider(key).question(&self.means, scope).await {
                    Ok(Some(question)) => self.cache.prepare(scope, question).await,
                    _ => false,
                };
                let by_sops = matches!(key, WrappedKey::Service(_));
                let rank = (place.unwrap_or(usize::MAX), !cached, by_sops);
                ranked.push((rank, (group, key)));
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, key)| key).collect()
    }
}

fn join(shares: &[(usize, &WrappedKey, Unwrapped)]) -> Result<Unlocked, sops::Error> {
    let parts: Vec<_> = shares.iter().map(|(.., share)| share.as_slice()).collect();
    let names: Vec<_> = shares
        .iter()
        .map(|(_, key, _)| locked::label(key))
        .collect();
    Ok(Unlocked {
        data_key: match parts[..] {
            [whole] => DataKey::new(whole)?,
            _ => sops::combine(&parts)?,
        },
        opened_by: names.join(" + "),
        shares: shares
            .iter()
            .map(|(group, _, share)| (*group, share.clone()))
            .collect(),
    })
}
