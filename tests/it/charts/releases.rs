//! Remote charts in helmfiles and parameters, against the real helmfile and helm.

use super::remote;
use crate::support::*;

#[test]
fn repository_releases_render_as_in_helmfile() {
    let (charts, unused, repo) = (
        ChartRepository::start(),
        ChartRepository::start(),
        Repo::new(),
    );
    for (name, version) in [
        ("demo", "1.0.0"),
        ("demo", "1.1.0"),
        ("demo", "2.0.0-rc.1"),
        ("other", "v3.0.0"),
    ] {
        charts.publish(name, version);
    }
    unused.publish("demo", "1.0.0");
    let (url, unused_url) = (charts.url(), unused.url());
    repo.write(
        "helmfile.yaml",
        format!(
            "repositories:
- {{name: stable, url: '{url}/'}}
- {{name: unused, url: '{unused_url}'}}
releases:
- {{name: pinned, chart: stable/demo, version: 1.0.0, set: [{{name: greeting, value: hi}}]}}
- {{name: range, chart: stable/demo, version: '~1'}}
- {{name: latest, chart: stable/other}}
- {{name: devel, chart: stable/demo, devel: true}}
- {{name: umbrella, chart: ./umbrella}}
- name: patched
  chart: stable/demo
  version: 1.0.0
  strategicMergePatches: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: patched-demo}}, data: {{greeting: patched}}}}]
"
        ),
    )
    .write(
        "umbrella/Chart.yaml",
        "apiVersion: v2\nname: umbrella\nversion: 1.0.0\ndependencies: [{name: demo, version: 1.x, repository: '@stable'}]",
    );
    let ours = Helm::BOTH.map(|helm| {
        let before = (charts.count("index.yaml"), charts.count("demo-1.0.0.tgz"));
        let objects = Sidecar::builder()
            .helm(helm)
            .start()
            .generate(&App::new(&repo, "."))
            .unwrap();
        assert_eq!(
            (charts.count("index.yaml"), charts.count("demo-1.0.0.tgz")),
            (before.0 + 1, before.1 + 1)
        );
        objects
    });
    assert_eq!(unused.count(""), 0);
    for (helm, ours) in Helm::BOTH.into_iter().zip(ours) {
        assert_eq!(ours.len(), 6);
        ours.assert_same_as(&oracle::helmfile(helm, &repo).objects());
    }
}

#[test]
fn a_remote_chart_takes_encrypted_values_from_git() {
    let (charts, repo, key) = (ChartRepository::start(), Repo::new(), AgeKey::new());
    charts.publish("demo", "1.0.0").publish("demo", "2.0.0");
    repo.encrypted("app/prod.yaml", "password: hunter2\n", &key);
    let app = remote(&repo, &charts.url(), "^1")
        .param("release-name", "adopted")
        .param("values", "greeting: inline");
    for helm in Helm::BOTH {
        let sidecar = Sidecar::builder().helm(helm).envs(key.env()).start();
        let real = Cmd::new(helm.path())
            .args([
                "template",
                "adopted",
                "demo",
                "--repo",
                &charts.url(),
                "--version",
                "^1",
            ])
            .args(["--set", "password=hunter2,greeting=inline"]);
        let ours = sidecar.generate(&app.clone().array("value-files", &["prod.yaml"]));
        ours.unwrap().assert_same_as(&real.objects());
        let error = sidecar.generate(&app.clone().array("value-files", &["$values/prod.yaml"]));
        assert_has(&error.unwrap_err(), &["$values", "chart-repo"]);
    }
}

#[test]
fn a_chart_gets_its_missing_dependencies() {
    let (charts, repo) = (ChartRepository::start(), Repo::new());
    charts.publish("demo", "1.0.0");
    let dependency = format!(
        "[{{name: demo, alias: db, version: 1.0.0, repository: '{}'}}]",
        charts.url()
    );
    repo.write(
        "app/Chart.yaml",
        format!("apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: {dependency}"),
    );
    let sidecar = Sidecar::start();
    for _ in 0..2 {
        assert_eq!(
            sidecar
                .generate(&App::new(&repo, "app"))
                .unwrap()
                .config("app-db", "version"),
            "1.0.0"
        );
    }
    assert_eq!(charts.count(""), 2);
    // The lock file that the build writes must not spoil the release cache.
    assert_eq!(sidecar.metric("tiphys_helm_runs_total", &[]), 1.0);
}
