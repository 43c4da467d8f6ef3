//! The data-key cache, judged by the calls that KMS gets.

use std::time::Duration;

use futures::future::join_all;
use tiphys::config::CacheUse;
use tiphys::secrets::{Form, Secrets};

use super::{PLAIN, open, scope, secrets};
use crate::support::stand_in::{Answer, StandIn};
use crate::support::{Key, Moto, assert_has, net};

fn request(secrets: &Secrets, cache: CacheUse, file: &str) -> Result<String, String> {
    let mut scope = scope("", "shop");
    scope.cache = cache;
    open(&secrets.session(&scope), file)
}

#[test]
fn many_requests_at_once_make_one_call() {
    let file = Moto::shared().create_key().encrypt("s.yaml", PLAIN);
    let file = file.replace(
        "aws_profile: \"\"",
        "role: arn:aws:iam::123456789012:role/r",
    );
    let aws = StandIn::start(|_, _| Answer::Slow(Duration::from_millis(50)));
    let secrets = secrets(aws.env());
    let sessions: Vec<_> = (0..40)
        .map(|_| secrets.session(&scope("", "shop")))
        .collect();
    let opening = sessions
        .iter()
        .map(|session| session.decrypt("s.yaml", file.as_bytes(), Form::Values));
    assert!(net::block_on(join_all(opening)).iter().all(Result::is_ok));
    assert_eq!(aws.actions(), ["AssumeRole", "Decrypt"]);
}

#[test]
fn a_cancelled_request_does_not_hold_up_the_others() {
    let file = Moto::shared().create_key().encrypt("s.yaml", PLAIN);
    let aws = StandIn::start(|_, earlier| {
        if earlier == 0 {
            Answer::Never
        } else {
            Answer::Moto
        }
    });
    let secrets = secrets(aws.env());
    let (session, bytes) = (secrets.session(&scope("", "shop")), file.clone());
    let first = net::runtime().spawn(async move { session.prefetch(bytes.as_bytes()).await });
    crate::support::wait_until("the first call", || aws.requests().len() == 1);
    first.abort();
    assert_eq!(request(&secrets, CacheUse::Normal, &file).unwrap(), PLAIN);
}

#[test]
fn another_project_context_role_or_wrapped_key_is_a_miss() {
    let (key, aws) = (Moto::shared().create_key(), StandIn::aws());
    let encrypt = || key.encrypt_with("s.yaml", PLAIN, &["--encryption-context", "env:prod"]);
    let (file, secrets) = (encrypt(), secrets(aws.env()));
    let with_role = "projects: {shop: {kmsKeys: ['*'], role: 'arn:aws:iam::123456789012:role/p'}}";
    let decrypts = || {
        aws.actions()
            .iter()
            .filter(|action| *action == "Decrypt")
            .count()
    };
    for (config, project, file, opens, calls) in [
        ("", "shop", file.clone(), true, 1),
        ("", "shop", file.clone(), true, 1),
        ("", "other", file.clone(), true, 2),
        ("", "shop", file.replace("env: prod", "env: test"), false, 3),
        ("", "shop", file.replace("env: prod", "env: test"), false, 4),
        (
            "",
            "shop",
            file.replace(
                "aws_profile: \"\"",
                "role: arn:aws:iam::123456789012:role/r",
            ),
            true,
            5,
        ),
        (with_role, "shop", file.clone(), true, 6),
        ("", "shop", encrypt(), true, 7),
    ] {
        let opened = open(&secrets.session(&scope(config, project)), &file);
        assert_eq!((opened.is_ok(), decrypts()), (opens, calls), "{opened:?}");
    }
}

#[test]
fn a_refresh_sees_a_disabled_key_and_so_does_every_later_request() {
    let (key, aws) = (Moto::shared().create_key(), StandIn::aws());
    let (file, secrets) = (key.encrypt("s.yaml", PLAIN), secrets(aws.env()));
    request(&secrets, CacheUse::Refresh, &file).unwrap();
    key.disable();
    assert_eq!(request(&secrets, CacheUse::Normal, &file).unwrap(), PLAIN);
    assert_eq!(aws.requests().len(), 1);
    for cache in [CacheUse::Bypass, CacheUse::Refresh, CacheUse::Normal] {
        assert_has(
            &request(&secrets, cache, &file).unwrap_err(),
            &["the key is disabled"],
        );
    }
    key.enable();
    assert_eq!(request(&secrets, CacheUse::Normal, &file).unwrap(), PLAIN);
}

#[test]
fn a_bypassing_request_asks_once_and_keeps_nothing() {
    let (key, aws) = (Moto::shared().create_key(), StandIn::aws());
    let (file, secrets) = (key.encrypt("s.yaml", PLAIN), secrets(aws.env()));
    let mut bypassing = scope("", "shop");
    bypassing.cache = CacheUse::Bypass;
    let session = secrets.session(&bypassing);
    net::block_on(session.prefetch(file.as_bytes()));
    assert!(aws.requests().len() == 1 && session.opened().is_empty());
    open(&session, &file).unwrap();
    open(&session, &file).unwrap();
    assert_eq!(aws.requests().len(), 1);
    request(&secrets, CacheUse::Normal, &file).unwrap();
    assert_eq!(aws.requests().len(), 2);
}
