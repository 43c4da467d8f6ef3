//! Ranges, and the files of a chart, against the real helm.

use std::path::Path;

use tiphys::chart::ChartFiles;
use tiphys::config::Limits;
use tiphys::workspace::Tree;

use super::{fetch, session};
use crate::support::*;

/// Highest first.
const VERSIONS: [&str; 20] = [
    "10.0.0",
    "2.1.0-rc.10",
    "2.1.0-rc.2",
    "2.0.1+build",
    "2.0.0",
    "2.0.0-1",
    "v1.2.2",
    "1.2.1",
    "1.2.1-rc.2",
    "1.1.0",
    "1.0.2",
    "1.0.0",
    "1.0.0-alpha",
    "0.2.0",
    "0.1.2",
    "0.1.0",
    "0.0.2",
    "0.0.1",
    "0.0.1-0",
    "0.0.0",
];

fn random_range(random: &mut fastrand::Rng) -> String {
    let mut pick = |from: &[&'static str]| from[random.usize(..from.len())];
    let mut range = String::new();
    loop {
        let operator = pick(&[
            "", "", "=", "!=", ">", "<", "<", ">=", "=>", "<=", "=<", "~", "~>", "^", "^", "< ",
        ]);
        // After a mere space, helm takes `1 - 2` for a malformed range.
        let may_span = operator.is_empty()
            && (range.is_empty() || range.ends_with("| ") || range.ends_with(", "));
        range += operator;
        for end in 0..2 {
            range += pick(&["", "", "", "v"]);
            range += pick(&["0", "0", "0", "1", "1", "2", "*"]);
            for _ in 0..pick(&["", ".", "..", ".."]).len() {
                range += pick(&[".0", ".0", ".1", ".1", ".2", ".x"]);
            }
            range += pick(&["", "", "", "", "-0", "-rc.2", "+b"]);
            if end == 1 || !may_span || pick(&["", "-"]).is_empty() {
                break;
            }
            range += " - ";
        }
        match pick(&["", "", "", "", " ", ", ", " || "]) {
            "" => return range,
            joint => range += joint,
        }
    }
}

#[test]
fn ranges_pick_what_helms_own_library_picks() {
    let charts = ChartRepository::start();
    for version in VERSIONS {
        charts.publish("demo", version);
    }
    let mut random = fastrand::Rng::with_seed(7);
    let ranges: Vec<_> = (0..600).map(|_| random_range(&mut random)).collect();
    let repo = Repo::new();
    repo.write("Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write("values.yaml", serde_json::json!({ "ranges": ranges, "versions": VERSIONS }).to_string())
        .write(
            "templates/picks.yaml",
            "kind: Picks\npicks:\n{{- range $range := .Values.ranges }}\n- [{{ range $.Values.versions }}\
             {{ if semverCompare $range . }}{{ quote . }},{{ end }}{{ end }}]\n{{- end }}",
        );
    let cache = scratch();
    let session = session(cache.path(), "");
    for helm in Helm::BOTH {
        let oracle = oracle::helm(helm, "c", &repo).objects();
        for (range, fitting) in ranges.iter().zip(oracle[0]["picks"].as_array().unwrap()) {
            match (fetch(&session, &charts.url(), range), fitting[0].as_str()) {
                (Ok(archive), wanted) => {
                    assert_eq!(Some(&*archive.version), wanted, "{helm:?} {range}")
                }
                (Err(error), None) => assert!(error.starts_with("no version of"), "{error}"),
                (Err(error), Some(wanted)) => panic!("{helm:?} {range} is {wanted}: {error}"),
            }
        }
    }
    assert_eq!(charts.count("index.yaml"), 1);
}

#[test]
fn versions_are_the_ones_that_helm_pulls() {
    let charts = ChartRepository::start();
    for version in ["v1.0.0", "1.1", "1.1.5", "1.2.0+a", "1.2.0+b", "2.0.0-rc.1"] {
        charts.publish("demo", version);
    }
    let cache = scratch();
    let session = session(cache.path(), "");
    for wanted in ["1.0.0", "1.1", "v1.1.5", "1.2.0+b", "~1.0", ">0.0.0-0"] {
        let ours = fetch(&session, &charts.url(), wanted).unwrap().version;
        for helm in Helm::BOTH {
            let pull = Cmd::new(helm.path()).args([
                "template",
                "app",
                "demo",
                "--repo",
                &charts.url(),
                "--version",
                wanted,
            ]);
            assert_eq!(
                pull.objects().config("app-demo", "version"),
                ours,
                "{wanted}"
            );
        }
    }
}

#[test]
fn a_directory_gives_the_files_that_helm_loads() {
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write(
            "c/templates/a.yaml",
            "kind: Files\nfiles: [{{ range $name, $_ := .Files }}{{ quote $name }},{{ end }}]",
        )
        .write("c/templates/.a.yaml.swp", "{{ broken")
        .write("shared/x.txt", "")
        .symlink("c/linked", "../shared");
    for file in [
        "a.txt",
        "b.md",
        "ci/v.yaml",
        "docs/a.txt",
        "docs/ci",
        "docs/deep/b.md",
        ".hidden",
        "é[1]",
    ] {
        repo.write(format!("c/{file}"), "");
    }
    let tree = Tree::open(repo.path(), repo.path()).unwrap();
    for rules in [
        "\u{feff}ci/ \r\n/*.txt\r\n\r\n",
        "docs/*.txt\n.*\nlinked/\n?\\[1]",
        "[^a-b].*\ndocs/*/",
        "*.md\n!*[^t]",
    ] {
        repo.write("c/.helmignore", rules);
        let files = ChartFiles::read(&tree, Path::new("c"), &Limits::default()).unwrap();
        repo.write("c.tgz", files.pack("c").unwrap());
        for helm in Helm::BOTH {
            let render = |chart| {
                Cmd::new(helm.path())
                    .args(["template", chart])
                    .dir(&repo)
                    .ok()
            };
            assert_eq!(render("./c.tgz"), render("./c"), "{rules:?}");
        }
    }
}
