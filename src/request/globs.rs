//! Expands the globs among value files, in native Helm's order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Error, Target};
use crate::secrets::Reference;
use crate::workspace::Kind;

/// The `value-files` parameter, with each glob replaced by its files. A file that the list names
/// itself keeps that place, and one that several globs match comes once.
pub(super) fn value_files(target: &Target) -> Result<Vec<String>, Error> {
    let lenient = *target.parameters.ignore_missing_value_files;
    let (mut entries, mut placed) = (Vec::new(), HashSet::new());
    for spelled in target.parameters.value_files.iter() {
        let (location, optional) = match Reference::parse(spelled)? {
            Reference::File {
                location, optional, ..
            } if !location.contains("://") && !location.starts_with('$') => {
                (location, optional || lenient)
            }
            _ => {
                entries.push((spelled, None));
                continue;
            }
        };
        let path = target.confine(Path::new(&location))?;
        match target.tree().kind(&path)? {
            Kind::Missing if is_glob(&location) => {
                entries.push((spelled, Some((location, optional))))
            }
            Kind::Missing if lenient => {}
            _ => {
                placed.insert(path);
                entries.push((spelled, None));
            }
        }
    }
    let mut files = Vec::new();
    for (spelled, glob) in entries {
        let Some((glob, optional)) = glob else {
            files.push(spelled.clone());
            continue;
        };
        let mut search = Search {
            target,
            glob: &glob,
            visited: HashSet::new(),
            found: Vec::new(),
        };
        let parts: Vec<_> = glob.split('/').filter(|part| !part.is_empty()).collect();
        search.below(
            Path::new(if glob.starts_with('/') { "/" } else { "." }),
            &parts,
        )?;
        if search.found.is_empty() && !optional {
            return Err(Error::Input(format!(
                "no value file matches {glob}; correct it, or set ignore-missing-value-files"
            )));
        }
        for (file, path) in search.found {
            if placed.insert(path) {
                files.push(file.to_string_lossy().into());
            }
        }
    }
    Ok(files)
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

struct Search<'a> {
    target: &'a Target,
    glob: &'a str,
    /// Directories, each with how much of the glob was left there. Links can lead in circles.
    visited: HashSet<(PathBuf, usize)>,
    /// Each file as an Application would spell it, and where it is.
    found: Vec<(PathBuf, PathBuf)>,
}

impl Search<'_> {
    /// Names come in order, and under `**` a directory's files before those of its directories.
    fn below(&mut self, spelled: &Path, parts: &[&str]) -> Result<(), Error> {
        // Plain names come first: the directories above a narrowed upload cannot be looked at.
        if let Some((part, rest)) = parts.split_first()
            && !is_glob(part)
            && !part.contains(['{', '\\'])
        {
            return self.below(&spelled.join(part), rest);
        }
        let target = self.target;
        let (tree, path) = (target.tree(), target.confine(spelled)?);
        let Some((part, rest)) = parts.split_first() else {
            if tree.has(&path, Kind::File) {
                self.found.push((spelled.into(), path));
            }
            return Ok(());
        };
        if !tree.has(&path, Kind::Directory) || !self.visited.insert((path.clone(), parts.len())) {
            return Ok(());
        }
        let names = tree.list(&path)?;
        if *part == "**" {
            match rest {
                [] => names
                    .iter()
                    .try_for_each(|name| self.below(&spelled.join(name), &[]))?,
                _ => self.below(spelled, rest)?,
            }
            return names
                .iter()
                .try_for_each(|name| self.below(&spelled.join(name), parts));
        }
        let matcher = globset::Glob::new(part).map_err(|error| {
            Error::Input(format!(
                "value file {} is not a valid glob: {}",
                self.glob,
                error.kind()
            ))
        })?;
        let matcher = matcher.compile_matcher();
        let mut matching = names.iter().filter(|name| matcher.is_match(name));
        matching.try_for_each(|name| self.below(&spelled.join(name), rest))
    }
}
