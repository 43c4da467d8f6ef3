//! helmfile runs again for each thing that it depends on, and for nothing else.

use super::{fails, helmfile_repo, one_release, with_age};
use crate::support::chart_repository::package;
use crate::support::http_server::{HttpServer, Reply};
use crate::support::{
    AgeKey, App, ChartRepository, Objects, Repo, RepoServer, Sidecar, assert_has, scratch, tiphys,
    tools,
};

const PATCHED: &str = "strategicMergePatches: [{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {patch: x}}]";

/// The objects, and how often helmfile and helm ran for them.
pub(super) fn render(sidecar: &Sidecar, app: &App) -> (Result<Objects, String>, [usize; 2]) {
    let names = ["tiphys_helmfile_runs_total", "tiphys_helm_runs_total"];
    let runs = || names.map(|name| sidecar.metric(name, &[]) as usize);
    let before = runs();
    let objects = sidecar.generate(app);
    let after = runs();
    (objects, [after[0] - before[0], after[1] - before[1]])
}

/// What the last request's log line says of helmfile.
pub(super) fn verdict(sidecar: &Sidecar) -> String {
    let log = sidecar.logs();
    let line = log.lines().rfind(|line| line.contains("\"total_ms\""));
    let line: serde_json::Value = serde_json::from_str(line.unwrap()).unwrap();
    line["helmfile"].as_str().unwrap_or_default().into()
}

#[track_caller]
fn runs(sidecar: &Sidecar, app: &App, because: &str) -> Objects {
    let (objects, [helmfile, _]) = render(sidecar, app);
    let objects = objects.unwrap();
    assert_has(&verdict(sidecar), &[because]);
    assert_eq!(helmfile, 1, "{because}");
    objects
}

#[track_caller]
fn replays(sidecar: &Sidecar, app: &App, helm: usize) -> Objects {
    let (objects, counts) = render(sidecar, app);
    let objects = objects.unwrap();
    assert_eq!((&*verdict(sidecar), counts), ("replayed", [0, helm]));
    objects
}

fn greeting(objects: Objects) -> String {
    objects.config("web", "greeting").into()
}

#[test]
fn each_file_that_helmfile_depends_on_runs_it_again() {
    let environments = "environments: {default: {values: [env/*.yaml]}}\n---\n";
    let release = one_release("values: [templates/v.gotmpl]");
    let repo = helmfile_repo(&format!("{environments}{release}"));
    let parts = [
        "{{ .Values.a }}",
        "{{ isFile \"../texts/maybe\" }}",
        "{{ readFile \"../link\" }}",
        "{{ fetchSecretValue \"ref+file://ref.txt\" }}",
        "{{ range readDir \"../listed\" }}{{ base . }}{{ end }}",
    ];
    repo.write(
        "templates/v.gotmpl",
        format!("greeting: {}", parts.join("-")),
    )
    .write("env/1.yaml", "a: one")
    .write("texts/a", "a")
    .write("texts/b", "b")
    .symlink("link", "texts/a")
    .write("ref.txt", "r")
    .write("listed/x", "");
    let (sidecar, app) = (Sidecar::start(), App::new(&repo, "."));
    assert_has(&sidecar.metrics(), &["tiphys_helmfile_runs_total 0"]);
    let step = |because, expected| {
        assert_eq!(greeting(runs(&sidecar, &app, because)), expected);
        repo.write("texts/unread", because);
        assert_eq!(greeting(replays(&sidecar, &app, 0)), expected);
    };
    step("no recording", "one-false-a-r-x");
    repo.write("env/1.yaml", "a: two");
    step("env/1.yaml has changed", "two-false-a-r-x");
    repo.write("env/2.yaml", "a: three");
    step("env holds other files", "three-false-a-r-x");
    repo.write("texts/maybe", "");
    step("maybe", "three-true-a-r-x");
    repo.remove("link").symlink("link", "texts/b");
    step("link points elsewhere", "three-true-b-r-x");
    repo.write("texts/b", "c");
    step("texts/b has changed", "three-true-c-r-x");
    repo.write("ref.txt", "s");
    step("ref.txt has changed", "three-true-c-s-x");
    repo.write("listed/y", "");
    step("listed holds other files", "three-true-c-s-xy");
    let lookups = |result| {
        let labels = [("cache", "helmfile"), ("result", result)];
        sidecar.metric("tiphys_cache_lookups_total", &labels)
    };
    assert_eq!([lookups("hit"), lookups("miss")], [8.0, 8.0]);
}

