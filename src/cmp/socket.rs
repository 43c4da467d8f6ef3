//! A plugin's socket: claiming its name, accepting the right peers, and giving it up.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::proto::config_management_plugin_service_server::ConfigManagementPluginServiceServer;
use super::service::{Plugin, Service};
use crate::config::Settings;
use crate::process;
use crate::telemetry::metrics;

/// What a waiting request can have buffered here; the rest waits in the repo-server.
const STREAM_WINDOW: u32 = 128 << 10;
/// Never the limit, or waiting requests would stall running ones on the same connection.
const CONNECTION_WINDOW: u32 = 1 << 30;
/// Room for any sensible `ARGOCD_CMP_CHUNK_SIZE`.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// A socket that cannot be served.
#[derive(Debug, thiserror::Error)]
pub enum SocketError {
    /// A live process has the name.
    #[error(
        "another plugin is serving {0}; remove the other sidecar of that name, or set TIPHYS_PLUGIN_NAME"
    )]
    Taken(PathBuf),
    /// The system refused.
    #[error(
        "cannot listen on {0}: {1}; mount the repo-server's plugins volume there, or set \
         ARGOCD_PLUGINSOCKFILEPATH"
    )]
    Listen(PathBuf, io::Error),
    /// The server stopped.
    #[error("cannot serve {0}: {1}")]
    Serve(PathBuf, String),
}

/// A listening socket, whose file is removed when this is dropped.
pub struct Socket {
    path: PathBuf,
    listener: UnixListener,
    discovery: bool,
}

impl Socket {
    /// Listens on the plugin's `NAME.sock`, or with `discovery` on `NAME-auto.sock`.
    pub fn bind(settings: &Settings, discovery: bool) -> Result<Self, SocketError> {
        let (dir, path) = (&settings.socket_dir, Self::clear(settings, discovery)?);
        match std::fs::create_dir_all(dir).and_then(|()| UnixListener::bind(&path)) {
            Ok(listener) => Ok(Self {
                path,
                listener,
                discovery,
            }),
            Err(cause) => Err(SocketError::Listen(path, cause)),
        }
    }

    /// Removes the socket of that name that a dead process left, and returns its path.
    pub fn clear(settings: &Settings, discovery: bool) -> Result<PathBuf, SocketError> {
        let (name, suffix) = (&settings.plugin_name, if discovery { "-auto" } else { "" });
        let path = settings.socket_dir.join(format!("{name}{suffix}.sock"));
        match std::os::unix::net::UnixStream::connect(&path) {
            Ok(_) => Err(SocketError::Taken(path)),
            Err(error) => {
                if error.kind() == io::ErrorKind::ConnectionRefused {
                    // If it stays, binding fails and says so.
                    let _ = std::fs::remove_file(&path);
                }
                Ok(path)
            }
        }
    }

    /// Where it listens.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Serves until `close`, and then until the calls in hand have been answered.
    pub async fn serve(
        self,
        plugin: Arc<Plugin>,
        close: CancellationToken,
    ) -> Result<(), SocketError> {
        let path = self.path.clone();
        let service = ConfigManagementPluginServiceServer::new(Service {
            plugin,
            discovery: self.discovery,
        });
        // The stream owns the socket, so that new callers fail at once when it ends.
        let connections = futures::stream::unfold(self, |socket| async {
            let connection = close.run_until_cancelled(socket.accept()).await?;
            Some((io::Result::Ok(Connection::new(connection)), socket))
        });
        tonic::transport::Server::builder()
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .serve_with_incoming_shutdown(
                service.max_decoding_message_size(MAX_MESSAGE_BYTES),
                connections,
                std::future::pending(),
            )
            .await
            .map_err(|error| SocketError::Serve(path, error.to_string()))
    }

    async fn accept(&self) -> UnixStream {
        loop {
            match self.listener.accept().await {
                Ok((connection, _)) if is_welcome(&connection) => return connection,
                Ok(_) => {
                    metrics::refusal("peer");
                    tracing::warn!("refused a call from a program that a render started");
                }
                // Such as running out of descriptors, which passes as requests end.
                Err(cause) => {
                    tracing::warn!(%cause, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

/// The caller names the project, so it must not be a helmfile's hook. The repo-server is in another
/// container, where its process number reads as 0.
fn is_welcome(connection: &UnixStream) -> bool {
    let pid = connection.peer_cred().ok().and_then(|peer| peer.pid());
    pid.is_some_and(|pid| !process::may_descend_from_us(pid))
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
