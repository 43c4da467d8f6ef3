//! Repositories and registries that helm gets along with.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::{helmfile_repo, two_charts};
use crate::support::chart_repository::package;
use crate::support::http_server::Reply;
use crate::support::*;

fn remote(repo: &Repo, url: &str, version: &str) -> App {
    App::new(repo, ".")
        .param("chart", "demo")
        .param("chart-repo", url)
        .param("chart-version", version)
}

fn by_helm(url: &str, version: &str) -> Objects {
    let args = [
        "template",
        "app",
        "demo",
        "--repo",
        url,
        "--version",
        version,
    ];
    Cmd::tool("helm").args(args).objects()
}

#[test]
fn a_stale_digest_is_a_warning_if_the_same_chart_comes_twice() {
    let (charts, repo, sidecar) = (two_charts(), Repo::new(), Sidecar::start());
    charts.put("/demo-1.0.0.tgz", package("demo", "1.0.0", "repacked"));
    let app = remote(&repo, &charts.url(), "1.0.0");
    let ours = sidecar.generate(&app).unwrap();
    assert_eq!(charts.count(".tgz"), 2);
    let error = sidecar
        .generate(&app.clone().param("strict", "true"))
        .unwrap_err();
    assert_has(&error, &["demo-1.0.0.tgz is not the archive whose digest"]);
    assert_eq!(charts.count(".tgz"), 2, "a stored chart warns too");
    ours.assert_same_as(&by_helm(&charts.url(), "1.0.0"));

    let sent = AtomicUsize::new(0);
    charts.intercept(move |request| {
        let greeting = format!("take-{}", sent.fetch_add(1, Ordering::Relaxed));
        let archive = package("demo", "1.0.0", &greeting);
        request
            .path
            .ends_with(".tgz")
            .then(|| Reply::new(200, archive))
    });
    let error = sidecar.generate(&app.param("cache", "false")).unwrap_err();
    assert_has(&error, &["does not match its published digest"]);
}

#[test]
fn a_range_skips_the_entries_that_helm_skips() {
    let (charts, repo, sidecar) = (two_charts(), Repo::new(), Sidecar::start());
    charts.publish("demo", "1.1.0");
    let app = remote(&repo, &charts.url(), "^1").param("cache", "false");
    for (fields, version) in [
        ("apiVersion: v2", "1.0.0"),
        ("name: a/demo", "1.0.0"),
        ("name: demo\n    type: plugin", "1.0.0"),
        (
            "name: demo\n    dependencies:\n    - name: a\n      alias: a.b",
            "1.0.0",
        ),
        ("name: demo\n    maintainers:\n    - null", "1.0.0"),
        (
            "name: other\n    type: application\n    dependencies:\n    - name: a\n    - name: a",
            "1.1.0",
        ),
    ] {
        let index = format!(
            "apiVersion: v1\nentries:\n  demo:\n  - {fields}\n    version: 1.1.0\n    urls:\n    - demo-1.1.0.tgz\n  \
             - name: demo\n    version: 1.0.0\n    urls:\n    - demo-1.0.0.tgz\n"
        );
        for text in [Objects::parse(&index)[0].to_string(), index.clone()] {
            charts.put("/index.yaml", text);
            let ours = sidecar.generate(&app).unwrap();
            assert_eq!(ours.config("app-demo", "version"), version, "{fields}");
        }
        assert_eq!(
            by_helm(&charts.url(), "^1").config("app-demo", "version"),
            version,
            "{fields}"
        );
    }
}

#[test]
fn an_archive_is_asked_for_as_helm_asks() {
    let (charts, repo) = (two_charts(), Repo::new());
    charts.intercept(|request| {
        let wanted = request
            .header("accept")
            .contains("application/octet-stream");
        (request.path.ends_with(".tgz") && !wanted).then(|| Reply::new(200, "{}"))
    });
    let ours = Sidecar::start().generate(&remote(&repo, &charts.url(), "1.0.0"));
    ours.unwrap()
        .assert_same_as(&by_helm(&charts.url(), "1.0.0"));
}

#[test]
fn retry_after_is_waited_for_unless_the_deadline_comes_first() {
    let (charts, repo, sidecar) = (two_charts(), Repo::new(), Sidecar::start());
    let first = Mutex::new(None);
    charts.intercept(move |_| {
        let since = first
            .lock()
            .unwrap()
            .get_or_insert_with(Instant::now)
            .elapsed();
        (since < Duration::from_secs(2)).then(|| Reply::new(429, "").header("Retry-After", "2"))
    });
    let app = remote(&repo, &charts.url(), "^1").param("cache", "false");
    sidecar.generate(&app).unwrap();
    assert_eq!(charts.count("index.yaml"), 2);

    for (asked, later) in (3..).zip(["3600", "Fri, 31 Dec 2100 23:59:59 GMT"]) {
        charts.intercept(move |_| Some(Reply::new(429, "").header("Retry-After", later)));
        assert_has(&sidecar.generate(&app).unwrap_err(), &["answered 429"]);
        assert_eq!(charts.count("index.yaml"), asked, "{later}");
    }
}

