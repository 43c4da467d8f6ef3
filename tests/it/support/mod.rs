//! What the integration tests and the benchmark share: real programs, started on loopback.
//!
//! ```ignore
//! let key = AgeKey::new();
//! let repo = Repo::new();
//! repo.chart("web").encrypted("web/secrets.yaml", "password: hunter2\n", &key);
//! let sidecar = Sidecar::builder().envs(key.env()).start();
//! let app = App::new(&repo, "web").param("release-name", "web");
//!
//! // The work tree, straight over the plugin protocol.
//! let objects = sidecar.generate(&app).unwrap();
//! assert_eq!(objects.secret("web", "password"), "hunter2");
//!
//! // The last commit, through the real repo-server.
//! repo.commit();
//! assert_eq!(RepoServer::start(&sidecar.sockets()).generate(&app).unwrap(), objects);
//! ```
//!
//! Every call blocks, and panics with the program's log when the set-up itself fails. A server ends
//! when its value is dropped or the test process dies.
#![allow(dead_code, unused_imports, reason = "each user needs only a part")]
#![allow(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests")]

mod app;
pub mod chart_repository;
mod cluster;
mod command;
pub mod http_server;
mod moto;
mod namespace;
pub mod net;
mod objects;
pub mod oracle;
pub mod plugin;
pub mod project;
mod repo;
pub mod repo_server;
mod server;
mod sidecar;
mod sops;
pub mod stand_in;
pub mod tools;

pub use app::App;
pub use chart_repository::ChartRepository;
pub use cluster::Cluster;
pub use command::{Cmd, Outcome, scratch, tiphys};
pub use moto::{Call, KmsKey, Moto};
pub use namespace::{in_network_namespace, self_in_namespace};
pub use net::Port;
pub use objects::Objects;
pub use plugin::{Plugin, StockServer};
pub use repo::Repo;
pub use repo_server::{Redis, RepoServer, RepoServerBuilder};
pub use server::{Server, wait_for, wait_until};
pub use sidecar::{Sidecar, SidecarBuilder};
pub use sops::{AgeKey, Key};
pub use tools::{ArgoCd, Helm};

/// Fails unless `text` holds every fragment.
#[track_caller]
pub fn assert_has(text: &str, fragments: &[&str]) {
    for fragment in fragments {
        assert!(text.contains(fragment), "no {fragment:?} in:\n{text}");
    }
}
