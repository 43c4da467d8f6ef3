//! Writes a parsed document as block YAML. Every scalar keeps its type, and numbers their spelling.

use std::fmt::Write;

use super::node::{Content, Node};
use super::scalar::{Notation, Scalar};

/// A parser looks no further than 1024 characters for a key's colon.
const MAX_SIMPLE_KEY: usize = 1000;

impl Node<'_> {
    /// The value as a YAML document, without comments or anchors.
    pub fn to_yaml(&self) -> String {
        let mut out = String::new();
        write_node(&mut out, self, 0);
        out
    }
}

/// Writes from the current position, which is in column `indent` for a block collection.
fn write_node(out: &mut String, node: &Node, indent: usize) {
    let continue_at = |out: &mut String, index: usize| {
        if index > 0 {
            pad(out, indent);
        }
    };
    match &node.content {
        Content::Scalar(scalar) if indent > 0 && fits_literal(scalar) => {
            write_literal(out, &scalar.text, indent);
        }
        Content::Scalar(scalar) => {
            out.push_str(&inline(scalar));
            out.push('\n');
        }
        Content::Sequence(items) if items.is_empty() => out.push_str("[]\n"),
        Content::Mapping(entries) if entries.is_empty() => out.push_str("{}\n"),
        Content::Sequence(items) => {
            for (index, item) in items.iter().enumerate() {
                continue_at(out, index);
                out.push_str("- ");
                write_node(out, item, indent + 2);
            }
        }
        Content::Mapping(entries) => {
            for (index, (key, value)) in entries.iter().enumerate() {
                continue_at(out, index);
                write_key(out, key, indent);
                if is_block(value) {
                    out.push('\n');
                    pad(out, indent + 2);
                } else {
                    out.push(' ');
                }
                write_node(out, value, indent + 2);
            }
        }
    }
}

fn write_key(out: &mut String, key: &Node, indent: usize) {
    let key = match &key.content {
        Content::Scalar(key) => inline(key),
        _ => "null".to_owned(),
    };
    if key.len() > MAX_SIMPLE_KEY {
        let _ = writeln!(out, "? {key}");
        pad(out, indent);
    } else {
        out.push_str(&key);
    }
    out.push(':');
}

fn is_block(node: &Node) -> bool {
    match &node.content {
        Content::Scalar(_) => false,
        Content::Sequence(items) => !items.is_empty(),
        Content::Mapping(entries) => !entries.is_empty(),
    }
}

fn pad(out: &mut String, width: usize) {
    out.extend(std::iter::repeat_n(' ', width));
}

fn fits_literal(scalar: &Scalar) -> bool {
    !matches!(scalar.form, Notation::Tagged(_))
        && scalar.text.contains('\n')
        && !scalar.text.trim().is_empty()
        && !scalar
            .text
            .contains(|c| needs_escape(c) && c != '\n' && c != '\t')
}

fn write_literal(out: &mut String, text: &str, indent: usize) {
    out.push('|');
    if text.starts_with([' ', '\t', '\n']) {
        out.push('2');
    }
    match text.len() - text.trim_end_matches('\n').len() {
        0 => out.push('-'),
        1 => {}
        _ => out.push('+'),
    }
    out.push('\n');
    for line in text.split_terminator('\n') {
        if !line.is_empty() {
            pad(out, indent);
        }
        out.push_str(line);
        out.push('\n');
    }
}

/// The scalar on one line, for a block context.
pub(super) fn inline(scalar: &Scalar) -> String {
    match scalar.form {
        Notation::Plain if scalar.text.is_empty() => "null".to_owned(),
        Notation::Plain if fits_plain(&scalar.text) => scalar.text.to_string(),
        Notation::Tagged(tag) => format!("!!{tag} {}", quoted(&scalar.text)),
        Notation::Plain | Notation::Text => quoted(&scalar.text),
    }
}

fn fits_plain(text: &str) -> bool {
    let indicator = |c| " ?:,[]{}#&*!|>'\"%@`".contains(c);
    !(text.starts_with(indicator)
        || text.ends_with([' ', ':'])
        || text == "-"
        || ["- ", "---", "..."].iter().any(|it| text.starts_with(it))
        || text.contains(": ")
        || text.contains(" #")
        || text.contains(needs_escape))
}

/// The text in double quotes.
pub(super) fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if needs_escape(c) => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
    out
}

/// Characters that YAML 1.1 forbids or takes for a line break.
fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}
