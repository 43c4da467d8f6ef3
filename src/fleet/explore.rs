//! Finds a side's Applications: in files, through ApplicationSets, and in what apps render.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, anyhow, bail};
use futures::StreamExt;

use super::entry::{Entries, Entry, Fault, Key, Kind, Outcome, RenderedSource, Rendering};
use super::files::Input;
use super::render::How;
use super::{Fleet, Side};
use crate::argocd::appset::{self, Clusters, Files};
use crate::argocd::definition::{self, Defines};
use crate::argocd::{Application, repository};
use crate::config::glob_matches;
use crate::manifest::Node;
use crate::secrets::Redactor;
use crate::task::lock;
use crate::telemetry::{Phase, Progress};

/// How many apps-of-apps may stand above an app.
const MAX_DEPTH: usize = 16;

/// What to look for.
pub struct Search {
    pub paths: Vec<Input>,
    pub clusters: Option<Input>,
    /// A glob over names.
    pub only: Option<String>,
    pub no_decrypt: bool,
    /// Whether outlines will do, even of the apps that are wanted.
    pub outline: bool,
    /// Counts apps, as if they were releases.
    pub progress: Progress,
}

/// The other side of a diff, which is done.
pub struct Earlier<'a> {
    pub side: &'a Side,
    pub entries: &'a Entries,
    /// The files in which the sides differ.
    pub changes: &'a [PathBuf],
}

struct Definition {
    object: Node<'static>,
    origins: Vec<Key>,
    inherited: Vec<Redactor>,
}

impl Search {
    /// Whether `key` is to be reported. A file or a set that failed may hide apps that are.
    pub fn wants(&self, key: &Key, entries: &Entries) -> bool {
        let Some(glob) = &self.only else {
            return true;
        };
        let short = key
            .name
            .split_once('_')
            .map_or(&*key.name, |(_, name)| name);
        match key.kind {
            Kind::Application => glob_matches(glob, &key.name) || glob_matches(glob, short),
            _ => !self.is_complete(entries),
        }
    }

    /// Whether it asks for one app by name, and that is among `entries`.
    fn is_complete(&self, entries: &Entries) -> bool {
        let key = |name: &String| Key {
            name: name.clone(),
            kind: Kind::Application,
        };
        self.only
            .as_ref()
            .is_some_and(|name| entries.contains_key(&key(name)))
    }
}

