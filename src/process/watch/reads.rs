//! The part of a repository that one render depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::event::Use;
use super::walk::{Found, Walk};

/// How much of a path matters, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Extent {
    /// That it is a directory.
    Entered,
    /// A directory's names.
    Listed,
    /// It, and anything that is or comes to be below it.
    Whole,
}

/// What an app read, looked for or listed. Paths are relative to the repository.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    extents: BTreeMap<PathBuf, Extent>,
    /// What was missing, and then made by the render itself.
    made: BTreeSet<PathBuf>,
    /// The directories in the listed ones.
    seen_directories: BTreeSet<PathBuf>,
    /// A file of each directory that was seen. Git drops a directory with its last file.
    witnesses: BTreeSet<PathBuf>,
}

impl Reads {
    /// Whether adding, changing or removing the file at `path` can change the render.
    pub fn is_touched_by(&self, path: &Path) -> bool {
        let extent = |path: &Path| self.extents.get(path).copied();
        let changes_listing = |entry: &Path| {
            entry.parent().and_then(extent) == Some(Extent::Listed)
                && (entry == path || !self.seen_directories.contains(entry))
        };
        extent(path).is_some()
            || self.witnesses.contains(path)
            || path
                .ancestors()
                .any(|above| extent(above) == Some(Extent::Whole) || changes_listing(above))
    }

    /// The files that were read or looked for, and the directories that were listed or only looked
    /// at, in order. The root is `.`.
    pub fn paths(&self) -> Vec<&Path> {
        let mut all = self.extents.iter().peekable();
        let mut paths = Vec::new();
        while let Some((path, extent)) = all.next() {
            let leads_on = all.peek().is_some_and(|(next, _)| next.starts_with(path));
            if (*extent > Extent::Entered || !leads_on) && !self.is_made(path) {
                let is_root = path.as_os_str().is_empty();
                paths.push(if is_root { Path::new(".") } else { path });
            }
        }
        paths
    }

    fn is_made(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.made.contains(above))
    }

    pub(super) fn see(&mut self, repo: &Path, how: Use, walk: &Walk) {
        for (number, (path, found)) in (1..).zip(&walk.steps) {
            let Ok(path) = path.strip_prefix(repo) else {
                continue;
            };
            let how = (number == walk.steps.len()).then_some(how);
            let extent = match (found, how) {
                (Found::Directory, Some(Use::List | Use::Remove)) => Extent::Listed,
                (Found::Directory, Some(Use::Move)) => Extent::Whole,
                (Found::Directory, _) => Extent::Entered,
                _ => Extent::Whole,
            };
            if *found == Found::Missing && matches!(how, Some(Use::Write | Use::Make | Use::Move)) {
                self.made.insert(path.into());
            }
            let known = self.extents.entry(path.into()).or_insert(extent);
            *known = extent.max(*known);
        }
    }

    /// Adds what only the repository's copy can tell.
    pub(super) fn completed(mut self, repo: &Path) -> Self {
        let mut directories = BTreeSet::new();
        for (path, extent) in &self.extents {
            if *extent == Extent::Listed {
                let entries = repo.join(path).read_dir().into_iter().flatten().flatten();
                let below = entries
                    .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                    .map(|entry| path.join(entry.file_name()));
                directories.extend(below.filter(|path| !self.is_made(path)));
            }
        }
        let entered = self.extents.iter().filter(|it| *it.1 == Extent::Entered);
        let mut witnesses = BTreeSet::new();
        for dir in entered.map(|(path, _)| path).chain(&directories) {
            // A file that was read there is a witness already.
            let after = self.extents.range(dir.clone()..);
            let mut below = after.take_while(|(path, _)| path.starts_with(dir));
            if below.any(|(path, extent)| {
                *extent == Extent::Whole && !self.is_made(path) && repo.join(path).is_file()
            }) {
                continue;
            }
            let walk = walkdir::WalkDir::new(repo.join(dir)).sort_by_file_name();
            let files = walk.into_iter().flatten();
            let mut files = files
                .filter(|entry| !entry.file_type().is_dir())
                .filter_map(|entry| Some(entry.path().strip_prefix(repo).ok()?.to_owned()));
            witnesses.extend(files.find(|path| !self.is_made(path)));
        }
        (self.seen_directories, self.witnesses) = (directories, witnesses);
        self
    }
}
