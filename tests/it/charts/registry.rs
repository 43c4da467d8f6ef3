//! OCI registries: the real one, and a stand-in for what it cannot be made to do.

use serde_json::json;

use super::{fetch, remote, session, version};
use crate::support::chart_repository::{Pki, package};
use crate::support::http_server::Reply;
use crate::support::*;

/// `deploy:hunter2`, with the cheapest bcrypt.
const PASSWORDS: &str = "deploy:$2b$04$abcdefghijklmnopqrstuuV3duMsC0HpUex6N9qapiuOHHWkwRXVm\n";

/// docker-registry over HTTPS, with a password. `charts/demo` has 1.0.0, 1.1.0+b and 2.0.0-rc.1.
struct Registry {
    _server: Server,
    port: Port,
    pki: Pki,
    files: Repo,
    /// The manifest of 1.0.0.
    digest: String,
}

impl Registry {
    fn start() -> Self {
        let (port, pki, files) = (Port::reserve(), Pki::new(), Repo::new());
        let config = json!({
            "version": "0.1",
            "storage": { "inmemory": {} },
            "http": { "addr": port.addr(), "tls": { "certificate": pki.file("server.crt"), "key": pki.file("server.key") } },
            "auth": { "htpasswd": { "realm": "test", "path": files.join("htpasswd") } },
        });
        files
            .write("config.yaml", config.to_string())
            .write("htpasswd", PASSWORDS)
            .write("password", "hunter2");
        let command = Cmd::tool("docker-registry")
            .args(["serve", "config.yaml"])
            .env("OTEL_TRACES_EXPORTER", "none")
            .dir(&files);
        let server = Server::listening("docker-registry", command, &port);
        let mut digest = String::new();
        for version in ["2.0.0-rc.1", "1.1.0+b", "1.0.0"] {
            files.write("chart.tgz", package("demo", version, "hello"));
            let push = Cmd::tool("helm")
                .args([
                    "push",
                    "chart.tgz",
                    &format!("oci://{}/charts", port.addr()),
                ])
                .args(["--username=deploy", "--password=hunter2", "--ca-file"])
                .arg(pki.file("ca.crt"))
                .dir(&files)
                .run();
            let said = format!("{}{}", push.stdout, push.stderr);
            digest = said
                .split_whitespace()
                .find(|word| word.starts_with("sha256:"))
                .expect(&said)
                .into();
        }
        Self {
            _server: server,
            port,
            pki,
            files,
            digest,
        }
    }

    fn url(&self) -> String {
        format!("oci://{}/charts", self.port.addr())
    }

    fn config(&self) -> String {
        let entry = json!({
            "url": self.url(),
            "username": "deploy",
            "passwordFile": self.files.join("password"),
            "caFile": self.pki.file("ca.crt"),
            "projects": ["default"],
        });
        let trust = json!({ "url": format!("oci://{}", self.port.addr()), "caFile": self.pki.file("ca.crt") });
        json!({ "repositories": [entry, trust] }).to_string()
    }
}

#[test]
fn the_operators_password_serves_parameters_releases_and_dependencies() {
    let (registry, repo) = (Registry::start(), Repo::new());
    let (sidecar, url) = (
        Sidecar::builder().config(&registry.config()).start(),
        registry.url(),
    );
    for (wanted, found) in [
        ("1.0.0", "1.0.0"),
        ("1.1.0+b", "1.1.0+b"),
        ("^1", "1.1.0+b"),
        ("", "1.1.0+b"),
        (">1.1.0-0", "2.0.0-rc.1"),
    ] {
        assert_eq!(
            version(sidecar.generate(&remote(&repo, &url, wanted))),
            found
        );
    }
    // As Argo CD writes a registry.
    assert_eq!(
        version(sidecar.generate(&remote(&repo, &url["oci://".len()..], "1.0.0"))),
        "1.0.0"
    );
    assert_has(
        &sidecar.generate(&remote(&repo, &url, "9.0.0")).unwrap_err(),
        &["no version of oci://", "matches 9.0.0"],
    );

    let digest = &registry.digest;
    repo.write(
        "helmfile.yaml",
        format!("releases:\n- {{name: a, chart: '{url}/demo', version: 1.0.0}}\n- {{name: b, chart: '{url}/demo@{digest}'}}\n- {{name: c, chart: ./c}}"),
    )
    .write("c/Chart.yaml", format!("apiVersion: v2\nname: c\nversion: 1.0.0\ndependencies: [{{name: demo, version: ~1.0, repository: '{url}'}}]"));
    let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
    for name in ["a-demo", "b-demo", "c-demo"] {
        assert_eq!(objects.config(name, "version"), "1.0.0");
    }

    let calls = || sidecar.metric("tiphys_remote_calls_total", &[("service", "registry")]);
    let (app, before) = (remote(&repo, &url, "1.0.0"), calls());
    sidecar.generate(&app).unwrap();
    assert!(before > 0.0 && calls() == before);
    assert_has(
        &sidecar.generate(&app.clone().project("shop")).unwrap_err(),
        &["answered 401", "is not for project \"shop\""],
    );
    registry.files.write("password", "outdated");
    assert_has(
        &sidecar.generate(&app).unwrap_err(),
        &["answered 401", "the passwordFile of user deploy"],
    );
}