#[test]
fn so_do_its_settings_its_program_and_a_hard_refresh() {
    let outside = Repo::new();
    let values = format!(
        "values: [{{greeting: '{{{{ env \"A\" }}}}{{{{ .Values | get \"b\" \"\" }}}}{{{{ readFile {:?} }}}}'}}]",
        outside.join("read/c")
    );
    let repo = helmfile_repo(&one_release(&values));
    outside
        .write("read/c", "c")
        .symlink("helmfile", tools::tool("helmfile"));
    let sidecar = Sidecar::builder()
        .env("TIPHYS_HELMFILE", outside.join("helmfile"))
        .config(&format!("readPaths: [{:?}]", outside.join("read")))
        .start();
    let app = App::new(&repo, ".").env("A", "1");
    assert_eq!(greeting(runs(&sidecar, &app, "no recording")), "1c");
    replays(&sidecar, &app, 0);
    let app = App::new(&repo, ".").env("A", "2");
    assert_eq!(greeting(runs(&sidecar, &app, "variable A")), "2c");
    let app = app.map("state-values", &[("b", "b")]);
    assert_eq!(greeting(runs(&sidecar, &app, "arguments")), "2bc");
    outside.write("read/c", "cc");
    assert_eq!(greeting(runs(&sidecar, &app, "read/c has changed")), "2bcc");
    runs(&sidecar, &app.clone().name("other"), "no recording");
    runs(&sidecar, &app.clone().param("cache", "false"), "cache");

    let repeated = app.clone().revision("1");
    replays(&sidecar, &repeated, 0);
    runs(&sidecar, &repeated, "hard refresh");

    outside.remove("helmfile");
    std::fs::copy(tools::tool("helmfile"), outside.join("helmfile")).unwrap();
    runs(&sidecar, &app, "the helmfile program");
}

