//! `tiphys ecr login`. Its IRSA and Pod Identity cases are with the other credential tests.

use std::fs;

use super::{TWELVE_HOURS, ecr, token};
use crate::support::stand_in::{Answer, StandIn};
use crate::support::{Cmd, Moto, assert_has, scratch, tiphys, tools};

#[test]
fn under_the_name_ecr_login_it_prints_one_line_and_writes_nothing() {
    let (bin, empty) = (scratch(), scratch());
    let helper = bin.path().join("ecr-login");
    std::os::unix::fs::symlink(tools::binary(), &helper).unwrap();
    let command = Cmd::new(helper)
        .envs(Moto::shared().env())
        .env_remove("HOME")
        .env_remove("PATH");
    let outcome = command.env("TMPDIR", empty.path()).dir(empty.path()).run();
    assert_eq!(outcome.stderr, "");
    assert_eq!(outcome.ok(), "AWS:123456789012-auth-token\n");
    assert_eq!(fs::read_dir(empty.path()).unwrap().count(), 0);
}

#[test]
fn the_region_comes_from_the_flag_then_the_variables_then_the_profile() {
    let server = ecr(TWELVE_HOURS);
    let login = || {
        let command = tiphys(["ecr", "login"])
            .envs(server.env())
            .env("AWS_CONFIG_FILE", "config");
        fs::write(
            command.home().join("config"),
            "[default]\nregion = sa-east-1\n",
        )
        .unwrap();
        command
    };
    login()
        .args(["--region", "cn-north-1"])
        .env("AWS_REGION", "us-east-1")
        .ok();
    login()
        .env("AWS_REGION", "us-east-1")
        .env("AWS_DEFAULT_REGION", "us-west-2")
        .ok();
    login().env("AWS_DEFAULT_REGION", "us-west-2").ok();
    login().ok();
    let regions: Vec<_> = server
        .requests()
        .iter()
        .map(|call| call.region().to_owned())
        .collect();
    assert_eq!(
        regions,
        ["cn-north-1", "us-east-1", "us-west-2", "sa-east-1"]
    );
    assert_has(
        &login().env_remove("AWS_CONFIG_FILE").err(),
        &["no AWS region: set AWS_REGION or pass --region"],
    );
    assert_has(
        &login().args(["--region", "Ireland"]).err(),
        &["is not an AWS region"],
    );
}

#[test]
fn a_passing_fault_is_retried_and_a_lasting_one_prints_no_token() {
    let login =
        |server: &StandIn| tiphys(["ecr", "login", "--region=eu-west-1"]).envs(server.env());
    let flaky = StandIn::start(|_, earlier| match earlier {
        0 => Answer::error(400, "ThrottlingException", ""),
        _ => token(earlier, TWELVE_HOURS),
    });
    assert_eq!(login(&flaky).ok(), "AWS:token-1\n");
    let denying = StandIn::start(|_, _| Answer::error(400, "AccessDeniedException", "Not for you"));
    let outcome = login(&denying).run();
    assert_eq!(outcome.stdout, "");
    assert_has(
        &outcome.err(),
        &[
            "cannot get an ECR token: access denied",
            "allow ecr:GetAuthorizationToken",
        ],
    );
    assert_has(
        &login(&denying).env_remove("AWS_ACCESS_KEY_ID").err(),
        &["no AWS credentials"],
    );
}

#[test]
fn it_gives_up_by_itself_after_eight_seconds() {
    let server = StandIn::start(|_, _| Answer::Never);
    let login = tiphys(["ecr", "login", "--region=eu-west-1"]).envs(server.endpoints());
    // Credentials take half of the time, so that no single attempt runs out before the whole does.
    let credentials = r#"{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b"}"#;
    let config = format!("[default]\ncredential_process = sleep 4 && echo '{credentials}'\n");
    fs::write(login.home().join("config"), config).unwrap();
    assert_has(
        &login.env("AWS_CONFIG_FILE", "config").err(),
        &["AWS did not answer within 8 s"],
    );
}
