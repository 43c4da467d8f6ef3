//! Why a call failed, and the one place where that becomes a gRPC status.

use tonic::{Code, Status};

use crate::render::Failure;
use crate::workspace::UnpackError;

/// The steps that a timeout names.
const MAX_STEPS: usize = 6;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("the upload is not valid: {0}")]
    Upload(&'static str),
    #[error("the upload broke off: {}", .0.message())]
    Stream(Status),
    #[error(transparent)]
    Unpack(#[from] UnpackError),
    #[error(transparent)]
    Render(#[from] Failure),
    #[error(
        "the plugin is overloaded: {active} requests are running and {queued} are waiting; add \
         repo-server replicas or CPU, or raise limits.queuedRequests in the configuration file"
    )]
    Overloaded { active: usize, queued: usize },
    #[error(
        "timed out during: {}. Make that step faster, or raise the application controller's \
         --repo-server-timeout-seconds",
        list(.0)
    )]
    Deadline(Vec<String>),
    #[error("the plugin is shutting down; refresh the Application")]
    Stopped,
    #[error("internal error in Tiphys; please report it, with the sidecar's log")]
    Panic,
}

impl Error {
    /// The `outcome` in logs and metrics.
    pub(super) fn outcome(&self) -> &'static str {
        match self {
            Self::Overloaded { .. } => "overloaded",
            Self::Deadline(_) => "timeout",
            Self::Stream(_) | Self::Stopped => "cancelled",
            _ => "error",
        }
    }

    /// The guard that refused, unless a lower layer has counted it.
    pub(super) fn refusal(&self) -> Option<&'static str> {
        match self {
            Self::Unpack(UnpackError::TooLarge(_) | UnpackError::TooMany(_)) => Some("limit"),
            Self::Unpack(UnpackError::Write(_)) => None,
            Self::Upload(_) | Self::Unpack(_) => Some("upload"),
            Self::Overloaded { .. } => Some("overload"),
            _ => None,
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        if error.is_panic() {
            Self::Panic
        } else {
            Self::Stopped
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Unpack(
                UnpackError::TooLarge(_) | UnpackError::TooMany(_) | UnpackError::Write(_),
            )
            | Error::Overloaded { .. } => Code::ResourceExhausted,
            Error::Upload(_) | Error::Unpack(_) => Code::InvalidArgument,
            Error::Stream(status) => status.code(),
            Error::Render(_) => Code::Unknown,
            Error::Deadline(_) => Code::DeadlineExceeded,
            Error::Stopped => Code::Unavailable,
            Error::Panic => Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}

fn list(steps: &[String]) -> String {
    let mut names: Vec<String> = steps
        .iter()
        .take(MAX_STEPS)
        .map(|step| step[..step.floor_char_boundary(400)].to_owned())
        .collect();
    if steps.len() > MAX_STEPS {
        names.push("others".into());
    } else if steps.is_empty() {
        names.push("preparing the render".into());
    }
    names.join("; ")
}
