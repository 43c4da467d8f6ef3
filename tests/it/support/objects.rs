//! Manifests as Argo CD reads them.

use std::ops::Deref;

use base64::prelude::*;
use serde_json::Value;

/// Rendered objects, in order. It dereferences to a slice of JSON values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Objects(pub Vec<Value>);

impl Objects {
    /// Reads a YAML stream by YAML 1.1 (`0755` is octal, `yes` is true, the last duplicate key
    /// wins), drops empty documents and flattens lists. Unlike Argo CD, it leaves keys as written.
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let mut options = serde_saphyr::Options::default();
        options.budget = None;
        options.legacy_octal_numbers = true;
        options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
        let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options)
            .unwrap_or_else(|error| panic!("not YAML: {error}"));
        let mut objects = Vec::new();
        for mut document in documents.into_iter().filter(|document| !document.is_null()) {
            as_json_numbers(&mut document);
            match document.get_mut("items") {
                Some(Value::Array(items)) => objects.append(items),
                Some(Value::Null) => {}
                _ => objects.push(document),
            }
        }
        Self(objects)
    }

    /// `Kind/name` of each, in order.
    pub fn names(&self) -> Vec<String> {
        self.iter().map(name).collect()
    }

    /// The first object of this kind and name, which must exist.
    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> &Value {
        let is_it = |object: &&Value| object["kind"] == kind && object["metadata"]["name"] == name;
        match self.iter().find(is_it) {
            Some(object) => object,
            None => panic!("no {kind}/{name} among {:?}", self.names()),
        }
    }

    /// An entry of a ConfigMap.
    #[track_caller]
    pub fn config(&self, name: &str, key: &str) -> &str {
        let map = self.find("ConfigMap", name);
        map["data"][key]
            .as_str()
            .unwrap_or_else(|| panic!("no text {key} in {map}"))
    }

    /// An entry of a Secret, from `stringData` or decoded from `data`.
    #[track_caller]
    pub fn secret(&self, name: &str, key: &str) -> String {
        let secret = self.find("Secret", name);
        if let Some(text) = secret["stringData"][key].as_str() {
            return text.into();
        }
        let data = secret["data"][key]
            .as_str()
            .unwrap_or_else(|| panic!("no {key} in {secret}"));
        // kustomize wraps long values.
        String::from_utf8(BASE64_STANDARD.decode(data.replace('\n', "")).unwrap()).unwrap()
    }

    /// Asserts that these are the oracle's objects, in any order. The one difference allowed is a
    /// namespace on an object that has none in the oracle.
    #[track_caller]
    pub fn assert_same_as(&self, oracle: &Self) {
        assert!(!oracle.is_empty(), "the oracle rendered nothing");
        let (mut ours, mut theirs) = (self.0.clone(), oracle.0.clone());
        remove_pairs(&mut ours, &mut theirs, |object| object.clone());
        remove_pairs(&mut ours, &mut theirs, without_namespace);
        if ours.is_empty() && theirs.is_empty() {
            return;
        }
        let [theirs, ours] = [theirs, ours].map(|mut objects| {
            objects.sort_by_key(name);
            objects.iter_mut().for_each(Value::sort_all_objects);
            format!("{:#}\n", Value::from(objects))
        });
        let diff = similar::TextDiff::from_lines(&theirs, &ours);
        panic!(
            "objects differ:\n{}",
            diff.unified_diff().header("oracle", "ours")
        );
    }
}

impl Deref for Objects {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

fn name(object: &Value) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]]
        .map(|text| text.as_str().unwrap_or_default());
    format!("{kind}/{name}")
}

fn remove_pairs(ours: &mut Vec<Value>, theirs: &mut Vec<Value>, view: fn(&Value) -> Value) {
    ours.retain(|object| {
        let object = view(object);
        let twin = theirs
            .iter()
            .position(|other| without_blank_namespace(other) == without_blank_namespace(&object));
        twin.map(|index| theirs.remove(index)).is_none()
    });
}

fn without_namespace(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("namespace");
    }
    object
}

fn without_blank_namespace(object: &Value) -> std::borrow::Cow<'_, Value> {
    match object.pointer("/metadata/namespace") {
        Some(namespace) if namespace.is_null() || namespace == "" => {
            std::borrow::Cow::Owned(without_namespace(object))
        }
        _ => std::borrow::Cow::Borrowed(object),
    }
}

/// Go writes a whole float as an integer.
fn as_json_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(as_json_numbers),
        Value::Object(fields) => fields.values_mut().for_each(as_json_numbers),
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64().unwrap();
            if float.fract() == 0.0 && float.abs() < i64::MAX as f64 {
                *value = (float as i64).into();
            }
        }
        _ => {}
    }
}
