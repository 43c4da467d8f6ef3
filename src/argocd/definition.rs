//! The objects that define Applications.

use anyhow::{Context, bail};
use serde_json::json;

use super::fields::Field;
use crate::manifest::Node;

/// Which of the two kinds an object is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Defines {
    Application,
    Set,
}

impl Defines {
    /// `None` for any other object, such as another project's `Application`.
    pub fn of(object: &Node) -> Option<Self> {
        let word = |key| object.text_at(&[key]).map(str::trim);
        if word("apiVersion").is_some_and(|version| !version.starts_with("argoproj.io/")) {
            return None;
        }
        match word("kind")? {
            "Application" => Some(Self::Application),
            "ApplicationSet" => Some(Self::Set),
            _ => None,
        }
    }
}

/// Refuses an object that was plainly meant to be one of the two, since it would be passed over.
pub fn check_kind(object: &Node) -> anyhow::Result<()> {
    let kind = object.text_at(&["kind"]).unwrap_or_default().trim();
    let letters = kind
        .replace(|c: char| !c.is_alphabetic(), "")
        .to_lowercase();
    let is_ours = object
        .text_at(&["apiVersion"])
        .is_some_and(|it| it.starts_with("argoproj.io/"));
    let is_near = matches!(&*letters, "application" | "applicationset") || !kind.is_ascii();
    if is_ours && is_near && Defines::of(object).is_none() {
        bail!("Kubernetes knows no kind {kind:?}; write Application or ApplicationSet");
    }
    Ok(())
}

/// A file's objects, with lists opened.
pub fn objects<'a, 'n>(documents: &'a [Node<'n>]) -> impl Iterator<Item = &'a Node<'n>> + Clone {
    documents
        .iter()
        .flat_map(|root| match root.get(&["items"]) {
            Some(items) => items.items(),
            None if !root.items().is_empty() => root.items(),
            None => std::slice::from_ref(root),
        })
}

/// An object's name as Argo CD tells it to a plugin: `NAMESPACE_NAME` outside its own namespace.
/// `renamed` replaces the name that the object has.
pub fn qualified_name(
    object: &Node,
    renamed: Option<&str>,
    argocd_namespace: &str,
) -> anyhow::Result<String> {
    let metadata = Field::root(object).get("metadata");
    let name = renamed.unwrap_or(metadata.get("name").required()?);
    let namespace = metadata.get("namespace").word();
    Ok(match namespace.context(name.to_owned())? {
        Some(namespace) if namespace != argocd_namespace && !name.contains('_') => {
            format!("{namespace}_{name}")
        }
        _ => name.to_owned(),
    })
}

/// The object as its author declares it: without what a cluster adds, and in one spelling.
pub fn declared(object: &Node) -> Node<'static> {
    let all = object.to_json();
    let mut kept = json!({ "metadata": {}, "spec": all["spec"] });
    for field in ["name", "namespace", "labels", "annotations", "finalizers"] {
        if !all["metadata"][field].is_null() {
            kept["metadata"][field] = all["metadata"][field].clone();
        }
    }
    let mut node = Node::from(&kept);
    node.normalize();
    node
}
