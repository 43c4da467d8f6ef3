//! An HTTP server that records its requests and answers as a test says.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;

use crate::support::{Moto, net};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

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

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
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
            serde_json::json!({"__type": code, "message": message}).to_string(),
        )
    }
}

pub struct StandIn {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    task: tokio::task::JoinHandle<()>,
}

impl StandIn {
    /// In front of the shared moto, so that a test sees its own calls alone.
    pub fn aws() -> Self {
        Moto::shared();
        Self::start(|_, _| Answer::Moto)
    }

    /// `answer` also gets the number of earlier requests.
    pub fn start(answer: impl Fn(&Request, usize) -> Answer + Send + Sync + 'static) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (record, answer) = (requests.clone(), Arc::new(answer));
        let handle = move |uri: Uri, headers: HeaderMap, body: String| {
            let path = uri.path().to_owned();
            let request = Request {
                path,
                headers,
                body,
            };
            let mut record = record.lock().unwrap();
            let answer = answer(&request, record.len());
            record.push(request.clone());
            reply(request, answer)
        };
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let task = net::runtime().spawn(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener, axum::Router::new().fallback(handle))
                .await
                .unwrap();
        });
        Self {
            url,
            requests,
            task,
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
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

impl Drop for StandIn {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn reply(mut request: Request, answer: Answer) -> (StatusCode, String) {
    match answer {
        Answer::Reply(status, body) => return (StatusCode::from_u16(status).unwrap(), body),
        Answer::Never => std::future::pending().await,
        Answer::Slow(delay) => tokio::time::sleep(delay).await,
        Answer::Moto => {}
    }
    request.headers.remove("host");
    let moto = tokio::task::spawn_blocking(|| Moto::shared().url())
        .await
        .unwrap();
    let forwarded = net::http()
        .post(moto)
        .headers(request.headers)
        .body(request.body);
    let response = forwarded.send().await.unwrap();
    (response.status(), response.text().await.unwrap())
}
