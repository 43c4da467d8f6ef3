//! Where releases land, and what helmfile's templates see as the namespace.

use super::{fails, helmfile_repo, one_release};
use crate::support::{App, Helm, Objects, Repo, Sidecar, oracle};

const ELSEWHERE: &str = "- {name: db, namespace: data, chart: ./chart}\n";

#[test]
fn force_namespace_overrides_every_release() {
    let repo = helmfile_repo(&(one_release("") + ELSEWHERE));
    let sidecar = Sidecar::start();
    for (force, expected) in [("true", "dest"), ("false", "data")] {
        let objects = sidecar
            .generate(&App::new(&repo, ".").param("force-namespace", force))
            .unwrap();
        assert_eq!(objects.config("db", "namespace"), expected);
        assert_eq!(
            objects.find("Secret", "db")["metadata"]["namespace"],
            expected
        );
        assert_eq!(objects.config("web", "namespace"), "dest");
    }
}

#[test]
fn a_template_never_silently_sees_an_empty_namespace() {
    let (key, sidecar) = super::with_age();
    let readers = [
        (
            "secrets: [secrets.yaml.gotmpl]",
            "secrets.yaml.gotmpl:1 reads .Release.Namespace",
        ),
        ("values: [kept.yaml.gotmpl]", "kept.txt:1 reads .Namespace"),
        (
            "values: [computed.yaml.gotmpl]",
            "web.yaml:1 reads .Namespace",
        ),
        (
            "values: [values.yaml.gotmpl]",
            "values.yaml.gotmpl:2 reads .Release.Namespace",
        ),
        (
            "values: [{greeting: \"db.{{ .Namespace }}.svc\"}]",
            "helmfile.yaml.gotmpl:4 reads .Namespace",
        ),
        (
            "valuesTemplate: [{greeting: \"db.{{`{{ .Release.Namespace }}`}}.svc\"}]",
            "helmfile.yaml.gotmpl:4 reads .Release.Namespace",
        ),
        (
            "values: [indirect.yaml.gotmpl]",
            "part.txt:1 reads $.Namespace",
        ),
    ];
    for (reader, place) in readers {
        let repo = helmfile_repo(&one_release(reader));
        repo.write(
            "values.yaml.gotmpl",
            "\ngreeting: db.{{ .Release.Namespace }}.svc\n",
        )
        .write(
            "indirect.yaml.gotmpl",
            "{{ tpl (readFile \"part.txt\") . }}",
        )
        .write("part.txt", "greeting: db.{{ $.Namespace }}.svc");
        repo.encrypted(
            "secrets.yaml.gotmpl",
            "greeting: db.{{ .Release.Namespace }}.svc",
            &key,
        )
        .write(
            "kept.yaml.gotmpl",
            "{{ $text := readFile \"kept.txt\" }}{{ tpl $text . }}",
        )
        .write(
            "computed.yaml.gotmpl",
            "{{ tpl (readFile (print .Release.Name \".yaml\")) . }}",
        );
        for file in ["kept.txt", "web.yaml"] {
            repo.write(file, "greeting: db.{{ .Namespace }}.svc");
        }
        let greeting = |app: App| {
            sidecar
                .generate(&app)
                .map(|objects| objects.config("web", "greeting").to_owned())
        };
        let app = App::new(&repo, ".");
        assert_eq!(greeting(app.clone()).unwrap(), "db.dest.svc", "{reader}");
        fails(
            greeting(app.clone().namespace("")),
            &[place, "no destination namespace"],
        );

        repo.write("helmfile.yaml.gotmpl", one_release(reader) + ELSEWHERE);
        fails(
            greeting(app.clone()),
            &[place, "release db", "force-namespace"],
        );
        // helmfile fills in a release's templated fields before it applies --namespace.
        let forced = if reader.starts_with("valuesTemplate") {
            "db..svc"
        } else {
            "db.dest.svc"
        };
        assert_eq!(
            greeting(app.clone().param("force-namespace", "true")).unwrap(),
            forced
        );
        assert_eq!(
            greeting(app.param("force-namespace", "false")).unwrap(),
            "db..svc"
        );
    }
}

