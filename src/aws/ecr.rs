//! ECR's host names and twelve-hour passwords.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

use super::credentials::Principal;
use super::expiring::life_until;
use super::settings::is_region;
use super::{Aws, Error, client};
use crate::config::{CacheUse, Scope};

/// What follows the region in `ACCOUNT.dkr.ecr.REGION.…`, by partition.
const DOMAINS: [&str; 7] = [
    "amazonaws.com",
    "amazonaws.com.cn",
    "amazonaws.eu",
    "c2s.ic.gov",
    "sc2s.sgov.gov",
    "cloud.adc-e.uk",
    "csp.hci.ic.gov",
];
/// The same in the dual-stack names, `ACCOUNT.dkr-ecr.REGION.…`.
const DUAL_STACK_DOMAINS: [&str; 2] = ["on.aws", "on.amazonwebservices.com.cn"];

/// What ECR hands out.
#[derive(Clone)]
pub struct EcrLogin {
    /// The password for user `AWS`. It serves every registry of the region that the identity may use.
    pub token: SecretString,
    /// The host of the identity's own registry.
    pub registry: Option<String>,
}

/// The region of an ECR registry's host name. Only AWS's own domains count, since a token is sent there.
pub fn ecr_region(host: &str) -> Option<String> {
    let host = host.to_ascii_lowercase();
    let host = host
        .strip_suffix(":443")
        .unwrap_or(&host)
        .trim_end_matches('.');
    let (account, rest) = host.split_once('.')?;
    let forms = [
        ("dkr.ecr.", &DOMAINS[..]),
        ("dkr.ecr-fips.", &DOMAINS),
        ("dkr-ecr.", &DUAL_STACK_DOMAINS),
        ("dkr-ecr-fips.", &DUAL_STACK_DOMAINS),
    ];
    let region = forms.into_iter().find_map(|(service, domains)| {
        let (region, domain) = rest.strip_prefix(service)?.split_once('.')?;
        domains.contains(&domain).then_some(region)
    })?;
    let is_account = account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
    // S3's names share the domain: bucket `ACCOUNT.dkr.ecr` at `s3-REGION` is anybody's to make.
    (is_account && is_region(region) && !region.starts_with("s3-")).then(|| region.to_owned())
}

impl Aws {
    /// The password for user `AWS`, minted with the project's identity and kept until shortly before it expires.
    /// `region: None` is the usual AWS settings. `rejected` is a token that a registry has just refused.
    pub async fn ecr_token(
        &self,
        scope: &Scope,
        region: Option<&str>,
        rejected: Option<&SecretString>,
    ) -> Result<SecretString, Error> {
        Ok(self.ecr_login(scope, region, rejected).await?.token)
    }

    /// [`Aws::ecr_token`], with the registry that ECR names.
    pub async fn ecr_login(
        &self,
        scope: &Scope,
        region: Option<&str>,
        rejected: Option<&SecretString>,
    ) -> Result<EcrLogin, Error> {
        let region = match region {
            Some(region) => region.to_owned(),
            None => self.region().await.ok_or(Error::NoRegion)?,
        };
        let region = region.trim().to_ascii_lowercase();
        if !is_region(&region) {
            return Err(Error::Invalid(format!(
                "{region:?} is not an AWS region such as eu-west-1"
            )));
        }
        let principal = Principal::of(scope, &region)?;
        let logins = &self.0.ecr_logins;
        if let Some(rejected) = rejected {
            let same = |kept: &EcrLogin| kept.token.expose_secret() == rejected.expose_secret();
            logins.remove_if(&principal, same).await;
        }
        Self::with_retries(scope, || async {
            let mint = Self::with_renewal(|| self.mint(scope, &principal));
            match scope.cache {
                CacheUse::Bypass => Ok(mint.await?.0),
                CacheUse::Normal | CacheUse::Refresh => logins.get(&principal, mint).await,
            }
        })
        .await
    }

    async fn mint(
        &self,
        scope: &Scope,
        principal: &Principal,
    ) -> Result<(EcrLogin, Duration), Error> {
        let identity = self.identity(scope, principal).await?;
        let ecr = client!(aws_sdk_ecr, self, "ECR", principal.region, Some(&identity));
        let reply = ecr.get_authorization_token().send().await;
        let reply = self
            .outcome("ecr:GetAuthorizationToken", principal, &identity, reply)
            .await?;
        let login = reply.authorization_data().first().and_then(|data| {
            let pair = Zeroizing::new(BASE64_STANDARD.decode(data.authorization_token()?).ok()?);
            let token = std::str::from_utf8(&pair).ok()?.strip_prefix("AWS:")?;
            let expiry = data
                .expires_at
                .and_then(|time| SystemTime::try_from(time).ok());
            let login = EcrLogin {
                token: token.into(),
                registry: data
                    .proxy_endpoint()
                    .map(|url| url.trim_start_matches("https://").to_owned()),
            };
            let usable = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
            usable.then(|| (login, expiry.map(life_until).unwrap_or_default()))
        });
        login.ok_or_else(|| {
            Error::Invalid("ECR's answer holds no token; check AWS_ENDPOINT_URL".into())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::ecr_region;

    #[test]
    fn knows_every_kind_of_ecr_host_and_no_other() {
        for (host, region) in [
            ("dkr.ecr.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("DKR.ECR.eu-west-1.amazonaws.com:443", Some("eu-west-1")),
            ("dkr.ecr.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            (
                "dkr.ecr-fips.us-gov-west-1.amazonaws.com",
                Some("us-gov-west-1"),
            ),
            ("dkr-ecr.eu-west-1.on.aws", Some("eu-west-1")),
            ("dkr-ecr-fips.us-east-1.on.aws", Some("us-east-1")),
            (
                "dkr-ecr.cn-north-1.on.amazonwebservices.com.cn",
                Some("cn-north-1"),
            ),
            ("dkr.ecr.eu-west-1.amazonaws.com.example.com", None),
            ("dkr.ecr.s3-eu-west-1.amazonaws.com", None),
            ("dkr.ecr.s3.amazonaws.com", None),
            ("dkr.ecr.eu-west-1.on.aws", None),
        ] {
            assert_eq!(
                ecr_region(&format!("111122223333.{host}")).as_deref(),
                region,
                "{host}"
            );
        }
        assert_eq!(ecr_region("public.ecr.aws"), None);
        assert_eq!(ecr_region("x.dkr.ecr.eu-west-1.amazonaws.com"), None);
    }
}
