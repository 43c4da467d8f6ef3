//! `tiphys ecr secret` against the real kube-apiserver.

use std::fs;

use serde_json::{Value, json};

use super::{REGISTRY, TWELVE_HOURS, ecr};
use crate::support::stand_in::{Answer, StandIn};
use crate::support::{Cluster, Cmd, assert_has, tiphys, tools, wait_until};

/// One cluster serves them all, because it starts slowly.
#[test]
fn ecr_secret_writes_each_format() {
    let cluster = Cluster::start();
    the_shipped_job_can_write_its_secret_and_no_other(&cluster);
    a_pull_secret_keeps_other_registries(&cluster);
    an_argocd_credential_keeps_what_its_owner_set(&cluster);
}

fn admin(cluster: &Cluster, server: &StandIn, args: &str) -> Cmd {
    tiphys(["ecr", "secret"])
        .args(args.split(' '))
        .envs(server.env())
        .env("AWS_REGION", "eu-west-1")
        .env("KUBECONFIG", cluster.kubeconfig())
}

fn patch(cluster: &Cluster, namespace: &str, name: &str, data: Value) {
    let patch = json!({"stringData": data}).to_string();
    cluster
        .kubectl(["patch", "secret", name, "-n", namespace, "-p", &patch])
        .ok();
}