#[test]
fn a_registry_may_want_another_scope_for_its_tags() {
    let (registry, repo) = (ChartRepository::start(), Repo::new());
    registry.push("a/demo", "1.0.0", package("demo", "1.0.0", "hello"));
    registry.put("/v2/a/demo/tags/list", r#"{"tags": ["1.0.0"]}"#);
    let realm = registry.url();
    registry.intercept(move |request| {
        if let Some(query) = request.path.strip_prefix("/token?") {
            return Some(Reply::new(
                200,
                serde_json::json!({ "token": query }).to_string(),
            ));
        }
        let action = if request.path.contains("/tags/") {
            "metadata_read"
        } else {
            "pull"
        };
        let challenge = format!(
            r#"Bearer realm="{realm}/token",service="s",scope="repository:a/demo:{action}""#
        );
        let granted = request.header("authorization").contains(action);
        (!granted).then(|| Reply::new(401, "").header("WWW-Authenticate", challenge))
    });
    let url = format!("oci://{}/a", registry.host());
    let config = format!("repositories: [{{url: '{url}', plainHttp: true}}]");
    let ours = Sidecar::builder()
        .config(&config)
        .start()
        .generate(&remote(&repo, &url, "^1"));
    let helm = Cmd::tool("helm").args([
        "template",
        "app",
        &format!("{url}/demo"),
        "--version=^1",
        "--plain-http",
    ]);
    let stock = helm.ok();
    ours.unwrap()
        .assert_same_as(&Objects::parse(&stock[stock.find("---").unwrap()..]));
}

#[test]
fn an_archive_that_is_cut_short_is_never_stored() {
    let (charts, repo, sidecar) = (ChartRepository::start(), Repo::new(), Sidecar::start());
    let filler: String = std::iter::repeat_with(fastrand::alphabetic)
        .take(200_000)
        .collect();
    let whole = package("demo", "1.0.0", &filler);
    charts
        .put(
            "/index.yaml",
            "{apiVersion: v1, entries: {demo: [{name: demo, version: 1.0.0, urls: [d.tgz]}]}}",
        )
        .put("/d.tgz", &whole[..whole.len() / 2]);
    let app = remote(&repo, &charts.url(), "1.0.0");
    assert_has(
        &sidecar.generate(&app).unwrap_err(),
        &["d.tgz", "is not a valid chart archive"],
    );
    charts.put("/d.tgz", whole);
    assert_eq!(
        sidecar
            .generate(&app)
            .unwrap()
            .config("app-demo", "greeting"),
        filler
    );
}

#[test]
fn a_decrypted_token_in_a_path_does_not_reach_the_store() {
    const TOKEN: &str = "Zq8tokenX4mP";
    let (charts, key) = (ChartRepository::start(), AgeKey::new());
    let (archive, path) = (
        package("demo", "1.0.0", "hello"),
        format!("/{TOKEN}/demo-1.0.0.tgz"),
    );
    charts.list(
        "demo",
        "1.0.0",
        &format!("{}{path}", charts.url()),
        &archive,
    );
    charts
        .put(&path, archive)
        .put(&format!("/{TOKEN}/index.yaml"), charts.file("/index.yaml"));
    let repo = helmfile_repo(&format!(
        "environments: {{default: {{secrets: [s.yaml]}}}}
---
repositories: [{{name: r, url: '{}/{{{{ .Values.token }}}}'}}]
releases: [{{name: web, chart: r/demo, version: 1.0.0}}]",
        charts.url()
    ));
    repo.encrypted("s.yaml", &format!("token: {TOKEN}\n"), &key);
    let sidecar = Sidecar::builder().envs(key.env()).start();
    for _ in 0..2 {
        sidecar.generate(&App::new(&repo, ".")).unwrap();
    }
    assert_eq!(charts.count(TOKEN), 2, "the second render uses the store");
    let entries = std::fs::read_dir(sidecar.cache_dir().join("charts")).unwrap();
    let entries: Vec<_> = entries
        .map(|entry| std::fs::read(entry.unwrap().path()).unwrap())
        .collect();
    assert_eq!(entries.len(), 3);
    assert!(
        entries
            .iter()
            .all(|bytes| !String::from_utf8_lossy(bytes).contains(TOKEN))
    );
}
