//! Secrets Manager and SSM, read through the gateway.

use serde_json::{Value, json};

use super::gateway::{WAITING, ask, audited, during, role};
use super::{fails, helmfile_repo, one_release};
use crate::support::{App, Helm, Moto, Repo, Sidecar, assert_has, oracle, tiphys};

/// Gives its ARN.
fn secret(name: &str, value: &str) -> String {
    let body = json!({"Name": name, "SecretString": value});
    let made = Moto::shared().call("secretsmanager", "secretsmanager.CreateSecret", body);
    made["ARN"].as_str().unwrap().into()
}

fn parameter(name: &str, value: &str) {
    let body = json!({"Name": name, "Value": value, "Type": "SecureString", "Overwrite": true});
    Moto::shared().call("ssm", "AmazonSSM.PutParameter", body);
}

fn sidecar(config: &Value) -> Sidecar {
    let builder = Sidecar::builder().envs(Moto::shared().env());
    builder.config(&config.to_string()).start()
}

fn referring(reference: &str) -> Repo {
    helmfile_repo(&one_release(&format!(
        "values: [{{password: '{reference}'}}]"
    )))
}

#[test]
fn references_give_what_helmfile_reads_with_credentials() {
    secret("same/db", r#"{"password": "first-Xk29"}"#);
    parameter("/same/token", "one");
    parameter("/same/token", "two");
    for index in 0..12 {
        parameter(&format!("/same/many/k{index}"), &format!("v{index}"));
    }
    let references = [
        "awssecrets://same/db#/password".into(),
        "awssecrets://same/db?version_stage=AWSCURRENT&region=eu-west-1".into(),
        format!("awssecrets://same/db?role_arn={}", role("same-reader")),
        "awsssm://same/token".into(),
        "awsssm://same/token?version=1".into(),
        "awsssm://same/many#/k9".into(),
    ];
    let release = |(index, it): (usize, &String)| {
        format!("- {{name: r{index}, chart: ./chart, values: [{{password: 'ref+{it}'}}]}}\n")
    };
    let releases: String = references.iter().enumerate().map(release).collect();
    let repo = helmfile_repo(&format!("releases:\n{releases}"));
    let project = json!({"role": role("same"), "allowedRoles": [role("same-reader")], "secretsManager": ["same/*"]});
    let sidecar = sidecar(&json!({"ssmParameters": ["/same/*"], "projects": {"default": project}}));
    let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
    let calls = Moto::shared().calls();
    let reads = calls
        .iter()
        .filter(|it| it.action.starts_with("Get") && it.body.contains("same/"));
    let signers: Vec<_> = reads.map(|call| &call.access_key).collect();
    assert!(
        signers.len() > 6 && signers.iter().all(|key| key.starts_with("ASIA")),
        "{signers:?}"
    );
    assert_eq!(Moto::shared().count("AssumeRole", "same-reader"), 1);
    let real = oracle::helmfile(Helm::V4, &repo).envs(Moto::shared().env());
    objects.assert_same_as(&real.objects());
    let names: Vec<_> = audited(&sidecar, "read")
        .iter()
        .map(|it| it["name"].clone())
        .collect();
    assert_eq!(
        names,
        [
            "secret same/db",
            "SSM parameter /same/token",
            "SSM path /same/many"
        ]
    );

    let rotated = json!({"SecretId": "same/db", "SecretString": r#"{"password": "second"}"#});
    Moto::shared().call("secretsmanager", "secretsmanager.PutSecretValue", rotated);
    let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
    assert_eq!(objects.secret("r0", "password"), "second");
}

#[test]
fn a_name_that_is_not_listed_is_refused_with_the_setting() {
    secret("hr/db", "x");
    parameter("/hr/db", "x");
    let listed = json!({"secretsManager": ["pay/*"], "ssmParameters": ["/pay/*"]});
    let sidecar = sidecar(&json!({"projects": {"default": listed, "bare": {}}}));
    let render = |reference: &str, project| {
        let repo = referring(reference);
        sidecar.generate(&App::new(&repo, ".").project(project))
    };
    let setting = "projects.default.secretsManager";
    fails(
        render("ref+awssecrets://hr/db#/a", "default"),
        &["secret hr/db:", setting],
    );
    fails(
        render("ref+awsssm://hr/db", "default"),
        &["/hr/db", "projects.default.ssmParameters"],
    );
    fails(
        render("ref+awssecrets://hr/db", "bare"),
        &["projects.bare.secretsManager"],
    );
    let missing = render("ref+awssecrets://pay/typo#/a", "default");
    fails(
        missing,
        &["cannot read secret pay/typo:", "ResourceNotFound"],
    );
    for action in ["GetSecretValue", "GetParameter"] {
        assert_eq!(Moto::shared().count(action, "hr/db"), 0);
    }
    assert_eq!(audited(&sidecar, "read refused")[0]["name"], "secret hr/db");
}

#[test]
fn no_other_spelling_gets_past_the_globs() {
    let (own, foreign) = (secret("a/ours", "1"), secret("b/theirs", "2"));
    let by_arn = secret("c/by-arn", "3");
    for name in ["/a/ours/x", "/b/theirs/x", "/mixed/ours", "/mixed/theirs"] {
        parameter(name, "4");
    }
    let sidecar = sidecar(&json!({
        "secretsManager": ["*/ours*", by_arn],
        "ssmParameters": ["/a/*", "mixed/ours", "/aws/*"],
    }));
    let repo = helmfile_repo(WAITING);
    during(&sidecar, &App::new(&repo, "."), |url| {
        let (get, one) = ("secretsmanager.GetSecretValue", "AmazonSSM.GetParameter");
        let path = "AmazonSSM.GetParametersByPath";
        for (target, field, name, is_given) in [
            (get, "SecretId", "a/ours", true),
            (get, "SecretId", by_arn.as_str(), true),
            (get, "SecretId", own.as_str(), false),
            (get, "SecretId", foreign.as_str(), false),
            (get, "SecretId", "b/theirs:/ours", false),
            (get, "SecretId", "a/ours/../../b/theirs", false),
            (one, "Name", "/a/ours/x", true),
            (one, "Name", "/a/ours/x:1", true),
            (one, "Name", "/mixed/ours", true),
            (one, "Name", "/b/theirs/x:1", false),
            (one, "Name", "/a/../b/theirs/x", false),
            (one, "Name", "arn:aws:ssm:eu-west-1:1:parameter/a/x", false),
            (one, "Name", "/aws/reference/secretsmanager/b/theirs", false),
            (one, "Name", "aws/reference/secretsmanager/b/theirs", false),
            (path, "Path", "/a/ours", true),
            (path, "Path", "/b", false),
            (path, "Path", "/mixed", false),
            (path, "Path", "/", false),
        ] {
            let (status, body) = ask(url, target, json!({field: name, "Recursive": true}));
            let outcome = (status == 200, body.contains("may not use"));
            assert_eq!(outcome, (is_given, !is_given), "{name}: {body}");
        }
    });
    assert_eq!(Moto::shared().count("GetSecretValue", "theirs"), 0);
}

#[test]
fn what_was_read_is_masked_here_and_in_local_commands() {
    secret("masked/db", r#"{"password": "Jq81,\"Zr"}"#);
    let value = r#"(fetchSecretValue "ref+awssecrets://masked/db#/password")"#;
    let repo = helmfile_repo(&format!(
        r#"releases: {{{{ fail (print "seen " {value} " end") }}}}"#
    ));
    let config = json!({"secretsManager": ["masked/*"]});
    fails(
        sidecar(&config).generate(&App::new(&repo, ".")),
        &["seen *** end"],
    );

    let values = "values: [{greeting: 'ref+awssecrets://masked/db#/password'}]";
    repo.write("helmfile.yaml.gotmpl", one_release(values))
        .write("config.yaml", config.to_string());
    let local = |flags: &[&str]| {
        let command = tiphys(["render"]).args(flags).dir(&repo);
        let command = command.envs(Moto::shared().env());
        command.env("TIPHYS_CONFIG", "config.yaml").ok()
    };
    assert_has(&local(&[]), &["Jq81"]);
    assert!(!local(&["--mask-secrets"]).contains("Jq81"));
}

#[test]
fn resolve_refs_replaces_references_in_a_charts_values_and_nothing_else() {
    secret(
        "chart/db",
        "{\"password\": \"Wm41 \\\"é\\u0085\\\"\", \"port\": 5432}",
    );
    let (key, repo) = (Moto::shared().create_key(), Repo::new());
    let all = "apiVersion: v1\nkind: Secret\nmetadata: {name: all}\ndata: {all: {{ toJson .Values | b64enc }}}\n";
    let saved = "\u{feff}flag: no # ref+echo://comment\r\nlist: [0755, &a 'ref+sops://s.yaml#/pw', *a]\r\n\
                 block: | # a > b\r\n  pw=ref+sops://s.yaml#/pw+\r\n  end\r\n# note\r\nport: ref+awssecrets://chart/db#/port\r\n";
    repo.chart("web")
        .write("web/templates/all.yaml", all)
        .write(
            "web/values.yaml",
            "password: ref+awssecrets://chart/db#/password\ngreeting: hi\n",
        )
        .write("web/saved.yaml", saved)
        .encrypted("web/s.yaml", "pw: hunter2\n", &key);
    let project = json!({"kmsKeys": [key.arn], "secretsManager": ["chart/*"]});
    let sidecar =
        sidecar(&json!({"projects": {"default": project, "other": {"kmsKeys": [key.arn]}}}));
    let plain = || App::new(&repo, "web").array("value-files", &["saved.yaml"]);
    let app = || plain().param("resolve-refs", "true");
    let objects = sidecar.generate(&app()).unwrap();
    let values: Value = serde_json::from_str(&objects.secret("all", "all")).unwrap();
    let expected = json!({
        "password": "Wm41 \"é\u{85}\"", "greeting": "hi", "flag": false, "port": 5432,
        "list": [493, "hunter2", "hunter2"], "block": "pw=hunter2\nend\n",
    });
    assert_eq!(values, expected);
    let as_text = sidecar.generate(&plain()).unwrap();
    assert!(as_text.secret("app", "password").starts_with("ref+"));

    let other = sidecar.generate(&app().project("other"));
    fails(other, &["secret chart/db", "projects.other.secretsManager"]);
    let inline = |values| sidecar.generate(&app().param("values", values));
    fails(
        inline("a: ref+nonesuch://xy"),
        &["resolve-refs", "nonesuch"],
    );
    fails(
        inline("a: ref+echo://a/b/c#/a"),
        &["line 1 of the values parameter"],
    );
    let set = app().map("set", &[("a", "ref+echo://xy")]);
    fails(sidecar.generate(&set), &["the values parameter"]);
    repo.write("web/templates/all.yaml", "{{ fail .Values.password }}");
    assert!(!fails(sidecar.generate(&app()), &["***"]).contains("Wm41"));
}

#[test]
fn resolve_refs_passes_a_set_file_on_as_helmfile_does() {
    let repo = helmfile_repo(&one_release("set: [{name: password, file: chart/note}]"));
    let app = App::new(&repo, "chart").param("release-name", "web");
    let app = app.param("resolve-refs", "true");
    let (app, sidecar) = (
        app.map("set-file", &[("password", "note")]),
        Sidecar::start(),
    );
    for text in ["ref+echo://a", "\t{ is no YAML: ref+echo://a\n"] {
        repo.write("chart/note", text);
        let real = oracle::helmfile(Helm::V4, repo.path()).objects();
        let ours = sidecar.generate(&app).unwrap();
        assert_eq!(
            [&real, &ours].map(|it| it.secret("web", "password")),
            [text; 2]
        );
    }
}

#[test]
fn a_number_that_vals_fetched_by_itself_is_masked_in_an_error() {
    let repo = helmfile_repo(&one_release("values: [{pin: 'ref+file://pin.yaml#/pin'}]"));
    repo.write("pin.yaml", "pin: 482913\n").write(
        "chart/templates/fail.yaml",
        r#"{{ fail (printf "got %s %v" (kindOf .Values.pin) .Values.pin) }}"#,
    );
    let outcome = Sidecar::start().generate(&App::new(&repo, "."));
    assert!(!fails(outcome, &["got float64 ***"]).contains("482913"));
}
