//! What a `values.schema.json` refers to outside itself.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

/// Adds the references of `schema` to `urls`. It builds no tree, which would take many times the
/// memory of the text. helm reports a schema that is not JSON.
pub(super) fn references(schema: &str, urls: &mut Vec<String>) {
    let scan = Scan { key: "", urls };
    let _ = scan.deserialize(&mut serde_json::Deserializer::from_str(schema));
}

/// Looks through the value of `key`.
struct Scan<'a> {
    key: &'a str,
    urls: &'a mut Vec<String>,
}

impl Scan<'_> {
    fn below<'a>(&'a mut self, key: &'a str) -> Scan<'a> {
        let urls = &mut *self.urls;
        Scan { key, urls }
    }
}

impl<'de> DeserializeSeed<'de> for Scan<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Scan<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        let leads_out = match self.key {
            "$ref" | "$dynamicRef" => !text.starts_with('#'),
            // helm has the standard drafts built in.
            "$schema" => !text.contains("://json-schema.org/"),
            _ => false,
        };
        self.urls.extend(leads_out.then(|| text.to_owned()));
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self.below(""))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            fields.next_value_seed(self.below(&key))?;
        }
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }
}
