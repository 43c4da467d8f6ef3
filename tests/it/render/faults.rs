//! Bad input names its cause, and the sidecar goes on serving.

use super::{fails, helmfile_repo, one_release, with_age};
use crate::support::{AgeKey, App, Key, Repo, Sidecar};

#[test]
fn each_fault_in_a_helmfile_app_is_named_the_same_way_twice() {
    let (key, sidecar) = with_age();
    let repo = Repo::new();
    let changed = key
        .encrypt_with("s.yaml", "password: a\nhost_unencrypted: old\n", &[])
        .replace(": old", ": new");
    repo.chart("app/chart")
        .chart("app/broken")
        .write(
            "app/broken/templates/bad.yaml",
            "\n{{ required \"set a host\" .Values.host }}",
        )
        .write("app/bad.yaml", "a: b\n c: [\n")
        .write("app/typo.yaml.gotmpl", "\na: {{ .Values.nope }}")
        .write("app/changed.yaml", changed)
        .write("app/plain.yaml", "a: b\n")
        .encrypted("app/foreign.yaml", "a: b\n", &AgeKey::new());
    let cases: [(String, &[&str]); 11] = [
        (
            "releases: [\n".into(),
            &["app/helmfile.yaml.gotmpl", "line"],
        ),
        (
            one_release("values: [missing.yaml]"),
            &["missing.yaml", "does not exist"],
        ),
        (one_release("values: [bad.yaml]"), &["bad.yaml", "line 2"]),
        (
            one_release("values: [typo.yaml.gotmpl]"),
            &["typo.yaml.gotmpl", "line 2", "no entry for key \"nope\""],
        ),
        (
            one_release("secrets: [foreign.yaml]"),
            &["app/foreign.yaml", "age1"],
        ),
        (
            one_release("secrets: [changed.yaml]"),
            &["app/changed.yaml", "MAC"],
        ),
        (
            one_release("secrets: [plain.yaml]"),
            &["app/plain.yaml", "not encrypted"],
        ),
        (
            one_release("values: [{a: {{ requiredEnv \"REGION\" }} }]"),
            &["REGION", "plugin env"],
        ),
        (
            one_release(
                "hooks: [{events: [prepare], command: sh, args: [-c, 'echo no luck >&2; exit 3']}]",
            ),
            &["exit status 3", "no luck"],
        ),
        (
            one_release("").replace("./chart", "./broken"),
            &[
                "release web (chart app/broken)",
                "templates/bad.yaml:2",
                "set a host",
            ],
        ),
        (
            one_release("").replace("./chart", "./gone"),
            &["release web", "app/gone does not exist"],
        ),
    ];
    let app = App::new(&repo, "app");
    for (helmfile, parts) in cases {
        repo.write("app/helmfile.yaml.gotmpl", helmfile);
        let message = fails(sidecar.generate(&app), parts);
        assert!(
            message.lines().count() <= 6 && !message.contains(sidecar.work_dir().to_str().unwrap()),
            "{message}"
        );
        assert_eq!(sidecar.generate(&app).unwrap_err(), message);
    }
    repo.write("app/helmfile.yaml.gotmpl", one_release(""));
    fails(
        sidecar.generate(&app.clone().param("enviroment", "x")),
        &["unknown parameter \"enviroment\"", "\"environment\""],
    );
    fails(
        sidecar.generate(&app.clone().array("value-files", &["bad.yaml"])),
        &["release web", "app/bad.yaml", "line 2"],
    );
    assert_eq!(sidecar.generate(&app).unwrap().len(), 2);
}

#[test]
fn a_mistyped_environment_or_selector_is_never_an_empty_answer() {
    let sidecar = Sidecar::start();
    let releases = one_release("labels: {tier: web}") + "- {name: db, chart: ./chart}\n";
    let repo = helmfile_repo(&format!(
        "environments: {{prod: {{}}, retired: {{}}}}\n---\n{{{{ if ne .Environment.Name \"retired\" }}}}\n{releases}{{{{ end }}}}"
    ));
    let app = App::new(&repo, ".").param("allow-empty", "true");
    fails(
        sidecar.generate(&app.clone().param("environment", "prdo")),
        &["no environment \"prdo\""],
    );
    fails(
        sidecar.generate(&app.clone().array("selectors", &["tier=wbe"])),
        &["selector \"tier=wbe\""],
    );
    fails(
        sidecar.generate(&app.clone().array("selectors", &["name=db", "tier=wbe"])),
        &["selector \"tier=wbe\""],
    );
    assert_eq!(
        sidecar
            .generate(
                &app.clone()
                    .array("selectors", &["tier!=web", "tier=web,name=web"])
            )
            .unwrap()
            .len(),
        4
    );
    assert!(
        sidecar
            .generate(&app.param("environment", "retired"))
            .unwrap()
            .is_empty()
    );
    fails(
        sidecar.generate(&App::new(&repo, ".").param("environment", "retired")),
        &["allow-empty"],
    );
}

#[test]
fn a_missing_program_is_named_and_found_once_it_is_there() {
    let (repo, bin) = (helmfile_repo(&one_release("")), Repo::new());
    let sidecar = Sidecar::builder()
        .env("TIPHYS_HELM", bin.join("helm"))
        .env("TIPHYS_HELMFILE", bin.join("helmfile"))
        .start();
    fails(
        sidecar.generate(&App::new(&repo, "chart")),
        &["helm", "not installed", "TIPHYS_HELM"],
    );
    bin.symlink("helm", crate::support::Helm::V4.path());
    fails(
        sidecar.generate(&App::new(&repo, ".")),
        &["helmfile", "not installed", "TIPHYS_HELMFILE"],
    );
    assert_eq!(
        sidecar.generate(&App::new(&repo, "chart")).unwrap().len(),
        2
    );
}

#[test]
fn a_secret_that_helmfile_fetched_itself_is_masked_too() {
    let repo = helmfile_repo(&one_release("values: [{password: 'ref+file://token.bin'}]"));
    repo.write("token.bin", "from-vals-Pq81").write(
        "chart/templates/bad.yaml",
        "{{ range .Values.password }}{{ end }}",
    );
    let message = fails(
        Sidecar::start().generate(&App::new(&repo, ".")),
        &["templates/bad.yaml", "range can't iterate"],
    );
    assert!(!message.contains("from-vals"), "{message}");
}

#[test]
fn discovery_by_command_outlives_bad_settings() {
    let repo = helmfile_repo("");
    repo.write("config.yaml", "prots: 1");
    let discover = |dir, name, value: &str| {
        crate::support::tiphys(["discover"])
            .dir(repo.join(dir))
            .env(name, value)
            .ok()
    };
    let config = repo.join("config.yaml").display().to_string();
    assert_eq!(discover(".", "TIPHYS_CONFIG", &config), "helmfile\n");
    assert_eq!(discover("chart", "TIPHYS_CONFIG", &config), "");
    assert_eq!(discover(".", "TIPHYS_SANDBOX", "maybe"), "helmfile\n");
}
