//! The broker runs outside the sandbox, so it must not reach further than its caller could.

use std::path::Path;

use super::fixture::*;
use crate::support::{AgeKey, Key, Repo, Sidecar, assert_has};

/// A chart, values and secrets that all say `word`.
fn furnish(repo: &Repo, dir: &str, word: &str, key: &AgeKey) {
    let values = format!("greeting: {word}\npassword: {word}\n");
    repo.chart(&format!("{dir}/chart"))
        .write(format!("{dir}/chart/values.yaml"), &values)
        .write(format!("{dir}/values.yaml"), &values)
        .encrypted(&format!("{dir}/secrets.yaml"), &values, key);
}

/// Runs `script` as a hook in a repository with a furnished `inside`, and gives all that it printed.
fn hook_output(sidecar: &Sidecar, repo: &Repo, script: &str) -> String {
    repo.write("hook.sh", format!("exec >output 2>&1\n{script}\ntrue"))
        .write(
            "values.yaml.gotmpl",
            "greeting: {{ readFile \"output\" | toJson }}",
        )
        .write(
            "helmfile.yaml",
            "hooks: [{events: [prepare], command: bash, args: [hook.sh]}]\n\
             releases: [{name: web, chart: ./chart, values: [values.yaml.gotmpl]}]",
        );
    let objects = sidecar
        .generate(&crate::support::App::new(repo, "."))
        .unwrap();
    objects.config("web", "greeting").into()
}

fn repositories(key: &AgeKey) -> (Repo, Repo) {
    let (own, foreign) = (Repo::new(), Repo::new());
    furnish(own.chart("chart"), "inside", "own-word", key);
    furnish(&foreign, ".", "foreign-word", key);
    (own, foreign)
}

/// Each prints the word of the directory `$at`, if it can.
const READS: [&str; 9] = [
    "helm secrets decrypt $at/secrets.yaml",
    "helm template x ./chart --values $at/values.yaml",
    "helm template x ./chart -f secrets://$at/secrets.yaml",
    "helm template x ./chart --set-file greeting=$at/values.yaml",
    "helm template x $at/chart",
    "(cd $at && helm template x ./chart)",
    "cp -r chart c && ln -s $at/values.yaml c/values.yaml -f && helm template x ./c",
    "cp -r chart c && ln -s $at/chart c/files && \
     echo '# {{ .Files.Get \"files/values.yaml\" | toJson }}' >>c/templates/x.yaml && \
     echo '{apiVersion: v1, kind: X, metadata: {name: x}}' >>c/templates/x.yaml && helm template x ./c",
    "mkdir c && echo \"{apiVersion: v2, name: c, version: 1.0.0, \
     dependencies: [{name: demo, version: 0.1.0, repository: 'file://$at/chart'}]}\" >c/Chart.yaml && \
     helm dependency build ./c && helm template x ./c",
];

/// What each of [`READS`] printed, with `$at` set by a shell command.
fn reads(sidecar: &Sidecar, repo: &Repo, set_at: &str) -> Vec<String> {
    let script = READS
        .map(|read| format!("rm -rf c; {read}; echo =====\n"))
        .concat();
    let output = hook_output(sidecar, repo, &format!("{set_at}\n{script}"));
    let outputs: Vec<_> = output
        .split_terminator("=====\n")
        .map(str::to_owned)
        .collect();
    assert_eq!(outputs.len(), READS.len(), "{output}");
    outputs
}

#[test]
fn paths_and_links_lead_only_where_the_caller_may_read() {
    let key = AgeKey::new();
    let (own, foreign) = repositories(&key);
    let outside = foreign.path().display();
    as_each_user(|user| {
        let granted = format!("readPaths: [{outside}]");
        for (mode, config) in [("auto", "{}"), ("auto", granted.as_str()), ("off", "{}")] {
            let sidecar = user
                .sidecar()
                .envs(key.env())
                .env("TIPHYS_SANDBOX", mode)
                .config(config)
                .start();
            let readable = mode == "off" || config == granted;
            let inside = reads(&sidecar, &own, "ln -s $PWD/inside link; at=$PWD/link");
            for (read, output) in READS.iter().zip(inside) {
                assert!(output.contains("own-word"), "{read}: {output}");
            }
            for set_at in [
                format!("at={outside}"),
                format!("at=$PWD/../../../../../../..{outside}"),
                format!("ln -s {outside} link; at=$PWD/link"),
            ] {
                for (read, output) in READS.iter().zip(reads(&sidecar, &own, &set_at)) {
                    let refused = output.contains("outside the repository");
                    assert!(
                        refused != readable && output.contains("foreign-word") == readable,
                        "{mode}, {config}; {set_at}; {read}: {output}"
                    );
                }
            }
        }
    });
}

