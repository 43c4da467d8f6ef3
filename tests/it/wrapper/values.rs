//! Which files are decrypted, with the real helm.

use super::{checkout, wrapper};
use crate::support::*;

#[test]
fn every_spelling_renders_as_helm_does_with_plaintext() {
    let key = AgeKey::new();
    let (repo, source, server) = (checkout(&key), checkout(&key), ChartRepository::start());
    repo.write("app/plain.yaml", "greeting: hi\npassword: overridden\n")
        .write("app/base.yaml", "greeting: hi\n")
        .write("app/a,b.yaml", "greeting: hi\n");
    let ciphertext = std::fs::read_to_string(repo.join("app/secrets.yaml")).unwrap();
    repo.write(
        "app/windows.yaml",
        format!("\u{feff}{}", ciphertext.replace('\n', "\r\n")),
    );
    server
        .put("/secrets.yaml", ciphertext)
        .put("/plain.yaml", "greeting: hi\n");
    let (url, other) = (server.url(), source.join("app/secrets.yaml"));
    for helm in Helm::BOTH {
        let real = Cmd::new(helm.path()).args([
            "template",
            "web",
            ".",
            "--set=greeting=hi,password=hunter2-secret",
        ]);
        let wanted = real.dir(repo.join("app")).ok();
        for flags in [
            "--values plain.yaml --values secrets.yaml",
            "-fbase.yaml -f=secrets://../app/secrets.yaml",
            "--values=\"a,b.yaml\",windows.yaml -f secrets://?missing.yaml",
            "-f secrets://plain.yaml,secrets://sops!secrets.yaml",
            &format!("-f plain.yaml -f {}", other.display()),
            &format!("-f {url}/plain.yaml -f {url}/secrets.yaml -f secrets://?{url}/missing.yaml"),
            "-f secrets.yaml --set-file greeting=secrets+literal://hi",
        ] {
            let outcome = wrapper(helm, &repo, &format!("template web . {flags}"))
                .envs(key.env())
                .run();
            assert_eq!(
                (outcome.stderr.as_str(), &outcome.stdout),
                ("", &wanted),
                "{flags}"
            );
        }
    }
}

#[test]
fn set_file_gets_the_whole_plaintext() {
    let key = Moto::shared().create_key();
    let repo = Repo::new();
    repo.chart("app")
        .encrypted("app/key.bin", "line 1\nline 2", &key)
        .write("app/greeting", "hi");
    let call = wrapper(
        Helm::V4,
        &repo,
        "template web . --set-file greeting=greeting,password=secrets://key.bin",
    );
    let objects = call.envs(key.env()).objects();
    assert_eq!(objects.secret("web", "password"), "line 1\nline 2");
    assert_eq!(objects.config("web", "greeting"), "hi");
}

#[test]
fn what_argo_cd_does_not_check_stays_inside_the_checkout() {
    let key = AgeKey::new();
    let (repo, other) = (checkout(&key), checkout(&key));
    let outside = other.join("app/secrets.yaml").display().to_string();
    repo.symlink("app/link.yaml", &outside);
    for flags in [
        format!("-f secrets://{outside}"),
        format!("-f secrets://../../..{outside}"),
        format!("-f secrets://?{outside}"),
        "-f secrets://link.yaml".into(),
        format!("-f values.yaml,{outside}"),
        format!("--set-file password={outside},greeting=values.yaml"),
    ] {
        let error = wrapper(Helm::V4, &repo, &format!("template . {flags}"))
            .envs(key.env())
            .err();
        assert!(
            error.contains("is outside the repository"),
            "{flags}: {error}"
        );
    }
}

#[test]
fn ciphertext_never_reaches_a_chart() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    let text = std::fs::read_to_string(repo.join("app/secrets.yaml")).unwrap();
    repo.write("app/cut.yaml", &text[..text.find("sops:").unwrap()]);
    for (file, keys) in [
        ("secrets.yaml", Vec::new()),
        ("cut.yaml", key.env()),
        ("secrets://gone.yaml", key.env()),
    ] {
        let outcome = wrapper(Helm::V4, &repo, &format!("template . -f {file}"))
            .envs(keys)
            .run();
        assert_eq!(outcome.stdout, "");
        let error = outcome.err();
        assert!(
            error.contains(file.trim_start_matches("secrets://")),
            "{error}"
        );
    }
}

#[test]
fn errors_hold_no_plaintext() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    repo.write(
        "app/templates/fail.yaml",
        "{{ range .Values.password }}{{ end }}",
    );
    for helm in Helm::BOTH {
        for command in ["template", "lint"] {
            let said = |file: &str| {
                let outcome = wrapper(helm, &repo, &format!("{command} . {file}"))
                    .envs(key.env())
                    .run();
                assert_eq!(outcome.status.code(), Some(1));
                outcome.stdout + &outcome.stderr
            };
            assert!(said("--set password=hunter2-secret").contains("hunter2"));
            let masked = said("-f secrets.yaml");
            assert!(
                masked.contains("range can't iterate") && !masked.contains("hunter2"),
                "{masked}"
            );
        }
    }
}

