//! Logs, metrics, and the progress and warnings of one request.

mod mask;
pub mod metrics;
mod progress;
mod warnings;

pub use mask::{MASK, Mask};
pub use progress::{HelmfileRun, Phase, Progress, Step};
pub use warnings::{Warning, Warnings};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::prelude::*;

/// Sends this crate's logs to stderr. Libraries stay silent at every level, because the AWS SDK and
/// the HTTP stack log requests, and with them keys and tokens.
pub fn init_logs(json: bool, level: Level) {
    let lines = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .with_target(false)
        .log_internal_errors(false);
    let lines = if json {
        let lines = lines.json().flatten_event(true);
        lines.with_writer(|| mask::JsonLines).boxed()
    } else {
        let fields = debug_fn(mask::text_field).delimited(" ");
        lines
            .fmt_fields(fields)
            .with_writer(std::io::stderr)
            .boxed()
    };
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    // Only a second call fails, and then logging is set up already.
    let _ = tracing_subscriber::registry()
        .with(lines.with_filter(ours))
        .try_init();
}
