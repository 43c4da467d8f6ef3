//! Kustomizations, KSOPS generators and plain directories. The oracle is Argo CD's own Kustomize or
//! Directory, on a twin of the repository that holds the plaintext.

mod cache;
mod directory;
mod faults;
mod ksops;
mod native;
mod random;
mod releases;

use crate::support::repo_server::{self, wire};
use crate::support::{AgeKey, App, Key, Objects, Repo, RepoServer, Sidecar, assert_has};

/// A repository with encrypted files, its twin with their plaintext, and a sidecar with the key.
struct Twins {
    key: AgeKey,
    repo: Repo,
    plain: Repo,
    sidecar: Sidecar,
}

impl Twins {
    fn new() -> Self {
        Self::with_config("")
    }

    fn with_config(config: &str) -> Self {
        let key = AgeKey::new();
        Self {
            sidecar: Sidecar::builder().envs(key.env()).config(config).start(),
            key,
            repo: Repo::new(),
            plain: Repo::new(),
        }
    }

    fn write(&self, path: &str, text: &str) -> &Self {
        self.pair(path, text, text)
    }

    fn pair(&self, path: &str, committed: &str, plaintext: &str) -> &Self {
        self.repo.write(path, committed);
        self.plain.write(path, plaintext);
        self
    }

    /// Every value is encrypted.
    fn encrypted(&self, path: &str, text: &str) -> &Self {
        self.pair(path, &self.key.encrypt(path, text), text)
    }

    /// Only the data of a manifest is encrypted.
    fn sealed(&self, path: &str, text: &str) -> &Self {
        self.pair(path, &self.seal(path, text), text)
    }

    fn seal(&self, path: &str, text: &str) -> String {
        let flags = ["--encrypted-regex", "^(data|stringData)$"];
        self.key.encrypt_with(path, text, &flags)
    }

    fn app(&self, path: &str) -> App {
        App::new(&self.repo, path)
    }

    fn render(&self, path: &str) -> Result<Objects, String> {
        self.sidecar.generate(&self.app(path))
    }

    /// Commits both, and starts a repo-server.
    fn serve(&self) -> RepoServer {
        self.repo.commit();
        self.plain.commit();
        RepoServer::start(self.sidecar.sockets())
    }

    /// What Argo CD itself makes of the twin.
    fn native(
        &self,
        server: &RepoServer,
        path: &str,
        tool: impl FnOnce(&mut wire::Source),
    ) -> Result<Objects, String> {
        let mut request = repo_server::request(&App::new(&self.plain, path).discovered());
        request.kustomize_options = Some(wire::KustomizeOptions {
            build_options: "--enable-helm --load-restrictor LoadRestrictionsNone".into(),
        });
        tool(request.source.as_mut().unwrap());
        server.generate_request(request)
    }

    fn builds(&self) -> f64 {
        self.sidecar.metric("tiphys_kustomize_runs_total", &[])
    }
}

fn secret(name: &str, password: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData:\n  password: {password}\n"
    )
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  a: b\n")
}

const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
      - name: web
        image: web:1
        envFrom: [{secretRef: {name: env}}]
      - name: proxy
        image: proxy:1
";

const SOPS_SECRET: &str = "apiVersion: isindir.github.com/v1alpha3
kind: SopsSecret
metadata: {name: operated}
spec:
  secretTemplates:
  - name: operated
    stringData: {password: for-the-operator}
";

fn ksops(name: &str, body: &str) -> String {
    format!(
        "apiVersion: viaduct.ai/v1\nkind: ksops\nmetadata:\n  name: {name}\n  annotations:\n    \
         config.kubernetes.io/function: |\n      exec:\n        path: ksops\n{body}"
    )
}

#[track_caller]
fn fails(result: Result<Objects, String>, parts: &[&str]) -> String {
    let message = result.unwrap_err();
    assert_has(&message, parts);
    message
}
