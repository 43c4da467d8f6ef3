//! `tiphys check`.

mod app;
mod machine;
mod many;
mod paths;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use super::local::{Flags, LocalApp, ManyApps};
use crate::config::Settings;
use report::{Findings, Topic};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An app's directory, to check that app too
    path: Option<PathBuf>,
    /// Count this topic's failures as warnings; separate several by commas
    #[arg(long, value_name = "TOPIC", value_delimiter = ',')]
    allow: Vec<Topic>,
    /// Fail on warnings too, except those of --allow
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    flags: Flags,
}

const EXAMPLES: &str = "\
Examples:
  tiphys check
  tiphys check apps/shop -p environment=production
  tiphys check --application argocd/shop.yaml --allow random
  tiphys check --apps argocd --no-decrypt

Exit status: 1 if any line says fail, otherwise 0.";

pub async fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    let mut report = Findings::new(&args.allow, args.strict);
    check(&args, settings, &mut report).await?;
    report.flush().await?;
    Ok(ExitCode::from(u8::from(report.failed())))
}

async fn check(
    args: &Args,
    mut settings: Settings,
    report: &mut Findings<'_>,
) -> anyhow::Result<()> {
    machine::sandbox(&mut settings, report);
    machine::work_dir(&settings, report);
    let Some(renderer) = machine::configuration(&args.flags, settings, report) else {
        return Ok(());
    };
    machine::tools(&renderer, report).await;
    report.flush().await?;

    let is_many = !args.flags.apps.is_empty();
    let wanted = !is_many && (args.path.is_some() || args.flags.application.is_some());
    let app = match wanted {
        true => Some(LocalApp::open(&renderer, &args.flags, args.path.as_deref()).await),
        false => None,
    };
    let project = match &app {
        Some(Ok(app)) => &app.application.project,
        _ => args.flags.project.as_deref().unwrap_or("default"),
    };
    machine::identity(&renderer, project, report).await;
    report.flush().await?;

    let checked = match app {
        Some(Ok(app)) => app::check(&app, report).await,
        Some(Err(error)) => Err(error),
        None if is_many => {
            match ManyApps::open(&renderer, &args.flags, args.path.as_deref(), None).await {
                Ok(apps) => many::check(&apps.in_outline(), report).await,
                Err(error) => Err(error),
            }
        }
        None => Ok(()),
    };
    if let Err(error) = checked {
        report.fail(Topic::App, format!("{error:#}"));
    }
    Ok(())
}
