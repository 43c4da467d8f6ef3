//! What the store saves, and that it never gives a wrong answer.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tiphys::config::{CacheUse, Scope};

use super::{fetch, remote, session, session_in, version};
use crate::support::chart_repository::package;
use crate::support::http_server::Reply;
use crate::support::*;

fn setup() -> (ChartRepository, Repo, Sidecar) {
    let charts = ChartRepository::start();
    charts.publish("demo", "1.0.0");
    (charts, Repo::new(), Sidecar::start())
}

fn entries(sidecar: &Sidecar) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(sidecar.cache_dir().join("charts"))
        .into_iter()
        .flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn many_apps_cost_one_fetch_and_a_stored_pin_none() {
    let (charts, repo, sidecar) = setup();
    let app = remote(&repo, &charts.url(), "1.0.0").param("release-name", "app");
    std::thread::scope(|threads| {
        for number in 0..6 {
            let (app, sidecar) = (app.clone().name(&format!("app{number}")), &sidecar);
            threads.spawn(move || assert_eq!(version(sidecar.generate(&app)), "1.0.0"));
        }
    });
    assert_eq!((charts.count("index.yaml"), charts.count(".tgz")), (1, 1));

    let another = Sidecar::builder()
        .env("TIPHYS_CACHE_DIR", sidecar.cache_dir())
        .start();
    assert_eq!(version(another.generate(&app)), "1.0.0");
    assert_eq!(charts.count(""), 2);
    assert_eq!(
        another.metric(
            "tiphys_cache_lookups_total",
            &[("cache", "chart"), ("result", "hit")]
        ),
        1.0
    );
}

#[test]
fn a_hard_refresh_sees_a_new_version() {
    let (charts, repo, sidecar) = setup();
    let app = remote(&repo, &charts.url(), "^1");
    assert_eq!(
        version(sidecar.generate(&app.clone().revision("a"))),
        "1.0.0"
    );
    charts.publish("demo", "1.1.0");
    assert_eq!(
        version(sidecar.generate(&app.clone().revision("b"))),
        "1.0.0"
    );
    assert_eq!(charts.count(""), 2);
    assert_eq!(
        version(sidecar.generate(&app.clone().revision("b"))),
        "1.1.0"
    );
    assert_eq!(
        version(sidecar.generate(&app.clone().revision("c"))),
        "1.1.0"
    );
    charts.publish("demo", "1.2.0");
    assert_eq!(
        version(sidecar.generate(&app.param("cache", "false"))),
        "1.2.0"
    );
}

#[test]
fn a_hard_refresh_sees_a_pinned_version_that_was_replaced() {
    let (charts, repo, sidecar) = setup();
    let app = remote(&repo, &charts.url(), "1.0.0").revision("a");
    let greeting = || {
        sidecar
            .generate(&app)
            .unwrap()
            .config("app-demo", "greeting")
            .to_owned()
    };
    assert_eq!([greeting(), greeting()], ["hello", "hello"]);
    assert_eq!((charts.count("index.yaml"), charts.count(".tgz")), (2, 1));
    charts.publish_archive("demo", "1.0.0", package("demo", "1.0.0", "again"));
    assert_eq!(greeting(), "again");
}

#[test]
fn a_version_published_a_moment_ago_is_found() {
    let (charts, repo, sidecar) = setup();
    let render = |wanted| sidecar.generate(&remote(&repo, &charts.url(), wanted));
    render("1.0.0").unwrap();
    charts.publish("demo", "1.0.1");
    assert_eq!(version(render("1.0.1")), "1.0.1");
    assert_has(
        &render("3.0.0").unwrap_err(),
        &["no version of demo", "matches 3.0.0", "1.0.1, 1.0.0"],
    );
}

#[test]
fn a_repository_that_is_down_fails_only_what_is_not_pinned_and_stored() {
    let (charts, repo, sidecar) = setup();
    let [pinned, range] =
        ["1.0.0", "^1"].map(|wanted| remote(&repo, &charts.url(), wanted).revision("a"));
    sidecar.generate(&pinned).unwrap();
    sidecar.generate(&range).unwrap();
    charts.intercept(|_| Some(Reply::new(503, "")));
    assert_eq!(
        version(sidecar.generate(&pinned.clone().param("cache", "false"))),
        "1.0.0"
    );
    assert_has(
        &sidecar
            .generate(&range.param("cache", "false"))
            .unwrap_err(),
        &["index.yaml answered 503"],
    );
    // A refusal is no outage.
    charts.intercept(|_| Some(Reply::challenge()));
    assert_has(
        &sidecar
            .generate(&pinned.param("cache", "false"))
            .unwrap_err(),
        &["answered 401"],
    );
}

