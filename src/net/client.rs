//! Guarded requests: connections, proxies, redirects and size limits.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use super::error::{Error, is_passing, root_cause};
use super::retry::{retry_after, retry_download};
use super::{address, tls, urls};
use crate::config::{Env, Scope};
use crate::digest::{Digest, Fields};
use crate::task::lock;
use crate::telemetry::metrics;

const MAX_REDIRECTS: usize = 10;
const MAX_POOLS: usize = 32;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

/// A user's name and password.
pub type Password = (String, SecretString);

/// Pools of connections, made on first use: one for each [`Route`].
pub struct Client {
    env: Env,
    pools: Mutex<HashMap<Digest, reqwest::Client>>,
}

/// A way of connecting. Certificates are PEM.
#[derive(Clone, Debug, Default)]
pub struct Route {
    /// The client's certificate and key.
    pub certificate: Option<SecretString>,
    pub ca: Vec<u8>,
    pub insecure: bool,
    /// Instead of the environment's.
    pub proxy: Option<String>,
}

impl Route {
    pub fn digest(&self) -> Digest {
        Fields::default()
            .with_all(self.certificate.as_ref().map(SecretString::expose_secret))
            .with(&self.ca)
            .with([u8::from(self.insecure)])
            .with_all(&self.proxy)
            .finish()
    }
}

type Reroute<'a> = dyn Fn(&Url) -> Result<Route, Error> + Send + Sync + 'a;

/// A GET, or with `form` a POST.
pub struct HttpRequest<'a> {
    /// The label in metrics.
    pub service: &'static str,
    pub url: &'a Url,
    pub route: &'a Route,
    /// Credentials go only to URLs below this one.
    pub reach: &'a Url,
    /// The way to a redirect's target beyond the reach.
    pub beyond: Box<Reroute<'a>>,
    /// For a refusal: what was tried, and what to do about it.
    pub tried: &'a str,
    pub headers: HeaderMap,
    pub authorization: Option<HeaderValue>,
    pub form: Option<&'a [(&'a str, &'a str)]>,
}

impl<'a> HttpRequest<'a> {
    /// Refuses redirects to unlisted ports. Another port is always beyond the reach.
    pub fn within_ports(mut self, scope: &'a Scope) -> Self {
        let (first, beyond) = (self.url, self.beyond);
        self.beyond = Box::new(move |url| {
            let Some(port) = address::unlisted_port(scope, url) else {
                return beyond(url);
            };
            metrics::refusal("address");
            let url = urls::public(first).into();
            Err(Error::Port { url, port })
        });
        self
    }

    /// The error for an answer that is no success.
    pub fn refusal(&self, response: &Response) -> Error {
        let (url, status) = (urls::public(self.url).to_string(), response.status());
        if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let retry_after = retry_after(response.headers());
            return Error::Status {
                url,
                status,
                retry_after,
            };
        }
        let last = response.url();
        let tried = if last == &urls::without_user(self.url) || urls::is_below(last, self.reach) {
            self.tried.into()
        } else {
            let host = urls::authority(last);
            format!("it redirects to {host}, outside the URL that its credentials are bound to")
        };
        let offered = response.headers().get_all(header::WWW_AUTHENTICATE).iter();
        let offered = offered.filter_map(|value| Some(value.to_str().ok()?.to_owned()));
        let challenges = urls::same_origin(last, self.url).then(|| offered.collect());
        Error::Denied {
            url,
            status,
            tried,
            challenges,
        }
    }
}

impl Client {
    pub fn new(env: &Env) -> Self {
        Self {
            env: env.clone(),
            pools: Mutex::default(),
        }
    }

