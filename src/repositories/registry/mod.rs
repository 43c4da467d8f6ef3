//! Charts from an OCI registry.

mod auth;

use std::time::SystemTime;

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderValue};
use serde::Deserialize;
use url::Url;

use super::found::{Found, Remote};
use super::permit::Permit;
use super::session::Session;
use super::version::{Version, choose};
use super::{Error, docker, location};
use crate::digest::sha256;
use crate::net::{self, urls};
use auth::{Attempt, Challenge, json};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.v2+json";
const CHART_TYPES: [&str; 2] = [
    "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
    "application/tar+gzip",
];
const MAX_PAGES: usize = 1000;
const MAX_INDEXED: usize = 8;

/// Which chart of a registry's repository is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pick {
    /// A version, a range, or empty.
    pub version: String,
    /// The manifest's SHA-256.
    pub digest: Option<String>,
}

/// Takes the tag and the digest off an `oci://` reference.
pub(super) fn split(mut url: Url, version: &str) -> Result<(Url, Pick), Error> {
    let fault = |cause: &str| Error::invalid(urls::public(&url), cause);
    let path = url.path().to_owned();
    let (path, digest) = path
        .split_once('@')
        .map_or((&*path, None), |(path, digest)| (path, Some(digest)));
    let (path, tag) = path.split_once(':').unwrap_or((path, ""));
    let tag = tag.replace('_', "+");
    if !tag.is_empty() && !version.is_empty() && tag != version {
        return Err(fault(&format!(
            "its tag is not the version {version}; give only one of them"
        )));
    }
    let digest = digest
        .map(|digest| {
            hex_digest(digest).ok_or_else(|| fault("its digest is not sha256: and 64 hex digits"))
        })
        .transpose()?;
    let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    let plain = |part: &&str| {
        part.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    if parts.is_empty() || !parts.iter().all(plain) {
        return Err(fault(
            "is not a chart's reference; write oci://HOST/PATH/NAME",
        ));
    }
    let pick = Pick {
        version: if version.is_empty() {
            tag
        } else {
            version.into()
        },
        digest: digest.map(Into::into),
    };
    url.set_path(&format!("/{}", parts.join("/")));
    Ok((url, pick))
}

fn hex_digest(text: &str) -> Option<&str> {
    let hex = text.strip_prefix("sha256:")?;
    (hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(hex)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OciManifest {
    layers: Option<Vec<OciDescriptor>>,
    manifests: Option<Vec<OciDescriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OciDescriptor {
    media_type: String,
    digest: String,
}

impl Session {
    pub(super) async fn pull_tagged(&self, remote: &Remote, pick: &Pick) -> Result<Found, Error> {
        let seen = SystemTime::now();
        let mut registry = Registry::new(self, remote)?;
        let shown = urls::public(&remote.url);
        let tag = |version: &str| version.replace('+', "_");
        let is_version = Version::parse(&pick.version).is_some();
        let manifest = if let Some(digest) = &pick.digest {
            // As in helm, a tag beside a digest need not exist, but must not name something else.
            if is_version
                && let Ok(tagged) = registry.manifest(&tag(&pick.version)).await
                && sha256(&tagged) != *digest
            {
                let cause = format!(
                    "version {} has another digest than the reference names",
                    pick.version
                );
                return Err(Error::invalid(shown, cause));
            }
            registry.manifest(&format!("sha256:{digest}")).await?
        } else if is_version {
            registry.manifest(&tag(&pick.version)).await?
        } else {
            let versions = registry.versions().await?;
            let versions: Vec<_> = versions.iter().map(String::as_str).collect();
            let version = versions[choose(shown.as_str(), &versions, &pick.version)?];
            registry.manifest(&tag(version)).await?
        };
        let digest = registry.chart_layer(&manifest).await?;
        let download = async {
            let url = registry.url(&format!("blobs/sha256:{digest}"));
            Ok(registry.get(&url, "*/*").await?.1)
        };
        Ok(self
            .archive(remote, Some(&digest), download)
            .await?
            .seen_at(seen))
    }
}

/// A conversation with a registry about one of its repositories.
struct Registry<'a> {
    session: &'a Session,
    remote: &'a Remote,
    /// The remote's, reaching the registry's whole API.
    permit: Permit,
    authorization: Option<HeaderValue>,
}

impl<'a> Registry<'a> {
    fn new(session: &'a Session, remote: &'a Remote) -> Result<Self, Error> {
        let mut permit = remote.permit.clone();
        let scheme = if permit.plain_http { "http" } else { "https" };
        let host = docker::registry_name(urls::authority(&remote.url));
        permit.reach = location::parse(&format!("{scheme}://{host}"))?;
        Ok(Self {
            session,
            remote,
            permit,
            authorization: None,
        })
    }

    fn url(&self, below: &str) -> Url {
        let mut url = self.permit.reach.clone();
        url.set_path(&format!("/v2{}/{below}", self.remote.url.path()));
        url
    }

    fn fault(&self, cause: &str) -> Error {
        Error::invalid(urls::public(&self.remote.url), cause)
    }

    /// The tags that are strict semantic versions.
    async fn versions(&mut self) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut url, mut versions) = (self.url("tags/list"), Vec::new());
        let mut bytes = 0;
        for _ in 0..MAX_PAGES {
            let (headers, body) = self.get(&url, "application/json").await?;
            bytes += body.len() as u64;
            let limit = self.session.0.scope.config.limits.index_size;
            if bytes > limit {
                return Err(net::Error::too_large(&url, limit, "limits.indexSize").into());
            }
            let tags = json::<Page>(&self.remote.url, &body)?
                .tags
                .into_iter()
                .flatten();
            let tags = tags.map(|tag| tag.replace('_', "+"));
            versions.extend(tags.filter(|tag| semver::Version::parse(tag).is_ok()));
            let link = headers
                .get(header::LINK)
                .and_then(|link| link.to_str().ok());
            let Some((next, _)) = link.and_then(|link| link.strip_prefix('<')?.split_once('>'))
            else {
                return Ok(versions);
            };
            // Only the place in the list is taken, so the credentials stay with this repository.
            let next = url
                .join(next)
                .map_err(|_| self.fault("lists its tags with a malformed link"))?;
            url.set_query(next.query());
        }
        Err(self.fault("has too many tags; give an exact version"))
    }

    async fn manifest(&mut self, reference: &str) -> Result<Bytes, Error> {
        let url = self.url(&format!("manifests/{reference}"));
        let (_, bytes) = self
            .get(&url, MANIFEST_TYPES)
            .await
            .map_err(|error| match error {
                Error::Net(error) if error.is_not_found() => Error::NoVersion {
                    chart: urls::public(&self.remote.url).into(),
                    wanted: reference.replace('_', "+"),
                    newest: String::new(),
                },
                other => other,
            })?;
        let actual = sha256(&bytes);
        if hex_digest(reference).is_some_and(|digest| digest != actual) {
            let url = url.into();
            return Err(Error::Digest { url, actual });
        }
        Ok(bytes)
    }

    /// The digest of the chart in a manifest, or in one of the manifests that an index lists.
    async fn chart_layer(&mut self, manifest: &[u8]) -> Result<String, Error> {
        let layer = |manifest: &OciManifest| {
            let mut layers = manifest.layers.iter().flatten();
            let layer = layers.rfind(|layer| CHART_TYPES.contains(&layer.media_type.as_str()))?;
            hex_digest(&layer.digest).map(str::to_owned)
        };
        let manifest: OciManifest = json(&self.remote.url, manifest)?;
        let mut digest = layer(&manifest);
        for listed in manifest
            .manifests
            .unwrap_or_default()
            .into_iter()
            .take(MAX_INDEXED)
        {
            if digest.is_none() && hex_digest(&listed.digest).is_some() {
                let bytes = self.manifest(&listed.digest).await?;
                digest = layer(&json(&self.remote.url, &bytes)?);
            }
        }
        digest
            .ok_or_else(|| self.fault("is not a Helm chart; check that it does not name an image"))
    }

    /// Answers a challenge with each credential in turn. An ECR token is renewed once.
    async fn get(&mut self, url: &Url, accept: &'static str) -> Result<(HeaderMap, Bytes), Error> {
        let (session, scope) = (self.session, &self.session.0.scope);
        let mut attempt = Attempt::new(session, &self.permit, &self.remote.url);
        let mut request = self.permit.request(scope, url);
        request.service = "registry";
        let accept = HeaderValue::from_static(accept);
        request.headers.insert(header::ACCEPT, accept);
        loop {
            request.authorization.clone_from(&self.authorization);
            let reading = session
                .0
                .shared
                .http
                .read(scope, &request, session.chart_limit());
            let mut outcome = reading.await;
            // A challenge from a redirect's target is not the registry's, and gets no answer.
            let Err(net::Error::Denied {
                url,
                challenges: Some(offered),
                ..
            }) = &mut outcome
            else {
                return Ok(outcome?);
            };
            *url = urls::public(&self.remote.url).into();
            match attempt.answer(&Challenge::of(offered)).await? {
                None => return Ok(outcome?),
                answer => self.authorization = answer,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_references() {
        let split = |text: &str, version| split(location::parse(text).unwrap(), version);
        let digest = "a".repeat(64);
        let (url, pick) = split(&format!("oci://r:5000/a//b:1.0.0_x@sha256:{digest}"), "").unwrap();
        assert_eq!(url.as_str(), "oci://r:5000/a/b");
        assert_eq!(
            (pick.version.as_str(), pick.digest),
            ("1.0.0+x", Some(digest))
        );
        for (bad, version) in [
            ("oci://r/a:1.0.0", "2.0.0"),
            ("oci://r", ""),
            ("oci://r/a%2fb", ""),
            ("oci://r/a@md5:1", ""),
        ] {
            assert!(split(bad, version).is_err(), "{bad}");
        }
    }
}
