//! The one place that confines paths to a directory.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::held::Held;
use crate::process::{Use, Watch, leads_to};

/// A directory whose contents are untrusted and may change at any moment.
///
/// A path is first resolved, so that absolute links which stay inside work, and then opened beneath
/// the root's descriptor, so that a link swapped in between cannot lead out. Relative paths start
/// at the repository's root.
#[derive(Clone, Debug)]
pub struct Tree(Arc<Roots>, Option<Watch>);

#[derive(Debug)]
struct Roots {
    dir: Dir,
    root: PathBuf,
    repo: PathBuf,
    held: Arc<Held>,
    beyond: OnceLock<Beyond>,
}

/// For a path without links outside the tree: the directory above it that may be opened to read it.
struct Beyond(Box<Permission>);

type Permission = dyn Fn(&Path) -> Option<PathBuf> + Send + Sync;

impl std::fmt::Debug for Beyond {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Beyond")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Intent {
    Read,
    Write,
}

/// What a path names, once links are followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A pipe, socket or device.
    Special,
    /// Nothing, or a dangling link.
    Missing,
}

/// A path that cannot be used. Paths are relative to the repository.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    /// It leads out of the tree.
    #[error(
        "{0} is outside the repository; use a path, and link targets, inside it, or for a helmfile under readPaths"
    )]
    Outside(String),
    /// There is no such file.
    #[error("{0} does not exist; check the path, and that the file is committed")]
    Missing(String),
    /// It is a directory, pipe or device.
    #[error("{0} is not a regular file")]
    NotAFile(String),
    /// It is over a limit.
    #[error("{path} is larger than {limit} bytes; raise {setting} in the configuration file")]
    TooLarge {
        /// The file.
        path: String,
        /// The limit in bytes.
        limit: u64,
        /// The limit's name.
        setting: &'static str,
    },
    /// The system refused.
    #[error("{path}: {cause}")]
    Io {
        /// The file.
        path: String,
        /// The system's reason.
        cause: io::Error,
    },
}

