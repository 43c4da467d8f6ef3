//! `tiphys ecr`: ECR tokens for programs that cannot get their own.

mod contents;
mod secret;
mod token;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use secrecy::ExposeSecret;
use zeroize::Zeroizing;

use crate::config::Settings;
use contents::USER;
use token::mint;

/// Image Updater kills a credential helper after 10 s, and then shows none of its words.
const LOGIN_DEADLINE: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: EcrCommand,
}

#[derive(clap::Subcommand)]
enum EcrCommand {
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
        EcrCommand::Login { region } => {
            let login = mint(&settings, region.as_deref(), LOGIN_DEADLINE).await?;
            let line = Zeroizing::new(format!("{USER}:{}\n", login.token.expose_secret()));
            super::output::print(line.as_bytes()).context("cannot write the token")?;
        }
        EcrCommand::Secret(args) => secret::run(args, &settings).await?,
    }
    Ok(ExitCode::SUCCESS)
}
