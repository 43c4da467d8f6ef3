//! helm's repository state, as helmfile, chartify and hooks see it.

use base64::prelude::*;
use serde_json::json;

use super::{helmfile_repo, render, two_charts};
use crate::support::chart_repository::package;
use crate::support::http_server::Reply;
use crate::support::*;

#[test]
fn a_release_gets_its_dependencies_from_an_alias() {
    let charts = two_charts();
    let repo = helmfile_repo(&format!(
        "repositories: [{{name: r, url: '{}'}}]
releases:
- {{name: local, chart: ./chart, dependencies: [{{chart: r/extra, version: 1.0.0}}]}}
- {{name: remote, chart: r/demo, dependencies: [{{chart: r/extra, version: ^1}}]}}",
        charts.url()
    ));
    let ours = render(&Sidecar::start(), &repo);
    assert_eq!(ours.config("local-extra", "version"), "1.0.0");
    ours.assert_same_as(&oracle::helmfile(Helm::V4, &repo).objects());
}

#[test]
fn repositories_that_helmfile_skips_are_known_as_after_helmfile_repos() {
    let (charts, other) = (two_charts(), ChartRepository::start());
    charts.require("me:hunter2");
    other.publish_archive("demo", "1.0.0", package("demo", "1.0.0", "the operator's"));
    let config = format!("repositories: [{{name: r, url: '{}'}}]", other.url());
    let sidecar = Sidecar::builder().config(&config).start();
    let helmfile = |defaults: &str| {
        helmfile_repo(&format!(
            "helmDefaults: {{{defaults}}}
repositories: [{{name: r, url: '{}', username: me, password: hunter2}}]
releases: [{{name: web, chart: r/demo, version: 1.0.0}}]",
            charts.url()
        ))
    };
    let plain = helmfile("");
    let stock = oracle::helmfile(Helm::V4, &plain).objects();
    for defaults in ["skipDeps: true", "skipRefresh: true"] {
        render(&sidecar, &helmfile(defaults)).assert_same_as(&stock);
    }
    let app = App::new(&plain, ".").env("HELMFILE_TEMPLATE_OPTIONS", "--skip-deps");
    sidecar.generate(&app).unwrap().assert_same_as(&stock);
    assert_eq!(other.count(""), 0);

    // Again at a later commit, and with an alias that nobody declares.
    sidecar.generate(&app).unwrap().assert_same_as(&stock);
    let typo = helmfile_repo("releases: [{name: web, chart: nope/demo}]");
    let error = sidecar.generate(&App::new(&typo, ".")).unwrap_err();
    assert_has(&error, &["no repository is named nope"]);
}

fn private_registry() -> ChartRepository {
    let registry = ChartRepository::start();
    registry.push("a/demo", "1.0.0", package("demo", "1.0.0", "hello"));
    registry.require("me:hunter2");
    registry
}

fn from_registry(registry: &ChartRepository, defaults: &str, login: &str) -> Repo {
    helmfile_repo(&format!(
        "helmDefaults: {{{defaults}}}
repositories: [{{name: r, url: '{}/a', oci: true, plainHttp: true, {login}}}]
releases: [{{name: web, chart: r/demo, version: 1.0.0}}]",
        registry.host()
    ))
}

#[test]
fn a_skipped_registry_login_is_made_when_it_is_missed() {
    let registry = private_registry();
    let repo = from_registry(
        &registry,
        "skipDeps: true",
        "username: me, password: hunter2",
    );
    assert_eq!(
        render(&Sidecar::start(), &repo).config("web-demo", "version"),
        "1.0.0"
    );
}

