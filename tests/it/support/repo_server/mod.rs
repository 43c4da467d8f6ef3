//! The real argocd-repo-server, and a client of it.

pub mod wire;

use std::path::Path;

use super::plugin::wire::Variable;
use super::{App, ArgoCd, Cmd, Helm, Objects, Port, Server, net, tools};

/// A redis that keeps nothing on disk.
pub struct Redis {
    pub server: Server,
    pub port: Port,
}

impl Redis {
    pub fn start() -> Self {
        let port = Port::reserve();
        let command = Cmd::tool("redis-server").args([
            "--bind",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--save",
            "",
        ]);
        Self {
            server: Server::listening("redis", command, &port),
            port,
        }
    }
}

/// A repo-server with a redis of its own. It renders commits, not the work tree.
pub struct RepoServer {
    pub server: Server,
    pub port: Port,
    pub redis: Redis,
    _metrics: Port,
}

/// A repo-server's settings.
pub struct RepoServerBuilder(Cmd);

impl RepoServerBuilder {
    /// Where the plugins' sockets are.
    pub fn sockets(self, dir: impl AsRef<Path>) -> Self {
        self.with(|command| command.env("ARGOCD_PLUGINSOCKFILEPATH", dir.as_ref()))
    }

    /// Puts the product on its `PATH` as `helm`, ahead of this real one.
    pub fn wrapper(self, helm: Helm) -> Self {
        self.with(|command| command.helm(helm).on_path("helm", tools::binary()))
    }

    /// Any other change to its command: flags, keys, the helm.
    pub fn with(self, adjust: impl FnOnce(Cmd) -> Cmd) -> Self {
        Self(adjust(self.0))
    }

    pub fn start(self) -> RepoServer {
        let (redis, port, metrics) = (Redis::start(), Port::reserve(), Port::reserve());
        let command = self
            .0
            .args(["--address", "127.0.0.1", "--port", &port.to_string()])
            .args([
                "--metrics-address",
                "127.0.0.1",
                "--metrics-port",
                &metrics.to_string(),
            ])
            .args(["--disable-tls", "--redis", &redis.port.addr()]);
        let server = Server::listening("argocd-repo-server", command, &port);
        RepoServer {
            server,
            port,
            redis,
            _metrics: metrics,
        }
    }
}

impl RepoServer {
    /// Of the current Argo CD, with the plugins of this directory.
    pub fn start(sockets: impl AsRef<Path>) -> Self {
        Self::builder(ArgoCd::V3).sockets(sockets).start()
    }

    pub fn builder(version: ArgoCd) -> RepoServerBuilder {
        let command = Cmd::new(version.path());
        let home = command.home().to_owned();
        let command = command
            .env("ARGOCD_BINARY_NAME", "argocd-repo-server")
            .env("ARGOCD_GPG_ENABLED", "false")
            .env("ARGOCD_ASK_PASS_SOCK", home.join("tmp/askpass.sock"));
        RepoServerBuilder(command).sockets(home)
    }

    /// The objects, or the error's text.
    pub fn generate(&self, app: &App) -> Result<Objects, String> {
        self.generate_request(request(app))
    }

    /// [`RepoServer::generate`] for an edited [`request`].
    pub fn generate_request(&self, request: wire::ManifestRequest) -> Result<Objects, String> {
        let answer: wire::ManifestResponse = self.call("GenerateManifest", request)?;
        let objects = answer
            .manifests
            .iter()
            .map(|json| serde_json::from_str(json).unwrap());
        Ok(Objects(objects.collect()))
    }

    /// What the UI's Parameters tab is made of.
    pub fn details(&self, app: &App) -> Result<wire::Details, String> {
        let request = request(app);
        let request = wire::DetailsRequest {
            repo: request.repo,
            source: request.source,
            app_name: request.app_name,
            no_cache: request.no_cache,
            no_revision_cache: request.no_revision_cache,
            helm_options: request.helm_options,
        };
        self.call("GetAppDetails", request)
    }

    fn call<A: prost::Message + Default + 'static>(
        &self,
        method: &str,
        request: impl prost::Message + 'static,
    ) -> Result<A, String> {
        let method = format!("/repository.RepoServerService/{method}");
        let request = tonic::Request::new(futures::stream::iter([request]));
        net::block_on(net::grpc(self.port.url(), &method, request))
            .map_err(|status| status.message().to_owned())
    }
}

/// The request that the controller makes for `app`, with `secrets://` value files allowed.
pub fn request(app: &App) -> wire::ManifestRequest {
    let repository = |url| {
        Some(wire::Repository {
            url,
            ..Default::default()
        })
    };
    let revision = app.revision.clone().unwrap_or_else(|| "HEAD".into());
    let (url, path, chart) = match app.chart.clone() {
        Some((url, chart)) => (url, String::new(), chart),
        None => (app.url(), app.path.clone(), String::new()),
    };
    let plugin = app.plugin.clone().map(|name| wire::PluginSource {
        name,
        env: app
            .env
            .iter()
            .cloned()
            .map(|(name, value)| Variable { name, value })
            .collect(),
        parameters: serde_json::from_value(app.parameters.clone().into()).unwrap(),
    });
    let helm = app
        .helm_value_files
        .clone()
        .map(|value_files| wire::HelmSource {
            value_files,
            values: app.helm_values.clone(),
            ..Default::default()
        });
    let refs = app.refs.iter().map(|(name, root)| {
        let repo = repository(format!("file://{}", root.display()));
        (
            name.clone(),
            wire::RefTarget {
                repo,
                target_revision: "HEAD".into(),
            },
        )
    });
    let [_, username, password] = app.remote.clone().unwrap_or_default();
    wire::ManifestRequest {
        repo: Some(wire::Repository {
            url: url.clone(),
            username,
            password,
            ..Default::default()
        }),
        source: Some(wire::Source {
            repo_url: url,
            path,
            target_revision: revision.clone(),
            helm,
            plugin,
            chart,
            ..Default::default()
        }),
        revision,
        no_cache: app.no_cache,
        no_revision_cache: app.no_cache,
        app_name: app.name.clone(),
        namespace: app.namespace.clone(),
        project: app.project.clone(),
        project_source_repos: vec!["*".into()],
        kube_version: app.kube_version.clone(),
        api_versions: app.api_versions.clone(),
        helm_options: Some(wire::Strings {
            items: ["https", "http", "secrets"].map(String::from).into(),
        }),
        has_multiple_sources: !app.refs.is_empty(),
        ref_sources: refs.collect(),
        ..Default::default()
    }
}
