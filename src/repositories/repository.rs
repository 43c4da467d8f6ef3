//! Charts from an HTTP repository, found through its index.

use std::time::SystemTime;

use bytes::Bytes;
use futures::StreamExt;
use reqwest::header::{self, HeaderValue};
use reqwest::{Response, StatusCode};
use tokio::sync::mpsc;
use tokio_util::io::{StreamReader, SyncIoBridge};
use url::Url;

use super::found::{Found, Remote};
use super::given::Login;
use super::index::{Index, Row, Stamp, Table, Unread};
use super::permit::Permit;
use super::session::Session;
use super::version::{Version, choose};
use super::{Error, location};
use crate::net::{self, retry_download, urls};
use crate::task::{blocking, lock};
use crate::telemetry::{Phase, metrics};

impl Session {
    /// `version` is a version or a range.
    pub(super) async fn pull_indexed(
        &self,
        repository: &Remote,
        name: &str,
        version: &str,
    ) -> Result<Found, Error> {
        let index = self.index(repository, false).await?;
        match self.pull_listed(repository, &index, name, version).await {
            // The chart may have been published or replaced since the index was stored.
            Err(
                Error::NoVersion { .. }
                | Error::NoChart { .. }
                | Error::Digest { .. }
                | Error::Net(net::Error::Status {
                    retry_after: None, ..
                }),
            ) if index.stamp.seen < self.0.began => {
                let index = self.index(repository, true).await?;
                self.pull_listed(repository, &index, name, version).await
            }
            outcome => outcome,
        }
    }

    async fn pull_listed(
        &self,
        repository: &Remote,
        index: &Index,
        name: &str,
        version: &str,
    ) -> Result<Found, Error> {
        let rows = index.table.rows(name);
        if rows.is_empty() {
            return Err(Error::NoChart {
                url: urls::public(&repository.url).into(),
                name: name.into(),
            });
        }
        let versions: Vec<_> = rows.iter().map(|row| row.version).collect();
        let chart = format!("{name} in {}", urls::public(&repository.url));
        let chosen = choose(&chart, &versions, version)?;
        let Row { url, digest, .. } = rows[chosen];
        let url = location::join(&repository.url, url)?;
        let found = if url.scheme() == "oci" {
            let (url, mut pick) = super::registry::split(url, "")?;
            if pick.version.is_empty() && pick.digest.is_none() {
                pick.version = versions[chosen].into();
            }
            self.pull_tagged(&self.linked(repository, url)?, &pick)
                .await?
        } else {
            let digest = digest.trim_start_matches("sha256:").to_ascii_lowercase();
            // Some servers put other things there, and helm never looks.
            let usable = digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit());
            let remote = self.linked(repository, url)?;
            let first = self.archive(
                &remote,
                usable.then_some(&digest),
                self.get_archive(&remote),
            );
            match first.await {
                // Public repositories replace archives and leave the index, and helm never looks.
                // An accident in transit would not happen twice alike.
                Err(Error::Digest { url, actual }) if index.stamp.seen >= self.0.began => {
                    let again = self.archive(&remote, Some(&actual), self.get_archive(&remote));
                    let mut found = again.await?;
                    if found.archive.name != name
                        || Version::parse(&found.archive.version)
                            != Version::parse(versions[chosen])
                    {
                        return Err(Error::Digest { url, actual });
                    }
                    found.pointer.stale_digest = true;
                    found
                }
                outcome => outcome?,
            }
        };
        Ok(found.seen_at(index.stamp.seen))
    }

    /// The whole index behind an alias, for a helm that searches it. It is not stored. `None` for
    /// a registry, which has none.
    pub async fn whole_index(&self, alias: &str) -> Result<Option<Bytes>, Error> {
        let Some((url, given)) = self.0.logins.alias(alias) else {
            return Ok(None);
        };
        let url = location::parse(&url)?;
        if url.scheme() == "oci" {
            return Ok(None);
        }
        let mut remote = self.remote(url, &Login::default(), Some(given))?;
        // This makes sure that it is an index, and no other page of some inner host.
        self.index(&remote, false).await?;
        remote.url = location::join(&remote.url, "index.yaml")?;
        let limit = self.0.scope.config.limits.index_size;
        self.get(&remote, (limit, "limits.indexSize"))
            .await
            .map(Some)
    }

    /// `renew` takes no index that is older than this request.
    async fn index(&self, repository: &Remote, renew: bool) -> Result<Index, Error> {
        let url = location::join(&repository.url, "index.yaml")?;
        let key = repository.permit.key(&self.0.scope, "index");
        let key = key.with(url.as_str()).finish();
        let flight = self.0.shared.indexes.join(key);
        lock(&self.0.indexes).insert(key, flight.clone());
        let good = |index: &Index| match renew {
            true => index.stamp.seen >= self.0.began,
            false => self.is_fresh(index.stamp.seen),
        };
        let _step = self
            .0
            .scope
            .progress
            .step(Phase::Charts, format!("fetching {}", urls::public(&url)));
        let fetch = async {
            let reuse = !renew && self.reads_cache();
            let stored = if reuse {
                self.0.shared.store.get(key).await
            } else {
                None
            };
            let stored = stored.and_then(Index::decode);
            metrics::cache_lookup("index", stored.as_ref().is_some_and(good));
            if let Some(index) = stored.as_ref().filter(|index| good(index)) {
                return Ok(index.clone());
            }
            let download = || self.download_index(&repository.permit, &url, stored.as_ref());
            let index = retry_download(&self.0.scope, Error::of_request, download).await?;
            if !index.table.may_hold_credentials() {
                self.keep(key, index.encode()).await;
            }
            Ok(index)
        };
        self.latest(&flight, good, fetch).await
    }

    async fn download_index(
        &self,
        permit: &Permit,
        url: &Url,
        stale: Option<&Index>,
    ) -> Result<Index, Error> {
        let seen = SystemTime::now();
        let limit = self.0.scope.config.limits.index_size;
        let mut request = permit.request(&self.0.scope, url);
        request
            .headers
            .insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        if let Some(etag) = stale.and_then(|index| index.stamp.etag.as_ref()?.parse().ok()) {
            request.headers.insert(header::IF_NONE_MATCH, etag);
        }
        let mut thorough = false;
        loop {
            let response = self.0.shared.http.send(&request).await?;
            let etag = response.headers().get(header::ETAG);
            let etag = etag.and_then(|etag| Some(etag.to_str().ok()?.to_owned()));
            let table = match (response.status(), stale) {
                (StatusCode::NOT_MODIFIED, Some(stale)) => Ok(stale.table.clone()),
                (StatusCode::OK, _) => cut_down(url, response, limit, thorough).await?,
                _ => return Err(request.refusal(&response).into()),
            };
            match table {
                Ok(table) => {
                    return Ok(Index {
                        table,
                        stamp: Stamp { seen, etag },
                    });
                }
                Err(Unread::Unusual) => thorough = true,
                Err(Unread::TooLarge) => {
                    return Err(net::Error::too_large(url, limit, "limits.indexSize").into());
                }
                Err(Unread::Malformed(cause)) => {
                    let cause = format!(
                        "is not a chart repository's index ({cause}); check the repository's URL"
                    );
                    return Err(Error::invalid(urls::public(url), cause));
                }
            }
        }
    }
}

