//! Errors are short, stable, and hold no secret.

use super::fixture::*;
use crate::support::{AgeKey, App, Key, Repo, Sidecar, assert_has};

const SECRET: &str = "Zq7xK9-w\"hunter/2";
const VALUES: &str = "password: 'Zq7xK9-w\"hunter/2'\nenabled: true\ncount: 1\n";
/// Its start, its end, and the start of its base64.
const TRACES: [&str; 3] = ["Zq7xK9", "hunter", "WnE3eEs5"];

/// Fails twice in the same words, with `fragments` and without the secret. With the same values in
/// a plain file the error does show it, so it is the masking that keeps it out.
fn assert_masked(repo: &Repo, app: &App, fragments: &[&str]) {
    let key = AgeKey::new();
    let sidecar = Sidecar::builder()
        .envs(key.env())
        .env("TIPHYS_LOG_LEVEL", "debug")
        .start();
    repo.encrypted("secrets.yaml", VALUES, &key);
    let error = sidecar.generate(app).unwrap_err();
    assert_has(&error, fragments);
    assert!(
        error.len() <= 4096 && !error.contains("tiphys-req-"),
        "{error}"
    );
    assert_eq!(sidecar.generate(app).unwrap_err(), error);
    for trace in TRACES {
        assert!(!error.contains(trace), "{error}");
        assert!(!sidecar.logs().contains(trace));
    }

    repo.write("secrets.yaml", VALUES);
    let helmfile = repo.join("helmfile.yaml.gotmpl");
    if let Ok(text) = std::fs::read_to_string(&helmfile) {
        repo.write(helmfile, text.replace("secrets:", "values:"));
    }
    let bare = sidecar.generate(app).unwrap_err();
    assert!(TRACES.iter().any(|trace| bare.contains(trace)), "{bare}");
}

fn failing_chart(file: &str, text: &str) -> (Repo, App) {
    let (repo, app) = chart();
    repo.write(file, text);
    (repo, app.array("value-files", &["secrets.yaml"]))
}

fn failing_helmfile(expression: &str) -> (Repo, App) {
    helmfile(&format!(
        "environments:\n  default:\n    secrets: [secrets.yaml]\n---\n\
         releases:\n- name: web\n  chart: ./chart\n  values: [{{greeting: {{{{ {expression} }}}} }}]\n"
    ))
}

#[test]
fn a_schema_error() {
    let schema = r#"{"properties": {"password": {"pattern": "^[a-z]+$"}}}"#;
    let (repo, app) = failing_chart("values.schema.json", schema);
    assert_masked(&repo, &app, &["release app", "password", "does not match"]);
}

#[test]
fn a_range_over_a_string_in_a_helmfiles_release() {
    let (repo, app) =
        helmfile("releases:\n- name: web\n  chart: ./chart\n  secrets: [secrets.yaml]\n");
    repo.write(
        "chart/templates/bad.yaml",
        "{{ range .Values.password }}{{ end }}",
    );
    assert_masked(
        &repo,
        &app,
        &[
            "release web",
            "templates/bad.yaml:1:",
            "range can't iterate over",
        ],
    );
}

#[test]
fn quoted_escaped_and_encoded_values() {
    let template = "{{ $p := .Values.password }}\
        {{ fail (cat \"it is true that 1 is bad:\" (quote $p) (toJson $p) (b64enc $p) (urlquery $p)) }}";
    let (repo, app) = failing_chart("templates/bad.yaml", template);
    assert_masked(
        &repo,
        &app,
        &["templates/bad.yaml:1:", "it is true that 1 is bad"],
    );
}

#[test]
fn the_seven_characters_that_helmfile_quotes() {
    let (repo, app) = helmfile(
        "environments:\n  default:\n    secrets: [secrets.yaml]\n---\n\
         releases:\n- name: web\n  chart: ./chart\n  wait: {{ .Values.password | quote }}\n",
    );
    assert_masked(&repo, &app, &["helmfile.yaml.gotmpl", "bool"]);
}

#[test]
fn a_mistyped_get_which_prints_the_whole_map() {
    let (repo, app) = failing_helmfile(".Values | get \"pasword\"");
    assert_masked(&repo, &app, &["helmfile.yaml.gotmpl", "pasword"]);
}

#[test]
fn a_long_error_is_cut_and_starts_with_its_cause() {
    let template =
        "{{ fail (print \"the cause \" (repeat 3000 (print .Values.password \" é \"))) }}";
    let (repo, app) = failing_chart("templates/bad.yaml", template);
    assert_masked(&repo, &app, &["the cause", "cut at 4 KiB"]);
}

#[test]
fn a_failing_script_that_prints_the_secret() {
    let (repo, app) = failing_helmfile("exec \"sh\" (list \"fail.sh\" .Values.password)");
    repo.write("fail.sh", "echo \"cannot log in with $1\" >&2; exit 1");
    assert_masked(&repo, &app, &["cannot log in with"]);
}

#[test]
fn credentials_in_urls_and_secrets_that_are_not_strings() {
    let sidecar = Sidecar::start();
    let (_repo, app) = failing_chart(
        "templates/bad.yaml",
        "{{ fail \"https://me:hunter2@git.invalid/x\" }}",
    );
    let error = sidecar
        .generate(&App {
            parameters: Vec::new(),
            ..app
        })
        .unwrap_err();
    assert!(
        error.contains("git.invalid/x") && !error.contains("hunter2"),
        "{error}"
    );

    let (repo, app) = chart();
    let secret = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{pin: 73914628, more: ['{SECRET}']}}}}"
    );
    repo.write("templates/bad.yaml", secret);
    let error = sidecar.generate(&app).unwrap_err();
    assert_has(&error, &["templates/bad.yaml", "pin"]);
    assert!(
        !error.contains("73914628") && !error.contains("hunter"),
        "{error}"
    );
}
