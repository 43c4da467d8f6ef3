//! What is dropped, accepted and refused.

use base64::prelude::*;

use super::*;

const SOURCE: &str = "---\n# Source: web/templates/a.yaml\n";

#[test]
fn chatter_and_empty_documents_are_dropped() {
    let digest = format!(
        "Pulled: r.example/web:1\nDigest: sha256:{}\n",
        "0".repeat(64)
    );
    for chatter in [
        digest.as_str(),
        "removed 'secrets.yaml.dec'\n",
        "Adding repo stable https://charts.example\n\"stable\" has been added to your repositories\n\n",
        "Building dependency release=web, chart=web\nTemplating release=web, chart=web\n",
        "Hang tight while we grab the latest from your chart repositories...\n\
         ...Successfully got an update from the \"a\" chart repository\nUpdate Complete. ⎈Happy Helming!⎈\n",
        "[helm-secrets] Removed: secrets.yaml.dec\n",
        "NOTES:\n1. Get the URL: run\n  kubectl get svc\n",
        "NOTES:\nURL: http://web\n",
    ] {
        let output = format!(
            "{chatter}---\n{MAP}{chatter}---\n# only a comment\n---\nnull\n--- # none\n\n---\n{chatter}---\n{MAP}...\n{chatter}"
        );
        assert_eq!(texts(&output, ""), [MAP, MAP], "{chatter}");
        let crlf = MAP.replace('\n', "\r\n");
        assert_eq!(texts(&output.replace('\n', "\r\n"), ""), [crlf.as_str(); 2]);
    }
}

#[test]
fn the_same_words_inside_a_manifest_stay() {
    for body in [
        "data:\n  log: |\n    Pulled: a\n    removed 'a.dec'\n    NOTES:\n    ---\n    Adding repo a\n",
        "data:\n  log: \"first\nAdding repo a\"\n",
        "data:\n  log: \"first\nNOTES:\nlast\"\n",
        "Digest: sha256:abc\n",
        "NOTES:\n  a: b\n",
        "data:\n  kept: |+\n    a\n\n\n",
    ] {
        let text = format!("{MAP}{body}");
        assert_eq!(texts(&text, ""), [text]);
    }
}

#[test]
fn what_gos_parser_accepts_passes_unchanged() {
    for body in [
        "data:\n  a: b\n  a: c\ndata: {}\n",
        "data:\n  a:\tb\t\n  c: \td\t# e\n",
        "data:\n  a: [\n  b,\nc\n]\n",
        "data:\n  a: {\n\t\"b\": 1,\n\t\t\"c\": [\n\t2]\n}\n",
        "data:\n  a: \"b\nc\"\n  d: 'e\n f'\n",
        "data:\n  a: \"b\n\tc\n\n\td\"\n",
        "data:\n  a: \"b\"# c\n  d: [e]# f\n",
        "data:\n  a: |# b\n    c\n",
        "data:\n  a: |\n    b\n    \tc\n   # d\n  e: |\n  f: >-\n\n    g\n",
        "data:\n  a: b\n    \tc\n",
        "data:\n  a: [-, b:c, http://d]\n",
        "data:\n  a: {\"b\":[1], c: , d}\n",
        "data:\n  a: \"\\/ \\' \\e \\x41\"\n",
        "data: {mode: 0755, on: yes, big: 1e3, day: 2001-01-01, raw: !!binary aGk=, x: !own y}\n",
        "data:\n  a: &x b\n  c: &x d\n  e: *x\n",
    ] {
        let text = format!("{MAP}{body}");
        assert_eq!(texts(&text, ""), [text]);
    }
}

#[test]
fn faults_name_release_and_template_but_no_value() {
    for (body, fragment) in [
        ("hunter2\n", "stray text that is not"),
        ("- hunter2\n", "stray text that is not"),
        ("password: hunter2\n", "has no kind"),
        ("{}\n", "has no kind"),
        ("kind: \"\"\npassword: hunter2\n", "has no kind"),
        ("kind: [hunter2]\n", "has no kind"),
        ("kind: A\nb: c\nhunter2\n", "invalid YAML at line"),
        ("kind: A\nb: @hunter2\n", "line 2 of the rendered document"),
        ("kind: A\nb: {{ hunter2 }}\n", "a key is not a string"),
        ("kind: A\nb: &b [*b, hunter2]\n", "contains itself"),
        ("kind: List\nitems:\n- password: hunter2\n", "item 1 of"),
        ("kind: Menu\nitems: [hunter2]\n", "item 1 of"),
        ("kind: A\nmetadata: hunter2\n", "metadata is not a mapping"),
        ("kind: Secret\ndata: hunter2\n", "data of a Secret is not a"),
        ("kind: Secret\ndata: {a: [hunter2]}\n", "data.a of a Secret"),
    ] {
        let message = refusal(&format!("{SOURCE}{body}")).to_string();
        assert!(message.starts_with("release web, template web/templates/a.yaml: "));
        assert!(message.contains(fragment), "{message}");
        assert!(
            !message.contains("hunter") && !message.contains('@'),
            "{message}"
        );
    }
}

