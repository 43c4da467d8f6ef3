//! Why a chart cannot be read.

use crate::workspace::PathError;

/// A chart that cannot be read or packed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A path that cannot be used.
    #[error("{0}")]
    Path(String),
    /// The named chart or file is wrong: what is wrong with it, and the fix.
    #[error("{0}: {1}")]
    Invalid(String, String),
    /// The named chart is over the limit, given in bytes.
    #[error("chart {0} is larger than {1} bytes; raise limits.chartSize in the configuration file")]
    TooLarge(String, u64),
}

impl Error {
    pub(super) fn invalid(file: impl Into<String>, cause: impl Into<String>) -> Self {
        Self::Invalid(file.into(), cause.into())
    }
}

impl From<PathError> for Error {
    fn from(error: PathError) -> Self {
        Self::Path(error.to_string())
    }
}
