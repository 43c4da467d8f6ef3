//! `tiphys check`.

use super::*;

/// Asserts that one line has this level and topic, and these fragments.
#[track_caller]
fn assert_finding(report: &str, start: &str, fragments: &[&str]) {
    let matches = |line: &str| {
        line.split_whitespace().take(2).eq(start.split(' '))
            && fragments.iter().all(|it| line.contains(it))
    };
    assert!(
        report.lines().any(matches),
        "no `{start}` with {fragments:?} in:\n{report}"
    );
}

#[track_caller]
fn failed(command: Cmd) -> String {
    let outcome = command.run();
    assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
    outcome.stdout
}

#[test]
fn a_sound_app_passes_and_says_which_key_opens_which_file() {
    let (kms, age, repo) = (Moto::shared().create_key(), AgeKey::new(), Repo::new());
    let release = "{name: web, chart: ../chart, secrets: [kms.yaml, age.yaml], hooks: [{events: [prepare], command: 'true'}]}";
    repo.chart("chart")
        .write("shop/helmfile.yaml", format!("releases: [{release}]"))
        .write("shop/unused.yaml", "hooks: [{events: [presync]}]")
        .encrypted("shop/kms.yaml", &format!("password: {PASSWORD}\n"), &kms)
        .encrypted("shop/age.yaml", "greeting: good morning\n", &age);
    let report = run_in(&repo, "check shop")
        .envs(kms.env())
        .envs(age.env())
        .ok();
    assert_finding(&report, "ok helm", &["v4."]);
    assert_finding(&report, "ok helmfile", &["1."]);
    assert_finding(&report, "ok aws", &["arn:aws:", Moto::ACCOUNT]);
    assert_finding(&report, "ok keys", &[&age.recipient]);
    assert_finding(
        &report,
        "ok app",
        &["shop renders 2 objects", "helmfile.yaml"],
    );
    assert_finding(&report, "ok files", &["shop/kms.yaml", &kms.arn]);
    assert_finding(&report, "ok files", &["shop/age.yaml", &age.recipient]);
    assert_finding(&report, "ok random", &["the same objects"]);
    assert!(!report.contains(PASSWORD) && !report.contains("AGE-SECRET"));

    assert_finding(
        &failed(run_in(&repo, "check shop").envs(kms.env())),
        "fail app",
        &["shop/age.yaml"],
    );
}

#[test]
fn an_apps_surprises_fail_until_they_are_allowed() {
    let repo = Repo::new();
    let job = "---\napiVersion: batch/v1\nkind: Job\nmetadata: {generateName: job-}\n";
    let hook = "releases:\n- name: two\n  chart: ../../chart\n  hooks:\n  - events: [cleanup, postsync]\n    command: 'true'\n";
    repo.chart("chart")
        .write(
            "chart/templates/shared.yaml",
            config_map("shared", "a: b") + job + "---\nkind: Role\n",
        )
        .write(
            "chart/templates/random.yaml",
            config_map(
                "{{ .Release.Name }}-random",
                "fixed: a\ntoken: x{{ randAlphaNum 20 }}",
            ),
        )
        .write(
            "shop/helmfile.yaml",
            "helmfiles: [parts/*.yaml]\nreleases: [{name: one, chart: ../chart}]\n",
        )
        .write("shop/parts/two.yaml", hook);
    let report = failed(run_in(&repo, "check shop"));
    assert_finding(
        &report,
        "fail hooks",
        &["shop/parts/two.yaml:5", "postsync"],
    );
    assert_finding(
        &report,
        "fail duplicates",
        &["ConfigMap default/shared", "release one", "release two"],
    );
    assert_finding(&report, "fail names", &["a Role", "templates/shared.yaml"]);
    assert_finding(
        &report,
        "fail random",
        &[
            "default/one-random",
            "templates/random.yaml",
            " in data.token, so",
        ],
    );
    assert_eq!(report.matches("fail ").count(), 5, "{report}");

    let report = run_in(
        &repo,
        "check shop --allow hooks,duplicates,names --allow random",
    )
    .ok();
    assert_finding(&report, "warn hooks", &["postsync"]);

    repo.write("shop/.argocd-source-shop.yaml", "helm:\n  parameters: []\n");
    assert_finding(
        &failed(run_in(&repo, "check shop")),
        "fail app",
        &[
            "shop/.argocd-source-shop.yaml",
            "`helm:` block",
            "helmvalues",
        ],
    );
}

