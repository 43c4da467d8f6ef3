//! Templates see the destination even where helmfile refuses `--namespace`.

use super::{fails, helmfile_repo, one_release};
use crate::support::{App, Helm, Repo, Sidecar, oracle};

const ELSEWHERE: &str = "- {name: db, namespace: data, chart: ./chart}\n";

/// Fields of a release that greet with `db.NAMESPACE.svc`, each by another kind of read.
const INLINE: &str = "values: [{greeting: 'db.{{ .Namespace }}.svc'}]";
const OWN_FIELD: &str = "valuesTemplate: [{greeting: 'db.{{`{{ .Release.Namespace }}`}}.svc'}]";
const OF_RELEASE: &str = "values: [release.yaml.gotmpl]";
const OF_ALL: &str = "values: [all.yaml.gotmpl]";
const READS: [&str; 4] = [INLINE, OWN_FIELD, OF_RELEASE, OF_ALL];

/// It mentions the namespace, and reads none.
const HARMLESS: &str = "values: [harmless.yaml.gotmpl]";

fn repo_with(helmfile: &str) -> Repo {
    let repo = helmfile_repo(helmfile);
    repo.write(
        "release.yaml.gotmpl",
        "greeting: db.{{ .Release.Namespace }}.svc",
    )
    .write("all.yaml.gotmpl", "greeting: db.{{ .Namespace }}.svc")
    .write("harmless.yaml.gotmpl", "greeting: '{{`{{.Namespace}}`}}'");
    repo
}

#[track_caller]
fn assert_sees_destination(sidecar: &Sidecar, app: &App, case: &str) {
    let objects = sidecar.generate(app);
    let objects = objects.unwrap_or_else(|error| panic!("{case}: {error}"));
    assert_eq!(objects.names(), ["Secret/web", "ConfigMap/web"], "{case}");
    assert_eq!(objects.config("web", "greeting"), "db.dest.svc", "{case}");
    assert_eq!(objects.config("web", "namespace"), "dest", "{case}");
}

fn only_web(repo: &Repo) -> App {
    App::new(repo, ".").array("selectors", &["name=web"])
}

#[test]
fn a_release_may_need_an_unselected_one_in_another_namespace() {
    let sidecar = Sidecar::start();
    let listed = READS.map(|read| ("needs:\n- data/db", read));
    let computed = [OWN_FIELD, OF_RELEASE].map(|read| ("needs: [{{ print `data/db` }}]", read));
    for (needs, read) in listed.into_iter().chain(computed) {
        let fields = format!("{needs}\n{read}");
        let repo = repo_with(&(one_release(&fields) + ELSEWHERE));
        assert_sees_destination(&sidecar, &only_web(&repo), &fields);
    }
}

#[test]
fn needs_that_stay_refused_give_no_empty_read_and_move_no_release() {
    let sidecar = Sidecar::start();
    let web = one_release(&format!("needs: [{{{{ print `data/db` }}}}]\n{OF_ALL}"));
    let repo = repo_with(&(web + ELSEWHERE));
    fails(
        sidecar.generate(&only_web(&repo)),
        &["all.yaml.gotmpl:1", "force-namespace"],
    );

    let repo = repo_with(&(one_release(&format!("needs: [data/db]\n{INLINE}")) + ELSEWHERE));
    let app = only_web(&repo).env("HELMFILE_TEMPLATE_OPTIONS", "--include-needs");
    fails(sidecar.generate(&app), &["force-namespace"]);
}

#[test]
fn the_destination_may_be_a_state_files_namespace_for_all() {
    let sidecar = Sidecar::start();
    for read in READS {
        let repo = repo_with(&format!("namespace: dest\n{}", one_release(read)));
        assert_sees_destination(&sidecar, &App::new(&repo, "."), read);
    }
}

#[test]
fn each_part_and_base_of_such_a_file_sees_it_watched_or_not() {
    let parts = [
        "bases: [base.yaml.gotmpl]",
        "namespace: {{ .Values.all }}",
        &one_release("values: [{greeting: '{{ .Values.a }}.{{ include \"svc\" $ }}'}]"),
    ];
    let repo = repo_with(&parts.join("\r\n---\r\n"));
    let svc = "{{ define \"svc\" }}{{ .Namespace }}.svc{{ end }}";
    let base = "values: [{a: db, all: '{{ .Namespace }}'}]";
    repo.write("_helpers.tpl", svc)
        .write("base.yaml.gotmpl", base);
    for watch in ["true", "false"] {
        let sidecar = Sidecar::builder().env("TIPHYS_WATCH", watch).start();
        assert_sees_destination(&sidecar, &App::new(&repo, "."), watch);
    }
}

