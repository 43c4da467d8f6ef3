//! Charts give the objects that Argo CD's native Helm gives; and which apps are ours.

use super::{Argo, fails};
use crate::support::{App, Helm, Repo};

const AWKWARD: &str = r#"apiVersion: v1
kind: Pod
metadata:
  generateName: test-
  annotations: {helm.sh/hook: test}
spec:
  volumes: [{name: v, secret: {defaultMode: 0755}}]
  hostNetwork: yes
---
# Nothing here.
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: listed}
  data:
    log: |
      Pulled: oci://example.com/chart
      removed 'secrets.yaml.dec'
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: wide}}
"#;

const CRD: &str = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: widgets.example.com\n";

fn equals_native_helm(helm: Helm) {
    let argo = Argo::start(helm);
    let repo = Repo::new();
    let secrets = "password: hunter2\nhelper: {password: for-the-subchart}\n";
    repo.chart("web")
        .write("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\ndependencies: [{name: helper, version: 1.x, repository: 'file://../helper'}]\n")
        .write("web/templates/awkward.yaml", AWKWARD)
        .write("web/templates/NOTES.txt", "Thank you!\n")
        .write("web/crds/widgets.yaml", CRD)
        .write("helper/Chart.yaml", "apiVersion: v2\nname: helper\nversion: 1.2.0\n")
        .write("helper/templates/a.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: helper}\nstringData: {password: {{ .Values.password | default \"none\" }}}\n")
        .encrypted("web/secrets.yaml", secrets, &argo.key)
        .write("plain.yaml", secrets)
        .chart("open")
        .write("docs/README.md", "");
    repo.commit();

    let app = App::new(&repo, "web").name("team_shop");
    let objects = argo.server.generate(&app).unwrap();
    let native = argo
        .server
        .generate(&app.clone().native_helm(&["../plain.yaml"]))
        .unwrap();
    objects.assert_same_as(&native);
    assert_eq!(objects.names(), native.names());
    assert_eq!(objects.secret("shop", "password"), "hunter2");
    assert_eq!(objects.secret("helper", "password"), "for-the-subchart");
    assert_eq!(
        objects.find("ConfigMap", "listed")["metadata"]["namespace"],
        "dest"
    );
    assert!(objects.find("ClusterRole", "wide")["metadata"]["namespace"].is_null());
    let pod = objects
        .iter()
        .find(|object| object["kind"] == "Pod")
        .unwrap();
    assert_eq!(pod["spec"]["volumes"][0]["secret"]["defaultMode"], 0o755);

    let skipped = argo
        .server
        .generate(
            &app.clone()
                .param("skip-crds", "true")
                .param("skip-tests", "TRUE"),
        )
        .unwrap();
    assert_eq!(skipped.len(), objects.len() - 2);

    // Only we give an object its namespace, which shows who rendered it.
    assert_eq!(
        argo.server
            .generate(&app.discovered())
            .unwrap()
            .secret("shop", "password"),
        "hunter2"
    );
    let open = App::new(&repo, "open");
    assert_eq!(
        argo.server.generate(&open).unwrap()[0]["metadata"]["namespace"],
        "dest"
    );
    assert!(
        argo.server.generate(&open.discovered()).unwrap()[0]["metadata"]["namespace"].is_null()
    );
    fails(
        argo.server.generate(&App::new(&repo, "docs")),
        &["helmfile.yaml, helmfile.yaml.gotmpl, helmfile.d or Chart.yaml in docs"],
    );

    // Each refusal reaches Argo CD in our words, and the sidecar serves the next request.
    repo.write(
        "kindless/Chart.yaml",
        "apiVersion: v2\nname: k\nversion: 1.0.0\n",
    )
    .write(
        "kindless/templates/a.yaml",
        "apiVersion: v1\nstringData: {password: hunter2}\n",
    )
    .write(
        "empty/Chart.yaml",
        "apiVersion: v2\nname: e\nversion: 1.0.0\n",
    );
    repo.commit();
    let message = fails(
        argo.server.generate(&App::new(&repo, "kindless")),
        &["app", "k/templates/a.yaml", "kind"],
    );
    assert!(!message.contains("hunter2"));
    fails(
        argo.server.generate(&App::new(&repo, "empty")),
        &["allow-empty"],
    );
    assert!(
        argo.server
            .generate(&App::new(&repo, "empty").param("allow-empty", "true"))
            .unwrap()
            .is_empty()
    );
}

#[test]
fn equals_native_helm_3() {
    equals_native_helm(Helm::V3);
}

#[test]
fn equals_native_helm_4() {
    equals_native_helm(Helm::V4);
}

#[test]
fn discovery_claims_helmfiles_and_charts_with_secrets() {
    let key = crate::support::AgeKey::new();
    let repo = Repo::new();
    repo.write("a/helmfile.yaml", "")
        .write("b/helmfile.yaml.gotmpl", "")
        .write("c/helmfile.d/x.yaml", "");
    repo.chart("open")
        .chart("named")
        .chart("listed")
        .chart("damaged")
        .write("other/kustomization.yaml", "");
    repo.encrypted("named/prod.enc.yaml", "a: b\n", &key)
        .encrypted("shared.yaml", "a: b\n", &key);
    repo.write(
        "damaged/secrets.yaml",
        "a: ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]\n",
    );
    let sidecar = crate::support::Sidecar::builder()
        .env("TIPHYS_DISCOVERY", "true")
        .start();
    let plugin = crate::support::Plugin::at(sidecar.sockets().join("helmfile-auto.sock"));
    let claims = |app: App| plugin.matches(&app).unwrap().is_supported;
    for (path, ours) in [
        ("a", true),
        ("b", true),
        ("c", true),
        ("named", true),
        ("damaged", true),
        ("open", false),
        ("other", false),
    ] {
        assert_eq!(claims(App::new(&repo, path).discovered()), ours, "{path}");
    }
    assert!(claims(
        App::new(&repo, "listed").array("value-files", &["secrets://../shared.yaml"])
    ));
    // A "no" here would turn the app into an empty directory.
    assert!(claims(App::new(&repo, "a").param("enviroment", "prod")));
    assert!(claims(
        App::new(&repo, "other").env("HELMFILE_DISCOVERY_RESPONSE", "Yes")
    ));
    assert!(!claims(
        App::new(&repo, "a").env("HELMFILE_DISCOVERY_RESPONSE", "false")
    ));
    assert!(claims(
        App::new(&repo, "other").env("HELMFILE_GLOBAL_OPTIONS", "-f ../a/helmfile.yaml")
    ));

    let announced = |path| plugin.parameters(&App::new(&repo, path)).unwrap();
    for (path, has, lacks) in [
        ("a", "environment", "release-name"),
        ("open", "release-name", "environment"),
    ] {
        let parameters = announced(path);
        assert!(
            parameters
                .iter()
                .all(|parameter| !parameter.title.is_empty() && !parameter.tooltip.is_empty())
        );
        let names: Vec<_> = parameters
            .iter()
            .map(|parameter| parameter.name.as_str())
            .collect();
        assert!(
            names.contains(&has) && names.contains(&"value-files") && !names.contains(&lacks),
            "{names:?}"
        );
    }
}
