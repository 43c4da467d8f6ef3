//! KMS calls: what is sent, failover, retries and errors.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{PLAIN, decrypt, open, scope, secrets};
use crate::support::stand_in::{Answer, StandIn};
use crate::support::{AgeKey, Key, Moto, assert_has};

#[test]
fn one_call_with_the_whole_arn_its_region_and_the_context() {
    let key = Moto::shared().create_key();
    let name = format!("alias/team/{}", key.arn.rsplit('/').next().unwrap());
    Moto::shared().kms(
        "CreateAlias",
        json!({"AliasName": name, "TargetKeyId": key.arn}),
    );
    let alias = format!("arn:aws:kms:eu-west-1:{}:{name}", Moto::ACCOUNT);
    let file = key.encrypt_with("s.yaml", PLAIN, &["--encryption-context", "env:prod,n:1"]);
    for arn in [&key.arn, &alias] {
        let aws = StandIn::aws();
        let command = decrypt(file.replace(&key.arn, arn)).envs(aws.env());
        assert_eq!(command.env("AWS_REGION", "us-east-2").ok(), PLAIN);
        let [call] = &aws.requests()[..] else {
            panic!("{:?}", aws.actions())
        };
        assert_eq!(
            (call.action(), call.region(), call.access_key()),
            ("Decrypt", "eu-west-1", "static")
        );
        assert_eq!(call.json()["KeyId"], **arn);
        assert_eq!(
            call.json()["EncryptionContext"],
            json!({"env": "prod", "n": "1"})
        );
    }
}

#[test]
fn other_partitions_are_signed_for_their_region() {
    let key = Moto::shared().create_key();
    let file = key.encrypt("s.yaml", PLAIN);
    for (partition, region) in [("aws-cn", "cn-north-1"), ("aws-us-gov", "us-gov-west-1")] {
        let aws = StandIn::start(|_, _| Answer::error(400, "NotFoundException", ""));
        let file = file.replace("aws:kms:eu-west-1", &format!("{partition}:kms:{region}"));
        assert_has(
            &decrypt(file).envs(aws.env()).err(),
            &[partition, "the key does not exist"],
        );
        assert_eq!(aws.requests()[0].region(), region);
    }
}

#[test]
fn a_local_key_spares_the_call_unless_the_order_says_otherwise() {
    let (key, age, aws) = (Moto::shared().create_key(), AgeKey::new(), StandIn::aws());
    let file = key.encrypt_with("s.yaml", PLAIN, &["--age", &age.recipient]);
    let command = || decrypt(&file).envs(aws.env()).envs(age.env());
    assert_eq!(command().ok(), PLAIN);
    assert!(aws.actions().is_empty());
    assert_eq!(
        command().env("SOPS_DECRYPTION_ORDER", "kms,age").ok(),
        PLAIN
    );
    assert_eq!(aws.actions(), ["Decrypt"]);
}

#[test]
fn a_failing_key_costs_one_call_before_the_next_is_tried() {
    let (first, second) = (Moto::shared().create_key(), Moto::shared().create_key());
    let file = first.encrypt_with(
        "s.yaml",
        PLAIN,
        &["--kms", &format!("{},{}", first.arn, second.arn)],
    );
    let down = first.arn.clone();
    let aws = StandIn::start(move |request, _| match request.body.contains(&down) {
        true => Answer::Reply(503, String::new()),
        false => Answer::Moto,
    });
    let secrets = secrets(aws.env());
    for _ in 0..2 {
        let session = secrets.session(&scope("", "a"));
        assert_eq!(open(&session, &file).unwrap(), PLAIN);
        assert_eq!(session.opened()[0].key, format!("kms {}", second.arn));
        // The second request goes straight to the key whose answer is cached.
        assert_eq!(aws.actions(), ["Decrypt", "Decrypt"]);
    }
}

#[test]
fn throttling_and_passing_faults_are_retried() {
    let file = Moto::shared().create_key().encrypt("s.yaml", PLAIN);
    let aws = StandIn::start(|_, earlier| match earlier {
        0 => Answer::error(400, "ThrottlingException", "Rate exceeded"),
        1 => Answer::error(500, "KMSInternalException", ""),
        2 => Answer::Reply(502, "<html>".into()),
        _ => Answer::Moto,
    });
    assert_eq!(decrypt(file).envs(aws.env()).ok(), PLAIN);
    assert_eq!(aws.requests().len(), 4);
}

#[test]
fn retries_stop_for_the_deadline_and_keep_the_cause() {
    let file = Moto::shared().create_key().encrypt("s.yaml", PLAIN);
    let aws = StandIn::start(|_, _| Answer::error(400, "ThrottlingException", "Rate exceeded"));
    let mut scope = scope("", "a");
    scope.deadline = Some(Instant::now() + Duration::from_millis(1200));
    let error = open(&secrets(aws.env()).session(&scope), &file).unwrap_err();
    assert_has(&error, &["throttled by AWS"]);
    // Without the deadline there would be eight or more.
    assert!(aws.requests().len() <= 5, "{:?}", aws.actions());
}

#[test]
fn each_lasting_fault_has_its_own_words_and_is_not_retried() {
    let key = Moto::shared().create_key();
    let file = key.encrypt_with("s.yaml", PLAIN, &["--encryption-context", "env:prod"]);
    let start = format!("cannot decrypt secrets.yaml: kms {}: ", key.arn);
    let identity = "(kms:Decrypt as the key in AWS_ACCESS_KEY_ID)";
    let aws = StandIn::aws();

    let error = decrypt(&file).envs(aws.endpoints()).err();
    assert_has(
        &error,
        &[&format!("{start}no AWS credentials"), "service account"],
    );
    let error = decrypt(file.replace("env: prod", "env: test"))
        .envs(aws.env())
        .err();
    assert_has(
        &error,
        &[&format!("{start}wrong encryption context"), identity],
    );
    key.disable();
    let error = decrypt(&file).envs(aws.env()).err();
    assert_has(&error, &[&format!("{start}the key is disabled"), identity]);
    let error = decrypt(file.replace("kms:eu-west-1", "kms:example.test/x"))
        .envs(aws.env())
        .err();
    assert_has(&error, &["not a KMS ARN"]);
    assert_eq!(aws.requests().len(), 2);

    let denying = StandIn::start(|_, _| {
        Answer::error(400, "AccessDeniedException", "No key policy allows it.")
    });
    let error = decrypt(&file).envs(denying.env()).err();
    assert_has(
        &error,
        &[&format!(
            "{start}access denied: No key policy allows it {identity}; allow kms:Decrypt"
        )],
    );
    assert_eq!(denying.requests().len(), 1);
}
