//! age entries: X25519, post-quantum and ssh keys, from the places where sops looks.

use std::cell::RefCell;

use age::armor::ArmoredReader;
use age::{DecryptError, Decryptor, Identity, pq, ssh, x25519};
use age_core::format::{self, FileKey};
use secrecy::ExposeSecret;
use zeroize::Zeroizing;

use super::super::policy::{self, LocalKeys, Refusal};
use super::key_file::{self, DAMAGED, Search, read_key};
use super::provider::{Attempt, KeyError, Means, Provider, Unwrapped};
use crate::config::{Env, Scope};
use crate::process;
use crate::task::blocking;

/// The variables that hold keys or, if they end in `_CMD`, name a program that prints them.
const VARIABLES: [&str; 3] = [
    "SOPS_AGE_KEY",
    "SOPS_AGE_KEY_CMD",
    "SOPS_AGE_SSH_PRIVATE_KEY_CMD",
];
const REMEDY: &str =
    "point SOPS_AGE_KEY_FILE at this recipient's key, or add yours with `sops updatekeys`";

/// A data key wrapped for one recipient, as an armored age file.
pub struct Stanza<'a> {
    pub recipient: &'a str,
    pub enc: &'a str,
}

impl Provider for Stanza<'_> {
    fn open<'a>(&'a self, means: &'a Means, scope: &'a Scope) -> Attempt<'a, Unwrapped> {
        Box::pin(self.search(means, scope, open_with))
    }
}

impl Stanza<'_> {
    /// What `open` makes of it with the first of the project's keys that fit.
    pub async fn search(
        &self,
        means: &Means,
        scope: &Scope,
        open: fn(&[u8], &str) -> Result<Option<Unwrapped>, String>,
    ) -> Result<Unwrapped, KeyError> {
        let granted = granted(&means.env, scope, self.recipient.starts_with("ssh-"))?;
        let is_whole = |enc: &str| Decryptor::new(ArmoredReader::new(enc.as_bytes())).is_ok();
        let mut search = Search::files(&granted, self.enc, is_whole, open).await?;
        for (name, value) in variables(&means.env, &granted) {
            if search.found.is_some() {
                break;
            }
            let keys = if name.ends_with("_CMD") {
                run_key_command(means, value, self.recipient).await
            } else {
                Ok(Zeroizing::new(value.into()))
            };
            let enc = key_file::tidy(self.enc);
            search.note(name, blocking(move || open(&keys?, &enc)).await);
        }
        search.finish("age", granted.remedy.as_deref().unwrap_or(REMEDY))
    }
}

async fn run_key_command(
    means: &Means,
    line: &str,
    recipient: &str,
) -> Result<Zeroizing<Vec<u8>>, String> {
    let words = shell_words::split(line).map_err(|error| error.to_string())?;
    let (name, args) = words.split_first().ok_or("it names no program")?;
    let program = process::find(name, &means.env).ok_or_else(|| format!("cannot find {name}"))?;
    let cwd = std::env::current_dir().unwrap_or_else(|_| "/".into());
    let env = means.env.iter().chain([("SOPS_AGE_RECIPIENT", recipient)]);
    let output = means.run(program, args, env.collect(), cwd).await?;
    let keys = Zeroizing::new(output.stdout);
    if !output.status.success() {
        return Err(format!("{name} failed ({})", output.status));
    }
    Ok(keys)
}

/// Those of [`VARIABLES`] that are set and count, with their values.
pub fn variables<'a>(env: &'a Env, granted: &LocalKeys) -> Vec<(&'static str, &'a str)> {
    let names = VARIABLES.into_iter().filter(|_| granted.environment);
    names.filter_map(|it| Some((it, env.get(it)?))).collect()
}

/// The environment's files are those that variables name, and the default ones that exist.
pub fn granted(env: &Env, scope: &Scope, ssh: bool) -> Result<LocalKeys, Refusal> {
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
    let shared = ["SOPS_AGE_KEY_FILE", "SOPS_AGE_SSH_PRIVATE_KEY_FILE"]
        .into_iter()
        .filter_map(|name| env.path(name))
        .chain(defaults.into_iter().flatten().filter(|path| path.exists()));
    policy::local_keys(scope, "ageKeyFiles", |it| &it.age_key_files, shared)
}

