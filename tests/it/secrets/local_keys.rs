//! Where age and PGP keys come from.

use std::fs;

use super::{PLAIN, corpus, corpus_text, decrypt, open, scope, secrets};
use crate::support::{AgeKey, App, Cmd, Key, Repo, Sidecar, assert_has, scratch};

fn with_file(command: Cmd, path: &str, content: impl AsRef<[u8]>) -> Cmd {
    let path = command.home().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
    command
}

#[test]
fn age_keys_come_from_every_place_where_sops_looks() {
    let (key, other) = (
        corpus_text("keys/age.txt"),
        corpus_text("keys/age-second.txt"),
    );
    let secret = |text: &str| {
        text.lines()
            .find(|line| line.starts_with("AGE-"))
            .unwrap()
            .to_owned()
    };
    let basic = || decrypt(corpus_text("basic.yaml"));
    let ssh = || decrypt(corpus_text("age-ssh-ed25519.yaml"));
    let ssh_key = corpus_text("keys/ssh-ed25519");
    let for_recipient = "sh -c 'case $SOPS_AGE_RECIPIENT in age1*) cat \"my key\"; esac'";
    for command in [
        basic().env(
            "SOPS_AGE_KEY",
            format!("{} {}", secret(&other), secret(&key)),
        ),
        with_file(basic(), ".config/sops/age/keys.txt", &key).env("SOPS_AGE_KEY", &other),
        with_file(basic(), "xdg/sops/age/keys.txt", &key).env("XDG_CONFIG_HOME", "xdg"),
        with_file(basic(), "my key", &key).env("SOPS_AGE_KEY_CMD", for_recipient),
        with_file(
            basic(),
            "k",
            format!("\u{feff}{}", key.replace('\n', " \r\n")),
        )
        .env("SOPS_AGE_KEY_FILE", "k"),
        basic()
            .env("SOPS_AGE_KEY_FILE", "missing")
            .env("SOPS_AGE_KEY", &key),
        with_file(ssh(), ".ssh/id_ed25519", ssh_key.replace('\n', "\r\n")),
        with_file(ssh(), "k", &ssh_key).env("SOPS_AGE_SSH_PRIVATE_KEY_CMD", "cat k"),
    ] {
        assert_eq!(command.ok(), corpus_text("basic.yaml.expected"));
    }
}

#[test]
fn pgp_keys_come_from_any_export() {
    let file = || decrypt(corpus_text("pgp-cv25519.yaml"));
    let (key, other) = (
        corpus_text("keys/pgp-cv25519.asc"),
        corpus_text("keys/pgp-gnupg25.asc"),
    );
    let digits: String = key
        .lines()
        .filter(|line| !line.starts_with(['-', '=']) && !line.contains(':'))
        .collect();
    let binary = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, digits).unwrap();
    for command in [
        with_file(with_file(file(), "a", &other), "b", &key).env("TIPHYS_PGP_KEY_FILES", "a:b"),
        with_file(
            file(),
            "both",
            format!("{other}{key}").replace('\n', "\r\n"),
        )
        .env("TIPHYS_PGP_KEY_FILES", "both"),
        with_file(file(), ".gnupg/secring.gpg", binary),
    ] {
        assert_eq!(command.ok(), corpus_text("basic.yaml.expected"));
    }
    let wrong = with_file(file(), "a", &other).env("TIPHYS_PGP_KEY_FILES", "a");
    assert_has(
        &wrong.err(),
        &[
            "secrets.yaml: pgp ",
            "no matching PGP key in a; list the output of",
        ],
    );
}

#[test]
fn a_rotated_key_file_takes_effect_at_once() {
    let (old, new, directory) = (AgeKey::new(), AgeKey::new(), scratch());
    let path = directory.path().join("keys.txt");
    let secrets = secrets(vec![(
        "SOPS_AGE_KEY_FILE".into(),
        path.display().to_string(),
    )]);
    let files = [old.encrypt("s.yaml", PLAIN), new.encrypt("s.yaml", PLAIN)];
    let opens = || {
        files
            .each_ref()
            .map(|file| open(&secrets.session(&scope("", "a")), file).is_ok())
    };
    fs::copy(old.file(), &path).unwrap();
    assert_eq!(opens(), [true, false]);
    fs::copy(new.file(), &path).unwrap();
    assert_eq!(opens(), [false, true]);
}

