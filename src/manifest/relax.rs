//! Works round the places where YAML 1.2 is stricter than Argo CD's parser.
//!
//! The changes go into a copy that is only parsed, and keep every byte offset.

use std::borrow::Cow;

use granit_parser::{ErrorKind, ScanError};

/// Stands in for the escape `\'`: an unassigned character that is as long.
const APOSTROPHE: &str = "\u{7bf}";
/// Stands in for a `-` or `:` that Go's parser takes as the last character of a plain scalar.
const LETTER: &str = "_";

/// Removes the cause of `error` from `text`. `None` if Go's parser would refuse it too.
pub(super) fn relax(text: &mut String, error: &ScanError) -> Option<()> {
    let at = error.marker().byte_offset()?;
    let rest = text.get(at..)?;
    let line = rest.split(['\r', '\n']).next()?;
    let line_start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let (start, replacement) = match error.kind() {
        ErrorKind::CommentNotSeparated | ErrorKind::InvalidBlockScalarHeader => {
            let hash = line.find('#')?;
            (at + hash, " ".repeat(line.len() - hash))
        }
        ErrorKind::InvalidBlockScalarIndent if line.trim_start().starts_with('#') => {
            (at, " ".repeat(line.len()))
        }
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInPlainScalar => (line_start, without_tabs(&text[line_start..])),
        ErrorKind::UnknownQuotedScalarEscape => (at, escaped_apostrophes(rest)?),
        ErrorKind::SimpleKeyExpected if line.starts_with(['|', '>']) => {
            let key_end = end_of_content(&text[..at])?;
            (key_end, " ".repeat(at - key_end))
        }
        ErrorKind::PlainScalarStartsWithDashFlowIndicator if line.starts_with('-') => {
            (at, LETTER.to_owned())
        }
        ErrorKind::Custom(_) | ErrorKind::InvalidColonPlacement => {
            (at + colon_of_scalar(rest)?, LETTER.to_owned())
        }
        _ => return None,
    };
    let range = start..start + replacement.len();
    (text.get(range.clone())? != replacement).then(|| text.replace_range(range, &replacement))
}

/// Where in `rest`, the text after a plain scalar, is a colon that Go's parser counts to that
/// scalar: `[nginx:]` holds a string there, and a mapping in YAML 1.2.
pub(super) fn colon_of_scalar(rest: &str) -> Option<usize> {
    let after = rest.trim_ascii_start().strip_prefix(':')?;
    let at = rest.len() - after.len() - 1;
    after.starts_with([',', ']', '}']).then_some(at)
}

/// Undoes [`relax`] in a scalar's value, given the scalar's text in the copy and in the original.
pub(super) fn restore<'a>(
    value: Cow<'a, str>,
    relaxed: Option<&str>,
    original: Option<&str>,
) -> Cow<'a, str> {
    let last = original.and_then(|it| it.chars().next_back());
    match (value.strip_suffix(LETTER), last) {
        _ if relaxed == original => value,
        (Some(head), Some(last @ ('-' | ':'))) => format!("{head}{last}").into(),
        _ => value.replace(APOSTROPHE, "'").into(),
    }
}

/// Where `text` ends without its last blank lines and comments. A block scalar's `|` may stand
/// directly below its key, as `toYaml | nindent` puts it; blanking from here joins the two.
fn end_of_content(text: &str) -> Option<usize> {
    let mut start = text.len();
    text.split_inclusive('\n').rev().find_map(|line| {
        start -= line.len();
        let content = line.split(" #").next()?.trim_end();
        let is_content = !content.is_empty() && !content.trim_start().starts_with('#');
        is_content.then_some(start + content.len())
    })
}

/// The first lines of `text` that have a tab in their indentation, with spaces instead.
fn without_tabs(text: &str) -> String {
    text.split_inclusive('\n')
        .map(|line| line.split_at(line.len() - line.trim_start_matches([' ', '\t']).len()))
        .take_while(|(indent, _)| indent.contains('\t'))
        .map(|(indent, rest)| " ".repeat(indent.len()) + rest)
        .collect()
}

/// The double-quoted scalar that `text` starts with, with a stand-in for each `\'`.
fn escaped_apostrophes(text: &str) -> Option<String> {
    let inside = text.strip_prefix('"').unwrap_or(text);
    let mut out = text[..text.len() - inside.len()].to_owned();
    let mut chars = inside.chars();
    loop {
        match chars.next()? {
            '"' => return Some(out),
            '\\' => match chars.next()? {
                '\'' => out.push_str(APOSTROPHE),
                escaped => out.extend(['\\', escaped]),
            },
            other => out.push(other),
        }
    }
}