impl Tree {
    /// Confines to `root`. Paths are shown relative to `repo`, which is `root` or lies in it.
    pub fn open(root: &Path, repo: &Path) -> io::Result<Self> {
        let root = root.canonicalize()?;
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority())?;
        let repo = repo.canonicalize()?;
        let held = Arc::new(Held::new(&repo));
        Ok(Self(
            Arc::new(Roots {
                dir,
                root,
                repo,
                held,
                beyond: OnceLock::new(),
            }),
            None,
        ))
    }

    /// The same files, with another watch to tell of every use, or with none.
    pub fn watched_by(&self, watch: Option<Watch>) -> Self {
        Self(self.0.clone(), watch)
    }

    pub(super) fn held(&self) -> &Arc<Held> {
        &self.0.held
    }

    /// Has the held files written that this use of `path` needs.
    pub(super) fn fetch(&self, how: Use, path: &Path) -> Result<(), PathError> {
        let held = &self.0.held;
        let fetched = held.is_done().and_then(|is_done| {
            let goal = (!is_done).then(|| self.goal(&self.0.repo.join(path)));
            goal.flatten()
                .map_or(Ok(()), |goal| held.write(&goal, how == Use::List))
        });
        let path = || self.display(path);
        fetched.map_err(|cause| PathError::Io {
            path: path(),
            cause,
        })
    }

    fn goal(&self, absolute: &Path) -> Option<PathBuf> {
        let above = absolute.parent().filter(|it| self.is_direct(it));
        leads_to(absolute, above.unwrap_or(&self.0.root))
    }

    /// Whether `absolute` surely exists in the tree, with no link or `..` on its way. One system
    /// call tells, where resolving takes one for each name.
    fn is_direct(&self, absolute: &Path) -> bool {
        let is_name = |part| matches!(part, Component::Normal(_));
        let below = absolute.strip_prefix(&self.0.root);
        below.is_ok_and(|it| it.components().all(is_name) && has_no_link(&self.0.dir, it))
    }

    fn announce(&self, how: Use, path: &Path) -> Result<(), PathError> {
        self.fetch(how, path)?;
        if let Some(watch) = &self.1 {
            watch.own_use(how, &self.0.repo.join(path));
        }
        Ok(())
    }

    fn announce_write(&self, path: &Path, bytes: Option<&[u8]>) -> Result<(), PathError> {
        self.fetch(Use::Write, path)?;
        if let Some(watch) = &self.1 {
            watch.own_write(&self.0.repo.join(path), bytes);
        }
        Ok(())
    }

    /// From now on, paths outside may be read, never written, where `permit` gives a directory
    /// above them. It gets paths without links. Only the first call counts.
    pub fn allow_reading(&self, permit: impl Fn(&Path) -> Option<PathBuf> + Send + Sync + 'static) {
        let _ = self.0.beyond.set(Beyond(Box::new(permit)));
    }

    /// The directory that nothing may leave.
    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// `path` as a user knows it.
    pub fn display(&self, path: &Path) -> String {
        let path = lexical(&self.0.repo.join(path));
        let below = path
            .strip_prefix(&self.0.repo)
            .or_else(|_| path.strip_prefix(&self.0.root));
        match below {
            Ok(below) if below.as_os_str().is_empty() => ".".into(),
            Ok(below) => below.display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }

    /// The absolute path without links. Its last components need not exist.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, PathError> {
        let (outside, below) = self.beneath(path, Intent::Read)?;
        let above = outside.as_ref().unwrap_or(&self.0.root);
        Ok(above.join(below).components().collect())
    }

    /// What `path` names.
    pub fn kind(&self, path: &Path) -> Result<Kind, PathError> {
        match self.within(path, Intent::Read, |dir, below| dir.metadata(below)) {
            Ok(meta) if meta.is_dir() => Ok(Kind::Directory),
            Ok(meta) if meta.is_file() => Ok(Kind::File),
            Ok(_) => Ok(Kind::Special),
            Err(PathError::Missing(_)) => Ok(Kind::Missing),
            Err(error) => Err(error),
        }
    }

    /// Whether `path` is in the tree and names a thing of this kind.
    pub fn has(&self, path: &Path, kind: Kind) -> bool {
        self.kind(path).is_ok_and(|found| found == kind)
    }

    /// A regular file's bytes, at most `limit` of them; `setting` names that limit.
    pub fn read(
        &self,
        path: &Path,
        limit: u64,
        setting: &'static str,
    ) -> Result<Vec<u8>, PathError> {
        let file = self.open_file(path, Intent::Read, OpenOptions::new().read(true))?;
        let size = file
            .metadata()
            .map_err(|cause| self.fault(path, cause))?
            .len();
        let mut bytes = Vec::new();
        if size <= limit {
            bytes.reserve_exact(size as usize + 1);
            let mut file = file.take(limit.saturating_add(1));
            file.read_to_end(&mut bytes)
                .map_err(|cause| self.fault(path, cause))?;
        }
        if size.max(bytes.len() as u64) > limit {
            return Err(PathError::TooLarge {
                path: self.display(path),
                limit,
                setting,
            });
        }
        Ok(bytes)
    }

    /// The names in a directory, sorted.
    pub fn list(&self, path: &Path) -> Result<Vec<OsString>, PathError> {
        self.announce(Use::List, path)?;
        let mut names: Vec<_> = self.within(path, Intent::Read, |dir, below| {
            dir.read_dir(below)?
                .map(|entry| Ok(entry?.file_name()))
                .collect()
        })?;
        names.sort();
        Ok(names)
    }

    /// Writes a file, and makes the directories above it.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<(), PathError> {
        self.announce_write(path, Some(bytes))?;
        self.within(path, Intent::Write, |dir, below| {
            below
                .parent()
                .map_or(Ok(()), |above| dir.create_dir_all(above))
        })?;
        let mut file = self.open_file(
            path,
            Intent::Write,
            OpenOptions::new().write(true).create(true).truncate(true),
        )?;
        file.write_all(bytes)
            .map_err(|cause| self.fault(path, cause))
    }

    /// Makes a directory, and those above it.
    pub fn create_dir(&self, path: &Path) -> Result<(), PathError> {
        self.within(path, Intent::Write, |dir, below| dir.create_dir_all(below))
    }

    /// Makes a link to a relative `target`, and the directories above it.
    pub fn link(&self, path: &Path, target: &Path) -> Result<(), PathError> {
        self.create_dir(path.parent().unwrap_or(path))?;
        self.within(path, Intent::Write, |dir, below| dir.symlink(target, below))
    }

    /// Removes a file, or a link itself.
    pub fn remove_file(&self, path: &Path) -> Result<(), PathError> {
        let (Some(above), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(PathError::NotAFile(self.display(path)));
        };
        self.announce_write(path, None)?;
        self.within(above, Intent::Write, |dir, below| {
            dir.remove_file(below.join(name))
        })
    }

    fn open_file(
        &self,
        path: &Path,
        intent: Intent,
        options: &mut OpenOptions,
    ) -> Result<cap_std::fs::File, PathError> {
        // Without this flag, opening a pipe would wait for ever.
        options.custom_flags(libc::O_NONBLOCK);
        let file = self.within(path, intent, |dir, below| dir.open_with(below, options))?;
        match file.metadata() {
            Ok(meta) if meta.is_file() => Ok(file),
            Ok(_) => Err(PathError::NotAFile(self.display(path))),
            Err(cause) => Err(self.fault(path, cause)),
        }
    }

    fn within<T>(
        &self,
        path: &Path,
        intent: Intent,
        act: impl FnOnce(&Dir, &Path) -> io::Result<T>,
    ) -> Result<T, PathError> {
        let outcome = match self.beneath(path, intent)? {
            (None, below) => act(&self.0.dir, &below),
            (Some(above), below) => Dir::open_ambient_dir(above, cap_std::ambient_authority())
                .and_then(|dir| act(&dir, &below)),
        };
        outcome.map_err(|cause| self.fault(path, cause))
    }

    /// The directory to start from, if it is not the root, and the way from there.
    fn beneath(
        &self,
        path: &Path,
        intent: Intent,
    ) -> Result<(Option<PathBuf>, PathBuf), PathError> {
        self.announce(Use::Look, path)?;
        let absolute = self.0.repo.join(path);
        let resolved = absolute.ancestors().find_map(|known| {
            let rest = absolute.strip_prefix(known).ok()?;
            let real = match self.is_direct(known) {
                true => known.to_owned(),
                false => known.canonicalize().ok()?,
            };
            Some(lexical(&real.join(rest)))
        });
        let found = resolved.and_then(|resolved| {
            let below =
                |above: &Path| Some(Path::new(".").join(resolved.strip_prefix(above).ok()?));
            if let Some(below) = below(&self.0.root) {
                return Some((None, below));
            }
            let beyond = self.0.beyond.get().filter(|_| intent == Intent::Read)?;
            let above = (beyond.0)(&resolved)?;
            below(&above).map(|below| (Some(above), below))
        });
        found.ok_or_else(|| self.outside(path))
    }

    fn outside(&self, path: &Path) -> PathError {
        // Not normalised: that would put the workspace's random name into the message.
        PathError::Outside(
            path.strip_prefix(&self.0.repo)
                .unwrap_or(path)
                .display()
                .to_string(),
        )
    }

    fn fault(&self, path: &Path, cause: io::Error) -> PathError {
        match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                PathError::Missing(self.display(path))
            }
            // cap-std reports an escape as a denial that did not come from the system.
            io::ErrorKind::PermissionDenied if cause.raw_os_error().is_none() => self.outside(path),
            _ => PathError::Io {
                path: self.display(path),
                cause,
            },
        }
    }
}

#[cfg(target_os = "linux")]
fn has_no_link(dir: &Dir, below: &Path) -> bool {
    use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
    let (how, way) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
    openat2(dir, below, how, Mode::empty(), way).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn has_no_link(_: &Dir, _: &Path) -> bool {
    false
}

/// Drops `.` and resolves `..` without looking at the file system.
pub fn lexical(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(clean.pop()),
            _ => clean.push(part),
        }
    }
    clean
}
