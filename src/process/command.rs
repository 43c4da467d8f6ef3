//! A program to run, and what comes of it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;

use super::watch::Watch;
use crate::config::Env;

/// What a sandboxed program may touch besides the system's programs, libraries and certificates.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Access {
    /// Files and directories to read and run. Missing ones are skipped, and so are those that are
    /// reached through a link in a workspace.
    pub read: Vec<PathBuf>,
    /// Directories to read, write and run from.
    pub write: Vec<PathBuf>,
    /// Unix sockets to connect to.
    pub sockets: Vec<PathBuf>,
    /// TCP ports to connect to. With any, DNS works too.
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
    /// Whether programs that hold memory may be waiting for it, so that it gets memory first.
    pub is_awaited: bool,
    /// How many bytes it may print (`limits.outputSize`); `None` is no limit.
    pub max_output: Option<u64>,
    /// Keeps all of standard error, up to `max_output`, instead of its end.
    pub whole_stderr: bool,
    /// Who is told what it does. A program that can reach a workspace's tree gets that one's.
    pub watch: Option<Watch>,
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
    /// It printed too much.
    #[error(
        "{program} printed more than {limit} bytes; split the Application, or raise \
         limits.outputSize in the configuration file"
    )]
    TooMuchOutput {
        /// Its file name.
        program: String,
        /// The limit in bytes.
        limit: u64,
    },
    /// It was killed to keep the container within its memory limit.
    #[error(
        "{program} was stopped, as the largest program when the memory limit of {limit_mib} MiB \
         was nearly reached; give it less to read, or raise the container's memory limit (or \
         TIPHYS_MEMORY_LIMIT, if that is set)"
    )]
    TooMuchMemory {
        /// Its file name.
        program: String,
        /// The limit.
        limit_mib: u64,
    },
    /// The settings demand more than the kernel gives.
    #[error(
        "TIPHYS_SANDBOX is strict, but this system cannot enforce: {0}. Use newer nodes, or set it \
         to auto"
    )]
    Unenforceable(String),
}
