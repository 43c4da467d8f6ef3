//! What the text of helmfile's files suggests. A false alarm costs runs or is an error.

use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;

use crate::source::helmfile::mentions;
use crate::source::helmfile::run::Runner;
use crate::text::{decode, pattern};

/// Whether the plain run is likely to be in vain, and to fire hooks without a namespace.
pub fn starts_with_mention(runner: &Runner<'_>) -> bool {
    let target = runner.target();
    let has_mention = |path: &Path| {
        let text = target.read(path).unwrap_or_default();
        let has_hooks = memmem::find(&text, b"hooks").is_some();
        let found = mentions::find(&text);
        found.iter().any(|mention| has_hooks || !mention.of_release)
    };
    let mut entries = runner.line.entries(target).into_iter();
    entries.any(|entry| match target.tree().list(&entry) {
        Ok(names) => names.iter().any(|name| has_mention(&entry.join(name))),
        Err(_) => has_mention(&entry),
    })
}

/// Whether a release's own fields may read its namespace, and a state file may set one for all.
/// helmfile fills in the fields first.
pub fn may_read_before_override(runner: &Runner<'_>) -> bool {
    static FIELDS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:releases|templates|valuesTemplate|setTemplate)["']?:"#));
    static OVERRIDE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)^["']?namespace["']?:"#));
    let has_fields = |file: &str| {
        let text = runner.target().read(file.as_ref());
        text.is_ok_and(|text| FIELDS.is_match(&decode(&text)))
    };
    let places = runner.broker.reading.places();
    places.iter().any(|it| has_fields(&it.file)) && any_file_has(runner, &OVERRIDE)
}

/// Whether a template may take a release's labels as a whole.
pub fn may_read_all_labels(runner: &Runner<'_>) -> bool {
    static LABELS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.Labels[^.\w]"));
    any_file_has(runner, &LABELS)
}

fn any_file_has(runner: &Runner<'_>, pattern: &Regex) -> bool {
    let files = runner.broker.reading.files();
    let mut texts = files.iter().filter_map(|it| runner.target().read(it).ok());
    texts.any(|text| pattern.is_match(&decode(&text)))
}
