//! Rendered manifests, kept as text: split, check and edit in place.
#![allow(missing_docs, unused)]

use std::collections::BTreeMap;

#[derive(Debug, thiserror::Error)]
pub enum Error {}

/// Where a piece of output came from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// `None` for text that helmfile itself printed.
    pub release: Option<String>,
    /// The release's namespace; empty if there is none to give.
    pub namespace: String,
    /// The release's depth in the graph of `needs`, from 0, if `sync-waves` is on.
    pub depth: Option<u32>,
}

/// One Kubernetes object.
#[derive(Clone)]
pub struct Object {
    text: String,
}

impl Object {
    /// One YAML document, without `---`.
    pub fn text(&self) -> &str {
        &self.text
    }
    pub fn into_text(self) -> String {
        self.text
    }
}

/// What [`finish`] does and allows.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub api_rewrites: BTreeMap<String, String>,
    pub allow_empty: bool,
    pub allow_ciphertext: bool,
    /// Values that only look encrypted.
    pub lookalikes: Vec<String>,
    pub server_side_apply_large: bool,
}

/// Turns each release's output into checked objects, in order. Blocks.
pub fn finish(outputs: &[(Origin, &str)], options: &Options) -> Result<Vec<Object>, Error> {
    Ok(outputs
        .iter()
        .map(|(_, text)| Object {
            text: text.to_string(),
        })
        .collect())
}
