//! A directory of manifests, read as Argo CD's native Directory reads it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use globset::{GlobBuilder, GlobMatcher};
use serde_json::Value;
use zeroize::Zeroizing;

use super::encrypted::{Encrypted, is_only_metadata};
use super::generator::warn_if_generator;
use super::{Context, Outputs};
use crate::manifest::{self, Origin};
use crate::request::{Error, Parameters, Target};
use crate::task::blocking;
use crate::workspace::{Kind, Tree};
use crate::{secrets, sops, text};

const ENDINGS: [&str; 4] = [".yaml", ".yml", ".json", ".jsonnet"];
const SKIP_MARKER: &str = "+argocd:skip-file-rendering";

/// Detection looks at no larger file.
const MAX_DETECTED: u64 = 64 << 20;

/// A parsed value takes up to 300 bytes, for a few of text. Each follows a comma or a bracket.
const MAX_JSON_VALUES: usize = 1_000_000;

/// Whether a file that the parameters select is an encrypted Kubernetes manifest.
pub fn holds_encrypted(tree: &Tree, dir: &Path, parameters: &Parameters) -> Result<bool, Error> {
    let is_encrypted = |path: &PathBuf| {
        tree.read(path, MAX_DETECTED, "").is_ok_and(|bytes| {
            // A damaged manifest counts, so that the error is about the damage.
            secrets::is_encrypted(&bytes) && !matches!(has_objects(path, &bytes), Ok(false))
        })
    };
    Ok(files(tree, dir, parameters)?.iter().any(is_encrypted))
}

pub(super) async fn render(context: &Context<'_>) -> Result<Outputs, Error> {
    let Context { target, loader, .. } = context;
    let read = target.clone();
    let files = blocking(move || read_all(&read)).await?;
    let opened = join_all(files.into_iter().map(|file| async move {
        let mut plaintext = None;
        if let Some(encrypted) = &file.encrypted {
            plaintext = encrypted.open(loader, &target.scope).await?;
        }
        Ok::<_, Error>((file.name, plaintext.unwrap_or(file.bytes)))
    }));
    let opened: Vec<_> = opened.await.into_iter().collect::<Result<_, _>>()?;
    let output = |(name, bytes): &(String, Bytes)| {
        let mut text = text::decode(bytes);
        if name.ends_with(".json") {
            // Not every JSON escape is one of YAML's.
            text = format!("{:#}", json(&text).map_err(unreadable(name))?).into();
        }
        let labelled = Zeroizing::new(manifest::from_source(name, &text));
        Ok((Origin::default(), Arc::new(labelled)))
    };
    // sops encrypts comments, and with them the marker.
    let is_wanted = |(_, bytes): &&(String, Bytes)| !text::decode(bytes).contains(SKIP_MARKER);
    opened.iter().filter(is_wanted).map(output).collect()
}

struct File {
    name: String,
    bytes: Bytes,
    encrypted: Option<Encrypted>,
}

fn read_all(target: &Target) -> Result<Vec<File>, Error> {
    let (mut read, mut size) = (Vec::new(), 0);
    for path in files(target.tree(), &target.dir, &target.parameters)? {
        let name = target.tree().display(&path);
        let bytes = Bytes::from(target.read(&path)?);
        let has_objects = has_objects(&path, &bytes).map_err(unreadable(&name));
        // Of a damaged SOPS file, the decryption names the damage and its cure.
        let is_damaged = has_objects.is_err() && secrets::is_damaged(&bytes);
        if is_damaged || has_objects? {
            size += bytes.len();
            target.check_output_size(size)?;
            warn_if_generator(&name, &bytes, &target.scope);
            let encrypted = sops::may_be_encrypted(&bytes)
                .then(|| Encrypted::manifests(name.clone(), bytes.clone(), |_| true));
            read.push(File {
                name,
                bytes,
                encrypted,
            });
        } else if bytes.trim_ascii().is_empty() {
            let message = format!("{name} is empty; restore it, or remove it");
            target.scope.warnings.add("empty-file", message);
        } else if secrets::is_encrypted(&bytes) && !text::decode(&bytes).contains(SKIP_MARKER) {
            target.scope.warnings.add(
                "unused-secrets",
                format!("{name} is encrypted, but is no manifest and is not deployed; leave it out with the exclude parameter"),
            );
        }
    }
    Ok(read)
}

