//! From a generator to the parameters of its Applications.

use anyhow::{Context, anyhow, bail};
use serde_json::{Value, json};

use super::evaluation::{Evaluation, Stop, all};
use super::git;
use super::parameters::{Parameters, flag, flatten, list, only, overlay, parse, printed, word};
use super::selector::Selector;
use crate::argocd::offline::Unknowable;

/// The generators that need only files, with their fields.
const OFFLINE: [(&str, &[&str]); 5] = [
    ("list", &["elements", "elementsYaml", "template"]),
    ("clusters", &["selector", "values", "flatList", "template"]),
    (
        "git",
        &[
            "repoURL",
            "revision",
            "directories",
            "files",
            "pathParamPrefix",
            "values",
            "requeueAfterSeconds",
            "template",
        ],
    ),
    ("matrix", &["generators", "template"]),
    ("merge", &["generators", "mergeKeys", "template"]),
];
const ONLINE: [&str; 4] = [
    "pullRequest",
    "scmProvider",
    "clusterDecisionResource",
    "plugin",
];

/// One item of a `generators` list.
pub struct Generator<'a> {
    kind: &'a str,
    pub fields: &'a Value,
    selector: Selector,
}

impl<'a> Generator<'a> {
    /// An item may name several, which share its selector.
    pub fn read(item: &'a Value) -> anyhow::Result<Vec<Self>> {
        let known = [&OFFLINE.map(|(kind, _)| kind)[..], &ONLINE, &["selector"]].concat();
        only(item, "a generator", &known)?;
        let mut generators = Vec::new();
        for (kind, fields) in item.as_object().into_iter().flatten() {
            if let Some((_, known)) = OFFLINE.iter().find(|(known, _)| known == kind) {
                only(fields, &format!("the {kind} generator"), known)?;
            }
            if kind != "selector" && !fields.is_null() {
                let selector = Selector::read(&item["selector"])?;
                generators.push(Self {
                    kind,
                    fields,
                    selector,
                });
            }
        }
        if generators.is_empty() {
            bail!("a generator is empty; write `clusters: {{}}` for all clusters");
        }
        Ok(generators)
    }

    fn nested(item: &'a Value) -> anyhow::Result<Self> {
        let [only] = <[Self; 1]>::try_from(Self::read(item)?).map_err(|_| {
            anyhow!("two generators share one item of a list; give each its own dash")
        })?;
        Ok(only)
    }

    /// `outer` are the parameters that the first generator of a matrix gave.
    pub fn parameters(
        &self,
        pass: &Evaluation,
        outer: &Parameters,
    ) -> Result<Vec<Parameters>, Stop> {
        if ONLINE.contains(&self.kind) {
            let reason = format!("its {} generator asks a server", self.kind);
            return Err(Unknowable(reason).into());
        }
        let fields = match outer.is_empty() {
            true => self.fields.clone(),
            false => with_outer(self.fields, outer, pass)?,
        };
        let values = &fields["values"];
        let nested = pass.go.is_some();
        let mut found = match self.kind {
            "list" => elements(&fields, nested)?,
            "clusters" => clusters(&fields, values, pass)?,
            "git" => {
                let files = pass.files((word(&fields, "repoURL")?, word(&fields, "revision")?))?;
                with_values(git::parameters(&fields, files, nested)?, values, pass)?
            }
            "matrix" => matrix(&fields, pass)?,
            _ => merge(&fields, pass)?,
        };
        found.retain(|it| self.selector.is_empty() || self.selector.matches(&flatten(it)));
        Ok(found)
    }
}

/// A generator's fields with the parameters of a matrix's first. At any depth, `values` and
/// `template` are left for their own generator's parameters.
fn with_outer(generator: &Value, outer: &Parameters, pass: &Evaluation) -> Result<Value, Stop> {
    let item = |item: &Value| {
        each_field(item, |key, value| match key {
            "selector" => pass.substitute(value, outer),
            _ => with_outer(value, outer, pass),
        })
    };
    each_field(generator, |key, value| match (key, value) {
        ("values" | "template", _) => Ok(value.clone()),
        ("generators", Value::Array(items)) => Ok(all(items.iter().map(item))?.into()),
        _ => pass.substitute(value, outer),
    })
}

/// Anything but a mapping stays as it is.
fn each_field(
    object: &Value,
    change: impl Fn(&str, &Value) -> Result<Value, Stop>,
) -> Result<Value, Stop> {
    let Value::Object(fields) = object else {
        return Ok(object.clone());
    };
    let field = |(key, value): (&String, &Value)| Ok((key.clone(), change(key, value)?));
    Ok(Parameters::from_iter(all(fields.iter().map(field))?).into())
}

