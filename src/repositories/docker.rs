//! Docker's `config.json`, which helm and Kubernetes use too, and its credential helpers.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::given::{Given, Login};
use crate::config::Env;
use crate::net::Password;
use crate::process::{self, Command, Spawner};

/// The user name under which Docker keeps an OAuth refresh token.
pub(super) const IDENTITY_TOKEN: &str = "<token>";
const DOCKER_HUB: &str = "registry-1.docker.io";

/// A whole file, so that an edit keeps what is unknown here.
#[derive(Default)]
pub(crate) struct DockerConfig(pub Map<String, Value>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct DockerLogins {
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

impl DockerConfig {
    /// `None` unless `text` is blank or a JSON object.
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim() {
            "" => Some(Self::default()),
            text => serde_json::from_str(text).ok().map(Self),
        }
    }

    /// The entries by host under `name`, added if absent. `None` if something else stands there.
    pub fn section(&mut self, name: &str) -> Option<&mut Map<String, Value>> {
        let section = self.0.entry(name).or_insert(Value::Null);
        if section.is_null() {
            *section = Map::new().into();
        }
        section.as_object_mut()
    }

    /// The value of an entry's `auth`.
    pub fn auth(username: &str, password: &str) -> String {
        BASE64_STANDARD.encode(format!("{username}:{password}"))
    }

    pub(super) fn logins(self) -> Option<DockerLogins> {
        serde_json::from_value(self.0.into()).ok()
    }
}

impl DockerLogins {
    /// `host` is a [`registry_name`].
    pub(super) fn named(&self, host: &str) -> Option<Given> {
        let is_host = |name: &str| registry_name(name) == host;
        if let Some((_, helper)) = self.cred_helpers.iter().find(|(name, _)| is_host(name)) {
            return Some(by_helper(helper));
        }
        let (_, auth) = self.auths.iter().find(|(name, _)| is_host(name))?;
        Some(Given::new(auth.login()?, ""))
    }

    pub(super) fn default_helper(&self) -> Option<Given> {
        (!self.creds_store.is_empty()).then(|| by_helper(&self.creds_store))
    }
}

fn by_helper(name: &str) -> Given {
    Given {
        helper: Some(name.into()),
        ..Given::default()
    }
}

impl Auth {
    fn login(&self) -> Option<Login> {
        let decoded = String::from_utf8(BASE64_STANDARD.decode(&self.auth).ok()?).ok()?;
        let (username, password) = match decoded.split_once(':') {
            _ if !self.identitytoken.is_empty() => (IDENTITY_TOKEN, self.identitytoken.as_str()),
            Some(pair) => pair,
            None => (self.username.as_str(), self.password.as_str()),
        };
        (!password.is_empty()).then(|| Login::of_user(username, password))
    }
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
) -> Option<Password> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct HelperReply {
        username: String,
        secret: String,
    }
    let program = format!("docker-credential-{helper}");
    let server = match host {
        DOCKER_HUB => "https://index.docker.io/v1/",
        other => other,
    };
    let command = Command {
        program: process::find(program, env)?,
        args: vec!["get".into()],
        env: env.clone(),
        cwd: "/".into(),
        stdin: server.into(),
        max_output: Some(1 << 20),
        ..Command::default()
    };
    let output = spawner.run(command).await.ok()?;
    let answer: HelperReply = serde_json::from_slice(&output.stdout).ok()?;
    Some((answer.username, answer.secret.into()))
}
