//! `--no-decrypt`, and masking that tells a secret from a word that equals it.

use super::apps::{application, set, set_of_directories};
use super::review::assert_review;
use super::*;

/// Changes one value and leaves the others' ciphertext alone, as an editor does.
fn set_secret(repo: &Repo, key: &AgeKey, file: &str, name: &str, json: &str) {
    let command = Cmd::tool("sops").args(["set", file, &format!("[\"{name}\"]"), json]);
    command.envs(key.env()).dir(repo).ok();
}

#[test]
fn placeholders_have_their_values_types_and_change_with_them() {
    let (key, repo) = (AgeKey::new(), Repo::new());
    let kinds = "{{- range $key, $value := .Values.typed }}\n{{ $key }}: {{ kindOf $value }}\n{{- end }}\n\
                 decoded: {{ b64dec .Values.encoded | quote }}\nflag: {{ .Values.typed.flag | quote }}";
    let secrets = format!(
        "# why\npassword: {PASSWORD}\nencoded: aGVsbG8=\ntyped: {{text: a, whole: 3, flag: false, list: [a]}}\n"
    );
    repo.chart("web")
        .write("web/templates/kinds.yaml", config_map("kinds", kinds))
        .encrypted("web/secrets.yaml", &secrets, &key)
        .commit();
    let objects = run_in(&repo, "render web --no-decrypt").objects();
    let kinds = ["text", "whole", "list"].map(|key| objects.config("kinds", key));
    assert_eq!(kinds, ["string", "float64", "slice"]);
    assert_eq!(objects.config("kinds", "flag"), "false");
    assert!(
        objects
            .config("kinds", "decoded")
            .chars()
            .all(|c| c.is_ascii_alphanumeric())
    );
    assert_eq!(objects.secret("web", "password").len(), PASSWORD.len());

    assert_eq!(run_in(&repo, "diff HEAD web --no-decrypt").ok(), "");
    set_secret(&repo, &key, "web/secrets.yaml", "password", "\"another\"");
    let text = assert_review(
        run_in(&repo, "diff HEAD web --no-decrypt"),
        "web=changed",
        1,
    );
    assert_has(
        &text,
        &[
            "+  password: <masked, changed>",
            "web/secrets.yaml changed: password\"",
        ],
    );
    assert!(!text.contains("kinds"), "{text}");
}

#[test]
fn an_app_that_needs_its_secrets_is_neither_failed_nor_the_same() {
    let (key, repo) = (AgeKey::new(), Repo::new());
    let templates = [
        ("broken", "a: {{ required \"set the host\" .Values.host }}"),
        ("lenient", "a: x{{ (fromJson .Values.json).user }}"),
        (
            "parses",
            "a: {{ required \"no user\" (fromJson .Values.json).user }}",
        ),
        ("strict", "a: {{ (mustFromJson .Values.json).user }}"),
    ];
    for (name, data) in templates {
        repo.chart(&format!("apps/{name}")).write(
            format!("apps/{name}/templates/a.yaml"),
            config_map("a", data),
        );
    }
    let schema = r#"{"properties": {"json": {"enum": ["a"]}}}"#;
    repo.chart("apps/schema")
        .write("apps/schema/values.schema.json", schema)
        .write("apps/ref/helmfile.yaml", "releases: [{name: a, chart: ../lenient, values: [{json: 'ref+sops://secrets.yaml#/json'}]}]")
        .write("set.yaml", set_of_directories());
    let encrypt = |user: &str| {
        let text = key.encrypt("a.yaml", &format!("json: '{{\"user\": \"{user}\"}}'\n"));
        for name in ["broken", "lenient", "parses", "ref", "schema", "strict"] {
            repo.write(format!("apps/{name}/secrets.yaml"), &text);
        }
    };
    encrypt("one");
    repo.commit();
    encrypt("two");
    let statuses =
        "broken=failed lenient=changed parses=skipped ref=skipped schema=skipped strict=skipped";
    let text = assert_review(
        run_in(&repo, "diff HEAD --apps set.yaml --no-decrypt"),
        statuses,
        2,
    );
    assert_has(&text, &["run without --no-decrypt"]);
    repo.commit();
    let untouched = run_in(&repo, "diff HEAD --apps set.yaml --no-decrypt --app [ps]*");
    assert_review(untouched, "parses=skipped schema=skipped strict=skipped", 0);
    encrypt("three");
    assert_review(
        run_in(&repo, "diff HEAD apps/parses --no-decrypt"),
        "parses=skipped",
        1,
    );
}