fn elements(generator: &Value, nested: bool) -> anyhow::Result<Vec<Parameters>> {
    let mapping = |element: &Value| {
        let parameters = element.as_object().cloned();
        parameters.context("each element of a list generator must be a mapping")
    };
    let mut found = Vec::new();
    for element in list(generator, "elements")? {
        let mut parameters = mapping(element)?;
        if !nested {
            if let Some(values) = parameters.remove("values") {
                let values = mapping(&values)?.into_iter();
                parameters.extend(values.map(|(key, value)| (format!("values.{key}"), value)));
            }
            if let Some((key, _)) = parameters.iter().find(|(_, value)| !value.is_string()) {
                bail!("the list element's {key} must be a string; quote it, or set goTemplate");
            }
        }
        found.push(parameters);
    }
    let text = generator["elementsYaml"].as_str().unwrap_or_default();
    let further = json!({ "elementsYaml": parse(text).context("elementsYaml")? });
    for element in list(&further, "elementsYaml")? {
        found.push(mapping(element)?);
    }
    Ok(found)
}

fn clusters(generator: &Value, values: &Value, pass: &Evaluation) -> Result<Vec<Parameters>, Stop> {
    let Some(clusters) = pass.clusters else {
        let reason = "its clusters generator needs Argo CD's cluster Secrets; pass --clusters FILE";
        return Err(Unknowable(reason.into()).into());
    };
    let selector = Selector::read(&generator["selector"])?;
    let found = clusters.parameters(&selector, pass.go.is_some());
    let found = with_values(found, values, pass)?;
    Ok(match flag(generator, "flatList")? {
        true => vec![Parameters::from_iter([("clusters".into(), json!(found))])],
        false => found,
    })
}

/// Adds a generator's `values`, which are templates over its other parameters.
fn with_values(
    found: Vec<Parameters>,
    values: &Value,
    pass: &Evaluation,
) -> Result<Vec<Parameters>, Stop> {
    let Some(values) = values.as_object().filter(|values| !values.is_empty()) else {
        return Ok(found);
    };
    let templates: Value = values.values().map(printed).collect();
    all(found.into_iter().map(|mut parameters| {
        let texts = pass.substitute(&templates, &parameters)?;
        let texts = texts.as_array().into_iter().flatten().cloned();
        let values = values.keys().cloned().zip(texts);
        match pass.go {
            Some(_) => parameters.extend([("values".to_owned(), values.collect())]),
            None => parameters.extend(values.map(|(key, text)| (format!("values.{key}"), text))),
        }
        Ok(parameters)
    }))
}

fn matrix(generator: &Value, pass: &Evaluation) -> Result<Vec<Parameters>, Stop> {
    let [first, second] = list(generator, "generators")? else {
        return Err(anyhow!("a matrix needs exactly two generators").into());
    };
    let (first, second) = (Generator::nested(first)?, Generator::nested(second)?);
    let rows = first.parameters(pass, &Parameters::new())?;
    let rows = all(rows.iter().map(|outer| {
        let mut row = second.parameters(pass, outer)?;
        for inner in &mut row {
            combine(inner, outer, pass.go.is_some())?;
        }
        Ok(row)
    }))?;
    Ok(rows.concat())
}

fn combine(inner: &mut Parameters, outer: &Parameters, nested: bool) -> anyhow::Result<()> {
    if nested {
        overlay(inner, outer);
        return Ok(());
    }
    for (key, value) in outer {
        let other = inner.insert(key.clone(), value.clone());
        if other.is_some_and(|other| printed(&other) != printed(value)) {
            bail!("both generators of a matrix give {key}; rename one, or set pathParamPrefix");
        }
    }
    inner.values_mut().for_each(|it| *it = printed(it).into());
    Ok(())
}

fn merge(generator: &Value, pass: &Evaluation) -> Result<Vec<Parameters>, Stop> {
    let (generators, keys) = (
        list(generator, "generators")?,
        list(generator, "mergeKeys")?,
    );
    if generators.len() < 2 || keys.is_empty() {
        return Err(anyhow!("a merge needs mergeKeys, and two or more generators").into());
    }
    let key = |parameters: &Parameters| -> Vec<Option<Value>> {
        let value = |key| parameters.get(&printed(key)).cloned();
        keys.iter().map(value).collect()
    };
    let keyed = |item| {
        let found = Generator::nested(item)?.parameters(pass, &Parameters::new())?;
        let mut keyed: Vec<(_, Parameters)> = Vec::new();
        for parameters in found {
            let key = key(&parameters);
            if keyed.iter().any(|(other, _)| *other == key) {
                let (keys, key) = (json!(keys), json!(key));
                return Err(anyhow!("a merged generator gives {keys} = {key} twice").into());
            }
            keyed.push((key, parameters));
        }
        Ok(keyed)
    };
    let mut layers = all(generators.iter().map(keyed))?.into_iter();
    let mut base = layers.next().unwrap_or_default();
    for (key, over) in layers.flatten() {
        if let Some((_, under)) = base.iter_mut().find(|(other, _)| *other == key) {
            overlay(under, &over);
        }
    }
    Ok(base.into_iter().map(|(_, merged)| merged).collect())
}
