//! Recovers a file's data key: which of its keys are tried, in what order and how often.

mod age;
mod cache;
mod hand_over;
mod inventory;
mod key_file;
mod kms;
mod locked;
mod pgp;

pub use self::age::Throwaway;
pub use locked::Locked;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use zeroize::Zeroizing;

use crate::aws::Aws;
use crate::config::{Env, Scope};
use crate::net::{Backoff, Pace};
use crate::process::{Command, Output, Spawner};
use crate::sops::{self, DataKey, Metadata, WrappedKey};
use cache::{DataKeyCache, Question};
use locked::Failure;

/// A data key, or one group's share of it.
type Unwrapped = Zeroizing<Vec<u8>>;

/// Everything that can unwrap a data key.
pub struct Keys {
    env: Env,
    aws: Aws,
    spawner: Spawner,
    cache: LazyLock<DataKeyCache>,
}

/// A file's data key.
pub struct Unlocked {
    pub data_key: DataKey,
    /// The keys that gave it.
    pub opened_by: String,
}

/// One of a file's keys, and what has become of it.
struct Candidate<'a> {
    group: usize,
    key: &'a WrappedKey,
    failure: Option<Failure>,
}

impl Keys {
    pub fn new(env: &Env, aws: Aws, spawner: Spawner) -> Self {
        Self {
            env: env.clone(),
            aws,
            spawner,
            cache: LazyLock::new(DataKeyCache::new),
        }
    }

    /// Tries every key once before it waits for any, so that a region that is down costs one
    /// attempt. Passing faults are then retried for as long as the deadline allows.
    pub async fn unlock(
        &self,
        scope: &Scope,
        metadata: &Metadata,
    ) -> Result<Arc<Unlocked>, Locked> {
        let mut candidates = self.candidates(scope, metadata).await;
        let mut shares: Vec<(usize, &WrappedKey, Unwrapped)> = Vec::new();
        let mut backoff = Backoff::new(scope, Pace::Patient);
        loop {
            for candidate in &mut candidates {
                let open = shares.iter().any(|(group, ..)| *group == candidate.group);
                if open
                    || candidate
                        .failure
                        .as_ref()
                        .is_some_and(|failure| !failure.is_passing())
                {
                    continue;
                }
                let size = if metadata.groups.len() > 1 { 33 } else { 32 };
                match self.unwrap(scope, candidate.key).await {
                    Ok(share) if share.len() == size => {
                        shares.push((candidate.group, candidate.key, share))
                    }
                    Ok(_) => {
                        candidate.failure = Some(Failure::Other(sops::Error::DataKey.to_string()))
                    }
                    Err(failure) => candidate.failure = Some(failure),
                }
                if shares.len() == metadata.threshold {
                    return join(&shares).map(Arc::new).map_err(Locked::damaged);
                }
            }
            candidates
                .retain(|candidate| shares.iter().all(|(group, ..)| *group != candidate.group));
            let hope = candidates
                .iter()
                .filter_map(|c| c.failure.as_ref())
                .any(Failure::is_passing);
            if !hope || !backoff.wait().await {
                let failures = candidates
                    .into_iter()
                    .filter_map(|c| Some((c.group, c.key, c.failure?)));
                return Err(Locked::new(metadata, shares.len(), failures));
            }
        }
    }

    /// In sops's order: local keys first. Among remote keys, one whose answer is cached comes first.
    async fn candidates<'a>(&self, scope: &Scope, metadata: &'a Metadata) -> Vec<Candidate<'a>> {
        let order = self.env.get("SOPS_DECRYPTION_ORDER").unwrap_or("age,pgp");
        let mut ranked = Vec::new();
        for (group, keys) in metadata.groups.iter().enumerate() {
            for key in keys {
                let place = order
                    .split(',')
                    .position(|kind| kind.trim().eq_ignore_ascii_case(key.kind()));
                let question = match key {
                    WrappedKey::Kms(key) => self.kms_question(scope, key).await,
                    WrappedKey::Service(key) => hand_over::question(scope, key).ok(),
                    WrappedKey::Age { .. } | WrappedKey::Pgp { .. } => None,
                };
                let cached = match question {
                    Some(question) => self.cache.prepare(scope, &question).await,
                    None => false,
                };
                let rank = (
                    place.unwrap_or(usize::MAX),
                    !cached,
                    matches!(key, WrappedKey::Service(_)),
                );
                ranked.push((
                    rank,
                    Candidate {
                        group,
                        key,
                        failure: None,
                    },
                ));
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, candidate)| candidate).collect()
    }

    async fn unwrap(&self, scope: &Scope, key: &WrappedKey) -> Result<Unwrapped, Failure> {
        match key {
            WrappedKey::Age { recipient, enc } => self.unwrap_age(scope, recipient, enc).await,
            WrappedKey::Pgp { enc, .. } => self.unwrap_pgp(scope, enc).await,
            WrappedKey::Kms(key) => self.unwrap_kms(scope, key).await,
            WrappedKey::Service(key) => self.hand_over(scope, key).await,
        }
    }

    /// Runs one of the operator's programs, without a sandbox.
    async fn run(
        &self,
        program: PathBuf,
        args: &[impl AsRef<OsStr>],
        env: Env,
        cwd: PathBuf,
    ) -> Result<Output, String> {
        let command = Command {
            program,
            args: args.iter().map(|arg| arg.as_ref().to_owned()).collect(),
            env,
            cwd,
            max_output: Some(1 << 20),
            ..Command::default()
        };
        let output = self.spawner.run(command).await;
        output.map_err(|error| error.to_string())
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
    })
}
