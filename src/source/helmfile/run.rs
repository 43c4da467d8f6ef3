//! Runs `helmfile template`, as often as it takes, each time on the files as they were at first.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::broker::{Broker, Job, Plan, undo};
use super::command::{Choice, CommandLine, DEBUG, NO_MATCH};
use super::environment::Environment;
use super::recording::Recorder;
use super::{matching, stderr};
use crate::process::{Observation, Output, Use};
use crate::request::{Error, Target};
use crate::task::{blocking, lock};
use crate::workspace::Journal;

/// One request's helmfile.
pub struct Runner<'a> {
    pub environment: &'a Environment,
    pub broker: &'a Broker,
    pub line: &'a CommandLine,
    pub recorder: Recorder<'a>,
    plan: Plan,
    /// Unwatched, only if more than one run is expected.
    journal: Option<(Arc<Journal>, Observation)>,
    runs: AtomicUsize,
}

/// How a run differs from the one that the app asks for.
#[derive(Clone, Default)]
pub struct Variant {
    pub choice: Choice,
    /// The releases that name no namespace, and get one only through `choice`.
    pub defaulted: BTreeSet<String>,
    /// Whether they get it from a template too, which an edit of the state files adds.
    pub inherits: bool,
    /// Whether the releases are only to be compared, and not rendered.
    pub is_dry: bool,
}

/// A run that succeeded. Its releases may still be rendering.
pub struct Run {
    pub choice: Choice,
    /// One for each helmfile in which a release matched.
    pub outputs: Vec<Output>,
    pub jobs: Vec<Job>,
}

impl<'a> Runner<'a> {
    /// `may_repeat` says whether hooks may fire in more than one run.
    pub async fn new(
        recorder: Recorder<'a>,
        line: &'a CommandLine,
        plan: Plan,
        may_repeat: bool,
    ) -> Result<Self, Error> {
        let (environment, broker) = (recorder.environment, recorder.broker);
        // The gateway may ask for any run to be repeated. Watched, a journal costs next to nothing.
        let is_watched =
            environment.programs.spawner.watches() && environment.watch.opened().is_some();
        let journal = match may_repeat || is_watched {
            true => Some(journal(environment).await?),
            false => None,
        };
        // Unwatched, taking a run back would also take back the edit that it runs under.
        let kept = journal.as_ref().filter(|_| is_watched);
        *lock(&broker.journal) = kept.map(|(journal, _)| journal.clone());
        Ok(Self {
            environment,
            broker,
            line,
            recorder,
            plan,
            journal,
            runs: AtomicUsize::new(0),
        })
    }

    pub fn target(&self) -> &'a Arc<Target> {
        &self.environment.target
    }

    /// How often helmfile has been asked.
    pub fn runs(&self) -> usize {
        self.runs.load(Ordering::Relaxed)
    }

    /// Takes back what earlier runs wrote.
    pub async fn start_afresh(&self) -> Result<(), Error> {
        let Some((journal, _)) = self.journal.as_ref().filter(|_| self.runs() > 0) else {
            return Ok(());
        };
        self.environment.gateway.forget_stand_ins();
        undo(journal.clone()).await
    }

    /// `helmfile template`.
    pub async fn template(&self, variant: &Variant) -> Result<Run, Error> {
        self.runs.fetch_add(1, Ordering::Relaxed);
        self.broker.start(Plan {
            defaulted: variant.defaulted.clone(),
            inherits: variant.inherits,
            is_dry: variant.is_dry,
            ..self.plan.clone()
        });
        let (line, choice) = (self.line, variant.choice.clone());
        let mut outputs = Vec::new();
        for file in &line.files {
            let args = line.template(file, &choice);
            let output = self.recorder.run(args, line.waves).await?;
            if line.namespace_is_open {
                self.broker.reading.finish_run().await;
            }
            match output.status.code() {
                Some(0) => outputs.push(output),
                Some(NO_MATCH) => {
                    matching::check_environment(&self.recorder, line, file, &choice).await?;
                }
                _ => return Err(self.explain(&output)),
            }
        }
        let jobs = self.broker.take_ledger().jobs;
        Ok(Run {
            choice,
            outputs,
            jobs,
        })
    }

    /// What another of helmfile's commands prints, for each helmfile in which a release matches.
    pub async fn ask(&self, words: &[&str], choice: &Choice) -> Result<Vec<Vec<u8>>, Error> {
        let outputs = self.other(words, choice, false).await?;
        Ok(outputs.into_iter().map(|output| output.stdout).collect())
    }

    /// As [`Self::ask`], but all that it logs. That holds secrets.
    pub async fn debug_log(&self, words: &[&str], choice: &Choice) -> Result<Vec<Vec<u8>>, Error> {
        let outputs = self.other(words, choice, true).await?;
        Ok(outputs.into_iter().map(|output| output.stderr).collect())
    }

    async fn other(
        &self,
        words: &[&str],
        choice: &Choice,
        logs: bool,
    ) -> Result<Vec<Output>, Error> {
        self.runs.fetch_add(1, Ordering::Relaxed);
        let mut answers = Vec::new();
        for file in &self.line.files {
            let mut args = self.line.other(words, file, choice);
            args.extend(DEBUG.into_iter().filter(|_| logs).map(Into::into));
            let output = self.recorder.run(args, logs).await?;
            match output.status.code() {
                Some(0) => answers.push(output),
                Some(NO_MATCH) => {}
                _ => return Err(self.explain(&output)),
            }
        }
        Ok(answers)
    }

    fn explain(&self, output: &Output) -> Error {
        stderr::explain(self.environment, output, self.broker.take_ledger())
    }
}

/// Keeps each file as it is about to be changed, or the whole repository where that cannot be seen.
async fn journal(environment: &Environment) -> Result<(Arc<Journal>, Observation), Error> {
    let workspace = &environment.target.workspace;
    let journal = Journal::new(
        workspace.tree().root(),
        &workspace.tmp(),
        &workspace.private(),
    );
    let journal = Arc::new(journal.map_err(|cause| Error::Io("open the workspace", cause))?);
    if !environment.programs.spawner.watches() || environment.watch.opened().is_none() {
        let (journal, workspace) = (journal.clone(), workspace.clone());
        let keep = move || {
            workspace
                .complete()
                .map(|()| journal.keep(&workspace.repo(), true))
        };
        let kept = blocking(keep).await;
        kept.map_err(|cause| Error::Io("unpack the repository in ARGOCD_CMP_WORKDIR", cause))?;
    }
    let (keeper, repo) = (journal.clone(), workspace.repo());
    let downloads = workspace.home().join("helmfile");
    let observation = environment.watch.observe(move |how, path, thread| {
        // What helmfile has downloaded, and what Tiphys has made for it, serves the next run too.
        let is_left = || thread.is_some() && !path.starts_with(&downloads);
        if how.changes() && (path.starts_with(&repo) || is_left()) {
            keeper.keep(path, how == Use::Move);
        }
    });
    Ok((journal, observation))
}
