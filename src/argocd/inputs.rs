//! The variables and plugin parameters of a request, while they are gathered.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::fields::Field;
use super::overrides::Cluster;
use crate::config::Env;
use crate::text;

#[derive(Default)]
pub struct Inputs {
    variables: BTreeMap<String, String>,
    /// As in `ARGOCD_APP_PARAMETERS`.
    parameters: Vec<Value>,
}

impl Inputs {
    pub fn into_env(mut self) -> Env {
        let parameters = json!(Some(&self.parameters).filter(|all| !all.is_empty()));
        self.define("ARGOCD_APP_PARAMETERS", &parameters.to_string());
        self.variables.into_iter().collect()
    }

    /// Sets a variable.
    pub fn define(&mut self, name: &str, value: &str) {
        self.variables.insert(name.to_owned(), value.to_owned());
    }

    pub fn read_cluster(&mut self, cluster: &Cluster) {
        if let Some(namespace) = &cluster.namespace {
            self.define("ARGOCD_APP_NAMESPACE", namespace);
        }
        if let Some(version) = &cluster.kube_version {
            self.define("KUBE_VERSION", version);
        }
        if !cluster.api_versions.is_empty() {
            self.define("KUBE_API_VERSIONS", &cluster.api_versions);
        }
    }

    pub fn read_plugin(&mut self, plugin: &Field) -> anyhow::Result<()> {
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
        static REFERENCE: LazyLock<Regex> =
            LazyLock::new(|| text::pattern(r"\$(?:\{([^}]*)\}|([*#$@!?0-9-]|[A-Za-z0-9_]+))"));
        let value = |found: &Captures| match found.get(1).or(found.get(2)).map(|it| it.as_str()) {
            Some("$") => "$".to_owned(),
            name => name
                .and_then(|name| self.variables.get(name))
                .cloned()
                .unwrap_or_default(),
        };
        REFERENCE.replace_all(text, value).into_owned()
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
    pub fn add(&mut self, mut parameter: Value) {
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
