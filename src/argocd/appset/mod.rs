//! Generates an ApplicationSet's Applications as its controller does, from files alone.

mod clusters;
mod engine;
mod evaluation;
mod generators;
mod git;
mod go;
mod parameters;
mod selector;

pub use clusters::Clusters;
pub use engine::Engine;
pub use evaluation::Files;

use anyhow::{Context, anyhow, bail};
use serde_json::{Value, json};

use super::offline::Unknowable;
use crate::manifest::Node;
use evaluation::{Evaluation, Stop, all};
use generators::Generator;
use go::MissingKey;
use parameters::{Parameters, flag, list, only, parse, printed};

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

#[derive(Default)]
pub struct Generated {
    pub applications: Vec<Node<'static>>,
    /// Why there may be more, for each generator that cannot be followed here.
    pub unknown: Vec<Unknowable>,
}

/// `checkout` gives the files of a `repoURL` at a revision.
pub async fn generate(
    set: &Node<'_>,
    clusters: Option<&Clusters>,
    engine: &Engine<'_>,
    checkout: impl AsyncFn(&str, &str) -> anyhow::Result<Files>,
) -> anyhow::Result<Generated> {
    let set = set.to_json();
    let spec = &set["spec"];
    if list(spec, "generators")?.is_empty() || !spec["template"].is_object() {
        bail!("it needs spec.generators and spec.template");
    }
    let mut generators = Vec::new();
    for item in list(spec, "generators")? {
        generators.extend(Generator::read(item)?);
    }
    let mut pass = Evaluation {
        engine,
        go: syntax(spec)?,
        clusters,
        revisions: Default::default(),
        lacks: Default::default(),
    };
    loop {
        let mut generated = Generated::default();
        let mut is_whole = true;
        for generator in &generators {
            match applications(&set, generator, &pass) {
                Ok(found) => generated.applications.extend(found.iter().map(Node::from)),
                Err(Stop::Waiting) => is_whole = false,
                Err(Stop::Error(error)) => generated.unknown.push(error.downcast()?),
            }
        }
        if is_whole {
            return Ok(generated);
        }
        let lacks = pass.lacks.take();
        if !lacks.executions.is_empty() {
            engine.run(lacks.executions).await?;
        }
        for revision in lacks.revisions {
            let files = match checkout(&revision.0, &revision.1).await {
                Ok(files) => Ok(files),
                Err(error) => Err(error.downcast::<Unknowable>()?),
            };
            pass.revisions.insert(revision, files);
        }
    }
}

fn syntax(spec: &Value) -> anyhow::Result<Option<MissingKey>> {
    let mut missing = MissingKey::Invalid;
    for option in list(spec, "goTemplateOptions")? {
        missing = match printed(option).trim() {
            "missingkey=default" | "missingkey=invalid" => MissingKey::Invalid,
            "missingkey=zero" => MissingKey::Zero,
            "missingkey=error" => MissingKey::Error,
            other => bail!("goTemplateOptions has {other:?}; did you mean missingkey=error?"),
        };
    }
    Ok(flag(spec, "goTemplate")?.then_some(missing))
}

fn applications(set: &Value, generator: &Generator, pass: &Evaluation) -> Result<Vec<Value>, Stop> {
    let spec = &set["spec"];
    let mut template = generator.fields["template"].clone();
    fill(&mut template, &spec["template"]);
    only(&template, "the template", &["metadata", "spec"])?;
    let fields = ["name", "namespace", "labels", "annotations", "finalizers"];
    only(&template["metadata"], "the template's metadata", &fields)?;
    let preserves = flag(&spec["syncPolicy"], "preserveResourcesOnDeletion")?;

    let application = |parameters: Parameters| {
        let patch = pass.substitute(&spec["templatePatch"], &parameters);
        let mut own = template.clone();
        if !parameters.is_empty() {
            own = pass.substitute(&template, &parameters)?;
            if !preserves && is_empty(&own["metadata"]["finalizers"]) {
                own["metadata"]["finalizers"] = json!([FINALIZER]);
            }
        }
        if let Some(text) = patch?.as_str() {
            apply_patch(&mut own, text).context("templatePatch")?;
        }
        let mut application = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": own["metadata"],
            "spec": own["spec"],
        });
        let namespace = json!({ "metadata": { "namespace": set["metadata"]["namespace"] } });
        merge_patch(&mut application, &namespace);
        Ok(application)
    };
    let found = generator.parameters(pass, &Parameters::new())?;
    all(found.into_iter().map(application))
}

/// Gives a generator's own template what it leaves empty.
fn fill(own: &mut Value, shared: &Value) {
    match (own, shared) {
        (own, _) if is_empty(own) => *own = shared.clone(),
        (Value::Object(own), Value::Object(shared)) => {
            for (key, value) in shared {
                let field = own.entry(key).or_insert(Value::Null);
                if key != "valuesObject" || field.is_null() {
                    fill(field, value);
                }
            }
        }
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        _ => false,
    }
}

/// A patch adds to the finalizers, replaces any other list, and cannot change the project.
fn apply_patch(application: &mut Value, text: &str) -> anyhow::Result<()> {
    let mut patch = match parse(text)? {
        Value::Null => return Ok(()),
        patch @ Value::Object(_) => patch,
        _ => return Err(anyhow!("it must give a mapping")),
    };
    if let Some(Value::Array(added)) = patch.pointer_mut("/metadata/finalizers") {
        for old in list(&application["metadata"], "finalizers")? {
            if !added.contains(old) {
                added.push(old.clone());
            }
        }
    }
    let project = json!({ "spec": { "project": application["spec"]["project"] } });
    merge_patch(application, &patch);
    merge_patch(application, &project);
    Ok(())
}

/// RFC 7386.
fn merge_patch(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        *target = patch.clone();
        return;
    };
    let mut fields = match target.take() {
        Value::Object(fields) => fields,
        _ => Parameters::new(),
    };
    for (key, change) in changes {
        match change {
            Value::Null => drop(fields.shift_remove(key)),
            _ => merge_patch(fields.entry(key).or_insert(Value::Null), change),
        }
    }
    *target = fields.into();
}
