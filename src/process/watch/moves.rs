//! Moves files between directories in a sandboxed program's place.
//!
//! The first Landlock (Linux 5.13 to 5.18) refuses every such move, and helmfile's patches need
//! them. They are made here on every kernel, so that the way that old nodes depend on is the tested one.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

/// Acts for one program and its descendants.
pub(super) struct Mover {
    /// Where they have every right, so that a move within one of these gains them nothing.
    writable: Vec<PathBuf>,
    /// The move that each thread's last call made.
    done: HashMap<u32, [PathBuf; 2]>,
}

impl Mover {
    pub(super) fn new(writable: Vec<PathBuf>) -> Self {
        let done = HashMap::new();
        Self { writable, done }
    }

    /// The outcome of `thread`'s call, which renames `paths` if it has any. `None` leaves the call
    /// to the kernel.
    pub(super) fn answer(
        &mut self,
        thread: u32,
        paths: Option<[PathBuf; 2]>,
    ) -> Option<Result<(), Errno>> {
        let last = self.done.remove(&thread);
        let paths = paths.filter(|[from, to]| from.parent() != to.parent())?;
        let [from, to] = &paths;
        let mut roots = self.writable.iter();
        let root = roots.find(|root| from.starts_with(root) && to.starts_with(root))?;
        let ((from_dir, from), (to_dir, to)) = (beneath(root, from)?, beneath(root, to)?);
        match fs::renameat(from_dir, from, to_dir, to) {
            // Before Linux 5.19 a signal can restart a call that has been answered.
            Err(Errno::NOENT) if last.as_ref() == Some(&paths) => {}
            Err(errno) => return Some(Err(errno)),
            Ok(()) => {}
        }
        self.done.insert(thread, paths);
        Some(Ok(()))
    }
}

/// The directory of `path`, reached without leaving `root`, and its name there.
fn beneath<'a>(root: &Path, path: &'a Path) -> Option<(OwnedFd, &'a OsStr)> {
    let name = path.file_name()?;
    // A last `/` or `/.` means more than the name.
    let text = path.as_os_str().as_encoded_bytes();
    if !text.ends_with(name.as_encoded_bytes()) {
        return None;
    }
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let below = Path::new(".").join(path.parent()?.strip_prefix(root).ok()?);
    let root = fs::openat2(
        fs::CWD,
        root,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
    .ok()?;
    let inside = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
    let dir = fs::openat2(root, &below, flags, Mode::empty(), inside).ok()?;
    Some((dir, name))
}
