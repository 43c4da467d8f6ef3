//! age entries: X25519, post-quantum and ssh keys, from the places where sops looks.

use std::io::Read;
use std::path::PathBuf;

use age::armor::ArmoredReader;
use age::{DecryptError, Decryptor, Identity, pq, ssh, x25519};
use secrecy::SecretString;
use zeroize::Zeroizing;

use super::super::policy;
use super::key_file::{self, DAMAGED, Search};
use super::{Failure, Keys, Unwrapped};
use crate::config::{Env, Scope};
use crate::sops::{self, DataKey};
use crate::task::blocking;

impl Keys {
    pub(super) async fn unwrap_age(
        &self,
        scope: &Scope,
        recipient: &str,
        enc: &str,
    ) -> Result<Unwrapped, Failure> {
        let granted = policy::local_keys(scope, "ageKeyFiles", |project| &project.age_key_files)?;
        let enc = key_file::tidy(enc);
        let mut files = granted.files.to_vec();
        if granted.environment {
            files.extend(environment_files(&self.env, recipient.starts_with("ssh-")));
        }
        let is_whole = |enc: &str| Decryptor::new(ArmoredReader::new(enc.as_bytes())).is_ok();
        let (found, mut search) = Search::files(files, enc.clone(), is_whole, open_with).await?;
        if let Some(found) = found {
            return Ok(found);
        }
        for name in [
            "SOPS_AGE_KEY",
            "SOPS_AGE_KEY_CMD",
            "SOPS_AGE_SSH_PRIVATE_KEY_CMD",
        ] {
            let Some(value) = self.env.get(name).filter(|_| granted.environment) else {
                continue;
            };
            let keys = if name.ends_with("_CMD") {
                self.run_key_command(value, recipient).await
            } else {
                Ok(Zeroizing::new(value.into()))
            };
            let enc = enc.clone();
            let outcome = blocking(move || open_with(&keys?, &enc)).await;
            if let Some(found) = search.note(name, outcome) {
                return Ok(found);
            }
        }
        let remedy = granted.remedy.as_deref();
        let remedy = remedy.unwrap_or(
            "point SOPS_AGE_KEY_FILE at this recipient's key, or add yours with `sops updatekeys`",
        );
        Err(search.failure("age", remedy))
    }

    async fn run_key_command(
        &self,
        line: &str,
        recipient: &str,
    ) -> Result<Zeroizing<Vec<u8>>, String> {
        let words = shell_words::split(line).map_err(|error| error.to_string())?;
        let (name, args) = words.split_first().ok_or("it names no program")?;
        let cwd = std::env::current_dir().unwrap_or_else(|_| "/".into());
        let program = which::which_in(name, self.env.get("PATH"), &cwd);
        let program = program.map_err(|_| format!("cannot find {name}"))?;
        let env = self.env.iter().chain([("SOPS_AGE_RECIPIENT", recipient)]);
        let output = self.run(program, args, env.collect(), cwd).await?;
        let keys = Zeroizing::new(output.stdout);
        if !output.status.success() {
            return Err(format!("{name} failed ({})", output.status));
        }
        Ok(keys)
    }
}

/// The files that variables name, and the default ones that exist.
pub fn environment_files(env: &Env, ssh: bool) -> Vec<PathBuf> {
    let in_home = |path| Some(env.path("HOME")?.join(path));
    let config = if cfg!(target_os = "macos") {
        "Library/Application Support"
    } else {
        ".config"
    };
    let config = env.path("XDG_CONFIG_HOME").or_else(|| in_home(config));
    let mut defaults = vec![config.map(|config| config.join("sops/age/keys.txt"))];
    if ssh {
        defaults.extend([in_home(".ssh/id_ed25519"), in_home(".ssh/id_rsa")]);
    }
    ["SOPS_AGE_KEY_FILE", "SOPS_AGE_SSH_PRIVATE_KEY_FILE"]
        .into_iter()
        .filter_map(|name| env.path(name))
        .chain(defaults.into_iter().flatten().filter(|path| path.exists()))
        .collect()
}

/// `None` if none of `keys` fits. A line that is no key matters only then.
fn open_with(keys: &[u8], enc: &str) -> Result<Option<Unwrapped>, String> {
    let (identities, fault) = identities(&key_file::text(keys));
    let decryptor = Decryptor::new(ArmoredReader::new(enc.as_bytes())).map_err(|_| DAMAGED)?;
    match decryptor.decrypt(identities.iter().map(Key::as_identity)) {
        Ok(reader) => read_key(reader).map(Some).ok_or_else(|| DAMAGED.into()),
        Err(DecryptError::NoMatchingKeys) => fault.map_or(Ok(None), Err),
        Err(_) => Err(DAMAGED.into()),
    }
}

