//! `check --apps`: each app's checks, side by side.

use futures::StreamExt;

use super::app;
use super::report::{Findings, Topic};
use crate::cli::local::ManyApps;
use crate::fleet::{Entry, Key};

pub async fn check(apps: &ManyApps<'_>, report: &mut Findings<'_>) -> anyhow::Result<()> {
    let entries = apps.in_work_tree().await?;
    let blank = report.about(|_| String::new());
    let check = async |(key, entry): &(Key, Entry)| {
        let (key, masked) = (key.clone(), entry.clone());
        let mut own = blank.about(move |text| masked.redact(&format!("{key}: {text}")));
        match entry.gap() {
            Some(fault) if fault.cause.is_skip() => own.warn(Topic::Skipped, fault.message),
            Some(fault) => own.fail(Topic::App, fault.message),
            None => {}
        }
        if let Some(app) = apps.app(entry).filter(|_| !entry.parts().is_empty())
            && let Err(error) = Box::pin(app::check(&app, &mut own)).await
        {
            own.fail(Topic::App, format!("{error:#}"));
        }
        own
    };
    let mut checked = futures::stream::iter(&entries)
        .map(check)
        .buffered(apps.fleet.width());
    while let Some(own) = checked.next().await {
        report.append(own);
        report.flush().await?;
    }
    Ok(())
}
