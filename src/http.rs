//! Probes and metrics.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;

use crate::telemetry::metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// `/healthz`, `/readyz` and `/metrics`. `ready` says why requests should go elsewhere, if so.
pub fn routes(
    ready: impl Fn() -> Result<(), &'static str> + Clone + Send + Sync + 'static,
) -> Router {
    let readyz = move || async move {
        match ready() {
            Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
            Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
        }
    };
    let metrics = || async { ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics::encode()) };
    Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(readyz))
        .route("/metrics", get(metrics))
}