#[test]
fn a_refresh_gives_up_on_a_silent_repository_before_its_deadline() {
    let (charts, cache) = (ChartRepository::start(), scratch());
    charts.publish("demo", "1.0.0").publish("demo", "2.0.0");
    let both = |session| {
        ["1.0.0", "2.0.0"].map(|wanted| fetch(&session, &charts.url(), wanted).unwrap().version)
    };
    both(session(cache.path(), ""));
    let gate = Arc::new(Mutex::new(()));
    let (waiting, _closed) = (gate.clone(), gate.lock().unwrap());
    charts.intercept(move |_| waiting.lock().ok().and(None));
    let mut scope = Scope::new(Arc::default(), "default");
    (scope.cache, scope.deadline) = (
        CacheUse::Refresh,
        Some(Instant::now() + Duration::from_secs(3)),
    );
    assert_eq!(both(session_in(cache.path(), &scope)), ["1.0.0", "2.0.0"]);
    // The second chart does not wait again.
    assert!(charts.count("index.yaml") <= 2);
}

#[test]
fn damaged_entries_are_fetched_again() {
    let (charts, repo, sidecar) = setup();
    let app = remote(&repo, &charts.url(), "1.0.0");
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes[40] ^= 1,
        |bytes| bytes.truncate(50),
        Vec::clear,
    ];
    sidecar.generate(&app).unwrap();
    for (round, damage) in (2..).zip(damages) {
        for path in entries(&sidecar) {
            let mut bytes = std::fs::read(&path).unwrap();
            damage(&mut bytes);
            std::fs::write(path, bytes).unwrap();
        }
        assert_eq!(version(sidecar.generate(&app)), "1.0.0");
        assert_eq!(charts.count(".tgz"), round);
    }
}

#[test]
fn the_store_stays_under_its_cap_and_bypass_keeps_nothing() {
    let (charts, repo) = (ChartRepository::start(), Repo::new());
    let sidecar = Sidecar::builder()
        .config("limits: {chartStoreSize: 20Ki}")
        .start();
    charts.publish("demo", "1.0.0");
    sidecar
        .generate(&remote(&repo, &charts.url(), "1.0.0").param("cache", "false"))
        .unwrap();
    assert_eq!(entries(&sidecar).len(), 0);
    for wanted in ["1.0.1", "1.0.2", "1.0.3", "1.0.4"] {
        charts.publish("demo", wanted);
        assert_eq!(
            version(sidecar.generate(&remote(&repo, &charts.url(), wanted))),
            wanted
        );
    }
    let size: u64 = entries(&sidecar)
        .iter()
        .map(|path| path.metadata().unwrap().len().next_multiple_of(4096))
        .sum();
    assert_eq!(size, 20 << 10, "each file takes a whole block");
}

#[test]
fn an_unusable_cache_directory_fails_nothing() {
    let (charts, repo) = (ChartRepository::start(), Repo::new());
    charts.publish("demo", "1.0.0");
    repo.write("file", "");
    let sidecar = Sidecar::builder()
        .env("TIPHYS_CACHE_DIR", repo.join("file/cache"))
        .start();
    for _ in 0..2 {
        assert_eq!(
            version(sidecar.generate(&remote(&repo, &charts.url(), "1.0.0"))),
            "1.0.0"
        );
    }
    assert_eq!(
        sidecar
            .logs()
            .matches("charts are not being stored")
            .count(),
        1
    );
}

#[test]
fn one_alias_for_two_repositories_is_never_confused() {
    let (sidecar, repo) = (Sidecar::start(), Repo::new());
    let both = ["first", "second"].map(|greeting| {
        let charts = ChartRepository::start();
        charts.publish_archive("demo", "1.0.0", package("demo", "1.0.0", greeting));
        let helmfile = format!(
            "repositories: [{{name: stable, url: '{}'}}]\nreleases: [{{name: {greeting}, chart: stable/demo, version: 1.0.0}}]",
            charts.url()
        );
        repo.write(format!("{greeting}/helmfile.yaml"), helmfile);
        (greeting, charts)
    });
    for (name, _) in &both {
        let objects = sidecar.generate(&App::new(&repo, name)).unwrap();
        assert_eq!(objects.config(&format!("{name}-demo"), "greeting"), *name);
    }
}
