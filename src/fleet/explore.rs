//! Finds a side's Applications: in files, through ApplicationSets, and in what apps render.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, anyhow, bail};
use futures::StreamExt;

use super::definitions::{admit, defined_by, read_files};
use super::entry::{Entries, Entry, Fault, Key, Kind, Outcome, Rendering};
use super::files::Input;
use super::render::How;
use super::{Fleet, Side};
use crate::argocd::appset::{self, Clusters, Files};
use crate::argocd::{Application, repository};
use crate::config::glob_matches;
use crate::manifest::Node;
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
        let mut pending = read_files(side, &search.paths, &mut entries);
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
                    let twins = match &definition.twin {
                        Some(set) => self.generate(side, set, clusters.as_ref()).await.ok(),
                        None => None,
                    };
                    let twins = twins.unwrap_or_default().applications;
                    let generating = self.generate(side, &definition.object, clusters.as_ref());
                    entry.outcome = generating.await.map_err(Fault::from).map(|generated| {
                        pending.extend(defined_by(
                            &key,
                            &entry,
                            generated.applications,
                            &twins,
                            None,
                        ));
                        Arc::new(Rendering {
                            unknown: generated.unknown,
                            ..Rendering::default()
                        })
                    });
                }
                fresh.extend(entry.application.is_some().then(|| key.clone()));
                entries.insert(key, entry);
            }
            // Also those that are not wanted: any of them may render another version of one that is.
            fresh.retain(|key| entries.get(key).is_some_and(|it| it.outcome.is_ok()));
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
