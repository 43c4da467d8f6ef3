//! What a diff found. This is also its JSON.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::fleet::Kind;

#[derive(Serialize)]
pub struct Report {
    pub apps: Vec<AppReport>,
    /// What holds for all of them.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct AppReport {
    pub name: String,
    /// A set or a file is listed if it may hide Applications.
    pub kind: Kind,
    pub status: Status,
    /// Why it is skipped or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub notes: Vec<String>,
    pub objects: Vec<ObjectReport>,
    /// Its destination.
    #[serde(skip)]
    pub namespace: String,
    /// Whether the change may affect it, though it is skipped.
    #[serde(skip)]
    pub is_in_doubt: bool,
}

#[derive(Serialize)]
pub struct ObjectReport {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub status: Status,
    /// Unified, and masked.
    pub diff: String,
    /// The paths at which it differs.
    #[serde(skip)]
    pub fields: BTreeSet<String>,
}

/// In the order in which a reviewer needs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Failed,
    Removed,
    Added,
    Changed,
    Skipped,
    Same,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Report {
    pub fn exit_status(&self) -> u8 {
        let of_app = |app: &AppReport| match app.status {
            Status::Failed => 2,
            Status::Same => 0,
            Status::Skipped => u8::from(app.is_in_doubt || !app.objects.is_empty()),
            Status::Added | Status::Removed | Status::Changed => 1,
        };
        self.apps.iter().map(of_app).max().unwrap_or(0)
    }

    /// Such as `1 added, 3 changed, 140 same`.
    pub fn totals(&self) -> String {
        totals(self.apps.iter().map(|it| it.status))
    }
}

impl AppReport {
    /// What to call it in a list of apps.
    pub fn title(&self) -> String {
        match self.kind {
            Kind::ApplicationSet => format!("ApplicationSet {}", self.name),
            Kind::Application | Kind::File => self.name.clone(),
        }
    }
}

/// How many there are of each status that occurs.
pub fn totals(statuses: impl Iterator<Item = Status>) -> String {
    let mut statuses: Vec<_> = statuses.collect();
    statuses.sort();
    let counts = statuses.chunk_by(|a, b| a == b);
    let counts: Vec<_> = counts
        .map(|all| format!("{} {}", all.len(), all[0]))
        .collect();
    counts.join(", ")
}
