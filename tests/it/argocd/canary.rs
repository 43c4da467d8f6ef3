//! An app moves from a stock plugin to Tiphys, which runs beside it under another name.

use serde_json::json;

use super::stack::Stack;
use crate::support::project::read;
use crate::support::*;

/// What argo-cd-helmfile runs.
const OLD_PLUGIN: &str = r#"
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata: {name: old}
spec:
  generate:
    command: [sh, -ec, 'helmfile repos >&2; helmfile --namespace "$ARGOCD_APP_NAMESPACE" template --skip-deps --kube-version "$KUBE_VERSION"']
"#;

pub fn an_app_moves_with_no_object_changed_or_pruned(stack: &Stack) {
    let sockets = stack.sidecar.sockets();
    let old = StockServer::start(OLD_PLUGIN, |command| command.helm(Helm::V3));
    std::os::unix::fs::symlink(old.sockets().join("old.sock"), sockets.join("old.sock")).unwrap();
    let component = Objects::parse(&read("manifests/canary/kustomization.yaml"));
    let config = Objects::parse(component[0]["patches"][1]["patch"].as_str().unwrap());
    let canary = Sidecar::builder()
        .config(config.config("tiphys-config", "config.yaml"))
        .env("ARGOCD_PLUGINSOCKFILEPATH", &sockets)
        .env("TIPHYS_PLUGIN_NAME", "tiphys")
        .env("TIPHYS_HELM3", Helm::V3.path())
        .start();

    let (charts, repo) = (ChartRepository::start(), Repo::new());
    charts.publish("demo", "1.0.0");
    let helmfile = format!(
        "repositories: [{{name: r, url: '{}'}}]
releases:
- {{name: web, namespace: elsewhere, chart: ./chart}}
- {{name: db, chart: r/demo, version: 1.0.0}}",
        charts.url()
    );
    let helm = "{apiVersion: v1, kind: ConfigMap, metadata: {name: helm}, data: {v: '{{ .Capabilities.HelmVersion.Version }}'}}";
    repo.chart("chart")
        .write("chart/templates/helm.yaml", helm)
        .write("helmfile.yaml", helmfile)
        .commit();
    let source = json!({ "repoURL": repo.url(), "path": ".", "plugin": { "name": "old" } });
    let app = stack.create("moving", source);
    app.sync().unwrap();
    let live = || {
        let list = |kind| {
            stack
                .cluster
                .get(&format!("/api/v1/namespaces/moving/{kind}"))
                .unwrap()["items"]
                .take()
        };
        ["configmaps", "secrets"].map(list)
    };
    let before = live();
    assert_eq!(
        before
            .each_ref()
            .map(|items| items.as_array().unwrap().len()),
        [3, 1]
    );
    assert_eq!(canary.metric("tiphys_renders_total", &[]), 0.0);

    // The guide's steps, as they are printed. `diff` fails the script if there is a difference.
    let guide = read("docs/migration.md");
    let script = guide
        .split("```sh\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    stack.shell(script).env("APP", "moving").ok();
    assert_eq!(app.get()["spec"]["source"]["plugin"]["name"], "tiphys");
    assert!(canary.metric("tiphys_renders_total", &[]) > 0.0);
    assert_eq!(app.refresh("hard")["sync"]["status"], "Synced");
    app.sync().unwrap();
    assert_eq!(live(), before, "their UIDs and resource versions too");
}
