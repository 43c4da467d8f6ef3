//! The Application, as far as the variables of a request describe it.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Error, variables};
use crate::config::Env;
use crate::digest::{Digest, Fields};
use crate::helm::Invocation;

/// What Argo CD says about the app. Only `variables` and the parameters are its author's to choose.
pub struct App {
    /// `NAME`, or `NAMESPACE_NAME` outside Argo CD's own namespace.
    pub name: String,
    /// The destination; may be empty.
    pub namespace: String,
    /// The AppProject; empty if Argo CD did not say.
    pub project: String,
    /// The commit.
    pub revision: String,
    /// Plugin env without its prefix, and argo-cd-helmfile's settings wherever they were given.
    pub variables: BTreeMap<String, String>,
    /// All that the request carried.
    pub env: Env,
}

impl App {
    /// From the variables of a request, and those of the sidecar.
    pub fn new(env: &Env, sidecar: &Env) -> Self {
        let get = |name| env.get(name).unwrap_or_default().to_owned();
        let fleet_wide = sidecar
            .iter()
            .filter(|(name, _)| variables::is_fleet_wide(name));
        let own = env
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("ARGOCD_ENV_")?, value)));
        Self {
            name: get("ARGOCD_APP_NAME"),
            namespace: get("ARGOCD_APP_NAMESPACE"),
            project: get("ARGOCD_APP_PROJECT_NAME"),
            revision: get("ARGOCD_APP_REVISION"),
            variables: fleet_wide
                .chain(own)
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            env: env.clone(),
        }
    }

    /// Argo CD passes plugin env names on unchecked.
    pub fn check(&self) -> Result<(), Error> {
        for (name, value) in &self.variables {
            if name.is_empty() || name.contains(|c: char| c == '=' || c.is_control()) {
                let shown = name.split('=').next().unwrap_or_default();
                return Err(Error::Input(format!(
                    "the plugin env name that starts with {shown:?} is not valid; use letters, digits and _"
                )));
            }
            if value.contains('\0') {
                return Err(Error::Input(format!(
                    "plugin env {name} holds a NUL character; remove it"
                )));
            }
        }
        Ok(())
    }

    /// The Application's name without the namespace, as native Helm names the release.
    pub fn short_name(&self) -> &str {
        self.name
            .split_once('_')
            .map_or(&self.name, |(_, name)| name)
    }

    /// The variables that describe the app and its cluster, which nothing of the author's replaces.
    pub fn facts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env
            .iter()
            .filter(|(name, _)| name.starts_with("ARGOCD_APP_") || name.starts_with("KUBE_"))
    }

    /// The namespace of releases that name none, as helm is told it.
    pub fn helm_namespace(&self) -> &str {
        match self.namespace.as_str() {
            "" => "default",
            namespace => namespace,
        }
    }

    /// Replaces what Argo CD says about the cluster, where something is given.
    pub(super) fn choose_cluster(&mut self, version: Option<&str>, apis: &[String]) {
        let apis = apis.join(",");
        let chosen = [
            ("KUBE_VERSION", version.unwrap_or_default()),
            ("KUBE_API_VERSIONS", &apis),
        ];
        let chosen = chosen.into_iter().filter(|(_, value)| !value.is_empty());
        self.env = self.env.iter().chain(chosen).collect();
    }

    /// helm's flags for the cluster's version and API versions.
    pub fn capabilities(&self) -> Invocation {
        let get = |name| self.env.get(name).unwrap_or_default();
        let mut flags = Invocation::default();
        // Providers add suffixes (`1.30+`, `v1.30.4-eks-1`) that older Argo CDs pass on.
        let version = get("KUBE_VERSION").trim().trim_start_matches('v');
        if let Some(version) = version.split(['-', '+']).next().filter(|it| !it.is_empty()) {
            flags.push("kube-version", Some(version));
        }
        let apis = get("KUBE_API_VERSIONS").split(',').map(str::trim);
        let mut apis: Vec<_> = apis.filter(|api| !api.is_empty()).collect();
        // Their order means nothing to a chart, and must not miss the cache.
        apis.sort_unstable();
        // Linux limits the length of one argument.
        for chunk in apis.chunks(500) {
            flags.push("api-versions", Some(&chunk.join(",")));
        }
        flags
    }

    /// Equal for requests with the same app, revision and settings.
    pub fn fingerprint(&self, path: &Path) -> Digest {
        Fields::default()
            .with_path(path)
            .with_pairs(self.facts().filter(|(name, _)| !name.starts_with("KUBE_")))
            .with_pairs(&self.variables)
            .with_all(self.capabilities().to_args())
            .finish()
    }
}
