//! `tiphys decrypt`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use secrecy::ExposeSecret;

use crate::aws::Aws;
use crate::config::{LiveConfig, Scope, Settings};
use crate::process::Spawner;
use crate::secrets::{Form, Secrets};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tiphys decrypt apps/shop/secrets.yaml")]
pub struct Args {
    /// A SOPS file in any format, or - for standard input
    file: PathBuf,
    /// Use only the keys that TIPHYS_CONFIG grants this AppProject
    #[arg(long, value_name = "NAME", default_value = "default")]
    project: String,
}

pub async fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    let config = LiveConfig::load(settings.config_file.clone(), |_| Ok(()))?.current();
    let mut scope = Scope::new(config, &args.project);
    scope.as_user = true;
    let name = args.file.display().to_string();
    let limit = scope.config.limits.sops_file_size;
    let bytes = read(&args.file, limit).with_context(|| format!("cannot read {name}"))?;
    if bytes.len() as u64 > limit {
        anyhow::bail!(
            "cannot decrypt {name}: {}",
            crate::sops::Error::TooLarge(limit)
        );
    }
    let secrets = Secrets::new(
        &settings.env,
        Aws::new(&settings.env),
        Spawner::new(&settings)?,
    );
    let plaintext = secrets
        .session(&scope)
        .decrypt(&name, &bytes, Form::Native)
        .await?;
    super::output::print(plaintext.expose_secret()).context("cannot write the plaintext")?;
    Ok(ExitCode::SUCCESS)
}

/// At most one byte more than `limit`.
fn read(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    let input: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    input
        .take(limit.saturating_add(1))
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
