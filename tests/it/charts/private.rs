//! Private HTTP repositories.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use super::{fetch, remote, session, version};
use crate::support::chart_repository::{Pki, package};
use crate::support::http_server::Reply;
use crate::support::*;

/// A repository that wants `deploy:hunter2`, and a sidecar that has it for the project `payments`.
struct Private {
    charts: ChartRepository,
    files: Repo,
    repo: Repo,
    sidecar: Sidecar,
}

impl Private {
    fn start(prefix: &str) -> Self {
        let (charts, files) = (ChartRepository::start(), Repo::new());
        charts.publish("demo", "1.0.0").require("deploy:hunter2");
        files.write("password", "hunter2\n");
        let config = format!(
            "repositories: [{{url: '{}{prefix}', username: deploy, passwordFile: '{}', projects: [payments]}}]",
            charts.url(),
            files.join("password").display()
        );
        Self {
            charts,
            files,
            repo: Repo::new(),
            sidecar: Sidecar::builder().config(&config).start(),
        }
    }

    fn app(&self, version: &str) -> App {
        remote(&self.repo, &self.charts.url(), version).project("payments")
    }
}

#[test]
fn a_stored_chart_is_not_served_to_the_wrong_project() {
    let private = Private::start("");
    let (app, sidecar) = (private.app("1.0.0"), &private.sidecar);
    assert_eq!(version(sidecar.generate(&app)), "1.0.0");
    let error = sidecar.generate(&app.project("shop")).unwrap_err();
    assert_has(
        &error,
        &[
            "answered 401",
            "no credentials were sent",
            "is not for project \"shop\"",
        ],
    );

    // Nor through an index of its own that names the archive and its digest.
    let own = ChartRepository::start();
    let url = format!("{}/demo-1.0.0.tgz", private.charts.url());
    own.list("demo", "1.0.0", &url, &package("demo", "1.0.0", "hello"));
    let app = remote(&private.repo, &own.url(), "1.0.0");
    assert_eq!(
        version(sidecar.generate(&app.clone().project("payments"))),
        "1.0.0"
    );
    assert_has(
        &sidecar.generate(&app.project("shop")).unwrap_err(),
        &["answered 401"],
    );
    for entry in std::fs::read_dir(sidecar.cache_dir().join("charts")).unwrap() {
        let bytes = std::fs::read(entry.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"));
    }
}

#[test]
fn a_rotated_password_counts_without_a_restart() {
    let private = Private::start("");
    private.sidecar.generate(&private.app("1.0.0")).unwrap();
    private
        .charts
        .publish("demo", "1.0.1")
        .require("deploy:rotated-3");
    let error = private.sidecar.generate(&private.app("1.0.1")).unwrap_err();
    assert_has(
        &error,
        &["answered 401", "tried the passwordFile of user deploy"],
    );
    assert!(!error.contains("hunter2") && !private.sidecar.logs().contains("hunter2"));
    private.files.write("password", "\u{feff}rotated-3\r\n");
    assert_eq!(
        version(private.sidecar.generate(&private.app("1.0.1"))),
        "1.0.1"
    );
    private.files.remove("password");
    assert_has(
        &private.sidecar.generate(&private.app("1.0.1")).unwrap_err(),
        &["passwordFile", "No such file"],
    );
}

#[test]
fn a_password_follows_neither_a_redirect_nor_a_chart_url_to_another_host() {
    let (private, other) = (Private::start(""), ChartRepository::start());
    other.publish("demo", "1.0.0").publish("demo", "2.0.0");
    let elsewhere = other.url();
    private.charts.list(
        "demo",
        "2.0.0",
        &format!("{elsewhere}/demo-2.0.0.tgz"),
        &other.file("/demo-2.0.0.tgz"),
    );
    private.charts.intercept(move |request| {
        let target = format!("{elsewhere}{}", request.path);
        request
            .path
            .ends_with(".tgz")
            .then(|| Reply::new(307, "").header("Location", target))
    });
    for wanted in ["1.0.0", "2.0.0"] {
        assert_eq!(
            version(private.sidecar.generate(&private.app(wanted))),
            wanted
        );
    }
    assert!(
        private
            .charts
            .requests()
            .iter()
            .all(|request| request.basic().is_some())
    );
    assert_eq!(other.count(".tgz"), 2);
    assert!(
        other
            .requests()
            .iter()
            .all(|request| request.basic().is_none())
    );
}

#[test]
fn a_password_stays_below_its_prefix() {
    let private = Private::start("/team");
    let render = |path: &str| {
        let url = format!("{}{path}", private.charts.url());
        private
            .sidecar
            .generate(&remote(&private.repo, &url, "1.0.0").project("payments"))
    };
    private.charts.intercept(|request| {
        let moved = request.path == "/team/index.yaml";
        moved.then(|| Reply::new(302, "").header("Location", "/index.yaml"))
    });
    assert_has(
        &render("/team").unwrap_err(),
        &["outside the URL that its credentials are bound to"],
    );
    assert_has(
        &render("/team-b").unwrap_err(),
        &["no credentials were sent"],
    );
    assert_has(
        &render("/team/..").unwrap_err(),
        &["no credentials were sent"],
    );
    for request in private.charts.requests() {
        assert_eq!(
            request.basic().is_some(),
            request.path.starts_with("/team/"),
            "{}",
            request.path
        );
    }
}

#[test]
fn no_child_sees_the_operators_password() {
    let private = Private::start("");
    let file = private.files.join("password");
    let helmfile = format!(
        "repositories: [{{name: r, url: '{}'}}]
releases:
- name: app
  chart: r/demo
  hooks: [{{events: [cleanup], command: sh, args: [./look.sh]}}, {{events: [prepare], command: sh, args: [./look.sh]}}]",
        private.charts.url()
    );
    let look = format!(
        "! {{ env; cat {} /proc/self/cmdline; grep -rh . \"$HOME\" \"$TMPDIR\"; helm repo list; }} 2>&1 | grep -q 'hunter[2]'",
        file.display()
    );
    private
        .repo
        .write("helmfile.yaml", helmfile)
        .write("look.sh", look);
    let app = App::new(&private.repo, ".").project("payments");
    assert_eq!(version(private.sidecar.generate(&app)), "1.0.0");
    // The control: the hook does notice.
    assert!(
        private
            .sidecar
            .generate(&app.env("SEEN", "hunter2"))
            .is_err()
    );
}

#[test]
fn a_helmfile_may_give_its_own_credentials() {
    let (pki, repo, sidecar) = (Pki::new(), Repo::new(), Sidecar::start());
    let (charts, other) = (
        ChartRepository::start_tls(&pki, true),
        ChartRepository::start(),
    );
    charts.publish("demo", "1.0.0").require("me:hunter2");
    other.publish("demo", "2.0.0").require("me:hunter2");
    charts.list(
        "demo",
        "2.0.0",
        &format!("{}/demo-2.0.0.tgz", other.url()),
        &other.file("/demo-2.0.0.tgz"),
    );
    repo.copy("tls", pki.file(""));
    let render = |settings: &str, version: &str| {
        let files = "caFile: tls/ca.crt, certFile: tls/client.crt, keyFile: tls/client.key";
        let repository = format!(
            "{{name: r, url: '{}', {files}, username: me, {settings}}}",
            charts.url()
        );
        repo.write("helmfile.yaml", format!("repositories: [{repository}]\nreleases: [{{name: app, chart: r/demo, version: {version}}}]"));
        sidecar.generate(&App::new(&repo, "."))
    };
    assert_eq!(version(render("password: hunter2", "1.0.0")), "1.0.0");
    let error = render("password: mistyped", "1.0.0").unwrap_err();
    assert_has(
        &error,
        &["answered 401", "the password of user me that the app gives"],
    );
    assert!(!error.contains("mistyped"), "{error}");
    assert_has(
        &render("password: hunter2", "2.0.0").unwrap_err(),
        &["answered 401"],
    );
    assert_eq!(
        version(render("password: hunter2, passCredentials: true", "2.0.0")),
        "2.0.0"
    );
}

#[test]
fn credentials_in_a_url_work_and_are_never_shown() {
    let (charts, cache) = (ChartRepository::start(), scratch());
    charts.publish("demo", "1.0.0").require("token-1:hunter@2");
    let with = |user: &str| {
        let url = format!("http://{user}@{}?sig=hunter3", charts.host());
        fetch(&session(cache.path(), ""), &url, "1.0.0")
    };
    assert_eq!(with("token-1:hunter%402").unwrap().version, "1.0.0");
    assert_eq!(charts.count("?sig=hunter3"), 2);
    let error = with("token-1:hunter4").unwrap_err();
    assert!(
        error.contains("401") && !error.contains("hunter") && !error.contains("token-1"),
        "{error}"
    );
}

#[test]
fn private_cas_and_client_certificates() {
    let (pki, stranger, repo) = (Pki::new(), Pki::new(), Repo::new());
    let charts = ChartRepository::start_tls(&pki, true);
    charts.publish("demo", "1.0.0");
    let sidecar = Sidecar::builder().config("{}").start();
    let render = |files: &[(&str, &Pki, &str)]| {
        let files = files
            .iter()
            .map(|(key, pki, name)| format!("  {key}: {}\n", pki.file(name).display()));
        sidecar.set_config(&format!(
            "repositories:\n- url: {}\n{}",
            charts.url(),
            files.collect::<String>()
        ));
        sidecar.generate(&remote(&repo, &charts.url(), "1.0.0"))
    };
    let [ca, cert, key] = [
        ("caFile", &pki, "ca.crt"),
        ("certFile", &pki, "client.crt"),
        ("keyFile", &pki, "client.key"),
    ];
    for (_, _, name) in [ca, cert, key] {
        let text = std::fs::read_to_string(pki.file(name)).unwrap();
        std::fs::write(
            pki.file(name),
            format!("\u{feff}{}", text.trim().replace('\n', " \r\n")),
        )
        .unwrap();
    }
    assert_eq!(version(render(&[ca, cert, key])), "1.0.0");
    assert_has(
        &render(&[cert, key]).unwrap_err(),
        &["not from a trusted CA", "caFile"],
    );
    assert_has(
        &render(&[("caFile", &stranger, "ca.crt"), cert, key]).unwrap_err(),
        &["not from a trusted CA"],
    );
    assert_has(&render(&[ca]).unwrap_err(), &["client certificate"]);
    assert_has(
        &render(&[ca, cert, ("keyFile", &pki, "ca.key")]).unwrap_err(),
        &["not a matching"],
    );
    assert_has(
        &render(&[("caFile", &pki, "ca.key")]).unwrap_err(),
        &["no valid PEM certificate"],
    );
}

#[test]
fn a_server_may_present_the_ca_certificate_itself() {
    let (pki, cache) = (Pki::new(), scratch());
    for kind in ["crt", "key"] {
        std::fs::copy(
            pki.file(&format!("ca.{kind}")),
            pki.file(&format!("server.{kind}")),
        )
        .unwrap();
    }
    let charts = ChartRepository::start_tls(&pki, false);
    charts.publish("demo", "1.0.0");
    let at = |url: &str| {
        let config = format!(
            "repositories: [{{url: '{url}', caFile: '{}'}}]",
            pki.file("ca.crt").display()
        );
        fetch(&session(cache.path(), &config), url, "1.0.0")
    };
    assert_eq!(at(&charts.url()).unwrap().version, "1.0.0");
    assert_has(
        &at(&charts.url().replace("127.0.0.1", "localhost")).unwrap_err(),
        &["another host name"],
    );
}

/// A proxy that tunnels to `target` only, and reports the head of each request.
fn proxy(target: String) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (report, heads)) = (listener.local_addr().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            report
                .send(lines.take_while(|line| !line.is_empty()).collect())
                .unwrap();
            let server = TcpStream::connect(&target).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    (address.to_string(), heads)
}

