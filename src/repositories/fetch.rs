//! From a chart's name to its archive, through the store where that is allowed.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::found::{Archive, Found, Remote};
use super::given::Login;
use super::registry::{self, Pick};
use super::session::Session;
use super::version::Version;
use super::{Error, location};
use crate::digest::{Digest, Fields};
use crate::net::urls;
use crate::task::lock;
use crate::telemetry::{Phase, metrics};

/// How long a refresh waits for a repository before it takes a stored, pinned chart.
const PATIENCE: Duration = Duration::from_secs(10);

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

/// How a chart is found at its URL.
enum Way {
    Indexed { name: String, version: String },
    Tagged(Pick),
    File,
}

impl Session {
    /// The chart that `wanted` names. Asking twice gives the same answer and costs nothing.
    pub async fn fetch(&self, wanted: &Wanted) -> Result<Archive, Error> {
        let (remote, way) = self.locate(wanted)?;
        let (name, version, digest) = match &way {
            Way::Indexed { name, version } => (name.as_str(), version.as_str(), ""),
            Way::Tagged(pick) => (
                "",
                pick.version.as_str(),
                pick.digest.as_deref().unwrap_or(""),
            ),
            Way::File => ("", "", ""),
        };
        let key = remote.permit.key(&self.0.scope, "pointer");
        let key = key
            .with_all([remote.url.as_str(), name, version, digest])
            .finish();
        let what = format!(
            "fetching chart {name} {version} from {}",
            urls::public(&remote.url)
        );
        let obtain = async {
            let what = what.split_whitespace().collect::<Vec<_>>().join(" ");
            let _step = self.0.scope.progress.step(Phase::Charts, what);
            // Boxed, or every caller's future would be as large as the whole HTTP client's.
            let Found { archive, pointer } = Box::pin(self.obtain(key, &remote, &way)).await?;
            if pointer.stale_digest {
                let message = format!(
                    "{} is not the archive whose digest its index gives, and is used as helm would \
                     use it; ask its publisher to rebuild the index",
                    pointer.url
                );
                self.0.scope.warnings.add("stale-digest", message);
            }
            Ok(archive)
        };
        self.0.answers.once(key, obtain).await
    }

    /// A remote value file, never cached; `None` for a 404. With `port_rules` it follows redirects
    /// only to listed ports.
    pub async fn download(&self, url: &str, port_rules: bool) -> Result<Option<Bytes>, Error> {
        let remote = self.remote(location::parse(url)?, &Login::default(), None)?;
        let shown = urls::public(&remote.url);
        if remote.url.scheme() == "oci" {
            return Err(Error::invalid(
                shown,
                "a value file's URL must start with https:// or http://",
            ));
        }
        let _step = self
            .0
            .scope
            .progress
            .step(Phase::Charts, format!("fetching {shown}"));
        let scope = &self.0.scope;
        let limit = (scope.config.limits.sops_file_size, "limits.sopsFileSize");
        let mut request = remote.permit.request(scope, &remote.url);
        if port_rules {
            request = request.within_ports(scope);
        }
        match self.0.shared.http.read(scope, &request, limit).await {
            Err(error) if error.is_not_found() => Ok(None),
            outcome => Ok(Some(outcome?.1)),
        }
    }

    fn locate(&self, wanted: &Wanted) -> Result<(Remote, Way), Error> {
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
        let way = match name {
            _ if url.scheme() == "oci" => {
                if let Some(name) = name {
                    url.set_path(&format!("{}/{name}", url.path()));
                }
                let pick;
                (url, pick) = registry::split(url, version)?;
                Way::Tagged(pick)
            }
            Some(name) => {
                url.set_path(url.clone().path().trim_end_matches('/'));
                Way::Indexed {
                    name: name.into(),
                    version: version.into(),
                }
            }
            None => Way::File,
        };
        Ok((self.remote(url, &wanted.login, alias)?, way))
    }

    async fn obtain(&self, key: Digest, remote: &Remote, way: &Way) -> Result<Found, Error> {
        let stored = self.stored(key, remote).await;
        let good = |found: &Found| {
            found.pointer.pinned && self.reads_cache() || self.is_fresh(found.pointer.seen)
        };
        metrics::cache_lookup("chart", stored.as_ref().is_some_and(good));
        let fallback = match stored {
            Some(found) if good(&found) => return Ok(found),
            stored => stored.filter(|found| found.pointer.pinned),
        };
        // Archives may need other credentials than their index, so projects share no answer here.
        let question = Fields::default().with(key).with(&self.0.scope.project);
        let flight = self.0.shared.charts.join(question.finish());
        let online = self.latest(&flight, good, self.pull(key, remote, way));
        let Some(fallback) = fallback else {
            return online.await;
        };
        let host = urls::authority(&remote.url);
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
                Ok(outcome) => return outcome,
            };
            tracing::warn!(
                host,
                cause,
                "repository is down; using its stored, pinned charts"
            );
            lock(&self.0.down).insert(host.into());
        }
        Ok(fallback)
    }

    async fn pull(&self, key: Digest, remote: &Remote, way: &Way) -> Result<Found, Error> {
        // Another request may have finished between the first look and joining the flight.
        if self.reads_cache()
            && let Some(found) = self.stored(key, remote).await
            && (found.pointer.pinned || self.is_fresh(found.pointer.seen))
        {
            return Ok(found);
        }
        let mut found = match way {
            Way::Indexed { name, version } => self.pull_indexed(remote, name, version).await?,
            Way::Tagged(pick) => self.pull_tagged(remote, pick).await?,
            Way::File => self.archive(remote, None, self.get_archive(remote)).await?,
        };
        found.pointer.pinned = match way {
            Way::Indexed { version, .. } => Version::is_exact(version),
            Way::Tagged(pick) => pick.digest.is_some() || Version::is_exact(&pick.version),
            Way::File => remote
                .url
                .path()
                .ends_with(&format!("-{}.tgz", found.archive.version)),
        };
        if let Ok(pointer) = serde_json::to_vec(&found.pointer) {
            self.keep(key, pointer.into()).await;
        }
        Ok(found)
    }
}
