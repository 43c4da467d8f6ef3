//! Takes back changes to a request's tree, from copies that were made just before each.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, Permissions};

use crate::task::lock;

/// How paths were before they were first changed. Children may race with it, so it never leaves
/// the tree's descriptor.
pub struct Journal {
    tree: Dir,
    root: PathBuf,
    /// Of what is below this, only the absence is kept.
    scratch: PathBuf,
    /// Where the copies are made.
    private: PathBuf,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    /// Parents sort first.
    paths: BTreeMap<PathBuf, Was>,
    copies: Option<tempfile::TempDir>,
    fault: Option<io::ErrorKind>,
}

enum Was {
    Absent,
    File(PathBuf, Permissions),
    Link(PathBuf),
    Directory {
        permissions: Permissions,
        /// Whether all that was in it has an entry.
        is_whole: bool,
    },
}

impl Was {
    /// Whether this entry also says how everything below it was.
    fn covers(&self) -> bool {
        !matches!(
            self,
            Self::Directory {
                is_whole: false,
                ..
            }
        )
    }
}

impl Journal {
    /// An empty one for the tree at `root`. Its copies go into `private`.
    pub fn new(root: &Path, scratch: &Path, private: &Path) -> io::Result<Self> {
        Ok(Self {
            tree: Dir::open_ambient_dir(root, cap_std::ambient_authority())?,
            root: root.into(),
            scratch: scratch.into(),
            private: private.into(),
            entries: Mutex::default(),
        })
    }

    /// Notes how `path` is, and with `whole` all below it. It is absolute and has no links but
    /// perhaps its last name. A fault waits for [`Self::undo`]. Blocks.
    pub fn keep(&self, path: &Path, whole: bool) {
        let Ok(below) = path.strip_prefix(&self.root) else {
            return;
        };
        let mut entries = lock(&self.entries);
        let is_covered = |above: &Path| entries.paths.get(above).is_some_and(Was::covers);
        if below.as_os_str().is_empty() || below.ancestors().any(is_covered) {
            return;
        }
        let is_missing = |path: &&Path| {
            !path.as_os_str().is_empty() && self.tree.symlink_metadata(path).is_err()
        };
        if let Some(first) = below.ancestors().take_while(is_missing).last() {
            match entries.paths.entry(first.into()).or_insert(Was::Absent) {
                // It was emptied and removed, entry by entry.
                Was::Directory { is_whole, .. } => *is_whole = true,
                Was::Absent | Was::File(..) | Was::Link(_) => {}
            }
        } else if !path.starts_with(&self.scratch)
            && let Err(fault) = self.copy(&mut entries, below, whole)
        {
            entries.fault = Some(fault.kind());
        }
    }

    fn copy(&self, entries: &mut Entries, top: &Path, whole: bool) -> io::Result<()> {
        let mut ahead = vec![top.to_owned()];
        while let Some(path) = ahead.pop() {
            if entries.paths.get(&path).is_some_and(Was::covers) {
                continue;
            }
            let meta = self.tree.symlink_metadata(&path)?;
            let was = if meta.is_dir() {
                if whole {
                    for entry in self.tree.read_dir(&path)? {
                        ahead.push(path.join(entry?.file_name()));
                    }
                }
                let permissions = match entries.paths.remove(&path) {
                    Some(Was::Directory { permissions, .. }) => permissions,
                    _ => meta.permissions(),
                };
                Was::Directory {
                    permissions,
                    is_whole: whole,
                }
            } else if meta.is_symlink() {
                Was::Link(self.tree.read_link_contents(&path)?)
            } else if meta.is_file() {
                let copies = match entries.copies.take() {
                    Some(copies) => copies,
                    None => tempfile::tempdir_in(&self.private)?,
                };
                let copies = entries.copies.insert(copies).path();
                let copy = copies.join(entries.paths.len().to_string());
                let mut options = OpenOptions::new();
                // It may have become a pipe.
                options.read(true).custom_flags(libc::O_NONBLOCK);
                let mut file = self.tree.open_with(&path, &options)?;
                io::copy(&mut file, &mut std::fs::File::create(&copy)?)?;
                Was::File(copy, meta.permissions())
            } else {
                continue;
            };
            entries.paths.insert(path, was);
        }
        Ok(())
    }

    /// Makes every noted path what it was. It may be done again later. Blocks.
    pub fn undo(&self) -> io::Result<()> {
        let (entries, tree) = (lock(&self.entries), &self.tree);
        if let Some(fault) = entries.fault {
            return Err(fault.into());
        }
        for (path, was) in &entries.paths {
            let is_dir = tree.symlink_metadata(path).ok().map(|meta| meta.is_dir());
            match is_dir {
                Some(true) if was.covers() => tree.remove_dir_all(path)?,
                Some(false) => tree.remove_file(path)?,
                _ => {}
            }
            match was {
                Was::Absent => {}
                Was::Link(target) => tree.symlink_contents(target, path)?,
                Was::File(copy, permissions) => {
                    let mut file = tree.create(path)?;
                    io::copy(&mut std::fs::File::open(copy)?, &mut file)?;
                    file.set_permissions(permissions.clone())?;
                }
                Was::Directory { permissions, .. } => {
                    tree.create_dir_all(path)?;
                    tree.set_permissions(path, permissions.clone())?;
                }
            }
        }
        Ok(())
    }
}
