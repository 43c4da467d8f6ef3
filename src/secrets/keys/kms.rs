//! AWS KMS entries, and the cache of what KMS answered.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use moka::future::Cache;
use sha2::{Digest, Sha256};

use super::super::policy;
use super::{Failure, Keys, Unwrapped};
use crate::aws::{self, KmsArn, KmsRequest};
use crate::config::{CacheUse, Scope};
use crate::sops::KmsKey;
use crate::telemetry::metrics;

const LIFE: Duration = Duration::from_secs(3600);
const CAPACITY: u64 = 20_000;

/// Data keys that KMS unwrapped, by a digest of everything that its answer depends on.
pub struct DataKeyCache(Cache<[u8; 32], Arc<Unwrapped>>);

impl DataKeyCache {
    pub fn new() -> Self {
        Self(
            Cache::builder()
                .max_capacity(CAPACITY)
                .time_to_live(LIFE)
                .build(),
        )
    }
}

impl Keys {
    /// Says whether the key's answer is cached. A refresh first drops it, so that a key that was
    /// disabled stays refused afterwards.
    pub(super) async fn prepare_kms(&self, scope: &Scope, key: &KmsKey) -> bool {
        let Ok(request) = self.permitted(scope, key).await else {
            return false;
        };
        let id = cache_key(scope, &request);
        if scope.cache == CacheUse::Refresh {
            self.cache.0.invalidate(&id).await;
        }
        scope.cache == CacheUse::Normal && self.cache.0.contains_key(&id)
    }

    pub(super) async fn unwrap_kms(
        &self,
        scope: &Scope,
        key: &KmsKey,
    ) -> Result<Unwrapped, Failure> {
        let request = self.permitted(scope, key).await?;
        let call = Box::pin(self.aws.kms_decrypt(scope, &request));
        if scope.cache == CacheUse::Bypass {
            return Ok(call.await?);
        }
        let slot = self.cache.0.entry(cache_key(scope, &request));
        let entry = slot
            .or_try_insert_with(async { call.await.map(Arc::new) })
            .await;
        metrics::cache_lookup(
            "data_key",
            entry.as_ref().is_ok_and(|entry| !entry.is_fresh()),
        );
        let entry = entry.map_err(|error| aws::Error::clone(&error))?;
        Ok(Unwrapped::clone(entry.value()))
    }

    /// The only way to a request, and so to the cache.
    async fn permitted<'a>(
        &self,
        scope: &Scope,
        key: &'a KmsKey,
    ) -> Result<KmsRequest<'a>, Failure> {
        let arn = KmsArn::parse(&key.arn)?;
        policy::kms_key(scope, &key.arn)?;
        if let Some(role) = &key.role {
            policy::role(scope, role)?;
        }
        let profile = match &key.profile {
            Some(name) => self.aws.existing_profile(name).await?,
            None => None,
        };
        if let Some(profile) = profile {
            policy::profile(scope, profile)?;
        }
        let blob = BASE64_STANDARD.decode(key.enc.split_whitespace().collect::<String>());
        let damaged =
            || Failure::Other("its `enc` is not base64; restore the file from git".into());
        Ok(KmsRequest {
            arn,
            role: key.role.as_deref(),
            profile,
            context: &key.context,
            blob: blob
                .ok()
                .filter(|blob| !blob.is_empty())
                .ok_or_else(damaged)?,
        })
    }
}

fn cache_key(scope: &Scope, request: &KmsRequest<'_>) -> [u8; 32] {
    let KmsRequest {
        arn,
        role,
        profile,
        context,
        blob,
    } = request;
    let parts = (
        &scope.project,
        scope.policy.role(),
        arn,
        role,
        profile,
        context,
        blob,
    );
    Sha256::digest(format!("{parts:?}")).into()
}
