//! Each way a pod gets AWS credentials, judged by the calls that were made.

use std::fs;

use secrecy::ExposeSecret;
use serde_json::json;
use tiphys::aws::Aws;

use super::{PLAIN, decrypt, open, scope, secrets};
use crate::support::http_server::Request;
use crate::support::stand_in::{Answer, StandIn};
use crate::support::{Cmd, Key, Moto, assert_has, in_network_namespace, net, scratch};

const ROLE: &str = "arn:aws:iam::123456789012:role/reader";
const PROFILES: &str = "[default]\naws_access_key_id = default\naws_secret_access_key = x\n\
                        [prod]\naws_access_key_id = prod\naws_secret_access_key = x\n";

fn with_profiles(command: Cmd, name: &str, text: &str) -> Cmd {
    fs::create_dir_all(command.home().join(".aws")).unwrap();
    fs::write(command.home().join(".aws").join(name), text).unwrap();
    command
}

/// A KMS file with these further fields in its entry.
fn file(fields: &str) -> String {
    let file = Moto::shared().create_key().encrypt("s.yaml", PLAIN);
    let fields = fields.replace('\n', "\n          ");
    let file = file.replace("aws_profile: \"\"", &fields);
    assert!(file.contains(&fields));
    file
}

/// Whether moto's STS issued the key that signed it.
fn assumed(request: &Request) -> bool {
    request.access_key().starts_with("ASIA") && !request.header("x-amz-security-token").is_empty()
}

#[test]
fn the_files_profile_beats_the_environment_which_beats_the_default_profile() {
    let (named, unnamed, aws) = (file("aws_profile: prod"), file(""), StandIn::aws());
    let saved_on_windows = format!("\u{feff}{}", PROFILES.replace('\n', "\r\n"));
    for command in [
        decrypt(&named).envs(aws.env()),
        decrypt(&unnamed).envs(aws.env()),
        decrypt(&unnamed).envs(aws.endpoints()),
        decrypt(&unnamed)
            .envs(aws.endpoints())
            .env("AWS_PROFILE", "prod"),
    ] {
        assert_eq!(
            with_profiles(command, "credentials", &saved_on_windows).ok(),
            PLAIN
        );
    }
    let signers: Vec<_> = aws
        .requests()
        .iter()
        .map(|call| call.access_key().to_owned())
        .collect();
    assert_eq!(signers, ["prod", "static", "default", "prod"]);
    let error = decrypt(&unnamed)
        .envs(aws.endpoints())
        .env("AWS_PROFILE", "gone")
        .err();
    assert_has(&error, &["profile \"gone\": it does not exist"]);
}

#[test]
fn a_laptops_profile_is_ignored_and_logged_once() {
    let aws = StandIn::aws();
    let outcome = decrypt(file("aws_profile: anns-laptop"))
        .envs(aws.env())
        .run();
    assert_eq!(outcome.stdout, PLAIN);
    assert_eq!(
        outcome.stderr.matches("anns-laptop").count(),
        1,
        "{}",
        outcome.stderr
    );
    assert_eq!(aws.requests()[0].access_key(), "static");
}

#[test]
fn a_files_role_is_assumed_in_the_keys_region_and_reused() {
    let aws = StandIn::aws();
    let secrets = secrets(aws.env());
    for _ in 0..2 {
        let file = file(&format!("role: {ROLE}"));
        assert_eq!(
            open(&secrets.session(&scope("", "shop")), &file).unwrap(),
            PLAIN
        );
    }
    assert_eq!(aws.actions(), ["AssumeRole", "Decrypt", "Decrypt"]);
    let calls = aws.requests();
    assert_eq!(
        (calls[0].access_key(), calls[0].region()),
        ("static", "eu-west-1")
    );
    assert_eq!(
        [calls[0].field("RoleArn"), calls[0].field("RoleSessionName")],
        [ROLE, "tiphys@shop"]
    );
    assert!(assumed(&calls[1]) && calls[1].access_key() == calls[2].access_key());
}

#[test]
fn a_refused_role_is_named() {
    let refusal = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not trusted</Message></Error>\
                   <RequestId>4f1e</RequestId></ErrorResponse>";
    let aws = StandIn::start(|_, _| Answer::Reply(403, refusal.into()));
    let error = decrypt(file(&format!("role: {ROLE}")))
        .envs(aws.env())
        .err();
    assert_has(
        &error,
        &[
            "access denied: Not trusted (sts:AssumeRole as",
            ROLE,
            "trust policy",
        ],
    );
    assert!(
        !error.contains("4f1e") && aws.requests().len() == 1,
        "{error}"
    );
}

