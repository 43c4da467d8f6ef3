//! Mistakes in a ksops generator that would leave out a Secret, or some of its keys, without a word.

use super::fields::{field, list};
use crate::config::Scope;
use crate::manifest::{Content, Node};
use crate::request::Error;

const GENERATOR: [&str; 5] = ["apiVersion", "kind", "metadata", "files", "secretFrom"];
const SECRET: [&str; 5] = ["metadata", "type", "files", "binaryFiles", "envs"];

/// Refuses what KSOPS refuses, and warns of the fields that it passes over. `file` is for messages.
pub fn check_generator(generator: &Node, file: &str, scope: &Scope) -> Result<(), Error> {
    let expect = |node: &Node, name: &str, shape: &str, fits: fn(&Node) -> bool| {
        if field(node, name).is_none_or(fits) {
            return Ok(());
        }
        Err(Error::Input(format!(
            "{file}: {name} of a ksops generator must be {shape}; check its dashes and indentation"
        )))
    };
    let warn_of_others = |node: &Node, known: &[&str]| {
        for key in node.entries().iter().map(|(key, _)| key.text()) {
            if !known.iter().any(|name| name.eq_ignore_ascii_case(key)) {
                let message = format!(
                    "{file}: {key:?} is ignored, as by KSOPS; the fields in that place are {}",
                    known.join(", ")
                );
                scope.warnings.add("ksops", message);
            }
        }
    };
    if field(generator, "secretFromTemplate").is_some() {
        return Err(Error::Input(format!(
            "{file}: secretFromTemplate works only in a fork of KSOPS; encrypt the finished file, and list it under secretFrom"
        )));
    }
    warn_of_others(generator, &GENERATOR);
    expect(generator, "files", "a list of paths", is_paths)?;
    expect(generator, "secretFrom", "a list of maps", is_maps)?;
    for secret in list(generator, "secretFrom") {
        warn_of_others(secret, &SECRET);
        for name in ["files", "binaryFiles", "envs"] {
            expect(secret, name, "a list of paths", is_paths)?;
        }
        expect(secret, "metadata", "a map", |it| it.is_mapping())?;
        if let Some(metadata) = field(secret, "metadata") {
            warn_of_others(metadata, &["name", "namespace", "labels", "annotations"]);
            for name in ["labels", "annotations"] {
                expect(metadata, name, "a map", |it| it.is_mapping())?;
            }
        }
    }
    Ok(())
}

fn is_paths(node: &Node) -> bool {
    let is_path = |item: &Node| !item.is_null() && !item.text().is_empty();
    matches!(&node.content, Content::Sequence(items) if items.iter().all(is_path))
}

fn is_maps(node: &Node) -> bool {
    matches!(&node.content, Content::Sequence(items) if items.iter().all(Node::is_mapping))
}
