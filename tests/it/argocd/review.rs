//! `tiphys apps` and `render --apps`, against Argo CD's own answers.

use serde_json::{Value, json};

use super::stack::{IN_CLUSTER, Stack};
use crate::support::*;

const CLUSTERS: &str = include_str!("sets/clusters.yaml");

/// A case of `sets/cases.yaml` as a whole ApplicationSet.
fn set(case: &Value, repo: &Repo) -> Value {
    let mut spec = case.as_object().unwrap().clone();
    let [name, app, show] = ["name", "app", "show"].map(|key| spec.remove(key).unwrap_or_default());
    let usual = if case["goTemplate"] == true {
        "{{ .app }}"
    } else {
        "{{app}}"
    };
    let app = format!(
        "{}-{}",
        name.as_str().unwrap(),
        app.as_str().unwrap_or(usual)
    );
    let template = json!({
        "metadata": { "name": app, "annotations": show },
        "spec": {
            "project": "default",
            "destination": { "server": IN_CLUSTER, "namespace": "apps" },
            "source": { "repoURL": repo.url(), "path": "empty", "targetRevision": "HEAD" },
        },
    });
    spec.insert("template".into(), template);
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": { "name": name, "namespace": "argocd" },
        "spec": spec,
    })
}

/// Without what Go's types add or drop.
fn essence(value: &Value) -> Value {
    let is_kept = |(key, value): &(String, Value)| {
        key != "status" && !value.is_null() && *value != json!({}) && value != ""
    };
    match value {
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(key, value)| (key.clone(), essence(value)));
            fields.filter(is_kept).collect()
        }
        other => other.clone(),
    }
}

fn sorted(applications: &[Value]) -> Vec<Value> {
    let mut all: Vec<_> = applications.iter().map(essence).collect();
    all.sort_by_key(|it| it["metadata"]["name"].to_string());
    all
}