#[test]
fn only_text_that_comes_from_a_secret_is_masked() {
    let (key, repo) = (AgeKey::new(), Repo::new());
    let data = "plain: prod\nhost: shop-prod.{{ .Values.env }}.example.com\nenv: {{ .Values.env }}\n\
                loud: say {{ upper .Values.password }}!\nsum: {{ sha256sum .Values.password }}\ndebug: {{ .Values.debug }}";
    repo.chart("web")
        .write("web/templates/a.yaml", config_map("shop-prod", data))
        .write(
            "web/templates/b.yaml",
            config_map("of-{{ .Values.env }}", "plain: prod"),
        )
        .write(
            "web/templates/c.yaml",
            format!(
                "{{{{ if eq .Values.env \"prod\" }}}}\n{}{{{{ end }}}}",
                config_map("only", "env: {{ .Values.env }}")
            ),
        )
        .encrypted(
            "web/secrets.yaml",
            &format!("env: prod\npassword: {PASSWORD}\ndebug: true\n"),
            &key,
        );
    let objects = run_in(&repo, "render web --mask-secrets")
        .envs(key.env())
        .objects();
    let shown = ["plain", "host", "env", "loud", "sum", "debug"]
        .map(|key| objects.config("shop-prod", key));
    assert_eq!(
        shown,
        [
            "prod",
            "shop-prod.<masked>.example.com",
            "<masked>",
            "say <masked>!",
            "<masked>",
            "<masked>"
        ]
    );
    assert_eq!(objects.config("of-<masked>", "plain"), "prod");
    assert_eq!(objects.config("only", "env"), "<masked>");

    repo.commit();
    set_secret(&repo, &key, "web/secrets.yaml", "env", "\"test\"");
    let text = run_in(&repo, "diff HEAD web").envs(key.env()).run().stdout;
    assert_has(
        &text,
        &[
            "--- ConfigMap default/shop-prod (HEAD)",
            "+  host: shop-prod.<masked, changed>.example.com",
            "default/of-<masked> (",
        ],
    );
    assert!(
        !text.contains("test") && !text.contains("of-prod"),
        "{text}"
    );
}

#[test]
fn a_secret_that_an_app_passes_to_its_children_stays_masked() {
    let (key, repo) = (AgeKey::new(), Repo::new());
    let child = application(
        "child",
        "path: web, helm: {valuesObject: {greeting: '{{ .Values.token }}'}}",
    );
    repo.chart("web")
        .chart("root")
        .write("root/templates/child.yaml", child)
        .write(
            "root/templates/plain.yaml",
            application("is-one", "path: web"),
        )
        .encrypted("root/secrets.yaml", "token: first\nword: one\n", &key)
        .write("root.yaml", application("root", "path: root"))
        .commit();
    set_secret(&repo, &key, "root/secrets.yaml", "token", "\"second\"");
    let command = run_in(&repo, "diff HEAD --apps root.yaml").envs(key.env());
    let text = assert_review(command, "child=changed is-one=same root=changed", 1);
    assert!(
        !text.contains("first") && !text.contains("second"),
        "{text}"
    );
}

#[test]
fn what_templates_make_of_an_inherited_secret_stays_masked() {
    let (key, repo) = (AgeKey::new(), Repo::new());
    let helm = "helm: {valuesObject: {greeting: 'say {{ upper .Values.token }}', token: '{{ .Values.token }}'}}";
    let generated = set("set", "{list: {elements: [{a: b}]}}", "generated", "web")
        .replace("path: 'web'", &format!("path: web, {helm}"));
    repo.chart("web")
        .chart("root")
        .write(
            "web/templates/a.yaml",
            config_map("a", "title: a {{ title .Values.token }}"),
        )
        .write(
            "root/templates/child.yaml",
            application("child", &format!("path: web, {helm}")),
        )
        .write("root/templates/set.yaml", generated)
        .encrypted("root/secrets.yaml", "token: foxglove\n", &key)
        .write("root.yaml", application("root", "path: root"))
        .commit();
    set_secret(&repo, &key, "root/secrets.yaml", "token", "\"larkspur\"");
    let command = run_in(&repo, "diff HEAD --apps root.yaml").envs(key.env());
    let text = assert_review(command, "child=changed generated=changed root=changed", 1);
    assert_has(
        &text,
        &[
            "+  greeting: say <masked, changed>",
            "+  title: a <masked, changed>",
        ],
    );
    let text = text.to_lowercase();
    assert!(
        !text.contains("foxglove") && !text.contains("larkspur"),
        "{text}"
    );
}

/// An app whose secret is opened by the sops inside helmfile, which finds the user's key by itself.
fn with_a_reference(key: &AgeKey) -> Repo {
    let repo = Repo::new();
    let child = application(
        "child",
        "path: web, helm: {valuesObject: {greeting: '{{ .Values.greeting }}'}}",
    );
    repo.chart("web")
        .chart("parent")
        .write("parent/templates/child.yaml", child)
        .write(
            "shop/helmfile.yaml",
            "releases: [{name: web, chart: ../parent, values: [{greeting: 'ref+sops://s.yaml#/word'}]}]",
        )
        .encrypted("shop/s.yaml", "word: foxglove\n", key)
        .commit();
    repo.write("root.yaml", application("root", "path: shop"));
    repo
}

#[test]
fn a_secret_that_helmfile_opens_with_the_users_key_is_masked() {
    let key = AgeKey::new();
    let repo = with_a_reference(&key);
    let command = run_in(&repo, "diff HEAD --apps root.yaml").envs(key.env());
    let text = assert_review(command, "child=added root=added", 1);
    assert_has(&text, &["+  greeting: <masked>"]);
    assert!(!text.contains("foxglove"), "{text}");
}

#[test]
fn no_decrypt_masks_what_helmfile_opens_with_the_users_key() {
    let key = AgeKey::new();
    let repo = with_a_reference(&key);
    let command = run_in(&repo, "diff HEAD --apps root.yaml --no-decrypt").envs(key.env());
    let text = assert_review(command, "child=added root=added", 1);
    assert_has(&text, &["+  greeting: <masked>"]);
    assert!(!text.contains("foxglove"), "{text}");
}