fn the_shipped_job_can_write_its_secret_and_no_other(cluster: &Cluster) {
    let shipped = tools::checkout("manifests/image-updater/cronjob");
    cluster.create_namespace("jobs");
    cluster
        .kubectl(["apply", "-n", "jobs", "-f"])
        .arg(shipped.join("access.yaml"))
        .ok();
    patch(cluster, "jobs", "ecr-token", json!({"other": "kept"}));
    let job: Value =
        serde_saphyr::from_str(&fs::read_to_string(shipped.join("cronjob.yaml")).unwrap()).unwrap();
    let pod = &job["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    let account = pod["serviceAccountName"].as_str().unwrap();
    let kubeconfig = cluster.kubeconfig_of("jobs", account);
    let user = format!("--as=system:serviceaccount:jobs:{account}");
    let may = || {
        cluster.kubectl([
            "auth",
            "can-i",
            "patch",
            "secret/ecr-token",
            "-n",
            "jobs",
            &user,
        ])
    };
    wait_until("the Role to take effect", || may().run().status.success());
    let run = |server: &StandIn, name: &str| {
        let args = pod["containers"][0]["args"].as_array().unwrap().iter();
        tiphys(args.map(|arg| {
            arg.as_str()
                .unwrap()
                .replace("$(NAMESPACE)", "jobs")
                .replace("ecr-token", name)
        }))
        .envs(server.env())
        .env("AWS_REGION", "eu-west-1")
        .env("KUBECONFIG", &kubeconfig)
    };
    let value = |key| cluster.secret("jobs", "ecr-token", key).unwrap();

    let server = ecr(TWELVE_HOURS);
    for token in ["AWS:token-0", "AWS:token-1"] {
        assert_eq!(
            run(&server, "ecr-token").ok(),
            "secret jobs/ecr-token updated\n"
        );
        assert_eq!([value("creds"), value("other")], [token, "kept"]);
    }
    let denying = StandIn::start(|_, _| Answer::error(400, "AccessDeniedException", "Not for you"));
    assert_has(
        &run(&denying, "ecr-token").err(),
        &["cannot get an ECR token: access denied"],
    );
    assert_eq!(value("creds"), "AWS:token-1");

    let error = run(&server, "another").err();
    assert_has(
        &error,
        &[
            "cannot write secret jobs/another",
            "forbidden",
            "grant get and patch",
        ],
    );
    cluster
        .kubectl(["delete", "secret", "ecr-token", "-n", "jobs"])
        .ok();
    assert_has(
        &run(&server, "ecr-token").err(),
        &["it does not exist", "create it empty first"],
    );
    assert_eq!(
        admin(cluster, &server, "-n jobs --name ecr-token --key login").ok(),
        "secret jobs/ecr-token created\n"
    );
    assert_has(&value("login"), &["AWS:token-"]);
    assert_has(
        &admin(cluster, &server, "-n nowhere --name x").err(),
        &["namespaces \"nowhere\" not found"],
    );
}

fn a_pull_secret_keeps_other_registries(cluster: &Cluster) {
    let server = ecr(TWELVE_HOURS);
    cluster.create_namespace("pull");
    let run = |more: &str| {
        admin(
            cluster,
            &server,
            &format!("-n pull --name ecr --format dockerconfigjson{more}"),
        )
    };
    let config = || {
        serde_json::from_str::<Value>(&cluster.secret("pull", "ecr", ".dockerconfigjson").unwrap())
            .unwrap()
    };
    run("").ok();
    let entry = json!({"username": "AWS", "password": "token-0", "auth": "QVdTOnRva2VuLTA="});
    assert_eq!(config(), json!({"auths": {REGISTRY: entry}}));
    assert_eq!(
        cluster.get("/api/v1/namespaces/pull/secrets/ecr").unwrap()["type"],
        "kubernetes.io/dockerconfigjson"
    );

    let spelt_out = format!("https://{REGISTRY}");
    let old =
        json!({"auths": {"ghcr.test": {"auth": "eDp5"}, &spelt_out: entry}, "credsStore": "x"});
    patch(
        cluster,
        "pull",
        "ecr",
        json!({".dockerconfigjson": old.to_string()}),
    );
    let other_account = REGISTRY.replace("1234", "9999");
    run(&format!(
        " --registry {spelt_out}/ --registry {other_account}"
    ))
    .env_remove("AWS_REGION")
    .ok();
    let new = config();
    assert_eq!(
        (&new["auths"]["ghcr.test"], &new["credsStore"]),
        (&old["auths"]["ghcr.test"], &old["credsStore"])
    );
    for registry in [REGISTRY, &spelt_out, &other_account] {
        assert_eq!(new["auths"][registry]["password"], "token-1", "{registry}");
    }

    assert_has(
        &run(&format!(" --registry {REGISTRY} --region us-east-1")).err(),
        &["a token works in one region"],
    );
    patch(
        cluster,
        "pull",
        "ecr",
        json!({".dockerconfigjson": r#"{"auths": []}"#}),
    );
    assert_has(&run("").err(), &["is not a Docker configuration"]);
    assert_eq!(config(), json!({"auths": []}));
}

fn an_argocd_credential_keeps_what_its_owner_set(cluster: &Cluster) {
    let server = ecr(TWELVE_HOURS);
    cluster.create_namespace("argocd");
    let run = || {
        admin(cluster, &server, "--name ecr --format argocd")
            .env("KUBECONFIG", cluster.kubeconfig_in("argocd"))
    };
    let values = |keys: [&str; 5]| keys.map(|key| cluster.secret("argocd", "ecr", key).unwrap());
    let label = || {
        cluster
            .get("/api/v1/namespaces/argocd/secrets/ecr")
            .unwrap()["metadata"]["labels"]["argocd.argoproj.io/secret-type"]
            .clone()
    };
    let keys = ["url", "type", "enableOCI", "username", "password"];
    run().ok();
    assert_eq!(values(keys), [REGISTRY, "helm", "true", "AWS", "token-0"]);
    assert_eq!(label(), "repo-creds");

    let charts = format!("{REGISTRY}/charts");
    patch(cluster, "argocd", "ecr", json!({"url": charts}));
    cluster
        .kubectl([
            "label",
            "--overwrite",
            "-n",
            "argocd",
            "secret/ecr",
            "argocd.argoproj.io/secret-type=repository",
        ])
        .ok();
    run().ok();
    assert_eq!(values(keys), [&charts, "helm", "true", "AWS", "token-1"]);
    assert_eq!(label(), "repository");
}
