//! Reads and checks one document, and keeps what is needed to finish its objects.

use std::collections::BTreeMap;

use super::edit::Patch;
use super::error::{Defect, Error, Place, shown};
use super::node::{Content, Node};
use super::object::{Identity, Object, Origin};
use super::parse::{Room, parse, parse_within};
use super::scalar::Type;
use super::split::{self, Document, SOURCE};
use super::{ciphertext, scope, sync};

/// What `finish` does and allows.
#[derive(Clone, Debug, Default, Hash)]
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

/// An object that has passed every check and awaits its changes.
pub(super) struct Draft<'a> {
    pub origin: &'a Origin,
    pub identity: Identity,
    /// The group and kind that it defines, if it is the CRD of a cluster-scoped kind.
    pub defines: Option<(String, String)>,
    pub wave: i64,
    pub new_api_version: Option<&'a str>,
    pub new_sync_options: Option<String>,
    place: Place,
    /// `None` for an item of a list, which has no text of its own.
    text: Option<&'a str>,
    /// If there is a text, only the fields that may change are kept here.
    root: Node<'a>,
}

/// Adds the objects of `document` to `drafts`.
pub(super) fn read<'a>(
    origin: &'a Origin,
    document: &Document<'a>,
    options: &'a Options,
    room: &mut Room,
    drafts: &mut Vec<Draft<'a>>,
) -> Result<(), Error> {
    let place = Place {
        release: origin.release.clone(),
        template: document.template.map(str::to_owned),
    };
    let mut reader = Drafter {
        origin,
        options,
        place: &place,
        room,
        drafts,
    };
    reader
        .document(document.text)
        .map_err(|fault| place.error(fault))
}

struct Drafter<'a, 'r> {
    origin: &'a Origin,
    options: &'a Options,
    place: &'r Place,
    room: &'r mut Room,
    drafts: &'r mut Vec<Draft<'a>>,
}

impl<'a> Drafter<'a, '_> {
    fn document(&mut self, text: &'a str) -> Result<(), Defect> {
        let cleaned = split::without_trailing_chatter(text);
        let parsed = cleaned.and_then(|text| Some((text, parse_within(text, self.room).ok()?)));
        let (text, root) = match parsed {
            Some(parsed) => parsed,
            None => (text, parse_within(text, self.room)?),
        };
        if root.is_null() {
            Ok(())
        } else if !root.is_mapping() {
            Err(Defect::Stray)
        } else if kind(&root).is_none() {
            Err(Defect::NoKind)
        } else {
            self.object_or_list(root, Some(text))
        }
    }

    /// Argo CD takes anything with `items` for a list, but flattens only one level.
    fn object_or_list(&mut self, mut root: Node<'a>, text: Option<&'a str>) -> Result<(), Defect> {
        let Some(items) = take_items(&mut root) else {
            return self.object(root, text);
        };
        for (index, item) in items.into_iter().enumerate() {
            if kind(&item).is_some() {
                self.object_or_list(item, None)?;
            } else if !item.is_null() {
                return Err(Defect::Item(index + 1));
            }
        }
        Ok(())
    }

    fn object(&mut self, mut root: Node<'a>, text: Option<&'a str>) -> Result<(), Defect> {
        let options = self.options;
        let api_version = root.text_at(&["apiVersion"]).unwrap_or_default();
        let new_api_version = options.api_rewrites.get(api_version).map(String::as_str);
        let identity = identify(&root, new_api_version.unwrap_or(api_version));
        if !options.allow_ciphertext {
            ciphertext::refuse(&root, &identity, &options.lookalikes)?;
        }
        if identity.is_secret() {
            check_secret(&root)?;
        }
        let defines = scope::defined_by(&root, &identity);
        let large = options.server_side_apply_large;
        let new_sync_options = large.then(|| sync::options_if_large(&root)).flatten();
        if let (Some(_), Content::Mapping(entries)) = (text, &mut root.content) {
            for (key, value) in entries {
                if !matches!(key.text(), "apiVersion" | "metadata") {
                    *value = Content::Sequence(Vec::new()).into();
                }
            }
        }
        self.room.keep(&root);
        self.drafts.push(Draft {
            origin: self.origin,
            identity,
            defines,
            wave: sync::wave(&root),
            new_api_version,
            new_sync_options,
            place: self.place.clone(),
            text,
            root,
        });
        Ok(())
    }
}

