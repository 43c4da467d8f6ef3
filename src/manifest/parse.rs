//! Parses one document, accepting what Argo CD's parser accepts.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};

use super::error::Defect;
use super::node::{Content, Node};
use super::relax::{self, relax};
use super::scalar::{Notation, Scalar};

/// How deep values may nest, aliases included. It bounds every recursion over a [`Node`].
const MAX_DEPTH: usize = 256;
/// How many bytes the copies that anchors and aliases make may take in one answer, besides a
/// multiple of its text.
const MAX_COPIED: usize = 64 << 20;
const COPIES_OF_TEXT: usize = 2;
/// How many values may be held in parsed form at once. Each takes about 100 bytes, for 2 of text.
const MAX_VALUES: usize = 4_000_000;
/// How often one document is parsed again after [`relax`].
const MAX_RELAXATIONS: usize = 200;

/// What the documents of one answer may still take, so that many small ones cannot add up.
#[derive(Clone, Copy)]
pub(super) struct Room {
    copied: usize,
    values: usize,
}

impl Room {
    pub(super) fn for_text(bytes: usize) -> Self {
        Self {
            copied: MAX_COPIED.saturating_add(bytes.saturating_mul(COPIES_OF_TEXT)),
            values: MAX_VALUES,
        }
    }

    /// Parses a document that stays in memory beside the others. After one that fails no copies
    /// are made, or each further one could take the time to fill all the room.
    pub(super) fn hold<'a>(&mut self, text: &'a str) -> Result<Node<'a>, Defect> {
        let root = parse_within(text, self);
        match &root {
            Ok(root) => self.keep(root),
            Err(_) => self.copied = 0,
        }
        root
    }

    /// Counts a value that outlives the parsing of its document.
    pub(super) fn keep(&mut self, node: &Node) {
        self.values = self.values.saturating_sub(1);
        node.items().iter().for_each(|item| self.keep(item));
        for (key, value) in node.entries() {
            self.keep(key);
            self.keep(value);
        }
    }
}

/// The document's root; null if it has none.
pub(super) fn parse(text: &str) -> Result<Node<'_>, Defect> {
    parse_within(text, &mut Room::for_text(text.len()))
}

/// As [`parse`], for one of several documents.
pub(super) fn parse_within<'a>(text: &'a str, room: &mut Room) -> Result<Node<'a>, Defect> {
    let mut error = match build(text, text, room) {
        Ok(root) => return Ok(root),
        Err(error) => error,
    };
    let mut relaxed = text.to_owned();
    for _ in 0..MAX_RELAXATIONS {
        if relax(&mut relaxed, &error).is_none() {
            break;
        }
        match build(&relaxed, text, room) {
            Ok(root) => return Ok(root.into_owned()),
            Err(next) => error = next,
        }
    }
    let header = usize::from(text.starts_with(super::split::SOURCE));
    let (line, cause) = describe(text, &error);
    let line = line.saturating_sub(header).max(1);
    Err(Defect::Syntax { line, cause })
}

/// As [`parse`], for text that no parser has passed yet: there a tab may well be a mistake.
/// The error is a line and a cause.
pub(super) fn parse_strictly(text: &str) -> Result<Node<'_>, (usize, String)> {
    build(text, text, &mut Room::for_text(text.len())).map_err(|error| describe(text, &error))
}

fn describe(text: &str, error: &ScanError) -> (usize, String) {
    let before = error.marker().byte_offset().and_then(|at| text.get(..at));
    let line = before.map_or(error.marker().line(), |it| it.matches('\n').count() + 1);
    let cause = match error.kind() {
        // The parser's own message would show a character of what may be a secret.
        ErrorKind::UnexpectedCharacter { .. } => "unexpected character".to_owned(),
        _ => error.info(),
    };
    (line, cause)
}

/// A node with the measures that bound its copies.
#[derive(Clone)]
struct Measured<'a> {
    node: Node<'a>,
    bytes: usize,
    depth: usize,
}

/// A collection whose end has not come yet.
struct Open<'a> {
    collection: Measured<'a>,
    anchor: usize,
    key: Option<Node<'a>>,
}

