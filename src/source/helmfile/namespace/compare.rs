//! Tells whether releases would get other values if helmfile's templates saw a namespace.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use zeroize::Zeroizing;

use super::giving;
use super::states::{Declared, States};
use crate::request::Error;
use crate::source::helmfile::broker::{INHERITED, Job};
use crate::source::helmfile::command::{Choice, Way};
use crate::source::helmfile::run::{Runner, Variant};
use crate::source::helmfile::{described, mentions};

/// A release's name, and how many of that name come before it.
type Key = (String, usize);

/// What each release is given, as lines of text.
type Summaries = BTreeMap<Key, Zeroizing<String>>;

/// How helmfile is asked what it gives the releases.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// By its helm calls, which show everything.
    Template,
    /// By `helmfile build`, which leaves patches' files and secrets unread, but does not mind that
    /// `--namespace` breaks `needs` between namespaces.
    Build,
}

/// A plain run, to be held against others.
pub struct Comparison<'a> {
    pub runner: &'a Runner<'a>,
    pub states: &'a States,
    pub way: Way,
    pub jobs: Vec<&'a Job>,
    /// Whether these are all in one namespace, and releases in others may have their names.
    pub has_namesakes: bool,
    /// Whether a template may read a namespace that is empty even for a release that names one.
    pub concerns_all: bool,
}

impl Comparison<'_> {
    /// Whether a release differs when `--namespace` says the one that it is in anyway.
    pub async fn differs(&self, method: Method) -> Result<bool, Error> {
        let destination = self.runner.target().app.helm_namespace();
        let jobs = keyed(self.jobs.iter().map(|job| (job.name.clone(), *job)));
        let mut groups: BTreeMap<&str, Vec<&Key>> = BTreeMap::new();
        for (key, job) in &jobs {
            if self.concerns_all || job.namespace.is_none() {
                let namespace = job.namespace.as_deref().unwrap_or(destination);
                groups.entry(namespace).or_default().push(key);
            }
        }
        let all: Vec<&Key> = groups.values().flatten().copied().collect();
        if all.is_empty() {
            return Ok(false);
        }
        let plain = match method {
            Method::Template => summaries(self.jobs.iter().copied()),
            Method::Build => self.observe(method, None, &all).await?,
        };
        let has_unread = |key: &&Key| self.has_unread(jobs[*key], text(&plain, key));
        if method == Method::Build && all.iter().any(has_unread) {
            return Ok(true);
        }
        let moved = self.observe(method, Some(destination), &all).await?;
        for (namespace, mut suspects) in groups {
            // One run clears the releases of all namespaces that only repeat their own.
            let alike = |text: &str| text.replace(namespace, destination);
            suspects.retain(|key| alike(text(&plain, key)) != alike(text(&moved, key)));
            if suspects.is_empty() {
                continue;
            }
            let exact = match namespace == destination {
                true => None,
                false => Some(self.observe(method, Some(namespace), &suspects).await?),
            };
            let exact = exact.as_ref().unwrap_or(&moved);
            suspects.retain(|key| text(&plain, key) != text(exact, key));
            if suspects.is_empty() {
                continue;
            }
            // The time and random values differ in any two runs.
            let again = self.observe(method, None, &suspects).await?;
            let is_changed =
                |key: &&Key| has_changed([text(&plain, key), text(&again, key)], text(exact, key));
            if suspects.iter().any(is_changed) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a release, as `helmfile build` has printed it, has a patch or a secret that is a
    /// template and mentions a namespace which is empty for it.
    fn has_unread(&self, job: &Job, built: &str) -> bool {
        let mut places = self.runner.broker.reading.places();
        places.retain(|place| !place.mention.of_release || job.namespace.is_none());
        places.retain(|place| mentions::is_rendered(place.file.as_ref()));
        places.iter().any(|place| {
            // A secret is printed as its ciphertext, and a patch as its path.
            if place.is_decrypted {
                let bytes = self.runner.target().read(place.file.as_ref());
                let bytes = bytes.unwrap_or_default();
                let file = String::from_utf8_lossy(&bytes);
                let nonce = file
                    .split(",iv:")
                    .nth(1)
                    .and_then(|it| it.split(',').next());
                return nonce.is_some_and(|nonce| built.contains(nonce));
            }
            let name = place.file.rsplit('/').next().unwrap_or_default();
            ['"', '/']
                .iter()
                .any(|before| built.contains(&format!("{before}{name}\"")))
        })
    }

    async fn observe(
        &self,
        method: Method,
        namespace: Option<&str>,
        releases: &[&Key],
    ) -> Result<Summaries, Error> {
        let runner = self.runner;
        let is_destination = namespace == Some(runner.target().app.helm_namespace());
        let names = releases.iter().map(|key| &*key.0);
        let selectors = match self.jobs.first().filter(|_| self.has_namesakes) {
            Some(job) => giving::exactly(runner.line, names.map(|it| (it, place(runner, job)))),
            None => runner.line.narrowed(names),
        };
        let choice = Choice {
            namespace: namespace.map(Into::into),
            way: match namespace {
                Some(_) => self.way,
                // The label that tells namesakes apart comes from an edit.
                None if self.has_namesakes => Way::Withheld,
                None => Way::Flag,
            },
            selectors: Some(selectors),
        };
        let defaulted = self.jobs.iter().filter(|_| is_destination);
        let defaulted: Vec<_> = defaulted.map(|job| Declared::of(job)).collect();
        let variant = Variant {
            is_dry: true,
            ..self.states.variant(choice, &defaulted)
        };
        let work = async {
            match method {
                Method::Template => Ok(summaries(runner.template(&variant).await?.jobs.iter())),
                Method::Build => built(runner, &variant).await,
            }
        };
        let observed = self.states.with_namespace(runner, &variant, work).await?;
        match releases.iter().find(|key| !observed.contains_key(**key)) {
            Some((name, _)) if self.has_namesakes => Err(Error::Program(format!(
                "the releases named {name} cannot be told apart"
            ))),
            _ => Ok(observed),
        }
    }
}

/// The namespace that a release is in.
pub fn place<'a>(runner: &Runner<'a>, job: &'a Job) -> &'a str {
    let destination = runner.target().app.helm_namespace();
    job.namespace.as_deref().unwrap_or(destination)
}

fn keyed<T>(releases: impl Iterator<Item = (String, T)>) -> BTreeMap<Key, T> {
    let mut counts = HashMap::<String, usize>::new();
    let key = |(name, value): (String, T)| {
        let count = counts.entry(name.clone()).or_default();
        *count += 1;
        ((name, *count - 1), value)
    };
    releases.map(key).collect()
}

fn summaries<'a>(jobs: impl Iterator<Item = &'a Job>) -> Summaries {
    keyed(jobs.map(|job| (job.name.clone(), job.summary.clone())))
}

