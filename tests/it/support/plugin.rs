//! A direct client of the plugin protocol, and the stock server of that protocol.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};
use tonic::Status;

use super::{App, Cmd, Objects, Server, net, tools};
use wire::upload::Part;

/// The protocol's messages.
pub mod wire {
    tonic::include_proto!("plugin");
}

/// Talks to a plugin's socket as the repo-server would, but sends the work tree as it is.
#[derive(Clone, Debug)]
pub struct Plugin {
    pub socket: PathBuf,
    /// The gRPC deadline.
    pub timeout: Option<Duration>,
}

impl Plugin {
    pub fn at(socket: impl Into<PathBuf>) -> Self {
        Self {
            socket: socket.into(),
            timeout: None,
        }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// The objects, or the error's text.
    pub fn generate(&self, app: &App) -> Result<Objects, String> {
        self.generate_text(app).map(|text| Objects::parse(&text))
    }

    /// The manifests as they were sent, joined into one YAML stream.
    pub fn generate_text(&self, app: &App) -> Result<String, String> {
        let answer: wire::Manifests = self.send("GenerateManifest", app)?;
        Ok(answer.manifests.join("\n---\n"))
    }

    pub fn matches(&self, app: &App) -> Result<wire::Match, String> {
        self.send("MatchRepository", app)
    }

    pub fn parameters(&self, app: &App) -> Result<Vec<wire::Announcement>, String> {
        let answer: wire::Announcements = self.send("GetParametersAnnouncement", app)?;
        Ok(answer.parameters)
    }

    pub fn capabilities(&self) -> wire::Capabilities {
        net::block_on(self.call("CheckPluginConfiguration", futures::stream::iter([()]))).unwrap()
    }

    /// Sends any messages to any method: broken uploads, stalled ones, calls to cancel.
    pub async fn call<Q: prost::Message + 'static, A: prost::Message + Default + 'static>(
        &self,
        method: &str,
        messages: impl futures::Stream<Item = Q> + Send + 'static,
    ) -> Result<A, Status> {
        let mut request = tonic::Request::new(messages);
        if let Some(timeout) = self.timeout {
            request.set_timeout(timeout);
        }
        let method = format!("/plugin.ConfigManagementPluginService/{method}");
        net::grpc(
            format!("unix://{}", self.socket.display()),
            &method,
            request,
        )
        .await
    }

    fn send<A: prost::Message + Default + 'static>(
        &self,
        method: &str,
        app: &App,
    ) -> Result<A, String> {
        let messages = futures::stream::iter(upload(app, &archive(&app.root)));
        net::block_on(self.call(method, messages)).map_err(|status| status.message().to_owned())
    }
}

/// The gzipped tar of a directory, with its symlinks and modes.
pub fn archive(root: &Path) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    tar.follow_symlinks(false);
    tar.sparse(false);
    tar.append_dir_all(".", root).unwrap();
    tar.into_inner().unwrap().finish().unwrap()
}

/// The header and the chunks that carry `archive` for `app`.
pub fn upload(app: &App, archive: &[u8]) -> Vec<wire::Upload> {
    let variable = |(name, value)| wire::Variable { name, value };
    let header = Part::Header(wire::Header {
        app_name: app.path.rsplit('/').next().unwrap().into(),
        app_rel_path: app.path.clone(),
        checksum: hex::encode(Sha256::digest(archive)),
        size: archive.len().try_into().unwrap(),
        env: app.variables().into_iter().map(variable).collect(),
    });
    let chunks = archive.chunks(1024).map(|data| {
        Part::Chunk(wire::Chunk {
            data: data.to_vec().into(),
        })
    });
    let parts = [header].into_iter().chain(chunks);
    parts
        .map(|part| wire::Upload { part: Some(part) })
        .collect()
}

/// The stock argocd-cmp-server, with `tiphys` on its `PATH`.
pub struct StockServer {
    pub server: Server,
    socket: PathBuf,
}

impl StockServer {
    /// Serves the text of a `plugin.yaml`. `adjust` may add to the server's environment.
    pub fn start(plugin_yaml: &str, adjust: impl FnOnce(Cmd) -> Cmd) -> Self {
        let command = Cmd::tool("argocd");
        let home = command.home().to_owned();
        let plugin = &Objects::parse(plugin_yaml)[0];
        let socket = home.join(format!(
            "{}.sock",
            plugin["metadata"]["name"].as_str().unwrap()
        ));
        fs::write(home.join("plugin.yaml"), plugin_yaml).unwrap();
        let command = command
            .arg("--config-dir-path")
            .arg(&home)
            .env("ARGOCD_BINARY_NAME", "argocd-cmp-server")
            .env("ARGOCD_PLUGINSOCKFILEPATH", &home)
            .on_path("tiphys", tools::binary());
        let server = Server::spawn("argocd-cmp-server", adjust(command));
        server.wait_until(|| UnixStream::connect(&socket).is_ok());
        Self { server, socket }
    }

    /// The directory to give a repo-server.
    pub fn sockets(&self) -> PathBuf {
        self.server.home().into()
    }

    pub fn plugin(&self) -> Plugin {
        Plugin::at(&self.socket)
    }
}
