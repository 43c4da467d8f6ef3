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
