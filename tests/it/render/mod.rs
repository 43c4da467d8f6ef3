//! The pipeline, from a repository to objects.

mod caches;
mod causes;
mod chart;
mod commits;
mod committed;
mod credentials;
mod differential;
mod faults;
mod gateway;
mod helmfile;
mod migration;
mod namespaces;
mod namespaces_refused;
mod parameters;
mod recordings;
mod secrets;
mod settings;
mod stored;
mod warnings;
mod watching;

use crate::support::{AgeKey, Helm, Key, KmsKey, Moto, Repo, RepoServer, Sidecar, assert_has};

/// A repository with the small chart in `chart`, and this helmfile beside it.
fn helmfile_repo(helmfile: &str) -> Repo {
    let repo = Repo::new();
    repo.chart("chart").write("helmfile.yaml.gotmpl", helmfile);
    repo
}

/// A helmfile whose one release, `web`, has these further lines.
fn one_release(lines: &str) -> String {
    let lines: String = lines.lines().map(|line| format!("  {line}\n")).collect();
    format!("releases:\n- name: web\n  chart: ./chart\n{lines}")
}

fn with_age() -> (AgeKey, Sidecar) {
    let key = AgeKey::new();
    let sidecar = Sidecar::builder().envs(key.env()).start();
    (key, sidecar)
}

/// The real repo-server in front of a sidecar, both on `helm`, with no sops and no helm-secrets.
struct Argo {
    key: KmsKey<'static>,
    server: RepoServer,
    _sidecar: Sidecar,
}

impl Argo {
    fn start(helm: Helm) -> Self {
        let key = Moto::shared().create_key();
        let sidecar = Sidecar::builder()
            .helm(helm)
            .envs(key.env())
            .env("TIPHYS_DISCOVERY", "true")
            .start();
        let server = RepoServer::builder(crate::support::ArgoCd::V3)
            .sockets(sidecar.sockets())
            .with(|command| command.helm(helm));
        Self {
            key,
            server: server.start(),
            _sidecar: sidecar,
        }
    }
}

/// Asserts that a render failed, in words that include all of `parts`, and gives the message.
#[track_caller]
fn fails<T: std::fmt::Debug>(result: Result<T, String>, parts: &[&str]) -> String {
    let message = result.unwrap_err();
    assert_has(&message, parts);
    message
}
