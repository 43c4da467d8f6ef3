//! Whom a connection trusts, and who it says it is.

use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore};

use crate::text;

/// Loaded at the first handshake that needs it, and shared by all clients.
static SYSTEM: LazyLock<Result<rustls_platform_verifier::Verifier, rustls::Error>> =
    LazyLock::new(|| rustls_platform_verifier::Verifier::new(provider()));

/// Chooses the cryptography behind every TLS client. Call it before making one.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds in a fraction of aws-lc's time"
)]
pub fn install_tls() {
    // Fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn provider() -> Arc<CryptoProvider> {
    install_tls();
    match CryptoProvider::get_default() {
        Some(provider) => provider.clone(),
        None => unreachable!("a provider has just been installed"),
    }
}

/// Trusts the system's roots and `ca`. `identity` is a certificate chain with its key. All are PEM.
pub(super) fn config(
    ca: &[u8],
    identity: Option<&[u8]>,
    insecure: bool,
) -> Result<ClientConfig, &'static str> {
    const BAD_CA: &str = "the CA file holds no valid PEM certificate";
    const BAD_IDENTITY: &str =
        "the client certificate and key are not a matching, unencrypted PEM pair";
    let certificates = |pem: &[u8]| {
        CertificateDer::pem_slice_iter(pem)
            .collect::<Result<Vec<_>, _>>()
            .ok()
    };
    let listed = certificates(&clean(ca)).ok_or(BAD_CA)?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(listed.iter().cloned());
    let own = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
    if own.is_err() && !ca.is_empty() {
        return Err(BAD_CA);
    }
    let verifier = Verifier {
        provider: provider(),
        own: own.ok(),
        listed,
        insecure,
    };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|_| "no TLS version is supported")?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some(pem) = identity.map(clean) else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_slice(&pem).map_err(|_| BAD_IDENTITY)?;
    builder
        .with_client_auth_cert(certificates(&pem).ok_or(BAD_IDENTITY)?, key)
        .map_err(|_| BAD_IDENTITY)
}

/// Drops stray spaces. Decoded by line, because `pem` may be several files joined.
fn clean(pem: &[u8]) -> zeroize::Zeroizing<Vec<u8>> {
    let lines: Vec<_> = pem.split(|byte| *byte == b'\n').map(text::decode).collect();
    let lines: Vec<_> = lines.iter().map(|line| line.trim_ascii()).collect();
    lines.join("\n").into_bytes().into()
}

#[derive(Debug)]
struct Verifier {
    provider: Arc<CryptoProvider>,
    own: Option<Arc<WebPkiServerVerifier>>,
    listed: Vec<CertificateDer<'static>>,
    insecure: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{Other, UnknownIssuer};
        if self.insecure {
            return Ok(ServerCertVerified::assertion());
        }
        if let Some(own) = &self.own {
            match own.verify_server_cert(leaf, chain, name, ocsp, now) {
                // Like helm, accept a server whose own certificate is the CA file, as `openssl req
                // -x509` makes them. Its dates have been checked by the time of these faults.
                Err(rustls::Error::InvalidCertificate(Other(_) | UnknownIssuer))
                    if self.listed.contains(leaf) =>
                {
                    rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                    return Ok(ServerCertVerified::assertion());
                }
                Err(rustls::Error::InvalidCertificate(UnknownIssuer)) => {}
                verdict => return verdict,
            }
        }
        let system = SYSTEM.as_ref().map_err(Clone::clone)?;
        system.verify_server_cert(leaf, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, leaf, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, leaf, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        let algorithms = &self.provider.signature_verification_algorithms;
        algorithms.supported_schemes()
    }
}
