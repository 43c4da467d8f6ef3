//! The kustomize components and the Helm chart's values.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tiphys::config::{Config, Settings};

use crate::support::project::{files, read};
use crate::support::*;

/// Components that are used together.
const INSTALLS: [&[&str]; 6] = [
    &[
        "sidecar",
        "migrate",
        "keys/age",
        "keys/aws-secret",
        "git-credentials",
        "monitoring",
    ],
    &["sidecar", "cmp-server", "keys/aws-role", "network-policy"],
    &["sidecar", "canary"],
    &[
        "sidecar",
        "keys/age",
        "init-container",
        "wrapper-keys/age",
        "wrapper-keys/aws-role",
    ],
    &[
        "repo-server-image",
        "wrapper-keys/aws-secret",
        "image-updater/helper",
    ],
    &["argocd-cm", "wrapper-keys/age", "image-updater/cronjob"],
];

/// manifests/install over the stand-in for Argo CD, with other components if given.
fn build(components: Option<&[&str]>) -> String {
    let mut install = Objects::parse(&read("manifests/install/kustomization.yaml"))[0].clone();
    install["resources"] = json!(["argocd.yaml"]);
    if let Some(components) = components {
        install["components"] = components.iter().map(|name| format!("../{name}")).collect();
    }
    let copy = Repo::new();
    copy.copy(".", tools::checkout("manifests"))
        .write(
            "install/argocd.yaml",
            read("tests/it/install/stand-in/argocd.yaml"),
        )
        .write("install/kustomization.yaml", install.to_string());
    Cmd::tool("kustomize")
        .arg("build")
        .arg(copy.join("install"))
        .ok()
}

fn pod(objects: &Objects) -> &Value {
    &objects.find("Deployment", "argocd-repo-server")["spec"]["template"]["spec"]
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list}"))
}

fn settings(container: &Value) -> Settings {
    let env = container["env"].as_array().unwrap().iter();
    let env = env.map(|entry| {
        [&entry["name"], &entry["value"]]
            .map(|text| text.as_str().unwrap())
            .into()
    });
    Settings::from_env(env.collect::<Vec<(&str, &str)>>().into_iter().collect()).unwrap()
}

#[test]
fn every_kustomization_and_example_passes_the_dry_run() {
    let kustomizations = files("manifests").filter(|path| path.ends_with("kustomization.yaml"));
    let shipped: BTreeSet<_> = kustomizations
        .map(|path| path.parent().unwrap().to_owned())
        .collect();
    let tried = INSTALLS.concat().into_iter().chain(["install"]);
    assert_eq!(
        shipped,
        tried
            .map(|name| tools::checkout("manifests").join(name))
            .collect()
    );

    let cluster = Cluster::start();
    cluster.define(
        "monitoring.coreos.com",
        "v1",
        &["PodMonitor", "PrometheusRule"],
    );
    cluster.define(
        "argoproj.io",
        "v1alpha1",
        &["Application", "ApplicationSet", "AppProject"],
    );
    cluster.create_namespace("argocd");
    cluster
        .kubectl([
            "label",
            "namespace",
            "argocd",
            "pod-security.kubernetes.io/warn=restricted",
        ])
        .ok();
    let dry_run = |manifests: &str| {
        let apply = [
            "apply",
            "--dry-run=server",
            "--validate=strict",
            "--warnings-as-errors",
            "--filename=-",
        ];
        cluster.kubectl(apply).stdin(manifests).run()
    };

    for components in INSTALLS.map(Some).into_iter().chain([None]) {
        let manifests = build(components);
        dry_run(&manifests).ok();
        assert!(
            !manifests.contains("image: tiphys\n"),
            "{components:?} leaves the image unnamed"
        );
    }
    let examples: Vec<_> = files("examples/applications").collect();
    assert!(!examples.is_empty());
    for example in examples {
        dry_run(&read(example)).ok();
    }
    let unrestricted = build(None).replace(
        "allowPrivilegeEscalation: false",
        "allowPrivilegeEscalation: true",
    );
    assert!(dry_run(&unrestricted).err().contains("PodSecurity"));
}

