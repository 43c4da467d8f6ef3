//! `tiphys apps`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::local::{Finding, Flags, ManyApps};
use super::output::print_text;
use crate::config::Settings;
use crate::fleet::Kind;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files or directories with Applications and ApplicationSets; - is stdin
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Only the Applications whose names match
    #[arg(long, value_name = "GLOB")]
    app: Option<String>,
    #[command(flatten)]
    finding: Finding,
}

const EXAMPLES: &str = "\
Examples:
  tiphys apps argocd
  tiphys apps argocd/addons.yaml --clusters clusters.yaml --app '*-prod'

Exit status: 1 if a file, an ApplicationSet or an Application is invalid, otherwise 0.";

pub async fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    let flags = Flags {
        apps: args.paths,
        app: args.app,
        finding: args.finding,
        ..Flags::default()
    };
    let renderer = flags.renderer(settings)?;
    let entries = ManyApps::open(&renderer, &flags, None, None)
        .await?
        .in_outline()
        .in_work_tree()
        .await?;
    let mut text = String::new();
    for (_, entry) in entries
        .iter()
        .filter(|(key, _)| key.kind == Kind::Application)
    {
        text += "---\napiVersion: argoproj.io/v1alpha1\nkind: Application\n";
        text.extend(entry.declared.as_ref().map(|it| it.to_yaml()));
    }
    print_text(text).await?;

    let (valid, others): (Vec<_>, Vec<_>) =
        entries.iter().partition(|(_, it)| it.application.is_some());
    for (key, entry) in valid {
        if let Some(fault) = entry.gap() {
            let note = format!(
                "{key} was not rendered, so Applications among its objects are not listed: {}",
                fault.message
            );
            tracing::warn!("{}", entry.redact(&note));
        }
    }
    Ok(ExitCode::from(u8::from(ManyApps::report_gaps(others))))
}
