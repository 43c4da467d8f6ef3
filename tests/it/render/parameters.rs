//! What the Application's parameters do.

use super::{fails, helmfile_repo, one_release, with_age};
use crate::support::{App, Helm, Repo, Sidecar};

const TYPES: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-x\ndata:\n  x: {{ toJson .Values.x | quote }}\n";

#[test]
fn set_values_stay_text_and_reach_the_release_that_they_name() {
    let patched = "- {name: db, chart: ./chart, strategicMergePatches: [{apiVersion: v1, kind: Secret, metadata: {name: db}}]}\n";
    let repo = helmfile_repo(&(one_release("") + patched));
    repo.write("chart/templates/x.yaml", TYPES)
        .write("extra.yaml", "x: {file: 1}");
    let awkward = r"{a,b}=c\d $(id) é";
    let app = App::new(&repo, ".")
        .array("value-files", &["extra.yaml"])
        .map(
            "set",
            &[
                ("x.all", "1"),
                ("db:x.all", "2"),
                ("x.list", "{a,b}"),
                (r"x.dotted\.key\:", "a,b=c"),
            ],
        )
        .map(
            "set-string",
            &[("greeting", awkward), ("web:x.text", "true")],
        )
        .map(
            "images",
            &[
                ("web:x.tag", "TAG"),
                ("db:x.tag", "DIGEST"),
                ("x.never", "UNSET"),
            ],
        )
        .env("TAG", "1.10")
        .env("DIGEST", "1234567@sha256:ab");
    for helm in Helm::BOTH {
        let objects = Sidecar::builder()
            .helm(helm)
            .start()
            .generate(&app)
            .unwrap();
        assert_eq!(
            [
                objects.config("web", "greeting"),
                objects.config("db", "greeting")
            ],
            [awkward; 2]
        );
        assert_eq!(
            objects.config("web-x", "x"),
            r#"{"all":1,"dotted.key:":"a,b=c","file":1,"list":["a","b"],"tag":"1.10","text":"true"}"#
        );
        assert_eq!(
            objects.config("db-x", "x"),
            r#"{"all":2,"dotted.key:":"a,b=c","file":1,"list":["a","b"],"tag":"1234567@sha256:ab"}"#
        );
    }
    fails(
        Sidecar::start().generate(&app.map("set", &[("wbe:x", "1")])),
        &["\"wbe\"", "web, db"],
    );
}

#[test]
fn state_values_and_their_files_override_the_environment() {
    let (key, sidecar) = with_age();
    let repo = Repo::new();
    let release = "releases: [{name: web, chart: ../chart, values: [{greeting: '{{ .Values.a }} {{ .Values.b.c }}', password: {{ .Values.p }} }]}]";
    repo.chart("chart")
        .write(
            "deploy/other.yaml.gotmpl",
            format!("values: [{{a: old}}]\n---\n{release}"),
        )
        .encrypted("state.yaml", "p: hunter2\na: file\n", &key);
    let app = App::new(&repo, ".")
        .param("file", "deploy/other.yaml.gotmpl")
        .array("state-value-files", &["state.yaml"])
        .map("state-values", &[("a", "new"), ("b.c", "x,y=z")]);
    let objects = sidecar.generate(&app).unwrap();
    assert_eq!(objects.config("web", "greeting"), "new x,y=z");
    assert_eq!(objects.secret("web", "password"), "hunter2");
}

#[test]
fn a_chart_takes_a_name_inline_values_and_rewrites() {
    let repo = Repo::new();
    repo.chart("web")
        .write("root.yaml", "greeting: file\npassword: file\n");
    let app = App::new(&repo, "web")
        .param("release-name", "adopted")
        .array("value-files", &["/root.yaml"])
        .param("values", "\u{feff}greeting: inline\r\n")
        .map("api-rewrites", &[("v1", "example.com/v2")]);
    let sidecar = Sidecar::builder()
        .config("defaults: {force-namespace: True, environment: prod}")
        .start();
    let objects = sidecar.generate(&app).unwrap();
    assert_eq!(objects.config("adopted", "greeting"), "inline");
    assert_eq!(objects.secret("adopted", "password"), "file");
    assert_eq!(objects[0]["apiVersion"], "example.com/v2");
    fails(
        sidecar.generate(&app.clone().param("environment", "prod")),
        &["parameter environment does not apply", "a chart"],
    );
    fails(
        sidecar.generate(&app.param("release-name", "--post-renderer=sh")),
        &["release name"],
    );
}

#[test]
fn a_repeated_flag_is_one_array() {
    let repo = helmfile_repo(
        &(one_release("") + "- {name: db, chart: ./chart}\n- {name: other, chart: ./chart}\n"),
    );
    let objects = crate::support::tiphys([
        "render",
        "-p",
        "selectors=name=web",
        "-p",
        "selectors=name=db",
    ])
    .dir(&repo)
    .objects();
    assert_eq!(
        objects.names(),
        ["Secret/web", "ConfigMap/web", "Secret/db", "ConfigMap/db"]
    );
}

#[test]
fn only_the_apps_own_list_replaces_its_secrets_file() {
    let (key, repo) = (crate::support::AgeKey::new(), Repo::new());
    repo.chart("web")
        .encrypted("web/secrets.yaml", "password: hunter2\n", &key)
        .write("common.yaml", "greeting: common");
    let sidecar = Sidecar::builder()
        .envs(crate::support::Key::env(&key))
        .config("defaults: {value-files: [/common.yaml]}")
        .start();
    let app = App::new(&repo, "web");
    for app in [app.clone(), app.clone().array("value-files", &[" "])] {
        let objects = sidecar.generate(&app).unwrap();
        assert_eq!(
            (
                objects.config("app", "greeting"),
                &*objects.secret("app", "password")
            ),
            ("common", "hunter2")
        );
    }
    assert_eq!(
        sidecar
            .generate(&app.array("value-files", &[]))
            .unwrap()
            .secret("app", "password"),
        "unset"
    );
}

#[test]
fn value_files_are_bounded_in_port_and_total_size() {
    let (host, repo) = (crate::support::ChartRepository::start(), Repo::new());
    host.put("/v.yaml", "greeting: remote");
    repo.chart("web").write("big.yaml", "#".repeat(30_000));
    let sidecar = Sidecar::builder()
        .config("limits: {chartSize: 40000}")
        .start();
    fails(
        sidecar.generate(&App::new(&repo, "web").array("value-files", &["/big.yaml"; 3])),
        &["twice limits.chartSize"],
    );
    let remote = App::new(&repo, "web").array("value-files", &[&format!("{}/v.yaml", host.url())]);
    fails(sidecar.generate(&remote), &["`ports`"]);
    assert!(host.requests().is_empty());
    sidecar.set_config(&format!("repositories: [{{url: '{}'}}]", host.url()));
    assert_eq!(
        sidecar.generate(&remote).unwrap().config("app", "greeting"),
        "remote"
    );
}

#[test]
fn a_warning_is_counted_and_strict_makes_it_an_error() {
    let (repo, sidecar) = (helmfile_repo(&one_release("")), Sidecar::start());
    let app = App::new(&repo, ".").env("HELM_BINARY", "/bin/true");
    sidecar.generate(&app).unwrap();
    let counted = sidecar.metric("tiphys_warnings_total", &[("kind", "variable")]);
    assert_eq!(counted, 1.0);
    fails(
        sidecar.generate(&app.param("strict", "True")),
        &["HELM_BINARY", "the operator does that", "strict"],
    );
}
