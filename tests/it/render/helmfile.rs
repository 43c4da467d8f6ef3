//! Helmfiles give the objects that the real helmfile gives.

use super::{Argo, fails, helmfile_repo, one_release};
use crate::support::{App, Helm, Key, Repo, Sidecar, oracle};

const CONFIG_MAP: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: NAME\ndata:\n  a: b\n";

const CAPABILITIES: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-apis\ndata:\n  \
                            widgets: \"{{ .Capabilities.APIVersions.Has \"example.com/v1/Widget\" }}\"\n";

const EVERYTHING: &str = r#"bases: [base.yaml]
---
helmfiles: [nested/helmfile.yaml]
releases:
- name: web
  chart: ../chart
  needs: [data/db]
  values: [web.yaml.gotmpl]
  labels: {tier: web}
- name: db
  namespace: data
  chart: ../chart
  secrets: [db.secrets.yaml]
  set: [{name: greeting, file: greeting.txt}]
- name: templated
  chart: ../chart
  secrets: [templated.secrets.yaml.gotmpl]
- name: patched
  namespace: data
  chart: ../chart
  secrets: [db.secrets.yaml]
  strategicMergePatches:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: patched}, data: {merged: "yes"}}
  jsonPatches:
  - target: {version: v1, kind: ConfigMap, name: patched}
    patch: [{op: add, path: /data/added, value: "1"}]
- {name: kustomized, namespace: data, chart: ./kustomize}
- {name: raw, chart: ./raw}
- name: hooked
  chart: ./generated
  hooks:
  - {events: [prepare], command: ./generate.sh, showlogs: true}
  - {events: [cleanup], command: rm, args: [-r, generated]}
- {name: absent, chart: ../chart, installed: false}
"#;

fn everything(key: &impl Key) -> Repo {
    let repo = Repo::new();
    repo.chart("chart")
        .write("chart/templates/apis.yaml", CAPABILITIES)
        .write("app/helmfile.yaml.gotmpl", EVERYTHING)
        .write("app/base.yaml", "environments:\n  prod:\n    values: [{who: world}]\n    secrets: [prod.secrets.yaml]\n")
        .encrypted("app/prod.secrets.yaml", "token: from-the-environment\n", key)
        .encrypted("app/db.secrets.yaml", "password: from-the-release\n", key)
        .encrypted("app/templated.secrets.yaml.gotmpl", "password: '{{ requiredEnv \"COLOUR\" }}-secret'\n", key)
        .write("app/greeting.txt", "from a file\n")
        .write(
            "app/web.yaml.gotmpl",
            "password: {{ .Values.token }}\ngreeting: {{ .Values.who }}-{{ requiredEnv \"COLOUR\" }}-{{ exec \"echo\" (list \"ran\") }}",
        )
        .write("app/nested/helmfile.yaml", "environments: {prod: {}}\n---\nreleases: [{name: nested, chart: ../../chart}]\n")
        .write("app/kustomize/kustomization.yaml", "resources: [map.yaml]\nnamePrefix: k-\n")
        .write("app/kustomize/map.yaml", CONFIG_MAP.replace("NAME", "map"))
        .write("app/raw/map.yaml", CONFIG_MAP.replace("NAME", "raw"))
        .executable(
            "app/generate.sh",
            "#!/bin/sh -e\necho \"removed 'x.dec'\"\ncp -R ../chart generated\n\
             echo 'greeting: piped' | helm template inner ../chart -f - -s templates/objects.yaml >generated/templates/inner.yaml\n",
        );
    repo.commit();
    repo
}

fn renders_all_that_helmfile_does(helm: Helm) {
    let argo = Argo::start(helm);
    let repo = everything(&argo.key);
    let app = App::new(&repo, "app")
        .param("environment", "prod")
        .env("COLOUR", "blue");
    let objects = argo.server.generate(&app).unwrap();
    let real = oracle::helmfile(helm, repo.join("app"))
        .args(["-e", "prod"])
        .env("COLOUR", "blue")
        .envs(argo.key.env())
        .objects();
    // The hook's own helm call learns the cluster's version from us, and from nobody in the oracle.
    let comparable = |objects: &crate::support::Objects| {
        crate::support::Objects(
            objects
                .iter()
                .filter(|object| object["metadata"]["name"] != "inner")
                .cloned()
                .collect(),
        )
    };
    comparable(&objects).assert_same_as(&comparable(&real));
    assert_eq!(objects.names(), real.names());

    assert_eq!(objects.secret("web", "password"), "from-the-environment");
    assert_eq!(objects.secret("patched", "password"), "from-the-release");
    assert_eq!(objects.secret("templated", "password"), "blue-secret");
    assert_eq!(objects.config("web", "greeting"), "world-blue-ran");
    assert_eq!(objects.config("inner", "greeting"), "piped");
    assert_eq!(objects.config("inner", "kubeVersion"), "v1.31.2");
    for (name, namespace) in [
        ("web", "dest"),
        ("db", "data"),
        ("patched", "data"),
        ("k-map", "data"),
        ("raw", "dest"),
    ] {
        assert_eq!(
            objects.find("ConfigMap", name)["metadata"]["namespace"],
            namespace,
            "{name}"
        );
    }

    let app = app
        .api_versions(&["example.com/v1/Widget"])
        .array("selectors", &["name=patched", "tier=web"]);
    let objects = argo.server.generate(&app).unwrap();
    assert_eq!(objects.len(), 6);
    assert_eq!(
        [
            objects.config("patched-apis", "widgets"),
            objects.config("web-apis", "widgets")
        ],
        ["true"; 2]
    );
}

