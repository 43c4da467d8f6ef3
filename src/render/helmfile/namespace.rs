//! Keeps helmfile's own templates from silently seeing an empty namespace.
//!
//! helmfile fills `.Namespace` only from `--namespace`, which also overrides every release's own. So
//! in the work copy each read becomes `(or READ (exec SHIM PLACE))`: where it finds nothing, it asks
//! the broker, which answers with the destination and notes the place. Once the releases'
//! namespaces are known, that answer either stands or is an error. Text that was only passing
//! through helmfile, for a chart's `tpl`, is put back before helm sees it.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use bytes::Bytes;
use memchr::memmem;
use regex::{Captures, Regex};

use crate::helm::call::NAMESPACE_PROGRAM;
use crate::render::Error;
use crate::render::broker::Record;
use crate::render::context::Context;
use crate::render::failure::pattern;

const CHOICE: &str = "Set the force-namespace parameter: \"true\" puts every release into the destination, \"false\" \
                      keeps their namespaces and leaves this one empty. Or give the release a `namespace:` and read \
                      .Release.Namespace";

/// Rewrites the reads in a template, and appends `FILE:LINE reads WHAT` to `places` for each.
pub fn arm<'a>(text: &'a str, file: &str, places: &mut Vec<String>) -> Cow<'a, str> {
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

/// The first place that found no namespace.
pub fn first_read<'a>(places: &'a [String], record: &Record) -> Option<&'a String> {
    record
        .namespace_reads
        .iter()
        .min()
        .and_then(|place| places.get(*place))
}

pub fn check_reads(context: &Context, places: &[String], record: &Record) -> Result<(), Error> {
    let Some(place) = first_read(places, record) else {
        return Ok(());
    };
    let destination = &context.app.namespace;
    let elsewhere = record.jobs.iter().find_map(|job| {
        Some((
            &job.name,
            job.namespace.as_ref().filter(|own| *own != destination)?,
        ))
    });
    let doubt = match elsewhere {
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
pub fn check_output(text: &str) -> Result<(), Error> {
    let encoded = (0..3).map(|skip| {
        base64::prelude::BASE64_STANDARD.encode(&NAMESPACE_PROGRAM.as_bytes()[skip..skip + 9])
    });
    if encoded
        .chain([NAMESPACE_PROGRAM.into()])
        .any(|needle| text.contains(&needle))
    {
        return Err(undecidable());
    }
    Ok(())
}

pub fn undecidable() -> Error {
    Error::Input(format!(
        "a template of the helmfile mentions .Namespace in a way that Tiphys cannot follow. {CHOICE}"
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
