//! Whether a render without keys failed because a template looked inside a placeholder.
//!
//! The render has failed either way. This only chooses what the failure is called, and when in doubt
//! it is called a fault of the app.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::chart::Chart;
use crate::config::Limits;
use crate::secrets::{Placeholder, Placeholders, Redactor};
use crate::text::{self, pattern};

/// Functions that take text apart.
static DECODES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(b64dec|b32dec|(f|mustF)rom(Json|Yaml|Toml)\w*|urlParse|semver\w*|toDate|mustToDate|buildCustomCert|decryptAES|split\w*)\b",
    )
});
/// Functions that test it.
static TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(eq|ne|lt|le|gt|ge|len|has\w*|contains|index|get|(r|mustR)egex\w+)\b")
});

/// By the message of any failure. `redactor` knows the placeholders.
pub fn explains(message: &str, placeholders: &Placeholders, redactor: &Redactor) -> bool {
    static STORE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(ref\+|expand )\w+://"));
    let made = placeholders.all();
    let is_shown = |it: &Placeholder| {
        // Go cuts long values short in its messages.
        it.text.len() >= 5 && message.contains(&it.text[..it.text.len().min(7)])
    };
    let is_encoded = || {
        let mut found = redactor.find(message).into_iter();
        found.any(|range| range.len() >= 12 && !message[range].contains(':'))
    };
    let names_key = names_key(message, &made);
    placeholders.fell_short()
        || STORE.is_match(message)
        || made.iter().any(is_shown)
        || !made.is_empty() && is_encoded()
        || names_key
            && (message.contains("specifications of the schema") || DECODES.is_match(message))
}

/// By the templates of `chart` that helm's `message` names. Blocks.
pub fn judge_templates(message: &str, chart: &Chart, placeholders: &Placeholders, limits: &Limits) {
    let made = placeholders.all();
    let is_named = |path: &Path| {
        let path = path.to_string_lossy();
        let below = path.rsplit_once("templates/").map(|(_, below)| below);
        below.is_some_and(|below| message.contains(&format!("templates/{below}")))
    };
    if chart.any_file(limits, |path, bytes| {
        is_named(path) && may_refuse(path, bytes, &made)
    }) {
        placeholders.fall_short();
    }
}

/// Whether a chart's file looks inside one of the values that `made` stand in for.
pub(super) fn may_refuse(path: &Path, bytes: &[u8], made: &BTreeSet<Placeholder>) -> bool {
    let is_schema = path.ends_with("values.schema.json");
    if made.is_empty() || !is_schema && !path.iter().any(|it| it == "templates") {
        return false;
    }
    let text = text::decode(bytes);
    let tests = |line: &str| TESTS.is_match(line) && names_key(line, made);
    names_key(&text, made) && (is_schema || DECODES.is_match(&text) || text.lines().any(tests))
}

/// Whether `text` reads an encrypted value's key, as in `.key`, `"key"` or `/key`.
fn names_key(text: &str, made: &BTreeSet<Placeholder>) -> bool {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    made.iter().filter(|it| !it.key.is_empty()).any(|it| {
        text.match_indices(&it.key).any(|(at, key)| {
            text[..at].ends_with(['.', '"', '/']) && !text[at + key.len()..].starts_with(in_word)
        })
    })
}
