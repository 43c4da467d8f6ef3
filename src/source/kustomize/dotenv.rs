//! The `envs` of a ksops generator. Their dialect is godotenv 1.5's, which differs from kustomize's,
//! from sops's and from that of Rust's libraries, and a value must not change in the move from KSOPS.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::pattern;

type Variables = BTreeMap<String, String>;

/// The error names a line, and none of its text.
pub fn parse(text: &str) -> Result<Variables, String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\A(?:export[^\S\n]+)?([\w.]+(?:[^\S\n]+[\w.]+)*)[^\S\n]*[=:][^\S\n]*")
    });
    let text = text.replace("\r\n", "\n");
    let mut variables = Variables::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = rest.split_once('\n').unwrap_or_default().1.trim_start();
            continue;
        }
        let fault = |cause| {
            let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
            format!("line {line} of the plaintext {cause}")
        };
        let start = NAME
            .captures(rest)
            .ok_or_else(|| fault("is not NAME=VALUE with a name of letters, digits, _ and ."))?;
        let (value, after) = value(&rest[start[0].len()..], &variables)
            .ok_or_else(|| fault("has a quote that is never closed"))?;
        variables.insert(start[1].to_owned(), value);
        rest = after.trim_start();
    }
    Ok(variables)
}

/// The value that `text` starts with, and what follows it.
fn value<'a>(text: &'a str, earlier: &Variables) -> Option<(String, &'a str)> {
    let Some(quote) = text.chars().next().filter(|c| ['"', '\''].contains(c)) else {
        let (line, after) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
        let mut hashes = line.rmatch_indices('#').map(|(at, _)| at);
        let comment = hashes.find(|at| line[..*at].ends_with(is_space));
        let line = line[..comment.unwrap_or(line.len())].trim_matches(is_space);
        return Some((expand(line, earlier), after));
    };
    let mut quotes = text.match_indices(quote).skip(1).map(|(at, _)| at);
    let end = quotes.find(|at| !text[..*at].ends_with('\\'))?;
    let inner = text[..end].trim_matches(quote);
    let value = match quote {
        '"' => expand(&unescape(inner), earlier),
        _ => inner.to_owned(),
    };
    Some((value, &text[end + 1..]))
}

fn is_space(c: char) -> bool {
    " \t\u{b}\u{c}\r\u{85}\u{a0}".contains(c)
}

/// `\$` is left for [`expand`].
fn unescape(text: &str) -> String {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\."));
    static ESCAPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\([^$])"));
    let breaks = PAIR.replace_all(text, |pair: &Captures| match &pair[0] {
        r"\n" => "\n".to_owned(),
        r"\r" => "\r".to_owned(),
        other => other.to_owned(),
    });
    ESCAPED.replace_all(&breaks, "$1").into_owned()
}

/// Names in capitals stand for the file's earlier values, or for nothing.
fn expand(text: &str, earlier: &Variables) -> String {
    static USE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\\)?\$\(?\{?([A-Z0-9_]+)?\}?"));
    if !text.contains('$') {
        return text.to_owned();
    }
    let expanded = USE.replace_all(text, |found: &Captures| {
        match (found.get(1), found.get(2)) {
            (Some(_), _) => found[0][1..].to_owned(),
            (None, Some(name)) => earlier.get(name.as_str()).cloned().unwrap_or_default(),
            (None, None) => found[0].to_owned(),
        }
    });
    expanded.into_owned()
}
