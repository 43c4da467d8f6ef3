//! Files encrypted by the real sops.

use std::path::PathBuf;

use tempfile::TempDir;

use super::{Cmd, scratch};

/// A key that sops can encrypt to.
pub trait Key {
    /// The flags that select it.
    fn flags(&self) -> Vec<String>;

    /// The environment in which sops, or the product, can decrypt with it.
    fn env(&self) -> Vec<(String, String)>;

    /// The encrypted text. The extension of `name` chooses the format.
    fn encrypt(&self, name: &str, plaintext: &str) -> String {
        self.encrypt_with(name, plaintext, &[])
    }

    /// [`Key::encrypt`] with further flags, such as `--encryption-context`.
    fn encrypt_with(&self, name: &str, plaintext: &str, flags: &[&str]) -> String {
        Cmd::tool("sops")
            .args(["--encrypt", "--filename-override", name])
            .args(self.flags())
            .args(flags)
            .arg("/dev/stdin")
            .envs(self.env())
            .stdin(plaintext)
            .ok()
    }
}

/// A fresh age identity, in a file.
pub struct AgeKey {
    pub recipient: String,
    dir: TempDir,
}

impl AgeKey {
    #[allow(clippy::new_without_default, reason = "it runs age-keygen")]
    pub fn new() -> Self {
        let identity = Cmd::tool("age-keygen").ok();
        let recipient = identity
            .split_whitespace()
            .find(|word| word.starts_with("age1"));
        let key = Self {
            recipient: recipient.unwrap().into(),
            dir: scratch(),
        };
        std::fs::write(key.file(), identity).unwrap();
        key
    }

    pub fn file(&self) -> PathBuf {
        self.dir.path().join("age.txt")
    }
}

impl Key for AgeKey {
    fn flags(&self) -> Vec<String> {
        vec!["--age".into(), self.recipient.clone()]
    }

    fn env(&self) -> Vec<(String, String)> {
        vec![(
            "SOPS_AGE_KEY_FILE".into(),
            self.file().display().to_string(),
        )]
    }
}
