//! `--application`, and the `.argocd-source*.yaml` files.

use super::*;

const HELMFILE: &str = "releases:\n- name: web\n  chart: ../chart\n  values:\n  - greeting: \
    '{{ env \"ARGOCD_APP_NAME\" }}|{{ env \"A\" }}|{{ env \"B\" }}|{{ .Values | toJson }}'\n";

fn application(metadata: &str, source: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {metadata}\nspec:\n  project: default\n  \
         destination: {{namespace: dest}}\n  {}\n",
        source.replace('\n', "\n  ")
    )
}

fn render(repo: &Repo, text: &str, flags: &str) -> Cmd {
    run_in(
        repo,
        format!("render --application - --kube-version 1.31.2 {flags}").trim(),
    )
    .stdin(text)
}

fn shop() -> (Repo, String) {
    let repo = Repo::new();
    repo.chart("chart")
        .write("shop/helmfile.yaml.gotmpl", HELMFILE);
    let source = "source:\n  path: shop\n  plugin:\n    name: helmfile\n    env:\n    \
                  - {name: A, value: 'pa$$s$word-${ARGOCD_APP_NAMESPACE}-$KUBE_VERSION'}\n    \
                  parameters:\n    - {name: state-values, map: {tag: v1.10}}";
    (repo, application("{name: app, namespace: team}", source))
}

#[test]
fn it_renders_what_the_repo_server_does_with_each_override_file() {
    let (repo, text) = shop();
    let sidecar = Sidecar::start();
    let repo_server = RepoServer::start(sidecar.sockets());
    let app = App::new(&repo, "shop")
        .name("team_app")
        .env("A", "pa$$s$word-${ARGOCD_APP_NAMESPACE}-$KUBE_VERSION")
        .map("state-values", &[("tag", "v1.10")]);
    for (file, content, greeting) in [
        (
            ".argocd-source-other.yaml",
            "helm: {}",
            r#"team_app|pa$s-dest-1.31.2||{"tag":"v1.10"}"#,
        ),
        (
            ".argocd-source.yaml",
            "path: elsewhere\nplugin: {env: [{name: B, value: b}]}",
            r#"team_app||b|{"tag":"v1.10"}"#,
        ),
        (
            ".argocd-source-team_app.yaml",
            "plugin: {env: null, parameters: [{name: state-values, map: {c: d}}]}",
            r#"team_app||b|{"c":"d","tag":"v1.10"}"#,
        ),
    ] {
        repo.write(format!("shop/{file}"), content).commit();
        let objects = render(&repo, &text, "").objects();
        assert_eq!(objects.config("web", "greeting"), greeting);
        assert_eq!(objects, repo_server.generate(&app).unwrap());
    }

    repo.write("shop/.argocd-source.yaml", "helm: {parameters: []}")
        .commit();
    assert_has(
        &repo_server.generate(&app).unwrap_err(),
        &["multiple application sources defined"],
    );
    assert_has(
        &render(&repo, &text, "").err(),
        &[
            "shop/.argocd-source.yaml: a `helm:` block",
            "multiple application sources defined",
        ],
    );
}

#[test]
fn flags_override_the_files() {
    let (repo, text) = shop();
    repo.write(
        "shop/.argocd-source-app.yaml",
        "plugin: {env: [{name: A, value: a}, {name: B, value: b}]}",
    );
    let objects = render(
        &repo,
        &text,
        "--argocd-namespace team -n other -e B=$flag -p state-values=x=y",
    )
    .objects();
    assert_eq!(
        objects.config("web", "greeting"),
        r#"app|a|$flag|{"tag":"v1.10","x":"y"}"#
    );
    assert_eq!(objects.config("web", "namespace"), "other");
    assert_has(
        &render(&repo, &text, "").run().stderr,
        &["pass --argocd-namespace team"],
    );
}

#[test]
fn a_file_works_as_people_save_it_and_from_anywhere() {
    let repo = Repo::new();
    let source = "source:\n  path: ' web/ '\n  plugin:\n    parameters:\n    - {name: skip-tests, string: True}\n    \
                  - {name: set-string, map: {greeting: 1.10}}";
    let wanted = application("{name: 'web '}", source);
    let text = format!(
        "\u{feff}---\nkind: AppProject\n---  \n{wanted}---\n{}",
        application("{name: other}", "source: {}")
    );
    repo.chart("web")
        .write("argocd/apps.yaml", text.replace('\n', "  \r\n"));
    let command = || tiphys(["render", "--application"]).arg(repo.join("argocd/apps.yaml"));
    assert_eq!(
        command()
            .args(["--app", "web"])
            .objects()
            .config("web", "greeting"),
        "1.10"
    );
    assert_has(&command().err(), &["pick one with --app: web, other"]);
}