#[test]
fn reads_that_find_a_namespace_or_belong_to_the_chart_are_left_alone() {
    let for_the_chart = "values: [{greeting: \"{{`{{ .Release.Namespace }}`}}\"}]";
    let repo = helmfile_repo(
        &(one_release(for_the_chart)
            + "- {name: db, namespace: data, chart: ./chart, values: [db.yaml.gotmpl]}\n"),
    );
    repo.write("db.yaml.gotmpl", "greeting: {{ .Release.Namespace }}")
        .write("unused.yaml.gotmpl", "a: {{ .Namespace }}");
    let objects = Sidecar::start().generate(&App::new(&repo, ".")).unwrap();
    assert_eq!(objects.config("db", "greeting"), "data");
    assert_eq!(
        objects.config("web", "greeting"),
        "{{ .Release.Namespace }}"
    );
}

/// `dir` as the real helmfile renders it when it is told the destination.
fn real_in_destination(repo: &Repo) -> Objects {
    let helmfile = oracle::helmfile(Helm::V4, repo);
    helmfile.args(["--namespace", App::NAMESPACE]).objects()
}

fn greeting(sidecar: &Sidecar, app: &App) -> String {
    let objects = sidecar.generate(app).unwrap();
    objects.config("web", "greeting").into()
}