/// Reads a data key or a share, and no more than that.
pub fn read_key(reader: impl Read) -> Option<Unwrapped> {
    let mut key = Zeroizing::new(Vec::with_capacity(128));
    reader.take(64).read_to_end(&mut key).ok()?;
    Some(key)
}

/// The public keys of the secret ones in `keys`.
pub fn describe(keys: &[u8]) -> Result<Vec<String>, String> {
    let recipient = |key: &Key| match key {
        Key::X25519(key) => key.to_public().to_string(),
        Key::PostQuantum(key) => format!("{:.32}…", key.to_public().to_string()),
        Key::Ssh(_) => "in ssh format".to_owned(),
    };
    match identities(&key_file::text(keys)) {
        (_, Some(fault)) => Err(fault),
        (keys, None) if keys.is_empty() => Err("it holds no age secret key".into()),
        (keys, None) => Ok(keys.iter().map(recipient).collect()),
    }
}

enum Key {
    X25519(x25519::Identity),
    PostQuantum(Box<pq::Identity>),
    Ssh(Box<ssh::Identity>),
}

impl Key {
    fn as_identity(&self) -> &dyn Identity {
        match self {
            Self::X25519(key) => key,
            Self::PostQuantum(key) => &**key,
            Self::Ssh(key) => &**key,
        }
    }
}

/// The keys in a file, and the first thing wrong with it.
fn identities(text: &str) -> (Vec<Key>, Option<String>) {
    const LOCKED: &str =
        "the key has a passphrase, which Tiphys cannot ask for; use a key without one";
    let refuse = |cause: &str| (Vec::new(), Some(cause.to_owned()));
    if text.contains("-----BEGIN AGE ENCRYPTED FILE") || text.starts_with("age-encryption.org/") {
        return refuse(LOCKED);
    }
    if text.trim_start().starts_with("-----BEGIN") {
        return match ssh::Identity::from_buffer(key_file::tidy(text).as_bytes(), None) {
            Ok(key @ ssh::Identity::Unencrypted(_)) => (vec![Key::Ssh(Box::new(key))], None),
            Ok(ssh::Identity::Encrypted(_)) => refuse(LOCKED),
            _ => refuse("not an ssh-ed25519 or ssh-rsa private key"),
        };
    }
    let (mut identities, mut fault) = (Vec::new(), None);
    for (number, line) in (1..).zip(text.lines()) {
        for word in line
            .split_whitespace()
            .take_while(|word| !word.starts_with('#'))
        {
            if let Ok(key) = word.parse::<x25519::Identity>() {
                identities.push(Key::X25519(key));
            } else if let Ok(key) = word.parse::<pq::Identity>() {
                identities.push(Key::PostQuantum(Box::new(key)));
            } else if word.starts_with("AGE-PLUGIN-") {
                fault.get_or_insert(format!(
                    "line {number} needs an age plugin, and Tiphys runs none"
                ));
            } else {
                fault.get_or_insert(format!(
                    "line {number} is not an age secret key (AGE-SECRET-KEY-…)"
                ));
            }
        }
    }
    (identities, fault)
}

/// An age key that exists only in memory, for passing data keys to and from other programs.
pub struct Throwaway(x25519::Identity);

impl Throwaway {
    #[allow(
        deprecated,
        reason = "the sops inside helmfile may not know post-quantum keys"
    )]
    pub fn generate() -> Self {
        Self(x25519::Identity::generate())
    }

    pub fn identity(&self) -> SecretString {
        self.0.to_string()
    }

    pub fn recipient(&self) -> String {
        self.0.to_public().to_string()
    }

    /// The `recipient` and `enc` of an age entry.
    pub fn wrap(&self, key: &DataKey) -> Result<(String, String), sops::Error> {
        let enc = age::encrypt_and_armor(&self.0.to_public(), key.expose());
        Ok((self.recipient(), enc.map_err(|_| sops::Error::DataKey)?))
    }

    pub fn unwrap(&self, enc: &str) -> Option<Unwrapped> {
        age::decrypt(&self.0, enc.as_bytes())
            .ok()
            .map(Zeroizing::new)
    }
}
