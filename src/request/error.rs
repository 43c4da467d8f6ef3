//! Why a request failed.

use crate::workspace::PathError;
use crate::{aws, chart, manifest, process, release, repositories, secrets};

/// A fault, in words that may still hold secrets and the workspace's paths.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    /// A fault in the Application's settings or the repository, with its fix.
    #[error("{0}")]
    Input(String),
    /// The environment or the releases that the parameters ask for are not there.
    #[error("{0}")]
    Absent(String),
    /// What helmfile or a script said.
    #[error("{0}")]
    Program(String),
    #[error("{0} is not installed; put it on PATH{1}")]
    MissingTool(String, &'static str),
    #[error(
        "the manifests are larger than {0} bytes; split the app, or raise limits.outputSize and Argo CD's ARGOCD_GRPC_MAX_SIZE_MB"
    )]
    OutputSize(u64),
    #[error("release {name} (chart {chart}): {cause}")]
    Release {
        name: String,
        chart: String,
        cause: Box<Error>,
    },
    #[error("{}\nThe strict parameter makes warnings errors.", .0.join("\n"))]
    Strict(Vec<String>),
    #[error("cannot {0}: {1}")]
    Io(&'static str, std::io::Error),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Secrets(#[from] secrets::Error),
    #[error(transparent)]
    Chart(#[from] chart::Error),
    #[error(transparent)]
    Repositories(#[from] repositories::Error),
    #[error(transparent)]
    Helm(#[from] release::Error),
    #[error(transparent)]
    Manifest(#[from] manifest::Error),
    #[error(transparent)]
    Process(#[from] process::Error),
    #[error(transparent)]
    Aws(#[from] aws::Error),
}

impl Error {
    /// Says which release the fault belongs to.
    pub fn in_release(self, name: &str, chart: &str) -> Self {
        Self::Release {
            name: name.into(),
            chart: chart.into(),
            cause: Box::new(self),
        }
    }

    /// The guard that refused, for the guards that don't count their own refusals.
    pub fn refusal(&self) -> Option<&'static str> {
        match self {
            Self::Release { cause, .. } => cause.refusal(),
            Self::Path(PathError::Outside(_)) => Some("path"),
            Self::Path(PathError::TooLarge { .. }) | Self::OutputSize(_) => Some("limit"),
            Self::Manifest(error) if error.is_ciphertext() => Some("ciphertext"),
            _ => None,
        }
    }
}
