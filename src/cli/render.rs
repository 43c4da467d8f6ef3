//! `tiphys render`.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use super::local::{Flags, LocalApp, Masker, RenderedSource};
use super::output::print_text;
use crate::config::Settings;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The app's directory; with --application, any directory of its repository [default: .]
    path: Option<PathBuf>,
    /// Hide Secret data, and decrypted values wherever they ended up
    #[arg(long)]
    mask_secrets: bool,
    #[command(flatten)]
    flags: Flags,
}

const EXAMPLES: &str = "\
Examples:
  tiphys render apps/shop -p environment=production --namespace shop
  tiphys render charts/web -p value-files=prod.yaml -p value-files=secrets.yaml -p set=replicas=3
  tiphys render --application argocd/shop.yaml --mask-secrets";

pub async fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    let renderer = args.flags.renderer(settings)?;
    let app = LocalApp::open(&renderer, &args.flags, args.path.as_deref()).await?;
    let text = stream(app.render(true).await?, args.mask_secrets)?;
    print_text(text).await?;
    Ok(ExitCode::SUCCESS)
}

fn stream(parts: Vec<RenderedSource>, masked: bool) -> anyhow::Result<String> {
    let mut mask = masked.then(|| Masker::new(parts.iter().map(|it| &it.rendered)));
    let mut text = String::new();
    for object in parts.iter().flat_map(|part| &part.rendered.objects) {
        text.push_str("---\n");
        let Some(mask) = &mut mask else {
            text.push_str(object.text());
            continue;
        };
        // Written anew, which also drops comments: they may hold secrets too.
        let mut root = object.parse()?;
        mask.object(&mut root, object.identity());
        if let Some(template) = &object.place().template {
            writeln!(text, "# Source: {template}")?;
        }
        text.push_str(&root.to_yaml());
    }
    Ok(text)
}
