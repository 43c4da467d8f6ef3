//! Where the process's own credentials come from, in the order that sops tries them.
//!
//! The SDK's default chain puts profiles before IRSA, lets the environment beat a profile that a
//! file names, and does not say which source it used.

use std::sync::atomic::Ordering;
use std::time::Duration;

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, error::CredentialsError};
use aws_sdk_sts::error::SdkError;
use aws_sdk_sts::operation::assume_role::AssumeRoleError;
use aws_sdk_sts::operation::assume_role_with_web_identity::AssumeRoleWithWebIdentityError;

use super::credentials::Signer;
use super::{Aws, CallFault, Error, client, http};
use crate::config::parse_bool;
use crate::net::{causes, root_cause};
use crate::telemetry::metrics;

/// Off EC2 nothing answers at the instance metadata address, and nothing refuses either.
const INSTANCE_TIMEOUT: Duration = Duration::from_secs(2);

impl Aws {
    /// `region` is for any STS call on the way.
    pub(super) async fn own_identity(
        &self,
        profile: Option<&str>,
        region: &str,
    ) -> Result<Signer, Error> {
        let env = &self.0.env;
        let variable = |name| env.get(name).map(str::trim);
        if let Some(name) = profile
            && let Some(identity) = self.profile_identity(name, region).await?
        {
            return Ok(identity);
        }
        if let (Some(id), Some(secret)) = (
            variable("AWS_ACCESS_KEY_ID"),
            variable("AWS_SECRET_ACCESS_KEY"),
        ) {
            let token = variable("AWS_SESSION_TOKEN").map(str::to_owned);
            return Ok(Signer {
                name: "the key in AWS_ACCESS_KEY_ID".into(),
                credentials: Credentials::new(id, secret, token, None, "environment"),
            });
        }
        if let Some(token_file) = variable("AWS_WEB_IDENTITY_TOKEN_FILE") {
            return self.web_identity(token_file, region).await;
        }
        if let Some(identity) = self
            .profile_identity(self.default_profile(), region)
            .await?
        {
            return Ok(identity);
        }
        let container = [
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        ];
        if container.into_iter().any(|name| variable(name).is_some()) {
            let config = self.provider_config(region).await;
            let provider = EcsCredentialsProvider::builder().configure(&config).build();
            let identity = load("EKS Pod Identity".into(), provider, http::ATTEMPT, true).await?;
            return identity.ok_or(Error::NoCredentials);
        }
        if variable("AWS_EC2_METADATA_DISABLED").and_then(parse_bool) == Some(true) {
            return Err(Error::NoCredentials);
        }
        self.instance_identity(region).await
    }

    async fn provider_config(&self, region: &str) -> ProviderConfig {
        let endpoint = self.endpoint("STS").await;
        ProviderConfig::without_region()
            .with_region(Some(aws_config::Region::new(region.to_owned())))
            .with_behavior_version(Some(aws_config::BehaviorVersion::latest()))
            .with_http_client(self.http())
            .with_retry_config(RetryConfig::disabled())
            .with_timeout_config(http::timeouts())
            .with_use_fips(Some(endpoint.fips))
            .with_use_dual_stack(Some(endpoint.dual_stack))
    }

    /// `None` if the profile holds no credentials, or is the default one and absent.
    async fn profile_identity(&self, name: &str, region: &str) -> Result<Option<Signer>, Error> {
        let origin = format!("profile {name:?}");
        let profiles = self.profiles().await?;
        let cause = match profiles.parsed.get_profile(name) {
            None if name == "default" => return Ok(None),
            None => "it does not exist; correct AWS_PROFILE",
            Some(profile)
                if ["sso_session", "sso_start_url", "login_session"]
                    .into_iter()
                    .any(|property| profile.get(property).is_some()) =>
            {
                return self.cli_identity(origin, name).await;
            }
            Some(_) => {
                let provider = ProfileFileCredentialsProvider::builder()
                    .configure(&self.provider_config(region).await)
                    .profile_files(profiles.files.clone())
                    .profile_name(name)
                    .build();
                // A credential_process may be waiting for a person.
                return load(origin, provider, Duration::from_secs(60), false).await;
            }
        };
        Err(Error::provider(origin, cause, false))
    }

