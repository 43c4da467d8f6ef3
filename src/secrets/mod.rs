//! Opens SOPS files for a project: policy, keys, the data-key cache, redaction.

mod access;
mod error;
mod keys;
mod lookup;
mod placeholders;
mod policy;
mod presented;
mod redact;
mod reference;
mod session;

pub use access::MayOpen;
pub use error::Error;
pub use keys::UnusableKeys;
pub use lookup::Lookup;
pub use placeholders::{Placeholder, Placeholders};
pub use presented::{Presented, keys_of};
pub use redact::{Redactor, replace_ranges};
pub use reference::Reference;
pub use session::{Form, Opened, Plaintext, Session};

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::aws::Aws;
use crate::config::{Env, Limits, Scope};
use crate::digest::{Digest, Fields};
use crate::process::Spawner;
use crate::sops::{self, WrappedKey};

/// Process-wide keys and caches.
pub struct Secrets {
    keys: Arc<keys::Keys>,
}

impl Secrets {
    /// Does no I/O. Key files are read whenever they are needed, so they can be rotated.
    pub fn new(env: &Env, aws: Aws, spawner: Spawner) -> Self {
        let env = env.clone();
        let keys = Arc::new(keys::Keys::new(keys::Means { env, aws, spawner }));
        Self { keys }
    }

    /// A line for each age and PGP key that the project has here, and an error for each unusable source.
    pub fn keys(&self, scope: &Scope) -> Vec<Result<String, UnusableKeys>> {
        self.keys.inventory(scope)
    }

    /// Starts one request's decryptions.
    pub fn session(&self, scope: &Scope) -> Session {
        let session = Session::new(self.keys.clone(), scope);
        scope.progress.hide(Arc::new(session.redactor()));
        session
    }
}

/// Whether `bytes` carry SOPS metadata, even if the file is damaged. Cheap for plain files.
pub fn is_encrypted(bytes: &[u8]) -> bool {
    !matches!(parse(bytes), Ok(None) | Err(sops::Error::LostMetadata(_)))
}

/// Whether `bytes` hold ciphertext that no key could decrypt as it stands.
pub fn is_damaged(bytes: &[u8]) -> bool {
    parse(bytes).is_err()
}

/// Equal for files that name the same KMS keys, roles and profiles; `None` if the file names none.
pub fn remote_keys(bytes: &[u8]) -> Option<Digest> {
    let mut named = BTreeSet::new();
    for key in parse(bytes).ok()??.metadata().groups.iter().flatten() {
        if let WrappedKey::Kms(key) = key {
            let arn = Fields::default().with(&key.arn);
            named.insert(arn.with_all(&key.role).with_all(&key.profile).finish());
        }
    }
    (!named.is_empty()).then(|| Fields::default().with_all(named).finish())
}

fn parse(bytes: &[u8]) -> Result<Option<sops::File>, sops::Error> {
    sops::File::parse("", bytes, sops_bounds(&Limits::default()))
}

fn sops_bounds(limits: &Limits) -> sops::Bounds {
    sops::Bounds {
        size: limits.sops_file_size,
        depth: limits.sops_depth,
    }
}
