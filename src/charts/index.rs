//! A repository's index, cut down as it arrives to the four facts that a fetch needs.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use serde::Deserialize;

/// How much of the text is kept, so that the full parser can start over without a second download.
const REPLAY: usize = 1 << 20;

/// One line per chart version: name, version, digest and URL, separated by tabs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Table(pub Bytes);

/// One version of a chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Row<'a> {
    pub version: &'a str,
    pub digest: &'a str,
    pub url: &'a str,
}

/// Why a text gave no table.
#[derive(Debug)]
pub(super) enum Fault {
    /// Only the full parser can read it, and its start is gone: send it again with `thorough`.
    Unusual,
    TooLarge,
    Malformed(String),
}

impl Table {
    /// Reads at most `limit` bytes of YAML or JSON. Blocks.
    pub(super) fn read(text: impl Read, limit: u64, thorough: bool) -> Result<Self, Fault> {
        let mut text = text.take(limit.saturating_add(1));
        let table = if thorough {
            parse(&mut text)
        } else {
            let mut recording = Recording(&mut text, Some(Vec::new()));
            match (scan(&mut recording), recording.1) {
                (Ok(Some(table)), _) => Ok(table),
                (Ok(None), Some(start)) => parse(start.as_slice().chain(&mut text)),
                (Ok(None), None) => Err(Fault::Unusual),
                (Err(cause), _) => Err(Fault::Malformed(cause.to_string())),
            }
        };
        if text.limit() == 0 {
            return Err(Fault::TooLarge);
        }
        table.map(|mut table| {
            table.shrink_to_fit();
            Self(table.into_bytes().into())
        })
    }

    /// The versions of `chart`, in the index's order.
    pub(super) fn rows(&self, chart: &str) -> Vec<Row<'_>> {
        let start = format!("\n{chart}\t");
        let row = |at: usize| {
            let line = self.0[at + start.len()..]
                .split(|byte| *byte == b'\n')
                .next()?;
            let mut fields = str::from_utf8(line).ok()?.split('\t');
            Some(Row {
                version: fields.next()?,
                digest: fields.next()?,
                url: fields.next()?,
            })
        };
        let found = memchr::memmem::find_iter(&self.0, &start);
        found.filter_map(row).collect()
    }

    /// Whether a URL has a query or a user, either of which may be a credential.
    pub(super) fn may_hold_credentials(&self) -> bool {
        memchr::memchr2_iter(b'?', b'@', &self.0).any(|at| !self.0[at..].starts_with(b"@sha256:"))
    }
}

fn add(table: &mut String, fields: [&str; 4]) {
    let [_, version, _, url] = fields;
    let breaks = |field: &&str| field.bytes().any(|byte| matches!(byte, b'\t' | b'\n'));
    if !version.is_empty() && !url.is_empty() && !fields.iter().any(breaks) {
        for (separator, field) in "\n\t\t\t".chars().zip(fields) {
            table.push(separator);
            table.push_str(field);
        }
    }
}

struct Recording<R>(R, Option<Vec<u8>>);

impl<R: Read> Read for Recording<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.take_if(|kept| kept.len() + count > REPLAY);
        if let Some(kept) = &mut self.1 {
            kept.extend_from_slice(&buffer[..count]);
        }
        Ok(count)
    }
}

/// The fast way, for the block layout that helm and most servers write. `None`: not that layout.
fn scan(text: impl Read) -> io::Result<Option<String>> {
    let mut text = BufReader::with_capacity(1 << 16, text);
    let mut scanner = Scanner::default();
    let mut line = Vec::new();
    loop {
        line.clear();
        let count = text
            .by_ref()
            .take(REPLAY as u64 / 2)
            .read_until(b'\n', &mut line)?;
        if count == 0 {
            let whole = scanner.finish_version().is_some() && scanner.has_api_version;
            return Ok(whole.then_some(scanner.table));
        }
        if count == REPLAY / 2 || scanner.line(&line).is_none() {
            return Ok(None);
        }
    }
}

/// Follows indentation only. Every step returns `None` for what it is not sure about.
#[derive(Default)]
struct Scanner {
    table: String,
    has_api_version: bool,
    in_entries: bool,
    chart: String,
    /// The columns of chart names, of the dashes before versions, and of a version's keys.
    chart_column: Option<usize>,
    dash_column: Option<usize>,
    key_column: Option<usize>,
    /// The version, digest and first URL.
    facts: [Option<String>; 3],
    within: Within,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Other,
    Fact,
    /// With the column of the list's dashes, once there is one.
    Urls(Option<usize>),
}

