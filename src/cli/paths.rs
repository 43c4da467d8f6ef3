//! `tiphys paths`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;

use super::local::{Flags, LocalApp, ManyApps};
use super::output::print_text;
use crate::argocd::generate_paths;
use crate::config::Settings;
use crate::fleet::Entry;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The app's directory; with --application or --apps, any directory of its repository [default: .]
    path: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

const EXAMPLES: &str = "\
Examples:
  tiphys paths apps/shop -p environment=production
  tiphys paths --apps argocd --no-decrypt

The result is the value for the annotation argocd.argoproj.io/manifest-generate-paths.";

pub async fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    let renderer = args.flags.renderer(settings)?;
    let path = args.path.as_deref();
    if args.flags.apps.is_empty() {
        let entry = LocalApp::open(&renderer, &args.flags, path)
            .await?
            .entry()
            .await?;
        print_text(value(&entry)? + "\n").await?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut entries = ManyApps::open(&renderer, &args.flags, path, None)
        .await?
        .in_work_tree()
        .await?;
    let mut text = String::new();
    for (key, entry) in entries.iter_mut().filter(|(_, it)| it.gap().is_none()) {
        match value(entry) {
            Ok(value) => text += &format!("{key}: {value}\n"),
            Err(error) => entry.outcome = Err(error.into()),
        }
    }
    print_text(text).await?;
    Ok(ExitCode::from(u8::from(ManyApps::report_gaps(&entries))))
}

fn value(entry: &Entry) -> anyhow::Result<String> {
    let mut sources: Vec<(&Path, _)> = Vec::new();
    for part in entry.parts() {
        let reads = part.rendered.reads.as_ref().with_context(|| {
            format!(
                "what {} reads is unknown, because its programs could not be watched; leave the annotation out",
                part.path.display()
            )
        })?;
        sources.push((&part.path, reads.paths()));
    }
    Ok(generate_paths::value(&sources))
}
