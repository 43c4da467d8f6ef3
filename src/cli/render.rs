//! `tiphys render`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use futures::StreamExt;

use super::local::{Flags, LocalApp, ManyApps, Masker, pair};
use super::output::print_text;
use crate::config::Settings;
use crate::fleet::{Entry, Fleet, Key, Side};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The app's directory; with --application or --apps, any directory of its repository [default: .]
    path: Option<PathBuf>,
    /// Hide Secret data, and decrypted values wherever they ended up
    #[arg(long)]
    mask_secrets: bool,
    /// Write each of --apps to DIR/APP.yaml instead of stdout
    #[arg(long, value_name = "DIR", requires = "apps")]
    output_dir: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

const EXAMPLES: &str = "\
Examples:
  tiphys render apps/shop -p environment=production --namespace shop
  tiphys render charts/web -p value-files=prod.yaml -p value-files=secrets.yaml -p set=replicas=3
  tiphys render --application argocd/shop.yaml --mask-secrets
  tiphys render --apps argocd --no-decrypt --output-dir rendered";

pub async fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    let renderer = args.flags.renderer(settings)?;
    let path = args.path.as_deref();
    if !args.flags.apps.is_empty() {
        return render_all(
            &ManyApps::open(&renderer, &args.flags, path, None).await?,
            &args,
        )
        .await;
    }
    let app = LocalApp::open(&renderer, &args.flags, path).await?;
    let text = stream(
        &app.fleet,
        &app.side,
        &app.entry().await?,
        args.mask_secrets,
    )
    .await?;
    drop(app);
    print_text(text).await?;
    Ok(ExitCode::SUCCESS)
}

async fn render_all(apps: &ManyApps<'_>, args: &Args) -> anyhow::Result<ExitCode> {
    let entries = apps.in_work_tree().await?;
    let text_of = async |(key, entry): &(Key, Entry)| {
        let text = stream(&apps.fleet, &apps.work_tree, entry, args.mask_secrets).await?;
        let name = match args.mask_secrets {
            true => entry.redact(&key.name),
            false => key.name.clone(),
        };
        anyhow::Ok((name, text))
    };
    // Part of an app's objects must not pass for all of them.
    let whole = entries.iter().filter(|(_, entry)| entry.gap().is_none());
    let mut texts = futures::stream::iter(whole)
        .map(text_of)
        .buffered(apps.fleet.width());
    while let Some((name, text)) = texts.next().await.transpose()? {
        match &args.output_dir {
            None => {
                let objects = text.strip_prefix("---\n").unwrap_or(&text);
                print_text(format!("---\n# Application: {name}\n{objects}")).await?;
            }
            Some(dir) => {
                let file = dir.join(format!("{name}.yaml"));
                write(dir, &file, &text)
                    .with_context(|| format!("cannot write {}", file.display()))?;
            }
        }
    }
    Ok(ExitCode::from(u8::from(ManyApps::report_gaps(&entries))))
}

/// The file appears whole, and only its owner can read it.
fn write(dir: &Path, file: &Path, text: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(dir)?;
    let mut temporary = tempfile::NamedTempFile::new_in(dir)?;
    temporary.write_all(text.as_bytes())?;
    temporary.persist(file)?;
    Ok(())
}

async fn stream(
    fleet: &Fleet<'_>,
    side: &Side,
    entry: &Entry,
    masked: bool,
) -> anyhow::Result<String> {
    let renders = || entry.parts().iter().map(|it| &it.rendered);
    if !masked {
        let objects = renders().flat_map(|it| &it.objects);
        return Ok(objects.flat_map(|it| ["---\n", it.text()]).collect());
    }
    let twin = fleet.twin(side, entry).await;
    let mut mask = Masker::new(renders()).inheriting(&entry.inherited);
    let mut text = String::new();
    for paired in pair(entry, twin.as_deref()) {
        text.push_str("---\n");
        if let Some(template) = &paired.object.place().template {
            writeln!(text, "# Source: {template}")?;
        }
        // Written anew, which also drops comments: they may hold secrets too.
        text.push_str(&paired.masked(&mut mask, false)?.to_yaml());
    }
    Ok(text)
}
