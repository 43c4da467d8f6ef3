//! The walk that decrypts a file and checks its MAC.

use memchr::memmem;
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::cipher::{Cipher, Ciphertext, MARKER};
use super::format::Format;
use super::rule::Coverage;
use super::scalar::{Bytes, Scalar, ScalarKind, shortest};
use super::tree::{Entry, Item, Node};
use super::{Bounds, DataKey, Error, File};

/// A file whose MAC held. It is wiped when dropped and cannot be printed.
pub struct Decrypted {
    format: Format,
    documents: Vec<Vec<Item>>,
    limits: Bounds,
    secrets: Vec<Secret>,
    lookalikes: Vec<String>,
}

/// A value that was encrypted, as a program would print it.
pub struct Secret {
    /// The nearest map key above it.
    pub key: String,
    /// The value.
    pub text: Zeroizing<Vec<u8>>,
}

impl Decrypted {
    /// The file as `sops decrypt` prints it.
    pub fn native(&self) -> Result<Zeroizing<Vec<u8>>, Error> {
        self.format.write(&self.documents, self.limits)
    }

    /// YAML that every YAML library reads as the same values. A binary file gives its content.
    pub fn values(&self) -> Result<Zeroizing<Vec<u8>>, Error> {
        self.format.write_values(&self.documents, self.limits)
    }

    /// Every value that was encrypted.
    pub fn secrets(&self) -> &[Secret] {
        &self.secrets
    }

    /// The values that hold `ENC[…]` even now.
    pub fn lookalikes(&self) -> &[String] {
        &self.lookalikes
    }
}

impl File {
    /// Decrypts every value and checks the MAC.
    pub fn decrypt(&self, key: &DataKey) -> Result<Decrypted, Error> {
        let (file, metadata) = (self, &self.metadata);
        let mut walk = Decryption {
            file,
            cipher: Cipher::new(key),
            rule: Coverage::new(metadata.rule.0, &metadata.rule.1)?,
            hash: Sha512::new(),
            place: String::new(),
            place_budget: file.limits.size.saturating_mul(4),
            secrets: Vec::new(),
            lookalikes: Vec::new(),
        };
        if metadata.mac_only_encrypted {
            walk.hash.update(Sha256::digest("sops"));
        }
        let documents = file
            .documents
            .iter()
            .map(|items| walk.collection(items, None, false))
            .collect::<Result<_, _>>()?;
        let stated = Ciphertext::parse(metadata.mac.as_bytes())
            .and_then(|mac| walk.cipher.open(&mac, &metadata.last_modified))
            .ok_or(Error::ChangedMac)?;
        let computed = hex::encode_upper(walk.hash.finalize());
        if !bool::from(computed.as_bytes().ct_eq(&stated)) {
            return Err(Error::MacMismatch);
        }
        Ok(Decrypted {
            format: file.format,
            documents,
            limits: file.limits,
            secrets: walk.secrets,
            lookalikes: walk.lookalikes,
        })
    }
}

struct Decryption<'a> {
    file: &'a File,
    cipher: Cipher<'a>,
    rule: Coverage<'a>,
    hash: Sha512,
    /// Every key from the root down, each followed by a colon. It is authenticated with each value.
    place: String,
    /// A huge key above many values would otherwise take quadratic time.
    place_budget: u64,
    secrets: Vec<Secret>,
    lookalikes: Vec<String>,
}

