//! `tiphys diff`.

use super::*;

/// The diff, which must not be empty.
#[track_caller]
fn differences(command: Cmd) -> String {
    let outcome = command.run();
    assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
    outcome.stdout
}

#[test]
fn it_shows_added_changed_and_removed_objects_and_leaves_git_alone() {
    let repo = Repo::new();
    repo.chart("web")
        .write("web/templates/old.yaml", config_map("old", "a: b"))
        .write(".gitattributes", "old.yaml export-ignore\n")
        .commit();
    repo.remove("web/templates/old.yaml")
        .write("web/values.yaml", "greeting: hi\npassword: unset\n");
    repo.git(["add", "web/values.yaml"]);
    repo.write("web/templates/new.yaml", config_map("new", "a: b"));

    let before = snapshot(repo.path());
    let outcome = run_in(repo.join("web"), "diff main -U0").run();
    assert!(snapshot(repo.path()) == before);
    let whole = |sign: &str, name: &str| {
        let lines = [
            "apiVersion: v1",
            "data:",
            "  a: b",
            "kind: ConfigMap",
            "metadata:",
            &format!("  name: {name}"),
            "  namespace: default",
        ];
        lines.map(|line| format!("{sign}{line}\n")).concat()
    };
    let expected = format!(
        "--- /dev/null\n+++ ConfigMap default/new (work tree)\n@@ -0,0 +1,7 @@\n{}\
         --- ConfigMap default/old (main)\n+++ /dev/null\n@@ -1,7 +0,0 @@\n{}\
         --- ConfigMap default/web (main)\n+++ ConfigMap default/web (work tree)\n@@ -3 +3 @@\n-  greeting: hello\n+  greeting: hi\n",
        whole("+", "new"),
        whole("-", "old"),
    );
    assert_eq!(outcome.stdout, expected);
    assert_eq!(outcome.stderr, "1 added, 1 changed, 1 removed\n");
    assert_eq!(outcome.status.code(), Some(1));
}

#[test]
fn spelling_and_an_unchanged_releases_random_values_are_no_difference() {
    let repo = Repo::new();
    repo.chart("one")
        .chart("two")
        .write(
            "one/templates/random.yaml",
            config_map("random", "a: x{{ randAlphaNum 20 }}"),
        )
        .write("two/templates/a.yaml", config_map("a", "a: b\nc: yes"))
        .write(
            "helmfile.yaml",
            "releases: [{name: one, chart: ./one}, {name: two, chart: ./two}]",
        )
        .commit();
    repo.write(
        "two/templates/a.yaml",
        config_map("a", "c: true # why\n'a': \"b\""),
    );
    assert_eq!(run_in(&repo, "diff HEAD").ok(), "");
}

#[test]
fn a_changed_secret_shows_as_changed_and_both_sides_stay_masked() {
    let (key, repo) = (AgeKey::new(), Repo::new());
    let uses = "url: db://{{ .Values.token }}:{{ .Values.password }}@host\nnote: {{ .Values.note }}\n\
                checksum/secret: {{ sha256sum .Values.password }}";
    let secrets = |password: &str| format!("password: {password}\ntoken: an-unchanged-token\n");
    repo.chart("web")
        .write("web/templates/uses.yaml", config_map("uses", uses))
        .write("web/values.yaml", "note: soon the-next-password\n")
        .encrypted("web/secrets.yaml", &secrets(PASSWORD), &key)
        .commit();
    let diff = || run_in(&repo, "diff HEAD web").envs(key.env());
    repo.encrypted("web/secrets.yaml", &secrets(PASSWORD), &key);
    assert_eq!(diff().ok(), "");

    repo.write("web/values.yaml", format!("note: was {PASSWORD}\n"))
        .encrypted("web/secrets.yaml", &secrets("the-next-password"), &key);
    let text = differences(diff());
    let changes: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with("- ") || line.starts_with("+ "))
        .collect();
    assert_eq!(
        changes,
        [
            "-  checksum/secret: <masked>",
            "-  note: soon <masked>",
            "-  url: db://<masked>:<masked>@host",
            "+  checksum/secret: <masked, changed>",
            "+  note: was <masked, changed>",
            "+  url: db://<masked>:<masked, changed>@host",
            "-  password: <masked>",
            "+  password: <masked, changed>",
        ]
    );
}

#[test]
fn new_and_removed_apps_the_applications_own_changes_and_submodules_count() {
    let (repo, library) = (Repo::new(), Repo::new());
    library.chart("chart").commit();
    repo.submodule("library", &library);
    let application = "kind: Application\nmetadata: {name: a}\nspec:\n  source: {path: library/chart}\n  destination: {namespace: old}\n";
    repo.chart("gone").write("app.yaml", application).commit();
    std::fs::remove_dir_all(repo.join("gone")).unwrap();
    repo.chart("new")
        .write("app.yaml", application.replace("old", "moved"));

    assert_has(
        &differences(run_in(&repo, "diff HEAD new")),
        &["--- /dev/null\n+++ Secret default/new"],
    );
    assert_has(
        &differences(run_in(&repo, "diff HEAD gone")),
        &["--- Secret default/gone (HEAD)\n+++ /dev/null"],
    );
    assert_has(
        &differences(run_in(&repo, "diff HEAD --application app.yaml")),
        &["--- Secret old/a", "+++ Secret moved/a"],
    );
}

#[test]
fn a_failure_is_status_2_and_names_its_side() {
    let repo = Repo::new();
    repo.chart("web")
        .write("web/templates/a.yaml", "{{ fail \"broken then\" }}")
        .commit();
    repo.remove("web/templates/a.yaml").commit();
    repo.write("web/templates/a.yaml", "{{ fail \"broken now\" }}");
    for (line, fragments) in [
        ("diff HEAD~ web", ["at HEAD~: ", "broken then"]),
        ("diff HEAD web", ["in the work tree: ", "broken now"]),
        ("diff mian web", ["no commit mian", "fetch"]),
        ("diff HEAD wbe", ["neither at HEAD", "work tree"]),
    ] {
        let outcome = run_in(&repo, line).run();
        assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(2), ""));
        assert_has(&outcome.stderr, &fragments);
    }
}
