//! The secrets, and where in plain text they count as shown.
//!
//! The shorter a secret, the more its surroundings must say that it is the secret and not a word
//! or a line number: otherwise a secret `true` or `1` would make every message unreadable.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use zeroize::Zeroizing;

/// From this length on a secret is masked even inside a word.
const DISTINCT: usize = 8;

/// How many bytes of a secret's start are masked whatever follows them.
#[derive(Clone, Copy)]
pub enum Prefix {
    /// For errors and logs, which people without the key read. Go cuts values to this length.
    Short = 7,
    /// For manifests, where shorter matches are mostly names that a secret happens to start with.
    Long = 20,
}

#[derive(Default)]
pub struct Known {
    /// Sorted by `prepare`, and then walked like a trie.
    secrets: Vec<Zeroizing<Vec<u8>>>,
    sorted: usize,
    /// By [`start_index`], whether some secret starts so. It spares most walks.
    starts: Vec<bool>,
    /// The keys that hold a trivial value.
    trivial_keys: BTreeSet<String>,
}

impl Known {
    /// Adds a value, and the parts of it that a template or an error may show alone.
    pub fn add(&mut self, key: &str, value: &[u8]) {
        let trimmed = value.trim_ascii();
        if is_trivial(trimmed) && !key.is_empty() {
            self.trivial_keys.insert(key.to_owned());
        }
        self.push(value, 1);
        self.add_parts(trimmed, 1);
        if let Ok(decoded) = BASE64_STANDARD.decode(trimmed).map(Zeroizing::new)
            && str::from_utf8(&decoded).is_ok()
        {
            self.add_parts(decoded.trim_ascii(), 4);
        }
    }

    fn add_parts(&mut self, value: &[u8], least: usize) {
        self.push(value, least);
        let structured = value.contains(&b'\n') || value.starts_with(b"{");
        for line in value.split(|byte| b"\r\n".contains(byte)) {
            let line = line.trim_ascii();
            if line.iter().any(u8::is_ascii_alphanumeric) {
                self.push(line, 4);
            }
            // A value may be a whole YAML, JSON or dotenv file, or a URL with a password.
            for field in line
                .split(|byte| *byte == b',')
                .chain([line])
                .filter(|_| structured)
            {
                if let Some(at) = field.iter().position(|byte| b":=".contains(byte)) {
                    self.push(trim(&field[at + 1..], b" \t\"',{}[]"), 4);
                } else if let Some(item) = field.strip_prefix(b"- ") {
                    self.push(trim(item, b" \"'"), 4);
                }
            }
            let text = str::from_utf8(line).unwrap_or_default();
            for credential in super::url::credentials(text) {
                self.push(
                    text[credential]
                        .rsplit(':')
                        .next()
                        .unwrap_or_default()
                        .as_bytes(),
                    4,
                );
            }
        }
    }

    /// Where a template leaves a secret unquoted, YAML keeps only what stands before a comment.
    fn push(&mut self, secret: &[u8], least: usize) {
        self.push_whole(secret, least);
        let comment = |pair: &[u8]| matches!(pair, b" #" | b"\t#");
        if let Some(end) = secret.windows(2).position(comment) {
            self.push_whole(trim(&secret[..end], b" \t\"'"), least);
        }
    }

    fn push_whole(&mut self, secret: &[u8], least: usize) {
        let repeated = self.secrets.last().is_some_and(|last| **last == secret);
        if secret.trim_ascii().len() >= least && !repeated {
            self.secrets.push(Zeroizing::new(secret.to_vec()));
        }
    }

    /// Readies the secrets for `find`, and says whether there are any.
    pub fn prepare(&mut self) -> bool {
        if self.sorted != self.secrets.len() {
            self.secrets.sort_by(|a, b| a.as_slice().cmp(b));
            self.secrets.dedup();
            self.sorted = self.secrets.len();
            self.starts.resize(1 << 16, false);
            for secret in &self.secrets {
                let first = start_index(secret);
                let count = if secret.len() == 1 { 256 } else { 1 };
                self.starts[first..first + count].fill(true);
            }
        }
        self.sorted > 0
    }

    /// `is_value`: all of `text` is one value, so it is no word in a sentence.
    pub fn find(&self, text: &[u8], is_value: bool, prefix: Prefix) -> Vec<Range<usize>> {
        let maps = if text.contains(&b'[') {
            printed_maps(text)
        } else {
            Vec::new()
        };
        let mut ranges = Vec::new();
        let mut start = 0;
        while start < text.len() {
            if !self.starts[start_index(&text[start..])] {
                start += 1;
                continue;
            }
            let mut end = start;
            let common = self.walk(&text[start..], |length| {
                if self.shows(text, start..start + length, &maps, is_value) {
                    end = start + length;
                }
            });
            if common >= prefix as usize + scheme_length(&text[start..start + common]) {
                end = start + common;
            } else if let Some(length) = (4..=common)
                .rev()
                .find(|length| is_cut(&text[start + length..]))
            {
                end = end.max(start + length);
            }
            if end > start {
                ranges.push(start..end);
            }
            // Secrets may overlap, but rescanning a long one at every byte would be quadratic.
            start += common.saturating_sub(2 * Prefix::Long as usize).max(1);
        }
        ranges
    }

