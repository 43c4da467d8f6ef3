//! Has helm execute Go templates, many in one run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use regex::Regex;
use serde_json::json;

use super::go::{self, MissingKey};
use crate::config::Settings;
use crate::process::{Access, Command, Spawner};
use crate::task::lock;
use crate::{helm, manifest, text};

const CHART: [(&str, &str); 3] = [
    ("Chart.yaml", "{apiVersion: v2, name: set, version: 1.0.0}"),
    (
        "templates/_functions.tpl",
        include_str!("chart/templates/_functions.tpl"),
    ),
    (
        "templates/results.yaml",
        include_str!("chart/templates/results.yaml"),
    ),
];

/// One template for one set of parameters.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Execution {
    pub template: String,
    /// As JSON.
    pub parameters: Arc<str>,
    pub missing: MissingKey,
}

/// Remembers its results, so the second side of a diff asks helm only about what changed.
pub struct Engine<'a> {
    settings: &'a Settings,
    spawner: &'a Spawner,
    sandbox: bool,
    results: Mutex<HashMap<Execution, String>>,
}

impl<'a> Engine<'a> {
    pub fn new(settings: &'a Settings, spawner: &'a Spawner, sandbox: bool) -> Self {
        Self {
            settings,
            spawner,
            sandbox,
            results: Mutex::default(),
        }
    }

    pub(super) fn result(&self, execution: &Execution) -> Option<String> {
        lock(&self.results).get(execution).cloned()
    }

    /// Afterwards each has a [`Engine::result`].
    pub(super) async fn run(&self, executions: Vec<Execution>) -> anyhow::Result<()> {
        let (mut templates, mut parameters) = (Vec::new(), Vec::new());
        let mut jobs = Vec::new();
        for it in &executions {
            let template = position(&mut templates, (&*it.template, it.missing));
            jobs.push([template, position(&mut parameters, &*it.parameters)]);
        }
        let dir = tempfile::tempdir().context("cannot make a temporary directory")?;
        let chart = dir.path().join("set");
        std::fs::create_dir_all(chart.join("templates"))?;
        for (name, text) in CHART {
            std::fs::write(chart.join(name), text)?;
        }
        for (number, (template, missing)) in templates.iter().enumerate() {
            let text = go::for_helm(template, *missing).with_context(|| in_template(template))?;
            std::fs::write(chart.join(format!("templates/_{number}.tpl")), text)?;
        }
        let (jobs, parameters) = (json!(jobs), parameters.join(","));
        let input = format!(r#"{{"jobs":{jobs},"parameters":[{parameters}]}}"#);
        std::fs::write(dir.path().join("input.json"), input)?;

        let output = self.spawner.run(self.command(dir.path())?).await?;
        if !output.status.success() {
            let (number, cause) = explain(&text::decode(&output.stderr));
            match number.and_then(|number| templates.get(number)) {
                Some((template, _)) => bail!("{}: {cause}", in_template(template)),
                None => bail!("in a template: {cause}"),
            }
        }
        let results = results(&text::decode(&output.stdout))
            .filter(|results| results.len() == executions.len())
            .context("helm did not print the result of each template")?;
        lock(&self.results).extend(executions.into_iter().zip(results));
        Ok(())
    }

    fn command(&self, dir: &Path) -> anyhow::Result<Command> {
        let program = helm::locate(self.settings)
            .context("helm is not installed, and it executes Go templates; put it on PATH")?;
        let args = ["template", "./set", "--set-file=input=input.json"];
        let inherited = self.settings.env.iter();
        Ok(Command {
            access: self.sandbox.then(|| Access {
                read: vec![PathBuf::from(dir), program.clone()],
                ..Access::default()
            }),
            program,
            args: args.map(Into::into).into(),
            env: inherited
                .filter(|(name, _)| !self.sandbox || *name == "PATH")
                .collect(),
            cwd: dir.into(),
            ..Command::default()
        })
    }
}

/// Where `item` is in `known`, after adding it if need be.
fn position<T: PartialEq>(known: &mut Vec<T>, item: T) -> usize {
    known.iter().rposition(|it| *it == item).unwrap_or_else(|| {
        known.push(item);
        known.len() - 1
    })
}

fn in_template(template: &str) -> String {
    let short: String = template.chars().take(120).collect();
    format!("in the template {short:?}")
}

fn results(stdout: &str) -> Option<Vec<String>> {
    let documents = manifest::parse_file(stdout).ok()?;
    let results = documents.first()?.get(&["results"])?.items().iter();
    results
        .map(|result| Some(text::decode(&BASE64_STANDARD.decode(result.text()).ok()?).into()))
        .collect()
}

/// The number of the template that failed, and the cause without the chart's insides.
fn explain(stderr: &str) -> (Option<usize>, String) {
    static FILE: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"templates/_(\d+)\.tpl"));
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r#"(?s)^.*(?:>:|error at \([^)]*\):)"#));
    let number = FILE.captures(stderr).and_then(|it| it[1].parse().ok());
    let said = stderr.split("Use --debug").next().unwrap_or_default();
    (number, PLACE.replace(said, "").trim().to_owned())
}
