//! The one loader of value files, for the plugin and the wrapper: it reads, fetches and decrypts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use secrecy::ExposeSecret;

use super::allowance::{Allowance, Rendering};
use super::{Error, Target, globs};
use crate::config::Scope;
use crate::release::Input;
use crate::secrets::{self, Form, Plaintext, Reference};
use crate::telemetry::metrics;
use crate::workspace::PathError;
use crate::{net, repositories};

/// Where a value file's bytes are.
pub enum Whence {
    /// In memory.
    Read(Bytes),
    /// Behind a URL.
    Url {
        /// It may hold credentials.
        url: String,
        /// Whether a missing file is empty.
        optional: bool,
    },
}

/// One request's value files.
#[derive(Clone)]
pub struct Loader {
    /// What decrypts them.
    pub secrets: secrets::Session,
    /// What fetches them, and charts.
    pub repositories: repositories::Session,
    scope: Scope,
    allow_ciphertext: bool,
    port_rules: bool,
    allowance: Arc<Allowance>,
}

impl Loader {
    /// One that refuses ciphertext without metadata, and fetches from any port.
    pub fn new(
        scope: &Scope,
        secrets: secrets::Session,
        repositories: repositories::Session,
    ) -> Self {
        Self {
            secrets,
            repositories,
            scope: scope.clone(),
            allow_ciphertext: false,
            port_rules: false,
            allowance: Arc::default(),
        }
    }

    /// Passes on files that hold ciphertext without metadata.
    pub fn allowing_ciphertext(mut self, allowed: bool) -> Self {
        self.allow_ciphertext = allowed;
        self
    }

    /// The body of a value file reaches the author, so the sidecar fetches one only where helmfile could.
    pub fn with_port_rules(mut self, apply: bool) -> Self {
        self.port_rules = apply;
        self
    }

    /// The files of the `value-files` and `set-file` parameters, decrypted. The latter have their
    /// keys as the app wrote them, for [`Overrides::apply`](super::Overrides::apply).
    pub async fn of_app(&self, target: &Target) -> Result<Vec<Input>, Error> {
        let mut inputs = self.listed(target, &globs::value_files(target)?).await?;
        let mut set = Vec::new();
        for (key, file) in target.parameters.set_file.iter() {
            let input = self
                .read(target, file.trim(), |path| target.confine(path))
                .await?;
            let key = Some(key.clone());
            set.push(Input { key, ..input });
        }
        inputs.extend(self.decrypt(set).await?);
        Ok(inputs)
    }

    /// Reads and decrypts the value files that a parameter lists.
    pub async fn listed(&self, target: &Target, files: &[String]) -> Result<Vec<Input>, Error> {
        let locate = |path: &Path| target.confine(path);
        let inputs = join_all(files.iter().map(|file| self.read(target, file, locate))).await;
        self.decrypt(inputs.into_iter().collect::<Result<_, _>>()?)
            .await
    }

    /// Reads a value file as a user spells it. `locate` turns a path into one in the tree. The
    /// result is still encrypted.
    pub async fn read(
        &self,
        target: &Target,
        spelled: &str,
        locate: impl FnOnce(&Path) -> Result<PathBuf, Error>,
    ) -> Result<Input, Error> {
        let (name, whence) = match Reference::parse(spelled)? {
            Reference::Literal(text) => (
                "a secrets+literal:// value".into(),
                Whence::Read(text.into()),
            ),
            Reference::File { location, .. } if location.starts_with('$') => {
                return Err(Error::Input(format!(
                    "value file {location}: Argo CD sends plugins no other source, so $values cannot work. Make the \
                     directory with the value files the app's only source, and name the chart with the chart, chart-repo \
                     and chart-version parameters"
                )));
            }
            Reference::File {
                location: url,
                optional,
                ..
            } if url.contains("://") => {
                let name = url.split('?').next().unwrap_or_default().to_owned();
                (name, Whence::Url { url, optional })
            }
            Reference::File {
                location, optional, ..
            } => {
                let path = locate(Path::new(&location))?;
                let bytes = match target.read(&path) {
                    Err(Error::Path(PathError::Missing(_))) if optional => Vec::new(),
                    bytes => bytes?,
                };
                (target.tree().display(&path), Whence::Read(bytes.into()))
            }
        };
        let bytes = self.fetch(&name, &whence).await?;
        Ok(Input {
            name,
            key: None,
            bytes,
        })
    }

    /// A file's bytes, still encrypted. `name` is for errors.
    pub async fn fetch(&self, name: &str, whence: &Whence) -> Result<Bytes, Error> {
        let (url, optional) = match whence {
            Whence::Read(bytes) => return self.hold(bytes.clone()).await,
            Whence::Url { url, optional } => (url, *optional),
        };
        self.check_port(url, name)?;
        match self.repositories.download(url, self.port_rules).await? {
            None if !optional => Err(Error::Input(format!(
                "value file {name} was not found (404); check its URL"
            ))),
            bytes => self.hold(bytes.unwrap_or_default()).await,
        }
    }

    fn check_port(&self, location: &str, name: &str) -> Result<(), Error> {
        let url = url::Url::parse(location.trim())
            .ok()
            .filter(|_| self.port_rules);
        let Some(port) = url.and_then(|url| net::unlisted_port(&self.scope, &url)) else {
            return Ok(());
        };
        metrics::refusal("address");
        Err(Error::Input(format!(
            "value file {name} is on port {port}; add that to `ports` in the configuration file"
        )))
    }

    /// Counts a file against what one request may keep in memory, for as long as it is kept. If it
    /// does not fit, it waits for the releases that are [`Loader::rendering`].
    pub async fn hold(&self, bytes: Bytes) -> Result<Bytes, Error> {
        let limit = self.scope.config.limits.chart_size.saturating_mul(2);
        self.allowance.hold(bytes, limit).await.ok_or_else(|| {
            metrics::refusal("limit");
            Error::Input(format!(
                "the value files together are larger than {limit} bytes, twice limits.chartSize; raise that in the configuration file"
            ))
        })
    }

    /// Says that a release has all its files, and will free them without needing more.
    pub fn rendering(&self) -> Rendering {
        self.allowance.rendering()
    }

    /// Decrypts side by side. Of several faults the first in order is reported, so that it is always the same.
    pub async fn decrypt(&self, inputs: Vec<Input>) -> Result<Vec<Input>, Error> {
        let one = |input: Input| async move {
            let form = input.key.as_ref().map_or(Form::Values, |_| Form::Native);
            let plaintext = self.open(&input.name, &input.bytes, form).await?;
            Ok(Input {
                bytes: plaintext.unwrap_or(input.bytes),
                ..input
            })
        };
        let opened = join_all(inputs.into_iter().map(one)).await;
        opened.into_iter().collect()
    }

    /// The plaintext, or `None` for a file that is to go to helm as it is.
    pub async fn open(&self, name: &str, bytes: &[u8], form: Form) -> Result<Option<Bytes>, Error> {
        match self.secrets.open(name, bytes, form).await {
            Err(error) if error.is_lost_metadata() && self.allow_ciphertext => Ok(None),
            opened => Ok(opened?.map(shared)),
        }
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
