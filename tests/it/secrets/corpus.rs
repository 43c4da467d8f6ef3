//! Every case of tests/sops-corpus.

use secrecy::ExposeSecret;
use serde_json::json;
use tiphys::secrets::{Form, Presented};

use super::{corpus, corpus_session, corpus_text, helm_sees, open_as};
use crate::support::{Cmd, Helm, Moto, Port, Repo, Server, assert_has, net, tiphys, tools};

/// Why each `bad-*` case is refused.
const REFUSALS: [(&str, &str); 15] = [
    (
        "bad-added-plain.yaml",
        "is not encrypted, though the file's rule says it must be",
    ),
    ("bad-changed-clear.yaml", "MAC mismatch"),
    ("bad-changed-value.yaml", "does not decrypt: it was changed"),
    (
        "bad-conflict-markers.yaml",
        "merge-conflict markers at line",
    ),
    ("bad-duplicate-key.yaml", "duplicate key"),
    ("bad-lastmodified.yaml", "sops.lastmodified was changed"),
    ("bad-marker-removed.yaml", "MAC mismatch"),
    ("bad-missing-mac.yaml", "it has no mac"),
    ("bad-no-metadata.yaml", "the file has no sops metadata"),
    (
        "bad-not-encrypted.yaml",
        "is not encrypted: it has no sops metadata",
    ),
    ("bad-removed-key.yaml", "MAC mismatch"),
    ("bad-shamir-short.yaml", "key groups must open, and 1 did"),
    ("bad-sorted-keys.yaml", "MAC mismatch"),
    (
        "bad-swapped-values.yaml",
        "does not decrypt: it was changed",
    ),
    ("bad-wrong-key.yaml", "no matching age key in"),
];

struct Case {
    name: String,
    format: String,
    keys: String,
}

impl Case {
    fn bytes(&self) -> Vec<u8> {
        std::fs::read(corpus(&self.name)).unwrap()
    }

    /// sops refuses three intact files for how they were saved. They hold the basic case's values.
    fn expected(&self) -> Vec<u8> {
        let name = match self.name.as_str() {
            "bom.json" => "basic.json",
            "crlf.env" => "basic.env",
            "lastmodified-unquoted.yaml" => "basic.yaml",
            name => name,
        };
        std::fs::read(corpus(&format!("{name}.expected"))).unwrap()
    }

    /// `tiphys decrypt`, with only the keys that the case lists.
    fn decrypt(&self) -> Cmd {
        let (mut command, mut age) = (
            tiphys(["decrypt", &self.name]).dir(corpus("")),
            String::new(),
        );
        for key in self.keys.split(',').filter(|key| !key.starts_with("kms/")) {
            let path = corpus("keys").join(key);
            match &key[..3] {
                "pgp" => command = command.env("TIPHYS_PGP_KEY_FILES", path),
                "ssh" => command = command.env("SOPS_AGE_SSH_PRIVATE_KEY_FILE", path),
                _ => age += &std::fs::read_to_string(path).unwrap(),
            }
        }
        command.env("SOPS_AGE_KEY", age)
    }
}

fn cases(wanted: impl Fn(&str) -> bool) -> Vec<Case> {
    let index = corpus_text("index.tsv");
    let rows = index
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect::<Vec<_>>());
    rows.filter(|row| wanted(row[0]))
        .map(|row| Case {
            name: row[0].into(),
            format: row[1].into(),
            keys: row[5].into(),
        })
        .collect()
}

fn good_cases() -> Vec<Case> {
    let cases = cases(|name| !name.starts_with("bad-") && !name.starts_with("kms/"));
    assert_eq!(cases.len(), 72);
    cases
}

