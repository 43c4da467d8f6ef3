//! Removes workspaces, whatever a hook has done to them, and clears those of dead processes.
//!
//! A workspace's owner holds a lock on the directory, which the kernel releases when the owner dies.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use crate::process::{WORKSPACE_PREFIX, wait_for_cancelled};

const RANDOM_CHARS: usize = 8;
/// Deeper directories are moved to the top, so that no depth exhausts the stack or the descriptors.
const MAX_DEPTH: usize = 32;
/// How long to go on while something still writes into the directory.
const PATIENCE: Duration = Duration::from_secs(5);

/// A locked directory, which is removed when this is dropped.
#[derive(Debug)]
pub(super) struct Claim {
    path: PathBuf,
    dir: OwnedFd,
}

impl Claim {
    /// Makes a new directory that only this user can enter.
    pub(super) fn create(work_dir: &Path) -> io::Result<Self> {
        loop {
            let path = tempfile::Builder::new()
                .prefix(WORKSPACE_PREFIX)
                .rand_bytes(RANDOM_CHARS)
                .permissions(std::fs::Permissions::from_mode(0o700))
                .tempdir_in(work_dir)
                // The random name stays out of the message.
                .map_err(|error| io::Error::from(error.kind()))?
                .keep();
            // A process that is just starting may take it for a leftover before it is locked.
            match Self::take(path.clone()) {
                Err(Errno::NOENT | Errno::WOULDBLOCK) => {}
                Err(errno) => {
                    let _ = std::fs::remove_dir(&path);
                    return Err(errno.into());
                }
                Ok(claim) => return Ok(claim),
            }
        }
    }

    fn take(path: PathBuf) -> Result<Self, Errno> {
        let dir = open_directory(fs::CWD, path.as_path())?;
        // Any other error is a file system without locks, where nothing is cleared either.
        if fs::flock(&dir, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK) {
            return Err(Errno::WOULDBLOCK);
        }
        fs::lstat(&path)?;
        Ok(Self { path, dir })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        wait_for_cancelled();
        let mut moved = 0;
        let mut give_up = Instant::now() + PATIENCE;
        loop {
            let moved_before = moved;
            let top = self.dir.as_fd();
            let removed = empty(top, top, 0, &mut moved).and_then(|()| fs::rmdir(&self.path));
            match removed {
                Ok(()) => return,
                Err(_) if fs::lstat(&self.path).is_err_and(|errno| errno == Errno::NOENT) => return,
                Err(_) if moved > moved_before => give_up = Instant::now() + PATIENCE,
                Err(_) if Instant::now() < give_up => std::thread::sleep(Duration::from_millis(20)),
                Err(cause) => {
                    tracing::error!(path = %self.path.display(), %cause, "cannot remove a workspace");
                    return;
                }
            }
        }
    }
}

/// Removes this user's workspaces below `work_dir` whose process is gone, and counts them.
pub fn clear_leftovers(work_dir: &Path) -> io::Result<usize> {
    let me = rustix::process::geteuid().as_raw();
    let mut cleared = 0;
    for entry in std::fs::read_dir(work_dir)? {
        let entry = entry?;
        let name = entry.file_name();
        let random = name
            .to_str()
            .and_then(|name| name.strip_prefix(WORKSPACE_PREFIX));
        if random.is_some_and(|random| random.len() == RANDOM_CHARS)
            && entry.metadata().is_ok_and(|meta| meta.uid() == me)
            && let Ok(dir) = open_directory(fs::CWD, entry.path().as_path())
            && fs::flock(&dir, FlockOperation::NonBlockingLockExclusive).is_ok()
        {
            let path = entry.path();
            drop(Claim { path, dir });
            cleared += 1;
        }
    }
    Ok(cleared)
}

fn open_directory(
    above: BorrowedFd,
    name: impl rustix::path::Arg + Copy,
) -> Result<OwnedFd, Errno> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match fs::openat(above, name, flags, Mode::empty()) {
        Err(Errno::ACCESS) => {
            fs::chmodat(above, name, Mode::RWXU, AtFlags::empty())?;
            fs::openat(above, name, flags, Mode::empty())
        }
        opened => opened,
    }
}

/// Removes all that it can from `dir`, and returns the first error.
fn empty(top: BorrowedFd, dir: BorrowedFd, depth: usize, moved: &mut u64) -> Result<(), Errno> {
    fs::fchmod(dir, Mode::RWXU)?;
    let mut result = Ok(());
    for entry in fs::Dir::read_from(dir)? {
        let entry = entry?;
        let name: &CStr = entry.file_name();
        if name == c"." || name == c".." || fs::unlinkat(dir, name, AtFlags::empty()).is_ok() {
            continue;
        }
        let removed = open_directory(dir, name).and_then(|below| {
            if depth < MAX_DEPTH {
                empty(top, below.as_fd(), depth + 1, moved)?;
                return fs::unlinkat(dir, name, AtFlags::REMOVEDIR);
            }
            fs::fchmod(&below, Mode::RWXU)?;
            // No two directories have one inode number, so the name is free.
            let free_name = format!("deep-{}", fs::fstat(&below)?.st_ino);
            fs::renameat(dir, name, top, free_name).map(|()| *moved += 1)
        });
        result = result.and(removed);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_deep_and_unreadable_directories_and_follows_no_link() {
        let work = tempfile::tempdir().unwrap();
        std::fs::create_dir(work.path().join("other")).unwrap();
        std::fs::write(work.path().join("other/file"), "kept").unwrap();
        let claim = Claim::create(work.path()).unwrap();
        std::os::unix::fs::symlink("../other", claim.path().join("link")).unwrap();
        let mut dir = claim.dir.try_clone().unwrap();
        for _ in 0..5000 {
            fs::mkdirat(&dir, "d", Mode::RWXU).unwrap();
            let below = open_directory(dir.as_fd(), "d").unwrap();
            fs::fchmod(&dir, Mode::empty()).unwrap();
            dir = below;
        }
        drop((dir, claim));
        assert_eq!(std::fs::read_dir(work.path()).unwrap().count(), 1);
        assert!(work.path().join("other/file").exists());
    }

    #[test]
    fn clears_only_workspaces_that_nobody_holds() {
        let work = tempfile::tempdir().unwrap();
        let live = Claim::create(work.path()).unwrap();
        for name in [
            "tiphys-req-deadbeef/tree",
            "tiphys-source",
            "tiphys-req-notes",
        ] {
            std::fs::create_dir_all(work.path().join(name)).unwrap();
        }
        assert_eq!(clear_leftovers(work.path()).unwrap(), 1);
        assert!(live.path().exists() && !work.path().join("tiphys-req-deadbeef").exists());
        assert_eq!(std::fs::read_dir(work.path()).unwrap().count(), 3);
    }
}
