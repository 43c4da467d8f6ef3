//! Text with one layer of escaping or encoding taken off.

use std::ops::Range;

use zeroize::Zeroizing;

/// Undoes an escape at the start of some text, and says how many bytes it read and wrote.
type Undo = fn(&[u8], &mut [u8; 4]) -> Option<(usize, usize)>;

/// What a stretch of text stands for.
pub struct Reading {
    pub text: Zeroizing<Vec<u8>>,
    /// Whether it is a value of its own and not part of a sentence.
    pub is_value: bool,
    /// The source of each byte of `text`.
    sources: Vec<Range<u32>>,
}

impl Reading {
    /// Calls `visit` with every reading that differs from `source`.
    pub fn each(source: &[u8], mut visit: impl FnMut(&Self)) {
        for (triggers, step) in [
            (&b"\\"[..], unescape as Undo),
            (b"%'", unquote),
            (b"+", unquery),
            (b"&", unhtml),
            (b"\n", unfold),
        ] {
            if source.iter().any(|byte| triggers.contains(byte))
                && let Some(reading) = Self::rewrite(source, step)
            {
                visit(&reading);
            }
        }
        let mut start = 0;
        while start < source.len() {
            let (digits, end) = base64_run(source, start);
            // The run may begin with a word or a path, at any distance from the encoded part.
            let alignments = if digits.len() >= 8 {
                4
            } else {
                usize::from(end > start && (end - start) % 4 == 0)
            };
            for skipped in 0..alignments {
                visit(&Self::decode(source, &digits[skipped..], end));
            }
            start = end.max(start + 1);
        }
    }

    /// The part of the source that `range` of this reading came from.
    pub fn source(&self, range: Range<usize>) -> Range<usize> {
        self.sources[range.start].start as usize..self.sources[range.end - 1].end as usize
    }

    fn new(capacity: usize, is_value: bool) -> Self {
        Self {
            text: Zeroizing::new(Vec::with_capacity(capacity)),
            is_value,
            sources: Vec::with_capacity(capacity),
        }
    }

    fn push(&mut self, byte: u8, source: Range<usize>) {
        self.text.push(byte);
        self.sources.push(source.start as u32..source.end as u32);
    }

    fn rewrite(source: &[u8], step: Undo) -> Option<Self> {
        let mut reading = Self::new(source.len(), false);
        let mut at = 0;
        while at < source.len() {
            let mut bytes = [source[at]; 4];
            let (read, written) = step(&source[at..], &mut bytes).unwrap_or((1, 1));
            bytes[..written]
                .iter()
                .for_each(|byte| reading.push(*byte, at..at + read));
            at += read;
        }
        (*reading.text != source).then_some(reading)
    }

    /// `digits` are the positions of base64 digits, and `end` is after their padding.
    fn decode(source: &[u8], digits: &[usize], end: usize) -> Self {
        let count = digits.len() * 3 / 4;
        let mut reading = Self::new(count, true);
        for index in 0..count {
            let first = index * 4 / 3;
            let value = |digit: usize| u16::from(base64_digit(source[digits[digit]]).unwrap_or(0));
            let byte = (value(first) << 6 | value(first + 1)) >> (4 - 2 * (index % 3));
            let last = if index + 1 == count {
                end
            } else {
                digits[first + 1] + 1
            };
            reading.push(byte as u8, digits[first]..last);
        }
        reading
    }
}

fn base64_digit(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    }
}

/// The digits from `start` on, across the breaks of wrapped lines, and where they end.
fn base64_run(source: &[u8], start: usize) -> (Vec<usize>, usize) {
    const WRAPPED: usize = 60;
    let count = |from: usize, test: fn(&u8) -> bool| {
        source[from..].iter().take_while(|byte| test(byte)).count()
    };
    let (mut digits, mut at) = (Vec::new(), start);
    loop {
        let length = count(at, |byte| base64_digit(*byte).is_some());
        digits.extend(at..at + length);
        at += length;
        let next = match length {
            WRAPPED.. => at + count(at, u8::is_ascii_whitespace),
            _ => at,
        };
        if !source[at..next].contains(&b'\n')
            || source.get(next).copied().and_then(base64_digit).is_none()
        {
            let padding = source[at..]
                .iter()
                .take(2)
                .take_while(|byte| **byte == b'=')
                .count();
            return (digits, at + padding);
        }
        at = next;
    }
}

fn hex(text: &[u8], digits: Range<usize>) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(text.get(digits)?).ok()?, 16).ok()
}

/// The backslash escapes of Go, JSON and YAML.
fn unescape(text: &[u8], out: &mut [u8; 4]) -> Option<(usize, usize)> {
    let (read, code) = match *text.strip_prefix(b"\\")?.first()? {
        b'x' => {
            out[0] = hex(text, 2..4)? as u8;
            return Some((4, 1));
        }
        b'u' => match hex(text, 2..6)? {
            high @ 0xd800..0xdc00 => (
                12,
                0x10000 + ((high & 0x3ff) << 10) + (hex(text, 8..12)? & 0x3ff),
            ),
            code => (6, code),
        },
        b'U' => (10, hex(text, 2..10)?),
        b'0' => (2, 0),
        b'a' => (2, 0x07),
        b'b' => (2, 0x08),
        b't' => (2, 0x09),
        b'n' => (2, 0x0a),
        b'v' => (2, 0x0b),
        b'f' => (2, 0x0c),
        b'r' => (2, 0x0d),
        b'e' => (2, 0x1b),
        b'N' => (2, 0x85),
        b'_' => (2, 0xa0),
        b'L' => (2, 0x2028),
        b'P' => (2, 0x2029),
        other if other.is_ascii_punctuation() || other == b' ' => (2, other.into()),
        _ => return None,
    };
    Some((read, char::from_u32(code)?.encode_utf8(out).len()))
}

/// A URL's `%XX`, and YAML's doubled single quote.
fn unquote(text: &[u8], out: &mut [u8; 4]) -> Option<(usize, usize)> {
    if text.starts_with(b"''") {
        return Some((2, 1));
    }
    out[0] = hex(text.strip_prefix(b"%")?, 0..2)? as u8;
    Some((3, 1))
}

/// A URL's query, where `+` is a space.
fn unquery(text: &[u8], out: &mut [u8; 4]) -> Option<(usize, usize)> {
    match text.first()? {
        b'+' => {
            out[0] = b' ';
            Some((1, 1))
        }
        b'%' => unquote(text, out),
        _ => None,
    }
}

/// The character references of HTML and XML.
fn unhtml(text: &[u8], out: &mut [u8; 4]) -> Option<(usize, usize)> {
    let rest = text.strip_prefix(b"&")?;
    let length = rest.iter().take(10).position(|byte| *byte == b';')?;
    let character = match &rest[..length] {
        b"amp" => '&',
        b"lt" => '<',
        b"gt" => '>',
        b"quot" => '"',
        b"apos" => '\'',
        [b'#', b'x' | b'X', ..] => char::from_u32(hex(rest, 2..length)?)?,
        [b'#', digits @ ..] => char::from_u32(str::from_utf8(digits).ok()?.parse().ok()?)?,
        _ => return None,
    };
    Some((length + 2, character.encode_utf8(out).len()))
}

/// A long YAML string, folded at a space.
fn unfold(text: &[u8], out: &mut [u8; 4]) -> Option<(usize, usize)> {
    let indent = text
        .strip_prefix(b"\n ")?
        .iter()
        .take_while(|byte| **byte == b' ')
        .count();
    out[0] = b' ';
    Some((indent + 2, 1))
}
