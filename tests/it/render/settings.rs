//! The Application's settings come last, or the render fails.

use serde_json::{Value, json};

use super::{fails, helmfile_repo, one_release};
use crate::support::plugin::{archive, upload, wire};
use crate::support::{App, Helm, Objects, Repo, Sidecar, net, oracle, tools};

const PRINT: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}-values}\n\
                     data: {v: {{ toJson .Values.v | quote }} }\n";

const PATCHED: &str = "strategicMergePatches: [{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {a: b}}]";

fn printed(objects: &Objects, release: &str) -> Value {
    serde_json::from_str(objects.config(&format!("{release}-values"), "v")).unwrap()
}

#[test]
fn the_apps_settings_win_whatever_flag_the_release_used() {
    let helmfile = "releases:\n- name: web\n  chart: ./chart\n  values: [{v: {wiped: {old: 1}}}]\n  \
        set:\n  - {name: v.a, value: old}\n  - {name: v.kept, value: 'x,y'}\n  - {name: v.b, file: old.txt}\n  \
        - {name: 'v.list[1]', value: old}\n  - {name: v.wiped, value: 'null'}\n  - {name: v.f, file: old.txt}\n  \
        setString:\n  - {name: v.c, value: old}\n  - {name: v.map.d, value: old}\n  - {name: v.map.e, value: kept}\n  \
        - {name: v.items, values: [p, q]}\n  - {name: v.gone.deep, value: old}\n";
    let repo = helmfile_repo(helmfile);
    repo.write("chart/templates/print.yaml", PRINT)
        .write("old.txt", "old")
        .write("new.yaml", "\u{feff}v:\r\n  a: file\r\n  b: file\r\n  list: [file]\r\n  map: {d: file}\r\n  wiped: {new: 1}\r\n");
    let set = [
        ("v.c", "7"),
        ("v.f", "true"),
        ("v.items[1]", "r"),
        ("v.gone", "flat"),
    ];
    let app = App::new(&repo, ".")
        .array("value-files", &["new.yaml"])
        .map("set", &set);
    let expected = json!({
        "a": "file", "b": "file", "c": 7, "f": true, "kept": "x,y", "list": ["file"], "items": ["p", "r"],
        "map": {"d": "file", "e": "kept"}, "wiped": {"new": 1}, "gone": "flat",
    });
    for helm in Helm::BOTH {
        let sidecar = Sidecar::builder().helm(helm).start();
        assert_eq!(printed(&sidecar.generate(&app).unwrap(), "web"), expected);
    }

    let patched = one_release(&format!("set: [{{name: v.a, value: old}}]\n{PATCHED}"));
    repo.write("helmfile.yaml.gotmpl", patched);
    let objects = Sidecar::start().generate(&app).unwrap();
    assert_eq!(printed(&objects, "web")["a"], "file");
}

#[test]
fn one_releases_setting_beats_one_for_all() {
    let repo = helmfile_repo(&(one_release("") + "- {name: db, chart: ./chart}\n"));
    repo.write("chart/templates/print.yaml", PRINT);
    let sidecar = Sidecar::start();
    let with_both = |app: App| {
        app.map("set", &[("web:v", "1")])
            .map("set-string", &[("v", "2")])
    };
    let objects = sidecar.generate(&with_both(App::new(&repo, "."))).unwrap();
    assert_eq!(
        [printed(&objects, "web"), printed(&objects, "db")],
        [json!(1), json!("2")]
    );
    let chart = with_both(App::new(&repo, "chart").name("web"));
    assert_eq!(printed(&sidecar.generate(&chart).unwrap(), "web"), json!(1));
}

/// A sidecar whose helmfile is this script, in which `$REAL` is the real one.
fn with_helmfile(dir: &Repo, script: &str) -> Sidecar {
    let real = tools::tool("helmfile");
    dir.executable(
        "helmfile",
        format!("#!/bin/bash\nREAL={}\n{script}\n", real.display()),
    );
    Sidecar::builder()
        .env("TIPHYS_SANDBOX", "off")
        .env("TIPHYS_HELMFILE", dir.join("helmfile"))
        .start()
}

#[test]
fn a_helmfile_that_drops_args_is_an_error() {
    let (repo, dir) = (helmfile_repo(&one_release("")), Repo::new());
    let script = r#"for word; do shift; [[ $word = --args=* ]] || set -- "$@" "$word"; done; exec "$REAL" "$@""#;
    let result = with_helmfile(&dir, script).generate(&App::new(&repo, "."));
    fails(result, &["belongs to no release", "--args"]);
}

