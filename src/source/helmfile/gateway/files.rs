//! Finds the file that a question is about: among those that helmfile opened, else in the tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use regex::bytes::Regex;

use crate::release::Input;
use crate::request::{Error, Target};
use crate::secrets::{self, Presented};
use crate::sops;
use crate::task::{blocking, lock};
use crate::workspace::Tree;

/// The files of one request. Nothing is read before a question needs it.
pub struct Files {
    target: Arc<Target>,
    /// Unwatched: a file that was only searched is nothing that the app read.
    tree: Tree,
    /// Whether programs run as the user, and so may read files outside the tree.
    as_user: bool,
    /// The files in the tree that held ciphertext at the last search.
    searched: Mutex<Option<Vec<PathBuf>>>,
    /// Opened files that hold none.
    plain: Mutex<BTreeSet<PathBuf>>,
}

/// A file that holds ciphertext.
pub struct Found {
    pub path: PathBuf,
    /// Its path in the repository.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Files {
    pub fn new(target: &Arc<Target>, as_user: bool) -> Self {
        Self {
            target: target.clone(),
            tree: target.tree().watched_by(None),
            as_user,
            searched: Mutex::default(),
            plain: Mutex::default(),
        }
    }

    /// Those that have this key.
    pub async fn with_key(self: &Arc<Self>, key: &Presented) -> Vec<Found> {
        let (key, config) = (key.clone(), self.target.scope.config.clone());
        self.find(move |file| key.is_in(&file.bytes, &config.limits))
            .await
    }

    /// Those that fit. The tree is searched only if none of the opened ones does.
    pub async fn find(
        self: &Arc<Self>,
        fits: impl Fn(&Found) -> bool + Send + 'static,
    ) -> Vec<Found> {
        let files = self.clone();
        blocking(move || {
            let mut found = files.read_opened(&fits).unwrap_or_default();
            if found.is_empty() {
                let searched = lock(&files.searched).clone().unwrap_or_default();
                found = files.read_each(searched, &fits);
            }
            if found.is_empty() {
                found = files.read_each(files.search(), &fits);
            }
            found
        })
        .await
    }

    /// Those that helmfile has opened; `None` where it cannot be watched.
    pub async fn opened(self: &Arc<Self>) -> Option<Vec<Found>> {
        let files = self.clone();
        blocking(move || files.read_opened(&|_| true)).await
    }

    /// All in the tree.
    pub async fn all(self: &Arc<Self>) -> Vec<Found> {
        let files = self.clone();
        blocking(move || files.read_each(files.search(), &|_| true)).await
    }

    /// Whether helmfile may have met a `ref+` of another back end than these. Blocks.
    pub fn has_refs_beyond(&self, known: &[&str]) -> bool {
        let has_one = |bytes: Vec<u8>| {
            memchr::memmem::find_iter(&bytes, "ref+").any(|at| {
                let rest = &bytes[at + "ref+".len()..];
                !known.iter().any(|name| rest.starts_with(name.as_bytes()))
            })
        };
        let paths = self.watched().unwrap_or_else(|| self.walk().collect());
        let root = self.tree.root();
        let inside = paths.iter().filter(|path| path.starts_with(root));
        inside.filter_map(|path| self.read(path)).any(has_one)
    }

    /// helmfile takes apart an encrypted file that is listed as plain values, and what reaches helm
    /// then looks damaged. Names that file instead. `inputs` are those of the failed release.
    pub async fn blame(self: &Arc<Self>, error: Error, inputs: Vec<Input>) -> Error {
        static NONCE: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(",iv:[A-Za-z0-9+/]{43}=").ok());
        let Some(damaged) = damaged_file(&error) else {
            return error;
        };
        let copies = inputs.into_iter().filter(|input| input.name == damaged);
        for copy in copies.map(|input| input.bytes) {
            let nonce = NONCE.as_ref().and_then(|nonce| nonce.find(&copy));
            let Some(nonce) = nonce.map(|found| found.as_bytes().to_vec()) else {
                continue;
            };
            let has_it = move |file: &Found| memchr::memmem::find(&file.bytes, &nonce).is_some();
            let repo = self.target.workspace.repo();
            let in_repo = move |file: &Found| file.path.starts_with(&repo) && has_it(file);
            let found = self.find(in_repo).await;
            if found.iter().all(|file| file.bytes != copy)
                && let Some(file) = found.iter().find(|it| secrets::is_encrypted(&it.bytes))
            {
                return Error::Input(format!(
                    "{} is encrypted, but helmfile read it as plain values; list it under `secrets:` instead of `values:`",
                    file.name
                ));
            }
        }
        error
    }

    fn watched(&self) -> Option<Vec<PathBuf>> {
        self.target.workspace.watch().opened()
    }

    fn read_opened(&self, fits: &dyn Fn(&Found) -> bool) -> Option<Vec<Found>> {
        let mut paths = self.watched()?;
        let plain = lock(&self.plain);
        paths.retain(|path| !plain.contains(path));
        drop(plain);
        Some(self.read_each(paths, fits))
    }

    /// In path order, each once.
    fn read_each(&self, paths: Vec<PathBuf>, fits: &dyn Fn(&Found) -> bool) -> Vec<Found> {
        let tree = &self.tree;
        let resolved = |path: PathBuf| tree.resolve(&path).unwrap_or(path);
        let paths: BTreeSet<_> = paths.into_iter().map(resolved).collect();
        let read = |path: PathBuf| {
            let bytes = self.read(&path)?;
            if !sops::may_be_encrypted(&bytes) {
                lock(&self.plain).insert(path);
                return None;
            }
            let name = tree.display(&path);
            Some(Found { path, name, bytes }).filter(fits)
        };
        paths.into_iter().filter_map(read).collect()
    }

    fn search(&self) -> Vec<PathBuf> {
        let holds_ciphertext = |path: &PathBuf| {
            self.read(path)
                .is_some_and(|it| sops::may_be_encrypted(&it))
        };
        let found: Vec<_> = self.walk().filter(holds_ciphertext).collect();
        *lock(&self.searched) = Some(found.clone());
        found
    }

    /// Gives only names: a child may be changing the tree, and reading is what is confined.
    fn walk(&self) -> impl Iterator<Item = PathBuf> {
        walkdir::WalkDir::new(self.tree.root())
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git")
            .flatten()
            .filter(|entry| entry.file_type().is_file())
            .map(walkdir::DirEntry::into_path)
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let (tree, limits) = (&self.tree, &self.target.scope.config.limits);
        if self.as_user && !path.starts_with(tree.root()) {
            let meta = path.metadata().ok()?;
            let fits = meta.is_file() && (1..=limits.sops_file_size).contains(&meta.len());
            return fits.then(|| std::fs::read(path).ok())?;
        }
        tree.read(path, limits.sops_file_size, "").ok()
    }
}

fn damaged_file(error: &Error) -> Option<&str> {
    match error {
        Error::Release { cause, .. } => damaged_file(cause),
        Error::Secrets(secrets::Error::Format { file, .. }) => Some(file),
        _ => None,
    }
}