#[test]
fn a_read_is_found_whatever_its_file_is_called_watched_or_not() {
    let repo = helmfile_repo(&one_release("values: [values.yaml.gotmpl]"));
    repo.write("c.toml", "db.{{ .Namespace }}.svc")
        .write("latin", b"{{/* \xe9 */}}db.{{ .Release.Namespace }}.svc");
    let cases = [
        (r#"tpl (readFile "c.toml") ."#, "db.dest.svc"),
        (r#"tpl (readFile "latin") ."#, "db.dest.svc"),
        (
            r#"printf `{"a":{"b":"%s"}}` .Namespace"#,
            r#"{"a":{"b":"dest"}}"#,
        ),
        (r#"get "Namespace" ."#, "dest"),
    ];
    for watch in ["true", "false"] {
        let sidecar = Sidecar::builder().env("TIPHYS_WATCH", watch).start();
        for (read, expected) in cases {
            repo.write(
                "values.yaml.gotmpl",
                format!("greeting: {{{{ {read} | quote }}}}"),
            );
            let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
            assert_eq!(objects.config("web", "greeting"), expected);
            if watch == "true" {
                objects.assert_same_as(&real_in_destination(&repo));
            }
        }
    }
}

#[test]
fn a_remote_helmfile_sees_the_destination() {
    let remote = Repo::new();
    remote
        .chart("app/chart")
        .write("app/helmfile.yaml", one_release("values: [v.yaml.gotmpl]"))
        .write("app/v.yaml.gotmpl", "greeting: {{ .Release.Namespace }}")
        .commit();
    let server = crate::support::http_server::HttpServer::listen(None, {
        remote.git(["update-server-info"]);
        let git = remote.join(".git");
        move |request, _| {
            let path = request
                .path
                .split('?')
                .next()?
                .strip_prefix("/remote.git/")?;
            let found = std::fs::read(git.join(path));
            let status = if found.is_ok() { 200 } else { 404 };
            Some(crate::support::http_server::Reply::new(
                status,
                found.unwrap_or_default(),
            ))
        }
    });
    let url = server.url();
    let repo = helmfile_repo(&format!(
        "helmfiles: ['git::{url}/remote.git@app/helmfile.yaml?ref=main']"
    ));
    let port = url.rsplit(':').next().unwrap();
    let sidecar = Sidecar::builder()
        .config(&format!("ports: [{port}]"))
        .start();
    assert_eq!(greeting(&sidecar, &App::new(&repo, ".")), "dest");
}

#[test]
fn a_key_of_ones_own_is_not_helmfiles_namespace() {
    let own = r#"greeting: '{{ range (list (dict "Namespace" "")) }}[{{ .Namespace }}]{{ end }}'"#;
    let random = "password: x{{ randAlpha 12 }}";
    let sidecar = Sidecar::start();
    let web = one_release("values: [own.yaml.gotmpl]");
    let needing = one_release("values: [own.yaml.gotmpl]\nneeds: [data/db]") + ELSEWHERE;
    for helmfile in [web.clone(), web + ELSEWHERE, needing] {
        let repo = helmfile_repo(&helmfile);
        repo.write("own.yaml.gotmpl", format!("{own}\n{random}\n"));
        let app = App::new(&repo, ".").param("strict", "true");
        assert_eq!(greeting(&sidecar, &app), "[]");
        // helmfile takes no --namespace if `needs` names another, even of an unselected release.
        assert_eq!(
            greeting(&sidecar, &app.array("selectors", &["name=web"])),
            "[]"
        );
    }
}

#[test]
fn an_empty_read_is_an_error_wherever_it_hides() {
    let patch = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {a: '{{ .Release.Namespace }}'}}";
    let cases = [
        (
            one_release("values: [v.yaml.gotmpl]\nneeds: [data/db]"),
            "v.yaml.gotmpl:1",
        ),
        (
            one_release("values: [v.yaml.gotmpl]\nnamespace: third"),
            "v.yaml.gotmpl:1",
        ),
        (
            one_release("strategicMergePatches: [p.yaml.gotmpl]"),
            "p.yaml.gotmpl:1",
        ),
        (
            one_release("namespace: '{{ .Namespace }}-web'"),
            "helmfile.yaml.gotmpl:4",
        ),
    ];
    let sidecar = Sidecar::start();
    for (web, place) in cases {
        let repo = helmfile_repo(&(web + ELSEWHERE));
        repo.write("v.yaml.gotmpl", "greeting: x{{ .Namespace | sha256sum }}")
            .write("p.yaml.gotmpl", patch);
        let result = sidecar.generate(&App::new(&repo, "."));
        fails(result, &[place, "which is empty", "force-namespace"]);
    }
}

#[test]
fn a_patch_or_a_secret_is_followed_where_helmfile_refuses_a_namespace() {
    let (key, sidecar) = super::with_age();
    // No edit mends a `needs` whose key is quoted.
    let patch = "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}, data: {a: 'x{{ .Release.Namespace }}'}}";
    for field in [
        "strategicMergePatches: [FILE.yaml.gotmpl]",
        "secrets: [FILE.secret.gotmpl]",
    ] {
        let db = format!(
            "- {{name: db, namespace: data, chart: ./chart, {}}}\n",
            field.replace("FILE", "db")
        );
        let repo = helmfile_repo(&(one_release("'needs': [data/db]\nsecrets: [plain.yaml]") + &db));
        repo.encrypted("plain.yaml", "a: b\n", &key);
        for name in ["db", "web"] {
            repo.write(format!("{name}.yaml.gotmpl"), patch.replace("NAME", name))
                .encrypted(
                    &format!("{name}.secret.gotmpl"),
                    "greeting: x{{ .Release.Namespace }}",
                    &key,
                );
        }
        let app = App::new(&repo, ".").param("strict", "true");
        sidecar.generate(&app).unwrap();
        let web = one_release(&format!(
            "'needs': [data/db]\n{}",
            field.replace("FILE", "web")
        ));
        repo.write("helmfile.yaml.gotmpl", web + &db);
        fails(sidecar.generate(&app), &["web.", "which is empty"]);
    }
}

#[test]
fn an_environments_values_see_the_destination() {
    let head = "environments: {default: {values: [{a: b}, 'env/*.gotmpl']}}\n---\n";
    let helmfile = head.to_owned() + &one_release("values: [{greeting: '{{ .Values.host }}'}]");
    let repo = helmfile_repo(&helmfile);
    let values = "{{ define \"x\" }}db{{ end }}host: {{ template \"x\" }}.{{ $.Namespace }}.{{ .Environment.Name }}";
    repo.write("env/values.yaml.gotmpl", values);
    let app = App::new(&repo, ".");
    let unwatched = Sidecar::builder().env("TIPHYS_WATCH", "false").start();
    assert_eq!(greeting(&unwatched, &app), "db.dest.default");
    let sidecar = Sidecar::start();
    assert_eq!(greeting(&sidecar, &app), "db.dest.default");
    repo.write("helmfile.yaml.gotmpl", helmfile + ELSEWHERE);
    fails(
        sidecar.generate(&app),
        &["env/values.yaml.gotmpl:1", "which is empty"],
    );
}

#[test]
fn a_release_that_misses_the_default_namespace_is_an_error() {
    // The first reading of the nested file is not its loading.
    let repo = helmfile_repo("# {{ readFile \"nested.yaml\" | len }}\nhelmfiles: [nested.yaml]\n");
    let release = one_release("valuesTemplate: [{greeting: 'db.{{ .Release.Namespace }}'}]");
    repo.write("nested.yaml", release);
    fails(
        Sidecar::start().generate(&App::new(&repo, ".")),
        &["force-namespace"],
    );
}

#[test]
fn a_releases_own_fields_see_the_destination() {
    let repo = helmfile_repo("helmfiles: [parts]\n");
    let path =
        "releases:\n- name: web\n  chart: ../chart\n  values: ['{{ .Release.Namespace }}/v.yaml']";
    let default =
        "releases:\n- name: db\n  chart: ../chart\n  namespace: {{ .Namespace | default \"x\" }}\n";
    repo.write("parts/1.yaml", path)
        .write("parts/2.yaml.gotmpl", default)
        .write("parts/dest/v.yaml", "greeting: found");
    for watch in ["true", "false"] {
        let sidecar = Sidecar::builder().env("TIPHYS_WATCH", watch).start();
        let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
        assert_eq!(objects.config("web", "greeting"), "found");
        assert_eq!(objects.config("db", "namespace"), "dest");
    }
}

#[test]
fn the_answer_holds_across_refreshes_and_commits() {
    let own = "namespace: {{ .Namespace | default \"x\" }}\nlabels: {tier: web}";
    let db = "- {name: db, chart: ./chart, labels: {tier: db}, valuesTemplate: [{greeting: '{{`{{ .Release.Namespace }}`}}'}]}\n";
    let repo = helmfile_repo(&(one_release(own) + db));
    let app = App::new(&repo, ".").array("selectors", &["tier=web", "tier=db"]);
    let sidecar = Sidecar::start();
    let runs = || sidecar.metric("tiphys_helmfile_runs_total", &[]);
    let mut before = 0.0;
    for revision in ["a", "a", "b"] {
        before = runs();
        let objects = sidecar.generate(&app.clone().revision(revision)).unwrap();
        assert_eq!(objects.config("web", "namespace"), "dest");
        assert_eq!(objects.config("db", "greeting"), "dest");
    }
    assert_eq!(runs(), before, "the last commit changed nothing");
}

#[test]
fn the_destination_moves_no_object_and_selects_no_further_release() {
    let web = one_release("values: [v.yaml.gotmpl]\nnamespace: dest");
    let repo = helmfile_repo(&(web + "- {name: overlay, chart: ./overlay}\n"));
    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: far}}";
    repo.write("v.yaml.gotmpl", "greeting: '{{ .Namespace }}'")
        .write("overlay/kustomization.yaml", "resources: [far.yaml]")
        .write("overlay/far.yaml", object);
    let (sidecar, app) = (Sidecar::start(), App::new(&repo, "."));
    let objects = sidecar.generate(&app).unwrap();
    assert_eq!(objects.config("web", "greeting"), "dest");
    assert_eq!(
        objects.find("ConfigMap", "far")["metadata"]["namespace"],
        "far"
    );

    let objects = sidecar
        .generate(&app.array("selectors", &["namespace=dest"]))
        .unwrap();
    assert_eq!(objects.names(), ["Secret/web", "ConfigMap/web"]);
    assert_eq!(objects.config("web", "greeting"), "dest");
}

