//! Why a chart cannot be had.

use crate::workspace::PathError;
use crate::{chart, net};

/// A chart that cannot be found, fetched or read. No message holds a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Only one of the operator's helm plugins can serve this URL: the caller hands the call to
    /// the real helm.
    #[error("{0}:// needs a helm plugin")]
    ForeignScheme(String),
    /// A chart's files cannot be read.
    #[error(transparent)]
    Chart(#[from] chart::Error),
    /// A request failed.
    #[error(transparent)]
    Net(#[from] net::Error),
    /// The named reference, URL or file is wrong: what is wrong with it, and the fix.
    #[error("{0}: {1}")]
    Invalid(String, String),
    /// Nothing defines the repository's alias.
    #[error(
        "no repository is named {alias}, for {chart}; declare it under repositories in the helmfile, or give its URL"
    )]
    NoAlias {
        /// What uses it.
        chart: String,
        /// The alias.
        alias: String,
    },
    /// The index does not list the chart.
    #[error("chart {name} is not in the repository {url}; check its name")]
    NoChart {
        /// The repository.
        url: String,
        /// The chart.
        name: String,
    },
    /// No version fits.
    #[error("no version of {chart} matches {wanted}; {}", offer(newest))]
    NoVersion {
        /// The chart and where it was sought.
        chart: String,
        /// The version or range.
        wanted: String,
        /// The highest versions, if they are known.
        newest: String,
    },
    /// The bytes are not the ones that the index or manifest promises.
    #[error(
        "{url} does not match its published digest; publish the chart again, or rebuild the repository's index"
    )]
    Digest {
        /// What was downloaded.
        url: String,
        /// Its SHA-256.
        actual: String,
    },
}

fn offer(newest: &str) -> String {
    match newest {
        "" => "check the chart's name and version".into(),
        _ => format!("the newest there: {newest}"),
    }
}

impl Error {
    /// Whether the repository is down, rather than saying no.
    pub(super) fn is_passing(&self) -> bool {
        matches!(self, Self::Net(error) if error.is_passing())
    }

    /// The fault of a request, if that is what this is.
    pub(super) fn of_request(&self) -> Option<&net::Error> {
        match self {
            Self::Net(error) => Some(error),
            _ => None,
        }
    }

    /// Whether an alias or a login that the request has not declared could mend it.
    pub fn may_be_undeclared(&self) -> bool {
        matches!(
            self,
            Self::NoAlias { .. } | Self::Net(net::Error::Denied { .. } | net::Error::Tls { .. })
        )
    }

    pub(super) fn range(chart: &str, text: &str) -> Self {
        Self::invalid(
            chart,
            format!("{text:?} is not a version or a range; write 1.2.3, ~1.2 or >=1.2 <2"),
        )
    }

    pub(super) fn invalid(what: impl Into<String>, cause: impl Into<String>) -> Self {
        Self::Invalid(what.into(), cause.into())
    }
}

impl From<PathError> for Error {
    fn from(error: PathError) -> Self {
        Self::Chart(error.into())
    }
}
