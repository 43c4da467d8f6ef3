//! How many bytes of value files one request may keep in memory.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::sync::Notify;

use crate::task::lock;

/// What one request holds.
#[derive(Default)]
pub(super) struct Allowance {
    state: Mutex<Holdings>,
    freed: Notify,
}

#[derive(Default)]
struct Holdings {
    bytes: u64,
    renders: usize,
}

/// A release on its way through helm. Until this is dropped, further files may wait for its room.
#[must_use]
pub struct Rendering(Arc<Allowance>);

struct Held(Bytes, Arc<Allowance>);

impl Allowance {
    /// Counts `bytes` for as long as they are kept. `None` if they pass `limit`, and no render is
    /// left that could make room.
    pub(super) async fn hold(self: &Arc<Self>, bytes: Bytes, limit: u64) -> Option<Bytes> {
        loop {
            let freed = self.freed.notified();
            {
                let mut state = lock(&self.state);
                if state.bytes + bytes.len() as u64 <= limit {
                    state.bytes += bytes.len() as u64;
                    break;
                }
                if state.renders == 0 {
                    return None;
                }
            }
            freed.await;
        }
        Some(Bytes::from_owner(Held(bytes, self.clone())))
    }

    pub(super) fn rendering(self: &Arc<Self>) -> Rendering {
        lock(&self.state).renders += 1;
        Rendering(self.clone())
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        lock(&self.1.state).bytes -= self.0.len() as u64;
    }
}

impl Drop for Rendering {
    fn drop(&mut self) {
        lock(&self.0.state).renders -= 1;
        self.0.freed.notify_waiters();
    }
}