/// `None` if none of `keys` fits. A line that is no key matters only then.
fn open_with(keys: &[u8], enc: &str) -> Result<Option<Unwrapped>, String> {
    let (identities, fault) = identities(&key_file::text(keys));
    let decryptor = Decryptor::new(ArmoredReader::new(enc.as_bytes())).map_err(|_| DAMAGED)?;
    match decryptor.decrypt(identities.iter().map(SecretKey::as_identity)) {
        Ok(reader) => read_key(reader).map(Some).ok_or_else(|| DAMAGED.into()),
        Err(DecryptError::NoMatchingKeys) => fault.map_or(Ok(None), Err),
        Err(_) => Err(DAMAGED.into()),
    }
}

/// As [`open_with`], after the 16 bytes of the age file's own key, which is what a plugin gives.
pub fn file_key_and_contents(keys: &[u8], enc: &str) -> Result<Option<Unwrapped>, String> {
    struct Keeping(Vec<SecretKey>, RefCell<Unwrapped>);
    impl Identity for Keeping {
        fn unwrap_stanza(&self, stanza: &format::Stanza) -> Option<Result<FileKey, DecryptError>> {
            let mut keys = self.0.iter().map(SecretKey::as_identity);
            let key = keys.find_map(|key| key.unwrap_stanza(stanza)?.ok())?;
            self.1.borrow_mut().extend(key.expose_secret());
            Some(Ok(key))
        }
    }
    let kept = RefCell::new(Zeroizing::new(Vec::with_capacity(128)));
    let keys = Keeping(identities(&key_file::text(keys)).0, kept);
    let decryptor = Decryptor::new(ArmoredReader::new(enc.as_bytes())).map_err(|_| DAMAGED)?;
    let reader = decryptor.decrypt(std::iter::once(&keys as &dyn Identity));
    let contents = reader.ok().and_then(read_key);
    let mut both = keys.1.into_inner();
    Ok(contents.map(|contents| {
        both.extend_from_slice(&contents);
        both
    }))
}

/// The public keys of the secret ones in `keys`.
pub fn describe(keys: &[u8]) -> Result<Vec<String>, String> {
    let recipient = |key: &SecretKey| match key {
        SecretKey::X25519(key) => key.to_public().to_string(),
        SecretKey::PostQuantum(key) => format!("{:.32}…", key.to_public().to_string()),
        SecretKey::Ssh(_) => "in ssh format".to_owned(),
    };
    match identities(&key_file::text(keys)) {
        (_, Some(fault)) => Err(fault),
        (keys, None) if keys.is_empty() => Err("it holds no age secret key".into()),
        (keys, None) => Ok(keys.iter().map(recipient).collect()),
    }
}

enum SecretKey {
    X25519(x25519::Identity),
    PostQuantum(Box<pq::Identity>),
    Ssh(Box<ssh::Identity>),
}

impl SecretKey {
    fn as_identity(&self) -> &dyn Identity {
        match self {
            Self::X25519(key) => key,
            Self::PostQuantum(key) => &**key,
            Self::Ssh(key) => &**key,
        }
    }
}

/// The keys in a file, and the first thing wrong with it.
fn identities(text: &str) -> (Vec<SecretKey>, Option<String>) {
    const LOCKED: &str =
        "the key has a passphrase, which Tiphys cannot ask for; use a key without one";
    let refuse = |cause: &str| (Vec::new(), Some(cause.to_owned()));
    if text.contains("-----BEGIN AGE ENCRYPTED FILE") || text.starts_with("age-encryption.org/") {
        return refuse(LOCKED);
    }
    if text.trim_start().starts_with("-----BEGIN") {
        return match ssh::Identity::from_buffer(key_file::tidy(text).as_bytes(), None) {
            Ok(key @ ssh::Identity::Unencrypted(_)) => (vec![SecretKey::Ssh(Box::new(key))], None),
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
                identities.push(SecretKey::X25519(key));
            } else if let Ok(key) = word.parse::<pq::Identity>() {
                identities.push(SecretKey::PostQuantum(Box::new(key)));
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

/// An age key that exists only in memory, for getting a data key back from sops.
pub struct Throwaway(x25519::Identity);

impl Throwaway {
    #[allow(deprecated, reason = "an older sops may not know post-quantum keys")]
    pub fn generate() -> Self {
        Self(x25519::Identity::generate())
    }

    pub fn recipient(&self) -> String {
        self.0.to_public().to_string()
    }

    pub fn unwrap(&self, enc: &str) -> Option<Unwrapped> {
        age::decrypt(&self.0, enc.as_bytes())
            .ok()
            .map(Zeroizing::new)
    }
}
