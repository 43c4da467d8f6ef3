//! helm's command lines, and how one travels from the shim to the broker.

mod assignment;
pub mod call;
mod invocation;
mod setting;

pub use assignment::{Assignment, SET_FLAGS, Step, steps};
pub use invocation::{Invocation, Word, split_list};
pub use setting::{escape_key, escape_text, escape_typed, split_settings, unsplit_files};

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::config::Settings;
use crate::process;

/// The real helm: `TIPHYS_HELM`, else the first on `PATH` that is not this program, a link to it or
/// a copy of it.
pub fn locate(settings: &Settings) -> Option<PathBuf> {
    candidates(settings).into_iter().next()
}

/// Every program that [`locate`] could give, in order.
pub fn candidates(settings: &Settings) -> Vec<PathBuf> {
    let name = settings.helm.as_deref().unwrap_or(Path::new("helm"));
    let own = std::env::current_exe().and_then(std::fs::metadata).ok();
    // Comparing sizes finds copies too, without reading either file.
    let is_own = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|meta| own.as_ref().is_some_and(|own| own.size() == meta.size()))
    };
    let mut found = process::find_all(name, &settings.env);
    found.retain(|path| !is_own(path));
    found
}
