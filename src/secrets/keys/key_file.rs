//! Key files, and the account of a search through them.

use std::io::Read;
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::{Failure, Unwrapped};
use crate::task::blocking;

const MAX_KEY_FILE: u64 = 16 << 20;
pub const DAMAGED: &str = "its `enc` is damaged; restore the file from git";

/// What came of trying some keys: `None` if none of them fits.
type Outcome = Result<Option<Unwrapped>, String>;

/// Where a key was looked for, and what was wrong there.
#[derive(Default)]
pub struct Search {
    tried: Vec<String>,
    faults: Vec<String>,
}

impl Search {
    /// Tries each key file on `enc`, off the runtime's threads.
    pub async fn files(
        files: Vec<PathBuf>,
        enc: Zeroizing<String>,
        is_whole: fn(&str) -> bool,
        open: fn(&[u8], &str) -> Outcome,
    ) -> Result<(Option<Unwrapped>, Self), Failure> {
        blocking(move || {
            if !is_whole(&enc) {
                return Err(Failure::Other(DAMAGED.into()));
            }
            let mut search = Self::default();
            let found = files.iter().find_map(|path| {
                let outcome = read(path).and_then(|keys| open(&keys, &enc));
                search.note(&path.display().to_string(), outcome)
            });
            Ok((found, search))
        })
        .await
    }

    /// Takes down what came of the keys in `origin`.
    pub fn note(&mut self, origin: &str, outcome: Outcome) -> Option<Unwrapped> {
        match outcome {
            Ok(Some(unwrapped)) => return Some(unwrapped),
            Ok(None) => self.tried.push(origin.to_owned()),
            Err(cause) => self.faults.push(format!("{origin}: {cause}")),
        }
        None
    }

    pub fn failure(self, kind: &str, remedy: &str) -> Failure {
        let mut parts = self.faults.clone();
        if !self.tried.is_empty() {
            parts.push(format!(
                "no matching {kind} key in {}",
                self.tried.join(", ")
            ));
        } else if parts.is_empty() {
            parts.push(format!("no {kind} key is set up"));
        }
        parts.push(remedy.to_owned());
        if self.faults.is_empty() {
            Failure::NotHeld(parts.join("; "))
        } else {
            Failure::Other(parts.join("; "))
        }
    }
}

/// Nothing is kept between reads, so a key file can be rotated.
pub fn read(path: &Path) -> Result<Zeroizing<Vec<u8>>, String> {
    let read = || {
        let file = std::fs::File::open(path)?;
        let size = file.metadata()?.len().min(MAX_KEY_FILE) as usize;
        let mut bytes = Zeroizing::new(Vec::with_capacity(size + 1));
        file.take(MAX_KEY_FILE).read_to_end(&mut bytes)?;
        std::io::Result::Ok(bytes)
    };
    read().map_err(|error| error.to_string())
}

/// A key file as text, however it was saved.
pub fn text(bytes: &[u8]) -> Zeroizing<String> {
    Zeroizing::new(encoding_rs::UTF_8.decode(bytes).0.into_owned())
}

/// Armored text without the indentation, blank edges and line ends that editors add.
pub fn tidy(armored: &str) -> Zeroizing<String> {
    let mut tidy = Zeroizing::new(String::with_capacity(armored.len() + 1));
    for line in armored.trim().lines() {
        tidy.extend([line.trim(), "\n"]);
    }
    tidy
}