#[test]
fn a_first_pass_that_goes_unrecognised_is_an_error_if_settings_are_lost() {
    let (repo, dir) = (helmfile_repo(&one_release(PATCHED)), Repo::new());
    let helm = format!(
        "#!/bin/bash\n[[ $* = *--output-dir=* ]] && exec {} \"$@\"\nexec helm \"$@\"\n",
        Helm::V4.path().display()
    );
    dir.executable("other-helm", helm);
    let other = dir.join("other-helm");
    let script = format!(r#"exec "$REAL" "$@" --helm-binary={}"#, other.display());
    let (sidecar, app) = (with_helmfile(&dir, &script), App::new(&repo, "."));
    assert_eq!(sidecar.generate(&app).unwrap().config("web", "a"), "b");
    let result = sidecar.generate(&app.map("set", &[("greeting", "new")]));
    fails(result, &["release web is patched", "would be lost"]);
}

#[test]
fn a_leading_slash_is_the_repositorys_root_in_a_narrowed_upload() {
    let repo = Repo::new();
    repo.chart("team/web")
        .write("v.yaml", "greeting: root")
        .write("team/v.yaml", "greeting: team")
        .write("team/web/v.yaml", "greeting: web");
    let sidecar = Sidecar::start();
    let render = |top: &str, below: &str, file: &str| {
        let app = App::new(&repo, "team/web").array("value-files", &[file]);
        let mut messages = upload(&app, &archive(&repo.join(top)));
        if let Some(wire::upload::Part::Header(header)) = &mut messages[0].part {
            header.app_rel_path = below.into();
        }
        let (plugin, messages) = (sidecar.plugin(), futures::stream::iter(messages));
        let answer: Result<wire::Manifests, _> =
            net::block_on(plugin.call("GenerateManifest", messages));
        let answer = answer.map_err(|status| status.message().to_owned())?;
        let objects = Objects::parse(&answer.manifests.join("\n---\n"));
        Ok::<_, String>(objects.config("app", "greeting").to_owned())
    };
    assert_eq!(render(".", "team/web", "/v.yaml").unwrap(), "root");
    assert_eq!(render("team", "web", "/team/v.yaml").unwrap(), "team");
    assert_eq!(render("team/web", ".", "/team/web/v.yaml").unwrap(), "web");
    assert_eq!(render("team", "web", "/team/*.yaml").unwrap(), "team");
    for (top, below) in [("team", "web"), ("team/web", ".")] {
        fails(
            render(top, below, "/v.yaml"),
            &["/v.yaml is outside", "manifest-generate-paths"],
        );
    }
}

#[test]
fn a_state_value_with_a_comma_keeps_every_character() {
    let repo = helmfile_repo(&one_release(
        "values: [{greeting: {{ .Values.text | b64enc }} }]",
    ));
    let sidecar = Sidecar::start();
    let rest = "a\u{85}b\u{7f}\u{9f}\u{2028}\u{feff}\u{ffff}\u{1f600} \"é\\\n\t";
    for text in [format!("x,{rest}"), rest.into()] {
        let app = App::new(&repo, ".").map("state-values", &[("text", &text)]);
        let objects = sidecar.generate(&app).unwrap();
        let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, text);
        assert_eq!(objects.config("web", "greeting"), encoded);
    }
}

#[test]
fn a_selected_release_may_be_switched_off() {
    let releases = one_release("condition: web.enabled\nlabels: {tier: front}")
        + "- {name: db, chart: ./chart}\n";
    let repo = helmfile_repo(&format!(
        "values: [{{web: {{enabled: false}}}}]\n---\n{releases}"
    ));
    let sidecar = Sidecar::start();
    let select = |selectors: &[&str]| App::new(&repo, ".").array("selectors", selectors);
    let real = oracle::helmfile(Helm::V4, &repo).args(["-l", "tier=front", "-l", "name=db"]);
    let objects = sidecar
        .generate(&select(&["tier=front", "name=db"]))
        .unwrap();
    objects.assert_same_as(&real.objects());

    fails(sidecar.generate(&select(&["name=web"])), &["allow-empty"]);
    let allowances: [fn(App) -> App; 2] = [
        |app| app.param("allow-empty", "true"),
        |app| app.env("HELMFILE_GLOBAL_OPTIONS", "--allow-no-matching-release"),
    ];
    for allow in allowances {
        assert!(
            sidecar
                .generate(&allow(select(&["name=web"])))
                .unwrap()
                .is_empty()
        );
        fails(
            sidecar.generate(&allow(select(&["name=wbe"]))),
            &["selector \"name=wbe\""],
        );
    }
}
