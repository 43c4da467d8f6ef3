//! Why a file did not open.

use super::keys::Locked;
use super::policy::Refusal;
use crate::{aws, sops};

/// A file or reference that cannot be used. It never holds plaintext.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The file is damaged, changed or over a limit.
    #[error("cannot decrypt {file}: {cause}")]
    Format {
        /// Its path in the repository.
        file: String,
        /// What is wrong with it.
        cause: sops::Error,
    },
    /// Too few of its keys could be used.
    #[error("cannot decrypt {file}: {cause}")]
    Keys {
        /// Its path in the repository.
        file: String,
        /// What became of each key.
        cause: Locked,
    },
    /// A file that should be encrypted is plain.
    #[error(
        "{0} is not encrypted: it has no sops metadata; run `sops encrypt -i` on it, or use it as a plain value file"
    )]
    NotEncrypted(String),
    /// The configuration does not grant a secret, a parameter or a role.
    #[error("{what}: {cause}")]
    Refused {
        /// Its kind and name.
        what: String,
        /// The setting that would.
        cause: Refusal,
    },
    /// AWS did not give a secret or a parameter.
    #[error("cannot read {what}: {cause}")]
    Aws {
        /// Its kind and name.
        what: String,
        /// What AWS said.
        cause: aws::Error,
    },
    /// A helm-secrets spelling that cannot be honoured.
    #[error("value file {reference}: {cause}")]
    Reference {
        /// Its scheme.
        reference: String,
        /// What to write instead.
        cause: String,
    },
}

impl Error {
    /// Whether the file holds ciphertext but no metadata.
    pub fn is_lost_metadata(&self) -> bool {
        matches!(
            self,
            Self::Format {
                cause: sops::Error::LostMetadata(_),
                ..
            }
        )
    }
}
