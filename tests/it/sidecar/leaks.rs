//! Ways in which a secret, or the right to one, could get out.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::faults::timeout_in;
use super::fixture::*;
use super::memory::capped;
use crate::support::http_server::{HttpServer, Reply};
use crate::support::{AgeKey, ChartRepository, Key, Sidecar, assert_has, scratch};

const SECRET: &str = "Zq8vLm2XwPe7Rt4KyNb6Hd9Gs3";
const WITH_SECRET: &str = "environments: {default: {secrets: [s.yaml]}}\n---\n";

#[test]
fn the_start_of_a_secret_is_masked_from_seven_characters_on() {
    let key = AgeKey::new();
    let cuts =
        r#"{{ $p := .Values.pw }}{{ fail (print "<" (trunc 7 $p) "|" (trunc 19 $p) "tail>") }}"#;
    let (repo, app) = helmfile(&format!("{WITH_SECRET}{cuts}"));
    repo.encrypted("s.yaml", &format!("pw: {SECRET}\n"), &key);
    let sidecar = capped(Sidecar::builder().envs(key.env()));
    let error = sidecar.generate(&app).unwrap_err();
    assert_has(&error, &["<***|***tail>"]);
    assert!(!(error + &sidecar.logs()).contains(&SECRET[..7]));
}

fn from_repository(url: &str) -> String {
    format!(
        "{WITH_SECRET}repositories: [{{name: r, url: '{url}/{{{{ .Values.pw }}}}'}}]\n\
         releases: [{{name: web, chart: r/web, version: 1.0.0}}]"
    )
}

#[test]
fn a_token_in_a_url_is_masked_in_the_deadlines_error() {
    let key = AgeKey::new();
    let slow = HttpServer::listen(None, |_, _| None);
    let (repo, app) = helmfile(&from_repository(&slow.url()));
    repo.encrypted("s.yaml", &format!("pw: {SECRET}\n"), &key);
    let sidecar = capped(Sidecar::builder().envs(key.env()));
    let error = timeout_in("index.yaml", &sidecar, |plugin| {
        Pending::start(plugin, &app)
    });
    assert_has(&error, &[&format!("{}/***/index.yaml", slow.url())]);
    assert_has(&sidecar.logs(), &["/***/index.yaml"]);
    assert!(slow.count(SECRET) > 0 && !(error + &sidecar.logs()).contains(SECRET));
}

#[test]
fn any_line_of_the_log_is_masked_but_the_audit_trail_cannot_be_blanked() {
    let key = AgeKey::new();
    for format in ["json", "text"] {
        let charts = ChartRepository::start();
        charts.publish("web", "1.0.0");
        for file in ["/index.yaml", "/web-1.0.0.tgz"] {
            charts.put(&format!("/{SECRET}{file}"), charts.file(file));
        }
        let (repo, app) = helmfile(&from_repository(&charts.url()));
        let values = format!("pw: {SECRET}\nteam: payments\nfile: s.yaml\n");
        repo.encrypted("s.yaml", &values, &key);
        let app = app.project("payments").revision("one");
        let builder = Sidecar::builder().env("TIPHYS_LOG_FORMAT", format);
        let sidecar = capped(builder.envs(key.env()));
        sidecar.generate(&app).unwrap();
        charts.intercept(|_| Some(Reply::new(503, "")));
        sidecar.generate(&app).unwrap();

        let logs = sidecar.logs();
        let line = |text: &str| logs.lines().find(|line| line.contains(text)).unwrap();
        assert_has(line("repository is down"), &["/***/index.yaml"]);
        assert_has(line("audit"), &["\"payments\"", "\"s.yaml\""]);
        assert!(!logs.contains(SECRET), "{logs}");
    }
}