    /// A single sign-on profile. The AWS CLI made its session, and is asked for the credentials.
    async fn cli_identity(&self, origin: String, profile: &str) -> Result<Option<Signer>, Error> {
        let profile = shell_words::quote(profile);
        let command =
            format!("aws configure export-credentials --format process --profile {profile}");
        let provider = aws_config::credential_process::CredentialProcessProvider::new(command);
        let origin = format!("{origin} through the AWS CLI");
        load(origin, provider, Duration::from_secs(60), false).await
    }

    async fn web_identity(&self, token_file: &str, region: &str) -> Result<Signer, Error> {
        let env = &self.0.env;
        let fault = |cause: String| Error::provider("IRSA", cause, false);
        let role = env.get("AWS_ROLE_ARN").map(str::trim);
        let role = role.ok_or_else(|| fault("AWS_ROLE_ARN is not set".into()))?;
        // The kubelet replaces the token, so it is read every time.
        let token = std::fs::read_to_string(token_file)
            .map_err(|error| fault(format!("AWS_WEB_IDENTITY_TOKEN_FILE {token_file}: {error}")))?;
        let reply = client!(aws_sdk_sts, self, "STS", region, None)
            .assume_role_with_web_identity()
            .role_arn(role)
            .role_session_name(env.get("AWS_ROLE_SESSION_NAME").unwrap_or("tiphys"))
            .web_identity_token(token.trim())
            .send()
            .await;
        metrics::remote_call("sts", reply.is_ok());
        let name = format!("IRSA role {role}");
        let reply =
            reply.map_err(|error| Error::call("sts:AssumeRoleWithWebIdentity", &name, &error))?;
        Signer::from_sts(name, reply.credentials)
    }

    async fn instance_identity(&self, region: &str) -> Result<Signer, Error> {
        let config = self.provider_config(region).await;
        let provider = ImdsCredentialsProvider::builder()
            .configure(&config)
            .build();
        match load("the instance role".into(), provider, INSTANCE_TIMEOUT, true).await {
            Ok(Some(identity)) => {
                self.0.on_instance.store(true, Ordering::Relaxed);
                Ok(identity)
            }
            Err(error) if self.0.on_instance.load(Ordering::Relaxed) => Err(error),
            _ => Err(Error::NoCredentials),
        }
    }
}

/// Asks one of the SDK's providers. `remote`: it is a server, whose errors may pass.
async fn load(
    name: String,
    provider: impl ProvideCredentials,
    timeout: Duration,
    remote: bool,
) -> Result<Option<Signer>, Error> {
    let (cause, passing) = match tokio::time::timeout(timeout, provider.provide_credentials()).await
    {
        Ok(Ok(credentials)) => return Ok(Some(Signer { name, credentials })),
        Ok(Err(CredentialsError::CredentialsNotLoaded(_))) => return Ok(None),
        Ok(Err(error)) => match sts_fault(&error) {
            Some(fault) => (fault.to_string(), fault.is_passing()),
            None => {
                let lasting = matches!(
                    error,
                    CredentialsError::InvalidConfiguration(_) | CredentialsError::NonRecoverable(_)
                );
                (root_cause(&error).trim().to_owned(), remote && !lasting)
            }
        },
        Err(_) => ("no answer in time".into(), true),
    };
    Err(Error::provider(name, cause, passing))
}

/// The failure of an STS call that a profile asked for.
fn sts_fault(error: &CredentialsError) -> Option<CallFault> {
    causes(error).find_map(|cause| {
        let role = cause.downcast_ref::<SdkError<AssumeRoleError>>();
        let web = cause.downcast_ref::<SdkError<AssumeRoleWithWebIdentityError>>();
        role.map(CallFault::of).or_else(|| web.map(CallFault::of))
    })
}
