//! Scalars as sops, a Go program, understands them.

use std::borrow::Cow;

use zeroize::Zeroizing;

use super::tree::{Bytes, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    String,
    Int,
    Float,
    Bool,
    Time,
}

/// A value, held as the bytes that enter the MAC. Strings need not be UTF-8.
#[derive(Clone)]
pub struct Scalar {
    pub kind: Kind,
    pub text: Bytes,
}

impl Scalar {
    fn new(kind: Kind, text: impl Into<Vec<u8>>) -> Self {
        let text = Zeroizing::new(text.into());
        Self { kind, text }
    }

    pub fn string(bytes: &[u8]) -> Self {
        Self::new(Kind::String, bytes)
    }

    pub fn int(value: i128) -> Self {
        Self::new(Kind::Int, value.to_string())
    }

    pub fn float(value: f64) -> Self {
        match value {
            f64::INFINITY => Self::new(Kind::Float, "+Inf"),
            f64::NEG_INFINITY => Self::new(Kind::Float, "-Inf"),
            _ => Self::new(Kind::Float, value.to_string()),
        }
    }

    pub fn bool(value: bool) -> Self {
        Self::new(Kind::Bool, if value { "True" } else { "False" })
    }

    /// A decrypted value of the `type` that its ciphertext declares.
    pub fn typed(type_name: &str, text: Bytes) -> Option<Self> {
        if matches!(type_name, "str" | "bytes") {
            let kind = Kind::String;
            return Some(Self { kind, text });
        }
        let text = std::str::from_utf8(&text).ok()?;
        match (type_name, text) {
            ("int", _) => text.parse::<i64>().ok().map(|n| Self::int(n.into())),
            ("float", _) => text.parse().ok().map(Self::float),
            ("bool", "1" | "t" | "T" | "true" | "True" | "TRUE") => Some(Self::bool(true)),
            ("bool", "0" | "f" | "F" | "false" | "False" | "FALSE") => Some(Self::bool(false)),
            ("time", _) => Time::parse(text).map(|time| Self::new(Kind::Time, time.precise())),
            _ => None,
        }
    }

    pub fn lossy(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.text)
    }

    pub fn number(&self) -> f64 {
        self.lossy().parse().unwrap_or(f64::NAN)
    }

    /// As Go's `%v` prints it.
    pub fn printed(&self) -> Bytes {
        match self.kind {
            Kind::Bool => Zeroizing::new(self.text.to_ascii_lowercase()),
            Kind::Float if self.number().is_finite() => {
                Zeroizing::new(shortest(self.number(), -4..6, 2).into())
            }
            _ => self.text.clone(),
        }
    }
}

/// The fewest digits that give `value` back. Exponents outside `plain` are written, with a sign
/// and at least `width` digits.
pub fn shortest(value: f64, plain: std::ops::Range<i32>, width: usize) -> String {
    let scientific = Zeroizing::new(format!("{value:e}"));
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !plain.contains(&power) => {
            format!("{digits}e{power:+0width$}", width = width + 1)
        }
        _ => value.to_string(),
    }
}

/// What an unquoted YAML scalar means to Go's yaml.v3; `None` if it is a string.
pub fn resolve(text: &str) -> Option<Node> {
    let scalar = match text {
        "" | "~" | "null" | "Null" | "NULL" => return Some(Node::Null),
        "true" | "True" | "TRUE" => Scalar::bool(true),
        "false" | "False" | "FALSE" => Scalar::bool(false),
        ".nan" | ".NaN" | ".NAN" => Scalar::float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Scalar::float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Scalar::float(f64::NEG_INFINITY),
        _ if text.starts_with('.') => {
            let digit = |c: char| c.is_ascii_digit();
            let between_digits = text
                .match_indices('_')
                .all(|(at, _)| text[..at].ends_with(digit) && text[at + 1..].starts_with(digit));
            float(&text.replace('_', "")).filter(|_| between_digits)?
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            match Time::parse(text) {
                Some(time) => Scalar::new(Kind::Time, time.precise()),
                None => {
                    let digits = Zeroizing::new(text.replace('_', ""));
                    int(&digits).or_else(|| float(&digits))?
                }
            }
        }
        _ => return None,
    };
    Some(Node::Scalar(scalar))
}

