//! Keeps helmfile's own templates from silently seeing an empty namespace.
//!
//! helmfile fills `.Namespace` only from `--namespace`, which also overrides every release's own. So
//! in the work copy each read becomes `(or READ (exec SHIM PLACE))`: where it finds nothing, it asks
//! the broker, which answers with the destination and notes the place. Once the releases'
//! namespaces are known, that answer either stands or is an error. Text that was only passing
//! through helmfile, for a chart's `tpl`, is put back before helm sees it.

use std::borrow::Cow;
use std::sync::{LazyLock, Mutex};

use base64::prelude::*;
use bytes::Bytes;
use memchr::memmem;
use regex::{Captures, Regex};

use crate::helm::call::NAMESPACE_PROGRAM;
use crate::request::Error;
use crate::task::lock;
use crate::text::pattern;

const CHOICE: &str = "Set the force-namespace parameter: \"true\" puts every release into the destination, \"false\" \
                      keeps their namespaces and leaves this one empty. Or give the release a `namespace:` and read \
                      .Release.Namespace";

/// One request's rewritten reads.
#[derive(Default)]
pub struct Reads {
    places: Mutex<Vec<String>>,
    /// The first of them that found no namespace.
    empty: Mutex<Option<usize>>,
}

impl Reads {
    pub fn arm<'a>(&self, text: &'a str, file: &str) -> Cow<'a, str> {
        arm(text, file, &mut lock(&self.places))
    }

    pub fn found_empty(&self, place: usize) {
        let mut first = lock(&self.empty);
        *first = Some(first.map_or(place, |first| first.min(place)));
    }

    pub fn first_empty(&self) -> Option<String> {
        lock(&self.places).get((*lock(&self.empty))?).cloned()
    }

    /// The destination was the right answer only if no release names another namespace.
    pub fn check<'a>(
        &self,
        destination: &str,
        mut namespaces: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<(), Error> {
        let Some(place) = self.first_empty() else {
            return Ok(());
        };
        let doubt = match namespaces.find(|(_, own)| *own != destination) {
            _ if destination.is_empty() => "the Application has no destination namespace".into(),
            Some((name, own)) => {
                format!("release {name} is in {own:?}, not in the destination {destination:?}")
            }
            None => return Ok(()),
        };
        Err(Error::Input(format!(
            "{place}, which is empty, and {doubt}. {CHOICE}"
        )))
    }

    /// A rewritten read that was encoded on its way to helm could not be put back.
    pub fn check_output(&self, text: &str) -> Result<(), Error> {
        let encoded = (0..3)
            .map(|skip| BASE64_STANDARD.encode(&NAMESPACE_PROGRAM.as_bytes()[skip..skip + 9]));
        let mut needles = encoded.chain([NAMESPACE_PROGRAM.into()]);
        if !lock(&self.places).is_empty() && needles.any(|needle| text.contains(&needle)) {
            return Err(undecidable());
        }
        Ok(())
    }
}

/// Rewrites the reads in a template, and appends `FILE:LINE reads WHAT` to `places` for each.
fn arm<'a>(text: &'a str, file: &str, places: &mut Vec<String>) -> Cow<'a, str> {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{\{.*?\}\}"));
    static READ: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u)([\s({|=])((?:\$\w*)?(?:\.Release)?\.Namespace)\b(\.?)"));
    let (mut line, mut counted) = (1, 0);
    ACTION.replace_all(text, |action: &Captures| {
        let start = action.get_match().start();
        let armed = READ.replace_all(&action[0], |read: &Captures| {
            if !read[3].is_empty() {
                return read[0].to_owned();
            }
            let at = start + read.get_match().end();
            line += text[counted..at].matches('\n').count();
            counted = at;
            places.push(format!("{file}:{line} reads {}", &read[2]));
            format!(
                "{}(or {} (exec (print {NAMESPACE_PROGRAM}) (list (print {}))))",
                &read[1],
                &read[2],
                places.len() - 1
            )
        });
        armed.into_owned()
    })
}

/// Undoes [`arm`]. YAML writers may have folded the line.
pub fn disarm_text(text: &str) -> Cow<'_, str> {
    static ARMED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?-u)\(or\s+([$.\w]+)\s+\(exec\s+\(print\s+\d{13}\)\s+\(list\s+\(print\s+\d+\)\)\)\)",
        )
    });
    if text.contains(NAMESPACE_PROGRAM) {
        ARMED.replace_all(text, "$1")
    } else {
        text.into()
    }
}

pub fn disarm(bytes: Bytes) -> Bytes {
    match memmem::find(&bytes, NAMESPACE_PROGRAM.as_bytes())
        .and_then(|_| std::str::from_utf8(&bytes).ok())
    {
        Some(text) => disarm_text(text).into_owned().into(),
        None => bytes,
    }
}

pub fn undecidable() -> Error {
    Error::Input(format!(
        "a template of the helmfile mentions .Namespace in a way that Tiphys cannot follow, or HELMFILE_DISABLE_INSECURE_FEATURES keeps it from following. {CHOICE}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reads_of_the_namespace_are_rewritten() {
        let text = "a: .Namespace {{.Namespace}}\nb: {{ .Values.Namespace }} {{ .Namespaces }}\n\
                    c: {{ printf \"%s\"\n $.Release.Namespace | f (g .Namespace.x) }}";
        let mut places = Vec::new();
        let armed = arm(text, "f", &mut places);
        assert_eq!(
            places,
            ["f:1 reads .Namespace", "f:4 reads $.Release.Namespace"]
        );
        assert_eq!(disarm_text(&armed.replace(" (list", "\n    (list")), text);
    }

    #[test]
    fn any_template_is_put_back_exactly() {
        let parts = [
            "{{",
            "}}",
            " ",
            ".Release",
            ".Namespace",
            "$",
            "x",
            "(",
            ")",
            "\n",
            "é",
            "`",
            "|",
        ];
        let mut rng = fastrand::Rng::with_seed(3);
        let mut places = Vec::new();
        for _ in 0..3000 {
            let text: String = (0..30).map(|_| parts[rng.usize(..parts.len())]).collect();
            assert_eq!(disarm_text(&arm(&text, "f", &mut places)), text);
        }
        assert!(places.len() > 100);
    }
}
