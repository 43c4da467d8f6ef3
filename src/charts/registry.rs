//! Charts from an OCI registry.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::access::Access;
use super::fetch::{Found, Remote, choose, sha256};
use super::files::SIZE_SETTING;
use super::http::{self, Request};
use super::user::{self, IDENTITY_TOKEN};
use super::version::Version;
use super::{Error, Session, location};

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
    let fault = |cause: &str| Error::chart(location::public(&url), cause);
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
struct Manifest {
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: String,
}

impl Session {
    pub(super) async fn pull_tagged(&self, remote: &Remote, pick: &Pick) -> Result<Found, Error> {
        let seen = SystemTime::now();
        let mut registry = Registry::new(self, remote)?;
        let shown = location::public(&remote.url);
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
                return Err(Error::chart(shown, cause));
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
    access: Access,
    authorization: Option<HeaderValue>,
}

impl<'a> Registry<'a> {
    fn new(session: &'a Session, remote: &'a Remote) -> Result<Self, Error> {
        let mut access = remote.access.clone();
        let scheme = if access.plain_http { "http" } else { "https" };
        let host = user::registry_name(location::authority(&remote.url));
        access.reach = location::parse(&format!("{scheme}://{host}"))?;
        Ok(Self {
            session,
            remote,
            access,
            authorization: None,
        })
    }

    fn url(&self, below: &str) -> Url {
        let mut url = self.access.reach.clone();
        url.set_path(&format!("/v2{}/{below}", self.remote.url.path()));
        url
    }

    fn json<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(bytes)
            .map_err(|_| self.fault("does not answer like an OCI registry; check the URL"))
    }

    fn fault(&self, cause: &str) -> Error {
        Error::chart(location::public(&self.remote.url), cause)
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
                return Err(Error::limit(
                    location::public(&url).into(),
                    limit,
                    "limits.indexSize",
                ));
            }
            let tags = self.json::<Page>(&body)?.tags.into_iter().flatten();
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
                Error::Status {
                    status: StatusCode::NOT_FOUND,
                    ..
                } => Error::NoVersion {
                    chart: location::public(&self.remote.url).into(),
                    wanted: reference.replace('_', "+"),
                    newest: String::new(),
                },
                other => other,
            })?;
        if hex_digest(reference).is_some_and(|digest| digest != sha256(&bytes)) {
            return Err(Error::Digest { url: url.into() });
        }
        Ok(bytes)
    }

    /// The digest of the chart in a manifest, or in one of the manifests that an index lists.
    async fn chart_layer(&mut self, manifest: &[u8]) -> Result<String, Error> {
        let layer = |manifest: &Manifest| {
            let mut layers = manifest.layers.iter().flatten();
            let layer = layers.rfind(|layer| CHART_TYPES.contains(&layer.media_type.as_str()))?;
            hex_digest(&layer.digest).map(str::to_owned)
        };
        let manifest: Manifest = self.json(manifest)?;
        let mut digest = layer(&manifest);
        for listed in manifest
            .manifests
            .unwrap_or_default()
            .into_iter()
            .take(MAX_INDEXED)
        {
            if digest.is_none() && hex_digest(&listed.digest).is_some() {
                let bytes = self.manifest(&listed.digest).await?;
                digest = layer(&self.json(&bytes)?);
            }
        }
        digest
            .ok_or_else(|| self.fault("is not a Helm chart; check that it does not name an image"))
    }

    /// Answers a challenge with each credential in turn. An ECR token is renewed once.
    async fn get(&mut self, url: &Url, accept: &'static str) -> Result<(HeaderMap, Bytes), Error> {
        let mut attempt = Attempt::default();
        loop {
            let (denial, challenge) = match self.ask(url, accept).await? {
                Answer::Content(headers, body) => return Ok((headers, body)),
                Answer::Denied(denial, challenge) => (denial, challenge),
            };
            self.authorization = loop {
                let Some(password) = self.next_password(&mut attempt).await? else {
                    return Err(denial);
                };
                match self.authorize(&challenge, password).await {
                    Ok(None) | Err(Error::Denied { .. }) => {}
                    outcome => break outcome?,
                }
            };
        }
    }

    async fn ask(&self, url: &Url, accept: &'static str) -> Result<Answer, Error> {
        let scope = &self.session.0.scope;
        let mut request = Request::new(scope, &self.access, url);
        request.service = "registry";
        request.authorization.clone_from(&self.authorization);
        request
            .headers
            .insert(header::ACCEPT, HeaderValue::from_static(accept));
        http::retry(scope, || async {
            let response = self.session.0.shared.http.send(&request).await?;
            if response.status() == StatusCode::OK {
                let headers = response.headers().clone();
                let body = http::body(url, response, scope.config.limits.chart_size, SIZE_SETTING);
                return Ok(Answer::Content(headers, body.await?));
            }
            match request.refusal(&response) {
                // A challenge from a redirect's target is not the registry's, and gets no answer.
                Error::Denied { status, tried, .. }
                    if location::same_origin(response.url(), url) =>
                {
                    let url = location::public(&self.remote.url).into();
                    let denial = Error::Denied { url, status, tried };
                    Ok(Answer::Denied(denial, Challenge::of(&response)))
                }
                other => Err(other),
            }
        })
        .await
    }

    /// `Some(None)` is an anonymous try; `None`, that all has been tried.
    async fn next_password(
        &self,
        attempt: &mut Attempt,
    ) -> Result<Option<Option<Password>>, Error> {
        let (shared, access) = (&self.session.0.shared, &self.access);
        if !std::mem::replace(&mut attempt.own, true) {
            let mut password = access.password.clone();
            if let (None, Some(helper)) = (&password, &access.helper) {
                let host = location::authority(&access.reach);
                password = user::ask_helper(&shared.spawner, &shared.env, helper, host).await;
            }
            if password.is_some() || access.ecr.is_none() {
                return Ok(Some(password));
            }
        }
        let (Some(region), 0 | 1) = (&access.ecr, attempt.tokens) else {
            return Ok(None);
        };
        let token =
            shared
                .aws
                .ecr_token(&self.session.0.scope, Some(region), attempt.token.as_ref());
        let token = token.await.map_err(|cause| Error::Credential {
            url: location::public(&self.remote.url).into(),
            cause: cause.to_string(),
        })?;
        attempt.tokens += 1;
        attempt.token = Some(token.clone());
        Ok(Some(Some(("AWS".into(), token))))
    }

    /// The header that meets `challenge`. The registry's token service may be on another host.
    async fn authorize(
        &self,
        challenge: &Challenge,
        password: Option<Password>,
    ) -> Result<Option<HeaderValue>, Error> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let Challenge::Bearer(parameters) = challenge else {
            return Ok(password.as_ref().and_then(http::basic));
        };
        let realm = parameters
            .get("realm")
            .and_then(|realm| Url::parse(realm).ok());
        let mut url = realm
            .filter(|realm| {
                realm.scheme() == "https" || realm.scheme() == self.access.reach.scheme()
            })
            .ok_or_else(|| self.fault("names no https:// token service"))?;
        let pull = format!("repository:{}:pull", &self.remote.url.path()[1..]);
        let mut form = vec![("scope", pull.as_str())];
        form.extend(
            parameters
                .get("service")
                .map(|service| ("service", service.as_str())),
        );
        let refresh = password
            .as_ref()
            .filter(|(username, _)| username == IDENTITY_TOKEN);
        if let Some((_, token)) = refresh {
            form.extend([
                ("grant_type", "refresh_token"),
                ("client_id", "tiphys"),
                ("refresh_token", token.expose_secret()),
            ]);
        } else {
            url.query_pairs_mut().extend_pairs(&form);
        }
        let scope = &self.session.0.scope;
        let mut request = Request::new(scope, &self.access, &url);
        request.service = "registry";
        request.form = refresh.map(|_| form.as_slice());
        request.authorization = password
            .as_ref()
            .filter(|_| refresh.is_none())
            .and_then(http::basic);
        let body = http::retry(scope, || async {
            let response = self.session.0.shared.http.send(&request).await?;
            if response.status() != StatusCode::OK {
                return Err(request.refusal(&response));
            }
            http::body(&url, response, scope.config.limits.chart_size, SIZE_SETTING).await
        });
        let grant: Grant = self.json(&body.await?)?;
        let token = grant
            .token
            .filter(|token| !token.is_empty())
            .or(grant.access_token);
        Ok(token.and_then(|token| http::authorization("Bearer", &token)))
    }
}