#[test]
fn only_the_hooks_of_selected_releases_are_reported() {
    let repo = Repo::new();
    let helmfile = "bases: [base.yaml]\n---\nreleases:\n- {name: web, chart: ../chart}\n\
                    - {name: db, chart: ../chart, inherit: [{template: migrated}]}\n\
                    - {name: gone, chart: ../chart, installed: false, hooks: [{events: [postsync], command: 'true'}]}\n\
                    {{ if false }}\n- {name: never, chart: ../chart, hooks: [{events: [preapply]}]}\n{{ end }}\n";
    let base = "templates: {migrated: {hooks: [{events: [presync], command: 'true'}]}}\n";
    repo.chart("chart")
        .write("shop/helmfile.yaml.gotmpl", helmfile)
        .write("shop/base.yaml", base);
    let report = failed(run_in(&repo, "check shop"));
    assert_finding(&report, "fail hooks", &["presync hook of release db"]);
    assert_eq!(report.matches("fail ").count(), 1, "{report}");
    let report = run_in(&repo, "check shop -p selectors=name=web").ok();
    assert!(!report.contains("hook"), "{report}");
}

#[test]
fn changing_fields_come_as_a_block_for_the_application() {
    let repo = Repo::new();
    let secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: token\n  annotations:\n    \
                  checksum/a~b: x{{ randAlpha 20 }}\nstringData:\n  fixed: a\n  key: x{{ randAlpha 20 }}\n";
    let helmfile =
        "releases: [{name: web, chart: ../chart, values: [{greeting: '{{ .Namespace }}'}]}]";
    repo.chart("chart")
        .write("chart/templates/token.yaml", secret)
        .write("shop/helmfile.yaml.gotmpl", helmfile);
    let report = failed(run_in(&repo, "check shop --namespace apps"));
    assert_finding(&report, "note app", &["force-namespace saves"]);
    let block = report.lines().filter(|line| line.starts_with(' '));
    let block: serde_json::Value =
        serde_saphyr::from_str(&block.collect::<Vec<_>>().join("\n")).unwrap();
    let pointers = ["/data/key", "/metadata/annotations/checksum~1a~0b"];
    assert_eq!(
        block["ignoreDifferences"],
        serde_json::json!([{"group": "", "kind": "Secret", "name": "token", "jsonPointers": pointers}])
    );
}

#[test]
fn the_machines_faults_come_with_their_fix() {
    let dir = scratch();
    let (missing, config) = (dir.path().join("missing"), dir.path().join("config.yaml"));
    let check = || tiphys(["check"]);
    assert_finding(&check().ok(), "note aws", &["no identity"]);
    assert_finding(
        &failed(check().env("TIPHYS_HELM", &missing)),
        "fail helm",
        &["TIPHYS_HELM"],
    );
    assert_finding(
        &failed(check().env("SOPS_AGE_KEY_FILE", &missing)),
        "fail keys",
        &["missing"],
    );
    assert_finding(
        &failed(check().env("ARGOCD_CMP_WORKDIR", "/dev/null/a")),
        "fail workdir",
        &["ARGOCD_CMP_WORKDIR"],
    );
    assert_finding(
        &check().env("ARGOCD_CMP_WORKDIR", "/dev/shm").ok(),
        "ok workdir",
        &["in memory"],
    );
    assert_finding(
        &check().env("TIPHYS_SANDBOX", "off").ok(),
        "warn sandbox",
        &["TIPHYS_SANDBOX"],
    );
    assert_finding(
        &failed(check().arg("--strict").env("TIPHYS_SANDBOX", "off")),
        "fail sandbox",
        &[],
    );

    for (text, fragment) in [
        ("env: []\nporst: [1]\n".to_owned(), "line 2"),
        (
            format!("projects: {{a: {{ageKeyFiles: [{}]}}}}", missing.display()),
            "cannot read",
        ),
    ] {
        std::fs::write(&config, text).unwrap();
        assert_finding(
            &failed(check().env("TIPHYS_CONFIG", &config)),
            "fail config",
            &[fragment],
        );
    }
}
