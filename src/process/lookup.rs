//! The one place that looks for programs.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::config::Env;

/// The program of this name on `env`'s `PATH`, or at this path, as an absolute path.
pub fn find(name: impl AsRef<OsStr>, env: &Env) -> Option<PathBuf> {
    find_all(name, env).into_iter().next()
}

/// Every program that [`find`] could give, in order.
pub fn find_all(name: impl AsRef<OsStr>, env: &Env) -> Vec<PathBuf> {
    let cwd = std::env::current_dir().unwrap_or_else(|_| "/".into());
    which::which_in_all(name, env.get("PATH"), cwd)
        .into_iter()
        .flatten()
        .filter_map(|path| std::path::absolute(path).ok())
        .collect()
}

/// Whether `path` is a compiled program or library.
pub(super) fn is_compiled(path: &Path) -> bool {
    let mut start = [0; 4];
    // Opening a pipe would wait for ever.
    path.is_file()
        && std::fs::File::open(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == *b"\x7fELF"
}