type Password = (String, SecretString);

enum Answer {
    Content(HeaderMap, Bytes),
    Denied(Error, Challenge),
}

/// What one request has tried so far.
#[derive(Default)]
struct Attempt {
    own: bool,
    tokens: usize,
    token: Option<SecretString>,
}

#[derive(Debug, PartialEq, Eq)]
enum Challenge {
    /// Also for none at all, as with ECR's 403 for an expired token.
    Basic,
    Bearer(BTreeMap<String, String>),
}

impl Challenge {
    fn of(response: &Response) -> Self {
        let offered = response.headers().get_all(header::WWW_AUTHENTICATE);
        let bearer = offered
            .iter()
            .find_map(|value| Self::bearer(value.to_str().ok()?));
        bearer.unwrap_or(Self::Basic)
    }

    fn bearer(text: &str) -> Option<Self> {
        let (scheme, mut rest) = text.trim().split_once(' ')?;
        let mut parameters = BTreeMap::new();
        while let Some((name, after)) = rest.split_once('=') {
            let (value, after) = match after.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"')?,
                None => after.split_once(',').unwrap_or((after, "")),
            };
            let name = name.trim_matches([',', ' ']).to_ascii_lowercase();
            parameters.entry(name).or_insert(value.to_owned());
            rest = after;
        }
        scheme
            .eq_ignore_ascii_case("bearer")
            .then_some(Self::Bearer(parameters))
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

    #[test]
    fn reads_challenges() {
        let challenge =
            Challenge::bearer(r#"Bearer scope="r:a:pull,push",Realm="https://t?a=b", service=s"#);
        let wanted = [
            ("scope", "r:a:pull,push"),
            ("realm", "https://t?a=b"),
            ("service", "s"),
        ];
        let wanted = wanted.map(|(name, value)| (name.to_owned(), value.to_owned()));
        assert_eq!(challenge, Some(Challenge::Bearer(wanted.into())));
        assert_eq!(Challenge::bearer(r#"Basic realm="r""#), None);
    }
}