#[test]
fn an_unusable_key_is_explained_and_never_shown() {
    let basic = || decrypt(corpus_text("basic.yaml"));
    let typo = corpus_text("keys/age.txt").replace("KEY-1", "KEY-1Q");
    for (command, cause) in [
        (basic(), "no age key is set up; point SOPS_AGE_KEY_FILE at"),
        (
            basic().env("SOPS_AGE_KEY_FILE", "/nowhere/k"),
            "/nowhere/k: No such file",
        ),
        (
            basic().env("SOPS_AGE_KEY", typo),
            "is not an age secret key",
        ),
        (
            basic().env("SOPS_AGE_KEY", "AGE-PLUGIN-YUBIKEY-1Q"),
            "needs an age plugin",
        ),
        (
            basic().env("SOPS_AGE_KEY", "-----BEGIN AGE ENCRYPTED FILE-----"),
            "has a passphrase",
        ),
        (
            basic().env("SOPS_AGE_KEY_CMD", "false"),
            "SOPS_AGE_KEY_CMD: false failed",
        ),
    ] {
        let error = command.err();
        assert_has(&error, &["cannot decrypt secrets.yaml: age age1", cause]);
        assert!(!error.contains("KEY-1"), "{error}");
    }
    let several = decrypt(corpus_text("recipients-mixed.yaml")).err();
    assert_has(
        &several,
        &[
            "none of its 3 keys worked:",
            "\n  age age1",
            "\n  age ssh-",
            "\n  pgp ",
        ],
    );
}

#[test]
fn a_projects_keys_can_be_listed() {
    let config = serde_json::json!({"projects": {"a": {
        "ageKeyFiles": [corpus("keys/age.txt"), "/nowhere/k"],
        "pgpKeyFiles": [corpus("keys/pgp-cv25519.asc")],
    }}});
    let secrets = secrets(AgeKey::new().env());
    let keys = secrets.keys(&scope(&config.to_string(), "a"));
    let [Ok(age), Err(missing), Ok(pgp)] = &keys[..] else {
        panic!("{keys:?}");
    };
    let name = |line: &str| line.split(' ').nth(2).unwrap().to_owned();
    assert_has(
        &corpus_text("basic.yaml"),
        &[&format!("recipient: {}", name(age))],
    );
    assert_has(
        &corpus_text("pgp-cv25519.yaml"),
        &[&format!("fp: {}", name(pgp))],
    );
    assert_has(
        &missing.to_string(),
        &["age keys in /nowhere/k: No such file"],
    );
    assert!(secrets.keys(&scope(&config.to_string(), "b")).is_empty());
}

#[test]
fn a_gnupg_keyring_serves_local_commands_and_the_sidecar_says_how_to_export_it() {
    let (home, empty) = (scratch(), scratch());
    let gpg = |program: &str| Cmd::new(program).env("GNUPGHOME", home.path());
    let import = gpg("gpg").args(["--batch", "--import"]);
    import.arg(corpus("keys/pgp-cv25519.asc")).ok();
    gpg("gpgconf").args(["--kill", "gpg-agent"]).ok();
    fs::create_dir(empty.path().join("private-keys-v1.d")).unwrap();
    let file = corpus_text("pgp-cv25519.yaml");
    let local = |home: &std::path::Path| decrypt(&file).env("GNUPGHOME", home);
    assert_eq!(local(home.path()).ok(), corpus_text("basic.yaml.expected"));
    assert_has(&local(empty.path()).err(), &["No secret key"]);

    let repo = Repo::new();
    repo.chart("web").write("web/secrets.yaml", &file);
    let sidecar = Sidecar::builder().env("GNUPGHOME", home.path()).start();
    assert_has(
        &sidecar.generate(&App::new(&repo, "web")).unwrap_err(),
        &[
            "only gpg reads this keyring",
            "gpg --export-secret-keys",
            "TIPHYS_PGP_KEY_FILES",
        ],
    );
}
