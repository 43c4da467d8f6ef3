//! The local keys that a project has, for `tiphys check`.

use super::super::{Error, policy};
use super::{Keys, age, key_file, pgp};
use crate::config::Scope;

impl Keys {
    pub fn inventory(&self, scope: &Scope) -> Vec<Result<String, Error>> {
        let mut lines = Vec::new();
        let mut list = |kind, origin: String, keys: Result<Vec<String>, String>| match keys {
            Ok(keys) => lines.extend(
                keys.iter()
                    .map(|key| Ok(format!("{kind} key {key} from {origin}"))),
            ),
            Err(cause) => lines.push(Err(Error::KeySource {
                kind,
                origin,
                cause,
            })),
        };
        if let Ok(granted) =
            policy::local_keys(scope, "ageKeyFiles", |project| &project.age_key_files)
        {
            let mut files = granted.files.to_vec();
            if granted.environment {
                // Keys in ~/.ssh are left out: most are not meant for SOPS.
                files.extend(age::environment_files(&self.env, false));
                if let Some(keys) = self.env.get("SOPS_AGE_KEY") {
                    list("age", "SOPS_AGE_KEY".into(), age::describe(keys.as_bytes()));
                }
                for name in ["SOPS_AGE_KEY_CMD", "SOPS_AGE_SSH_PRIVATE_KEY_CMD"] {
                    if self.env.get(name).is_some() {
                        list("age", name.into(), Ok(vec!["on demand".into()]));
                    }
                }
            }
            for path in files {
                let keys = key_file::read(&path).and_then(|keys| age::describe(&keys));
                list("age", path.display().to_string(), keys);
            }
        }
        if let Ok(granted) =
            policy::local_keys(scope, "pgpKeyFiles", |project| &project.pgp_key_files)
        {
            let shared = pgp::environment_files(&self.env).filter(|_| granted.environment);
            for path in granted.files.iter().cloned().chain(shared) {
                let keys = key_file::read(&path).and_then(|keys| pgp::describe(&keys));
                list("PGP", path.display().to_string(), keys);
            }
        }
        lines
    }
}
