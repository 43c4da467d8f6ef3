//! One request's decryptions.

mod gateway;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::FutureExt;
use secrecy::SecretSlice;

use super::error::Error;
use super::keys::{Keys, Locked, Unlocked};
use super::placeholders::Placeholders;
use super::redact::Redactor;
use super::sops_bounds;
use crate::config::Scope;
use crate::sops::{self, Decrypted, File, Metadata, WrappedKey};
use crate::task::{Flights, blocking, lock};
use crate::telemetry::{Phase, metrics};

/// Work on a larger file than this leaves the async threads.
const INLINE_SIZE: usize = 128 << 10;

/// Decrypted bytes.
pub type Plaintext = SecretSlice<u8>;

/// How plaintext is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// YAML that gives helm and helmfile the values that they would get from `sops decrypt`.
    Values,
    /// As `sops decrypt` prints it, in the file's format: for `--set-file`, `.gotmpl` secrets and people.
    Native,
}

/// One request's decryptions. A file is unwrapped at most once per session, whatever `Scope::cache` says.
#[derive(Clone)]
pub struct Session(Arc<Decryptions>);

struct Decryptions {
    keys: Arc<Keys>,
    scope: Scope,
    placeholders: Placeholders,
    redactor: Redactor,
    data_keys: Flights<KeyGroups, Option<Result<Arc<Unlocked>, Locked>>>,
    state: Mutex<Ledger>,
}

/// A threshold, and the groups that it counts.
type KeyGroups = (usize, Vec<Vec<WrappedKey>>);

#[derive(Default)]
struct Ledger {
    opened: BTreeSet<Opened>,
    lookalikes: BTreeSet<String>,
    /// Audit lines of refusals and reads, each of which is logged once.
    logged: BTreeSet<[String; 2]>,
}

/// A file that was decrypted, and the key that opened it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Opened {
    /// Its path in the repository.
    pub file: String,
    /// The key's kind and name; with key groups, each of them.
    pub key: String,
}

impl Session {
    pub(super) fn new(keys: Arc<Keys>, scope: &Scope) -> Self {
        Self(Arc::new(Decryptions {
            keys,
            scope: scope.clone(),
            placeholders: Placeholders::default(),
            redactor: Redactor::default(),
            data_keys: Flights::default(),
            state: Mutex::default(),
        }))
    }

    /// `None` for a plain file. Ciphertext without metadata is an error. `name` is the path in the repository.
    pub async fn open(
        &self,
        name: &str,
        bytes: &[u8],
        form: Form,
    ) -> Result<Option<Plaintext>, Error> {
        let Some(file) = self.parse(name, bytes).await.map_err(damaged(name))? else {
            return Ok(None);
        };
        if self.0.scope.no_decrypt {
            let text =
                self.0
                    .placeholders
                    .write(name, &file, form == Form::Values, &self.0.redactor);
            return Ok(Some(text.map_err(damaged(name))?.into()));
        }
        let write = move |decrypted: &Decrypted| match form {
            Form::Values => decrypted.values(),
            Form::Native => decrypted.native(),
        };
        let unlocked = self.unlock(name, &file).await?;
        let text = self
            .verify(name, file, bytes.len(), unlocked, write)
            .await?;
        Ok(Some(text.to_vec().into()))
    }

    /// As `open`, but a plain file is an error.
    pub async fn decrypt(&self, name: &str, bytes: &[u8], form: Form) -> Result<Plaintext, Error> {
        let plaintext = self.open(name, bytes, form).await?;
        plaintext.ok_or_else(|| Error::NotEncrypted(name.to_owned()))
    }

    /// Unwraps a KMS data key ahead of need, if policy allows. Silent: no audit line, no refusal, no error.
    pub async fn prefetch(&self, bytes: &[u8]) {
        let Ok(Some(file)) = self.parse("", bytes).await else {
            return;
        };
        let mut keys = file.metadata().groups.iter().flatten();
        if keys.any(|key| matches!(key, WrappedKey::Kms(_))) {
            let _ = self.data_key(file.metadata()).await;
        }
    }

