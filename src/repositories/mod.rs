//! Charts from repositories and registries, and their store.
//!
//! [`Session::fetch`] works out a request's credentials, looks in the store, and otherwise asks a
//! repository or a registry. [`Session::dependencies`] builds on it.

mod access;
mod address;
mod dependencies;
mod error;
mod fetch;
mod files;
mod flight;
mod http;
mod ignore;
mod index;
mod location;
mod logins;
mod metadata;
mod registry;
mod repository;
mod store;
mod tls;
mod user;
mod version;

pub use access::ecr_registry;
pub(crate) use address::check_host;
pub use dependencies::dependency_urls;
pub use error::Error;
pub use files::ChartFiles;
pub use logins::Login;
pub use user::registry_config;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use bytes::Bytes;
use tokio::sync::OnceCell;

use crate::aws::Aws;
use crate::config::{Env, Scope, Settings};
use crate::process::Spawner;
use flight::{Flights, Slot};
use store::Key;

/// Process-wide store and clients.
pub struct Repositories(Arc<Shared>);

struct Shared {
    env: Env,
    aws: Aws,
    spawner: Spawner,
    http: http::Http,
    store: store::Store,
    indexes: Flights<repository::Index>,
    charts: Flights<fetch::Found>,
}

impl Repositories {
    /// Does no I/O.
    pub fn new(settings: &Settings, aws: Aws, spawner: Spawner) -> Self {
        Self(Arc::new(Shared {
            env: settings.env.clone(),
            aws,
            spawner,
            http: http::Http::new(&settings.env),
            store: store::Store::new(&settings.cache_dir),
            indexes: Flights::new(),
            charts: Flights::new(),
        }))
    }

    /// Starts one request's use of charts.
    pub fn session(&self, scope: &Scope) -> Session {
        Session(Arc::new(State {
            shared: self.0.clone(),
            scope: scope.clone(),
            began: SystemTime::now(),
            logins: logins::Logins::new(scope.as_user.then(|| self.0.env.clone())),
            answers: Mutex::default(),
            indexes: Mutex::default(),
            down: Mutex::default(),
            builds: Mutex::default(),
        }))
    }
}

/// A chart as helm's command line names it.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// `ALIAS/NAME`, `oci://…` (with tag or digest, or without), an archive's URL, or a bare name
    /// with `repo`.
    pub chart: String,
    /// `--repo`: `http(s)://`, `oci://`, or a registry without a scheme, as Argo CD writes it.
    pub repo: Option<String>,
    /// A version or range.
    pub version: Option<String>,
    /// Without a version, take prereleases too.
    pub devel: bool,
    /// What the command line itself gives.
    pub login: Login,
}

/// A packaged chart.
#[derive(Clone, Debug)]
pub struct Archive {
    /// The name in its `Chart.yaml`; safe as a file name.
    pub name: String,
    /// The version in its `Chart.yaml`; safe in a file name.
    pub version: String,
    /// The `.tgz`.
    pub bytes: Bytes,
}

/// When a chart's dependencies are fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependencies {
    /// As native Helm: build only if one is missing from charts/.
    Missing,
    /// `helm dependency build`.
    Build,
    /// `helm dependency update`.
    Update,
}

/// One request's aliases and logins. An index or chart is asked for at most once per session.
#[derive(Clone)]
pub struct Session(Arc<State>);

type Answer = Arc<OnceCell<Result<Archive, Error>>>;

struct State {
    shared: Arc<Shared>,
    scope: Scope,
    began: SystemTime,
    logins: logins::Logins,
    answers: Mutex<HashMap<Key, Answer>>,
    /// Keeps the indexes that this request has used in memory until it ends.
    indexes: Mutex<HashMap<Key, Arc<Slot<repository::Index>>>>,
    /// Hosts that a refresh has waited for in vain.
    down: Mutex<HashSet<String>>,
    /// Whose turn it is to build each chart's dependencies.
    builds: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>,
}

impl Session {
    /// `helm repo add`: records the alias and fetches nothing. An alias of a foreign scheme is
    /// recorded too, and this and every later use of it return `ForeignScheme`.
    pub fn add_repository(&self, alias: &str, url: &str, login: Login) -> Result<(), Error> {
        self.0.logins.add_alias(alias, url, login)
    }

    /// `helm registry login`: records the login. What it leaves open stays as it was.
    pub fn registry_login(&self, host: &str, login: Login) {
        self.0.logins.add_registry(host, login);
    }

    /// The URL behind an alias, the user's own `helm repo add`s included where `Scope::as_user`.
    pub fn repository(&self, alias: &str) -> Option<String> {
        self.0.logins.alias(alias).map(|(url, _)| url)
    }
}
