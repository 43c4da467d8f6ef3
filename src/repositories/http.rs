//! Requests to repositories and registries: clients, proxies, redirects and retries.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::Engine;
use bytes::Bytes;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Client, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use super::access::Access;
use super::store::Key;
use super::{Error, address, location, tls};
use crate::config::{Env, Scope};
use crate::task::lock;
use crate::telemetry::metrics;

const MAX_REDIRECTS: usize = 10;
const MAX_CLIENTS: usize = 32;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

/// Clients, made on first use: one for each way of connecting.
pub(super) struct Http {
    env: Env,
    clients: Mutex<HashMap<Key, Client>>,
}

/// A GET, or with `form` a POST.
pub(super) struct Request<'a> {
    pub scope: &'a Scope,
    pub access: &'a Access,
    /// The label in metrics.
    pub service: &'static str,
    pub url: &'a Url,
    pub headers: HeaderMap,
    pub authorization: Option<HeaderValue>,
    pub form: Option<&'a [(&'a str, &'a str)]>,
}

impl<'a> Request<'a> {
    /// A request to a chart repository, with its password.
    pub(super) fn new(scope: &'a Scope, access: &'a Access, url: &'a Url) -> Self {
        Self {
            scope,
            access,
            service: "repository",
            url,
            headers: HeaderMap::new(),
            authorization: access.password.as_ref().and_then(basic),
            form: None,
        }
    }

    /// The error for an answer that is no success.
    pub(super) fn refusal(&self, response: &Response) -> Error {
        let (url, status) = (location::public(self.url).to_string(), response.status());
        if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Error::Status { url, status };
        }
        let last = response.url();
        let tried = if last == &location::without_user(self.url) || self.reaches(last) {
            self.access.tried.clone()
        } else {
            let host = location::authority(last);
            format!("it redirects to {host}, outside the URL that its credentials are bound to")
        };
        Error::Denied { url, status, tried }
    }

    fn reaches(&self, url: &Url) -> bool {
        location::is_below(url, &self.access.reach)
    }
}

impl Http {
    pub(super) fn new(env: &Env) -> Self {
        Self {
            env: env.clone(),
            clients: Mutex::default(),
        }
    }

    /// Follows redirects. Once one leaves the credentials' reach, none is sent again.
    pub(super) async fn send(&self, request: &Request<'_>) -> Result<Response, Error> {
        let outcome = self.follow(request).await;
        let answered = |response: &Response| !is_passing(response.status());
        metrics::remote_call(request.service, outcome.as_ref().is_ok_and(answered));
        outcome
    }

    async fn follow(&self, request: &Request<'_>) -> Result<Response, Error> {
        let mut url = location::without_user(request.url);
        let mut beyond = None;
        for _ in 0..=MAX_REDIRECTS {
            let access = beyond.as_ref().unwrap_or(request.access);
            let proxy = access.proxy.clone().or_else(|| env_proxy(&self.env, &url));
            guard(&url, proxy.is_some()).await?;
            let client = self.client(access, proxy.as_deref(), &url)?;
            let mut builder = match request.form.filter(|_| beyond.is_none()) {
                Some(form) => client.post(url.clone()).form(form),
                None => client.get(url.clone()),
            };
            builder = builder.headers(request.headers.clone());
            if let (None, Some(value)) = (&beyond, &request.authorization) {
                builder = builder.header(header::AUTHORIZATION, value);
            }
            let sent = builder.send().await;
            let response = sent.map_err(|error| transport_error(request.url, &error))?;
            let Some(next) = redirect(&url, response.status(), response.headers()) else {
                return Ok(response);
            };
            url = next;
            if beyond.is_some() || !request.reaches(&url) {
                beyond = Some(request.access.beyond(request.scope, &url)?);
            }
        }
        let cause = format!("redirects more than {MAX_REDIRECTS} times; check the URL");
        Err(Error::chart(location::public(request.url), cause))
    }

