//! The files that kustomize reads, and the private copy of them that it runs in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::digest::Fields;
use crate::request::Error;
use crate::workspace::{Tree, Workspace};

/// Files by their paths in the request's tree, which have no links above them.
#[derive(Clone, Default)]
pub struct Files {
    pub contents: BTreeMap<PathBuf, Bytes>,
    pub dirs: BTreeSet<PathBuf>,
    /// Each link, and where it leads in the end.
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl Files {
    /// Adds all that a program could learn from the copy to a cache key.
    pub fn hash(&self, tree: &Tree, fields: Fields) -> Fields {
        let name = |path: &PathBuf| below(tree, path).as_os_str().as_encoded_bytes().to_vec();
        let contents = self.contents.iter();
        fields
            .with_pairs(contents.map(|(path, bytes)| (name(path), bytes)))
            .with_all(self.dirs.iter().map(name))
            .with_pairs(self.links.iter().map(|(link, to)| (name(link), name(to))))
    }

    /// Blocks.
    pub fn write(&self, workspace: &Workspace) -> Result<PrivateCopy, Error> {
        let number = getrandom::u64().unwrap_or_default();
        let tree = workspace.tree();
        let copy = PrivateCopy {
            root: workspace.tmp().join(format!("kustomize-{number}")),
            tree: tree.clone(),
        };
        tree.create_dir(&copy.scratch())?;
        for dir in &self.dirs {
            tree.create_dir(&copy.of(dir))?;
        }
        for (path, bytes) in &self.contents {
            tree.write(&copy.of(path), bytes)?;
        }
        for (link, to) in &self.links {
            let up = below(tree, link).iter().skip(1).map(|_| Path::new(".."));
            let target = up.collect::<PathBuf>().join(".").join(below(tree, to));
            tree.link(&copy.of(link), &target)?;
        }
        Ok(copy)
    }
}

/// A part of the request's tree again, below its temporary directory.
pub struct PrivateCopy {
    pub root: PathBuf,
    tree: Tree,
}

impl PrivateCopy {
    /// What stands for `path` in the copy.
    pub fn of(&self, path: &Path) -> PathBuf {
        self.root.join(below(&self.tree, path))
    }

    /// A directory for kustomize's own temporary files.
    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    /// `text` with the paths that the user knows in place of the copy's.
    pub fn translate(&self, text: &str) -> String {
        let (from, to) = (self.root.display(), self.tree.root().display());
        text.replace(&from.to_string(), &to.to_string())
            .replace(&format!("{}/repo/", self.tree.display(&self.root)), "")
    }

    /// The same for a fault of one of helm's calls.
    pub fn translate_error(&self, error: Error) -> Error {
        match self.translate(&error.to_string()) {
            text if text == error.to_string() => error,
            text => Error::Program(text),
        }
    }
}

fn below<'a>(tree: &Tree, path: &'a Path) -> &'a Path {
    path.strip_prefix(tree.root()).unwrap_or(path)
}