impl Fleet<'_> {
    /// Every Application of `side`, rendered, with the sets and the broken files.
    pub async fn explore(
        &self,
        side: &Side,
        search: &Search,
        earlier: Option<&Earlier<'_>>,
    ) -> anyhow::Result<Entries> {
        let mut entries = Entries::new();
        let mut pending = read_files(side, search, &mut entries);
        let clusters = search.clusters.as_ref().map(|it| read_clusters(it, side));
        for _ in 0..=MAX_DEPTH {
            self.revisions
                .infer(pending.iter().map(|it| &it.object), side);
            let mut fresh = Vec::new();
            while let Some(definition) = pending.pop_front() {
                let Some((key, mut entry)) = admit(&definition, side, &mut entries) else {
                    continue;
                };
                if key.kind == Kind::ApplicationSet && entry.outcome.is_ok() {
                    let generating = self.generate(side, &definition.object, clusters.as_ref());
                    entry.outcome = generating.await.map_err(Fault::from).map(|generated| {
                        pending.extend(defined_by(&key, &entry, generated.applications, None));
                        Arc::new(Rendering {
                            unknown: generated.unknown,
                            ..Rendering::default()
                        })
                    });
                }
                fresh.extend(entry.application.is_some().then(|| key.clone()));
                entries.insert(key, entry);
            }
            let is_needed =
                |key: &Key| !search.is_complete(&entries) || search.wants(key, &entries);
            fresh.retain(|key| {
                entries.get(key).is_some_and(|it| it.outcome.is_ok()) && is_needed(key)
            });
            fresh.sort();
            fresh.dedup();
            // What the second side of a diff renders at all, it has to compare.
            let outline = search.outline && earlier.is_none();
            let rendering = self.render_all(side, search, earlier, &entries, fresh, outline);
            for (key, outcome) in rendering.await {
                if let Some(entry) = entries.get_mut(&key) {
                    entry.outcome = outcome;
                    pending.extend(self.rendered_by(side, &key, entry).await?);
                }
            }
            if pending.is_empty() {
                return Ok(entries);
            }
        }
        bail!(
            "Applications render further ones more than {MAX_DEPTH} levels deep; does one render itself under a new name?"
        )
    }

    /// Replaces the outlines among `entries` that did not hold for the `other` side too.
    pub async fn complete(
        &self,
        side: &Side,
        search: &Search,
        entries: &mut Entries,
        other: &Entries,
    ) {
        let is_due = |(key, entry): &(&Key, &Entry)| {
            let theirs = other.get(*key).and_then(|it| it.outcome.as_ref().ok());
            let is_own = |own| theirs.is_none_or(|theirs| !Arc::ptr_eq(own, theirs));
            entry
                .outcome
                .as_ref()
                .is_ok_and(|own| own.is_outline && is_own(own))
                && search.wants(key, entries)
        };
        let keys = entries
            .iter()
            .filter(is_due)
            .map(|(key, _)| key.clone())
            .collect();
        for (key, outcome) in self
            .render_all(side, search, None, entries, keys, false)
            .await
        {
            entries
                .entry(key)
                .and_modify(|entry| entry.outcome = outcome);
        }
    }

    /// What an app's objects define. One that is the same in the app's twin holds none of its secrets.
    async fn rendered_by(
        &self,
        side: &Side,
        parent: &Key,
        entry: &Entry,
    ) -> anyhow::Result<Vec<Definition>> {
        let (mut found, mut twin) = (Vec::new(), None);
        for part in entry.parts() {
            let (all, redactor) = (part.rendered.objects.iter(), &part.rendered.redactor);
            for object in all.filter(|it| it.identity().group == "argoproj.io") {
                let root = object.parse()?.into_owned();
                if Defines::of(&root).is_none() {
                    continue;
                }
                if twin.is_none() {
                    twin = Some(self.twin(side, entry).await);
                }
                let is_alike = |part: &RenderedSource| {
                    let mut all = part.rendered.objects.iter();
                    all.any(|it| it.text() == object.text())
                        && part.rendered.redactor.find(object.text()).is_empty()
                };
                let is_plain = twin.iter().flatten().flat_map(|it| &it.parts).any(is_alike);
                found.extend(defined_by(
                    parent,
                    entry,
                    vec![root],
                    (!is_plain).then_some(redactor),
                ));
            }
        }
        Ok(found)
    }

    async fn generate(
        &self,
        side: &Side,
        set: &Node<'_>,
        clusters: Option<&Result<Clusters, String>>,
    ) -> anyhow::Result<appset::Generated> {
        let clusters = clusters.map(Result::as_ref).transpose();
        let clusters = clusters.map_err(|message| anyhow!("{message}"))?;
        // Their files last as long as they do.
        let held = Mutex::new(Vec::new());
        let checkout = async |url: &str, revision: &str| {
            let snapshot = self.locate(side, &repository(url), revision).await?;
            lock(&held).push(snapshot.clone());
            let paths = snapshot.files(Path::new(""));
            Ok(Files {
                root: snapshot.root().to_owned(),
                paths: paths.map(|it| it.to_string_lossy().into_owned()).collect(),
            })
        };
        appset::generate(set, clusters, &self.engine, checkout).await
    }

    async fn render_all(
        &self,
        side: &Side,
        search: &Search,
        earlier: Option<&Earlier<'_>>,
        entries: &Entries,
        keys: Vec<Key>,
        outline: bool,
    ) -> Vec<(Key, Outcome)> {
        let (mut done, mut due) = (Vec::new(), Vec::new());
        for key in keys {
            let Some(application) = entries.get(&key).and_then(|it| it.application.as_ref()) else {
                continue;
            };
            match earlier.and_then(|it| it.outcome(&key, application, side)) {
                Some(outcome) => done.push((key, outcome)),
                None => {
                    search.progress.release_found();
                    due.push((key, application));
                }
            }
        }
        let render = async |(key, application): (Key, &Arc<Application>)| {
            let name = entries.get(&key).map(|it| it.redact(&key.name));
            let _step = search
                .progress
                .step(Phase::Manifests, name.unwrap_or_default());
            let how = How {
                no_decrypt: search.no_decrypt,
                outline: outline || !search.wants(&key, entries),
                ..How::default()
            };
            let outcome = self.render(side, application, &how).await;
            search.progress.release_finished("");
            (key, outcome)
        };
        let rendering = futures::stream::iter(due).map(render);
        done.extend(
            rendering
                .buffer_unordered(self.width())
                .collect::<Vec<_>>()
                .await,
        );
        done.sort_by(|a, b| a.0.cmp(&b.0));
        done
    }
}