/// `text` is `original`, or what [`relax`] made of it. Only a success takes from `room`.
fn build<'a>(text: &'a str, original: &str, room: &mut Room) -> Result<Node<'a>, ScanError> {
    let relaxed = !std::ptr::eq(text, original);
    let options = granit_parser::options! {
        emit_comments: false,
        bom_inside_document_as_content: true,
    };
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, Measured> = HashMap::new();
    let (mut copied, mut values) = (0, 0);
    let mut root = None;
    for next in Parser::new_from_str_with_options(text, options) {
        let (event, span) = next?;
        let refuse = |cause: &str| ScanError::new(span.start, cause);
        let mut copy_of = |original: &Measured<'a>| {
            copied += original.bytes;
            let too_much =
                "aliases expand to too much, here and in the documents before; use fewer";
            (copied <= room.copied)
                .then(|| original.clone())
                .ok_or_else(|| refuse(too_much))
        };
        let editable = |anchor: usize, tag: &Option<Cow<Tag>>| {
            span.byte_range().filter(|_| anchor == 0 && tag.is_none())
        };
        let (mut done, anchor) = match event {
            Event::Scalar {
                mut value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                if matches!(
                    style,
                    ScalarStyle::Plain {
                        implicit: false,
                        ..
                    }
                ) && let Some(rest) = span.end.byte_offset().and_then(|end| text.get(end..))
                    && relax::colon_of_scalar(rest).is_some()
                {
                    return Err(ScanError::new(
                        span.end,
                        "a value ends in a colon; quote it",
                    ));
                }
                if relaxed {
                    value = relax::restore(value, span.slice(text), span.slice(original));
                }
                let span = editable(anchor_id, &tag);
                (scalar(value, style, tag.as_deref(), span), anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => {
                open.push(Open::new(Content::Sequence(Vec::new()), None, anchor_id));
                continue;
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                let span = editable(anchor_id, &tag);
                open.push(Open::new(Content::Mapping(Vec::new()), span, anchor_id));
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => match open.pop() {
                Some(closed) => (closed.collection, closed.anchor),
                None => continue,
            },
            Event::Alias { anchor_id, .. } => {
                let target = anchors.get(&anchor_id);
                let target = target.ok_or_else(|| refuse("an anchor contains itself"))?;
                (copy_of(target)?, 0)
            }
            _ => continue,
        };
        if anchor != 0 {
            done.node.span = None;
            anchors.insert(anchor, copy_of(&done)?);
        }
        values += 1;
        if values > room.values {
            return Err(refuse(
                "there are too many values; split the app, or its lists of objects",
            ));
        }
        if done.depth > MAX_DEPTH {
            return Err(refuse("values are nested too deeply"));
        }
        match open.last_mut() {
            Some(parent) => parent.add(done).map_err(refuse)?,
            None if root.is_some() => return Err(refuse("text follows the end of the object")),
            None => root = Some(done.node),
        }
    }
    room.copied -= copied;
    Ok(root.unwrap_or_else(|| {
        Node::from(Scalar {
            text: "".into(),
            form: Notation::Plain,
        })
    }))
}

fn scalar<'a>(
    mut text: Cow<'a, str>,
    style: ScalarStyle,
    tag: Option<&Tag>,
    mut span: Option<Range<usize>>,
) -> Measured<'a> {
    let mut form = Notation::Text;
    match style {
        ScalarStyle::Plain { implicit, .. } => {
            form = Notation::Plain;
            if implicit {
                text = "".into();
            }
        }
        ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. } => {}
        _ => span = None,
    }
    if let Some(tag) = tag {
        form = ["binary", "bool", "float", "int", "null"]
            .into_iter()
            .find(|name| tag.handle() == "tag:yaml.org,2002:" && tag.suffix() == *name)
            .map_or(Notation::Text, Notation::Tagged);
    }
    Measured {
        bytes: size_of::<Node>() + text.len(),
        depth: 0,
        node: Node {
            content: Content::Scalar(Scalar { text, form }),
            span,
        },
    }
}

impl<'a> Open<'a> {
    fn new(content: Content<'a>, span: Option<Range<usize>>, anchor: usize) -> Self {
        Self {
            collection: Measured {
                node: Node { content, span },
                bytes: size_of::<Node>(),
                depth: 1,
            },
            anchor,
            key: None,
        }
    }

    fn add(&mut self, child: Measured<'a>) -> Result<(), &'static str> {
        let Measured { node, bytes, depth } = &mut self.collection;
        *bytes += child.bytes;
        *depth = (*depth).max(child.depth + 1);
        match (&mut node.content, self.key.take()) {
            (Content::Sequence(items), _) => items.push(child.node),
            (Content::Mapping(entries), Some(key)) if is_merge(&key) => {
                node.span = None;
                merge(entries, child.node)?;
            }
            (Content::Mapping(entries), Some(key)) => entries.push((key, child.node)),
            _ if child.depth == 0 => self.key = Some(child.node),
            _ => return Err("a key is not a string; is there an unrendered {{ }}?"),
        }
        Ok(())
    }
}

fn is_merge(key: &Node) -> bool {
    matches!(&key.content, Content::Scalar(key) if key.form == Notation::Plain && key.text == "<<")
}

/// In Go's parser a merge overrides the keys above it, and of several the first wins.
fn merge<'a>(entries: &mut Vec<(Node<'a>, Node<'a>)>, from: Node<'a>) -> Result<(), &'static str> {
    let sources = match from.content {
        Content::Sequence(sources) => sources,
        _ => vec![from],
    };
    for source in sources.into_iter().rev() {
        let Content::Mapping(merged) = source.content else {
            return Err("only mappings can be merged with <<");
        };
        entries.extend(merged);
    }
    Ok(())
}
