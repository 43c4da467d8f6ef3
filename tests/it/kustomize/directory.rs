//! The same objects as native Directory.

use super::*;

#[test]
fn a_last_separator_is_no_manifest_and_opens_nothing_for_an_operator() {
    let twins = Twins::new();
    twins
        .sealed("app/s.yaml", &format!("{}---\n", secret("s", "hunter2")))
        .sealed("operated/s.yaml", &format!("{SOPS_SECRET}---\n"))
        .write("operated/kustomization.yaml", "resources: [s.yaml]\n");
    assert_eq!(twins.render("app").unwrap().names(), ["Secret/s"]);
    fails(twins.render("operated"), &["s.yaml"]);
}

#[test]
fn recurse_include_and_exclude_select_what_native_directory_selects() {
    let twins = Twins::new();
    let operated = AgeKey::new().encrypt_with("s.json", r#"{"apiVersion": "isindir.github.com/v1alpha3", "kind": "SopsSecret", "metadata": {"name": "operated"}, "spec": {"a": "b"}}"#, &["--encrypted-regex", "^spec$"]);
    twins
        .sealed("app/a.enc.yaml", &secret("a", "first-secret"))
        .write("app/b.yml", &format!("# two\n---\n{}---\n\n---\n{}", config_map("b1"), config_map("b2")))
        .write("app/b/c.yaml", &format!("\u{feff}{}", config_map("c").replace('\n', "\r\n")))
        .encrypted("app/b/deep/d.yaml", &secret("d", "second-secret"))
        .sealed("app/e.json", r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "e"}, "stringData": {"password": "a\/b \ud83d\ude00"}}"#)
        .write("app/f.json", &operated)
        .write("app/list.yaml", "apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: item}, data: {mode: 0755, on: yes}}]")
        .write("app/.sops.yaml", "creation_rules: []\n")
        .write("app/template.yaml", "{{ not: [yaml\n")
        .write("app/skipped.yaml", &format!("# +argocd:skip-file-rendering\n{}", config_map("skipped")))
        .encrypted("app/skipped-too.yaml", &format!("# +argocd:skip-file-rendering\n{}", secret("skipped", "third-secret")))
        .write("app/notes.txt", &config_map("notes"))
        .write("app/UPPER.YAML", &config_map("upper"))
        .write("other/g.yaml", &config_map("g"));
    for repo in [&twins.repo, &twins.plain] {
        repo.symlink("app/g.yaml", "../other/g.yaml")
            .symlink("app/linked", "../other")
            .symlink("app/dangling.yaml", "nowhere");
    }
    twins
        .repo
        .encrypted("app/values.yaml", "a: b\n", &AgeKey::new());
    let server = twins.serve();
    for (recurse, include, exclude, count) in [
        (false, "", "", 7),
        (true, "", "", 9),
        (true, "*.yaml", "", 5),
        (true, "**/*.yaml", "", 2),
        (true, "{a.*,b/*}", "*/deep/*", 2),
        (true, "", "{?.json,[a-b].*}", 4),
    ] {
        let native = twins.native(&server, "app", |source| {
            source.directory = Some(wire::DirectorySource {
                recurse,
                include: include.into(),
                exclude: exclude.into(),
            });
        });
        let app = twins
            .app("app")
            .param("recurse", &recurse.to_string())
            .param("include", include)
            .param("exclude", exclude);
        let ours = server.generate(&app).unwrap();
        assert_eq!(ours, native.unwrap(), "{include} {exclude}");
        assert_eq!(ours.len(), count, "{include} {exclude}");
    }
    let strict = twins.app("app").param("strict", "true");
    fails(
        twins.sidecar.generate(&strict),
        &["app/values.yaml is encrypted, but is no manifest"],
    );
}

