//! A stand-in for AWS or another key service, which can pass calls on to moto.

use std::time::Duration;

use serde_json::json;

use super::http_server::{HttpServer, Reply, Request};
use super::{Key, Moto, net};

impl Request {
    /// The AWS action.
    pub fn action(&self) -> &str {
        let target = self
            .header("x-amz-target")
            .rsplit_once('.')
            .map(|(_, action)| action);
        let field = || {
            self.body
                .split('&')
                .find_map(|field| field.strip_prefix("Action="))
        };
        target.or_else(field).unwrap_or_default()
    }

    /// The access key that signed it; empty if none did.
    pub fn access_key(&self) -> &str {
        self.header("authorization")
            .split(['=', '/'])
            .nth(1)
            .unwrap_or_default()
    }

    /// The region that it was signed for.
    pub fn region(&self) -> &str {
        self.header("authorization")
            .split('/')
            .nth(2)
            .unwrap_or_default()
    }

    /// A field of its form.
    pub fn field(&self, name: &str) -> String {
        let mut fields = url::form_urlencoded::parse(self.body.as_bytes());
        fields
            .find(|(field, _)| field == name)
            .unwrap()
            .1
            .into_owned()
    }
}

pub enum Answer {
    Reply(u16, String),
    /// Whatever the shared moto says.
    Moto,
    /// The same, after this long.
    Slow(Duration),
    Never,
}

impl Answer {
    /// An error of KMS or ECR.
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::Reply(
            status,
            json!({"__type": code, "message": message}).to_string(),
        )
    }
}

pub struct StandIn {
    pub url: String,
    server: HttpServer,
}

impl StandIn {
    /// In front of the shared moto, so that a test sees its own calls alone.
    pub fn aws() -> Self {
        Moto::shared();
        Self::start(|_, _| Answer::Moto)
    }

    /// `answer` also gets the number of earlier requests.
    pub fn start(answer: impl Fn(&Request, usize) -> Answer + Send + Sync + 'static) -> Self {
        let server = HttpServer::listen(None, move |request, earlier| {
            match answer(request, earlier) {
                Answer::Reply(status, body) => Some(Reply::new(status, body)),
                Answer::Moto => Some(ask_moto(request)),
                Answer::Slow(delay) => {
                    std::thread::sleep(delay);
                    Some(ask_moto(request))
                }
                Answer::Never => None,
            }
        });
        Self {
            url: server.url(),
            server,
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.server.requests()
    }

    pub fn actions(&self) -> Vec<String> {
        self.requests()
            .iter()
            .map(|request| request.action().to_owned())
            .collect()
    }

    /// Variables that send every AWS call here. They hold no region and no credentials.
    pub fn endpoints(&self) -> Vec<(String, String)> {
        ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS"]
            .map(|name| (name.into(), self.url.clone()))
            .into()
    }

    /// The same with the access key `static`.
    pub fn env(&self) -> Vec<(String, String)> {
        let mut env = self.endpoints();
        env.push(("AWS_ACCESS_KEY_ID".into(), "static".into()));
        env.push(("AWS_SECRET_ACCESS_KEY".into(), "static-secret".into()));
        env
    }
}

fn ask_moto(request: &Request) -> Reply {
    let mut forwarded = net::http().post(Moto::shared().url());
    for (name, value) in request.headers.iter().filter(|(name, _)| *name != "host") {
        forwarded = forwarded.header(name, value);
    }
    let (status, body) = net::send(forwarded.body(request.body.clone())).unwrap();
    Reply::new(status, body)
}

/// Vault's transit engine.
pub struct Vault(pub StandIn);

impl Vault {
    pub const TOKEN: &str = "vault-token";

    pub fn start() -> Self {
        Self(StandIn::start(|request, _| {
            if request.header("x-vault-token") != Self::TOKEN {
                return Answer::Reply(403, json!({"errors": ["permission denied"]}).to_string());
            }
            let body = request.json();
            let data = match body["plaintext"].as_str() {
                Some(plaintext) => json!({"ciphertext": format!("vault:v1:{plaintext}")}),
                None => json!({"plaintext": body["ciphertext"].as_str().unwrap()[9..]}),
            };
            Answer::Reply(200, json!({"data": data}).to_string())
        }))
    }

    pub fn key(&self) -> String {
        format!("{}/v1/transit/keys/app", self.0.url)
    }

    pub fn decrypts(&self) -> usize {
        let requests = self.0.requests();
        requests
            .iter()
            .filter(|request| request.path == "/v1/transit/decrypt/app")
            .count()
    }
}

impl Key for Vault {
    fn flags(&self) -> Vec<String> {
        vec!["--hc-vault-transit".into(), self.key()]
    }

    fn env(&self) -> Vec<(String, String)> {
        let mut env = Moto::shared().env();
        env.push(("VAULT_TOKEN".into(), Self::TOKEN.into()));
        env
    }
}