fn unreadable(name: &str) -> impl Fn(String) -> Error {
    move |cause| {
        Error::Input(format!(
            "{name}: {cause}; correct the file, or leave it out with the exclude parameter"
        ))
    }
}

/// Files that are plainly no manifests, such as `.sops.yaml` or values, are passed over. One that
/// may be a broken manifest is an error: without its objects Argo CD would prune them.
fn has_objects(path: &Path, bytes: &[u8]) -> Result<bool, String> {
    let text = text::decode(bytes);
    if text.contains(SKIP_MARKER) {
        return Ok(false);
    }
    let name = path.to_string_lossy();
    if name.ends_with(".jsonnet") {
        return Err("Tiphys does not evaluate Jsonnet".into());
    }
    if name.ends_with(".json") {
        let value = json(&text)?;
        let has = |key| value.get(key).is_some();
        return match has("kind") {
            false if has("apiVersion") || !value.is_object() => Err("it has no kind".into()),
            has_kind => Ok(has_kind),
        };
    }
    let mut objects = 0;
    for (_, root) in manifest::documents(&text) {
        let fault = match root {
            Ok(root) if root.text_at(&["kind"]).is_some() => {
                objects += 1;
                continue;
            }
            Ok(root) if is_only_metadata(&root) => continue,
            Ok(_) => format!("document {} has no kind", objects + 1),
            Err(cause) => cause,
        };
        let words = ["apiVersion:", "kind:", "metadata:"];
        let is_meant = objects > 0 || words.iter().all(|word| text.contains(word));
        return if is_meant { Err(fault) } else { Ok(false) };
    }
    Ok(objects > 0)
}

fn json(text: &str) -> Result<Value, String> {
    if memchr::memchr3_iter(b',', b'[', b'{', text.as_bytes()).count() > MAX_JSON_VALUES {
        return Err("it has too many values for one file".into());
    }
    serde_json::from_str(text).map_err(|error| format!("it is not one JSON object: {error}"))
}

/// The selected files, in the order of a walk. Links to directories are not followed.
fn files(tree: &Tree, dir: &Path, parameters: &Parameters) -> Result<Vec<PathBuf>, Error> {
    let include = glob("include", parameters.include.as_deref())?;
    let exclude = glob("exclude", parameters.exclude.as_deref())?;
    let dir = tree.resolve(dir)?;
    let is_selected = |path: &Path| {
        let below = path.strip_prefix(&dir).unwrap_or(path);
        let name = below.to_string_lossy();
        ENDINGS.iter().any(|ending| name.ends_with(ending))
            && include.as_ref().is_none_or(|glob| glob.is_match(below))
            && exclude.as_ref().is_none_or(|glob| !glob.is_match(below))
    };
    let (mut files, mut pending) = (Vec::new(), vec![dir.clone()]);
    while let Some(above) = pending.pop() {
        for path in tree.list(&above)?.into_iter().map(|name| above.join(name)) {
            if is_selected(&path) && tree.kind(&path)? == Kind::File {
                files.push(path);
            } else if *parameters.recurse
                && tree.has(&path, Kind::Directory)
                && tree.resolve(&path)? == path
            {
                pending.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

/// In Argo CD's globs `*` crosses directories, and so `**` means no more than it.
fn glob(parameter: &str, pattern: Option<&str>) -> Result<Option<GlobMatcher>, Error> {
    let Some(pattern) = pattern else {
        return Ok(None);
    };
    let mut single = pattern.to_owned();
    while single.contains("**") {
        single = single.replace("**", "*");
    }
    match GlobBuilder::new(&single).empty_alternates(true).build() {
        Ok(glob) => Ok(Some(glob.compile_matcher())),
        Err(error) => Err(Error::Input(format!(
            "parameter {parameter} is {pattern:?}, which is no glob: {}",
            error.kind()
        ))),
    }
}
