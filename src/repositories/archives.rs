//! Archives in the store, which holds two entries per chart.
//!
//! A [`Pointer`] answers "this version or range, asked with these credentials"; it points to the
//! archive, which is kept under the credentials of the place it came from. Both are worked out
//! anew for every request, so policy comes before the store.

use std::time::SystemTime;

use bytes::Bytes;

use super::found::{Archive, Found, Pointer, Remote};
use super::session::Session;
use super::{Error, location};
use crate::chart::check_whole;
use crate::chart::metadata::ChartYaml;
use crate::config::CacheUse;
use crate::digest::{Digest, Fields, sha256};
use crate::net::urls;
use crate::task::blocking;

impl Session {
    pub(super) async fn stored(&self, key: Digest, remote: &Remote) -> Option<Found> {
        let store = &self.0.shared.store;
        let pointer: Pointer = serde_json::from_slice(&store.get(key).await?).ok()?;
        let bytes = store.get(self.archive_key(remote, &pointer).ok()?).await?;
        let archive = self.describe(&pointer.url, bytes).await.ok()?;
        Some(Found { archive, pointer })
    }

    /// The archive at `remote`: from the store if its `digest` is known, or else by `download`.
    pub(super) async fn archive(
        &self,
        remote: &Remote,
        digest: Option<&String>,
        download: impl Future<Output = Result<Bytes, Error>>,
    ) -> Result<Found, Error> {
        let store = &self.0.shared.store;
        let (seen, url) = (SystemTime::now(), urls::public(&remote.url).to_string());
        let pointer = |digest: &str| Pointer {
            seen,
            pinned: false,
            stale_digest: false,
            url: url.clone(),
            content: Fields::default()
                .with(remote.url.as_str())
                .with(digest)
                .finish(),
        };
        if let Some(pointer) = digest.map(|digest| pointer(digest))
            && self.0.scope.cache != CacheUse::Bypass
            && let Some(bytes) = store.get(self.archive_key(remote, &pointer)?).await
        {
            let archive = self.describe(&url, bytes).await?;
            return Ok(Found { archive, pointer });
        }
        let bytes = download.await?;
        let actual = sha256(&bytes);
        if digest.is_some_and(|digest| *digest != actual) {
            return Err(Error::Digest { url, actual });
        }
        // Without a length or a digest, only the archive itself shows that it was cut short.
        let (name, whole, limits) = (url.clone(), bytes.clone(), self.0.scope.config.limits);
        blocking(move || check_whole(&name, &whole, &limits)).await?;
        let (archive, pointer) = (self.describe(&url, bytes).await?, pointer(&actual));
        self.keep(self.archive_key(remote, &pointer)?, archive.bytes.clone())
            .await;
        Ok(Found { archive, pointer })
    }

    fn archive_key(&self, from: &Remote, pointer: &Pointer) -> Result<Digest, Error> {
        let source = self.linked(from, location::parse(&pointer.url)?)?;
        let key = source.permit.key(&self.0.scope, "archive");
        Ok(key.with(pointer.content).finish())
    }

    async fn describe(&self, url: &str, bytes: Bytes) -> Result<Archive, Error> {
        let (url, limits) = (url.to_owned(), self.0.scope.config.limits);
        blocking(move || {
            let ChartYaml { name, version, .. } = ChartYaml::of_archive(&url, &bytes, &limits)?;
            Ok(Archive {
                name,
                version,
                bytes,
            })
        })
        .await
    }
}
