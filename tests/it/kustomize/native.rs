//! The same objects as native Kustomize.

use super::*;
use crate::support::http_server::{HttpServer, Reply};
use crate::support::{ChartRepository, Cmd, Port};

const OVERLAY: &str = "namespace: shop
namePrefix: prod-
resources: [../../base, ../../linked, operated.yaml, joined.yaml, secret.json]
components: [../../component]
images: [{name: proxy, newName: mirror/proxy, newTag: '2'}]
secretGenerator:
- name: env
  envs: [secret.env]
- name: files
  files: [tls.key=key.pem, settings.ini, ../../shared/token.txt]
ConfigMapGenerator:
- name: settings
  files: [public.txt, settings.ini]
patches:
- path: patch.yaml
patchesStrategicMerge:
- |
  {apiVersion: v1, kind: ConfigMap, metadata: {name: beside}, data: {c: d}}
generators: [generator.yaml]
replacements:
- path: replacement.yaml
";

#[test]
fn every_kind_of_reference_gives_what_native_kustomize_gives_for_the_plaintext() {
    let twins = Twins::new();
    let operated = AgeKey::new().encrypt_with(
        "s.yaml",
        SOPS_SECRET,
        &["--encrypted-regex", "^stringData$"],
    );
    let joined = [
        secret("one", "first-secret"),
        config_map("beside"),
        secret("two", "second-secret"),
    ];
    let sealed = [
        twins.seal("s.yaml", &joined[0]),
        joined[1].clone(),
        twins.seal("s.yaml", &joined[2]),
    ];
    twins
        .write("base/kustomization.yml", "resources: [deployment.yaml, secrets.yaml]\n")
        .write("base/deployment.yaml", DEPLOYMENT)
        .encrypted("base/secrets.yaml", &[secret("db", "base-secret"), secret("api", "\"yes\"")].join("---\n"))
        .encrypted("deep/real/Kustomization", "resources: [../near.yaml]\nsecretGenerator: [{name: literal, literals: [a=literal-secret]}]\n")
        .sealed("deep/near.yaml", &secret("near", "near-secret"))
        .write("component/kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nsecretGenerator: [{name: part, env: part.env}]\n")
        .encrypted("component/part.env", "PART=part-secret\n")
        .encrypted("shared/token.txt", "token-secret")
        .write("overlays/prod/kustomization.yaml", OVERLAY)
        .write("overlays/prod/operated.yaml", &operated)
        .pair("overlays/prod/joined.yaml", &sealed.join("---\n"), &joined.join("---\n"))
        .sealed("overlays/prod/secret.json", r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "json"}, "stringData": {"password": "json-secret"}}"#)
        .encrypted("overlays/prod/secret.env", "# a comment\nA=env-secret\nB=\"quoted\"\n")
        .encrypted("overlays/prod/key.pem", "-----BEGIN-----\nkey-secret\n")
        .encrypted("overlays/prod/settings.ini", "[db]\npassword = ini-secret\n")
        .write("overlays/prod/public.txt", "mentions ENC[AES256_GCM,data:...]\n")
        .sealed("overlays/prod/patch.yaml", &secret("db", "patched-secret"))
        .write("overlays/prod/generator.yaml", "apiVersion: builtin\nkind: SecretGenerator\nmetadata: {name: builtin}\nenvs: [secret.env]\n")
        .write("overlays/prod/replacement.yaml", "source: {kind: Secret, name: near, fieldPath: stringData.password}\ntargets: [{select: {name: beside}, fieldPaths: [data.a]}]\n");
    twins.repo.symlink("linked", "deep/real");
    twins.plain.symlink("linked", "deep/real");
    // Nothing names it, so nobody needs its key.
    twins.repo.encrypted(
        "overlays/prod/unused.yaml",
        &secret("unused", "x"),
        &AgeKey::new(),
    );

    let server = twins.serve();
    let ours = server.generate(&twins.app("overlays/prod")).unwrap();
    assert_eq!(
        ours,
        twins.native(&server, "overlays/prod", |_| {}).unwrap()
    );
    assert_eq!(ours.secret("prod-db", "password"), "patched-secret");
    assert_eq!(ours.config("prod-beside", "a"), "near-secret");
    assert!(ours.find("SopsSecret", "prod-operated")["sops"].is_object());

    let images = ["web=other/web:${ARGOCD_APP_NAME}", "proxy=*:3"];
    let app = twins
        .app("overlays/prod")
        .array("kustomize-images", &images);
    let native = twins.native(&server, "overlays/prod", |source| {
        let images = images.map(String::from).into();
        source.kustomize = Some(wire::KustomizeSource { images });
    });
    assert_eq!(server.generate(&app).unwrap(), native.unwrap());

    let details = server.details(&twins.app("overlays/prod")).unwrap();
    let details = format!("{:?}", details.plugin);
    assert!(details.contains("kustomize-images") && !details.contains("value-files"));
}

