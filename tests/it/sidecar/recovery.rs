//! A fault neither spreads to other apps nor outlasts its cause.

use super::faults::{ENDLESS_TEMPLATE, timeout_in};
use super::fixture::*;
use super::memory::capped;
use crate::support::http_server::{HttpServer, Reply};
use crate::support::{App, Moto, Repo, Sidecar, assert_has, tiphys};

/// While more requests for `app` wait for `stalled` than there are turns, another app is served.
fn assert_leaves_room(app: &App, stalled: &HttpServer, settings: &str) {
    let port = stalled.port();
    let config = format!("limits: {{activeRequests: 2}}\nports: [{port}]\n{settings}");
    let builder = Sidecar::builder()
        .config(&config)
        .envs(Moto::shared().env());
    let endpoints = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS"].map(|it| (it, stalled.url()));
    let sidecar = capped(builder.envs(endpoints));
    let waiting =
        ["a", "b", "c"].map(|name| Pending::start(sidecar.plugin(), &app.clone().name(name)));
    sidecar.wait_until(|| sidecar.metric("tiphys_requests_active", &[]) == 3.0);
    assert_still_serves(&sidecar);
    drop(waiting);
    wait_until_clean(&sidecar);
}

fn stalled() -> HttpServer {
    HttpServer::listen(None, |_, _| None)
}

#[test]
fn apps_that_wait_for_a_stalled_repository_or_kms_leave_room_for_others() {
    let stalled = stalled();
    let (_repo, remote) = helmfile(&format!(
        "repositories: [{{name: r, url: '{}'}}]\nreleases: [{{name: web, chart: r/web}}]",
        stalled.url()
    ));
    let (repo, encrypted) = chart();
    let key = Moto::shared().create_key();
    repo.encrypted("secrets.yaml", "password: from-kms\n", &key);
    let (_repo, git) = helmfile(&format!(
        "releases: [{{name: web, chart: 'git::{}/charts.git@web?ref=main'}}]",
        stalled.url()
    ));
    for app in [remote, encrypted, git] {
        assert_leaves_room(&app, &stalled, "");
    }
}

#[test]
fn kustomizations_that_wait_for_a_stalled_host_leave_room_for_others() {
    let (stalled, repo) = (stalled(), Repo::new());
    let resources = format!("resources: ['{}/base.yaml']", stalled.url());
    repo.write("kustomization.yaml", resources);
    assert_leaves_room(
        &App::new(&repo, ".").param("kind", "kustomize"),
        &stalled,
        "",
    );
}

#[test]
fn apps_that_wait_for_a_stalled_schema_or_sts_leave_room_for_others() {
    let stalled = stalled();
    let (repo, app) = chart();
    let schema = format!(r#"{{"$ref": "{}/schema.json"}}"#, stalled.url());
    repo.write("values.schema.json", schema);
    assert_leaves_room(&app, &stalled, "");

    let (_repo, app) = helmfile("releases: [{name: web, chart: ./chart}]");
    let role = format!("arn:aws:iam::{}:role/stalled", Moto::ACCOUNT);
    let projects = format!("projects: {{default: {{awsCredentials: true, role: '{role}'}}}}");
    assert_leaves_room(&app, &stalled, &projects);
}

#[test]
fn waiting_requests_do_not_use_up_a_low_soft_limit_on_open_files() {
    let (stalled, repo) = (stalled(), Repo::new());
    repo.write("values.yaml", "");
    let app = App::new(&repo, ".").param("chart", "web");
    let app = app.param("chart-repo", &stalled.url());
    let sidecar = capped(User::Ourselves.sidecar_by("ulimit -Sn 64 && exec $TIPHYS serve"));
    let _waiting = [(); 32].map(|()| Pending::start(sidecar.plugin(), &app));
    sidecar.wait_until(|| {
        assert!(!sidecar.logs().contains("Too many open files"));
        sidecar.metric("tiphys_requests_active", &[]) == 32.0
    });
    assert_still_serves(&sidecar);
}

#[test]
fn a_retry_after_a_deadline_keeps_what_was_finished() {
    let (repo, app) =
        helmfile("releases:\n- {name: fine, chart: ./chart}\n- {name: slow, chart: ./slow}\n");
    repo.chart("slow");
    let app = app.revision("one");
    let sidecar = capped(Sidecar::builder().env("TIPHYS_CONCURRENCY", "1"));
    let runs = || sidecar.metric("tiphys_helm_runs_total", &[]);
    // The sidecar goes by the revision's name, so the files can stand in for a passing fault.
    let times_out_and_recovers = || {
        repo.write("slow/templates/endless.yaml", ENDLESS_TEMPLATE);
        let step = "helm template for release slow";
        timeout_in(step, &sidecar, |plugin| Pending::start(plugin, &app));
        wait_until_clean(&sidecar);
        repo.write("slow/templates/endless.yaml", format!("# {}", runs()));
        let before = runs();
        sidecar.generate(&app).unwrap();
        assert_eq!(runs() - before, 1.0);
    };
    times_out_and_recovers();
    let before = runs();
    sidecar.generate(&app).unwrap();
    assert_eq!(runs() - before, 2.0, "a hard refresh");
    // This time it is the hard refresh that fails.
    times_out_and_recovers();
}

#[test]
fn the_second_side_of_a_diff_is_no_hard_refresh() {
    let (repo, _) = chart();
    let random = "kind: Thing\nmetadata: {name: a}\nspec: {{ randAlpha 20 }}\n";
    repo.write("templates/random.yaml", random).commit();
    assert_eq!(
        tiphys(["diff", "HEAD", "--sandbox", "--app=a"])
            .dir(&repo)
            .ok(),
        ""
    );
}

#[test]
fn an_answer_of_kms_without_a_whole_key_is_not_kept() {
    let moto = Moto::shared();
    let (repo, _) = chart();
    repo.encrypted("secrets.yaml", "password: from-kms\n", &moto.create_key());
    let kms = HttpServer::listen(None, |_, earlier| {
        Some(Reply::new(
            200,
            ["{}", r#"{"Plaintext": "c2hvcnQ="}"#, "{}"][earlier],
        ))
    });
    let builder = Sidecar::builder().envs(moto.env());
    let sidecar = capped(builder.env("AWS_ENDPOINT_URL", kms.url()));
    for cause in ["holds no key", "damaged", "holds no key"] {
        let error = sidecar.generate(&App::new(&repo, ".")).unwrap_err();
        assert_has(&error, &["secrets.yaml", cause]);
    }
}