    /// Knows every value decrypted so far, and later ones.
    pub fn redactor(&self) -> Redactor {
        self.0.redactor.clone()
    }

    /// What stands in for encrypted values, if the request is to use no key.
    pub fn placeholders(&self) -> &Placeholders {
        &self.0.placeholders
    }

    /// The files decrypted so far, by name.
    pub fn opened(&self) -> Vec<Opened> {
        self.state().opened.iter().cloned().collect()
    }

    /// Values that look like `ENC[…]` in files whose MAC held.
    pub fn lookalikes(&self) -> Vec<String> {
        self.state().lookalikes.iter().cloned().collect()
    }

    fn state(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.0.state)
    }

    async fn parse(&self, name: &str, bytes: &[u8]) -> Result<Option<File>, sops::Error> {
        if !sops::may_be_encrypted(bytes) {
            return Ok(None);
        }
        let limits = sops_bounds(&self.0.scope.config.limits);
        let (name, bytes) = (name.to_owned(), bytes.to_vec());
        compute(bytes.len() > INLINE_SIZE, move || {
            File::parse(&name, &bytes, limits)
        })
        .await
    }

    async fn data_key(&self, metadata: &Metadata) -> Result<Arc<Unlocked>, Locked> {
        if self.0.scope.no_decrypt {
            return Err(Locked::withheld());
        }
        let keys = (metadata.threshold, metadata.groups.clone());
        let unlock = async { self.0.keys.unlock(&self.0.scope, metadata).boxed().await };
        self.0.data_keys.once(keys, unlock).await
    }

    async fn unlock(&self, name: &str, file: &File) -> Result<Arc<Unlocked>, Error> {
        let scope = &self.0.scope;
        let _step = scope
            .progress
            .step(Phase::Decrypt, format!("unwrapping the data key of {name}"));
        self.data_key(file.metadata()).await.map_err(|cause| {
            if let Some(key) = &cause.refused_key
                && self.state().logged.insert([name.into(), key.clone()])
            {
                metrics::refusal("policy");
                self.audit(name, key, "decryption refused");
            }
            self.0.placeholders.fall_short();
            let file = name.to_owned();
            Error::Keys { file, cause }
        })
    }

    /// Decrypts `file`, and only if its MAC holds lets `write` see it.
    async fn verify<T: Send + 'static>(
        &self,
        name: &str,
        file: File,
        size: usize,
        unlocked: Arc<Unlocked>,
        write: impl FnOnce(&Decrypted) -> Result<T, sops::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let scope = &self.0.scope;
        let _step = scope
            .progress
            .step(Phase::Decrypt, format!("decrypting {name}"));
        let (session, key) = (self.clone(), unlocked.opened_by.clone());
        let long = size > INLINE_SIZE || file.metadata().has_regex_rule();
        let output = compute(long, move || {
            let decrypted = file.decrypt(&unlocked.data_key)?;
            session.0.redactor.add_decrypted(decrypted.secrets());
            session
                .state()
                .lookalikes
                .extend(decrypted.lookalikes().iter().cloned());
            write(&decrypted)
        });
        let output = output.await.map_err(damaged(name))?;
        let opened = Opened {
            file: name.to_owned(),
            key: key.clone(),
        };
        if self.state().opened.insert(opened) {
            self.audit(name, &key, "decrypted");
        }
        Ok(output)
    }

    fn audit(&self, file: &str, key: &str, event: &str) {
        let scope = &self.0.scope;
        let (project, app, revision) = (&scope.project, &scope.app, &scope.revision);
        tracing::info!(audit = true, project, app, revision, file, key, "{event}");
    }
}

fn damaged(name: &str) -> impl Fn(sops::Error) -> Error {
    move |cause| {
        if cause.is_limit() {
            metrics::refusal("limit");
        } else if matches!(cause, sops::Error::LostMetadata(_)) {
            metrics::refusal("ciphertext");
        }
        let file = name.to_owned();
        Error::Format { file, cause }
    }
}

/// Only work that may take long is worth a change of threads.
async fn compute<T: Send + 'static>(long: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
    if long { blocking(work).await } else { work() }
}
