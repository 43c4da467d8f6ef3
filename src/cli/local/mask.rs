//! Hides secrets in objects, and leaves the text around them readable.
//!
//! What a twin, rendered with placeholders, has in the same place does not come from a secret, and
//! all else does, whatever a template made of it. Without a twin, secrets are known by their text.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use similar::{DiffTag, TextDiff};

use crate::manifest::{Content, Identity, Node, Scalar};
use crate::render::Rendered;
use crate::secrets::{Redactor, replace_ranges};
use crate::text::pattern;

/// After this, more of a long text is masked than must be.
const PATIENCE: Duration = Duration::from_secs(2);
/// Holds a whole earlier copy of the object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Replaces each secret by what `stand_in` returns for it.
pub struct Masker<'a> {
    redactors: Vec<Redactor>,
    /// Secrets that were in the Application already, and so may be in its twin too.
    inherited: Vec<Redactor>,
    stand_in: Box<dyn FnMut(&str) -> String + 'a>,
}

/// A value as it is with placeholders.
#[derive(Clone, Copy)]
pub struct Twin<'a> {
    pub node: &'a Node<'a>,
    /// Knows the placeholders.
    pub known: &'a Redactor,
    /// Whether there is one for every secret, so that what the two share is none.
    pub is_complete: bool,
}

impl<'a> Twin<'a> {
    fn with(self, node: Option<&'a Node<'a>>) -> Option<Self> {
        node.map(|node| Self { node, ..self })
    }

    /// The counterpart of one of `count` items.
    fn item(self, item: &Node, index: usize, count: usize) -> Option<Self> {
        let (items, name) = (self.node.items(), item.text_at(&["name"]));
        let is_it = |it: &&Node| *it == item || name.is_some() && it.text_at(&["name"]) == name;
        self.with(if items.len() == count {
            items.get(index)
        } else {
            items.iter().find(is_it)
        })
    }

    /// The counterpart of each of `keys`. Those that hold secrets correspond in their order.
    fn entries(self, keys: &[String]) -> Vec<Option<&'a (Node<'a>, Node<'a>)>> {
        let entries = self.node.entries();
        let same = |key: &String| entries.iter().rfind(|(other, _)| other.text() == key);
        let mut found: Vec<_> = keys.iter().map(same).collect();
        let spare = entries
            .iter()
            .filter(|(key, _)| !self.known.find(key.text()).is_empty());
        let spare: Vec<_> = spare.collect();
        if spare.len() == found.iter().filter(|it| it.is_none()).count() {
            for (place, entry) in found.iter_mut().filter(|it| it.is_none()).zip(spare) {
                *place = Some(entry);
            }
        }
        found
    }
}

impl<'a> Masker<'a> {
    /// What people see in place of a secret.
    pub const TEXT: &'static str = "<masked>";

