//! The files that helmfile made for a helm call, such as values and patched charts.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use zeroize::Zeroizing;

use crate::digest::{self, Digest};
use crate::request::{Error, Target};
use crate::source::helmfile::spelling::Spelling;
use crate::workspace::Workspace;

/// A file's contents, which may be secret.
pub type Blob = Arc<Zeroizing<Vec<u8>>>;

/// Each of a run's files once, by its SHA-256.
pub type Blobs = HashMap<Digest, Blob>;

enum Entry {
    Directory,
    File(Digest),
    Link(String),
}

/// A file or a directory, as one call found it. Paths are relative to the workspace.
pub struct Made {
    pub root: PathBuf,
    entries: Vec<(PathBuf, Entry)>,
}

impl Made {
    /// Takes what is at `root`, and adds its files to `blobs`. Blocks.
    pub fn take(
        target: &Target,
        spelling: &Spelling,
        root: &Path,
        blobs: &mut Blobs,
    ) -> Option<Self> {
        let tree = target.tree().watched_by(None);
        let key = |path: &Path| Some(path.strip_prefix(target.workspace.path()).ok()?.to_owned());
        let mut room = target.scope.config.limits.recording_cache_size;
        let mut entries = Vec::new();
        let mut ahead = vec![root.to_owned()];
        while let Some(path) = ahead.pop() {
            let entry = match path.symlink_metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Ok(meta) if meta.is_symlink() => {
                    Entry::Link(spelling.general(path.read_link().ok()?.to_str()?))
                }
                Ok(meta) if meta.is_dir() => {
                    ahead.extend(tree.list(&path).ok()?.iter().map(|name| path.join(name)));
                    Entry::Directory
                }
                _ => {
                    let bytes = Zeroizing::new(tree.read(&path, room, "").ok()?);
                    room -= bytes.len() as u64;
                    let digest = digest::of(&bytes);
                    blobs.entry(digest).or_insert_with(|| Arc::new(bytes));
                    Entry::File(digest)
                }
            };
            entries.push((key(&path)?, entry));
        }
        let root = key(root)?;
        Some(Self { root, entries })
    }

    /// The SHA-256 of its contents, if it is one file.
    pub fn file(&self) -> Option<&Digest> {
        match &self.entries[..] {
            [(_, Entry::File(digest))] => Some(digest),
            _ => None,
        }
    }

    pub fn size(&self) -> usize {
        let paths = self.entries.iter();
        paths.map(|(path, _)| path.as_os_str().len() + 96).sum()
    }

    /// Puts it back, with the contents that `contents` gives for each file. Blocks.
    pub fn restore(
        &self,
        workspace: &Workspace,
        spelling: &Spelling,
        contents: impl Fn(&Path, &Digest) -> Option<Blob>,
    ) -> Result<(), Error> {
        let fault = |cause| Error::Io("write a recorded file in ARGOCD_CMP_WORKDIR", cause);
        let (tree, root) = (
            workspace.tree().watched_by(None),
            workspace.path().join(&self.root),
        );
        // A script may have left a link on the way. No program runs now that could add one.
        if tree.resolve(&root)? != root {
            return Err(fault(io::ErrorKind::AlreadyExists.into()));
        }
        workspace.watch().lend(&root);
        if root.is_dir() {
            std::fs::remove_dir_all(&root).map_err(fault)?;
        }
        for (key, entry) in &self.entries {
            let path = workspace.path().join(key);
            match entry {
                Entry::Directory => std::fs::create_dir_all(path).map_err(fault)?,
                Entry::Link(target) => {
                    std::os::unix::fs::symlink(spelling.own(target), path).map_err(fault)?;
                }
                Entry::File(digest) => {
                    let bytes = contents(key, digest);
                    tree.write(&path, &bytes.ok_or(fault(io::ErrorKind::NotFound.into()))?)?;
                }
            }
        }
        Ok(())
    }
}
