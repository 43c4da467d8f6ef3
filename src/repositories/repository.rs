//! Charts from an HTTP repository, found through its index.

use std::io::{self, Read};
use std::time::SystemTime;

use bytes::{Buf, Bytes};
use reqwest::header::{self, HeaderValue};
use reqwest::{Response, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use url::Url;

use super::access::Access;
use super::fetch::{Found, Remote};
use super::files::SIZE_SETTING;
use super::http::{self, Request};
use super::index::{Fault, Row, Table};
use super::store::Key;
use super::version::choose;
use super::{Error, Session, location};
use crate::task::{blocking, lock};
use crate::telemetry::{Phase, metrics};

/// A cut-down index.
#[derive(Clone)]
pub(super) struct Index {
    table: Table,
    stamp: Stamp,
}

/// The first line of a stored index.
#[derive(Clone, Deserialize, Serialize)]
struct Stamp {
    /// When the repository was asked.
    seen: SystemTime,
    etag: Option<String>,
}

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
                | Error::Status { .. },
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
                url: location::public(&repository.url).into(),
                name: name.into(),
            });
        }
        let versions: Vec<_> = rows.iter().map(|row| row.version).collect();
        let chart = format!("{name} in {}", location::public(&repository.url));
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
            let download = self.get(&remote, self.0.scope.config.limits.chart_size, SIZE_SETTING);
            self.archive(&remote, usable.then_some(&digest), download)
                .await?
        };
        Ok(found.seen_at(index.stamp.seen))
    }

    /// A whole file.
    pub(super) async fn get(
        &self,
        remote: &Remote,
        limit: u64,
        setting: &'static str,
    ) -> Result<Bytes, Error> {
        let request = Request::new(&self.0.scope, &remote.access, &remote.url);
        http::retry(&self.0.scope, || async {
            let response = self.0.shared.http.send(&request).await?;
            if response.status() != StatusCode::OK {
                return Err(request.refusal(&response));
            }
            http::body(&remote.url, response, limit, setting).await
        })
        .await
    }

    /// `renew` takes no index that is older than this request.
    async fn index(&self, repository: &Remote, renew: bool) -> Result<Index, Error> {
        let url = location::join(&repository.url, "index.yaml")?;
        let key = Key::of(&[
            b"index",
            &repository.access.identity.0,
            url.as_str().as_bytes(),
        ]);
        let slot = self.0.shared.indexes.slot(key);
        lock(&self.0.indexes).insert(key, slot.clone());
        let good = |index: &Index| match renew {
            true => index.stamp.seen >= self.0.began,
            false => self.is_fresh(index.stamp.seen),
        };
        let _step = self.0.scope.progress.step(
            Phase::Charts,
            format!("fetching {}", location::public(&url)),
        );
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
            let download = || self.download_index(&repository.access, &url, stored.as_ref());
            let index = http::retry(&self.0.scope, download).await?;
            if !index.table.may_hold_credentials() {
                self.keep(key, index.encode()).await;
            }
            Ok(index)
        };
        slot.get(self.0.began, good, fetch).await
    }

    async fn download_index(
        &self,
        access: &Access,
        url: &Url,
        stale: Option<&Index>,
    ) -> Result<Index, Error> {
        let seen = SystemTime::now();
        let limit = self.0.scope.config.limits.index_size;
        let mut request = Request::new(&self.0.scope, access, url);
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
                _ => return Err(request.refusal(&response)),
            };
            let shown = location::public(url).into();
            match table {
                Ok(table) => {
                    return Ok(Index {
                        table,
                        stamp: Stamp { seen, etag },
                    });
                }
                Err(Fault::Unusual) => thorough = true,
                Err(Fault::TooLarge) => return Err(Error::limit(shown, limit, "limits.indexSize")),
                Err(Fault::Malformed(cause)) => {
                    let cause = format!(
                        "is not a chart repository's index ({cause}); check the repository's URL"
                    );
                    return Err(Error::chart(shown, cause));
                }
            }
        }
    }
}

impl Index {
    fn encode(&self) -> Bytes {
        let stamp = serde_json::to_vec(&self.stamp).unwrap_or_default();
        [&stamp[..], b"\n", &self.table.0].concat().into()
    }

    fn decode(bytes: Bytes) -> Option<Self> {
        let end = memchr::memchr(b'\n', &bytes)?;
        Some(Self {
            stamp: serde_json::from_slice(&bytes[..end]).ok()?,
            table: Table(bytes.slice(end + 1..)),
        })
    }
}

/// Reads the body on a blocking thread while it arrives.
async fn cut_down(
    url: &Url,
    mut response: Response,
    limit: u64,
    thorough: bool,
) -> Result<Result<Table, Fault>, Error> {
    let gzip = response
        .headers()
        .get(header::CONTENT_ENCODING)
        .is_some_and(|name| name == "gzip");
    let (sender, chunks) = mpsc::channel(4);
    let reading = blocking(move || {
        let body = Body(chunks, Bytes::new());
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
    received.map_err(|error| http::transport_error(url, &error))?;
    Ok(table)
}

struct Body(mpsc::Receiver<Bytes>, Bytes);

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.1.is_empty() {
            match self.0.blocking_recv() {
                Some(chunk) => self.1 = chunk,
                None => return Ok(0),
            }
        }
        (&mut self.1).reader().read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};
    use std::time::Duration;

    use axum::http::HeaderMap;
    use axum::routing::get;

    use super::*;
    use crate::config::{Scope, Settings};
    use crate::repositories::{ChartFiles, Repositories, Wanted};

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
            let text = "{apiVersion: v1, entries: {c: [{version: 1.0.0, urls: [c.tgz]}]}}";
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
