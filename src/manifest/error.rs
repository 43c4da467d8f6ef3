//! What can be wrong with rendered output. No message quotes an object's values.

use std::fmt;

/// Output that must not reach Argo CD.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is nothing to deploy.
    #[error(
        "the app has no objects, so Argo CD would prune all that it deployed; \
         if that is intended, set the parameter allow-empty"
    )]
    Empty,
    /// One document is at fault.
    #[error("{place}: {fault}")]
    Document {
        /// Where it came from.
        place: Place,
        /// What is wrong with it.
        fault: Defect,
    },
}

impl Error {
    /// Whether an object was refused because it holds ciphertext.
    pub fn is_ciphertext(&self) -> bool {
        matches!(
            self,
            Self::Document {
                fault: Defect::Ciphertext { .. },
                ..
            }
        )
    }
}

/// What is wrong with a document.
#[derive(Debug, thiserror::Error)]
pub enum Defect {
    /// It cannot be parsed.
    #[error("stray text or invalid YAML at line {line} of the rendered document: {cause}")]
    Syntax {
        /// Counted from 1, after the `# Source:` line.
        line: usize,
        /// The parser's reason.
        cause: String,
    },
    /// It is a string or a sequence.
    #[error("stray text that is not a Kubernetes object; remove it or make it a comment")]
    Stray,
    /// It is a mapping without `kind`.
    #[error("an object has no kind; add one, or remove the stray text")]
    NoKind,
    /// One of its `items` is no object.
    #[error(
        "item {0} of the top-level `items` is not an object with a kind; \
         Argo CD replaces anything that has `items` by those items"
    )]
    Item(usize),
    /// A field that has to be edited cannot hold keys.
    #[error("{0} is not a mapping; check its indentation")]
    NotMapping(String),
    /// It holds a value that SOPS encrypted.
    #[error(
        "{field} of a {kind} still holds SOPS ciphertext; pass the encrypted file as a value \
         file or name it in a kustomization, or set the parameter allow-ciphertext if the cluster decrypts it"
    )]
    Ciphertext {
        /// The object's kind.
        kind: String,
        /// The path of the field.
        field: String,
    },
    /// Kubernetes would refuse it with a message that shows the value.
    #[error("{field} of a Secret is {found}, not a string; pipe it through `quote`")]
    SecretValue {
        /// The path of the field.
        field: String,
        /// Its type.
        found: &'static str,
    },
}

/// The release and template that a document came from.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// `None` for a kustomization, a directory, and text that helmfile itself printed.
    pub release: Option<String>,
    /// The template or file, as its `# Source:` comment gives it.
    pub template: Option<String>,
}

impl Place {
    pub(super) fn error(&self, fault: Defect) -> Error {
        Error::Document {
            place: self.clone(),
            fault,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.release, &self.template) {
            (Some(release), Some(template)) => write!(f, "release {release}, template {template}"),
            (Some(release), None) => write!(f, "release {release}"),
            (None, Some(file)) => f.write_str(file),
            (None, None) => f.write_str("helmfile's output"),
        }
    }
}

/// A key as a message may show it. A template that goes wrong can put a value where a key belongs.
pub(super) fn shown(key: &str) -> &str {
    let ordinary = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    if (1..=100).contains(&key.len()) && key.chars().all(ordinary) {
        key
    } else {
        "(a key)"
    }
}
