//! The release cache saves helm runs and never changes an answer.

use super::{fails, helmfile_repo, one_release, with_age};
use crate::support::http_server::{HttpServer, Reply};
use crate::support::{App, Helm, Key, Moto, Objects, Repo, Sidecar};

const RANDOM: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: random}\nstringData: {value: r{{ randAlphaNum 24 }}}\n";

/// The objects, and how often helm ran for them.
fn render(sidecar: &Sidecar, app: &App) -> (Objects, usize) {
    let runs = || sidecar.metric("tiphys_helm_runs_total", &[]) as usize;
    let before = runs();
    (sidecar.generate(app).unwrap(), runs() - before)
}

#[test]
fn a_commit_renders_only_the_release_whose_input_changed() {
    let (key, sidecar) = with_age();
    let web = one_release(
        "values: [values.yaml]\nsecrets: [secrets.yaml]\nset: [{name: file, file: file.txt}]",
    );
    let repo = helmfile_repo(&format!(
        "{web}- {{name: db, namespace: data, chart: ./other}}\n"
    ));
    repo.chart("other")
        .write("values.yaml", "greeting: a")
        .write("file.txt", "a")
        .write("target.txt", "a");
    repo.encrypted("secrets.yaml", "password: a\n", &key)
        .symlink("chart/linked.txt", "../target.txt");
    let app = App::new(&repo, ".");
    let (first, runs) = render(&sidecar, &app);
    assert_eq!(runs, 2);
    repo.write("README.md", "unrelated")
        .encrypted("secrets.yaml", "password: a\n", &key);
    assert_eq!(render(&sidecar, &app), (first, 0));

    let changes = [
        ("values.yaml", "greeting: b".to_owned()),
        ("secrets.yaml", key.encrypt("s.yaml", "password: b\n")),
        ("file.txt", "b".into()),
        ("chart/files/new.txt", String::new()),
        ("chart/values.yaml", "other: b".into()),
        ("target.txt", "b".into()),
    ];
    for (file, text) in changes {
        repo.write(file, text);
        assert_eq!(render(&sidecar, &app).1, 1, "{file}");
    }
    let (objects, _) = render(&sidecar, &app);
    assert_eq!(
        (
            objects.config("web", "greeting"),
            &*objects.secret("web", "password")
        ),
        ("b", "b")
    );

    assert_eq!(
        render(&sidecar, &app.clone().namespace("moved"))
            .0
            .config("web", "namespace"),
        "moved"
    );
    assert_eq!(render(&sidecar, &app.clone().kube_version("1.30.0")).1, 2);
    assert_eq!(
        render(&sidecar, &app.clone().api_versions(&["a/v1", "b/v1"])).1,
        2
    );
    assert_eq!(
        render(&sidecar, &app.clone().api_versions(&["b/v1", "a/v1"])).1,
        0
    );
    assert_eq!(render(&sidecar, &app.map("set", &[("db:a", "b")])).1, 1);
}

#[test]
fn another_helm_misses() {
    let (repo, bin) = (Repo::new(), Repo::new());
    repo.chart("web").write("web/templates/v.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: helm}\ndata: {v: {{ .Capabilities.HelmVersion.Version }}}");
    let sidecar = Sidecar::builder()
        .env("TIPHYS_HELM", bin.join("helm"))
        .start();
    let versions = Helm::BOTH.map(|helm| {
        bin.symlink("helm", helm.path());
        let (objects, _) = render(&sidecar, &App::new(&repo, "web"));
        bin.remove("helm");
        objects.config("helm", "v").to_owned()
    });
    assert!(
        versions[0].starts_with("v3") && versions[1].starts_with("v4"),
        "{versions:?}"
    );
}

#[test]
fn a_generated_password_stays_with_its_app_until_a_hard_refresh() {
    let repo = Repo::new();
    repo.chart("web").write("web/templates/random.yaml", RANDOM);
    let sidecar = Sidecar::start();
    let password = |app: App| sidecar.generate(&app).unwrap().secret("random", "value");
    let app = || App::new(&repo, "web").param("release-name", "same");
    let first = password(app().revision("1"));
    assert_eq!(password(app().revision("2")), first);
    assert_ne!(password(app().name("other")), first);
    assert_ne!(password(app().project("other")), first);
    assert_ne!(password(app().param("cache", "false")), first);
    assert_eq!(password(app().revision("3")), first);

    let refreshed = password(app().revision("3"));
    assert_ne!(refreshed, first);
    assert_eq!(password(app().revision("4")), refreshed);
}

#[test]
fn requests_at_once_fill_each_cache_once_and_a_hard_refresh_sees_a_disabled_key() {
    let key = Moto::shared().create_key();
    let repo = helmfile_repo(&one_release("secrets: [secrets.yaml]"));
    repo.encrypted("secrets.yaml", "password: hunter2\n", &key);
    let sidecar = Sidecar::builder().envs(key.env()).start();
    let app = App::new(&repo, ".");
    std::thread::scope(|threads| {
        for _ in 0..6 {
            threads.spawn(|| {
                assert_eq!(
                    sidecar.generate(&app).unwrap().secret("web", "password"),
                    "hunter2"
                )
            });
        }
    });
    assert_eq!(
        (
            key.decrypts(),
            sidecar.metric("tiphys_helm_runs_total", &[])
        ),
        (1, 1.0)
    );

    key.disable();
    let app = app.revision("1");
    assert_eq!(render(&sidecar, &app).1, 0);
    fails(sidecar.generate(&app), &["secrets.yaml", "disabled"]);
}

#[test]
fn a_schema_with_a_url_is_fetched_every_time_and_only_from_a_permitted_port() {
    let schemas = HttpServer::listen(None, |_, _| Some(Reply::new(200, "{}")));
    let port = schemas.port();
    let repo = Repo::new();
    repo.chart("web").write(
        "web/values.schema.json",
        format!(r#"{{"$ref": "http://127.0.0.1:{port}/schema.json"}}"#),
    );
    let (sidecar, app) = (
        Sidecar::builder().config("ports: [443]").start(),
        App::new(&repo, "web"),
    );
    fails(sidecar.generate(&app), &["values.schema.json", "`ports`"]);
    sidecar.set_config(&format!("ports: [{port}]"));
    assert_eq!([render(&sidecar, &app).1, render(&sidecar, &app).1], [1, 1]);
}

#[test]
fn a_small_app_gets_its_turn_among_a_big_ones_releases() {
    let releases: String = (0..60)
        .map(|number| format!("- {{name: r{number}, chart: ./slow}}\n"))
        .collect();
    let repo = helmfile_repo(&format!("releases:\n{releases}"));
    repo.chart("slow").write(
        "slow/templates/slow.yaml",
        "{{ range until 2000 }}{{ range until 2000 }}{{ end }}{{ end }}",
    );
    let sidecar = Sidecar::builder().env("TIPHYS_CONCURRENCY", "1").start();
    let runs = || sidecar.metric("tiphys_helm_runs_total", &[]);
    std::thread::scope(|threads| {
        threads.spawn(|| sidecar.generate(&App::new(&repo, ".")));
        crate::support::wait_until("the big app's backlog", || runs() >= 4.0);
        let before = runs();
        assert_eq!(
            sidecar
                .generate(&App::new(&repo, "chart").name("small"))
                .unwrap()
                .len(),
            2
        );
        assert!(
            runs() - before < 8.0,
            "it waited for {} runs",
            runs() - before
        );
        sidecar.signal(rustix::process::Signal::KILL);
    });
}