#[test]
fn argo_cd_still_sees_that_a_dependency_is_missing() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    repo.encrypted("app/secrets.yaml", "password: directory\n", &key)
        .write(
            "app/Chart.yaml",
            "{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{name: lib}]}",
        );
    let error = wrapper(Helm::V4, &repo, "template . -f secrets.yaml")
        .envs(key.env())
        .err();
    assert!(
        error.contains("found in Chart.yaml, but missing in charts/ directory: lib"),
        "{error}"
    );
}

#[test]
fn install_and_upgrade_store_the_decrypted_values() {
    let (key, cluster) = (AgeKey::new(), Cluster::start());
    let repo = checkout(&key);
    let helm = |args: &str| {
        wrapper(Helm::V4, &repo, args)
            .envs(key.env())
            .env("KUBECONFIG", cluster.kubeconfig())
            .ok()
    };
    helm("install web . -n default -f secrets.yaml");
    assert!(helm("get values web -n default").contains("hunter2-secret"));
    repo.encrypted("app/secrets.yaml", "password: rotated\n", &key);
    helm("upgrade -i web . -n default -f secrets://secrets.yaml");
    assert!(helm("get values web -n default").contains("rotated"));
}

#[test]
fn a_plugin_such_as_diff_can_hand_the_file_on_to_helm() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    repo.write(
        "plugins/diff/plugin.yaml",
        "name: diff\nversion: 1.0.0\ncommand: $HELM_PLUGIN_DIR/run",
    )
    .executable(
        "plugins/diff/run",
        "#!/bin/sh\nshift\nhelm template \"$@\" >/dev/null && helm template \"$@\"",
    );
    for helm in Helm::BOTH {
        let diff = wrapper(helm, &repo, "diff upgrade web . -f secrets.yaml")
            .env("HELM_PLUGINS", repo.join("plugins"));
        assert_eq!(
            diff.envs(key.env()).objects().secret("web", "password"),
            "hunter2-secret"
        );
    }
}

#[test]
fn a_set_file_list_takes_only_plain_files() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    let call = |files: &str| {
        wrapper(
            Helm::V4,
            &repo,
            &format!("template web . --set-file {files}"),
        )
        .envs(key.env())
    };
    for files in [
        "l={secrets.yaml}",
        "l={values.yaml,secrets.yaml}",
        "k=secrets.yaml,l={values.yaml,values.yaml}",
    ] {
        let error = call(files).err();
        assert!(
            error.contains("cannot decrypt secrets.yaml in a --set-file"),
            "{error}"
        );
    }
    let objects = call("l={values.yaml} --server-side -f secrets.yaml").objects();
    assert_eq!(objects.secret("web", "password"), "hunter2-secret");
}

#[test]
fn what_helm_secrets_would_give_to_vals_is_refused() {
    let key = AgeKey::new();
    let repo = checkout(&key);
    repo.write(
        "app/refs.yaml",
        "password: ref+awssecrets://db#/password\r\n",
    )
    .write(
        "app/line.json",
        r#"{"greeting": "room #1", "password": "ref+echo://it"}"#,
    )
    .write(
        "app/plain.yaml",
        "## ref+echo://no\ngreeting: 'hi' # not ref+echo://this\n",
    );
    let call =
        |flags: &str| wrapper(Helm::V4, &repo, &format!("template web . {flags}")).envs(key.env());
    let vals = |flags: &str| call(flags).env("HELM_SECRETS_BACKEND", "vals");
    for (flags, place) in [
        ("-f refs.yaml", "refs.yaml"),
        ("-f secrets://refs.yaml", "refs.yaml"),
        ("-f line.json", "line.json"),
        ("--set password=ref+echo://it", "--set"),
        ("--set greeting=a#b,password=ref+echo://it", "--set"),
        (
            "--set-file password=secrets+literal://ref+echo://it",
            "--set-file",
        ),
    ] {
        assert_has(
            &vals(flags).err(),
            &[place, "HELM_SECRETS_BACKEND", "resolve-refs"],
        );
        assert!(
            call(flags)
                .objects()
                .secret("web", "password")
                .starts_with("ref+")
        );
    }
    assert_has(
        &call("-f secrets://vals!refs.yaml").err(),
        &["resolve-refs"],
    );

    let evaluating = |flags| vals(flags).env("HELM_SECRETS_EVALUATE_TEMPLATES", "True");
    for flags in ["-f plain.yaml", "-f secrets://secrets.yaml"] {
        assert_eq!(evaluating(flags).ok(), call(flags).ok());
    }
    repo.write("app/values.yaml", "password: ref+awssecrets://db\n");
    let outcome = evaluating("").run();
    assert_eq!(outcome.stdout, "");
    assert_has(&outcome.err(), &["a manifest holds a ref+"]);
}
