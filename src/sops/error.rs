//! Why a file cannot be read.

/// A fault in a SOPS file. It names places and never values; the caller adds the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The file is over the size limit.
    #[error("the file is larger than limits.sopsFileSize ({0} bytes); split it or raise the limit")]
    TooLarge(u64),
    /// A small file that would take unbounded memory or time.
    #[error(
        "the file's aliases or entries expand beyond limits.sopsFileSize ({0} bytes); split it or raise the limit"
    )]
    Expands(u64),
    /// The file is over the nesting limit.
    #[error("the file is nested deeper than limits.sopsDepth ({0} levels)")]
    TooDeep(usize),
    /// A regular expression that would take too long on this file.
    #[error(
        "the file's encryption rule is too costly to match; encrypt it again with a simpler regular expression, or split it"
    )]
    CostlyRule,
    /// git left both sides of a merge in it.
    #[error(
        "merge-conflict markers at line {0}; check out one side and repeat the other's change with `sops edit`"
    )]
    Conflict(usize),
    /// The text is not in the format that it appears to be.
    #[error("not valid {format} at line {line}: {cause}")]
    Syntax {
        /// The format's name.
        format: &'static str,
        /// Counted from 1.
        line: usize,
        /// What the parser met.
        cause: String,
    },
    /// A map has a key twice.
    #[error(
        "duplicate key {key:?} at line {line}, as if both sides of a merge were kept; restore the file and use `sops edit`"
    )]
    DuplicateKey {
        /// The key.
        key: String,
        /// The second one's line.
        line: usize,
    },
    /// Ciphertext that nothing can decrypt any more.
    #[error(
        "line {0} holds ENC[…] ciphertext, but the file has no sops metadata; restore its `sops` block from git"
    )]
    LostMetadata(usize),
    /// The metadata is incomplete or contradicts itself.
    #[error("damaged sops metadata: {0}; restore the file from git")]
    Metadata(String),
    /// A clear value where the file's rule demands ciphertext.
    #[error(
        "{path} at line {line} is not encrypted, though the file's rule says it must be; add values with `sops edit` or `sops set`"
    )]
    ClearValue {
        /// The keys that lead to it.
        path: String,
        /// Its line.
        line: usize,
    },
    /// A value that fails authentication.
    #[error(
        "{path} at line {line} does not decrypt: it was changed, renamed, moved or copied from another file; restore the file and use `sops edit`"
    )]
    ChangedValue {
        /// The keys that lead to it.
        path: String,
        /// Its line.
        line: usize,
    },
    /// The MAC itself fails authentication.
    #[error(
        "the MAC does not decrypt: sops.mac or sops.lastmodified was changed; restore the file and use `sops edit`"
    )]
    ChangedMac,
    /// The values are not the ones that were encrypted.
    #[error(
        "MAC mismatch: values were added, removed, reordered or edited without sops; restore the file and use `sops edit`"
    )]
    MacMismatch,
    /// What the keys unwrapped is no data key.
    #[error("the unwrapped data key is damaged; restore the file's `sops` block from git")]
    DataKey,
}

impl Error {
    /// Whether a limit refused the file.
    pub fn is_limit(&self) -> bool {
        matches!(
            self,
            Self::TooLarge(_) | Self::Expands(_) | Self::TooDeep(_) | Self::CostlyRule
        )
    }
}

pub fn syntax(format: &'static str, line: usize, cause: &str) -> Error {
    let cause = cause.to_owned();
    Error::Syntax {
        format,
        line,
        cause,
    }
}
