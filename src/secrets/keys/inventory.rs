//! The local keys that a project has, for `tiphys check`.

use super::{age, key_file, pgp};
use crate::config::{Env, Scope};

/// A file or a variable that holds no age or PGP key that can be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0} keys in {1}: {2}")]
pub struct UnusableKeys(&'static str, String, String);

pub fn list(env: &Env, scope: &Scope) -> Vec<Result<String, UnusableKeys>> {
    let mut lines = Vec::new();
    let mut list = |kind, origin: &str, keys: Result<Vec<String>, String>| {
        let line = |key| Ok(format!("{kind} key {key} from {origin}"));
        match keys {
            Ok(keys) => lines.extend(keys.into_iter().map(line)),
            Err(cause) => lines.push(Err(UnusableKeys(kind, origin.into(), cause))),
        }
    };
    // Keys in ~/.ssh are left out: most are not meant for SOPS.
    if let Ok(granted) = age::granted(env, scope, false) {
        for (name, value) in age::variables(env, &granted) {
            match name.ends_with("_CMD") {
                true => list("age", name, Ok(vec!["on demand".into()])),
                false => list("age", name, age::describe(value.as_bytes())),
            }
        }
        for path in granted.files {
            let keys = key_file::read(&path).and_then(|keys| age::describe(&keys));
            list("age", &path.to_string_lossy(), keys);
        }
    }
    for path in pgp::granted(env, scope).into_iter().flat_map(|it| it.files) {
        let keys = key_file::read(&path).and_then(|keys| pgp::describe(&keys));
        list("PGP", &path.to_string_lossy(), keys);
    }
    lines
}
