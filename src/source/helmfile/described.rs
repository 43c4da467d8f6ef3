//! State files as `helmfile build` prints them: loaded, merged, and cut down to the selected releases.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::command::Choice;
use super::run::Runner;
use crate::request::{Error, Target};

/// What comes before each state file's path.
const HEADING: &str = "\n---\n#  Source: ";

#[derive(serde::Deserialize)]
pub struct State {
    /// Its path, for [`located`].
    #[serde(skip)]
    pub source: String,
    /// The templates that all its releases inherit.
    #[serde(default, rename = "defaultInherit")]
    pub default_inherit: Vec<String>,
    #[serde(default)]
    pub releases: Vec<Map<String, Value>>,
    /// Those of the whole file.
    #[serde(default)]
    pub hooks: Value,
}

/// It fires `prepare` hooks, as `template` does.
pub async fn build(
    runner: &Runner<'_>,
    flags: &[&str],
    choice: &Choice,
) -> Result<Vec<State>, Error> {
    let read = |piece: &str| {
        let (source, text) = piece.split_once('\n')?;
        let mut options = serde_saphyr::Options::default();
        // `limits.outputSize` has bounded it, and helmfile writes no aliases.
        options.budget = None;
        // The parser's message would quote values.
        let state: State = serde_saphyr::from_str_with_options(text, options).ok()?;
        let source = source.into();
        Some(State { source, ..state })
    };
    let mut states = Vec::new();
    for answer in runner.ask(&[&["build"], flags].concat(), choice).await? {
        let text = format!("\n{}", String::from_utf8_lossy(&answer));
        let printed: Option<Vec<State>> = text.split(HEADING).skip(1).map(read).collect();
        let printed = printed.filter(|printed| !printed.is_empty());
        states.extend(printed.ok_or_else(|| unexpected("build"))?);
    }
    Ok(states)
}

/// helmfile puts its working directory before a state file's path, even if that is absolute already.
pub fn located(target: &Target, said: &str) -> Result<PathBuf, Error> {
    let tree = target.tree();
    let start = said.rfind(&*tree.root().to_string_lossy()).unwrap_or(0);
    Ok(tree.resolve(said[start..].as_ref())?)
}

pub fn unexpected(command: &str) -> Error {
    Error::Program(format!(
        "this version of helmfile does not answer `{command}` as expected"
    ))
}
