//! Native apps pull from ECR without a login.

use super::wrapper;
use crate::charts::FakeEcr;
use crate::support::*;

#[test]
fn pull_and_dependency_build_get_a_token_that_is_never_saved() {
    let ecr = FakeEcr::start(3600);
    let url = ecr.url();
    for helm in Helm::BOTH {
        let (repo, home) = (Repo::new(), scratch());
        let dependency = format!("[{{name: demo, version: 1.0.1, repository: '{url}'}}]");
        repo.write("config.yaml", ecr.config()).write(
            "app/Chart.yaml",
            format!("apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: {dependency}"),
        );
        let call = |args: &str| {
            wrapper(helm, &repo, args)
                .arg("--plain-http")
                .envs(ecr.env())
                .env("HOME", home.path())
        };
        let with_ecr = |args: &str| call(args).env("TIPHYS_CONFIG", repo.join("config.yaml"));
        let pull = format!("pull {url}/demo --version 1.0.0 --destination ..");
        let before = ecr.minted();
        call(&pull).err();
        with_ecr(&pull).ok();
        with_ecr("dependency build").ok();
        assert!(
            repo.join("demo-1.0.0.tgz").exists() && repo.join("app/charts/demo-1.0.1.tgz").exists()
        );
        with_ecr("template .").ok();
        assert_eq!(ecr.minted(), before + 2);
        let saved = Cmd::new("grep")
            .args(["-rl", "auth"])
            .arg(home.path())
            .run();
        assert_eq!(saved.stdout, "");

        let error = with_ecr(&pull).env_remove("AWS_ACCESS_KEY_ID").err();
        assert!(
            error.starts_with("Warning: no ECR token for 127.0.0.1"),
            "{error}"
        );
    }
}

#[test]
fn a_login_that_argo_cd_has_made_counts() {
    let (ecr, repo) = (FakeEcr::start(3600), Repo::new());
    // AWS:ecr-token-9
    let logins =
        serde_json::json!({ "auths": { ecr.registry.host(): { "auth": "QVdTOmVjci10b2tlbi05" } } });
    repo.write("app/config.yaml", ecr.config())
        .write("app/registry/config.json", logins.to_string());
    wrapper(
        Helm::V4,
        &repo,
        &format!("pull {}/demo --version 1.0.0 --plain-http", ecr.url()),
    )
    .envs(ecr.env())
    .env("TIPHYS_CONFIG", "config.yaml")
    .env("HELM_CONFIG_HOME", repo.join("app"))
    .ok();
    assert_eq!(ecr.minted(), 0);
}
