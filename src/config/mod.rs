//! What the operator decides: environment variables, the configuration file, and what both mean
//! for one request.

mod default_value;
mod env;
mod file;
mod limits;
mod live;
mod policy;
mod scope;
mod settings;

pub use default_value::DefaultValue;
pub use env::{Env, parse_bool};
pub use file::{Config, Project, Repository};
pub use limits::Limits;
pub use live::LiveConfig;
pub use policy::{KeyPolicy, Policy, glob_matches};
pub use scope::{CacheUse, Scope};
pub use settings::{SandboxMode, Settings};

use std::path::PathBuf;

/// A setting or a configuration file that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Every bad variable, one per line.
    #[error("{}", .0.join("\n"))]
    Variables(Vec<String>),
    /// The file is unreadable or wrong.
    #[error("configuration file {}: {cause}", path.display())]
    File {
        /// The value of `TIPHYS_CONFIG`.
        path: PathBuf,
        /// What is wrong, with the line if there is one.
        cause: String,
    },
}
