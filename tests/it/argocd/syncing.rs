//! From a commit to objects in the API server.

use rustix::process::Signal;
use serde_json::json;

use super::stack::{IN_CLUSTER, Stack, helm_source, plugin_source};
use crate::support::*;

pub fn a_helmfile_is_created_synced_and_changed(stack: &Stack) {
    let repo = Repo::new();
    repo.chart("chart")
        .encrypted("web.yaml", "password: web-first\n", &stack.key)
        .encrypted("db.yaml", "password: db-first\n", &stack.key)
        .write(
            "helmfile.yaml",
            "releases:\n\
             - {name: web, chart: ./chart, secrets: [web.yaml]}\n\
             - {name: db, namespace: shop-data, chart: ./chart, secrets: [db.yaml]}\n",
        )
        .commit();
    let cluster = &stack.cluster;
    cluster.create_namespace("shop");
    cluster.create_namespace("shop-data");
    let create = format!(
        "argocd app create shop --repo {} --path . --config-management-plugin helmfile \
         --dest-server {IN_CLUSTER} --dest-namespace shop",
        repo.url()
    );
    stack.shell(&create).ok();
    stack.shell("argocd app sync shop").ok();
    assert_eq!(
        cluster.secret("shop", "web", "password").unwrap(),
        "web-first"
    );
    assert_eq!(
        cluster.secret("shop-data", "db", "password").unwrap(),
        "db-first"
    );
    assert_eq!(cluster.secret("shop", "db", "password"), None);

    repo.encrypted("web.yaml", "password: web-second\n", &stack.key)
        .commit();
    let app = stack.application("shop");
    app.sync().unwrap();
    assert_eq!(
        cluster.secret("shop", "web", "password").unwrap(),
        "web-second"
    );
    app.wait("Synced", |app| app["status"]["sync"]["status"] == "Synced");
    assert!(!app.get().to_string().contains("web-second"));
}

/// Steps 4 and 5 of the manual, as they are printed.
pub fn the_manual_leads_to_a_synced_secret(stack: &Stack) {
    let manual = std::fs::read_to_string(tools::checkout("docs/install.md")).unwrap();
    let steps = &manual[manual.find("### 4.").unwrap()..manual.find("### 6.").unwrap()];
    let blocks = steps.split("```sh\n").skip(1);
    let script: String = blocks
        .map(|block| block.split("```").next().unwrap())
        .collect();

    let (repo, origin) = (Repo::new(), Repo::new());
    origin.git(["config", "receive.denyCurrentBranch", "updateInstead"]);
    repo.git(["remote", "add", "origin", &origin.url()]);
    repo.git(["config", "user.name", "Test"]);
    repo.git(["config", "user.email", "test@example.com"]);
    let shell = stack.shell(&script).dir(&repo);
    let printed = shell.envs(stack.key.env()).env("KEY", &stack.key.arn).ok();
    assert!(printed.ends_with("\ncorrect-horse"), "{printed}");
}

pub fn an_app_of_apps_renders_applications(stack: &Stack) {
    let repo = Repo::new();
    let template = format!(
        "apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {{name: {{{{ .Release.Name }}}}}}
spec:
  project: default
  destination: {{server: '{IN_CLUSTER}', namespace: {{{{ .Release.Name }}}}}}
  source: {{repoURL: '{}', path: child, plugin: {{name: helmfile}}}}
  syncPolicy: {{automated: {{}}, syncOptions: [CreateNamespace=true]}}
",
        repo.url()
    );
    repo.write(
        "apps/Chart.yaml",
        "{apiVersion: v2, name: apps, version: 1.0.0}",
    )
    .write("apps/templates/app.yaml", template)
    .write(
        "helmfile.yaml",
        "releases:\n\
             - {name: team-a, namespace: argocd, chart: ./apps}\n\
             - {name: team-b, namespace: argocd, chart: ./apps}\n",
    )
    .chart("child")
    .encrypted("child/secrets.yaml", "password: inherited\n", &stack.key)
    .commit();

    stack
        .create("parent", plugin_source(&repo, json!([])))
        .sync()
        .unwrap();
    for team in ["team-a", "team-b"] {
        let password = wait_for("a child's automated sync", || {
            stack.cluster.secret(team, team, "password")
        });
        assert_eq!(password, "inherited");
    }
}

pub fn native_helm_decrypts_through_the_wrapper(stack: &Stack) {
    let repo = Repo::new();
    repo.chart(".")
        .encrypted("secrets.yaml", "password: wrapped\n", &stack.key)
        .commit();
    for (name, file) in [
        ("native", "secrets.yaml"),
        ("native-scheme", "secrets://secrets.yaml"),
    ] {
        stack
            .create(name, helm_source(&repo, &["values.yaml", file]))
            .sync()
            .unwrap();
        assert_eq!(
            stack.cluster.secret(name, "web", "password").unwrap(),
            "wrapped"
        );
    }
}

pub fn a_multi_source_app_decrypts_through_the_wrapper(stack: &Stack) {
    let (chart, values) = (Repo::new(), Repo::new());
    chart.chart(".").commit();
    values
        .encrypted(
            "prod/secrets.yaml",
            "password: from-elsewhere\n",
            &stack.key,
        )
        .commit();
    let sources = json!([
        helm_source(&chart, &["$values/prod/secrets.yaml"]),
        { "repoURL": values.url(), "ref": "values" },
    ]);
    stack.create("multi", sources).sync().unwrap();
    assert_eq!(
        stack.cluster.secret("multi", "web", "password").unwrap(),
        "from-elsewhere"
    );
}

pub fn nothing_is_pruned_while_the_sidecar_is_down(stack: &Stack) {
    let repo = Repo::new();
    repo.chart("chart")
        .encrypted("secrets.yaml", "password: before\n", &stack.key)
        .write(
            "helmfile.yaml",
            "releases: [{name: web, chart: ./chart, secrets: [secrets.yaml]}]",
        )
        .commit();
    let app = stack.create("outage", plugin_source(&repo, json!([])));
    app.sync().unwrap();
    let password = || stack.cluster.secret("outage", "web", "password").unwrap();

    stack.sidecar.signal(Signal::KILL);
    stack.sidecar.wait();
    app.patch(
        json!({ "spec": { "syncPolicy": { "automated": { "prune": true, "allowEmpty": true } } } }),
    );
    repo.encrypted("secrets.yaml", "password: after\n", &stack.key)
        .commit();
    app.refresh("normal");
    let status = app.wait("an error", |app| {
        app["status"]["conditions"][0]["type"] == "ComparisonError"
    });
    assert_eq!(status["sync"]["status"], "Unknown");
    let error = app.sync().unwrap_err();
    assert!(error.contains("plugin"), "{error}");
    assert_eq!(password(), "before");

    // The killed sidecar left its socket behind, and Argo CD may have cached the error.
    let _sidecar = stack.restart_sidecar();
    app.refresh("hard");
    wait_until("the automated sync", || password() == "after");
}
