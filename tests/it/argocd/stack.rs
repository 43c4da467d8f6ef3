//! A whole Argo CD, with the sidecar and the wrapper, over an API server without nodes.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const SETTINGS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
  labels: { app.kubernetes.io/part-of: argocd }
data: { helm.valuesFileSchemes: "secrets, https, http" }
---
apiVersion: v1
kind: Secret
metadata: { name: argocd-secret, namespace: argocd }
stringData: { server.secretkey: not-secret }
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: { name: default, namespace: argocd }
spec:
  sourceRepos: ["*"]
  destinations: [{ server: "*", namespace: "*" }]
  clusterResourceWhitelist: [{ group: "*", kind: "*" }]
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: { name: keyless, namespace: argocd }
spec:
  sourceRepos: ["*"]
  destinations: [{ server: "*", namespace: "*" }]
"#;

/// An AppProject that may not use [`Stack::key`].
pub const OTHER_PROJECT: &str = "keyless";

pub const IN_CLUSTER: &str = "https://kubernetes.default.svc";

pub struct Stack {
    _api: Server,
    _controller: Server,
    _repo_server: RepoServer,
    pub sidecar: Sidecar,
    pub cluster: Cluster,
    /// What the sidecar and the wrapper can both decrypt with.
    pub key: KmsKey<'static>,
    sockets: TempDir,
    /// argocd-server's, then those that nothing calls.
    ports: [Port; 4],
}

impl Stack {
    pub fn start() -> Self {
        let key = thread::spawn(|| Moto::shared().create_key());
        let cluster = Cluster::start();
        cluster.define(
            "argoproj.io",
            "v1alpha1",
            &["Application", "AppProject", "ApplicationSet"],
        );
        cluster.create_namespace("argocd");
        cluster.apply(SETTINGS);

        let (key, sockets) = (key.join().unwrap(), scratch());
        let sidecar = start_sidecar(&key, &sockets);
        let repo_server = RepoServer::builder(ArgoCd::V3)
            .sockets(&sockets)
            .wrapper(Helm::V3)
            .with(|command| command.envs(key.env()).arg("--plugin-tar-exclude=.git/*"))
            .start();

        let ports = [(); 4].map(|()| Port::reserve());
        let [api_port, api_metrics, controller_metrics, no_dex] = &ports;
        let kubeconfig = cluster.kubeconfig_in("argocd");
        let component = |name: &str, metrics: &Port| {
            Cmd::tool("argocd")
                .env("ARGOCD_BINARY_NAME", name)
                .env("ARGOCD_FAKE_IN_CLUSTER", "true")
                .env("KUBECONFIG", &kubeconfig)
                .args([
                    "--repo-server",
                    &repo_server.port.addr(),
                    "--repo-server-plaintext",
                ])
                .args([
                    "--redis",
                    &repo_server.redis.port.addr(),
                    "--metrics-port",
                    &metrics.to_string(),
                ])
                .arg("--repo-server-timeout-seconds=170")
        };
        let controller = component("argocd-application-controller", controller_metrics)
            .env("ARGOCD_SYNC_WAVE_DELAY", "0");
        let controller = Server::spawn("argocd-application-controller", controller);
        let api = component("argocd-server", api_metrics)
            .args([
                "--address=127.0.0.1",
                "--metrics-address=127.0.0.1",
                "--insecure",
                "--disable-auth",
            ])
            .args([
                "--port",
                &api_port.to_string(),
                "--dex-server",
                &no_dex.addr(),
            ]);
        let api = Server::spawn("argocd-server", api);
        api.wait_until(|| {
            matches!(
                net::get(&format!("{}/healthz", api_port.url())),
                Some((200, _))
            )
        });
        controller.wait_until(|| controller_metrics.is_open());
        Self {
            _api: api,
            _controller: controller,
            _repo_server: repo_server,
            sidecar,
            cluster,
            key,
            sockets,
            ports,
        }
    }

    /// Another sidecar in the place of one that has ended.
    pub fn restart_sidecar(&self) -> Sidecar {
        start_sidecar(&self.key, &self.sockets)
    }

