//! The record of one run, while it grows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest as _, Sha256};

use super::event::{Peer, Use};
use super::inputs::{Fact, Inputs};
use super::passing::{Passed, Passing};
use super::walk::{End, Found, Places, Walk};
use crate::digest::{Digest, Fields};

/// Why a run's outcome may rest on more than its [`Inputs`]. It reads on from "it".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    /// There is no listener, or it cannot read the program's calls.
    #[error(
        "cannot be watched here, which needs Linux 5.8, seccomp, leave to read a child's memory, \
         and TIPHYS_WATCH on"
    )]
    Unwatched,
    /// A call that the watch cannot follow.
    #[error("{0}")]
    Lost(&'static str),
    /// Another program.
    #[error("starts {0}")]
    Starts(String),
    /// A peer that is not ours.
    #[error("connects to {0}")]
    Connects(Peer),
    /// A file that was there before, or one that it leaves in the repository.
    #[error("changes {0}")]
    Changes(String),
    /// A pipe, or a process's environment.
    #[error("reads {0}")]
    Reads(String),
}

/// A run that is a function of its inputs, its command, and what Tiphys answered it.
#[derive(Debug)]
pub struct Run {
    /// What it found.
    pub inputs: Inputs,
    /// The files in the workspace that it opened, by their paths as in [`Inputs`].
    pub passed: HashMap<PathBuf, Passed>,
    /// Stands for the files that Tiphys wrote meanwhile, as far as the run could tell.
    pub given: Digest,
}

#[derive(Debug)]
pub(super) struct Trace {
    places: Places,
    /// The programs that it may start besides the shim, without links.
    programs: Vec<PathBuf>,
    facts: HashMap<PathBuf, Fact>,
    /// Paths as they were before they were first changed, whether or not the run ever looks.
    earlier: HashMap<PathBuf, Fact>,
    /// What the run created, changed or removed, and whether by renaming.
    touched: BTreeMap<PathBuf, bool>,
    /// What Tiphys wrote, or made or removed.
    given: BTreeSet<(PathBuf, Option<Digest>)>,
    /// What Tiphys wrote over; `None` where there was nothing.
    saved: Vec<(PathBuf, Option<io::Result<Vec<u8>>>)>,
    passing: Passing,
    pub(super) unfit: Option<Unfit>,
}

impl Trace {
    pub(super) fn new(places: &Places, programs: &[PathBuf]) -> Self {
        let real = programs.iter().filter_map(|path| path.canonicalize().ok());
        Self {
            places: places.clone(),
            programs: real.collect(),
            facts: HashMap::new(),
            earlier: HashMap::new(),
            touched: BTreeMap::new(),
            given: BTreeSet::new(),
            saved: Vec::new(),
            passing: Passing::default(),
            unfit: None,
        }
    }

    /// A call of the program's, before it takes effect.
    pub(super) fn see(&mut self, how: Use, spelled: &Path, walk: &Walk) {
        if self.unfit.is_none() {
            self.unfit = self.try_see(how, spelled, walk).err();
        }
    }

    fn try_see(&mut self, how: Use, spelled: &Path, walk: &Walk) -> Result<(), Unfit> {
        for (path, found) in &walk.steps {
            self.look(path, found);
        }
        if let End::Kernel(path) = &walk.end {
            let shown = path.display().to_string();
            return match how {
                Use::Start => Err(Unfit::Starts(shown)),
                _ if path.ends_with("environ") => Err(Unfit::Reads(shown)),
                _ => Ok(()),
            };
        }
        let Some((path, _)) = walk.steps.last() else {
            return Ok(());
        };
        let key = self.places.key(path);
        let (is_private, is_new) = (path.starts_with(&self.places.private), self.is_new(key));
        let (is_inside, is_in_repo) = (
            key.is_relative() && !is_private,
            path.starts_with(&self.places.repo),
        );
        if is_inside {
            self.passing.see(how, spelled, key, is_new && !is_in_repo);
        }
        let Some((_, found)) = walk.goal() else {
            return Ok(());
        };
        match (how, found) {
            (Use::Start, Found::File { .. }) => {
                let is_shim = spelled.starts_with(&self.places.private)
                    && std::env::current_exe().is_ok_and(|own| own == *path);
                if !is_shim && !self.programs.contains(path) {
                    return Err(Unfit::Starts(self.places.shown(spelled)));
                }
                self.read(path);
            }
            _ if is_private => {}
            (Use::Read, Found::File { .. }) if is_new && is_in_repo => {
                let made = Fact::whole(&self.places, path).contents;
                self.passing.files.entry(key.into()).or_default().made = made;
            }
            (Use::Read, Found::File { .. }) | (Use::List, Found::Directory) => self.read(path),
            (Use::Read, Found::Other) if !path.starts_with("/dev") && path.exists() => {
                return Err(Unfit::Reads(self.places.shown(path)));
            }
            // Outside, such as in a user's cache, a change shows as one in the next check.
            _ if !how.changes() || !is_inside => {}
            _ if is_new => {
                if let Some(parent) = path.parent() {
                    self.preserve(parent);
                }
                *self.touched.entry(key.into()).or_default() |= how == Use::Move;
            }
            (Use::Make, _) => {}
            _ => return Err(Unfit::Changes(self.places.shown(path))),
        }
        Ok(())
    }

