//! `tiphys keys`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::bail;

use super::output::print_text;
use crate::checkout::{Checkout, RepoState};
use crate::config::{Scope, Settings};
use crate::render::{Renderer, Rules};
use crate::secrets::MayOpen;
use crate::sops::{self, Metadata};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A directory to search, or one file
    #[arg(default_value = ".")]
    path: PathBuf,
}

const EXAMPLES: &str = "\
Examples:
  tiphys keys
  TIPHYS_CONFIG=tiphys.yaml tiphys keys apps/shop

Exit status: 1 if a SOPS file is damaged, otherwise 0.";

pub async fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    let renderer = Renderer::new(settings, Rules::local(false))?;
    if !args.path.exists() {
        bail!("there is no file or directory {}", args.path.display());
    }
    let whole = args.path.canonicalize()?;
    let dir = whole.ancestors().find(|it| it.is_dir()).unwrap_or(&whole);
    let (checkout, _) = Checkout::around(&renderer, dir).await?;
    let below = whole.strip_prefix(checkout.root())?;
    let snapshot = checkout.snapshot(RepoState::WorkTree).await?;
    let files: Vec<_> = match whole.is_dir() {
        true => snapshot.files(below).collect(),
        false => vec![below],
    };

    let mut keys: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let mut failed = false;
    for path in files {
        let name = path.to_string_lossy().replace(char::is_control, " ");
        match read(&renderer, &snapshot.root().join(path), &name) {
            Ok(None) => {}
            Ok(Some(file)) => {
                let line = format!("  {name}{}\n", remarks(&renderer, file.metadata()));
                for key in file.metadata().groups.iter().flatten() {
                    let key = format!("{} {}", key.kind(), key.id().trim());
                    keys.entry(key.replace(char::is_control, " "))
                        .or_default()
                        .push(line.clone());
                }
            }
            Err(error) => {
                failed = true;
                let _ = writeln!(io::stderr(), "tiphys: {name}: {error:#}");
            }
        }
    }
    let section = |(key, mut files): (String, Vec<String>)| {
        files.dedup();
        format!("{key}\n{}", files.concat())
    };
    print_text(keys.into_iter().map(section).collect()).await?;
    Ok(ExitCode::from(u8::from(failed)))
}

/// `None` for a plain file, and for one that only quotes ciphertext.
fn read(renderer: &Renderer, path: &Path, name: &str) -> anyhow::Result<Option<sops::File>> {
    if !path.is_file() {
        return Ok(None);
    }
    let limits = renderer.config().limits;
    let bounds = sops::Bounds {
        size: limits.sops_file_size,
        depth: limits.sops_depth,
    };
    match sops::File::parse(name, &std::fs::read(path)?, bounds) {
        Err(sops::Error::LostMetadata(_)) => Ok(None),
        parsed => Ok(parsed?),
    }
}

fn remarks(renderer: &Renderer, metadata: &Metadata) -> String {
    let mut remarks = String::new();
    if metadata.groups.len() > 1 {
        remarks += &format!(
            "  (needs {} of {} key groups)",
            metadata.threshold,
            metadata.groups.len()
        );
    }
    let config = renderer.config();
    if let Some(projects) = &config.projects {
        let entry = |name: &String| match renderer
            .secrets()
            .may_open(&Scope::new(config.clone(), name), metadata)
        {
            MayOpen::Yes => Some(name.clone()),
            MayOpen::Perhaps => Some(format!("{name}?")),
            MayOpen::No => None,
        };
        let names: Vec<_> = projects.keys().filter_map(entry).collect();
        let names = if names.is_empty() {
            "none".into()
        } else {
            names.join(", ")
        };
        remarks += &format!("  projects: {names}");
    } else if renderer.settings().config_file.is_some() {
        remarks += "  projects: any";
    }
    remarks
}