#[test]
fn a_state_file_sees_it_beside_one_with_a_namespace_for_all() {
    let sidecar = Sidecar::start();
    for read in READS {
        let repo = repo_with("");
        std::fs::remove_file(repo.join("helmfile.yaml.gotmpl")).unwrap();
        let web = one_release(read).replace("./chart", "../chart");
        let web = web
            .replace("[all", "[../all")
            .replace("[release", "[../release");
        let db = |all| format!("namespace: {all}\nreleases: [{{name: db, chart: ../chart}}]");
        repo.write("helmfile.d/2.yaml.gotmpl", web)
            .write("helmfile.d/1.yaml", db("dest"));
        let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
        assert_eq!(objects.config("web", "greeting"), "db.dest.svc", "{read}");
        assert_eq!(objects.config("db", "namespace"), "dest");

        repo.write("helmfile.d/1.yaml", db("data"));
        assert_sees_destination(&sidecar, &only_web(&repo), read);
        fails(
            sidecar.generate(&App::new(&repo, ".")),
            &["which is empty", "release db is in \"data\""],
        );
    }
}

#[test]
fn files_that_only_the_destination_loads_are_an_error() {
    let nested = "{{ if .Namespace }}helmfiles: [more.yaml.gotmpl]{{ end }}";
    let repo = repo_with(&format!("namespace: dest\n{nested}\n{}", one_release("")));
    repo.write("more.yaml.gotmpl", format!("releases:\n{ELSEWHERE}"));
    fails(
        Sidecar::start().generate(&App::new(&repo, ".")),
        &["loads other files", "force-namespace"],
    );
}

#[test]
fn a_helmfiles_own_default_inherit_is_kept() {
    let sidecar = Sidecar::start();
    let own = "defaultInherit: own\ntemplates: {own: {chart: ./chart}}\n";
    for head in ["", "namespace: dest\n"] {
        let web = format!("releases:\n- name: web\n  {OWN_FIELD}\n");
        let repo = repo_with(&format!("{head}{own}---\n{web}"));
        assert_sees_destination(&sidecar, &App::new(&repo, "."), head);
    }
}

fn namesakes(here: &str, elsewhere: &str) -> Repo {
    let other = format!("- name: web\n  namespace: data\n  chart: ./chart\n  {elsewhere}\n");
    repo_with(&(one_release(here) + &other))
}

#[test]
fn releases_of_one_name_fail_only_for_an_empty_read() {
    let sidecar = Sidecar::start();
    for (here, elsewhere) in [("", OF_RELEASE), (HARMLESS, ""), ("", HARMLESS)] {
        let repo = namesakes(here, elsewhere);
        let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
        objects.assert_same_as(&oracle::helmfile(Helm::V4, &repo).objects());
    }
    for (here, elsewhere) in [(OF_RELEASE, ""), ("", OF_ALL)] {
        let repo = namesakes(here, elsewhere);
        fails(
            sidecar.generate(&App::new(&repo, ".")),
            &["which is empty", "release web is in \"data\""],
        );
    }
}

#[test]
fn a_selector_by_namespace_picks_one_of_two_namesakes() {
    let sidecar = Sidecar::start();
    let app = |repo: &Repo, selector| App::new(repo, ".").array("selectors", &[selector]);
    for read in [INLINE, OF_ALL] {
        let here = format!("namespace: dest\n{read}");
        let repo = namesakes(&here, HARMLESS);
        assert_sees_destination(&sidecar, &app(&repo, "namespace=dest"), read);
        let objects = sidecar.generate(&app(&repo, "namespace=data")).unwrap();
        let real = oracle::helmfile(Helm::V4, &repo).args(["--selector", "namespace=data"]);
        objects.assert_same_as(&real.objects());

        repo.write(
            "all.yaml.gotmpl",
            "greeting: '{{ .Namespace }}{{ len .Release.Labels }}'",
        );
        if read == OF_ALL {
            let result = sidecar.generate(&app(&repo, "namespace=dest"));
            fails(result, &["told apart by a label", "force-namespace"]);
        }

        // helmfile does not mind namesakes in two state files.
        let repo = repo_with(&format!("helmfiles: [other.yaml]\n{}", one_release(&here)));
        repo.write("other.yaml", one_release("namespace: data"));
        assert_sees_destination(&sidecar, &app(&repo, "namespace=dest"), read);
    }
}
