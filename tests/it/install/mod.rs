//! What is shipped beside the binary: manifests, plugin.yaml, the image's inputs.

mod manifests;
mod monitoring;
mod release;

use std::path::{Path, PathBuf};

use crate::support::tools;

/// The text of a file in this checkout.
fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(tools::checkout(path)).unwrap()
}

/// Every file below a directory of this checkout.
fn files(dir: &str) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(tools::checkout(dir)).into_iter();
    entries
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.is_file())
}
