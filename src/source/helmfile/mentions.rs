//! Finds where a Go template could read helmfile's namespace.
//!
//! Whether the text is ever rendered, and by whom, is not asked: a mention only costs further runs.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use crate::text::byte_pattern;

/// A place in a text that names the namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    pub line: usize,
    pub spelled: String,
    /// Whether it is `.Release.Namespace`, which is never empty for a release that names one.
    pub of_release: bool,
}

/// The first mention of either kind.
pub fn find(text: &[u8]) -> Vec<Mention> {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| byte_pattern(r#"(?-u)[$\w.]*\.Namespace\b|["`]Namespace\\?["`]"#));
    let mut found: Vec<Mention> = Vec::new();
    if memmem::find(text, b"Namespace").is_none() {
        return found;
    }
    for action in actions(text) {
        for field in FIELD.find_iter(&text[action.clone()]) {
            let spelled = String::from_utf8_lossy(field.as_bytes());
            let of_release = spelled.ends_with("Release.Namespace");
            if !spelled.contains("Values.") && found.iter().all(|it| it.of_release != of_release) {
                let before = &text[..action.start + field.start()];
                found.push(Mention {
                    line: 1 + memchr::memchr_iter(b'\n', before).count(),
                    spelled: spelled.into_owned(),
                    of_release,
                });
            }
        }
    }
    found
}

/// Whether a template takes `.Release` as a whole, so that any `.Namespace` may be the release's.
pub fn hands_on_release(text: &[u8]) -> bool {
    let mut ends = memmem::find_iter(text, b".Release").map(|at| at + ".Release".len());
    ends.any(|end| text.get(end) != Some(&b'.'))
}

/// helmfile's own rule for a file that it lists as values, secrets or a patch.
pub fn is_rendered(file: &Path) -> bool {
    file.extension().is_some_and(|end| end == "gotmpl")
}

/// What stands between `{{` and `}}`, comments aside. Strings stay in, since a release's own fields
/// are rendered a second time.
pub fn actions(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + memmem::find(&text[at..], b"{{")? + 2;
        let inside = &text[start..];
        let opening = inside.strip_prefix(b"-").unwrap_or(inside);
        if opening.trim_ascii_start().starts_with(b"/*") {
            at = memmem::find(inside, b"*/").map_or(text.len(), |end| start + end);
            return Some(start..start);
        }
        at = start + length(inside);
        Some(start..at)
    })
}

/// Up to the first `}}` outside a string. An action that is never closed takes all the rest.
fn length(action: &[u8]) -> usize {
    let (mut quote, mut at) = (None, 0);
    while let Some(&byte) = action.get(at) {
        match (quote, byte) {
            (None, b'}') if action.get(at + 1) == Some(&b'}') => return at,
            (None, b'"' | b'\'' | b'`') => quote = Some(byte),
            (Some(b'"' | b'\''), b'\\') => at += 1,
            (Some(b'"' | b'\''), b'\n') => quote = None,
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
        at += 1;
    }
    action.len()
}

#[cfg(test)]
mod tests {
    use super::find;

    #[test]
    fn only_actions_count_and_strings_do_not_end_them() {
        let cases: [(&str, &[(usize, &str)]); 7] = [
            (
                "kind: Namespace\ncreateNamespace: a.Namespace {{ .a }}",
                &[],
            ),
            ("{{ .Values.Namespace }}{{ .Namespaces }}", &[]),
            ("{{- /* }} {{ .Namespace */}}", &[]),
            (
                "\n{{ printf `}}` '}' \"\\\"}}\" .Namespace }}",
                &[(2, ".Namespace")],
            ),
            (
                "{{`{{ .Release.Namespace }}`}}",
                &[(1, ".Release.Namespace")],
            ),
            ("{{ get \"Namespace\" . }}", &[(1, "\"Namespace\"")]),
            (
                "{{ $.Namespace }}\n{{ .Namespace }}\n{{ $r.Release.Namespace",
                &[(1, "$.Namespace"), (3, "$r.Release.Namespace")],
            ),
        ];
        for (text, expected) in cases {
            let found = find(text.as_bytes());
            let found: Vec<_> = found.iter().map(|it| (it.line, &*it.spelled)).collect();
            assert_eq!(found, expected, "{text}");
        }
    }
}
