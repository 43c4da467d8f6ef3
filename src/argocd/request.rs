//! Builds the request that Argo CD would send for one source.

use std::path::Path;

use anyhow::Context;
use serde_json::json;

use super::application::Application;
use super::fields::Field;
use super::inputs::Inputs;
use super::overrides::Overrides;
use super::source::Source;
use super::tool::{self, Tool};
use super::{kustomize, native};
use crate::request::{Request, parameters};

/// What Argo CD would say about a state of the repository; empty where git cannot tell.
#[derive(Default)]
pub struct Provenance {
    pub revision: String,
    pub url: String,
}

impl Application {
    /// `repo` is the copy that will be rendered, and this may edit it. `overrides` come last, and so beat every file.
    pub fn request(
        &self,
        source: &Source,
        overrides: &Overrides,
        provenance: &Provenance,
        repo: &Path,
        cache: bool,
    ) -> anyhow::Result<Request> {
        let mut inputs = self.build_environment(source, provenance);
        inputs.read_cluster(&overrides.cluster);
        let fields = source.overridden(repo, &self.name)?;
        let fields = Field::root(&fields);
        let dir = repo.join(&source.path);
        let names_source = |it: &String| it.starts_with("file=") || it.starts_with("chart=");
        let tool = Tool::of(&fields, &dir);
        if !overrides.parameters.iter().any(names_source) {
            tool.select(&mut inputs);
        }
        match tool {
            Tool::Plugin => inputs.read_plugin(&fields.get("plugin")),
            Tool::Helm => native::translate(&fields.get("helm"), source, &self.refs, &mut inputs),
            Tool::Kustomize => {
                kustomize::translate(&fields.get("kustomize"), repo, &source.path, &mut inputs)
            }
            Tool::Directory => {
                tool::translate_directory(&fields.get("directory"), &dir, &mut inputs)
            }
        }
        .context("the app's source")?;
        if let Some(chart) = &source.chart {
            let url = &source.repo_url;
            let scheme = if url.contains("://") { "" } else { "oci://" };
            inputs.set("chart", json!(chart));
            inputs.set("chart-repo", json!(format!("{scheme}{url}")));
            inputs.set("chart-version", json!(source.target_revision));
        }

        inputs.read_cluster(&overrides.cluster);
        for (name, value) in &overrides.env {
            inputs.define(&format!("ARGOCD_ENV_{name}"), value);
        }
        for parameter in parameters::from_flags(&overrides.parameters)? {
            inputs.add(parameter);
        }
        if !cache {
            inputs.set("cache", json!("false"));
        }
        Ok(Request {
            path: source.path.clone(),
            env: inputs.into_env(),
            ..Request::default()
        })
    }

    /// The variables that Argo CD gives every tool.
    fn build_environment(&self, source: &Source, provenance: &Provenance) -> Inputs {
        let (revision, path) = match source.chart {
            Some(_) => (&source.target_revision, "".into()),
            None => (&provenance.revision, source.path.to_string_lossy()),
        };
        let url = Some(&source.repo_url).filter(|url| !url.is_empty());
        let mut inputs = Inputs::default();
        inputs.define("ARGOCD_APP_NAME", &self.name);
        inputs.define("ARGOCD_APP_NAMESPACE", &self.namespace);
        inputs.define("ARGOCD_APP_PROJECT_NAME", &self.project);
        inputs.define("ARGOCD_APP_REVISION", revision);
        inputs.define("ARGOCD_APP_REVISION_SHORT", &format!("{revision:.7}"));
        inputs.define("ARGOCD_APP_REVISION_SHORT_8", &format!("{revision:.8}"));
        inputs.define("ARGOCD_APP_SOURCE_PATH", &path);
        inputs.define("ARGOCD_APP_SOURCE_REPO_URL", url.unwrap_or(&provenance.url));
        inputs.define("ARGOCD_APP_SOURCE_TARGET_REVISION", &source.target_revision);
        inputs.define("KUBE_VERSION", "");
        inputs.define("KUBE_API_VERSIONS", "");
        inputs
    }
}
