//! Kustomizations and directories that are a helmfile's releases.

use super::*;
use crate::support::{Helm, oracle};

const HELMFILE: &str = "releases:
- name: overlay
  namespace: one
  chart: ./overlay
- name: raw
  namespace: two
  chart: ./raw
";

fn twins() -> Twins {
    let twins = Twins::new();
    let operated = AgeKey::new().encrypt_with(
        "s.yaml",
        SOPS_SECRET,
        &["--encrypted-regex", "^stringData$"],
    );
    twins
        .write("app/helmfile.yaml", HELMFILE)
        .write("app/overlay/kustomization.yaml", "resources: [../../base, operated.yaml]\nsecretGenerator: [{name: env, envs: [a.env]}]\n")
        .write("app/overlay/operated.yaml", &operated)
        .encrypted("app/overlay/a.env", "A=env-secret\n")
        .write("base/kustomization.yaml", "resources: [d.yaml, s.yaml]\n")
        .write("base/d.yaml", DEPLOYMENT)
        .sealed("base/s.yaml", &secret("base", "base-secret"))
        .sealed("app/raw/below/s.yaml", &secret("raw", "'{{ raw-secret }}'"))
        .write("app/raw/operated.yaml", &operated);
    twins
}

#[test]
fn strict_refuses_a_warning_at_every_render() {
    let twins = Twins::new();
    twins
        .write("app/helmfile.yaml", "releases: [{name: k, chart: ./k}]\n")
        .write("app/k/kustomization.yaml", "resources: [c.yaml, s.yaml]\n")
        .write("app/k/c.yaml", &config_map("c"))
        .write("app/k/s.yaml", "");
    let app = twins.app("app").param("strict", "true");
    for _ in 0..2 {
        fails(twins.sidecar.generate(&app), &["s.yaml is empty"]);
    }
}

#[test]
fn they_give_what_helmfile_gives_for_the_plaintext() {
    let twins = twins();
    let ours = twins.render("app").unwrap();
    let theirs = oracle::helmfile(Helm::default(), twins.plain.join("app"));
    ours.assert_same_as(&theirs.objects());
    assert_eq!(ours.secret("raw", "password"), "{{ raw-secret }}");
    assert_has(
        &twins.sidecar.logs(),
        &["app/raw/below/s.yaml", "base/s.yaml"],
    );

    for password in ["first-secret", "second-secret"] {
        twins
            .write("base/kustomization.yaml", "generators: [g.yaml]\n")
            .write("base/g.yaml", &ksops("g", "files: [k.yaml]\n"))
            .sealed("base/k.yaml", &secret("ksops", password))
            .write(
                "app/helmfile.yaml",
                "releases: [{name: overlay, chart: ./overlay}]\n",
            );
        assert_eq!(
            twins.render("app").unwrap().secret("ksops", "password"),
            password
        );
    }
    twins
        .repo
        .encrypted("base/k.yaml", &secret("ksops", "x"), &AgeKey::new());
    fails(twins.render("app"), &["cannot decrypt base/k.yaml"]);
}

#[test]
fn other_readers_and_allow_ciphertext_get_the_committed_bytes() {
    let twins = twins();
    // The second helmfile is read after the first one's releases have been rendered.
    let reader = r#"releases:
- name: reader
  chart: ./chart
  values:
  - greeting: {{ exec "kustomize" (list "build" "overlay") | contains "password: ENC[" | quote }}
    password: {{ readFile "overlay/a.env" | contains "A=ENC[" | quote }}
"#;
    twins.repo.chart("app/chart");
    twins
        .write("app/first.yaml", HELMFILE)
        .write("app/reader.yaml.gotmpl", reader)
        .write(
            "app/helmfile.yaml",
            "helmfiles: [first.yaml, reader.yaml.gotmpl]\n",
        );
    let objects = twins.render("app").unwrap();
    assert_eq!(objects.secret("base", "password"), "base-secret");
    assert_eq!(objects.config("reader", "greeting"), "true");
    assert_eq!(objects.secret("reader", "password"), "true");

    twins.write("app/helmfile.yaml", HELMFILE);
    let app = twins.app("app").param("allow-ciphertext", "true");
    let objects = twins.sidecar.generate(&app).unwrap();
    for name in ["base", "raw"] {
        assert!(objects.secret(name, "password").starts_with("ENC["));
    }
}

