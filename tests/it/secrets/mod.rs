//! SOPS files, their keys, and who may use them.

mod cache;
mod corpus;
mod credentials;
mod detection;
mod hand_over;
mod kms;
mod local_keys;
mod policy;
mod properties;
mod random;

use std::path::PathBuf;
use std::sync::Arc;

use secrecy::ExposeSecret;
use tiphys::aws::Aws;
use tiphys::config::{Config, Env, Scope, Settings};
use tiphys::process::Spawner;
use tiphys::secrets::{Form, Secrets, Session};

use crate::support::{Cmd, Helm, Repo, net, tiphys, tools};

const PLAIN: &str = "password: hunter2\n";

fn corpus(name: &str) -> PathBuf {
    tools::checkout("tests/sops-corpus").join(name)
}

fn corpus_text(name: &str) -> String {
    std::fs::read_to_string(corpus(name)).unwrap()
}

/// `tiphys decrypt secrets.yaml`, in a directory that holds `content` under that name.
fn decrypt(content: impl AsRef<[u8]>) -> Cmd {
    let command = tiphys(["decrypt", "secrets.yaml"]);
    std::fs::write(command.home().join("secrets.yaml"), content).unwrap();
    command
}

/// The library, as one process with these variables has it.
fn secrets(variables: Vec<(String, String)>) -> Secrets {
    let fixed = [
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("TIPHYS_SANDBOX", "off"),
    ];
    let fixed = fixed.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let env: Env = variables.into_iter().chain(fixed).collect();
    let spawner = Spawner::new(&Settings::from_env(env.clone()).unwrap()).unwrap();
    Secrets::new(&env, Aws::new(&env), spawner)
}

pub fn scope(config: &str, project: &str) -> Scope {
    Scope::new(Arc::new(Config::parse(config).unwrap()), project)
}

/// A session that holds every age and PGP key of the corpus.
fn corpus_session() -> Session {
    let paths =
        |names: &[&str]| -> Vec<_> { names.iter().map(|name| corpus("keys").join(name)).collect() };
    let config = serde_json::json!({"projects": {"default": {
        "ageKeyFiles": paths(&["age.txt", "age-second.txt", "age-pq.txt", "ssh-ed25519", "ssh-rsa"]),
        "pgpKeyFiles": paths(&["pgp-cv25519.asc", "pgp-gnupg25.asc", "pgp-rsa.asc"]),
    }}});
    secrets(Vec::new()).session(&scope(&config.to_string(), "default"))
}

fn open_as(session: &Session, name: &str, bytes: &[u8], form: Form) -> Result<Vec<u8>, String> {
    match net::block_on(session.decrypt(name, bytes, form)) {
        Ok(plaintext) => Ok(plaintext.expose_secret().to_vec()),
        Err(error) => Err(error.to_string()),
    }
}

fn open(session: &Session, text: &str) -> Result<String, String> {
    let plaintext = open_as(session, "secrets.yaml", text.as_bytes(), Form::Native)?;
    Ok(String::from_utf8(plaintext).unwrap())
}

/// What a chart sees of each value file. Each is the values.yaml of a subchart, so one run of helm
/// judges them all. Subcharts lose their nulls, which `fromYaml` on a copy shows.
fn helm_sees(helm: Helm, files: &[Vec<u8>]) -> Vec<String> {
    let repo = Repo::new();
    let chart = |name: &str| format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
    repo.write("Chart.yaml", chart("all"));
    for (index, file) in files.iter().enumerate() {
        let name = format!("case{index:04}");
        let template =
            "seen: {{ list .Values (.Files.Get \"copy\" | fromYaml) | toJson | b64enc }}\n";
        repo.write(format!("charts/{name}/Chart.yaml"), chart(&name))
            .write(format!("charts/{name}/values.yaml"), file)
            .write(format!("charts/{name}/copy"), file)
            .write(format!("charts/{name}/templates/seen.yaml"), template);
    }
    let output = Cmd::new(helm.path()).arg("template").arg(repo.path()).ok();
    let decode = |text| {
        use base64::Engine;
        String::from_utf8(base64::prelude::BASE64_STANDARD.decode(text).unwrap()).unwrap()
    };
    let seen: Vec<_> = output
        .lines()
        .filter_map(|line| line.strip_prefix("seen: "))
        .map(decode)
        .collect();
    assert_eq!(seen.len(), files.len());
    seen
}
