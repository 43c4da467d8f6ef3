//! A person's own helm repositories and registry logins, for the local commands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::docker::{DockerConfig, DockerLogins};
use super::given::{Given, Login};
use crate::config::Env;

/// What helm's and Docker's files hold. A file that cannot be read is reported and left out.
pub(super) struct User {
    pub aliases: BTreeMap<String, (String, Given)>,
    /// helm's file, then Docker's.
    registries: Vec<(PathBuf, DockerLogins)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RepositoriesFile {
    repositories: Option<Vec<SavedRepository>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SavedRepository {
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
            let registries = read(&path, |text| DockerConfig::parse(text)?.logins())?;
            Some((path, registries))
        });
        let mut aliases = BTreeMap::new();
        if let Some(path) = helm_file(env, "HELM_REPOSITORY_CONFIG", "repositories.yaml") {
            let parse = |text: &str| serde_saphyr::from_str::<Option<RepositoriesFile>>(text).ok();
            let file = read(&path, parse).flatten().unwrap_or_default();
            for entry in file.repositories.unwrap_or_default() {
                let given = Given::new(entry.login(), format!("from {}", path.display()));
                aliases.insert(entry.name, (entry.url, given));
            }
        }
        Self {
            aliases,
            registries: registries.collect(),
        }
    }

    /// A login or helper for `host` in either file comes before a default helper.
    pub(super) fn registry(&self, host: &str) -> Option<Given> {
        let files = || self.registries.iter();
        let named = files().find_map(|(path, file)| Some((path, file.named(host)?)));
        let default = || files().find_map(|(path, file)| Some((path, file.default_helper()?)));
        let (path, mut given) = named.or_else(default)?;
        given.source = format!("from {}", path.display());
        Some(given)
    }
}

impl SavedRepository {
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
            registry_config: None,
            pass_credentials: self.pass_credentials,
        }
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
    let bytes = std::fs::read(path);
    let parsed = match bytes.as_deref().map(crate::text::decode) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return None,
        Ok(text) if text.trim().is_empty() => return None,
        text => text.ok().and_then(|text| parse(&text)),
    };
    if parsed.is_none() {
        tracing::warn!(file = %path.display(), "cannot read these logins; going on without them");
    }
    parsed
}
