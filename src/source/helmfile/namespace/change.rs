//! What an edit makes of a file's text.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use base64::prelude::*;
use regex::bytes::Regex;

use crate::text::{byte_pattern, pattern};

/// helmfile cuts a state file here, and renders each part with what the earlier ones have set.
const BETWEEN_PARTS: &[u8] = b"\n---\n";

/// A label with the namespace that a release names itself, which `--namespace` would hide.
pub const OWN_NAMESPACE: &str = "tiphys-namespace";

/// What is added to each state file, beside what the choice takes.
#[derive(Clone, Copy)]
pub enum Parts<'a> {
    None,
    /// The label [`OWN_NAMESPACE`].
    Label,
    /// A template with the namespace, which each release inherits before the file's own defaults.
    Inherited(Option<&'a HashMap<PathBuf, Vec<String>>>),
}

/// What becomes of a file.
pub enum Change {
    /// A state file, or a base.
    State(Amendment),
    /// A template of an environment's values is rendered with this namespace. helmfile gives it none.
    Render { namespace: String },
}

/// How a state file changes.
#[derive(Default)]
pub struct Amendment {
    /// Where its `needs` are to look, since all its releases are moved there.
    pub needs_in: Option<String>,
    /// What its own text, which must be a template, finds in `.Namespace`.
    pub rendered_with: Option<String>,
    /// One more part, unless empty.
    pub part: String,
    /// How often helmfile loads it, if that is known. Later readings are a template's.
    pub loads: Option<usize>,
    /// Whether nothing would show that a template's reading was taken for a loading.
    pub must_be_seen: bool,
}

impl Amendment {
    pub fn is_empty(&self) -> bool {
        self.needs_in.is_none() && self.rendered_with.is_none() && self.part.is_empty()
    }
}

impl Change {
    pub fn applied_to(&self, own: &[u8]) -> Vec<u8> {
        let amendment = match self {
            Self::Render { namespace } => return rendered(own, namespace),
            Self::State(amendment) => amendment,
        };
        let moved = amendment.needs_in.as_ref();
        let moved = moved.and_then(|namespace| with_needs_in(own, namespace));
        let mut text = moved.unwrap_or_else(|| own.into());
        if let Some(namespace) = &amendment.rendered_with {
            text = rendered_by_part(&text, namespace);
        }
        if !amendment.part.is_empty() {
            text.extend([BETWEEN_PARTS, amendment.part.as_bytes()].concat());
        }
        text
    }
}

fn rendered(template: &[u8], namespace: &str) -> Vec<u8> {
    let [own, namespace] = [template, namespace.as_bytes()].map(|it| BASE64_STANDARD.encode(it));
    let rest = r#""Environment" .Environment "Values" .Values "StateValues" .StateValues"#;
    format!(r#"{{{{ tpl (b64dec "{own}") (dict "Namespace" (b64dec "{namespace}") {rest}) }}}}"#)
        .into()
}

/// helmfile checks the order of the top-level keys before it renders, so they stay, in a comment.
fn rendered_by_part(text: &[u8], namespace: &str) -> Vec<u8> {
    static PATTERNS: LazyLock<[Regex; 3]> =
        LazyLock::new(|| [r"\r\n", r"\n---\n", r"(?m)^[a-zA-Z]+:|^--- *$"].map(byte_pattern));
    let [line_end, between, key] = &*PATTERNS;
    let wrap = |part: &[u8]| {
        let mut wrapped = b"{{/*\n".to_vec();
        for key in key.find_iter(part) {
            wrapped.extend([key.as_bytes(), b" \n".as_slice()].concat());
        }
        [wrapped, b"*/}}".to_vec(), rendered(part, namespace)].concat()
    };
    let text = line_end.replace_all(text, &b"\n"[..]);
    let parts: Vec<_> = between.split(&text).map(wrap).collect();
    parts.join(BETWEEN_PARTS)
}

/// A state file in which each `needs` that names a namespace names this one, if that changes any.
///
/// It goes by indentation, and leaves what is not plainly a field of a release or of a release
/// template. helmfile fails on one that is missed.
pub fn with_needs_in(own: &[u8], namespace: &str) -> Option<Vec<u8>> {
    static PATTERNS: LazyLock<[regex::Regex; 2]> = LazyLock::new(|| {
        [
            r"^([ -]*)(?:([\w.-]+):(?:\s|$))?",
            r#"(^|[\s\["'/])[\w.-]*(/[\w.-]+(?:$|[\s\],"']))"#,
        ]
        .map(pattern)
    });
    let [start, need] = &*PATTERNS;
    let text = std::str::from_utf8(own).ok()?;
    let (mut changed, mut keys) = (String::new(), Vec::<(usize, &str)>::new());
    for line in text.split_inclusive('\n') {
        let found = start.captures(line)?;
        let (column, key) = (found[1].len(), found.get(2).map(|it| it.as_str()));
        let (head, rest) = line.split_at(found[0].len());
        // A key that is quoted or computed is some key too.
        let is_other = !rest.starts_with('#') && rest.replace(":=", "").contains(':');
        let key = key.or(is_other.then_some(""));
        let is_aside = rest.trim().is_empty() || rest.starts_with('#') || rest.starts_with("{{");
        if key.is_some() || found[1].contains('-') || !is_aside {
            keys.retain(|(outer, _)| *outer < column);
            keys.extend(key.map(|key| (column, key)));
        }
        let is_need = matches!(
            keys[..],
            [(0, "releases"), (_, "needs")] | [(0, "templates"), _, (_, "needs")]
        );
        changed += head;
        if !is_need || rest.contains("{{") {
            changed += rest;
            continue;
        }
        for piece in rest.split_inclusive(',') {
            let moved = |it: &regex::Captures| format!("{}{namespace}{}", &it[1], &it[2]);
            changed += &need.replace(piece, moved);
        }
    }
    (changed != text).then(|| changed.into())
}

#[cfg(test)]
mod tests {
    use super::with_needs_in;

    #[test]
    fn only_the_needs_of_releases_move() {
        // `@` is to move, and `data` to stay.
        let cases = [
            "releases:\n- name: a\n  needs: [@/b,@/c, d, 'ctx/@/e']\n  chart: data/a\n",
            "releases:\r\n  - needs:\r\n    # why\r\n    - @/b\r\n{{ if .x }}\r\n    - \"@/c\"\r\n{{ end }}\r\n",
            "templates:\n  t: &t\n    needs:\n      - @/b\n    values:\n      - data/b\n",
            "releases:\n- needs:\n  - @/b\n  - {{ readFile \"data/b\" }}\n- {chart: data/b}\n",
            "releases:\n- values:\n  - needs: [data/b]\n  - text: |\n      needs: [data/b]\n",
            "releases:\n- \"values\":\n  - needs: [data/b]\n",
            "releases:\n- values: [{\n    needs: [data/b]}]\n",
            "releases:\n- needs:\n  {{ .key }}:\n  - data/b\n",
            "values:\n- releases:\n  - needs: [data/b]\n",
        ];
        for case in cases {
            let moved = with_needs_in(case.replace('@', "data").as_bytes(), "dest");
            let moved = moved.map(|it| String::from_utf8(it).unwrap());
            let expected = case.contains('@').then(|| case.replace('@', "dest"));
            assert_eq!(moved, expected);
        }
    }
}
