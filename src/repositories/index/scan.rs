//! Reads the usual layout of an index line by line, many times faster than a YAML parser.

use std::io::{self, BufRead, BufReader, Read};

use super::lines::{REPLAY, add_chart, add_version, is_valid, is_valid_alias};

/// The fast way, for the block layout that helm and most servers write. `None`: not that layout.
pub(super) fn scan(text: impl Read) -> io::Result<Option<String>> {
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
    /// The columns of chart names, of the dashes before versions, and of a version's keys.
    chart_column: Option<usize>,
    dash_column: Option<usize>,
    key_column: Option<usize>,
    /// The version, digest, first URL, name and type.
    facts: [Option<String>; 5],
    within: Within,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Other,
    Fact,
    /// Dependencies or maintainers.
    Parts,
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
            if self.within == Within::Parts {
                return is_plain_part(text).then_some(());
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
        add_chart(&mut self.table, scalar(name)?);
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
            "version" => self.fact(0, value)?,
            "digest" => self.fact(1, value)?,
            "name" => self.fact(3, value)?,
            "type" => self.fact(4, value)?,
            "dependencies" | "maintainers" => {
                matches!(value, "" | "[]").then_some(Within::Parts)?
            }
            "urls" => {
                (value.is_empty() && self.facts[2].is_none()).then_some(Within::Urls(None))?
            }
            _ => Within::Other,
        };
        Some(())
    }

    fn fact(&mut self, place: usize, value: &str) -> Option<Within> {
        let earlier = self.facts[place].replace(scalar(value)?.into());
        earlier.is_none().then_some(Within::Fact)
    }

    fn finish_version(&mut self) -> Option<()> {
        if self.key_column.take().is_some() {
            let [version, digest, url, name, kind] = std::mem::take(&mut self.facts);
            let (version, url) = (version?, url?);
            let [digest, name, kind] = [digest, name, kind].map(Option::unwrap_or_default);
            if is_valid(&name, &kind) {
                add_version(&mut self.table, [&version, &digest, &url]);
            }
        }
        Some(())
    }
}

/// Whether a line among dependencies or maintainers gives helm no cause to skip the entry.
fn is_plain_part(text: &str) -> bool {
    let text = text.strip_prefix("- ").unwrap_or(text).trim_ascii_start();
    match text.strip_prefix("alias:") {
        Some(alias) => scalar(alias.trim_ascii_start()).is_some_and(is_valid_alias),
        None => {
            !matches!(text, "-" | "~" | "null") && !text.starts_with(['{', '[']) || text == "{}"
        }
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
