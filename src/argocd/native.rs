//! Turns a native Helm source's settings into the plugin parameters that render the same.

use std::path::Component;

use anyhow::{anyhow, bail};
use serde_json::json;

use super::fields::Field;
use super::inputs::Inputs;
use super::offline::Unknowable;
use super::overrides::{Cluster, kube_version};
use super::source::{Ref, Source, split_ref};

const FIELDS: [&str; 15] = [
    "valueFiles",
    "values",
    "valuesObject",
    "parameters",
    "fileParameters",
    "releaseName",
    "namespace",
    "kubeVersion",
    "apiVersions",
    "ignoreMissingValueFiles",
    "skipCrds",
    "skipTests",
    "skipSchemaValidation",
    "passCredentials",
    "version",
];

/// Does nothing for a directory without a `helm:` block, which is left to auto-discovery.
pub fn translate(
    helm: &Field,
    source: &Source,
    refs: &[Ref],
    inputs: &mut Inputs,
) -> anyhow::Result<()> {
    if helm.node().is_none() && source.chart.is_none() {
        return Ok(());
    }
    helm.only(&FIELDS)?;
    inputs.set("allow-empty", json!("true"));
    inputs.set("server-side-apply-large", json!("false"));
    for (field, parameter) in [
        ("skipCrds", "skip-crds"),
        ("skipTests", "skip-tests"),
        ("skipSchemaValidation", "skip-schema-validation"),
        ("ignoreMissingValueFiles", "ignore-missing-value-files"),
    ] {
        inputs.set(parameter, json!(helm.get(field).flag()?.to_string()));
    }
    if let Some(name) = helm.get("releaseName").word()? {
        inputs.set("release-name", json!(name));
    }
    if let Some(values) = helm.get("valuesObject").node() {
        inputs.set("values", json!(values.to_yaml()));
    } else if let Some(values) = helm.get("values").text()? {
        inputs.set("values", json!(values));
    }
    for parameter in helm.get("parameters").items()? {
        let name = if parameter.get("forceString").flag()? {
            "set-string"
        } else {
            "set"
        };
        let value = inputs.expand(parameter.get("value").text()?.unwrap_or_default());
        inputs.set(name, json!({ parameter.get("name").required()?: value }));
    }

    let mut first_ref = None::<String>;
    let mut local = |file: &str, inputs: &Inputs| {
        if let Some((lender, _)) = split_ref(file.trim(), refs)
            && (lender.is_elsewhere
                || *first_ref.get_or_insert(lender.repository.clone()) != lender.repository)
        {
            bail!(
                "the value file {file} is in another git repository than the app's other files, \
                 and only one is checked out here; use `argocd app manifests`, or render a copy of \
                 the Application that names local files"
            );
        }
        value_file(file.trim(), source, refs, inputs)
    };
    let mut files = Vec::new();
    for file in helm.get("valueFiles").texts()? {
        files.push(local(file, inputs)?);
    }
    inputs.set("value-files", json!(files));
    for parameter in helm.get("fileParameters").items()? {
        let file = local(parameter.get("path").required()?, inputs)?;
        inputs.set(
            "set-file",
            json!({ parameter.get("name").required()?: file }),
        );
    }

    let version = helm.get("kubeVersion").word()?.map(kube_version);
    let refused = |fix| anyhow!("helm.kubeVersion: {fix}");
    inputs.read_cluster(&Cluster {
        kube_version: version.transpose().map_err(refused)?,
        api_versions: helm.get("apiVersions").texts()?.join(","),
        namespace: helm.get("namespace").word()?.map(str::to_owned),
    });
    Ok(())
}

/// The file relative to the source's directory. A `$ref` is taken to be the repository at hand.
fn value_file(
    file: &str,
    source: &Source,
    refs: &[Ref],
    inputs: &Inputs,
) -> anyhow::Result<String> {
    let is_level = |part: &Component| matches!(part, Component::Normal(_));
    let root = "../".repeat(source.path.components().filter(is_level).count());
    if let Some((_, below)) = split_ref(file, refs) {
        return Ok(root + &inputs.expand(below));
    }
    let file = inputs.expand(file);
    if source.chart.is_some() && !file.contains("://") {
        bail!(Unknowable(format!(
            "the value file {file} is inside the remote chart; `helm pull --untar` the chart, and render its directory"
        )));
    }
    Ok(file
        .strip_prefix('/')
        .map_or(file.clone(), |below| root + below))
}