impl Earlier<'_> {
    /// What became of this app there, if it would be the same on `side`.
    pub(super) fn outcome(
        &self,
        key: &Key,
        application: &Application,
        side: &Side,
    ) -> Option<Outcome> {
        let entry = self.entries.get(key)?;
        let rendering = entry.outcome.as_ref().ok()?;
        let revision = &self.side.snapshot.provenance.revision;
        let revision = (*revision != side.snapshot.provenance.revision).then_some(&**revision);
        let is_same = entry.application.as_ref()?.declared == application.declared
            && self.side.overrides.parameters == side.overrides.parameters
            && !rendering.parts.is_empty()
            && Fleet::still_holds(application, rendering, self.changes, revision);
        is_same.then(|| Ok(rendering.clone()))
    }
}

/// Files that cannot be read become entries.
fn read_files(side: &Side, search: &Search, entries: &mut Entries) -> VecDeque<Definition> {
    let mut found = VecDeque::new();
    for (name, documents) in search.paths.iter().flat_map(|it| it.read(&side.snapshot)) {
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
                found.extend(defined_by(&key, &entry, objects, None));
            }
            Err(error) => drop(entries.insert(key, Entry::bare(Err(error.into())))),
        }
    }
    found
}

fn read_clusters(input: &Input, side: &Side) -> Result<Clusters, String> {
    let read = || {
        let mut all = Vec::new();
        for (_, documents) in input.read(&side.snapshot) {
            all.extend(documents?);
        }
        Clusters::read(&all).context("--clusters")
    };
    read().map_err(|error| format!("{error:#}"))
}

/// Those of `objects` that define Applications. `secrets` are the parent's own.
fn defined_by(
    parent: &Key,
    entry: &Entry,
    objects: Vec<Node<'static>>,
    secrets: Option<&Redactor>,
) -> Vec<Definition> {
    let definition = |object| Definition {
        object,
        origins: entry.origins.iter().chain([parent]).cloned().collect(),
        inherited: entry.inherited.iter().chain(secrets).cloned().collect(),
    };
    let defining = objects.into_iter().filter(|it| Defines::of(it).is_some());
    defining.map(definition).collect()
}

/// The entry for a definition, unless it is known already.
///
/// An app-of-apps often renders the very files that were named. If it changes them on the way, its
/// version counts. Any other two that differ would overwrite each other in the cluster.
fn admit(definition: &Definition, side: &Side, entries: &mut Entries) -> Option<(Key, Entry)> {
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
            Ok(application) => entry.application = Some(Arc::new(application)),
            Err(error) => entry.outcome = Err(error.into()),
        }
    }
    Some((key, entry))
}

/// It also becomes a file's name.
fn check_name(name: &str) -> anyhow::Result<()> {
    let is_valid = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-._".contains(c);
    if !name.chars().all(is_valid) || name.starts_with(['-', '.']) {
        bail!("Kubernetes refuses this name; use lower-case letters, digits, - and .");
    }
    Ok(())
}