#[test]
fn a_directory_needs_an_encrypted_manifest_or_the_kind_parameter() {
    let twins = Twins::new();
    twins
        .write("plain/a.yaml", &config_map("a"))
        .encrypted("plain/values.yaml", "password: hunter2\n")
        .sealed("plain/below/s.yaml", &secret("s", "hunter2"))
        .write("empty/README.md", "")
        .sealed("typo/s.yaml", &secret("s", "hunter2"))
        .write("typo/Kustomization.yaml", "resources: [s.yaml]\n");
    let render = |app: App| twins.sidecar.generate(&app);
    fails(twins.render("plain"), &["found no", "encrypted manifest"]);
    fails(twins.render("typo"), &["rename Kustomization.yaml"]);
    twins
        .sealed("named/s.yaml", &secret("s", "hunter2"))
        .write("named/deploy.yaml", "releases: [{name: a, chart: ./c}]\n");
    fails(twins.render("named"), &["deploy.yaml", "file parameter"]);
    let chosen = |path| twins.app(path).param("kind", "Directory");
    assert_eq!(render(chosen("plain")).unwrap().names(), ["ConfigMap/a"]);
    assert_eq!(
        render(twins.app("plain").param("recurse", "TRUE"))
            .unwrap()
            .len(),
        2
    );
    fails(render(chosen("empty")), &["no objects"]);
    fails(
        render(chosen("plain").param("include", "{a")),
        &["parameter include"],
    );
    fails(
        render(chosen("plain").array("value-files", &["a"])),
        &["does not apply"],
    );
    fails(
        render(twins.app("plain").param("kind", "raw")),
        &["kustomize or directory"],
    );
    for kind in ["helmfile", "chart", "kustomize"] {
        fails(
            render(twins.app("plain").param("kind", kind)),
            &["plain has no"],
        );
    }
}

#[test]
fn a_chart_comes_first_and_discovery_claims_neither_new_kind() {
    let twins = Twins::new();
    twins.repo.chart("both");
    twins
        .write("both/kustomization.yaml", "resources: [c.yaml]\n")
        .write("both/c.yaml", &config_map("kustomized"))
        .write("overlay/kustomization.yaml", "resources: [s.yaml]\n")
        .sealed("overlay/s.yaml", &secret("s", "hunter2"))
        .sealed("raw/s.yaml", &secret("s", "hunter2"));
    assert_eq!(
        twins.render("both").unwrap().secret("app", "password"),
        "unset"
    );
    let strict = twins.app("both").param("strict", "true");
    fails(
        twins.sidecar.generate(&strict),
        &["both/kustomization.yaml is ignored"],
    );
    let chosen = twins.app("both").param("kind", "kustomize");
    assert_eq!(
        twins.sidecar.generate(&chosen).unwrap().names(),
        ["ConfigMap/kustomized"]
    );
    for path in ["overlay", "raw"] {
        let discover = crate::support::tiphys(["discover"]).dir(twins.repo.join(path));
        assert_eq!(discover.envs(twins.app(path).variables()).ok(), "");
    }
}

#[test]
fn a_broken_manifest_is_an_error_that_names_it() {
    let twins = Twins::new();
    let sealed = twins.seal("s.yaml", &secret("s", "hunter2"));
    twins.write("app/s.yaml", &sealed);
    let without_metadata = sealed.split("\nsops:").next().unwrap();
    for (name, text, cause) in [
        (
            "x.yaml",
            config_map("x").replace("  a: b", "  a: [b"),
            "line",
        ),
        (
            "x.yaml",
            format!("{}---\nstray: true\n", config_map("x")),
            "document 2 has no kind",
        ),
        (
            "x.yaml",
            format!("<<<<<<< ours\n{sealed}=======\n{sealed}>>>>>>> theirs\n"),
            "conflict",
        ),
        ("x.yaml", without_metadata.to_owned(), "metadata"),
        (
            "x.yaml",
            sealed.replace("name: s\n", "name: other\n"),
            "MAC",
        ),
        ("x.yaml", secret("x", "12"), "not a string"),
        ("x.json", "{\"kind\": ".to_owned(), "JSON"),
        ("x.jsonnet", "{}".to_owned(), "Jsonnet"),
    ] {
        let path = format!("app/{name}");
        twins.repo.write(&path, text);
        fails(twins.render("app"), &[&path, cause]);
        twins.repo.remove(&path);
    }
}

#[test]
fn a_custom_resource_is_decrypted_as_its_warning_advises() {
    let twins = Twins::new();
    let issuer = "apiVersion: cert-manager.io/v1\nkind: Issuer\nmetadata: {name: i}\ndata: {token: hunter2}\n";
    let strict = || {
        twins
            .sidecar
            .generate(&twins.app(".").param("strict", "true"))
    };
    twins.sealed("i.yaml", issuer);
    fails(strict(), &["stays encrypted", "encrypt its apiVersion too"]);
    let flags = ["--encrypted-regex", "^(apiVersion|data)$"];
    twins.write("i.yaml", &twins.key.encrypt_with("i.yaml", issuer, &flags));
    assert_eq!(strict().unwrap(), Objects::parse(issuer));
}
