//! Kustomizations that must not render, and the local commands.

use super::*;
use crate::support::tiphys;

#[test]
fn a_faulty_kustomization_fails_with_its_cause_and_no_secret() {
    let twins = Twins::new();
    let sealed = twins.seal("s.yaml", &secret("s", "hunter2"));
    let embedded = format!(
        "{}  file: |\n    {}",
        config_map("c"),
        sealed.replace('\n', "\n    ")
    );
    twins
        .write("app/embedded.yaml", &embedded)
        .write("app/lost.yaml", sealed.split("\nsops:").next().unwrap())
        .encrypted(
            "app/nameless.yaml",
            "apiVersion: v1\nkind: Secret\nstringData: {password: hunter2}\n",
        )
        .write(
            "app/plugin.yaml",
            "apiVersion: example.com/v1\nkind: Sed\nmetadata: {name: s}\n",
        )
        .write("base/kustomization.yaml", "resource: []\n");
    twins
        .repo
        .encrypted("app/locked.yaml", &secret("s", "x"), &AgeKey::new());
    for (kustomization, parts) in [
        (
            "resources: [gone.yaml]",
            &["app/kustomization.yaml names gone.yaml"][..],
        ),
        ("resources: [../../outside]", &["outside the repository"]),
        (
            "configMapGenerator: [{name: a, files: [/absolute]}]",
            &["outside the repository"],
        ),
        (
            "resources: [locked.yaml]",
            &["cannot decrypt app/locked.yaml"],
        ),
        ("resources: [lost.yaml]", &["app/lost.yaml", "metadata"]),
        (
            "resources: [embedded.yaml]",
            &["app/kustomization.yaml", "ciphertext"],
        ),
        (
            "resources: [nameless.yaml]",
            &["nameless.yaml", "metadata.name"],
        ),
        (
            "resources: [../base]",
            &["'base'", "unknown field \"resource\""],
        ),
        ("resources: [.]", &["cycle"]),
        ("resources: [\n", &["app/kustomization.yaml: line"]),
        (
            "transformers: [plugin.yaml]",
            &["app/plugin.yaml", "\"Sed\""],
        ),
        ("resources: []\nnamespace: a", &["no objects"]),
    ] {
        twins.write("app/kustomization.yaml", kustomization);
        let message = fails(twins.render("app"), parts);
        assert!(
            !message.contains("hunter2") && !message.contains("kustomize-"),
            "{message}"
        );
    }
}

#[test]
fn render_diff_and_check_take_both_kinds() {
    let twins = Twins::new();
    let write = |password| {
        twins
            .write("overlay/kustomization.yaml", "configMapGenerator: [{name: c, envs: [a.env], options: {disableNameSuffixHash: true}}]\n")
            .encrypted("overlay/a.env", &format!("password={password}\n"))
            .sealed("raw/s.yaml", &secret("s", password));
    };
    write("first-secret");
    twins.repo.commit();
    write("second-secret");
    let run = |args: &[&str]| tiphys(args).dir(&twins.repo).envs(twins.key.env());
    for (path, reason) in [("overlay", "a kustomization"), ("raw", "a directory")] {
        assert_has(&run(&["render", path]).ok(), &["password: second-secret"]);
        assert_has(
            &run(&["render", "--sandbox", path]).ok(),
            &["password: second-secret"],
        );
        let diff = run(&["diff", "HEAD", path]).run();
        assert_eq!(diff.status.code(), Some(1), "{diff:?}");
        assert_has(&diff.stdout, &["+  password:"]);
        assert!(!diff.stdout.contains("d-secret") && !diff.stdout.contains("t-secret"));
        assert_has(&run(&["check", path]).run().stdout, &[reason, "opens with"]);
    }
}

#[test]
fn files_as_windows_saves_them_work_like_clean_ones() {
    let twins = Twins::new();
    let files = [
        ("kustomization.yaml", "resources: [s.yaml]\ngenerators: [g.yaml]\nsecretGenerator:\n- {name: env, envs: [a.env]}\n".to_owned()),
        ("g.yaml", ksops("g", "secretFrom: [{metadata: {name: made}, envs: [a.env]}]\n")),
        ("s.yaml", secret("s", "hunter2")),
        ("a.env", "A=first\nB=second\n".to_owned()),
    ];
    let same: fn(&str) -> String = str::to_owned;
    let windows: fn(&str) -> String = |text| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let render = |before: fn(&str) -> String, after: fn(&str) -> String| {
        for (index, (name, text)) in files.iter().enumerate() {
            let text = match index {
                0 | 1 => before(text),
                _ => twins.key.encrypt(name, &before(text)),
            };
            twins.write(name, &after(&text));
        }
        let directory = twins.app(".").param("kind", "directory");
        let directory = twins
            .sidecar
            .generate(&directory.param("include", "s.yaml"));
        (twins.render(".").unwrap(), directory.unwrap())
    };
    let clean = render(same, same);
    assert_eq!(clean.0.secret("made", "A"), "first");
    assert_eq!(render(windows, same), clean);
    assert_eq!(render(same, windows), clean);

    twins.write("s.yaml", "");
    let strict = twins.app(".").param("strict", "true");
    fails(twins.sidecar.generate(&strict), &["s.yaml is empty"]);
}

#[test]
fn a_variable_is_masked_as_its_generator_reads_it() {
    let twins = Twins::new();
    let kustomization = "generators: [g.yaml]
configMapGenerator: [{name: c, envs: [whole.bin], literals: [copied=x]}]
replacements:
- source: {kind: Secret, fieldPath: stringData.A}
  targets: [{select: {kind: ConfigMap}, fieldPaths: [data.copied]}]
";
    twins
        .write("kustomization.yaml", kustomization)
        .write(
            "g.yaml",
            &ksops("g", "secretFrom: [{metadata: {name: s}, envs: [a.env]}]\n"),
        )
        .encrypted("a.env", "A=\"quoted-secret\"\n")
        .encrypted("whole.bin", "B=whole-secret\nC=other-secret\n");
    let render = |args: &[&str]| tiphys(args).dir(&twins.repo).envs(twins.key.env()).ok();
    assert_has(
        &render(&["render"]),
        &["copied: quoted-secret", "B: whole-secret"],
    );
    let masked = render(&["render", "--mask-secrets"]);
    assert!(!masked.contains("-secret"), "{masked}");
}

#[test]
fn a_file_that_is_encrypted_twice_is_a_warning() {
    let twins = Twins::new();
    let strict = || {
        twins
            .sidecar
            .generate(&twins.app(".").param("strict", "true"))
    };
    let once = twins.key.encrypt("tls.key", "hunter2");
    twins
        .write("kustomization.yaml", "secretGenerator: [{name: s, files: [tls.key], options: {disableNameSuffixHash: true}}]\n")
        .write("tls.key", &once);
    assert_eq!(strict().unwrap().secret("s", "tls.key"), "hunter2");
    twins.encrypted("tls.key", &once);
    assert_eq!(twins.render(".").unwrap().secret("s", "tls.key"), once);
    fails(strict(), &["tls.key is encrypted twice"]);
}
