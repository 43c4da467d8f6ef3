//! Why a chart cannot be had.

use reqwest::StatusCode;
use url::Url;

use super::location::public;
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
    },
    /// A 401 or 403.
    #[error("{url} answered {status}; {tried}")]
    Denied {
        /// What was asked for.
        url: String,
        /// The status.
        status: StatusCode,
        /// The credential that was tried, and the fix.
        tried: String,
    },
    /// Any other answer than success.
    #[error("{url} answered {status}; check the URL, and that the repository is up")]
    Status {
        /// What was asked for.
        url: String,
        /// The status.
        status: StatusCode,
    },
    /// No answer, or a broken one.
    #[error("cannot reach {url}: {cause}; check the URL, the network and any proxy")]
    Unreachable {
        /// What was asked for.
        url: String,
        /// The system's reason.
        cause: String,
    },
    /// The two ends do not trust each other.
    #[error("TLS with {url} failed: {cause}")]
    Tls {
        /// What was asked for.
        url: String,
        /// The reason, and the fix.
        cause: String,
    },
    /// A credential cannot be read or minted.
    #[error("credentials for {url}: {cause}")]
    Credential {
        /// The repository.
        url: String,
        /// What is wrong.
        cause: String,
    },
    /// The host is one that is never fetched from.
    #[error(
        "{0} is a link-local or cloud metadata address, which is never fetched; check the URL and its redirects"
    )]
    Address(String),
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
        match self {
            Self::Status { status, .. } => super::http::is_passing(*status),
            other => matches!(other, Self::Unreachable { .. }),
        }
    }

    pub(super) fn address(url: &Url) -> Self {
        metrics::refusal("address");
        Self::Address(url.host_str().unwrap_or_default().into())
    }

    pub(super) fn range(chart: &str, text: &str) -> Self {
        Self::chart(
            chart,
            format!("{text:?} is not a version or a range; write 1.2.3, ~1.2 or >=1.2 <2"),
        )
    }

    /// The library's words for a certificate's dates hold the current time, so they are not used.
    pub(super) fn tls(url: &Url, cause: &rustls::Error) -> Self {
        use rustls::CertificateError as Bad;
        use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
        let cause = match cause {
            InvalidCertificate(Bad::Expired | Bad::ExpiredContext { .. }) => "its certificate has expired; renew it".into(),
            InvalidCertificate(Bad::NotValidYet | Bad::NotValidYetContext { .. }) => "its certificate is not valid yet; check the clocks".into(),
            InvalidCertificate(Bad::NotValidForName | Bad::NotValidForNameContext { .. }) => "its certificate is for another host name; check the URL".into(),
            InvalidCertificate(_) => "its certificate is not from a trusted CA; set caFile under repositories in the configuration file".into(),
            InvalidMessage(_) => "it does not speak TLS; use http://, or for a registry set plainHttp under repositories in the configuration file".into(),
            AlertReceived(alert) => format!("it sent {alert:?}; if it wants a client certificate, check certFile and keyFile"),
            other => other.to_string(),
        };
        Self::Tls {
            url: public(url).into(),
            cause,
        }
    }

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
