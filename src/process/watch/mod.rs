//! What programs do with files, other programs and the network, seen as they do it.
//!
//! The kernel holds each such call until the listener has noted it, so nothing is seen late. A
//! watch refuses nothing, and is no part of the sandbox.

mod event;
#[cfg(target_os = "linux")]
mod filter;
mod inputs;
#[cfg_attr(not(target_os = "linux"), path = "listener_absent.rs")]
pub(super) mod listener;
#[cfg(target_os = "linux")]
mod moves;
mod observers;
mod passing;
mod reads;
mod state;
mod trace;
mod walk;

pub use event::{Peer, Use};
pub use inputs::{Change, Inputs};
pub use observers::Observation;
pub use passing::Passed;
pub use reads::Reads;
pub use state::Watch;
pub use trace::{Run, Unfit};
pub use walk::{Places, leads_to};
