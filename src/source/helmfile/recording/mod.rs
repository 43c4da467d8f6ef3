//! Runs helmfile only when something that it depends on has changed.
//!
//! A run that starts nothing but the shim and kustomize, and speaks only to the broker and the
//! gateway, is a function of its command, of the files that it found, and of their answers. A replay
//! compares the first two, and asks for the answers again, under this request's policy.

mod command;
mod fitness;
mod passed_on;
mod replay;
mod store;

pub use store::Recordings;

use std::sync::{Arc, Mutex};

use zeroize::Zeroizing;

use super::broker::Broker;
use super::command::{NO_MATCH, Way};
use super::environment::Environment;
use super::gateway::Gateway;
use super::spelling::Spelling;
use crate::config::{CacheUse, Env};
use crate::digest::{Digest, Fields};
use crate::process::Output;
use crate::request::Error;
use crate::secrets;
use crate::task::{blocking, lock};
use crate::telemetry::{HelmfileRun, Phase, metrics};
use command::Parts;
use passed_on::PassedOn;
use replay::Stop;
use store::Recording;

const FAILS: &str = "fails in one of its runs";

/// One request's runs of helmfile, one after another.
pub struct Recorder<'a> {
    recordings: &'a Recordings,
    secrets: &'a secrets::Session,
    pub environment: &'a Environment,
    pub broker: &'a Broker,
    spelling: Spelling,
    /// The recording of each run so far, if it has one.
    earlier: Mutex<Vec<Option<u64>>>,
}

/// A run that is asked for.
struct Wanted {
    args: Vec<String>,
    whole_stderr: bool,
    env: Env,
    command: Parts,
}

impl<'a> Recorder<'a> {
    pub fn new(
        recordings: &'a Recordings,
        secrets: &'a secrets::Session,
        environment: &'a Environment,
        broker: &'a Broker,
    ) -> Self {
        Self {
            recordings,
            secrets,
            environment,
            broker,
            spelling: command::spelling(environment, broker),
            earlier: Mutex::default(),
        }
    }

    /// What helmfile prints with these arguments. Either way, its helm calls have reached the broker.
    pub async fn run(&self, args: Vec<String>, whole_stderr: bool) -> Result<Output, Error> {
        let target = &self.environment.target;
        let (scope, earlier) = (&target.scope, lock(&self.earlier).clone());
        let command = self.environment.helmfile_command(args.clone())?;
        let wanted = Wanted {
            command: Parts::of(
                self.environment,
                self.broker,
                &self.spelling,
                &command,
                &earlier,
            ),
            env: command.env,
            args,
            whole_stderr,
        };
        let slot = self.slot(earlier.len());
        let recording = match scope.cache {
            CacheUse::Normal => self
                .recordings
                .get(&slot)
                .await
                .ok_or("it has no recording"),
            CacheUse::Refresh => Err("this is a hard refresh"),
            CacheUse::Bypass => Err("the cache is off"),
        };
        let because = match recording {
            Err(because) => because.to_owned(),
            Ok(recording) => match Box::pin(self.replay(&recording, &wanted)).await? {
                Err(because) => because,
                Ok(output) => {
                    metrics::cache_lookup("helmfile", true);
                    scope.progress.helmfile_run(HelmfileRun::Replayed);
                    lock(&self.earlier).push(Some(recording.id));
                    return Ok(output);
                }
            },
        };
        if scope.cache != CacheUse::Bypass {
            metrics::cache_lookup("helmfile", false);
        }
        if scope.cache == CacheUse::Refresh {
            self.recordings.set(slot, None).await;
        }

        let (output, recording) = Box::pin(self.record(wanted)).await?;
        // A path can be made of a secret.
        let redact = |text: &String| self.environment.redactor.redact(text);
        scope.progress.helmfile_run(HelmfileRun::Ran {
            because: redact(&because),
            unfit: recording.as_ref().err().map(redact),
        });
        let recording = recording.ok();
        lock(&self.earlier).push(recording.as_ref().map(|it| it.id));
        // After a failure the old one stays, for the commit that takes the fault back.
        if scope.cache != CacheUse::Bypass && is_answer(&output) {
            self.recordings.set(slot, recording).await;
        }
        Ok(output)
    }

    fn slot(&self, number: usize) -> Digest {
        let target = &self.environment.target;
        let source = ["ARGOCD_APP_SOURCE_REPO_URL", "ARGOCD_APP_SOURCE_PATH"];
        Fields::default()
            .with_all([&target.scope.project, &target.scope.app])
            .with_all(source.map(|name| target.app.env.get(name).unwrap_or_default()))
            .with(number.to_le_bytes())
            .finish()
    }