#[test]
fn oci_releases_with_their_own_login_render_as_in_helmfile() {
    let (registry, repo) = (Registry::start(), Repo::new());
    repo.copy("tls", registry.pki.file("")).write(
        "helmfile.yaml",
        format!(
            "repositories: [{{name: r, url: '{}/charts', oci: true, username: deploy, password: hunter2, caFile: tls/ca.crt}}]
releases:
- {{name: pinned, chart: r/demo, version: 1.0.0}}
- {{name: range, chart: r/demo, version: ^1}}",
            registry.port.addr()
        ),
    );
    for helm in Helm::BOTH {
        let ours = Sidecar::builder()
            .helm(helm)
            .start()
            .generate(&App::new(&repo, "."))
            .unwrap();
        assert_eq!(ours.config("range-demo", "version"), "1.1.0+b");
        ours.assert_same_as(&oracle::helmfile(helm, &repo).objects());
    }
}

#[test]
fn local_commands_use_helms_logins_and_dockers_helpers() {
    let (registry, repo, home) = (Registry::start(), Repo::new(), Repo::new());
    let host = registry.port.addr();
    repo.write(
        "helmfile.yaml",
        format!(
            "releases: [{{name: app, chart: '{}/demo', version: 1.0.0}}]",
            registry.url()
        ),
    );
    let render = || {
        tiphys(["render"])
            .dir(&repo)
            .env("SSL_CERT_FILE", registry.pki.file("ca.crt"))
    };
    assert_has(&render().err(), &["answered 401", "helm registry login"]);

    let login = Cmd::tool("helm").args([
        "registry",
        "login",
        &host,
        "-udeploy",
        "-phunter2",
        "--ca-file",
    ]);
    login
        .arg(registry.pki.file("ca.crt"))
        .env("HOME", home.path())
        .ok();
    assert_eq!(
        version(Ok(render().env("HOME", home.path()).objects())),
        "1.0.0"
    );

    let answer = r#"{"Username": "deploy", "Secret": "hunter2"}"#;
    home.write("config.json", r#"{"credsStore": "test"}"#)
        .executable(
            "helper",
            format!("#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{answer}'"),
        );
    let helped = render()
        .env("DOCKER_CONFIG", home.path())
        .on_path("docker-credential-test", home.join("helper"));
    assert_eq!(version(Ok(helped.objects())), "1.0.0");
}

#[test]
fn tokens_paged_tags_and_redirected_blobs() {
    let [registry, tokens, blobs] = [(); 3].map(|()| ChartRepository::start());
    for server in [&registry, &blobs] {
        server.push("a/demo", "1.2.0", package("demo", "1.2.0", "hello"));
    }
    tokens
        .put("/token", r#"{"access_token": "granted"}"#)
        .require("me:hunter2");
    let (realm, elsewhere) = (tokens.url(), blobs.url());
    registry.intercept(move |request| match request.path.as_str() {
        _ if request
            .headers
            .get("authorization")
            .is_none_or(|sent| sent != "Bearer granted") =>
        {
            Some(Reply::new(401, "").header(
                "WWW-Authenticate",
                format!(r#"Bearer realm="{realm}/token",service="s""#),
            ))
        }
        "/v2/a/demo/tags/list" => Some(
            Reply::new(200, r#"{"tags": ["1.0.0", "latest"]}"#)
                .header("Link", r#"</v2/a/demo/tags/list?last=x>; rel="next""#),
        ),
        "/v2/a/demo/tags/list?last=x" => Some(Reply::new(200, r#"{"tags": ["1.2.0", "v1.3.0"]}"#)),
        path => path
            .contains("/blobs/")
            .then(|| Reply::new(307, "").header("Location", format!("{elsewhere}{path}"))),
    });
    let files = Repo::new();
    let url = format!("oci://{}/a", registry.host());
    let pull = |password: &str, plain: bool| {
        files.write("password", password);
        let entry = json!({ "url": url, "plainHttp": plain, "username": "me", "passwordFile": files.join("password") });
        let cache = scratch();
        fetch(
            &session(
                cache.path(),
                &json!({ "repositories": [entry] }).to_string(),
            ),
            &url,
            "^1",
        )
    };
    assert_eq!(pull("hunter2", true).unwrap().version, "1.2.0");
    assert_eq!(
        tokens.requests()[0].path,
        "/token?scope=repository%3Aa%2Fdemo%3Apull&service=s"
    );
    assert_eq!((tokens.count(""), blobs.count("")), (1, 1));
    assert!(!blobs.requests()[0].headers.contains_key("authorization"));
    assert_has(
        &pull("wrong", true).unwrap_err(),
        &["answered 401", "passwordFile of user me"],
    );
    assert_has(
        &pull("hunter2", false).unwrap_err(),
        &["does not speak TLS", "plainHttp"],
    );

    // The redirect's target may not ask for the password either.
    let realm = blobs.url();
    blobs.intercept(move |_| {
        Some(Reply::new(401, "").header(
            "WWW-Authenticate",
            format!(r#"Bearer realm="{realm}/token""#),
        ))
    });
    assert_has(&pull("hunter2", true).unwrap_err(), &["it redirects to"]);
    assert_eq!(blobs.count("token"), 0);
    blobs.intercept(|_| Some(Reply::new(200, package("demo", "1.2.0", "swapped"))));
    assert_has(
        &pull("hunter2", true).unwrap_err(),
        &["does not match its published digest"],
    );
}

#[test]
fn a_helmfile_may_ask_for_plain_http() {
    let (registry, repo) = (ChartRepository::start(), Repo::new());
    registry.push("a/demo", "1.0.0", package("demo", "1.0.0", "hello"));
    let host = registry.host();
    repo.write(
        "helmfile.yaml",
        format!(
            "repositories: [{{name: r, url: '{host}/a', oci: true, plainHttp: true}}]
releases:
- {{name: app, chart: r/demo, version: 1.0.0}}
- name: parent
  chart: ./parent
  skipDeps: true
  hooks: [{{events: [prepare], command: helm, args: [dependency, build, parent, --plain-http]}}]"
        ),
    )
    .write(
        "parent/Chart.yaml",
        format!("{{apiVersion: v2, name: p, version: 1.0.0, dependencies: [{{name: demo, version: 1.0.0, repository: 'oci://{host}/a'}}]}}"),
    );
    let objects = Sidecar::start().generate(&App::new(&repo, ".")).unwrap();
    assert_eq!(
        objects.names(),
        ["ConfigMap/app-demo", "ConfigMap/parent-demo"]
    );
}

#[test]
fn an_index_entry_without_a_tag_means_its_own_version() {
    let [index, registry] = [(); 2].map(|()| ChartRepository::start());
    for version in ["1.0.0", "2.0.0"] {
        registry.push("a/demo", version, package("demo", version, "hello"));
    }
    let url = format!("oci://{}/a", registry.host());
    let row = json!({ "name": "demo", "version": "1.0.0", "urls": [format!("{url}/demo")] });
    let listing = json!({ "apiVersion": "v1", "entries": { "demo": [row] } }).to_string();
    index.intercept(move |_| Some(Reply::new(200, listing.clone())));
    let config = json!({ "repositories": [{ "url": url, "plainHttp": true }] });
    let cache = scratch();
    let session = session(cache.path(), &config.to_string());
    for wanted in ["1.0.0", "*"] {
        let chart = fetch(&session, &index.url(), wanted).unwrap();
        assert_eq!(chart.version, "1.0.0");
    }
}
