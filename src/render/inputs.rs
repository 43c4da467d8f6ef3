//! Reads what is given to helm, and decrypts whatever of it is encrypted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use secrecy::ExposeSecret;

use super::Error;
use super::context::Context;
use super::helmfile::namespace;
use crate::charts::ChartFiles;
use crate::release::{Chart, Contents, Embedded, Input, blocking};
use crate::secrets::{Form, Plaintext, Reference};
use crate::workspace::{PathError, Workspace};

/// A path from the Application, which must stay in the repository. As in native Helm, a leading `/`
/// means the repository's root.
pub fn confine(workspace: &Workspace, dir: &Path, path: &Path) -> Result<PathBuf, Error> {
    let repo = workspace.repo();
    let joined = path
        .strip_prefix("/")
        .map_or_else(|_| dir.join(path), |below| repo.join(below));
    match workspace.tree().resolve(&joined) {
        Ok(resolved) if resolved.starts_with(&repo) => Ok(resolved),
        Ok(_) | Err(PathError::Outside(_)) => {
            Err(PathError::Outside(path.display().to_string()).into())
        }
        Err(error) => Err(error.into()),
    }
}

/// Reads a value file as a user spells it. `locate` turns a path into one in the tree. The result
/// is still encrypted.
pub async fn read(
    context: &Context,
    spelled: &str,
    locate: impl FnOnce(&Path) -> Result<PathBuf, Error>,
) -> Result<Input, Error> {
    let input = |name: String, bytes| Input {
        name,
        key: None,
        bytes: namespace::disarm(bytes),
    };
    let (location, optional) = match Reference::parse(spelled)? {
        Reference::Literal(text) => {
            return Ok(input("a secrets+literal:// value".into(), text.into()));
        }
        Reference::File {
            location, optional, ..
        } => (location, optional),
    };
    if location.starts_with('$') {
        return Err(Error::Input(format!(
            "value file {location}: Argo CD sends plugins no other source, so $values cannot work. Make the \
             directory with the value files the app's only source, and name the chart with the chart, chart-repo \
             and chart-version parameters"
        )));
    }
    if location.contains("://") {
        let name = location.split('?').next().unwrap_or_default().to_owned();
        return match context.charts.download(&location).await? {
            None if !optional => Err(Error::Input(format!(
                "value file {name} was not found (404); check its URL"
            ))),
            bytes => Ok(input(name, bytes.unwrap_or_default())),
        };
    }
    let path = locate(Path::new(&location))?;
    let bytes = match context.read(&path) {
        Err(Error::Path(PathError::Missing(_))) if optional => Vec::new(),
        bytes => bytes?,
    };
    Ok(input(context.tree().display(&path), bytes.into()))
}

/// Reads and decrypts the value files that a parameter lists.
pub async fn listed(context: &Context, files: &[String]) -> Result<Vec<Input>, Error> {
    let locate = |path: &Path| confine(&context.workspace, &context.dir, path);
    let inputs = join_all(files.iter().map(|file| read(context, file, locate))).await;
    decrypt(context, inputs.into_iter().collect::<Result<_, _>>()?).await
}

/// Decrypts side by side. Of several faults the first in order is reported, so that it is always the same.
pub async fn decrypt(context: &Context, inputs: Vec<Input>) -> Result<Vec<Input>, Error> {
    let one = |input: Input| async move {
        let form = if input.key.is_some() {
            Form::Native
        } else {
            Form::Values
        };
        let plaintext = open(context, &input.name, &input.bytes, form).await?;
        Ok(Input {
            bytes: plaintext.map_or(input.bytes, shared),
            ..input
        })
    };
    join_all(inputs.into_iter().map(one))
        .await
        .into_iter()
        .collect()
}

/// The plaintext, or `None` for a file that is to go to helm as it is.
pub async fn open(
    context: &Context,
    name: &str,
    bytes: &[u8],
    form: Form,
) -> Result<Option<Plaintext>, Error> {
    match context.secrets.open(name, bytes, form).await {
        Err(error) if error.is_lost_metadata() && context.parameters.is_on("allow-ciphertext") => {
            Ok(None)
        }
        opened => Ok(opened?),
    }
}

/// Bytes that are wiped when their last copy is dropped.
pub fn shared(plaintext: Plaintext) -> Bytes {
    struct Owner(Plaintext);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            self.0.expose_secret()
        }
    }
    Bytes::from_owner(Owner(plaintext))
}

/// A snapshot of a chart's directory or archive in the tree.
pub async fn local_chart(context: &Context, path: &Path) -> Result<Arc<Chart>, Error> {
    let contents = if context.tree().kind(path)? == crate::workspace::Kind::Directory {
        let (tree, path, limits) = (
            context.tree().clone(),
            path.to_owned(),
            context.scope.config.limits,
        );
        let read = move || {
            let mut files = ChartFiles::read(&tree, &path, &limits)?;
            files
                .0
                .values_mut()
                .for_each(|bytes| *bytes = namespace::disarm(bytes.clone()));
            Ok::<_, Error>(files)
        };
        Contents::Files(blocking(read).await?)
    } else {
        Contents::Archive(context.read(path)?.into())
    };
    Ok(context.releases.chart(contents).await?)
}

/// The chart with its own `values.yaml` files decrypted. `name` is where errors say that it is.
pub async fn decrypt_chart(
    context: &Context,
    name: &str,
    chart: Arc<Chart>,
) -> Result<Arc<Chart>, Error> {
    let mut opened = Vec::new();
    for file in chart.embedded() {
        let shown = Path::new(name).join(&file.path);
        let shown = shown.strip_prefix(".").unwrap_or(&shown).to_string_lossy();
        if let Some(plaintext) = open(context, &shown, &file.bytes, Form::Values).await? {
            opened.push(Embedded {
                path: file.path.clone(),
                bytes: shared(plaintext),
            });
        }
    }
    if opened.is_empty() {
        Ok(chart)
    } else {
        Ok(context.releases.replace(chart, opened).await?)
    }
}
