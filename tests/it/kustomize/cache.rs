//! kustomize runs only when something that it reads has changed.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::support::Moto;
use crate::support::stand_in::{Answer, StandIn};

#[test]
fn an_unread_commit_runs_no_kustomize_and_every_read_one_does() {
    let twins = Twins::new();
    twins
        .write(
            "app/kustomization.yaml",
            "resources: [../base]\ngenerators: [g.yaml]\n",
        )
        .write("app/g.yaml", &ksops("g", "files: [s.yaml]\n"))
        .sealed("app/s.yaml", &secret("s", "first-secret"));
    for name in ["one", "two"] {
        twins
            .write(
                &format!("{name}/kustomization.yaml"),
                "resources: [c.yaml]\n",
            )
            .write(&format!("{name}/c.yaml"), &config_map(name));
    }
    twins.repo.symlink("base", "one");
    let first = twins.render("app").unwrap();
    twins
        .write("app/unread.yaml", &config_map("unread"))
        .write("two/c.yaml", &config_map("second"));
    assert_eq!(twins.render("app").unwrap(), first);
    assert_eq!(twins.builds(), 1.0);
    let hits = [("cache", "kustomize"), ("result", "hit")];
    assert_eq!(
        twins.sidecar.metric("tiphys_cache_lookups_total", &hits),
        1.0
    );

    twins.sealed("app/s.yaml", &secret("s", "second-secret"));
    assert_eq!(
        twins.render("app").unwrap().secret("s", "password"),
        "second-secret"
    );
    twins.repo.remove("base").symlink("base", "two");
    assert_eq!(
        twins.render("app").unwrap().names(),
        ["ConfigMap/second", "Secret/s"]
    );
    assert_eq!(twins.builds(), 3.0);

    let refreshed = twins.app("app").revision("abc");
    for app in [
        &refreshed,
        &refreshed,
        &twins.app("app").param("cache", "false"),
    ] {
        twins.sidecar.generate(app).unwrap();
    }
    assert_eq!(twins.builds(), 5.0);
    twins.write("two/Kustomization", "resources: []\n");
    fails(twins.render("app"), &["multiple kustomization files"]);
}

#[test]
fn policy_and_audit_lines_apply_to_a_hit() {
    let twins = Twins::with_config("projects: {default: {sidecarKeys: true}}");
    twins
        .write("kustomization.yaml", "resources: [s.yaml]\n")
        .sealed("s.yaml", &secret("s", "hunter2"));
    twins.render(".").unwrap();
    twins.render(".").unwrap();
    assert_eq!(twins.builds(), 1.0);
    let audited = || twins.sidecar.logs().matches("\"file\":\"s.yaml\"").count() == 2;
    crate::support::wait_until("two audit lines", audited);
    let other = twins.app(".").project("other");
    fails(twins.sidecar.generate(&other), &["cannot decrypt s.yaml"]);
    twins.sidecar.set_config("projects: {default: {}}");
    crate::support::wait_until("the refusal", || twins.render(".").is_err());
    assert_eq!(twins.builds(), 1.0);
}

#[test]
fn the_keys_of_all_bases_are_unwrapped_side_by_side_and_once() {
    const FILES: usize = 4;
    let (key, repo) = (Moto::shared().create_key(), Repo::new());
    for number in 0..FILES {
        let name = format!("s{number}");
        repo.write(
            format!("{name}/kustomization.yaml"),
            "resources: [s.yaml]\n",
        )
        .encrypted(&format!("{name}/s.yaml"), &secret(&name, "hunter2"), &key);
    }
    repo.write("kustomization.yaml", "resources: [s0, s1, s2, s3]\n");
    // No call is answered until all have come.
    let arrived = AtomicUsize::new(0);
    let kms = StandIn::start(move |_, _| {
        arrived.fetch_add(1, Ordering::SeqCst);
        crate::support::wait_until("the other calls", || {
            arrived.load(Ordering::SeqCst) >= FILES
        });
        Answer::Moto
    });
    let sidecar = Sidecar::builder().envs(kms.env()).start();
    for _ in 0..2 {
        assert_eq!(
            sidecar.generate(&App::new(&repo, ".")).unwrap().len(),
            FILES
        );
    }
    assert_eq!(kms.actions(), ["Decrypt"; FILES]);
}
