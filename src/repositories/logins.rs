//! The aliases and logins that a request brings along.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use secrecy::SecretString;
use url::Url;

use super::user::User;
use super::{Error, location};
use crate::config::Env;
use crate::task::lock;

/// Credentials and transport options that a helmfile itself gives. Files are read already.
#[derive(Clone, Debug, Default)]
pub struct Login {
    /// The user to log in as.
    pub username: Option<String>,
    /// The password or token.
    pub password: Option<SecretString>,
    /// Certificates to trust, as PEM.
    pub ca: Option<Vec<u8>>,
    /// Certificate and key, as PEM.
    pub client_certificate: Option<SecretString>,
    /// Accept any server certificate.
    pub insecure: bool,
    /// Speak HTTP to a registry.
    pub plain_http: bool,
    /// Send the password also to other hosts that the index names.
    pub pass_credentials: bool,
}

/// A [`Login`] and where it came from.
#[derive(Clone, Debug, Default)]
pub(super) struct Given {
    pub login: Login,
    /// Completes "the password of user NAME …".
    pub source: String,
    /// The `docker-credential-*` program to ask if there is no password.
    pub helper: Option<String>,
}

impl Given {
    fn by_app(login: Login) -> Self {
        Self {
            login,
            source: "that the app gives".into(),
            helper: None,
        }
    }

    /// Fills what this leaves open from `other`.
    fn or(mut self, other: Self) -> Self {
        let (own, more) = (&mut self.login, other.login);
        if own.password.is_none() {
            (own.username, own.password) = (more.username, more.password);
            (self.source, self.helper) = (other.source, other.helper);
        }
        own.ca = own.ca.take().or(more.ca);
        own.client_certificate = own.client_certificate.take().or(more.client_certificate);
        own.insecure |= more.insecure;
        own.plain_http |= more.plain_http;
        own.pass_credentials |= more.pass_credentials;
        self
    }
}

/// What `helm repo add` and `helm registry login` would have written down.
pub(super) struct Logins {
    /// By alias: the URL as it was typed, which is what a lock file's digest covers.
    aliases: Mutex<BTreeMap<String, (String, Given)>>,
    registries: Mutex<BTreeMap<String, Given>>,
    /// Set only for a person's own command.
    env: Option<Env>,
    user: OnceLock<User>,
}

impl Logins {
    pub(super) fn new(user_env: Option<Env>) -> Self {
        Self {
            aliases: Mutex::default(),
            registries: Mutex::default(),
            env: user_env,
            user: OnceLock::new(),
        }
    }

    pub(super) fn add_alias(&self, alias: &str, url: &str, login: Login) -> Result<(), Error> {
        let entry = (url.trim().to_owned(), Given::by_app(login));
        lock(&self.aliases).insert(alias.into(), entry);
        match location::parse(url) {
            Err(foreign @ Error::ForeignScheme(_)) => Err(foreign),
            // Other faults wait for the first use: helmfile adds repositories that no release needs.
            _ => Ok(()),
        }
    }

    pub(super) fn add_registry(&self, host: &str, login: Login) {
        let mut registries = lock(&self.registries);
        let host = super::user::registry_name(host);
        let earlier = registries.remove(&host).unwrap_or_default();
        registries.insert(host, Given::by_app(login).or(earlier));
    }

    pub(super) fn alias(&self, alias: &str) -> Option<(String, Given)> {
        let own = lock(&self.aliases).get(alias).cloned();
        own.or_else(|| self.user()?.aliases.get(alias).cloned())
    }

    /// Everything known for `url`: first `login`, then the URL's own user, the alias that led
    /// there, and the logins recorded for its host or for a repository above it.
    pub(super) fn given(&self, url: &Url, login: &Login, alias: Option<Given>) -> Given {
        let mut given = Given::by_app(login.clone());
        if let Some((username, password)) = location::user(url) {
            given = given.or(Given {
                login: Login {
                    username: Some(username),
                    password: Some(password.into()),
                    ..Login::default()
                },
                source: IN_URL.into(),
                helper: None,
            });
        }
        let own = alias.or_else(|| nearest(&lock(&self.aliases), url));
        given = given.or(own.unwrap_or_default());
        let host = super::user::registry_name(location::authority(url));
        let users = if url.scheme() == "oci" {
            given = given.or(lock(&self.registries)
                .get(&host)
                .cloned()
                .unwrap_or_default());
            self.user().and_then(|user| user.registry(&host))
        } else {
            self.user().and_then(|user| nearest(&user.aliases, url))
        };
        match users {
            Some(users) => given.or(users),
            None => given,
        }
    }

    fn user(&self) -> Option<&User> {
        let env = self.env.as_ref()?;
        Some(self.user.get_or_init(|| User::load(env)))
    }
}

/// The source of a login whose user name may itself be a token.
pub(super) const IN_URL: &str = "written into the URL";

fn nearest(aliases: &BTreeMap<String, (String, Given)>, url: &Url) -> Option<Given> {
    aliases
        .values()
        .filter_map(|(prefix, given)| Some((location::parse(prefix).ok()?, given)))
        .filter(|(prefix, _)| location::is_below(url, prefix))
        .max_by_key(|(prefix, given)| {
            let length = prefix.path().trim_end_matches('/').len();
            (length, given.login.password.is_some())
        })
        .map(|(_, given)| given.clone())
}
