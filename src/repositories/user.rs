//! A person's own helm repositories and registry logins, for the local commands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::SecretString;
use serde::Deserialize;

use super::logins::{Given, Login};
use crate::config::Env;
use crate::process::{Command, Spawner};

/// The user name under which Docker keeps an OAuth refresh token.
pub(super) const IDENTITY_TOKEN: &str = "<token>";
const DOCKER_HUB: &str = "registry-1.docker.io";

/// What helm's and Docker's files hold. A file that cannot be read is reported and left out.
pub(super) struct User {
    pub aliases: BTreeMap<String, (String, Given)>,
    /// helm's file, then Docker's.
    registries: Vec<(PathBuf, Registries)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Repositories {
    repositories: Option<Vec<Repository>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Repository {
    name: String,
    url: String,
    username: Option<String>,
    password: Option<String>,
    ca_file: Option<String>,
    cert_file: Option<String>,
    key_file: Option<String>,
    #[serde(rename = "insecure_skip_tls_verify")]
    insecure: bool,
    #[serde(rename = "pass_credentials_all")]
    pass_credentials: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Registries {
    auths: BTreeMap<String, Auth>,
    creds_store: String,
    cred_helpers: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Auth {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

impl User {
    pub(super) fn load(env: &Env) -> Self {
        let docker = env
            .path("DOCKER_CONFIG")
            .or_else(|| Some(env.path("HOME")?.join(".docker")));
        let registries = [
            registry_config(env),
            docker.map(|dir| dir.join("config.json")),
        ]
        .into_iter()
        .flatten()
        .filter_map(|path| {
            let registries = read(&path, |text| serde_json::from_str(text).ok())?;
            Some((path, registries))
        });
        let mut aliases = BTreeMap::new();
        if let Some(path) = helm_file(env, "HELM_REPOSITORY_CONFIG", "repositories.yaml") {
            let file = read(&path, |text| {
                serde_saphyr::from_str::<Option<Repositories>>(text).ok()
            });
            for entry in file
                .flatten()
                .and_then(|file| file.repositories)
                .unwrap_or_default()
            {
                let given = Given {
                    login: entry.login(),
                    source: format!("from {}", path.display()),
                    helper: None,
                };
                aliases.insert(entry.name, (entry.url, given));
            }
        }
        Self {
            aliases,
            registries: registries.collect(),
        }
    }

    /// `host` is a [`registry_name`].
    pub(super) fn registry(&self, host: &str) -> Option<Given> {
        let given = |path: &Path, login, helper| Given {
            login,
            source: format!("from {}", path.display()),
            helper,
        };
        let named = self.registries.iter().find_map(|(path, file)| {
            let helper = file
                .cred_helpers
                .iter()
                .find(|(name, _)| registry_name(name) == host);
            if let Some((_, helper)) = helper {
                return Some(given(path, Login::default(), Some(helper.clone())));
            }
            let (_, auth) = file
                .auths
                .iter()
                .find(|(name, _)| registry_name(name) == host)?;
            Some(given(path, auth.login()?, None))
        });
        named.or_else(|| {
            let mut files = self.registries.iter();
            let (path, file) = files.find(|(_, file)| !file.creds_store.is_empty())?;
            Some(given(
                path,
                Login::default(),
                Some(file.creds_store.clone()),
            ))
        })
    }
}

impl Repository {
    fn login(&self) -> Login {
        let set = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let file = |path| read(Path::new(&set(path)?), |text| Some(text.to_owned()));
        let pair = file(&self.cert_file).zip(file(&self.key_file));
        Login {
            username: set(&self.username),
            password: set(&self.password).map(Into::into),
            ca: file(&self.ca_file).map(String::into_bytes),
            client_certificate: pair.map(|(cert, key)| format!("{cert}\n{key}").into()),
            insecure: self.insecure,
            plain_http: false,
            pass_credentials: self.pass_credentials,
        }
    }
}

impl Auth {
    fn login(&self) -> Option<Login> {
        let decoded = String::from_utf8(STANDARD.decode(&self.auth).ok()?).ok()?;
        let (username, password) = match decoded.split_once(':') {
            _ if !self.identitytoken.is_empty() => (IDENTITY_TOKEN, self.identitytoken.as_str()),
            Some(pair) => pair,
            None => (self.username.as_str(), self.password.as_str()),
        };
        (!password.is_empty()).then(|| Login {
            username: Some(username.into()),
            password: Some(password.into()),
            ..Login::default()
        })
    }
}

/// Where helm keeps its registry logins.
pub fn registry_config(env: &Env) -> Option<PathBuf> {
    helm_file(env, "HELM_REGISTRY_CONFIG", "registry/config.json")
}

fn helm_file(env: &Env, variable: &str, name: &str) -> Option<PathBuf> {
    let usual = if cfg!(target_os = "macos") {
        "Library/Preferences/helm"
    } else {
        ".config/helm"
    };
    let home = env
        .path("HELM_CONFIG_HOME")
        .or_else(|| Some(env.path("XDG_CONFIG_HOME")?.join("helm")))
        .or_else(|| Some(env.path("HOME")?.join(usual)));
    env.path(variable).or(home.map(|home| home.join(name)))
}

fn read<T>(path: &Path, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let parsed = match std::fs::read_to_string(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return None,
        Ok(text) if text.trim().is_empty() => return None,
        text => text
            .ok()
            .and_then(|text| parse(text.trim_start_matches('\u{feff}'))),
    };
    if parsed.is_none() {
        tracing::warn!(file = %path.display(), "cannot read these logins; going on without them");
    }
    parsed
}

/// The host that serves the registry which `text` names, with or without scheme and path.
pub(super) fn registry_name(text: &str) -> String {
    let text = text.trim();
    let text = text.split_once("://").map_or(text, |(_, rest)| rest);
    match text.split('/').next().unwrap_or(text).to_ascii_lowercase() {
        host if host == "docker.io" || host == "index.docker.io" => DOCKER_HUB.into(),
        host => host,
    }
}

/// Asks a Docker credential helper. `None` if it is missing or knows no login for `host`.
pub(super) async fn ask_helper(
    spawner: &Spawner,
    env: &Env,
    helper: &str,
    host: &str,
) -> Option<(String, SecretString)> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }
    let program = format!("docker-credential-{helper}");
    let server = match host {
        DOCKER_HUB => "https://index.docker.io/v1/",
        other => other,
    };
    let command = Command {
        program: which::which_in(program, env.get("PATH"), "/").ok()?,
        args: vec!["get".into()],
        env: env.clone(),
        cwd: "/".into(),
        stdin: server.into(),
        max_output: Some(1 << 20),
        ..Command::default()
    };
    let output = spawner.run(command).await.ok()?;
    let answer: Answer = serde_json::from_slice(&output.stdout).ok()?;
    Some((answer.username, answer.secret.into()))
}
