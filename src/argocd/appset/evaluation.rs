//! One pass over an ApplicationSet, and the substitution of parameters.
//!
//! A pass runs no program. It notes what it lacks, and goes on with whatever does not depend on
//! that, so that one run of helm serves a whole level of generators.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::clusters::Clusters;
use super::engine::{Engine, Execution};
use super::go::MissingKey;
use super::parameters::Parameters;
use crate::argocd::offline::Unknowable;
use crate::text::pattern;

/// A repository at one revision.
pub struct Files {
    pub root: PathBuf,
    /// Of its files and links, relative to `root`.
    pub paths: Vec<String>,
}

/// A `repoURL` and a revision.
pub type Revision = (String, String);

/// Why a pass gave no result.
pub enum Stop {
    /// It lacks something that it has noted.
    Waiting,
    /// A fault, or an [`Unknowable`].
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

impl From<Unknowable> for Stop {
    fn from(reason: Unknowable) -> Self {
        Self::Error(reason.into())
    }
}

pub struct Evaluation<'a> {
    pub engine: &'a Engine<'a>,
    /// `None` without `goTemplate`.
    pub go: Option<MissingKey>,
    pub clusters: Option<&'a Clusters>,
    pub revisions: HashMap<Revision, Result<Files, Unknowable>>,
    pub lacks: RefCell<Lacks>,
}

#[derive(Default)]
pub struct Lacks {
    pub executions: Vec<Execution>,
    pub revisions: HashSet<Revision>,
}

impl Evaluation<'_> {
    pub fn files(&self, revision: Revision) -> Result<&Files, Stop> {
        let Some(files) = self.revisions.get(&revision) else {
            self.lacks.borrow_mut().revisions.insert(revision);
            return Err(Stop::Waiting);
        };
        files.as_ref().map_err(|reason| reason.clone().into())
    }

    /// `value` with the parameters in each of its strings and keys. As in Argo CD, fields that are
    /// null are dropped.
    pub fn substitute(&self, value: &Value, parameters: &Parameters) -> Result<Value, Stop> {
        let json: Arc<str> = Value::Object(parameters.clone()).to_string().into();
        each_text(value, &|template| match self.go {
            _ if !template.contains("{{") => Ok(template.to_owned()),
            None => Ok(replace_tags(template, parameters)),
            Some(missing) => self.execute(Execution {
                template: template.to_owned(),
                parameters: json.clone(),
                missing,
            }),
        })
    }

    fn execute(&self, execution: Execution) -> Result<String, Stop> {
        self.engine.result(&execution).ok_or_else(|| {
            self.lacks.borrow_mut().executions.push(execution);
            Stop::Waiting
        })
    }
}

/// Every result, or the first stop. Unlike `collect`, it computes them all.
pub fn all<T>(results: impl Iterator<Item = Result<T, Stop>>) -> Result<Vec<T>, Stop> {
    Vec::from_iter(results).into_iter().collect()
}

fn each_text(value: &Value, change: &dyn Fn(&str) -> Result<String, Stop>) -> Result<Value, Stop> {
    Ok(match value {
        Value::String(text) => change(text)?.into(),
        Value::Array(items) => all(items.iter().map(|item| each_text(item, change)))?.into(),
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(_, value)| !value.is_null());
            let fields = all(fields.map(|(key, value)| {
                let value = each_text(value, change);
                Ok((change(key)?, value?))
            }))?;
            Map::from_iter(fields).into()
        }
        other => other.clone(),
    })
}

/// The older syntax: `{{name}}` is that parameter if it is a string, and otherwise stays.
fn replace_tags(template: &str, parameters: &Parameters) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{\{(.*?)\}\}"));
    let value = |tag: &Captures| {
        let known = parameters.get(tag[1].trim()).and_then(Value::as_str);
        known.unwrap_or(&tag[0]).to_owned()
    };
    TAG.replace_all(template, value).into_owned()
}
