use base64::prelude::{BASE64_STANDARD, Engine};
use zeroize::Zeroizing;

use super::{Redactor, Secret};

fn knowing(values: &[(&str, &str)]) -> Redactor {
    let secret = |(key, text): &(&str, &str)| Secret {
        key: (*key).to_owned(),
        text: Zeroizing::new(text.as_bytes().to_vec()),
    };
    let redactor = Redactor::default();
    redactor.add_decrypted(&values.iter().map(secret).collect::<Vec<_>>());
    redactor
}

#[test]
fn masks_every_spelling() {
    let redactor = knowing(&[("password", "it's \"<é>\"\t\\ 😀 ok")]);
    for spelling in [
        "it's \"<é>\"\t\\ 😀 ok",
        r#"it's \"<é>\"\t\\ 😀 ok"#,
        r#"it's \"\u003c\u00e9\u003e\"\t\\ \ud83d\ude00 ok"#,
        r#"it's \"<\xc3\xa9>\"\t\\ \U0001F600 ok"#,
        r#"it's \\\"<é>\\\"\\t\\\\ 😀 ok"#,
        "it''s \"<é>\"\t\\ 😀\n    ok",
        "it%27s%20%22%3C%C3%A9%3E%22%09%5C%20%F0%9F%98%80%20ok",
    ] {
        assert_eq!(
            redactor.redact(&format!("bad ({spelling}) here")),
            "bad (***) here",
            "{spelling}"
        );
    }
}

#[test]
fn masks_base64_at_any_alignment() {
    let redactor = knowing(&[("password", "correct-horse"), ("pin", "pw")]);
    assert_eq!(
        redactor.redact("got Y29ycmVjdC1ob3JzZQ== and cHc=."),
        "got *** and ***."
    );
    for (before, glued) in [("a:", ""), ("ab:", "x/"), ("abc:", "key_")] {
        let encoded = BASE64_STANDARD.encode(format!("{before}correct-horse@db"));
        for encoded in [BASE64_STANDARD.encode(&encoded), encoded] {
            let masked = redactor.redact(&format!("{glued}{encoded}"));
            assert!(
                masked.contains("***") && masked.len() <= glued.len() + encoded.len() - 15,
                "{masked}"
            );
        }
    }
}

#[test]
fn masks_the_parts_of_a_value() {
    let redactor = knowing(&[
        ("key", "-----BEGIN KEY-----\nfirst+line\nsecond+line\n"),
        ("file", "user: app\ntoken: \"t0ken\"\n"),
        ("url", "postgres://app:s3cret@db/x"),
        ("encoded", "aHVudGVyMg=="),
    ]);
    assert_eq!(
        redactor.redact("  2: second+line\nt0ken s3cret hunter2 in postgres://other"),
        "  2: ***\n*** *** *** in postgres://other"
    );
}

#[test]
fn masks_cut_values() {
    let redactor = knowing(&[("password", "production-password-of-the-shop")]);
    assert_eq!(
        redactor.redact("produce: cannot unmarshal !!str `product...` into int"),
        "produce: cannot unmarshal !!str `***...` into int"
    );
    assert_eq!(
        redactor.redact("name production-password-of too long"),
        "name *** too long"
    );
}

#[test]
fn trivial_secrets_are_masked_only_where_they_are_values() {
    let redactor = knowing(&[
        ("tls", "true"),
        ("replicas", "1"),
        ("pin", "42"),
        ("user", "admin"),
    ]);
    let readable = "values.yaml:1:42: exit status 1, want true, in administration (map[string]int)";
    assert_eq!(redactor.redact(readable), readable);
    assert_eq!(
        redactor.redact(
            "no key \"x\" in map[db:map[ids:[1 42] tls:true user:admin] clear:7] at line 1"
        ),
        "no key \"x\" in map[db:map[ids:[*** ***] tls:*** user:***] clear:7] at line 1"
    );
    assert_eq!(
        redactor.redact(r#"{"tls":true} pin: 42 `42`"#),
        r#"{"tls":***} pin: *** `***`"#
    );
    assert!(redactor.find("true").is_empty() && redactor.find("1").is_empty());
    assert_eq!(redactor.find("42").first(), Some(&(0..2)));
    assert_eq!(redactor.find("db://admin@h").first(), Some(&(5..10)));
}

#[test]
fn masks_credentials_in_urls() {
    for (text, masked) in [
        (
            "get \"https://me:p@ss@host/x\": 401",
            "get \"https://***@host/x\": 401",
        ),
        (
            "secrets://https://ghp_abc@host/x",
            "secrets://https://***@host/x",
        ),
        ("https://me:a/b@host/x", "https://***@host/x"),
        (
            "https://h/x?ref=v1&private_token=abc: 404",
            "https://h/x?ref=v1&private_token=***: 404",
        ),
        (
            "ssh://git@host/x oci://host:5000/c@sha256:1",
            "ssh://git@host/x oci://host:5000/c@sha256:1",
        ),
    ] {
        assert_eq!(Redactor::default().redact(text), masked);
    }
}

#[test]
fn no_random_secret_survives_in_random_text() {
    let mut rng = fastrand::Rng::with_seed(5);
    let alphabet: Vec<char> = "abXY01 \"'\\%=/+:@[]é😀\t.&?".chars().collect();
    for _ in 0..500 {
        let mut text = |length| -> String {
            (0..length)
                .map(|_| alphabet[rng.usize(..alphabet.len())])
                .collect()
        };
        let (secret, before, after) = (format!("S{}E", text(10)), text(12), text(12));
        let redactor = knowing(&[("key", &secret)]);
        let json = serde_json::to_string(&secret).unwrap();
        for spelling in [
            secret.clone(),
            json[1..json.len() - 1].to_owned(),
            BASE64_STANDARD.encode(&secret),
        ] {
            let masked = redactor.redact(&format!("{before} {spelling} {after}"));
            assert!(!masked.contains(&spelling), "{secret:?} in {masked:?}");
        }
    }
}

#[test]
fn finds_what_templates_and_yaml_make_of_a_secret() {
    let redactor = knowing(&[
        ("a", "correct horse+2"),
        ("b", "Tr0ub&<d'or>\"2"),
        ("c", "Zebra99x2 #k"),
        ("d", "user: app\ntoken: t0ken\t# old\n"),
    ]);
    for (text, masked) in [
        ("q=correct+horse%2B2&a=b+c", "q=*&a=b+c"),
        ("&lt;Tr0ub&amp;&lt;d&#39;or&gt;&#34;2", "&lt;*"),
        ("Tr0ub&#x26;&lt;d&apos;or&gt;&quot;2 &#x; &", "* &#x; &"),
        ("Zebra99x2", "*"),
        ("t0ken", "*"),
        ("db://me:unknown@h?token=a:b", "db://me:*@h?token=*"),
        ("https://ghp_a:x-oauth-basic@h", "https://*@h"),
        ("docker://nginx:1@sha256:ab", "docker://nginx:1@sha256:ab"),
    ] {
        let found = redactor.find(text);
        assert_eq!(super::replace_ranges(text, found, |_| "*".into()), masked);
    }
}