#[test]
fn what_cannot_be_proved_is_never_replayed() {
    let remote = HttpServer::listen(None, |_, _| Some(Reply::new(200, "greeting: far")));
    let port = remote.port();
    let sidecar = Sidecar::builder()
        .config(&format!("ports: [{port}]"))
        .start();
    let value = |template: &str| format!("values: [{{greeting: 'r{{{{ {template} }}}}'}}]");
    let hook = "hooks: [{events: [prepare], command: sh, args: [-c, 'true']}]";
    let hidden = r#"env (print "ARGOCD" "_APP" "_REV" "ISION")"#;
    let cases = [
        (hook.into(), "/sh"),
        (
            hook.replace(
                "sh, args: [-c, 'true']",
                "helm, args: [template, chart, --output-dir=made]",
            ),
            "changes made",
        ),
        (value(r#"exec "uname" (list)"#), "/uname"),
        (
            format!("values: ['http://127.0.0.1:{port}/v.yaml']"),
            "connects to",
        ),
        (
            value(r#"env "ARGOCD_APP_REVISION" | sha256sum"#),
            "the revision",
        ),
        (
            value(r#"env (print "ARGOCD_APP_" "REV" "ISION") | sha256sum"#),
            "the revision",
        ),
        (value(hidden), "gives helm the revision"),
    ];
    for (number, (lines, why)) in cases.iter().enumerate() {
        let repo = helmfile_repo(&one_release(lines));
        let app = App::new(&repo, ".").name(&format!("a{number}"));
        let both = [(); 2].map(|()| greeting(runs(&sidecar, &app, why)));
        assert_eq!(both[0] != both[1], why.contains("revision"), "{lines}");
    }

    let repo = helmfile_repo(&one_release(""));
    let unwatched = Sidecar::builder().env("TIPHYS_WATCH", "false").start();
    for _ in 0..2 {
        let app = App::new(&repo, ".").param("force-namespace", "false");
        runs(&unwatched, &app, "cannot be watched");
    }
}

#[test]
fn the_revisions_name_counts_only_where_a_template_could_read_it() {
    let sidecar = Sidecar::start();
    let environments = "environments: {default: {values: [names.yaml]}}\n---\n";
    let release = one_release(&format!("values: [v.gotmpl]\n{PATCHED}"));
    let repo = helmfile_repo(&format!("{environments}{release}"));
    let names = r#"
        name: ARGOCD_APP_REVISION
        shell: $ARGOCD_APP_REVISION
        inner: '{{ env "ARGOCD_APP_REVISION" }}'
    "#;
    let (harmless, _) = names.split_once("inner").unwrap();
    repo.write("chart/README.md", "Set the env var ARGOCD_APP_REVISION.")
        .write("names.yaml", harmless)
        .write(
            "v.gotmpl",
            r#"greeting: {{ env "WHO" }} {{ .Values.shell }}"#,
        );
    let app = App::new(&repo, ".").env("WHO", "at");
    runs(&sidecar, &app, "no recording");
    let replayed = greeting(replays(&sidecar, &app, 0));
    assert_eq!(replayed, "at $ARGOCD_APP_REVISION");

    for (names, read) in [
        (harmless, "env .Values.name"),
        (harmless, ".Values.name|requiredEnv"),
        (harmless, "expandenv .Values.shell"),
        (
            harmless,
            r#"print "ref+envsubst://" .Values.shell | fetchSecretValue"#,
        ),
        (harmless, r#"tpl (printf "{{env %q}}" .Values.name) ."#),
        (names, "tpl .Values.inner ."),
    ] {
        repo.write("names.yaml", names).write(
            "v.gotmpl",
            format!("greeting: r{{{{ {read} | sha256sum }}}}"),
        );
        let both = [(); 2].map(|()| greeting(runs(&sidecar, &app, "may read the revision")));
        assert_ne!(both[0], both[1], "{read}");
    }
}

#[test]
fn a_chart_or_a_file_that_is_only_passed_on_runs_only_helm() {
    let (key, sidecar) = with_age();
    let web = one_release("values: [v.yaml]\nsecrets: [s.yaml]");
    let repo = helmfile_repo(&format!("{web}- {{name: db, chart: ./other}}\n"));
    repo.chart("other")
        .write("v.yaml", "greeting: a")
        .write("text", "b");
    repo.encrypted("s.yaml", "password: one\n", &key);
    let app = App::new(&repo, ".");
    runs(&sidecar, &app, "no recording");

    repo.write("v.yaml", "greeting: b");
    assert_eq!(greeting(replays(&sidecar, &app, 1)), "b");
    repo.encrypted("s.yaml", "password: two\n", &key);
    assert_eq!(replays(&sidecar, &app, 1).secret("web", "password"), "two");
    repo.write("other/values.yaml", "greeting: c\npassword: d");
    assert_eq!(replays(&sidecar, &app, 1).config("db", "greeting"), "c");
    assert_eq!(sidecar.logs().matches("\"decrypted\"").count(), 4);

    repo.write("v.yaml", "greeting: ref+echo://resolved");
    assert_eq!(greeting(runs(&sidecar, &app, "v.yaml")), "resolved");
    repo.encrypted("s.yaml", "password: ref+echo://three\n", &key);
    let objects = runs(&sidecar, &app, "s.yaml has changed");
    assert_eq!(
        (objects.len(), &*objects.secret("web", "password")),
        (4, "three")
    );
}

#[test]
fn a_file_that_helmfile_also_looks_into_is_not_passed_on() {
    let (key, sidecar) = with_age();
    let named = "- {name: n{{ .Values.greeting }}, chart: ./chart}\n";
    let environment = |list: &str| format!("environments: {{default: {{{list}}}}}\n---\n");
    let plain = one_release("values: [v.yaml]");
    let secret = one_release("secrets: [s.yaml]");
    let cases = [
        one_release("values: [t.gotmpl]"),
        format!("{}{plain}{named}", environment("values: [v.yaml]")),
        format!("{}{secret}{named}", environment("secrets: [s.yaml]")),
        one_release(&format!("values: [v.yaml]\n{PATCHED}")),
        one_release(&format!("secrets: [s.yaml]\n{PATCHED}")),
    ];
    for (number, helmfile) in cases.iter().enumerate() {
        let repo = helmfile_repo(helmfile);
        repo.write(
            "t.gotmpl",
            "{{ readFile \"v.yaml\" | replace \"two\" \"three\" }}",
        );
        let app = App::new(&repo, ".").name(&format!("a{number}"));
        for (word, because) in [("one", "no recording"), ("two", "has changed")] {
            let text = format!("greeting: {word}\n");
            repo.write("v.yaml", &text).encrypted("s.yaml", &text, &key);
            let expected = if (number, word) == (0, "two") {
                "three"
            } else {
                word
            };
            assert_eq!(greeting(runs(&sidecar, &app, because)), expected);
        }
    }
}

#[test]
fn patched_releases_are_replayed_without_helm_or_kustomize() {
    let (key, sidecar) = with_age();
    let web = one_release(&format!("secrets: [s.yaml]\n{PATCHED}"));
    let repo = helmfile_repo(&format!("{web}- {{name: k, chart: ./kustomized}}\n"));
    let chart = "apiVersion: v2\nname: demo\nversion: 0.1.0\n\
                 dependencies: [{name: part, version: 0.1.0, repository: 'file://../part'}]";
    let map = |name| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n");
    repo.encrypted("s.yaml", "password: one\n", &key)
        .write("chart/Chart.yaml", chart)
        .write(
            "part/Chart.yaml",
            "apiVersion: v2\nname: part\nversion: 0.1.0",
        )
        .write("part/templates/map.yaml", map("part-1"))
        .write("kustomized/kustomization.yaml", "resources: [map.yaml]")
        .write("kustomized/map.yaml", map("k-1"))
        .write("docs/added.yaml", "greeting: a");
    let app = App::new(&repo, ".").array("value-files", &["docs/added.yaml"]);
    let first = runs(&sidecar, &app, "no recording");
    assert_eq!(first.config("web", "patch"), "x");
    repo.write("docs/unread", "");
    assert_eq!(replays(&sidecar, &app, 0), first);

    repo.write("docs/added.yaml", "greeting: b");
    assert_eq!(greeting(runs(&sidecar, &app, "helm template")), "b");
    for (file, name) in [
        ("part/templates/map.yaml", "part-2"),
        ("kustomized/map.yaml", "k-2"),
    ] {
        repo.write(file, map(name));
        let objects = runs(&sidecar, &app, "has changed");
        assert_has(&format!("{:?}", objects.names()), &[name]);
        assert_eq!(replays(&sidecar, &app, 0), objects);
    }
}

#[test]
fn a_key_that_the_project_has_lost_is_refused_on_a_replay() {
    let (key, other, dir) = (AgeKey::new(), AgeKey::new(), scratch());
    let config = |name: &str, key: &AgeKey| {
        let file = dir.path().join(name);
        std::fs::copy(key.file(), &file).unwrap();
        format!("projects: {{default: {{ageKeyFiles: [{file:?}]}}}}")
    };
    let sidecar = Sidecar::builder().config(&config("own", &key)).start();
    let uses = [
        "secrets: [s.yaml]",
        "values: [{password: 'ref+sops://s.yaml#/password'}]",
    ];
    let repos = uses.map(|lines| helmfile_repo(&one_release(lines)));
    let app = |number: usize| App::new(&repos[number], ".").name(&format!("a{number}"));
    for (number, repo) in repos.iter().enumerate() {
        repo.encrypted("s.yaml", "password: hunter2\n", &key);
        runs(&sidecar, &app(number), "no recording");
        let objects = replays(&sidecar, &app(number), 0);
        assert_eq!(objects.secret("web", "password"), "hunter2");
    }
    assert_eq!(sidecar.logs().matches("\"decrypted\"").count(), 4);

    sidecar.set_config(&config("other", &other));
    let (refused, counts) = render(&sidecar, &app(0));
    fails(refused, &["s.yaml"]);
    assert_eq!(counts, [0, 0]);
    fails(sidecar.generate(&app(1)), &["s.yaml"]);
}

#[test]
fn check_says_what_keeps_helmfile_from_being_replayed() {
    let check = |lines: &str| {
        let repo = helmfile_repo(&one_release(lines));
        tiphys(["check", ".", "--app", "a"]).dir(&repo).run().stdout
    };
    assert_has(&check(""), &["runs only when something that it read"]);
    let hook = "hooks: [{events: [prepare], command: uname}]";
    assert_has(&check(hook), &["runs for every commit", "/uname"]);
}

#[test]
fn a_range_gets_the_version_that_the_store_knows_by_now() {
    let server = ChartRepository::start();
    let publish = |version| {
        server.publish("web", version);
        server.push("charts/web", version, package("web", version, "hello"));
    };
    publish("1.0.0");
    let patch =
        "jsonPatches: [{target: {kind: ConfigMap}, patch: [{op: add, path: /data/p, value: p}]}]";
    let start = format!(
        "repositories:\n- {{name: r, url: {:?}}}\n- {{name: o, url: {}/charts, oci: true, plainHttp: true}}\n",
        server.url(),
        server.host()
    );
    let releases = [
        "chart: r/web, version: ^1".to_owned(),
        format!("chart: r/web, version: ^1, {patch}"),
        "chart: o/web, version: 1.0.0".into(),
    ];
    let repos = releases.map(|it| helmfile_repo(&format!("{start}releases: [{{name: a, {it}}}]")));
    let app = |number: usize| App::new(&repos[number], ".").name(&format!("a{number}"));
    let version = |objects: Objects| objects.config("a-web", "version").to_owned();
    let sidecar = Sidecar::start();
    for number in 0..repos.len() {
        runs(&sidecar, &app(number), "no recording");
        assert_eq!(version(replays(&sidecar, &app(number), 0)), "1.0.0");
    }

    publish("1.1.0");
    server.push("charts/web", "1.0.0", package("web", "1.0.0", "again"));
    // Other apps' hard refreshes bring the store up to date.
    for number in [0, 0, 2, 2] {
        let other = app(number).name(&format!("b{number}")).revision("1");
        sidecar.generate(&other).unwrap();
    }
    assert_eq!(version(replays(&sidecar, &app(0), 1)), "1.1.0");
    assert_eq!(version(runs(&sidecar, &app(1), "has changed")), "1.1.0");
    let objects = runs(&sidecar, &app(2), "has changed");
    assert_eq!(objects.config("a-web", "greeting"), "again");
}

#[test]
fn every_run_of_a_search_for_the_namespace_is_replayed() {
    let repo = helmfile_repo(&one_release("values: [v.gotmpl, plain.yaml]"));
    repo.write("v.gotmpl", "greeting: db.{{ .Release.Namespace }}")
        .write("plain.yaml", "password: a");
    let (sidecar, app) = (Sidecar::start(), App::new(&repo, "."));
    assert_eq!(greeting(sidecar.generate(&app).unwrap()), "db.dest");
    assert_eq!(greeting(replays(&sidecar, &app, 0)), "db.dest");
    repo.write("v.gotmpl", "greeting: cache.{{ .Release.Namespace }}");
    assert_eq!(greeting(sidecar.generate(&app).unwrap()), "cache.dest");
    let moved = sidecar.generate(&app.namespace("moved"));
    assert_eq!(greeting(moved.unwrap()), "cache.moved");
}

#[test]
fn kept_objects_follow_a_definition_in_another_release() {
    let repo = helmfile_repo(&format!(
        "{}- {{name: db, chart: ./other}}\n",
        one_release("")
    ));
    let filler = "x".repeat(4000);
    let widget =
        format!("apiVersion: a.test/v1\nkind: Widget\nmetadata: {{name: w}}\nspec: {filler}");
    repo.chart("other")
        .write("chart/templates/widget.yaml", widget);
    let (sidecar, app) = (Sidecar::start(), App::new(&repo, "."));
    for (scope, namespace) in [
        ("Namespaced", Some("dest")),
        ("Cluster", None),
        ("Namespaced", Some("dest")),
    ] {
        let definition = format!(
            "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: d}}\n\
             spec: {{group: a.test, scope: {scope}, names: {{kind: Widget}}}}"
        );
        repo.write("other/crds/d.yaml", definition);
        let objects = sidecar.generate(&app).unwrap();
        assert_eq!(
            objects.find("Widget", "w")["metadata"]["namespace"].as_str(),
            namespace
        );
        assert_eq!(replays(&sidecar, &app, 0), objects);
    }
}

#[test]
fn an_app_that_names_each_tag_is_replayed_unless_it_reads_that() {
    let sidecar = Sidecar::start();
    let server = RepoServer::start(sidecar.sockets());
    let hidden = r#"env (print "ARGOCD" "_APP" "_SOURCE_TARGET_REV" "ISION")"#;
    for (number, (template, second, said)) in [
        ("\"same\"", "same", "replayed"),
        (hidden, "tag-two", "the target revision has changed"),
    ]
    .into_iter()
    .enumerate()
    {
        let values = format!("values: [{{greeting: '{{{{ {template} }}}}'}}]");
        let repo = helmfile_repo(&one_release(&values));
        let app = App::new(&repo, ".").name(&format!("a{number}"));
        let [_, objects] = ["tag-one", "tag-two"].map(|tag| {
            repo.write("chart/unread.txt", tag).commit();
            repo.git(["tag", tag]);
            server.generate(&app.clone().revision(tag)).unwrap()
        });
        assert_eq!(greeting(objects), second);
        assert_has(&verdict(&sidecar), &[said]);
    }
}
