//! AWS KMS entries.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::super::policy;
use super::{Failure, Keys, Question, Unwrapped};
use crate::aws::{KmsArn, KmsRequest};
use crate::config::Scope;
use crate::sops::KmsKey;

impl Keys {
    /// `None` if the project may not ask it.
    pub(super) async fn kms_question(&self, scope: &Scope, key: &KmsKey) -> Option<Question> {
        Some(Question::new(
            scope,
            &self.permitted(scope, key).await.ok()?,
        ))
    }

    pub(super) async fn unwrap_kms(
        &self,
        scope: &Scope,
        key: &KmsKey,
    ) -> Result<Unwrapped, Failure> {
        let request = self.permitted(scope, key).await?;
        let ask = Box::pin(async { Ok(self.aws.kms_decrypt(scope, &request).await?) });
        self.cache
            .get(scope, Question::new(scope, &request), ask)
            .await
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