impl Draft<'_> {
    pub fn into_object(self, patch: &Patch) -> Result<Object, Error> {
        let template = self.place.template.as_deref();
        let header = || template.map_or(String::new(), |it| format!("{SOURCE}{it}\n"));
        let mut text = match self.text.and_then(|text| patch.splice(text, &self.root)) {
            Some(text) => text,
            None => {
                let fail = |fault| self.place.error(fault);
                let mut root = self.text.map_or(Ok(self.root), parse).map_err(fail)?;
                patch.apply(&mut root, "the object").map_err(fail)?;
                header() + &root.to_yaml()
            }
        };
        // Argo CD reads a manifest that starts with a brace as JSON, which flow YAML is not.
        if text.trim_start().starts_with('{') {
            text.insert_str(0, "#\n");
        }
        if !text.ends_with('\n') {
            text.push('\n');
        }
        Ok(Object {
            text,
            identity: self.identity,
            place: self.place,
        })
    }
}

fn kind<'n>(node: &'n Node) -> Option<&'n str> {
    match &node.get(&["kind"])?.content {
        Content::Scalar(kind) if kind.resolve() == Type::String => node.text_at(&["kind"]),
        _ => None,
    }
}

/// The items, if Argo CD would take `root` for a list.
fn take_items<'a>(root: &mut Node<'a>) -> Option<Vec<Node<'a>>> {
    let bare = root.get(&["spec"]).is_none() && root.get(&["status"]).is_none();
    let is_list = kind(root) == Some("List");
    let Content::Mapping(entries) = &mut root.content else {
        return None;
    };
    match entries.iter_mut().rfind(|(key, _)| key.text() == "items") {
        None => (bare && is_list).then(Vec::new),
        Some((_, items)) if items.is_null() => bare.then(Vec::new),
        Some((_, items)) => match &mut items.content {
            Content::Sequence(items) => Some(std::mem::take(items)),
            _ => None,
        },
    }
}

fn identify(root: &Node, api_version: &str) -> Identity {
    let metadata = |key| root.text_at(&["metadata", key]).map(str::to_owned);
    let generated = || metadata("generateName").map(|prefix| prefix + "*");
    Identity {
        namespace: metadata("namespace").unwrap_or_default(),
        group: api_version.split_once('/').unwrap_or_default().0.to_owned(),
        kind: kind(root).unwrap_or_default().to_owned(),
        name: metadata("name").or_else(generated).unwrap_or_default(),
    }
}

/// Null passes: Kubernetes reads it as empty, and charts print it for unset values.
fn check_secret(root: &Node) -> Result<(), Defect> {
    for field in ["data", "stringData"] {
        let Some(values) = root.get(&[field]).filter(|values| !values.is_null()) else {
            continue;
        };
        if !values.is_mapping() {
            return Err(Defect::NotMapping(format!("{field} of a Secret")));
        }
        for (key, value) in values.entries() {
            let found = match &value.content {
                Content::Mapping(_) => "a mapping",
                Content::Sequence(_) => "a list",
                Content::Scalar(scalar) => match scalar.resolve() {
                    Type::Boolean => "a boolean",
                    Type::Number => "a number",
                    Type::Null | Type::String => continue,
                },
            };
            if values
                .get(&[key.text()])
                .is_some_and(|last| std::ptr::eq(last, value))
            {
                let field = format!("{field}.{}", shown(key.text()));
                return Err(Defect::SecretValue { field, found });
            }
        }
    }
    Ok(())
}
