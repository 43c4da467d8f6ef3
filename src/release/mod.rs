//! One `helm template`: its inputs, its cache key, its run.

mod run;

pub use run::{InPlace, Rehearsal};

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytes::Bytes;
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tokio::sync::Semaphore;
use zeroize::Zeroizing;

use crate::chart::{self, Chart, Contents, Embedded};
use crate::config::{CacheUse, Env, Limits, Scope};
use crate::digest::{Digest, Fields};
use crate::helm::Invocation;
use crate::process::{self, Access, Spawner};
use crate::task::{blocking, lock};
use crate::telemetry::metrics;
use crate::workspace::Workspace;

const CACHE_LIFE: Duration = Duration::from_secs(24 * 3600);

/// What helm printed. It holds secrets.
pub type Manifests = Arc<Zeroizing<String>>;

/// A release that could not be rendered.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// helm's own words. They may hold secrets.
    #[error("{0}")]
    Helm(String),
    /// The chart cannot be read.
    #[error(transparent)]
    Chart(#[from] chart::Error),
    /// helm could not be run.
    #[error(transparent)]
    Process(Arc<process::Error>),
    /// The inputs could not be written.
    #[error("cannot write helm's inputs: {0}; check the space in ARGOCD_CMP_WORKDIR")]
    Write(String),
}

/// A file that is given to helm, decrypted already.
#[derive(Clone)]
pub struct Input {
    /// What errors call it.
    pub name: String,
    /// For `--set-file`, the path that it is set at; `None` for a value file.
    pub key: Option<String>,
    /// The contents.
    pub bytes: Bytes,
}

/// Everything that one `helm template` reads.
pub struct Release {
    /// The release's name, unless a flag makes one.
    pub name: Option<String>,
    /// The chart, with its dependencies.
    pub chart: Arc<Chart>,
    /// Value files and `--set-file` inputs, in order.
    pub inputs: Vec<Input>,
    /// The flags that name no file.
    pub flags: Invocation,
}

/// How one request runs helm.
pub struct Helm {
    /// The real helm.
    pub program: PathBuf,
    /// The namespace of releases that name none.
    pub namespace: String,
    /// Variables that every run gets.
    pub env: Env,
    /// What a sandboxed run may read, and the ports that a schema may use. `None`: no sandbox.
    pub access: Option<Access>,
}

/// The process-wide cache of rendered releases, and the limit on helm processes.
pub struct Releases {
    spawner: Spawner,
    concurrency: usize,
    slots: Semaphore,
    rendered: Cache<Digest, Manifests>,
    findings: Cache<Digest, Arc<chart::Findings>>,
}

/// One request's renders.
pub struct Session {
    releases: Arc<Releases>,
    scope: Scope,
    workspace: Arc<Workspace>,
    helm: Helm,
    /// A request waits for no more slots than exist, so small apps get their turn between a big one's releases.
    share: Semaphore,
    /// Each chart that is being looked through may take `limits.chartSize`.
    unpacking: Semaphore,
    charts: Mutex<HashMap<Digest, Weak<Chart>>>,
}

impl Releases {
    /// At most `concurrency` helm processes will run at once.
    pub fn new(spawner: Spawner, concurrency: usize, limits: &Limits) -> Self {
        let weight = |bytes: usize| u32::try_from(bytes + 256).unwrap_or(u32::MAX);
        Self {
            spawner,
            concurrency,
            slots: Semaphore::new(concurrency),
            rendered: Cache::builder()
                .max_capacity(limits.release_cache_size)
                .weigher(move |_, text: &Manifests| weight(text.capacity()))
                .eviction_policy(EvictionPolicy::lru())
                .time_to_live(CACHE_LIFE)
                .build(),
            findings: Cache::builder()
                .max_capacity(4 << 20)
                .weigher(move |_, found: &Arc<chart::Findings>| weight(found.size()))
                .build(),
        }
    }

    /// The manifests that another program printed for `key`, if the request may use them. They
    /// share the releases' memory. `cache` names them in the metric.
    pub async fn kept(
        &self,
        scope: &Scope,
        cache: &'static str,
        key: &Digest,
    ) -> Option<Manifests> {
        let kept = match scope.cache {
            CacheUse::Bypass => return None,
            CacheUse::Refresh => None,
            CacheUse::Normal => self.rendered.get(key).await,
        };
        metrics::cache_lookup(cache, kept.is_some());
        kept
    }

    /// Stores what [`Self::kept`] gives.
    pub async fn keep(&self, scope: &Scope, key: Digest, manifests: Manifests) {
        if scope.cache != CacheUse::Bypass {
            self.rendered.insert(key, manifests).await;
            self.rendered.run_pending_tasks().await;
        }
    }

