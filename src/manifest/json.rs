//! Between a document and the JSON that Kubernetes makes of it.

use serde_json::{Number, Value};

use super::node::{Content, Node};
use super::scalar::{Notation, Scalar, Type};

impl Node<'_> {
    /// The value by YAML 1.1, where `yes` is true and `0755` is 493.
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(scalar) => typed(scalar),
            Content::Sequence(items) => items.iter().map(Self::to_json).collect(),
            Content::Mapping(entries) => {
                let entry = |(key, value): &(Self, Self)| match key.to_json() {
                    Value::String(key) => (key, value.to_json()),
                    other => (other.to_string(), value.to_json()),
                };
                entries.iter().map(entry).collect()
            }
        }
    }
}

impl From<&Value> for Node<'static> {
    fn from(value: &Value) -> Self {
        match value {
            Value::String(text) => Scalar::string(text.clone()).into(),
            Value::Array(items) => Content::Sequence(items.iter().map(Self::from).collect()).into(),
            Value::Object(fields) => {
                let entry = |(key, value): (&String, &Value)| {
                    (Scalar::string(key.clone()).into(), Self::from(value))
                };
                Content::Mapping(fields.iter().map(entry).collect()).into()
            }
            other => Scalar {
                text: other.to_string().into(),
                form: Notation::Plain,
            }
            .into(),
        }
    }
}

fn typed(scalar: &Scalar) -> Value {
    let mut scalar = scalar.clone();
    scalar.normalize();
    let text = scalar.text();
    match scalar.resolve() {
        Type::Null => Value::Null,
        Type::Boolean => text.eq_ignore_ascii_case("true").into(),
        Type::Number => number(&text.replace('_', "")).map_or_else(|| text.into(), Value::Number),
        Type::String => text.into(),
    }
}

fn number(text: &str) -> Option<Number> {
    let unsigned = text.trim_start_matches(['+', '-']).to_ascii_lowercase();
    let (digits, radix) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0o", digits)) => (digits, 8),
        Some(("0b", digits)) => (digits, 2),
        _ if unsigned.starts_with('0') => (&*unsigned, 8),
        _ => (&*unsigned, 10),
    };
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let whole = i128::from_str_radix(digits, radix).ok();
    whole
        .and_then(|whole| Number::from_i128(sign * whole))
        .or_else(|| match text.parse::<f64>().ok()? {
            float if float.fract() == 0.0 && float.abs() < 1e15 => Some((float as i64).into()),
            float => Number::from_f64(float),
        })
}