impl Decryption<'_> {
    /// `list_key` is the key above a list, and `None` for a map.
    fn collection(
        &mut self,
        items: &[Item],
        list_key: Option<&str>,
        marked: bool,
    ) -> Result<Vec<Item>, Error> {
        let mut plain = Vec::with_capacity(items.len());
        let mut commented = false;
        for item in items {
            let item = match item {
                Item::Comment { text, .. } => {
                    // Comments are outside the MAC. As in sops, one that does not decrypt stays.
                    let opened = match Ciphertext::parse(text) {
                        Some(value) if self.rule.encrypts(marked || commented) => {
                            self.open(&value)?
                        }
                        _ => None,
                    };
                    commented |= self.rule.marks_comment(text)?;
                    opened.map_or_else(|| item.clone(), |text| self.comment(text))
                }
                Item::Entry(entry) => {
                    let outer = self.place.len();
                    let mut marked = marked || commented;
                    if list_key.is_none() {
                        marked |= self.rule.marks_key(&entry.key)?;
                        self.place.extend([&entry.key, ":"]);
                    }
                    let mut item = self.entry(entry, list_key, marked)?;
                    if list_key.is_some() {
                        plain.extend(take_heading(&mut item));
                    }
                    self.place.truncate(outer);
                    commented &= matches!(item, Item::Comment { .. });
                    item
                }
            };
            plain.push(item);
        }
        Ok(plain)
    }

    fn entry(
        &mut self,
        entry: &Entry,
        list_key: Option<&str>,
        marked: bool,
    ) -> Result<Item, Error> {
        let key = list_key.unwrap_or(&entry.key);
        let line = entry.line;
        let node = match &entry.node {
            Node::Null => Node::Null,
            Node::Map(items) => Node::Map(self.collection(items, None, marked)?),
            Node::List(items) => Node::List(self.collection(items, Some(key), marked)?),
            Node::Scalar(scalar) if scalar.text.is_empty() || !self.rule.encrypts(marked) => {
                if !self.file.metadata.mac_only_encrypted {
                    self.hash.update(&scalar.text);
                }
                Node::Scalar(scalar.clone())
            }
            Node::Scalar(scalar) => {
                if !scalar.text.starts_with(MARKER.as_bytes()) {
                    let path = self.path();
                    return Err(Error::ClearValue { path, line });
                }
                let changed = |walk: &Self| Error::ChangedValue {
                    path: walk.path(),
                    line,
                };
                let value = Ciphertext::parse(&scalar.text).ok_or_else(|| changed(self))?;
                let text = self.open(&value)?.ok_or_else(|| changed(self))?;
                // sops writes an encrypted comment in a list as an item.
                if value.type_name == "comment" && list_key.is_some() {
                    return Ok(self.comment(text));
                }
                let scalar = Scalar::typed(value.type_name, text).ok_or_else(|| changed(self))?;
                self.hash.update(&scalar.text);
                self.remember(key, &scalar);
                Node::Scalar(scalar)
            }
        };
        if let Node::Scalar(scalar) = &node
            && memmem::find(&scalar.text, MARKER.as_bytes()).is_some()
        {
            self.lookalikes.push(scalar.lossy().into_owned());
        }
        Ok(Item::entry(&entry.key, node, line))
    }

    fn open(&mut self, value: &Ciphertext<'_>) -> Result<Option<Bytes>, Error> {
        let left = self.place_budget.checked_sub(self.place.len() as u64);
        self.place_budget = left.ok_or(Error::Expands(self.file.limits.size))?;
        let place = if self.place.is_empty() {
            ":"
        } else {
            &self.place
        };
        // sops takes the byte-order mark of a dotenv file for a part of its first name.
        let marked = || {
            let is_dotenv = self.file.format == Format::Dotenv;
            is_dotenv.then(|| self.cipher.open(value, &format!("\u{feff}{place}")))?
        };
        Ok(self.cipher.open(value, place).or_else(marked))
    }

    fn comment(&mut self, text: Bytes) -> Item {
        // A comment may be a retired password, but a short one is a word that errors need.
        if text.trim_ascii().len() >= 12 {
            let (key, text) = (String::new(), text.clone());
            self.secrets.push(Secret { key, text });
        }
        Item::Comment {
            text,
            inline: false,
        }
    }

    fn remember(&mut self, key: &str, scalar: &Scalar) {
        let mut add = |text| {
            let key = key.to_owned();
            self.secrets.push(Secret { key, text });
        };
        add(scalar.printed());
        if matches!(scalar.kind, ScalarKind::Int | ScalarKind::Float)
            && scalar.number().abs() >= 1e6
        {
            // helm holds every number as a float, and prints large ones both ways.
            add(Zeroizing::new(shortest(scalar.number(), 0..0, 2).into()));
            add(scalar.text.clone());
        }
    }

    fn path(&self) -> String {
        let keys = self.place.strip_suffix(':').unwrap_or(&self.place);
        let short: String = keys.chars().take(200).collect();
        format!("{:?}", short.replace(':', "."))
    }
}

/// The comments that open a collection. In a list, sops prints them above the item's dash.
fn take_heading(item: &mut Item) -> Vec<Item> {
    let Item::Entry(Entry {
        node: Node::Map(items) | Node::List(items),
        ..
    }) = item
    else {
        return Vec::new();
    };
    let count = items
        .iter()
        .position(|item| !matches!(item, Item::Comment { inline: false, .. }));
    items.drain(..count.unwrap_or(0)).collect()
}
