//! Logs helm in to the ECR registries that a call needs, for that call only.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::aws::Aws;
use crate::config::{Env, Scope};
use crate::helm::Invocation;
use crate::repositories::{self, DockerConfig};
use crate::secrets::Plaintext;

/// Well within the 90 s that Argo CD gives helm.
const PATIENCE: Duration = Duration::from_secs(20);

/// The `oci://` URLs that helm may pull from.
pub(super) fn registries(call: &Invocation) -> Vec<String> {
    // helm reads its logins more than once, which a pipe does not allow.
    if !cfg!(target_os = "linux") || call.value("password").is_some() {
        return Vec::new();
    }
    let words = call.positionals();
    let (mut urls, chart_dir): (Vec<String>, _) = match words[..] {
        [
            "dependency" | "dependencies" | "dep",
            "build" | "update" | "up",
            ref rest @ ..,
        ] => (Vec::new(), Some(*rest.first().unwrap_or(&"."))),
        [
            "pull" | "fetch" | "show" | "inspect" | "template" | "install" | "upgrade" | "diff",
            ref rest @ ..,
        ] => (
            rest.iter()
                .copied()
                .chain(call.value("repo"))
                .map(Into::into)
                .collect(),
            rest.last()
                .copied()
                .filter(|_| call.enabled("dependency-update")),
        ),
        _ => return Vec::new(),
    };
    urls.extend(
        chart_dir
            .into_iter()
            .flat_map(|dir| repositories::dependency_urls(Path::new(dir))),
    );
    urls.retain(|url| url.starts_with("oci://"));
    urls
}

/// helm's registry logins, and the ECR hosts that they lack.
pub(super) struct MissingLogins {
    file: DockerConfig,
    /// By host.
    regions: BTreeMap<String, String>,
}

impl MissingLogins {
    /// `None` if there is nothing to add. A login that Argo CD has just made is left to count.
    pub(super) fn plan(
        env: &Env,
        scope: &Scope,
        call: &Invocation,
        urls: &[String],
    ) -> Option<Self> {
        let mut regions: BTreeMap<_, _> = urls
            .iter()
            .filter_map(|url| repositories::ecr_registry(scope, url))
            .collect();
        let path = call
            .value("registry-config")
            .map(Into::into)
            .or_else(|| repositories::registry_config(env));
        let bytes = path.and_then(|path| std::fs::read(path).ok());
        let file = bytes.and_then(|bytes| DockerConfig::parse(&crate::text::decode(&bytes)));
        let file = file.unwrap_or_default();
        let has =
            |section, host: &String| file.0.get(section).and_then(|all| all.get(host)).is_some();
        regions.retain(|host, _| !has("auths", host) && !has("credHelpers", host));
        (!regions.is_empty()).then_some(Self { file, regions })
    }

    /// The file with fresh tokens added. If one cannot be had, that is said and helm goes on: it
    /// may find a login of Docker's, and if not, Argo CD shows both messages.
    pub(super) async fn mint(mut self, aws: &Aws, scope: &Scope) -> Option<Plaintext> {
        let mut take = |name| {
            self.file
                .section(name)
                .map(std::mem::take)
                .unwrap_or_default()
        };
        let (mut auths, mut helpers) = (take("auths"), take("credHelpers"));
        // A default helper would hide our entries, so it is named for each of its hosts instead.
        if let Some(helper) = self.file.0.remove("credsStore") {
            for host in auths.keys() {
                helpers.entry(host).or_insert(helper.clone());
            }
        }
        let before = auths.len();
        for (host, region) in &self.regions {
            let token = tokio::time::timeout(PATIENCE, aws.ecr_token(scope, Some(region), None));
            let cause = match token.await {
                Ok(Ok(token)) => {
                    let auth = DockerConfig::auth("AWS", token.expose_secret());
                    auths.insert(host.clone(), json!({ "auth": auth }));
                    continue;
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => "AWS did not answer; check the network".into(),
            };
            let _ = writeln!(io::stderr(), "Warning: no ECR token for {host}: {cause}");
        }
        let added = auths.len() > before;
        self.file.0.insert("auths".into(), auths.into());
        self.file.0.insert("credHelpers".into(), helpers.into());
        added.then(|| Value::from(self.file.0).to_string().into_bytes().into())
    }
}
