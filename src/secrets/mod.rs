//! Opens SOPS files for a project: policy, keys, the data-key cache, redaction.

mod error;
mod keys;
mod policy;
mod redact;
mod reference;
mod session;

pub use error::Error;
pub use redact::{Redactor, replace_ranges};
pub use reference::Reference;
pub use session::{Opened, Session};

use std::collections::BTreeSet;
use std::sync::Arc;

use secrecy::SecretSlice;

use crate::aws::Aws;
use crate::config::{Env, Limits, Scope};
use crate::process::Spawner;
use crate::sops::{self, WrappedKey};

/// Decrypted bytes.
pub type Plaintext = SecretSlice<u8>;

/// How plaintext is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// YAML that gives helm and helmfile the values that they would get from `sops decrypt`.
    Values,
    /// As `sops decrypt` prints it, in the file's format: for `--set-file`, `.gotmpl` secrets and people.
    Native,
}

/// Process-wide keys and caches.
pub struct Secrets {
    keys: Arc<keys::Keys>,
}

impl Secrets {
    /// Does no I/O. Key files are read whenever they are needed, so they can be rotated.
    pub fn new(env: &Env, aws: Aws, spawner: Spawner) -> Self {
        let keys = Arc::new(keys::Keys::new(env, aws, spawner));
        Self { keys }
    }

    /// A line for each age and PGP key that the project has here, and an error for each unusable source.
    pub fn keys(&self, scope: &Scope) -> Vec<Result<String, Error>> {
        self.keys.inventory(scope)
    }

    /// Starts one request's decryptions.
    pub fn session(&self, scope: &Scope) -> Session {
        Session::new(self.keys.clone(), scope)
    }
}

/// Whether `bytes` carry SOPS metadata, even if the file is damaged. Cheap for plain files.
pub fn is_encrypted(bytes: &[u8]) -> bool {
    let parsed = sops::File::parse("", bytes, sops_limits(&Limits::default()));
    !matches!(parsed, Ok(None) | Err(sops::Error::LostMetadata(_)))
}

/// Equal for files that name the same KMS keys, roles and profiles; `None` if the file names none.
pub fn remote_keys(bytes: &[u8]) -> Option<String> {
    let file = sops::File::parse("", bytes, sops_limits(&Limits::default())).ok()??;
    let named = file
        .metadata()
        .groups
        .iter()
        .flatten()
        .filter_map(|key| match key {
            WrappedKey::Kms(key) => Some((&key.arn, &key.role, &key.profile)),
            _ => None,
        });
    let named: BTreeSet<_> = named.collect();
    (!named.is_empty()).then(|| format!("{named:?}"))
}

fn sops_limits(limits: &Limits) -> sops::Limits {
    sops::Limits {
        size: limits.sops_file_size,
        depth: limits.sops_depth,
    }
}
