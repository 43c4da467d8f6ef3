//! Opens SOPS files for a project: policy, keys, the data-key cache, redaction.
#![allow(missing_docs, unused)]

use crate::aws::Aws;
use crate::config::{Env, Scope};
use crate::process::Spawner;
use secrecy::{SecretSlice, SecretString};

/// Decrypted bytes.
pub type Plaintext = SecretSlice<u8>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {}

/// How plaintext is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// YAML that gives helm and helmfile the values that they would get from `sops decrypt`.
    Values,
    /// As `sops decrypt` prints it, in the file's format: for `--set-file`, `.gotmpl` secrets and people.
    Native,
}

/// Process-wide keys and caches.
pub struct Secrets {}

impl Secrets {
    pub fn new(env: &Env, aws: Aws, spawner: Spawner) -> Self {
        Self {}
    }
    pub fn session(&self, scope: &Scope) -> Session {
        Session {}
    }
}

/// One request's decryptions. A file is unwrapped at most once per session, whatever `Scope::cache` says.
#[derive(Clone)]
pub struct Session {}

/// A file that was decrypted, and the key that opened it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Opened {
    pub file: String,
    pub key: String,
}

impl Session {
    /// `None` for a plain file. Ciphertext without metadata is an error. `name` is the path in the repository.
    pub async fn open(
        &self,
        name: &str,
        bytes: &[u8],
        form: Form,
    ) -> Result<Option<Plaintext>, Error> {
        Ok(None)
    }
    /// As `open`, but a plain file is an error.
    pub async fn decrypt(&self, name: &str, bytes: &[u8], form: Form) -> Result<Plaintext, Error> {
        todo!()
    }
    /// Unwraps the data key ahead of need, if policy allows. Silent: no audit line, no refusal, no error.
    pub async fn prefetch(&self, bytes: &[u8]) {}
    /// The verified file with its data key wrapped for `throwaway_identity` instead. This session still opens the result.
    pub async fn rewrap(&self, name: &str, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        todo!()
    }
    /// An age identity that lives as long as this session.
    pub fn throwaway_identity(&self) -> SecretString {
        todo!()
    }
    /// Knows every value decrypted so far, and later ones.
    pub fn redactor(&self) -> Redactor {
        Redactor::default()
    }
    pub fn opened(&self) -> Vec<Opened> {
        Vec::new()
    }
    /// Values that look like `ENC[…]` in files whose MAC held.
    pub fn lookalikes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Whether `bytes` carry SOPS metadata. Cheap for plain files.
pub fn is_encrypted(bytes: &[u8]) -> bool {
    false
}

/// Equal for files that name the same KMS keys, roles and profiles; `None` if the file names none.
pub fn remote_keys(bytes: &[u8]) -> Option<String> {
    None
}

/// Masks secrets in text.
#[derive(Clone, Default)]
pub struct Redactor {}

impl Redactor {
    /// Adds a credential that came from elsewhere.
    pub fn add(&self, secret: &str) {}
    /// For errors and logs: also quoted, escaped, base64 and cut-off forms, and credentials in URLs.
    pub fn redact(&self, text: &str) -> String {
        text.to_owned()
    }
    /// For `--mask-secrets`: the byte ranges of one manifest scalar's value that hold a decrypted value, plain or encoded.
    pub fn find(&self, scalar: &str) -> Vec<std::ops::Range<usize>> {
        Vec::new()
    }
}

/// A value file as a user spells it, helm-secrets' schemes included.
#[derive(Debug, PartialEq, Eq)]
pub enum Reference {
    /// A path or a URL. `scheme`: it was behind a helm-secrets scheme. `optional`: a missing file is empty.
    File {
        location: String,
        optional: bool,
        scheme: bool,
    },
    /// `secrets+literal://`; may be inline SOPS JSON.
    Literal(String),
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, Error> {
        Ok(Self::File {
            location: text.into(),
            optional: false,
            scheme: false,
        })
    }
}
