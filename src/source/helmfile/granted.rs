//! What the project's policy passes from the sidecar to helmfile.

use secrecy::ExposeSecret;

use super::variables;
use crate::aws::Aws;
use crate::config::{Env, glob_matches};
use crate::request::{Error, Target};
use crate::secrets::Redactor;

/// The listed variables, and AWS credentials.
pub async fn granted(
    target: &Target,
    own_env: &Env,
    aws: &Aws,
    redactor: &Redactor,
) -> Result<Vec<(String, String)>, Error> {
    let policy = &target.scope.policy;
    let listed = |name: &str| policy.env.iter().any(|glob| glob_matches(glob, name));
    let passed = own_env
        .iter()
        .filter(|(name, _)| listed(name) && !variables::is_ours(name));
    let mut granted: Vec<(String, String)> = passed
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    if let Some(fault) = policy.unbound_credentials() {
        target.scope.warnings.add("aws-credentials", fault);
    }
    if policy.aws_credentials {
        let credentials = aws.credential_variables(&target.scope).await?;
        granted.extend(
            credentials
                .iter()
                .map(|(name, value)| ((*name).into(), value.expose_secret().into())),
        );
        let settings = own_env.iter().filter(|(name, _)| {
            name.starts_with("AWS_ENDPOINT_URL")
                || ["AWS_REGION", "AWS_DEFAULT_REGION"].contains(name)
        });
        granted.extend(settings.map(|(name, value)| (name.into(), value.into())));
    }
    granted
        .iter()
        .filter(|(name, _)| variables::looks_secret(name))
        .for_each(|(_, value)| redactor.add(value));
    granted.push(("AWS_EC2_METADATA_DISABLED".into(), "true".into()));
    Ok(granted)
}
