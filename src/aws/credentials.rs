//! Who a call is made as: the process's own identity, then the project's role, then the file's.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use futures::future::{BoxFuture, FutureExt};

use super::expiring::life_until;
use super::{Aws, Error, client};
use crate::config::{CacheUse, KeyPolicy, Scope};

/// Keys without an expiry are read again after this long, in case their file was rotated.
const STATIC_LIFE: Duration = Duration::from_secs(60);

/// How to arrive at an identity.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Principal {
    /// Where to start; `None` is the default chain.
    pub profile: Option<String>,
    /// Assumed one after another.
    pub roles: Vec<String>,
    /// The roles' session name, which shows the project in CloudTrail.
    session: String,
    /// Where STS is called.
    pub region: String,
}

/// Credentials, and what to call them in an error.
#[derive(Clone)]
pub struct Signer {
    pub name: String,
    pub credentials: Credentials,
}

impl Principal {
    pub fn of(scope: &Scope, region: &str) -> Result<Self, Error> {
        if matches!(scope.policy.keys, KeyPolicy::Unlisted) {
            return Err(Error::Unlisted(scope.project.clone()));
        }
        let allowed = |c: &char| c.is_ascii_alphanumeric() || "-._".contains(*c);
        let project = scope.project.chars().filter(allowed);
        Ok(Self {
            profile: None,
            roles: scope.policy.role().map(str::to_owned).into_iter().collect(),
            session: "tiphys@".chars().chain(project).take(64).collect(),
            region: region.to_owned(),
        })
    }

    /// The last role, and who assumes it.
    fn split(&self) -> Option<(Self, String)> {
        let mut before = self.clone();
        let role = before.roles.pop()?;
        Some((before, role))
    }

    /// The process's own credentials serve every project and region.
    fn cache_key(&self) -> Self {
        let mut key = self.clone();
        if key.roles.is_empty() {
            key.session.clear();
            key.region.clear();
        }
        key
    }
}

impl Signer {
    pub fn from_sts(
        name: String,
        reply: Option<aws_sdk_sts::types::Credentials>,
    ) -> Result<Self, Error> {
        let Some(reply) = reply else {
            return Err(Error::provider(name, "STS sent no credentials", true));
        };
        let expiry = reply.expiration.try_into();
        let credentials = Credentials::new(
            reply.access_key_id,
            reply.secret_access_key,
            Some(reply.session_token),
            Some(expiry.unwrap_or(SystemTime::UNIX_EPOCH)),
            "sts",
        );
        Ok(Self { name, credentials })
    }
}

impl Aws {
    /// One attempt, unless the credentials are at hand.
    pub(super) fn identity<'a>(
        &'a self,
        scope: &'a Scope,
        principal: &'a Principal,
    ) -> BoxFuture<'a, Result<Signer, Error>> {
        let fetch = async move {
            match principal.split() {
                Some((before, role)) => self.assume(scope, &before, &role).await,
                None => {
                    self.own_identity(principal.profile.as_deref(), &principal.region)
                        .await
                }
            }
        };
        if scope.cache == CacheUse::Bypass {
            return Box::pin(fetch);
        }
        Box::pin(async move {
            let fill = async {
                let identity = fetch.await?;
                let life = identity
                    .credentials
                    .expiry()
                    .map_or(STATIC_LIFE, life_until);
                Ok((identity, life))
            };
            self.0.identities.get(&principal.cache_key(), fill).await
        })
    }

    async fn assume(
        &self,
        scope: &Scope,
        principal: &Principal,
        role: &str,
    ) -> Result<Signer, Error> {
        let mut identity = self.identity(scope, principal).await?;
        let sts = client!(aws_sdk_sts, self, "STS", principal.region, Some(&identity));
        let call = sts.assume_role().role_arn(role);
        let reply = call.role_session_name(&principal.session).send().await;
        identity.name = format!("{}, for role {role}", identity.name);
        let reply = self
            .outcome("sts:AssumeRole", principal, &identity, reply)
            .await?;
        Signer::from_sts(format!("role {role}"), reply.credentials)
    }

    pub(super) async fn forget(&self, principal: &Principal) {
        self.0
            .identities
            .remove_if(&principal.cache_key(), |_| true)
            .await;
    }

    /// Makes `call`, and once more with new credentials if AWS refused the ones at hand.
    pub(super) async fn with_renewal<T, F: Future<Output = Result<T, Error>> + Send>(
        call: impl Fn() -> F,
    ) -> Result<T, Error> {
        match call().boxed().await {
            Err(error) if error.refused_credentials() => call().boxed().await,
            result => result,
        }
    }
}
