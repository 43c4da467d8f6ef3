//! The range of helm and helmfile, and the plugin's name. `argocd::plugin_servers` has Argo CD's range.

use tiphys::source::Support;

use super::{helmfile_repo, render, two_charts};
use crate::support::project::{captures, read};
use crate::support::*;

#[test]
fn the_oldest_helm_renders_secrets_patches_and_dependencies() {
    let (charts, key) = (two_charts(), AgeKey::new());
    let repo = helmfile_repo(&format!(
        "repositories: [{{name: r, url: '{}'}}]
releases:
- {{name: remote, chart: r/demo, version: ^1, secrets: [s.yaml]}}
- name: patched
  chart: ./chart
  dependencies: [{{chart: r/extra, version: 1.0.0}}]
  strategicMergePatches: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: patched}}, data: {{a: b}}}}]",
        charts.url()
    ));
    repo.encrypted("s.yaml", "password: hunter2\n", &key);
    let sidecar = Sidecar::builder()
        .helm(Helm::Oldest)
        .envs(key.env())
        .start();
    let ours = render(&sidecar, &repo);
    assert_eq!(ours.config("remote-demo", "password"), "hunter2");
    ours.assert_same_as(
        &oracle::helmfile(Helm::Oldest, &repo)
            .envs(key.env())
            .objects(),
    );

    let chart = App::new(&repo, "chart")
        .map("set", &[("greeting", "a,b")])
        .map("set-string", &[("password", "01")]);
    let stock = oracle::helm(Helm::Oldest, App::NAME, repo.join("chart"));
    let stock = stock.args([r"--set=greeting=a\,b", "--set-string=password=01"]);
    sidecar
        .generate(&chart)
        .unwrap()
        .assert_same_as(&stock.objects());
    assert!(!sidecar.logs().contains("tested range"));
}

#[test]
fn the_tested_range_ends_at_the_pinned_versions() {
    let pins = read("versions.env");
    let support = |name: &str, pin: &str, step: i32| {
        let version = captures(&format!(r"(?m)^{pin}_VERSION=(\d+\.\d+)"), &pins)
            .pop_first()
            .unwrap();
        let (major, minor) = version.split_once('.').unwrap();
        Support::of(
            name,
            &format!("v{major}.{}.7", minor.parse::<i32>().unwrap() + step),
        )
    };
    for (name, pin, beyond) in [
        ("helm", "HELM_OLDEST", -1),
        ("helm", "HELM", 1),
        ("helmfile", "HELMFILE", -1),
        ("helmfile", "HELMFILE", 1),
    ] {
        assert_eq!(support(name, pin, 0), Support::Tested, "{pin}");
        assert!(
            matches!(support(name, pin, beyond), Support::Untested(_)),
            "{pin}"
        );
    }
}

#[test]
fn other_versions_are_named_by_serve_check_and_a_failed_render() {
    let (repo, bin) = (
        helmfile_repo("releases: [{name: web, chart: ./chart}]"),
        Repo::new(),
    );
    let helmfile = |version: &str| {
        let script = format!(
            "#!/bin/sh\n[ \"$1\" = --version ] && exec echo helmfile version {version}\n\
             echo 'unknown flag: --sequential-helmfiles' >&2; exit 1"
        );
        bin.executable(version, script).join(version)
    };
    for (version, level, words) in [
        ("v1.9.0", "warn", "is outside the tested range"),
        ("0.171.0", "fail", "is too old; install helmfile 1.3"),
    ] {
        let program = helmfile(version);
        let report = tiphys(["check"])
            .env("TIPHYS_HELMFILE", &program)
            .run()
            .stdout;
        let line = report
            .lines()
            .find(|line| line.contains(version))
            .expect(&report);
        assert_has(line, &[level, words]);

        let sidecar = Sidecar::builder().env("TIPHYS_HELMFILE", &program).start();
        sidecar.wait_until(|| {
            sidecar
                .logs()
                .contains(&format!("helmfile {version} {words}"))
        });
        let error = sidecar.generate(&App::new(&repo, ".")).unwrap_err();
        assert_has(
            &error,
            &[if level == "fail" {
                words
            } else {
                "unknown flag"
            }],
        );
    }
}

#[test]
fn a_plugin_of_another_name_serves_beside_the_first() {
    let (first, repo) = (
        Sidecar::start(),
        helmfile_repo("releases: [{name: web, chart: ./chart}]"),
    );
    let named = |name: &str| {
        Sidecar::builder()
            .env("ARGOCD_PLUGINSOCKFILEPATH", first.sockets())
            .env("TIPHYS_DISCOVERY", "true")
            .env("TIPHYS_PLUGIN_NAME", name)
    };
    let _second = named(" Canary-v2\r").start();
    for socket in ["helmfile.sock", "Canary-v2.sock", "Canary-v2-auto.sock"] {
        let plugin = Plugin::at(first.sockets().join(socket));
        assert_eq!(plugin.generate(&App::new(&repo, ".")).unwrap().len(), 2);
    }
    let refused = named("../x").spawn();
    assert!(!refused.wait().success());
    assert_has(&refused.logs(), &["TIPHYS_PLUGIN_NAME"]);
}
