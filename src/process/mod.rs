//! The only place that starts programs: their environment, sandbox and end.
//!
//! Every program runs under a supervisor, which is this binary started again without a runtime.
//! The supervisor confines the program, inherits whatever it orphans, and ends all of that when the
//! program exits or the line to us closes, which it also does when we are killed.

mod budget;
mod command;
mod confinement;
pub mod descriptors;
mod family;
mod foreground;
mod grants;
pub mod heap;
mod lookup;
mod orphans;
#[cfg_attr(not(target_os = "linux"), path = "sandbox_absent.rs")]
mod sandbox;
mod spawner;
mod supervisor;
#[cfg(target_os = "linux")]
mod syscalls;
mod watch;

pub use budget::Account;
pub use command::{Access, Command, Error, Output};
pub use confinement::Confinement;
pub use family::may_descend_from_us;
pub use foreground::Foreground;
pub use grants::{TRUST_VARIABLES, WORKSPACE_PREFIX};
pub use lookup::{find, find_all};
pub use orphans::adopt_orphans;
pub use spawner::{Spawner, wait_for_cancelled};
pub use supervisor::supervise;
pub use watch::{
    Change, Inputs, Observation, Passed, Peer, Places, Reads, Run, Unfit, Use, Watch, leads_to,
};

use std::ffi::OsString;

/// Becomes `program`, keeping the environment, streams and sandbox. Returns only on failure.
#[allow(clippy::disallowed_methods, reason = "the one spawner")]
pub fn exec(program: &std::path::Path, args: &[OsString]) -> std::io::Error {
    std::os::unix::process::CommandExt::exec(std::process::Command::new(program).args(args))
}
