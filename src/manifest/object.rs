//! A finished object, and what tells it from others.

use std::fmt;

use super::error::{Error, Place};
use super::node::Node;
use super::parse::parse;

/// Where a piece of output came from.
#[derive(Clone, Debug, Default, Hash)]
pub struct Origin {
    /// `None` for a kustomization, a directory, and text that helmfile itself printed.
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
    pub(super) text: String,
    pub(super) identity: Identity,
    pub(super) place: Place,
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
        parse(&self.text).map_err(|fault| self.place.error(fault))
    }
}
