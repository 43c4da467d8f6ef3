//! `tiphys diff` over many apps, and over an Application's own changes.

use serde_json::Value;

use super::apps::{URL, application, set, set_of_directories};
use super::*;

/// Each app's status, the exit status, and the whole report.
#[track_caller]
pub fn review(command: Cmd) -> (String, i32, Value) {
    let outcome = command.args(["--format", "json"]).run();
    let report: Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    let status = |app: &Value| format!("{}={}", app["name"], app["status"]).replace('"', "");
    let statuses: Vec<_> = report["apps"]
        .as_array()
        .unwrap()
        .iter()
        .map(status)
        .collect();
    (statuses.join(" "), outcome.status.code().unwrap(), report)
}

#[track_caller]
pub fn assert_review(command: Cmd, statuses: &str, exit: i32) -> String {
    let (found, code, report) = review(command);
    assert_eq!((&*found, code), (statuses, exit), "{report:#}");
    format!("{report:#}").replace("\\n", "\n")
}

#[test]
fn each_side_has_its_own_apps_and_no_failure_hides_another() {
    let repo = Repo::new();
    for name in ["broken", "changed", "mended", "removed", "same"] {
        repo.chart(&format!("apps/{name}"));
    }
    repo.write("apps/mended/templates/a.yaml", "{{ fail \"broken then\" }}")
        .write("argocd/set.yaml", set_of_directories())
        .commit();
    repo.git(["switch", "--quiet", "--create", "topic"]);
    std::fs::remove_dir_all(repo.join("apps/removed")).unwrap();
    repo.chart("apps/added")
        .remove("apps/mended/templates/a.yaml")
        .write("apps/changed/values.yaml", "greeting: hi\n")
        .commit();
    repo.git(["switch", "--quiet", "main"]);
    repo.write("apps/same/values.yaml", "greeting: later\n")
        .commit();
    repo.git(["switch", "--quiet", "topic"]);

    let diff = || run_in(&repo, "diff main... --apps argocd");
    let others = "changed=changed mended=changed removed=removed same=same";
    let text = assert_review(diff(), &format!("added=added broken=same {others}"), 1);
    assert_has(&text, &["+  greeting: hi", "broken then"]);
    assert_review(
        run_in(&repo, "diff main --apps argocd --app same"),
        "same=changed",
        1,
    );

    repo.write("apps/broken/templates/a.yaml", "{{ fail \"broken now\" }}");
    assert_review(diff(), &format!("added=added broken=failed {others}"), 2);
    let outcome = diff().run();
    assert_has(
        &outcome.stdout,
        &[
            "=== broken: failed\n# in the work tree: ",
            "=== added: added\n--- /dev/null\n+++ Application added",
        ],
    );
    assert_has(
        &outcome.stderr,
        &[
            "broken now",
            "1 failed, 1 removed, 1 added, 2 changed, 1 same",
        ],
    );

    repo.write(
        "argocd/set.yaml",
        set_of_directories().replace(".path.path", "nothing"),
    );
    assert_review(
        run_in(&repo, "diff HEAD --apps argocd --app [ac]*"),
        "added=skipped all=failed changed=skipped",
        2,
    );
}

#[test]
fn what_only_argo_cd_knows_is_skipped_with_its_reason() {
    let repo = Repo::new();
    let apps = |revision: &str| {
        [
            application("far", &format!("repoURL: 'https://git.example.com/other', path: web, targetRevision: {revision}")),
            application("here", "repoURL: 'git@git.example.com:team/mono', path: web"),
            application("jsonnet", "path: jsonnet"),
            application("plugin", "path: web, plugin: {name: vault}"),
            application("unfetched", "path: web, targetRevision: v9"),
            set("clusters", "{clusters: {}}", "{{ .name }}", "web"),
            set("pulls", "{pullRequest: {github: {}}}, {list: {elements: [{a: listed}]}}", "{{ .a }}", "web"),
        ]
        .concat()
    };
    repo.git(["remote", "add", "origin", URL]);
    repo.chart("web")
        .write("jsonnet/a.jsonnet", "{}")
        .write("apps.yaml", apps("v1"))
        .commit();
    let statuses = "clusters=skipped far=skipped here=same jsonnet=skipped listed=same plugin=skipped pulls=skipped unfetched=skipped";
    let text = assert_review(run_in(&repo, "diff HEAD --apps apps.yaml"), statuses, 0);
    assert_has(
        &text,
        &[
            "--clusters",
            "another repository",
            "a.jsonnet",
            "plugin vault",
            "pullRequest",
            "no revision v9",
        ],
    );

    repo.write("apps.yaml", apps("v2"))
        .write("clusters.yaml", "");
    let text = assert_review(
        run_in(&repo, "diff HEAD --apps apps.yaml --app far"),
        "far=skipped",
        1,
    );
    assert_has(&text, &["+    targetRevision: v2"]);
    let command = run_in(
        &repo,
        "diff HEAD --apps apps.yaml --app in-cluster --clusters clusters.yaml",
    );
    assert_review(command, "in-cluster=same", 0);
}

