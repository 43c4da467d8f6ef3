//! Scalars, typed as Argo CD's YAML 1.1 parser types them.

use std::borrow::Cow;

/// A scalar with its spelling.
#[derive(Clone, PartialEq)]
pub struct Scalar<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) form: Notation,
}

/// What decides a scalar's type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Notation {
    /// Its spelling.
    Plain,
    /// Quotes, a block or a tag make it a string.
    Text,
    /// One of the tags `!!binary`, `!!bool`, `!!float`, `!!int` and `!!null`.
    Tagged(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Type {
    Null,
    Boolean,
    Number,
    String,
}

impl<'a> Scalar<'a> {
    /// A string, whatever it looks like.
    pub fn string(text: impl Into<Cow<'a, str>>) -> Self {
        let mut scalar = Self {
            text: text.into(),
            form: Notation::Text,
        };
        scalar.normalize();
        scalar
    }

    /// The text, with quotes, escapes and folding resolved.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it is null.
    pub fn is_null(&self) -> bool {
        self.resolve() == Type::Null
    }

    /// Whether it is `!!binary`, and so base64.
    pub fn is_binary(&self) -> bool {
        self.form == Notation::Tagged("binary")
    }

    pub(super) fn resolve(&self) -> Type {
        match self.form {
            Notation::Plain => resolve_plain(&self.text),
            Notation::Tagged("null") => Type::Null,
            Notation::Tagged("bool") => Type::Boolean,
            Notation::Tagged("int" | "float") => Type::Number,
            Notation::Tagged(_) | Notation::Text => Type::String,
        }
    }

    /// Gives strings, booleans and nulls one spelling each.
    pub(super) fn normalize(&mut self) {
        match (self.form, resolve_plain(&self.text)) {
            (Notation::Text, Type::String) if self.text != "<<" => self.form = Notation::Plain,
            (Notation::Plain, Type::Null) => self.text = "null".into(),
            (Notation::Plain, Type::Boolean) if is_true(&self.text) => self.text = "true".into(),
            (Notation::Plain, Type::Boolean) => self.text = "false".into(),
            _ => {}
        }
    }

    pub(super) fn into_owned(self) -> Scalar<'static> {
        Scalar {
            text: self.text.into_owned().into(),
            form: self.form,
        }
    }
}

fn is_true(text: &str) -> bool {
    matches!(
        text,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE"
    )
}

/// Dates and `12:30` are strings there, and so is a number that overflows.
fn resolve_plain(text: &str) -> Type {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Type::Null,
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Type::Boolean
        }
        _ if is_true(text) => Type::Boolean,
        ".nan" | ".NaN" | ".NAN" => Type::Number,
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
            && is_number(&text.replace('_', "")) =>
        {
            Type::Number
        }
        _ => Type::String,
    }
}

fn is_number(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let radix = match unsigned.get(..2) {
        Some("0x" | "0X") => 16,
        Some("0o" | "0O") => 8,
        Some("0b" | "0B") => 2,
        _ => {
            return matches!(unsigned, ".inf" | ".Inf" | ".INF")
                || text.parse().is_ok_and(f64::is_finite);
        }
    };
    let digits = &unsigned[2..];
    !digits.starts_with('+') && u64::from_str_radix(digits, radix).is_ok()
}
