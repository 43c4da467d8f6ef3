//! Answers the helm calls of one request's helmfile. Nothing that a call says is trusted.

mod aliases;
mod caller;
mod decrypt;
mod kustomize;
mod made;
mod patched;
mod repositories;
mod tape;
mod template;

pub use made::Blob;
pub use tape::Tape;
pub use template::{Job, Plan};

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use subtle::ConstantTimeEq;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::environment::Environment;
use super::gateway::{Gateway, token};
use super::reading::Reading;
use crate::helm::Invocation;
use crate::helm::call::{self, Reply};
use crate::process::{Access, Output};
use crate::request::values::Loader;
use crate::request::{Error, Target};
use crate::secrets::Presented;
use crate::source::templater::Templater;
use crate::source::{Context, Programs};
use crate::task::{blocking, lock};
use crate::telemetry::metrics;
use crate::workspace::Journal;
use caller::Caller;

/// Given to helmfile as `--args`, which reaches its own last `helm template` of each release and no
/// call of chartify, kustomize, a hook or `exec`.
pub const OWN_CALL: &str = "tiphys-own-call";

/// The template that gives releases a default namespace, and the setting by which they show that.
pub const INHERITED: &str = "tiphys-inherited";

/// Calls served at once. Further ones wait in the socket's backlog.
const MAX_CALLS: usize = 128;

/// Releases whose inputs wait in memory for helm. helmfile waits beyond that.
const MAX_WAITING: usize = 64;

/// Bytes in a PGP message that holds a data key.
const MAX_MESSAGE: u64 = 64 << 10;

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

