//! Each way of running the plugin gives the same objects, on old and new Argo CD.

use std::fs::read_to_string;

use crate::support::*;

fn fixture(key: &AgeKey) -> (Repo, App, Objects) {
    let repo = Repo::new();
    repo.chart("chart")
        .chart("open-chart")
        .encrypted("chart/secrets.yaml", "password: hunter2\n", key)
        .write(
            "plain/map.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}",
        )
        .executable("shop/hook", "#!/bin/sh\ntrue\n")
        .write(
            "shop/helmfile.yaml.gotmpl",
            "hooks: [{events: [prepare], command: ./hook}]\n\
             releases:\n\
             - name: web\n  chart: ../chart\n  secrets: [../chart/secrets.yaml]\n  \
               values: [greeting: '{{ env \"GREETING\" }}']\n",
        )
        .commit();
    let app = App::new(&repo, "shop").env("GREETING", "ahoy");
    let oracle = oracle::helmfile(Helm::V4, repo.join("shop"))
        .envs(key.env())
        .env("GREETING", "ahoy")
        .objects();
    assert_eq!(oracle.secret("web", "password"), "hunter2");
    (repo, app, oracle)
}

/// A helmfile, a chart, a parameter, an error and the list of parameters.
fn assert_serves(server: &RepoServer, app: &App, oracle: &Objects) {
    server.generate(app).unwrap().assert_same_as(oracle);

    let chart = App::new(&app.root, "chart").param("release-name", "solo");
    assert_eq!(
        server.generate(&chart).unwrap().secret("solo", "password"),
        "hunter2"
    );

    let error = server
        .generate(&app.clone().param("enviroment", "x"))
        .unwrap_err();
    assert!(error.contains("environment"), "{error}");

    let announced = server.details(app).unwrap().plugin.unwrap().parameters;
    let selectors = announced
        .iter()
        .find(|parameter| parameter.name == "selectors");
    assert_eq!(selectors.unwrap().collection_type, "array");
}

#[test]
fn the_sidecar_serves_old_and_new_repo_servers() {
    let key = AgeKey::new();
    let (_repo, app, oracle) = fixture(&key);
    let sidecar = Sidecar::builder().envs(key.env()).start();
    for version in ArgoCd::BOTH {
        assert_serves(
            &RepoServer::builder(version)
                .sockets(sidecar.sockets())
                .start(),
            &app,
            &oracle,
        );
    }
}

#[test]
fn plugin_yaml_works_under_the_stock_server() {
    let key = AgeKey::new();
    let (repo, app, oracle) = fixture(&key);
    let plugin_yaml = read_to_string(tools::checkout("plugin.yaml")).unwrap();
    let stock = StockServer::start(&plugin_yaml, |command| command.envs(key.env()));
    let server = RepoServer::start(stock.sockets());
    assert_serves(&server, &app, &oracle);

    let discover = |path| {
        server
            .generate(&App::new(&repo, path).discovered())
            .unwrap()
    };
    assert_eq!(discover("shop").secret("web", "password"), "hunter2");
    assert_eq!(discover("plain").names(), ["ConfigMap/plain"]);
    // A chart is left to native Helm, unless it has encrypted values or its app names the plugin.
    assert_eq!(discover("chart").secret(App::NAME, "password"), "hunter2");
    let open = App::new(&repo, "open-chart");
    assert_eq!(
        server
            .generate(&open)
            .unwrap()
            .secret(App::NAME, "password"),
        "unset"
    );
    assert!(
        !stock
            .plugin()
            .matches(&open.discovered())
            .unwrap()
            .is_supported
    );
}

/// No Argo CD that reads the entry is pinned, so this runs its command as such a version does.
#[test]
fn the_argocd_cm_entry_renders_in_the_checkout() {
    let key = AgeKey::new();
    let (repo, app, oracle) = fixture(&key);
    let component =
        read_to_string(tools::checkout("manifests/argocd-cm/kustomization.yaml")).unwrap();
    let settings = Objects::parse(
        Objects::parse(&component)[0]["patches"][1]["patch"]
            .as_str()
            .unwrap(),
    );
    let entries = Objects::parse(settings.config("argocd-cm", "configManagementPlugins"));
    assert_eq!(entries[0][0]["name"], "helmfile");
    let command: Vec<String> =
        serde_json::from_value(entries[0][0]["generate"]["command"].clone()).unwrap();

    let mut variables = app.variables();
    variables
        .retain(|(name, _)| name != "ARGOCD_APP_PARAMETERS" && name != "ARGOCD_APP_PROJECT_NAME");
    let run = Cmd::new("env")
        .args(command)
        .on_path("tiphys", tools::binary());
    let run = run
        .envs(variables)
        .envs(key.env())
        .env("TIPHYS_HELM", Helm::V3.path());
    run.dir(repo.join("shop")).objects().assert_same_as(&oracle);
    assert_eq!(repo.git(["status", "--porcelain"]), "");
}
