//! One `ENC[…]` value.

use aes_gcm::AesGcm;
use aes_gcm::aead::consts::{U12, U32};
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use base64::prelude::{BASE64_STANDARD, Engine};
use zeroize::Zeroizing;

use super::Error;
use super::scalar::Bytes;

/// How every encrypted value begins.
pub const MARKER: &str = "ENC[AES256_GCM,";
/// [`MARKER`] and the first label, which tell a value from most mentions of one.
pub const VALUE_START: &str = "ENC[AES256_GCM,data:";

/// The key of one file's values. It is wiped when dropped and cannot be printed.
pub struct DataKey(Box<Zeroizing<[u8; 32]>>);

impl DataKey {
    /// Fails unless `bytes` are 32.
    pub fn new(bytes: &[u8]) -> Result<Self, Error> {
        let mut key = Box::new(Zeroizing::new([0; 32]));
        if bytes.len() != key.len() {
            return Err(Error::DataKey);
        }
        key.copy_from_slice(bytes);
        Ok(Self(key))
    }

    /// The bytes, for wrapping them again.
    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }
}

pub struct Ciphertext<'a> {
    /// The data, then the tag.
    sealed: Vec<u8>,
    nonce: Vec<u8>,
    /// Not authenticated.
    pub type_name: &'a str,
}

impl<'a> Ciphertext<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let fields = std::str::from_utf8(text.strip_prefix(VALUE_START.as_bytes())?).ok()?;
        let (data, rest) = fields.split_once(",iv:")?;
        let (nonce, rest) = rest.split_once(",tag:")?;
        let (tag, rest) = rest.split_once(",type:")?;
        let mut sealed = BASE64_STANDARD.decode(data).ok()?;
        let tag = BASE64_STANDARD.decode(tag).ok()?;
        sealed.extend(Some(tag).filter(|tag| tag.len() == 16)?);
        Some(Self {
            sealed,
            nonce: BASE64_STANDARD.decode(nonce).ok()?,
            type_name: rest.trim_end().strip_suffix(']')?,
        })
    }
}

pub struct Cipher<'a> {
    key: &'a DataKey,
    usual: AesGcm<Aes256, U32>,
}

impl<'a> Cipher<'a> {
    pub fn new(key: &'a DataKey) -> Self {
        let usual = AesGcm::new(key.expose().into());
        Self { key, usual }
    }

    /// `None` if the value or its place was changed.
    pub fn open(&self, value: &Ciphertext<'_>, place: &str) -> Option<Bytes> {
        let payload = Payload {
            msg: &value.sealed,
            aad: place.as_bytes(),
        };
        let nonce = value.nonce.as_slice();
        // sops writes 32-byte nonces, but also reads those of standard GCM.
        let plain = if nonce.len() == 12 {
            AesGcm::<Aes256, U12>::new(self.key.expose().into())
                .decrypt(nonce.try_into().ok()?, payload)
        } else {
            self.usual.decrypt(nonce.try_into().ok()?, payload)
        };
        plain.ok().map(Zeroizing::new)
    }
}
