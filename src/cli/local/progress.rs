//! Shows a long render's progress on stderr, if that is a terminal.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::telemetry::Progress;

/// A render that ends sooner shows nothing.
const QUIET: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// Awaits the render of one app, which reports to `progress`.
pub async fn releases<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    let mut shown = 0;
    let update = |bar: &ProgressBar| {
        let (finished, known) = progress.releases();
        for release in finished.iter().skip(shown) {
            bar.println(format!("rendered {}", release.escape_debug()));
        }
        shown = finished.len();
        bar.set_message(format!(
            "{shown} of {known} releases: {}",
            running(progress)
        ));
    };
    show("{spinner} {elapsed} {wide_msg}", update, work).await
}

/// Awaits work on many apps, each of which `progress` counts as a release.
pub async fn apps<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    let update = |bar: &ProgressBar| {
        let (finished, known) = progress.releases();
        bar.set_length(known as u64);
        bar.set_position(finished.len() as u64);
        bar.set_message(running(progress));
    };
    show(
        "{bar:24} {pos} of {len} apps, {elapsed}: {wide_msg}",
        update,
        work,
    )
    .await
}

fn running(progress: &Progress) -> String {
    let mut running = progress.running();
    running.reverse();
    running.join(", ").replace(char::is_control, " ")
}

async fn show<T>(
    template: &str,
    mut update: impl FnMut(&ProgressBar),
    work: impl Future<Output = T>,
) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    let mut work = std::pin::pin!(work);
    if let Ok(result) = tokio::time::timeout(QUIET, &mut work).await {
        return result;
    }
    let style = ProgressStyle::with_template(template);
    let bar = ProgressBar::new_spinner()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        .with_finish(ProgressFinish::AndClear);
    let mut result = None;
    loop {
        update(&bar);
        if let Some(result) = result {
            return result;
        }
        bar.tick();
        result = tokio::time::timeout(TICK, &mut work).await.ok();
    }
}
