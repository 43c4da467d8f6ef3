//! What to do when sops failed without having asked the gateway.
//!
//! It never asks for a KMS key whose `aws_profile` does not exist, it has no way to ask for the key
//! of another service, and it cannot parse some files as editors save them. None of that can be
//! known before helmfile has read the file.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Gateway;
use super::files::Found;
use crate::request::Error;
use crate::secrets::keys_of;
use crate::sops::WrappedKey;
use crate::task::lock;
use crate::text::pattern;

/// How the library and the program say that no key worked.
const NO_KEY: [&str; 2] = ["successful groups required", "Failed to get the data key"];

impl Gateway {
    /// Whether another run would get further than the one that failed with `stderr`. If not, a file
    /// that does not open has left its fault.
    pub async fn mend(&self, stderr: &str) -> Result<bool, Error> {
        static REFERENCE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"expand sops://([^#?\n]+?)(?:[#?][^\n]*?)?: ([^\n]*)"));
        let lacked_key = |text: &str| NO_KEY.iter().any(|words| text.contains(words));
        if !lock(&self.state).faults.is_empty() {
            return Ok(false);
        }
        if lacked_key(stderr) && self.learn_profiles().await {
            return Ok(true);
        }
        let references: Vec<(String, bool)> = REFERENCE
            .captures_iter(stderr)
            .map(|found| (found[1].to_owned(), lacked_key(&found[2])))
            .collect();
        let mut is_mended = false;
        for (spelled, lacked_key) in references {
            let Some(file) = self.meant(&spelled).await else {
                continue;
            };
            if let Err(fault) = self.secrets.check(&file.name, &file.bytes).await {
                self.refuse(fault.into());
                return Ok(false);
            }
            if lacked_key || !self.was_asked_for(&file) {
                self.stand_in(file).await?;
                is_mended = true;
            }
        }
        Ok(is_mended)
    }

    /// The files that have been replaced.
    pub fn stand_ins(&self) -> Vec<PathBuf> {
        lock(&self.state).stood_in.iter().cloned().collect()
    }

    /// For when the files are as committed again.
    pub fn forget_stand_ins(&self) {
        lock(&self.state).stood_in.clear();
    }

    fn was_asked_for(&self, file: &Found) -> bool {
        let presented = lock(&self.state).presented.clone();
        let limits = &self.target.scope.config.limits;
        presented.iter().any(|key| key.is_in(&file.bytes, limits))
    }

    /// Has the next run find every profile that a file names. The project's later requests do too.
    async fn learn_profiles(&self) -> bool {
        let files = match self.files.opened().await {
            Some(opened) => opened,
            None => self.files.all().await,
        };
        let limits = &self.target.scope.config.limits;
        let keys = files.iter().flat_map(|file| keys_of(&file.bytes, limits));
        self.secrets.add_profiles(keys.filter_map(|key| match key {
            WrappedKey::Kms(key) => key.profile,
            _ => None,
        }))
    }

    /// helmfile resolves a reference against the directory of the helmfile that it is working on.
    async fn meant(&self, spelled: &str) -> Option<Found> {
        let spelled = percent_encoding::percent_decode_str(spelled).decode_utf8_lossy();
        let spelled = Path::new(&*spelled);
        let beside = self.target.tree().resolve(&self.target.dir.join(spelled));
        let beside = beside.unwrap_or_default();
        let named = |part: &Component| matches!(part, Component::Normal(_));
        let ending: PathBuf = spelled.components().filter(named).collect();
        let done = lock(&self.state).stood_in.clone();
        let (first, dir) = (beside.clone(), &self.target.dir);
        let fits = move |file: &Found| {
            (file.path == beside || file.path.ends_with(&ending)) && !done.contains(&file.path)
        };
        let found = self.files.find(fits).await.into_iter();
        let limits = &self.target.scope.config.limits;
        let is_service = |key: &WrappedKey| matches!(key, WrappedKey::Service(_));
        found.min_by_key(|file| {
            let can_be_asked = !keys_of(&file.bytes, limits).iter().any(is_service);
            (
                can_be_asked,
                file.path != first,
                !file.path.starts_with(dir),
            )
        })
    }

    /// The one case in which helmfile does not read a file as it was committed.
    async fn stand_in(&self, file: Found) -> Result<(), Error> {
        let bytes = self.secrets.stand_in(&file.name, &file.bytes).await?;
        // Replaced rather than written to, since its mode may forbid that.
        self.target.tree().remove_file(&file.path)?;
        self.target.tree().write(&file.path, &bytes)?;
        self.target.scope.warnings.add(
            "sops-copy",
            format!(
                "the sops in helmfile cannot read {} or ask for its keys, so ref+sops ran again on a copy with another sops block, \
                 which readFile and hooks see too; list the file under `secrets:` instead",
                file.name
            ),
        );
        let mut state = lock(&self.state);
        state.unrepeatable = true;
        state.stood_in.insert(file.path);
        Ok(())
    }
}