#[test]
fn renders_all_that_helmfile_does_on_helm_3() {
    renders_all_that_helmfile_does(Helm::V3);
}

#[test]
fn renders_all_that_helmfile_does_on_helm_4() {
    renders_all_that_helmfile_does(Helm::V4);
}

#[test]
fn helmfile_d_keeps_its_order_however_long_each_release_takes() {
    let repo = Repo::new();
    repo.chart("chart").chart("slow").write(
        "slow/templates/slow.yaml",
        "{{ range until 300000 }}{{ end }}",
    );
    for (name, chart) in [("a", "slow"), ("b", "chart"), ("c", "slow"), ("d", "chart")] {
        repo.write(
            format!("helmfile.d/{name}.yaml"),
            format!("releases: [{{name: {name}, chart: ../{chart}}}]"),
        );
    }
    let names = Sidecar::start()
        .generate(&App::new(&repo, "."))
        .unwrap()
        .names();
    let secrets: Vec<_> = names
        .iter()
        .filter_map(|name| name.strip_prefix("Secret/"))
        .collect();
    assert_eq!(secrets, ["a", "b", "c", "d"]);
}

#[test]
fn a_post_renderer_gets_real_output_and_may_call_helm() {
    let repo = helmfile_repo(&one_release("namespace: own\npostRenderer: ./post.sh"));
    repo.executable(
        "post.sh",
        "#!/bin/sh -e\nhelm template other ./chart >/dev/null\nsed \"s/hello/$WORD/\"\n",
    );
    let sidecar = Sidecar::builder()
        .helm(Helm::V3)
        .env("TIPHYS_CONCURRENCY", "1")
        .start();
    for word in ["one", "two"] {
        let objects = sidecar
            .generate(&App::new(&repo, ".").env("WORD", word))
            .unwrap();
        assert_eq!(objects.config("web", "greeting"), word);
        assert_eq!(
            objects.find("Secret", "web")["metadata"]["namespace"],
            "own"
        );
    }
}

#[test]
fn plugin_env_never_replaces_argo_cds_variables_or_a_program() {
    let repo = helmfile_repo(&one_release(
        r#"values: [{greeting: '{{ env "ARGOCD_APP_PROJECT_NAME" }} {{ env "KUBE_VERSION" }} {{ env "ENV" }} {{ env "ARGOCD_ENV_ENV" }} {{ env "LD_PRELOAD" }}{{ env "OWN" }}'}]"#,
    ));
    let sidecar = Sidecar::builder().env("OWN", "the sidecar's").start();
    let mut app = App::new(&repo, ".").env("ENV", "prod");
    for name in [
        "ARGOCD_APP_PROJECT_NAME",
        "KUBE_VERSION",
        "PATH",
        "LD_PRELOAD",
        "HELM_BINARY",
        "HELMFILE_HELM_BINARY",
    ] {
        app = app.env(name, "/nonexistent");
    }
    assert_eq!(
        sidecar.generate(&app).unwrap().config("web", "greeting"),
        "default 1.31.2 prod prod "
    );
    assert!(sidecar.logs().contains("it would choose a program"));
    fails(
        sidecar.generate(&app.env("A=B", "c")),
        &["plugin env name", "not valid"],
    );
}

#[test]
fn the_operators_helm_plugins_serve_their_own_url_schemes() {
    let plugins = Repo::new();
    plugins.chart("source").write(
        "getter/plugin.yaml",
        "name: getter\nversion: 1.0.0\ndownloaders: [{command: get.sh, protocols: [vault]}]\n",
    );
    plugins.executable(
        "getter/get.sh",
        "#!/bin/sh\ncat \"$HELM_PLUGIN_DIR/${4##*/}\"\n",
    );
    let helm = || crate::support::Cmd::new(Helm::V3.path()).dir(plugins.join("getter"));
    helm().args(["package", "../source"]).ok();
    helm()
        .args(["repo", "index", ".", "--url", "vault://charts"])
        .ok();

    let repo = helmfile_repo(
        "repositories: [{name: own, url: 'vault://charts'}]\nreleases: [{name: web, chart: own/demo, version: 0.1.0}]",
    );
    let sidecar = Sidecar::builder()
        .helm(Helm::V3)
        .env("HELM_PLUGINS", plugins.path())
        .start();
    assert_eq!(
        sidecar
            .generate(&App::new(&repo, "."))
            .unwrap()
            .config("web", "greeting"),
        "hello"
    );
}

#[test]
fn sync_waves_follow_needs_and_then_the_order_of_helmfiles() {
    let repo = Repo::new();
    let first = "releases:\n- {name: web, chart: ../chart, needs: [db]}\n- {name: db, chart: ../chart}\n- {name: cache, chart: ../chart}\n";
    repo.chart("chart").write("helmfile.d/1.yaml", first).write(
        "helmfile.d/2.yaml",
        "releases: [{name: last, chart: ../chart}]",
    );
    let objects = Sidecar::start()
        .generate(&App::new(&repo, ".").param("sync-waves", "true"))
        .unwrap();
    let [db, cache, web, last] = ["db", "cache", "web", "last"].map(|name| {
        let wave = &objects.find("Secret", name)["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"];
        wave.as_str().map_or(0, |wave| wave.parse::<i32>().unwrap())
    });
    assert!(
        db == cache && db < web && web < last,
        "{db} {cache} {web} {last}"
    );
}
