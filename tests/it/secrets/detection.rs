//! Plain files, stray ciphertext and the limits.

use tiphys::secrets::{Form, is_encrypted, remote_keys};

use super::{corpus_session, corpus_text, decrypt, open, scope, secrets};
use crate::support::{assert_has, net, tiphys};

/// One whole encrypted value.
fn ciphertext() -> String {
    let text = corpus_text("basic.yaml");
    text.split_whitespace()
        .find(|word| word.starts_with("ENC["))
        .unwrap()
        .to_owned()
}

#[test]
fn plain_files_that_mention_sops_are_plain() {
    let (session, value) = (corpus_session(), ciphertext());
    let embedded = corpus_text("k8s-secret.yaml").replace('\n', "\n    ");
    for text in [
        "sops:\n  enabled: true\n  version: 3.9.0\n  age:\n    - recipient: age1x\n".to_owned(),
        format!("# was {value}\nsops:\n  enabled: true\npassword: x # {value}\n"),
        format!("# was {value}\nsops:\n  {{{{- if .Values.on }}}}\n  enabled: true\n"),
        "help: looks like ENC[AES256_GCM,data:...,iv:...,tag:...,type:str]\n".to_owned(),
        "{\"sops\": true, \"prefix\": \"ENC[AES256_GCM,\"}".to_owned(),
        "#!/bin/sh\ngrep -q 'ENC[AES256_GCM,data:' \"$1\" || exit 1\n".to_owned(),
        format!("extraObjects:\n  - {embedded}"),
        format!("{{{{ if .Values.on }}}}\nextraObjects:\n  - {embedded}\n{{{{ end }}}}\n"),
        format!("file: |\n    {embedded}"),
    ] {
        let opened = net::block_on(session.open("values.yaml", text.as_bytes(), Form::Values));
        assert!(matches!(opened, Ok(None)), "{text}\n{:?}", opened.err());
        assert!(!is_encrypted(text.as_bytes()), "{text}");
    }
    let binary = net::block_on(session.open("blob", &[0xff, 0xfe, 0, 0xd8, 7], Form::Native));
    assert!(matches!(binary, Ok(None)));
}

#[test]
fn ciphertext_without_metadata_is_refused_in_every_format() {
    let (session, value) = (corpus_session(), ciphertext());
    for text in [
        format!("a: 1\nb:\n  - {value}\n"),
        format!("a: 1\nsops: {{enabled: true}}\nb: \"{value}\"\n"),
        format!("a: 1\n---\nb: {}\n", &value[..value.len() - 30]),
        format!("{{\n\"a\": 1,\n\"b\": \"{value}\"}}"),
        format!("A=1\n\nB={value}\n"),
        format!("[db]\na = 1\nb = {value}\n"),
        format!("{{{{ if .Values.on }}}}\na: 1\nb: {value}\n{{{{ end }}}}\n"),
    ] {
        let error =
            net::block_on(session.open("values", text.as_bytes(), Form::Values)).unwrap_err();
        assert!(error.is_lost_metadata(), "{text}\n{error}");
        assert_has(
            &error.to_string(),
            &["values: line 3 holds ENC[…] ciphertext"],
        );
    }
}

#[test]
fn a_damaged_file_still_counts_as_encrypted() {
    for name in [
        "basic.json",
        "basic.env",
        "basic.ini",
        "bad-conflict-markers.yaml",
        "bad-missing-mac.yaml",
    ] {
        assert!(is_encrypted(corpus_text(name).as_bytes()), "{name}");
    }
    let broken = corpus_text("basic.yaml").replace("    port:", "  port:");
    assert_has(
        &open(&corpus_session(), &broken).unwrap_err(),
        &["not valid YAML at line 6"],
    );
    let cut = &corpus_text("basic.json")[..1900];
    assert_has(&decrypt(cut).err(), &["not valid", "at line"]);
}

#[test]
fn only_verified_lookalikes_are_known() {
    let session = corpus_session();
    open(&session, &corpus_text("basic.yaml")).unwrap();
    assert!(session.lookalikes().is_empty());
    let plaintext = open(&session, &corpus_text("clear-lookalike.yaml")).unwrap();
    let lookalikes = session.lookalikes();
    assert!(
        lookalikes.len() == 1 && plaintext.contains(&lookalikes[0]),
        "{lookalikes:?}"
    );
}

#[test]
fn the_redactor_learns_encrypted_values_and_not_clear_ones() {
    let session = corpus_session();
    let redactor = session.redactor();
    open(&session, &corpus_text("basic.yaml")).unwrap();
    open(&session, &corpus_text("encrypted-comment-regex.yaml")).unwrap();
    assert_eq!(
        redactor.redact("first second not-a-real-password"),
        "first *** ***"
    );
}

#[test]
fn files_with_the_same_kms_keys_are_alike() {
    let keys = |name| remote_keys(corpus_text(name).as_bytes());
    assert_eq!(keys("basic.yaml"), None);
    assert_eq!(
        keys("kms/kms-plain.yaml").unwrap(),
        keys("kms/kms-context.env").unwrap()
    );
    assert_ne!(keys("kms/kms-plain.yaml"), keys("kms/kms-role.yaml"));
}

#[test]
fn deep_wide_and_large_files_are_refused_by_name() {
    let file = corpus_text("basic.yaml");
    let mut bomb = "l0: &l0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        bomb += &format!(
            "l{level}: &l{level} [{}]\n",
            format!("*l{}, ", level - 1).repeat(9)
        );
    }
    let mut chain = "l0: &l0 []\n".to_owned();
    for level in 1..200 {
        chain += &format!("l{level}: &l{level} [*l{}]\n", level - 1);
    }
    let deep = "[".repeat(100_000);
    let json = corpus_text("basic.json").replacen('{', &format!("{{\"deep\": {deep}"), 1);
    let session = secrets(Vec::new()).session(&scope("limits: {sopsFileSize: 1Mi}", "default"));
    for (text, limit) in [
        (
            format!("deep: {deep}\n{file}"),
            "limits.sopsDepth (128 levels)",
        ),
        (
            format!("deep:\n{}x\n{file}", "- ".repeat(100_000)),
            "limits.sopsDepth (128 levels)",
        ),
        (format!("{chain}{file}"), "limits.sopsDepth (128 levels)"),
        (
            format!("{bomb}{file}"),
            "expand beyond limits.sopsFileSize (1048576 bytes)",
        ),
        (
            format!("#{}\n{file}", "x".repeat(1 << 20)),
            "larger than limits.sopsFileSize",
        ),
        (format!("loop: &a [*a]\n{file}"), "an alias contains itself"),
        (json, "limits.sopsDepth (128 levels)"),
    ] {
        let error =
            net::block_on(session.open("secrets", text.as_bytes(), Form::Values)).unwrap_err();
        assert_has(&error.to_string(), &[limit]);
    }
    let large = "a: b\n".repeat(1 << 19);
    assert!(matches!(
        net::block_on(session.open("plain", large.as_bytes(), Form::Values)),
        Ok(None)
    ));
}

#[test]
fn decrypt_reads_standard_input_and_names_a_missing_file() {
    let piped = tiphys(["decrypt", "-"]).env("SOPS_AGE_KEY", corpus_text("keys/age.txt"));
    assert_eq!(
        piped.stdin(corpus_text("basic.ini")).ok(),
        corpus_text("basic.ini.expected")
    );
    assert_has(
        &tiphys(["decrypt", "gone.yaml"]).err(),
        &["cannot read gone.yaml: No such file"],
    );
}
