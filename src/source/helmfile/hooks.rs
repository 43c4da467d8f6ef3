//! Finds the hooks of the app's releases that `helmfile template` never fires.

use std::collections::BTreeSet;

use serde_json::Value;

use super::command::Choice;
use super::described;
use super::run::Runner;
use crate::request::Error;
use crate::source::UnfiredHook;

const FIRED: [&str; 2] = ["prepare", "cleanup"];

/// `rendered` are the releases' names.
pub async fn unfired(
    runner: &Runner<'_>,
    choice: &Choice,
    rendered: &[String],
) -> Result<BTreeSet<UnfiredHook>, Error> {
    let (target, mut found) = (runner.target(), BTreeSet::new());
    runner.start_afresh().await?;
    for state in described::build(runner, &[], choice).await? {
        let releases = state.releases.iter().filter_map(|release| {
            let name = release.get("name")?.as_str()?;
            let is_rendered = rendered.iter().any(|it| it == name)
                && release.get("installed") != Some(&Value::Bool(false));
            is_rendered.then(|| (Some(name), release.get("hooks")))
        });
        let mut owners: Vec<_> = releases.collect();
        if !owners.is_empty() {
            owners.push((None, Some(&state.hooks)));
        }
        let path = described::located(target, &state.source)?;
        let bytes = target.read(&path).unwrap_or_default();
        let text = crate::text::decode(&bytes);
        for (release, hooks) in owners {
            let hooks = hooks.and_then(Value::as_array).into_iter().flatten();
            let events = hooks.filter_map(|hook| hook["events"].as_array()).flatten();
            let events = events.filter_map(Value::as_str);
            let hook = |event: &str| UnfiredHook {
                file: target.tree().display(&path),
                line: only_line(&text, event),
                release: release.map(Into::into),
                event: event.into(),
            };
            found.extend(events.filter(|it| !FIRED.contains(it)).map(hook));
        }
    }
    Ok(found)
}

/// helmfile keeps no positions, and a hook may come from a base or a template.
fn only_line(text: &str, word: &str) -> Option<usize> {
    let has_it = |line: &str| line.split('#').next().is_some_and(|it| it.contains(word));
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| has_it(line));
    let (number, _) = lines.next()?;
    lines.next().is_none().then_some(number)
}
