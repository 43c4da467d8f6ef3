//! One request, from an unpacked repository to manifests.

mod detect;
mod doubts;
mod failure;
mod finished;
mod repeats;

pub use failure::{Cause, Failure};

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::aws::Aws;
use crate::config::{CacheUse, Config, LiveConfig, Scope, Settings};
use crate::manifest::{self, Object};
use crate::process::{Reads, Spawner};
use crate::release::Releases;
use crate::repositories::Repositories;
use crate::request::parameters::{self, Announcement};
use crate::request::values::Loader;
use crate::request::{App, Error, Parameters, Request, Target};
use crate::secrets::{Opened, Placeholder, Redactor, Secrets};
use crate::source::helmfile::Recordings;
use crate::source::{Context, Detected, Notes, Programs, Support, Tools, keyless};
use crate::task::lock;
use crate::telemetry::{HelmfileRun, Phase, Warning, metrics};
use crate::workspace::{Tree, Workspace};
use finished::FinishedObjects;
use repeats::Answered;

/// What differs between the sidecar and a person's own command.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Programs get a clean environment, a private HOME and the sandbox.
    pub sandbox: bool,
    /// The user's helm and registry logins count.
    pub user_logins: bool,
    /// A request that is repeated after a success is taken for a hard refresh.
    pub detect_refresh: bool,
    /// [`Rendered::reads`] is wanted.
    pub list_reads: bool,
    /// [`Notes::unfired_hooks`] is wanted.
    pub list_hooks: bool,
}

impl Rules {
    /// For requests from Argo CD.
    pub const SIDECAR: Self = Self {
        sandbox: true,
        user_logins: false,
        detect_refresh: true,
        list_reads: false,
        list_hooks: false,
    };

    /// For a person's command, which may ask for the sidecar's confinement.
    pub fn local(sandbox: bool) -> Self {
        Self {
            sandbox,
            user_logins: !sandbox,
            detect_refresh: false,
            list_reads: true,
            list_hooks: false,
        }
    }
}

/// A complete answer.
pub struct Rendered {
    /// What was rendered.
    pub source: Detected,
    /// The objects, in helmfile's order.
    pub objects: Vec<Object>,
    /// The files that were decrypted.
    pub opened: Vec<Opened>,
    /// What stood in for encrypted values instead, if the request was to use no key.
    pub placeholders: BTreeSet<Placeholder>,
    /// What is doubtful about the app, masked.
    pub warnings: Vec<Warning>,
    /// What its source has learnt.
    pub notes: Notes,
    /// Knows their values.
    pub redactor: Redactor,
    /// What it read of the repository; `None` is unknown, so anything.
    pub reads: Option<Reads>,
    /// Each time that helmfile was needed.
    pub helmfile_runs: Vec<HelmfileRun>,
}

/// The process-wide pipeline: tools, keys, caches and limits.
pub struct Renderer {
    settings: Settings,
    rules: Rules,
    config: LiveConfig,
    spawner: Spawner,
    aws: Aws,
    secrets: Secrets,
    repositories: Repositories,
    releases: Arc<Releases>,
    recordings: Recordings,
    finished: FinishedObjects,
    tools: Arc<Tools>,
    answered: Answered,
}

impl Renderer {
    /// Loads the configuration and probes the sandbox. A missing helm or helmfile fails only the
    /// requests that need it.
    pub fn new(settings: Settings, rules: Rules) -> Result<Self, Failure> {
        let config = LiveConfig::load(settings.config_file.clone(), parameters::check_defaults)
            .map_err(Failure::plain)?;
        let spawner = Spawner::new(&settings).map_err(Failure::plain)?;
        let aws = Aws::new(&settings.env);
        Ok(Self {
            secrets: Secrets::new(&settings.env, aws.clone(), spawner.clone()),
            repositories: Repositories::new(&settings, aws.clone(), spawner.clone()),
            releases: Arc::new(Releases::new(
                spawner.clone(),
                settings.concurrency,
                &config.current().limits,
            )),
            recordings: Recordings::new(&config.current().limits),
            finished: FinishedObjects::new(&config.current().limits),
            tools: Arc::new(Tools::new(&settings, spawner.clone())),
            answered: Answered::default(),
            settings,
            rules,
            config,
            spawner,
            aws,
        })
    }

