//! The files of an upload that wait in memory until somebody asks for them.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::unpack::{HeldFile, Unwritten};
use crate::task::lock;

/// All are written before any program can reach the tree, so no link can appear on their way.
#[derive(Debug)]
pub(super) struct Held {
    repo: PathBuf,
    /// After a fault, a file is missing that should be there, so every later use fails too.
    files: Mutex<Result<Unwritten, i32>>,
}

impl Held {
    pub(super) fn new(repo: &Path) -> Self {
        Self {
            repo: repo.into(),
            files: Mutex::new(Ok(Unwritten::default())),
        }
    }

    pub(super) fn set(&self, files: Unwritten) {
        *lock(&self.files) = Ok(files);
    }

    /// Whether there is nothing left to write.
    pub(super) fn is_done(&self) -> io::Result<bool> {
        match &*lock(&self.files) {
            Ok(files) => Ok(files.directories.is_empty()),
            Err(errno) => Err(io::Error::from_raw_os_error(*errno)),
        }
    }

    /// Writes the file at `path`, which has no links; with `inside`, also those directly in it.
    pub(super) fn write(&self, path: &Path, inside: bool) -> io::Result<()> {
        let Ok(path) = path.strip_prefix(&self.repo) else {
            return Ok(());
        };
        self.with(|Unwritten { directories, bytes }| {
            if let (Some(dir), Some(name)) = (path.parent(), path.file_name())
                && let Some(file) = directories.get_mut(dir).and_then(|it| it.remove(name))
            {
                return write(&self.repo.join(path), &file, bytes);
            }
            let files = inside.then(|| directories.remove(path)).flatten();
            let mut files = files.into_iter().flatten();
            files.try_for_each(|(name, file)| write(&self.repo.join(path).join(name), &file, bytes))
        })
    }

    pub(super) fn write_all(&self) -> io::Result<()> {
        self.with(|files| {
            let Unwritten { directories, bytes } = std::mem::take(files);
            for (dir, files) in directories {
                let dir = self.repo.join(dir);
                for (name, file) in files {
                    write(&dir.join(name), &file, &bytes)?;
                }
            }
            Ok(())
        })
    }

    fn with(&self, act: impl FnOnce(&mut Unwritten) -> io::Result<()>) -> io::Result<()> {
        let mut files = lock(&self.files);
        let outcome = match &mut *files {
            Ok(files) => act(files),
            Err(errno) => Err(io::Error::from_raw_os_error(*errno)),
        };
        outcome.inspect_err(|fault| *files = Err(fault.raw_os_error().unwrap_or(libc::EIO)))
    }
}

fn write(path: &Path, file: &HeldFile, bytes: &[u8]) -> io::Result<()> {
    let mut options = OpenOptions::new();
    let mut written = options
        .write(true)
        .create_new(true)
        .mode(file.mode)
        .open(path)?;
    written.write_all(&bytes[file.range.clone()])
}