#[test]
fn later_documents_of_a_file_keep_its_name() {
    let message = refusal(&format!("{SOURCE}{MAP}---\na: b\n")).to_string();
    assert!(message.contains("web/templates/a.yaml"), "{message}");
}

#[test]
fn no_objects_needs_allow_empty() {
    let output = "---\n# Source: a\n---\nkind: List\nitems: []\n---\nkind: RoleList\nitems:\n";
    assert!(refusal(output).to_string().contains("allow-empty"));
    let options = Options {
        allow_empty: true,
        ..Options::default()
    };
    assert_eq!(run(output, Origin::default(), &options).unwrap().len(), 0);
}

#[test]
fn a_secrets_values_are_strings_by_yaml_1_1() {
    let secret = |value| format!("apiVersion: v1\nkind: Secret\nstringData:\n  pin: {value}\n");
    for value in "1234 0755 089 0o17 0x1F 0b11 1_000 -1 +1 1e3 1. .5 .inf yes n Off TRUE".split(' ')
    {
        let message = refusal(&secret(value)).to_string();
        assert!(
            message.contains("stringData.pin of a Secret is a"),
            "{value}"
        );
    }
    for value in [
        "\"1234\"",
        "'yes'",
        "!!str 1",
        "12:30",
        "2001-01-01",
        "1.2.3",
        "12e45678",
        "0xZZ",
        "yEs",
        "+inf",
        "-a",
        "",
        "null",
        "|\n    1",
        "1\n  pin: a",
    ] {
        assert_eq!(texts(&secret(value), "").len(), 1);
    }
    assert_eq!(
        texts(&secret("1").replace("v1", "a.example/v1"), "").len(),
        1
    );
}

#[test]
fn ciphertext_is_refused_in_any_encoding() {
    let encode = |text: &str| BASE64_STANDARD.encode(text);
    let mut bodies = vec![
        format!("data:\n  a: {CIPHERTEXT}\n"),
        format!("spec:\n- url: \"postgres://u:{CIPHERTEXT}@db\"\n"),
        format!("data:\n  a: {CIPHERTEXT}\nsops: {{mac: a}}\n"),
    ];
    for prefix in ["", "a", "ab", "user:"] {
        let once = encode(&format!("{prefix}{CIPHERTEXT}"));
        let twice = encode(&format!("{{\"auth\":\"{once}\"}}"));
        let (head, tail) = once.split_at(12);
        bodies.push(format!("spec:\n  header: Basic {once} and more\n"));
        bodies.push(format!("data:\n  a: {twice}\n"));
        bodies.push(format!("data:\n  a: |\n    {head}\n    {tail}\n"));
    }
    for body in bodies {
        let text = format!("apiVersion: v1\nkind: Secret\n{body}");
        let error = refusal(&text);
        assert!(error.is_ciphertext(), "{error}");
        assert!(!error.to_string().contains("p673w"));

        let allowed = Options {
            allow_ciphertext: true,
            ..Options::default()
        };
        let known = |value: &str| Options {
            lookalikes: vec![value.to_owned()],
            ..Options::default()
        };
        assert!(run(&text, Origin::default(), &allowed).is_ok());
        assert!(run(&text, Origin::default(), &known(CIPHERTEXT)).is_ok());
        let other = known(&CIPHERTEXT.replace("p673", "AAAA"));
        assert!(run(&text, Origin::default(), &other).is_err());
    }
}

#[test]
fn an_operators_resource_comments_and_prose_are_not_refused() {
    let resource =
        format!("apiVersion: isindir.github.com/v1alpha3\nkind: SopsSecret\nspec: {CIPHERTEXT}\n");
    assert!(refusal(&resource).is_ciphertext());
    for text in [
        format!("{resource}sops:\n  mac: {CIPHERTEXT}\n"),
        format!("{MAP}#{CIPHERTEXT}\n"),
        format!("{MAP}help: values look like ENC[AES256_GCM,data:...,iv:...]\n"),
    ] {
        assert_eq!(texts(&text, ""), [text]);
    }
}

#[test]
fn aliases_cannot_exhaust_memory_or_stack() {
    let chain = |levels: usize, copies: usize| {
        let level =
            |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(copies));
        format!(
            "{MAP}a0: &a0 x\n{}",
            (1..levels).map(level).collect::<String>()
        )
    };
    assert!(
        refusal(&chain(30, 9))
            .to_string()
            .contains("expand to too much")
    );
    assert!(
        refusal(&chain(5000, 1))
            .to_string()
            .contains("nested too deeply")
    );
}
