//! Works round the places where YAML 1.2 is stricter than Argo CD's parser.
//!
//! The changes go into a copy that is only parsed, and keep every byte offset.

use std::borrow::Cow;

use granit_parser::{ErrorKind, ScanError};

/// Stands in for the escape `\'`: an unassigned character that is as long.
const APOSTROPHE: &str = "\u{7bf}";

/// Removes the cause of `error` from `text`. `None` if Go's parser would refuse it too.
pub(super) fn relax(text: &mut String, error: &ScanError) -> Option<()> {
    let at = error.marker().byte_offset()?;
    let rest = text.get(at..)?;
    let (start, replacement) = match error.kind() {
        ErrorKind::CommentNotSeparated | ErrorKind::InvalidBlockScalarHeader => {
            let line = rest.split(['\r', '\n']).next()?;
            let hash = line.find('#')?;
            (at + hash, " ".repeat(line.len() - hash))
        }
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInPlainScalar => {
            let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
            (start, without_tabs(&text[start..]))
        }
        ErrorKind::PlainScalarStartsWithDashFlowIndicator if rest.starts_with('-') => {
            (at, "_".to_owned())
        }
        ErrorKind::UnknownQuotedScalarEscape => (at, escaped_apostrophes(rest)?),
        _ => return None,
    };
    let range = start..start + replacement.len();
    (text.get(range.clone())? != replacement).then(|| text.replace_range(range, &replacement))
}

/// Undoes [`relax`] in a scalar's value, given the scalar's text in the copy and in the original.
pub(super) fn restore<'a>(
    value: Cow<'a, str>,
    relaxed: Option<&str>,
    original: Option<&str>,
) -> Cow<'a, str> {
    match (relaxed, original) {
        _ if relaxed == original => value,
        (Some(relaxed), Some(original)) if relaxed == value => original.to_owned().into(),
        _ => value.replace(APOSTROPHE, "'").into(),
    }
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