    /// A write of Tiphys's own, before it takes effect. `None` is a removal.
    pub(super) fn give(&mut self, path: &Path, walk: &Walk, bytes: Option<&[u8]>) {
        self.save(walk);
        if let Some((first, _)) = walk.steps.last() {
            self.given.insert((self.places.key(first).into(), None));
        }
        // A lock file with absolute paths is unlike any other request's. The archives that are
        // written with it say all that it does.
        let own = self.places.workspace.as_os_str().as_encoded_bytes();
        let is_lock = path.extension().is_some_and(|it| it == "lock");
        let bytes = bytes.filter(|bytes| !is_lock || memchr::memmem::find(bytes, own).is_none());
        let digest = bytes.map(|bytes| Sha256::digest(bytes).into());
        self.given.insert((self.places.key(path).into(), digest));
    }

    /// Keeps what a write will replace: the file, or the first directory that will be made for it.
    pub(super) fn save(&mut self, walk: &Walk) {
        let Some((first, found)) = walk.steps.last() else {
            return;
        };
        let key = self.places.key(first);
        if key.is_absolute() || self.earlier.contains_key(key) || self.is_new(key) {
            return;
        }
        match found {
            Found::Missing => self.saved.push((first.clone(), None)),
            Found::File { .. } => self.saved.push((first.clone(), Some(fs::read(first)))),
            _ => {}
        }
        if let Some(parent) = first.parent() {
            self.preserve(parent);
        }
        self.preserve(first);
    }

    pub(super) fn undo(self, everywhere: bool) -> io::Result<()> {
        for (path, bytes) in self.saved {
            match (bytes, Found::at(&path)) {
                _ if !everywhere && path.starts_with(&self.places.repo) => {}
                (Some(bytes), _) => fs::write(path, bytes?)?,
                (None, Found::Missing) => {}
                (None, Found::Directory) => fs::remove_dir_all(path)?,
                (None, _) => fs::remove_file(path)?,
            }
        }
        Ok(())
    }

    /// Whether nothing was at `key` when the run began.
    fn is_new(&self, key: &Path) -> bool {
        key.ancestors().any(|above| {
            let fact = self.facts.get(above).or_else(|| self.earlier.get(above));
            fact.is_some_and(|fact| fact.found == Found::Missing)
        })
    }

    fn look(&mut self, path: &Path, found: &Found) {
        let key = self.places.key(path);
        if self.facts.contains_key(key)
            || path.starts_with(&self.places.private)
            || key.parent().is_some_and(|above| self.is_new(above))
        {
            return;
        }
        let earlier = self.earlier.get(key);
        let found = earlier.map_or(found, |fact| &fact.found).clone();
        let contents = None;
        self.facts.insert(key.into(), Fact { found, contents });
    }

    fn read(&mut self, path: &Path) {
        let key = self.places.key(path);
        if let Some(fact) = self.facts.get_mut(key)
            && fact.contents.is_none()
            && fact.found != Found::Missing
        {
            let earlier = self.earlier.get(key).cloned();
            *fact = earlier.unwrap_or_else(|| Fact::whole(&self.places, path));
        }
    }

    fn preserve(&mut self, path: &Path) {
        let key = self.places.key(path);
        if !self.earlier.contains_key(key) && !self.is_new(key) {
            let fact = Fact::whole(&self.places, path);
            self.earlier.insert(key.into(), fact);
        }
    }

    /// Whether what is at `path` now is, in whole or part, the run's own work.
    pub(super) fn has_made(&self, path: &Path) -> Result<bool, Unfit> {
        let key = self.places.key(path);
        let after = self.touched.range(key.to_owned()..).map(|(path, _)| path);
        let mut below = after.take_while(|path| path.starts_with(key));
        if self.is_new(key) {
            let was_renamed = |above: &Path| self.touched.get(above) == Some(&true);
            return Ok(below.next().is_some() || key.ancestors().any(was_renamed));
        }
        match below.find(|made| Found::at(&self.places.workspace.join(made)) != Found::Missing) {
            Some(_) => Err(Unfit::Changes(self.places.shown(path))),
            None => Ok(false),
        }
    }

    /// Stands for what Tiphys wrote, as far as a run with these inputs could tell.
    pub(super) fn given(&self, inputs: &Inputs) -> Digest {
        let mut told = BTreeSet::new();
        for (key, digest) in &self.given {
            let is_scratch = !self
                .places
                .workspace
                .join(key)
                .starts_with(&self.places.repo);
            match (inputs.can_tell(key), digest) {
                ((_, contents), Some(digest)) if contents || is_scratch => {
                    told.insert((key, Some(digest)))
                }
                // Which directories exist there by then is the run's doing.
                _ if is_scratch => continue,
                ((true, _), _) => told.insert((key, None)),
                _ => continue,
            };
        }
        let add = |fields: Fields, (key, digest): (&PathBuf, Option<&Digest>)| {
            fields.with_path(key).with_all(digest)
        };
        told.into_iter().fold(Fields::default(), add).finish()
    }

    pub(super) fn finish(mut self) -> Result<Run, Unfit> {
        if let Some(unfit) = self.unfit.take() {
            return Err(unfit);
        }
        // Tiphys could come upon it by a way that no call names, such as a chart's dependency.
        let mut made = self
            .touched
            .keys()
            .map(|key| self.places.workspace.join(key));
        let is_left = |path: &PathBuf| {
            path.starts_with(&self.places.repo) && Found::at(path) != Found::Missing
        };
        if let Some(left) = made.find(is_left) {
            return Err(Unfit::Changes(self.places.shown(&left)));
        }
        let inputs = Inputs {
            facts: self.facts.drain().collect(),
        };
        Ok(Run {
            given: self.given(&inputs),
            inputs,
            passed: self.passing.files,
        })
    }
}
