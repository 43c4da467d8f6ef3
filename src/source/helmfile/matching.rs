//! Makes sure that the environment and every selector matched something.

use super::command::{Choice, CommandLine, NO_MATCH};
use super::recording::Recorder;
use crate::request::Error;

/// The command that lists releases without firing a hook.
const LIST: [&str; 3] = ["list", "--skip-charts", "--output=json"];

/// A release, as that command prints it.
#[derive(serde::Deserialize)]
pub struct Listed {
    pub name: String,
    /// Whether its `condition:` holds.
    pub enabled: bool,
    pub installed: bool,
    /// `KEY:VALUE,…`, with the name, namespace and chart among them.
    #[serde(default)]
    labels: String,
}

impl Listed {
    pub fn label(&self, key: &str) -> Option<&str> {
        let mut labels = self.labels.split(',').filter_map(|it| it.split_once(':'));
        labels.find_map(|(name, value)| (name == key).then_some(value))
    }

    fn matches(&self, selector: &str) -> bool {
        let holds = |term: &str| match (term.split_once("!="), term.split_once('=')) {
            (Some((key, value)), _) => self.label(key.trim()) != Some(value.trim()),
            (_, Some((key, value))) => self.label(key.trim()) == Some(value.trim()),
            _ => false,
        };
        selector.split(',').all(holds)
    }
}

pub fn listed(answer: &[u8]) -> Option<Vec<Listed>> {
    let listed: Option<Vec<Listed>> = serde_json::from_slice(answer).ok()?;
    Some(listed.unwrap_or_default())
}

/// For a helmfile in which no release matched.
pub async fn check_environment(
    recorder: &Recorder<'_>,
    line: &CommandLine,
    file: &Option<String>,
    choice: &Choice,
) -> Result<(), Error> {
    let Some(name) = line
        .environment
        .as_deref()
        .filter(|name| *name != "default")
    else {
        return Ok(());
    };
    // For an environment that it does not know, helmfile prints nothing and succeeds.
    let args = line.other(&["print-env"], file, choice);
    let described = recorder.run(args, false).await?;
    if described.status.success() && !described.stdout.trim_ascii().is_empty() {
        return Ok(());
    }
    Err(Error::Absent(format!(
        "the helmfile defines no environment {name:?}; correct the environment parameter, or add it under `environments:`"
    )))
}

/// `rendered` are the releases' names; `matched` is whether helmfile found any release at all. A
/// selector may also match a release that its `condition:` switches off.
pub async fn check_selectors(
    recorder: &Recorder<'_>,
    line: &CommandLine,
    choice: &Choice,
    rendered: &[&str],
    matched: bool,
) -> Result<(), Error> {
    // helmfile is content if one selector of several matches; the others' releases would be pruned.
    let mut doubtful: Vec<&String> = line.selectors.iter().collect();
    doubtful.retain(|selector| {
        let name = selector.strip_prefix("name=");
        !(matched && line.selectors.len() == 1 || name.is_some_and(|it| rendered.contains(&it)))
    });
    let mut choice = Choice {
        namespace: (choice.namespace.clone()).filter(|_| !line.selects_by_namespace()),
        way: choice.way,
        selectors: None,
    };
    if matched && !doubtful.is_empty() {
        // It may need files that only hooks make.
        let selected = list(recorder, line, &choice).await?.ok_or(Error::Input(
            "`helmfile list` fails, so it cannot be told whether each selector matches; use one selector, or only `name=` selectors".into(),
        ))?;
        doubtful.retain(|selector| !selected.iter().any(|it| it.matches(selector)));
    }
    if !doubtful.is_empty() {
        // With any selector, helmfile leaves out what is switched off.
        choice.selectors = Some(Vec::new());
        let all = list(recorder, line, &choice).await?.unwrap_or_default();
        doubtful.retain(|selector| !all.iter().any(|it| !it.enabled && it.matches(selector)));
    }
    if doubtful.is_empty() {
        return Ok(());
    }
    let selectors: Vec<&str> = doubtful.into_iter().map(String::as_str).collect();
    Err(Error::Absent(format!(
        "no release matches the selector \"{}\" in environment {:?}; correct it, or remove it from selectors",
        selectors.join("\" or \""),
        line.environment.as_deref().unwrap_or("default")
    )))
}

/// `None` if helmfile fails.
async fn list(
    recorder: &Recorder<'_>,
    line: &CommandLine,
    choice: &Choice,
) -> Result<Option<Vec<Listed>>, Error> {
    let mut releases = Vec::new();
    for file in &line.files {
        let args = line.other(&LIST, file, choice);
        let output = recorder.run(args, false).await?;
        match listed(&output.stdout) {
            Some(listed) => releases.extend(listed),
            None if output.status.code() == Some(NO_MATCH) => {}
            None => return Ok(None),
        }
    }
    Ok(Some(releases))
}
