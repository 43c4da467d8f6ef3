//! What every kind of source shares: the app, its parameters, its value files, and its faults.

mod allowance;
mod app;
mod error;
mod globs;
mod overrides;
pub mod parameters;
mod precedence;
mod target;
pub mod values;
pub mod variables;

pub use app::App;
pub use error::Error;
pub use overrides::Overrides;
pub use parameters::{Parameters, SourceKind};
pub use target::Target;

use std::path::PathBuf;
use std::time::Instant;

use futures::future::BoxFuture;

use crate::config::Env;
use crate::telemetry::Progress;

/// What Argo CD asks for. The local commands build the same.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The app's directory, relative to the workspace's repository.
    pub path: PathBuf,
    /// `ARGOCD_APP_*` (the parameters too), `KUBE_*`, `ARGOCD_ENV_*` and git credentials.
    pub env: Env,
    /// When the answer is due.
    pub deadline: Option<Instant>,
    /// Whether placeholders are to stand in for encrypted values. Argo CD cannot ask for that.
    pub no_decrypt: bool,
    /// Whether it only asks what the app reads and which Applications it defines, as a review does.
    pub outline: bool,
    /// Where the work is reported.
    pub progress: Progress,
    /// How to get the app's git password, if the request comes from a repo-server.
    pub ask_pass: Option<AskPass>,
}

/// Trades a nonce for a git username and password at a repo-server's socket.
pub type AskPass =
    for<'a> fn(socket: &'a str, nonce: &'a str) -> BoxFuture<'a, Result<(String, String), String>>;
