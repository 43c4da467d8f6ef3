//! How long a token is kept, and for whom.

use futures::future::join_all;
use secrecy::{ExposeSecret, SecretString};
use tiphys::aws::Aws;
use tiphys::config::Scope;

use super::{TWELVE_HOURS, ecr};
use crate::secrets::scope;
use crate::support::{Moto, assert_has, net};

fn get(aws: &Aws, scope: &Scope, region: &str, rejected: Option<&str>) -> String {
    let rejected = rejected.map(SecretString::from);
    let token = net::block_on(aws.ecr_token(scope, Some(region), rejected.as_ref()));
    token.unwrap().expose_secret().to_owned()
}

#[test]
fn a_token_is_minted_once_and_renewed_once_when_rejected() {
    let server = ecr(TWELVE_HOURS);
    let (aws, scope) = (
        Aws::new(&server.env().into_iter().collect()),
        scope("", "shop"),
    );
    let asking = (0..20).map(|_| aws.ecr_token(&scope, Some("eu-west-1"), None));
    assert!(net::block_on(join_all(asking)).iter().all(Result::is_ok));
    assert_eq!(get(&aws, &scope, "eu-west-1", None), "token-0");
    for _ in 0..2 {
        assert_eq!(get(&aws, &scope, "eu-west-1", Some("token-0")), "token-1");
    }
    assert_eq!(get(&aws, &scope, "us-east-2", None), "token-2");
    assert_eq!(server.requests()[2].region(), "us-east-2");
}

#[test]
fn an_expired_token_is_not_kept() {
    let server = ecr(-1);
    let (aws, scope) = (
        Aws::new(&server.env().into_iter().collect()),
        scope("", "shop"),
    );
    assert_eq!(get(&aws, &scope, "eu-west-1", None), "token-0");
    assert_eq!(get(&aws, &scope, "eu-west-1", None), "token-1");
}

#[test]
fn each_project_mints_with_its_own_identity() {
    Moto::shared();
    let server = ecr(TWELVE_HOURS);
    let aws = Aws::new(&server.env().into_iter().collect());
    let config = "projects:\n  pay: {role: 'arn:aws:iam::123456789012:role/pay'}\n  web: {}\n";
    assert_eq!(
        get(&aws, &scope(config, "web"), "eu-west-1", None),
        "token-0"
    );
    assert_eq!(
        get(&aws, &scope(config, "pay"), "eu-west-1", None),
        "token-2"
    );
    let error =
        net::block_on(aws.ecr_token(&scope(config, "new"), Some("eu-west-1"), None)).unwrap_err();
    assert_has(&error.to_string(), &["project \"new\" has no AWS identity"]);
    let calls = server.requests();
    assert_eq!(
        server.actions(),
        [
            "GetAuthorizationToken",
            "AssumeRole",
            "GetAuthorizationToken"
        ]
    );
    assert!(calls[0].access_key() == "static" && calls[2].access_key().starts_with("ASIA"));
}