#[test]
fn a_registry_config_gives_its_login_and_runs_no_helper() {
    let (registry, sidecar) = (private_registry(), Sidecar::start());
    let repo = from_registry(&registry, "", "registryConfig: logins.json");
    let auth = BASE64_STANDARD.encode("me:hunter2");
    let logins = json!({ "auths": { registry.host(): { "auth": auth } } });
    repo.write("logins.json", logins.to_string());
    let stock = oracle::helmfile(Helm::V4, &repo).objects();
    render(&sidecar, &repo).assert_same_as(&stock);
    repo.write(
        "logins.json",
        format!("\u{feff}{logins:#}").replace('\n', "\r\n"),
    );
    render(&sidecar, &repo).assert_same_as(&stock);

    repo.write("logins.json", r#"{"credsStore": "pass"}"#);
    let error = sidecar.generate(&App::new(&repo, ".")).unwrap_err();
    assert_has(&error, &["401", "no credentials were sent"]);
}

#[test]
fn a_hook_lists_searches_and_removes_repositories() {
    let charts = two_charts();
    charts.publish("demo", "1.2.0").require("me:hunter2");
    let repo = helmfile_repo(&format!(
        "repositories: [{{name: r, url: '{}', username: me, password: hunter2}}]
hooks: [{{events: [prepare], command: bash, args: [hook.sh, '{0}']}}]
releases: [{{name: web, chart: ./chart, set: [{{name: greeting, file: said}}]}}]",
        charts.url()
    ));
    repo.write(
        "hook.sh",
        "set -e; exec >said
        helm repo add second $1 --username me --password hunter2 >&2
        helm repo list | awk '{print $1, $2}'
        helm repo list -o json
        helm repo ls -o yaml | tr -d '\"'
        helm repo remove second >&2
        helm search repo demo --versions
        helm search repo r/extra -o json",
    );
    let ours = render(&Sidecar::start(), &repo);
    assert_has(
        ours.config("web", "greeting"),
        &["second http", "r/demo", "1.2.0"],
    );
    ours.assert_same_as(&oracle::helmfile(Helm::V4, &repo).objects());
}

#[test]
fn the_operator_names_a_repository_for_its_projects() {
    let (charts, files) = (two_charts(), Repo::new());
    charts.require("me:hunter2");
    files.write("password", "hunter2\n");
    let entry = json!({
        "name": "r", "url": charts.url(), "projects": ["default"],
        "username": "me", "passwordFile": files.join("password"),
    });
    let config = json!({ "repositories": [entry] }).to_string();
    let sidecar = Sidecar::builder().config(&config).start();
    let repo = helmfile_repo(
        "releases: [{name: web, chart: r/demo, dependencies: [{chart: r/extra, version: 1.0.0}]}]",
    );
    assert_eq!(render(&sidecar, &repo).len(), 2);
    let chart = App::new(&files, ".").param("chart", "r/demo");
    assert_eq!(
        sidecar.generate(&chart).unwrap().names(),
        ["ConfigMap/app-demo"]
    );

    let stranger = App::new(&repo, ".").project("shop");
    assert_has(
        &sidecar.generate(&stranger).unwrap_err(),
        &["no repository is named r"],
    );
}

#[test]
fn the_operators_git_login_serves_its_url_and_its_projects() {
    let (library, host) = (Repo::new(), ChartRepository::start());
    library.chart("chart").commit();
    library.git(["update-server-info"]);
    let git_dir = library.join(".git");
    host.intercept(move |request| {
        let file = request.path.split_once(".git/")?.1.split('?').next()?;
        Some(match std::fs::read(git_dir.join(file)) {
            _ if request.basic().as_deref() != Some("me:hunter2-token") => Reply::challenge(),
            Ok(bytes) => Reply::new(200, bytes),
            Err(_) => Reply::new(404, ""),
        })
    });
    library
        .write("right", "\u{feff}hunter2-token\r\n")
        .write("wrong", "outdated");
    let entry = |path: &str, file: &str| {
        json!({
            "url": format!("{}{path}", host.url()), "git": true, "projects": ["default"],
            "username": "me", "passwordFile": library.join(file),
        })
    };
    let entries = [entry("/org/team", "right"), entry("/org", "wrong")];
    let config = json!({ "ports": [host.port()], "repositories": entries });
    let sidecar = Sidecar::builder().config(&config.to_string()).start();
    let from = |path: &str| {
        let chart = format!("git::{}/{path}/charts.git@chart?ref=main", host.url());
        helmfile_repo(&format!("releases: [{{name: web, chart: '{chart}'}}]"))
    };
    let (below, beside) = (from("org/team"), from("other"));
    assert_eq!(render(&sidecar, &below).config("web", "greeting"), "hello");
    for app in [
        App::new(&below, ".").project("shop"),
        App::new(&beside, "."),
    ] {
        assert_has(
            &sidecar.generate(&app).unwrap_err(),
            &["could not read Username"],
        );
    }
    assert!(!sidecar.logs().contains("hunter2-token"));
}
