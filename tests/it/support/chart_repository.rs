//! A chart repository on loopback, over HTTP or HTTPS, that records its requests.
//!
//! ```ignore
//! let charts = ChartRepository::start();
//! charts.publish("demo", "1.0.0");
//! let app = app.param("chart-repo", &charts.url()).param("chart", "demo");
//! assert_eq!(charts.count("/index.yaml"), 1);
//! ```

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::http_server::{HttpServer, Reply, Request};
use super::scratch;

/// It dereferences to its [`HttpServer`], for its address and the requests.
pub struct ChartRepository {
    server: HttpServer,
    state: Arc<Mutex<State>>,
}

type Hook = Arc<dyn Fn(&Request) -> Option<Reply> + Send + Sync>;

#[derive(Default)]
struct State {
    files: BTreeMap<String, Vec<u8>>,
    /// By chart: its versions' lines in the index.
    entries: BTreeMap<String, BTreeMap<String, String>>,
    password: Option<String>,
    hook: Option<Hook>,
}

impl ChartRepository {
    pub fn start() -> Self {
        Self::listen(None)
    }

    /// Over HTTPS with the server certificate of `pki`; if `mutual`, only for its client.
    pub fn start_tls(pki: &Pki, mutual: bool) -> Self {
        tiphys::net::install_tls();
        let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
        let certificate = |name| CertificateDer::from_pem_file(pki.file(name)).unwrap();
        let builder = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap();
        let builder = if mutual {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(certificate("ca.crt")).unwrap();
            let clients = rustls::server::WebPkiClientVerifier::builder_with_provider(
                roots.into(),
                provider.clone(),
            );
            builder.with_client_cert_verifier(clients.build().unwrap())
        } else {
            builder.with_no_client_auth()
        };
        let key = PrivateKeyDer::from_pem_file(pki.file("server.key")).unwrap();
        Self::listen(Some(
            builder
                .with_single_cert(vec![certificate("server.crt")], key)
                .unwrap()
                .into(),
        ))
    }

    fn listen(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = HttpServer::listen(tls, move |request, _| {
            let hook = shared.lock().unwrap().hook.clone();
            hook.and_then(|hook| hook(request))
                .or_else(|| Some(serve(request, &shared.lock().unwrap())))
        });
        Self { server, state }
    }

    /// Publishes [`package`]`(name, version, "hello")`.
    pub fn publish(&self, name: &str, version: &str) -> &Self {
        self.publish_archive(name, version, package(name, version, "hello"))
    }

    pub fn publish_archive(&self, name: &str, version: &str, archive: Vec<u8>) -> &Self {
        let file = format!("{name}-{version}.tgz");
        self.list(name, version, &file, &archive)
            .put(&format!("/{file}"), archive)
    }

    /// Adds a line to the index, for an archive at `url`.
    pub fn list(&self, name: &str, version: &str, url: &str, archive: &[u8]) -> &Self {
        let digest = sha256(archive);
        let entry = format!(
            "  - apiVersion: v2\n    digest: {digest}\n    name: {name}\n    urls:\n    - {url}\n    version: \"{version}\"\n"
        );
        let mut index = "apiVersion: v1\nentries:\n".to_owned();
        {
            let entries = &mut self.state.lock().unwrap().entries;
            entries
                .entry(name.into())
                .or_default()
                .insert(version.into(), entry);
            for (name, versions) in entries {
                index += &format!("  {name}:\n");
                index.extend(versions.values().map(String::as_str));
            }
        }
        self.put("/index.yaml", index)
    }

