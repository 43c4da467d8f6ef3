//! The configuration file's shape.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};

use super::{DefaultValue, Limits, parse_bool};

/// The file that `TIPHYS_CONFIG` names. It holds paths to credentials, never credentials.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Plugin parameters for every app.
    pub defaults: BTreeMap<String, DefaultValue>,
    /// Sidecar variables that helmfiles may see.
    pub env: Vec<String>,
    /// Whether helmfiles get their project's AWS credentials.
    #[serde(deserialize_with = "flag")]
    pub aws_credentials: Option<bool>,
    /// Whether helmfiles get the app's git credentials.
    #[serde(deserialize_with = "flag")]
    pub git_credentials: Option<bool>,
    /// Whether the repository's `.git` is unpacked too.
    #[serde(deserialize_with = "flag")]
    pub keep_git: Option<bool>,
    /// TCP ports that helmfiles may connect to.
    pub ports: Option<Vec<u16>>,
    /// Globs over the Secrets Manager secrets that helmfiles may read.
    pub secrets_manager: Vec<String>,
    /// Globs over the SSM parameters that helmfiles may read.
    pub ssm_parameters: Vec<String>,
    /// Further files and directories that sandboxed programs may read and run.
    pub read_paths: Vec<PathBuf>,
    /// By AppProject name or glob. Absent, every project may use every key.
    #[serde(deserialize_with = "projects")]
    pub projects: Option<BTreeMap<String, Project>>,
    /// Credentials for chart repositories and registries.
    pub repositories: Vec<Repository>,
    /// The bounds on inputs.
    pub limits: Limits,
}

/// What one AppProject may use.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Project {
    /// Globs over the KMS key and alias ARNs that its files may name.
    pub kms_keys: Vec<String>,
    /// Globs over the GCP KMS, Azure Key Vault, Vault and other keys that `sops` opens for it.
    pub other_keys: Vec<String>,
    /// The role assumed for its AWS calls.
    pub role: Option<String>,
    /// Globs over what a SOPS file's own `role` may name.
    pub allowed_roles: Vec<String>,
    /// Globs over what a SOPS file's `aws_profile` may name.
    pub allowed_profiles: Vec<String>,
    /// Its age identities.
    pub age_key_files: Vec<PathBuf>,
    /// Its exported PGP secret keys.
    pub pgp_key_files: Vec<PathBuf>,
    /// Whether the age and PGP keys of the sidecar's environment count too.
    #[serde(deserialize_with = "flag")]
    pub sidecar_keys: Option<bool>,
    /// Replaces [`Config::env`].
    pub env: Option<Vec<String>>,
    /// Replaces [`Config::aws_credentials`].
    #[serde(deserialize_with = "flag")]
    pub aws_credentials: Option<bool>,
    /// Replaces [`Config::git_credentials`].
    #[serde(deserialize_with = "flag")]
    pub git_credentials: Option<bool>,
    /// Replaces [`Config::ports`].
    pub ports: Option<Vec<u16>>,
    /// Replaces [`Config::secrets_manager`].
    #[serde(deserialize_with = "present")]
    pub secrets_manager: Option<Vec<String>>,
    /// Replaces [`Config::ssm_parameters`].
    #[serde(deserialize_with = "present")]
    pub ssm_parameters: Option<Vec<String>>,
}

/// How to reach the charts below one URL.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Repository {
    /// An `https://`, `http://` or `oci://` prefix, matched on path boundaries.
    pub url: String,
    /// An alias that helmfiles may use without declaring it.
    pub name: Option<String>,
    /// Whether the login also serves `git::` sources below the URL.
    #[serde(default, deserialize_with = "flag")]
    pub git: Option<bool>,
    /// The user to log in as.
    pub username: Option<String>,
    /// A file that holds the password or token.
    pub password_file: Option<PathBuf>,
    /// PEM certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate.
    pub cert_file: Option<PathBuf>,
    /// The client certificate's key.
    pub key_file: Option<PathBuf>,
    /// A proxy for this repository, instead of the environment's.
    pub proxy: Option<String>,
    /// Log in with an ECR token of this region.
    pub ecr_region: Option<String>,
    /// Speak HTTP to this registry.
    #[serde(default, deserialize_with = "flag")]
    pub plain_http: Option<bool>,
    /// Names or globs of the projects that may use this entry. Absent: all.
    #[serde(default, deserialize_with = "present")]
    pub projects: Option<Vec<String>>,
}

