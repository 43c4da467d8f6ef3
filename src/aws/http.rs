//! The one HTTP client behind every AWS call.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_sdk_sts::config::timeout::TimeoutConfig;
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{self, TlsContext, TrustStore, rustls_provider::CryptoMode};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::config::Env;

/// One attempt at a call. It is short, so that a dead region leaves time for the next key.
pub const ATTEMPT: Duration = Duration::from_secs(5);

pub fn timeouts() -> TimeoutConfig {
    TimeoutConfig::builder()
        .operation_attempt_timeout(ATTEMPT)
        .build()
}

/// The SDK would make a pool, and parse the system's certificates, for every set of timeouts.
/// This client has one pool, and reads certificates at its first `https` call.
#[derive(Clone, Debug)]
pub struct Pools(Arc<Lazy>);

impl Pools {
    pub fn new(env: &Env) -> Self {
        Self(Arc::new(Lazy {
            ca_bundle: env.path("AWS_CA_BUNDLE"),
            plain: OnceLock::new(),
            secure: OnceLock::new(),
        }))
    }

    pub fn client(&self) -> SharedHttpClient {
        let pools = self.clone();
        http_client_fn(move |_, _| SharedHttpConnector::new(pools.clone()))
    }
}

#[derive(Debug)]
struct Lazy {
    ca_bundle: Option<PathBuf>,
    /// For the credential endpoints on the node, which no proxy can reach.
    plain: OnceLock<Connector>,
    secure: OnceLock<Result<Connector, String>>,
}

impl HttpConnector for Pools {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let lazy = &*self.0;
        if request.uri().starts_with("http://") {
            return lazy
                .plain
                .get_or_init(|| Connector::builder().build_http())
                .call(request);
        }
        match lazy.secure.get_or_init(|| lazy.connector()) {
            Ok(connector) => connector.call(request),
            Err(cause) => {
                HttpConnectorFuture::ready(Err(ConnectorError::user(cause.as_str().into())))
            }
        }
    }
}

impl Lazy {
    fn connector(&self) -> Result<Connector, String> {
        let mut trusted = TrustStore::default();
        if let Some(path) = &self.ca_bundle {
            let fault = |cause: String| format!("AWS_CA_BUNDLE {}: {cause}", path.display());
            let pem = std::fs::read(path).map_err(|error| fault(error.to_string()))?;
            // The SDK panics on a certificate that it cannot parse.
            let mut roots = rustls::RootCertStore::empty();
            let valid = CertificateDer::pem_slice_iter(&pem)
                .all(|certificate| certificate.is_ok_and(|der| roots.add(der).is_ok()));
            if !valid || roots.is_empty() {
                return Err(fault("expected PEM certificates".into()));
            }
            trusted = TrustStore::empty().with_pem_certificate(pem);
        }
        let context = TlsContext::builder().with_trust_store(trusted).build();
        Ok(Connector::builder()
            .tls_provider(tls::Provider::Rustls(CryptoMode::Ring))
            .tls_context(context.map_err(|error| error.to_string())?)
            .proxy_config(ProxyConfig::from_env())
            .build())
    }
}
