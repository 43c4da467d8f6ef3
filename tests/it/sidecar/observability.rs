//! Probes, logs and metrics.

use super::fixture::*;
use crate::support::{AgeKey, Key, Sidecar, assert_has};

#[test]
fn readiness_follows_the_socket() {
    let sidecar = Sidecar::start();
    assert_eq!(sidecar.get("/healthz"), Some((200, "ok\n".into())));
    assert_eq!(sidecar.get("/nothing").unwrap().0, 404);
    std::fs::remove_file(sidecar.sockets().join("helmfile.sock")).unwrap();
    let (status, reason) = sidecar.get("/readyz").unwrap();
    assert_eq!(status, 503);
    assert_has(&reason, &["socket has been removed"]);
}

#[test]
fn each_request_gives_one_log_line_and_is_counted() {
    let key = AgeKey::new();
    let (repo, app) =
        helmfile("releases:\n- {name: web, chart: ./chart, secrets: [secrets.yaml]}\n");
    repo.encrypted("secrets.yaml", "password: never-logged\n", &key);
    let app = app
        .name("shop\n{forged}")
        .project("payments")
        .revision("abc123");
    let sidecar = Sidecar::builder()
        .envs(key.env())
        .env("TIPHYS_LOG_LEVEL", "debug")
        .start();
    sidecar.generate(&app).unwrap();
    let error = sidecar
        .generate(&app.clone().param("enviroment", "x"))
        .unwrap_err();
    sidecar.plugin().parameters(&app).unwrap();

    let [good, bad, announced] = &logged(&sidecar, "request")[..] else {
        panic!("not three lines");
    };
    for (field, value) in [
        ("method", "generate"),
        ("outcome", "ok"),
        ("project", "payments"),
        ("app", "shop\n{forged}"),
        ("revision", "abc123"),
    ] {
        assert_eq!(good[field], value);
    }
    let millis = |field: &str| good[field].as_u64().unwrap();
    assert!(millis("helm_ms") > 0 && (1..=millis("total_ms")).contains(&millis("helmfile_ms")));
    assert!(bad["level"] == "WARN" && bad["outcome"] == "error" && bad["error"] == error);
    assert_eq!(announced["method"], "parameters");

    for outcome in ["ok", "error"] {
        let labels = [("project", "payments"), ("outcome", outcome)];
        assert_eq!(sidecar.metric("tiphys_renders_total", &labels), 1.0);
    }
    for (phase, count) in [
        ("total", 2.0),
        ("upload", 2.0),
        ("helmfile", 1.0),
        ("decrypt", 1.0),
        ("helm", 1.0),
        ("manifests", 1.0),
    ] {
        let seen = sidecar.metric("tiphys_phase_duration_seconds_count", &[("phase", phase)]);
        assert_eq!(seen, count, "{phase}");
    }
    assert!(!(sidecar.logs() + &sidecar.metrics()).contains("never-logged"));
}

#[test]
fn a_text_log_keeps_a_request_on_one_line() {
    let sidecar = Sidecar::builder().env("TIPHYS_LOG_FORMAT", "text").start();
    let (_repo, app) = chart();
    sidecar
        .generate(&app.name("a\nforged").param("release-name", "web"))
        .unwrap();
    assert_has(
        &sidecar.logs(),
        &[r#"outcome="ok" project="default" app="a\nforged""#],
    );
}
