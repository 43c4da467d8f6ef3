//! A file with a placeholder for each encrypted value, for rendering without a key.
//!
//! A placeholder is made from the ciphertext alone, and so tells no more than the file does.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::cipher::{Ciphertext, VALUE_START};
use super::scalar::{Bytes, Scalar, ScalarKind};
use super::tree::{Item, Node};
use super::{Error, File, Secret};

/// Every string starts so.
const START: &str = "enc0";
/// Any four characters picked from these, in turn, are the base64 of three letters or digits.
const ALPHABETS: [&str; 4] = ["abcd", "m2", "dhlptx15", "hijklmnopqrstuvw"];

impl File {
    /// The text, as a value file or in the file's own format, and the placeholders in it.
    pub fn with_placeholders(&self, as_values: bool) -> Result<(Bytes, Vec<Secret>), Error> {
        let (mut documents, mut made) = (self.documents.clone(), Vec::new());
        for items in &mut documents {
            replace(items, "", &mut made);
        }
        let text = match as_values {
            true => self.format.write_values(&documents, self.limits),
            false => self.format.write(&documents, self.limits),
        };
        Ok((text?, made))
    }
}

/// `above` is the nearest map key. Encrypted comments are dropped.
fn replace(items: &mut Vec<Item>, above: &str, made: &mut Vec<Secret>) {
    items.retain_mut(|item| {
        let entry = match item {
            Item::Comment { text, .. } => return Ciphertext::parse(text).is_none(),
            Item::Entry(entry) => entry,
        };
        let key = if entry.key.is_empty() {
            above
        } else {
            &entry.key
        };
        match &mut entry.node {
            Node::Null => {}
            Node::Map(items) | Node::List(items) => replace(items, key, made),
            Node::Scalar(scalar) => {
                let placeholder = match Ciphertext::parse(&scalar.text) {
                    None => return true,
                    Some(value) if value.type_name == "comment" => return false,
                    Some(value) => placeholder(&scalar.lossy(), value.type_name),
                };
                let (key, text) = (key.to_owned(), placeholder.printed());
                made.push(Secret { key, text });
                *scalar = placeholder;
            }
        }
        true
    });
}

fn placeholder(ciphertext: &str, type_name: &str) -> Scalar {
    let data = ciphertext[VALUE_START.len()..].split(',').next();
    let length = BASE64_STANDARD.decode(data.unwrap_or_default());
    let length = length.map_or(0, |data| data.len());
    let hash = Sha256::digest(ciphertext);
    // Five digits, and a valid port.
    let number = 10_000 + u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]) % 55_000;
    match type_name {
        // The ciphertext is as long as `True` or as `False`.
        "bool" => Scalar::bool(length == 4),
        "int" => Scalar::int(number.into()),
        "float" => Scalar::float(f64::from(number) + 0.5),
        "time" => {
            let (hour, minute, second) = (number / 3600, number / 60 % 60, number % 60);
            let time = format!("2000-01-01T{hour:02}:{minute:02}:{second:02}Z");
            Scalar::new(ScalarKind::Time, time)
        }
        // As long as the value, where that leaves room to differ. It is a DNS label and base64 too.
        _ => {
            let pick = |(alphabet, byte): (&&str, &u8)| {
                char::from(alphabet.as_bytes()[usize::from(*byte) % alphabet.len()])
            };
            let rest = ALPHABETS.iter().cycle().zip(hash.iter().cycle()).map(pick);
            let text: String = START
                .chars()
                .chain(rest)
                .take(length.clamp(16, 256))
                .collect();
            Scalar::string(text.as_bytes())
        }
    }
}