    /// helmfile's output, or why it must run. Then the request is as it was before.
    async fn replay(
        &self,
        recording: &Arc<Recording>,
        wanted: &Wanted,
    ) -> Result<Result<Output, String>, Error> {
        if let Some(change) = wanted.command.change_since(&recording.command) {
            return Ok(Err(change));
        }
        let (target, watch) = (&self.environment.target, &self.environment.watch);
        let _step = (target.scope.progress).step(Phase::Helmfile, "replaying helmfile");
        let (checked, kept) = (target.clone(), recording.clone());
        let fresh = match blocking(move || replay::check_files(&checked, &kept)).await {
            Ok(fresh) => fresh,
            Err(because) => return Ok(Err(because)),
        };
        if !Gateway::ask_again(target, self.secrets, &recording.answered).await {
            return Ok(Err("a key or a stored secret is not as it was".into()));
        }

        let mark = self.broker.mark();
        watch.begin(&[]);
        let request = (&self.spelling, &wanted.env);
        let outcome = replay::calls(target, self.broker, recording, request, fresh).await;
        let (undone, everywhere) = (watch.clone(), outcome.is_err());
        let undone = blocking(move || undone.undo(everywhere)).await;
        undone.map_err(|cause| Error::Io("take back what a replay wrote", cause))?;
        let own = |bytes| {
            self.spelling
                .translate(&recording.tape.spelling, bytes)
                .to_vec()
        };
        match outcome {
            Ok(()) => Ok(Ok(Output {
                status: recording.status,
                stdout: own(&recording.stdout),
                stderr: own(&recording.stderr),
            })),
            Err(Stop::Refused(error)) => Err(error),
            Err(Stop::Stale(because)) => {
                self.broker.rewind(&mark);
                Ok(Err(because))
            }
        }
    }

    /// Runs helmfile. Gives its recording too, or why it has none, reading on from "it".
    async fn record(&self, wanted: Wanted) -> Result<(Output, Result<Recording, String>), Error> {
        let (environment, broker) = (self.environment, self.broker);
        let (target, tools) = (environment.target.clone(), &environment.programs.tools);
        let mark = broker.mark();
        environment
            .watch
            .begin(tools.locate("kustomize").ok().as_slice());
        broker.start_tape(&self.spelling, &wanted.env);
        let run = || broker.run(environment, wanted.args.clone(), wanted.whole_stderr);
        let output = run().await;
        let (seen, tape) = (environment.watch.end(), broker.take_tape());
        let mut output = output?;
        if environment.watch.has_hindered() {
            // The edit that gives them their namespace happens as helmfile is watched.
            if !broker.variant().0.is_empty() || Way::rests_on_edit(&wanted.args) {
                return Err(Error::Program(
                    "a hook starts a program that cannot run while it is watched; set TIPHYS_WATCH to false".into(),
                ));
            }
            broker.rewind(&mark);
            output = run().await?;
        }

        let whole = || {
            let (seen, mut tape) = (seen.map_err(|it| it.to_string())?, tape.ok_or(FAILS)?);
            tape.unfit.take().map_or(Ok(()), Err)?;
            let answered = environment.gateway.answered();
            let answered = answered.ok_or("makes a call for a secret that cannot be repeated")?;
            let fits = is_answer(&output).then_some((seen, tape, answered));
            fits.ok_or(FAILS.to_owned())
        };
        let (seen, tape, answered) = match whole() {
            Ok(parts) => parts,
            Err(why) => return Ok((output, Err(why))),
        };
        Ok(blocking(move || {
            let mut recording = Recording {
                id: getrandom::u64().unwrap_or_default(),
                command: wanted.command,
                target_revision: None,
                passed_on: PassedOn::of(&target, &seen, &tape),
                inputs: seen.inputs,
                given: seen.given,
                tape,
                answered,
                status: output.status,
                stdout: Zeroizing::new(output.stdout.clone()),
                stderr: Zeroizing::new(output.stderr.clone()),
            };
            recording.target_revision = fitness::shown_target(&target, &recording);
            let objection = fitness::objection(&target, &recording);
            (output, objection.map_or(Ok(recording), Err))
        })
        .await)
    }
}

/// A failure may be one of memory or disk, which the next run would not meet.
fn is_answer(output: &Output) -> bool {
    matches!(output.status.code(), Some(0 | NO_MATCH))
}
