//! The annotations that the plugin adds change how Argo CD syncs. Each has a control without them.

use serde_json::{Value, json};

use super::image_updater::DEPLOYMENT;
use super::stack::{Stack, plugin_source};
use crate::support::*;

pub fn needs_become_waves(stack: &Stack) {
    let in_wave = |name, wave| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {{argocd.argoproj.io/sync-wave: '{wave}'}}}}\n"
        )
    };
    let repo = Repo::new();
    repo.chart("web")
        .write("web/templates/early.yaml", in_wave("web-early", -5))
        .chart("db")
        .write("db/templates/deployment.yaml", DEPLOYMENT)
        .write("db/values.yaml", "image: {name: db, tag: '1'}")
        .write("db/templates/late.yaml", in_wave("db-late", 5))
        .write(
            "helmfile.yaml",
            "releases: [{name: web, chart: ./web, needs: [db]}, {name: db, chart: ./db}]",
        )
        .commit();

    // No controller runs the Deployment, so the sync stops at its wave until the test reports it ready.
    let sync = |name: &str, waves: &str| {
        let app = stack.create(
            name,
            plugin_source(&repo, json!([{ "name": "sync-waves", "string": waves }])),
        );
        let config_maps = || {
            let list = stack
                .cluster
                .get(&format!("/api/v1/namespaces/{name}/configmaps"))
                .unwrap();
            let mut items = list["items"].as_array().unwrap().clone();
            items.sort_by_key(|item| {
                item["metadata"]["resourceVersion"]
                    .as_str()
                    .unwrap()
                    .parse::<u64>()
                    .unwrap()
            });
            items
                .iter()
                .map(|item| item["metadata"]["name"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        app.start_sync();
        let is_waiting = |status: &Value| {
            status["operationState"]["message"]
                .to_string()
                .contains("healthy state of apps/Deployment/db")
        };
        let status = app.wait("the Deployment's wave", |app| {
            is_waiting(&app["status"]) || app["operation"].is_null()
        });
        assert!(
            is_waiting(&status),
            "{}",
            status["operationState"]["message"]
        );
        let while_waiting = config_maps();
        let ready = json!({ "observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1 });
        stack.cluster.patch(
            &format!("/apis/apps/v1/namespaces/{name}/deployments/db/status"),
            json!({ "status": ready }),
        );
        app.finish_sync().unwrap();
        (while_waiting, config_maps())
    };

    let (while_waiting, order) = sync("waves", "true");
    assert_eq!(while_waiting, ["db"]);
    assert_eq!(order, ["db", "db-late", "web-early", "web"]);
    let (while_waiting, _) = sync("no-waves", "false");
    assert!(
        while_waiting.contains(&"web".to_owned()),
        "{while_waiting:?}"
    );
}

pub fn a_large_crd_is_applied_server_side(stack: &Stack) {
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": "giants.example.com", "annotations": { "argocd.argoproj.io/sync-options": "Prune=false" } },
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": { "kind": "Giant", "plural": "giants" },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": {
                "openAPIV3Schema": { "type": "object", "description": "Large. ".repeat(40_000) },
            } }],
        },
    });
    let repo = Repo::new();
    repo.chart("chart")
        .write(
            "chart/crds/giant.yaml",
            serde_saphyr::to_string(&crd).unwrap(),
        )
        .write(
            "helmfile.yaml",
            "releases: [{name: operator, chart: ./chart}]",
        )
        .commit();
    let stored = || {
        stack
            .cluster
            .get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/giants.example.com")
    };

    let off = json!([{ "name": "server-side-apply-large", "string": "false" }]);
    let app = stack.create("giant", plugin_source(&repo, off));
    let error = app.sync().unwrap_err();
    assert!(
        error.contains("metadata.annotations: Too long"),
        "{error:.500}"
    );
    assert_eq!(stored(), None);

    app.patch(json!({ "spec": { "source": { "plugin": { "parameters": null } } } }));
    app.sync().unwrap();
    let options = &stored().unwrap()["metadata"]["annotations"]["argocd.argoproj.io/sync-options"];
    assert_eq!(options, "Prune=false,ServerSideApply=true");
    app.wait("Synced", |app| app["status"]["sync"]["status"] == "Synced");
}
