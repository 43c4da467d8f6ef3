//! The files that the user names, as each side has them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, bail};
use regex::Regex;

use super::Side;
use crate::argocd::documents;
use crate::checkout::{Checkout, Snapshot};
use crate::manifest::Node;
use crate::text;

/// A file's name, and its documents.
pub type Read = (String, anyhow::Result<Vec<Node<'static>>>);

/// A file or directory from the command line.
pub enum Input {
    /// Relative to the repository. Each side has its own version, or none.
    Versioned(PathBuf),
    /// Stdin, an ignored file or one from elsewhere, as it was called. It is the same on all sides.
    Fixed(String, Vec<(String, Result<Vec<Node<'static>>, String>)>),
}

impl Input {
    /// `sides` are all that it will be read on. One of them must have it.
    pub fn new(path: &Path, checkout: &Checkout, sides: &[&Side]) -> anyhow::Result<Self> {
        let name = path.to_string_lossy().into_owned();
        let is_stdin = name == "-";
        if let Some(below) = checkout.relative(path).filter(|_| !is_stdin)
            && sides
                .iter()
                .any(|it| it.snapshot.files(&below).next().is_some())
        {
            return Ok(Self::Versioned(below));
        }
        let mut read = Vec::new();
        if path.is_dir() {
            let entries = walkdir::WalkDir::new(path).sort_by_file_name().into_iter();
            for entry in entries.filter_entry(|it| it.file_name() != ".git") {
                let file = entry
                    .with_context(|| format!("cannot read {name}"))?
                    .into_path();
                read.extend(candidate(&file, &file.to_string_lossy(), path));
            }
        } else if is_stdin || path.exists() {
            read.push((name.clone(), documents(path, &name)));
        } else {
            bail!("cannot read {name}: there is no such file or directory");
        }
        let shareable = |(name, read): Read| (name, read.map_err(|error| format!("{error:#}")));
        Ok(Self::Fixed(name, read.into_iter().map(shareable).collect()))
    }

    /// The file itself, or those below the directory that may define an Application.
    pub fn read(&self, snapshot: &Snapshot) -> Vec<Read> {
        match self {
            Self::Fixed(_, files) => {
                let files = files.iter().cloned();
                files
                    .map(|(name, read)| (name, read.map_err(anyhow::Error::msg)))
                    .collect()
            }
            Self::Versioned(path) => {
                let read = |file: &Path| {
                    let (whole, name) = (snapshot.root().join(file), file.to_string_lossy());
                    match file == path {
                        true => Some((name.to_string(), documents(&whole, &name))),
                        false => candidate(&whole, &name, snapshot.root()),
                    }
                };
                snapshot.files(path).filter_map(read).collect()
            }
        }
    }

    /// What a diff must say about it, if it cannot tell how it changed.
    pub fn caveat(&self) -> Option<String> {
        let Self::Fixed(name, _) = self else {
            return None;
        };
        let name = if name == "-" { "stdin" } else { name };
        Some(format!(
            "{name} is not part of the repository, so its earlier version is unknown: both sides use this one, \
             and a change to it does not show"
        ))
    }
}

/// A chart's templates are no manifests until they are rendered.
fn candidate(file: &Path, name: &str, root: &Path) -> Option<Read> {
    static KIND: LazyLock<Regex> =
        LazyLock::new(|| text::pattern(r#"(?i)kind["']?\s*:\s*["']?\s*Application(Set)?\b"#));
    let ending = file.extension()?.to_ascii_lowercase();
    let is_templates = |dir: &Path| {
        dir.ends_with("templates")
            && dir.starts_with(root)
            && dir.with_file_name("Chart.yaml").exists()
    };
    if !["yaml", "yml", "json"].iter().any(|it| ending == *it)
        || !file.is_file()
        || file.ancestors().any(is_templates)
    {
        return None;
    }
    let may_define = std::fs::read(file).map_or(true, |it| KIND.is_match(&text::decode(&it)));
    may_define.then(|| (name.to_owned(), documents(file, name)))
}
