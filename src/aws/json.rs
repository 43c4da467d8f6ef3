//! Signed calls to AWS's JSON services, which are too small to be worth an SDK each.

use std::sync::LazyLock;
use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::identity::Identity;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::byte_stream::ByteStream;
use regex::Regex;
use serde_json::{Map, Value};

use super::credentials::{Principal, Signer};
use super::http::ATTEMPT;
use super::settings::Endpoint;
use super::{Aws, CallFault, Error};
use crate::config::Scope;
use crate::net::root_cause;
use crate::telemetry::{Phase, metrics};
use crate::text::pattern;

/// The partitions that are not at `amazonaws.com` and `api.aws`, by the start of their regions.
const DOMAINS: [(&str, [&str; 2]); 6] = [
    ("cn-", ["amazonaws.com.cn", "api.amazonwebservices.com.cn"]),
    ("eusc-", ["amazonaws.eu", "api.amazonwebservices.eu"]),
    ("us-iso-", ["c2s.ic.gov", "api.aws.ic.gov"]),
    ("us-isob-", ["sc2s.sgov.gov", "api.aws.scloud"]),
    ("eu-isoe-", ["cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"]),
    ("us-isof-", ["csp.hci.ic.gov", "api.aws.hci.ic.gov"]),
];

/// One call. The caller has checked that the project may make it.
pub struct JsonCall<'a> {
    /// The IAM action, which starts with the service's name.
    pub action: &'static str,
    /// The `X-Amz-Target` header.
    pub target: &'a str,
    /// Where to call.
    pub region: &'a str,
    /// Roles to assume after the project's.
    pub roles: &'a [String],
    /// The JSON request.
    pub body: Vec<u8>,
}

impl JsonCall<'_> {
    fn service(&self) -> &'static str {
        self.action.split(':').next().unwrap_or_default()
    }

    fn url(&self, endpoint: Endpoint) -> String {
        let partition = DOMAINS.iter().find(|it| self.region.starts_with(it.0));
        let domains = partition.map_or(["amazonaws.com", "api.aws"], |it| it.1);
        let domain = domains[usize::from(endpoint.dual_stack)];
        let fips = if endpoint.fips { "-fips" } else { "" };
        let usual = || format!("https://{}{fips}.{}.{domain}", self.service(), self.region);
        let url = endpoint.url.unwrap_or_else(usual);
        format!("{}/", url.trim_end_matches('/'))
    }

    fn signed(
        &self,
        url: &str,
        signer: &Signer,
    ) -> Result<HttpRequest, Box<dyn std::error::Error>> {
        let headers = [
            ("content-type", "application/x-amz-json-1.1"),
            ("x-amz-target", self.target),
        ];
        let identity: Identity = signer.credentials.clone().into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(self.region)
            .name(self.service())
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let body = SignableBody::Bytes(&self.body);
        let signable = SignableRequest::new("POST", url, headers.into_iter(), body)?;
        let (signature, _) = sign(signable, &parameters.into())?.into_parts();

        let mut request = HttpRequest::new(SdkBody::from(self.body.clone()));
        request.set_method("POST")?;
        request.set_uri(url)?;
        for (name, value) in headers.into_iter().chain(signature.headers()) {
            let (name, value) = (name.to_owned(), value.to_owned());
            request.headers_mut().try_insert(name, value)?;
        }
        Ok(request)
    }
}

impl Aws {
    /// Makes the call as the project, and again while its faults are passing ones.
    pub async fn call_json(
        &self,
        scope: &Scope,
        call: &JsonCall<'_>,
    ) -> Result<Map<String, Value>, Error> {
        // The region becomes part of a host name, where `s3-…` would lead to somebody's bucket.
        static REGION: LazyLock<Regex> = LazyLock::new(|| pattern("^[a-z]+(-[a-z]+)+-[0-9]+$"));
        if !REGION.is_match(call.region) {
            return Err(Error::Invalid(format!(
                "{:?} is not an AWS region; set the sidecar's AWS_REGION, or add ?region=eu-west-1 to the reference",
                call.region
            )));
        }
        let mut principal = Principal::of(scope, call.region)?;
        principal.roles.extend_from_slice(call.roles);
        principal.roles.dedup();
        let attempt = || async {
            let signer = self.identity(scope, &principal).await?;
            let reply = tokio::time::timeout(ATTEMPT, self.send(call, &signer)).await;
            let late = |_| Err(CallFault::Unavailable("no answer in time".into()));
            let reply = reply.unwrap_or_else(late).map_err(|fault| Error::Call {
                action: call.action,
                identity: signer.name.clone(),
                fault,
            });
            metrics::remote_call(call.service(), reply.is_ok());
            if reply.as_ref().is_err_and(Error::refused_credentials) {
                self.forget(&principal).await;
            }
            reply
        };
        let _step = (scope.progress).step(Phase::Decrypt, format!("calling {}", call.action));
        let renewed = || Self::with_renewal(attempt);
        Self::with_retries(scope, renewed).await
    }

    async fn send(
        &self,
        call: &JsonCall<'_>,
        signer: &Signer,
    ) -> Result<Map<String, Value>, CallFault> {
        let variable = match call.service() {
            "secretsmanager" => "SECRETS_MANAGER".to_owned(),
            other => other.to_uppercase(),
        };
        let url = call.url(self.endpoint(&variable).await);
        let request = call.signed(&url, signer);
        let request = request.map_err(|error| CallFault::Other(error.to_string()))?;
        let reply = self.pools().call(request).await;
        let reply = reply.map_err(|error| CallFault::Unavailable(root_cause(&error)))?;
        let status = reply.status().as_u16();
        let body = ByteStream::new(reply.into_body()).collect().await;
        let body = body.map_err(|error| CallFault::Unavailable(root_cause(&error)))?;
        match serde_json::from_slice::<Value>(&body.into_bytes()).unwrap_or_default() {
            Value::Object(answer) if status == 200 => Ok(answer),
            fault => {
                let code = fault["__type"].as_str().unwrap_or_default();
                let code = code.rsplit('#').next().unwrap_or_default();
                let message = fault["message"].as_str().or(fault["Message"].as_str());
                Err(CallFault::of_reply(
                    status,
                    code,
                    message.unwrap_or_default(),
                ))
            }
        }
    }
}