#[test]
fn image_updaters_variables_set_a_tag_a_digest_or_a_reference() {
    let twins = Twins::new();
    twins
        .write(
            "kustomization.yaml",
            "resources: [d.yaml]\nimages: [{name: web, newName: mirror/web, newTag: '2'}]\n",
        )
        .write("d.yaml", DEPLOYMENT);
    for (value, expected) in [
        ("", "mirror/web:2"),
        ("1.10", "mirror/web:1.10"),
        ("3@sha256:ab", "mirror/web:3@sha256:ab"),
        ("sha256:ab", "mirror/web@sha256:ab"),
        ("host:5000/other:4", "host:5000/other:4"),
    ] {
        let app = twins
            .app(".")
            .map("images", &[("web", "WEB")])
            .env("WEB", value);
        let objects = twins.sidecar.generate(&app).unwrap();
        let containers = &objects[0]["spec"]["template"]["spec"]["containers"];
        assert_eq!(containers[0]["image"], expected);
        assert_eq!(containers[1]["image"], "proxy:1");
    }
    let app = twins.app(".").array("kustomize-images", &["web"]);
    fails(
        twins.sidecar.generate(&app),
        &["kustomize-images", "cannot set web"],
    );
}

#[test]
fn helm_charts_are_native_kustomizes_and_cached_by_their_archives() {
    let charts = ChartRepository::start();
    charts.publish("remote", "1.0.0");
    let twins = Twins::with_config(&format!("repositories: [{{url: '{}'}}]", charts.url()));
    let kustomization = format!(
        "helmCharts:
- {{name: local, releaseName: one, valuesFile: secrets.yaml, valuesInline: {{greeting: hi}}}}
- {{name: remote, repo: '{}', version: 1.0.0, releaseName: two, namespace: other, additionalValuesFiles: [secrets.yaml]}}
",
        charts.url()
    );
    twins
        .write("app/kustomization.yaml", &kustomization)
        .encrypted("app/secrets.yaml", "password: chart-secret\n");
    twins.repo.chart("app/charts/local");
    twins.plain.chart("app/charts/local");
    let server = twins.serve();
    let ours = server.generate(&twins.app("app")).unwrap();
    assert_eq!(ours, twins.native(&server, "app", |_| {}).unwrap());
    assert_eq!(ours.secret("one", "password"), "chart-secret");

    let before = twins.render("app").unwrap();
    let builds = twins.builds();
    assert_eq!(twins.render("app").unwrap(), before);
    assert_eq!(twins.builds(), builds);
    twins
        .repo
        .write("app/charts/local/templates/more.yaml", config_map("more"));
    assert_eq!(twins.render("app").unwrap().len(), before.len() + 1);

    twins.repo.write(
        "app/charts/local/templates/more.yaml",
        "{{ fail .Values.password }}",
    );
    let message = fails(
        twins.render("app"),
        &["release one (chart app/charts/local)", "***"],
    );
    assert!(!message.contains("chart-secret"), "{message}");
}

#[test]
fn remote_files_follow_ports_and_are_never_cached() {
    let remote = HttpServer::listen(None, |_, earlier| {
        Some(Reply::new(200, config_map(&format!("remote-{earlier}"))))
    });
    let twins = Twins::with_config(&format!("ports: [{}]", Port::reserve()));
    twins
        .write(
            "kustomization.yaml",
            &format!("resources: [s.yaml, '{}/c.yaml']\n", remote.url()),
        )
        .sealed("s.yaml", &secret("db", "local-secret"));
    fails(twins.render("."), &["`ports`"]);
    assert!(remote.requests().is_empty());

    twins
        .sidecar
        .set_config(&format!("ports: [{}]", remote.port()));
    crate::support::wait_until("the new ports", || twins.render(".").is_ok());
    let objects = twins.render(".").unwrap();
    assert_eq!(objects.names(), ["ConfigMap/remote-1", "Secret/db"]);
}

#[test]
fn a_remote_base_is_cloned_and_its_generators_are_never_dropped() {
    let base = Repo::new();
    base.write("plain/kustomization.yaml", "resources: [c.yaml]\n")
        .write("plain/c.yaml", config_map("cloned"))
        .write("ksops/kustomization.yaml", "generators: [g.yaml]\n")
        .write("ksops/g.yaml", ksops("theirs", "files: [s.yaml]\n"))
        .commit();
    let root = base.path().to_owned();
    // kustomize's shallow fetch needs git's smart protocol.
    let host = HttpServer::listen(None, move |request, _| {
        let pack = Cmd::tool("git").args(["upload-pack", "--stateless-rpc"]);
        let (body, kind) = if request.path.ends_with("?service=git-upload-pack") {
            let refs = pack.arg("--advertise-refs").arg(&root).run().raw_stdout;
            let head = b"001e# service=git-upload-pack\n0000";
            ([&head[..], &refs].concat(), "advertisement")
        } else if request.path.ends_with("/git-upload-pack") {
            (
                pack.arg(&root).stdin(&request.body).run().raw_stdout,
                "result",
            )
        } else {
            return Some(Reply::new(404, ""));
        };
        let kind = format!("application/x-git-upload-pack-{kind}");
        Some(Reply::new(200, body).header("content-type", kind))
    });
    let twins = Twins::with_config(&format!("ports: [{}]", host.port()));
    let render = |dir: &str| {
        let url = format!("{}/team/base.git//{dir}?ref=main&timeout=300", host.url());
        twins
            .write(
                "kustomization.yaml",
                &format!("resources: ['{url}']\ngenerators: [g.yaml]\n"),
            )
            .write("g.yaml", &ksops("g", "files: [s.yaml]\n"))
            .sealed("s.yaml", &secret("s", "hunter2"))
            .render(".")
    };
    assert_eq!(
        render("plain").unwrap().names(),
        ["ConfigMap/cloned", "Secret/s"]
    );
    fails(render("ksops"), &["ksops", "not found"]);
}