#[test]
fn one_namespace_for_all_excuses_no_empty_read_and_fails_no_plain_text() {
    let sidecar = Sidecar::start();
    let inline = one_release("values: [{greeting: 'db.{{ .Namespace }}.svc'}]");
    let own = one_release("valuesTemplate: [{greeting: '{{`{{ .Release.Namespace }}`}}'}]");
    for release in [inline, own] {
        let repo = helmfile_repo(&format!("namespace: other\n{release}"));
        fails(
            sidecar.generate(&App::new(&repo, ".")),
            &["Namespace, which is empty", "release web is in \"other\""],
        );
    }

    let repo = helmfile_repo(&format!(
        "helmfiles: [all.yaml]\n{}",
        one_release("values: [v.yaml]")
    ));
    repo.write(
        "all.yaml",
        "namespace: dest\nreleases: [{name: db, chart: ./chart}]",
    )
    .write(
        "v.yaml",
        "other: '{{.Name}}.{{.Namespace}}'\ngreeting: hi\n",
    );
    assert_eq!(greeting(&sidecar, &App::new(&repo, ".")), "hi");
}

#[test]
fn a_helmfile_with_one_namespace_for_all_keeps_it() {
    let repo = helmfile_repo(&format!(
        "namespace: all\n{}",
        one_release("values: [v.yaml.gotmpl]")
    ));
    repo.write("v.yaml.gotmpl", "greeting: {{ .Namespace }}");
    let app = App::new(&repo, ".").param("strict", "true");
    assert_eq!(greeting(&Sidecar::start(), &app), "all");
}

