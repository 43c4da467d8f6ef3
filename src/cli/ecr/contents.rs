//! What each reader expects to find in the Secret.

use std::collections::BTreeMap;

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::aws::EcrLogin;
use crate::repositories::DockerConfig;

/// The user name that goes with every ECR token.
pub const USER: &str = "AWS";
const DOCKER_KEY: &str = ".dockerconfigjson";
const DOCKER_TYPE: &str = "kubernetes.io/dockerconfigjson";
const ARGOCD_LABEL: &str = "argocd.argoproj.io/secret-type";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Consumer {
    /// Image Updater's `secret:NAMESPACE/NAME#creds`
    Creds,
    /// A pull secret, for the kubelet or Image Updater's `pullsecret:`
    Dockerconfigjson,
    /// Argo CD's credential for Helm charts in OCI repositories
    Argocd,
}

pub struct SecretData<'a> {
    pub format: Consumer,
    pub key: &'a str,
    /// As the user gave them, less any scheme.
    pub registries: &'a [String],
    pub login: &'a EcrLogin,
}

/// A registry's host and any path, without the scheme that people paste along.
pub fn address(url: &str) -> String {
    let url = url.trim();
    url.split_once("://")
        .map_or(url, |(_, rest)| rest)
        .trim_end_matches('/')
        .to_owned()
}

impl SecretData<'_> {
    /// Only what must change in `existing`, or all of a new Secret.
    pub fn change(&self, existing: Option<&Secret>) -> anyhow::Result<Secret> {
        let old = |key: &str| Some(existing?.data.as_ref()?.get(key)?.0.as_slice());
        let token = self.login.token.expose_secret();
        let mut secret = Secret::default();
        let mut data = BTreeMap::new();
        let mut set =
            |key: &str, value: &str| data.insert(key.to_owned(), ByteString(value.into()));
        match self.format {
            Consumer::Creds => {
                set(self.key, &format!("{USER}:{token}"));
            }
            Consumer::Dockerconfigjson => {
                set(DOCKER_KEY, &self.docker_config(old(DOCKER_KEY))?);
                match existing {
                    None => secret.type_ = Some(DOCKER_TYPE.into()),
                    Some(existing) if existing.type_.as_deref() == Some(DOCKER_TYPE) => {}
                    Some(_) => tracing::warn!(
                        "the Secret's type is not {DOCKER_TYPE} and cannot be changed: Image Updater reads it, but the kubelet does not"
                    ),
                }
            }
            Consumer::Argocd => {
                set("username", USER);
                set("password", token);
                let url = self.registries()?[0];
                if old("url").is_none() || !self.registries.is_empty() {
                    set("url", url);
                }
                // A Secret that has a type is somebody's own, and may be for Argo CD's OCI sources.
                if old("type").is_none_or(|kind| kind == b"helm") {
                    for (key, value) in [("type", "helm"), ("enableOCI", "true"), ("name", "ecr")] {
                        if old(key).is_none() {
                            set(key, value);
                        }
                    }
                }
                let labels = existing.and_then(|existing| existing.metadata.labels.as_ref());
                if !labels.is_some_and(|labels| labels.contains_key(ARGOCD_LABEL)) {
                    secret.metadata.labels =
                        Some([(ARGOCD_LABEL.into(), "repo-creds".into())].into());
                }
            }
        }
        secret.data = Some(data);
        Ok(secret)
    }

    /// Never empty.
    fn registries(&self) -> anyhow::Result<Vec<&str>> {
        if self.registries.is_empty() {
            let own = self.login.registry.as_deref();
            return Ok(vec![own.context("ECR named no registry; pass --registry")?]);
        }
        Ok(self.registries.iter().map(String::as_str).collect())
    }

    /// `old` with the token in our registries' entries, and all else as it was.
    fn docker_config(&self, old: Option<&[u8]>) -> anyhow::Result<String> {
        const BROKEN: &str =
            "its .dockerconfigjson is not a Docker configuration; repair or empty it";
        let old = crate::text::decode(old.unwrap_or_default());
        let mut config = DockerConfig::parse(&old).context(BROKEN)?;
        let auths = config.section("auths").context(BROKEN)?;
        let token = self.login.token.expose_secret();
        let auth = DockerConfig::auth(USER, token);
        let entry = json!({"username": USER, "password": token, "auth": auth});
        for registry in self.registries()? {
            // Image Updater takes any entry that starts with the host, so none may stay stale.
            let same = |key: &str| {
                address(key)
                    .strip_prefix(registry)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            };
            auths
                .iter_mut()
                .filter(|(key, _)| same(key))
                .for_each(|(_, old)| *old = entry.clone());
            auths.insert(registry.to_owned(), entry.clone());
        }
        Ok(Value::from(config.0).to_string())
    }
}
