//! Rendered manifests, kept as text: split, check and edit in place.
//!
//! Argo CD reads YAML 1.1, so a round trip through another library could change what `0755` or
//! `yes` means. Documents are parsed only to be inspected, and changes are spliced into the text.
//!
//! This module imports nothing else from the crate, so that a fuzz target can include it.

mod ciphertext;
mod draft;
mod edit;
mod emit;
mod error;
mod node;
mod parse;
mod relax;
mod scalar;
mod scope;
mod split;
mod sync;
#[cfg(test)]
mod tests;

pub use error::{Error, Fault, Place};
pub use node::{Content, Node};
pub use scalar::Scalar;

use std::collections::BTreeMap;
use std::fmt;

use draft::Draft;
use edit::Patch;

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

/// What tells one object from another in a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    /// Empty for a kind that is known to be cluster-scoped, or if nothing gave one.
    pub namespace: String,
    /// The API group; empty for the core group.
    pub group: String,
    /// The kind.
    pub kind: String,
    /// `metadata.name`, or else `metadata.generateName` followed by `*`, or else empty.
    pub name: String,
}

impl Identity {
    /// Whether it has a name of its own, and so two such objects are one in the cluster.
    pub fn is_named(&self) -> bool {
        !self.name.is_empty() && !self.name.ends_with('*')
    }

    /// Whether this is a core Secret.
    pub fn is_secret(&self) -> bool {
        self.group.is_empty() && self.kind == "Secret"
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        match self.namespace.as_str() {
            "" => write!(f, " {}", self.name),
            namespace => write!(f, " {namespace}/{}", self.name),
        }
    }
}

/// One Kubernetes object. It has no `Debug`, because it may hold secrets.
#[derive(Clone)]
pub struct Object {
    text: String,
    identity: Identity,
    place: Place,
}

impl Object {
    /// One YAML document, without `---` and with a final line break.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// As [`Object::text`].
    pub fn into_text(self) -> String {
        self.text
    }

    /// Its kind, namespace and name.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The release and template that made it.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Its fields, as Argo CD will read them.
    pub fn parse(&self) -> Result<Node<'_>, Error> {
        parse::parse(&self.text).map_err(|fault| self.place.error(fault))
    }
}

/// What [`finish`] does and allows.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Old `apiVersion` to new.
    pub api_rewrites: BTreeMap<String, String>,
    /// Whether no objects at all is an answer.
    pub allow_empty: bool,
    /// Whether objects may hold SOPS ciphertext.
    pub allow_ciphertext: bool,
    /// Values that only look encrypted.
    pub lookalikes: Vec<String>,
    /// Whether objects too big for client-side apply get `ServerSideApply=true`.
    pub server_side_apply_large: bool,
}

/// Turns each release's output into checked objects, in order. Blocks.
pub fn finish(outputs: &[(Origin, &str)], options: &Options) -> Result<Vec<Object>, Error> {
    let mut drafts = Vec::new();
    for (origin, output) in outputs {
        for document in split::documents(output) {
            draft::read(origin, &document, options, &mut drafts)?;
        }
    }
    if drafts.is_empty() && !options.allow_empty {
        return Err(Error::Empty);
    }

    let scopes = scope::Scopes::new(drafts.iter().filter_map(|draft| draft.defines.clone()));
    let shifts = sync::Shifts::new(
        drafts
            .iter()
            .filter_map(|draft| Some((draft.origin.depth?, draft.wave))),
    );
    drafts
        .into_iter()
        .map(|draft| complete(draft, &scopes, &shifts))
        .collect()
}

/// Parses a file that a person wrote, such as an Application. Empty documents are left out, and
/// the error names the line.
pub fn parse_file(text: &str) -> Result<Vec<Node<'_>>, String> {
    let mut documents = Vec::new();
    for (start, piece) in split::pieces(text) {
        match parse::parse_strictly(piece) {
            Ok(root) if root.is_null() => {}
            Ok(root) => documents.push(root),
            Err((line, cause)) => {
                let line = line + text[..start].matches('\n').count();
                let hint = if piece.contains('\u{a0}') {
                    "; replace the no-break spaces"
                } else {
                    ""
                };
                return Err(format!("line {line}: {cause}{hint}"));
            }
        }
    }
    Ok(documents)
}

/// Makes the changes to one object, some of which depend on all the others.
fn complete(
    mut draft: Draft<'_>,
    scopes: &scope::Scopes,
    shifts: &sync::Shifts,
) -> Result<Object, Error> {
    let mut patch = Patch::default();
    if let Some(api_version) = draft.new_api_version {
        patch.set(&["apiVersion"], api_version);
    }
    let identity = &mut draft.identity;
    if scopes.is_cluster_scoped(&identity.group, &identity.kind) {
        identity.namespace.clear();
    } else if identity.namespace.is_empty() && !draft.origin.namespace.is_empty() {
        identity.namespace.clone_from(&draft.origin.namespace);
        patch.set(&["metadata", "namespace"], &identity.namespace);
    }
    if let Some(wave) = shifts.moved(draft.origin.depth, draft.wave) {
        patch.set(&["metadata", "annotations", sync::WAVE], &wave.to_string());
    }
    if let Some(sync_options) = &draft.new_sync_options {
        patch.set(&["metadata", "annotations", sync::OPTIONS], sync_options);
    }
    draft.into_object(&patch)
}
