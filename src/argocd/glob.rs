//! The two kinds of pattern in which Argo CD names files. Neither has `**` or braces.

use anyhow::anyhow;
use globset::{GlobBuilder, GlobMatcher};

/// As Go's `path.Match`: `*` stops at a slash.
pub fn of_go(pattern: &str) -> anyhow::Result<GlobMatcher> {
    compile(pattern, true)
}

/// As git's pathspec: `*` crosses slashes.
pub fn of_git(pattern: &str) -> anyhow::Result<GlobMatcher> {
    compile(pattern, false)
}

fn compile(pattern: &str, stops_at_slash: bool) -> anyhow::Result<GlobMatcher> {
    let mut plain = pattern.replace('{', "[{]").replace('}', "[}]");
    while plain.contains("**") {
        plain = plain.replace("**", "*");
    }
    let glob = GlobBuilder::new(&plain)
        .literal_separator(stops_at_slash)
        .build();
    glob.map(|glob| glob.compile_matcher())
        .map_err(|error| anyhow!("the path {pattern:?} is no pattern: {}", error.kind()))
}
