//! The commands, one file each.

mod apps;
mod check;
mod decrypt;
mod diff;
mod ecr;
mod keys;
mod local;
mod output;
mod paths;
mod plugin;
mod render;
mod serve;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{Env, Settings};
use crate::telemetry;

/// Renders helmfiles and Helm charts with SOPS-encrypted values, for Argo CD.
#[derive(Parser)]
#[command(name = "tiphys", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Action,
}

const EXAMPLES: &str = "\
Examples:
  tiphys render apps/shop -p environment=production   Print what Argo CD would get
  tiphys diff main apps/shop                          Review a change, secrets masked
  tiphys check apps/shop                              Find out what is wrong";

#[derive(Subcommand)]
enum Action {
    /// Run the sidecar of argocd-repo-server
    Serve(serve::Args),
    /// Print what Argo CD would get
    Render(render::Args),
    /// Compare a git revision's objects with the work tree's
    Diff(diff::Args),
    /// Check tools, configuration, keys and sandbox, and optionally an app
    Check(check::Args),
    /// Print the Applications that files define or generate
    Apps(apps::Args),
    /// Print an app's manifest-generate-paths, from what it reads
    Paths(paths::Args),
    /// List each SOPS key and the files that it opens
    Keys(keys::Args),
    /// Print a SOPS file's plaintext
    Decrypt(decrypt::Args),
    /// Run helm with encrypted value files
    #[command(disable_help_flag = true)]
    Helm {
        /// helm's own arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Get ECR tokens for other programs
    Ecr(ecr::Args),
    /// Print manifests, as a command of plugin.yaml
    Generate,
    /// Say whether this directory is ours, as a command of plugin.yaml
    Discover,
    /// Announce the parameters, as a command of plugin.yaml
    Parameters,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(tiphys completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Parses `args`, runs the command and reports its failure.
pub fn run(args: Vec<OsString>) -> ExitCode {
    let command = Cli::parse_from(args).command;
    let failed: fn() -> ExitCode = match command {
        // Its 1 means that there are differences.
        Action::Diff(_) => || ExitCode::from(2),
        Action::Discover => plugin::claim,
        _ => || ExitCode::FAILURE,
    };
    dispatch(command).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "tiphys: {error:#}");
        failed()
    })
}

/// The definition of every command and flag.
pub fn definition() -> clap::Command {
    Cli::command()
}

fn dispatch(command: Action) -> anyhow::Result<ExitCode> {
    let settings = Settings::from_env(Env::from_process())?;
    let serving = matches!(command, Action::Serve(_));
    let level = if serving {
        tracing::Level::INFO
    } else {
        tracing::Level::WARN
    };
    telemetry::init_logs(
        settings.log_json.unwrap_or(serving),
        settings.log_level.unwrap_or(level),
    );

    crate::net::install_tls();

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(settings.concurrency.clamp(2, 8))
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        match command {
            Action::Serve(args) => serve::run(args, settings).await,
            Action::Render(args) => until_interrupted(render::run(args, settings)).await,
            Action::Diff(args) => until_interrupted(diff::run(args, settings)).await,
            Action::Check(args) => until_interrupted(check::run(args, settings)).await,
            Action::Apps(args) => until_interrupted(apps::run(args, settings)).await,
            Action::Paths(args) => until_interrupted(paths::run(args, settings)).await,
            Action::Keys(args) => until_interrupted(keys::run(args, settings)).await,
            Action::Decrypt(args) => decrypt::run(args, settings).await,
            Action::Ecr(args) => ecr::run(args, settings).await,
            Action::Generate => until_interrupted(plugin::generate(settings)).await,
            Action::Discover => plugin::discover(settings),
            Action::Parameters => plugin::parameters(settings),
            Action::Completions { shell } => completions(shell),
            Action::Helm { .. } => anyhow::bail!("`helm` must be the first argument"),
        }
    });
    // Cancelled tasks get a moment to remove their files; a stuck name look-up is not waited for.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "tiphys", &mut script);
    output::print(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Runs a command until it ends or is interrupted. Dropping it ends its programs and removes its
/// copies, which may hold plaintext.
async fn until_interrupted(
    command: impl Future<Output = anyhow::Result<ExitCode>>,
) -> anyhow::Result<ExitCode> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let kind = tokio::select! {
        // A program that got the terminal's signal too must not be reported as a failure.
        biased;
        _ = hangup.recv() => SignalKind::hangup(),
        _ = interrupt.recv() => SignalKind::interrupt(),
        _ = terminate.recv() => SignalKind::terminate(),
        result = command => return result,
    };
    Ok(ExitCode::from(u8::try_from(128 + kind.as_raw_value())?))
}
