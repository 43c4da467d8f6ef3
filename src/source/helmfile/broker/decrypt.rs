//! `helm secrets decrypt`, and unwrapping the next files' keys while helmfile waits for this one.

use std::path::{Path, PathBuf};

use futures::StreamExt;
use tokio::task::JoinSet;

use super::{Answer, Broker, Caller, Error, lock};
use crate::helm::Invocation;
use crate::request::values;
use crate::secrets::{self, Form};

/// Keys that are asked for ahead on one call, and how many at once.
const AHEAD: usize = 32;
const AT_ONCE: usize = 16;

/// helmfile asks for one file after another, so each KMS round trip would wait for the last.
///
/// Two files in a row show a pattern, such as `secrets/production/*.yaml`. Only files that fit it
/// and name the same keys are unwrapped ahead, so an app never touches another environment's key.
#[derive(Default)]
pub struct Prefetch {
    pub candidates: Vec<PathBuf>,
    previous: Option<PathBuf>,
    tasks: JoinSet<()>,
}

impl Prefetch {
    fn next(&mut self, asked: &Path) -> Vec<PathBuf> {
        self.candidates.retain(|path| path != asked);
        let Some(previous) = self
            .previous
            .replace(asked.into())
            .filter(|previous| previous != asked)
        else {
            return Vec::new();
        };
        let (previous, asked) = (previous.to_string_lossy(), asked.to_string_lossy());
        let (start, end) = pattern(&previous, &asked);
        let fits = |path: &mut PathBuf| {
            path.to_str()
                .is_some_and(|path| path.starts_with(start) && path.ends_with(end))
        };
        self.candidates.extract_if(.., fits).take(AHEAD).collect()
    }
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
        let watched = file.starts_with('/')
            && file.ends_with(".gotmpl")
            && self.plan.get().is_some_and(|plan| plan.namespace_is_open);
        Ok(Answer::Print(match std::str::from_utf8(&plaintext) {
            Ok(text) if watched => self
                .namespace_reads
                .arm(text, &target.tree().display(&path))
                .into_owned()
                .into(),
            _ => plaintext,
        }))
    }

    fn unwrap_ahead(&self, path: &Path, bytes: &[u8]) {
        let mut prefetch = lock(&self.prefetch);
        let files = prefetch.next(path);
        if files.is_empty() {
            return;
        }
        let Some(keys) = secrets::remote_keys(bytes) else {
            return;
        };
        let (target, session) = (self.target.clone(), self.loader.secrets.clone());
        prefetch.tasks.spawn(async move {
            let unwrap = async |path: PathBuf| {
                let bytes =
                    target
                        .tree()
                        .read(&path, target.scope.config.limits.sops_file_size, "");
                if let Some(bytes) = bytes
                    .ok()
                    .filter(|bytes| secrets::remote_keys(bytes).as_ref() == Some(&keys))
                {
                    session.prefetch(&bytes).await;
                }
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
        let files = [
            "a/s.prod.yaml",
            "b/s.prod.yaml",
            "c/s.dev.yaml",
            "c/s.prod.yaml",
        ]
        .map(|file| Path::new("/r").join(file));
        let mut prefetch = Prefetch {
            candidates: files.to_vec(),
            ..Prefetch::default()
        };
        assert!(prefetch.next(&files[0]).is_empty());
        assert_eq!(prefetch.next(&files[1]), [files[3].clone()]);
        assert_eq!(
            pattern("/s/prod/app-1.yaml", "/s/prod/app-12.yaml"),
            ("/s/prod/app-", ".yaml")
        );
    }
}