#[test]
fn a_release_keeps_its_operators_ciphertext_and_the_paths_that_no_copy_can_have() {
    let twins = twins();
    let ciphertext = "ENC[AES256_GCM,data:AAAA,iv:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=,tag:AAAAAAAAAAAAAAAAAAAAAA==,type:str]";
    let kustomization = "resources: [operated.yaml]
patches: [{path: patch.yaml, target: {kind: SopsSecret}}]
configMapGenerator: [{name: outside, files: [empty=/dev/null]}]
helmCharts: [{name: local, releaseName: local, valuesFile: values.yaml}]
";
    twins.repo.chart("app/overlay/charts/local");
    twins
        .write("app/overlay/kustomization.yaml", kustomization)
        .write(
            "app/overlay/patch.yaml",
            &format!("- {{op: add, path: /spec/more, value: '{ciphertext}'}}\n"),
        )
        .encrypted("app/overlay/values.yaml", "password: chart-secret\n");
    let objects = twins.render("app").unwrap();
    assert_eq!(objects.secret("local", "password"), "chart-secret");
    assert!(objects.iter().any(|it| it["spec"]["more"] == ciphertext));
}

#[test]
fn later_commits_get_a_releases_new_secrets_and_the_policy_of_the_day() {
    for (chart, file) in [("overlay", "base/s.yaml"), ("raw", "app/raw/s.yaml")] {
        let twins = Twins::with_config("projects: {default: {sidecarKeys: true}}");
        let helmfile = format!("releases: [{{name: web, chart: ./{chart}}}]\n");
        twins
            .write("app/helmfile.yaml", &helmfile)
            .write(
                "app/overlay/kustomization.yaml",
                "resources: [../../base]\n",
            )
            .write("base/kustomization.yaml", "resources: [s.yaml]\n");
        let password = || twins.render("app").map(|it| it.secret("s", "password"));
        twins.write(file, &secret("s", "plain"));
        assert_eq!(password().unwrap(), "plain");
        for text in ["first-secret", "second-secret"] {
            twins.sealed(file, &secret("s", text));
            assert_eq!([password().unwrap(), password().unwrap()], [text; 2]);
        }
        let audited = || {
            twins
                .sidecar
                .logs()
                .matches(&format!("\"file\":\"{file}\""))
                .count()
                == 4
        };
        crate::support::wait_until("an audit line for each render", audited);
        twins.sidecar.set_config("projects: {default: {}}");
        let refusal = crate::support::wait_for("the refusal", || password().err());
        assert_has(&refusal, &["cannot decrypt", file]);
    }
}

#[test]
fn a_secret_that_the_overlay_deletes_needs_no_key() {
    let twins = Twins::new();
    let flags = ["--encrypted-regex", "^stringData$"];
    let foreign = AgeKey::new().encrypt_with("s.yaml", &secret("s", "hunter2"), &flags);
    let both = "resources: [c.yaml, s.yaml]\n";
    twins
        .write("app/helmfile.yaml", "releases: [{name: k, chart: ./k}]\n")
        .write("app/k/kustomization.yaml", both)
        .write("app/k/c.yaml", &config_map("c"))
        .write("app/k/s.yaml", &foreign)
        .write(
            "app/k/p.yaml",
            "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n$patch: delete\n",
        );
    fails(twins.render("app"), &["cannot decrypt"]);
    let patched = format!("{both}patches: [{{path: p.yaml}}]\n");
    twins.write("app/k/kustomization.yaml", &patched);
    assert_eq!(twins.render("app").unwrap().names(), ["ConfigMap/c"]);
}
