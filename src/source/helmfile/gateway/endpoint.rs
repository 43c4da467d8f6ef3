//! The AWS that helmfile sees: data keys, roles to ask under, and the secrets that are listed.

use std::sync::Weak;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::variables::{ACCESS_KEY, Credentials};
use super::{Answered, Gateway, digest_of};
use crate::aws::JsonCall;
use crate::request::{Error, values};
use crate::secrets::{Lookup, Presented};
use crate::task::lock;
use crate::telemetry::metrics;

const DECRYPT: &str = "TrentService.Decrypt";
const JSON: &str = "application/x-amz-json-1.1";
/// Chains of roles in one request.
const MAX_SESSIONS: usize = 256;

/// A connection that outlives the request must not keep its workspace, so the hold is weak.
pub(super) async fn serve(listener: TcpListener, gateway: Weak<Gateway>) {
    let routes = Router::new().fallback(receive).with_state(gateway);
    // It never returns: a connection that cannot be accepted is waited out.
    let _ = axum::serve(listener, routes).await;
}

/// One call, as far as it matters. Its signature is not checked: the path has shown who sent it.
struct AwsCall {
    /// `X-Amz-Target`; empty for STS, which takes a form.
    target: String,
    access_key: String,
    region: String,
    service: String,
    body: Bytes,
}

impl AwsCall {
    fn new(headers: &HeaderMap, body: Bytes) -> Self {
        let text = |name: &str| {
            let value = headers.get(name).and_then(|value| value.to_str().ok());
            value.unwrap_or_default()
        };
        let scope = text("authorization").split_once("Credential=");
        let scope = scope.unwrap_or_default().1;
        let part = |index| scope.split('/').nth(index).unwrap_or_default().to_owned();
        Self {
            target: text("x-amz-target").to_owned(),
            access_key: part(0),
            region: part(2),
            service: part(3),
            body,
        }
    }

    fn field(&self, name: &str) -> String {
        let mut fields = url::form_urlencoded::parse(&self.body);
        let field = fields.find(|(field, _)| field == name);
        field.map(|(_, value)| value.into()).unwrap_or_default()
    }

    fn refused(&self, message: &str) -> Response {
        if self.target.is_empty() {
            let message = message.replace('&', "&amp;").replace('<', "&lt;");
            let error = format!(
                "<ErrorResponse><Error><Code>AccessDenied</Code><Message>{message}</Message></Error></ErrorResponse>"
            );
            return reply(StatusCode::FORBIDDEN, "text/xml", error);
        }
        let error = json!({"__type": "AccessDeniedException", "message": message});
        reply(StatusCode::BAD_REQUEST, JSON, error.to_string())
    }
}

fn reply(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    (status, [(header::CONTENT_TYPE, kind)], body.into()).into_response()
}

async fn receive(
    State(gateway): State<Weak<Gateway>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let call = AwsCall::new(&headers, body);
    let token = uri.path().split('/').nth(1).unwrap_or_default().as_bytes();
    let gateway = gateway.upgrade();
    let Some(gateway) = gateway.filter(|it| bool::from(token.ct_eq(it.token.as_bytes()))) else {
        metrics::refusal("peer");
        return call.refused("this call does not belong to the request");
    };
    let answer = Box::pin(gateway.answer(&call)).await;
    if !matches!(answer, Ok(Some(_))) && !call.access_key.starts_with(ACCESS_KEY) {
        lock(&gateway.state).met_stranger = true;
    }
    match answer {
        Ok(Some(answer)) if call.target.is_empty() => reply(StatusCode::OK, "text/xml", answer),
        Ok(Some(answer)) => reply(StatusCode::OK, JSON, answer),
        Ok(None) => call.refused("Tiphys gives no data key for this ciphertext"),
        Err(fault) => call.refused(&gateway.refuse(fault)),
    }
}

