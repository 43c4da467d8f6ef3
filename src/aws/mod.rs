//! AWS identities, KMS and ECR.
//!
//! Nothing is loaded before the first call. After it, connections and credentials are reused.

mod credentials;
mod ecr;
mod error;
mod expiring;
mod http;
mod kms;
mod retry;
mod settings;
mod sources;

pub use ecr::{EcrLogin, ecr_region};
pub use error::{Error, Fault};
pub use kms::{KmsArn, KmsRequest};
pub use retry::Backoff;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use secrecy::SecretString;

use crate::config::{Env, Scope};
use crate::telemetry::metrics;
use credentials::{Identity, Principal};
use expiring::Expiring;

/// The process's access to AWS. Clones share everything.
#[derive(Clone)]
pub struct Aws(Arc<Shared>);

struct Shared {
    env: Env,
    http: OnceLock<aws_sdk_sts::config::SharedHttpClient>,
    identities: LazyLock<Expiring<Principal, Identity>>,
    ecr_logins: LazyLock<Expiring<Principal, EcrLogin>>,
    profiles: LazyLock<Expiring<(), Arc<settings::Profiles>>>,
    /// Profiles that files named and that do not exist here, once logged.
    absent_profiles: Mutex<BTreeSet<String>>,
    /// Whether instance metadata has ever given credentials.
    on_instance: AtomicBool,
}

/// A client of `$sdk`. It is cheap: the connections are in the shared HTTP client.
macro_rules! client {
    ($sdk:ident, $aws:expr, $service:literal, $region:expr, $credentials:expr) => {{
        let endpoint = $aws.endpoint($service).await;
        let mut config = $sdk::Config::builder()
            .behavior_version_latest()
            .region($sdk::config::Region::new($region.to_owned()))
            .http_client($aws.http())
            .identity_cache($sdk::config::IdentityCache::no_cache())
            .retry_config($sdk::config::retry::RetryConfig::disabled())
            .timeout_config($crate::aws::http::timeouts())
            .use_fips(endpoint.fips)
            .use_dual_stack(endpoint.dual_stack);
        config.set_endpoint_url(endpoint.url);
        config.set_credentials_provider($credentials.map(
            |credentials: &$sdk::config::Credentials| {
                $sdk::config::SharedCredentialsProvider::new(credentials.clone())
            },
        ));
        $sdk::Client::from_conf(config.build())
    }};
}
use client;

impl Aws {
    /// Does no I/O: clients and credentials are made on first use.
    pub fn new(env: &Env) -> Self {
        Self(Arc::new(Shared {
            env: env.clone(),
            http: OnceLock::new(),
            identities: LazyLock::new(Expiring::new),
            ecr_logins: LazyLock::new(Expiring::new),
            profiles: LazyLock::new(Expiring::new),
            absent_profiles: Mutex::default(),
            on_instance: AtomicBool::new(false),
        }))
    }

    /// The project's credentials as `AWS_*` variables, for `awsCredentials: true`.
    pub async fn credential_variables(
        &self,
        scope: &Scope,
    ) -> Result<Vec<(&'static str, SecretString)>, Error> {
        let principal = Principal::of(scope, &self.sts_region().await)?;
        let identity = Backoff::run(scope, || self.identity(scope, &principal)).await?;
        let credentials = &identity.credentials;
        let variables = [
            ("AWS_ACCESS_KEY_ID", Some(credentials.access_key_id())),
            (
                "AWS_SECRET_ACCESS_KEY",
                Some(credentials.secret_access_key()),
            ),
            ("AWS_SESSION_TOKEN", credentials.session_token()),
        ];
        let present = |(name, value): (_, Option<&str>)| Some((name, value?.into()));
        Ok(variables.into_iter().filter_map(present).collect())
    }

    /// The ARN that the project's calls are made as.
    pub async fn caller_identity(&self, scope: &Scope) -> Result<String, Error> {
        let principal = Principal::of(scope, &self.sts_region().await)?;
        Backoff::run(scope, || async {
            let identity = self.identity(scope, &principal).await?;
            let credentials = Some(&identity.credentials);
            let sts = client!(aws_sdk_sts, self, "STS", principal.region, credentials);
            let reply = sts.get_caller_identity().send().await;
            let reply = self.outcome("sts:GetCallerIdentity", &principal, &identity, reply);
            Ok(reply.await?.arn.unwrap_or_default())
        })
        .await
    }

    fn http(&self) -> aws_sdk_sts::config::SharedHttpClient {
        self.0
            .http
            .get_or_init(|| http::client(&self.0.env))
            .clone()
    }

    /// Counts a call and explains its failure. Credentials that AWS refused are not used again.
    async fn outcome<T, E: error::ServiceError>(
        &self,
        action: &'static str,
        principal: &Principal,
        identity: &Identity,
        reply: Result<T, aws_sdk_sts::error::SdkError<E>>,
    ) -> Result<T, Error> {
        metrics::remote_call(&action[..3], reply.is_ok());
        let error = match reply {
            Ok(reply) => return Ok(reply),
            Err(error) => Error::call(action, &identity.name, &error),
        };
        if error.refused_credentials() {
            self.forget(principal).await;
        }
        Err(error)
    }
}
