//! What a generator gives for one Application, and reading an ApplicationSet's fields.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail};
use serde_json::{Map, Value};

use crate::config::parse_bool;
use crate::manifest;

pub type Parameters = Map<String, Value>;

/// Every scalar as Go prints it, by its keys and indexes joined with dots.
pub fn flatten(parameters: &Parameters) -> BTreeMap<String, String> {
    fn add(path: String, value: &Value, flat: &mut BTreeMap<String, String>) {
        match value {
            Value::Object(fields) => fields
                .iter()
                .for_each(|(key, value)| add(format!("{path}.{key}"), value, flat)),
            Value::Array(items) => (0..)
                .zip(items)
                .for_each(|(index, item)| add(format!("{path}.{index}"), item, flat)),
            scalar => drop(flat.insert(path, printed(scalar))),
        }
    }
    let mut flat = BTreeMap::new();
    for (key, value) in parameters {
        add(key.clone(), value, &mut flat);
    }
    flat
}

/// A scalar as Go's `%v` prints it, where every number is a float.
pub fn printed(value: &Value) -> String {
    match (value, value.as_f64()) {
        (Value::String(text), _) => text.clone(),
        (Value::Null, _) => "<nil>".into(),
        (_, Some(number)) => crate::sops::shortest(number, -4..6, 2),
        _ => value.to_string(),
    }
}

/// Merges maps at every depth. Anything else of `over` wins.
pub fn overlay(under: &mut Parameters, over: &Parameters) {
    for (key, value) in over {
        match (under.get_mut(key), value) {
            (Some(Value::Object(under)), Value::Object(over)) => overlay(under, over),
            _ => drop(under.insert(key.clone(), value.clone())),
        }
    }
}

/// Argo CD's form of a name that Kubernetes accepts.
pub fn normalized(name: &str) -> String {
    let is_valid = |c: char| c.is_ascii_alphanumeric() || c == '.';
    let name = name.to_lowercase().replace(|c| !is_valid(c), "-");
    name[..name.len().min(253)].trim_matches(['-', '.']).into()
}

/// The first document of YAML or JSON text; null if there is none.
pub fn parse(text: &str) -> anyhow::Result<Value> {
    let documents = manifest::parse_file(text).map_err(|cause| anyhow!(cause))?;
    Ok(documents.first().map_or(Value::Null, |it| it.to_json()))
}

/// The list `key`, which may be absent.
pub fn list<'a>(object: &'a Value, key: &str) -> anyhow::Result<&'a [Value]> {
    match &object[key] {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        _ => bail!("{key} must be a list"),
    }
}

/// The name or path `key`, without stray spaces. It is empty if absent.
pub fn word(object: &Value, key: &str) -> anyhow::Result<String> {
    match &object[key] {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.trim().into()),
        _ => bail!("{key} must be a string; put it in quotes"),
    }
}

/// The boolean `key`, which is false if absent.
pub fn flag(object: &Value, key: &str) -> anyhow::Result<bool> {
    match &object[key] {
        Value::Null => Ok(false),
        value => parse_bool(&printed(value)).ok_or_else(|| anyhow!("{key} must be true or false")),
    }
}

/// Refuses any other key, since a mistyped one would silently change what is generated.
pub fn only(object: &Value, what: &str, known: &[&str]) -> anyhow::Result<()> {
    let mut keys = match object {
        Value::Null => return Ok(()),
        Value::Object(fields) => fields.keys(),
        _ => bail!("{what} must be a mapping"),
    };
    match keys.find(|key| !known.contains(&key.as_str())) {
        Some(key) => bail!("{what} has no field {key}; it has {}", known.join(", ")),
        None => Ok(()),
    }
}