    /// Reports each secret that `text` starts with by its length, shortest first, and returns the
    /// longest start that `text` shares with any.
    fn walk(&self, text: &[u8], mut found: impl FnMut(usize)) -> usize {
        let mut candidates = self.secrets.as_slice();
        for (depth, byte) in text.iter().enumerate() {
            candidates = &candidates[candidates.partition_point(|s| s.get(depth) < Some(byte))..];
            candidates = &candidates[..candidates.partition_point(|s| s.get(depth) == Some(byte))];
            match candidates.first() {
                None => return depth,
                Some(secret) if secret.len() == depth + 1 => found(depth + 1),
                Some(_) => {}
            }
        }
        text.len()
    }

    fn shows(&self, text: &[u8], at: Range<usize>, maps: &[Range<usize>], is_value: bool) -> bool {
        let (before, secret, after) = (&text[..at.start], &text[at.clone()], &text[at.end..]);
        let letters = secret
            .iter()
            .filter(|byte| byte.is_ascii_alphabetic())
            .count();
        let digits = secret.iter().filter(|byte| byte.is_ascii_digit()).count();
        if secret.len() >= DISTINCT || secret.len() >= 6 && letters.max(digits) < secret.len() {
            return true;
        }
        let joins = |outer: Option<&u8>, inner: Option<&u8>| {
            outer.is_some_and(u8::is_ascii_alphanumeric)
                && inner.is_some_and(u8::is_ascii_alphanumeric)
        };
        if joins(before.last(), secret.first()) || joins(after.first(), secret.last()) {
            return false;
        }
        if !is_trivial(secret) {
            return true;
        }
        let alone = is_value && before.is_empty() && after.trim_ascii().is_empty();
        let quoted = before.last().is_some_and(|quote| b"\"'`".contains(quote))
            && before.last() == after.first();
        let in_map = maps[maps.partition_point(|map| map.end <= at.start)..]
            .first()
            .is_some_and(|map| map.start < at.start)
            && before.last().is_some_and(|byte| b":[ ".contains(byte))
            && after.first().is_none_or(|byte| b" ]".contains(byte));
        in_map
            || (alone || quoted) && secret.len() > 1 && !is_boolean(secret)
            || self.follows_its_key(before)
    }

    fn follows_its_key(&self, before: &[u8]) -> bool {
        let near = &before[before.len().saturating_sub(256)..];
        let Some(key) = trim(near, b" \"'\\")
            .strip_suffix(b":")
            .or(trim(near, b" \"'\\").strip_suffix(b"="))
        else {
            return false;
        };
        let key = trim(key, b" \"'\\");
        let in_key = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let word = &key[key.len() - key.iter().rev().take_while(in_key).count()..];
        str::from_utf8(word).is_ok_and(|word| self.trivial_keys.contains(word))
    }
}

/// The length of the `https://` or the like that `text` starts with, which tells nothing.
fn scheme_length(text: &[u8]) -> usize {
    let name = text
        .iter()
        .take(12)
        .take_while(|it| it.is_ascii_lowercase());
    let name = name.count();
    let is_url = text[name..].starts_with(b"://");
    if is_url { name + 3 } else { 0 }
}

/// The first two bytes of `text` as a number.
fn start_index(text: &[u8]) -> usize {
    let byte = |at| text.get(at).copied().map_or(0, usize::from);
    byte(0) << 8 | byte(1)
}

fn is_boolean(text: &[u8]) -> bool {
    [&b"true"[..], b"false", b"null"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether ordinary messages are full of `text`.
fn is_trivial(text: &[u8]) -> bool {
    text.len() <= 2 || text.len() == 3 && text.iter().all(u8::is_ascii_digit) || is_boolean(text)
}

/// Whether what came before `rest` was cut short, as Go's YAML errors cut a value to 7 bytes.
fn is_cut(rest: &[u8]) -> bool {
    // The cut may have split a character.
    let rest = rest.strip_prefix("\u{fffd}".as_bytes()).unwrap_or(rest);
    rest.starts_with(b"...") || rest.starts_with("…".as_bytes())
}

fn trim<'a>(text: &'a [u8], edges: &[u8]) -> &'a [u8] {
    let start = text.iter().take_while(|byte| edges.contains(byte)).count();
    let end = text[start..]
        .iter()
        .rev()
        .take_while(|byte| edges.contains(byte))
        .count();
    &text[start..text.len() - end]
}

/// Where Go printed a map as `map[key:value …]`. Values may hold brackets, so one that is never
/// closed runs to the end.
fn printed_maps(text: &[u8]) -> Vec<Range<usize>> {
    let mut maps: Vec<Range<usize>> = Vec::new();
    for start in memmem::find_iter(text, "map[") {
        if maps.last().is_some_and(|map| start < map.end) {
            continue;
        }
        let mut depth = 0;
        let length = text[start..].iter().position(|byte| {
            depth += i64::from(*byte == b'[') - i64::from(*byte == b']');
            depth == 0 && *byte == b']'
        });
        maps.push(start..length.map_or(text.len(), |length| start + length + 1));
    }
    maps
}
