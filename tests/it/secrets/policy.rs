//! Keys belong to projects.

use std::fs;

use serde_json::{Value, json};

use super::{PLAIN, corpus, corpus_text, decrypt, open, scope, secrets};
use crate::support::stand_in::StandIn;
use crate::support::{AgeKey, App, Key, Moto, Repo, Sidecar, assert_has, net, scratch};

const ROLES: &str = "arn:aws:iam::123456789012:role";

#[test]
fn a_kms_key_is_refused_before_any_call_and_any_cache() {
    let (key, aws) = (Moto::shared().create_key(), StandIn::aws());
    let (file, secrets) = (key.encrypt("s.yaml", PLAIN), secrets(aws.env()));
    let attempt = |config, project| open(&secrets.session(&scope(config, project)), &file);
    let config =
        "projects:\n  pay: {kmsKeys: ['arn:aws:kms:eu-west-1:123456789012:key/*']}\n  team-*: {}\n";
    let refusal = attempt(config, "team-a").unwrap_err();
    assert_has(
        &refusal,
        &[
            &key.arn,
            "project \"team-a\" may not use this key",
            "projects.team-*.kmsKeys",
        ],
    );
    assert_has(
        &attempt(config, "new").unwrap_err(),
        &[&key.arn, "project \"new\"", "kmsKeys, under `projects`"],
    );
    net::block_on(
        secrets
            .session(&scope(config, "team-a"))
            .prefetch(file.as_bytes()),
    );
    assert!(aws.requests().is_empty());

    assert_eq!(attempt(config, "pay").unwrap(), PLAIN);
    assert_has(
        &attempt("projects: {pay: {}}", "pay").unwrap_err(),
        &["projects.pay.kmsKeys"],
    );
    assert_eq!(aws.actions(), ["Decrypt"]);
}

#[test]
fn a_files_role_must_be_allowed_and_is_assumed_from_the_projects() {
    let (key, aws) = (Moto::shared().create_key(), StandIn::aws());
    let (file, secrets) = (key.encrypt("s.yaml", PLAIN), secrets(aws.env()));
    let config = format!(
        "projects:\n  pay: {{kmsKeys: ['*'], role: {ROLES}/pay, allowedRoles: ['{ROLES}/pay-*']}}\n"
    );
    let attempt = |role: &str| {
        let file = file.replace("aws_profile: \"\"", &format!("role: {ROLES}/{role}"));
        open(&secrets.session(&scope(&config, "pay")), &file)
    };
    assert_has(
        &attempt("admin").unwrap_err(),
        &[
            "may not use role",
            "role/admin",
            "projects.pay.allowedRoles",
        ],
    );
    assert!(aws.requests().is_empty());

    attempt("pay").unwrap();
    attempt("pay-reader").unwrap();
    assert_eq!(
        aws.actions(),
        ["AssumeRole", "Decrypt", "AssumeRole", "Decrypt"]
    );
    let calls = aws.requests();
    assert_eq!(
        (calls[0].access_key(), calls[0].field("RoleArn")),
        ("static", format!("{ROLES}/pay"))
    );
    assert_eq!(calls[2].field("RoleArn"), format!("{ROLES}/pay-reader"));
    assert!(calls[1].access_key() != "static" && calls[2].access_key() == calls[1].access_key());
    assert_ne!(calls[3].access_key(), calls[2].access_key());
}

#[test]
fn a_profile_that_exists_must_be_allowed() {
    let (key, aws, directory) = (Moto::shared().create_key(), StandIn::aws(), scratch());
    let path = directory.path().join("credentials");
    fs::write(
        &path,
        "[prod]\naws_access_key_id = prod\naws_secret_access_key = x\n",
    )
    .unwrap();
    let mut env = aws.env();
    env.push((
        "AWS_SHARED_CREDENTIALS_FILE".into(),
        path.display().to_string(),
    ));
    let (file, secrets) = (key.encrypt("s.yaml", PLAIN), secrets(env));
    let config =
        "projects:\n  pay: {kmsKeys: ['*'], allowedProfiles: [prod]}\n  web: {kmsKeys: ['*']}\n";
    let attempt = |project, profile| {
        let file = file.replace("aws_profile: \"\"", &format!("aws_profile: {profile}"));
        open(&secrets.session(&scope(config, project)), &file)
    };
    assert_has(
        &attempt("web", "prod").unwrap_err(),
        &[
            "may not use profile \"prod\"",
            "projects.web.allowedProfiles",
        ],
    );
    attempt("web", "anns-laptop").unwrap();
    attempt("pay", "prod").unwrap();
    let signers: Vec<_> = aws
        .requests()
        .iter()
        .map(|call| call.access_key().to_owned())
        .collect();
    assert_eq!(signers, ["static", "prod"]);
}

