//! One request, from an unpacked repository to manifests.

mod app;
mod broker;
mod chart;
mod context;
mod detect;
mod failure;
mod helmfile;
mod inputs;
mod legacy;
mod namespace;
mod originals;
mod overrides;
mod parameters;
mod tools;

pub use detect::Source;
pub use failure::Failure;
pub use parameters::{Announcement, parameter_names, parameters_from_flags};

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use moka::future::Cache;

use crate::aws::Aws;
use crate::config::{CacheUse, Config, Env, LiveConfig, Scope, Settings};
use crate::manifest::{self, Object, Origin};
use crate::process::Spawner;
use crate::release::{Manifests, Releases};
use crate::repositories::Repositories;
use crate::secrets::{Opened, Redactor, Secrets};
use crate::task::blocking;
use crate::telemetry::{Phase, Progress};
use crate::workspace::{Tree, Workspace};
use app::App;
use context::Context;
use failure::Error;
use parameters::Parameters;
use tools::Tools;

/// What Argo CD asks for. The local commands build the same.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The app's directory, relative to the workspace's repository.
    pub path: PathBuf,
    /// `ARGOCD_APP_*` (the parameters too), `KUBE_*`, `ARGOCD_ENV_*` and git credentials.
    pub env: Env,
    /// When the answer is due.
    pub deadline: Option<Instant>,
    /// Where the work is reported.
    pub progress: Progress,
}

/// Whose rules programs run under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The sidecar's: a clean environment and the sandbox.
    Sidecar,
    /// The user's environment, logins and HOME.
    User,
}

/// A complete answer.
pub struct Rendered {
    /// What was rendered.
    pub source: Source,
    /// The objects, in helmfile's order.
    pub objects: Vec<Object>,
    /// The files that were decrypted.
    pub opened: Vec<Opened>,
    /// Knows their values.
    pub redactor: Redactor,
}

/// Each release's output, in order.
type Outputs = Vec<(Origin, Manifests)>;

/// The process-wide pipeline: tools, keys, caches and limits.
pub struct Renderer {
    settings: Settings,
    mode: Mode,
    config: LiveConfig,
    spawner: Spawner,
    aws: Aws,
    secrets: Secrets,
    charts: Repositories,
    releases: Arc<Releases>,
    tools: Arc<Tools>,
    /// Fingerprints of past requests.
    seen: Cache<[u8; 32], ()>,
}

impl Renderer {
    /// Loads the configuration and probes the sandbox. A missing helm or helmfile fails only the
    /// requests that need it.
    pub fn new(settings: Settings, mode: Mode) -> Result<Self, Failure> {
        let config = LiveConfig::load(settings.config_file.clone(), parameters::check_defaults)
            .map_err(Failure::plain)?;
        let spawner = Spawner::new(&settings).map_err(Failure::plain)?;
        let aws = Aws::new(&settings.env);
        Ok(Self {
            secrets: Secrets::new(&settings.env, aws.clone(), spawner.clone()),
            charts: Repositories::new(&settings, aws.clone(), spawner.clone()),
            releases: Arc::new(Releases::new(
                spawner.clone(),
                settings.concurrency,
                &config.current().limits,
            )),
            tools: Arc::new(Tools::new(&settings, spawner.clone())),
            seen: Cache::builder()
                .max_capacity(50_000)
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .time_to_live(Duration::from_secs(48 * 3600))
                .build(),
            settings,
            mode,
            config,
            spawner,
            aws,
        })
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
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

    /// Learns helm's version ahead of the first request.
    pub async fn warm_up(&self) {
        match self.tools.version("helm").await {
            Ok((path, version)) => tracing::info!(path = %path.display(), version, "found helm"),
            Err(error) => tracing::warn!(%error, "every render will fail"),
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
        let context = self
            .context(request, workspace)
            .await
            .map_err(|error| fail(error, &Redactor::default()))?;
        let redactor = context.secrets.redactor();
        let (source, objects) = Box::pin(objects(&context))
            .await
            .map_err(|error| fail(error, &redactor))?;
        Ok(Rendered {
            source,
            objects,
            opened: context.secrets.opened(),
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
        parameters::announce(source.as_ref(), &self.config())
    }

    /// Argo CD takes a failed discovery for "not ours" and may then prune the app, so bad settings
    /// wait for the render, which reports them.
    fn lenient(&self, request: &Request) -> (App, Parameters) {
        let mut app = App::new(&request.env, &self.settings.env);
        let parameters = Parameters::read(&mut app, &self.config())
            .unwrap_or_else(|(parameters, _)| *parameters);
        (app, parameters)
    }

    async fn context(
        &self,
        request: &Request,
        workspace: &Arc<Workspace>,
    ) -> Result<Arc<Context>, Error> {
        let config = self.config();
        let mut app = App::new(&request.env, &self.settings.env);
        app.check()?;
        let parameters = Parameters::read(&mut app, &config).map_err(|(_, error)| error)?;
        // Argo CD caches answers itself, so the same question again is most likely a hard refresh.
        let repeated = !self
            .seen
            .entry(app.fingerprint(&request.path))
            .or_insert(())
            .await
            .is_fresh();
        let scope = Scope {
            app: app.name.clone(),
            revision: app.revision.clone(),
            cache: match parameters.flag("cache") {
                Some(false) => CacheUse::Bypass,
                _ if repeated && self.mode == Mode::Sidecar => CacheUse::Refresh,
                _ => CacheUse::Normal,
            },
            deadline: request.deadline,
            as_user: self.mode == Mode::User,
            progress: request.progress.clone(),
            ..Scope::new(config, &app.project)
        };
        Context::new(self, scope, app, parameters, workspace, &request.path).map(Arc::new)
    }
}

async fn objects(context: &Arc<Context>) -> Result<(Source, Vec<Object>), Error> {
    let parameters = &context.parameters;
    let source = detect::source(context.tree(), &context.dir, &context.app, parameters)?;
    parameters.check_for(&source)?;
    let outputs = match source {
        Source::Helmfile(_) => helmfile::render(context).await?,
        Source::Chart | Source::RemoteChart => chart::render(context, &source).await?,
    };

    let _step = context
        .scope
        .progress
        .step(Phase::Manifests, "checking the manifests");
    let options = manifest::Options {
        api_rewrites: parameters
            .map("api-rewrites")
            .map(|(old, new)| (old.trim().into(), new.trim().into()))
            .collect(),
        allow_empty: parameters.is_on("allow-empty"),
        allow_ciphertext: parameters.is_on("allow-ciphertext"),
        lookalikes: context.secrets.lookalikes(),
        server_side_apply_large: parameters.flag("server-side-apply-large").unwrap_or(true),
    };
    let objects = blocking(move || {
        let texts: Vec<_> = outputs
            .iter()
            .map(|(origin, text)| (origin.clone(), text.as_str()))
            .collect();
        manifest::finish(&texts, &options)
    });
    let objects = objects.await?;
    context.check_output_size(objects.iter().map(|object| object.text().len()).sum())?;
    Ok((source, objects))
}