fn int(text: &str) -> Option<Scalar> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let signed = unsigned.len() < text.len();
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    // yaml.v3 takes a sign after these two prefixes only.
    if digits.starts_with(['+', '-']) && !(text.starts_with("0b") || text.starts_with("0o")) {
        return None;
    }
    let size = i128::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') { -size } else { size };
    let fits = i64::try_from(value).is_ok() || !signed && u64::try_from(value).is_ok();
    fits.then(|| Scalar::int(value))
}

fn float(text: &str) -> Option<Scalar> {
    let value: f64 = text.parse().ok()?;
    value.is_finite().then(|| Scalar::float(value))
}

/// A timestamp in one of the layouts that yaml.v3 knows, which include RFC 3339.
pub struct Time<'a> {
    seconds: String,
    fraction: &'a str,
    offset: &'a str,
}

impl<'a> Time<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut rest = text;
        let year = digits(&mut rest, "", 4..=4)?;
        let month = digits(&mut rest, "-", 1..=2)?;
        let day = digits(&mut rest, "-", 1..=2)?;
        jiff::civil::Date::new(year, month as i8, day as i8).ok()?;
        let (mut hour, mut minute, mut second, mut fraction) = (0, 0, 0, "");
        let zoned = rest.starts_with(['T', 't']);
        if zoned || rest.starts_with(' ') {
            rest = if zoned {
                &rest[1..]
            } else {
                rest.trim_start_matches(' ')
            };
            hour = digits(&mut rest, "", 1..=2).filter(|n| *n < 24)?;
            minute = digits(&mut rest, ":", 1..=2).filter(|n| *n < 60)?;
            second = digits(&mut rest, ":", 1..=2).filter(|n| *n < 60)?;
            if let Some(after) = rest.strip_prefix(['.', ',']) {
                let count = after.bytes().take_while(u8::is_ascii_digit).count();
                if count == 0 {
                    return None;
                }
                fraction = after[..count.min(9)].trim_end_matches('0');
                rest = &after[count..];
            }
        }
        let offset = match (zoned, rest) {
            (false, "") | (true, "Z" | "+00:00" | "-00:00") => "Z",
            (false, _) => return None,
            (true, _) => {
                let mut zone = rest.strip_prefix(['+', '-'])?;
                digits(&mut zone, "", 2..=2).filter(|n| *n < 24)?;
                digits(&mut zone, ":", 2..=2).filter(|n| *n < 60)?;
                zone.is_empty().then_some(rest)?
            }
        };
        Some(Self {
            seconds: format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}"),
            fraction,
            offset,
        })
    }

    pub fn whole_seconds(&self) -> String {
        format!("{}{}", self.seconds, self.offset)
    }

    fn precise(&self) -> String {
        let point = if self.fraction.is_empty() { "" } else { "." };
        format!("{}{point}{}{}", self.seconds, self.fraction, self.offset)
    }
}

/// Takes `separator` and a number of `count` digits off `rest`.
fn digits(rest: &mut &str, separator: &str, count: std::ops::RangeInclusive<usize>) -> Option<i16> {
    let text = rest.strip_prefix(separator)?;
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    *rest = &text[length..];
    count
        .contains(&length)
        .then(|| text[..length].parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_as_go_does() {
        for (text, kind, hashed) in [
            ("0755", Kind::Int, "493"),
            ("-0x1F", Kind::Int, "-31"),
            ("1_000", Kind::Int, "1000"),
            ("089", Kind::Float, "89"),
            ("1.50", Kind::Float, "1.5"),
            ("1e3", Kind::Float, "1000"),
            ("-.INF", Kind::Float, "-Inf"),
            ("TRUE", Kind::Bool, "True"),
            ("2027-1-31", Kind::Time, "2027-01-31T00:00:00Z"),
            (
                "2026-03-04t5:6:7.250+02:00",
                Kind::Time,
                "2026-03-04T05:06:07.25+02:00",
            ),
        ] {
            let Some(Node::Scalar(scalar)) = resolve(text) else {
                panic!("{text} is a string");
            };
            assert_eq!((scalar.kind, &*scalar.lossy()), (kind, hashed), "{text}");
        }
        for text in [
            "yes",
            "1:30",
            "+inf",
            "NaN",
            "12e4567",
            "2027-02-30",
            "-",
            ".",
            "0x",
            "._5",
            "--1",
        ] {
            assert!(resolve(text).is_none(), "{text}");
        }
    }
}