/// Reads the body on a blocking thread while it arrives.
async fn cut_down(
    url: &Url,
    mut response: Response,
    limit: u64,
    thorough: bool,
) -> Result<Result<Table, Unread>, Error> {
    let gzip = response
        .headers()
        .get(header::CONTENT_ENCODING)
        .is_some_and(|name| name == "gzip");
    let (sender, mut chunks) = mpsc::channel::<Bytes>(4);
    let chunks = futures::stream::poll_fn(move |context| chunks.poll_recv(context));
    let body = SyncIoBridge::new(StreamReader::new(chunks.map(std::io::Result::Ok)));
    let reading = blocking(move || {
        if gzip {
            Table::read(flate2::read::MultiGzDecoder::new(body), limit, thorough)
        } else {
            Table::read(body, limit, thorough)
        }
    });
    let receiving = async move {
        while let Some(chunk) = response.chunk().await? {
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
        Ok(())
    };
    // To the reader a broken connection looks like the end of the text, so that fault comes first.
    let (table, received) = tokio::join!(reading, receiving);
    received.map_err(|error| net::Error::transport(url, &error))?;
    Ok(table)
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};
    use std::time::Duration;

    use axum::http::HeaderMap;
    use axum::routing::get;

    use super::*;
    use crate::chart::ChartFiles;
    use crate::config::{Scope, Settings};
    use crate::repositories::{Repositories, Wanted};

    #[tokio::test]
    async fn after_three_minutes_a_range_asks_whether_the_index_changed() {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = asked.clone();
        let index = async move |headers: HeaderMap| {
            let known = headers
                .get(header::IF_NONE_MATCH)
                .is_some_and(|tag| tag == "\"1\"");
            let status = if known {
                StatusCode::NOT_MODIFIED
            } else {
                StatusCode::OK
            };
            lock(&log).push(status.as_u16());
            let text = "{apiVersion: v1, entries: {c: [{name: c, version: 1.0.0, urls: [c.tgz]}]}}";
            (status, [(header::ETAG, "\"1\"")], text)
        };
        let files = [("Chart.yaml".into(), "{name: c, version: 1.0.0}".into())];
        let archive = ChartFiles(files.into()).pack("c").unwrap();
        let routes = axum::Router::new()
            .route("/index.yaml", get(index))
            .route("/c.tgz", get(async move || archive));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let repo = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());

        let cache = tempfile::tempdir().unwrap();
        let env = [
            ("TIPHYS_CACHE_DIR", cache.path().to_str().unwrap()),
            ("TIPHYS_SANDBOX", "off"),
        ];
        let settings = Settings::from_env(env.into_iter().collect()).unwrap();
        let spawner = crate::process::Spawner::new(&settings).unwrap();
        let charts = Repositories::new(&settings, crate::aws::Aws::new(&settings.env), spawner);
        for (version, later, answers) in [
            ("^1", 0, &[200][..]),
            ("1.0.0", 60, &[200]),
            ("^1", 60, &[200]),
            ("1.0.0", 9999, &[200]),
            ("^1", 181, &[200, 304]),
        ] {
            let mut session = charts.session(&Scope::new(Arc::default(), ""));
            Arc::get_mut(&mut session.0).unwrap().began += Duration::from_secs(later);
            let wanted = Wanted {
                chart: "c".into(),
                repo: Some(repo.clone()),
                version: Some(version.into()),
                ..Wanted::default()
            };
            assert_eq!(session.fetch(&wanted).await.unwrap().version, "1.0.0");
            assert_eq!(*lock(&asked), answers, "{version} after {later} s");
        }
    }
}
