//! An Application, as far as rendering sees it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

/// What to render. The fields are public for what has no method.
#[derive(Clone, Debug)]
pub struct App {
    /// The repository's directory.
    pub root: PathBuf,
    pub path: String,
    /// A URL that serves the repository, with a user and a password, instead of `file://`.
    pub remote: Option<[String; 3]>,
    pub name: String,
    pub namespace: String,
    pub project: String,
    /// By default `HEAD` for a repo-server. A direct call gets a new hash each time, as after a
    /// commit; set one to repeat a request, as a hard refresh does.
    pub revision: Option<String>,
    pub kube_version: String,
    pub api_versions: Vec<String>,
    /// The name under `plugin:`. Empty is `plugin: {}`, and `None` is no such block.
    pub plugin: Option<String>,
    /// As in `spec.source.plugin.parameters`.
    pub parameters: Vec<Value>,
    /// Plugin env, without its prefix.
    pub env: Vec<(String, String)>,
    /// Whether a repo-server must leave its own caches aside. True by default.
    pub no_cache: bool,
    /// The value files of a native Helm app.
    pub helm_value_files: Option<Vec<String>>,
    /// A native Helm app's inline values.
    pub helm_values: String,
    /// A chart repository's URL and a chart in it, instead of `root` and `path`.
    pub chart: Option<(String, String)>,
    /// Other sources of a multi-source app: `$values` and its repository's directory.
    pub refs: BTreeMap<String, PathBuf>,
}

impl App {
    pub const NAME: &str = "app";
    pub const NAMESPACE: &str = "dest";
    pub const KUBE_VERSION: &str = "1.31.2";

    /// The directory `path` of a repository, for the plugin `helmfile`, in the project `default`.
    pub fn new(root: impl AsRef<Path>, path: &str) -> Self {
        Self {
            root: root.as_ref().into(),
            path: path.into(),
            remote: None,
            name: Self::NAME.into(),
            namespace: Self::NAMESPACE.into(),
            project: "default".into(),
            revision: None,
            kube_version: Self::KUBE_VERSION.into(),
            api_versions: Vec::new(),
            plugin: Some("helmfile".into()),
            parameters: Vec::new(),
            env: Vec::new(),
            no_cache: true,
            helm_value_files: None,
            helm_values: String::new(),
            chart: None,
            refs: BTreeMap::new(),
        }
    }

    pub fn name(self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    pub fn namespace(self, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..self
        }
    }

    pub fn project(self, project: &str) -> Self {
        Self {
            project: project.into(),
            ..self
        }
    }

    pub fn revision(self, revision: &str) -> Self {
        Self {
            revision: Some(revision.into()),
            ..self
        }
    }

    pub fn kube_version(self, version: &str) -> Self {
        Self {
            kube_version: version.into(),
            ..self
        }
    }

    pub fn api_versions(self, versions: &[&str]) -> Self {
        Self {
            api_versions: owned(versions),
            ..self
        }
    }

    pub fn plugin(self, name: &str) -> Self {
        Self {
            plugin: Some(name.into()),
            ..self
        }
    }

    /// No tool block: Argo CD discovers the tool.
    pub fn discovered(self) -> Self {
        Self {
            plugin: None,
            ..self
        }
    }

    /// A native Helm app with these value files.
    pub fn native_helm(self, value_files: &[&str]) -> Self {
        Self {
            plugin: None,
            helm_value_files: Some(owned(value_files)),
            ..self
        }
    }

    /// A `chart:` source.
    pub fn remote_chart(self, url: &str, chart: &str, version: &str) -> Self {
        Self {
            chart: Some((url.into(), chart.into())),
            ..self
        }
        .revision(version)
    }

    /// Another source, with `ref: NAME`.
    pub fn with_ref(mut self, name: &str, root: impl AsRef<Path>) -> Self {
        self.refs.insert(format!("${name}"), root.as_ref().into());
        self
    }

    /// Lets a repo-server answer from its cache.
    pub fn cached(self) -> Self {
        Self {
            no_cache: false,
            ..self
        }
    }

    pub fn param(mut self, name: &str, value: &str) -> Self {
        self.parameters
            .push(json!({ "name": name, "string": value }));
        self
    }

    pub fn array(mut self, name: &str, items: &[&str]) -> Self {
        self.parameters
            .push(json!({ "name": name, "array": items }));
        self
    }

    pub fn map(mut self, name: &str, entries: &[(&str, &str)]) -> Self {
        let map: BTreeMap<_, _> = entries.iter().copied().collect();
        self.parameters.push(json!({ "name": name, "map": map }));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Has a repo-server fetch the repository from `url`, with these credentials.
    pub fn remote(self, url: &str, username: &str, password: &str) -> Self {
        Self {
            remote: Some([url, username, password].map(String::from)),
            ..self
        }
    }

    pub fn url(&self) -> String {
        match &self.remote {
            Some([url, ..]) => url.clone(),
            None => format!("file://{}", self.root.display()),
        }
    }

    /// The variables that Argo CD sends with a render, less the lossy `PARAM_*`.
    pub fn variables(&self) -> Vec<(String, String)> {
        let fresh = || format!("{:032x}{:08x}", fastrand::u128(..), fastrand::u32(..));
        let revision = self.revision.clone().unwrap_or_else(fresh);
        let parameters = (!self.parameters.is_empty()).then_some(&self.parameters);
        let own = [
            ("ARGOCD_APP_NAME", self.name.clone()),
            ("ARGOCD_APP_NAMESPACE", self.namespace.clone()),
            ("ARGOCD_APP_PROJECT_NAME", self.project.clone()),
            ("ARGOCD_APP_REVISION_SHORT", format!("{revision:.7}")),
            ("ARGOCD_APP_REVISION_SHORT_8", format!("{revision:.8}")),
            ("ARGOCD_APP_REVISION", revision),
            ("ARGOCD_APP_SOURCE_REPO_URL", self.url()),
            ("ARGOCD_APP_SOURCE_PATH", self.path.clone()),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", "HEAD".into()),
            ("KUBE_VERSION", self.kube_version.clone()),
            ("KUBE_API_VERSIONS", self.api_versions.join(",")),
        ];
        let mut all: Vec<_> = own.map(|(name, value)| (name.to_owned(), value)).into();
        if self.plugin.is_some() {
            all.extend(
                self.env
                    .iter()
                    .map(|(name, value)| (format!("ARGOCD_ENV_{name}"), value.clone())),
            );
            all.push((
                "ARGOCD_APP_PARAMETERS".into(),
                json!(parameters).to_string(),
            ));
        }
        all
    }
}

fn owned(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.into()).collect()
}
