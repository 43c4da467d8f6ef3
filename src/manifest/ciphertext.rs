//! Finds SOPS ciphertext in an object, also inside base64.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose::NO_PAD};
use memchr::memmem::Finder;

use super::error::{Defect, shown};
use super::node::{Content, Node};
use super::object::Identity;
use crate::sops::VALUE_START;

/// What [`VALUE_START`] becomes in base64 at each of the three alignments. The letters before that depend
/// on the preceding bytes, so each comes with a stand-in for them.
const ENCODED_STARTS: [(&str, &str); 3] = [
    ("", "RU5DW0FFUzI1Nl9HQ00sZGF0YT"),
    ("AE", "VOQ1tBRVMyNTZfR0NNLGRhdGE6"),
    ("AAB", "FTkNbQUVTMjU2X0dDTSxkYXRhO"),
];
/// A pull secret holds base64 inside base64.
const MAX_ENCODINGS: usize = 3;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    NO_PAD.with_decode_allow_trailing_bits(true),
);

static PLAIN: LazyLock<Finder> = LazyLock::new(|| Finder::new(VALUE_START));
static ENCODED: LazyLock<[(&str, Finder); 3]> =
    LazyLock::new(|| ENCODED_STARTS.map(|(head, start)| (head, Finder::new(start))));

/// Whether an object of this API group is a custom resource with its own `sops` block.
pub fn is_for_operator(group: &str, root: &Node) -> bool {
    let custom = group.contains('.') && !group.ends_with(".k8s.io");
    custom && root.get(&["sops"]).is_some_and(Node::is_mapping)
}

/// Fails if the object holds ciphertext that nothing in the cluster is meant to decrypt.
pub(super) fn refuse(
    root: &Node,
    identity: &Identity,
    lookalikes: &[String],
) -> Result<(), Defect> {
    if is_for_operator(&identity.group, root) {
        return Ok(());
    }
    for (key, value) in root.entries() {
        let encoded = key.text() == "binaryData" || (identity.is_secret() && key.text() == "data");
        if let Some(below) = find(value, encoded, lookalikes) {
            return Err(Defect::Ciphertext {
                kind: shown(&identity.kind).to_owned(),
                field: format!("{}{below}", shown(key.text())),
            });
        }
    }
    Ok(())
}

/// The path from `node` to the first ciphertext. `encoded`: its scalars are known to be base64.
fn find(node: &Node, encoded: bool, lookalikes: &[String]) -> Option<String> {
    match &node.content {
        Content::Scalar(scalar) => {
            let text = scalar.text().as_bytes();
            let whole = encoded || scalar.is_binary();
            let found = holds(text, lookalikes, MAX_ENCODINGS)
                || (whole && holds(&decode(text), lookalikes, MAX_ENCODINGS - 1));
            found.then(String::new)
        }
        Content::Sequence(items) => items.iter().enumerate().find_map(|(index, item)| {
            Some(format!("[{index}]{}", find(item, encoded, lookalikes)?))
        }),
        Content::Mapping(entries) => entries.iter().find_map(|(key, value)| {
            let below =
                find(key, false, lookalikes).or_else(|| find(value, encoded, lookalikes))?;
            Some(format!(".{}{below}", shown(key.text())))
        }),
    }
}

fn holds(text: &[u8], lookalikes: &[String], encodings: usize) -> bool {
    if text.len() < VALUE_START.len() {
        return false;
    }
    let is_real = |value: &str| !lookalikes.iter().any(|known| known.contains(value));
    if PLAIN
        .find_iter(text)
        .filter_map(|at| value_at(&text[at..]))
        .any(is_real)
    {
        return true;
    }
    encodings > 0
        && ENCODED.iter().any(|(head, finder)| {
            let mut done = 0;
            finder.find_iter(text).any(|at| {
                if at < done {
                    return false;
                }
                let run = text[at..]
                    .iter()
                    .take_while(|byte| is_base64(**byte) || byte.is_ascii_whitespace());
                done = at + run.count();
                let decoded = decode(&[head.as_bytes(), &text[at..done]].concat());
                holds(&decoded, lookalikes, encodings - 1)
            })
        })
}

/// The whole `ENC[…]` that `text` starts with. Prose such as `ENC[AES256_GCM,data:...]` is none.
fn value_at(text: &[u8]) -> Option<&str> {
    let mut rest = text;
    for label in [VALUE_START, ",iv:", ",tag:", ",type:"] {
        rest = rest.strip_prefix(label.as_bytes())?;
        let field = rest
            .iter()
            .take_while(|byte| is_base64(**byte) || **byte == b'=');
        rest = &rest[field.count()..];
    }
    rest = rest.strip_prefix(b"]")?;
    str::from_utf8(&text[..text.len() - rest.len()]).ok()
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/'
}

/// Decodes what there is, passing over line breaks and padding.
fn decode(text: &[u8]) -> Vec<u8> {
    let mut letters: Vec<u8> = text
        .iter()
        .copied()
        .filter(|byte| is_base64(*byte))
        .collect();
    if letters.len() % 4 == 1 {
        letters.pop();
    }
    BASE64.decode(letters).unwrap_or_default()
}