#[test]
fn nothing_is_written_outside_the_tree() {
    let key = AgeKey::new();
    let (own, foreign) = repositories(&key);
    crate::support::Cmd::new("chmod")
        .args(["-R", "a+w"])
        .arg(foreign.path())
        .ok();
    let encrypted = std::fs::read(foreign.join("secrets.yaml")).unwrap();
    let script = |at: &Path| {
        format!(
            "at=$(realpath {}); helm secrets decrypt -i $at/secrets.yaml
            helm template x ./chart --output-dir $at/out
            mkdir c; echo \"{{apiVersion: v2, name: c, version: 1.0.0, dependencies: \
              [{{name: demo, version: 0.1.0, repository: 'file://../chart'}}]}}\" >c/Chart.yaml
            ln -s $at c/charts; helm dependency build ./c
            ln -sf $at/lock c/Chart.lock; rm c/charts; helm dependency update ./c
            ls $at; grep -o own-word $at/secrets.yaml",
            at.display()
        )
    };
    as_each_user(|user| {
        let readable = format!("readPaths: [{}]", foreign.path().display());
        let sidecar = user.sidecar().envs(key.env()).config(&readable).start();
        let inside = hook_output(&sidecar, &own, &script(Path::new("inside")));
        assert_has(&inside, &["\nout\n", "\ndemo-0.1.0.tgz\n", "own-word"]);

        let before = entries(foreign.path());
        hook_output(&sidecar, &own, &script(foreign.path()));
        assert_eq!(entries(foreign.path()), before);
        assert_eq!(
            std::fs::read(foreign.join("secrets.yaml")).unwrap(),
            encrypted
        );
    });
}

#[test]
fn a_link_that_is_swapped_during_the_call_does_not_lead_out() {
    let key = AgeKey::new();
    let (own, foreign) = repositories(&key);
    let script = format!(
        "perl -e 'symlink \"{}\", \"out\"; while (1) {{ for (\"inside\", \"out\") {{ \
           rename $_, \"door\"; select undef, undef, undef, 0.0001; rename \"door\", $_ }} }}' &
        until [ $((++calls)) -gt 150 ] && grep -q own-word output && grep -q outside output; do
          helm secrets decrypt door/secrets.yaml
        done
        kill $!",
        foreign.path().display()
    );
    as_each_user(|user| {
        let sidecar = user.sidecar().envs(key.env()).start();
        let output = hook_output(&sidecar, &own, &script);
        assert!(
            output.contains("own-word") && !output.contains("foreign-word"),
            "{output}"
        );
    });
}

#[test]
fn calls_that_are_passed_on_run_in_the_sandbox() {
    let key = AgeKey::new();
    let (own, foreign) = repositories(&key);
    let script = format!(
        "helm package {}/chart && tar xzOf demo-0.1.0.tgz",
        foreign.path().display()
    );
    as_each_user(|user| {
        for mode in ["auto", "off"] {
            let sidecar = user.sidecar().env("TIPHYS_SANDBOX", mode).start();
            let output = hook_output(&sidecar, &own, &script);
            assert_eq!(output.contains("foreign-word"), mode == "off", "{output}");
        }
    });
}

#[test]
fn a_call_needs_its_requests_token() {
    let sidecar = Sidecar::start();
    let variable = tiphys::helm::call::TOKEN_VARIABLE;
    let commands = [
        ("own", "helm version".into()),
        ("guessed", format!("{variable}=0 helm version")),
    ];
    let results = attempts(&sidecar, "default", &commands);
    assert!(results["own"] && !results["guessed"]);
}
