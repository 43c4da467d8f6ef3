//! Unpacks a gzipped tar stream that nobody vouches for.
//!
//! Imports nothing from the crate, so that the fuzz target can include this file alone.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use tar::EntryType;

/// What may come between two files' contents. The tar reader holds long names in memory.
const MAX_HEADER_BYTES: u64 = 64 << 10;
/// What may follow the last entry; tar programs pad to a whole record.
const MAX_TRAILER_BYTES: u64 = 1 << 20;
/// Leaves room for the workspace's own path within the system's 4096.
const MAX_PATH_BYTES: usize = 3072;
/// The links that Linux follows in one path.
const MAX_LINK_HOPS: u32 = 40;
/// Bounds the time spent following links.
const MAX_WINDING_LINKS: usize = 1000;

/// How much an archive may hold.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    /// Bytes in all files.
    pub bytes: u64,
    /// Files, directories and links.
    pub entries: u64,
    /// Whether `.git` is unpacked and counted, instead of skipped.
    pub keep_git: bool,
}

/// Regular files that have passed every check, and are in memory instead of in their directories.
#[derive(Default)]
pub struct Unwritten {
    /// By their directory below the root, and their name.
    pub directories: HashMap<PathBuf, HashMap<OsString, HeldFile>>,
    /// The contents of all.
    pub bytes: Vec<u8>,
}

/// One of them.
pub struct HeldFile {
    /// Its permissions.
    pub mode: u32,
    /// Where its contents are.
    pub range: Range<usize>,
}

impl Unwritten {
    fn has(&self, dir: &Path, name: &OsStr) -> bool {
        let files = self.directories.get(dir);
        files.is_some_and(|files| files.contains_key(name))
    }
}

impl std::fmt::Debug for Unwritten {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} bytes", self.bytes.len())
    }
}

/// An archive that is refused.
#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    /// It is not a whole gzipped tar archive.
    #[error("the uploaded archive is damaged or cut short ({0}); refresh the Application")]
    Damaged(String),
    /// An entry's name leads out of the tree.
    #[error("the uploaded archive holds {0:?}, which is outside the repository")]
    Outside(String),
    /// A link leads out of the tree.
    #[error(
        "the symlink {0:?} points outside the repository; make it relative and keep its target \
         inside (and within manifest-generate-paths, if that narrows the upload)"
    )]
    LinkOutside(String),
    /// An entry is of a kind or in a place that a checkout cannot have.
    #[error("the uploaded archive's entry {0:?} {1}")]
    Entry(String, &'static str),
    /// Its files are too large together.
    #[error(
        "the repository is larger than {0} bytes unpacked; raise limits.repositorySize in the \
         configuration file, or send less with the repo-server's --plugin-tar-exclude"
    )]
    TooLarge(u64),
    /// It has too many entries.
    #[error(
        "the repository has more than {0} entries; raise limits.repositoryEntries in the \
         configuration file, or send less with the repo-server's --plugin-tar-exclude"
    )]
    TooMany(u64),
    /// The work directory cannot take it.
    #[error(
        "cannot unpack the repository: {0}; check the size and permissions of the volume at \
         ARGOCD_CMP_WORKDIR"
    )]
    Write(io::Error),
}

/// Fills the empty directory `root`, which nothing else may write meanwhile. Keeps the executable
/// bits and the links that stay inside. After an error `root` must not be used.
pub fn unpack(gzipped: impl BufRead, root: &Path, quota: Quota) -> Result<(), UnpackError> {
    unpack_holding(gzipped, root, quota, 0).map(drop)
}

/// As [`unpack`], but gives back the files that fit into `room` bytes, instead of writing them.
pub fn unpack_holding(
    gzipped: impl BufRead,
    root: &Path,
    quota: Quota,
    room: u64,
) -> Result<Unwritten, UnpackError> {
    let budget = Cell::new(MAX_HEADER_BYTES);
    let inflated = flate2::bufread::MultiGzDecoder::new(gzipped);
    let mut archive = tar::Archive::new(Metered {
        inner: BufReader::with_capacity(32 << 10, inflated),
        budget: &budget,
    });
    let mut target = Target {
        root: fs::open(root, directory_flags(), Mode::empty()).map_err(write_fault)?,
        parent: None,
        quota,
        used: Quota {
            bytes: 0,
            entries: 0,
            ..quota
        },
        unwritten: Unwritten::default(),
        room,
        winding_links: Vec::new(),
        buffer: vec![0; 32 << 10],
    };
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        budget.set(entry.size());
        target.add(&mut entry)?;
        budget.set(MAX_HEADER_BYTES);
    }
    // Reading to the end makes the decoder verify gzip's own checksum.
    budget.set(MAX_TRAILER_BYTES);
    let trailer = io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    // The tar reader stops at the first of the two closing blocks, but also at a bare end of input.
    if trailer < 512 {
        return Err(UnpackError::Damaged("its end marker is missing".into()));
    }
    // Only now that all links exist: `a -> .` turns `b -> a/..` into a way out.
    let leads_out = |link: &&PathBuf| follow(root, PathBuf::new(), link, &mut 0).is_none();
    match target.winding_links.iter().find(leads_out) {
        Some(link) => Err(UnpackError::LinkOutside(shown(link))),
        None => Ok(target.unwritten),
    }
}

