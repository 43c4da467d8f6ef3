//! Builds the request that Argo CD would send for one source.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Context;
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::application::Application;
use super::checkout::Origin;
use super::fields::Field;
use super::source::Source;
use super::{Flags, native};
use crate::request::{Request, parameters};

/// The variables and plugin parameters of a request.
pub struct Inputs {
    pub variables: BTreeMap<String, String>,
    /// As in `ARGOCD_APP_PARAMETERS`.
    parameters: Vec<Value>,
}

/// `repo` is the copy that will be rendered. Flags come last, so that they override every file.
pub fn build(
    application: &Application,
    source: &Source,
    flags: &Flags,
    origin: &Origin,
    repo: &Path,
    cache: bool,
) -> anyhow::Result<Request> {
    let name = match (&flags.application, &flags.app) {
        (None, Some(name)) => name,
        _ => &application.name,
    };
    let mut inputs = Inputs::new(name, application, source, flags, origin);
    let fields = source.overridden(repo, name)?;
    let fields = Field::root(&fields);
    inputs
        .read_plugin(&fields.get("plugin"))
        .context("the app's source")?;
    if fields.get("plugin").node().is_none() {
        native::translate(
            &fields.get("helm"),
            source,
            &application.refs,
            repo,
            &mut inputs,
        )
        .context("the app's source")?;
    }
    if let Some(chart) = &source.chart {
        let scheme = if source.repo_url.contains("://") {
            ""
        } else {
            "oci://"
        };
        inputs.set("chart", json!(chart));
        inputs.set("chart-repo", json!(format!("{scheme}{}", source.repo_url)));
        inputs.set("chart-version", json!(source.target_revision));
    }

    inputs.read_cluster(flags);
    for (name, value) in &flags.env {
        inputs
            .variables
            .insert(format!("ARGOCD_ENV_{name}"), value.clone());
    }
    for parameter in parameters::from_flags(&flags.parameters)? {
        inputs.add(parameter);
    }
    if !cache {
        inputs.set("cache", json!("false"));
    }
    let parameters = Some(&inputs.parameters).filter(|all| !all.is_empty());
    let parameters = (
        "ARGOCD_APP_PARAMETERS".to_owned(),
        json!(parameters).to_string(),
    );
    Ok(Request {
        path: source.path.clone(),
        env: inputs.variables.into_iter().chain([parameters]).collect(),
        ..Request::default()
    })
}

impl Inputs {
    fn new(
        name: &str,
        application: &Application,
        source: &Source,
        flags: &Flags,
        origin: &Origin,
    ) -> Self {
        let (revision, path) = match source.chart {
            Some(_) => (&source.target_revision, "".into()),
            None => (&origin.revision, source.path.to_string_lossy()),
        };
        let url = if source.repo_url.is_empty() {
            &origin.url
        } else {
            &source.repo_url
        };
        let variables = [
            ("ARGOCD_APP_NAME", name),
            ("ARGOCD_APP_NAMESPACE", &application.namespace),
            (
                "ARGOCD_APP_PROJECT_NAME",
                flags.project.as_ref().unwrap_or(&application.project),
            ),
            ("ARGOCD_APP_REVISION", revision),
            ("ARGOCD_APP_REVISION_SHORT", &format!("{revision:.7}")),
            ("ARGOCD_APP_REVISION_SHORT_8", &format!("{revision:.8}")),
            ("ARGOCD_APP_SOURCE_PATH", &path),
            ("ARGOCD_APP_SOURCE_REPO_URL", url),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", &source.target_revision),
            ("KUBE_VERSION", ""),
            ("KUBE_API_VERSIONS", ""),
        ];
        let mut inputs = Self {
            variables: variables
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .into(),
            parameters: Vec::new(),
        };
        inputs.read_cluster(flags);
        inputs
    }

    fn read_cluster(&mut self, flags: &Flags) {
        let api_versions: Vec<_> = flags.api_versions.iter().map(|it| it.trim()).collect();
        for (name, value) in [
            ("ARGOCD_APP_NAMESPACE", flags.namespace.clone()),
            ("KUBE_VERSION", flags.kube_version.clone()),
            (
                "KUBE_API_VERSIONS",
                Some(api_versions.join(",")).filter(|it| !it.is_empty()),
            ),
        ] {
            self.variables
                .extend(value.map(|value| (name.to_owned(), value)));
        }
    }

    fn read_plugin(&mut self, plugin: &Field) -> anyhow::Result<()> {
        plugin.only(&["name", "env", "parameters"])?;
        for variable in plugin.get("env").items()? {
            variable.only(&["name", "value"])?;
            let name = format!("ARGOCD_ENV_{}", variable.get("name").required()?);
            let value = self.expand(variable.get("value").text()?.unwrap_or_default());
            self.variables.insert(name, value);
        }
        for parameter in plugin.get("parameters").items()? {
            parameter.only(&["name", "string", "array", "map"])?;
            let mut entry = json!({ "name": parameter.get("name").required()? });
            if let Some(text) = parameter.get("string").text()? {
                entry["string"] = json!(text);
            }
            if parameter.get("array").node().is_some() {
                entry["array"] = json!(parameter.get("array").texts()?);
            }
            for (key, value) in parameter.get("map").entries()? {
                entry["map"][key] = json!(value.text()?.unwrap_or_default());
            }
            self.parameters.push(entry);
        }
        Ok(())
    }

    /// Replaces `$NAME` and `${NAME}` as Argo CD does: an unknown one by nothing, `$$` by `$`.
    pub fn expand(&self, text: &str) -> String {
        static REFERENCE: LazyLock<Result<Regex, regex::Error>> =
            LazyLock::new(|| Regex::new(r"\$(?:\{([^}]*)\}|([*#$@!?0-9-]|[A-Za-z0-9_]+))"));
        let Ok(reference) = &*REFERENCE else {
            return text.to_owned();
        };
        let value = |found: &Captures| match found.get(1).or(found.get(2)).map(|it| it.as_str()) {
            Some("$") => "$".to_owned(),
            name => name
                .and_then(|name| self.variables.get(name))
                .cloned()
                .unwrap_or_default(),
        };
        reference.replace_all(text, value).into_owned()
    }

    /// Sets a parameter to a string, an array or a map.
    pub fn set(&mut self, name: &str, value: Value) {
        let shape = match value {
            Value::Array(_) => "array",
            Value::Object(_) => "map",
            _ => "string",
        };
        self.add(json!({ "name": name, shape: value }));
    }

    /// Replaces the parameter of that name; a map keeps its other keys.
    fn add(&mut self, mut parameter: Value) {
        let name = parameter["name"].clone();
        let mut merged = Map::new();
        for mut older in self
            .parameters
            .extract_if(.., |older| older["name"] == name)
        {
            if let Value::Object(keys) = older["map"].take() {
                merged.extend(keys);
            }
        }
        if let Some(Value::Object(keys)) = parameter.get_mut("map") {
            merged.append(keys);
            *keys = merged;
        }
        self.parameters.push(parameter);
    }
}