impl Config {
    /// Parses and checks the file's text. The error names the line where it can.
    pub fn parse(text: &str) -> Result<Self, String> {
        let config: Option<Self> =
            serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())?;
        let config = config.unwrap_or_default();
        config.repositories.iter().try_for_each(Repository::check)?;
        if config.limits.active_requests == Some(0) {
            return Err("limits.activeRequests must be at least 1".into());
        }
        Ok(config)
    }
}

impl Repository {
    /// Its `name`, without space around it.
    pub fn alias(&self) -> Option<&str> {
        self.name.as_deref().map(str::trim)
    }

    fn check(&self) -> Result<(), String> {
        let url = url::Url::parse(self.url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https" | "oci") && url.has_host());
        let Some(url) = url else {
            return Err(
                "every url under repositories must start with https://, http:// or oci://".into(),
            );
        };
        let fault = if !url.username().is_empty() || url.password().is_some() {
            "move the credentials from its url to username and passwordFile"
        } else if self.username.is_some() != self.password_file.is_some() {
            "username and passwordFile go together"
        } else if self.cert_file.is_some() != self.key_file.is_some() {
            "certFile and keyFile go together"
        } else if self.ecr_region.is_some() && self.password_file.is_some() {
            "set ecrRegion or passwordFile, not both"
        } else if self
            .alias()
            .is_some_and(|name| name.is_empty() || name.contains(['/', ' ']))
        {
            "its name must be one word, without a slash"
        } else if self.git == Some(true) && (url.scheme() == "oci" || self.password_file.is_none())
        {
            "git needs an https:// or http:// url, a username and a passwordFile"
        } else {
            return Ok(());
        };
        Err(format!(
            "repository {}{}: {fault}",
            url.host_str().unwrap_or_default(),
            url.path()
        ))
    }
}

/// A boolean in any spelling, quoted or not.
fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<Option<bool>, D::Error> {
    Option::<String>::deserialize(input)?
        .map(|text| {
            parse_bool(&text)
                .ok_or_else(|| de::Error::custom(format!("{text:?} is not true or false")))
        })
        .transpose()
}

/// A key with nothing under it restricts, where an absent key would allow everything.
fn present<'de, D, T>(input: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Some(Option::<T>::deserialize(input)?.unwrap_or_default()))
}

fn projects<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<BTreeMap<String, Project>>, D::Error> {
    let listed: Option<BTreeMap<String, Option<Project>>> = present(input)?;
    let entry = |(name, project): (String, Option<Project>)| {
        (name.trim().to_owned(), project.unwrap_or_default())
    };
    Ok(listed.map(|listed| listed.into_iter().map(entry).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_key_is_named_with_its_line() {
        let error = Config::parse("projects:\n  pay:\n    kmsKey: []\n").unwrap_err();
        assert!(
            error.contains("kmsKey") && error.contains("line 3"),
            "{error}"
        );
    }

    #[test]
    fn reads_files_as_people_save_them() {
        let text = "\u{feff}awsCredentials: \"True\"  \r\nlimits:\r\n  outputSize: 2048\r\n  chartSize: 1Mi\r\n";
        let config = Config::parse(text).unwrap();
        assert_eq!(config.aws_credentials, Some(true));
        assert_eq!(
            (config.limits.output_size, config.limits.chart_size),
            (2048, 1 << 20)
        );
        assert!(Config::parse("# nothing yet\n").unwrap().projects.is_none());
    }

    #[test]
    fn an_emptied_list_of_projects_allows_none() {
        let config =
            Config::parse("projects:\nrepositories:\n- url: oci://r\n  projects:\n").unwrap();
        assert_eq!(config.projects.map(|listed| listed.len()), Some(0));
        assert_eq!(config.repositories[0].projects, Some(vec![]));
    }

    #[test]
    fn credentials_in_a_url_are_refused_unseen() {
        let error = Config::parse("repositories:\n- url: https://me:hunter2@r/x\n").unwrap_err();
        assert_eq!(
            error,
            "repository r/x: move the credentials from its url to username and passwordFile"
        );
    }
}
