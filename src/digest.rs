//! The one way to make a cache key.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sha2::{Digest as _, Sha256};

/// The SHA-256 of a list of [`Fields`].
pub type Digest = [u8; 32];

/// The SHA-256 of `bytes` in hex, as indexes, registries and lock files write it.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Hashes fields with their lengths, so that no two lists of fields give the same bytes.
#[derive(Clone, Default)]
#[must_use]
pub struct Fields(Sha256);

impl Fields {
    /// One field.
    pub fn with(mut self, field: impl AsRef<[u8]>) -> Self {
        self.0.update((field.as_ref().len() as u64).to_le_bytes());
        self.0.update(field);
        self
    }

    /// Any number of fields, such as a list or an `Option`, kept apart from those that follow.
    pub fn with_all(self, fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        self.with(
            fields
                .into_iter()
                .fold(Self::default(), Self::with)
                .finish(),
        )
    }

    /// Any number of names with their values.
    pub fn with_pairs(
        self,
        pairs: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    ) -> Self {
        let add = |fields: Self, (name, value)| fields.with(name).with(value);
        self.with(pairs.into_iter().fold(Self::default(), add).finish())
    }

    /// A path's spelling.
    pub fn with_path(self, path: &Path) -> Self {
        self.with(path.as_os_str().as_bytes())
    }

    /// A program's identity, which stands for its version and costs no run of it.
    pub fn with_program(self, program: &Path) -> Self {
        let identity = program.metadata().into_iter().flat_map(|meta| {
            let changed = [meta.ctime(), meta.ctime_nsec()].map(i64::cast_unsigned);
            [meta.ino(), meta.size(), changed[0], changed[1]].map(u64::to_le_bytes)
        });
        self.with_path(program).with_all(identity)
    }

    /// The key.
    pub fn finish(self) -> Digest {
        self.0.finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::Fields;

    #[test]
    fn moving_a_border_changes_the_key() {
        let key =
            |one: &[&str], other: &[&str]| Fields::default().with_all(one).with_all(other).finish();
        assert_ne!(key(&["a", "b"], &[]), key(&["a"], &["b"]));
        assert_ne!(key(&["ab"], &[]), key(&["a", "b"], &[]));
        assert_ne!(key(&[""], &[]), key(&[], &[]));
    }
}
