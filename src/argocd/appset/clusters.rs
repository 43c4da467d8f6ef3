//! Argo CD's cluster Secrets, and the parameters that they give.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::parameters::{Parameters, flatten, normalized};
use super::selector::Selector;
use crate::argocd::definition::objects;
use crate::argocd::fields::Field;
use crate::manifest::Node;
use crate::{sops, text};

const TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";
const IN_CLUSTER: &str = "https://kubernetes.default.svc";

/// The registered clusters, by name. Their credentials are never read.
#[derive(Default)]
pub struct Clusters(BTreeMap<String, Registered>);

#[derive(Default)]
struct Registered {
    server: String,
    project: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

impl Clusters {
    /// From the Secrets among `documents`. With none, there is only Argo CD's own cluster.
    pub fn read(documents: &[Node]) -> anyhow::Result<Self> {
        let mut clusters = BTreeMap::new();
        for object in objects(documents) {
            let secret = Field::root(object);
            let metadata = secret.get("metadata");
            let name = metadata.get("name").word()?.unwrap_or_default();
            let label = metadata.get("labels").get(TYPE_LABEL).word()?;
            match (secret.get("kind").word()? == Some("Secret"), label) {
                (true, Some("cluster")) => {}
                (false, Some("cluster")) => bail!("the cluster {name} needs `kind: Secret`"),
                (true, None) => {
                    tracing::warn!(
                        "the Secret {name} is no cluster: it lacks the label {TYPE_LABEL}"
                    );
                    continue;
                }
                _ => continue,
            }
            let (name, cluster) = read(&secret).with_context(|| format!("the Secret {name}"))?;
            clusters.insert(name, cluster);
        }
        Ok(Self(clusters))
    }

    /// `nested` is for Go templates.
    pub(super) fn parameters(&self, selector: &Selector, nested: bool) -> Vec<Parameters> {
        let selected = self.0.iter().filter(|(_, it)| selector.matches(&it.labels));
        let mut all: Vec<_> = selected.map(|(name, it)| it.parameters(name)).collect();
        if selector.is_empty() && self.0.values().all(|it| it.server != IN_CLUSTER) {
            let own = Registered {
                server: IN_CLUSTER.into(),
                ..Registered::default()
            };
            all.push(own.parameters("in-cluster"));
        }
        for parameters in all.iter_mut().filter(|_| !nested) {
            let flat = flatten(parameters).into_iter();
            *parameters = flat.map(|(key, text)| (key, text.into())).collect();
        }
        all
    }
}

impl Registered {
    fn parameters(&self, name: &str) -> Parameters {
        let mut parameters = Parameters::from_iter([
            ("name".into(), name.into()),
            ("nameNormalized".into(), normalized(name).into()),
            ("server".into(), json!(self.server)),
            ("project".into(), json!(self.project)),
        ]);
        for (key, map) in [("annotations", &self.annotations), ("labels", &self.labels)] {
            if !map.is_empty() {
                parameters.entry("metadata").or_insert(Value::Null)[key] = json!(map);
            }
        }
        parameters
    }
}

fn read(secret: &Field) -> anyhow::Result<(String, Registered)> {
    let value = |key: &str| {
        let (clear, encoded) = (
            secret.get("stringData").get(key),
            secret.get("data").get(key),
        );
        match (clear.word()?, encoded.word()?) {
            (Some(text), _) | (None, Some(text)) if text.starts_with(sops::VALUE_START) => {
                bail!("its {key} is encrypted; encrypt only `config`, or pass a decrypted copy")
            }
            (Some(text), _) => Ok(text.to_owned()),
            (None, encoded) => match BASE64_STANDARD.decode(encoded.unwrap_or_default()) {
                Ok(bytes) => Ok(text::decode(&bytes).into_owned()),
                Err(_) => bail!("data.{key} is not base64; put plain text under stringData"),
            },
        }
    };
    let strings = |key: &str| -> anyhow::Result<BTreeMap<String, String>> {
        let mut strings = BTreeMap::new();
        for (key, value) in secret.get("metadata").get(key).entries()? {
            strings.insert(key.into(), value.text()?.unwrap_or_default().into());
        }
        // It holds the credentials.
        strings.remove("kubectl.kubernetes.io/last-applied-configuration");
        Ok(strings)
    };
    let cluster = Registered {
        server: value("server")?,
        project: value("project")?,
        labels: strings("labels")?,
        annotations: strings("annotations")?,
    };
    Ok((value("name")?, cluster))
}
