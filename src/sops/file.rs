//! An encrypted file, parsed.

use super::format::Format;
use super::metadata::{self, Metadata};
use super::tree::Item;
use super::{Bounds, Error, detect};

/// An encrypted file.
pub struct File {
    pub(super) format: Format,
    /// Each document's top-level map, without the metadata.
    pub(super) documents: Vec<Vec<Item>>,
    pub(super) metadata: Metadata,
    pub(super) limits: Bounds,
}

impl File {
    /// `None` for a plain file. The format is told by content; `name` only settles whether a lone
    /// `data` key is JSON or a binary file.
    pub fn parse(name: &str, bytes: &[u8], limits: Bounds) -> Result<Option<Self>, Error> {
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

    /// The same ciphertext with one PGP entry in place of all its keys. sops shows `enc` to gpg unread.
    pub fn with_stand_in(&self, enc: &str) -> Result<Vec<u8>, Error> {
        let mut documents = self.documents.clone();
        for document in &mut documents {
            document.extend(self.metadata.for_stand_in(self.format, enc));
        }
        let format = match self.format {
            Format::Binary => Format::Json,
            other => other,
        };
        Ok(format.write(&documents, self.limits)?.to_vec())
    }
}
