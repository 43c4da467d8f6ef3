//! The usual AWS settings: variables first, then `~/.aws`.
#![allow(
    deprecated,
    reason = "the SDK's builders take no other name for the profile files"
)]

use std::io;
use std::sync::Arc;
use std::time::Duration;

use aws_config::profile::ProfileSet;
use aws_config::profile::profile_file::{ProfileFileKind, ProfileFiles};

use super::{Aws, Error};
use crate::config::parse_bool;
use crate::net::root_cause;
use crate::task::lock;

/// A mounted `~/.aws` can change; it is read again after this long.
const REREAD: Duration = Duration::from_secs(5);

/// The shared configuration and credentials files.
pub struct Profiles {
    pub files: ProfileFiles,
    pub parsed: ProfileSet,
}

/// Where a service's calls go.
pub struct Endpoint {
    pub url: Option<String>,
    pub fips: bool,
    pub dual_stack: bool,
}

impl Aws {
    /// `name` if that profile exists here. Any other is somebody's laptop, and is logged once.
    pub async fn existing_profile<'a>(&self, name: &'a str) -> Result<Option<&'a str>, Error> {
        if self.profiles().await?.parsed.get_profile(name).is_some() {
            return Ok(Some(name));
        }
        let mut logged = lock(&self.0.absent_profiles);
        let name: String = name.chars().take(128).collect();
        if logged.len() < 1000 && logged.insert(name.clone()) {
            tracing::warn!(
                profile = name,
                "a SOPS file names an AWS profile that does not exist here; using the default identity"
            );
        }
        Ok(None)
    }

    pub(super) async fn profiles(&self) -> Result<Arc<Profiles>, Error> {
        let fill = async { Ok((Arc::new(self.read_profiles().await?), REREAD)) };
        self.0.profiles.get(&(), fill).await
    }

    async fn read_profiles(&self) -> Result<Profiles, Error> {
        let env = &self.0.env;
        let fault = |cause: String| Error::provider("the AWS profile files", cause, false);
        let mut files = ProfileFiles::builder();
        for (kind, variable, below_home) in [
            (ProfileFileKind::Config, "AWS_CONFIG_FILE", ".aws/config"),
            (
                ProfileFileKind::Credentials,
                "AWS_SHARED_CREDENTIALS_FILE",
                ".aws/credentials",
            ),
        ] {
            let path = env
                .path(variable)
                .or_else(|| Some(env.path("HOME")?.join(below_home)));
            let bytes = match path.as_ref().map(|path| (path, std::fs::read(path))) {
                Some((_, Ok(bytes))) => bytes,
                // A HOME that cannot be entered is common in containers, and holds no profiles.
                Some((path, Err(error)))
                    if error.kind() != io::ErrorKind::NotFound && path.exists() =>
                {
                    return Err(fault(format!("{}: {error}", path.display())));
                }
                _ => Vec::new(),
            };
            files = files.with_contents(kind, crate::text::decode(&bytes));
        }
        let files = files.build();
        let (system, variables) = Default::default();
        let parsed = aws_config::profile::load(&system, &variables, &files, None).await;
        let parsed = parsed.map_err(|error| fault(root_cause(&error).replace("\n ", "")))?;
        Ok(Profiles { files, parsed })
    }

    pub(super) fn default_profile(&self) -> &str {
        self.0.env.get("AWS_PROFILE").map_or("default", str::trim)
    }

    /// The first of `variables` that is set, else the default profile's `property`.
    async fn setting(&self, variables: &[&str], property: &str) -> Option<String> {
        if let Some(value) = variables.iter().find_map(|name| self.0.env.get(name)) {
            return Some(value.trim().to_owned());
        }
        let profiles = self.profiles().await.ok()?;
        let profile = profiles.parsed.get_profile(self.default_profile())?;
        profile.get(property).map(str::to_owned)
    }

    async fn flag(&self, variable: &str, property: &str) -> bool {
        let text = self.setting(&[variable], property).await;
        text.is_some_and(|text| parse_bool(&text) == Some(true))
    }

    /// The region of the usual settings.
    pub async fn region(&self) -> Option<String> {
        self.setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region")
            .await
    }

    /// For calls that no key or registry gives a region.
    pub(super) async fn sts_region(&self) -> String {
        self.region().await.unwrap_or_else(|| "us-east-1".into())
    }

    pub(super) async fn endpoint(&self, service: &str) -> Endpoint {
        let own = format!("AWS_ENDPOINT_URL_{service}");
        let ignored = self
            .flag(
                "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
                "ignore_configured_endpoint_urls",
            )
            .await;
        let url = self
            .setting(&[&own, "AWS_ENDPOINT_URL"], "endpoint_url")
            .await;
        let url = url.filter(|_| !ignored);
        // The SDK refuses to combine either with an endpoint of one's own.
        Endpoint {
            fips: url.is_none()
                && self
                    .flag("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint")
                    .await,
            dual_stack: url.is_none()
                && self
                    .flag("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint")
                    .await,
            url,
        }
    }
}

/// Whether `text` can stand in a host name as a region.
pub fn is_region(text: &str) -> bool {
    let word = |part: &str| {
        !part.is_empty()
            && part
                .bytes()
                .all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
    };
    text.len() <= 32 && text.contains('-') && text.split('-').all(word)
}
