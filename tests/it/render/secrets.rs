//! Encrypted files, wherever they are given to helm or helmfile.

use super::{fails, helmfile_repo, one_release, with_age};
use crate::support::{App, Key, Moto, Repo, Sidecar};

#[test]
fn a_value_file_is_recognised_by_its_content() {
    let (key, sidecar) = with_age();
    let repo = helmfile_repo(&one_release(
        "values: [ordinary.yaml]\nset: [{name: greeting, file: text.bin}]",
    ));
    repo.encrypted("ordinary.yaml", "password: in-values\n", &key)
        .encrypted("text.bin", "two\nlines\n", &key);
    let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
    assert_eq!(objects.secret("web", "password"), "in-values");
    assert_eq!(objects.config("web", "greeting"), "two\nlines\n");

    repo.encrypted(
        "chart/values.yaml",
        "password: the-charts-own\ngreeting: hi\n",
        &key,
    );
    assert_eq!(
        sidecar
            .generate(&App::new(&repo, "chart"))
            .unwrap()
            .secret("app", "password"),
        "the-charts-own"
    );
    repo.write("parent/Chart.yaml", "apiVersion: v2\nname: p\nversion: 1.0.0\ndependencies: [{name: demo, version: 0.1.0, repository: 'file://../chart'}]");
    assert_eq!(
        sidecar
            .generate(&App::new(&repo, "parent"))
            .unwrap()
            .secret("app", "password"),
        "the-charts-own"
    );
}

#[test]
fn a_template_that_was_encrypted_as_yaml_keeps_its_quotes() {
    let (key, sidecar) = with_age();
    let repo = helmfile_repo(&one_release("secrets: [s.yaml.gotmpl]"));
    repo.write(
        "s.yaml.gotmpl",
        key.encrypt("s.yaml", "password: '{{ env \"COLOUR\" }}-secret'\n"),
    );
    let objects = sidecar
        .generate(&App::new(&repo, ".").env("COLOUR", "blue"))
        .unwrap();
    assert_eq!(objects.secret("web", "password"), "blue-secret");
}

#[test]
fn helm_secrets_spellings_work() {
    let (key, sidecar) = with_age();
    let repo = Repo::new();
    repo.chart("web")
        .encrypted("web/s.json", r#"{"password": "hunter2"}"#, &key);
    let password = |files: &[&str]| {
        sidecar
            .generate(&App::new(&repo, "web").array("value-files", files))
            .map(|objects| objects.secret("app", "password"))
    };
    for file in [
        "s.json",
        "secrets://s.json",
        "secrets://sops!s.json",
        "secrets+age-import:///no/such/key?s.json",
        "secrets+literal://password: hunter2",
    ] {
        assert_eq!(
            password(&["secrets://?missing.yaml", file]).unwrap(),
            "hunter2",
            "{file}"
        );
    }
    fails(
        password(&["secrets://missing.yaml"]),
        &["web/missing.yaml does not exist"],
    );
    fails(
        password(&["secrets://../../home/x.yaml"]),
        &["outside the repository"],
    );
    fails(
        password(&["secrets://$values/s.yaml"]),
        &["$values", "chart-repo"],
    );
}

#[test]
fn ciphertext_is_never_deployed() {
    let (key, sidecar) = with_age();
    let encrypted = key.encrypt("s.yaml", "password: hunter2\n");
    let damaged = encrypted.split("sops:").next().unwrap();
    let repo = helmfile_repo(&one_release("values: [lost.yaml]"));
    repo.write("lost.yaml", damaged);
    fails(
        sidecar.generate(&App::new(&repo, ".")),
        &["lost.yaml", "metadata"],
    );
    let allowed = sidecar
        .generate(&App::new(&repo, ".").param("allow-ciphertext", "true"))
        .unwrap();
    assert!(allowed.secret("web", "password").starts_with("ENC["));
    repo.write("chart/secrets.yaml", damaged);
    fails(
        sidecar.generate(&App::new(&repo, "chart")),
        &["chart/secrets.yaml", "metadata"],
    );

    let embed = "apiVersion: v1\nkind: Secret\nmetadata: {name: file}\ndata: {s: {{ .Files.Get \"files/s.yaml\" | b64enc }}}\n";
    repo.remove("chart/secrets.yaml")
        .write("chart/files/s.yaml", &encrypted)
        .write("chart/templates/file.yaml", embed);
    fails(
        sidecar.generate(&App::new(&repo, "chart")),
        &["templates/file.yaml", "allow-ciphertext"],
    );
    let allowed = sidecar
        .generate(&App::new(&repo, "chart").param("allow-ciphertext", "true"))
        .unwrap();
    assert_eq!(allowed.secret("file", "s"), encrypted);

    let lookalike = damaged.trim().trim_start_matches("password: ");
    let clear = key.encrypt_with(
        "s.yaml",
        &format!("greeting: {lookalike}\npassword: x\n"),
        &["--encrypted-regex", "^password$"],
    );
    repo.remove("chart/templates/file.yaml")
        .write("chart/secrets.yaml", clear);
    assert_eq!(
        sidecar
            .generate(&App::new(&repo, "chart"))
            .unwrap()
            .config("app", "greeting"),
        lookalike
    );
}

#[test]
fn keys_are_unwrapped_ahead_only_for_files_like_those_asked_for() {
    let key = Moto::shared().create_key();
    let releases: String = ["a", "b"]
        .map(|name| format!("- {{name: {name}, chart: ./chart, secrets: [prod/{name}.yaml]}}\n"))
        .concat();
    // The hook keeps the request open until the test has seen the third key asked for.
    let wait = "hooks: [{events: [cleanup], command: sh, args: [-c, 'until [ -e \"$TMPDIR/go\" ]; do sleep 0.05; done']}]\n";
    let repo = helmfile_repo(&format!("{wait}releases:\n{releases}"));
    for file in [
        "prod/a.yaml",
        "prod/b.yaml",
        "prod/c.yaml",
        "staging/a.yaml",
    ] {
        repo.encrypted(file, "password: hunter2\n", &key);
    }
    let sidecar = Sidecar::builder().envs(key.env()).start();
    std::thread::scope(|threads| {
        let render = threads.spawn(|| sidecar.generate(&App::new(&repo, ".")));
        crate::support::wait_until("the third key", || key.decrypts() >= 3);
        let tmp = walkdir::WalkDir::new(sidecar.work_dir())
            .into_iter()
            .flatten()
            .find(|entry| entry.path().ends_with("tree/tmp"));
        std::fs::write(tmp.unwrap().path().join("go"), "").unwrap();
        assert_eq!(render.join().unwrap().unwrap().len(), 4);
    });
    assert_eq!(key.decrypts(), 3);
}
