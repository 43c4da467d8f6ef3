//! Why a chart cannot be had.

use crate::telemetry::metrics;
use crate::workspace::PathError;

/// A chart that cannot be found, fetched or read. No message holds a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Only one of the operator's helm plugins can serve this URL: the caller hands the call to
    /// the real helm.
    #[error("{0}:// needs a helm plugin")]
    ForeignScheme(String),
    /// A path that cannot be used.
    #[error("{0}")]
    Path(String),
    /// A chart, or one of its files, is wrong.
    #[error("{file}: {cause}")]
    Chart {
        /// The file, directory or reference.
        file: String,
        /// What is wrong, and the fix.
        cause: String,
    },
    /// An input is over a limit.
    #[error("{what} is larger than {limit} bytes; raise {setting} in the configuration file")]
    TooLarge {
        /// The input.
        what: String,
        /// The limit in bytes.
        limit: u64,
        /// The limit's name.
        setting: &'static str,
    },
}

impl Error {
    pub(super) fn chart(file: impl Into<String>, cause: impl Into<String>) -> Self {
        Self::Chart {
            file: file.into(),
            cause: cause.into(),
        }
    }

    pub(super) fn limit(what: String, limit: u64, setting: &'static str) -> Self {
        metrics::refusal("limit");
        Self::TooLarge {
            what,
            limit,
            setting,
        }
    }
}

impl From<PathError> for Error {
    fn from(error: PathError) -> Self {
        Self::Path(error.to_string())
    }
}
