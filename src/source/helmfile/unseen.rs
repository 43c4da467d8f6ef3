//! What a template can learn without a call that the watch sees. Each is told by the words that it
//! needs, so a mention costs a run of helmfile and never a wrong answer.

use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use crate::text::byte_pattern;

/// So much of a commit's hash is taken for the hash.
const SHORTEST_REVISION: usize = 6;

/// The first group is harmless: variables that are compared in full.
static NAMES: LazyLock<Regex> = LazyLock::new(|| {
    byte_pattern(
        r"(?-u)(ARGOCD_APP_(?:SOURCE_PATH|SOURCE_REPO_URL|NAME|PROJECT_|PARAMETERS))|ARGOCD_APP_|REVISION|(?i:app_revision)",
    )
});

/// The branch, tag or commit that the Application names.
pub const TARGET_REVISION: &str = "ARGOCD_APP_SOURCE_TARGET_REVISION";

/// Whether this variable can change with each commit.
pub fn is_revision(name: &str) -> bool {
    name.starts_with("ARGOCD_APP_REVISION") || name == TARGET_REVISION
}

/// What a template with this text may read that no recording holds.
pub fn named_in(text: &[u8]) -> Option<&'static str> {
    let has = |word| memmem::find(text, word).is_some();
    if NAMES.captures_iter(text).any(|it| it.get(1).is_none()) {
        Some("may read the revision")
    } else if has("readDirEntries".as_bytes()) && has(".Info".as_bytes()) {
        Some("may read files' sizes or times")
    } else {
        None
    }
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
