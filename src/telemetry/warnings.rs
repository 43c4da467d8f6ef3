//! What renders, but is probably not what its author meant.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::task::lock;

/// Further ones add nothing for a reader, and a repository could make any number.
const MAX_WARNINGS: usize = 100;

/// One doubt about an app.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// A fixed word, for the metric.
    pub kind: &'static str,
    /// Names the file and the fix.
    pub message: String,
}

/// One request's warnings. They may hold secrets until the pipeline has masked them.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<BTreeSet<Warning>>>);

impl Warnings {
    /// The same warning counts once.
    pub fn add(&self, kind: &'static str, message: impl Into<String>) {
        let (mut warnings, message) = (lock(&self.0), message.into());
        if warnings.len() < MAX_WARNINGS {
            warnings.insert(Warning { kind, message });
        }
    }

    /// Those so far, in an order that does not depend on timing.
    pub fn all(&self) -> Vec<Warning> {
        lock(&self.0).iter().cloned().collect()
    }
}

impl std::fmt::Debug for Warnings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Warnings").finish_non_exhaustive()
    }
}
