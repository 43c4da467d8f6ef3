//! Kernels and networks that differ from this one.

use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};
use serde_json::Value;
use tiphys::config::Config;

use super::fixture::{attempts, helmfile};
use super::sandbox::failing;
use crate::support::project::read;
use crate::support::{
    Objects, Port, Repo, Sidecar, SidecarBuilder, assert_has, in_network_namespace, net, scratch,
};

/// Makes the kernel look like one that was booted with `ipv6.disable=1`.
fn without_ipv6(builder: SidecarBuilder) -> SidecarBuilder {
    let family = libc::AF_INET6 as u64;
    let is_ipv6 = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, family);
    let rules = vec![SeccompRule::new(vec![is_ipv6.unwrap()]).unwrap()];
    failing(builder, libc::SYS_socket, rules, libc::EAFNOSUPPORT)
}

#[test]
fn a_port_alone_means_ipv4_and_ipv6_or_whichever_there_is() {
    in_network_namespace(|| {
        for has_ipv6 in [true, false] {
            let port = Port::reserve();
            let builder = Sidecar::builder().env("TIPHYS_HTTP_ADDR", format!(":{port}"));
            let sidecar = if has_ipv6 {
                builder
            } else {
                without_ipv6(builder)
            }
            .spawn();
            let answers = |host: &str| net::get(&format!("http://{host}:{port}/readyz")).is_some();
            sidecar.wait_until(|| answers("127.0.0.1"));
            assert_eq!(answers("[::1]"), has_ipv6);
        }
    });
}

/// Runs helmfile under a Landlock layer that knows nothing of moves, as all do in ABI 1.
const UNDER_THE_FIRST_LANDLOCK: &str = r#"#!/usr/bin/perl
my $handled = pack "Q", 1 << 6;
syscall 446, syscall(444, $handled, 8, 0), 0;
exec "helmfile", @ARGV;
"#;

#[test]
fn patched_and_kustomize_releases_render_under_the_first_landlock() {
    let (repo, app) = helmfile(
        "releases:
- name: web
  chart: ./chart
  strategicMergePatches: [{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {greeting: patched}}]
- {name: overlay, chart: ./overlay}
",
    );
    repo.write("overlay/kustomization.yaml", "resources: [map.yaml]")
        .write(
            "overlay/map.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: overlay}, data: {greeting: built}}",
        );
    let programs = Repo::new();
    programs.executable("old", UNDER_THE_FIRST_LANDLOCK);
    let old_node = || Sidecar::builder().env("TIPHYS_HELMFILE", programs.join("old"));

    let sidecar = old_node().start();
    let objects = sidecar.generate(&app).unwrap();
    assert_eq!(objects.config("web", "greeting"), "patched");
    assert_eq!(objects.config("overlay", "greeting"), "built");
    let unaided = old_node().env("TIPHYS_WATCH", "false").start();
    assert_has(&unaided.generate(&app).unwrap_err(), &["cross-device link"]);

    // Nothing is moved for a program that it could not move itself on a new kernel.
    let outside = scratch();
    let secret = outside.path().join("secret");
    std::fs::write(&secret, "").unwrap();
    let (dir, up) = (outside.path().display(), "../".repeat(20));
    let rename = |from: &str, to: &str| {
        format!(
            "mkdir -p a; touch f; ln -sfn {dir} out; perl -e 'rename shift, shift or die' {from} {to}"
        )
    };
    let moves = [
        ("inside", rename("f", "a/f")),
        ("missing", rename("none", "a/none")),
        ("in", rename(&format!("{dir}/secret"), "a/secret")),
        ("in by a link", rename("out/secret", "a/secret")),
        (
            "in by climbing",
            rename(&format!("{up}{dir}/secret"), "a/secret"),
        ),
        ("out by a link", rename("f", "out/f")),
    ];
    let mut results = attempts(&sidecar, "default", &moves);
    results.retain(|_, worked| *worked);
    assert!(
        results.keys().eq(["inside"]) && secret.exists(),
        "{results:?}"
    );
}

fn shipped(file: &str) -> Value {
    Objects::parse(&read(format!("manifests/{file}")))[0].clone()
}

fn with<'a>(list: &'a Value, field: &str, value: &str) -> &'a Value {
    let mut items = list.as_array().unwrap().iter();
    let found = items.find(|item| item[field] == value);
    found.unwrap_or_else(|| panic!("no {value} in {list}"))
}

#[test]
fn the_chart_store_fits_into_its_volume_and_a_render_into_the_grace_period() {
    let pod = &shipped("sidecar/repo-server.yaml")["spec"]["template"]["spec"];
    let volume = &with(&pod["volumes"], "name", "tiphys-cache")["emptyDir"]["sizeLimit"];
    let store = |text: &str| Config::parse(text).unwrap().limits.chart_store_size;
    let config = shipped("sidecar/config.yaml");
    assert!(
        store(config["data"]["config.yaml"].as_str().unwrap())
            < store(&format!("limits: {{chartStoreSize: {volume}}}"))
    );

    let sidecar = with(&pod["containers"], "name", "tiphys");
    let pause = &sidecar["lifecycle"]["preStop"]["exec"]["command"][1];
    let pause: u64 = pause.as_str().unwrap().parse().unwrap();
    let (sockets_stay_open, argo_cds_deadline) = (20, 60);
    let grace = pod["terminationGracePeriodSeconds"].as_u64().unwrap();
    assert!(grace > pause + sockets_stay_open + argo_cds_deadline);
}

#[test]
fn the_sandboxs_alert_asks_for_no_more_than_the_first_landlock() {
    let rules = &shipped("monitoring/alerts.yaml")["spec"]["groups"][0]["rules"];
    let query = with(rules, "alert", "TiphysSandboxMissing")["expr"].as_str();
    assert!(query.unwrap().contains(r#"{part="files"}"#), "{query:?}");
}