#[test]
fn irsa_and_profile_roles_call_the_configured_sts() {
    in_network_namespace(|| {
        let directory = scratch();
        let token = directory.path().join("token");
        fs::write(&token, "service-account-token\n").unwrap();
        let (kms, sts) = (StandIn::aws(), StandIn::aws());
        let mut env = kms.endpoints();
        env.extend([
            ("AWS_ENDPOINT_URL_STS".into(), sts.url.clone()),
            ("AWS_ROLE_ARN".into(), ROLE.into()),
            (
                "AWS_WEB_IDENTITY_TOKEN_FILE".into(),
                token.display().to_string(),
            ),
        ]);
        let secrets = secrets(env.clone());
        for project in ["a", "b"] {
            let file = file("aws_profile: anns-laptop");
            assert_eq!(
                open(&secrets.session(&scope("", project)), &file).unwrap(),
                PLAIN
            );
        }
        let [call] = &sts.requests()[..] else {
            panic!("{:?}", sts.actions())
        };
        assert_eq!(
            (call.action(), call.access_key()),
            ("AssumeRoleWithWebIdentity", "")
        );
        assert_eq!(
            [call.field("RoleArn"), call.field("WebIdentityToken")],
            [ROLE, "service-account-token"]
        );

        let config = format!(
            "[profile web]\nrole_arn = {ROLE}\nweb_identity_token_file = {}\n\
             [profile prod]\nrole_arn = {ROLE}-prod\nsource_profile = web\n",
            token.display()
        );
        let command = decrypt(file("aws_profile: prod")).envs(env.clone());
        assert_eq!(with_profiles(command, "config", &config).ok(), PLAIN);
        assert_eq!(
            sts.actions()[1..],
            ["AssumeRoleWithWebIdentity", "AssumeRole"]
        );
        assert_eq!(sts.requests()[2].region(), "eu-west-1");
        assert_eq!(kms.actions(), ["Decrypt"; 3]);
        assert!(kms.requests().iter().all(assumed));

        // As Image Updater runs it: by another name, with no HOME.
        let helper = directory.path().join("ecr-login");
        std::os::unix::fs::symlink(crate::support::tools::binary(), &helper).unwrap();
        let login = Cmd::new(helper)
            .envs(env.clone())
            .env("AWS_REGION", "eu-west-1");
        assert_eq!(
            login.env_remove("HOME").ok(),
            "AWS:123456789012-auth-token\n"
        );
        assert!(assumed(&kms.requests()[3]) && sts.requests().len() == 4);

        fs::remove_file(&token).unwrap();
        assert_has(
            &decrypt(file("")).envs(env).err(),
            &["from IRSA: AWS_WEB_IDENTITY_TOKEN_FILE"],
        );
    });
}

#[test]
fn pod_identity_asks_the_agent_with_the_pods_token() {
    let credentials = json!({"AccessKeyId": "pod", "SecretAccessKey": "x", "Token": "session", "Expiration": "2099-01-01T00:00:00Z"});
    let agent = StandIn::start(move |_, earlier| match earlier {
        0 => Answer::Reply(503, "starting".into()),
        _ => Answer::Reply(200, credentials.to_string()),
    });
    let (aws, directory) = (StandIn::aws(), scratch());
    fs::write(directory.path().join("token"), "pod-token").unwrap();
    let pod = |command: Cmd| {
        command
            .envs(aws.endpoints())
            .env(
                "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                format!("{}/v1/credentials", agent.url),
            )
            .env(
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
                directory.path().join("token"),
            )
    };
    assert_eq!(pod(decrypt(file(""))).ok(), PLAIN);
    let login = pod(crate::support::tiphys([
        "ecr",
        "login",
        "--region",
        "eu-west-1",
    ]));
    assert_has(&login.env_remove("HOME").ok(), &["AWS:"]);
    assert_eq!(aws.actions(), ["Decrypt", "GetAuthorizationToken"]);
    for call in aws.requests() {
        assert_eq!(
            (call.access_key(), call.header("x-amz-security-token")),
            ("pod", "session")
        );
    }
    assert_eq!(agent.requests().len(), 3);
    for call in agent.requests() {
        assert_eq!(
            (call.path.as_str(), call.header("authorization")),
            ("/v1/credentials", "pod-token")
        );
    }
}

#[test]
fn a_single_sign_on_profile_goes_through_the_aws_cli() {
    let (aws, repo) = (StandIn::aws(), crate::support::Repo::new());
    let script = "#!/bin/sh\n[ \"$*\" = 'configure export-credentials --format process --profile work' ] &&\n\
                  echo '{\"Version\": 1, \"AccessKeyId\": \"sso\", \"SecretAccessKey\": \"x\"}'\n";
    let command = decrypt(file("aws_profile: work")).envs(aws.endpoints());
    let command = command.on_path("aws", repo.executable("aws", script).join("aws"));
    assert_eq!(
        with_profiles(command, "config", "[profile work]\nsso_session = corp\n").ok(),
        PLAIN
    );
    assert_eq!(aws.requests()[0].access_key(), "sso");
}

#[test]
fn credentials_that_aws_refuses_are_renewed_once() {
    let file = file(&format!("role: {ROLE}"));
    let aws = StandIn::start(|_, earlier| match earlier {
        1 => Answer::error(400, "ExpiredTokenException", "expired at 12:00"),
        _ => Answer::Moto,
    });
    assert_eq!(decrypt(file).envs(aws.env()).ok(), PLAIN);
    assert_eq!(
        aws.actions(),
        ["AssumeRole", "Decrypt", "AssumeRole", "Decrypt"]
    );
}

#[test]
fn helmfiles_get_the_projects_credentials_and_not_the_pods() {
    let server = StandIn::aws();
    let aws = Aws::new(&server.env().into_iter().collect());
    let config = format!("projects:\n  shop: {{role: {ROLE}}}\n");
    let shop = scope(&config, "shop");
    let variables = net::block_on(aws.credential_variables(&shop)).unwrap();
    let names: Vec<_> = variables.iter().map(|(name, _)| *name).collect();
    assert_eq!(
        names,
        [
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_SESSION_TOKEN"
        ]
    );
    assert!(variables[0].1.expose_secret().starts_with("ASIA"));
    assert_has(
        &net::block_on(aws.caller_identity(&shop)).unwrap(),
        &["assumed-role/reader/tiphys@shop"],
    );
    let error = net::block_on(aws.credential_variables(&scope(&config, "other"))).unwrap_err();
    assert_has(
        &error.to_string(),
        &["project \"other\" has no AWS identity"],
    );
    assert_eq!(server.actions(), ["AssumeRole", "GetCallerIdentity"]);
}