#[test]
fn a_nested_selector_neither_loses_nor_gains_a_release() {
    let sidecar = Sidecar::start();
    for selector in ["namespace=data", "namespace=dest"] {
        let repo = helmfile_repo(&format!(
            "helmfiles: [{{path: shared.yaml, selectors: [{selector}]}}]\n{}",
            one_release("values: [{greeting: '{{ .Namespace }}'}]")
        ));
        let shared = format!("releases:\n{ELSEWHERE}- {{name: other, chart: ./chart}}\n");
        repo.write("shared.yaml", shared);
        fails(
            sidecar.generate(&App::new(&repo, ".")),
            &["matches other releases"],
        );
    }
}

#[test]
fn a_second_run_finds_nothing_that_the_first_left() {
    let script = "#!/bin/sh -e\nmkdir made \"$HOME/made\"\necho x >>log\nsed -i s/a/aa/ edited\n\
                  mv dir moved\nrm gone link\ncat log edited moved/file | tr -d '\\n' >made/all\n";
    let repo = helmfile_repo(&one_release(
        "values: [v.yaml.gotmpl]\nhooks: [{events: [prepare], command: ./hook.sh}]",
    ));
    repo.executable("hook.sh", script)
        .write(
            "v.yaml.gotmpl",
            "greeting: {{ readFile \"made/all\" }}.{{ .Release.Namespace }}",
        )
        .write("log", "l")
        .write("edited", "a")
        .write("dir/file", "f")
        .write("gone", "")
        .symlink("link", "log");
    assert_eq!(
        greeting(&Sidecar::start(), &App::new(&repo, ".")),
        "lxaaf.dest"
    );
    repo.executable("hook.sh", script.replace(" \"$HOME/made\"", ""));
    let unwatched = Sidecar::builder().env("TIPHYS_WATCH", "false").start();
    assert_eq!(greeting(&unwatched, &App::new(&repo, ".")), "lxaaf.dest");
}

#[test]
fn a_hook_that_reads_the_namespace_fires_once_and_with_it() {
    let outside = crate::support::scratch();
    let log = outside.path().join("log");
    let sidecar = Sidecar::builder().env("TIPHYS_SANDBOX", "off").start();
    for read in ["{{ .Namespace }}", "{{`{{ .Release.Namespace }}`}}", "dest"] {
        std::fs::write(&log, "").unwrap();
        let repo = helmfile_repo(&one_release(&format!(
            "hooks: [{{events: [prepare], command: sh, args: [-c, 'echo [{read}] >>{}']}}]",
            log.display()
        )));
        sidecar.generate(&App::new(&repo, ".")).unwrap();
        assert_eq!(std::fs::read_to_string(&log).unwrap(), "[dest]\n", "{read}");
    }
}
