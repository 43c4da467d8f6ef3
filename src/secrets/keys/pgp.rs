//! PGP entries, opened with exported secret keys. Only a person's own command also asks their gpg.

use std::path::PathBuf;

use pgp::composed::{DecryptionOptions, Deserializable, Message, SignedSecretKey, TheRing};
use pgp::types::{KeyDetails, Password};

use super::super::policy::{self, LocalKeys, Refusal};
use super::key_file::{self, DAMAGED, Search, read_key};
use super::provider::{Attempt, Means, Provider, Unwrapped};
use crate::config::{Env, Scope};
use crate::process::{self, Command};
use crate::text;

const REMEDY: &str = "list the output of `gpg --export-secret-keys` in TIPHYS_PGP_KEY_FILES";
const NO_KEY: &str = "it holds no PGP secret key";
const KEYRING: &str = "only gpg reads this keyring, and the sidecar runs none";
const LOCKED: &str =
    "a key in it has a passphrase, which Tiphys cannot ask for; export it without one";

/// A data key as an armored PGP message.
pub struct Armored<'a>(pub &'a str);

impl Provider for Armored<'_> {
    fn open<'a>(&'a self, means: &'a Means, scope: &'a Scope) -> Attempt<'a, Unwrapped> {
        Box::pin(async move {
            let granted = granted(&means.env, scope)?;
            let is_whole = |enc: &str| Message::from_armor(enc.as_bytes()).is_ok();
            let mut search = Search::files(&granted, self.0, is_whole, open_with).await?;
            let keyring = home(&means.env).filter(|home| home.join("private-keys-v1.d").is_dir());
            if let Some(keyring) = keyring.filter(|_| granted.environment && search.found.is_none())
            {
                let outcome = match scope.as_user {
                    true => ask_gpg(means, self.0).await.map(Some),
                    false => Err(KEYRING.into()),
                };
                search.note(&keyring.to_string_lossy(), outcome);
            }
            search.finish("PGP", granted.remedy.as_deref().unwrap_or(REMEDY))
        })
    }
}

fn home(env: &Env) -> Option<PathBuf> {
    env.path("GNUPGHOME")
        .or_else(|| Some(env.path("HOME")?.join(".gnupg")))
}

async fn ask_gpg(means: &Means, enc: &str) -> Result<Unwrapped, String> {
    let name = means.env.get("SOPS_GPG_EXEC").unwrap_or("gpg");
    let program = process::find(name, &means.env);
    let command = Command {
        program: program.ok_or_else(|| format!("its keys need {name}, which is not on PATH"))?,
        args: ["--batch", "--quiet", "--decrypt"].map(Into::into).into(),
        env: means.env.clone(),
        stdin: key_file::tidy(enc).as_bytes().into(),
        max_output: Some(1 << 20),
        ..Command::default()
    };
    let output = means.spawner.run(command).await;
    let output = output.map_err(|error| error.to_string())?;
    let key = Unwrapped::new(output.stdout);
    if !output.status.success() {
        let said = text::decode(&output.stderr);
        return Err(said.lines().last().unwrap_or("gpg failed").to_owned());
    }
    Ok(key)
}

pub fn granted(env: &Env, scope: &Scope) -> Result<LocalKeys, Refusal> {
    let listed = env.get("TIPHYS_PGP_KEY_FILES").unwrap_or_default();
    let listed = listed.split(':').map(str::trim).filter(|it| !it.is_empty());
    let ring = home(env).map(|home| home.join("secring.gpg"));
    let ring = ring.filter(|ring| ring.metadata().is_ok_and(|ring| ring.len() > 0));
    let shared = listed.map(PathBuf::from).chain(ring);
    policy::local_keys(scope, "pgpKeyFiles", |it| &it.pgp_key_files, shared)
}

/// Every secret key in a binary export, or in any number of armored ones.
fn secret_keys(bytes: &[u8]) -> Vec<SignedSecretKey> {
    const START: &str = "-----BEGIN PGP PRIVATE KEY BLOCK-----";
    let text = key_file::text(bytes);
    if !text.contains(START) {
        let keys = SignedSecretKey::from_bytes_many(bytes)
            .into_iter()
            .flatten();
        return keys.map_while(Result::ok).collect();
    }
    let mut keys = Vec::new();
    for (at, _) in text.match_indices(START) {
        let block = key_file::tidy(&text[at..]);
        if let Ok((found, _)) = SignedSecretKey::from_string_many(&block) {
            keys.extend(found.map_while(Result::ok));
        }
    }
    keys
}

/// The fingerprints of the secret keys in `keys`.
pub fn describe(keys: &[u8]) -> Result<Vec<String>, String> {
    let keys = secret_keys(keys);
    if keys.is_empty() {
        Err(NO_KEY.into())
    } else if keys.iter().any(has_passphrase) {
        Err(LOCKED.into())
    } else {
        Ok(keys
            .iter()
            .map(|key| hex::encode_upper(key.fingerprint()))
            .collect())
    }
}

/// An export of subkeys alone has a stub for its primary key, which counts as encrypted.
fn has_passphrase(key: &SignedSecretKey) -> bool {
    key.primary_key.secret_params().is_encrypted()
        && key
            .secret_subkeys
            .iter()
            .all(|subkey| subkey.key.secret_params().is_encrypted())
}

fn open_with(keys: &[u8], enc: &str) -> Result<Option<Unwrapped>, String> {
    let keys = secret_keys(keys);
    if keys.is_empty() {
        return Err(NO_KEY.into());
    }
    let no_password = Password::empty();
    let ring = TheRing {
        secret_keys: keys.iter().collect(),
        key_passwords: vec![&no_password],
        // GnuPG 2.5 writes OCB packets of its own for keys that it made.
        decrypt_options: DecryptionOptions::new().enable_gnupg_aead(),
        ..TheRing::default()
    };
    let (message, _) = Message::from_armor(enc.as_bytes()).map_err(|_| DAMAGED)?;
    match message.decrypt_the_ring(ring, true) {
        Ok((message, _)) => {
            let key = message.decompress().ok().and_then(read_key);
            key.map(Some).ok_or_else(|| DAMAGED.into())
        }
        Err(_) if keys.iter().any(has_passphrase) => Err(LOCKED.into()),
        Err(pgp::errors::Error::MissingKey) => Ok(None),
        Err(_) => Err(DAMAGED.into()),
    }
}
