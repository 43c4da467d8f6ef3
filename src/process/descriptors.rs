//! The limit on open files. containerd 2 starts a container with a soft limit of 1024.

use rustix::process::{Resource, getrlimit, setrlimit};

/// Ample for a full queue. Programs inherit it, and some close every descriptor below their limit.
const WANTED: u64 = 65_536;

/// Raises the soft limit, as far as the hard one allows. Every request that waits holds
/// descriptors, and when they run out all requests fail, and the probes too.
pub fn raise_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(WANTED, |hard| hard.min(WANTED));
    if limit.current.is_some_and(|soft| soft < wanted) {
        limit.current = Some(wanted);
        if let Err(cause) = setrlimit(Resource::Nofile, limit) {
            tracing::warn!(%cause, "cannot raise the limit on open files");
        }
    }
}
