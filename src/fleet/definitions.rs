//! The objects that define Applications, wherever they were found, and which of them counts.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};

use super::entry::{Entries, Entry, Key, Kind};
use super::files::Input;
use super::{Fleet, Side};
use crate::argocd::Application;
use crate::argocd::definition::{self, Defines};
use crate::manifest::Node;
use crate::secrets::Redactor;

pub(super) struct Definition {
    pub object: Node<'static>,
    /// The object with placeholders for the secrets of the apps above it, if that differs.
    pub twin: Option<Node<'static>>,
    origins: Vec<Key>,
    inherited: Vec<Redactor>,
}

impl Fleet<'_> {
    /// What an app's objects define. One that is the same in the app's twin holds none of its secrets.
    pub(super) async fn rendered_by(
        &self,
        side: &Side,
        parent: &Key,
        entry: &Entry,
    ) -> anyhow::Result<Vec<Definition>> {
        let (mut found, mut twin) = (Vec::new(), None);
        for (number, part) in entry.parts().iter().enumerate() {
            let (all, redactor) = (part.rendered.objects.iter(), &part.rendered.redactor);
            for object in all.filter(|it| it.identity().group == "argoproj.io") {
                let root = object.parse()?.into_owned();
                if Defines::of(&root).is_none() {
                    continue;
                }
                if twin.is_none() {
                    twin = Some(self.twin(side, entry).await);
                }
                let twin = twin.iter().flatten().find_map(|it| it.parts.get(number));
                let mut others = twin.iter().flat_map(|it| &it.rendered.objects);
                let other = others.rfind(|it| it.identity() == object.identity());
                let is_plain = twin.zip(other).is_some_and(|(twin, other)| {
                    other.text() == object.text()
                        && twin.stands_in_for(part)
                        && twin.rendered.redactor.find(object.text()).is_empty()
                });
                let other = other.and_then(|it| Some(it.parse().ok()?.into_owned()));
                let secrets = (!is_plain).then_some(redactor);
                found.extend(defined_by(
                    parent,
                    entry,
                    vec![root],
                    other.as_slice(),
                    secrets,
                ));
            }
        }
        Ok(found)
    }
}

/// Files that cannot be read become entries.
pub(super) fn read_files(
    side: &Side,
    paths: &[Input],
    entries: &mut Entries,
) -> VecDeque<Definition> {
    let mut found = VecDeque::new();
    for (name, documents) in paths.iter().flat_map(|it| it.read(&side.snapshot)) {
        let (key, entry) = (
            Key {
                name,
                kind: Kind::File,
            },
            Entry::bare(Ok(Arc::default())),
        );
        let checked = |documents: Vec<Node<'static>>| {
            definition::objects(&documents).try_for_each(definition::check_kind)?;
            anyhow::Ok(documents)
        };
        match documents.and_then(checked) {
            Ok(documents) => {
                let objects = definition::objects(&documents).cloned().collect();
                found.extend(defined_by(&key, &entry, objects, &[], None));
            }
            Err(error) => drop(entries.insert(key, Entry::bare(Err(error.into())))),
        }
    }
    found
}

/// Those of `objects` that define Applications. `twins` are what the parent's twin has in their
/// place, and `secrets` are the parent's own.
pub(super) fn defined_by(
    parent: &Key,
    entry: &Entry,
    objects: Vec<Node<'static>>,
    twins: &[Node<'static>],
    secrets: Option<&Redactor>,
) -> Vec<Definition> {
    const NAME: &[&str] = &["metadata", "name"];
    let definition = |object: Node<'static>| {
        let twin = twins
            .iter()
            .find(|it| it.text_at(NAME) == object.text_at(NAME));
        Definition {
            twin: twin.filter(|it| **it != object).cloned(),
            object,
            origins: entry.origins.iter().chain([parent]).cloned().collect(),
            inherited: entry.inherited.iter().chain(secrets).cloned().collect(),
        }
    };
    let defining = objects.into_iter().filter(|it| Defines::of(it).is_some());
    defining.map(definition).collect()
}

/// The entry for a definition, unless it is known already.
///
/// An app-of-apps often renders the very files that were named. If it changes them on the way, its
/// version counts. Any other two that differ would overwrite each other in the cluster.
pub(super) fn admit(
    definition: &Definition,
    side: &Side,
    entries: &mut Entries,
) -> Option<(Key, Entry)> {
    let (object, origins) = (&definition.object, &definition.origins);
    let parent = origins.last()?;
    let mut entry = Entry {
        declared: Some(definition::declared(object)),
        origins: origins.clone(),
        inherited: definition.inherited.clone(),
        ..Entry::bare(Ok(Arc::default()))
    };
    let kind = match Defines::of(object)? {
        Defines::Application => Kind::Application,
        Defines::Set => Kind::ApplicationSet,
    };
    let name = match definition::qualified_name(object, None, &side.overrides.argocd_namespace) {
        Ok(name) => name,
        Err(error) => {
            let above = entries
                .entry(parent.clone())
                .or_insert(Entry::bare(Ok(Arc::default())));
            above.outcome = Err(error.context(format!("an {kind:?} of {parent}")).into());
            return None;
        }
    };
    let key = Key { name, kind };
    let spec = |entry: &Entry| {
        entry
            .declared
            .as_ref()
            .and_then(|it| it.get(&["spec"]).cloned())
    };
    let is_rendered = |entry: &Entry| entry.origins.iter().any(|it| it.kind == Kind::Application);
    match entries.get(&key) {
        None => {}
        Some(known) if spec(known) == spec(&entry) => return None,
        Some(known) if is_rendered(&entry) && !is_rendered(known) => {
            entries.retain(|_, it| !it.origins.contains(&key));
        }
        Some(known) => {
            let first = known.origins.last()?;
            let error = anyhow!(
                "both {first} and {parent} define it, and not alike; rename one, or name fewer files with --apps"
            );
            entry.outcome = Err(error.into());
            return Some((key, entry));
        }
    }
    if kind == Kind::Application {
        let parsed =
            check_name(&key.name).and_then(|()| Application::parse(object, &side.overrides));
        match parsed.with_context(|| format!("from {parent}")) {
            Ok(application) => {
                let twin = definition.twin.as_ref();
                let twin = twin.and_then(|it| Application::parse(it, &side.overrides).ok());
                // A placeholder is no place to fetch from.
                entry.twin = twin
                    .filter(|it| is_located_alike(it, &application))
                    .map(Arc::new);
                entry.application = Some(Arc::new(application));
            }
            Err(error) => entry.outcome = Err(error.into()),
        }
    }
    Some((key, entry))
}

fn is_located_alike(one: &Application, other: &Application) -> bool {
    let mut pairs = one.sources.iter().zip(&other.sources);
    one.sources.len() == other.sources.len()
        && pairs.all(|(one, other)| {
            (&one.repo_url, &one.chart, &one.target_revision)
                == (&other.repo_url, &other.chart, &other.target_revision)
        })
}

/// It also becomes a file's name.
fn check_name(name: &str) -> anyhow::Result<()> {
    let is_valid = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-._".contains(c);
    if !name.chars().all(is_valid) || name.starts_with(['-', '.']) {
        bail!("Kubernetes refuses this name; use lower-case letters, digits, - and .");
    }
    Ok(())
}
