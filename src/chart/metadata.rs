//! `Chart.yaml`, `requirements.yaml` and their lock files.

use std::fmt::Write;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Error;
use super::files::{SIZE_SETTING, each_file};
use crate::config::Limits;
use crate::digest::sha256;
use crate::workspace::Tree;

/// What matters here of a `Chart.yaml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartYaml {
    #[serde(deserialize_with = "text")]
    pub api_version: String,
    #[serde(deserialize_with = "text")]
    pub name: String,
    #[serde(deserialize_with = "text")]
    pub version: String,
    pub dependencies: Option<Vec<Dependency>>,
}

/// The fields, their order and their omission are what helm hashes into a lock file.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Dependency {
    #[serde(deserialize_with = "text")]
    pub name: String,
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    pub version: String,
    #[serde(deserialize_with = "text")]
    pub repository: String,
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    condition: String,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    #[serde(
        deserialize_with = "or_default",
        skip_serializing_if = "std::ops::Not::not"
    )]
    enabled: bool,
    #[serde(deserialize_with = "sorted", skip_serializing_if = "Vec::is_empty")]
    import_values: Vec<Value>,
    #[serde(deserialize_with = "text", skip_serializing_if = "String::is_empty")]
    alias: String,
}

/// A `Chart.lock` or `requirements.lock`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Lock {
    #[serde(deserialize_with = "text")]
    pub digest: String,
    #[serde(deserialize_with = "or_default")]
    pub dependencies: Vec<Dependency>,
}

impl ChartYaml {
    /// Reads no further into the archive than its `Chart.yaml`.
    pub fn of_archive(name: &str, archive: &[u8], limits: &Limits) -> Result<Self, Error> {
        let mut text = Vec::new();
        each_file(name, archive, limits, |path, content| {
            if path != Path::new("Chart.yaml") {
                return Ok(true);
            }
            content.read_to_end(&mut text).map(|_| false)
        })?;
        parse::<Self>(&format!("Chart.yaml in {name}"), &text)?.named(name)
    }

    pub fn of_directory(tree: &Tree, dir: &Path, limits: &Limits) -> Result<Self, Error> {
        let path = dir.join("Chart.yaml");
        let text = tree.read(&path, limits.chart_size, SIZE_SETTING)?;
        parse::<Self>(&tree.display(&path), &text)?.named(&tree.display(dir))
    }

    /// Names and versions become file names.
    fn named(self, chart: &str) -> Result<Self, Error> {
        let usable = |text: &str| !matches!(text, "" | "." | "..") && !text.contains(['/', '\\']);
        if usable(&self.name) && usable(&self.version) {
            return Ok(self);
        }
        Err(Error::invalid(
            chart,
            "has no Chart.yaml with a plain name and version",
        ))
    }
}

impl Dependency {
    /// This dependency's line in a lock file.
    pub fn locked(&self, version: &str) -> Self {
        Self {
            name: self.name.clone(),
            version: version.into(),
            repository: self.repository.clone(),
            ..Self::default()
        }
    }
}

impl Lock {
    pub fn new(declared: &[Dependency], locked: Vec<Dependency>) -> Self {
        Self {
            digest: digest(&(declared, &locked)),
            dependencies: locked,
        }
    }

    pub fn is_for(&self, declared: &[Dependency]) -> bool {
        self.digest == digest(&(declared, &self.dependencies))
    }

    /// As [`Lock::is_for`], for a file that Helm 2 wrote.
    pub fn is_helm2_for(&self, declared: &[Dependency]) -> bool {
        self.digest == digest(&serde_json::json!({ "dependencies": declared }))
    }

    /// The time is fixed, because a release is cached by the bytes of its chart.
    pub fn to_yaml(&self) -> String {
        let mut text = "dependencies:\n".to_owned();
        for locked in &self.dependencies {
            let [name, repository, version] = [&locked.name, &locked.repository, &locked.version]
                .map(|text| Value::from(text.as_str()));
            let _ = writeln!(
                text,
                "- name: {name}\n  repository: {repository}\n  version: {version}"
            );
        }
        text + &format!(
            "digest: {}\ngenerated: \"1970-01-01T00:00:00Z\"\n",
            self.digest
        )
    }
}

/// The hash of the JSON that Go would write.
fn digest(value: &impl Serialize) -> String {
    let mut json = serde_json::to_string(value).unwrap_or_default();
    for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        json = json.replace(special, &format!("\\u{:04x}", u32::from(special)));
    }
    format!("sha256:{}", sha256(json.as_bytes()))
}

/// As in helm, only the first document counts, and the last of two equal keys.
pub fn parse<T: DeserializeOwned + Default>(file: &str, bytes: &[u8]) -> Result<T, Error> {
    let options = serde_saphyr::options! {
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    let text = crate::text::decode(bytes);
    let mut text = text.as_bytes();
    let first = serde_saphyr::read_with_options::<_, Option<T>>(&mut text, options).next();
    let first = first
        .transpose()
        .map_err(|error| Error::invalid(file, error.to_string()))?;
    Ok(first.flatten().unwrap_or_default())
}

/// A scalar as helm turns it into text: an unquoted `1.10` is `1.1`, and a line break a space.
fn text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(input)? {
        Value::Null => String::new(),
        Value::String(text) => text.replace(char::is_whitespace, " "),
        Value::Number(number) if number.is_f64() => {
            (number.as_f64().unwrap_or(0.0) as f32).to_string()
        }
        Value::Array(_) | Value::Object(_) => {
            return Err(serde::de::Error::custom("expected text"));
        }
        other => other.to_string(),
    })
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

fn sorted<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Value>, D::Error> {
    let mut values: Vec<Value> = or_default(input)?;
    values.iter_mut().for_each(Value::sort_all_objects);
    Ok(values)
}