/// Fails once more has been read than the budget allows.
struct Metered<'a, R> {
    inner: R,
    budget: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.budget.get().checked_sub(count as u64);
        self.budget
            .set(left.ok_or_else(|| io::Error::other("a header or trailer is too long"))?);
        Ok(count)
    }
}

struct Target {
    root: OwnedFd,
    /// The last entry's directory, which is usually the next one's too.
    parent: Option<(PathBuf, OwnedFd)>,
    quota: Quota,
    used: Quota,
    unwritten: Unwritten,
    /// Bytes that may still be held.
    room: u64,
    /// Links with `..` after a name, where only following them tells where they end. Any other
    /// climbs real directories and then descends, so it stays inside if these do.
    winding_links: Vec<PathBuf>,
    buffer: Vec<u8>,
}

impl Target {
    fn add(&mut self, entry: &mut tar::Entry<impl Read>) -> Result<(), UnpackError> {
        let kind = entry.header().entry_type();
        let path = relative(Path::new(OsStr::from_bytes(&entry.path_bytes())))?;
        let refuse = |why| UnpackError::Entry(shown(&path), why);
        if kind.is_gnu_sparse() {
            return Err(refuse("is a sparse file"));
        }
        let skipped = !self.quota.keep_git && path.iter().any(|name| name == ".git");
        if kind.is_pax_global_extensions() || skipped {
            return self.copy(entry, &mut io::sink());
        }
        if !kind.is_file() && entry.size() != 0 {
            return Err(refuse("has contents but is not a regular file"));
        }
        if kind.is_dir() {
            return self.enter(&path);
        }
        let (Some(above), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(refuse("has no name"));
        };
        self.enter(above)?;
        self.count(entry.size())?;
        if self.unwritten.has(above, name) {
            return Err(entry_fault(&path, Errno::EXIST));
        }
        let parent = self.parent.as_ref().map_or(&self.root, |(_, fd)| fd);
        match kind {
            EntryType::Regular => {
                let mode = entry.header().mode().map_err(damaged)? & 0o755 | 0o600;
                let cost = entry.size().saturating_add(name.len() as u64 + 128);
                // Any other answer is for the creation below to turn into an error.
                if cost <= self.room
                    && fs::statat(parent, name, fs::AtFlags::SYMLINK_NOFOLLOW).err()
                        == Some(Errno::NOENT)
                {
                    self.room -= cost;
                    let mut bytes = std::mem::take(&mut self.unwritten.bytes);
                    let start = bytes.len();
                    self.copy(entry, &mut bytes)?;
                    let range = start..bytes.len();
                    self.unwritten.bytes = bytes;
                    let files = self.unwritten.directories.entry(above.into()).or_default();
                    files.insert(name.into(), HeldFile { mode, range });
                    return Ok(());
                }
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = fs::openat(parent, name, flags, Mode::from_raw_mode(mode as _))
                    .map_err(|errno| entry_fault(&path, errno))?;
                self.copy(entry, &mut File::from(file))
            }
            EntryType::Symlink => {
                let bytes = entry.link_name_bytes().unwrap_or_default();
                let link = Path::new(OsStr::from_bytes(&bytes));
                let is_up = |part: &Component| *part == Component::ParentDir;
                let parts = || link.components().filter(|part| *part != Component::CurDir);
                if link.has_root() || parts().take_while(is_up).count() > above.iter().count() {
                    return Err(UnpackError::LinkOutside(shown(&path)));
                }
                if parts().skip_while(is_up).any(|part| is_up(&part)) {
                    if self.winding_links.len() == MAX_WINDING_LINKS {
                        return Err(refuse("is one link too many with `..` after a name"));
                    }
                    self.winding_links.push(path.clone());
                }
                fs::symlinkat(link, parent, name).map_err(|errno| entry_fault(&path, errno))
            }
            _ => Err(refuse("is not a file, directory or symlink")),
        }
    }

    /// Makes `path` the current directory, creating what is missing and following no link.
    fn enter(&mut self, path: &Path) -> Result<(), UnpackError> {
        let (mut dir, rest) = self
            .parent
            .take()
            .and_then(|(last, fd)| Some((Some(fd), path.strip_prefix(last).ok()?)))
            .unwrap_or((None, path));
        let names = path.iter().count();
        for (depth, name) in (names - rest.iter().count()..).zip(rest) {
            let above = dir.as_ref().unwrap_or(&self.root);
            let open = || fs::openat(above, name, directory_flags(), Mode::empty());
            let (below, is_new) = match open() {
                Err(Errno::NOENT) => {
                    let holder = path.ancestors().nth(names - depth).unwrap_or(path);
                    if self.unwritten.has(holder, name) {
                        return Err(entry_fault(path, Errno::NOTDIR));
                    }
                    let made = fs::mkdirat(above, name, Mode::from_raw_mode(0o755));
                    (made.and_then(|()| open()), true)
                }
                found => (found, false),
            };
            dir = Some(below.map_err(|errno| entry_fault(path, errno))?);
            if is_new {
                self.count(0)?;
            }
        }
        self.parent = dir.map(|fd| (path.to_owned(), fd));
        Ok(())
    }

