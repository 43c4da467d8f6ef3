//! `helm secrets decrypt`, and unwrapping the next files' keys while helmfile waits for this one.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use tokio::task::JoinSet;

use super::{Answer, Broker, Caller, Error, lock};
use crate::digest::Digest;
use crate::helm::Invocation;
use crate::request::{Target, values};
use crate::secrets::{self, Form};
use crate::task::blocking;

/// Keys that are asked for ahead on one call, and how many at once.
const AHEAD: usize = 32;
const AT_ONCE: usize = 16;
/// Directory entries that are looked at for one pattern.
const MAX_ENTRIES: usize = 100_000;

/// helmfile asks for one file after another, so each KMS round trip would wait for the last.
///
/// Two files in a row show a pattern, such as `secrets/production/*.yaml`. Only files that fit it
/// and name the same keys are unwrapped ahead, so an app never touches another environment's key.
#[derive(Default)]
pub struct Prefetch {
    previous: Mutex<Option<PathBuf>>,
    candidates: Arc<Mutex<Candidates>>,
    tasks: Mutex<JoinSet<()>>,
}

#[derive(Default)]
struct Candidates {
    /// By the start and end of a pattern, the files that fit it, in path order.
    fitting: HashMap<(String, String), Vec<PathBuf>>,
    /// The KMS keys of each file that was looked at.
    keys: HashMap<PathBuf, Option<Digest>>,
    /// Those that were asked for or unwrapped ahead.
    done: BTreeSet<PathBuf>,
}

impl Candidates {
    /// The next files that are like these two, and have these keys. Blocks.
    fn next(&mut self, target: &Target, last: [PathBuf; 2], keys: Digest) -> Vec<Vec<u8>> {
        let (previous, asked) = (last[0].to_string_lossy(), last[1].to_string_lossy());
        let (start, end) = pattern(&previous, &asked);
        let pattern = (start.to_owned(), end.to_owned());
        let list = || fitting(start, end);
        let fitting = self.fitting.entry(pattern).or_insert_with(list);
        self.done.extend(last.iter().cloned());
        let limit = target.scope.config.limits.sops_file_size;
        // A guess is nothing that the app read.
        let tree = target.tree().watched_by(None);
        let mut next = Vec::new();
        for path in fitting.iter() {
            if next.len() == AHEAD {
                break;
            }
            let differs = self.keys.get(path).is_some_and(|own| *own != Some(keys));
            if differs || self.done.contains(path) {
                continue;
            }
            let bytes = tree.read(path, limit, "").unwrap_or_default();
            let own = secrets::remote_keys(&bytes);
            self.keys.insert(path.clone(), own);
            if own == Some(keys) {
                self.done.insert(path.clone());
                next.push(bytes);
            }
        }
        next
    }
}

/// Lists only below the directory that the pattern starts with.
fn fitting(start: &str, end: &str) -> Vec<PathBuf> {
    let (dir, _) = start.rsplit_once('/').unwrap_or_default();
    let has = |entry: &walkdir::DirEntry, fits: &dyn Fn(&str) -> bool| {
        entry.path().to_str().is_some_and(fits)
    };
    walkdir::WalkDir::new(dir)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| has(entry, &|path| path.starts_with(start)))
        .take(MAX_ENTRIES)
        .flatten()
        .filter(|entry| entry.file_type().is_file() && has(entry, &|path| path.ends_with(end)))
        .map(walkdir::DirEntry::into_path)
        .collect()
}

/// The whole words that two paths share at their start and at their end.
fn pattern<'a>(one: &'a str, other: &str) -> (&'a str, &'a str) {
    let borders = || one.match_indices(['/', '.', '-', '_']).map(|(at, _)| at);
    let start = borders()
        .map(|at| &one[..=at])
        .take_while(|start| other.starts_with(start))
        .last();
    let end = borders()
        .map(|at| &one[at..])
        .find(|end| other.ends_with(end));
    (start.unwrap_or_default(), end.unwrap_or_default())
}

impl Broker {
    pub(super) async fn decrypt(
        &self,
        caller: &Caller,
        call: &Invocation,
        file: &str,
    ) -> Result<Answer, Error> {
        let target = &self.target;
        let path = self.resolve(caller, file)?;
        let bytes = target.tree().read(
            &path,
            target.scope.config.limits.sops_file_size,
            "limits.sopsFileSize",
        )?;
        self.unwrap_ahead(&path, &bytes);

        // helmfile gives absolute paths and parses what it gets. A template or a hook reads the text.
        let parsed = file.starts_with('/') && (file.ends_with(".yaml") || file.ends_with(".yml"));
        let form = if parsed { Form::Values } else { Form::Native };
        let plaintext = values::shared(
            self.loader
                .secrets
                .decrypt(&target.tree().display(&path), &bytes, form)
                .await?,
        );
        if call
            .flags()
            .any(|(name, _)| name == "-i" || name == "inline")
        {
            target.tree().write(&path, &plaintext)?;
            return Ok(Answer::DONE);
        }
        let name = target.tree().display(&path);
        self.reading.add_plaintext(&name, &plaintext);
        Ok(Answer::Print(plaintext))
    }

    fn unwrap_ahead(&self, path: &Path, bytes: &[u8]) {
        let previous = lock(&self.prefetch.previous).replace(path.into());
        let Some(previous) = previous.filter(|previous| previous != path) else {
            return;
        };
        let Some(keys) = secrets::remote_keys(bytes) else {
            return;
        };
        let (target, session) = (self.target.clone(), self.loader.secrets.clone());
        let (candidates, last) = (self.prefetch.candidates.clone(), [previous, path.into()]);
        lock(&self.prefetch.tasks).spawn(async move {
            let files = blocking(move || lock(&candidates).next(&target, last, keys)).await;
            let unwrap = |bytes: Vec<u8>| {
                let session = session.clone();
                async move { session.prefetch(&bytes).await }
            };
            futures::stream::iter(files)
                .for_each_concurrent(AT_ONCE, unwrap)
                .await;
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_that_fit_the_last_two_are_fetched_ahead() {
        let dir = tempfile::tempdir().unwrap();
        let files = [
            "a/s.prod.yaml",
            "b/s.prod.yaml",
            "c/s.prod.yaml",
            "c/s.dev.yaml",
        ];
        let files = files.map(|file| dir.path().join(file));
        for file in &files {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let (start, end) = pattern(files[0].to_str().unwrap(), files[1].to_str().unwrap());
        assert_eq!(fitting(start, end), files[..3]);
        assert_eq!(
            pattern("/s/prod/app-1.yaml", "/s/prod/app-12.yaml"),
            ("/s/prod/app-", ".yaml")
        );
    }
}