    /// A whole answer of at most `limit` bytes, the limit's name being `setting`. Passing faults
    /// are retried.
    pub async fn read(
        &self,
        scope: &Scope,
        request: &HttpRequest<'_>,
        (limit, setting): (u64, &'static str),
    ) -> Result<(HeaderMap, Bytes), Error> {
        let attempt = || async {
            let mut response = self.send(request).await?;
            if response.status() != StatusCode::OK {
                return Err(request.refusal(&response));
            }
            let (mut bytes, announced) = (Vec::new(), response.content_length().unwrap_or(0));
            while announced.max(bytes.len() as u64) <= limit {
                let chunk = response.chunk().await;
                match chunk.map_err(|error| Error::transport(request.url, &error))? {
                    Some(chunk) => bytes.extend_from_slice(&chunk),
                    None => return Ok((response.headers().clone(), bytes.into())),
                }
            }
            Err(Error::too_large(request.url, limit, setting))
        };
        retry_download(scope, |error: &Error| Some(error), attempt).await
    }

    /// Follows redirects. Once one leaves the credentials' reach, none is sent again.
    pub async fn send(&self, request: &HttpRequest<'_>) -> Result<Response, Error> {
        let outcome = self.follow(request).await;
        let answered = |response: &Response| !is_passing(response.status());
        metrics::remote_call(request.service, outcome.as_ref().is_ok_and(answered));
        outcome
    }

    async fn follow(&self, request: &HttpRequest<'_>) -> Result<Response, Error> {
        let mut url = urls::without_user(request.url);
        let mut beyond = None;
        for _ in 0..=MAX_REDIRECTS {
            let mut route = beyond.as_ref().unwrap_or(request.route).clone();
            route.proxy = route.proxy.or_else(|| env_proxy(&self.env, &url));
            guard(&url, route.proxy.is_some()).await?;
            let client = self.pool(&route, &url)?;
            let mut builder = match request.form.filter(|_| beyond.is_none()) {
                Some(form) => client.post(url.clone()).form(form),
                None => client.get(url.clone()),
            };
            builder = builder.headers(request.headers.clone());
            if let (None, Some(value)) = (&beyond, &request.authorization) {
                builder = builder.header(header::AUTHORIZATION, value);
            }
            let sent = builder.send().await;
            let response = sent.map_err(|error| Error::transport(request.url, &error))?;
            let Some(next) = redirect(&url, response.status(), response.headers()) else {
                return Ok(response);
            };
            url = next;
            if beyond.is_some() || !urls::is_below(&url, request.reach) {
                beyond = Some((request.beyond)(&url)?);
            }
        }
        let url = urls::public(request.url).into();
        Err(Error::Redirects(url, MAX_REDIRECTS))
    }

    fn pool(&self, route: &Route, url: &Url) -> Result<reqwest::Client, Error> {
        let key = route.digest();
        if let Some(client) = lock(&self.pools).get(&key) {
            return Ok(client.clone());
        }
        let fault = |cause: &str| Error::credential(url, cause);
        let identity = route.certificate.as_ref();
        let identity = identity.map(|pem| pem.expose_secret().as_bytes());
        let tls = tls::config(&route.ca, identity, route.insecure).map_err(fault)?;
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            // Some repositories tell helm from browsers by this word.
            .user_agent(concat!("Helm/3 tiphys/", env!("CARGO_PKG_VERSION")))
            .dns_resolver(address::Resolver)
            .redirect(reqwest::redirect::Policy::none())
            // Some servers label a .tgz as gzip-encoded, and inflating it would change its digest.
            .no_gzip()
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT)
            .pool_max_idle_per_host(4);
        if let Some(proxy) = &route.proxy {
            let proxy = reqwest::Proxy::all(proxy.trim());
            builder = builder.proxy(proxy.map_err(|_| fault("its proxy is not a valid URL"))?);
        }
        let client = builder
            .build()
            .map_err(|error| fault(&root_cause(&error)))?;
        let mut pools = lock(&self.pools);
        if pools.len() >= MAX_POOLS {
            pools.clear();
        }
        pools.insert(key, client.clone());
        Ok(client)
    }
}

/// Runs before every hop. Direct connections have their names checked by the resolver.
async fn guard(url: &Url, proxied: bool) -> Result<(), Error> {
    address::check_host(url).map_err(|_| Error::address(url))?;
    if let (true, Some(name)) = (proxied, url.domain()) {
        // Behind a proxy there may be no DNS for outside names at all.
        let lookup = tokio::net::lookup_host((name, 0));
        if let Ok(Ok(answer)) = tokio::time::timeout(Duration::from_secs(1), lookup).await {
            address::check_answer(answer).map_err(|_| Error::address(url))?;
        }
    }
    Ok(())
}

fn redirect(from: &Url, status: StatusCode, headers: &HeaderMap) -> Option<Url> {
    let target = headers.get(header::LOCATION)?.to_str().ok()?;
    let url = from.join(target).ok()?;
    (matches!(status.as_u16(), 301..=303 | 307 | 308) && matches!(url.scheme(), "http" | "https"))
        .then(|| urls::without_user(&url))
}

/// The environment's proxy for `url`. As in helm, loopback never takes one.
fn env_proxy(env: &Env, url: &Url) -> Option<String> {
    let variable = |name: &str| env.get(&name.to_ascii_uppercase()).or(env.get(name));
    let proxy = variable(&format!("{}_proxy", url.scheme()))?;
    let loopback = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    let port = format!(":{}", url.port_or_known_default()?);
    let exempt: Vec<_> = variable("no_proxy")
        .unwrap_or_default()
        .split(',')
        .map(|entry| entry.trim().trim_end_matches(&port))
        .map(|entry| entry.strip_prefix("*.").unwrap_or(entry))
        .collect();
    let matcher = Matcher::builder()
        .all("http://proxy")
        .no(exempt.join(","))
        .build();
    let origin = url.origin().ascii_serialization().parse().ok()?;
    (!loopback && !exempt.contains(&"*") && matcher.intercept(&origin).is_some())
        .then(|| proxy.into())
}

pub fn basic((username, password): &Password) -> Option<HeaderValue> {
    let pair = zeroize::Zeroizing::new(format!("{username}:{}", password.expose_secret()));
    authorization("Basic", &BASE64_STANDARD.encode(&*pair))
}

pub fn authorization(scheme: &str, secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("{scheme} {secret}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_is_judged_like_a_first_request() {
        let from = Url::parse("https://h/index.yaml").unwrap();
        let to = |target| {
            let headers = [(header::LOCATION, HeaderValue::from_static(target))];
            redirect(&from, StatusCode::FOUND, &headers.into_iter().collect())
        };
        assert!(address::check_host(&to("//0xa9fea9fe/latest").unwrap()).is_err());
        assert_eq!(to("https://a:b@o/x").unwrap().as_str(), "https://o/x");
        assert_eq!(to("file:///etc/passwd"), None);
    }

    #[test]
    fn proxies_follow_the_environment() {
        let env = [
            ("HTTPS_PROXY", "http://p"),
            ("no_proxy", ".svc, *.corp,10.0.0.0/8,registry:5000"),
        ];
        let env = env.into_iter().collect();
        for (url, proxied) in [
            ("https://example.com", true),
            ("http://example.com", false),
            ("https://charts.ns.svc", false),
            ("https://charts.corp", false),
            ("https://10.1.2.3", false),
            ("https://registry:5000", false),
            ("https://registry", true),
            ("https://127.0.0.1", false),
        ] {
            assert_eq!(
                env_proxy(&env, &url.parse().unwrap()).is_some(),
                proxied,
                "{url}"
            );
        }
    }
}
