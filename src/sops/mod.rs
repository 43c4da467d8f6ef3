//! The SOPS format: parse, decrypt, verify. No I/O.
//!
//! [`File::parse`] tells plain files from encrypted ones, [`File::metadata`] says which keys wrap
//! the data key, and [`File::decrypt`] gives a [`Decrypted`] only once the MAC has held.
//!
//! Nothing here imports from the rest of the crate, so the fuzz target can build it alone.

mod buffer;
mod cipher;
mod decrypt;
mod detect;
mod error;
mod format;
mod metadata;
mod rule;
mod scalar;
mod shamir;
mod tree;

pub use cipher::DataKey;
pub use decrypt::{Decrypted, Secret};
pub use error::Error;
pub use metadata::{KmsKey, Metadata, ServiceKey, WrappedKey};
pub use shamir::combine;

use format::Format;
use tree::Item;

/// The bounds on one file.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes.
    pub size: u64,
    /// Levels of nesting.
    pub depth: usize,
}

/// An encrypted file.
pub struct File {
    format: Format,
    /// Each document's top-level map, without the metadata.
    documents: Vec<Vec<Item>>,
    metadata: Metadata,
    limits: Limits,
}

/// Whether `bytes` could be a SOPS file or hold its ciphertext. One fast scan.
pub fn may_be_encrypted(bytes: &[u8]) -> bool {
    detect::text_with_marker(bytes).is_some()
}

impl File {
    /// `None` for a plain file. The format is told by content; `name` only settles whether a lone
    /// `data` key is JSON or a binary file.
    pub fn parse(name: &str, bytes: &[u8], limits: Limits) -> Result<Option<Self>, Error> {
        let Some(text) = detect::text_with_marker(bytes) else {
            return Ok(None);
        };
        let format = detect::format(name, &text);
        let documents = if bytes.len() as u64 > limits.size {
            Err(Error::TooLarge(limits.size))
        } else {
            detect::conflict(&text).and_then(|()| format.read(&text, limits))
        };
        let mut documents = match documents {
            Ok(documents) => documents,
            Err(error) => return detect::judge_unparsed(&text, error).map(|()| None),
        };
        let Some(block) = metadata::take(format, &mut documents) else {
            return detect::judge_without_metadata(&documents).map(|()| None);
        };
        Ok(Some(Self {
            format: format.or_binary(name, &documents),
            metadata: Metadata::parse(&block)?,
            documents,
            limits,
        }))
    }

    /// The keys and rules that the file declares.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Decrypts every value and checks the MAC.
    pub fn decrypt(&self, key: &DataKey) -> Result<Decrypted, Error> {
        decrypt::decrypt(self, key)
    }

    /// The same ciphertext with one age entry in place of all its keys. `wrapped` is the armored data key.
    pub fn with_age_key(&self, recipient: &str, wrapped: &str) -> Result<Vec<u8>, Error> {
        let mut documents = self.documents.clone();
        for document in &mut documents {
            document.extend(self.metadata.for_age_key(self.format, recipient, wrapped));
        }
        let format = match self.format {
            Format::Binary => Format::Json,
            other => other,
        };
        Ok(format.write(&documents, self.limits)?.to_vec())
    }
}
