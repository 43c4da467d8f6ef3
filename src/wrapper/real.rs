//! Finds the real helm, and never comes back to this program for ever.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::config::Settings;
use crate::helm;
use crate::process::Foreground;

/// A process id, then the programs that it has handed the call to, separated like `PATH`.
const TRIED: &str = "TIPHYS_HELM_TRIED";

/// `TIPHYS_HELM`, or else the first helm on `PATH` that does not lead back here.
///
/// A link or a copy is known by its size. A script, or another version of this program, is known
/// only once it has called us again.
pub(super) fn find(settings: &Settings, args: &[OsString]) -> anyhow::Result<Foreground> {
    let pid = PathBuf::from(std::process::id().to_string());
    let mut earlier = std::env::split_paths(settings.env.get(TRIED).unwrap_or_default());
    let same_process = earlier.next().as_ref() == Some(&pid);
    // In another process, a binary on the list is the real helm, whose plugin is calling `helm`.
    let mut tried: Vec<_> = earlier
        .filter(|path| same_process || is_script(path))
        .collect();

    let program = helm::candidates(settings)
        .into_iter()
        .find(|path| !tried.contains(path))
        .with_context(|| match &settings.helm {
            Some(path) => format!(
                "TIPHYS_HELM is {}, which is missing or is this wrapper; set it to the real helm",
                path.display()
            ),
            None => "the real helm is not on PATH; install it, or set TIPHYS_HELM to it".into(),
        })?;
    tried.push(program.clone());
    let tried = std::env::join_paths([pid].iter().chain(&tried)).unwrap_or_default();
    Ok(Foreground {
        program,
        args: args.to_vec(),
        env: vec![(TRIED, tried)],
    })
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && &start == b"#!"
}
