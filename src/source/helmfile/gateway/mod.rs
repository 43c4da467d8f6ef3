//! Answers sops and vals, inside helmfile or a hook, when they ask for a data key or a stored secret.
//!
//! The shim brings the questions that sops puts to an age plugin and to gpg, and [`endpoint`] those
//! that are put to AWS. No answer holds a key that opens more than one file, or a credential.

mod endpoint;
mod files;
mod mend;
mod variables;

pub use files::Files;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::net::TcpListener;

use crate::aws::Aws;
use crate::digest::{Digest, Fields};
use crate::process::Peer;
use crate::request::{Error, Target, values};
use crate::secrets::{self, Lookup, Presented};
use crate::source::Context;
use crate::task::lock;
use crate::telemetry::metrics;
use files::Found;
use variables::Credentials;

/// Refusals that are kept for the error. A hook can cause any number.
const MAX_FAULTS: usize = 16;

/// One request's gateway.
pub struct Gateway {
    target: Arc<Target>,
    secrets: secrets::Session,
    aws: Aws,
    /// Finds the files that questions are about.
    pub files: Arc<Files>,
    /// The AWS endpoint's port on 127.0.0.1, and the path that it answers at.
    port: u16,
    token: String,
    listener: Mutex<Option<TcpListener>>,
    sandboxed: bool,
    /// The sidecar's AWS region.
    region: Option<String>,
    state: Mutex<Dealings>,
}

/// What has been asked so far.
#[derive(Default)]
struct Dealings {
    credentials: Credentials,
    /// Whether a call was refused that a program had signed with credentials of its own, or not at all.
    met_stranger: bool,
    answered: Vec<Answered>,
    /// Whether helmfile was told something that `answered` does not hold.
    unrepeatable: bool,
    presented: BTreeSet<Presented>,
    faults: Vec<Error>,
    /// The roles behind each access key that `AssumeRole` gave, by the number in it.
    sessions: Vec<Vec<String>>,
    /// Files whose keys helmfile cannot ask for.
    stood_in: BTreeSet<PathBuf>,
}

/// One thing that the gateway gave, in terms that hold for any request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answered {
    /// The data key of a file: its path in the repository, and the digest of its bytes.
    File(String, Digest),
    /// A secret or a parameter, and the digest of AWS's answer.
    Read(Lookup, Digest),
}

impl Gateway {
    pub async fn new(context: &Context<'_>, files: Files) -> Result<Arc<Self>, Error> {
        let fault = |cause| Error::Io("listen on 127.0.0.1 for helmfile's calls to AWS", cause);
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(fault)?;
        let address = listener.local_addr().map_err(fault)?;
        context
            .target
            .workspace
            .watch()
            .expect(Peer::Address(address));
        Ok(Arc::new(Self {
            target: context.target.clone(),
            secrets: context.loader.secrets.clone(),
            aws: context.aws.clone(),
            files: Arc::new(files),
            port: address.port(),
            token: token()?,
            listener: Mutex::new(Some(listener)),
            sandboxed: context.programs.access.is_some(),
            region: context.aws.region().await,
            state: Mutex::default(),
        }))
    }

    /// Serves the AWS endpoint until it is dropped.
    pub async fn serve(self: &Arc<Self>) -> Infallible {
        let listener = lock(&self.listener).take();
        if let Some(listener) = listener {
            endpoint::serve(listener, Arc::downgrade(self)).await;
        }
        std::future::pending().await
    }

    /// All that it has given. `None` if it also refused or passed on something, which cannot be asked again.
    pub fn answered(&self) -> Option<Vec<Answered>> {
        let state = lock(&self.state);
        (!state.unrepeatable).then(|| state.answered.clone())
    }

    /// Asks an earlier request's questions under this one's policy, with audit lines and masking.
    /// Says whether every answer is the same. After a refusal it is not: running helmfile reports that.
    pub async fn ask_again(target: &Target, secrets: &secrets::Session, all: &[Answered]) -> bool {
        let is_same = async |answered: &Answered| match answered {
            Answered::File(name, digest) => match target.read(name.as_ref()) {
                Ok(bytes) if digest_of(&bytes) == *digest => {
                    secrets.check(name, &bytes).await.is_ok()
                }
                _ => false,
            },
            Answered::Read(lookup, digest) => {
                let answer = secrets.look_up(lookup).await;
                answer.is_ok_and(|answer| digest_of(&values::shared(answer)) == *digest)
            }
        };
        for some in all.chunks(16) {
            let mut asked = Vec::new();
            for answered in some {
                asked.push(is_same(answered));
            }
            if futures::future::join_all(asked).await.contains(&false) {
                return false;
            }
        }
        true
    }