impl Scanner {
    fn line(&mut self, line: &[u8]) -> Option<()> {
        let column = line.iter().take_while(|byte| **byte == b' ').count();
        let deeper = self.key_column.is_some_and(|keys| column > keys);
        if deeper && self.within == Within::Other {
            return Some(());
        }
        let text = str::from_utf8(&line[column..]).ok()?.trim_ascii_end();
        if text.is_empty() || text.starts_with('#') {
            return Some(());
        }
        let item = text.strip_prefix("- ").map(str::trim_ascii_start);
        if column == 0 {
            return self.top_level(text);
        }
        if !self.in_entries {
            return Some(());
        }
        if deeper || self.key_column == Some(column) && (item.is_some() || text == "-") {
            if self.within == Within::Other {
                return Some(());
            }
            let Within::Urls(dashes) = &mut self.within else {
                return None;
            };
            let url = scalar(item.filter(|_| *dashes.get_or_insert(column) == column)?)?;
            self.facts[2].get_or_insert_with(|| url.into());
            return Some(());
        }
        if self.key_column == Some(column) {
            return self.field(text);
        }
        self.finish_version()?;
        if let Some(first) = item {
            (*self.dash_column.get_or_insert(column) == column).then_some(())?;
            self.chart_column.filter(|charts| *charts <= column)?;
            self.key_column = Some(column + text.len() - first.len());
            return self.field(first);
        }
        (*self.chart_column.get_or_insert(column) == column).then_some(())?;
        let name = text.strip_suffix(':').or(text.strip_suffix(": []"))?;
        self.chart = scalar(name).filter(|name| *name != "<<")?.into();
        self.dash_column = None;
        Some(())
    }

    fn top_level(&mut self, text: &str) -> Option<()> {
        self.finish_version()?;
        if text == "---" && !self.has_api_version && self.table.is_empty() {
            return Some(());
        }
        let (key, value) = pair(text)?;
        self.has_api_version |= key == "apiVersion";
        self.in_entries = key == "entries";
        (!self.in_entries || value.is_empty()).then_some(())
    }

    fn field(&mut self, text: &str) -> Option<()> {
        let (key, value) = pair(text)?;
        self.within = match key {
            "version" | "digest" => {
                let fact = &mut self.facts[usize::from(key == "digest")];
                fact.replace(scalar(value)?.into())
                    .is_none()
                    .then_some(Within::Fact)?
            }
            "urls" => {
                (value.is_empty() && self.facts[2].is_none()).then_some(Within::Urls(None))?
            }
            _ => Within::Other,
        };
        Some(())
    }

    fn finish_version(&mut self) -> Option<()> {
        if self.key_column.take().is_some() {
            let [version, digest, url] = std::mem::take(&mut self.facts);
            let digest = digest.unwrap_or_default();
            add(&mut self.table, [&self.chart, &version?, &digest, &url?]);
        }
        Some(())
    }
}

/// `key: value`, with a key that is one plain word.
fn pair(text: &str) -> Option<(&str, &str)> {
    let (key, value) = text.split_at(
        text.bytes()
            .position(|byte| !byte.is_ascii_alphanumeric())?,
    );
    let value = value.strip_prefix(':')?;
    (value.is_empty() || value.starts_with(' ')).then(|| (key, value.trim_ascii_start()))
}

/// A one-line scalar without escapes, spaces, anchors or tags.
fn scalar(text: &str) -> Option<&str> {
    let quoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    let plain = text.starts_with(|c: char| c.is_ascii_alphanumeric() || "./_".contains(c))
        && !text.ends_with(':')
        && !text.eq_ignore_ascii_case("null");
    let inner = quoted('"').or(quoted('\'')).or(plain.then_some(text))?;
    let simple = |byte: u8| byte > b' ' && !matches!(byte, b'"' | b'\'' | b'\\');
    inner.bytes().all(simple).then_some(inner)
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "apiVersion")]
    api_version: Option<String>,
    entries: Option<BTreeMap<String, Option<Vec<Option<Entry>>>>>,
}

#[derive(Deserialize)]
struct Entry {
    version: Option<String>,
    digest: Option<String>,
    urls: Option<Vec<String>>,
}