#[test]
fn a_native_helm_source_renders_as_native_helm() {
    let repo = Repo::new();
    repo.chart("charts/web")
        .write(
            "charts/web/secrets.yaml",
            AgeKey::new().encrypt("a.yaml", "password: unused\n"),
        )
        .write("prod.yaml", "greeting: from a file\npassword: overridden\n")
        .commit();
    let mut app = App::new(&repo, "charts/web").native_helm(&["/prod.yaml"]);
    app.helm_values = "password: inline\n".into();
    let native = RepoServer::start(scratch()).generate(&app).unwrap();
    let helm = |block: &str| {
        application(
            "{name: app}",
            &format!("source: {{path: charts/web, helm: {block}}}"),
        )
    };
    let text = helm(
        "{valueFiles: [/prod.yaml, none.yaml], ignoreMissingValueFiles: true, valuesObject: {password: inline}}",
    );
    render(&repo, &text, "").objects().assert_same_as(&native);

    let text = helm(
        "{releaseName: own, parameters: [{name: greeting, value: '$ARGOCD_APP_NAME,b'}, {name: password, value: '01', forceString: true}]}",
    );
    let objects = render(&repo, &text, "").objects();
    assert_eq!(objects.config("own", "greeting"), "app,b");
    assert_eq!(objects.secret("own", "password"), "01");
}

#[test]
fn every_source_of_this_repository_is_rendered() {
    let repo = Repo::new();
    repo.chart("charts/web")
        .write("values/prod.yaml", "greeting: lent\n");
    let sources = "sources:\n- {repoURL: a, ref: values}\n\
                   - {repoURL: a, path: charts/web, helm: {releaseName: one, valueFiles: [$values/values/prod.yaml]}}\n\
                   - {repoURL: a.git, path: charts/web, plugin: {name: helmfile}}";
    let text = application("{name: two}", sources);
    let objects = render(&repo, &text, "").objects();
    assert_eq!(objects.config("one", "greeting"), "lent");
    assert_eq!(objects.config("two", "greeting"), "hello");

    let foreign = text.replace("a, ref:", "c, ref:");
    assert_has(
        &render(&repo, &foreign, "").err(),
        &["$values/values/prod.yaml is in another git repository"],
    );
    assert_eq!(render(&repo, &foreign, "--source 3").objects().len(), 2);

    let text = text.replace("a.git", "b");
    assert_has(&render(&repo, &text, "").err(), &["--source NUMBER"]);
    assert_eq!(render(&repo, &text, "--source 3").objects().len(), 2);
}

#[test]
fn what_cannot_be_rendered_says_why() {
    let repo = Repo::new();
    repo.chart("web");
    let with = |source: &str| application("{name: app}", &format!("source: {source}"));
    for (text, fragment) in [
        (String::new(), "`kind: Application`"),
        (
            "kind: Application\nspec:\n\tproject: a\n".into(),
            "line 3: tab",
        ),
        (
            "{\n\t\"kind\": \"Application\"\n}".into(),
            "metadata.name is missing",
        ),
        ("kind: ApplicationSet".into(), "argocd appset generate"),
        ("a: b\n---\nkind: Application\n  spec: 1\n".into(), "line 4"),
        ("kind: Application".into(), "metadata.name is missing"),
        (with(""), "spec.source is missing"),
        (with("{path: gone}"), "there is no directory gone"),
        (with("{path: ../web}"), "relative to the repository's root"),
        (
            with("{path: web, plugins: {}}"),
            "spec.source.plugins is unknown",
        ),
        (
            with("{path: web, plugin: {parameters: {a: b}}}"),
            "plugin.parameters must be a list",
        ),
        (
            with("{path: web, plugin: {parameters: [{name: a, value: b}]}}"),
            "parameters[0].value is unknown",
        ),
        (
            with("{path: web, kustomize: {prefix: a}}"),
            "kustomize.prefix is unknown",
        ),
        (
            with("{path: web, helm: {fileParameters: [{name: a}]}}"),
            "fileParameters[0].path is missing",
        ),
        (
            with("{chart: web, helm: {valueFiles: [a.yaml]}}"),
            "inside the remote chart",
        ),
    ] {
        assert_has(&render(&repo, &text, "").err(), &[fragment]);
    }
}