    /// Starts a request's renders.
    pub fn session(
        self: &Arc<Self>,
        scope: &Scope,
        workspace: &Arc<Workspace>,
        helm: Helm,
    ) -> Session {
        Session {
            releases: self.clone(),
            scope: scope.clone(),
            workspace: workspace.clone(),
            helm,
            share: Semaphore::new(self.concurrency),
            unpacking: Semaphore::new(self.concurrency),
            charts: Mutex::default(),
        }
    }
}

impl Session {
    /// Hashes a chart and looks through it. Releases of one chart share one copy while they wait for helm.
    pub async fn chart(&self, contents: Contents) -> Result<Arc<Chart>, Error> {
        let (digest, contents) = blocking(move || (contents.digest(), contents)).await;
        let limits = self.scope.config.limits;
        let look = async {
            let _unpacking = self.unpacking.acquire().await;
            self.make_room().await;
            let contents = contents.clone();
            blocking(move || chart::Findings::of(&contents, &limits).map(Arc::new)).await
        };
        let found = self
            .releases
            .findings
            .try_get_with(digest, look)
            .await
            .map_err(Arc::unwrap_or_clone)?;
        if found.size() > 0 {
            self.releases.findings.run_pending_tasks().await;
        }
        self.make_room().await;
        let mut charts = lock(&self.charts);
        let chart = charts.get(&digest).and_then(Weak::upgrade);
        let chart = chart.unwrap_or_else(|| Arc::new(Chart::new(contents, digest, found)));
        charts.insert(digest, Arc::downgrade(&chart));
        Ok(chart)
    }

    /// While this request's charts take more than twice `limits.chartSize`, further ones wait for
    /// the releases ahead of them.
    async fn make_room(&self) {
        let size = |chart: &Weak<Chart>| chart.upgrade().map_or(0, |chart| chart.size() as u64);
        let held: u64 = lock(&self.charts).values().map(size).sum();
        if held / 2 > self.scope.config.limits.chart_size {
            let all = self.releases.concurrency as u32;
            drop(self.share.acquire_many(all).await);
        }
    }

    /// The chart with other contents for some of [`Chart::embedded`].
    pub async fn replace(
        &self,
        chart: Arc<Chart>,
        files: Vec<Embedded>,
    ) -> Result<Arc<Chart>, Error> {
        let limits = self.scope.config.limits;
        let _unpacking = self.unpacking.acquire().await;
        Ok(blocking(move || chart.replaced(&files, &limits).map(Arc::new)).await?)
    }

    /// Renders a release that depends on nothing but its inputs, from the cache if it may.
    pub async fn render(&self, release: &Release) -> Result<Manifests, Error> {
        if self.scope.cache == CacheUse::Bypass || !release.chart.schema_urls().is_empty() {
            return self.run(release, None).await;
        }
        let cache = &self.releases.rendered;
        let key = self.key(release);
        if self.scope.cache == CacheUse::Refresh {
            cache.invalidate(&key).await;
        }
        let entry = cache
            .entry(key)
            .or_try_insert_with(self.run(release, None))
            .await;
        let hit = entry.as_ref().is_ok_and(|entry| !entry.is_fresh());
        metrics::cache_lookup("release", hit);
        if !hit {
            // The cache evicts lazily, and its cap is a promise about memory.
            cache.run_pending_tasks().await;
        }
        entry
            .map(moka::Entry::into_value)
            .map_err(Arc::unwrap_or_clone)
    }

    /// Everything that can change what helm prints. The project and app are part of it, so that no
    /// two apps share a generated password.
    fn key(&self, release: &Release) -> Digest {
        let mut flags = release.flags.clone();
        flags.remove("output-dir");
        let fields = Fields::default()
            .with_all([&self.scope.project, &self.scope.app, &self.helm.namespace])
            .with_program(&self.helm.program)
            .with_all(&release.name)
            .with(release.chart.digest())
            .with_all(flags.to_args());
        let add = |fields: Fields, input: &Input| fields.with_all(&input.key).with(&input.bytes);
        release.inputs.iter().fold(fields, add).finish()
    }

    /// Renders in the caller's directory and environment, as post-renderers and `--output-dir`
    /// need. Never cached.
    pub async fn render_for(
        &self,
        caller: &InPlace,
        release: &Release,
    ) -> Result<Manifests, Error> {
        if let Some(rehearsal) = &caller.rehearsal {
            rehearsal.key.get_or_init(|| self.key(release));
            if rehearsal.is_enough {
                return Ok(Manifests::default());
            }
        }
        self.run(release, Some(caller)).await
    }
}
