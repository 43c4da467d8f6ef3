//! moto, standing in for AWS.

use std::sync::LazyLock;

use base64::prelude::*;
use serde_json::{Value, json};

use super::{Cmd, Key, Port, Server, net, tools};

/// A moto server that records its calls.
pub struct Moto {
    server: Server,
    port: Port,
}

/// One request that moto received.
#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `Decrypt`, `AssumeRole` or `GetAuthorizationToken`.
    pub action: String,
    /// JSON as it was sent, or a form with its escapes undone.
    pub body: String,
    /// The access key that signed it, if any.
    pub access_key: String,
}

impl Moto {
    pub const REGION: &str = "eu-west-1";
    pub const ACCOUNT: &str = "123456789012";

    /// The one that tests share, because moto starts slowly. Tell your calls from the others' by
    /// their key or role. In a network namespace it is a new one.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Moto> = LazyLock::new(Moto::start);
        &SHARED
    }

    pub fn start() -> Self {
        let port = Port::reserve();
        let command = Cmd::new(tools::tool("moto_server"))
            .args(["-H", "127.0.0.1", "-p", &port.to_string()])
            .env("MOTO_ENABLE_RECORDING", "1")
            .env("MOTO_RECORDER_FILEPATH", "calls");
        let moto = Self {
            server: Server::listening("moto", command, &port),
            port,
        };
        // The first call loads the service, which could outlast a client's patience.
        moto.kms("ListKeys", json!({}));
        moto
    }

    pub fn url(&self) -> String {
        self.port.url()
    }

    /// The endpoints and the region, without credentials.
    pub fn endpoints(&self) -> Vec<(String, String)> {
        vec![
            ("AWS_ENDPOINT_URL".into(), self.url()),
            ("AWS_ENDPOINT_URL_STS".into(), self.url()),
            ("AWS_REGION".into(), Self::REGION.into()),
        ]
    }

    /// [`Moto::endpoints`] and static credentials.
    pub fn env(&self) -> Vec<(String, String)> {
        let mut env = self.endpoints();
        env.push(("AWS_ACCESS_KEY_ID".into(), "testing".into()));
        env.push(("AWS_SECRET_ACCESS_KEY".into(), "testing-secret".into()));
        env
    }

    pub fn create_key(&self) -> KmsKey<'_> {
        let key = self.kms("CreateKey", json!({}));
        KmsKey {
            arn: key["KeyMetadata"]["Arn"].as_str().unwrap().into(),
            moto: self,
        }
    }

    /// Any KMS action, which must succeed.
    pub fn kms(&self, action: &str, body: Value) -> Value {
        self.call("kms", &format!("TrentService.{action}"), body)
    }

    /// Any action of a service that speaks JSON, which must succeed.
    pub fn call(&self, service: &str, action: &str, body: Value) -> Value {
        let scope = format!("harness/20240101/{}/{service}/aws4_request", Self::REGION);
        let request = net::http()
            .post(self.url())
            .header(
                "Authorization",
                format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"),
            )
            .header("Content-Type", "application/x-amz-json-1.1")
            .header("X-Amz-Target", action)
            .body(body.to_string());
        let (status, answer) = net::send(request).expect("moto answers");
        assert_eq!(status, 200, "{action}: {answer}");
        serde_json::from_str(&answer).unwrap_or_default()
    }

    /// Every call so far, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        let record = std::fs::read_to_string(self.server.home().join("calls")).unwrap();
        // Another test's call may be half written.
        let entries = serde_json::Deserializer::from_str(&record).into_iter::<Value>();
        entries
            .map_while(Result::ok)
            .map(|entry| Call::new(&entry))
            .collect()
    }

    /// How many calls of `action` have `text` in their body.
    pub fn count(&self, action: &str, text: &str) -> usize {
        let calls = self.calls().into_iter();
        calls
            .filter(|call| call.action == action && call.body.contains(text))
            .count()
    }
}

impl Call {
    fn new(entry: &Value) -> Self {
        let header = |name| entry["headers"][name].as_str().unwrap_or_default();
        let mut body = entry["body"].as_str().unwrap_or_default().to_owned();
        if entry["body_encoded"] == true {
            body = String::from_utf8_lossy(&BASE64_STANDARD.decode(body).unwrap()).into_owned();
        }
        let action = match header("X-Amz-Target").rsplit_once('.') {
            Some((_, action)) => action.to_owned(),
            None => {
                body = percent_encoding::percent_decode_str(&body)
                    .decode_utf8_lossy()
                    .into_owned();
                let action = body
                    .split('&')
                    .find_map(|field| field.strip_prefix("Action="));
                action.unwrap_or_default().to_owned()
            }
        };
        let access_key = header("Authorization").split(['=', '/']).nth(1);
        Self {
            action,
            body,
            access_key: access_key.unwrap_or_default().into(),
        }
    }
}

/// A KMS key in moto.
pub struct KmsKey<'a> {
    pub arn: String,
    moto: &'a Moto,
}

impl KmsKey<'_> {
    pub fn disable(&self) {
        self.moto.kms("DisableKey", json!({ "KeyId": self.arn }));
    }

    pub fn enable(&self) {
        self.moto.kms("EnableKey", json!({ "KeyId": self.arn }));
    }

    /// How many `Decrypt` calls have named this key.
    pub fn decrypts(&self) -> usize {
        self.moto.count("Decrypt", &self.arn)
    }
}

impl Key for KmsKey<'_> {
    fn flags(&self) -> Vec<String> {
        vec!["--kms".into(), self.arn.clone()]
    }

    fn env(&self) -> Vec<(String, String)> {
        self.moto.env()
    }
}
