//! etcd and kube-apiserver: a cluster that stores objects and runs none.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Cmd, Objects, Port, Server, net, scratch};

const ADMIN_TOKEN: &str = "admin-token";

/// An API server with RBAC and service account tokens.
pub struct Cluster {
    api: Server,
    _etcd: Server,
    /// The API server's, then etcd's two.
    ports: [Port; 3],
    dir: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let ports = [(); 3].map(|()| Port::reserve());
        let [port, client, peer] = &ports;
        let etcd = Cmd::tool("etcd")
            .args(["--data-dir=data", "--unsafe-no-fsync"])
            .args([
                "--listen-client-urls",
                &client.url(),
                "--advertise-client-urls",
                &client.url(),
            ])
            .args([
                "--listen-peer-urls",
                &peer.url(),
                "--initial-advertise-peer-urls",
                &peer.url(),
            ])
            .arg(format!("--initial-cluster=default={}", peer.url()));
        let etcd = Server::listening("etcd", etcd, client);

        let dir = scratch();
        let signing_key = rcgen::KeyPair::generate().unwrap();
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        for (name, text) in [
            ("accounts.key", signing_key.serialize_pem()),
            ("accounts.pub", signing_key.public_key_pem()),
            ("tls.crt", serving.cert.pem()),
            ("tls.key", serving.signing_key.serialize_pem()),
            (
                "tokens.csv",
                format!("{ADMIN_TOKEN},admin,admin,system:masters\n"),
            ),
        ] {
            fs::write(dir.path().join(name), text).unwrap();
        }
        let api = Cmd::tool("kube-apiserver")
            .args([
                "--etcd-servers",
                &client.url(),
                "--secure-port",
                &port.to_string(),
            ])
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--tls-cert-file=tls.crt",
                "--tls-private-key-file=tls.key",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--service-account-key-file=accounts.pub",
                "--service-account-signing-key-file=accounts.key",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-cluster-ip-range=10.96.0.0/16",
            ])
            .dir(&dir);
        let api = Server::listening("kube-apiserver", api, port);
        let cluster = Self {
            api,
            _etcd: etcd,
            ports,
            dir,
        };
        cluster.kubeconfig_for("admin", ADMIN_TOKEN, "default");
        cluster.api.wait_until(|| {
            ["/readyz", "/api/v1/namespaces/default"]
                .iter()
                .all(|path| cluster.get(path).is_some())
        });
        cluster
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.ports[0].addr())
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.path().join("admin.kubeconfig")
    }

    /// The administrator's kubeconfig, with another default namespace.
    pub fn kubeconfig_in(&self, namespace: &str) -> PathBuf {
        self.kubeconfig_for(&format!("admin-{namespace}"), ADMIN_TOKEN, namespace)
    }

    /// The kubeconfig of an existing service account.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        let token = self
            .kubectl(["create", "token", account, "--namespace", namespace])
            .ok();
        self.kubeconfig_for(&format!("{namespace}.{account}"), token.trim(), namespace)
    }

    /// kubectl as the administrator.
    pub fn kubectl<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Cmd {
        Cmd::tool("kubectl")
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.dir.path().join("cache"))
            .args(args)
    }

    /// Applies a YAML stream, server-side.
    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        self.kubectl([
            "apply",
            "--server-side",
            "--force-conflicts",
            "--filename=-",
        ])
        .stdin(manifests)
        .ok();
    }

    pub fn create_namespace(&self, name: &str) {
        let request = net::http().post(format!("{}/api/v1/namespaces", self.url()));
        let request = request
            .bearer_auth(ADMIN_TOKEN)
            .json(&json!({ "metadata": { "name": name } }));
        let (status, answer) = net::send(request).unwrap();
        assert_eq!(status, 201, "{answer}");
    }

    /// Defines namespaced kinds that take any content, and waits until they are served.
    pub fn define(&self, group: &str, version: &str, kinds: &[&str]) {
        let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
        for kind in kinds {
            let plural = format!("{}s", kind.to_lowercase());
            let definition = json!({
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": { "name": format!("{plural}.{group}") },
                "spec": {
                    "group": group,
                    "scope": "Namespaced",
                    "names": { "kind": kind, "plural": plural },
                    "versions": [{ "name": version, "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } }],
                },
            });
            self.apply(&definition.to_string());
            let served = || {
                self.get(&format!("/apis/{group}/{version}/{plural}"))
                    .is_some()
            };
            self.api.wait_until(served);
        }
    }

    /// The object at an API path such as `/api/v1/namespaces/a/secrets/b`, if it is there.
    pub fn get(&self, path: &str) -> Option<Value> {
        let request = net::http().get(format!("{}{path}", self.url()));
        let (status, body) = net::send(request.bearer_auth(ADMIN_TOKEN))?;
        (status == 200).then(|| serde_json::from_str(&body).unwrap_or_default())
    }

    /// Merges `patch` into the object at an API path.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) {
        let request = net::http()
            .patch(format!("{}{path}", self.url()))
            .bearer_auth(ADMIN_TOKEN);
        let request = request.header("Content-Type", "application/merge-patch+json");
        let (status, answer) = net::send(request.body(patch.to_string())).unwrap();
        assert_eq!(status, 200, "{answer}");
    }

    /// An entry of a Secret, decoded, if the Secret is there.
    pub fn secret(&self, namespace: &str, name: &str, key: &str) -> Option<String> {
        let secret = self.get(&format!("/api/v1/namespaces/{namespace}/secrets/{name}"))?;
        Some(Objects(vec![secret]).secret(name, key))
    }

    fn kubeconfig_for(&self, user: &str, token: &str, namespace: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{ "name": "test", "cluster": {
                "server": self.url(),
                "certificate-authority": self.dir.path().join("tls.crt"),
            } }],
            "users": [{ "name": user, "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": user, "namespace": namespace } }],
        });
        let path = self.dir.path().join(format!("{user}.kubeconfig"));
        fs::write(&path, config.to_string()).unwrap();
        path
    }
}
