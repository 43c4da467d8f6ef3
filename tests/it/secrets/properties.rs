//! Random documents from real sops and from rops, whole and tampered with.

use fastrand::Rng;
use rops::cryptography::{cipher::AES256GCM, hasher::SHA512};
use rops::file::builder::RopsFileBuilder;
use rops::file::format::{JsonFileFormat, YamlFileFormat};
use rops::integration::{AgeIntegration, Integration};
use serde_json::Value;
use tiphys::secrets::{Form, Session};

use super::random::{RULES, Random};
use super::{corpus, corpus_session, corpus_text, helm_sees, open, open_as, scope, secrets};
use crate::support::{AgeKey, Cmd, Helm, Key, net};

/// Seeds per test. `TIPHYS_TEST_SEEDS=2000` makes a long run.
fn seeds(usual: u64) -> impl Iterator<Item = (u64, Random)> {
    let count = std::env::var("TIPHYS_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, Random(Rng::with_seed(seed))))
}

fn session(key: &AgeKey) -> Session {
    secrets(key.env()).session(&scope("", "default"))
}

/// Compares with `sops decrypt`: the bytes, and for value files what helm sees.
fn agrees_with_sops(name: &str, count: u64, make: fn(&mut Random) -> String) {
    let key = AgeKey::new();
    let session = session(&key);
    let (mut ours, mut theirs, mut total) = (Vec::new(), Vec::new(), 0);
    // In a list within a list, sops moves some comments and loses others.
    let bare = |text: &str| {
        let words = text
            .replace("# a note", "")
            .replace("# sops:mark", "")
            .replace("# beside", "");
        words.split_whitespace().collect::<String>()
    };
    let mut exact = 0;
    for (seed, mut random) in seeds(count) {
        total += 1;
        let plain = make(&mut random);
        let file = key.encrypt_with(name, &plain, random.pick(&RULES));
        let sops = Cmd::tool("sops").args(["decrypt", "--filename-override", name]);
        let sops = sops.envs(key.env()).stdin(&file).run();
        // sops cannot read back everything that it writes.
        if !sops.status.success() {
            continue;
        }
        let native = open_as(&session, name, file.as_bytes(), Form::Native);
        let native = native.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{file}"));
        let native = String::from_utf8(native).unwrap();
        assert!(
            native == sops.stdout || name.ends_with(".yaml") && bare(&native) == bare(&sops.stdout),
            "seed {seed}\n{native}-- sops:\n{}-- from:\n{file}",
            sops.stdout
        );
        exact += usize::from(native == sops.stdout);
        ours.push(open_as(&session, name, file.as_bytes(), Form::Values).unwrap());
        // helm refuses a raw DEL, which sops leaves in JSON.
        theirs.push(sops.stdout.replace('\u{7f}', "\\u007f").into_bytes());
    }
    println!(
        "sops read back {} of {total} files; {exact} match to the byte",
        ours.len()
    );
    assert!(ours.len() * 4 >= total * 3 && exact * 10 >= ours.len() * 9);
    if name.ends_with(".yaml") || name.ends_with(".json") {
        for helm in Helm::BOTH {
            for (ours, theirs) in helm_sees(helm, &ours).iter().zip(helm_sees(helm, &theirs)) {
                assert_eq!(*ours, theirs, "{helm:?}");
            }
        }
    }
}

#[test]
fn random_yaml_agrees_with_sops() {
    agrees_with_sops("s.yaml", 40, Random::yaml);
}

#[test]
fn random_json_agrees_with_sops() {
    agrees_with_sops("s.json", 15, |random| random.json(0));
}

#[test]
fn random_dotenv_agrees_with_sops() {
    agrees_with_sops("s.env", 10, Random::dotenv);
}

#[test]
fn random_ini_agrees_with_sops() {
    agrees_with_sops("s.ini", 10, Random::ini);
}

#[test]
fn templates_survive_decryption() {
    let key = AgeKey::new();
    let session = session(&key);
    let yaml = "a: '{{ env \"X\" }}'\nb: x-{{ .Values.y | default \"z\" }}\nc: |\n    {{ requiredEnv \"X\" }}\n";
    // By its name sops takes a template for a binary file, unless it is told otherwise.
    for flags in [&[][..], &["--input-type", "yaml", "--output-type", "yaml"]] {
        let file = key.encrypt_with("s.yaml.gotmpl", yaml, flags);
        assert_eq!(
            open_as(&session, "s.yaml.gotmpl", file.as_bytes(), Form::Native),
            Ok(yaml.into())
        );
    }
    let json = key.encrypt("s.json", r#"{"data": "x"}"#);
    assert_eq!(
        open_as(&session, "s.json", json.as_bytes(), Form::Native),
        Ok("{\n\t\"data\": \"x\"\n}\n".into())
    );
}

#[test]
fn long_keys_and_long_binary_values_agree_with_sops() {
    agrees_with_sops("s.yaml", 1, |_| {
        format!(
            "? {}\n: x\nblob: !!binary {}\n\"two\\nlines\": x\n",
            "k".repeat(2000),
            "/u3+".repeat(60)
        )
    });
}

#[test]
fn what_rops_encrypts_decrypts_to_the_same_values() {
    let key = AgeKey::new();
    let session = session(&key);
    for (seed, mut random) in seeds(30) {
        let document = random.simple_json(0);
        let recipient = AgeIntegration::parse_key_id(&key.recipient).unwrap();
        macro_rules! encrypt {
            ($format:ty) => {
                RopsFileBuilder::<$format>::new(&document.to_string())
                    .unwrap()
                    .add_integration_key::<AgeIntegration>(recipient.clone())
                    .encrypt::<AES256GCM, SHA512>()
                    .unwrap()
                    .to_string()
            };
        }
        for (name, file) in [
            ("s.json", encrypt!(JsonFileFormat)),
            ("s.yaml", encrypt!(YamlFileFormat)),
        ] {
            let values = open_as(&session, name, file.as_bytes(), Form::Values);
            let values = values.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{file}"));
            assert_eq!(
                serde_saphyr::from_slice::<Value>(&values).unwrap(),
                document,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_change_to_any_protected_part_is_refused() {
    let key = AgeKey::new();
    let session = session(&key);
    let plain = "db:\n  user: app\n  port: 5432\n  hosts: [one, two]\nnote_unencrypted: clear\ntoken: abc\n";
    let file = key.encrypt("s.yaml", plain);
    let mut changes = Vec::new();
    // Every digit of every ciphertext, nonce and tag, the MAC's included.
    for label in ["data:", "iv:", "tag:"] {
        for (start, _) in file.match_indices(label) {
            let start = start + label.len();
            for at in start..start + file[start..].find([',', '=']).unwrap() {
                let other = if &file[at..=at] == "A" { "Q" } else { "A" };
                changes.push(format!("{}{other}{}", &file[..at], &file[at + 1..]));
            }
        }
    }
    let lines: Vec<_> = file.split_inclusive('\n').collect();
    let values: Vec<_> = (0..lines.len())
        .filter(|at| lines[*at].contains("ENC[") || lines[*at].contains("clear"))
        .collect();
    for &at in &values {
        changes.push([&lines[..at], &lines[at + 1..]].concat().concat());
        changes.push([&lines[..=at], &lines[at..]].concat().concat());
        for &other in values.iter().filter(|other| **other > at) {
            let mut swapped = lines.clone();
            swapped.swap(at, other);
            changes.push(swapped.concat());
        }
    }
    for (old, new) in [
        ("db:", "dc:"),
        ("user:", "usr:"),
        ("clear", "other"),
        ("modified: \"2", "modified: \"1"),
        ("suffix: _unencrypted", "suffix: token"),
    ] {
        changes.push(file.replacen(old, new, 1));
    }
    assert!(open(&session, &file).is_ok() && changes.len() > 500);
    for changed in changes {
        assert!(open(&session, &changed).is_err(), "{changed}");
    }
}

#[test]
fn mangled_files_never_panic_and_never_give_other_secrets() {
    let session = corpus_session();
    let names = [
        "basic.yaml",
        "comments-list.yaml",
        "merge-keys.yaml",
        "basic.json",
        "basic.env",
        "basic.ini",
        "shamir.env",
        "pgp-cv25519.yaml",
    ];
    for (seed, mut random) in seeds(1500) {
        let name = random.pick(&names);
        let mut bytes = std::fs::read(corpus(name)).unwrap();
        for _ in 0..random.0.usize(1..4) {
            let at = random.0.usize(..bytes.len());
            let end = bytes.len().min(at + random.0.usize(..4).pow(3));
            let insert = random.pick(&[
                "",
                "",
                "\n",
                " ",
                "#",
                ":",
                "- ",
                "\"",
                "[",
                "{",
                "&a ",
                "*a",
                "é",
                "\0",
                "\\",
                "=",
                "!!binary ",
            ]);
            bytes.splice(at..end, insert.bytes());
        }
        if let Ok(Some(plaintext)) = net::block_on(session.open(name, &bytes, Form::Native))
            && name == "basic.yaml"
        {
            let values = |text: &[u8]| {
                let mut values: Value = serde_saphyr::from_slice(text).unwrap();
                // Keys without a value are outside the MAC.
                values
                    .as_object_mut()
                    .unwrap()
                    .retain(|_, value| !value.is_null());
                values
            };
            let plaintext = secrecy::ExposeSecret::expose_secret(&plaintext);
            assert_eq!(
                values(plaintext),
                values(corpus_text("basic.yaml.expected").as_bytes()),
                "seed {seed}"
            );
        }
    }
}
