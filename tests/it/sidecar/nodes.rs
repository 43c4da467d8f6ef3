//! Kernels and networks that differ from this one.

use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

use super::fixture::{attempts, helmfile};
use super::sandbox::failing;
use crate::support::{
    Port, Repo, Sidecar, SidecarBuilder, assert_has, in_network_namespace, net, scratch,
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
