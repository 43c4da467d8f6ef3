//! Tells plain files, encrypted files and stray ciphertext apart.

use std::borrow::Cow;

use memchr::memmem;

use super::cipher::{Ciphertext, MARKER, VALUE_START};
use super::format::Format;
use super::tree::{Item, Node, entries};
use super::{Error, metadata};

/// Whether `bytes` could be a SOPS file or hold its ciphertext. One fast scan.
pub fn may_be_encrypted(bytes: &[u8]) -> bool {
    text_with_marker(bytes).is_some()
}

/// The file as text, if it holds the start of an encrypted value anywhere.
pub fn text_with_marker(bytes: &[u8]) -> Option<Cow<'_, str>> {
    // Decoding is slow for binary files, and only after a byte-order mark can it reveal a marker.
    if encoding_rs::Encoding::for_bom(bytes).is_none() {
        memmem::find(bytes, MARKER.as_bytes())?;
    }
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    memmem::find(text.as_bytes(), MARKER.as_bytes()).map(|_| text)
}

pub fn format(name: &str, text: &str) -> Format {
    let name = name.to_ascii_lowercase();
    let braced = text.trim_start().starts_with('{');
    let named_yaml = name.ends_with(".yaml") || name.ends_with(".yml");
    if braced && (!named_yaml || serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()) {
        return Format::Json;
    }
    text.lines().find_map(metadata_line).unwrap_or(Format::Yaml)
}

/// The format whose top-level metadata this line belongs to.
fn metadata_line(line: &str) -> Option<Format> {
    if line.starts_with("sops:") {
        Some(Format::Yaml)
    } else if line.starts_with("sops_mac=") || line.starts_with("sops_lastmodified=") {
        Some(Format::Dotenv)
    } else {
        (line.trim_end() == "[sops]").then_some(Format::Ini)
    }
}

pub fn conflict(text: &str) -> Result<(), Error> {
    let mut lines = text.lines();
    match lines.position(|line| line.starts_with("<<<<<<<")) {
        Some(index) if lines.any(|line| line.starts_with(">>>>>>>")) => {
            Err(Error::Conflict(index + 1))
        }
        _ => Ok(()),
    }
}

/// Whether `text` begins with an encrypted value, even a cut one, rather than with a mention of one
/// such as `ENC[AES256_GCM,data:...]`.
fn starts_with_ciphertext(text: &[u8]) -> bool {
    let Some(data) = text.strip_prefix(VALUE_START.as_bytes()) else {
        return false;
    };
    let base64 = |text: &[u8]| {
        let digit = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
        text.iter().take_while(digit).count()
    };
    let nonce = data[base64(data)..].strip_prefix(b",iv:");
    nonce.is_some_and(|nonce| base64(nonce) >= 16)
}

/// Decides on text that did not parse: a template or a script is plain, a SOPS file is broken.
pub fn judge_unparsed(text: &str, error: Error) -> Result<(), Error> {
    let ciphertext = text.lines().position(|line| {
        let line = line.trim_start();
        let code = line.split(" #").next().unwrap_or(line);
        !line.starts_with(['#', ';'])
            && memmem::find_iter(code.as_bytes(), MARKER)
                .any(|at| starts_with_ciphertext(&code.as_bytes()[at..]))
    });
    let Some(index) = ciphertext else {
        return Ok(());
    };
    if !matches!(error, Error::Syntax { .. })
        || text.contains("\"sops\"")
        || text.lines().any(|line| metadata_line(line).is_some())
    {
        Err(error)
    } else if text.lines().any(|line| line.trim() == "sops:") {
        // A template that embeds a resource with its own metadata.
        Ok(())
    } else {
        Err(Error::LostMetadata(index + 1))
    }
}

/// Refuses ciphertext, unless a map around it has a `sops` block for an operator in the cluster.
pub fn judge_without_metadata(documents: &[Vec<Item>]) -> Result<(), Error> {
    match documents.iter().find_map(|items| stray_ciphertext(items)) {
        Some(line) => Err(Error::LostMetadata(line)),
        None => Ok(()),
    }
}

fn stray_ciphertext(items: &[Item]) -> Option<usize> {
    if entries(items).any(|entry| entry.key == "sops" && metadata::is_block(&entry.node)) {
        return None;
    }
    entries(items).find_map(|entry| match &entry.node {
        Node::Null => None,
        Node::Scalar(scalar) => {
            let text = scalar.text.as_slice();
            (starts_with_ciphertext(text) || Ciphertext::parse(text).is_some())
                .then_some(entry.line)
        }
        Node::List(items) | Node::Map(items) => stray_ciphertext(items),
    })
}
