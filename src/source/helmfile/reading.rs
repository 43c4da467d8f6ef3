//! What the files that helmfile has opened say. Where it cannot be watched, any file may be one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use regex::Regex;

use super::mentions::{self, Mention};
use crate::chart::ChartFiles;
use crate::process::Watch;
use crate::request::Target;
use crate::task::{blocking, lock};
use crate::text::pattern;

/// Libraries and certificates, which every program opens.
const SYSTEM: [&str; 4] = ["/usr", "/lib", "/lib64", "/etc"];

/// Where the `state-value-files` are written, below helmfile's `TMPDIR`.
pub const STATE_VALUES_DIR: &str = "state-value-files";

/// One request's notes on those files.
pub struct Reading {
    target: Arc<Target>,
    watch: Watch,
    notes: Mutex<Gleaned>,
}

/// A mention of the namespace, and its file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Whether the file is also a chart's template, and so the least likely to be helmfile's.
    is_in_chart: bool,
    pub file: String,
    pub mention: Mention,
    /// Whether it is in the plaintext of an encrypted file.
    pub is_decrypted: bool,
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Mention { line, spelled, .. } = &self.mention;
        write!(out, "{}:{line} reads {spelled}", self.file)
    }
}

#[derive(Default)]
struct Gleaned {
    seen: BTreeSet<PathBuf>,
    /// Files by a hash of their contents.
    originals: HashMap<u64, PathBuf>,
    /// With the hash of the file's contents.
    places: BTreeMap<Place, u64>,
    /// The templates of charts that mention the namespace, and whether helmfile copied the chart.
    templates: HashMap<u64, bool>,
    helm_binary: Option<PathBuf>,
}

impl Gleaned {
    fn hash(&self, bytes: &[u8]) -> u64 {
        self.originals.hasher().hash_one(bytes)
    }

    fn add(&mut self, file: &str, bytes: &[u8], is_decrypted: bool) -> u64 {
        let hash = self.hash(bytes);
        for mention in mentions::find(bytes) {
            let place = Place {
                is_in_chart: false,
                file: file.into(),
                mention,
                is_decrypted,
            };
            self.places.insert(place, hash);
        }
        hash
    }
}

impl Reading {
    pub fn new(target: &Arc<Target>, watch: &Watch) -> Arc<Self> {
        Arc::new(Self {
            target: target.clone(),
            watch: watch.clone(),
            notes: Mutex::default(),
        })
    }

    /// Looks at the files that have been opened since the last look, before a hook can remove them.
    pub async fn catch_up(self: &Arc<Self>) {
        let reading = self.clone();
        blocking(move || reading.look(false)).await;
    }

    /// Looks at all of them, since a hook may have changed one between two reads.
    pub async fn finish_run(self: &Arc<Self>) {
        let reading = self.clone();
        blocking(move || reading.look(true)).await;
    }

    fn look(&self, again: bool) {
        static HELM_BINARY: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"(?m)^helmBinary:[ \t"']*([^ \t\r\n"']+)"#));
        let (target, mut notes) = (&self.target, lock(&self.notes));
        let opened = self.watch.opened();
        let is_watched = opened.is_some();
        let files = match opened {
            Some(opened) => opened,
            None if again || notes.seen.is_empty() => self.every_file(),
            None => return,
        };
        for path in files.into_iter().filter(|path| self.is_users(path)) {
            if !notes.seen.insert(path.clone()) && !again {
                continue;
            }
            let Ok(bytes) = target.read(&path) else {
                continue;
            };
            let hash = notes.add(&target.tree().display(&path), &bytes, false);
            if memchr::memmem::find(&bytes, b"helmBinary:").is_some()
                && (is_watched || path.starts_with(&target.dir))
                && let Some(named) = HELM_BINARY.captures(&crate::text::decode(&bytes))
                && &named[1] != "helm"
            {
                notes.helm_binary.get_or_insert_with(|| path.clone());
            }
            // Of equal files, the app's own is the likeliest to be meant.
            let known = notes.originals.entry(hash).or_insert_with(|| path.clone());
            if !known.starts_with(&target.dir) {
                *known = path;
            }
        }
    }

    /// Links are not followed, and each file is then read through the tree.
    fn every_file(&self) -> Vec<PathBuf> {
        let walk = walkdir::WalkDir::new(self.target.tree().root()).sort_by_file_name();
        let entries = walk.into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(walkdir::DirEntry::into_path).collect()
    }

    /// Whether it is neither the system's file nor one of helmfile's temporary copies.
    pub fn is_users(&self, path: &Path) -> bool {
        let target = &self.target;
        match path.strip_prefix(target.workspace.tmp()) {
            Ok(below) => below.starts_with(STATE_VALUES_DIR),
            Err(_) => {
                let listed = &target.scope.config.read_paths;
                path.starts_with(target.tree().root())
                    || listed.iter().any(|dir| path.starts_with(dir))
                    || !SYSTEM.iter().any(|dir| path.starts_with(dir))
            }
        }
    }

    /// Those that have been looked at.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        lock(&self.notes).seen.clone()
    }

    /// helmfile may render what it has had decrypted.
    pub fn add_plaintext(&self, file: &str, plaintext: &[u8]) {
        lock(&self.notes).add(file, plaintext, true);
    }

    /// Tells a chart's templates from helmfile's. If helmfile has `copied` the chart for patching,
    /// that is why it opened them.
    pub fn add_chart(&self, files: &ChartFiles, copied: bool) {
        let mut notes = lock(&self.notes);
        if notes.places.is_empty() {
            return;
        }
        let is_template = |path: &Path| path.iter().any(|name| name == "templates");
        for (_, bytes) in files.0.iter().filter(|(path, _)| is_template(path)) {
            let hash = notes.hash(bytes);
            *notes.templates.entry(hash).or_default() |= copied;
        }
    }

    /// Where helmfile may have read the namespace, the likeliest first.
    pub fn places(&self) -> Vec<Place> {
        let notes = lock(&self.notes);
        let placed = |(place, hash): (&Place, &u64)| {
            let copied = notes.templates.get(hash);
            (copied != Some(&true)).then(|| Place {
                is_in_chart: copied.is_some(),
                ..place.clone()
            })
        };
        let mut places: Vec<_> = notes.places.iter().filter_map(placed).collect();
        places.sort();
        places
    }

    /// A file that asks for another helm than the one on `PATH`.
    pub fn names_helm_binary(&self) -> Option<String> {
        let path = lock(&self.notes).helm_binary.clone()?;
        Some(self.target.tree().display(&path))
    }

    /// The file that one of helmfile's temporary copies was made from.
    pub fn original(&self, copy: &[u8]) -> Option<String> {
        let notes = lock(&self.notes);
        let path = notes.originals.get(&notes.hash(copy))?;
        Some(self.target.tree().display(path))
    }
}