/// A state of the broker to go back to.
pub struct Mark {
    jobs: usize,
    first_passes: usize,
    releases: usize,
    output: usize,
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
    pub fn new(
        context: &Context,
        templater: Templater,
        environment: &Environment,
    ) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self {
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
        }))
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// What stands in helmfile's output, before a job's number, for that release's manifests.
    pub fn marker(&self) -> String {
        format!("# tiphys-{} ", self.token)
    }

    /// The numbers of the recorded faults that `text` repeats.
    pub fn faults_in(text: &str) -> impl Iterator<Item = usize> {
        text.split("[tiphys fault ")
            .skip(1)
            .filter_map(|rest| rest.split_once(']')?.0.parse().ok())
    }

    /// Says what to add to the releases of the next run.
    pub fn start(&self, plan: Plan) {
        *lock(&self.plan) = Some(Arc::new(plan));
        self.output.store(0, Ordering::Relaxed);
    }

    /// Runs helmfile, and again for as long as the gateway can mend what its sops failed on.
    pub async fn run(
        &self,
        environment: &Environment,
        args: Vec<String>,
        whole_stderr: bool,
    ) -> Result<Output, Error> {
        let mark = self.mark();
        loop {
            let holds_keys = self
                .gateway
                .is_bypassed(&|name| environment.get(name).map(Into::into));
            let output = environment.helmfile(args.clone(), whole_stderr).await?;
            self.gateway.settle(holds_keys).await;
            let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
            // A hook may have swallowed the refusal, so even a run that succeeded is repeated.
            if !self.gateway.steps_aside()
                && (output.status.success() || !Box::pin(self.gateway.mend(&stderr)).await?)
            {
                return Ok(output);
            }
            self.spoil_tape("needs a second run to open a file");
            self.rewind(&mark);
            // What an earlier helmfile of this run wrote has to stay.
            if mark.jobs == 0 {
                self.take_back().await?;
            }
        }
    }

    /// Undoes what the hooks of a failed run wrote, and keeps what the gateway has mended.
    async fn take_back(&self) -> Result<(), Error> {
        let Some(journal) = lock(&self.journal).clone() else {
            return Ok(());
        };
        let mut mended = Vec::new();
        for path in self.gateway.stand_ins() {
            mended.push((self.target.read(&path)?, path));
        }
        let undone = blocking(move || journal.undo()).await;
        undone.map_err(|cause| Error::Io("take back what helmfile's hooks wrote", cause))?;
        for (bytes, path) in mended {
            // A file that a hook made is gone, and the hook makes it again.
            if self.target.read(&path).is_ok() {
                self.target.tree().remove_file(&path)?;
                self.target.tree().write(&path, &bytes)?;
            }
        }
        Ok(())
    }

    /// How far the calls have got.
    pub fn mark(&self) -> Mark {
        let ledger = lock(&self.ledger);
        Mark {
            jobs: ledger.jobs.len(),
            first_passes: ledger.first_passes.len(),
            releases: self.target.scope.progress.releases().1,
            output: self.output.load(Ordering::Relaxed),
        }
    }

    /// Drops the releases that have come since.
    pub fn rewind(&self, mark: &Mark) {
        let mut ledger = lock(&self.ledger);
        ledger.jobs.truncate(mark.jobs);
        ledger.first_passes.truncate(mark.first_passes);
        self.target.scope.progress.forget_releases(mark.releases);
        self.output.store(mark.output, Ordering::Relaxed);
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

    /// Serves, with the gateway, until it is dropped, which ends the calls in progress.
    pub async fn serve(self: &Arc<Self>, listener: UnixListener) -> Result<Infallible, Error> {
        let mut calls = JoinSet::new();
        let mut endpoint = Box::pin(self.gateway.serve());
        loop {
            tokio::select! {
                never = &mut endpoint => return Ok(never),
                accepted = listener.accept(), if calls.len() < MAX_CALLS => {
                    let (stream, _) = accepted.map_err(|cause| Error::Io("accept a helm call", cause))?;
                    calls.spawn(self.clone().converse(stream));
                }
                // A call that broke off fails in the shim, and helmfile with it.
                Some(_) = calls.join_next() => {}
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: UnixStream) -> std::io::Result<()> {
        let (mut caller, token, args) = Caller::receive(stream).await?;
        if !bool::from(token.as_bytes().ct_eq(self.token.as_bytes())) {
            metrics::refusal("peer");
            return caller
                .exit(
                    1,
                    b"",
                    b"Error: this helm call does not belong to the request\n",
                )
                .await;
        }
        let key = match args.as_slice() {
            [program, body] if program == call::AGE_PROGRAM => Some(Presented::Age(body.clone())),
            [program] if program == call::GPG_PROGRAM => {
                let message = caller.read("/dev/stdin", MAX_MESSAGE).await;
                let message = message.map_err(std::io::Error::other)?;
                Some(Presented::Pgp(String::from_utf8_lossy(&message).into()))
            }
            _ => None,
        };
        if let Some(key) = key {
            return match Box::pin(self.gateway.unwrap(key)).await {
                Some(answer) => caller.exit(0, &answer, b"").await,
                None => caller.exit(1, b"", b"").await,
            };
        }
        let answer = match args.split_first() {
            Some((first, args)) if first == call::KUSTOMIZE_COMMAND => {
                let warnings = &self.target.scope.warnings;
                let warned = warnings.all().len();
                let answer = Box::pin(self.kustomize(&caller, args)).await;
                // A replay would not give it again, and so pass under `strict`.
                if warnings.all().len() != warned {
                    self.spoil_tape("has a kustomization with a warning");
                }
                // The real kustomize is watched like helmfile, so its calls need no tape.
                // Which calls are passed over follows from the plan, which a recording holds.
                if !matches!(answer, Ok(Answer::Become(..)))
                    && !self.would_move_objects(&caller, args)
                {
                    self.spoil_tape("has a kustomization with encrypted files");
                }
                answer
            }
            _ => Box::pin(self.answer_on_tape(&mut caller, args)).await,
        };
        match answer {
            Ok(Answer::Become(program, args)) => caller.reply(&Reply::Exec(program, args)).await,
            Ok(Answer::Print(stdout)) => caller.exit(0, &stdout, b"").await,
            Ok(Answer::Forward(args)) => {
                caller
                    .reply(&Reply::Exec(self.templater.helm().to_owned(), args))
                    .await
            }
            Err(error) => {
                let text = self.loader.secrets.redactor().redact(&error.to_string());
                let number = {
                    let faults = &mut lock(&self.ledger).faults;
                    faults.push(error);
                    faults.len() - 1
                };
                caller
                    .exit(
                        1,
                        b"",
                        format!("Error: {text} [tiphys fault {number}]\n").as_bytes(),
                    )
                    .await
            }
        }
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

    /// A path of the caller's, without links, if the caller may read it.
    fn resolve(&self, caller: &Caller, path: impl AsRef<Path>) -> Result<PathBuf, Error> {
        Ok(self.target.tree().resolve(&caller.cwd.join(path))?)
    }
}
