//! `helm dependency build` and `update`, against the real helm.

use std::path::Path;

use tiphys::repositories::{Dependencies, Login, Session};
use tiphys::workspace::Tree;

use super::session;
use crate::support::chart_repository::package;
use crate::support::*;

fn build(session: &Session, repo: &Repo, mode: Dependencies) -> Result<(), String> {
    let tree = Tree::open(repo.path(), repo.path()).unwrap();
    net::block_on(session.dependencies(&tree, Path::new("app"), mode))
        .map_err(|error| error.to_string())
}

fn vendored(repo: &Repo) -> Vec<String> {
    let tree = Tree::open(repo.path(), repo.path()).unwrap();
    let names = tree.list(Path::new("app/charts")).unwrap().into_iter();
    names.map(|name| name.into_string().unwrap()).collect()
}

fn digest(repo: &Repo, lock: &str) -> String {
    let text = std::fs::read_to_string(repo.join("app").join(lock)).unwrap();
    text.lines()
        .find(|line| line.starts_with("digest:"))
        .unwrap()
        .into()
}

/// A chart with every kind of dependency, and every field that goes into the lock's digest.
fn umbrella(url: &str, legacy: bool) -> Repo {
    let dependencies = format!(
        "dependencies:
- name: demo
  version: '>=1.0.0 <2'
  repository: {url}
  condition: demo.enabled
  tags: [a&b]
  import-values: [{{parent: p, child: c}}, plain]
- {{name: demo, alias: old, version: 0.9, repository: '@stable', enabled: true}}
- {{name: other, version: 1.0.0, repository: 'alias:stable', tags: []}}
- {{name: lib, version: ~0.3, repository: 'file://../lib'}}
- {{name: own, version: '*'}}
"
    );
    let repo = Repo::new();
    if legacy {
        repo.write("app/Chart.yaml", "name: app\nversion: 1.0.0\n")
            .write("app/requirements.yaml", dependencies);
    } else {
        repo.write(
            "app/Chart.yaml",
            format!("apiVersion: v2\nname: app\nversion: 1.0.0\n{dependencies}"),
        );
    }
    for (dir, name) in [("lib", "lib"), ("app/charts/own", "own")] {
        repo.write(
            format!("{dir}/Chart.yaml"),
            format!("apiVersion: v2\nname: {name}\nversion: 0.3.1\n"),
        )
        .write(
            format!("{dir}/templates/a.yaml"),
            format!("kind: Sub\nmetadata: {{name: {name}}}"),
        );
    }
    repo.write(
        "app/charts/stale-1.0.0.tgz",
        package("stale", "1.0.0", "hello"),
    );
    repo
}

#[test]
fn builds_what_helm_builds_and_honours_its_lock() {
    for (helm, legacy) in [
        (Helm::V3, true),
        (Helm::V3, false),
        (Helm::V4, true),
        (Helm::V4, false),
    ] {
        let charts = ChartRepository::start();
        for (name, version) in [
            ("demo", "0.9.4"),
            ("demo", "v1.4.0"),
            ("demo", "2.0.0"),
            ("other", "1.0.0"),
        ] {
            charts.publish(name, version);
        }
        let lock = if legacy {
            "requirements.lock"
        } else {
            "Chart.lock"
        };
        let (ours, theirs, home) = (
            umbrella(&charts.url(), legacy),
            umbrella(&charts.url(), legacy),
            scratch(),
        );
        let real = |args: &[&str], repo: &Repo| {
            Cmd::new(helm.path())
                .env("HOME", home.path())
                .args(args)
                .dir(repo.join("app"))
                .ok()
        };
        real(&["repo", "add", "stable", &charts.url()], &theirs);
        real(&["dependency", "build", "--skip-refresh"], &theirs);
        let with_alias = session(home.path(), "");
        with_alias
            .add_repository("stable", &charts.url(), Login::default())
            .unwrap();
        build(&with_alias, &ours, Dependencies::Build).unwrap();

        let wanted = oracle::helm(helm, "app", theirs.join("app")).ok();
        assert_eq!(oracle::helm(helm, "app", ours.join("app")).ok(), wanted);
        assert_eq!(vendored(&ours), vendored(&theirs));
        assert_eq!(digest(&ours, lock), digest(&theirs, lock));
        real(&["dependency", "build", "--skip-refresh"], &ours);

        // helm's lock holds a fresh checkout to the old version, and tells what the alias meant.
        charts.publish("demo", "1.5.0");
        let (locked, cache) = (umbrella(&charts.url(), legacy), scratch());
        locked.write(
            format!("app/{lock}"),
            std::fs::read(theirs.join("app").join(lock)).unwrap(),
        );
        let plain = session(cache.path(), "");
        build(&plain, &locked, Dependencies::Missing).unwrap();
        assert_eq!(vendored(&locked), vendored(&theirs));
        build(&plain, &locked, Dependencies::Update).unwrap();
        assert_eq!(
            vendored(&locked),
            [
                "demo-0.9.4.tgz",
                "demo-1.5.0.tgz",
                "lib-0.3.1.tgz",
                "other-1.0.0.tgz",
                "own"
            ]
        );
    }
}

