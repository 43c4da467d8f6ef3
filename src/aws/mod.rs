//! AWS identities, KMS, ECR, and the services that speak JSON.
//!
//! Nothing is loaded before the first call. After it, connections and credentials are reused.

mod credentials;
mod ecr;
mod error;
mod expiring;
mod http;
mod json;
mod kms;
mod settings;
mod sources;

pub use ecr::{EcrLogin, ecr_region};
pub use error::{CallFault, Error};
pub use json::JsonCall;
pub use kms::{KmsArn, KmsRequest};

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use secrecy::SecretString;

use crate::config::{Env, Scope};
use crate::net::{Pace, retry};
use crate::telemetry::{Phase, metrics};
use credentials::{Principal, Signer};
use expiring::Expiring;

/// The process's access to AWS. Clones share everything.
#[derive(Clone)]
pub struct Aws(Arc<Caches>);

struct Caches {
    env: Env,
    http: OnceLock<http::Pools>,
    identities: LazyLock<Expiring<Principal, Signer>>,
    ecr_logins: LazyLock<Expiring<Principal, EcrLogin>>,
    profiles: LazyLock<Expiring<(), Arc<settings::Profiles>>>,
    /// Profiles that files named and that do not exist here, once logged.
    absent_profiles: Mutex<BTreeSet<String>>,
    /// Whether instance metadata has ever given credentials.
    on_instance: AtomicBool,
}

/// A client of `$sdk`. It is cheap: the connections are in the shared HTTP client.
macro_rules! client {
    ($sdk:ident, $aws:expr, $service:literal, $region:expr, $signer:expr) => {{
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
        let signer: Option<&$crate::aws::credentials::Signer> = $signer;
        let credentials = signer.map(|signer| signer.credentials.clone());
        config.set_credentials_provider(
            credentials.map($sdk::config::SharedCredentialsProvider::new),
        );
        $sdk::Client::from_conf(config.build())
    }};
}
use client;

impl Aws {
    /// Does no I/O: clients and credentials are made on first use.
    pub fn new(env: &Env) -> Self {
        Self(Arc::new(Caches {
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
        let _step = (scope.progress).step(Phase::Decrypt, "getting AWS credentials");
        let principal = Principal::of(scope, &self.sts_region().await)?;
        let identity = Self::with_retries(scope, || self.identity(scope, &principal)).await?;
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
        Self::with_retries(scope, || async {
            let identity = self.identity(scope, &principal).await?;
            let sts = client!(aws_sdk_sts, self, "STS", principal.region, Some(&identity));
            let reply = sts.get_caller_identity().send().await;
            let reply = self.outcome("sts:GetCallerIdentity", &principal, &identity, reply);
            Ok(reply.await?.arn.unwrap_or_default())
        })
        .await
    }

    /// Makes `call` again while its faults are passing ones, and the request has time.
    async fn with_retries<T, F: Future<Output = Result<T, Error>> + Send>(
        scope: &Scope,
        call: impl Fn() -> F,
    ) -> Result<T, Error> {
        retry(scope, Pace::Patient, Error::is_passing, call).await
    }

    fn pools(&self) -> &http::Pools {
        self.0.http.get_or_init(|| http::Pools::new(&self.0.env))
    }

    fn http(&self) -> aws_sdk_sts::config::SharedHttpClient {
        self.pools().client()
    }

    /// Counts a call and explains its failure. Credentials that AWS refused are not used again.
    async fn outcome<T, E: error::ServiceError>(
        &self,
        action: &'static str,
        principal: &Principal,
        identity: &Signer,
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
