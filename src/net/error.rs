//! Why a request failed.

use std::time::Duration;

use reqwest::StatusCode;
use url::Url;

use super::address::Forbidden;
use super::urls::public;
use crate::telemetry::metrics;

type Cause = dyn std::error::Error + 'static;

/// A request that gave no usable answer. No message holds a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A 401 or 403.
    #[error("{url} answered {status}; {tried}")]
    Denied {
        /// What was asked for.
        url: String,
        /// The status.
        status: StatusCode,
        /// The credential that was tried, and the fix.
        tried: String,
        /// The `WWW-Authenticate` headers; `None` if a redirect led to another origin.
        challenges: Option<Vec<String>>,
    },
    /// Any other answer than success.
    #[error("{url} answered {status}; check the URL, and that the repository is up")]
    Status {
        /// What was asked for.
        url: String,
        /// The status.
        status: StatusCode,
        /// How long its `Retry-After` header asks us to wait.
        retry_after: Option<Duration>,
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
    /// The URL leads to a port that the project's helmfiles may not use.
    #[error("{url} redirects to port {port}; add that to `ports` in the configuration file")]
    Port {
        /// What was asked for.
        url: String,
        /// Where it leads.
        port: u16,
    },
    /// The URL redirects more often than this.
    #[error("{0}: redirects more than {1} times; check the URL")]
    Redirects(String, usize),
    /// The URL's answer is over this many bytes, the limit of this name.
    #[error("{0} is larger than {1} bytes; raise {2} in the configuration file")]
    TooLarge(String, u64, &'static str),
}

impl Error {
    /// Whether the server is down, rather than saying no.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Status { status, .. } => is_passing(*status),
            other => matches!(other, Self::Unreachable { .. }),
        }
    }

    /// Whether the answer was a 404.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status { status, .. } if *status == 404)
    }

    pub(crate) fn too_large(url: &Url, limit: u64, setting: &'static str) -> Self {
        metrics::refusal("limit");
        Self::TooLarge(public(url).into(), limit, setting)
    }

    pub(crate) fn credential(url: &Url, cause: impl ToString) -> Self {
        let (url, cause) = (public(url).into(), cause.to_string());
        Self::Credential { url, cause }
    }

    pub(super) fn address(url: &Url) -> Self {
        metrics::refusal("address");
        Self::Address(url.host_str().unwrap_or_default().into())
    }

    /// Never the library's own message, which holds the whole URL.
    pub(crate) fn transport(url: &Url, error: &reqwest::Error) -> Self {
        for cause in causes(error) {
            if cause.is::<Forbidden>() {
                return Self::address(error.url().unwrap_or(url));
            }
            if let Some(cause) = cause.downcast_ref() {
                return Self::tls(url, cause);
            }
        }
        let cause = match std::error::Error::source(error) {
            _ if error.is_timeout() => "timed out".into(),
            source => source.map_or("request failed".into(), root_cause),
        };
        let url = public(url).into();
        Self::Unreachable { url, cause }
    }

    /// The library's words for a certificate's dates hold the current time, so they are not used.
    fn tls(url: &Url, cause: &rustls::Error) -> Self {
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
}

pub(super) fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status.as_u16(), 408 | 429)
}

/// `error`, and all that led to it.
pub fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    // An `io::Error` leaves the error that it wraps out of the chain.
    std::iter::successors(Some(error), |cause| {
        match cause.downcast_ref::<std::io::Error>() {
            Some(io) => io.get_ref().map(|inner| inner as _),
            None => (*cause).source(),
        }
    })
}

/// The words of the last of [`causes`].
pub fn root_cause(error: &Cause) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
