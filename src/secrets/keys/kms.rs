//! AWS KMS entries.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::super::policy;
use super::provider::{Attempt, KeyError, Means, Provider, Unwrapped};
use crate::aws::{Aws, KmsArn, KmsRequest};
use crate::config::Scope;
use crate::digest::Fields;
use crate::sops::KmsKey;

impl Provider for &KmsKey {
    fn open<'a>(&'a self, means: &'a Means, scope: &'a Scope) -> Attempt<'a, Unwrapped> {
        Box::pin(async move {
            let request = permitted(&means.aws, scope, self).await?;
            Ok(means.aws.kms_decrypt(scope, &request).await?)
        })
    }

    fn question<'a>(&'a self, means: &'a Means, scope: &'a Scope) -> Attempt<'a, Option<Fields>> {
        Box::pin(async move {
            let request = permitted(&means.aws, scope, self).await?;
            let key = Fields::default().with("kms").with(&self.arn);
            let caller = key.with_all(request.role).with_all(request.profile);
            Ok(Some(caller.with_pairs(request.context).with(request.blob)))
        })
    }
}

/// The only way to a request, and so to the cache.
async fn permitted<'a>(
    aws: &Aws,
    scope: &Scope,
    key: &'a KmsKey,
) -> Result<KmsRequest<'a>, KeyError> {
    let arn = KmsArn::parse(&key.arn)?;
    policy::kms_key(scope, &key.arn)?;
    if let Some(role) = &key.role {
        policy::role(scope, role)?;
    }
    let profile = match &key.profile {
        Some(name) => aws.existing_profile(name).await?,
        None => None,
    };
    if let Some(profile) = profile {
        policy::profile(scope, profile)?;
    }
    let blob = BASE64_STANDARD.decode(key.enc.split_whitespace().collect::<String>());
    let blob = blob.ok().filter(|blob| !blob.is_empty());
    let damaged = || KeyError::Broken("its `enc` is not base64; restore the file from git".into());
    Ok(KmsRequest {
        arn,
        role: key.role.as_deref(),
        profile,
        context: &key.context,
        blob: blob.ok_or_else(damaged)?,
    })
}