    /// Hides all that was decrypted for any of `renders`.
    pub fn new<'r>(renders: impl IntoIterator<Item = &'r Rendered>) -> Self {
        let redactors = renders.into_iter().map(|it| it.redactor.clone());
        Self {
            redactors: redactors.collect(),
            inherited: Vec::new(),
            stand_in: Box::new(|_| Self::TEXT.to_owned()),
        }
    }

    pub fn with_stand_in(self, stand_in: impl FnMut(&str) -> String + 'a) -> Self {
        Self {
            stand_in: Box::new(stand_in),
            ..self
        }
    }

    /// Also hides what the apps above this one decrypted.
    pub fn inheriting<'r>(mut self, redactors: impl IntoIterator<Item = &'r Redactor>) -> Self {
        self.inherited.extend(redactors.into_iter().cloned());
        self
    }

    pub fn object(&mut self, root: &mut Node, identity: &Identity, twin: Option<Twin>) {
        let Content::Mapping(entries) = &mut root.content else {
            return;
        };
        for (key, value) in entries {
            let field = key.text();
            // These say what the object is, even if a secret happens to be the word `Secret`.
            if !matches!(field, "apiVersion" | "kind") {
                let whole = identity.is_secret() && matches!(field, "data" | "stringData");
                self.node(
                    value,
                    whole,
                    twin.and_then(|it| it.with(it.node.get(&[field]))),
                );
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
        self.replace(text, None).unwrap_or_else(|| text.to_owned())
    }

    /// `whole`: each value of this mapping is a secret, decrypted or not.
    fn node(&mut self, node: &mut Node, whole: bool, twin: Option<Twin>) {
        match &mut node.content {
            Content::Scalar(scalar) => {
                if let Some(masked) = self.replace(scalar.text(), twin) {
                    *scalar = Scalar::string(masked);
                }
            }
            Content::Sequence(items) => {
                let count = items.len();
                for (index, item) in items.iter_mut().enumerate() {
                    let twin = twin.and_then(|it| it.item(item, index, count));
                    self.node(item, false, twin);
                }
            }
            Content::Mapping(entries) => self.entries(entries, whole, twin),
        }
    }

    fn entries(&mut self, entries: &mut [(Node, Node)], whole: bool, twin: Option<Twin>) {
        // A container's variable has its key beside its value.
        let name = entries.iter().find(|(key, _)| key.text() == "name");
        let name = name.map(|(_, name)| name.text().to_owned());
        let keys: Vec<_> = entries
            .iter()
            .map(|(key, _)| key.text().to_owned())
            .collect();
        let mut others = twin
            .map(|it| it.entries(&keys))
            .unwrap_or_default()
            .into_iter();
        for (key, value) in entries {
            let other = others.next().flatten();
            let label = name.as_deref().filter(|_| key.text() == "value");
            let label = label.unwrap_or(key.text());
            if whole
                || label == LAST_APPLIED
                || is_hash(label, value.text())
                || self.is_secret_flag(label, value.text())
            {
                *value = Scalar::string((self.stand_in)(&value.to_yaml())).into();
            } else {
                self.node(
                    value,
                    false,
                    twin.and_then(|it| it.with(other.map(|it| &it.1))),
                );
            }
            self.node(
                key,
                false,
                twin.and_then(|it| it.with(other.map(|it| &it.0))),
            );
        }
    }

    /// A boolean's placeholder is its value, so it is known only by its key.
    fn is_secret_flag(&self, key: &str, value: &str) -> bool {
        let is_found = |redactor: &Redactor| {
            let line = format!("{key}: {value}");
            redactor.find(&line).iter().any(|it| it.end == line.len())
        };
        matches!(value, "true" | "false") && self.redactors.iter().any(is_found)
    }

    fn replace(&mut self, text: &str, twin: Option<Twin>) -> Option<String> {
        let mut hidden: Vec<_> = self.redactors.iter().flat_map(|it| it.find(text)).collect();
        if let Some(twin) = twin {
            let derived = derived(text, twin);
            let overlaps = |it: &Range<usize>| {
                derived
                    .iter()
                    .any(|own| own.start < it.end && it.start < own.end)
            };
            hidden.retain(|it| {
                !twin.is_complete || overlaps(it) || is_distinctive(&text[it.clone()])
            });
            hidden.extend(derived);
        }
        hidden.extend(self.inherited.iter().flat_map(|it| it.find(text)));
        (!hidden.is_empty()).then(|| replace_ranges(text, hidden, &mut self.stand_in))
    }
}

/// The words and signs of `text` that its twin lacks.
fn derived(text: &str, twin: Twin) -> Vec<Range<usize>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)[\p{L}\p{N}]+|."));
    let other = twin.node.text();
    let placeholders = twin.known.find(other);
    if other == text {
        return placeholders;
    }
    let other = replace_ranges(other, placeholders, |_| "\0".to_owned());
    let other: Vec<_> = TOKEN.find_iter(&other).map(|it| it.as_str()).collect();
    let tokens: Vec<_> = TOKEN.find_iter(text).collect();
    let own: Vec<_> = tokens.iter().map(|it| it.as_str()).collect();
    let diff = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_slices(&other, &own);
    let changed = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
    let changed = changed.flat_map(|op| &tokens[op.new_range()]);
    changed.map(|token| token.range()).collect()
}

/// Whether text that equals a secret is a copy of it, rather than a word like `prod` or `eu-west-1`.
fn is_distinctive(text: &str) -> bool {
    let is_mixed =
        text.contains(|c: char| c.is_ascii_digit()) && text.contains(char::is_alphabetic);
    text.len() >= 16 || text.len() >= 7 && is_mixed && !text.contains(['-', '.'])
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
            Masker::new([]).node(&mut node, false, None);
            assert_eq!(!node.to_yaml().contains("0123abc"), hidden, "{text}");
        }
    }
}
