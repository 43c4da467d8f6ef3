//! `tiphys apps`, and `--apps` for `render` and `check`.

use super::*;

pub const URL: &str = "https://git.example.com/team/mono.git";

/// An Application of this repository. `source` are further fields, in flow style.
pub fn application(name: &str, source: &str) -> String {
    let url = if source.contains("repoURL") {
        String::new()
    } else {
        format!("repoURL: '{URL}', ")
    };
    format!(
        "---\napiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: '{name}'}}\nspec:\n  \
         destination: {{namespace: argocd}}\n  source: {{{url}{source}}}\n"
    )
}

/// An ApplicationSet with Go templates, whose apps are called `name` and render `path`.
pub fn set(own_name: &str, generators: &str, name: &str, path: &str) -> String {
    format!(
        "---\napiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: {own_name}}}\nspec:\n  goTemplate: true\n  \
         generators: [{generators}]\n  template:\n    metadata: {{name: '{name}'}}\n    spec:\n      \
         destination: {{namespace: dest}}\n      source: {{repoURL: '{URL}', path: '{path}'}}\n"
    )
}

/// A set with an app for each directory below `apps`.
pub fn set_of_directories() -> String {
    let git = format!("{{git: {{repoURL: '{URL}', directories: [{{path: 'apps/*'}}]}}}}");
    set("all", &git, "{{ .path.basename }}", "{{ .path.path }}")
}

fn names(command: Cmd) -> String {
    command
        .objects()
        .names()
        .join(" ")
        .replace("Application/", "")
}

#[test]
fn files_sets_and_apps_of_apps_are_followed() {
    let repo = Repo::new();
    let child = application("{{ .Values.child }}", "path: apps/one");
    repo.chart("apps/one")
        .chart("apps/two")
        .write(
            "argocd/root/Chart.yaml",
            "{apiVersion: v2, name: root, version: 1.0.0}",
        )
        .write("argocd/root/values.yaml", "child: child\n")
        .write("argocd/root/templates/child.yaml", child)
        .write(
            "argocd/root.yaml",
            application("root", "path: argocd/root") + &application("self", "path: argocd"),
        )
        .write("argocd/set.yml", set_of_directories())
        .write(
            "argocd/other.yaml",
            "apiVersion: app.k8s.io/v1beta1\nkind: Application\nmetadata: {name: foreign}\n",
        );
    assert_eq!(
        names(run_in(&repo, "apps argocd")),
        "child one root self two"
    );
    assert_eq!(names(run_in(&repo, "apps argocd --app *o")), "two");
    assert_eq!(
        names(tiphys(["apps"]).arg(repo.join("argocd/set.yml"))),
        "one two"
    );

    run_in(&repo, "render --apps argocd --output-dir out").ok();
    let rendered = Objects::parse(&std::fs::read_to_string(repo.join("out/child.yaml")).unwrap());
    assert_eq!(rendered.config("child", "namespace"), "argocd");
    assert_eq!(std::fs::read_dir(repo.join("out")).unwrap().count(), 5);
    assert_has(
        &run_in(&repo, "render --apps argocd --app nothing").err(),
        &["no Application matches"],
    );
    assert_has(
        &run_in(&repo, "render --apps apps").err(),
        &["define no Application"],
    );
    assert_has(
        &run_in(&repo, "render --apps argcod").err(),
        &["cannot read argcod"],
    );
}

#[test]
fn files_work_as_people_save_them() {
    let repo = Repo::new();
    let git = format!(
        "{{git: {{repoURL: ' {URL}', files: [{{path: 'envs/*.yaml '}}, {{path: envs/no.yaml, exclude: TRUE}}]}}}}"
    );
    let clean = set("all", &git, "{{ .name }}", "web").replace(
        "      destination",
        "      project: '{{ .team }}'\n      destination",
    );
    let config = "name: shop\nteam: payments\n";
    repo.chart("web").write("envs/no.yaml", "name: no\n");
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', " \r\n")).into_bytes();
    let wide = |text: &str| {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()
    };
    let shouting = |text: &str| text.replace("true", "\"True\"").trim_end().into();
    let savers = [windows, wide, shouting];
    for save in savers {
        repo.write("argocd/SET.YAML", save(&clean))
            .write("envs/shop.yaml", save(config));
        let found = run_in(&repo, "apps argocd").objects();
        assert_eq!(found.names(), ["Application/shop"]);
        assert_eq!(found[0]["spec"]["project"], "payments");
    }
}