fn parent(dependency: &str) -> Repo {
    let repo = Repo::new();
    repo.write(
        "app/Chart.yaml",
        format!("apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies:\n- {dependency}\n"),
    );
    repo
}

#[test]
fn vendored_charts_cost_no_request() {
    let (charts, cache) = (ChartRepository::start(), scratch());
    let repo = parent(&format!(
        "{{name: demo, version: 1.0.0, repository: '{}'}}",
        charts.url()
    ));
    repo.write(
        "app/charts/any-name.tgz",
        package("demo", "1.0.0", "vendored"),
    );
    for mode in [
        Dependencies::Missing,
        Dependencies::Build,
        Dependencies::Update,
    ] {
        build(&session(cache.path(), ""), &repo, mode).unwrap();
        assert_eq!(vendored(&repo), ["any-name.tgz"]);
    }
    assert_eq!(charts.count(""), 0);
}

#[test]
fn two_releases_may_build_one_chart_at_once() {
    let (charts, cache) = (ChartRepository::start(), scratch());
    charts.publish("demo", "1.0.0");
    let repo = parent(&format!(
        "{{name: demo, version: ^1, repository: '{}'}}",
        charts.url()
    ));
    let session = session(cache.path(), "");
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                build(&session, &repo, Dependencies::Build).unwrap();
                let archive = std::fs::read(repo.join("app/charts/demo-1.0.0.tgz")).unwrap();
                assert_eq!(archive, package("demo", "1.0.0", "hello"));
            });
        }
    });
    assert_eq!(charts.count(""), 2);
}

#[test]
fn faults_name_the_file_and_the_fix() {
    let cache = scratch();
    let error =
        |repo: &Repo| build(&session(cache.path(), ""), repo, Dependencies::Build).unwrap_err();
    let outside = Repo::new();
    outside.chart("lib");
    let far = format!(
        "{{name: demo, version: 0.1.0, repository: 'file://{}'}}",
        outside.join("lib").display()
    );
    for (dependency, message) in [
        (far.as_str(), "is outside the repository"),
        (
            "{name: demo, version: 2.0.0, repository: 'file://../lib'}",
            "matches 2.0.0; the newest there: 0.1.0",
        ),
        (
            "{name: demo, version: latest, repository: 'file://../lib'}",
            "\"latest\" is not a version or a range",
        ),
        (
            "{name: demo, version: 1.0.0, repository: '@gone'}",
            "no repository is named gone, for dependency demo in app/Chart.yaml",
        ),
        (
            "{name: demo, version: 1.0.0, repository: stable}",
            "must be a URL, or @ and an alias",
        ),
        (
            "{name: demo, version: 1.0.0}",
            "has no repository and is not in charts/",
        ),
        (
            "{name: demo, version: 1.0.0, repository: 's3://bucket'}",
            "s3:// needs a helm plugin",
        ),
        ("{name: [", "app/Chart.yaml: "),
    ] {
        assert_has(&error(parent(dependency).chart("lib")), &[message]);
    }
    let repo = parent("{name: demo, version: 0.1.0, repository: 'file://../lib'}");
    repo.chart("lib")
        .write("app/Chart.lock", "digest: sha256:0\ndependencies: []\n");
    assert_has(
        &error(&repo),
        &[
            "app/Chart.lock: is out of sync with app/Chart.yaml",
            "helm dependency update",
        ],
    );
}

#[test]
fn reads_files_as_people_save_them() {
    let cache = scratch();
    let repo = parent("name: demo\n  version: 0.1.0\n  repository: file://../lib\n  enabled: True");
    repo.chart("lib");
    Cmd::tool("helm")
        .args(["dependency", "update", "app"])
        .dir(&repo)
        .ok();
    for file in ["app/Chart.yaml", "app/Chart.lock", "lib/Chart.yaml"] {
        let text = std::fs::read_to_string(repo.join(file)).unwrap();
        repo.write(
            file,
            format!("\u{feff}---\r\n{}\r\n---\r\n", text.replace('\n', "  \r\n")),
        );
    }
    repo.remove("app/charts/demo-0.1.0.tgz");
    build(&session(cache.path(), ""), &repo, Dependencies::Build).unwrap();
    assert_eq!(vendored(&repo), ["demo-0.1.0.tgz"]);
}
