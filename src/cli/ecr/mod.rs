//! `tiphys ecr`: ECR tokens for programs that cannot get their own.

mod contents;
mod secret;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use secrecy::ExposeSecret;
use zeroize::Zeroizing;

use crate::aws::{Aws, EcrLogin};
use crate::config::{Scope, Settings};

/// Image Updater kills a credential helper after 10 s, and then shows none of its words.
const LOGIN_DEADLINE: Duration = Duration::from_secs(8);
/// The user name that goes with every ECR token.
const USER: &str = "AWS";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print AWS:TOKEN, as Image Updater's `ext:` credentials expect
    #[command(
        after_help = "Run under the file name ecr-login, tiphys does this without arguments.\n\n\
                            Example:\n  tiphys ecr login --region eu-west-1"
    )]
    Login {
        /// The registry's region [default: AWS_REGION, or the profile's]
        #[arg(long)]
        region: Option<String>,
    },
    /// Write a fresh token to a Kubernetes Secret
    #[command(after_help = "Example:\n  tiphys ecr secret --namespace argocd --name ecr-token")]
    Secret(secret::Args),
}

pub async fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Login { region } => {
            let login = mint(&settings, region.as_deref(), LOGIN_DEADLINE).await?;
            let line = Zeroizing::new(format!("{USER}:{}\n", login.token.expose_secret()));
            super::output::print(line.as_bytes()).context("cannot write the token")?;
        }
        Command::Secret(args) => secret::run(args, &settings).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A new token for the process's own identity.
async fn mint(
    settings: &Settings,
    region: Option<&str>,
    time: Duration,
) -> anyhow::Result<EcrLogin> {
    let mut scope = Scope::new(Arc::default(), "");
    scope.deadline = Some(Instant::now() + time);
    let aws = Aws::new(&settings.env);
    match tokio::time::timeout(time, aws.ecr_login(&scope, region, None)).await {
        Ok(login) => login.context("cannot get an ECR token"),
        Err(_) => anyhow::bail!(
            "cannot get an ECR token: AWS did not answer within {} s; check that this pod can reach STS and ECR",
            time.as_secs()
        ),
    }
}
