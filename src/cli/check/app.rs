//! Checks of one app: what it is, what it opens, and what would surprise its author in Argo CD.

use std::collections::{BTreeMap, BTreeSet};

use super::hooks;
use super::report::{Findings, Topic};
use crate::cli::local::{LocalApp, Masker, RenderedSource};
use crate::manifest::{Content, Identity, Node, Object};
use crate::source::Detected;

/// How many of one object's differing fields are named.
const MAX_FIELDS: usize = 5;

pub async fn check(app: &LocalApp<'_>, report: &mut Findings<'_>) -> anyhow::Result<()> {
    let first = app.render(false).await?;
    for part in &first {
        describe(part, report);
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
    for opened in rendered.opened.iter().collect::<BTreeSet<_>>() {
        report.ok(
            Topic::Files,
            format!("{} opens with {}", opened.file, opened.key),
        );
    }
    if let Detected::Helmfile(Some(helmfile)) = &rendered.source {
        for hook in hooks::never_run(&part.workspace.repo(), &part.path.join(helmfile)) {
            report.fail(
                Topic::Hooks,
                format!(
                    "{}:{}: Argo CD never runs a helmfile's {} hook; make it a Job annotated \
                     argocd.argoproj.io/hook, or a `prepare` hook if it only writes files",
                    hook.file.display(),
                    hook.line,
                    hook.event
                ),
            );
        }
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
    let mut stable = true;
    for (identity, copies) in first {
        let mut fields = Vec::new();
        match second.get(identity) {
            None => fields.push("metadata.name".to_owned()),
            Some(others) => {
                for (one, other) in copies
                    .iter()
                    .zip(others)
                    .filter(|(a, b)| a.text() != b.text())
                {
                    let (mut one, mut other) = (one.parse()?, other.parse()?);
                    one.normalize();
                    other.normalize();
                    differences(&one, &other, "", mask, &mut fields);
                }
            }
        }
        let Some(object) = copies.first().filter(|_| !fields.is_empty()) else {
            continue;
        };
        stable = false;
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
    if stable {
        report.ok(Topic::Random, "two renders give the same objects");
    }
    Ok(())
}

/// Adds the paths below `path` at which two values differ.
fn differences(one: &Node, other: &Node, path: &str, mask: &mut Masker, found: &mut Vec<String>) {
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
                differences(
                    one,
                    other,
                    &format!("{path}.{}", mask.text(key.text())),
                    mask,
                    found,
                );
            }
        }
        (Content::Sequence(ones), Content::Sequence(others)) if ones.len() == others.len() => {
            for (index, (one, other)) in ones.iter().zip(others).enumerate() {
                differences(one, other, &format!("{path}[{index}]"), mask, found);
            }
        }
        _ => found.push(
            path.strip_prefix('.')
                .unwrap_or("its top-level keys")
                .to_owned(),
        ),
    }
}
