//! Applications that were written for argo-cd-helmfile.

use super::{fails, helmfile_repo, one_release};
use crate::support::{App, Sidecar};

const TWO: &str = "environments: {prod: {}, default: {}}\n---\nreleases:\n\
                   - {name: web, namespace: own, chart: ./chart, values: [{greeting: '{{ .Environment.Name }} {{ env \"WORD\" }}'}]}\n\
                   - {name: db, chart: ./chart}\n";

#[test]
fn option_strings_work_from_env_and_parameters() {
    let repo = helmfile_repo(TWO);
    let sidecar = Sidecar::builder()
        .config("defaults: {force-namespace: \"true\"}")
        .start();
    let app = App::new(&repo, ".")
        .name("web")
        .env("STAGE", "prod")
        .env(
            "HELMFILE_GLOBAL_OPTIONS",
            "-e ${STAGE} --selector name=$ARGOCD_APP_NAME --allow-no-matching-release",
        )
        .param(
            "HELMFILE_TEMPLATE_OPTIONS",
            "--set 'password=a b;$(touch x)' --args --no-hooks",
        )
        .param("helm-template-options", "--kube-version 1.29.0")
        .env("HELMFILE_CACHE_CLEANUP", "true")
        .env("HELM_DATA_HOME", "/somewhere");
    let objects = sidecar.generate(&app).unwrap();
    assert_eq!(objects.names(), ["Secret/web", "ConfigMap/web"]);
    assert_eq!(objects.secret("web", "password"), "a b;$(touch x)");
    assert_eq!(
        ["greeting", "kubeVersion", "namespace"].map(|key| objects.config("web", key)),
        ["prod ", "v1.29.0", "dest"]
    );
    assert!(sidecar.logs().contains("private directories"));

    let objects = sidecar
        .generate(&app.env("HELMFILE_USE_CONTEXT_NAMESPACE", "True"))
        .unwrap();
    assert_eq!(objects.config("web", "namespace"), "own");
    for (options, cause) in [
        ("-b /bin/sh", "--helm-binary"),
        ("--output-dir=x", "--output-dir"),
        ("-e 'prod", "never closed"),
    ] {
        fails(
            sidecar.generate(&App::new(&repo, ".").env("HELMFILE_GLOBAL_OPTIONS", options)),
            &["HELMFILE_GLOBAL_OPTIONS", cause],
        );
    }
}

#[test]
fn an_inline_helmfile_replaces_or_follows_the_repositorys() {
    let repo = helmfile_repo(&one_release(""));
    let sidecar = Sidecar::start();
    let inline = "releases:\n- {name: '{{ env \"ARGOCD_APP_NAME\" }}', chart: ./chart}\n- {name: up, chart: ../chart}\n";
    let app = App::new(&repo, ".").env("HELMFILE_HELMFILE", inline);
    let secrets = |app: &App| {
        sidecar
            .generate(app)
            .unwrap()
            .names()
            .into_iter()
            .filter(|name| name.starts_with("Secret"))
            .collect::<Vec<_>>()
    };
    assert_eq!(secrets(&app), ["Secret/app", "Secret/up"]);
    assert_eq!(
        secrets(&app.clone().env("HELMFILE_HELMFILE_STRATEGY", "INCLUDE")),
        ["Secret/web", "Secret/app", "Secret/up"]
    );
    fails(
        sidecar.generate(&app.env("HELMFILE_HELMFILE_STRATEGY", "MERGE")),
        &["REPLACE or INCLUDE"],
    );
}

#[test]
fn the_env_file_and_init_script_run_in_the_sandbox() {
    let (repo, outside) = (helmfile_repo(TWO), crate::support::Repo::new());
    outside.write("key.txt", "private");
    repo.write(".argo-cd-helmfile-env", "\u{feff}echo noise\r\nexport WORD=\"from $ARGOCD_APP_NAME\"\r\nHELMFILE_GLOBAL_OPTIONS='-e prod'\r\nexport ARGOCD_APP_NAME=other\r\n");
    repo.write(
        "init.sh",
        "echo noise\necho \"password: $ARGOCD_APP_NAME $WORD\" >chart/values.yaml\n",
    );
    repo.write(
        "peek.sh",
        format!("cat {} >&2", outside.join("key.txt").display()),
    );
    let sidecar = Sidecar::start();
    let objects = sidecar
        .generate(&App::new(&repo, ".").env("HELMFILE_INIT_SCRIPT_FILE", "init.sh"))
        .unwrap();
    assert_eq!(objects.config("web", "greeting"), "prod from app");
    assert_eq!(objects.secret("web", "password"), "app from app");

    let unconfined = Sidecar::builder().env("TIPHYS_SANDBOX", "off").start();
    for setting in ["HELMFILE_INIT_SCRIPT_FILE", "HELMFILE_ENV_FILE"] {
        let app = App::new(&repo, ".").env(setting, "peek.sh");
        fails(
            sidecar.generate(&app),
            &["peek.sh", "Permission denied", "readPaths"],
        );
        assert_eq!(unconfined.generate(&app).unwrap().len(), 4);
    }
}

#[test]
fn an_old_templated_helmfile_yaml_gets_a_hint_that_works() {
    let repo = helmfile_repo("");
    repo.remove("helmfile.yaml.gotmpl").write(
        "helmfile.yaml",
        "releases:\n- name: {{ env \"ARGOCD_APP_NAME\" }}\n  chart: ./chart\n",
    );
    let (sidecar, app) = (Sidecar::start(), App::new(&repo, "."));
    fails(sidecar.generate(&app), &["HELMFILE_RENDER_YAML=true"]);
    assert_eq!(
        sidecar
            .generate(&app.env("HELMFILE_RENDER_YAML", "true"))
            .unwrap()
            .config("app", "greeting"),
        "hello"
    );
}

#[test]
fn an_included_helmfile_is_never_left_out() {
    let repo = helmfile_repo(&one_release(""));
    repo.write("apps.yaml", "releases: [{name: named, chart: ./chart}]");
    let sidecar = Sidecar::start();
    let app = App::new(&repo, ".")
        .env(
            "HELMFILE_HELMFILE",
            "environments: {stage: {}}\n---\nreleases: [{name: inline, chart: ./chart}]",
        )
        .env("HELMFILE_HELMFILE_STRATEGY", "INCLUDE");
    let names = sidecar
        .generate(&app.clone().param("file", "apps.yaml"))
        .unwrap()
        .names();
    assert_eq!(
        names,
        [
            "Secret/named",
            "ConfigMap/named",
            "Secret/inline",
            "ConfigMap/inline"
        ]
    );
    repo.write(
        "helmfile.yaml.gotmpl",
        format!("environments: {{prod: {{}}}}\n---\n{}", one_release("")),
    );
    fails(
        sidecar.generate(&app.param("environment", "stage")),
        &["no environment \"stage\""],
    );
}

#[test]
fn a_script_cannot_point_the_sidecar_at_other_files() {
    let (repo, outside) = (
        helmfile_repo(&one_release("")),
        helmfile_repo("a: {{ .Namespace }}"),
    );
    repo.write(
        ".argo-cd-helmfile-env",
        format!(
            "cd ..; mv repo moved; ln -s {} repo",
            outside.path().display()
        ),
    );
    fails(
        Sidecar::start().generate(&App::new(&repo, ".")),
        &["replaced the repository"],
    );
    assert_eq!(
        std::fs::read_to_string(outside.join("helmfile.yaml.gotmpl")).unwrap(),
        "a: {{ .Namespace }}"
    );
}
