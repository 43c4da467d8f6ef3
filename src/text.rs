//! Text as users save it.

use std::borrow::Cow;

use regex::Regex;

/// A file's text. A byte-order mark chooses the encoding and is dropped; without one it is UTF-8.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Compiles a regular expression that is a literal in the source.
pub fn pattern(literal: &'static str) -> Regex {
    Regex::new(literal).expect("the pattern is a literal that the tests compile")
}
