//! Finds the file in the repository that one of helmfile's temporary copies was made from.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

/// The repository's files by a hash of their contents.
#[derive(Default)]
pub struct Originals(HashMap<u64, PathBuf>);

impl Originals {
    pub fn of(&self, copy: &[u8]) -> Option<&Path> {
        self.0
            .get(&self.0.hasher().hash_one(copy))
            .map(PathBuf::as_path)
    }

    /// Of equal files, one below `app` is kept.
    pub fn add(&mut self, bytes: &[u8], path: &Path, app: &Path) {
        let known = self
            .0
            .entry(self.0.hasher().hash_one(bytes))
            .or_insert_with(|| path.into());
        if !known.starts_with(app) {
            *known = path.into();
        }
    }
}
