//! What the process shares, and what one request remembers.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::{ACCEPT, HeaderValue};
use url::Url;

use super::Error;
use super::found::{Archive, Found, Remote};
use super::given::{Given, Login};
use super::index::Index;
use super::logins::Logins;
use super::permit::Permit;
use super::store::Store;
use crate::aws::Aws;
use crate::chart::SIZE_SETTING;
use crate::config::{CacheUse, Env, Scope, Settings};
use crate::digest::Digest;
use crate::net::{Client, urls};
use crate::process::Spawner;
use crate::task::{Flight, Flights};

/// How long an index, or the answer to a range, is believed.
const LIFE: Duration = Duration::from_secs(180);

/// The latest answer to one question, and the latest failure with its time.
type Latest<T> = (Option<T>, Option<(SystemTime, Error)>);

/// Process-wide store and clients.
pub struct Repositories(Arc<Clients>);

pub(super) struct Clients {
    pub env: Env,
    pub aws: Aws,
    pub spawner: Spawner,
    pub http: Client,
    pub store: Store,
    pub indexes: Flights<Digest, Latest<Index>>,
    pub charts: Flights<Digest, Latest<Found>>,
}

impl Repositories {
    /// Does no I/O.
    pub fn new(settings: &Settings, aws: Aws, spawner: Spawner) -> Self {
        Self(Arc::new(Clients {
            env: settings.env.clone(),
            aws,
            spawner,
            http: Client::new(&settings.env),
            store: Store::new(&settings.cache_dir),
            indexes: Flights::default(),
            charts: Flights::default(),
        }))
    }

    /// Starts one request's use of charts.
    pub fn session(&self, scope: &Scope) -> Session {
        Session(Arc::new(SessionState {
            shared: self.0.clone(),
            scope: scope.clone(),
            began: SystemTime::now(),
            logins: Logins::new(scope, &self.0.env),
            answers: Flights::default(),
            indexes: Mutex::default(),
            down: Mutex::default(),
            builds: Flights::default(),
        }))
    }
}

/// One request's aliases and logins. An index or chart is asked for at most once per session.
#[derive(Clone)]
pub struct Session(pub(super) Arc<SessionState>);

pub(super) struct SessionState {
    pub shared: Arc<Clients>,
    pub scope: Scope,
    pub began: SystemTime,
    pub logins: Logins,
    pub answers: Flights<Digest, Option<Result<Archive, Error>>>,
    /// Keeps the indexes that this request has used in memory until it ends.
    pub indexes: Mutex<HashMap<Digest, Flight<Latest<Index>>>>,
    /// Hosts that a refresh has waited for in vain.
    pub down: Mutex<HashSet<String>>,
    /// Whose turn it is to build each chart's dependencies.
    pub builds: Flights<PathBuf, ()>,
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

    /// `helm repo remove`. Releases that wait for helm can still use the alias.
    pub fn remove_repository(&self, alias: &str) {
        self.0.logins.unlist(alias);
    }

    /// `helm repo list`: each alias and its URL.
    pub fn repositories(&self) -> Vec<(String, String)> {
        self.0.logins.listed()
    }

    /// Whether the request itself has added this alias.
    pub fn has_added(&self, alias: &str) -> bool {
        self.0.logins.has_added(alias)
    }

    /// The URL behind an alias: the request's, else the operator's, else, where `Scope::as_user`,
    /// the user's own.
    pub fn repository(&self, alias: &str) -> Option<String> {
        self.0.logins.alias(alias).map(|(url, _)| url)
    }

    pub(super) fn remote(
        &self,
        url: Url,
        login: &Login,
        alias: Option<Given>,
    ) -> Result<Remote, Error> {
        let given = self.0.logins.given(&url, login, alias);
        let permit = Permit::of(&self.0.scope, &url, &given)?;
        Ok(Remote { url, given, permit })
    }

    /// A URL that the index of `from` names. The app's password goes along only to the same host,
    /// unless the app says otherwise; the operator's is looked up afresh.
    pub(super) fn linked(&self, from: &Remote, url: Url) -> Result<Remote, Error> {
        let mut given = from.given.clone();
        if !given.login.pass_credentials && !urls::same_origin(&from.url, &url) {
            (given.login.username, given.login.password) = (None, None);
        }
        self.remote(url, &Login::default(), Some(given))
    }

    /// A whole file, within a limit and its name.
    pub(super) async fn get(
        &self,
        remote: &Remote,
        limit: (u64, &'static str),
    ) -> Result<Bytes, Error> {
        let (scope, http) = (&self.0.scope, &self.0.shared.http);
        let request = remote.permit.request(scope, &remote.url);
        Ok(http.read(scope, &request, limit).await?.1)
    }

    /// A chart's archive. Some servers send it only when asked as helm asks.
    pub(super) async fn get_archive(&self, remote: &Remote) -> Result<Bytes, Error> {
        let (scope, http) = (&self.0.scope, &self.0.shared.http);
        let mut request = remote.permit.request(scope, &remote.url);
        let types = HeaderValue::from_static("application/gzip,application/octet-stream");
        request.headers.insert(ACCEPT, types);
        Ok(http.read(scope, &request, self.chart_limit()).await?.1)
    }

    pub(super) fn chart_limit(&self) -> (u64, &'static str) {
        (self.0.scope.config.limits.chart_size, SIZE_SETTING)
    }

    /// An answer that is `good`, a failure newer than this request, or else the outcome of `fetch`.
    pub(super) async fn latest<T: Clone>(
        &self,
        flight: &Flight<Latest<T>>,
        good: impl Fn(&T) -> bool,
        fetch: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut latest = flight.lock().await;
        match &*latest {
            (Some(answer), _) if good(answer) => return Ok(answer.clone()),
            (_, Some((time, error))) if *time >= self.0.began => return Err(error.clone()),
            _ => {}
        }
        let outcome = fetch.await;
        match &outcome {
            Ok(answer) => *latest = (Some(answer.clone()), None),
            Err(error) => latest.1 = Some((SystemTime::now(), error.clone())),
        }
        outcome
    }

    pub(super) fn reads_cache(&self) -> bool {
        self.0.scope.cache == CacheUse::Normal
    }

    /// Whether what a repository said at `seen` will do for this request.
    pub(super) fn is_fresh(&self, seen: SystemTime) -> bool {
        let life = if self.reads_cache() {
            LIFE
        } else {
            Duration::ZERO
        };
        seen + life >= self.0.began && seen <= SystemTime::now()
    }

    pub(super) async fn keep(&self, key: Digest, content: Bytes) {
        if self.0.scope.cache != CacheUse::Bypass {
            let cap = self.0.scope.config.limits.chart_store_size;
            self.0.shared.store.put(key, content, cap).await;
        }
    }
}
