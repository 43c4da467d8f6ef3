//! The variables, files and ports that a helmfile finds in a stock sidecar.

use super::{greeting_repo, helmfile_repo, render, two_charts};
use crate::support::chart_repository::Pki;
use crate::support::*;

#[test]
fn a_helmfile_has_its_directory_and_its_parameters_in_variables() {
    let repo = greeting_repo(
        r#"list (eq (requiredEnv "PWD") (exec "pwd" (list "-P") | trim)) (env "HOSTNAME") (env "PARAM_SKIP_TESTS") (env "PARAM_SELECTORS_0") (env "PARAM_SET_A_B") | join ",""#,
    );
    let app = App::new(&repo, ".")
        .param("skip-tests", "true")
        .array("selectors", &["name=web"])
        .map("set", &[("a.b", "c")]);
    let sidecar = Sidecar::builder().env("HOSTNAME", "pod").start();
    let objects = sidecar.generate(&app).unwrap();
    assert_eq!(
        objects.config("web", "greeting"),
        "true,pod,true,name=web,c"
    );
}

#[test]
fn git_works_with_keep_git_and_is_explained_without() {
    let repo = greeting_repo(
        r#"print (exec "git" (list "rev-parse" "HEAD")) (exec "git" (list "describe" "--tags" "--dirty"))"#,
    );
    let commit = repo.commit();
    repo.git(["tag", "v1"]);
    let stock = oracle::helmfile(Helm::V4, &repo).objects();
    assert_eq!(stock.config("web", "greeting"), format!("{commit}\nv1\n"));

    let sidecar = Sidecar::builder().config("{}").start();
    let error = sidecar.generate(&App::new(&repo, ".")).unwrap_err();
    assert_has(&error, &["not a git repository", "keepGit"]);
    sidecar.set_config("keepGit: true");
    wait_for("the new configuration", || {
        sidecar.generate(&App::new(&repo, ".")).ok()
    })
    .assert_same_as(&stock);

    let config = sidecar.variable("TIPHYS_CONFIG").unwrap();
    for args in [&["render"][..], &["render", "--sandbox"]] {
        let local = tiphys(args).args(["-n", App::NAMESPACE, "--kube-version", App::KUBE_VERSION]);
        local
            .env("TIPHYS_CONFIG", config)
            .dir(&repo)
            .objects()
            .assert_same_as(&stock);
    }
}

#[test]
fn what_helmfile_may_read_it_may_hand_to_helm() {
    let (key, pki, outside) = (AgeKey::new(), Pki::new(), Repo::new());
    let charts = ChartRepository::start_tls(&pki, false);
    charts.publish("demo", "1.0.0");
    let dependency = "{name: demo, version: 0.1.0, repository: 'file://../lib'}";
    outside
        .chart("lib")
        .write(
            "parent/Chart.yaml",
            format!("{{apiVersion: v2, name: p, version: 1.0.0, dependencies: [{dependency}]}}"),
        )
        .write("greeting", "from outside")
        .write("ca.crt", std::fs::read(pki.file("ca.crt")).unwrap())
        .encrypted("s.yaml", "password: hunter2\n", &key);
    let at = outside.path().display();
    let helmfile = format!(
        "repositories: [{{name: r, url: '{}', caFile: {at}/ca.crt}}]
releases:
- {{name: remote, chart: r/demo}}
- {{name: parent, chart: {at}/parent}}
- {{name: file, chart: ./chart, set: [{{name: greeting, file: {at}/greeting}}]}}
",
        charts.url()
    );
    let repo = helmfile_repo(&helmfile);
    let sidecar = Sidecar::builder()
        .config(&format!("readPaths: [{at}]"))
        .start();
    let confined = render(&sidecar, &repo);
    let refused = Sidecar::start()
        .generate(&App::new(&repo, "."))
        .unwrap_err();
    assert_has(&refused, &["is outside the repository", "readPaths"]);

    // helmfile writes a secret's plaintext beside it, which `readPaths` does not allow.
    let with_secret = helmfile_repo(&format!(
        "{helmfile}- {{name: secret, chart: ./chart, secrets: [{at}/s.yaml]}}"
    ));
    let local = tiphys([
        "render",
        "-n",
        App::NAMESPACE,
        "--kube-version",
        App::KUBE_VERSION,
    ]);
    let local = local.envs(key.env()).dir(&with_secret).objects();
    assert!(!outside.join("parent/charts").exists());
    confined.assert_same_as(&oracle::helmfile(Helm::V4, &repo).objects());
    local.assert_same_as(
        &oracle::helmfile(Helm::V4, &with_secret)
            .envs(key.env())
            .objects(),
    );
}

#[test]
fn a_post_renderer_has_helmfiles_ports() {
    let (open, closed) = (two_charts(), two_charts());
    let config = format!("ports: [{}]", open.port());
    let sidecar = Sidecar::builder().helm(Helm::V3).config(&config).start();
    let repo = helmfile_repo("releases: [{name: web, chart: ./chart, postRenderer: ./post}]");
    let script = |port| {
        format!("#!/bin/bash\nset -e\nexec 3<>/dev/tcp/127.0.0.1/{port}\nsed s/hello/connected/\n")
    };
    repo.executable("post", script(open.port()));
    let ours = render(&sidecar, &repo);
    assert_eq!(ours.config("web", "greeting"), "connected");
    ours.assert_same_as(&oracle::helmfile(Helm::V3, &repo).objects());

    repo.executable("post", script(closed.port()));
    assert_has(
        &sidecar.generate(&App::new(&repo, ".")).unwrap_err(),
        &["Permission denied"],
    );
}
