//! The files that Argo CD Image Updater 1.3 commits, as its source writes them, change a
//! Deployment's image.

use serde_json::json;

use super::stack::{Stack, helm_source, plugin_source};
use crate::support::*;

pub const DEPLOYMENT: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      containers: [{name: main, image: "{{ .Values.image.name }}:{{ .Values.image.tag }}"}]
"#;

const HELM_WRITE_BACK: &str = "\
helm:
  parameters:
    - name: image.name
      value: shop
      forcestring: true
    - name: image.tag
      value: \"1.10\"
      forcestring: true
";

/// A chart in `dir` that runs `shop:1.0`, and an encrypted `secrets.yaml`.
fn repository(stack: &Stack, dir: &str) -> Repo {
    let repo = Repo::new();
    repo.chart(dir)
        .write(format!("{dir}/templates/deployment.yaml"), DEPLOYMENT)
        .write(
            format!("{dir}/values.yaml"),
            "image: {name: shop, tag: '1.0'}\n",
        )
        .encrypted("secrets.yaml", "password: kept\n", &stack.key);
    repo
}

fn image(stack: &Stack, namespace: &str, name: &str) -> String {
    let deployment = stack.cluster.get(&format!(
        "/apis/apps/v1/namespaces/{namespace}/deployments/{name}"
    ));
    let container = &deployment.unwrap()["spec"]["template"]["spec"]["containers"][0];
    container["image"].as_str().unwrap().into()
}

pub fn plugin_env_reaches_one_release(stack: &Stack) {
    let repo = repository(stack, "chart");
    repo.write(
        "helmfile.yaml.gotmpl",
        "releases:\n\
         - {name: web, chart: ./chart, secrets: [secrets.yaml]}\n\
         - {name: worker, chart: ./chart, values: [password: '{{ env \"OWN\" | default \"erased\" }}']}\n",
    )
    .commit();
    let images = json!([{ "name": "images", "map": { "web:image.name": "WEB_IMAGE", "web:image.tag": "WEB_TAG" } }]);
    let app = stack.create("by-env", plugin_source(&repo, images));
    let set_env = |env| app.patch(json!({ "spec": { "source": { "plugin": { "env": env } } } }));
    let own = || {
        stack
            .cluster
            .secret("by-env", "worker", "password")
            .unwrap()
    };
    app.sync().unwrap();
    assert_eq!(image(stack, "by-env", "web"), "shop:1.0");

    // The method `argocd` edits the Application.
    set_env(json!([{ "name": "OWN", "value": "set" }, { "name": "WEB_TAG", "value": "1234567" }]));
    app.sync().unwrap();
    assert_eq!(
        [image(stack, "by-env", "web"), own()],
        ["shop:1234567", "set"]
    );

    // The method `git` commits a file, which replaces the Application's whole env.
    for tag in ["1.10".into(), format!("2.0@sha256:{}", "ab".repeat(32))] {
        let file = format!(
            "plugin:\n  env:\n    - name: WEB_IMAGE\n      value: registry.example.com/shop\n    - name: WEB_TAG\n      value: \"{tag}\"\n"
        );
        repo.write(".argocd-source-by-env.yaml", file).commit();
        app.sync().unwrap();
        assert_eq!(
            image(stack, "by-env", "web"),
            format!("registry.example.com/shop:{tag}")
        );
    }
    assert_eq!(
        [image(stack, "by-env", "worker"), own()],
        ["shop:1.0", "erased"]
    );
    assert_eq!(
        stack.cluster.secret("by-env", "web", "password").unwrap(),
        "kept"
    );

    // The default write-back of a Helm target breaks a plugin app before the plugin is asked.
    repo.write(".argocd-source-by-env.yaml", HELM_WRITE_BACK)
        .commit();
    let error = app.sync().unwrap_err();
    assert!(
        error.contains("multiple application sources defined"),
        "{error}"
    );
}

pub fn helmvalues_reaches_a_release(stack: &Stack) {
    let repo = repository(stack, "chart");
    repo.write("images.yaml", "image:\n  name: shop\n  tag: \"1.9\"\n")
        .write("helmfile.yaml", "releases: [{name: web, chart: ./chart, values: [images.yaml], secrets: [secrets.yaml]}]")
        .commit();
    let app = stack.create("by-values", plugin_source(&repo, json!([])));
    app.sync().unwrap();
    assert_eq!(image(stack, "by-values", "web"), "shop:1.9");

    repo.write("images.yaml", "image:\n  name: shop\n  tag: \"1.10\"\n")
        .commit();
    app.sync().unwrap();
    assert_eq!(image(stack, "by-values", "web"), "shop:1.10");
}

pub fn native_helm_keeps_the_default_write_back(stack: &Stack) {
    let repo = repository(stack, ".");
    repo.commit();
    let app = stack.create("by-helm", helm_source(&repo, &["secrets.yaml"]));
    app.sync().unwrap();
    assert_eq!(image(stack, "by-helm", "web"), "shop:1.0");

    repo.write(".argocd-source-by-helm.yaml", HELM_WRITE_BACK)
        .commit();
    app.sync().unwrap();
    assert_eq!(image(stack, "by-helm", "web"), "shop:1.10");
    assert_eq!(
        stack.cluster.secret("by-helm", "web", "password").unwrap(),
        "kept"
    );
}
