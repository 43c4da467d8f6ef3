//! Shows a long render's progress on stderr, if that is a terminal.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::telemetry::Progress;

/// A render that ends sooner shows nothing.
const QUIET: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// Awaits `work`, which reports to `progress`.
pub async fn show<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    let mut work = std::pin::pin!(work);
    if let Ok(result) = tokio::time::timeout(QUIET, &mut work).await {
        return result;
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
    let bar = ProgressBar::new_spinner()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        .with_finish(ProgressFinish::AndClear);
    let mut shown = 0;
    let mut result = None;
    loop {
        let (finished, known) = progress.releases();
        for release in finished.iter().skip(shown) {
            bar.println(format!("rendered {}", release.escape_debug()));
        }
        shown = finished.len();
        if let Some(result) = result {
            return result;
        }
        let mut running = progress.running();
        running.reverse();
        let running = running.join(", ").replace(char::is_control, " ");
        bar.set_message(format!("{shown} of {known} releases: {running}"));
        bar.tick();
        result = tokio::time::timeout(TICK, &mut work).await.ok();
    }
}
