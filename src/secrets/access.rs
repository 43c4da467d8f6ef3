//! Whether a project could open a file, by its metadata and the configuration alone.

use super::{Secrets, policy};
use crate::config::Scope;
use crate::sops::{Metadata, WrappedKey};

/// How sure it is that a project can use a key, or open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MayOpen {
    /// The policy refuses it, or the project's key files lack it.
    No,
    /// It depends on key files that cannot be read or compared here.
    Perhaps,
    /// The policy grants it.
    Yes,
}

impl Secrets {
    /// It calls no service, so a key that the policy grants may still be refused by its own.
    pub fn may_open(&self, scope: &Scope, metadata: &Metadata) -> MayOpen {
        let of_group =
            |keys: &Vec<WrappedKey>| keys.iter().map(|key| self.may_use(scope, key)).max();
        let mut groups: Vec<_> = metadata.groups.iter().filter_map(of_group).collect();
        groups.sort_by(|a, b| b.cmp(a));
        let needed = groups.get(metadata.threshold.saturating_sub(1));
        needed.copied().unwrap_or(MayOpen::No)
    }

    fn may_use(&self, scope: &Scope, key: &WrappedKey) -> MayOpen {
        let granted = |is_granted| {
            if is_granted {
                MayOpen::Yes
            } else {
                MayOpen::No
            }
        };
        let (kind, local) = match key {
            WrappedKey::Kms(key) => {
                let role = key
                    .role
                    .as_ref()
                    .is_none_or(|it| policy::role(scope, it).is_ok());
                return granted(role && policy::kms_key(scope, &key.arn).is_ok());
            }
            WrappedKey::Service(key) => return granted(policy::service_key(scope, key).is_ok()),
            WrappedKey::Age { .. } => (
                "age",
                policy::local_keys(scope, "", |it| &it.age_key_files, std::iter::empty()),
            ),
            WrappedKey::Pgp { .. } => (
                "PGP",
                policy::local_keys(scope, "", |it| &it.pgp_key_files, std::iter::empty()),
            ),
        };
        let Ok(local) = local else {
            return MayOpen::No;
        };
        let held = self.keys(scope);
        let lines = || held.iter().flatten().filter(|line| line.starts_with(kind));
        // Long recipients are listed by their start.
        let id: String = key.id().trim().chars().take(32).collect();
        if !id.is_empty() && lines().any(|line| line.to_lowercase().contains(&id.to_lowercase())) {
            return MayOpen::Yes;
        }
        let is_unread = local.environment || local.files.iter().any(|file| !file.is_file());
        match is_unread || id.starts_with("ssh-") {
            true => MayOpen::Perhaps,
            false => MayOpen::No,
        }
    }
}