#[test]
fn the_sidecar_works_in_memory_and_is_probed_where_it_listens() {
    let objects = Objects::parse(&build(None));
    let pod = pod(&objects);
    let sidecar = named(&pod["containers"], "tiphys");
    let settings = settings(sidecar);
    let volume_at = |path: &std::path::Path| {
        let mut mounts = sidecar["volumeMounts"].as_array().unwrap().iter();
        let mount = mounts
            .find(|mount| mount["mountPath"] == path.to_str().unwrap())
            .unwrap();
        named(&pod["volumes"], mount["name"].as_str().unwrap())
    };

    assert_eq!(
        volume_at(&settings.work_dir)["emptyDir"]["medium"],
        "Memory"
    );
    assert_eq!(volume_at(&settings.socket_dir)["name"], "plugins");
    assert!(volume_at(&settings.cache_dir)["emptyDir"].is_object());
    assert_eq!(
        volume_at(settings.config_file.unwrap().parent().unwrap())["configMap"]["name"],
        "tiphys-config"
    );
    Config::parse(objects.config("tiphys-config", "config.yaml")).unwrap();

    let port = named(
        &sidecar["ports"],
        sidecar["readinessProbe"]["httpGet"]["port"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(
        settings.http_addr.to_string(),
        format!("[::]:{}", port["containerPort"])
    );
    let monitor = Objects::parse(&read("manifests/monitoring/pod-monitor.yaml"));
    assert_eq!(
        monitor[0]["spec"]["podMetricsEndpoints"][0]["port"],
        port["name"]
    );
    assert!(!settings.discovery);
}

#[test]
fn migrate_turns_on_discovery_and_force_namespace() {
    let objects = Objects::parse(&build(Some(&["sidecar", "migrate"])));
    assert!(settings(named(&pod(&objects)["containers"], "tiphys")).discovery);
    let config = Config::parse(objects.config("tiphys-config", "config.yaml")).unwrap();
    assert!(
        matches!(&config.defaults["force-namespace"], tiphys::config::DefaultValue::Text(text) if text == "true")
    );
}

#[test]
fn the_helm_values_give_the_sidecar_of_the_components() {
    let objects = Objects::parse(&build(Some(&["sidecar", "keys/age", "keys/aws-secret"])));
    let expected = named(&pod(&objects)["containers"], "tiphys");

    // The argo-cd chart passes these values through `tpl`.
    let chart = Repo::new();
    chart
        .write(
            "Chart.yaml",
            "{apiVersion: v2, name: argo-cd, version: 1.0.0}",
        )
        .write("values.yaml", read("manifests/helm-chart/values.yaml"))
        .write(
            "templates/all.yaml",
            "kind: Values\nmetadata: {name: repo-server}\n{{ tpl (toYaml .Values.repoServer) $ }}\n\
             {{ range .Values.extraObjects }}\n---\n{{ tpl . $ }}{{ end }}",
        );
    let render = || {
        oracle::helm(Helm::V4, "argocd", &chart)
            .arg("--set=global.networkPolicy.create=true,repoServer.networkPolicy.create=false")
    };
    assert!(render().err().contains("set tiphys.image"));
    let rendered = render()
        .arg(format!(
            "--set=tiphys.image={}",
            expected["image"].as_str().unwrap()
        ))
        .arg("--set=tiphys.ageKeyFile=/keys/age/keys.txt,tiphys.config.ports={443}")
        .objects();
    let values = rendered.find("Values", "repo-server");

    let sidecar = named(&values["extraContainers"], "tiphys");
    for (field, wanted) in expected.as_object().unwrap() {
        match wanted.as_array() {
            Some(items) => items.iter().for_each(|item| {
                assert!(sidecar[field].as_array().unwrap().contains(item), "{item}")
            }),
            None => assert_eq!(&sidecar[field], wanted, "{field}"),
        }
    }
    for volume in ["tiphys-work", "tiphys-cache", "tiphys-config"] {
        assert_eq!(
            named(&values["volumes"], volume),
            named(&pod(&objects)["volumes"], volume)
        );
    }
    let config = Config::parse(rendered.config("tiphys-config", "config.yaml")).unwrap();
    assert_eq!(config.ports, Some(vec![443]));
    assert_eq!(
        rendered.find("NetworkPolicy", "tiphys-metrics")["spec"]["ingress"][0]["ports"],
        json!([{ "port": 8086 }])
    );
}