    fn client(&self, access: &Access, proxy: Option<&str>, url: &Url) -> Result<Client, Error> {
        let identity = access
            .certificate
            .as_ref()
            .map(|pem| pem.expose_secret().as_bytes());
        let key = Key::of(&[
            &access.ca,
            identity.unwrap_or_default(),
            proxy.unwrap_or_default().as_bytes(),
            &[u8::from(access.insecure)],
        ]);
        if let Some(client) = lock(&self.clients).get(&key) {
            return Ok(client.clone());
        }
        let fault = |cause: &str| Error::Credential {
            url: location::public(url).into(),
            cause: cause.into(),
        };
        let mut builder = Client::builder()
            .tls_backend_preconfigured(
                tls::config(&access.ca, identity, access.insecure).map_err(fault)?,
            )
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
        if let Some(proxy) = proxy {
            let proxy = reqwest::Proxy::all(proxy.trim());
            builder = builder.proxy(proxy.map_err(|_| fault("its proxy is not a valid URL"))?);
        }
        let client = builder
            .build()
            .map_err(|error| fault(&root_cause(&error)))?;
        let mut clients = lock(&self.clients);
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(key, client.clone());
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
        .then(|| location::without_user(&url))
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

pub(super) fn basic((username, password): &(String, SecretString)) -> Option<HeaderValue> {
    let pair = zeroize::Zeroizing::new(format!("{username}:{}", password.expose_secret()));
    authorization(
        "Basic",
        &base64::engine::general_purpose::STANDARD.encode(&*pair),
    )
}

pub(super) fn authorization(scheme: &str, secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("{scheme} {secret}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The whole body, or `TooLarge` with `setting`.
pub(super) async fn body(
    url: &Url,
    mut response: Response,
    limit: u64,
    setting: &'static str,
) -> Result<Bytes, Error> {
    let mut bytes = Vec::new();
    let announced = response.content_length().unwrap_or(0);
    while announced.max(bytes.len() as u64) <= limit {
        match response
            .chunk()
            .await
            .map_err(|error| transport_error(url, &error))?
        {
            Some(chunk) => bytes.extend_from_slice(&chunk),
            None => return Ok(bytes.into()),
        }
    }
    Err(Error::limit(location::public(url).into(), limit, setting))
}

/// Tries again after a passing fault, while the request has time.
pub(super) async fn retry<T, F>(scope: &Scope, attempt: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    for pause in PAUSES {
        let started = Instant::now();
        match attempt().await {
            Err(error) if error.is_passing() => {
                // An attempt that cannot finish would hide this cause behind a timeout.
                let next_end = Instant::now() + pause + started.elapsed();
                if scope.deadline.is_some_and(|deadline| next_end > deadline) {
                    return Err(error);
                }
                tokio::time::sleep(pause).await;
            }
            outcome => return outcome,
        }
    }
    attempt().await
}

pub(super) fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status.as_u16(), 408 | 429)
}

/// Never the library's own message, which holds the whole URL.
pub(super) fn transport_error(url: &Url, error: &reqwest::Error) -> Error {
    for cause in causes(error) {
        if cause.is::<address::Forbidden>() {
            return Error::address(error.url().unwrap_or(url));
        }
        if let Some(cause) = cause.downcast_ref() {
            return Error::tls(url, cause);
        }
    }
    Error::Unreachable {
        url: location::public(url).into(),
        cause: if error.is_timeout() {
            "timed out".into()
        } else {
            root_cause(error)
        },
    }
}

fn root_cause(error: &reqwest::Error) -> String {
    causes(error)
        .last()
        .map_or("request failed".into(), ToString::to_string)
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    // An `io::Error` leaves the error that it wraps out of the chain.
    std::iter::successors(error.source(), |cause| {
        match cause.downcast_ref::<std::io::Error>() {
            Some(io) => io.get_ref().map(|inner| inner as _),
            None => (*cause).source(),
        }
    })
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
