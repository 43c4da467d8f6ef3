//! Indexes and archives as servers really send them.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{fetch, session};
use crate::support::chart_repository::package;
use crate::support::http_server::Reply;
use crate::support::*;

fn demo() -> ChartRepository {
    let charts = ChartRepository::start();
    charts.publish("demo", "1.0.0");
    charts
}

fn fetch_afresh(charts: &ChartRepository, config: &str) -> Result<String, String> {
    let cache = scratch();
    Ok(fetch(&session(cache.path(), config), &charts.url(), "1.0.0")?.version)
}

#[test]
fn helms_own_yaml_and_json_indexes_are_read() {
    let (charts, repo) = (demo(), Repo::new());
    repo.write("demo-1.0.0.tgz", charts.file("/demo-1.0.0.tgz"));
    for flags in [&[][..], &["--json"], &["--url", &charts.url()]] {
        Cmd::tool("helm")
            .args(["repo", "index", "."])
            .args(flags)
            .dir(&repo)
            .ok();
        charts.put(
            "/index.yaml",
            std::fs::read(repo.join("index.yaml")).unwrap(),
        );
        assert_eq!(fetch_afresh(&charts, "").unwrap(), "1.0.0");
    }
    assert_eq!(charts.count("index.yaml"), 3);
}

#[test]
fn a_long_index_that_turns_unusual_late_is_read_again() {
    let charts = demo();
    let index = String::from_utf8(charts.file("/index.yaml")).unwrap();
    let filler = format!("  - {{}}\n    # {}\n", "x".repeat(1000))
        .replace("{}", "version: 0.0.1\n    urls:\n    - a");
    let index = index.replace(
        "entries:\n",
        &format!("entries:\n  filler:\n{}", filler.repeat(1200)),
    );
    charts.put(
        "/index.yaml",
        index.replace("urls:\n    - demo-1.0.0.tgz", "urls: [demo-1.0.0.tgz]"),
    );
    assert_eq!(fetch_afresh(&charts, "").unwrap(), "1.0.0");
    assert_eq!(charts.count("index.yaml"), 2);
}

#[test]
fn an_index_is_inflated_and_an_archive_is_not() {
    let charts = demo();
    let mut zip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zip.write_all(&charts.file("/index.yaml")).unwrap();
    let (index, archive) = (zip.finish().unwrap(), charts.file("/demo-1.0.0.tgz"));
    charts.intercept(move |request| {
        let body = if request.path.ends_with(".tgz") {
            &archive
        } else {
            &index
        };
        Some(Reply::new(200, body.clone()).header("Content-Encoding", "gzip"))
    });
    assert_eq!(fetch_afresh(&charts, "").unwrap(), "1.0.0");
}

#[test]
fn passing_faults_are_retried() {
    let (charts, seen) = (demo(), AtomicUsize::new(0));
    charts.intercept(move |_| match seen.fetch_add(1, Ordering::Relaxed) {
        // Cut short, where it would read as an index without charts.
        0 => Some(Reply::new(200, "apiVersion: v1\n").header("Content-Length", "500")),
        2 => Some(Reply::new(429, "")),
        _ => None,
    });
    assert_eq!(fetch_afresh(&charts, "").unwrap(), "1.0.0");
    assert_eq!((charts.count("index.yaml"), charts.count(".tgz")), (2, 2));
}

#[test]
fn faults_name_the_cause() {
    let charts = demo();
    let error = |config| fetch_afresh(&charts, config).unwrap_err();
    assert_has(
        &error("limits: {indexSize: 50}"),
        &["index.yaml is larger than 50 bytes", "limits.indexSize"],
    );
    assert_has(
        &error("limits: {chartSize: 50}"),
        &["demo-1.0.0.tgz is larger", "limits.chartSize"],
    );
    charts.put("/demo-1.0.0.tgz", package("demo", "0.9.0", "swapped"));
    assert_has(
        &error(""),
        &["demo-1.0.0.tgz does not match its published digest"],
    );
    charts.publish_archive("demo", "1.0.0", b"<html>".into());
    assert_has(&error(""), &["is not a valid chart archive"]);
    charts.put("/index.yaml", "apiVersion: v1\nentries: {}\n");
    assert_has(&error(""), &["chart demo is not in the repository"]);
    charts.put("/index.yaml", "<html>Sign in</html>");
    assert_has(&error(""), &["is not a chart repository's index"]);
    charts.intercept(|_| Some(Reply::new(302, "").header("Location", "/again")));
    assert_has(&error(""), &["redirects more than 10 times"]);
}

#[test]
fn an_index_may_point_into_a_registry() {
    let (charts, registry) = (ChartRepository::start(), ChartRepository::start());
    registry.push("a/demo", "1.0.0", package("demo", "1.0.0", "hello"));
    charts.list(
        "demo",
        "1.0.0",
        &format!("oci://{}/a/demo:1.0.0", registry.host()),
        b"",
    );
    let config = format!(
        "repositories: [{{url: 'oci://{}', plainHttp: true}}]",
        registry.host()
    );
    let cache = scratch();
    for _ in 0..2 {
        assert_eq!(
            fetch(&session(cache.path(), &config), &charts.url(), "1.0.0")
                .unwrap()
                .version,
            "1.0.0"
        );
    }
    assert_eq!((charts.count(""), registry.count("")), (1, 2));
}