#[test]
fn decrypt_prints_the_bytes_that_sops_prints() {
    let mut wrong = String::new();
    for case in good_cases() {
        let outcome = case.decrypt().run();
        if outcome.raw_stdout != case.expected() {
            let expected = String::from_utf8_lossy(&case.expected()).into_owned();
            wrong += &format!(
                "== {}\n{}{}-- sops:\n{expected}",
                case.name, outcome.stderr, outcome.stdout
            );
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn helm_sees_the_values_that_sops_gives_it() {
    let session = corpus_session();
    let values = |case: &Case| open_as(&session, &case.name, &case.bytes(), Form::Values).unwrap();
    let mut cases = good_cases();
    cases.retain(|case| matches!(case.format.as_str(), "yaml" | "json"));
    let special = cases
        .iter()
        .position(|case| case.name == "floats-special.yaml");
    let special = cases.remove(special.unwrap());
    let ours: Vec<_> = cases.iter().map(values).collect();
    let theirs: Vec<_> = cases.iter().map(Case::expected).collect();
    for helm in Helm::BOTH {
        let seen = helm_sees(helm, &ours)
            .into_iter()
            .zip(helm_sees(helm, &theirs));
        for (case, (ours, theirs)) in cases.iter().zip(seen) {
            assert_eq!(ours, theirs, "{} on {helm:?}", case.name);
        }
        // Infinity is no value for helm, whoever decrypted it.
        let repo = Repo::new();
        repo.chart("web");
        for file in [values(&special), special.expected()] {
            let template = Cmd::new(helm.path()).args(["template", "web", "-f", "-"]);
            assert_has(
                &template.dir(repo.path()).stdin(file).err(),
                &["unsupported value"],
            );
        }
    }
}

#[test]
fn dotenv_and_ini_files_are_maps_as_value_files() {
    let session = corpus_session();
    let names = ["basic.env", "basic.ini"];
    let ours = names
        .map(|name| open_as(&session, name, corpus_text(name).as_bytes(), Form::Values).unwrap());
    let theirs = names.map(|name| {
        let sops = Cmd::tool("sops")
            .args(["decrypt", "--output-type", "yaml"])
            .arg(corpus(name));
        sops.env("SOPS_AGE_KEY_FILE", corpus("keys/age.txt"))
            .ok()
            .into_bytes()
    });
    assert_eq!(helm_sees(Helm::V4, &ours), helm_sees(Helm::V4, &theirs));
}

#[test]
fn every_bad_file_is_refused_for_its_own_reason() {
    let cases = cases(|name| name.starts_with("bad-"));
    assert_eq!(cases.len(), REFUSALS.len());
    for case in cases {
        let (_, reason) = REFUSALS
            .iter()
            .find(|(name, _)| *name == case.name)
            .unwrap();
        let outcome = case.decrypt().run();
        assert_eq!(outcome.stdout, "", "{}", case.name);
        let error = outcome.err();
        assert_has(&error, &[&case.name, reason]);
        assert!(
            !error.contains("not-a-real") && !error.contains("tok_0"),
            "{error}"
        );
    }
}

#[test]
fn files_open_however_an_editor_saved_them() {
    let session = corpus_session();
    let utf16 = |text: &str| -> Vec<u8> {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()
    };
    for case in good_cases() {
        let text = corpus_text(&case.name);
        if text.contains(['\r', '\u{feff}']) {
            continue;
        }
        let crlf = text.replace('\n', "\r\n");
        let mut saved = vec![
            utf16(&crlf),
            format!("\u{feff}{crlf}").into_bytes(),
            format!("\n{}", text.trim_end()).into_bytes(),
            format!("{text}\n\n").into_bytes(),
        ];
        if case.name.starts_with("basic.") {
            let spaced = text.replace("2026-12-25T", "2026-12-25 ");
            assert_ne!(spaced, text);
            saved.push(spaced.into_bytes());
            saved.push(text.replacen('\n', "\r\n", 5).into_bytes());
        }
        if text.starts_with('{') {
            saved.push(text.replace('\t', "  ").into_bytes());
            saved.push(text.replace(['\t', '\n'], "").into_bytes());
        }
        for (index, bytes) in saved.iter().enumerate() {
            let plaintext = open_as(&session, &case.name, bytes, Form::Native);
            assert_eq!(
                plaintext,
                Ok(case.expected()),
                "{}, variant {index}",
                case.name
            );
        }
    }
}

#[test]
fn sops_opens_a_stand_in_with_the_answer_of_its_session_alone() {
    let session = corpus_session();
    let directory = Repo::new();
    directory.executable("gpg", "#!/bin/sh\ncat \"$0.key\"\n");
    for case in good_cases() {
        let bytes = case.bytes();
        let copy = net::block_on(session.stand_in(&case.name, &bytes)).unwrap();
        let asked = Presented::Pgp(format!("tiphys-{}", tiphys::digest::sha256(&bytes)));
        let key = net::block_on(session.answer(&case.name, &copy, &asked));
        directory.write("gpg.key", key.unwrap().unwrap().expose_secret());
        let sops = Cmd::tool("sops")
            .arg("decrypt")
            .arg(directory.write(&case.name, &copy).join(&case.name));
        let outcome = sops.env("SOPS_GPG_EXEC", directory.join("gpg")).run();
        assert!(
            outcome.raw_stdout == case.expected(),
            "{}: {outcome:?}",
            case.name
        );
        assert!(open_as(&corpus_session(), &case.name, &copy, Form::Native).is_err());
    }
}

#[test]
fn the_kms_cases_open_against_a_moto_with_their_key() {
    let port = Port::reserve();
    let python = tools::tool("moto_server").with_file_name("python");
    let command = Cmd::new(python)
        .arg(corpus("kms/moto_fixed_key.py"))
        .arg(port.to_string());
    let _moto = Server::listening("moto", command, &port);
    let alias =
        json!({"AliasName": "alias/app", "TargetKeyId": "00000000-0000-4000-8000-000000000001"});
    for (action, body) in [("CreateKey", json!({})), ("CreateAlias", alias)] {
        let scope = format!("test/20240101/{}/kms/aws4_request", Moto::REGION);
        let request = net::http()
            .post(port.url())
            .header(
                "Authorization",
                format!("AWS4-HMAC-SHA256 Credential={scope}, Signature=0"),
            )
            .header("Content-Type", "application/x-amz-json-1.1")
            .header("X-Amz-Target", format!("TrentService.{action}"));
        assert_eq!(net::send(request.body(body.to_string())).unwrap().0, 200);
    }

    let cases = cases(|name| name.starts_with("kms/"));
    assert_eq!(cases.len(), 7);
    for case in cases {
        let command = case.decrypt().envs([
            ("AWS_ENDPOINT_URL", port.url().as_str()),
            ("AWS_ENDPOINT_URL_STS", &port.url()),
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "testing"),
        ]);
        if case.name.starts_with("kms/bad-") {
            assert_has(&command.err(), &["wrong encryption context"]);
        } else {
            assert_eq!(command.ok().into_bytes(), case.expected(), "{}", case.name);
        }
    }
}
