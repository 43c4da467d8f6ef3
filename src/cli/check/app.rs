//! Checks of one app: what it is, what it opens, and what would surprise its author in Argo CD.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::report::{Findings, Topic};
use crate::cli::local::{LocalApp, Masker, RenderedSource};
use crate::manifest::{Content, Identity, Node, Object};
use crate::source::Notes;
use crate::telemetry::HelmfileRun;

/// How many of one object's differing fields are named.
const MAX_FIELDS: usize = 5;

pub async fn check(app: &LocalApp<'_>, report: &mut Findings<'_>) -> anyhow::Result<()> {
    let first = app.render(false).await?;
    for part in &first {
        describe(part, report);
        super::paths::check(app, part, report);
    }
    let mut mask = Masker::new(first.iter().map(|it| &it.rendered));
    let objects = by_identity(&first);
    check_names(&objects, &mut mask, report);
    report.flush().await?;

    let second = app.render(false).await?;
    check_stability(&objects, &by_identity(&second), &mut mask, report)
}

fn describe(part: &RenderedSource, report: &mut Findings) {
    let rendered = &part.rendered;
    let (path, reason, count) = (
        part.path.display(),
        rendered.source.reason(),
        rendered.objects.len(),
    );
    let plural = if count == 1 { "" } else { "s" };
    report.ok(
        Topic::App,
        format!("{path} renders {count} object{plural}: {reason}"),
    );
    for warning in &rendered.warnings {
        report.warn(Topic::App, &warning.message);
    }
    describe_replay(&rendered.helmfile_runs, report);
    for opened in rendered.opened.iter().collect::<BTreeSet<_>>() {
        report.ok(
            Topic::Files,
            format!("{} opens with {}", opened.file, opened.key),
        );
    }
    describe_helmfile(&rendered.notes, report);
}

fn describe_helmfile(notes: &Notes, report: &mut Findings) {
    if notes.runs > 1 {
        report.note(
            Topic::App,
            format!(
                "helmfile runs {} times, because a template mentions the namespace; force-namespace saves all but one",
                notes.runs
            ),
        );
    }
    if let Some(Err(cause)) = &notes.unfired_hooks {
        let text = format!("they cannot be listed, because `helmfile build` fails: {cause}");
        report.warn(Topic::Hooks, text);
    }
    for hook in notes.unfired_hooks.iter().flatten().flatten() {
        let line = hook.line.map(|line| format!(":{line}"));
        let release = hook.release.as_ref().map(|it| format!(" of release {it}"));
        report.fail(
            Topic::Hooks,
            format!(
                "{}{}: Argo CD never runs the {} hook{}; make it a Job annotated \
                 argocd.argoproj.io/hook, or a `prepare` hook if it only writes files",
                hook.file,
                line.unwrap_or_default(),
                hook.event,
                release.unwrap_or_default()
            ),
        );
    }
}

fn describe_replay(runs: &[HelmfileRun], report: &mut Findings) {
    let unfit = runs.iter().find_map(|run| match run {
        HelmfileRun::Ran { unfit, .. } => unfit.as_ref(),
        HelmfileRun::Replayed => None,
    });
    match unfit {
        Some(why) => report.note(
            Topic::Helmfile,
            format!("it runs for every commit, because it {why}"),
        ),
        None if runs.is_empty() => {}
        None => report.ok(
            Topic::Helmfile,
            "it runs only when something that it read has changed",
        ),
    }
}

type Objects<'a> = BTreeMap<&'a Identity, Vec<&'a Object>>;

fn by_identity(parts: &[RenderedSource]) -> Objects<'_> {
    let mut objects = Objects::new();
    for object in parts.iter().flat_map(|part| &part.rendered.objects) {
        objects.entry(object.identity()).or_default().push(object);
    }
    objects
}

fn check_names(objects: &Objects, mask: &mut Masker, report: &mut Findings) {
    for (identity, copies) in objects {
        let places: Vec<_> = copies.iter().map(|copy| copy.place().to_string()).collect();
        let places = places.join(" and ");
        if identity.name.is_empty() {
            report.fail(
                Topic::Names,
                format!("a {} from {places} has no name, so it cannot be synced; give it a name or a generateName", identity.kind),
            );
        } else if identity.is_named() && copies.len() > 1 {
            report.fail(
                Topic::Duplicates,
                format!("{} comes from {places}; Argo CD keeps only the last, so rename or disable the others", mask.identity(identity)),
            );
        }
    }
}

