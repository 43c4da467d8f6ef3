//! Masks decrypted values in text.
//!
//! Rather than list every spelling of every secret, it undoes the text's escapes and encodings
//! and looks for the secrets themselves in each reading.

mod known;
mod reading;
mod url;

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::sops::Secret;
use crate::task::lock;
use crate::telemetry::{MASK, Mask};
use known::{Known, Prefix};
use reading::Reading;

/// How many escapes and encodings may lie over a secret, as in quoted JSON in base64.
const LAYERS: usize = 3;

/// Masks secrets in text. Clones share what they know.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Mutex<Known>>);

impl Redactor {
    /// Adds a credential that came from elsewhere.
    pub fn add(&self, secret: &str) {
        lock(&self.0).add("", secret.as_bytes());
    }

    /// Adds every string and number in `value`.
    pub fn add_within(&self, value: &Value) {
        match value {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_within(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_within(field)),
            Value::Bool(_) | Value::Null => {}
        }
    }

    pub(super) fn add_decrypted(&self, secrets: &[Secret]) {
        let mut known = lock(&self.0);
        secrets
            .iter()
            .for_each(|secret| known.add(&secret.key, &secret.text));
    }

    /// For errors and logs: also quoted, escaped, base64 and cut-off forms, and credentials in URLs.
    pub fn redact(&self, text: &str) -> String {
        replace_ranges(text, self.hidden(text), |_| MASK.to_owned())
    }

    /// For `--mask-secrets`: the byte ranges of one manifest scalar's value that hold a decrypted
    /// value, plain or encoded, or a URL's password.
    pub fn find(&self, scalar: &str) -> Vec<Range<usize>> {
        let mut ranges = self.search(scalar, true, Prefix::Long);
        ranges.extend(url::passwords(scalar));
        merge(scalar, ranges)
    }

    fn search(&self, text: &str, is_value: bool, prefix: Prefix) -> Vec<Range<usize>> {
        let mut known = lock(&self.0);
        if !known.prepare() {
            return Vec::new();
        }
        search(&known, text.as_bytes(), is_value, prefix, LAYERS)
    }
}

impl Mask for Redactor {
    fn hidden(&self, text: &str) -> Vec<Range<usize>> {
        let mut ranges = self.search(text, false, Prefix::Short);
        ranges.extend(url::credentials(text));
        ranges
    }
}

/// `text` with a stand-in for each of `ranges`. Those that overlap or touch count as one.
pub fn replace_ranges(
    text: &str,
    ranges: Vec<Range<usize>>,
    mut stand_in: impl FnMut(&str) -> String,
) -> String {
    let (mut masked, mut done) = (String::new(), 0);
    for range in merge(text, ranges) {
        masked.push_str(&text[done..range.start]);
        done = range.end;
        masked.push_str(&stand_in(&text[range]));
    }
    masked + &text[done..]
}

fn search(
    known: &Known,
    text: &[u8],
    is_value: bool,
    prefix: Prefix,
    layers: usize,
) -> Vec<Range<usize>> {
    let mut ranges = known.find(text, is_value, prefix);
    // Most words decode as base64, to a few bytes of noise that can hide nothing further.
    let noise = text.len() < 16 && str::from_utf8(text).is_err();
    if layers > 0 && !noise {
        Reading::each(text, |reading| {
            let found = search(
                known,
                &reading.text,
                reading.is_value || is_value,
                prefix,
                layers - 1,
            );
            ranges.extend(found.into_iter().map(|range| reading.source(range)));
        });
    }
    ranges
}

/// Sorted, apart from each other, and on character boundaries.
fn merge(text: &str, mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        let range = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
        match merged.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}
