//! The commands, one file each.

mod check;
mod decrypt;
mod diff;
mod ecr;
mod local;
mod plugin;
mod render;
mod serve;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::config::{Env, Settings};
use crate::telemetry;

/// Renders helmfiles and Helm charts with SOPS-encrypted values, for Argo CD.
#[derive(Parser)]
#[command(name = "tiphys", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  tiphys render apps/shop -p environment=production   Print what Argo CD would get
  tiphys diff main apps/shop                          Review a change, secrets masked
  tiphys check apps/shop                              Find out what is wrong";

#[derive(Subcommand)]
enum Command {
    /// Run the sidecar of argocd-repo-server
    Serve(serve::Args),
    /// Print what Argo CD would get
    Render(render::Args),
    /// Compare a git revision's objects with the work tree's
    Diff(diff::Args),
    /// Check tools, configuration, keys and sandbox, and optionally an app
    Check(check::Args),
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
        Command::Diff(_) => || ExitCode::from(2),
        Command::Discover => plugin::claim,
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

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    let settings = Settings::from_env(Env::from_process())?;
    let serving = matches!(command, Command::Serve(_));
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
            Command::Serve(args) => serve::run(args, settings).await,
            Command::Render(args) => render::run(args, settings).await,
            Command::Diff(args) => diff::run(args, settings).await,
            Command::Check(args) => check::run(args, settings).await,
            Command::Decrypt(args) => decrypt::run(args, settings).await,
            Command::Ecr(args) => ecr::run(args, settings).await,
            Command::Generate => plugin::generate(settings).await,
            Command::Discover => plugin::discover(settings),
            Command::Parameters => plugin::parameters(settings),
            Command::Completions { shell } => completions(shell),
            Command::Helm { .. } => anyhow::bail!("`helm` must be the first argument"),
        }
    });
    // Cancelled tasks get a moment to remove their files; a stuck name look-up is not waited for.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "tiphys", &mut script);
    print(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Writes a result to stdout. A reader that has left, such as `head`, is no error.
fn print(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
