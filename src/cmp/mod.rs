//! Argo CD's Config Management Plugin protocol: gRPC on a Unix socket.

mod admission;
mod askpass;
mod call;
mod connection;
mod deadline;
mod error;
mod service;
mod socket;
mod upload;

pub use askpass::ask_pass;
pub use service::Plugin;
pub use socket::{Socket, SocketError};

/// The protocol's messages, server and client.
#[allow(missing_docs, clippy::all, reason = "generated")]
pub mod proto {
    tonic::include_proto!("plugin");
}
