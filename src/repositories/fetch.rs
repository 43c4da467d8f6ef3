//! From a chart's name to its archive, through the store where that is allowed.
//!
//! The store holds two entries per chart. A [`Record`] answers "this version or range, asked with
//! these credentials"; it points to the archive, which is kept under the credentials of the place
//! it came from. Both are worked out anew for every request, so policy comes before the store.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use url::Url;

use super::access::Access;
use super::files::SIZE_SETTING;
use super::logins::Given;
use super::metadata::Metadata;
use super::registry::{self, Pick};
use super::store::{Key, sha256};
use super::version::Version;
use super::{Archive, Error, Login, Session, Wanted, location};
use crate::config::CacheUse;
use crate::task::{blocking, lock};
use crate::telemetry::{Phase, metrics};

/// How long an index, or the answer to a range, is believed.
const LIFE: Duration = Duration::from_secs(180);
/// How long a refresh waits for a repository before it takes a stored, pinned chart.
const PATIENCE: Duration = Duration::from_secs(10);

/// A URL, and how this request reaches it.
pub(super) struct Remote {
    pub url: Url,
    given: Given,
    pub access: Access,
}

enum Source {
    Indexed { name: String, version: String },
    Tagged(Pick),
    File,
}

/// An archive, and what the store needs to know about it.
#[derive(Clone)]
pub(super) struct Found {
    archive: Archive,
    record: Record,
}

#[derive(Clone, Deserialize, Serialize)]
struct Record {
    /// When the repository last gave this answer.
    seen: SystemTime,
    pinned: bool,
    /// Where the archive came from, without credentials.
    url: String,
    /// Stands for the whole URL and the archive's digest.
    content: Key,
}

impl Found {
    pub(super) fn seen_at(mut self, seen: SystemTime) -> Self {
        self.record.seen = seen;
        self
    }
}

impl Session {
    /// The chart that `wanted` names. Asking twice gives the same answer and costs nothing.
    pub async fn fetch(&self, wanted: &Wanted) -> Result<Archive, Error> {
        let (remote, source) = self.locate(wanted)?;
        let (name, version, digest) = match &source {
            Source::Indexed { name, version } => (name.as_str(), version.as_str(), ""),
            Source::Tagged(pick) => (
                "",
                pick.version.as_str(),
                pick.digest.as_deref().unwrap_or(""),
            ),
            Source::File => ("", "", ""),
        };
        let key = Key::of(&[
            b"record",
            &remote.access.identity.0,
            remote.url.as_str().as_bytes(),
            name.as_bytes(),
            version.as_bytes(),
            digest.as_bytes(),
        ]);
        let answer = lock(&self.0.answers).entry(key).or_default().clone();
        let what = format!(
            "fetching chart {name} {version} from {}",
            location::public(&remote.url)
        );
        let obtain = || async {
            let what = what.split_whitespace().collect::<Vec<_>>().join(" ");
            let _step = self.0.scope.progress.step(Phase::Charts, what);
            // Boxed, or every caller's future would be as large as the whole HTTP client's.
            Box::pin(self.obtain(key, &remote, &source)).await
        };
        answer.get_or_init(obtain).await.clone()
    }

