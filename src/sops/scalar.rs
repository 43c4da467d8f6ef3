//! Scalars as sops, a Go program, understands them.

use std::borrow::Cow;

use zeroize::Zeroizing;

/// Bytes that are wiped when dropped.
pub type Bytes = Zeroizing<Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarKind {
    String,
    Int,
    Float,
    Bool,
    Time,
}

/// A value, held as the bytes that enter the MAC. Strings need not be UTF-8.
#[derive(Clone)]
pub struct Scalar {
    pub kind: ScalarKind,
    pub text: Bytes,
}

impl Scalar {
    pub fn new(kind: ScalarKind, text: impl Into<Vec<u8>>) -> Self {
        let text = Zeroizing::new(text.into());
        Self { kind, text }
    }

    pub fn string(bytes: &[u8]) -> Self {
        Self::new(ScalarKind::String, bytes)
    }

    pub fn int(value: i128) -> Self {
        Self::new(ScalarKind::Int, value.to_string())
    }

    pub fn float(value: f64) -> Self {
        match value {
            f64::INFINITY => Self::new(ScalarKind::Float, "+Inf"),
            f64::NEG_INFINITY => Self::new(ScalarKind::Float, "-Inf"),
            _ => Self::new(ScalarKind::Float, value.to_string()),
        }
    }

    pub fn bool(value: bool) -> Self {
        Self::new(ScalarKind::Bool, if value { "True" } else { "False" })
    }

    /// A decrypted value of the `type` that its ciphertext declares.
    pub fn typed(type_name: &str, text: Bytes) -> Option<Self> {
        if matches!(type_name, "str" | "bytes") {
            let kind = ScalarKind::String;
            return Some(Self { kind, text });
        }
        let text = std::str::from_utf8(&text).ok()?;
        match (type_name, text) {
            ("int", _) => text.parse::<i64>().ok().map(|n| Self::int(n.into())),
            ("float", _) => text.parse().ok().map(Self::float),
            ("bool", "1" | "t" | "T" | "true" | "True" | "TRUE") => Some(Self::bool(true)),
            ("bool", "0" | "f" | "F" | "false" | "False" | "FALSE") => Some(Self::bool(false)),
            ("time", _) => {
                Time::parse(text).map(|time| Self::new(ScalarKind::Time, time.precise()))
            }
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
            ScalarKind::Bool => Zeroizing::new(self.text.to_ascii_lowercase()),
            ScalarKind::Float if self.number().is_finite() => {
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

    pub fn precise(&self) -> String {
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