#[test]
fn a_side_stands_in_only_for_the_branch_that_is_changed() {
    let repo = Repo::new();
    let apps = |promoted: &str| {
        let at =
            |name, revision| application(name, &format!("path: web, targetRevision: {revision}"));
        [
            at("head", "HEAD"),
            at("main", "main"),
            at("pinned", "v1"),
            at("promoted", promoted),
            at("stable", "stable"),
        ]
        .concat()
    };
    repo.chart("web").commit();
    repo.git(["tag", "v1"]);
    repo.git(["branch", "stable"]);
    repo.write("web/values.yaml", "greeting: second\n")
        .write("apps.yaml", apps("v1"))
        .commit();
    repo.git(["tag", "v2"]);
    repo.write("web/values.yaml", "greeting: third\n")
        .write("apps.yaml", apps("v2"));

    let statuses = "head=changed main=changed pinned=same promoted=changed stable=same";
    assert_review(run_in(&repo, "diff main --apps apps.yaml"), statuses, 1);
    let text = assert_review(
        run_in(&repo, "diff main --application apps.yaml --app promoted"),
        "promoted=changed",
        1,
    );
    assert_has(
        &text,
        &[
            "+    targetRevision: v2",
            "-  greeting: hello\n+  greeting: second",
        ],
    );
    assert_review(
        run_in(
            &repo,
            "diff main --apps apps.yaml --app stable --branch stable",
        ),
        "stable=changed",
        1,
    );

    let outcome = run_in(&repo, "diff main --application -")
        .stdin(application("a", "path: web"))
        .run();
    assert_has(&outcome.stderr, &["stdin is not part of the repository"]);
    assert_has(&outcome.stdout, &["+  greeting: third"]);
}

#[test]
fn new_and_removed_releases_environments_and_value_files_are_no_errors() {
    let repo = Repo::new();
    let helmfile = |name: &str| {
        format!(
            "environments: {{default: {{}}, {name}: {{}}}}\n---\nreleases: [{{name: {name}, chart: ../web}}]\n"
        )
    };
    repo.chart("web")
        .write("shop/helmfile.yaml", helmfile("old"))
        .write("web/old.yaml", "greeting: old\n")
        .commit();
    repo.write("shop/helmfile.yaml", helmfile("new"))
        .remove("web/old.yaml")
        .write("web/new.yaml", "greeting: new\n");
    let diff = |flags: &str| run_in(&repo, &format!("diff HEAD {flags}"));
    assert_review(diff("shop -p environment=new"), "shop=added", 1);
    assert_review(diff("shop -p selectors=name=old"), "shop=removed", 1);
    assert_review(diff("shop -p environment=typo"), "shop=failed", 2);
    let text = assert_review(
        diff("web -p value-files=old.yaml -p value-files=new.yaml"),
        "web=changed",
        1,
    );
    assert_has(&text, &["-  greeting: old\n+  greeting: new"]);

    repo.write("app.yaml", application("a", "path: web"));
    assert_review(diff("--application app.yaml"), "a=added", 1);
    repo.commit();
    repo.remove("app.yaml");
    assert_review(diff("--application app.yaml"), "a=removed", 1);
}

