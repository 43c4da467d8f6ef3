//! A request's private directory: filling it, and confining paths to it.
//!
//! ```text
//! tiphys-XXXXXX/
//!   tree/repo, tree/home, tree/tmp   helmfile may read and write these
//!   private/                         only what is granted path by path
//! ```

mod tree;

pub use tree::{Kind, PathError, Tree};

use std::io;
use std::path::{Path, PathBuf};

/// A private directory that is removed when this is dropped.
#[derive(Debug)]
pub struct Workspace {
    dir: tempfile::TempDir,
    tree: Tree,
}

impl Workspace {
    /// Makes an empty workspace below `work_dir`.
    pub fn create(work_dir: &Path) -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        std::fs::create_dir_all(work_dir)?;
        let dir = tempfile::Builder::new()
            .prefix("tiphys-")
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir_in(work_dir.canonicalize()?)?;
        for below in ["tree/repo", "tree/home", "tree/tmp", "private"] {
            std::fs::create_dir_all(dir.path().join(below))?;
        }
        let root = dir.path().join("tree");
        Ok(Self {
            tree: Tree::open(&root, &root.join("repo"))?,
            dir,
        })
    }

    /// The directory itself, with no symlink in its path.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Confined access to everything that helmfile can write.
    pub fn tree(&self) -> &Tree {
        &self.tree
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
