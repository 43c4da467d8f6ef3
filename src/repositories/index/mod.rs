//! A repository's index, cut down as it arrives to the four facts that a fetch needs.

mod lines;
mod parse;
mod scan;

use std::io::{self, Read};
use std::time::SystemTime;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use lines::REPLAY;
pub(super) use lines::Unread;
use parse::parse;
use scan::scan;

/// One line per chart: its name, then each version's number, digest and URL, separated by tabs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Table(pub Bytes);

/// One version of a chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Row<'a> {
    pub version: &'a str,
    pub digest: &'a str,
    pub url: &'a str,
}

/// A cut-down index.
#[derive(Clone)]
pub(super) struct Index {
    pub table: Table,
    pub stamp: Stamp,
}

/// The first line of a stored index.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Stamp {
    /// When the repository was asked.
    pub seen: SystemTime,
    pub etag: Option<String>,
}

impl Index {
    pub fn encode(&self) -> Bytes {
        let stamp = serde_json::to_vec(&self.stamp).unwrap_or_default();
        [&stamp[..], b"\n", &self.table.0].concat().into()
    }

    pub fn decode(bytes: Bytes) -> Option<Self> {
        let end = memchr::memchr(b'\n', &bytes)?;
        Some(Self {
            stamp: serde_json::from_slice(&bytes[..end]).ok()?,
            table: Table(bytes.slice(end + 1..)),
        })
    }
}

impl Table {
    /// Reads at most `limit` bytes of YAML or JSON. Blocks.
    pub(super) fn read(text: impl Read, limit: u64, thorough: bool) -> Result<Self, Unread> {
        let mut text = text.take(limit.saturating_add(1));
        let table = if thorough {
            parse(&mut text)
        } else {
            let mut rewindable = Rewindable(&mut text, Some(Vec::new()));
            match (scan(&mut rewindable), rewindable.1) {
                (Ok(Some(table)), _) => Ok(table),
                (Ok(None), Some(start)) => parse(start.as_slice().chain(&mut text)),
                (Ok(None), None) => Err(Unread::Unusual),
                (Err(cause), _) => Err(Unread::Malformed(cause.to_string())),
            }
        };
        if text.limit() == 0 {
            return Err(Unread::TooLarge);
        }
        table.map(|mut table| {
            table.shrink_to_fit();
            Self(table.into_bytes().into())
        })
    }

    /// The versions of `chart`, in the index's order.
    pub(super) fn rows(&self, chart: &str) -> Vec<Row<'_>> {
        let start = format!("\n{chart}\t");
        let line = memchr::memmem::find(&self.0, start.as_bytes()).and_then(|at| {
            let rest = &self.0[at + start.len()..];
            str::from_utf8(&rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]).ok()
        });
        let mut fields = line.unwrap_or_default().split('\t');
        let row = || {
            Some(Row {
                version: fields.next()?,
                digest: fields.next()?,
                url: fields.next()?,
            })
        };
        std::iter::from_fn(row).collect()
    }

    /// Whether a URL has a query or a user, either of which may be a credential.
    pub(super) fn may_hold_credentials(&self) -> bool {
        memchr::memchr2_iter(b'?', b'@', &self.0).any(|at| !self.0[at..].starts_with(b"@sha256:"))
    }
}

struct Rewindable<R>(R, Option<Vec<u8>>);

impl<R: Read> Read for Rewindable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.take_if(|kept| kept.len() + count > REPLAY);
        if let Some(kept) = &mut self.1 {
            kept.extend_from_slice(&buffer[..count]);
        }
        Ok(count)
    }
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
    name: app
    urls:
    - app-1.0.0.tgz
    - mirror
    version: 1.0.0
  - version: \"1.1\"
    name: app
    urls:
      - 'https://h/app.tgz'
  empty: []
  lib:
    - urls:
      - lib.tgz
      name: lib
      version: v2.0.0
generated: \"2024-01-01T00:00:00Z\"
";
    const TABLE: &str =
        "\napp\t1.0.0\tabc\tapp-1.0.0.tgz\t1.1\t\thttps://h/app.tgz\nempty\nlib\tv2.0.0\t\tlib.tgz";

    fn read(text: &str) -> Result<Table, Unread> {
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
        for _ in 0..1500 {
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
            if let (Ok(Some(fast)), Ok(sure)) = (scan(text.as_bytes()), parse(text.as_bytes())) {
                assert_eq!(fast, sure, "{text}");
                compared += 1;
            }
        }
        assert!(compared > 50, "{compared}");
    }

    #[test]
    fn faults() {
        assert!(matches!(
            read("<html>Sign in</html>"),
            Err(Unread::Malformed(_))
        ));
        assert!(matches!(read(""), Err(Unread::Malformed(_))));
        assert!(matches!(
            Table::read(USUAL.as_bytes(), 99, false),
            Err(Unread::TooLarge)
        ));
        let late =
            format!("{}{USUAL}", "# padding\n".repeat(REPLAY / 9)).replace("abc", "!!str abc");
        assert!(matches!(read(&late), Err(Unread::Unusual)));
    }
}