#[test]
fn a_project_has_its_own_age_and_pgp_keys_and_the_sidecars_only_by_leave() {
    let (own, shared) = (AgeKey::new(), AgeKey::new());
    let pgp = corpus("keys/pgp-cv25519.asc");
    let mut env = shared.env();
    env.push(("TIPHYS_PGP_KEY_FILES".into(), pgp.display().to_string()));
    let secrets = secrets(env);
    let config = json!({"projects": {
        "age": {"ageKeyFiles": [own.file()]},
        "pgp": {"pgpKeyFiles": [pgp]},
        "shared": {"sidecarKeys": true},
    }});
    let files = [
        own.encrypt("s.yaml", PLAIN),
        shared.encrypt("s.yaml", PLAIN),
        corpus_text("pgp-cv25519.yaml"),
    ];
    let attempt =
        |project, file: &str| open(&secrets.session(&scope(&config.to_string(), project)), file);
    for (project, opens) in [
        ("age", [true, false, false]),
        ("pgp", [false, false, true]),
        ("shared", [false, true, true]),
        ("unlisted", [false; 3]),
    ] {
        assert_eq!(
            files.each_ref().map(|file| attempt(project, file).is_ok()),
            opens,
            "{project}"
        );
    }
    let refusal = attempt("pgp", &files[1]).unwrap_err();
    assert_has(
        &refusal,
        &[
            &shared.recipient,
            "project \"pgp\"",
            "projects.pgp.ageKeyFiles",
            "sidecarKeys",
        ],
    );
    assert_has(
        &attempt("age", &files[1]).unwrap_err(),
        &[
            &shared.recipient,
            "project \"age\"",
            "projects.age.ageKeyFiles",
        ],
    );
}

#[test]
fn decryptions_and_refusals_are_audited() {
    let key = AgeKey::new();
    let file = key.encrypt("s.yaml", PLAIN);
    for (project, message) in [("pay", "decrypted"), ("web", "decryption refused")] {
        let command = decrypt(&file).args(["--project", project]).envs(key.env());
        fs::write(
            command.home().join("config.yaml"),
            "projects: {pay: {sidecarKeys: true}}",
        )
        .unwrap();
        let variables = [
            ("TIPHYS_CONFIG", "config.yaml"),
            ("TIPHYS_LOG_LEVEL", "debug"),
            ("TIPHYS_LOG_FORMAT", "json"),
        ];
        let logs = command.envs(variables).run().stderr;
        let lines = logs
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let audit: Vec<_> = lines.filter(|line| line["audit"] == true).collect();
        let [line] = &audit[..] else { panic!("{logs}") };
        assert_eq!(
            [&line["message"], &line["project"], &line["file"]],
            [message, project, "secrets.yaml"]
        );
        assert_eq!(line["key"], format!("age {}", key.recipient));
        assert!(!logs.contains("hunter2"));
    }
}

#[test]
fn the_sidecar_audits_each_file_that_a_render_uses_and_no_other() {
    let (key, aws, repo) = (Moto::shared().create_key(), StandIn::aws(), Repo::new());
    let release = |name| format!("- {{name: {name}, chart: ./web, secrets: [used.yaml]}}\n");
    repo.chart("app/web")
        .write(
            "app/helmfile.yaml",
            format!("releases:\n{}{}", release("a"), release("b")),
        )
        .encrypted("app/used.yaml", PLAIN, &key)
        .encrypted("app/secrets.yaml", PLAIN, &key);
    let config = "projects: {pay: {kmsKeys: ['*']}, web: {}}";
    let sidecar = Sidecar::builder().envs(aws.env()).config(config).start();
    let app = |project, revision| {
        App::new(&repo, "app")
            .name("shop")
            .project(project)
            .revision(revision)
    };

    for revision in ["r1", "r2"] {
        assert_eq!(
            sidecar
                .generate(&app("pay", revision))
                .unwrap()
                .secret("b", "password"),
            "hunter2"
        );
    }
    let refusal = sidecar.generate(&app("web", "r3")).unwrap_err();
    assert_has(
        &refusal,
        &["app/used.yaml", &key.arn, "projects.web.kmsKeys"],
    );

    let logs = sidecar.logs();
    let lines = logs
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let fields = |line: Value| {
        json!(["message", "project", "app", "revision", "file", "key"].map(|name| &line[name]))
    };
    let audit: Vec<_> = lines
        .filter(|line| line["audit"] == true)
        .map(fields)
        .collect();
    let line = |message, project, revision| {
        json!([
            message,
            project,
            "shop",
            revision,
            "app/used.yaml",
            format!("kms {}", key.arn)
        ])
    };
    assert_eq!(
        audit,
        [
            line("decrypted", "pay", "r1"),
            line("decrypted", "pay", "r2"),
            line("decryption refused", "web", "r3")
        ]
    );
    assert_eq!(
        sidecar.metric("tiphys_refusals_total", &[("reason", "policy")]),
        1.0
    );
    assert!(
        sidecar.metric(
            "tiphys_cache_lookups_total",
            &[("cache", "data_key"), ("result", "hit")]
        ) >= 1.0
    );
    assert!(
        aws.requests().len() <= 2 && !logs.contains("hunter2"),
        "{:?}",
        aws.actions()
    );
}
