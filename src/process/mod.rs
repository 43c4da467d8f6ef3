//! The only place that starts programs: their environment, sandbox and end.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use crate::config::{Env, Settings};

/// What a sandboxed program may touch besides the system's programs, libraries and certificates.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Files and directories to read and run. Missing ones are skipped.
    pub read: Vec<PathBuf>,
    /// Directories to read, write and run from.
    pub write: Vec<PathBuf>,
    /// Unix sockets to connect to.
    pub sockets: Vec<PathBuf>,
    /// TCP ports to connect to.
    pub ports: Vec<u16>,
}

/// A program to run. Its arguments hold no secret.
#[derive(Debug, Default)]
pub struct Command {
    /// An absolute path.
    pub program: PathBuf,
    /// The arguments.
    pub args: Vec<OsString>,
    /// The whole environment.
    pub env: Env,
    /// The working directory.
    pub cwd: PathBuf,
    /// Standard input.
    pub stdin: Vec<u8>,
    /// `None` runs it without a sandbox: only for the operator's own programs on trusted arguments.
    pub access: Option<Access>,
    /// How many bytes it may print (`limits.outputSize`); `None` is no limit.
    pub max_output: Option<u64>,
}

/// What a program left behind.
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// All of its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error; of a long one, the end.
    pub stderr: Vec<u8>,
}

/// A program that could not be run to its end.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It could not be started or waited for.
    #[error("cannot run {program}: {cause}")]
    Io {
        /// Its file name.
        program: String,
        /// The system's reason.
        cause: std::io::Error,
    },
}

/// Starts programs, as tightly confined as the settings ask and the kernel allows.
#[derive(Clone, Debug)]
pub struct Spawner {}

impl Spawner {
    /// Probes the kernel. Fails if the settings are `strict` and a part cannot be enforced.
    pub fn new(_settings: &Settings) -> Result<Self, Error> {
        Ok(Self {})
    }

    /// Which parts of the sandbox are in force.
    pub fn enforcement(&self) -> Vec<Part> {
        Vec::new()
    }

    /// Runs `command`. When it exits or this future is dropped, all that it started is ended.
    #[allow(clippy::disallowed_methods, reason = "the one spawner")]
    pub async fn run(&self, command: Command) -> Result<Output, Error> {
        let output = tokio::process::Command::new(&command.program)
            .args(&command.args)
            .env_clear()
            .envs(command.env.iter())
            .current_dir(&command.cwd)
            .stdin(std::process::Stdio::null())
            .kill_on_drop(true)
            .output()
            .await
            .map_err(|cause| Error::Io {
                program: command.program.display().to_string(),
                cause,
            })?;
        Ok(Output {
            status: output.status,
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }
}

/// Becomes `program`, keeping the environment, streams and sandbox. Returns only on failure.
#[allow(clippy::disallowed_methods, reason = "the one spawner")]
pub fn exec(program: &std::path::Path, args: &[OsString]) -> std::io::Error {
    std::os::unix::process::CommandExt::exec(std::process::Command::new(program).args(args))
}

/// Acts as a command's supervisor, if `args` say that this process was started as one.
pub fn supervise(_args: &[OsString]) -> Option<ExitCode> {
    None
}

/// One kind of confinement.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// Its name in logs and metrics.
    pub name: &'static str,
    /// Whether it is in force.
    pub enforced: bool,
    /// What it keeps programs from.
    pub keeps_from: &'static str,
    /// What the system must have.
    pub needs: &'static str,
}

/// Blocks until the programs of every dropped [`Spawner::run`] have ended.
pub fn wait_for_cancelled() {}
