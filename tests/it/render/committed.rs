//! Whoever reads a file during a render gets its committed bytes.

use tiphys::digest::sha256;

use super::{helmfile_repo, one_release, with_age};
use crate::support::{App, Helm, Repo, Sidecar, oracle};

const MENTION: &str = "db.{{ .Namespace }}.{{ .Release.Namespace }}.svc";

/// A ConfigMap with the hash of each of the chart's files.
const HASHES: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: files-{{ .Chart.Name }}\ndata:\n\
                      {{- range $name, $bytes := .Files }}\n  {{ $name }}: {{ toString $bytes | sha256sum | quote }}\n{{- end }}\n";

fn hashing_chart(repo: &Repo, dir: &str, name: &str, more: &str) {
    let metadata = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}");
    repo.write(format!("{dir}/Chart.yaml"), metadata)
        .write(format!("{dir}/templates/hashes.yaml"), HASHES);
}

#[test]
fn charts_dependencies_kustomize_and_hooks_read_what_was_committed() {
    // Each directory is read whole by someone, and holds a state file that needs the destination in
    // a release's own field, a template that helmfile renders, and a file that helmfile decrypts.
    let (key, sidecar) = with_age();
    let repo = Repo::new();
    let state = |name: &str| {
        format!(
            "releases:\n- name: {name}\n  chart: ../echo\n  valuesTemplate: [{{greeting: '{{{{ .Release.Namespace }}}}'}}]\n  \
             values: [v.yaml.gotmpl]\n"
        )
    };
    let values = "password: {{ .Namespace }}-{{ fetchSecretValue \"ref+sops://s.yaml#/pw\" }}\n";
    let (dirs, files) = (
        ["top", "dependency", "overlay"],
        ["state.yaml", "v.yaml.gotmpl", "s.yaml"],
    );
    for dir in dirs {
        repo.write(format!("{dir}/state.yaml"), state(&format!("in-{dir}")))
            .write(format!("{dir}/v.yaml.gotmpl"), values)
            .encrypted(&format!("{dir}/s.yaml"), "pw: hunter2\n", &key);
    }
    let dependency =
        "dependencies: [{name: dependency, version: 1.0.0, repository: 'file://../dependency'}]";
    hashing_chart(&repo, "top", "top", dependency);
    hashing_chart(&repo, "dependency", "dependency", "");
    let generator = format!(
        "configMapGenerator: [{{name: overlay, files: [{}]}}]\ngeneratorOptions: {{disableNameSuffixHash: true}}\n",
        files.join(", ")
    );
    // The hook's helmfile comes first, before the others have been loaded.
    let first = "releases:\n- name: hooked\n  chart: ./echo\n  set: [{name: greeting, file: sums}]\n  \
                 hooks: [{events: [prepare], command: sh, args: [-c, 'sha256sum helmfile.yaml first.yaml */state.yaml */v.* */s.yaml >sums']}]\n";
    let last = "helmfiles: [first.yaml, top/state.yaml, dependency/state.yaml, overlay/state.yaml]\n\
                releases: [{name: top, chart: ./top}, {name: overlay, chart: ./overlay}]\n";
    repo.chart("echo")
        .write("overlay/kustomization.yaml", generator)
        .write("first.yaml", first)
        .write("helmfile.yaml", last);

    let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
    let committed = |path: &str| std::fs::read(repo.join(path)).unwrap();
    for dir in dirs {
        let release = format!("in-{dir}");
        assert_eq!(objects.config(&release, "greeting"), "dest");
        assert_eq!(objects.secret(&release, "password"), "dest-hunter2");
    }
    for file in files {
        for chart in ["top", "dependency"] {
            let expected = sha256(&committed(&format!("{chart}/{file}")));
            assert_eq!(
                objects.config(&format!("files-{chart}"), file),
                expected,
                "{chart}/{file}"
            );
        }
    }
    for file in &files[..2] {
        let expected = committed(&format!("overlay/{file}"));
        assert_eq!(
            objects.config("overlay", file).as_bytes(),
            expected,
            "{file}"
        );
    }
    let sums: Vec<_> = objects.config("hooked", "greeting").lines().collect();
    assert_eq!(sums.len(), 11);
    for (sum, file) in sums.iter().map(|line| line.split_once("  ").unwrap()) {
        assert_eq!(sum, sha256(&committed(file)), "{file}");
    }
}

#[test]
fn text_that_only_looks_like_a_read_arrives_as_the_real_helmfile_has_it() {
    let repo = helmfile_repo(
        &(one_release(
            "values: [{greeting: x{{ readFile (print \"n\" \".gotmpl\") | sha256sum }} }]",
        ) + "- {name: generated, chart: ./overlay}\n- {name: parent, chart: ./parent}\n\
               - name: patched\n  chart: ./chart\n  set: [{name: greeting, value: '{{`{{.Name}}.{{.Namespace}}.x`}}'}]\n  \
               strategicMergePatches: [{apiVersion: v1, kind: ConfigMap, metadata: {name: patched}, data: {a: b}}]\n"),
    );
    let parent = "apiVersion: v2\nname: parent\nversion: 1.0.0\n\
                  dependencies: [{name: child, version: 1.0.0, repository: 'file://../child'}]";
    let child = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: child}\ndata: {a: {{ tpl (.Files.Get \"own.gotmpl\") . }} }";
    repo.write("n.gotmpl", MENTION)
        .write("overlay/alert.gotmpl", MENTION)
        .write(
            "overlay/kustomization.yaml",
            "configMapGenerator: [{name: alert, files: [alert.gotmpl]}]",
        )
        .write("parent/Chart.yaml", parent)
        .write(
            "child/Chart.yaml",
            "apiVersion: v2\nname: child\nversion: 1.0.0",
        )
        .write("child/own.gotmpl", "{{ .Release.Namespace }}")
        .write("child/templates/map.yaml", child);
    let objects = Sidecar::start().generate(&App::new(&repo, ".")).unwrap();
    objects.assert_same_as(&oracle::helmfile(Helm::V4, &repo).objects());
    assert_eq!(
        objects.config("web", "greeting"),
        format!("x{}", sha256(MENTION.as_bytes()))
    );
    assert_eq!(objects.config("child", "a"), "dest");
    assert_eq!(
        objects.config("patched", "greeting"),
        "{{.Name}}.{{.Namespace}}.x"
    );
}
