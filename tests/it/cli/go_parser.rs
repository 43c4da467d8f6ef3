//! Manifests are read as Go's YAML parser reads them. helm has the same one as Argo CD.

use serde_json::Value;
use tiphys::manifest::{self, Options, Origin};

use super::*;

/// What Go makes of each document: JSON, with the key `Error` if it is refused.
fn read_by_go(documents: &[String]) -> Vec<Value> {
    let repo = Repo::new();
    let template = "kind: Read\nresults:\n{{- range .Files.Get \"documents\" | fromJsonArray }}\n\
                    - {{ fromYaml . | toJson | b64enc | quote }}\n{{- end }}\n";
    repo.write("Chart.yaml", "{apiVersion: v2, name: read, version: 1.0.0}")
        .write("documents", serde_json::to_string(documents).unwrap())
        .write("templates/read.yaml", template);
    let objects = oracle::helm(Helm::V4, "read", &repo).objects();
    let decode = |result: &Value| {
        let json =
            base64::Engine::decode(&base64::prelude::BASE64_STANDARD, result.as_str().unwrap());
        serde_json::from_slice(&json.unwrap()).unwrap_or_default()
    };
    objects[0]["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(decode)
        .collect()
}

#[test]
fn what_go_accepts_is_accepted_and_means_the_same() {
    let pieces = [
        "a", "b", "1", "0755", "no", " ", " ", "\t", "\n", "\n  ", "\n    ", "\n    ", "\n\t",
        ": ", ":", "- ", "-", "\"", "\"c\"", "'", "'d'", "[", "]", "[e]", "{", "}", "{f: g}", ",",
        "#", " # h", "|", "|\n    ", ">-\n    ", "\\", "\\'", "&i ", "*m", "!!str ", "%", "@", "é",
        "\r\n    ",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let documents: Vec<String> = (0..20_000)
        .map(|_| {
            let (open, close) = rng
                .choice([
                    ("", ""),
                    ("", ""),
                    ("[", "]"),
                    ("{k: ", "}"),
                    ("\"", "\""),
                    ("\n  - ", ""),
                ])
                .unwrap();
            let value: String = (0..rng.u8(1..6))
                .map(|_| rng.choice(pieces).unwrap())
                .collect();
            format!(
                "kind: A\nshared: &m {{x: z}}\ndata:\n  value: {open}{value}{close}\nlast: true\n"
            )
        })
        .collect();
    let expected = read_by_go(&documents);
    let accepted = documents
        .iter()
        .zip(expected)
        .filter(|(_, value)| value["last"] == true);

    let mut faults = Vec::new();
    let (mut written, mut wanted) = (Vec::new(), Vec::new());
    for (document, value) in accepted {
        match manifest::finish(&[(Origin::default(), document)], &Options::default()) {
            Ok(objects) => {
                written.push(objects[0].parse().unwrap().to_yaml());
                wanted.push((document, value));
            }
            Err(error) => faults.push(format!("{document:?}: {error}")),
        }
    }
    for (read, (document, value)) in read_by_go(&written).into_iter().zip(&wanted) {
        if read != *value {
            faults.push(format!("{document:?}: {read} instead of {value}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(wanted.len() > 5000, "Go accepted only {}", wanted.len());
}
