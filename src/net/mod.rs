//! The guarded HTTP client, and the rule for trying again.

mod address;
mod client;
mod error;
mod retry;
mod tls;
pub(crate) mod urls;

pub(crate) use address::{check_host, unlisted_port};
pub(crate) use client::{Client, HttpRequest, Password, Route, authorization, basic};
pub use error::Error;
pub(crate) use error::{causes, root_cause};
pub(crate) use retry::{Backoff, Pace, retry, retry_download};
pub use tls::install_tls;