#[test]
fn a_value_file_follows_redirects_only_to_listed_ports() {
    let inner = HttpServer::listen(None, |_, _| Some(Reply::new(200, "greeting: inner")));
    let target = inner.url();
    let outer = HttpServer::listen(None, move |request, _| {
        let next = match request.path.as_str() {
            "/v.yaml" => "/moved.yaml",
            _ => &target,
        };
        Some(Reply::new(302, "").header("Location", next))
    });
    let (_repo, app) = chart();
    let app = app.array("value-files", &[&format!("{}/v.yaml", outer.url())]);
    let sidecar = capped(Sidecar::builder().config(&format!("ports: [{}]", outer.port())));
    let error = sidecar.generate(&app).unwrap_err();
    let cause = format!("v.yaml redirects to port {}", inner.port());
    assert_has(&error, &[&cause, "`ports`"]);
    assert!(inner.requests().is_empty());

    sidecar.set_config(&format!("ports: [{}, {}]", outer.port(), inner.port()));
    let objects = sidecar.generate(&app).unwrap();
    assert_eq!(objects.config("app", "greeting"), "inner");
}

#[test]
fn a_configuration_that_says_nothing_keeps_the_last_policy() {
    let key = AgeKey::new();
    let (repo, app) = chart();
    repo.encrypted("secrets.yaml", "password: hunter2\n", &key);
    let sidecar = capped(Sidecar::builder().envs(key.env()).config("# none yet\n"));
    let is_valid = || sidecar.metric("tiphys_config_valid", &[]) == 1.0;
    sidecar.set_config("# still none\n");
    assert!(sidecar.generate(&app).is_ok() && is_valid());

    let blanks = [
        "# gone\n",
        "\u{feff}",
        "\u{feff}# a\r\n\r\n",
        "---\n",
        "--- # a\n...\n",
        "null",
        "~\n",
        "",
    ];
    for text in ["projects: {other: {}}"].into_iter().chain(blanks) {
        sidecar.set_config(text);
        assert_has(&sidecar.generate(&app).unwrap_err(), &["projects"]);
        assert_eq!(is_valid(), text.starts_with("projects"), "{text:?}");
    }
    sidecar.set_config("{}");
    assert!(sidecar.generate(&app).is_ok() && is_valid());
}

/// Writes a version of a volume as the kubelet does.
fn write_version(volume: &Path, version: &str, files: &[(&str, &str)]) {
    fs::create_dir_all(volume.join(version)).unwrap();
    for (name, text) in files {
        fs::write(volume.join(version).join(name), text).unwrap();
        let _ = symlink(format!("..data/{name}"), volume.join(name));
    }
}

fn swap_to(volume: &Path, version: &str) {
    symlink(version, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
}

#[test]
fn what_is_hidden_and_what_is_trusted_follow_a_swapped_volume() {
    let dir = scratch();
    let (mounted, trust) = (dir.path().join("config"), dir.path().join("trust"));
    let config = format!("readPaths: [{}]", mounted.display());
    let volumes = [
        (&mounted, vec![("config.yaml", &*config), ("notes", "open")]),
        (&trust, vec![("ca.crt", "")]),
    ];
    let write = |version| {
        volumes
            .iter()
            .for_each(|(it, files)| write_version(it, version, files))
    };
    let swap = |version| volumes.iter().for_each(|(it, _)| swap_to(it, version));
    write("..1");
    swap("..1");
    let builder = Sidecar::builder()
        .env("TIPHYS_CONFIG", mounted.join("config.yaml"))
        .env("SSL_CERT_FILE", trust.join("ca.crt"));
    let sidecar = capped(builder);
    let check = |when: &str| {
        let read = |path: &str| format!("cat {}/{path}", dir.path().display());
        let commands = [
            ("configuration", read("config/config.yaml")),
            ("first", read("config/..1/config.yaml")),
            ("second", read("config/..2/config.yaml")),
            ("notes", read("config/notes")),
            ("certificate", read("trust/ca.crt")),
        ];
        let mut results = attempts(&sidecar, "default", &commands);
        results.retain(|_, worked| *worked);
        assert!(
            results.keys().eq(["certificate", "notes"]),
            "{when}: {results:?}"
        );
    };
    write("..2");
    check("while the next version is being written");
    swap("..2");
    check("after the swap");
}