impl Gateway {
    async fn answer(&self, call: &AwsCall) -> Result<Option<Bytes>, Error> {
        let body: Value = serde_json::from_slice(&call.body).unwrap_or_default();
        let credentials = lock(&self.state).credentials.clone();
        if call.target == DECRYPT {
            let blob = body["CiphertextBlob"].as_str().unwrap_or_default();
            let key = Presented::Kms(BASE64_STANDARD.decode(blob).unwrap_or_default());
            let found = self.files.with_key(&key).await;
            if !found.is_empty() || !matches!(credentials, Credentials::Shared(_)) {
                let answer = self.unwrap_in(key, found).await.map(|key| {
                    let key = BASE64_STANDARD.encode(key);
                    json!({"KeyId": body["KeyId"], "Plaintext": key})
                });
                return Ok(answer.map(|answer| answer.to_string().into()));
            }
        }
        if let Credentials::Shared(access_key) = credentials {
            // Only a key that is named without its account could be another one for another signer.
            let named = body["KeyId"].as_str().unwrap_or_default();
            if call.target.starts_with("TrentService.")
                && (call.target == DECRYPT
                    || named.starts_with("arn:")
                    || access_key.as_ref() == Some(&call.access_key))
            {
                return self.pass_on(call).await.map(Some);
            }
        } else if let Some(roles) = self.roles_of(&call.access_key) {
            if call.target.is_empty() && call.field("Action") == "AssumeRole" {
                return self.assume(roles, call.field("RoleArn")).await;
            }
            if let Some(lookup) = Lookup::parse(&call.target, &body, &call.region, roles) {
                let answer = values::shared(self.secrets.look_up(&lookup).await?);
                self.note(Answered::Read(lookup, digest_of(&answer)));
                return Ok(Some(answer));
            }
        }
        metrics::refusal("policy");
        let action = match call.target.rsplit_once('.') {
            Some((_, action)) => action.to_owned(),
            None => call.field("Action"),
        };
        Err(Error::Input(format!(
            "a call to AWS ({:.80}) was not served: helmfiles get only SOPS data keys and what `secretsManager` and \
             `ssmParameters` list. For more, set `awsCredentials` in the configuration file; a hook with credentials of \
             its own must unset the AWS_ENDPOINT_URL variables",
            format!("{} {action}", call.service).trim()
        )))
    }

    /// `None` for a key that the gateway did not give out.
    fn roles_of(&self, access_key: &str) -> Option<Vec<String>> {
        match access_key.strip_prefix(ACCESS_KEY)? {
            "" => Some(Vec::new()),
            number => {
                let number = number.parse::<usize>().ok()?;
                lock(&self.state).sessions.get(number).cloned()
            }
        }
    }

    /// Gives a key that stands for the role at this endpoint. STS is called when something is read under it.
    async fn assume(&self, mut roles: Vec<String>, role: String) -> Result<Option<Bytes>, Error> {
        if let Err(refusal) = self.secrets.permit_role(&role) {
            // The file that names the role has the better error, unless it opens with another key.
            let named = self.files.with_key(&Presented::Role(role)).await;
            for file in &named {
                self.secrets.check(&file.name, &file.bytes).await?;
            }
            if !named.is_empty() {
                lock(&self.state).unrepeatable = true;
                return Ok(None);
            }
            return Err(self.secrets.refused(refusal).into());
        }
        roles.push(role);
        let sessions = &mut lock(&self.state).sessions;
        let known = sessions.iter().position(|known| *known == roles);
        let number = known.unwrap_or(sessions.len());
        if number >= MAX_SESSIONS {
            return Err(Error::Input(format!(
                "helmfile assumed more than {MAX_SESSIONS} roles; use fewer"
            )));
        }
        sessions.extend(known.is_none().then_some(roles));
        let answer = format!(
            "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>{ACCESS_KEY}{number}</AccessKeyId>\
             <SecretAccessKey>{ACCESS_KEY}</SecretAccessKey><SessionToken>{ACCESS_KEY}</SessionToken>\
             <Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
        );
        Ok(Some(answer.into()))
    }

    /// Makes a call to KMS that is not about a SOPS file, as the identity that helmfile holds anyway.
    async fn pass_on(&self, call: &AwsCall) -> Result<Bytes, Error> {
        lock(&self.state).unrepeatable = true;
        let action = match call.target.as_str() {
            DECRYPT => "kms:Decrypt",
            _ => "kms:*",
        };
        let call = JsonCall {
            action,
            target: &call.target,
            region: &call.region,
            roles: &[],
            body: call.body.to_vec(),
        };
        let answer = Value::from(self.aws.call_json(&self.target.scope, &call).await?);
        let plaintext = answer["Plaintext"].as_str().unwrap_or_default();
        if let Ok(bytes) = BASE64_STANDARD.decode(plaintext) {
            let redactor = self.secrets.redactor();
            redactor.add(&String::from_utf8_lossy(&bytes));
        }
        Ok(answer.to_string().into())
    }
}
