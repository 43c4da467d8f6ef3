//! YAML events to the tree, with comments placed where sops places them.

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Options, Parser, Placement, Span, StructureStyle, Tag};

use super::super::error::{Error, syntax};
use super::super::resolve::resolve;
use super::super::scalar::{Scalar, ScalarKind};
use super::super::tree::{Budget, Item, Node};

pub fn read(text: &str, budget: Budget) -> Result<Vec<Vec<Item>>, Error> {
    let mut options = Options::default();
    // The budget is the limit; these only bound how far the scanner runs ahead of it.
    options.flow_nesting_limit = Budget::MAX_DEPTH + 1;
    options.block_nesting_limit = Budget::MAX_DEPTH + 1;
    options.max_buffered_comment_events = 1 << 16;
    let mut reader = YamlReader {
        budget,
        documents: Vec::new(),
        open: Vec::new(),
        comments: Vec::new(),
        anchors: HashMap::new(),
    };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| match error.kind() {
            granit_parser::ErrorKind::RecursionLimitExceeded => reader.budget.too_deep(),
            _ => syntax("YAML", error.marker().line(), &error.info()),
        })?;
        reader.event(event, &span)?;
    }
    if let Some(last) = reader.documents.last_mut() {
        last.extend(reader.comments.into_iter().map(|(_, comment)| comment));
    }
    Ok(reader.documents)
}

struct YamlReader {
    budget: Budget,
    documents: Vec<Vec<Item>>,
    open: Vec<Collection>,
    /// Comments that wait for the next entry, with their columns.
    comments: Vec<(usize, Item)>,
    anchors: HashMap<usize, Node>,
}

#[derive(Default)]
struct Collection {
    map: bool,
    flow: bool,
    column: usize,
    anchor: usize,
    items: Vec<Item>,
    keys: HashSet<String>,
    /// The key and line of the entry whose value is being read.
    current: Option<(String, usize)>,
    /// The line on which the last entry's value ended.
    last_line: usize,
}