    /// What sops expects for `key`, or nothing if it must try another.
    pub async fn unwrap(&self, key: Presented) -> Option<Bytes> {
        let found = self.files.with_key(&key).await;
        self.unwrap_in(key, found).await
    }

    /// A file that was copied and edited keeps its data key, so each that has it is opened.
    async fn unwrap_in(&self, key: Presented, found: Vec<Found>) -> Option<Bytes> {
        if found.is_empty() {
            metrics::refusal("policy");
            self.refuse(Error::Input(
                "a ciphertext is not the data key of any SOPS file in the repository, so it was not decrypted; \
                 commit the file, or for ref+awskms set `awsCredentials` in the configuration file"
                    .into(),
            ));
            return None;
        }
        let (mut opened, mut faults) = (None, Vec::new());
        for file in found {
            match self.secrets.answer(&file.name, &file.bytes, &key).await {
                Ok(answer) => {
                    self.note(Answered::File(file.name, digest_of(&file.bytes)));
                    opened = Some(opened.flatten().or(answer));
                }
                Err(error) => faults.push(error),
            }
        }
        if opened.is_none() {
            for fault in faults {
                self.refuse(fault.into());
            }
        }
        let answer = opened.flatten()?;
        lock(&self.state).presented.insert(key);
        Some(values::shared(answer))
    }

    /// After a run, masks and audits what helmfile could open without asking: with a data key that
    /// it had been given for another file, or with keys of its own.
    pub async fn settle(&self, holds_keys: bool) {
        let presented = lock(&self.state).presented.clone();
        if presented.is_empty() && !holds_keys {
            return;
        }
        let limits = &self.target.scope.config.limits;
        let Some(opened) = self.files.opened().await else {
            if holds_keys {
                for file in self.files.all().await {
                    self.secrets.mask_if_held(&file.bytes).await;
                }
            }
            return;
        };
        for file in opened {
            let has_key = || presented.iter().any(|key| key.is_in(&file.bytes, limits));
            if !holds_keys && !has_key() {
                continue;
            }
            if self.secrets.try_check(&file.name, &file.bytes).await {
                self.note(Answered::File(file.name, digest_of(&file.bytes)));
            } else if self.secrets.mask_if_held(&file.bytes).await {
                // helmfile knows nothing of placeholders, and a replay would not mask what it opened.
                lock(&self.state).unrepeatable = true;
            }
        }
    }

    /// The refusals so far, in an order that parallel calls do not change.
    pub fn take_faults(&self) -> Vec<Error> {
        let mut faults = std::mem::take(&mut lock(&self.state).faults);
        // vals tries NAME/meta after NAME, which is the one to report.
        faults.sort_by_cached_key(|fault| fault.to_string().replace(':', " "));
        faults
    }

    fn note(&self, answered: Answered) {
        let all = &mut lock(&self.state).answered;
        if !all.contains(&answered) {
            all.push(answered);
        }
    }

    /// Keeps the reason for the error, and gives it in words that a child may see.
    fn refuse(&self, fault: Error) -> String {
        let text = fault.to_string();
        let mut state = lock(&self.state);
        state.unrepeatable = true;
        let is_new = state.faults.iter().all(|known| known.to_string() != text);
        if is_new && state.faults.len() < MAX_FAULTS {
            state.faults.push(fault);
        }
        self.secrets.redactor().redact(&text)
    }
}

/// What tells a request's own children from any other caller.
pub fn token() -> Result<String, Error> {
    let mut token = [0; 16];
    getrandom::fill(&mut token)
        .map_err(|error| Error::Io("get random bytes", std::io::Error::other(error.to_string())))?;
    Ok(hex::encode(token))
}

fn digest_of(bytes: &[u8]) -> Digest {
    Fields::default().with(bytes).finish()
}