    /// Serves a chart as a registry would, for tests that must control a registry's answers.
    pub fn push(&self, repository: &str, tag: &str, archive: Vec<u8>) -> &Self {
        let name = repository.rsplit('/').next().unwrap();
        let config = json!({ "apiVersion": "v2", "name": name, "version": tag }).to_string();
        let blob = |kind: &str, content: Vec<u8>| {
            let digest = format!("sha256:{}", sha256(&content));
            let kind = format!("application/vnd.cncf.helm.{kind}");
            let descriptor = json!({ "mediaType": kind, "digest": digest, "size": content.len() });
            self.put(&format!("/v2/{repository}/blobs/{digest}"), content);
            descriptor
        };
        let manifest = json!({
            "schemaVersion": 2,
            "config": blob("config.v1+json", config.into()),
            "layers": [blob("chart.content.v1.tar+gzip", archive)],
        })
        .to_string();
        for reference in [
            tag.to_owned(),
            format!("sha256:{}", sha256(manifest.as_bytes())),
        ] {
            self.put(
                &format!("/v2/{repository}/manifests/{reference}"),
                manifest.clone(),
            );
        }
        self
    }

    /// Serves any file.
    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) -> &Self {
        self.state
            .lock()
            .unwrap()
            .files
            .insert(path.into(), content.into());
        self
    }

    pub fn file(&self, path: &str) -> Vec<u8> {
        self.state.lock().unwrap().files[path].clone()
    }

    /// From now on, demands this `USER:PASSWORD`.
    pub fn require(&self, password: &str) -> &Self {
        self.state.lock().unwrap().password = Some(password.into());
        self
    }

    /// From now on, asks `hook` first.
    pub fn intercept(
        &self,
        hook: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
    ) -> &Self {
        self.state.lock().unwrap().hook = Some(Arc::new(hook));
        self
    }
}

impl Deref for ChartRepository {
    type Target = HttpServer;

    fn deref(&self) -> &HttpServer {
        &self.server
    }
}

fn serve(request: &Request, state: &State) -> Reply {
    if state.password.is_some() && state.password != request.basic() {
        return Reply::challenge();
    }
    let path = request.path.split('?').next().unwrap();
    match state.files.get(path) {
        Some(content) if path.contains("/manifests/") => Reply::new(200, content.clone())
            .header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
            .header(
                "Docker-Content-Digest",
                format!("sha256:{}", sha256(content)),
            ),
        Some(content) => Reply::new(200, content.clone()),
        None => Reply::new(404, ""),
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A chart with one ConfigMap, `RELEASE-CHART`, that holds its `version` and the values `greeting`
/// and `password`.
pub fn package(name: &str, version: &str, greeting: &str) -> Vec<u8> {
    const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}
  labels:
    app.kubernetes.io/instance: {{ .Release.Name }}
data:
  version: {{ .Chart.Version | quote }}
  greeting: {{ .Values.greeting | quote }}
  password: {{ .Values.password | quote }}
";
    let zip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut tar = tar::Builder::new(zip);
    for (path, text) in [
        (
            "Chart.yaml",
            format!("apiVersion: v2\nname: {name}\nversion: \"{version}\"\n"),
        ),
        (
            "values.yaml",
            format!("greeting: {greeting}\npassword: unset\n"),
        ),
        ("templates/config.yaml", TEMPLATE.into()),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(text.len() as u64);
        tar.append_data(&mut header, format!("{name}/{path}"), text.as_bytes())
            .unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

/// A private CA, in files: `ca`, `server` (for 127.0.0.1) and `client`, each `.crt` and `.key`.
pub struct Pki(tempfile::TempDir);

impl Pki {
    #[allow(clippy::new_without_default, reason = "it writes files")]
    pub fn new() -> Self {
        let pki = Self(scratch());
        let parameters = |name: &str| {
            let mut parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
            parameters.distinguished_name.push(DnType::CommonName, name);
            parameters
        };
        let save = |name: &str, certificate: rcgen::Certificate, key: &KeyPair| {
            std::fs::write(pki.file(&format!("{name}.crt")), certificate.pem()).unwrap();
            std::fs::write(pki.file(&format!("{name}.key")), key.serialize_pem()).unwrap();
        };
        let (mut ca, key) = (parameters("ca"), KeyPair::generate().unwrap());
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        save("ca", ca.self_signed(&key).unwrap(), &key);
        let issuer = Issuer::new(ca, key);
        for name in ["server", "client"] {
            let key = KeyPair::generate().unwrap();
            save(
                name,
                parameters(name).signed_by(&key, &issuer).unwrap(),
                &key,
            );
        }
        pki
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}
