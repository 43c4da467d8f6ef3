//! The local commands: `render`, `diff` and `check`.

mod application;
mod apps;
mod check;
mod diff;
mod go_parser;
mod keyless;
mod render;
mod review;
mod terminal;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::support::*;

const PASSWORD: &str = "correct-horse-battery";

/// The command, given as words, run in the repository.
fn run_in(repo: impl AsRef<Path>, line: &str) -> Cmd {
    tiphys(line.split(' ')).dir(repo)
}

/// A template for a ConfigMap with these lines of data.
fn config_map(name: &str, data: &str) -> String {
    let data = data.replace('\n', "\n  ");
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  {data}\n")
}

/// Every path below `root`, `.git` included, with its content and time of change.
fn snapshot(root: &Path) -> BTreeMap<PathBuf, (Vec<u8>, std::time::SystemTime)> {
    let entries = walkdir::WalkDir::new(root).into_iter().map(Result::unwrap);
    entries
        .map(|entry| {
            let changed = entry.metadata().unwrap().modified().unwrap();
            let content = std::fs::read(entry.path()).unwrap_or_default();
            (entry.into_path(), (content, changed))
        })
        .collect()
}
