//! Prometheus metrics. Every label is a fixed word, except `project`, whose values are capped.

use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::task;

/// Projects beyond this many are counted as `_other`, which is no valid project name.
const MAX_PROJECTS: usize = 200;

type Labels<const N: usize> = [(&'static str, &'static str); N];

struct Metrics {
    registry: Registry,
    projects: Mutex<BTreeSet<String>>,
    renders: Family<[(&'static str, String); 2], Counter>,
    phases: Family<Labels<1>, Histogram>,
    active: Gauge,
    queued: Gauge,
    cache_lookups: Family<Labels<2>, Counter>,
    remote_calls: Family<Labels<2>, Counter>,
    refusals: Family<Labels<1>, Counter>,
    warnings: Family<Labels<1>, Counter>,
    helm_runs: Counter,
    helmfile_runs: Counter,
    kustomize_runs: Counter,
    sandbox: Family<Labels<1>, Gauge>,
    config_valid: Gauge,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let mut registry = Registry::with_prefix("tiphys");
    let r = &mut registry;
    let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.01, 2.0, 14));
    add(
        r,
        "build_info",
        "The running version",
        Family::<Labels<1>, Gauge>::default(),
    )
    .get_or_create(&[("version", env!("CARGO_PKG_VERSION"))])
    .set(1);
    Metrics {
        projects: Mutex::default(),
        renders: add(r, "renders", "Finished renders", Family::default()),
        phases: add(
            r,
            "phase_duration_seconds",
            "Time per phase of a render",
            Family::new_with_constructor(seconds),
        ),
        active: add(
            r,
            "requests_active",
            "Requests being worked on",
            Gauge::default(),
        ),
        queued: add(
            r,
            "requests_queued",
            "Requests waiting for a turn",
            Gauge::default(),
        ),
        cache_lookups: add(
            r,
            "cache_lookups",
            "Cache hits and misses",
            Family::default(),
        ),
        remote_calls: add(
            r,
            "remote_calls",
            "Calls to AWS, repositories and registries",
            Family::default(),
        ),
        refusals: add(
            r,
            "refusals",
            "Requests or inputs refused by a guard",
            Family::default(),
        ),
        warnings: add(r, "warnings", "Warnings about apps", Family::default()),
        helm_runs: add(r, "helm_runs", "Runs of helm template", Counter::default()),
        helmfile_runs: add(r, "helmfile_runs", "Runs of helmfile", Counter::default()),
        kustomize_runs: add(
            r,
            "kustomize_runs",
            "Builds of an app's kustomization",
            Counter::default(),
        ),
        sandbox: add(
            r,
            "sandbox_enforced",
            "Whether a part of the sandbox is in force",
            Family::default(),
        ),
        config_valid: add(
            r,
            "config_valid",
            "Whether the configuration file is the one in force",
            Gauge::default(),
        ),
        registry,
    }
});

/// Counts a render. `outcome` is `ok`, `error`, `timeout`, `cancelled` or `overloaded`.
pub fn render(project: &str, outcome: &'static str) {
    let mut projects = task::lock(&METRICS.projects);
    let plain = project.len() <= 253
        && project
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    let known = plain
        && (projects.contains(project)
            || projects.len() < MAX_PROJECTS && projects.insert(project.into()));
    let project = if known { project } else { "_other" };
    METRICS
        .renders
        .get_or_create(&[("project", project.into()), ("outcome", outcome.into())])
        .inc();
}

/// Records the time of a [`Phase`](super::Phase), or of `total`.
pub fn phase(name: &'static str, time: Duration) {
    METRICS
        .phases
        .get_or_create(&[("phase", name)])
        .observe(time.as_secs_f64());
}

/// The gauge of requests being worked on.
pub fn active_requests() -> &'static Gauge {
    &METRICS.active
}

/// The gauge of requests waiting for a turn.
pub fn queued_requests() -> &'static Gauge {
    &METRICS.queued
}

/// Counts a look-up in `data_key`, `index`, `chart`, `helmfile`, `release` or `kustomize`.
pub fn cache_lookup(cache: &'static str, hit: bool) {
    let result = if hit { "hit" } else { "miss" };
    METRICS
        .cache_lookups
        .get_or_create(&[("cache", cache), ("result", result)])
        .inc();
}

/// Counts a call to `kms`, `sts`, `ecr`, `repository` or `registry`.
pub fn remote_call(service: &'static str, ok: bool) {
    let outcome = if ok { "ok" } else { "error" };
    METRICS
        .remote_calls
        .get_or_create(&[("service", service), ("outcome", outcome)])
        .inc();
}

/// Counts a refusal: `policy`, `path`, `address`, `limit`, `upload`, `peer`, `overload` or `ciphertext`.
pub fn refusal(reason: &'static str) {
    METRICS.refusals.get_or_create(&[("reason", reason)]).inc();
}

/// Counts a [`Warning`](super::Warning).
pub fn warning(kind: &'static str) {
    METRICS.warnings.get_or_create(&[("kind", kind)]).inc();
}

/// Counts a run of `helm template`.
pub fn helm_run() {
    METRICS.helm_runs.inc();
}

/// Counts a run of helmfile.
pub fn helmfile_run() {
    METRICS.helmfile_runs.inc();
}

/// Counts a build of an app's kustomization.
pub fn kustomize_run() {
    METRICS.kustomize_runs.inc();
}

/// Says whether a part of the sandbox is in force.
pub fn sandbox_enforced(part: &'static str, enforced: bool) {
    METRICS
        .sandbox
        .get_or_create(&[("part", part)])
        .set(enforced.into());
}

/// Says whether the configuration file on disk is the one in force.
pub fn config_valid(valid: bool) {
    METRICS.config_valid.set(valid.into());
}

/// All metrics in the OpenMetrics text format.
pub fn encode() -> String {
    let mut text = String::new();
    // Writing to a String cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &METRICS.registry);
    text
}