#[test]
fn an_app_that_read_nothing_that_changed_is_rendered_once() {
    let (repo, bin) = (Repo::new(), Repo::new());
    let log = bin.join("log");
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in *template*) basename \"$(pwd)\" >> {};; esac\nexec {} \"$@\"\n",
        log.display(),
        tools::tool("helmfile").display()
    );
    bin.executable("helmfile", script);
    for name in ["one", "two"] {
        repo.write(
            format!("apps/{name}/helmfile.yaml"),
            format!(
                "releases: [{{name: web, chart: ../../web, values: [../../values/{name}.yaml]}}]"
            ),
        )
        .write(format!("values/{name}.yaml"), "greeting: a\n");
    }
    repo.chart("web")
        .write("set.yaml", set_of_directories())
        .commit();
    repo.write("values/two.yaml", "greeting: b\n")
        .write("values/three.yaml", "");
    let diff =
        || run_in(&repo, "diff HEAD --apps set.yaml").env("TIPHYS_HELMFILE", bin.join("helmfile"));
    assert_review(diff(), "one=same two=changed", 1);
    let runs = std::fs::read_to_string(&log).unwrap();
    assert_eq!(runs.matches("one").count(), 1, "{runs}");

    repo.write(
        "apps/one/.argocd-source.yaml",
        "plugin: {parameters: [{name: set, map: {greeting: c}}]}",
    )
    .commit();
    repo.remove("apps/one/.argocd-source.yaml");
    assert_review(diff(), "one=changed two=same", 1);
}

#[test]
fn a_revision_in_the_manifests_is_a_change_of_any_commit() {
    let repo = Repo::new();
    let helm = "path: web, helm: {parameters: [{name: greeting, value: x$ARGOCD_APP_REVISION}]}";
    repo.chart("web")
        .write(
            "apps.yaml",
            application("stamped", helm) + &application("plain", "path: web"),
        )
        .commit();
    repo.write("README", "").commit();
    assert_review(
        run_in(&repo, "diff HEAD~ --apps apps.yaml"),
        "plain=same stamped=changed",
        1,
    );
}

#[test]
fn markdown_shows_a_shared_change_once_holds_its_text_and_fits() {
    let repo = Repo::new();
    let hostile = "text: |\n  ````\n  </details>\n  @everyone";
    let long: String = (0..500)
        .map(|number| format!("key{number}: value\n"))
        .collect();
    let listed = "{list: {elements: [{a: one}, {a: two}, {a: three}]}}";
    repo.chart("web")
        .chart("big")
        .write(
            "apps.yaml",
            set("s", listed, "{{ .a }}", "web") + &application("big", "path: big"),
        )
        .commit();
    repo.write("web/values.yaml", "greeting: hi\npassword: unset\n")
        .write(
            "web/templates/new.yaml",
            config_map("{{ .Release.Name }}-new", hostile),
        )
        .write("big/templates/long.yaml", config_map("long", &long))
        .write("more.yaml", application("<b>|x", "path: web"));
    let text = run_in(
        &repo,
        "diff HEAD --apps . --format markdown --max-size 4000",
    )
    .run()
    .stdout;
    assert!(
        text.starts_with("### Argo CD apps: 1 failed, 4 changed\n"),
        "{text}"
    );
    assert_has(
        &text,
        &[
            "<code>one</code>, <code>three</code>, <code>two</code>",
            "\n`````diff\n",
            "cut to fit",
            "&#60;b&#62;&#124;x",
        ],
    );
    assert_eq!(text.matches("+  greeting: hi").count(), 1, "{text}");
    assert!((3000..=4000).contains(&text.len()), "{text}");
    assert_eq!(
        text.matches("<details>").count(),
        text.matches("\n</details>").count()
    );
}

#[test]
fn markdown_tells_the_same_line_in_another_field_apart() {
    let repo = Repo::new();
    let write = |app: &str, admin: bool, metrics: bool| {
        let spec = format!(
            "{{containers: [{{name: {app}, admin: {{enabled: {admin}}}, metrics: {{enabled: {metrics}}}}}]}}"
        );
        let object =
            format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: {app}}}\nspec: {spec}\n");
        repo.write(format!("apps/{app}/a.yaml"), object);
    };
    for app in ["one", "two", "zero"] {
        write(app, false, false);
    }
    repo.write("set.yaml", set_of_directories()).commit();
    write("one", false, true);
    write("two", false, true);
    write("zero", true, false);
    assert_has(
        &run_in(&repo, "diff HEAD --apps set.yaml --format markdown")
            .run()
            .stdout,
        &[
            "| <code>one</code>, <code>two</code> |",
            "| <code>zero</code> |",
        ],
    );
}

