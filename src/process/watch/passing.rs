//! Files that a program seems to do nothing with but copy.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::event::Use;
use crate::digest::Digest;

/// One file that was opened to be read.
#[derive(Clone, Debug, Default)]
pub struct Passed {
    /// How often it was opened.
    pub reads: usize,
    /// The path as it was spelled and the new file, for each time that the program looked at it,
    /// opened it and created a file, with nothing in between.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// Its SHA-256, if the run itself had made it in the repository.
    pub made: Option<Digest>,
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Idle,
    Looked(PathBuf),
    Opened(PathBuf, PathBuf),
}

#[derive(Debug, Default)]
pub(super) struct Passing {
    stage: Stage,
    pub(super) files: HashMap<PathBuf, Passed>,
}

impl Passing {
    /// `key` is where `spelled` leads. `is_scratch`: a new path outside the repository.
    pub(super) fn see(&mut self, how: Use, spelled: &Path, key: &Path, is_scratch: bool) {
        if how == Use::Read {
            self.files.entry(key.into()).or_default().reads += 1;
        }
        self.stage = match (how, std::mem::take(&mut self.stage)) {
            (Use::Look | Use::Make, stage) if is_scratch => stage,
            (Use::LookAtLink, _) => Stage::Looked(spelled.into()),
            (Use::Read, Stage::Looked(looked)) if looked == spelled => {
                Stage::Opened(looked, key.into())
            }
            (Use::Write, Stage::Opened(spelled, source)) if is_scratch => {
                let file = self.files.entry(source).or_default();
                file.copies.push((spelled, key.into()));
                Stage::Idle
            }
            _ => Stage::Idle,
        };
    }
}
