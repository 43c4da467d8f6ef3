//! What a session does for a program that decrypts or fetches by itself, and asks only for the key.

use std::collections::BTreeSet;

use super::{Plaintext, Session, damaged};
use crate::digest::sha256;
use crate::secrets::error::Error;
use crate::secrets::keys::Locked;
use crate::secrets::lookup::{self, Lookup};
use crate::secrets::policy;
use crate::secrets::presented::Presented;
use crate::sops::{File, WrappedKey};
use crate::task::lock;
use crate::telemetry::{Phase, metrics};

/// AWS profile names that are remembered for one project.
const MAX_PROFILES: usize = 256;

impl Session {
    /// Opens a file for the audit line and the masking alone.
    pub async fn check(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let file = self.encrypted(name, bytes).await?;
        let unlocked = self.unlock(name, &file).await?;
        self.verify(name, file, bytes.len(), unlocked, |_| Ok(()))
            .await
    }

    /// As `check`, for a file that may only have been looked at: if it does not open, that is no refusal.
    pub async fn try_check(&self, name: &str, bytes: &[u8]) -> bool {
        let Ok(Some(file)) = self.parse(name, bytes).await else {
            return false;
        };
        self.data_key(file.metadata()).await.is_ok() && self.check(name, bytes).await.is_ok()
    }

    /// Masks a file's values if an age or PGP key opens it, and says whether one did. It calls no
    /// service, and logs nothing.
    pub async fn mask_if_held(&self, bytes: &[u8]) -> bool {
        let Ok(Some(file)) = self.parse("", bytes).await else {
            return false;
        };
        let unlocked = self.0.keys.unlock_locally(&self.0.scope, file.metadata());
        let Some(Ok(decrypted)) = unlocked.await.map(|it| file.decrypt(&it.data_key)) else {
            return false;
        };
        self.0.redactor.add_decrypted(decrypted.secrets());
        true
    }

    /// Opens the file as `check` does, and gives what sops expects for `key`. `None` if sops must
    /// ask for another of the file's keys.
    pub async fn answer(
        &self,
        name: &str,
        bytes: &[u8],
        key: &Presented,
    ) -> Result<Option<Plaintext>, Error> {
        let file = self.encrypted(name, bytes).await?;
        let unlocked = self.unlock(name, &file).await?;
        let groups = file.metadata().groups.clone();
        self.verify(name, file, bytes.len(), unlocked.clone(), |_| Ok(()))
            .await?;
        let share = |group| match groups.len() {
            1 => Some(unlocked.data_key.expose().as_slice()),
            _ => Some(
                unlocked
                    .shares
                    .iter()
                    .find(|it| it.0 == group)?
                    .1
                    .as_slice(),
            ),
        };
        let entry = groups
            .iter()
            .enumerate()
            .find_map(|(group, keys)| Some((keys.iter().find(|own| key.is(own))?, share(group)?)));
        Ok(match entry {
            Some((WrappedKey::Age { recipient, enc }, share)) => {
                let (keys, scope) = (&self.0.keys, &self.0.scope);
                let file_key = keys.age_file_key(scope, recipient, enc, share).await;
                file_key.map(|key| key.to_vec().into())
            }
            entry => entry.map(|(_, share)| share.to_vec().into()),
        })
    }

    /// The file with a PGP entry that only names it in place of its keys. It holds no key, is the
    /// same for the same file, and opens in this session alone.
    pub async fn stand_in(&self, name: &str, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let file = self.encrypted(name, bytes).await?;
        let unlocked = self.unlock(name, &file).await?;
        let enc = format!("tiphys-{}", sha256(bytes));
        let copy = file.with_stand_in(&enc).map_err(damaged(name))?;
        let fingerprint = enc.clone();
        let groups = vec![vec![WrappedKey::Pgp { fingerprint, enc }]];
        let known = async { Ok(unlocked) };
        let _ = self.0.data_keys.once((1, groups), known).await;
        Ok(copy)
    }

    /// AWS's JSON answer to a read that the policy allows. Its values are masked from then on.
    pub async fn look_up(&self, lookup: &Lookup) -> Result<Plaintext, Error> {
        let (scope, label) = (&self.0.scope, lookup.label());
        if scope.no_decrypt {
            self.0.placeholders.fall_short();
            let (file, cause) = (label, Locked::withheld());
            return Err(Error::Keys { file, cause });
        }
        let _step = scope
            .progress
            .step(Phase::Decrypt, format!("reading {label}"));
        let answer = Box::pin(lookup.read(&self.0.keys.means.aws, scope)).await;
        let answer = answer.map_err(|error| self.refused(error))?;
        lookup::mask(&answer, &self.0.redactor);
        self.audit_read(&label, "read");
        Ok(answer.to_string().into_bytes().into())
    }

    /// Refuses a role that `allowedRoles` does not grant.
    pub fn permit_role(&self, role: &str) -> Result<(), Error> {
        policy::role(&self.0.scope, role).map_err(|cause| Error::Refused {
            what: "AssumeRole".into(),
            cause,
        })
    }

    /// Audits and counts `error` if it is a refusal.
    pub fn refused(&self, error: Error) -> Error {
        if let Error::Refused { what, .. } = &error
            && self.audit_read(what, "read refused")
        {
            metrics::refusal("policy");
        }
        error
    }

    /// The AWS profiles that the project's files are known to name.
    pub fn profiles(&self) -> BTreeSet<String> {
        let all = lock(&self.0.keys.profiles);
        all.get(&self.0.scope.project).cloned().unwrap_or_default()
    }

    /// Adds to those, and says whether any was new.
    pub fn add_profiles(&self, names: impl Iterator<Item = String>) -> bool {
        let names = names.filter(|name| name.len() <= 128);
        let names: BTreeSet<_> = names.collect();
        let mut names: BTreeSet<_> = names.into_iter().take(MAX_PROFILES).collect();
        let mut all = lock(&self.0.keys.profiles);
        let known = all.entry(self.0.scope.project.clone()).or_default();
        let is_new = !names.is_subset(known);
        if is_new && known.len() > MAX_PROFILES {
            known.clear();
        }
        known.append(&mut names);
        is_new
    }

    async fn encrypted(&self, name: &str, bytes: &[u8]) -> Result<File, Error> {
        let file = self.parse(name, bytes).await.map_err(damaged(name))?;
        file.ok_or_else(|| Error::NotEncrypted(name.to_owned()))
    }

    /// Says whether the line is new.
    fn audit_read(&self, name: &str, event: &str) -> bool {
        let scope = &self.0.scope;
        let (project, app, revision) = (&scope.project, &scope.app, &scope.revision);
        let is_new = self.state().logged.insert([name.into(), event.into()]);
        if is_new {
            tracing::info!(audit = true, project, app, revision, name, "{event}");
        }
        is_new
    }
}
