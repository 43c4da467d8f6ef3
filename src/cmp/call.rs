//! The record of one call: its log line and its metrics, however it ends.

use std::time::Instant;

use super::error::Error;
use crate::config::Env;
use crate::telemetry::{Phase, Progress, metrics};

/// The calls that carry an upload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Generate,
    Discover,
    Parameters,
}

/// Reports when it is dropped, which is all that happens to a cancelled call.
pub(super) struct Call {
    pub(super) progress: Progress,
    pub(super) env: Env,
    method: Method,
    started: Instant,
    outcome: &'static str,
    error: Option<String>,
}

impl Call {
    pub(super) fn start(method: Method) -> Self {
        Self {
            progress: Progress::default(),
            env: Env::default(),
            method,
            started: Instant::now(),
            outcome: "cancelled",
            error: None,
        }
    }

    pub(super) fn finish(mut self, error: Option<&Error>) {
        self.outcome = error.map_or("ok", Error::outcome);
        self.error = error.map(Error::to_string);
        if let Some(reason) = error.and_then(Error::refusal) {
            metrics::refusal(reason);
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let total = self.started.elapsed();
        let var = |name| self.env.get(name).unwrap_or_default();
        let project = var("ARGOCD_APP_PROJECT_NAME");
        if self.method == Method::Generate {
            metrics::render(project, self.outcome);
            metrics::phase("total", total);
            for phase in Phase::ALL {
                let spent = self.progress.spent(phase);
                if !spent.is_zero() {
                    metrics::phase(phase.name(), spent);
                }
            }
        }
        let millis = |phase| self.progress.spent(phase).as_millis() as u64;
        let runs = self.progress.helmfile_runs();
        let mut runs: Vec<String> = runs.iter().map(ToString::to_string).collect();
        runs.dedup();
        let helmfile = (!runs.is_empty()).then(|| runs.join("; "));
        // A level must be a constant.
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    method = match self.method {
                        Method::Generate => "generate",
                        Method::Discover => "discover",
                        Method::Parameters => "parameters",
                    },
                    outcome = self.outcome,
                    project,
                    app = var("ARGOCD_APP_NAME"),
                    revision = var("ARGOCD_APP_REVISION"),
                    releases = self.progress.releases().1,
                    helmfile = helmfile.as_deref(),
                    total_ms = total.as_millis() as u64,
                    queue_ms = millis(Phase::Queue),
                    upload_ms = millis(Phase::Upload),
                    helmfile_ms = millis(Phase::Helmfile),
                    decrypt_ms = millis(Phase::Decrypt),
                    charts_ms = millis(Phase::Charts),
                    helm_ms = millis(Phase::Helm),
                    manifests_ms = millis(Phase::Manifests),
                    error = self.error.as_deref(),
                    "request"
                )
            };
        }
        if self.outcome == "ok" {
            log!(info);
        } else {
            log!(warn);
        }
    }
}