    /// A remote value file, never cached; `None` for a 404.
    pub async fn download(&self, url: &str) -> Result<Option<Bytes>, Error> {
        let remote = self.remote(location::parse(url)?, &Login::default(), None)?;
        let shown = location::public(&remote.url);
        if remote.url.scheme() == "oci" {
            return Err(Error::chart(
                shown,
                "a value file's URL must start with https:// or http://",
            ));
        }
        let _step = self
            .0
            .scope
            .progress
            .step(Phase::Charts, format!("fetching {shown}"));
        let limit = self.0.scope.config.limits.sops_file_size;
        match self.get(&remote, limit, "limits.sopsFileSize").await {
            Err(Error::Status { status, .. }) if status == 404 => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn locate(&self, wanted: &Wanted) -> Result<(Remote, Source), Error> {
        let chart = wanted.chart.trim();
        let repo = wanted
            .repo
            .as_deref()
            .map(str::trim)
            .filter(|repo| !repo.is_empty());
        let version = match wanted.version.as_deref().unwrap_or_default().trim() {
            "" if wanted.devel => ">0.0.0-0",
            version => version,
        };
        let (url, name, alias) = match (repo, chart.split_once('/')) {
            _ if chart.contains("://") => (chart.to_owned(), None, None),
            (Some(repo), _) if repo.contains("://") => (repo.to_owned(), Some(chart), None),
            (Some(registry), _) => (format!("oci://{registry}"), Some(chart), None),
            (None, parts) => {
                let (alias, name) = parts.unwrap_or((chart, ""));
                let known = self.0.logins.alias(alias).filter(|_| !name.is_empty());
                let (url, given) = known.ok_or_else(|| Error::NoAlias {
                    chart: chart.into(),
                    alias: alias.into(),
                })?;
                (url, Some(name), Some(given))
            }
        };
        let mut url = location::parse(&url)?;
        let source = match name {
            _ if url.scheme() == "oci" => {
                if let Some(name) = name {
                    url.set_path(&format!("{}/{name}", url.path()));
                }
                let pick;
                (url, pick) = registry::split(url, version)?;
                Source::Tagged(pick)
            }
            Some(name) => {
                url.set_path(url.clone().path().trim_end_matches('/'));
                Source::Indexed {
                    name: name.into(),
                    version: version.into(),
                }
            }
            None => Source::File,
        };
        Ok((self.remote(url, &wanted.login, alias)?, source))
    }

    fn remote(&self, url: Url, login: &Login, alias: Option<Given>) -> Result<Remote, Error> {
        let given = self.0.logins.given(&url, login, alias);
        let access = Access::of(&self.0.scope, &url, &given)?;
        Ok(Remote { url, given, access })
    }

    /// A URL that the index of `from` names. The app's password goes along only to the same host,
    /// unless the app says otherwise; the operator's is looked up afresh.
    pub(super) fn linked(&self, from: &Remote, url: Url) -> Result<Remote, Error> {
        let mut given = from.given.clone();
        if !given.login.pass_credentials && !location::same_origin(&from.url, &url) {
            (given.login.username, given.login.password) = (None, None);
        }
        self.remote(url, &Login::default(), Some(given))
    }

    async fn obtain(&self, key: Key, remote: &Remote, source: &Source) -> Result<Archive, Error> {
        let stored = self.stored(key, remote).await;
        let good = |found: &Found| {
            found.record.pinned && self.reads_cache() || self.is_fresh(found.record.seen)
        };
        metrics::cache_lookup("chart", stored.as_ref().is_some_and(good));
        let fallback = match stored {
            Some(found) if good(&found) => return Ok(found.archive),
            stored => stored.filter(|found| found.record.pinned),
        };
        // Archives may need other credentials than their index, so projects share no answer here.
        let project = self.0.scope.project.as_bytes();
        let slot = self.0.shared.charts.slot(Key::of(&[&key.0, project]));
        let online = slot.get(self.0.began, good, self.pull(key, remote, source));
        let Some(fallback) = fallback else {
            return Ok(online.await?.archive);
        };
        let host = location::authority(&remote.url);
        if !lock(&self.0.down).contains(host) {
            let left = self
                .0
                .scope
                .deadline
                .map(|due| due.saturating_duration_since(Instant::now()));
            let patience = left.map_or(PATIENCE, |left| PATIENCE.min(left / 3));
            let cause = match tokio::time::timeout(patience, online).await {
                Ok(Err(error)) if error.is_passing() => error.to_string(),
                Err(_) => "timed out".into(),
                Ok(outcome) => return Ok(outcome?.archive),
            };
            tracing::warn!(
                host,
                cause,
                "repository is down; using its stored, pinned charts"
            );
            lock(&self.0.down).insert(host.into());
        }
        Ok(fallback.archive)
    }

    async fn stored(&self, key: Key, remote: &Remote) -> Option<Found> {
        let store = &self.0.shared.store;
        let record: Record = serde_json::from_slice(&store.get(key).await?).ok()?;
        let bytes = store.get(self.archive_key(remote, &record).ok()?).await?;
        let archive = self.describe(&record.url, bytes).await.ok()?;
        Some(Found { archive, record })
    }

    async fn pull(&self, key: Key, remote: &Remote, source: &Source) -> Result<Found, Error> {
        // Another request may have finished between the first look and taking the slot.
        if self.reads_cache()
            && let Some(found) = self.stored(key, remote).await
            && (found.record.pinned || self.is_fresh(found.record.seen))
        {
            return Ok(found);
        }
        let mut found = match source {
            Source::Indexed { name, version } => self.pull_indexed(remote, name, version).await?,
            Source::Tagged(pick) => self.pull_tagged(remote, pick).await?,
            Source::File => {
                let limit = self.0.scope.config.limits.chart_size;
                self.archive(remote, None, self.get(remote, limit, SIZE_SETTING))
                    .await?
            }
        };
        found.record.pinned = match source {
            Source::Indexed { version, .. } => Version::is_exact(version),
            Source::Tagged(pick) => pick.digest.is_some() || Version::is_exact(&pick.version),
            Source::File => remote
                .url
                .path()
                .ends_with(&format!("-{}.tgz", found.archive.version)),
        };
        if let Ok(record) = serde_json::to_vec(&found.record) {
            self.keep(key, record.into()).await;
        }
        Ok(found)
    }

    /// The archive at `remote`: from the store if its `digest` is known, or else by `download`.
    pub(super) async fn archive(
        &self,
        remote: &Remote,
        digest: Option<&String>,
        download: impl Future<Output = Result<Bytes, Error>>,
    ) -> Result<Found, Error> {
        let (seen, url) = (SystemTime::now(), location::public(&remote.url).to_string());
        let record = |digest: &str| Record {
            seen,
            pinned: false,
            url: url.clone(),
            content: Key::of(&[remote.url.as_str().as_bytes(), digest.as_bytes()]),
        };
        if let Some(record) = digest.map(|digest| record(digest))
            && self.0.scope.cache != CacheUse::Bypass
            && let Some(bytes) = self
                .0
                .shared
                .store
                .get(self.archive_key(remote, &record)?)
                .await
        {
            let archive = self.describe(&url, bytes).await?;
            return Ok(Found { archive, record });
        }
        let bytes = download.await?;
        let actual = sha256(&bytes);
        if digest.is_some_and(|digest| *digest != actual) {
            return Err(Error::Digest { url });
        }
        let (archive, record) = (self.describe(&url, bytes).await?, record(&actual));
        self.keep(self.archive_key(remote, &record)?, archive.bytes.clone())
            .await;
        Ok(Found { archive, record })
    }

    fn archive_key(&self, from: &Remote, record: &Record) -> Result<Key, Error> {
        let source = self.linked(from, location::parse(&record.url)?)?;
        Ok(Key::of(&[
            b"archive",
            &source.access.identity.0,
            &record.content.0,
        ]))
    }

    async fn describe(&self, url: &str, bytes: Bytes) -> Result<Archive, Error> {
        let (url, limits) = (url.to_owned(), self.0.scope.config.limits);
        blocking(move || {
            let Metadata { name, version, .. } = Metadata::of_archive(&url, &bytes, &limits)?;
            Ok(Archive {
                name,
                version,
                bytes,
            })
        })
        .await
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

    pub(super) async fn keep(&self, key: Key, content: Bytes) {
        if self.0.scope.cache != CacheUse::Bypass {
            let cap = self.0.scope.config.limits.chart_store_size;
            self.0.shared.store.put(key, content, cap).await;
        }
    }
}