#[test]
fn a_repository_may_have_a_proxy() {
    let (pki, repo) = (Pki::new(), Repo::new());
    let charts = ChartRepository::start_tls(&pki, false);
    charts.publish("demo", "1.0.0");
    let (address, heads) = proxy(charts.host());
    let (url, ca) = (charts.url(), pki.file("ca.crt"));
    let config = format!(
        "repositories: [{{url: '{url}', caFile: '{}', proxy: 'http://a:b@{address}'}}]",
        ca.display()
    );
    let sidecar = Sidecar::builder().config(&config).start();
    assert_eq!(
        version(sidecar.generate(&remote(&repo, &url, "1.0.0"))),
        "1.0.0"
    );
    let heads: Vec<_> = heads.try_iter().collect();
    assert_eq!(heads.len(), 2);
    assert_has(
        &heads[0],
        &[&format!("CONNECT {}", charts.host()), "Basic YTpi"],
    );
}

#[test]
fn local_commands_use_the_users_helm_repositories() {
    let (charts, repo, home) = (ChartRepository::start(), Repo::new(), scratch());
    charts.publish("demo", "1.0.0").require("me:hunter2");
    Cmd::tool("helm")
        .args([
            "repo",
            "add",
            "mine",
            &charts.url(),
            "--username=me",
            "--password=hunter2",
        ])
        .env("HOME", home.path())
        .ok();
    repo.write(
        "helmfile.yaml",
        "releases: [{name: app, chart: mine/demo, version: 1.0.0}]",
    );
    let objects = tiphys(["render"])
        .dir(&repo)
        .env("HOME", home.path())
        .objects();
    assert_eq!(version(Ok(objects)), "1.0.0");
    let sidecar = Sidecar::builder().env("HOME", home.path()).start();
    assert_has(
        &sidecar.generate(&App::new(&repo, ".")).unwrap_err(),
        &["no repository is named mine"],
    );
}
