//! The types of unquoted YAML scalars.

use zeroize::Zeroizing;

use super::scalar::{Scalar, ScalarKind, Time};
use super::tree::Node;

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
                Some(time) => Scalar::new(ScalarKind::Time, time.precise()),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_as_go_does() {
        for (text, kind, hashed) in [
            ("0755", ScalarKind::Int, "493"),
            ("-0x1F", ScalarKind::Int, "-31"),
            ("1_000", ScalarKind::Int, "1000"),
            ("089", ScalarKind::Float, "89"),
            ("1.50", ScalarKind::Float, "1.5"),
            ("1e3", ScalarKind::Float, "1000"),
            ("-.INF", ScalarKind::Float, "-Inf"),
            ("TRUE", ScalarKind::Bool, "True"),
            ("2027-1-31", ScalarKind::Time, "2027-01-31T00:00:00Z"),
            (
                "2026-03-04t5:6:7.250+02:00",
                ScalarKind::Time,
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
