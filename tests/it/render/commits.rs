//! After each of a random series of commits, the answer is that of `cache: "false"`.

use fastrand::Rng;

use super::recordings::{render, verdict};
use super::with_age;
use crate::support::{App, Key, Repo};

/// Commits for each seed.
const SERIES: usize = 25;

const HELMFILE: &str = r#"bases: [base.yaml]
---
helmfiles: [nested/*.yaml]
releases:
- name: plain
  chart: ./chart
  missingFileHandler: Debug
  values: [values/a.yaml, values/optional.yaml, values/link.yaml]
  secrets: [secrets/a.yaml]
- name: templated
  chart: ./chart
  installed: {{ ne (.Values | get "greeting" "") "w0" }}
  values: [templates/t.yaml.gotmpl]
  set: [{name: password, file: texts/password}]
"#;

/// Further releases, of which each seed has one.
const EXTRAS: [&str; 4] = [
    "- {name: shared, chart: ./parent, values: [values/a.yaml], secrets: [secrets/a.yaml]}",
    "- {name: twice, chart: ./chart, values: [env/1.yaml], secrets: [secrets/env.yaml]}",
    "- {name: raw, chart: ./raw}",
    "- {name: patched, chart: ./parent, values: [values/b.yaml], jsonPatches: [{target: {kind: ConfigMap}, patch: [{op: add, path: /data/p, value: p}]}]}",
];

const TEMPLATE: &str = r#"greeting: {{ .Values | get "greeting" "none" }}-{{ .Values.password }}-{{ include "part" . }}
{{- if isFile "../texts/flag" }}-{{ readFile "../values/c.yaml" | sha1sum }}{{ end }}
"#;

fn start(seed: u64, key: &impl Key) -> Repo {
    let repo = Repo::new();
    let extra = EXTRAS[seed as usize % EXTRAS.len()];
    let base = "environments: {default: {values: [env/*.yaml], secrets: [secrets/env.yaml]}}";
    let parent = "apiVersion: v2\nname: parent\nversion: 0.1.0\n\
                  dependencies: [{name: demo, version: 0.1.0, repository: 'file://../chart'}]";
    repo.chart("chart")
        .write("parent/Chart.yaml", parent)
        .write("helmfile.yaml.gotmpl", format!("{HELMFILE}{extra}\n"))
        .write("base.yaml", base)
        .write("templates/t.yaml.gotmpl", TEMPLATE)
        .write("templates/_a.tpl", "{{ define \"part\" }}p{{ end }}")
        .write("nested/1.yaml", nested("1", "b"))
        .write("raw/1.yaml", config_map("1", "w"))
        .write("texts/password", "w")
        .symlink("values/link.yaml", "c.yaml");
    for file in ["env/1", "values/a", "values/b", "values/c"] {
        repo.write(format!("{file}.yaml"), "greeting: w\n");
    }
    for file in ["secrets/a.yaml", "secrets/env.yaml"] {
        repo.encrypted(file, &format!("password: {file}\n"), key);
    }
    repo
}

fn nested(name: &str, values: &str) -> String {
    format!("releases: [{{name: n{name}, chart: ../chart, values: [../values/{values}.yaml]}}]")
}

fn config_map(name: &str, word: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m{name}}}\ndata: {{a: {word}}}\n")
}

/// Makes one change, and names its file.
fn change(repo: &Repo, random: &mut Rng, key: &impl Key) -> String {
    let word = format!("w{}", random.u8(..4));
    let letter = ["a", "b", "c"][random.usize(..3)];
    let values = match random.u8(..12) {
        0 => "greeting: ref+file://texts/password\n".to_owned(),
        1 => String::new(),
        2 => format!("demo: {{greeting: {word}}}\r\n"),
        _ => format!("greeting: {word}\n"),
    };
    let (file, text, may_go) = match random.u8(..20) {
        0..4 => (format!("values/{letter}.yaml"), values, false),
        4 => ("values/optional.yaml".into(), values, true),
        5 => {
            let link = "values/link.yaml";
            repo.remove(link).symlink(link, format!("{letter}.yaml"));
            return link.into();
        }
        6..9 => {
            let file = ["secrets/a.yaml", "secrets/a.yaml", "secrets/env.yaml"][random.usize(..3)];
            let text = key.encrypt(file, &format!("password: {word}\n"));
            (file.into(), text, false)
        }
        9 => ("env/1.yaml".into(), format!("greeting: {word}\n"), false),
        10 => ("env/2.yaml".into(), format!("greeting: {word}\n"), true),
        11 => ("texts/flag".into(), word, true),
        12 => ("texts/password".into(), word, false),
        13 => ("nested/2.yaml".into(), nested("2", letter), true),
        14 => ("raw/2.yaml".into(), config_map("2", &word), true),
        15 => {
            let text = config_map("-{{ .Release.Name }}", &word);
            ("chart/templates/more.yaml".into(), text, true)
        }
        16 => {
            let text = format!("{{{{ define \"part\" }}}}{word}{{{{ end }}}}");
            ("templates/_b.tpl".into(), text, true)
        }
        _ => (format!("docs/{letter}/unread"), word, true),
    };
    if may_go && repo.join(&file).exists() && random.bool() {
        repo.remove(&file);
    } else {
        repo.write(&file, text);
    }
    file
}

/// `TIPHYS_TEST_COMMITS` says how many, and `TIPHYS_TEST_SEED` with which seed to start.
#[test]
fn no_series_of_commits_gets_a_stale_answer() {
    let number = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    let (commits, first): (usize, usize) = (
        number("TIPHYS_TEST_COMMITS", 12),
        number("TIPHYS_TEST_SEED", 0),
    );
    let (key, sidecar) = with_age();
    let mut replayed = 0;
    for (seed, done) in (first as u64..).zip((0..commits).step_by(SERIES)) {
        let (repo, mut random) = (start(seed, &key), Rng::with_seed(seed));
        let app = App::new(&repo, ".").name(&format!("a{seed}"));
        sidecar.generate(&app).unwrap();
        let mut story = Vec::new();
        for _ in 0..SERIES.min(commits - done) {
            let count = 1 + random.usize(..5) / 4;
            story.push(Vec::from_iter(
                (0..count).map(|_| change(&repo, &mut random, &key)),
            ));
            let (answer, [helmfile, _]) = render(&sidecar, &app);
            let said = verdict(&sidecar);
            let fresh = sidecar.generate(&app.clone().param("cache", "false"));
            assert_eq!(
                answer.ok(),
                fresh.ok(),
                "seed {seed}, {said}, after {story:?}"
            );
            replayed += usize::from(helmfile == 0);
        }
        println!(
            "seed {seed}: {replayed} of {} commits replayed",
            done + story.len()
        );
    }
    assert!(0 < replayed && replayed < commits, "{replayed} replayed");
}
