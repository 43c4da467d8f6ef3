//! Hides secrets in objects, and leaves the text around them readable.

use crate::manifest::{Content, Identity, Node, Scalar};
use crate::render::Rendered;
use crate::secrets::{Redactor, replace_ranges};

/// Holds a whole earlier copy of the object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Replaces each secret by what `stand_in` returns for it.
pub struct Masker<'a> {
    redactors: Vec<Redactor>,
    stand_in: Box<dyn FnMut(&str) -> String + 'a>,
}

impl<'a> Masker<'a> {
    /// What people see in place of a secret.
    pub const TEXT: &'static str = "<masked>";

    /// Hides all that was decrypted for any of `renders`.
    pub fn new<'r>(renders: impl IntoIterator<Item = &'r Rendered>) -> Self {
        let redactors = renders.into_iter().map(|it| it.redactor.clone());
        Self {
            redactors: redactors.collect(),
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
                // A container's variable has its key beside its value.
                let name = entries.iter().find(|(key, _)| key.text() == "name");
                let name = name.map(|(_, name)| name.text().to_owned());
                for (key, value) in entries {
                    let label = name.as_deref().filter(|_| key.text() == "value");
                    let label = label.unwrap_or(key.text());
                    if whole || label == LAST_APPLIED || is_hash(label, value.text()) {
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
        let found: Vec<_> = self.redactors.iter().flat_map(|it| it.find(text)).collect();
        (!found.is_empty()).then(|| replace_ranges(text, found, &mut self.stand_in))
    }
}

/// A chart's `checksum/secret` annotation would let a reader test guesses at the secret.
fn is_hash(key: &str, value: &str) -> bool {
    let runs = value.split(|c: char| !c.is_ascii_hexdigit());
    let digits = runs.map(str::len).max().unwrap_or(0);
    if digits < 8 || value.trim().contains(char::is_whitespace) {
        return false;
    }
    // `shard` and `shared` name no hash.
    let key = key.to_ascii_lowercase().replace("shar", " ");
    let names = |words: &[&str]| words.iter().any(|word| key.contains(word));
    let of_image = value.contains("@sha256:")
        || key == "digest" && value.starts_with("sha256:")
        || names(&["image"]) && !names(&["checksum", "hash", "secret"]);
    !of_image
        && (names(&["checksum", "hash", "sha", "digest"])
            || names(&["secret"]) && digits >= 32 && digits == value.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_are_hidden_and_image_digests_are_not() {
        for (text, hidden) in [
            ("config-hash: 0123abcd", true),
            ("checksum/secret: 0123abcd0123abcd", true),
            ("checksum/secret: sha256:0123abcd", true),
            ("configSHA: v1-0123abcd", true),
            ("digest: 0123abcd", true),
            ("{name: CONFIG_HASH, value: 0123abcd}", true),
            ("{name: COMMIT, value: 0123abcd}", false),
            ("hash: 0123abc", false),
            ("shared: 0123abcd", false),
            ("secretName: tls-0123abcd", false),
            ("digest: sha256:0123abcd", false),
            ("imageDigest: sha256:0123abcd", false),
            ("sha: nginx@sha256:0123abcd", false),
        ] {
            let mut node = crate::manifest::parse_file(text).unwrap().remove(0);
            Masker::new([]).node(&mut node, false);
            assert_eq!(!node.to_yaml().contains("0123abc"), hidden, "{text}");
        }
    }
}
