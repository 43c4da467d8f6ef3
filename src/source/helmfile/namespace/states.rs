//! What helmfile says about its state files, in runs that fire no hook and touch no chart.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::edit::Edit;
use crate::process::Use;
use crate::request::Error;
use crate::source::helmfile::command::Choice;
use crate::source::helmfile::described::{located, unexpected};
use crate::source::helmfile::run::{Runner, Variant};
use crate::source::helmfile::{matching, mentions};
use crate::task::lock;

/// Labels each release with the namespace that it names itself, which `--namespace` would hide. The
/// escape keeps a state file that is a template from rendering it too early.
const LABEL_PART: &str = r#"commonLabels: {tiphys-namespace: "\x7b{ .Release.Namespace }}"}"#;

/// A release, and the namespace that it names itself.
#[derive(Clone, PartialEq, Eq)]
pub struct Declared {
    pub name: String,
    pub namespace: Option<String>,
}

/// The state files of an app, as they are with a namespace.
pub struct States {
    /// Each as often as it is loaded.
    files: Vec<PathBuf>,
    /// Whether loading them may read `.Namespace`, so that what they declare depends on it.
    pub reads_namespace: bool,
    /// Whether a release's own templated fields may read its namespace.
    pub reads_release: bool,
    has_default_inherit: bool,
}

impl States {
    pub async fn ask(runner: &Runner<'_>, choice: &Choice) -> Result<Self, Error> {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Described {
            file_path: String,
        }
        let (target, watch) = (runner.target(), &runner.environment.watch);
        let opened = Arc::new(Mutex::new(BTreeSet::<PathBuf>::new()));
        let noted = opened.clone();
        let observation = watch.observe(move |how, path, _| {
            if how == Use::Read {
                lock(&noted).insert(path.into());
            }
        });
        let answers = runner.ask(&["print-env", "--output=json"], choice).await?;
        drop(observation);

        let mut files = Vec::new();
        for answer in answers {
            let described: Vec<Described> =
                serde_json::from_slice(&answer).map_err(|_| unexpected("print-env"))?;
            for state in described {
                files.push(located(target, &state.file_path)?);
            }
        }
        let reading = &runner.broker.reading;
        reading.finish_run().await;
        let mut loaded = std::mem::take(&mut *lock(&opened));
        loaded.retain(|path| reading.is_users(path));
        loaded.extend(files.iter().cloned());
        let (mut found, mut has_default_inherit) = (Vec::new(), false);
        for bytes in loaded.iter().filter_map(|path| target.read(path).ok()) {
            found.extend(mentions::find(&bytes));
            has_default_inherit |= memchr::memmem::find(&bytes, b"defaultInherit:").is_some();
        }
        if watch.opened().is_none() {
            found.extend(reading.places().into_iter().map(|place| place.mention));
        }
        Ok(Self {
            files,
            reads_namespace: found.iter().any(|mention| !mention.of_release),
            reads_release: !found.is_empty(),
            has_default_inherit,
        })
    }

    /// The releases that `choice` renders.
    pub async fn declared(
        &self,
        runner: &Runner<'_>,
        choice: &Choice,
    ) -> Result<Vec<Declared>, Error> {
        let edit = self.edit(runner, choice, LABEL_PART.into())?;
        let answers = runner.ask(&matching::LIST, choice).await;
        edit.end()?;
        let mut declared = Vec::new();
        for answer in answers? {
            let listed = matching::listed(&answer).ok_or_else(|| unexpected("list"))?;
            for release in listed.iter().filter(|it| it.enabled && it.installed) {
                let namespace = release.label("tiphys-namespace");
                let namespace = namespace.ok_or_else(|| unexpected("list"))?;
                declared.push(Declared {
                    name: release.name.clone(),
                    namespace: Some(namespace.into()).filter(|it: &String| !it.is_empty()),
                });
            }
        }
        Ok(declared)
    }

    /// Does `work`, which is one run of helmfile as `variant` has it, on the files as they were at
    /// first. helmfile fills in a release's own fields before it applies `--namespace`, so if those
    /// may read it, the releases inherit it too.
    pub async fn with_namespace<T>(
        &self,
        runner: &Runner<'_>,
        variant: &Variant,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        runner.start_afresh().await?;
        let is_needed = self.reads_release && !variant.defaulted.is_empty();
        let Some(namespace) = variant.choice.namespace.as_deref().filter(|_| is_needed) else {
            return work.await;
        };
        if self.has_default_inherit {
            return Err(Error::Program(
                "a helmfile with defaultInherit cannot be given a default namespace".into(),
            ));
        }
        let part = format!(
            "defaultInherit: [tiphys-namespace]\ntemplates: {{tiphys-namespace: {{namespace: {}}}}}",
            serde_json::Value::from(namespace)
        );
        let edit = self.edit(runner, &variant.choice, part)?;
        let outcome = work.await;
        edit.end()?;
        match outcome {
            Err(Error::Program(said)) if said.contains("defaultInherit") => Err(Error::Program(
                "a default namespace in a release's own fields needs helmfile 1.5.2".into(),
            )),
            outcome => outcome,
        }
    }

    fn edit(&self, runner: &Runner<'_>, choice: &Choice, part: String) -> Result<Edit, Error> {
        let (watch, argument) = (&runner.environment.watch, choice.namespace_flag());
        let argument = argument.unwrap_or_default();
        Edit::begin(runner.target(), watch, &self.files, part, argument)
    }
}