/// The sure way. It streams too. The parsers' own messages could quote a private index.
fn parse(text: impl Read) -> Result<String, Fault> {
    let malformed = |what: &str| Fault::Malformed(what.into());
    let mut text = BufReader::with_capacity(1 << 16, text);
    let start = text
        .fill_buf()
        .map_err(|cause| malformed(&cause.to_string()))?;
    let json = start
        .trim_ascii_start()
        .strip_prefix(b"{")
        .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""));
    let document: Document = if json {
        serde_json::from_reader(text)
            .map_err(|error| malformed(&format!("unexpected JSON at line {}", error.line())))?
    } else {
        // The size of the text is bounded already.
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_reader_input_bytes: None,
                max_events: usize::MAX,
                max_nodes: usize::MAX,
                max_total_scalar_bytes: 1 << 30,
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
    let mut table = String::new();
    for (chart, entries) in document.entries.unwrap_or_default() {
        for entry in entries.into_iter().flatten().flatten() {
            let url = entry.urls.into_iter().flatten().next();
            let [version, digest, url] =
                [entry.version, entry.digest, url].map(Option::unwrap_or_default);
            add(&mut table, [&chart, &version, &digest, &url]);
        }
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: &str = "apiVersion: v1
entries:
  app:
  - annotations:
      notes: |
        version: 9.9.9
        urls:
        - wrong
    dependencies:
    - name: lib
      version: 8.8.8
    description: a long text
      version 7
    digest: abc
    urls:
    - app-1.0.0.tgz
    - mirror
    version: 1.0.0
  - version: \"1.1\"
    urls:
      - 'https://h/app.tgz'
  empty: []
  lib:
    - urls:
      - lib.tgz
      version: v2.0.0
generated: \"2024-01-01T00:00:00Z\"
";
    const TABLE: &str =
        "\napp\t1.0.0\tabc\tapp-1.0.0.tgz\napp\t1.1\t\thttps://h/app.tgz\nlib\tv2.0.0\t\tlib.tgz";

    fn read(text: &str) -> Result<Table, Fault> {
        Table::read(text.as_bytes(), 1 << 30, false)
    }

    #[test]
    fn the_usual_layout_needs_no_parser() {
        assert_eq!(scan(USUAL.as_bytes()).unwrap().unwrap(), TABLE);
        let crlf = USUAL.replace('\n', "\r\n");
        assert_eq!(scan(crlf.as_bytes()).unwrap().unwrap(), TABLE);
        assert_eq!(read(USUAL).unwrap().rows("app").len(), 2);
        assert_eq!(read(USUAL).unwrap().rows("ap"), []);
    }

    #[test]
    fn other_layouts_give_the_same_table() {
        let value: serde_json::Value = serde_saphyr::from_str(USUAL).unwrap();
        for text in [
            value.to_string(),
            format!("{value:#}"),
            format!("\u{feff}{USUAL}"),
            USUAL.replace("urls:\n      - lib.tgz", "urls: [lib.tgz]"),
            USUAL.replace("digest: abc", "digest: >-\n      abc"),
            USUAL.replace("digest: abc", "home: &d abc\n    digest: *d"),
            USUAL.replace("digest: abc", "<<: {digest: abc}"),
            USUAL.replace("version: 1.0.0", "version: 1.0.0 # first"),
        ] {
            assert_eq!(read(&text).unwrap().0, TABLE, "{text}");
        }
    }

    #[test]
    fn the_scanner_never_disagrees_with_the_parser() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut compared = 0;
        for _ in 0..3000 {
            let mut lines: Vec<String> = USUAL.lines().map(String::from).collect();
            for _ in 0..random.usize(1..3) {
                let (at, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
                match random.u8(..4) {
                    0 => drop(lines.remove(at)),
                    1 => lines[at].insert_str(0, "  "),
                    2 => lines[at] = lines[at].replacen("  ", "", 1),
                    _ => lines.swap(at, other),
                }
            }
            let text = lines.join("\n");
            let sorted = |table: &str| {
                let mut rows: Vec<_> = table.lines().map(String::from).collect();
                rows.sort();
                rows
            };
            if let (Ok(Some(fast)), Ok(sure)) = (scan(text.as_bytes()), parse(text.as_bytes())) {
                assert_eq!(sorted(&fast), sorted(&sure), "{text}");
                compared += 1;
            }
        }
        assert!(compared > 100, "{compared}");
    }

    #[test]
    fn faults() {
        assert!(matches!(
            read("<html>Sign in</html>"),
            Err(Fault::Malformed(_))
        ));
        assert!(matches!(read(""), Err(Fault::Malformed(_))));
        assert!(matches!(
            Table::read(USUAL.as_bytes(), 99, false),
            Err(Fault::TooLarge)
        ));
        let late =
            format!("{}{USUAL}", "# padding\n".repeat(REPLAY / 9)).replace("abc", "!!str abc");
        assert!(matches!(read(&late), Err(Fault::Unusual)));
    }
}
