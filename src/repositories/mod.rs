//! Charts from repositories and registries, and their store.
//!
//! [`Session::fetch`] works out a request's credentials, looks in the store, and otherwise asks a
//! repository or a registry. [`Session::dependencies`] builds on it.

mod archives;
mod dependencies;
mod docker;
mod error;
mod fetch;
mod found;
mod given;
mod index;
mod location;
mod logins;
mod parent;
mod permit;
mod registry;
mod repository;
mod session;
mod store;
mod user;
mod version;

pub use dependencies::Dependencies;
pub(crate) use docker::DockerConfig;
pub use error::Error;
pub use fetch::Wanted;
pub use found::Archive;
pub use given::Login;
pub use parent::dependency_urls;
pub use permit::ecr_registry;
pub use session::{Repositories, Session};
pub use user::registry_config;
