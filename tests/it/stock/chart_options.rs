//! Native Helm's options, against the real repo-server.

use super::helmfile_repo;
use crate::support::plugin::wire;
use crate::support::*;

const SHOWS_VALUES: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-all}
data:
  values: {{ toJson .Values | quote }}
  api: {{ .Capabilities.APIVersions.Has \"example.com/v1\" | quote }}
  helm: {{ .Capabilities.HelmVersion.Version | trunc 2 }}
";

#[test]
fn globs_give_native_helms_files_in_its_order() {
    let repo = Repo::new();
    repo.chart("web")
        .write("web/templates/all.yaml", SHOWS_VALUES);
    let files = [
        "envs/a",
        "envs/z",
        "envs/B",
        "envs/.h",
        "envs/n/c",
        "envs/n/d/e",
        "envs/o/c",
        "../top",
    ];
    for (number, file) in files.iter().enumerate() {
        // Each pair of files shares a key, which shows the later of the two.
        let shared =
            |other: usize| format!("k{}{}: {number}\n", number.min(other), number.max(other));
        repo.write(
            format!("web/{file}.yaml"),
            (0..files.len()).map(shared).collect::<String>(),
        );
    }
    repo.commit();
    let (sidecar, sockets) = (Sidecar::start(), scratch());
    let server = RepoServer::start(&sockets);
    let app = App::new(&repo, "web");
    for list in [
        &["envs/*.yaml"][..],
        &["envs/**/*.yaml"],
        &["envs/*.yaml", "/t?p.yaml", "envs/a.yaml"],
        &[
            "envs/z.yaml",
            "envs/*/c.yaml",
            "**/[a-e].yaml",
            "../t*.yaml",
        ],
    ] {
        let native = server.generate(&app.clone().native_helm(list)).unwrap();
        let ours = sidecar
            .generate(&app.clone().array("value-files", list))
            .unwrap();
        assert_eq!(
            ours.config("app-all", "values"),
            native.config("app-all", "values"),
            "{list:?}"
        );
    }

    for (missing, message) in [
        ("envs/*.yml", "no value file matches envs/*.yml"),
        ("none.yaml", "does not exist"),
    ] {
        let app = app.clone().array("value-files", &[missing, "envs/a.yaml"]);
        assert_has(&sidecar.generate(&app).unwrap_err(), &[message]);
        let lenient = sidecar.generate(&app.param("ignore-missing-value-files", "true"));
        assert_has(lenient.unwrap().config("app-all", "values"), &["\"k00\":0"]);
    }
    for (bad, message) in [
        ("../../*/*.yaml", "outside the repository"),
        ("envs/[a", "is not a valid glob"),
    ] {
        let error = sidecar.generate(&app.clone().array("value-files", &[bad]));
        assert_has(&error.unwrap_err(), &[message]);
    }
}

#[test]
fn a_file_parameter_is_native_helms_also_in_render() {
    let repo = Repo::new();
    repo.chart("web")
        .write("texts/a.txt", "two\r\nlines, \"quoted\"\n")
        .commit();
    let app = App::new(&repo, "web");
    let mut request = repo_server::request(&app.clone().native_helm(&[]));
    let (name, value) = ("greeting".into(), "/texts/a.txt".into());
    let helm = request.source.as_mut().unwrap().helm.as_mut().unwrap();
    helm.file_parameters.push(wire::Variable { name, value });
    let native = RepoServer::start(scratch())
        .generate_request(request)
        .unwrap();
    let app = app.map("set-file", &[("greeting", "/texts/a.txt")]);
    Sidecar::start()
        .generate(&app)
        .unwrap()
        .assert_same_as(&native);

    repo.write("web/values.schema.json", r#"{"required": ["never"]}"#)
        .write(
            "app.yaml",
            "kind: Application
metadata: {name: app}
spec:
  destination: {namespace: dest}
  source:
    path: web
    helm:
      fileParameters: [{name: greeting, path: /texts/a.txt}]
      valueFiles: ['none/*.yaml']
      ignoreMissingValueFiles: true
      skipSchemaValidation: true
      kubeVersion: 1.31.2",
        );
    let local = tiphys(["render", "--application", "app.yaml"]).dir(&repo);
    local.objects().assert_same_as(&native);
}

#[test]
fn the_options_reach_every_release_of_a_helmfile() {
    let key = AgeKey::new();
    let repo = helmfile_repo(
        "releases:
- {name: plain, chart: ./chart, setString: [{name: greeting, value: own}]}
- name: patched
  chart: ./chart
  strategicMergePatches: [{apiVersion: v1, kind: ConfigMap, metadata: {name: patched}, data: {a: b}}]",
    );
    repo.write("chart/templates/all.yaml", SHOWS_VALUES)
        .write("chart/values.schema.json", r#"{"required": ["never"]}"#)
        .write("all.txt", "for all")
        .encrypted("one.txt", "for one", &key);
    let sidecar = Sidecar::builder().envs(key.env()).start();
    let app = App::new(&repo, ".")
        .param("kube-version", "v1.20.3")
        .array("api-versions", &["example.com/v1"])
        .map(
            "set-file",
            &[("greeting", "all.txt"), ("patched:greeting", "one.txt")],
        );
    assert_has(&sidecar.generate(&app).unwrap_err(), &["never"]);
    let app = app.param("skip-schema-validation", "true");
    let objects = sidecar.generate(&app).unwrap();
    for (name, greeting) in [("plain", "for all"), ("patched", "for one")] {
        assert_eq!(objects.config(name, "greeting"), greeting);
        assert_eq!(objects.config(name, "kubeVersion"), "v1.20.3");
        assert_eq!(objects.config(&format!("{name}-all"), "api"), "true");
    }
    let typo = app.map("set-file", &[("plane:greeting", "all.txt")]);
    assert_has(
        &sidecar.generate(&typo).unwrap_err(),
        &["set-file", "\"plane\""],
    );
}

#[test]
fn an_app_chooses_among_the_operators_helms() {
    let repo = helmfile_repo("releases: [{name: app, chart: ./chart}]");
    repo.write("chart/templates/all.yaml", SHOWS_VALUES);
    let seen = |sidecar: &Sidecar, path, version| {
        let objects = sidecar.generate(&App::new(&repo, path).param("helm-version", version))?;
        Ok::<_, String>(objects.config("app-all", "helm").to_owned())
    };
    for (variable, usual) in [("TIPHYS_HELM3", "v4"), ("TIPHYS_HELM", "v3")] {
        let sidecar = Sidecar::builder().env(variable, Helm::V3.path()).start();
        for path in [".", "chart"] {
            for (version, expected) in [("", usual), ("3", "v3"), (" v4", "v4")] {
                assert_eq!(seen(&sidecar, path, version).unwrap(), expected);
            }
        }
    }
    let sidecar = Sidecar::start();
    assert_has(
        &seen(&sidecar, ".", "3").unwrap_err(),
        &["no helm 3", "TIPHYS_HELM3"],
    );
    assert_has(
        &seen(&sidecar, ".", "2").unwrap_err(),
        &["set it to 3 or 4"],
    );
}
