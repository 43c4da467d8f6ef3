//! Key files, and the account of a search through them.

use std::io::Read;
use std::path::Path;

use zeroize::Zeroizing;

use super::super::policy::LocalKeys;
use super::provider::{KeyError, Unwrapped};
use crate::task::blocking;

const MAX_KEY_FILE: u64 = 16 << 20;
pub const DAMAGED: &str = "its `enc` is damaged; restore the file from git";

/// What came of trying some keys: `None` if none of them fits.
type Outcome = Result<Option<Unwrapped>, String>;

/// Where a key was looked for, and what was wrong there.
#[derive(Default)]
pub struct Search {
    pub found: Option<Unwrapped>,
    tried: Vec<String>,
    faults: Vec<String>,
}

impl Search {
    /// Tries each key file on `enc`, off the runtime's threads.
    pub async fn files(
        granted: &LocalKeys,
        enc: &str,
        is_whole: fn(&str) -> bool,
        open: fn(&[u8], &str) -> Outcome,
    ) -> Result<Self, KeyError> {
        let (files, enc) = (granted.files.clone(), tidy(enc));
        blocking(move || {
            if !is_whole(&enc) {
                return Err(KeyError::Broken(DAMAGED.into()));
            }
            let mut search = Self::default();
            for path in files {
                if search.found.is_none() {
                    let outcome = read(&path).and_then(|keys| open(&keys, &enc));
                    search.note(&path.to_string_lossy(), outcome);
                }
            }
            Ok(search)
        })
        .await
    }

    /// Takes down what came of the keys in `origin`.
    pub fn note(&mut self, origin: &str, outcome: Outcome) {
        match outcome {
            Ok(None) => self.tried.push(origin.to_owned()),
            Ok(found) => self.found = found,
            Err(cause) => self.faults.push(format!("{origin}: {cause}")),
        }
    }

    pub fn finish(self, kind: &str, remedy: &str) -> Result<Unwrapped, KeyError> {
        let failure = match self.faults[..] {
            [] => KeyError::NotHeld,
            _ => KeyError::Broken,
        };
        let (mut parts, tried) = (self.faults, self.tried.join(", "));
        if !tried.is_empty() {
            parts.push(format!("no matching {kind} key in {tried}"));
        } else if parts.is_empty() {
            parts.push(format!("no {kind} key is set up"));
        }
        parts.push(remedy.to_owned());
        self.found.ok_or_else(|| failure(parts.join("; ")))
    }
}

/// Reads a data key or a share, and no more than that.
pub fn read_key(reader: impl Read) -> Option<Unwrapped> {
    let mut key = Zeroizing::new(Vec::with_capacity(128));
    reader.take(64).read_to_end(&mut key).ok()?;
    Some(key)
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
    Zeroizing::new(crate::text::decode(bytes).into_owned())
}

/// Armored text without the indentation, blank edges and line ends that editors add.
pub fn tidy(armored: &str) -> Zeroizing<String> {
    let mut tidy = Zeroizing::new(String::with_capacity(armored.len() + 1));
    for line in armored.trim().lines() {
        tidy.extend([line.trim(), "\n"]);
    }
    tidy
}
