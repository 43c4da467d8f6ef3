//! What the operator decides: environment variables, the configuration file, and what both mean
//! for one request.

mod default_value;
mod env;
mod error;
mod file;
mod limits;
mod live;
mod policy;
mod scope;
mod settings;

pub use default_value::DefaultValue;
pub use env::{Env, parse_bool};
pub use error::Error;
pub use file::{Config, Project, Repository};
pub use limits::Limits;
pub use live::LiveConfig;
pub use policy::{KeyPolicy, Policy, glob_matches};
pub use scope::{CacheUse, Scope};
pub use settings::{SandboxMode, Settings};

/// Chooses the cryptography behind every TLS client. Call it before making one.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds in a fraction of aws-lc's time"
)]
pub fn install_tls() {
    // Fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
