//! Where a chart is sought, and what was found there.

use std::time::SystemTime;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use url::Url;

use super::given::Given;
use super::permit::Permit;
use crate::digest::Digest;

/// A packaged chart.
#[derive(Clone, Debug)]
pub struct Archive {
    /// The name in its `Chart.yaml`; safe as a file name.
    pub name: String,
    /// The version in its `Chart.yaml`; safe in a file name.
    pub version: String,
    /// The `.tgz`.
    pub bytes: Bytes,
}

/// A URL, and how this request reaches it.
pub(super) struct Remote {
    pub url: Url,
    pub given: Given,
    pub permit: Permit,
}

/// An archive, and what the store needs to know about it.
#[derive(Clone)]
pub(super) struct Found {
    pub archive: Archive,
    pub pointer: Pointer,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Pointer {
    /// When the repository last gave this answer.
    pub seen: SystemTime,
    pub pinned: bool,
    /// Whether the index gives another digest for it.
    pub stale_digest: bool,
    /// Where the archive came from, without credentials.
    pub url: String,
    /// Stands for the whole URL and the archive's digest.
    pub content: Digest,
}

impl Found {
    pub(super) fn seen_at(mut self, seen: SystemTime) -> Self {
        self.pointer.seen = seen;
        self
    }
}
