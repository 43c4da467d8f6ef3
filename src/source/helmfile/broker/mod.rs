//! Answers the helm calls of one request's helmfile. Nothing that a call says is trusted.

mod aliases;
mod caller;
mod charts;
mod decrypt;
mod kustomize;
mod made;
mod patched;
mod repositories;
mod rerun;
mod serve;
mod tape;
mod template;

pub use made::Blob;
pub use rerun::undo;
pub use tape::Tape;
pub use template::{Job, Plan};

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::net::UnixListener;
use tokio::sync::Semaphore;

use super::command::OWN_CALL;
use super::environment::Environment;
use super::gateway::{Gateway, token};
use super::reading::Reading;
use crate::helm::{Invocation, call};
use crate::process::{Access, Command, Output};
use crate::request::values::Loader;
use crate::request::{Error, Target};
use crate::source::templater::Templater;
use crate::source::{Context, Programs};
use crate::task::lock;
use crate::workspace::Journal;
use caller::Caller;

/// The template that gives releases a default namespace, and the setting by which they show that.
pub const INHERITED: &str = "tiphys-inherited";

/// Releases whose inputs wait in memory for helm. helmfile waits beyond that.
const MAX_WAITING: usize = 64;

pub struct Broker {
    target: Arc<Target>,
    loader: Loader,
    templater: Arc<Templater>,
    programs: Programs,
    pub reading: Arc<Reading>,
    token: String,
    /// helmfile's sandbox, which a call that is made in its place gets too.
    access: Option<Access>,
    gateway: Arc<Gateway>,
    plan: Mutex<Option<Arc<Plan>>>,
    waiting: Arc<Semaphore>,
    /// Bytes of manifests so far.
    output: Arc<AtomicUsize>,
    prefetch: decrypt::Prefetch,
    ledger: Mutex<Ledger>,
    /// What takes back a run that has to be repeated.
    pub journal: Mutex<Option<Arc<Journal>>>,
    tape: Mutex<Option<Tape>>,
    declarations: aliases::Declarations,
    /// Charts outside the tree, each with the copy in which its dependencies were built.
    copies: Mutex<HashMap<PathBuf, PathBuf>>,
}

/// What the calls so far have left to do or to report.
#[derive(Default)]
pub struct Ledger {
    /// The deferred renders, by the number in their marker.
    pub jobs: Vec<Job>,
    /// The faults that calls were answered with, by the number in their message.
    pub faults: Vec<Error>,
    first_passes: Vec<patched::FirstPass>,
    /// Whether a repository was added that only the real helm can update.
    foreign_repositories: bool,
}

enum Answer {
    Print(Bytes),
    /// The real helm takes over, with these arguments.
    Forward(Vec<String>),
    /// Another real program does.
    Become(PathBuf, Vec<String>),
}

impl Answer {
    const DONE: Self = Self::Print(Bytes::new());
}

impl Broker {
    /// Also gives the environment whose programs will call, and the socket for [`Self::serve`].
    pub async fn open(
        context: &Context<'_>,
    ) -> Result<(Arc<Self>, Environment, UnixListener), Error> {
        let templater = Templater::new(context)?;
        let (mut environment, listener) = Environment::prepare(context, templater.helm()).await?;
        let broker = Self {
            target: context.target.clone(),
            loader: context.loader.clone(),
            templater: Arc::new(templater),
            programs: context.programs.clone(),
            reading: Reading::new(&context.target, &environment.watch),
            token: token()?,
            access: environment.access.clone(),
            gateway: environment.gateway.clone(),
            plan: Mutex::default(),
            waiting: Arc::new(Semaphore::new(MAX_WAITING)),
            output: Arc::default(),
            prefetch: decrypt::Prefetch::default(),
            ledger: Mutex::default(),
            journal: Mutex::default(),
            tape: Mutex::default(),
            declarations: aliases::Declarations::default(),
            copies: Mutex::default(),
        };
        environment.set(call::TOKEN_VARIABLE, &broker.token);
        Ok((Arc::new(broker), environment, listener))
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// What stands in helmfile's output, before a job's number, for that release's manifests.
    pub fn marker(&self) -> String {
        format!("# tiphys-{} ", self.token)
    }

    /// Says what to add to the releases of the next run.
    pub fn start(&self, plan: Plan) {
        *lock(&self.plan) = Some(Arc::new(plan));
        self.output.store(0, Ordering::Relaxed);
    }

    /// The plan's defaulted releases, and whether it is dry.
    pub fn variant(&self) -> (BTreeSet<String>, bool) {
        let plan = lock(&self.plan).clone();
        plan.map(|it| (it.defaulted.clone(), it.is_dry))
            .unwrap_or_default()
    }

    pub fn take_ledger(&self) -> Ledger {
        std::mem::take(&mut lock(&self.ledger))
    }

    async fn answer(&self, caller: &mut Caller, mut call: Invocation) -> Result<Answer, Error> {
        let own = call.remove(OWN_CALL);
        let words: Vec<String> = call.positionals().into_iter().map(str::to_owned).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        if call.flags().any(|(name, _)| name == "help" || name == "-h") {
            return Ok(Answer::Forward(call.to_args()));
        }
        match words.as_slice() {
            ["template", rest @ ..] | ["secrets", "template", rest @ ..] => {
                self.template(caller, call, rest, own).await
            }
            ["secrets", "decrypt" | "view", file, ..] => self.decrypt(caller, &call, file).await,
            ["secrets", ..] => Err(Error::Input(
                "of helm-secrets' commands, only `decrypt FILE` and `template` work here".into(),
            )),
            ["version"] => {
                let known = self
                    .programs
                    .tools
                    .helm_version(self.templater.helm(), &call.to_args()[1..])
                    .await?;
                Ok(known.map_or_else(
                    || Answer::Forward(call.to_args()),
                    |text| Answer::Print(text.into()),
                ))
            }
            _ => self.repositories(caller, call, &words).await,
        }
    }

    /// Runs a program in the caller's place, with these further variables.
    async fn run_for(
        &self,
        caller: &Caller,
        program: &Path,
        args: &[String],
        variables: &[(&str, String)],
    ) -> Result<Output, Error> {
        let added = variables.iter().map(|(name, it)| (*name, it.as_str()));
        let command = Command {
            program: program.into(),
            args: args.iter().map(Into::into).collect(),
            env: caller.env.iter().chain(added).collect(),
            cwd: self.resolve(caller, ".")?,
            access: self.access.clone(),
            max_output: Some(self.target.scope.config.limits.output_size),
            watch: Some(self.target.workspace.watch().clone()),
            ..Command::default()
        };
        Ok(self.programs.spawner.run(command).await?)
    }

    /// A path of the caller's, without links, if the caller may read it.
    fn resolve(&self, caller: &Caller, path: impl AsRef<Path>) -> Result<PathBuf, Error> {
        Ok(self.target.tree().resolve(&caller.cwd.join(path))?)
    }
}
