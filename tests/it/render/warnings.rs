//! What renders, but is probably not what its author meant.

use super::{fails, helmfile_repo, one_release, with_age};
use crate::support::{App, Repo, Sidecar};

/// Asserts that the app renders with one more warning of this kind, and fails if it is strict.
#[track_caller]
fn warns(sidecar: &Sidecar, app: &App, kind: &str, parts: &[&str]) -> String {
    let count = || sidecar.metric("tiphys_warnings_total", &[("kind", kind)]);
    let before = count();
    sidecar.generate(app).unwrap();
    assert_eq!(count(), before + 1.0);
    fails(
        sidecar.generate(&app.clone().param("strict", "true")),
        parts,
    )
}

#[track_caller]
fn is_silent(sidecar: &Sidecar, app: App) {
    sidecar.generate(&app.param("strict", "true")).unwrap();
}

#[test]
fn a_charts_secrets_file_that_is_not_used() {
    let ((key, sidecar), repo) = (with_age(), Repo::new());
    repo.chart("web").write("web/more.yaml", "greeting: more");
    let app = App::new(&repo, "web");
    for (text, why) in [
        ("", "is empty"),
        ("\u{feff}\r\n", "is empty"),
        ("a: b", "is not encrypted"),
    ] {
        repo.write("web/secrets.yaml", text);
        warns(&sidecar, &app, "secrets-file", &["web/secrets.yaml", why]);
    }
    repo.encrypted("web/secrets.yaml", "password: hunter2\n", &key);
    let listing = |files: &[&str]| app.clone().array("value-files", files);
    warns(
        &sidecar,
        &listing(&["more.yaml"]),
        "secrets-file",
        &["web/secrets.yaml", "leaves it out"],
    );
    is_silent(&sidecar, listing(&["more.yaml", "./secrets.yaml"]));
    is_silent(&sidecar, app);
}

#[test]
fn a_reference_that_ends_up_in_a_secret() {
    let (sidecar, repo) = (Sidecar::start(), Repo::new());
    repo.chart("web");
    let with = |key: &str, value: &str| App::new(&repo, "web").map("set", &[(key, value)]);
    for before in ["", "a", "ab"] {
        let app = with("password", &format!("{before}ref+vault://kv/private#/pw"));
        let message = warns(
            &sidecar,
            &app,
            "reference",
            &["Secret dest/app", "data.password"],
        );
        assert!(!message.contains("kv/private"), "{message}");
    }
    is_silent(&sidecar, with("password", "ref+1"));
    is_silent(&sidecar, with("greeting", "ref+vault://kv/private#/pw"));
}

#[test]
fn a_kustomization_beside_a_chart() {
    let (sidecar, repo) = (Sidecar::start(), Repo::new());
    repo.chart("web")
        .write("web/kustomization.yaml", "resources: []");
    let app = App::new(&repo, "web");
    warns(
        &sidecar,
        &app,
        "kustomization",
        &["web/kustomization.yaml is ignored", "kind"],
    );
    is_silent(&sidecar, app.param("kind", "chart"));
}

#[test]
fn a_helmfile_that_chooses_its_helm() {
    let repo = helmfile_repo(&format!("bases: [base.yaml]\n---\n{}", one_release("")));
    repo.write("base.yaml", "helmBinary: helm3\r\n")
        .write("unused.yaml", "helmBinary: helm2");
    let (sidecar, app) = (Sidecar::start(), App::new(&repo, "."));
    warns(
        &sidecar,
        &app,
        "helm-binary",
        &["base.yaml has a helmBinary"],
    );
    repo.write("base.yaml", "helmBinary: 'helm'\r\n");
    is_silent(&sidecar, app);
}

#[test]
fn a_namespace_that_helmfile_cannot_be_asked_about() {
    // With --namespace, these two are one release twice.
    let twins =
        one_release("values: [v.yaml.gotmpl]") + "- {name: web, namespace: data, chart: ./chart}\n";
    let repo = helmfile_repo(&twins);
    repo.write("v.yaml.gotmpl", "greeting: db.{{ .Release.Namespace }}.svc");
    super::fails(
        Sidecar::start().generate(&App::new(&repo, ".")),
        &["v.yaml.gotmpl:1", "force-namespace"],
    );
}
