//! One state of the repository, and the copies of it that renders take turns in.
//!
//! A render writes into its copy. Undoing that costs a look at each file, which is far less than
//! another copy would.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::copy::{Listing, copy_entry};
use crate::argocd::Provenance;
use crate::task::lock;
use crate::workspace::Workspace;

/// A state of the repository.
#[derive(Clone, PartialEq)]
pub enum RepoState {
    WorkTree,
    /// By its hash.
    Commit(String),
}

pub struct Snapshot {
    pub state: RepoState,
    pub provenance: Provenance,
    /// Where its files are, only to be read.
    root: PathBuf,
    /// What holds `root`, for a commit.
    _export: Option<Arc<Workspace>>,
    /// Its files and links.
    files: BTreeMap<PathBuf, Metadata>,
    absent_submodules: Vec<PathBuf>,
    copies: Mutex<Vec<Reusable>>,
}

/// It is idle while nothing else holds its workspace.
#[derive(Clone)]
pub(super) struct Reusable {
    pub workspace: Arc<Workspace>,
    /// Everything in the workspace before a render.
    stamps: Arc<Mutex<HashMap<PathBuf, Stamp>>>,
}

/// Changes whenever a file is written, or a directory replaced.
#[derive(PartialEq)]
struct Stamp(u64, u32, Option<(u64, i64, i64)>);

impl Stamp {
    fn of(it: &Metadata) -> Self {
        let written = (!it.is_dir()).then(|| (it.size(), it.ctime(), it.ctime_nsec()));
        Self(it.ino(), it.mode(), written)
    }
}

impl Snapshot {
    pub(super) fn new(
        state: RepoState,
        provenance: Provenance,
        root: PathBuf,
        export: Option<Arc<Workspace>>,
        listing: &Listing,
        is_git: bool,
    ) -> Self {
        // git has no other empty directories.
        let directories = listing
            .entries()
            .iter()
            .filter(|(_, it)| is_git && it.is_dir());
        let is_empty = |dir: &PathBuf| {
            root.join(dir)
                .read_dir()
                .is_ok_and(|mut it| it.next().is_none())
        };
        let absent_submodules = directories
            .map(|(dir, _)| dir.clone())
            .filter(is_empty)
            .collect();
        let files = listing.entries().iter().filter(|(_, it)| !it.is_dir());
        Self {
            state,
            provenance,
            root,
            _export: export,
            files: files.cloned().collect(),
            absent_submodules,
            copies: Mutex::default(),
        }
    }

    /// Where its files are. In a work tree, ignored ones lie there too.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The files and links at or below `path`, relative to the root.
    pub fn files<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        let from = self.files.range(path.to_owned()..).map(|(it, _)| &**it);
        from.take_while(move |file| file.starts_with(path))
    }

    /// Those that are not checked out, relative to the root.
    pub fn absent_submodules(&self) -> &[PathBuf] {
        &self.absent_submodules
    }

    /// The files that the two do not have alike. Blocks.
    pub fn changes(&self, other: &Self) -> Vec<PathBuf> {
        let is_alike = |path: &Path, own: &Metadata, theirs: &Metadata| {
            let (one, two) = (self.root.join(path), other.root.join(path));
            match (own.is_symlink(), theirs.is_symlink()) {
                (true, true) => fs::read_link(one).ok() == fs::read_link(two).ok(),
                (false, false) if own.is_file() && theirs.is_file() => {
                    own.len() == theirs.len()
                        && own.mode() & 0o100 == theirs.mode() & 0o100
                        && matches!((fs::read(one), fs::read(two)), (Ok(a), Ok(b)) if a == b)
                }
                _ => false,
            }
        };
        let differing = self.files.iter().filter(|(path, own)| {
            let theirs = other.files.get(*path);
            !theirs.is_some_and(|theirs| is_alike(path, own, theirs))
        });
        let added = other
            .files
            .keys()
            .filter(|it| !self.files.contains_key(*it));
        differing
            .map(|(path, _)| path)
            .chain(added)
            .cloned()
            .collect()
    }

    /// A copy that no render is using.
    pub(super) fn idle(&self) -> Option<Reusable> {
        let copies = lock(&self.copies);
        let is_idle = |copy: &&Reusable| Arc::strong_count(&copy.workspace) == 1;
        copies.iter().find(is_idle).cloned()
    }

    /// Keeps a new copy for later renders. Blocks.
    pub(super) fn keep(&self, workspace: Arc<Workspace>) -> io::Result<()> {
        let mut stamps = HashMap::new();
        for entry in walkdir::WalkDir::new(workspace.path()) {
            let entry = entry?;
            let stamp = Stamp::of(&entry.path().symlink_metadata()?);
            stamps.insert(entry.into_path(), stamp);
        }
        let stamps = Arc::new(Mutex::new(stamps));
        lock(&self.copies).push(Reusable { workspace, stamps });
        Ok(())
    }

    /// Undoes what was done to a copy. One that cannot be restored is given up. Blocks.
    pub(super) fn restore(&self, copy: &Reusable) -> bool {
        let is_restored = self.undo(copy).is_ok();
        if !is_restored {
            lock(&self.copies).retain(|it| !Arc::ptr_eq(&it.workspace, &copy.workspace));
        }
        is_restored
    }

    fn undo(&self, copy: &Reusable) -> io::Result<()> {
        let mut stamps = lock(&copy.stamps);
        let mut intact = 0;
        let mut entries = walkdir::WalkDir::new(copy.workspace.path()).into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry?;
            match stamps.get(entry.path()) {
                Some(stamp) if *stamp == Stamp::of(&entry.path().symlink_metadata()?) => {
                    intact += 1
                }
                _ if !entry.file_type().is_dir() => fs::remove_file(entry.path())?,
                None => {
                    entries.skip_current_dir();
                    fs::remove_dir_all(entry.path())?;
                }
                Some(_) => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
        if intact == stamps.len() {
            return Ok(());
        }
        let repo = copy.workspace.repo();
        for (path, stamp) in stamps
            .iter_mut()
            .filter(|(it, _)| it.symlink_metadata().is_err())
        {
            let below = path.strip_prefix(&repo).map_err(io::Error::other)?;
            let original = self.files.get(below).ok_or(io::ErrorKind::NotFound)?;
            copy_entry(&self.root.join(below), path, original)?;
            *stamp = Stamp::of(&path.symlink_metadata()?);
        }
        Ok(())
    }
}
