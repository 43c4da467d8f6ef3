//! Makes sure that the environment and every selector matched something.

use std::collections::BTreeMap;

use super::command::CommandLine;
use super::environment::Environment;
use crate::request::Error;

#[derive(serde::Deserialize)]
struct Listed {
    /// `KEY:VALUE,…`, with the name, namespace and chart among them.
    #[serde(default)]
    labels: String,
}

/// For a helmfile in which no release matched.
pub async fn check_environment(
    environment: &Environment,
    line: &CommandLine,
    file: &Option<String>,
) -> Result<(), Error> {
    let Some(name) = line
        .environment
        .as_deref()
        .filter(|name| *name != "default")
    else {
        return Ok(());
    };
    // For an environment that it does not know, helmfile prints nothing and succeeds.
    let described = environment
        .helmfile(line.other("print-env", file), false)
        .await?;
    if described.status.success() && !described.stdout.trim_ascii().is_empty() {
        return Ok(());
    }
    Err(Error::Input(format!(
        "the helmfile defines no environment {name:?}; correct the environment parameter, or add it under `environments:`"
    )))
}

/// `rendered` are the releases' names; `matched` is whether helmfile found any release at all.
pub async fn check_selectors(
    environment: &Environment,
    line: &CommandLine,
    rendered: &[&str],
    matched: bool,
) -> Result<(), Error> {
    let name = line.environment.as_deref().unwrap_or("default");
    if !matched {
        return match line.selectors.as_slice() {
            // The helmfile has no releases, which is for `allow-empty` to judge.
            [] => Ok(()),
            selectors => Err(unmatched(&selectors.join("\" or \""), name)),
        };
    }
    // helmfile is content if one selector of several matches; the others' releases would be pruned.
    let by_name = |selector: &&String| {
        selector
            .strip_prefix("name=")
            .is_some_and(|name| rendered.contains(&name))
    };
    let doubtful: Vec<_> = line
        .selectors
        .iter()
        .filter(|selector| line.selectors.len() > 1 && !by_name(selector))
        .collect();
    if doubtful.is_empty() {
        return Ok(());
    }
    let mut releases: Vec<Listed> = Vec::new();
    for file in &line.files {
        let args = [
            line.other("list", file),
            vec!["--skip-charts".into(), "--output=json".into()],
        ]
        .concat();
        let output = environment.helmfile(args, false).await?;
        match serde_json::from_slice::<Vec<Listed>>(&output.stdout) {
            Ok(listed) => releases.extend(listed),
            Err(_) if output.status.code() == Some(super::NO_MATCH) => {}
            Err(_) => {
                // It may need files that only hooks make.
                return Err(Error::Input("`helmfile list` fails, so it cannot be told whether each selector matches; use one selector, or only `name=` selectors".into()));
            }
        }
    }
    match doubtful.into_iter().find(|selector| {
        !releases
            .iter()
            .any(|release| matches(selector, &release.labels))
    }) {
        Some(selector) => Err(unmatched(selector, name)),
        None => Ok(()),
    }
}

fn unmatched(selector: &str, environment: &str) -> Error {
    Error::Input(format!(
        "no release matches the selector \"{selector}\" in environment {environment:?}; correct it, or remove it from selectors"
    ))
}

fn matches(selector: &str, labels: &str) -> bool {
    let labels: BTreeMap<_, _> = labels
        .split(',')
        .filter_map(|label| label.split_once(':'))
        .collect();
    selector
        .split(',')
        .all(|term| match (term.split_once("!="), term.split_once('=')) {
            (Some((key, value)), _) => labels.get(key.trim()) != Some(&value.trim()),
            (_, Some((key, value))) => labels.get(key.trim()) == Some(&value.trim()),
            _ => false,
        })
}
