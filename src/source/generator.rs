//! Tells a ksops generator, in any kind of source.

use std::path::Path;

use crate::config::Scope;
use crate::manifest::{self, Node};
use crate::text::decode;

pub const NAME: &str = "ksops";

/// The annotations with which a plugin's configuration chooses its program.
pub const FUNCTION: [&str; 2] = ["config.kubernetes.io/function", "config.k8s.io/function"];

/// Whether a plugin's configuration is for ksops: by its kind, or by the program that it names.
pub fn is_generator(plugin: &Node) -> bool {
    let names_ksops = |key: &&str| {
        let function = plugin.text_at(&["metadata", "annotations", key]);
        let function = manifest::parse_file(function.unwrap_or_default()).unwrap_or_default();
        let path = function
            .first()
            .and_then(|it| it.text_at(&["exec", "path"]));
        path.is_some_and(|path| Path::new(path).ends_with(NAME))
    };
    let mut entries = plugin.entries().iter();
    let kind = entries.rfind(|(key, _)| key.text().eq_ignore_ascii_case("kind"));
    kind.is_some_and(|(_, kind)| kind.text() == NAME) || FUNCTION.iter().any(names_ksops)
}

/// For a file whose documents are deployed as they are.
pub fn warn_if_generator(file: &str, bytes: &[u8], scope: &Scope) {
    if memchr::memmem::find(bytes, NAME.as_bytes()).is_none() {
        return;
    }
    let text = decode(bytes);
    let documents = manifest::documents(&text);
    if documents
        .iter()
        .any(|(_, root)| root.as_ref().is_ok_and(is_generator))
    {
        let message = format!(
            "{file} holds a ksops generator, which makes no Secret here; list it under `generators` in a kustomization"
        );
        scope.warnings.add("ksops", message);
    }
}