    fn count(&mut self, bytes: u64) -> Result<(), UnpackError> {
        self.used.entries += 1;
        self.used.bytes = self.used.bytes.saturating_add(bytes);
        if self.used.entries > self.quota.entries {
            Err(UnpackError::TooMany(self.quota.entries))
        } else if self.used.bytes > self.quota.bytes {
            Err(UnpackError::TooLarge(self.quota.bytes))
        } else {
            Ok(())
        }
    }

    /// Unlike `io::copy`, tells a bad archive from a full disk.
    fn copy(
        &mut self,
        entry: &mut tar::Entry<impl Read>,
        to: &mut impl Write,
    ) -> Result<(), UnpackError> {
        let mut left = entry.size();
        while left > 0 {
            let count = entry.read(&mut self.buffer).map_err(damaged)?;
            if count == 0 {
                return Err(UnpackError::Damaged("it ends inside a file".into()));
            }
            to.write_all(&self.buffer[..count])
                .map_err(UnpackError::Write)?;
            left = left.saturating_sub(count as u64);
        }
        Ok(())
    }
}

/// An entry's name without `.` parts.
fn relative(name: &Path) -> Result<PathBuf, UnpackError> {
    if name.as_os_str().len() > MAX_PATH_BYTES {
        return Err(entry_fault(name, Errno::NAMETOOLONG));
    }
    name.components()
        .filter(|part| *part != Component::CurDir)
        .map(|part| match part {
            Component::Normal(part) => Ok(part),
            _ => Err(UnpackError::Outside(shown(name))),
        })
        .collect()
}

/// Where `path` leads from `at`, both below `root`; `None` if it ever steps out.
fn follow(root: &Path, mut at: PathBuf, path: &Path, hops: &mut u32) -> Option<PathBuf> {
    for part in path.components() {
        match part {
            // A loop leads nowhere, which is harmless.
            _ if *hops > MAX_LINK_HOPS => break,
            Component::CurDir => {}
            Component::ParentDir => at.pop().then_some(())?,
            Component::Normal(name) => match root.join(&at).join(name).read_link() {
                Ok(target) => {
                    *hops += 1;
                    at = follow(root, at, &target, hops)?;
                }
                Err(_) => at.push(name),
            },
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(at)
}

fn directory_flags() -> OFlags {
    OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC
}

fn entry_fault(path: &Path, errno: Errno) -> UnpackError {
    let why = match errno {
        Errno::EXIST => "is there twice",
        Errno::NOTDIR | Errno::LOOP => "lies below a file or a symlink",
        Errno::NAMETOOLONG => "has too long a name or target",
        Errno::INVAL | Errno::NOENT => "has an unusable name or target",
        _ => return write_fault(errno),
    };
    UnpackError::Entry(shown(path), why)
}

fn write_fault(errno: Errno) -> UnpackError {
    UnpackError::Write(errno.into())
}

fn damaged(error: io::Error) -> UnpackError {
    // The tar reader goes on to quote the bytes that it took for a header, which may be a file's.
    let text = error.to_string();
    let cause = text.split(':').next().unwrap_or_default();
    UnpackError::Damaged(cause.chars().take(100).collect())
}

fn shown(path: &Path) -> String {
    path.to_string_lossy().chars().take(200).collect()
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};

    use super::*;

    #[test]
    fn no_accepted_tangle_of_links_leads_out() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut path = |words: &[&str]| {
            let count = random.usize(1..=3);
            let parts = (0..count).map(|_| words[random.usize(..words.len())]);
            parts.collect::<Vec<_>>().join("/")
        };
        let quota = Quota {
            bytes: 0,
            entries: 99,
            keep_git: false,
        };
        let (mut accepted, mut led_out) = (0, 0);
        for _ in 0..1000 {
            let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
            let links = [(); 3].map(|()| path(&["a", "b", "c"]));
            for link in &links {
                let mut header = tar::Header::new_gnu();
                header.set_entry_type(EntryType::Symlink);
                header.set_size(0);
                let target = path(&["a", "b", "c", "..", ".."]);
                archive.append_link(&mut header, link, target).unwrap();
            }
            let archive = archive.into_inner().unwrap().finish().unwrap();
            let dir = tempfile::tempdir().unwrap();
            let root = dir.path().canonicalize().unwrap();
            match unpack(&archive[..], &root, quota) {
                Ok(()) => {
                    accepted += 1;
                    let mut ends = links.iter().flat_map(|link| root.join(link).canonicalize());
                    assert!(ends.all(|end| end.starts_with(&root)), "{links:?}");
                }
                Err(UnpackError::LinkOutside(_)) => led_out += 1,
                Err(error) => assert!(matches!(error, UnpackError::Entry(..)), "{error}"),
            }
        }
        assert!(accepted > 50 && led_out > 50, "{accepted} {led_out}");
    }
}
