//! What every kind of key can do, and what it is given for that.

use std::ffi::OsStr;
use std::path::PathBuf;

use futures::future::BoxFuture;
use zeroize::Zeroizing;

use super::super::policy::Refusal;
use crate::aws::{self, Aws};
use crate::config::{Env, Scope};
use crate::digest::Fields;
use crate::process::{Command, Output, Spawner};

/// A data key, or one group's share of it.
pub type Unwrapped = Zeroizing<Vec<u8>>;
pub type Attempt<'a, T> = BoxFuture<'a, Result<T, KeyError>>;

/// The way to open one wrapped key. Both methods refuse what the project may not use.
pub trait Provider: Send + Sync {
    /// Makes one attempt.
    fn open<'a>(&'a self, means: &'a Means, scope: &'a Scope) -> Attempt<'a, Unwrapped>;

    /// All that a remote service's answer depends on, besides who asks. `None`: never cache it.
    fn question<'a>(&'a self, _: &'a Means, _: &'a Scope) -> Attempt<'a, Option<Fields>> {
        Box::pin(async { Ok(None) })
    }

    /// Says what is doubtful about using the key, whether or not its answer is cached.
    fn warn(&self, _: &Means, _: &Scope) {}
}

/// Why one key did not work.
#[derive(Clone, Debug, thiserror::Error)]
pub enum KeyError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Aws(#[from] aws::Error),
    /// Somebody else's key: the usual state of most of a file's recipients.
    #[error("{0}")]
    NotHeld(String),
    /// Our key, or perhaps ours, and it failed.
    #[error("{0}")]
    Broken(String),
}

impl KeyError {
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Aws(error) if error.is_passing())
    }
}

/// What this process has for opening keys.
pub struct Means {
    pub env: Env,
    pub aws: Aws,
    pub spawner: Spawner,
}

impl Means {
    /// Runs one of the operator's programs, without a sandbox.
    pub async fn run(
        &self,
        program: PathBuf,
        args: &[impl AsRef<OsStr>],
        env: Env,
        cwd: PathBuf,
    ) -> Result<Output, String> {
        let command = Command {
            program,
            args: args.iter().map(|arg| arg.as_ref().to_owned()).collect(),
            env,
            cwd,
            max_output: Some(1 << 20),
            ..Command::default()
        };
        let output = self.spawner.run(command).await;
        output.map_err(|error| error.to_string())
    }
}
