//! Hides secrets in objects, and leaves the text around them readable.

use std::ops::Range;

use super::Part;
use crate::manifest::{Content, Identity, Node, Scalar};
use crate::secrets::Redactor;

/// Holds a whole earlier copy of the object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Replaces each secret by what `stand_in` returns for it.
pub struct Mask<'a> {
    redactors: Vec<Redactor>,
    stand_in: Box<dyn FnMut(&str) -> String + 'a>,
}

impl<'a> Mask<'a> {
    /// What people see in place of a secret.
    pub const TEXT: &'static str = "<masked>";

    /// Hides all that was decrypted for any of `parts`.
    pub fn new<'p>(parts: impl IntoIterator<Item = &'p Part>) -> Self {
        Self {
            redactors: parts
                .into_iter()
                .map(|part| part.rendered.redactor.clone())
                .collect(),
            stand_in: Box::new(|_| Self::TEXT.to_owned()),
        }
    }

    pub fn with_stand_in(self, stand_in: impl FnMut(&str) -> String + 'a) -> Self {
        Self {
            stand_in: Box::new(stand_in),
            ..self
        }
    }

    pub fn object(&mut self, root: &mut Node, identity: &Identity) {
        let Content::Mapping(entries) = &mut root.content else {
            return;
        };
        for (key, value) in entries {
            match key.text() {
                // These say what the object is, even if a secret happens to be the word `Secret`.
                "apiVersion" | "kind" => {}
                field => self.node(
                    value,
                    identity.is_secret() && matches!(field, "data" | "stringData"),
                ),
            }
        }
    }

    /// An object's kind, namespace and name, for a line of a report.
    pub fn identity(&mut self, identity: &Identity) -> String {
        let masked = Identity {
            namespace: self.text(&identity.namespace),
            name: self.text(&identity.name),
            ..identity.clone()
        };
        masked.to_string().replace(char::is_control, " ")
    }

    /// Any text that may have come from an object.
    pub fn text(&mut self, text: &str) -> String {
        self.replace(text).unwrap_or_else(|| text.to_owned())
    }

    /// `whole`: each value of this mapping is a secret, decrypted or not.
    fn node(&mut self, node: &mut Node, whole: bool) {
        match &mut node.content {
            Content::Scalar(scalar) => {
                if let Some(masked) = self.replace(scalar.text()) {
                    *scalar = Scalar::string(masked);
                }
            }
            Content::Sequence(items) => items.iter_mut().for_each(|item| self.node(item, false)),
            Content::Mapping(entries) => {
                for (key, value) in entries {
                    if whole || reveals_secrets(key.text(), value.text()) {
                        *value = Scalar::string((self.stand_in)(&value.to_yaml())).into();
                    } else {
                        self.node(value, false);
                    }
                    self.node(key, false);
                }
            }
        }
    }

    fn replace(&mut self, text: &str) -> Option<String> {
        let mut found: Vec<Range<usize>> =
            self.redactors.iter().flat_map(|it| it.find(text)).collect();
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        let mut masked = String::new();
        let mut from = 0;
        for range in &found {
            let start = text.floor_char_boundary(range.start).max(from);
            masked.push_str(&text[from..start]);
            from = text.ceil_char_boundary(range.end);
            masked.push_str(&(self.stand_in)(&text[start..from]));
        }
        (!found.is_empty()).then(|| masked + &text[from..])
    }
}

/// A chart's `checksum/secret` annotation would let a reader test guesses at the secret.
fn reveals_secrets(key: &str, value: &str) -> bool {
    let is_digest = value.len() >= 32 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
    let names = |word| key.to_ascii_lowercase().contains(word);
    key == LAST_APPLIED || (is_digest && (names("checksum") || names("secret")))
}
