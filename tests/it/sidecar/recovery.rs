//! A fault neither spreads to other apps nor outlasts its cause.

use super::faults::{ENDLESS_TEMPLATE, timeout_in};
use super::fixture::*;
use super::memory::capped;
use crate::support::http_server::{HttpServer, Reply};
use crate::support::{App, Moto, Sidecar, assert_has, tiphys};

#[test]
fn apps_that_wait_for_a_stalled_repository_or_kms_leave_room_for_others() {
    let moto = Moto::shared();
    let stalled = HttpServer::listen(None, |_, _| None);
    let (_repo, remote) = helmfile(&format!(
        "repositories: [{{name: r, url: '{}'}}]\nreleases: [{{name: web, chart: r/web}}]",
        stalled.url()
    ));
    let (repo, encrypted) = chart();
    repo.encrypted("secrets.yaml", "password: from-kms\n", &moto.create_key());
    let (_repo, git) = helmfile(&format!(
        "releases: [{{name: web, chart: 'git::{}/charts.git@web?ref=main'}}]",
        stalled.url()
    ));
    let config = format!("limits: {{activeRequests: 2}}\nports: [{}]", stalled.port());
    for app in [remote, encrypted, git] {
        let builder = Sidecar::builder().config(&config);
        let sidecar = capped(
            builder
                .envs(moto.env())
                .env("AWS_ENDPOINT_URL", stalled.url()),
        );
        let active = || sidecar.metric("tiphys_requests_active", &[]);
        let waiting = [(); 3].map(|()| Pending::start(sidecar.plugin(), &app));
        sidecar.wait_until(|| active() == 3.0);
        assert_still_serves(&sidecar);
        drop(waiting);
        wait_until_clean(&sidecar);
    }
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
