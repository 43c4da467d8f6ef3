//! A document in any of the formats, in file order, with its comments.

use zeroize::Zeroizing;

use super::Error;
use super::scalar::{Bytes, Scalar};

/// The bounds on one file.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Bytes.
    pub size: u64,
    /// Levels of nesting.
    pub depth: usize,
}

#[derive(Clone)]
pub enum Node {
    Null,
    Scalar(Scalar),
    List(Vec<Item>),
    Map(Vec<Item>),
}

#[derive(Clone)]
pub enum Item {
    /// It stands before the entry that it describes, even if written `inline` after it.
    Comment {
        text: Bytes,
        inline: bool,
    },
    Entry(Entry),
}

#[derive(Clone)]
pub struct Entry {
    /// Empty in a list.
    pub key: String,
    pub node: Node,
    pub line: usize,
}

impl Item {
    pub fn entry(key: impl Into<String>, node: Node, line: usize) -> Self {
        let key = key.into();
        Self::Entry(Entry { key, node, line })
    }

    pub fn comment(text: &str, inline: bool) -> Self {
        let text = Zeroizing::new(text.into());
        Self::Comment { text, inline }
    }
}

/// A collection without its comments.
pub fn entries(items: &[Item]) -> impl Iterator<Item = &Entry> {
    items.iter().filter_map(|item| match item {
        Item::Entry(entry) => Some(entry),
        Item::Comment { .. } => None,
    })
}

impl Node {
    pub fn string(text: &str) -> Self {
        Self::Scalar(Scalar::string(text.as_bytes()))
    }
}

/// A value in a format that has only text.
pub fn flat(node: &Node) -> Bytes {
    match node {
        Node::Scalar(scalar) => scalar.printed(),
        Node::Null | Node::List(_) | Node::Map(_) => Bytes::default(),
    }
}

/// What a parser may still spend on the tree.
pub struct Budget {
    left: u64,
    limits: Bounds,
}

impl Budget {
    /// What a node is charged besides its text. It keeps millions of tiny nodes out.
    const NODE: u64 = 32;
    /// Whatever the setting, recursion must fit a thread's stack.
    pub const MAX_DEPTH: usize = 400;

    pub fn new(limits: Bounds) -> Self {
        Self {
            left: limits.size.saturating_mul(2),
            limits,
        }
    }

    /// Pays for one node or comment with `length` bytes of text.
    pub fn spend(&mut self, length: usize) -> Result<(), Error> {
        let left = self.left.checked_sub(Self::NODE + length as u64);
        self.left = left.ok_or(Error::Expands(self.limits.size))?;
        Ok(())
    }

    /// Checks the level of a collection; the top one is 1.
    pub fn enter(&self, depth: usize) -> Result<(), Error> {
        if depth > self.limits.depth.min(Self::MAX_DEPTH) {
            return Err(self.too_deep());
        }
        Ok(())
    }

    pub fn too_deep(&self) -> Error {
        Error::TooDeep(self.limits.depth.min(Self::MAX_DEPTH))
    }

    /// Pays for a copy of `node` inside a collection at level `depth`.
    pub fn spend_copy(&mut self, node: &Node, depth: usize) -> Result<(), Error> {
        match node {
            Node::Null => self.spend(0),
            Node::Scalar(scalar) => self.spend(scalar.text.len()),
            Node::List(items) | Node::Map(items) => {
                self.enter(depth + 1)?;
                self.spend(0)?;
                items.iter().try_for_each(|item| match item {
                    Item::Comment { text, .. } => self.spend(text.len()),
                    Item::Entry(entry) => {
                        self.spend(entry.key.len())?;
                        self.spend_copy(&entry.node, depth + 1)
                    }
                })
            }
        }
    }
}
