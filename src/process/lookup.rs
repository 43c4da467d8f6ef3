//! The one place that looks for programs.

use std::ffi::OsStr;
use std::path::PathBuf;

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