impl YamlReader {
    fn event(&mut self, event: Event<'_>, span: &Span) -> Result<(), Error> {
        let line = span.start.line();
        match event {
            Event::Comment {
                value, placement, ..
            } => {
                self.budget.spend(value.len())?;
                self.comment(&value, placement == Placement::Right, span);
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                self.budget.spend(value.len())?;
                let node = if self.wants_key() {
                    Node::string(&value)
                } else {
                    scalar(&value, style.is_plain(), tag.as_deref())
                        .ok_or_else(|| syntax("YAML", line, "a value does not fit its tag"))?
                };
                self.anchor(anchor_id, &node)?;
                // A block scalar's span runs into the line after it.
                let last_line = if value.contains('\n') {
                    line
                } else {
                    span.end.line()
                };
                self.leaf(node, line, last_line)?;
            }
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id);
                let node = node.ok_or_else(|| syntax("YAML", line, "an alias contains itself"))?;
                self.budget.spend_copy(node, self.open.len())?;
                self.leaf(node.clone(), line, line)?;
            }
            Event::MappingStart {
                style, anchor_id, ..
            } => self.start(true, style, anchor_id, span)?,
            Event::SequenceStart {
                style, anchor_id, ..
            } => {
                self.start(false, style, anchor_id, span)?;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => self.end(line)?,
            _ => {}
        }
        Ok(())
    }

    fn wants_key(&self) -> bool {
        self.open
            .last()
            .is_some_and(|top| top.map && top.current.is_none())
    }

    fn anchor(&mut self, id: usize, node: &Node) -> Result<(), Error> {
        if id != 0 {
            self.budget.spend_copy(node, 0)?;
            self.anchors.insert(id, node.clone());
        }
        Ok(())
    }

    fn comment(&mut self, text: &str, after_code: bool, span: &Span) {
        match self.open.last_mut() {
            Some(top) if after_code && top.current.is_some() => {
                top.items.push(Item::comment(text, true));
            }
            // A block scalar's comment stands on the line before its text.
            Some(top) if after_code && span.start.line() <= top.last_line => {
                let at = top.items.len().saturating_sub(1);
                top.items.insert(at, Item::comment(text, true));
            }
            _ => self
                .comments
                .push((span.start.col(), Item::comment(text, false))),
        }
    }

    /// Opens an entry in the innermost collection, below the comments that were waiting.
    fn begin_entry(&mut self, key: String, line: usize) {
        if let Some(top) = self.open.last_mut()
            && top.current.is_none()
        {
            top.items
                .extend(self.comments.drain(..).map(|(_, comment)| comment));
            top.current = Some((key, line));
        }
    }

    fn leaf(&mut self, node: Node, line: usize, last_line: usize) -> Result<(), Error> {
        if !self.wants_key() {
            self.begin_entry(String::new(), line);
            return self.finish_entry(node, last_line);
        }
        let Node::Scalar(key) = node else {
            return Err(syntax("YAML", line, "a key is not text"));
        };
        let key = key.lossy().into_owned();
        if self
            .open
            .last_mut()
            .is_some_and(|top| !top.keys.insert(key.clone()))
        {
            let key = key.chars().take(200).collect();
            return Err(Error::DuplicateKey { key, line });
        }
        self.begin_entry(key, line);
        Ok(())
    }

    fn finish_entry(&mut self, node: Node, last_line: usize) -> Result<(), Error> {
        match (self.open.last_mut(), node) {
            (Some(top), node) => {
                let (key, line) = top.current.take().unwrap_or_default();
                top.items.push(Item::entry(key, node, line));
                top.last_line = last_line;
            }
            (None, Node::Map(items)) => self.documents.push(items),
            (None, Node::Null) => {}
            (None, _) => return Err(syntax("YAML", last_line, "the document is not a map")),
        }
        Ok(())
    }

    fn start(
        &mut self,
        map: bool,
        style: StructureStyle,
        anchor: usize,
        span: &Span,
    ) -> Result<(), Error> {
        if self.wants_key() {
            return Err(syntax("YAML", span.start.line(), "a key is not text"));
        }
        self.budget.enter(self.open.len() + 1)?;
        self.budget.spend(0)?;
        self.begin_entry(String::new(), span.start.line());
        self.open.push(Collection {
            map,
            flow: style == StructureStyle::Flow,
            column: span.start.col(),
            anchor,
            ..Collection::default()
        });
        Ok(())
    }

    fn end(&mut self, line: usize) -> Result<(), Error> {
        let Some(mut done) = self.open.pop() else {
            return Ok(());
        };
        // Trailing comments stay if they are indented as this collection's entries are.
        let inside = |column: usize| match self.open.last() {
            Some(parent) if !done.flow => column > parent.column && column >= done.column,
            _ => true,
        };
        let count = self
            .comments
            .iter()
            .take_while(|(column, _)| inside(*column))
            .count();
        done.items
            .extend(self.comments.drain(..count).map(|(_, comment)| comment));
        let node = if done.map {
            Node::Map(done.items)
        } else {
            Node::List(done.items)
        };
        self.anchor(done.anchor, &node)?;
        self.finish_entry(node, if done.flow { line } else { 0 })
    }
}

fn scalar(text: &str, plain: bool, tag: Option<&Tag>) -> Option<Node> {
    let name = tag.map(|tag| {
        tag.suffix_in_namespace("tag:yaml.org,2002:")
            .unwrap_or_default()
    });
    match name.as_deref() {
        None if plain => Some(resolve(text).unwrap_or_else(|| Node::string(text))),
        Some("binary") => {
            let digits: String = text.split_whitespace().collect();
            Some(Node::Scalar(Scalar::string(
                &BASE64_STANDARD.decode(digits).ok()?,
            )))
        }
        Some("float") => match resolve(text)? {
            Node::Scalar(int) if int.kind == ScalarKind::Int => {
                Some(Node::Scalar(Scalar::float(int.number())))
            }
            other => Some(other),
        },
        Some("int" | "bool" | "null" | "timestamp") => resolve(text),
        _ => Some(Node::string(text)),
    }
}
