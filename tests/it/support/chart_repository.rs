//! A chart repository on loopback, over HTTP or HTTPS, that records its requests.
//!
//! ```ignore
//! let charts = ChartRepository::start();
//! charts.publish("demo", "1.0.0");
//! let app = app.param("chart-repo", &charts.url()).param("chart", "demo");
//! assert_eq!(charts.count("/index.yaml"), 1);
//! ```

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::scratch;

/// It stops listening when dropped.
pub struct ChartRepository {
    address: SocketAddr,
    scheme: &'static str,
    state: Arc<Mutex<State>>,
}

type Hook = Arc<dyn Fn(&Request) -> Option<Reply> + Send + Sync>;

#[derive(Default)]
struct State {
    files: BTreeMap<String, Vec<u8>>,
    /// By chart: its versions' lines in the index.
    entries: BTreeMap<String, BTreeMap<String, String>>,
    requests: Vec<Request>,
    password: Option<String>,
    hook: Option<Hook>,
    stopped: bool,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// With the query.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// `USER:PASSWORD`, if it was sent.
    pub fn basic(&self) -> Option<String> {
        let encoded = self.headers.get("authorization")?.strip_prefix("Basic ")?;
        String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
    }
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// A 401 that asks for a password.
    pub fn challenge() -> Self {
        Self::new(401, "").header("WWW-Authenticate", "Basic realm=\"test\"")
    }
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
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap(),
            scheme: if tls.is_some() { "https" } else { "http" },
            state: Arc::default(),
        };
        let state = server.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if state.lock().unwrap().stopped {
                    return;
                }
                let (state, tls) = (state.clone(), tls.clone());
                stream.set_nodelay(true).unwrap();
                std::thread::spawn(move || match tls {
                    Some(tls) => {
                        let connection = rustls::ServerConnection::new(tls).unwrap();
                        let mut secured = rustls::StreamOwned::new(connection, stream);
                        answer(&mut secured, &state);
                        // Closing with unread bytes would reset the connection, and lose an alert.
                        let _ = std::io::copy(&mut secured.sock, &mut std::io::sink());
                    }
                    None => drop(answer(stream, &state)),
                });
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.address.to_string()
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

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// How many requests had `text` in their path.
    pub fn count(&self, text: &str) -> usize {
        self.requests()
            .iter()
            .filter(|request| request.path.contains(text))
            .count()
    }
}

impl Drop for ChartRepository {
    fn drop(&mut self) {
        self.state.lock().unwrap().stopped = true;
        let _ = TcpStream::connect(self.address);
    }
}

fn answer(stream: impl Read + Write, state: &Mutex<State>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    if !stream.fill_buf().ok()?.first()?.is_ascii_uppercase() {
        return stream
            .get_mut()
            .write_all(b"HTTP/1.1 400 Not HTTP\r\n\r\n")
            .ok();
    }
    let mut lines = stream.by_ref().lines().map_while(Result::ok);
    let first = lines.next()?;
    let headers = lines.map_while(|line| {
        let (name, value) = line.split_once(": ")?;
        Some((name.to_ascii_lowercase(), value.to_owned()))
    });
    let request = Request {
        path: first.split(' ').nth(1)?.into(),
        headers: headers.collect(),
    };
    let length = request
        .headers
        .get("content-length")
        .map_or(0, |length| length.parse().unwrap());
    stream.read_exact(&mut vec![0; length]).ok()?;

    let hook = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        state.hook.clone()
    };
    let mut reply = hook
        .and_then(|hook| hook(&request))
        .unwrap_or_else(|| serve(&request, &state.lock().unwrap()));
    if !reply
        .headers
        .iter()
        .any(|(name, _)| *name == "Content-Length")
    {
        reply
            .headers
            .push(("Content-Length", reply.body.len().to_string()));
    }
    let mut head = format!("HTTP/1.1 {} Status\r\nConnection: close\r\n", reply.status);
    head.extend(
        reply
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n")),
    );
    let stream = stream.get_mut();
    stream.write_all((head + "\r\n").as_bytes()).ok()?;
    if !first.starts_with("HEAD") {
        stream.write_all(&reply.body).ok()?;
    }
    stream.flush().ok()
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
