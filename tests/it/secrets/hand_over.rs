//! Other key services, through the real sops and a stand-in for Vault's transit engine.

use std::fs;

use serde_json::json;

use super::{PLAIN, corpus_text, decrypt};
use crate::support::stand_in::Vault;
use crate::support::{AgeKey, App, Cmd, Key, Moto, Repo, Sidecar, assert_has, tools};

impl Vault {
    fn decrypt(&self, file: &str) -> Cmd {
        decrypt(file)
            .envs(self.env())
            .on_path("sops", tools::tool("sops"))
    }
}

fn with_config(command: Cmd, config: &str) -> Cmd {
    fs::write(command.home().join("config.yaml"), config).unwrap();
    command.env("TIPHYS_CONFIG", "config.yaml")
}

#[test]
fn sops_opens_the_key_and_the_file_is_verified_here() {
    let vault = Vault::start();
    let file = vault.encrypt("s.yaml", "password: hunter2\nhost_unencrypted: db\n");
    assert_eq!(
        vault.decrypt(&file).ok(),
        "password: hunter2\nhost_unencrypted: db\n"
    );
    assert_eq!(vault.decrypts(), 1);
    assert_has(
        &vault.decrypt(&file.replace(": db", ": other")).err(),
        &["MAC mismatch"],
    );
    let denied = vault.decrypt(&file).env("VAULT_TOKEN", "wrong").err();
    assert_has(
        &denied,
        &[
            &format!("hc_vault {}: sops failed: ", vault.key()),
            "permission denied",
        ],
    );
}

#[test]
fn the_services_answer_is_cached_behind_the_policy() {
    let (vault, repo) = (Vault::start(), Repo::new());
    repo.chart("web")
        .encrypted("web/secrets.yaml", PLAIN, &vault);
    let sidecar = Sidecar::builder()
        .envs(vault.env())
        .config("projects: {default: {otherKeys: ['*']}}")
        .with(|command| command.on_path("sops", tools::tool("sops")))
        .start();
    let app = |name| App::new(&repo, "web").name(name);
    for name in ["one", "two"] {
        assert_eq!(
            sidecar
                .generate(&app(name))
                .unwrap()
                .secret(name, "password"),
            "hunter2"
        );
    }
    let refusal = sidecar
        .generate(&app("three").project("other"))
        .unwrap_err();
    assert_has(&refusal, &["project \"other\" may not use this key"]);
    assert_eq!(vault.decrypts(), 1);
}

#[test]
fn without_sops_the_error_says_that_it_is_needed() {
    let vault = Vault::start();
    let file = vault.encrypt("s.yaml", PLAIN);
    assert_has(
        &decrypt(file).env("PATH", "/nowhere").err(),
        &[&vault.key(), "needs the `sops` program"],
    );
    for (entry, key) in [
        (
            "gcp_kms: [{resource_id: projects/p/cryptoKeys/k, enc: eA==}]",
            "gcp_kms projects/p/cryptoKeys/k",
        ),
        (
            "azure_kv: [{vault_url: 'https://v.test', name: k, version: '1', enc: eA}]",
            "azure_kv https://v.test/keys/k/1",
        ),
    ] {
        let file = corpus_text("basic.yaml").replace("sops:\n", &format!("sops:\n    {entry}\n"));
        let error = decrypt(file).env("PATH", "/nowhere").err();
        assert_has(
            &error,
            &[&format!("{key}: this key service needs the `sops` program")],
        );
    }
}

#[test]
fn sops_gets_no_key_that_the_project_may_not_use() {
    let (vault, kms, age) = (Vault::start(), Moto::shared().create_key(), AgeKey::new());
    let file = vault.encrypt_with(
        "s.yaml",
        PLAIN,
        &["--kms", &kms.arn, "--age", &age.recipient],
    );
    let attempt = |config: &str| with_config(vault.decrypt(&file).envs(age.env()), config);

    assert_has(
        &attempt("projects: {default: {}}").err(),
        &[&vault.key(), "projects.default.otherKeys"],
    );
    assert_eq!(vault.decrypts(), 0);
    let allowed = format!(
        "projects: {{default: {{otherKeys: ['{}/v1/transit/keys/*']}}}}",
        vault.0.url
    );
    assert_eq!(attempt(&allowed).ok(), PLAIN);
    // Were sops given the whole file, it would fall back on the KMS key or the age key.
    assert_has(
        &attempt(&allowed).env("VAULT_TOKEN", "wrong").err(),
        &["permission denied"],
    );
    assert_eq!((vault.decrypts(), kms.decrypts()), (2, 0));
}

#[test]
fn a_key_group_at_another_service_joins_a_local_one() {
    let (vault, age) = (Vault::start(), AgeKey::new());
    let rules = json!({"creation_rules": [{"key_groups": [{"hc_vault": [vault.key()]}, {"age": [age.recipient]}]}]});
    let sops = Cmd::tool("sops").args(["encrypt", "--filename-override", "s.yaml"]);
    fs::write(sops.home().join(".sops.yaml"), rules.to_string()).unwrap();
    let file = sops.envs(vault.env()).stdin(PLAIN).ok();
    assert_eq!(vault.decrypt(&file).envs(age.env()).ok(), PLAIN);
    assert_has(
        &vault.decrypt(&file).err(),
        &[
            "2 of its 2 key groups must open, and 1 did",
            "group 2, age ",
        ],
    );
}

#[test]
fn without_projects_the_token_goes_only_to_vault_addr() {
    let (own, other) = (Vault::start(), Vault::start());
    let (ours, theirs) = (own.encrypt("s.yaml", PLAIN), other.encrypt("s.yaml", PLAIN));
    let attempt = |file: &str| {
        own.decrypt(file)
            .env("VAULT_ADDR", format!("{}/", own.0.url))
    };
    assert_eq!(attempt(&ours).ok(), PLAIN);
    assert_has(&attempt(&theirs).err(), &["VAULT_ADDR", "otherKeys"]);
    assert_eq!(other.decrypts(), 0);
    let listed = json!({"projects": {"default": {"otherKeys": [other.key()]}}});
    assert_eq!(
        with_config(attempt(&theirs), &listed.to_string()).ok(),
        PLAIN
    );

    let repo = Repo::new();
    repo.chart("web").write("web/secrets.yaml", &theirs);
    let sidecar = Sidecar::builder()
        .envs(other.env())
        .with(|command| command.on_path("sops", tools::tool("sops")))
        .start();
    sidecar.generate(&App::new(&repo, "web")).unwrap();
    let strict = sidecar.generate(&App::new(&repo, "web").param("strict", "true"));
    assert_has(&strict.unwrap_err(), &[&other.key(), "set VAULT_ADDR"]);
}
