//! `ref+sops://`, which helmfile decrypts itself.
//!
//! In the work copy each file that a reference may mean gets its data key wrapped for a throwaway age
//! identity. helmfile receives only that identity, which opens nothing else and dies with the request.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use futures::StreamExt;
use regex::{Captures, Regex};
use secrecy::ExposeSecret;

use super::default_file;
use super::environment::Environment;
use super::survey::Survey;
use crate::config::glob_matches;
use crate::request::{Error, Target};
use crate::secrets;
use crate::text::pattern;

/// Files that would not open, by file name. That is a fault only if helmfile then wants one.
pub type Unopened = Vec<(String, Error)>;

pub async fn prepare(
    target: &Target,
    secrets: &secrets::Session,
    survey: &Survey,
    name: Option<&str>,
    environment: &mut Environment,
) -> Result<Unopened, Error> {
    let reachable = survey
        .sops_refs
        .iter()
        .filter(|(_, file)| is_reachable(target, survey, file));
    let files: BTreeSet<PathBuf> = reachable
        .flat_map(|(spelled, file)| {
            meant(
                target,
                survey,
                &glob(spelled, name.unwrap_or("default")),
                file,
            )
        })
        .collect();
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let identity = secrets.throwaway_identity();
    secrets.redactor().add(identity.expose_secret());
    let users = environment.get("SOPS_AGE_KEY").unwrap_or_default();
    environment.set(
        "SOPS_AGE_KEY",
        format!("{}\n{users}", identity.expose_secret()).trim_end(),
    );

    let rewrap = |path: PathBuf| async move {
        let result = async {
            let rewrapped = secrets
                .rewrap(&target.tree().display(&path), &target.read(&path)?)
                .await?;
            Ok(target.tree().write(&path, &rewrapped)?)
        };
        let error: Error = result.await.err()?;
        Some((
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            error,
        ))
    };
    let results: Vec<_> = futures::stream::iter(files)
        .map(rewrap)
        .buffered(16)
        .collect()
        .await;
    Ok(results.into_iter().flatten().collect())
}

/// Whether this app's helmfile may read `file`, so that other apps' references cost no KMS call.
fn is_reachable(target: &Target, survey: &Survey, file: &Path) -> bool {
    if file.starts_with(&target.dir)
        || target
            .parameters
            .file
            .as_deref()
            .is_some_and(|file| file.starts_with(['/']) || file.contains("../"))
    {
        return true;
    }
    let mut apart = file
        .ancestors()
        .skip(1)
        .take_while(|dir| !target.dir.starts_with(dir));
    let other_app = apart.find(|dir| default_file(target.tree(), dir).is_some());
    let other_name = other_app
        .and_then(Path::file_name)
        .unwrap_or_default()
        .to_string_lossy();
    survey
        .outward
        .iter()
        .any(|path| path.contains(&*other_name) || path.contains(['*', '{']))
}

/// The reference as a glob: what a template computes could be anything.
fn glob(spelled: &str, environment: &str) -> String {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{-? *(.*?) *-?\}\}|%[sv]|^$"));
    let known = |action: &Captures| match action
        .get(1)
        .map(|inner| inner.as_str().trim_start_matches('$'))
    {
        Some(".Environment.Name") => environment.to_owned(),
        _ => "*".to_owned(),
    };
    ACTION.replace_all(spelled, known).replace("**", "*")
}

/// helmfile resolves a reference against the directory of the helmfile that it is working on.
fn meant(target: &Target, survey: &Survey, glob: &str, file: &Path) -> Vec<PathBuf> {
    let bases = [target.dir.as_path(), file.parent().unwrap_or(file)];
    let exact = bases
        .iter()
        .filter_map(|base| target.tree().resolve(&base.join(glob)).ok());
    let exact: Vec<_> = exact
        .filter(|path| {
            target
                .tree()
                .kind(path)
                .is_ok_and(|kind| kind == crate::workspace::Kind::File)
        })
        .collect();
    if !exact.is_empty() {
        return exact;
    }
    let ending = format!("*/{}", glob.trim_start_matches(['.', '/']));
    let near = |path: &&PathBuf| {
        glob.starts_with("..") || !file.starts_with(&target.dir) || path.starts_with(&target.dir)
    };
    survey
        .encrypted
        .iter()
        .filter(near)
        .filter(|path| glob_matches(&ending, &path.to_string_lossy()))
        .cloned()
        .collect()
}
