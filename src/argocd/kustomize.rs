//! A native Kustomize source's settings. Argo CD writes them into the kustomization, and so does this.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use serde_json::{Value, json};

use super::fields::{self, Field};
use super::inputs::Inputs;
use super::overrides::{Cluster, kube_version};
use crate::manifest::Node;

pub const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

const FIELDS: [&str; 18] = [
    "namePrefix",
    "nameSuffix",
    "namespace",
    "images",
    "replicas",
    "commonLabels",
    "forceCommonLabels",
    "labelWithoutSelector",
    "labelIncludeTemplates",
    "commonAnnotations",
    "forceCommonAnnotations",
    "commonAnnotationsEnvsubst",
    "patches",
    "components",
    "ignoreMissingComponents",
    "kubeVersion",
    "apiVersions",
    "version",
];

/// `dir` is the source's directory in the copy `repo`.
pub fn translate(
    block: &Field,
    repo: &Path,
    dir: &Path,
    inputs: &mut Inputs,
) -> anyhow::Result<()> {
    block.only(&FIELDS)?;
    let images = block.get("images").texts()?.into_iter();
    let images: Vec<_> = images.map(|image| inputs.expand(image.trim())).collect();
    if !images.is_empty() {
        inputs.set("kustomize-images", json!(images));
    }
    let version = block.get("kubeVersion").word()?.map(kube_version);
    let refused = |fix| anyhow!("kustomize.kubeVersion: {fix}");
    inputs.read_cluster(&Cluster {
        kube_version: version.transpose().map_err(refused)?,
        api_versions: block.get("apiVersions").texts()?.join(","),
        namespace: None,
    });

    let mut names = KUSTOMIZATIONS.iter().map(|name| dir.join(name));
    // Without a kustomization, the render says what is missing.
    let Some(name) = names.find(|name| repo.join(name).is_file()) else {
        return Ok(());
    };
    if block.node().is_none() {
        return Ok(());
    }
    let (file, name) = (repo.join(&name), name.to_string_lossy());
    let committed = fields::documents(&file, &name)?.first().map(Node::to_json);
    let committed = committed.filter(Value::is_object).unwrap_or(json!({}));
    let mut edited = committed.clone();
    edit(&mut edited, block, &repo.join(dir), inputs).context(name.to_string())?;
    if edited != committed {
        // Not through a link, which other apps may share.
        std::fs::remove_file(&file)?;
        std::fs::write(&file, Node::from(&edited).to_yaml())?;
    }
    Ok(())
}

fn edit(file: &mut Value, block: &Field, dir: &Path, inputs: &Inputs) -> anyhow::Result<()> {
    for key in ["namePrefix", "nameSuffix", "namespace"] {
        if let Some(word) = block.get(key).word()? {
            file[key] = json!(word);
        }
    }
    for replica in block.get("replicas").items()? {
        let (name, count) = (replica.get("name").required()?, replica.get("count"));
        let number: Option<u32> = count.required()?.parse().ok();
        let number = number.with_context(|| format!("{} must be a number", count.path()))?;
        let replicas = list(file, "replicas")?;
        replicas.retain(|old| old["name"] != name);
        replicas.push(json!({ "name": name, "count": number }));
    }

    let (labels, force) = (block.get("commonLabels"), block.get("forceCommonLabels"));
    if !block.get("labelWithoutSelector").flag()? {
        add(file, "commonLabels", &labels, &force, Some(inputs))?;
    } else if labels.node().is_some() {
        let templates = block.get("labelIncludeTemplates").flag()?;
        let mut entry = json!({ "includeTemplates": templates });
        add(&mut entry, "pairs", &labels, &force, Some(inputs))?;
        list(file, "labels")?.push(entry);
    }
    let expands = block.get("commonAnnotationsEnvsubst").flag()?;
    add(
        file,
        "commonAnnotations",
        &block.get("commonAnnotations"),
        &block.get("forceCommonAnnotations"),
        expands.then_some(inputs),
    )?;

    for patch in block.get("patches").items()? {
        list(file, "patches")?.extend(patch.node().map(Node::to_json));
    }
    let optional = block.get("ignoreMissingComponents").flag()?;
    for component in block.get("components").texts()? {
        if !optional || dir.join(component).exists() {
            let components = list(file, "components")?;
            if !components.contains(&json!(component)) {
                components.push(json!(component));
            }
        }
    }
    Ok(())
}

fn list<'a>(file: &'a mut Value, key: &str) -> anyhow::Result<&'a mut Vec<Value>> {
    if file[key].is_null() {
        file[key] = json!([]);
    }
    let items = file[key].as_array_mut();
    items.with_context(|| format!("{key} must be a list"))
}

/// Adds `pairs` to the map `key`, with variables expanded if there are `inputs`.
fn add(
    file: &mut Value,
    key: &str,
    pairs: &Field,
    force: &Field,
    inputs: Option<&Inputs>,
) -> anyhow::Result<()> {
    for (name, value) in pairs.entries()? {
        let map = &mut file[key];
        if !map.is_object() && !map.is_null() {
            bail!("{key} must be a mapping");
        }
        if !map[name].is_null() && !force.flag()? {
            bail!(
                "{key} has {name} already; remove one, or set {}",
                force.path()
            );
        }
        let text = value.text()?.unwrap_or_default();
        map[name] = json!(inputs.map_or(text.into(), |inputs| inputs.expand(text)));
    }
    Ok(())
}
