//! Reads the files that describe an app, with errors that name the field.
//!
//! Scalars keep their spelling, so a version written as `1.10` is not taken for `1.1`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, bail};

use crate::config::parse_bool;
use crate::manifest::{Content, Node, parse_file};

/// The documents of a file, or of stdin for `-`. `name` is what to call it.
pub fn documents(path: &Path, name: &str) -> anyhow::Result<Vec<Node<'static>>> {
    let mut bytes = Vec::new();
    let input = match path == Path::new("-") {
        true => std::io::stdin().read_to_end(&mut bytes),
        false => File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    input.with_context(|| format!("cannot read {name}"))?;
    let text = crate::text::decode(&bytes);
    let documents = parse_file(&text).map_err(|cause| anyhow!("{name}: {cause}"))?;
    Ok(documents.into_iter().map(Node::into_owned).collect())
}

/// A field that may be absent. Null counts as absent.
#[derive(Clone)]
pub struct Field<'a> {
    node: Option<&'a Node<'a>>,
    path: String,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a Node<'a>) -> Self {
        Self::new(Some(node), String::new())
    }

    fn new(node: Option<&'a Node<'a>>, path: String) -> Self {
        let node = node.filter(|node| !node.is_null());
        Self { node, path }
    }

    pub fn node(&self) -> Option<&'a Node<'a>> {
        self.node
    }

    pub fn path(&self) -> &str {
        self.path.trim_start_matches('.')
    }

    /// The field `key` of this mapping.
    pub fn get(&self, key: &str) -> Self {
        let node = self.node.and_then(|node| node.get(&[key]));
        Self::new(node, format!("{}.{key}", self.path))
    }

    /// The scalar, exactly as written.
    pub fn text(&self) -> anyhow::Result<Option<&'a str>> {
        match self.node.map(|node| &node.content) {
            None => Ok(None),
            Some(Content::Scalar(scalar)) => Ok(Some(scalar.text())),
            Some(_) => bail!("{} must be a string", self.path()),
        }
    }

    /// A name or a path, without stray spaces. Empty counts as absent.
    pub fn word(&self) -> anyhow::Result<Option<&'a str>> {
        Ok(self.text()?.map(str::trim).filter(|word| !word.is_empty()))
    }

    pub fn required(&self) -> anyhow::Result<&'a str> {
        self.word()?
            .ok_or_else(|| anyhow!("{} is missing", self.path()))
    }

    pub fn flag(&self) -> anyhow::Result<bool> {
        let flag = self.word()?.map_or(Some(false), parse_bool);
        flag.ok_or_else(|| anyhow!("{} must be true or false", self.path()))
    }

    pub fn items(&self) -> anyhow::Result<Vec<Self>> {
        let item = |(index, item)| Self::new(Some(item), format!("{}[{index}]", self.path));
        match self.node.map(|node| &node.content) {
            None => Ok(Vec::new()),
            Some(Content::Sequence(items)) => Ok(items.iter().enumerate().map(item).collect()),
            Some(_) => bail!("{} must be a list", self.path()),
        }
    }

    /// A list of scalars.
    pub fn texts(&self) -> anyhow::Result<Vec<&'a str>> {
        let items = self.items()?.into_iter();
        items
            .map(|item| Ok(item.text()?.unwrap_or_default()))
            .collect()
    }

    pub fn entries(&self) -> anyhow::Result<Vec<(&'a str, Self)>> {
        let entry = |(key, _): &'a (Node, Node)| (key.text(), self.get(key.text()));
        match self.node {
            None => Ok(Vec::new()),
            Some(node) if node.is_mapping() => Ok(node.entries().iter().map(entry).collect()),
            Some(_) if self.path.is_empty() => bail!("it must hold a mapping"),
            Some(_) => bail!("{} must be a mapping", self.path()),
        }
    }

    /// Refuses any other key, since a mistyped one would silently change what is rendered.
    pub fn only(&self, known: &[&str]) -> anyhow::Result<()> {
        match self.entries()?.iter().find(|(key, _)| !known.contains(key)) {
            Some((_, field)) => bail!(
                "{} is unknown; the fields are {}",
                field.path(),
                known.join(", ")
            ),
            None => Ok(()),
        }
    }
}