fn check_stability(
    first: &Objects,
    second: &Objects,
    mask: &mut Masker,
    report: &mut Findings,
) -> anyhow::Result<()> {
    let (mut stable, mut ignored) = (true, Vec::new());
    for (identity, copies) in first {
        let mut fields = Vec::new();
        match second.get(identity) {
            None => fields.push(Field::default().key("metadata").key("name")),
            Some(others) => {
                for (one, other) in copies
                    .iter()
                    .zip(others)
                    .filter(|(a, b)| a.text() != b.text())
                {
                    let (mut one, mut other) = (one.parse()?, other.parse()?);
                    one.normalize();
                    other.normalize();
                    differences(&one, &other, Field::default(), mask, &mut fields);
                }
            }
        }
        let Some(object) = copies.first().filter(|_| !fields.is_empty()) else {
            continue;
        };
        stable = false;
        // Argo CD takes an object with another name for another object.
        let pointers = fields.iter().map(|field| field.pointer(identity));
        let pointers: BTreeSet<_> = pointers.filter(|it| !it.is_empty()).collect();
        if identity.is_named() && second.contains_key(identity) && !pointers.is_empty() {
            ignored.push(json!({
                "group": identity.group,
                "kind": identity.kind,
                "name": mask.text(&identity.name),
                "jsonPointers": pointers,
            }));
        }
        let mut fields: Vec<String> = fields.iter().map(Field::to_string).collect();
        if fields.len() > MAX_FIELDS {
            let more = fields.len() - MAX_FIELDS;
            fields.splice(MAX_FIELDS.., [format!("{more} more")]);
        }
        report.fail(
            Topic::Random,
            format!(
                "{} ({}) differs between two renders in {}, so it keeps going out of sync; \
                 set the value in an encrypted file, or list the field under ignoreDifferences",
                mask.identity(identity),
                object.place(),
                fields.join(", ")
            ),
        );
    }
    if !ignored.is_empty() {
        report.note(
            Topic::Random,
            "to keep the cluster's values, add this to the Application's spec:",
        );
        report.block(&serde_saphyr::to_string(&json!({
            "ignoreDifferences": ignored,
            "syncPolicy": {"syncOptions": ["RespectIgnoreDifferences=true"]},
        }))?);
    }
    if stable {
        report.ok(Topic::Random, "two renders give the same objects");
    }
    Ok(())
}

/// A place in an object.
#[derive(Clone, Default)]
struct Field {
    dotted: String,
    pointer: String,
}

impl Field {
    fn key(&self, key: &str) -> Self {
        let escaped = key.replace('~', "~0").replace('/', "~1");
        Self {
            dotted: format!("{}.{key}", self.dotted),
            pointer: format!("{}/{escaped}", self.pointer),
        }
    }

    fn index(&self, index: usize) -> Self {
        Self {
            dotted: format!("{}[{index}]", self.dotted),
            pointer: format!("{}/{index}", self.pointer),
        }
    }

    /// As `ignoreDifferences` needs it. The cluster keeps a Secret's `stringData` in `data`.
    fn pointer(&self, identity: &Identity) -> String {
        match self.pointer.strip_prefix("/stringData") {
            Some(below) if identity.is_secret() => format!("/data{below}"),
            _ => self.pointer.clone(),
        }
    }
}

impl std::fmt::Display for Field {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(
            self.dotted
                .strip_prefix('.')
                .unwrap_or("its top-level keys"),
        )
    }
}

/// Adds the fields from `at` down at which two values differ.
fn differences(one: &Node, other: &Node, at: Field, mask: &mut Masker, found: &mut Vec<Field>) {
    let keys = |node: &Node| {
        node.entries()
            .iter()
            .map(|(key, _)| key.text().to_owned())
            .collect::<Vec<_>>()
    };
    match (&one.content, &other.content) {
        _ if one == other => {}
        (Content::Mapping(ones), Content::Mapping(others)) if keys(one) == keys(other) => {
            for ((key, one), (_, other)) in ones.iter().zip(others) {
                differences(one, other, at.key(&mask.text(key.text())), mask, found);
            }
        }
        (Content::Sequence(ones), Content::Sequence(others)) if ones.len() == others.len() => {
            for (index, (one, other)) in ones.iter().zip(others).enumerate() {
                differences(one, other, at.index(index), mask, found);
            }
        }
        _ => found.push(at),
    }
}