pub fn generated_applications_are_argo_cds(stack: &Stack) {
    stack.cluster.apply(CLUSTERS);
    let repo = Repo::new();
    repo.write("empty/README", "")
        .write("apps/shop/deep/a", "")
        .commit();
    repo.git(["tag", "v1"]);
    for dir in ["apps/My_App", "apps/old", "apps/.hidden", "apps/search"] {
        repo.write(format!("{dir}/a"), "");
    }
    repo.write(
        "envs/prod.yaml",
        "app: prod\nsize: 2000000\non: yes\nlist: [a, 0x10]\nmap: {key: v}\nnothing:\n",
    )
    .write(
        "envs/eu/two.yaml",
        "- {app: one, size: 1.50}\n- {app: two, map: {key: unwanted}}\n",
    )
    .write("envs/us/east/config.json", r#"{"app": "json"}"#)
    .write("envs/skipped.yaml", "")
    .write("clusters.yaml", CLUSTERS)
    .commit();

    let cases = include_str!("sets/cases.yaml").replace("REPO", &repo.url());
    let mut expected = Vec::new();
    for case in Objects::parse(&cases).iter() {
        let file = format!("sets/{}.json", case["name"].as_str().unwrap());
        repo.write(&file, set(case, &repo).to_string());
        let script = format!("argocd appset generate {file} -o json");
        let generated: Value = serde_json::from_str(&stack.shell(&script).dir(&repo).ok()).unwrap();
        let generated = generated.as_array().cloned().unwrap_or(vec![generated]);
        assert!(!generated.is_empty(), "{file}");
        expected.extend(generated);
    }
    // The controller also gives them the set's namespace, which `argocd` does not print.
    for helm in Helm::BOTH {
        let command = tiphys(["apps", "sets", "--clusters", "clusters.yaml"]).helm(helm);
        Objects(sorted(&command.dir(&repo).objects())).assert_same_as(&Objects(sorted(&expected)));
    }
}

pub fn every_app_of_a_monorepo_renders_as_in_argo_cd(stack: &Stack) {
    let repo = Repo::new();
    let workload = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  selector: {matchLabels: {app: web}}\n  \
                    template:\n    metadata: {labels: {app: web}}\n    spec: {containers: [{name: web, image: web:1}]}\n";
    let config = |name: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{mode: '0755'}}\n"
        )
    };
    repo.chart("chart")
        .write("values.yaml", "greeting: old\n")
        .commit();
    repo.git(["tag", "v1"]);
    repo.write("chart/templates/later.yaml", config("later"))
        .write("values.yaml", "greeting: lent\n")
        .write(
            "shop/helmfile.yaml",
            "releases: [{name: web, chart: ../chart, values: [{greeting: hi}], secrets: [s.yaml]}]",
        )
        .encrypted("shop/s.yaml", "password: hunter2\n", &stack.key)
        .write("base/kustomization.yaml", "resources: [web.yaml]\n")
        .write("base/web.yaml", workload)
        .write(
            "extra/kustomization.yaml",
            "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [c.yaml]\n",
        )
        .write("extra/c.yaml", config("extra"))
        .write("plain/a.yaml", config("a"))
        .write("plain/below/b.yml", config("b"))
        .write("plain/below/skip.yaml", config("skip"));

    let url = repo.url();
    let patch = json!({ "target": { "kind": "Deployment" }, "patch": "- {op: add, path: /spec/paused, value: true}" });
    let kustomize = json!({
        "namePrefix": "p-", "nameSuffix": "-s", "images": ["web=other:2"], "replicas": [{ "name": "web", "count": 3 }],
        "commonLabels": { "of": "$ARGOCD_APP_NAME" }, "commonAnnotations": { "note": "$KEPT" },
        "patches": [patch], "components": ["../extra", "../none"], "ignoreMissingComponents": true,
    });
    let labels = json!({ "commonLabels": { "a": "b" }, "labelWithoutSelector": true, "namespace": "mono-labels" });
    let sources = [
        (
            "plugin",
            json!([{ "path": "shop", "plugin": { "name": "helmfile" } }]),
        ),
        (
            "helm",
            json!([{ "path": "chart", "helm": { "parameters": [{ "name": "greeting", "value": "set" }] } }]),
        ),
        (
            "detected",
            json!([{ "path": "chart", "targetRevision": "v1" }, { "path": "base" }, { "path": "plain" }]),
        ),
        (
            "kustomize",
            json!([{ "path": "base", "kustomize": kustomize }]),
        ),
        ("labels", json!([{ "path": "base", "kustomize": labels }])),
        (
            "directory",
            json!([{ "path": "plain", "directory": { "recurse": true, "exclude": "*skip*" } }]),
        ),
        (
            "lent",
            json!([{ "path": "chart", "helm": { "valueFiles": ["$v/values.yaml"] } }, { "ref": "v" }]),
        ),
    ];
    let mut names = Vec::new();
    for (name, mut sources) in sources {
        for source in sources.as_array_mut().unwrap() {
            source["repoURL"] = json!(url);
        }
        let name = format!("mono-{name}");
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": { "name": name },
            "spec": { "project": "default", "destination": { "server": IN_CLUSTER, "namespace": name }, "sources": sources },
        });
        repo.write(format!("children/{name}.json"), application.to_string());
        names.push(name);
    }
    let root = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": { "name": "mono-root", "namespace": "argocd" },
        "spec": {
            "project": "default",
            "destination": { "server": IN_CLUSTER, "namespace": "argocd" },
            "source": { "repoURL": url, "path": "children" },
        },
    });
    repo.write("root.json", root.to_string()).commit();
    stack.cluster.apply(&root.to_string());
    stack.application("mono-root").sync().unwrap();
    names.push("mono-root".into());

    let (out, version) = (scratch(), stack.cluster.get("/version").unwrap());
    tiphys([
        "render",
        "--apps",
        "root.json",
        "--kube-version",
        version["gitVersion"].as_str().unwrap(),
        "--output-dir",
    ])
    .arg(out.path())
    .envs(stack.key.env())
    .dir(&repo)
    .ok();
    assert_eq!(std::fs::read_dir(&out).unwrap().count(), names.len());
    for name in names {
        let state = stack.application(&name).refresh("normal");
        assert!(state["conditions"].is_null(), "{name}: {state}");
        let theirs = stack
            .shell(&format!("argocd app manifests {name}"))
            .objects();
        let ours = std::fs::read_to_string(out.path().join(format!("{name}.yaml"))).unwrap();
        let mut ours = Objects::parse(&ours);
        // Argo CD's controller puts what has no namespace into the destination.
        let destination = if name == "mono-root" { "argocd" } else { &name };
        for object in &mut ours.0 {
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.entry("namespace").or_insert(json!(destination));
        }
        comparable(ours).assert_same_as(&comparable(theirs));
    }
}

/// Argo CD marks what it tracks, and its API hides the values of Secrets.
fn comparable(mut objects: Objects) -> Objects {
    for object in &mut objects.0 {
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
            annotations.remove("argocd.argoproj.io/tracking-id");
        }
        if object["kind"] == "Secret" {
            object["data"] = object["data"]
                .as_object()
                .unwrap()
                .keys()
                .cloned()
                .collect();
        }
        *object = essence(object);
    }
    objects
}
