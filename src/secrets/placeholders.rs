//! One request's stand-ins for encrypted values, when it is to use no key.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::redact::Redactor;
use crate::task::lock;
use crate::{sops, text};

/// What stood in for one encrypted value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placeholder {
    /// The file's path in the repository.
    pub file: String,
    /// The nearest map key above the value.
    pub key: String,
    /// It changes when the ciphertext does.
    pub text: String,
}

/// The placeholders that were handed out.
#[derive(Default)]
pub struct Placeholders {
    made: Mutex<BTreeSet<Placeholder>>,
    fell_short: AtomicBool,
}

impl Placeholders {
    /// The text to use instead of the plaintext of `file`, which is called `name`.
    pub(super) fn write(
        &self,
        name: &str,
        file: &sops::File,
        as_values: bool,
        redactor: &Redactor,
    ) -> Result<Vec<u8>, sops::Error> {
        let (text, made) = file.with_placeholders(as_values)?;
        redactor.add_decrypted(&made);
        lock(&self.made).extend(made.iter().map(|it| Placeholder {
            file: name.to_owned(),
            key: it.key.clone(),
            text: text::decode(&it.text).into_owned(),
        }));
        Ok(text.to_vec())
    }

    /// All so far.
    pub fn all(&self) -> BTreeSet<Placeholder> {
        lock(&self.made).clone()
    }

    /// Notes that something needed a real secret.
    pub fn fall_short(&self) {
        self.fell_short.store(true, Ordering::Relaxed);
    }

    /// Whether something did.
    pub fn fell_short(&self) -> bool {
        self.fell_short.load(Ordering::Relaxed)
    }
}
