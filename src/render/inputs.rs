//! Reads what is given to helm, and decrypts whatever of it is encrypted.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::future::join_all;
use secrecy::ExposeSecret;
use serde_json::Value;

use super::Error;
use super::context::Context;
use super::namespace;
use crate::chart::ChartFiles;
use crate::helm;
use crate::release::{Chart, Contents, Embedded, Input, Release};
use crate::repositories::Wanted;
use crate::secrets::{Form, Plaintext, Redactor, Reference};
use crate::task::blocking;
use crate::telemetry::metrics;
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
    let input = |name: String, bytes| {
        Ok(Input {
            name,
            key: None,
            bytes: hold(context, bytes)?,
        })
    };
    let (location, optional) = match Reference::parse(spelled)? {
        Reference::Literal(text) => {
            return input("a secrets+literal:// value".into(), text.into());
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
        check_port(context, &location, &name)?;
        return match context.charts.download(&location).await? {
            None if !optional => Err(Error::Input(format!(
                "value file {name} was not found (404); check its URL"
            ))),
            bytes => input(name, bytes.unwrap_or_default()),
        };
    }
    let path = locate(Path::new(&location))?;
    let bytes = match context.read(&path) {
        Err(Error::Path(PathError::Missing(_))) if optional => Vec::new(),
        bytes => bytes?,
    };
    input(context.tree().display(&path), bytes.into())
}

/// The body of a value file reaches the author, so the sidecar fetches one only where helmfile could.
fn check_port(context: &Context, location: &str, name: &str) -> Result<(), Error> {
    let place = |url: &str| {
        url::Url::parse(url.trim())
            .ok()
            .and_then(|url| Some((url.host()?.to_owned(), url.port_or_known_default()?)))
    };
    let Some((host, port)) = place(location).filter(|_| context.base_access.is_some()) else {
        return Ok(());
    };
    let wanted = Some((host, port));
    if context.scope.policy.ports.contains(&port)
        || context
            .scope
            .config
            .repositories
            .iter()
            .any(|entry| place(&entry.url) == wanted)
    {
        return Ok(());
    }
    metrics::refusal("address");
    Err(Error::Input(format!(
        "value file {name} is on port {port}; add that to `ports` in the configuration file"
    )))
}

/// Counts a file against what one request may keep in memory, for as long as it is kept.
pub fn hold(context: &Context, bytes: Bytes) -> Result<Bytes, Error> {
    struct Held(Bytes, Arc<AtomicU64>);
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    impl Drop for Held {
        fn drop(&mut self) {
            self.1.fetch_sub(self.0.len() as u64, Ordering::Relaxed);
        }
    }
    let held = Held(namespace::disarm(bytes), context.held.clone());
    let (size, limit) = (
        held.0.len() as u64,
        context.scope.config.limits.chart_size.saturating_mul(2),
    );
    if held.1.fetch_add(size, Ordering::Relaxed) + size > limit {
        metrics::refusal("limit");
        return Err(Error::Input(format!(
            "the value files together are larger than {limit} bytes, twice limits.chartSize; raise that in the configuration file"
        )));
    }
    Ok(Bytes::from_owner(held))
}

/// Has the error of a failed release hide all its values, when any of them could be a secret.
pub fn mask_all(context: &Context, release: &Release) {
    fn add(value: &Value, redactor: &Redactor) {
        match value {
            Value::String(text) => redactor.add(text),
            Value::Array(items) => items.iter().for_each(|item| add(item, redactor)),
            Value::Object(fields) => fields.values().for_each(|field| add(field, redactor)),
            _ => {}
        }
    }
    let redactor = context.secrets.redactor();
    for input in &release.inputs {
        let text = String::from_utf8_lossy(&input.bytes);
        match serde_saphyr::from_str(&text) {
            Ok(values) if input.key.is_none() => add(&values, &redactor),
            _ => redactor.add(&text),
        }
    }
    let call = helm::Invocation::parse(release.flags.iter().cloned());
    let settings = call
        .flags()
        .filter(|(name, _)| name.starts_with("set"))
        .filter_map(|(_, value)| helm::split_settings(value?));
    settings
        .flatten()
        .for_each(|(_, value)| redactor.add(&value));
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

/// A chart from a repository or registry.
pub async fn remote_chart(context: &Context, wanted: &Wanted) -> Result<Arc<Chart>, Error> {
    let archive = context.charts.fetch(wanted).await?;
    Ok(context
        .releases
        .chart(Contents::Archive(archive.bytes))
        .await?)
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
