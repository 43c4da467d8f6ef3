//! The one way to make a cache key.

use std::hash::{Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sha2::{Digest as _, Sha256};

/// The SHA-256 of some bytes, or of a list of [`Fields`].
pub type Digest = [u8; 32];

/// The SHA-256 of `bytes`.
pub fn of(bytes: &[u8]) -> Digest {
    Sha256::digest(bytes).into()
}

/// The same in hex, as indexes, registries and lock files write it.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(of(bytes))
}

/// The bytes that a value's [`Hash`] gives.
struct Written(Vec<u8>);

impl Hasher for Written {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|at| of(&self.0)[at]))
    }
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

    /// All of a value. Such a key holds only within this build, so it is never stored.
    pub fn with_value(self, value: &impl Hash) -> Self {
        let mut written = Written(Vec::new());
        value.hash(&mut written);
        self.with(written.0)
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
