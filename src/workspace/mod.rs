//! A request's private directory: filling it, and confining paths to it.
//!
//! ```text
//! tiphys-req-XXXXXXXX/
//!   tree/repo, tree/home, tree/tmp   helmfile may read and write these
//!   private/                         only what is granted path by path
//! ```

mod held;
mod journal;
mod remove;
mod tree;
mod unpack;

pub use journal::Journal;
pub use remove::clear_leftovers;
pub use tree::{Kind, PathError, Tree, lexical};
pub use unpack::{Quota, UnpackError, unpack};

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use tokio::runtime::Handle;
use tokio_util::task::task_tracker::{TaskTracker, TaskTrackerToken};

use crate::process::{Change, Inputs, Places, Watch};
use remove::Claim;

/// How much of an upload waits in memory. The rest is written at once.
const MAX_HELD_BYTES: u64 = 32 << 20;

/// A private directory that is removed when this is dropped.
#[derive(Debug)]
pub struct Workspace {
    path: PathBuf,
    tree: Tree,
    watch: Watch,
    claim: Option<Claim>,
    background: Option<(Handle, TaskTrackerToken)>,
}

impl Workspace {
    /// Makes an empty workspace below `work_dir`.
    pub fn create(work_dir: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(work_dir)?;
        let claim = Claim::create(&work_dir.canonicalize()?)?;
        let path = claim.path().to_owned();
        for below in ["tree", "tree/repo", "tree/home", "tree/tmp", "private"] {
            std::fs::create_dir(path.join(below))?;
        }
        let watch = Watch::new(Places {
            workspace: path.clone(),
            repo: path.join("tree/repo"),
            private: path.join("private"),
        });
        let tree = Tree::open(&path.join("tree"), &watch.places().repo)?;
        let held = tree.held().clone();
        watch.before_programs(move || held.write_all());
        Ok(Self {
            tree: tree.watched_by(Some(watch.clone())),
            watch,
            path,
            claim: Some(claim),
            background: None,
        })
    }

    /// Fills the repository from an upload, but writes a file only when [`Self::tree`] is asked for it,
    /// or when a program that has [`Self::watch`] starts. Blocks.
    pub fn receive(&self, gzipped: impl BufRead, quota: Quota) -> Result<(), UnpackError> {
        let files = unpack::unpack_holding(gzipped, &self.repo(), quota, MAX_HELD_BYTES)?;
        self.tree.held().set(files);
        Ok(())
    }

    /// Writes all files that [`Self::receive`] has left out. Blocks.
    pub fn complete(&self) -> io::Result<()> {
        self.tree.held().write_all()
    }

    /// Fails if a file could not be written when it was asked for, and so may have seemed missing.
    pub fn check(&self) -> Result<(), UnpackError> {
        let state = self.tree.held().is_done();
        state.map(drop).map_err(UnpackError::Write)
    }

    /// How its files differ from those that an earlier run found. Blocks.
    pub fn changes(&self, inputs: &Inputs) -> Vec<Change> {
        for (path, how) in inputs.uses().filter(|(path, _)| path.is_relative()) {
            // A file that cannot be written shows as a change, and fails the run that follows.
            let _ = self.tree.fetch(how, &self.path.join(path));
        }
        self.watch.changes(inputs)
    }

    /// Makes dropping return at once. `tracker` counts the workspace until it has been removed.
    pub fn removed_in_background(mut self, tracker: &TaskTracker) -> Self {
        self.background = Some((Handle::current(), tracker.token()));
        self
    }

    /// The directory itself, with no symlink in its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Confined access to everything that helmfile can write.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// What is told of every use of the tree: by Tiphys, and by the programs that are given it.
    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    /// The root of the repository's copy.
    pub fn repo(&self) -> PathBuf {
        self.path().join("tree/repo")
    }

    /// helmfile's `HOME`.
    pub fn home(&self) -> PathBuf {
        self.path().join("tree/home")
    }

    /// helmfile's `TMPDIR`.
    pub fn tmp(&self) -> PathBuf {
        self.path().join("tree/tmp")
    }

    /// A directory that no child can write.
    pub fn private(&self) -> PathBuf {
        self.path().join("private")
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Some((runtime, token)) = self.background.take() {
            // A runtime that is shutting down drops the closure, which removes the directory too.
            let in_order = (self.claim.take(), token);
            runtime.spawn_blocking(move || drop(in_order));
        }
    }
}

/// Whether files in `dir`, or in the nearest directory above it that exists, stay off the disk.
pub fn is_in_memory(dir: &Path) -> io::Result<bool> {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    let dir = std::path::absolute(dir)?;
    let existing = dir.ancestors().find(|dir| dir.exists()).unwrap_or(&dir);
    let kind = rustix::fs::statfs(existing)?.f_type;
    Ok(cfg!(target_os = "linux") && matches!(kind as _, TMPFS | RAMFS))
}