    /// A shell script with this installation's `argocd` and `kubectl`, and sops. It has a time limit
    /// because `argocd app sync` would wait for ever for a server that has gone.
    pub fn shell(&self, script: &str) -> Cmd {
        let shell = Cmd::new("timeout")
            .args(["300", "bash", "-ec", script])
            .env(
                "ARGOCD_OPTS",
                format!("--server {} --plaintext", self.ports[0].addr()),
            )
            .env("KUBECONFIG", self.cluster.kubeconfig());
        ["argocd", "kubectl", "sops"]
            .iter()
            .fold(shell, |shell, name| shell.on_path(name, tools::tool(name)))
    }

    /// An Application of one source, or of a list, whose destination is a new namespace of its name.
    pub fn create(&self, name: &str, source: Value) -> Application<'_> {
        self.create_in("default", name, source)
    }

    pub fn create_in(&self, project: &str, name: &str, source: Value) -> Application<'_> {
        self.cluster.create_namespace(name);
        let field = if source.is_array() {
            "sources"
        } else {
            "source"
        };
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": { "name": name, "namespace": "argocd" },
            "spec": { "project": project, "destination": { "server": IN_CLUSTER, "namespace": name }, field: source },
        });
        self.cluster.apply(&application.to_string());
        self.application(name)
    }

    pub fn application(&self, name: &str) -> Application<'_> {
        let path = format!("/apis/argoproj.io/v1alpha1/namespaces/argocd/applications/{name}");
        Application {
            cluster: &self.cluster,
            path,
        }
    }
}

fn start_sidecar(key: &KmsKey, sockets: &TempDir) -> Sidecar {
    Sidecar::builder()
        .envs(key.env())
        .config(&format!(
            "projects: {{default: {{kmsKeys: ['{}']}}, {OTHER_PROJECT}: {{}}}}",
            key.arn
        ))
        .env("ARGOCD_PLUGINSOCKFILEPATH", sockets.path())
        .start()
}

/// The root of `repo`, for the plugin.
pub fn plugin_source(repo: &Repo, parameters: Value) -> Value {
    json!({ "repoURL": repo.url(), "path": ".", "plugin": { "name": "helmfile", "parameters": parameters } })
}

/// The root of `repo`, for native Helm.
pub fn helm_source(repo: &Repo, value_files: &[&str]) -> Value {
    json!({ "repoURL": repo.url(), "path": ".", "helm": { "releaseName": "web", "valueFiles": value_files } })
}

/// An Application in the API server.
pub struct Application<'a> {
    cluster: &'a Cluster,
    path: String,
}

impl Application<'_> {
    pub fn get(&self) -> Value {
        self.cluster.get(&self.path).unwrap()
    }

    pub fn patch(&self, patch: Value) {
        self.cluster.patch(&self.path, patch);
    }

    /// Waits until `condition` holds for the whole object, and returns its status.
    #[track_caller]
    pub fn wait(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let mut nudged = Instant::now();
        let probe = || {
            // The controller can overwrite a fresh edit in its own cache, and then misses it until
            // the next one.
            if nudged.elapsed() > Duration::from_secs(5) {
                self.patch(json!({ "metadata": { "annotations": { "nudge": fastrand::u64(..).to_string() } } }));
                nudged = Instant::now();
            }
            Some(self.get()).filter(&condition)
        };
        wait_for(what, probe)["status"].take()
    }

    /// Has the controller compare it with the latest commit. `kind` is `normal` or `hard`.
    #[track_caller]
    pub fn refresh(&self, kind: &str) -> Value {
        const REFRESH: &str = "argocd.argoproj.io/refresh";
        self.patch(json!({ "metadata": { "annotations": { REFRESH: kind } } }));
        self.wait("a refresh", |app| {
            app["metadata"]["annotations"][REFRESH].is_null() && app["status"]["sync"].is_object()
        })
    }

    /// Starts a sync of the latest commit, with pruning.
    #[track_caller]
    pub fn start_sync(&self) {
        self.refresh("normal");
        self.patch(json!({ "operation": { "sync": { "prune": true } } }));
    }

    /// Waits for the sync to end. The error is its message.
    #[track_caller]
    pub fn finish_sync(&self) -> Result<(), String> {
        let state = &self.wait("a sync", |app| app["operation"].is_null())["operationState"];
        if state["phase"] == "Succeeded" {
            Ok(())
        } else {
            Err(state["message"].to_string())
        }
    }

    #[track_caller]
    pub fn sync(&self) -> Result<(), String> {
        self.start_sync();
        self.finish_sync()
    }
}
