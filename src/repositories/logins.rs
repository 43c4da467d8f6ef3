//! The aliases and logins that a request brings along.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, OnceLock};

use secrecy::ExposeSecret;
use url::Url;

use super::docker::{DockerConfig, registry_name};
use super::given::{Given, IN_URL, Login};
use super::user::User;
use super::{Error, location};
use crate::config::{Env, Scope};
use crate::net::urls;
use crate::task::lock;

/// What `helm repo add` and `helm registry login` would have written down.
pub(super) struct Logins {
    /// By alias: the URL as it was typed, which is what a lock file's digest covers.
    aliases: Mutex<BTreeMap<String, (String, Given)>>,
    /// The operator's aliases for this project, with their URLs.
    named: BTreeMap<String, String>,
    /// Those that `helm repo remove` has taken off the list.
    unlisted: Mutex<BTreeSet<String>>,
    registries: Mutex<BTreeMap<String, Given>>,
    /// Set only for a person's own command.
    env: Option<Env>,
    user: OnceLock<User>,
}

impl Logins {
    pub(super) fn new(scope: &Scope, env: &Env) -> Self {
        let entries = scope.config.repositories.iter().rev();
        let mut entries: Vec<_> = entries.filter(|entry| scope.may_use(entry)).collect();
        // Of two with one name, the project's own wins, and then the first.
        entries.sort_by_key(|entry| entry.projects.is_some());
        let named = entries
            .into_iter()
            .filter_map(|entry| Some((entry.alias()?.to_owned(), entry.url.trim().to_owned())));
        Self {
            named: named.collect(),
            unlisted: Mutex::default(),
            aliases: Mutex::default(),
            registries: Mutex::default(),
            env: scope.as_user.then(|| env.clone()),
            user: OnceLock::new(),
        }
    }

    pub(super) fn add_alias(&self, alias: &str, url: &str, login: Login) -> Result<(), Error> {
        let entry = (url.trim().to_owned(), Given::by_app(login));
        lock(&self.aliases).insert(alias.into(), entry);
        lock(&self.unlisted).remove(alias);
        match location::parse(url) {
            Err(foreign @ Error::ForeignScheme(_)) => Err(foreign),
            // Other faults wait for the first use: helmfile adds repositories that no release needs.
            _ => Ok(()),
        }
    }

    pub(super) fn add_registry(&self, host: &str, login: Login) {
        let mut registries = lock(&self.registries);
        let host = registry_name(host);
        let earlier = registries.remove(&host).unwrap_or_default();
        registries.insert(host, Given::by_app(login).or(earlier));
    }

    pub(super) fn alias(&self, alias: &str) -> Option<(String, Given)> {
        let own = lock(&self.aliases).get(alias).cloned();
        own.or_else(|| Some((self.named.get(alias)?.clone(), Given::default())))
            .or_else(|| self.user()?.aliases.get(alias).cloned())
    }

    pub(super) fn has_added(&self, alias: &str) -> bool {
        lock(&self.aliases).contains_key(alias)
    }

    pub(super) fn unlist(&self, alias: &str) {
        lock(&self.unlisted).insert(alias.into());
    }

    pub(super) fn listed(&self) -> Vec<(String, String)> {
        let mut names: BTreeSet<String> = lock(&self.aliases).keys().cloned().collect();
        names.extend(self.named.keys().cloned());
        names.extend(
            self.user()
                .into_iter()
                .flat_map(|user| user.aliases.keys().cloned()),
        );
        names.retain(|name| !lock(&self.unlisted).contains(name));
        let with_url = |name: String| self.alias(&name).map(|(url, _)| (name, url));
        names.into_iter().filter_map(with_url).collect()
    }

    /// Everything known for `url`: first `login`, then the URL's own user, the alias that led
    /// there, and the logins recorded for its host or for a repository above it.
    pub(super) fn given(&self, url: &Url, login: &Login, alias: Option<Given>) -> Given {
        let mut given = Given::by_app(login.clone());
        if let Some((username, password)) = location::user(url) {
            given = given.or(Given::new(Login::of_user(&username, &password), IN_URL));
        }
        let own = alias.or_else(|| nearest(&lock(&self.aliases), url));
        given = given.or(own.unwrap_or_default());
        let host = registry_name(urls::authority(url));
        let users = if url.scheme() == "oci" {
            given = given.or(self.in_registry_config(login, &host).unwrap_or_default());
            let own = lock(&self.registries).get(&host).cloned();
            given = given.or(own.unwrap_or_default());
            self.user().and_then(|user| user.registry(&host))
        } else {
            self.user().and_then(|user| nearest(&user.aliases, url))
        };
        users.into_iter().fold(given, Given::or)
    }

    /// A credential helper runs outside the sandbox, so only a person's own command may name one.
    fn in_registry_config(&self, login: &Login, host: &str) -> Option<Given> {
        let text = login.registry_config.as_ref()?.expose_secret();
        let file = DockerConfig::parse(text)?.logins()?;
        let mut given = file.named(host).or_else(|| file.default_helper())?;
        given.source = "from the registry configuration that the app gives".into();
        Some(given).filter(|given| given.helper.is_none() || self.env.is_some())
    }

    fn user(&self) -> Option<&User> {
        let env = self.env.as_ref()?;
        Some(self.user.get_or_init(|| User::load(env)))
    }
}

fn nearest(aliases: &BTreeMap<String, (String, Given)>, url: &Url) -> Option<Given> {
    aliases
        .values()
        .filter_map(|(prefix, given)| Some((location::parse(prefix).ok()?, given)))
        .filter(|(prefix, _)| urls::is_below(url, prefix))
        .max_by_key(|(prefix, given)| {
            let length = prefix.path().trim_end_matches('/').len();
            (length, given.login.password.is_some())
        })
        .map(|(_, given)| given.clone())
}
