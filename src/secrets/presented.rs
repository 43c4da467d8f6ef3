//! A wrapped key as another program's sops presents it, without the file that it came from.

use std::io::Read;

use age::armor::ArmoredReader;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::sops_bounds;
use crate::config::Limits;
use crate::sops::{File, WrappedKey};

/// What sops shows of one key entry when it asks someone else to open it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presented {
    /// To an age plugin: the first line of a stanza's body.
    Age(String),
    /// To gpg: the armored message.
    Pgp(String),
    /// To KMS: the ciphertext.
    Kms(Vec<u8>),
    /// To STS, before KMS: the entry's role.
    Role(String),
}

impl Presented {
    /// Whether `bytes` are a SOPS file with this key.
    pub fn is_in(&self, bytes: &[u8], limits: &Limits) -> bool {
        keys_of(bytes, limits).iter().any(|key| self.is(key))
    }

    pub(super) fn is(&self, key: &WrappedKey) -> bool {
        match (self, key) {
            (Self::Age(line), WrappedKey::Age { enc, .. }) => {
                let mut file = Vec::new();
                let _ = ArmoredReader::new(enc.trim().as_bytes()).read_to_end(&mut file);
                let mut lines = file.split(|byte| *byte == b'\n');
                !line.is_empty() && lines.any(|own| own == line.as_bytes())
            }
            (Self::Pgp(message), WrappedKey::Pgp { enc, .. }) => {
                message.split_whitespace().eq(enc.split_whitespace())
            }
            (Self::Kms(blob), WrappedKey::Kms(key)) => {
                key.enc.split_whitespace().collect::<String>() == BASE64_STANDARD.encode(blob)
            }
            (Self::Role(role), WrappedKey::Kms(key)) => key.role.as_ref() == Some(role),
            _ => false,
        }
    }
}

/// Every key entry of a SOPS file; none if it is plain or damaged.
pub fn keys_of(bytes: &[u8], limits: &Limits) -> Vec<WrappedKey> {
    match File::parse("", bytes, sops_bounds(limits)) {
        Ok(Some(file)) => file.metadata().groups.concat(),
        _ => Vec::new(),
    }
}
