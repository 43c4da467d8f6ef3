//! Text as users save it and as YAML reads it, and patterns to find in it.

use std::borrow::Cow;
use std::fmt::Write;

use regex::Regex;
use serde_json::Value;

/// A file's text. A byte-order mark chooses the encoding and is dropped; without one it is UTF-8.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// JSON that YAML reads as the same: it takes some characters beyond ASCII for line breaks, and refuses others.
pub fn json_as_yaml(value: &Value) -> String {
    let mut text = String::new();
    for c in value.to_string().chars() {
        if c < '\x7f' {
            text.push(c);
        } else {
            let _ = write!(text, "\\U{:08x}", u32::from(c));
        }
    }
    text
}

/// Compiles a regular expression that is a literal in the source.
pub fn pattern(literal: &'static str) -> Regex {
    Regex::new(literal).expect("the pattern is a literal that the tests compile")
}

/// As [`pattern`], for text that need not be UTF-8.
pub fn byte_pattern(literal: &'static str) -> regex::bytes::Regex {
    regex::bytes::Regex::new(literal).expect("the pattern is a literal that the tests compile")
}
