//! What a template can learn without a call that the watch sees. Each is told by the words that it
//! needs, so a mention costs a run of helmfile and never a wrong answer.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::{Match, Regex};

use super::mentions;
use crate::text::byte_pattern;

/// So much of a commit's hash is taken for the hash.
const SHORTEST_REVISION: usize = 6;

/// The first group is harmless: variables that are compared in full.
static NAMES: LazyLock<Regex> = LazyLock::new(|| {
    byte_pattern(
        r"(?-u)(ARGOCD_APP_(?:SOURCE_PATH|SOURCE_REPO_URL|NAME|PROJECT_|PARAMETERS))|ARGOCD_APP_|REVISION|(?i:app_revision)",
    )
});

/// The functions and the vals provider that read variables. The group is a name that is spelled out.
static READS: LazyLock<Regex> = LazyLock::new(|| {
    byte_pattern(
        r#"(?-u)(?:^|[^\w.$]|\\[nrt])(?:env|requiredEnv)\b(?:\s+"(\w+)")?|expandenv|envsubst"#,
    )
});

/// The branch, tag or commit that the Application names.
pub const TARGET_REVISION: &str = "ARGOCD_APP_SOURCE_TARGET_REVISION";

/// Whether this variable can change with each commit.
pub fn is_revision(name: &str) -> bool {
    name.starts_with("ARGOCD_APP_REVISION") || name == TARGET_REVISION
}

/// What the texts that a run was given may let its templates read. Any of them may be rendered, or
/// supply a name to one that is. Each field says where it was first seen.
#[derive(Clone, Default)]
pub struct Signs {
    /// A name of the revision's variables. Alone it is only text, as in Argo CD's own chart.
    name: Option<String>,
    /// A read of a variable that may be one of them.
    read: Option<String>,
    file_details: Option<String>,
}

impl Signs {
    pub fn add(&mut self, text: &[u8], place: impl Fn() -> String) {
        let has = |word: &str| memmem::find(text, word.as_bytes()).is_some();
        self.merge(&Self {
            name: names_revision(text).then(&place),
            read: reads_any_variable(text).then(&place),
            file_details: (has("readDirEntries") && has(".Info")).then(&place),
        });
    }

    /// A text that has both the name and the read is the likeliest cause, and so goes first.
    pub fn merge(&mut self, other: &Self) {
        let in_one = |it: &Self| it.name.is_some() && it.name == it.read;
        if in_one(other) && !in_one(self) {
            (self.name, self.read) = (None, None);
        }
        for (own, other) in [
            (&mut self.name, &other.name),
            (&mut self.read, &other.read),
            (&mut self.file_details, &other.file_details),
        ] {
            *own = own.take().or_else(|| other.clone());
        }
    }

    /// Why no recording holds all that the run may have read, reading on from "it".
    pub fn objection(&self) -> Option<String> {
        let (what, place) = match (&self.name, &self.read) {
            (Some(name), Some(read)) if name == read => ("the revision", name.clone()),
            (Some(name), Some(read)) => ("the revision", format!("{read} and {name}")),
            _ => ("files' sizes or times", self.file_details.clone()?),
        };
        Some(format!("may read {what}, going by {place}"))
    }
}

fn names_revision(text: &[u8]) -> bool {
    NAMES.captures_iter(text).any(|it| it.get(1).is_none())
}

/// Whether it reads a variable other than by a literal and harmless name.
fn reads_any_variable(text: &[u8]) -> bool {
    let may_be_revision = |name: Match| names_revision(name.as_bytes());
    let has_one = |action: Range<usize>| {
        let mut reads = READS.captures_iter(&text[action]);
        reads.any(|read| read.get(1).is_none_or(may_be_revision))
    };
    memmem::find(text, b"ref+env").is_some() || mentions::actions(text).any(has_one)
}

/// Whether `text` shows the revision, however it got there.
pub fn shows(revision: &str, text: &[u8]) -> bool {
    let start = revision.as_bytes().get(..SHORTEST_REVISION);
    start.is_some_and(|start| memmem::find(text, start).is_some())
}

/// Whether helmfile would look into a value file with these bytes, instead of passing it on.
pub fn has_refs(text: &[u8]) -> bool {
    memmem::find(text, b"ref+").is_some()
}