    /// The same, but it also asks helmfile for [`Notes::unfired_hooks`].
    pub fn listing_hooks(mut self) -> Self {
        self.rules.list_hooks = true;
        self
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The rules that it was made with.
    pub fn rules(&self) -> Rules {
        self.rules
    }

    /// The configuration as of now.
    pub fn config(&self) -> Arc<Config> {
        let config = self.config.current();
        self.spawner.hide(&config);
        config
    }

    /// What starts its programs.
    pub fn spawner(&self) -> &Spawner {
        &self.spawner
    }

    /// Its AWS identities.
    pub fn aws(&self) -> &Aws {
        &self.aws
    }

    /// Its keys.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// The path and version of `helm`, `helmfile` or `kustomize`.
    pub async fn tool_version(&self, name: &str) -> Result<(PathBuf, String), Failure> {
        self.tools.version(name).await.map_err(Failure::plain)
    }

    /// Learns the programs' versions ahead of the first request, and warns of those not tested.
    pub async fn warm_up(&self) {
        for name in ["helm", "helmfile"] {
            match self.tools.version(name).await {
                Ok((path, version)) => {
                    tracing::info!(path = %path.display(), version, "found {name}");
                    if let Support::Untested(advice) | Support::TooOld(advice) =
                        Support::of(name, &version)
                    {
                        tracing::warn!("{name} {version} {advice}");
                    }
                }
                Err(error) => tracing::warn!(%error, "every render that needs {name} will fail"),
            }
        }
    }

    /// Renders. It writes into the workspace, so one workspace serves one render. Dropping the
    /// future ends all its work.
    pub async fn render(
        &self,
        request: &Request,
        workspace: &Arc<Workspace>,
    ) -> Result<Rendered, Failure> {
        let fail = |error, redactor: &Redactor| Failure::of_request(&error, redactor, workspace);
        if self.rules.list_reads {
            workspace.watch().keep_reads();
        }
        let _memory = self
            .spawner
            .open_account(workspace.path(), &request.progress);
        let target = self.target(request, workspace);
        let target = target.map_err(|error| fail(error, &Redactor::default()))?;
        let (scope, sandbox) = (&target.scope, self.rules.sandbox);
        let secrets = self.secrets.session(scope);
        let programs = Programs::new(
            &self.tools,
            &self.spawner,
            &self.settings.env,
            scope,
            sandbox,
        );
        let programs = programs
            .with_helm(target.parameters.helm_version.as_deref())
            .await;
        let context = Context {
            loader: Loader::new(scope, secrets.clone(), self.repositories.session(scope))
                .allowing_ciphertext(*target.parameters.allow_ciphertext)
                .with_port_rules(sandbox),
            programs: programs.map_err(|error| fail(error, &Redactor::default()))?,
            releases: &self.releases,
            recordings: &self.recordings,
            aws: &self.aws,
            ask_pass: request.ask_pass,
            list_hooks: self.rules.list_hooks,
            notes: Default::default(),
            target: Arc::new(target),
        };
        let redactor = secrets.redactor();
        let outcome = Box::pin(objects(&context, &self.finished)).await;
        let warnings = report_warnings(&context.target, &redactor);
        let (source, objects) = outcome.map_err(|error| {
            let needs_keys = request.no_decrypt
                && keyless::explains(&error.to_string(), secrets.placeholders(), &redactor);
            let failure = fail(error, &redactor);
            if needs_keys {
                failure.for_lack_of_keys()
            } else {
                failure
            }
        })?;
        if *context.target.parameters.strict && !warnings.is_empty() {
            let messages = warnings.into_iter().map(|warning| warning.message);
            return Err(fail(Error::Strict(messages.collect()), &redactor));
        }
        self.answered
            .add(context.target.app.fingerprint(&request.path));
        let mut notes = std::mem::take(&mut *lock(&context.notes));
        if let Some(Err(cause)) = &mut notes.unfired_hooks {
            *cause = failure::presentable(cause, &redactor, workspace);
        }
        Ok(Rendered {
            source,
            objects,
            opened: secrets.opened(),
            helmfile_runs: request.progress.helmfile_runs(),
            placeholders: secrets.placeholders().all(),
            reads: workspace.watch().reads(),
            notes,
            warnings,
            redactor,
        })
    }

    /// Whether auto-discovery claims the app. Blocks.
    pub fn discover(&self, request: &Request, repo: &Path) -> Result<bool, Failure> {
        let tree = Tree::open(repo, repo).map_err(Failure::plain)?;
        let (app, parameters) = self.lenient(request);
        Ok(detect::claims(&tree, &request.path, &app, &parameters))
    }

    /// The parameters that apply to the app. Blocks.
    pub fn announce(&self, request: &Request, repo: &Path) -> Vec<Announcement> {
        let (app, parameters) = self.lenient(request);
        let tree = Tree::open(repo, repo).ok();
        let source =
            tree.and_then(|tree| detect::source(&tree, &request.path, &app, &parameters).ok());
        parameters::announce(source.map(|source| source.kind()), &self.config())
    }

    /// Argo CD takes a failed discovery for "not ours" and may then prune the app, so bad settings
    /// wait for the render, which reports them.
    fn lenient(&self, request: &Request) -> (App, Parameters) {
        let mut app = App::new(&request.env, &self.settings.env);
        let (parameters, _faults) = Parameters::read(&mut app, &self.config());
        (app, parameters)
    }

    fn target(&self, request: &Request, workspace: &Arc<Workspace>) -> Result<Target, Error> {
        let config = self.config();
        let mut app = App::new(&request.env, &self.settings.env);
        app.check()?;
        let (parameters, faults) = Parameters::read(&mut app, &config);
        faults?;
        let repeated = self.answered.take(app.fingerprint(&request.path));
        let scope = Scope {
            app: app.name.clone(),
            revision: app.revision.clone(),
            cache: match *parameters.cache {
                false => CacheUse::Bypass,
                true if repeated && self.rules.detect_refresh => CacheUse::Refresh,
                true => CacheUse::Normal,
            },
            deadline: request.deadline,
            as_user: self.rules.user_logins,
            no_decrypt: request.no_decrypt,
            outline: request.outline,
            progress: request.progress.clone(),
            ..Scope::new(config, &app.project)
        };
        Target::new(scope, app, parameters, workspace, &request.path)
    }
}

/// Masks, logs and counts a request's warnings. The local commands' log is their stderr.
fn report_warnings(target: &Target, redactor: &Redactor) -> Vec<Warning> {
    let Scope { project, app, .. } = &target.scope;
    let mut warnings = target.scope.warnings.all();
    for Warning { kind, message } in &mut warnings {
        *message = failure::presentable(message, redactor, &target.workspace);
        metrics::warning(kind);
        tracing::warn!(project, app, kind, "{message}");
    }
    warnings
}

async fn objects(
    context: &Context<'_>,
    finished: &FinishedObjects,
) -> Result<(Detected, Vec<Object>), Error> {
    let target = &context.target;
    let parameters = &target.parameters;
    let source = detect::source(target.tree(), &target.dir, &target.app, parameters)?;
    parameters.check_for(source.kind(), &source.reason())?;
    doubts::about_source(target, &source);
    let outputs = source.render(context).await?;

    let progress = &target.scope.progress;
    let _step = progress.step(Phase::Manifests, "checking the manifests");
    let rewrites = parameters.api_rewrites.iter();
    let options = manifest::Options {
        api_rewrites: rewrites
            .map(|(old, new)| (old.trim().into(), new.trim().into()))
            .collect(),
        allow_empty: *parameters.allow_empty
            || target.scope.outline
            || lock(&context.notes).is_switched_off,
        allow_ciphertext: *parameters.allow_ciphertext,
        lookalikes: context.loader.secrets.lookalikes(),
        server_side_apply_large: *parameters.server_side_apply_large,
    };
    let objects = finished
        .finish(outputs, options, target.scope.cache)
        .await?;
    doubts::about_objects(target, &objects);
    target.check_output_size(objects.iter().map(|object| object.text().len()).sum())?;
    Ok((source, objects))
}
