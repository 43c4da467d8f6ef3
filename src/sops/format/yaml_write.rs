//! The tree as YAML.

use base64::prelude::{BASE64_STANDARD, Engine};
use zeroize::Zeroizing;

use super::super::buffer::Buffer;
use super::super::resolve::resolve;
use super::super::scalar::{Scalar, ScalarKind};
use super::super::tree::{Entry, Item, Node, entries};
use super::json;

/// sops indents to the next multiple of this.
const INDENT: usize = 4;
/// Longer keys are written after a `?`.
const MAX_SIMPLE_KEY: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// The layout, comments and quoting of `sops decrypt`.
    Sops,
    /// Every string in double quotes and ASCII, which no YAML library can take for anything else.
    Quoted,
    /// The same, for a file that sops would not print as YAML: JSON's numbers, and no merge keys.
    QuotedJson,
}

pub fn write(documents: &[Vec<Item>], style: Style, out: &mut Buffer) {
    let mut writer = Writer { out, style };
    for (index, items) in documents.iter().enumerate() {
        writer.out.push(if index > 0 { "---\n" } else { "" });
        writer.collection(items, true, 0, false);
    }
}

struct Writer<'a> {
    out: &'a mut Buffer,
    style: Style,
}

impl Writer<'_> {
    fn shows_comments(&self, items: &[Item]) -> bool {
        self.style == Style::Sops
            && items
                .iter()
                .any(|item| matches!(item, Item::Comment { .. }))
    }

    /// `placed`: the first line is indented already, by a list's dash.
    fn collection(&mut self, items: &[Item], map: bool, indent: usize, mut placed: bool) {
        let mut start_line = |out: &mut Buffer| {
            out.repeat(
                b' ',
                if std::mem::take(&mut placed) {
                    0
                } else {
                    indent
                },
            );
        };
        let mut beside = None;
        for (index, item) in items.iter().enumerate() {
            match item {
                Item::Comment { .. } if self.style != Style::Sops => {}
                Item::Comment { text, inline: true }
                    if matches!(items.get(index + 1), Some(Item::Entry(_))) =>
                {
                    beside = Some(text.as_slice());
                }
                Item::Comment { text, .. } => {
                    for line in text.split(|byte| b"\r\n".contains(byte)) {
                        start_line(self.out);
                        self.out.push("#");
                        self.out.push(line);
                        self.out.push("\n");
                    }
                }
                Item::Entry(entry) => {
                    start_line(self.out);
                    self.entry(entry, map, indent, beside.take());
                }
            }
        }
        if entries(items).next().is_none() {
            start_line(self.out);
            self.out.push(if map { "{}\n" } else { "[]\n" });
        }
    }

    fn entry(&mut self, entry: &Entry, in_map: bool, indent: usize, comment: Option<&[u8]>) {
        let inner = if in_map {
            (indent / INDENT + 1) * INDENT
        } else {
            indent + 2
        };
        if in_map {
            self.key(&entry.key, indent, inner);
        } else {
            self.out.push("-");
        }
        match &entry.node {
            Node::Null => self.out.push(" null"),
            Node::Scalar(scalar) => {
                self.out.push(" ");
                if let Some(text) = self.block_text(scalar) {
                    return self.block(&text, indent, inner, comment);
                }
                self.scalar(scalar);
            }
            Node::Map(items) | Node::List(items) => {
                let map = matches!(entry.node, Node::Map(_));
                if entries(items).next().is_some() || self.shows_comments(items) {
                    let same_line = !in_map && comment.is_none();
                    if same_line {
                        self.out.push(" ");
                    } else {
                        self.end_line(comment);
                    }
                    return self.collection(items, map, inner, same_line);
                }
                self.out.push(if map { " {}" } else { " []" });
            }
        }
        self.end_line(comment);
    }

    fn end_line(&mut self, comment: Option<&[u8]>) {
        if let Some(comment) = comment {
            self.out.push(" #");
            self.out.push(comment);
        }
        self.out.push("\n");
    }

    fn key(&mut self, key: &str, indent: usize, inner: usize) {
        if key.len() > MAX_SIMPLE_KEY || key.contains(['\n', '\r']) {
            self.out.push("? ");
            match self.block_text(&Scalar::string(key.as_bytes())) {
                Some(text) => self.block(&text, indent, inner, None),
                None => {
                    self.string(key);
                    self.end_line(None);
                }
            }
            self.out.repeat(b' ', indent);
        } else if key == "<<" && self.style == Style::Quoted {
            self.out.push(key);
        } else {
            self.string(key);
        }
        self.out.push(":");
    }

    fn scalar(&mut self, scalar: &Scalar) {
        match (scalar.kind, scalar.text.as_slice()) {
            (ScalarKind::String, bytes) => match std::str::from_utf8(bytes) {
                Ok(text) => self.string(text),
                Err(_) => write!(self.out, "!!binary {}", *base64(bytes)),
            },
            (ScalarKind::Float, b"+Inf") => self.out.push(".inf"),
            (ScalarKind::Float, b"-Inf") => self.out.push("-.inf"),
            (ScalarKind::Float, b"NaN") => self.out.push(".nan"),
            (ScalarKind::Float, _) if self.style == Style::QuotedJson => {
                self.out.push(json::float(scalar.number()));
            }
            _ => self.out.push(scalar.printed()),
        }
    }

    /// The text of a scalar that sops writes as a literal block. Writes its tag, if it has one.
    fn block_text(&mut self, scalar: &Scalar) -> Option<Zeroizing<String>> {
        const WIDTH: usize = 70;
        if self.style != Style::Sops {
            return None;
        }
        if let Ok(text) = std::str::from_utf8(&scalar.text) {
            let fits = text.contains('\n')
                && text.chars().all(printable)
                && !text.contains(" \n")
                && !text.ends_with(' ');
            return fits.then(|| Zeroizing::new(text.to_owned()));
        }
        let digits = Some(base64(&scalar.text)).filter(|digits| digits.len() >= WIDTH)?;
        self.out.push("!!binary ");
        let mut lines = Zeroizing::new(String::with_capacity(digits.len() * 2));
        for start in (0..digits.len()).step_by(WIDTH) {
            lines.extend([&digits[start..digits.len().min(start + WIDTH)], "\n"]);
        }
        Some(lines)
    }

    fn block(&mut self, text: &str, outer: usize, indent: usize, comment: Option<&[u8]>) {
        self.out.push("|");
        if text.starts_with([' ', '\t', '\n']) {
            write!(self.out, "{}", indent - outer);
        }
        if !text.ends_with('\n') {
            self.out.push("-");
        } else if text == "\n" || text.ends_with("\n\n") {
            self.out.push("+");
        }
        self.end_line(comment);
        for line in text.split_terminator('\n') {
            self.out
                .repeat(b' ', if line.is_empty() { 0 } else { indent });
            writeln!(self.out, "{line}");
        }
    }

    fn string(&mut self, text: &str) {
        let simple = text.chars().all(|c| printable(c) && c != '\n' && c != '\t');
        if self.style != Style::Sops || !simple || reads_as_other_type(text) {
            self.double_quoted(text);
        } else if text == "<<" {
            self.out.push("!!merge <<");
        } else if reads_as_syntax(text) {
            self.out.push("'");
            for c in text.chars() {
                self.out.push(if c == '\'' { "'" } else { "" });
                self.out.push_char(c);
            }
            self.out.push("'");
        } else {
            self.out.push(text);
        }
    }

    fn double_quoted(&mut self, text: &str) {
        // Go's emitter escapes everything in a string that starts with a byte order mark.
        let escape_all = text.starts_with('\u{feff}');
        self.out.push("\"");
        for c in text.chars() {
            let shown = !escape_all && printable(c) && (self.style == Style::Sops || c.is_ascii());
            let letter = match c {
                '"' | '\\' => c,
                '\0' => '0',
                '\x07' => 'a',
                '\x08' => 'b',
                '\t' => 't',
                '\n' => 'n',
                '\x0b' => 'v',
                '\x0c' => 'f',
                '\r' => 'r',
                '\x1b' => 'e',
                '\u{85}' => 'N',
                '\u{2028}' => 'L',
                '\u{2029}' => 'P',
                _ => {
                    match u32::from(c) {
                        _ if shown => self.out.push_char(c),
                        code @ ..0x100 => write!(self.out, "\\x{code:02X}"),
                        code @ ..0x10000 => write!(self.out, "\\u{code:04X}"),
                        code => write!(self.out, "\\U{code:08X}"),
                    }
                    continue;
                }
            };
            write!(self.out, "\\{letter}");
        }
        self.out.push("\"");
    }
}

fn base64(bytes: &[u8]) -> Zeroizing<String> {
    Zeroizing::new(BASE64_STANDARD.encode(bytes))
}

/// What Go's emitter writes unescaped, less the two separators that YAML versions disagree on.
fn printable(c: char) -> bool {
    matches!(c, '\t' | '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(c, '\u{feff}' | '\u{2028}' | '\u{2029}')
}

/// Whether YAML 1.1 or 1.2 would take unquoted `text` for something other than a string.
fn reads_as_other_type(text: &str) -> bool {
    const OLD_BOOLEANS: [&str; 16] = [
        "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "n", "N", "no", "No", "NO", "off", "Off",
        "OFF",
    ];
    resolve(text).is_some() || OLD_BOOLEANS.contains(&text) || is_base_60(text)
}

fn is_base_60(text: &str) -> bool {
    let digits = |text: &str| {
        text.bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'_')
    };
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole.split_once(':').is_some_and(|(first, places)| {
        let place =
            |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
        first.starts_with(|c: char| c.is_ascii_digit())
            && digits(first)
            && digits(fraction)
            && places.split(':').all(place)
    })
}

fn reads_as_syntax(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "]
            .iter()
            .any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}