#[test]
fn a_broken_set_says_why() {
    let repo = Repo::new();
    let list = "{list: {elements: [{a: b}]}}";
    let named = |name| set("s", list, name, "web");
    let strict = named("{{ .c.d }}").replace(
        "  generators",
        "  goTemplateOptions: [missingkey=error]\n  generators",
    );
    for (text, fragment) in [
        (named("{{ .a | shout }}"), r#"function "shout" not defined"#),
        (named("{{ tpl .a . }}"), r#"function "tpl" not defined"#),
        (named("{{ env .a }}"), r#"function "env" not defined"#),
        (named("{{ .a"), "unclosed action"),
        (strict, r#"no entry for key "c""#),
        (named("{{ .c }}"), "Kubernetes refuses this name"),
        (named("../{{ .a }}"), "Kubernetes refuses this name"),
        (
            named("a").replace("ApplicationSet", "Applicationset"),
            "knows no kind",
        ),
        (set("s", "{lsit: {}}", "a", "web"), "no field lsit"),
        (
            set(
                "s",
                &format!("{{matrix: {{generators: [{list}]}}}}"),
                "a",
                "web",
            ),
            "exactly two",
        ),
        (
            set("s", "{list: {elements: [{a: b}, {a: c}]}}", "x", "{{ .a }}"),
            "not alike",
        ),
        ("kind: Application\nspec: [\n".into(), "set.yaml: line "),
    ] {
        repo.write("set.yaml", text);
        assert_has(&run_in(&repo, "apps .").err(), &[fragment]);
    }
}

#[test]
fn no_app_sees_what_another_left_in_the_copy() {
    let repo = Repo::new();
    let hook = "{events: [prepare], command: sh, args: [-c, 'test ! -e left && mkdir left && rm gone && echo x >> values.yaml']}";
    let elements: Vec<_> = (0..5)
        .map(|number| format!("{{number: {number}}}"))
        .collect();
    repo.chart("chart")
        .write(
            "shop/helmfile.yaml",
            format!(
                "releases: [{{name: web, chart: ../chart, values: [values.yaml], hooks: [{hook}]}}]"
            ),
        )
        .write("shop/values.yaml", "greeting: |-\n  ")
        .write("shop/gone", "")
        .write(
            "set.yaml",
            set(
                "s",
                &format!("{{list: {{elements: [{}]}}}}", elements.join(", ")),
                "a{{ .number }}",
                "shop",
            ),
        );
    let objects = run_in(&repo, "render --apps set.yaml")
        .env("TIPHYS_CONCURRENCY", "1")
        .objects();
    let greetings: Vec<_> = objects
        .iter()
        .filter_map(|it| it["data"]["greeting"].as_str())
        .collect();
    assert_eq!(greetings, ["x"; 5]);
}

#[test]
fn paths_are_what_an_app_reads_and_check_holds_the_annotation_to_them() {
    let repo = Repo::new();
    let annotated = |value: &str| {
        let metadata = format!(
            "{{name: shop, annotations: {{argocd.argoproj.io/manifest-generate-paths: '{value}'}}}}"
        );
        application("shop", "path: apps/shop").replace("{name: 'shop'}", &metadata)
            + &application("far", "repoURL: 'git@other:a', path: a")
    };
    repo.chart("charts/web")
        .chart("charts/unused")
        .write("shared/a.yaml", "greeting: hi\n")
        .write(
            "apps/shop/helmfile.yaml",
            "releases: [{name: web, chart: ../../charts/web, values: [../../shared/a.yaml]}]",
        )
        .write("apps.yaml", annotated(".; /charts"));
    let value = ".;/charts/web;/shared/a.yaml";
    assert_eq!(run_in(&repo, "paths apps/shop").ok(), format!("{value}\n"));
    assert_eq!(
        run_in(&repo, "paths --apps apps.yaml").ok(),
        format!("shop: {value}\n")
    );

    let outcome = run_in(&repo, "check --apps apps.yaml").run();
    assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
    assert_has(
        &outcome.stdout,
        &[
            "fail  paths       shop: manifest-generate-paths misses shared/a.yaml,",
            value,
            "warn  skipped     far: ",
        ],
    );
    repo.write("apps.yaml", annotated(".;../../charts/web;/shared/*.yaml"));
    assert_has(
        &run_in(&repo, "check --application apps.yaml --app shop").ok(),
        &["ok    paths"],
    );
}

#[test]
fn keys_lists_files_and_the_projects_that_may_open_them() {
    let (one, other, repo) = (AgeKey::new(), AgeKey::new(), Repo::new());
    let config = format!(
        "projects:\n  blue: {{ageKeyFiles: ['{}']}}\n  cloud: {{kmsKeys: ['*']}}\n  far: {{ageKeyFiles: [/keys/none]}}\n",
        one.file().display()
    );
    repo.encrypted("a/s.yaml", "a: b\n", &one)
        .encrypted("a/s.env", "a=b\n", &one)
        .encrypted("b/s.json", "{\"a\": 1}", &other)
        .copy("b/kms", tools::checkout("tests/sops-corpus/kms"))
        .write("config.yaml", config);
    assert_eq!(
        run_in(&repo, "keys a").ok(),
        format!("age {}\n  a/s.env\n  a/s.yaml\n", one.recipient)
    );
    let text = run_in(&repo, "keys")
        .env("TIPHYS_CONFIG", repo.join("config.yaml"))
        .ok();
    assert_has(
        &text,
        &[
            "a/s.yaml  projects: blue, far?\n",
            "b/s.json  projects: far?\n",
            "kms-plain.yaml  projects: cloud\n",
            "kms-role.yaml  projects: none\n",
        ],
    );
}
