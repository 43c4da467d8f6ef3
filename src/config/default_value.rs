//! A plugin parameter's value under `defaults`, read as text so that `1.10` stays `1.10`.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// One of the three shapes that Argo CD knows.
#[derive(Clone, Debug)]
pub enum DefaultValue {
    /// A string or boolean.
    Text(String),
    /// An array.
    List(Vec<String>),
    /// A map.
    Map(BTreeMap<String, String>),
}

impl<'de> Deserialize<'de> for DefaultValue {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Shapes)
    }
}

struct Shapes;

impl<'de> Visitor<'de> for Shapes {
    type Value = DefaultValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string (put numbers in quotes), a boolean, a list or a map")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<DefaultValue, E> {
        Ok(DefaultValue::Text(text.into()))
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<DefaultValue, E> {
        Ok(DefaultValue::Text(flag.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<DefaultValue, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(items)).map(DefaultValue::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, pairs: A) -> Result<DefaultValue, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(pairs)).map(DefaultValue::Map)
    }
}
