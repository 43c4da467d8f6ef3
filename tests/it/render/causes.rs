//! helmfile's failures name their cause.

use super::{fails, helmfile_repo, one_release, with_age};
use crate::support::{AgeKey, App, Key, Sidecar};

const PLAIN: &str = "password: hunter2\nhost_unencrypted: db\n";

#[test]
fn a_file_that_does_not_open_is_named_wherever_it_stands() {
    let (key, stranger) = (AgeKey::new(), AgeKey::new());
    let config = "projects: {default: {sidecarKeys: true}, other: {}}";
    let sidecar = Sidecar::builder().envs(key.env()).config(config).start();
    let release = one_release("");
    let places = [
        format!("environments: {{default: {{secrets: [s.yaml]}}}}\n---\n{release}"),
        one_release("values: [{password: 'ref+sops://s.yaml#/password'}]"),
    ];
    let good = key.encrypt("s.yaml", PLAIN);
    for helmfile in places {
        let repo = helmfile_repo(&helmfile);
        let render = |file: &str, project| {
            repo.write("s.yaml", file);
            sidecar.generate(&App::new(&repo, ".").project(project))
        };
        render(&good, "default").unwrap();
        let file = "cannot decrypt s.yaml";
        fails(
            render(&good, "other"),
            &[file, &key.recipient, "projects.other.ageKeyFiles"],
        );
        let foreign = stranger.encrypt("s.yaml", PLAIN);
        fails(
            render(&foreign, "default"),
            &[file, &stranger.recipient, "no matching age key"],
        );
        fails(
            render(&good.replace(": db", ": other"), "default"),
            &[file, "MAC mismatch"],
        );
        let lost = good.split("sops:").next().unwrap();
        fails(render(lost, "default"), &[file, "no sops metadata"]);
    }
}

#[test]
fn what_helmfile_itself_could_not_do_with_an_environments_secrets_is_told() {
    let (key, sidecar) = with_age();
    let environment = "environments: {default: {secrets: [s.bin]}}\n---\n";
    let repo = helmfile_repo(&format!("{environment}{}", one_release("")));
    repo.encrypted("s.bin", "hunter2 is no map", &key);
    let message = fails(
        sidecar.generate(&App::new(&repo, ".")),
        &["s.bin", "unmarshal"],
    );
    assert!(!message.contains("hunter2"), "{message}");
}

#[test]
fn an_encrypted_file_that_helmfile_takes_for_plain_values_is_named() {
    let (key, sidecar) = with_age();
    let uses = one_release("values: [{password: '{{ .Values.password }}'}]");
    for helmfile in [
        format!("environments: {{default: {{values: [s.yaml]}}}}\n---\n{uses}"),
        "helmfiles: [{path: nested.yaml.gotmpl, values: [s.yaml]}]".into(),
        one_release("values: [s.yaml]"),
    ] {
        let repo = helmfile_repo(&helmfile);
        let plain = "password: hunter2\ngreeting_unencrypted: ref+echo://hi\n";
        repo.write("nested.yaml.gotmpl", &uses)
            .encrypted("s.yaml", plain, &key);
        fails(
            sidecar.generate(&App::new(&repo, ".")),
            &["s.yaml is encrypted", "`secrets:`"],
        );
    }
}

#[test]
fn a_long_cause_keeps_its_start() {
    let repo = helmfile_repo(r#"releases: {{ fail (print "cause " (repeat 300000 "x")) }}"#);
    let rendered = Sidecar::start().generate(&App::new(&repo, "."));
    assert!(!fails(rendered, &["cause xxx"]).contains("memory"));
}

#[test]
fn a_refusal_that_a_template_swallowed_is_told_too() {
    let (_key, sidecar) = with_age();
    let swallow = r#"releases: {{ exec "sh" (list "-c" "helm secrets decrypt s.yaml 2>/dev/null; true") | required "no token" }}"#;
    let repo = helmfile_repo(swallow);
    repo.encrypted("s.yaml", PLAIN, &AgeKey::new());
    fails(
        sidecar.generate(&App::new(&repo, ".")),
        &["cannot decrypt s.yaml", "no token"],
    );
}

#[test]
fn without_any_configuration_a_stored_secret_names_its_setting() {
    let repo = helmfile_repo(&one_release(
        "values: [{password: 'ref+awssecrets://pay/db'}]",
    ));
    let rendered = Sidecar::start().generate(&App::new(&repo, "."));
    fails(rendered, &["secret pay/db", "`secretsManager`"]);
}

#[test]
fn a_scripts_sops_is_told_why_it_got_no_key() {
    let sops = crate::support::tools::tool("sops").canonicalize().unwrap();
    let config = serde_json::json!({"readPaths": [sops]}).to_string();
    let sidecar = Sidecar::builder().config(&config).start();
    let (key, repo) = (AgeKey::new(), helmfile_repo(&one_release("")));
    repo.encrypted("s.yaml", PLAIN, &key)
        .write("init.sh", format!("{} -d s.yaml\n", sops.display()));
    let app = App::new(&repo, ".").env("HELMFILE_INIT_SCRIPT_FILE", "init.sh");
    fails(
        sidecar.generate(&app),
        &["cannot decrypt s.yaml", &key.recipient, "init.sh"],
    );
}
