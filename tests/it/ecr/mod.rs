//! ECR tokens: the cache, `ecr login` and `ecr secret`.

mod login;
mod secret;
mod tokens;

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::stand_in::{Answer, StandIn};

/// The registry that the stand-in names. Nothing connects to it.
const REGISTRY: &str = "123456789012.dkr.ecr.eu-west-1.amazonaws.com";
const TWELVE_HOURS: i64 = 12 * 3600;

/// An ECR whose answer to request N is `token-N`, good for `life` seconds. STS is moto's.
fn ecr(life: i64) -> StandIn {
    StandIn::start(move |request, earlier| match request.action() {
        "GetAuthorizationToken" => token(earlier, life),
        _ => Answer::Moto,
    })
}

fn token(number: usize, life: i64) -> Answer {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs() as i64;
    let data = json!({
        "authorizationToken": BASE64_STANDARD.encode(format!("AWS:token-{number}")),
        "expiresAt": now + life,
        "proxyEndpoint": format!("https://{REGISTRY}"),
    });
    Answer::Reply(200, json!({"authorizationData": [data]}).to_string())
}
