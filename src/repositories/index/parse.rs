//! Reads any index with a real parser. Nothing is collected but the table, so that a text of
//! countless empty items costs no memory.

use std::fmt;
use std::io::{BufRead, BufReader, Read};

use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::lines::{Unread, add_chart, add_version, is_valid, is_valid_alias};

/// The sure way. It streams too. The parsers' own messages could quote a private index.
pub(super) fn parse(text: impl Read) -> Result<String, Unread> {
    let malformed = |what: &str| Unread::Malformed(what.into());
    let mut text = BufReader::with_capacity(1 << 16, text);
    let start = text
        .fill_buf()
        .map_err(|cause| malformed(&cause.to_string()))?;
    let json = start
        .trim_ascii_start()
        .strip_prefix(b"{")
        .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""));
    let document: IndexFile = if json {
        serde_json::from_reader(text)
            .map_err(|error| malformed(&format!("unexpected JSON at line {}", error.line())))?
    } else {
        // The size of the text is bounded already.
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_reader_input_bytes: None,
                max_events: usize::MAX,
                max_nodes: usize::MAX,
                max_total_scalar_bytes: 1 << 28,
                enforce_alias_anchor_ratio: false,
            },
            with_snippet: false,
        };
        serde_saphyr::from_reader_with_options(text, options).map_err(|error| {
            let line = error.location().map_or(1, |at| at.line());
            malformed(&format!("unexpected text at line {line}"))
        })?
    };
    document
        .api_version
        .ok_or_else(|| malformed("no apiVersion"))?;
    Ok(document.entries.unwrap_or_default().0)
}

#[derive(Deserialize)]
struct IndexFile {
    #[serde(rename = "apiVersion")]
    api_version: Option<String>,
    entries: Option<Entries>,
}

#[derive(Deserialize)]
struct IndexEntry {
    version: Option<String>,
    digest: Option<String>,
    urls: Option<List<String>>,
    name: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    dependencies: Option<List<Part>>,
    maintainers: Option<List<Part>>,
}

/// A dependency or a maintainer. A list of them folds into an empty text, unless helm refuses one.
#[derive(Deserialize)]
struct Part {
    alias: Option<String>,
}

/// The whole table.
#[derive(Default)]
struct Entries(String);

/// A list of `T`, each folded into the text as it is read.
struct List<T>(String, std::marker::PhantomData<T>);

trait Folded: DeserializeOwned {
    fn fold_into(self, text: &mut String);

    fn fold_null(_: &mut String) {}
}

impl Folded for Part {
    fn fold_into(self, fault: &mut String) {
        if self.alias.is_some_and(|alias| !is_valid_alias(&alias)) {
            Self::fold_null(fault);
        }
    }

    fn fold_null(fault: &mut String) {
        "invalid".clone_into(fault);
    }
}

impl Folded for IndexEntry {
    fn fold_into(self, table: &mut String) {
        let [name, kind] = [self.name, self.kind].map(Option::unwrap_or_default);
        let mut parts = self.dependencies.iter().chain(&self.maintainers);
        if !is_valid(&name, &kind) || parts.any(|faults| !faults.0.is_empty()) {
            return;
        }
        let fields = [self.version, self.digest, self.urls.map(|first| first.0)];
        let [version, digest, url] = fields.map(Option::unwrap_or_default);
        add_version(table, [&version, &digest, &url]);
    }
}

/// Of a version's URLs, helm uses only the first.
impl Folded for String {
    fn fold_into(self, first: &mut String) {
        if first.is_empty() {
            *first = self;
        }
    }
}

impl<'de, T: Folded> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_seq(Self(String::new(), std::marker::PhantomData))
    }
}

impl<'de, T: Folded> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Option<T>>()? {
            match item {
                Some(item) => item.fold_into(&mut self.0),
                None => T::fold_null(&mut self.0),
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("charts by name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut charts: A) -> Result<Self, A::Error> {
        while let Some((name, versions)) =
            charts.next_entry::<String, Option<List<IndexEntry>>>()?
        {
            add_chart(&mut self.0, &name);
            self.0.extend(versions.map(|versions| versions.0));
        }
        Ok(self)
    }
}
