//! The files of this checkout, as text.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::tools::checkout;

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(checkout(path)).unwrap()
}

/// Every file below a directory.
pub fn files(dir: &str) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(checkout(dir)).into_iter();
    entries
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.is_file())
}

/// Those of [`files`] with this extension.
pub fn files_of_type(dir: &str, extension: &str) -> impl Iterator<Item = PathBuf> {
    files(dir).filter(move |path| path.extension().is_some_and(|end| end == extension))
}

/// All of the product's code.
pub fn source() -> String {
    files_of_type("src", "rs").map(read).collect()
}

/// The first group of every match.
pub fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found[1].to_owned())
        .collect()
}