#[test]
fn a_file_that_an_applications_settings_reach_through_a_link_counts() {
    let repo = Repo::new();
    let lent = format!(
        "sources: [{{repoURL: '{URL}', path: web, targetRevision: v1, helm: {{valueFiles: [$v/link.yaml]}}}}, {{repoURL: '{URL}', ref: v}}]"
    );
    let apps = [
        application("edited", "path: edited, kustomize: {namePrefix: p-}"),
        application("lent", "").replace(&format!("source: {{repoURL: '{URL}', }}"), &lent),
        application("overridden", "path: overridden"),
    ];
    let write = |word: &str| {
        repo.write(
            "shared/kustomization.yaml",
            format!("resources: [a.yaml]\nnameSuffix: {word}\n"),
        )
        .write(
            "shared/source.yaml",
            format!("kustomize: {{nameSuffix: {word}}}"),
        )
        .write("shared/values.yaml", format!("greeting: {word}\n"));
    };
    write("one");
    repo.chart("web")
        .write("edited/a.yaml", config_map("a", "a: b"))
        .symlink("edited/kustomization.yaml", "../shared/kustomization.yaml")
        .write("overridden/a.yaml", config_map("a", "a: b"))
        .write("overridden/kustomization.yaml", "resources: [a.yaml]\n")
        .symlink("overridden/.argocd-source.yaml", "../shared/source.yaml")
        .symlink("link.yaml", "shared/values.yaml")
        .write("apps.yaml", apps.concat())
        .commit();
    repo.git(["tag", "v1"]);
    write("two");
    let statuses = "edited=changed lent=changed overridden=changed";
    assert_review(run_in(&repo, "diff HEAD --apps apps.yaml"), statuses, 1);
    assert_eq!(
        run_in(&repo, "paths --application apps.yaml --app edited").ok(),
        ".;/shared/kustomization.yaml\n"
    );

    // The tag and the branch have parted.
    repo.commit();
    let diff = run_in(&repo, "diff HEAD --apps apps.yaml --app lent");
    let text = assert_review(diff, "lent=failed", 2);
    assert_has(&text, &["Argo CD refuses $v", "one targetRevision"]);
}

#[test]
fn an_app_that_reads_an_absent_submodule_is_skipped() {
    let (repo, library) = (Repo::new(), Repo::new());
    library.write("a.yaml", config_map("a", "a: b")).commit();
    let apps = [
        application("above", "path: vendor, directory: {recurse: true}"),
        application("beside", "path: vendor"),
        application("inside", "path: vendor/library"),
    ];
    repo.submodule("vendor/library", &library)
        .write("apps.yaml", apps.concat())
        .commit();
    let diff = || run_in(&repo, "diff HEAD --apps apps.yaml");
    assert_review(diff(), "above=same beside=same inside=same", 0);
    repo.git(["submodule", "--quiet", "deinit", "--all"]);
    let text = assert_review(diff(), "above=skipped beside=same inside=skipped", 0);
    assert_has(&text, &["submodule vendor/library"]);
}

#[test]
fn an_app_asked_for_by_name_is_its_parents_version_and_differs_once_it_is_skipped() {
    let repo = Repo::new();
    let patch = "{target: {kind: Application}, patch: '- {op: replace, path: /spec/source/path, value: patched}'}";
    repo.write(
        "argocd/root.yaml",
        application("root", "path: argocd/children"),
    )
    .write(
        "argocd/children/child.yaml",
        application("child", "path: plain"),
    )
    .write(
        "argocd/children/kustomization.yaml",
        format!("resources: [child.yaml]\npatches: [{patch}]\n"),
    )
    .write("plain/a.yaml", config_map("a", "a: b"))
    .write("patched/a.yaml", config_map("a", "a: b"))
    .commit();
    let diff = || run_in(&repo, "diff HEAD --apps argocd --app child");
    repo.write("patched/a.yaml", config_map("a", "a: c"));
    assert_review(diff(), "child=changed", 1);
    repo.commit();
    repo.write("patched/more.jsonnet", "{}");
    assert_review(diff(), "child=skipped", 1);
}