async fn built(runner: &Runner<'_>, variant: &Variant) -> Result<Summaries, Error> {
    let states = described::build(runner, &["--embed-values"], &variant.choice).await?;
    let has_missed = |release: &serde_json::Map<String, Value>| {
        let name = release.get("name").and_then(Value::as_str);
        let settings = release.get("setString").and_then(Value::as_array);
        name.is_some_and(|name| variant.defaulted.contains(name))
            && !settings.is_some_and(|all| all.iter().any(|it| it["name"] == INHERITED))
    };
    if variant.inherits && states.iter().flat_map(|it| &it.releases).any(has_missed) {
        return Err(Error::Program(
            "a release has not inherited the destination namespace".into(),
        ));
    }
    let summary = |mut release: serde_json::Map<String, Value>| {
        // `--namespace` and the edit change these, or `values` repeats them.
        let ignored = [
            "namespace",
            "needs",
            "labels",
            "chartPath",
            "inherit",
            "valuesTemplate",
        ];
        release.retain(|key, value| {
            if let Some(items) = value.as_array_mut().filter(|_| key == "setString") {
                items.retain(|item| item["name"] != INHERITED);
                return !items.is_empty();
            }
            !ignored.contains(&key.as_str())
        });
        let name = release.get("name").and_then(Value::as_str);
        let name = name.unwrap_or_default().to_owned();
        (name, Zeroizing::new(format!("{:#}", Value::from(release))))
    };
    let releases = states.into_iter().flat_map(|state| state.releases);
    let installed = releases.filter(|it| it.get("installed") != Some(&Value::Bool(false)));
    Ok(keyed(installed.map(summary)))
}

fn text<'a>(summaries: &'a Summaries, key: &Key) -> &'a str {
    summaries.get(key).map_or("", |text| text.as_str())
}

/// Whether `other` lacks a line that both plain runs have, or has more or fewer than both.
fn has_changed(plain: [&str; 2], other: &str) -> bool {
    let (mut counts, mut totals) = (HashMap::<&str, [usize; 3]>::new(), [0; 3]);
    for (run, text) in [plain[0], plain[1], other].into_iter().enumerate() {
        for line in text.lines() {
            counts.entry(line).or_default()[run] += 1;
            totals[run] += 1;
        }
    }
    totals[0] == totals[1] && totals[0] != totals[2]
        || counts
            .values()
            .any(|[one, two, other]| one.min(two) > other)
}
