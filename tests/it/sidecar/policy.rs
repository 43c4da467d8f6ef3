//! What the configuration file grants a project, end to end.

use std::net::TcpListener;

use super::fixture::*;
use crate::support::{AgeKey, Sidecar, assert_has};

#[test]
fn a_helmfile_sees_only_its_projects_variables() {
    let (_repo, app) = running("env");
    as_each_user(|user| {
        let sidecar = user
            .sidecar()
            .envs([
                ("SHARED", "1"),
                ("TEAM_ONLY", "2"),
                ("AWS_SECRET_ACCESS_KEY", "3"),
                ("NO_PROXY", "4"),
            ])
            .config("env: [SHARED]\nprojects: {'team-*': {env: [TEAM_ONLY]}}")
            .start();
        for (project, seen, unseen) in [
            ("other", "SHARED=1", "TEAM_ONLY"),
            ("team-a", "TEAM_ONLY=2", "SHARED"),
        ] {
            let app = app
                .clone()
                .project(project)
                .env("ARGOCD_APP_PROJECT_NAME", "forged");
            let objects = sidecar.generate(&app).unwrap();
            let env = format!("\n{}", objects.config("web", "greeting"));
            let work = sidecar.work_dir().display().to_string();
            let own = format!("\nARGOCD_APP_PROJECT_NAME={project}\n");
            assert_has(
                &env,
                &[
                    seen,
                    "NO_PROXY=4",
                    &own,
                    &format!("\nHOME={work}/"),
                    &format!("\nTMPDIR={work}/"),
                ],
            );
            for name in [unseen, "AWS_SECRET_ACCESS_KEY", "TIPHYS_CONFIG"] {
                assert!(!env.contains(name), "{name} in {env}");
            }
        }
    });
}

#[test]
fn ports_are_per_project_and_a_proxys_is_added() {
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [common, own, proxy] = listeners
        .each_ref()
        .map(|listener| listener.local_addr().unwrap().port());
    let sidecar = Sidecar::builder()
        .env("HTTPS_PROXY", format!("http://127.0.0.1:{proxy}"))
        .config(&format!(
            "ports: [{common}]\nprojects: {{team: {{ports: [{own}]}}}}"
        ))
        .start();
    let open = sidecar.metric("tiphys_sandbox_enforced", &[("part", "tcp")]) == 0.0;
    let commands = [("common", common), ("own", own), ("proxy", proxy)]
        .map(|(name, port)| (name, format!(": </dev/tcp/127.0.0.1/{port}")));
    for (project, expected) in [("other", [true, open, true]), ("team", [open, true, true])] {
        assert!(
            attempts(&sidecar, project, &commands)
                .into_values()
                .eq(expected),
            "{project}"
        );
    }
}

#[test]
fn defaults_apply_and_a_broken_edit_keeps_the_last_good_file() {
    let sidecar = Sidecar::builder()
        .config("defaults: {release-name: first}")
        .start();
    let (_repo, app) = chart();
    let release = |app| {
        sidecar
            .generate(app)
            .unwrap()
            .names()
            .remove(0)
            .split_once('/')
            .unwrap()
            .1
            .to_owned()
    };
    assert_eq!(release(&app), "first");
    let own = app.clone().param("release-name", "own");
    assert_eq!(release(&own), "own");

    sidecar.set_config("defaults: {release-name: second}\nprots: [1]\n");
    assert_eq!(release(&app), "first");
    assert_eq!(sidecar.metric("tiphys_config_valid", &[]), 0.0);
    assert_has(&sidecar.logs(), &["prots", "line 2"]);

    sidecar.set_config("\u{feff}defaults:\r\n  release-name: third \r\n");
    assert_eq!(release(&app), "third");
    assert_eq!(sidecar.metric("tiphys_config_valid", &[]), 1.0);

    let refused = Sidecar::builder()
        .config("ports: [1]\nprots: [1]\n")
        .spawn();
    assert!(!refused.wait().success());
    assert_has(&refused.logs(), &["prots", "line 2"]);
}

#[test]
fn a_key_serves_only_its_project_and_a_reload_beats_the_caches() {
    let key = AgeKey::new();
    let (repo, app) = chart();
    repo.encrypted("secrets.yaml", "password: for-payments\n", &key);
    let owner = |project| {
        format!(
            "projects: {{{project}: {{ageKeyFiles: [{}]}}}}",
            key.file().display()
        )
    };
    as_each_user(|user| {
        let sidecar = user.sidecar().config(&owner("payments")).start();
        let render = |project| sidecar.generate(&app.clone().project(project));
        assert_eq!(
            render("payments").unwrap().secret("app", "password"),
            "for-payments"
        );
        assert_has(
            &render("web").unwrap_err(),
            &["web", &key.recipient, "projects"],
        );
        sidecar.set_config(&owner("web"));
        assert_has(
            &render("payments").unwrap_err(),
            &["payments", &key.recipient],
        );
    });
}

#[test]
fn git_credentials_are_asked_for_only_if_some_project_may_have_them() {
    let sidecar = Sidecar::builder().config("{}").start();
    for (config, wanted) in [
        ("projects: {a: {gitCredentials: false}}", false),
        ("projects: {a: {}, b: {gitCredentials: true}}", true),
        ("gitCredentials: true", true),
    ] {
        sidecar.set_config(config);
        assert_eq!(
            sidecar.plugin().capabilities().provide_git_creds,
            wanted,
            "{config}"
        );
    }
}
