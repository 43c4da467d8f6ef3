//! KSOPS generators, with no ksops program.

use super::*;

const BODY: &str = "files: [./hashed.yaml, merged.yaml]
secretFrom:
- metadata:
    name: made
    namespace: other
    labels: {version: 1}
    annotations: {kustomize.config.k8s.io/needs-hash: \"false\"}
  type: Opaque
  files: [token.txt, renamed=../shared/settings.yaml]
  binaryFiles: [key.bin]
  envs: [a.env]
";

#[test]
fn generators_give_the_objects_of_their_plaintext_with_hashes_and_behaviours() {
    let twins = Twins::new();
    let annotated = |name, annotation: &str, password| {
        let annotations =
            format!("metadata:\n  annotations: {{kustomize.config.k8s.io/{annotation}}}\n");
        secret(name, password).replace("metadata:\n", &annotations)
    };
    let hashed = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: env\n  annotations: {kustomize.config.k8s.io/needs-hash: 'true'}\ntype: Opaque\ndata: {A: aHVudGVyMg==}\n";
    twins
        .write("app/kustomization.yaml", "resources: [d.yaml, db.yaml]\ngenerators: [generators/g.yaml]\n")
        .write("app/d.yaml", DEPLOYMENT)
        .write("app/db.yaml", &secret("db", "placeholder").replace("password", "user: me\n  password"))
        .write("app/generators/g.yaml", &ksops("g", BODY))
        .sealed("app/hashed.yaml", hashed)
        .encrypted("app/merged.yaml", &annotated("db", "behavior: replace", "replaced-secret"))
        .encrypted("app/token.txt", "token-secret\n")
        .encrypted("shared/settings.yaml", "a: b\n")
        .encrypted("app/key.bin", "\u{1}\u{2}")
        .encrypted("app/a.env", "export A=plain # comment\nB='single $A'\nC=\"double \\\"x\\\" y ${A}\"\nD=pa$WORD\nE=\\$A\nF=\n");
    twins.plain.write(
        "app/kustomization.yaml",
        "resources: [d.yaml]\nsecretGenerator: [{name: env, literals: [A=hunter2]}]\n",
    );
    let server = twins.serve();
    let ours = server.generate(&twins.app("app")).unwrap();
    for native in twins.native(&server, "app", |_| {}).unwrap().iter() {
        assert!(ours.contains(native), "{native} is not in {ours:?}");
    }
    assert_eq!(
        ours.find("Secret", "db")["stringData"],
        serde_json::json!({"password": "replaced-secret"})
    );
    assert_eq!(
        *ours.find("Secret", "made"),
        serde_json::json!({
            "apiVersion": "v1", "kind": "Secret", "type": "Opaque",
            "metadata": {"name": "made", "namespace": "other", "labels": {"version": "1"}},
            "data": {"key.bin": "AQI="},
            "stringData": {
                "token.txt": "token-secret\n", "renamed": "a: b\n", "A": "plain", "B": "single $A",
                "C": "double \"x\" y plain", "D": "pa", "E": "$A", "F": "",
            },
        })
    );
}

#[test]
fn a_generator_works_wherever_it_stands_and_whatever_program_it_names() {
    let twins = Twins::new();
    twins.sealed("app/s.yaml", &secret("s", "hunter2"));
    let usual = ksops("g", "files: [s.yaml]\n");
    let legacy = "apiVersion: viaduct.ai/v1\nkind: ksops\nmetadata: {name: g}\nfiles: [s.yaml]\n";
    let inline = format!("generators:\n- |\n  {}", usual.replace('\n', "\n  "));
    for (kustomization, generator) in [
        ("generators: [g/g.yaml]\n", legacy.to_owned()),
        (
            "generators: [g/g.yaml]\n",
            usual
                .replace("v1", "v2")
                .replace("path: ", "path: /usr/local/bin/"),
        ),
        (
            "generators: [g/g.yaml]\n",
            usual
                .replace("kind: ksops", "kind: Decrypt")
                .replace("path: ", "path: ../"),
        ),
        (
            "generators: [g/g.yaml]\n",
            format!("\u{feff}{}", usual.replace('\n', "\r\n")),
        ),
        (
            "generators: [g/g.yaml]\n",
            twins.key.encrypt("g.yaml", &usual),
        ),
        ("generators: [g]\n", usual.clone()),
        (inline.as_str(), String::new()),
    ] {
        twins
            .write("app/kustomization.yaml", kustomization)
            .write("app/g/kustomization.yaml", "resources: [g.yaml]\n")
            .write("app/g/g.yaml", &generator);
        let objects = twins.render("app").unwrap();
        assert_eq!(
            objects,
            Objects::parse(&secret("s", "hunter2")),
            "{generator}"
        );
    }
}

#[test]
fn a_custom_resource_is_decrypted_only_by_a_generator() {
    let twins = Twins::new();
    let issuer = "apiVersion: cert-manager.io/v1\nkind: Issuer\nmetadata: {name: i}\ndata: {token: hunter2}\n";
    twins
        .sealed("i.yaml", issuer)
        .write("g.yaml", &ksops("g", "files: [i.yaml]\n"))
        .write("kustomization.yaml", "generators: [g.yaml]\n");
    assert_eq!(twins.render(".").unwrap(), Objects::parse(issuer));
    twins.write("kustomization.yaml", "resources: [i.yaml]\n");
    assert!(twins.render(".").unwrap()[0]["sops"].is_object());
    let strict = twins.app(".").param("strict", "true");
    fails(
        twins.sidecar.generate(&strict),
        &["i.yaml", "Issuer stays encrypted"],
    );
}

#[test]
fn a_faulty_generator_is_named_and_its_secrets_are_not() {
    let twins = Twins::new();
    twins
        .write("kustomization.yaml", "generators: [g.yaml]\n")
        .write("plain.yaml", &secret("s", "x"))
        .encrypted("values.yaml", "password: hunter2\n")
        .sealed("s.yaml", &secret("s", "hunter2"))
        .encrypted("a.env", "A=fine\nB=\"hunter2\n");
    for (body, cause) in [
        ("files: [plain.yaml]\n", "plain.yaml is not encrypted"),
        (
            "files: [gone.yaml]\n",
            "g.yaml names gone.yaml, which does not exist",
        ),
        (
            "file: [plain.yaml]\n",
            "ksops generator g: it has neither files nor secretFrom",
        ),
        (
            "secretFrom: [{metadata: {name: s}, envs: [a.env]}]\n",
            "a.env: line 2",
        ),
        (
            "files: [values.yaml]\n",
            "values.yaml has a document without a kind",
        ),
        (
            "files: s.yaml\n",
            "g.yaml: files of a ksops generator must be a list of paths",
        ),
        ("files: [{path: s.yaml}]\n", "must be a list of paths"),
        (
            "files: [s.yaml]\nsecretFrom: {metadata: {name: e}, envs: [a.env]}\n",
            "secretFrom of a ksops generator must be a list of maps",
        ),
        (
            "secretFrom: [{metadata: {name: e}, envs: a.env}]\n",
            "envs of a ksops generator must be a list of paths",
        ),
        (
            "secretFrom: [{metadata: {name: e, labels: [a]}, files: [s.yaml]}]\n",
            "labels of a ksops generator must be a map",
        ),
        (
            "files: [s.yaml]\nsecretFromTemplate: [{template: {}}]\n",
            "only in a fork of KSOPS",
        ),
    ] {
        twins.write("g.yaml", &ksops("g", body));
        let message = fails(twins.render("."), &[cause]);
        assert!(
            !message.contains("hunter2") && !message.contains("scratch"),
            "{message}"
        );
        assert_eq!(twins.render(".").unwrap_err(), message);
    }
    twins
        .write("g.yaml", &ksops("g", "files: [s.yaml]\n"))
        .write(
            "kustomization.yaml",
            "resources: [s.yaml]\ngenerators: [g.yaml]\n",
        );
    fails(twins.render("."), &["merging from generator: id"]);
}

#[test]
fn a_misspelt_field_and_a_generator_that_is_not_run_are_warnings() {
    let twins = Twins::new();
    let strict = || {
        twins
            .sidecar
            .generate(&twins.app(".").param("strict", "true"))
    };
    twins
        .sealed("s.yaml", &format!("{}---\n", secret("s", "hunter2")))
        .write("kustomization.yaml", "generators: [g.yaml]\n")
        .write("g.yaml", &ksops("g", "Files: [s.yaml]\nsecretFrom:\n"));
    assert_eq!(strict().unwrap().names(), ["Secret/s"]);
    for (body, field) in [
        ("secretsFrom: []", "secretsFrom"),
        ("secretFrom: [{metadata: {name: e}, env: [a.env]}]", "env"),
        ("secretFrom: [{metadata: {name: e, envs: [a.env]}}]", "envs"),
    ] {
        twins.write("g.yaml", &ksops("g", &format!("files: [s.yaml]\n{body}\n")));
        assert_eq!(
            twins.render(".").unwrap().secret("s", "password"),
            "hunter2"
        );
        fails(strict(), &[&format!("g.yaml: \"{field}\" is ignored")]);
    }
    twins.write("kustomization.yaml", "resources: [g.yaml]\n");
    fails(strict(), &["g.yaml holds a ksops generator"]);
    twins.repo.remove("kustomization.yaml");
    fails(strict(), &["g.yaml holds a ksops generator"]);
}
