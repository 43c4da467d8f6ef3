//! A parsed document, with aliases and merge keys resolved.

use std::ops::Range;

use super::scalar::Scalar;

/// A value, and where its text is.
#[derive(Clone)]
pub struct Node<'a> {
    /// The value.
    pub content: Content<'a>,
    /// A scalar's bytes, or where a collection starts. `None` if editing that text is unsafe:
    /// it is a block scalar, has a tag or an anchor, or came through an alias or a merge.
    pub(super) span: Option<Range<usize>>,
}

/// The kinds of value.
#[derive(Clone, PartialEq)]
pub enum Content<'a> {
    /// A string, number, boolean or null.
    Scalar(Scalar<'a>),
    /// A sequence.
    Sequence(Vec<Node<'a>>),
    /// A mapping in the text's order. Keys are scalars; of duplicates the last counts.
    Mapping(Vec<(Node<'a>, Node<'a>)>),
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.content == other.content
    }
}

impl<'a> From<Content<'a>> for Node<'a> {
    fn from(content: Content<'a>) -> Self {
        Self {
            content,
            span: None,
        }
    }
}

impl<'a> From<Scalar<'a>> for Node<'a> {
    fn from(scalar: Scalar<'a>) -> Self {
        Content::Scalar(scalar).into()
    }
}

impl<'a> Node<'a> {
    /// A mapping's entries; none for anything else.
    pub fn entries(&self) -> &[(Self, Self)] {
        match &self.content {
            Content::Mapping(entries) => entries,
            _ => &[],
        }
    }

    /// A sequence's items; none for anything else.
    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::Sequence(items) => items,
            _ => &[],
        }
    }

    pub(super) fn entry(&self, key: &str) -> Option<&(Self, Self)> {
        self.entries().iter().rfind(|(name, _)| name.text() == key)
    }

    /// The value at a path of keys.
    pub fn get(&self, path: &[&str]) -> Option<&Self> {
        path.iter()
            .try_fold(self, |node, key| Some(&node.entry(key)?.1))
    }

    /// The text of the scalar at a path of keys, unless it is null or empty.
    pub fn text_at(&self, path: &[&str]) -> Option<&str> {
        let node = self.get(path).filter(|node| !node.is_null())?;
        Some(node.text()).filter(|text| !text.is_empty())
    }

    /// A scalar's text; empty for a collection.
    pub fn text(&self) -> &str {
        match &self.content {
            Content::Scalar(scalar) => scalar.text(),
            _ => "",
        }
    }

    /// Whether it is null.
    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar(scalar) if scalar.is_null())
    }

    /// Whether it is a mapping.
    pub fn is_mapping(&self) -> bool {
        matches!(self.content, Content::Mapping(_))
    }

    /// Sorts keys, drops overridden ones and unifies quoting, so that equal objects look the same.
    pub fn normalize(&mut self) {
        match &mut self.content {
            Content::Scalar(scalar) => scalar.normalize(),
            Content::Sequence(items) => items.iter_mut().for_each(Self::normalize),
            Content::Mapping(entries) => {
                for (key, value) in entries.iter_mut() {
                    key.normalize();
                    value.normalize();
                }
                entries.reverse();
                entries.sort_by(|a, b| a.0.text().cmp(b.0.text()));
                entries.dedup_by(|a, b| a.0.text() == b.0.text());
            }
        }
    }

    /// The same value, no longer borrowing from the text.
    pub fn into_owned(self) -> Node<'static> {
        let content = match self.content {
            Content::Scalar(scalar) => Content::Scalar(scalar.into_owned()),
            Content::Sequence(items) => {
                Content::Sequence(items.into_iter().map(Self::into_owned).collect())
            }
            Content::Mapping(entries) => Content::Mapping(
                entries
                    .into_iter()
                    .map(|(key, value)| (key.into_owned(), value.into_owned()))
                    .collect(),
            ),
        };
        Node {
            content,
            span: self.span,
        }
    }
}
