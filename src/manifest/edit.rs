//! Sets string fields of a document: in its text where that is safe, otherwise in its parsed form.

use std::ops::Range;

use super::emit::{inline, quoted};
use super::error::Defect;
use super::node::{Content, Node};
use super::scalar::Scalar;

/// The keys to set in a mapping.
#[derive(Default)]
pub(super) struct Patch(Vec<(&'static str, Change)>);

enum Change {
    Text(String),
    Below(Patch),
}

type Splice = (Range<usize>, String);

impl Patch {
    /// Sets the field at `path`, making the mappings on the way.
    pub fn set(&mut self, path: &[&'static str], value: &str) {
        match path {
            [] => {}
            [key] => self.0.push((key, Change::Text(value.to_owned()))),
            [key, rest @ ..] => match self.0.iter_mut().find(|(name, _)| name == key) {
                Some((_, Change::Below(below))) => below.set(rest, value),
                _ => {
                    let mut below = Self::default();
                    below.set(rest, value);
                    self.0.push((key, Change::Below(below)));
                }
            },
        }
    }

    /// `text` with the changes and every other byte as it was. `None` if that cannot be done safely,
    /// as when the changed mapping is shared through an anchor.
    pub fn splice(&self, text: &str, root: &Node) -> Option<String> {
        let mut splices = Vec::new();
        if !self.0.is_empty() {
            self.plan(text, root, &mut splices)?;
        }
        splices.sort_by_key(|(range, _)| range.start);
        let mut out = String::with_capacity(text.len() + 128);
        let mut from = 0;
        for (range, replacement) in splices {
            out.push_str(text.get(from..range.start)?);
            out.push_str(&replacement);
            from = range.end;
        }
        out.push_str(text.get(from..)?);
        Some(out)
    }

    fn plan(&self, text: &str, mapping: &Node, splices: &mut Vec<Splice>) -> Option<()> {
        let start = mapping.span.as_ref()?.start;
        let flow = text.get(start..)?.starts_with('{');
        let mut missing = Vec::new();
        for entry @ (key, change) in &self.0 {
            match (mapping.entry(key), change) {
                (None, _) => missing.push(entry),
                (Some((_, value)), Change::Below(below)) if value.is_mapping() => {
                    below.plan(text, value, splices)?;
                }
                (Some((_, value)), Change::Below(_)) if !value.is_null() => return None,
                (Some((key, value)), _) => {
                    splices.push(replace(text, key, value, &change.on_one_line(flow))?);
                }
            }
        }
        if missing.is_empty() {
            return Some(());
        }
        splices.push(if flow {
            let comma = if mapping.entries().is_empty() {
                ""
            } else {
                ", "
            };
            (start + 1..start + 1, flow_entries(missing) + comma)
        } else {
            insert_in_block(text, mapping, missing)?
        });
        Some(())
    }

    /// Makes the changes in the parsed form. `name` is the mapping's key, for the error.
    pub fn apply(&self, mapping: &mut Node, name: &str) -> Result<(), Defect> {
        if mapping.is_null() {
            *mapping = Content::Mapping(Vec::new()).into();
        }
        let Content::Mapping(entries) = &mut mapping.content else {
            return Err(Defect::NotMapping(name.to_owned()));
        };
        for (key, change) in &self.0 {
            let found = entries.iter().rposition(|(name, _)| name.text() == *key);
            let index = found.unwrap_or_else(|| {
                let empty = Content::Mapping(Vec::new());
                entries.push((Scalar::string(*key).into(), empty.into()));
                entries.len() - 1
            });
            match change {
                Change::Text(text) => entries[index].1 = Scalar::string(text.clone()).into(),
                Change::Below(below) => below.apply(&mut entries[index].1, key)?,
            }
        }
        Ok(())
    }
}

impl Change {
    /// In a flow mapping it is JSON, so that a JSON document stays one.
    fn on_one_line(&self, flow: bool) -> String {
        match self {
            Self::Text(text) if flow => quoted(text),
            Self::Text(text) => inline(&Scalar::string(text.as_str())),
            Self::Below(below) => format!("{{{}}}", flow_entries(&below.0)),
        }
    }
}

fn flow_entries<'a>(entries: impl IntoIterator<Item = &'a (&'static str, Change)>) -> String {
    let entries = entries.into_iter();
    let entries = entries.map(|(key, change)| format!("\"{key}\": {}", change.on_one_line(true)));
    entries.collect::<Vec<_>>().join(", ")
}

/// The entries, each after `new_line`: a line break and the mapping's indentation.
fn block_entries<'a>(
    entries: impl IntoIterator<Item = &'a (&'static str, Change)>,
    new_line: &str,
) -> String {
    let entry = |(key, change): &(&str, Change)| match change {
        Change::Text(_) => format!("{new_line}{key}: {}", change.on_one_line(false)),
        Change::Below(below) => {
            let below = block_entries(&below.0, &format!("{new_line}  "));
            format!("{new_line}{key}:{below}")
        }
    };
    entries.into_iter().map(entry).collect()
}

/// Puts `new` in place of a scalar, which may be nothing at all.
fn replace(text: &str, key: &Node, value: &Node, new: &str) -> Option<Splice> {
    let Content::Scalar(scalar) = &value.content else {
        return None;
    };
    let span = value.span.clone()?;
    let key_end = key.span.as_ref()?.end;
    let after_colon = text.get(key_end..)?.trim_start_matches([' ', '\t']);
    let colon_end = text.len() - after_colon.strip_prefix(':')?.len();
    if scalar.is_null() && scalar.text().is_empty() {
        Some((colon_end..colon_end, format!(" {new}")))
    } else if text[span.end..].starts_with('#') {
        Some((span, format!("{new} ")))
    } else {
        Some((span, new.to_owned()))
    }
}

/// Adds entries below `name` if that is a simple line, and otherwise above the first key.
fn insert_in_block(
    text: &str,
    mapping: &Node,
    entries: Vec<&(&'static str, Change)>,
) -> Option<Splice> {
    let first = mapping.entries().first()?.0.span.as_ref()?.start;
    let line_start = text.get(..first)?.rfind('\n').map_or(0, |end| end + 1);
    let indent = &text[line_start..first];
    if indent.contains(|c| c != ' ') || mapping.span.as_ref()?.start != first {
        return None;
    }
    let crlf = text[..line_start].ends_with("\r\n");
    let new_line = format!("{}{indent}", if crlf { "\r\n" } else { "\n" });
    let lines = block_entries(entries, &new_line);

    let name = mapping
        .get(&["name"])
        .filter(|name| !name.text().is_empty());
    Some(match name.and_then(|name| name.span.as_ref()) {
        Some(name) => {
            let rest = text.get(name.end..)?;
            let at = name.end + rest.find(['\r', '\n']).unwrap_or(rest.len());
            (at..at, lines)
        }
        None => (
            first..first,
            format!("{}{new_line}", &lines[new_line.len()..]),
        ),
    })
}
