//! Where releases land, and what helmfile's templates see as the namespace.

use super::{fails, helmfile_repo, one_release};
use crate::support::{App, Sidecar};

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

#[test]
fn a_template_that_is_only_encoded_arrives_unchanged_or_not_at_all() {
    let sidecar = Sidecar::start();
    let repo = helmfile_repo(&one_release(
        "values: [{greeting: {{ readFile \"alert.gotmpl\" | b64enc }} }]",
    ));
    repo.write("alert.gotmpl", "{{ .Namespace }}");
    assert_eq!(
        sidecar
            .generate(&App::new(&repo, "."))
            .unwrap()
            .config("web", "greeting"),
        "e3sgLk5hbWVzcGFjZSB9fQ=="
    );
    repo.write(
        "helmfile.yaml.gotmpl",
        one_release("values: [{greeting: {{ readFile (print \"alert\" \".gotmpl\") | b64enc }} }]"),
    );
    fails(
        sidecar.generate(&App::new(&repo, ".")),
        &["force-namespace"],
    );
}
