//! Holds the product to `released.txt`, whose lines each begin with the kind of thing that they name.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tiphys::config::{Config, Settings};

use crate::support::chart_repository::Pki;
use crate::support::project::{captures, files, read, source};
use crate::support::*;

const KINDS: [&str; 11] = [
    "command",
    "flag",
    "parameter",
    "setting",
    "passed-on",
    "variable",
    "argo-cd-helmfile",
    "key",
    "route",
    "metric",
    "kustomization",
];

fn lines() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("released.txt").lines();
    lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| line.split_once(' ').unwrap())
}

/// The lines of one kind, without their first word.
fn released(kind: &str) -> impl Iterator<Item = &'static str> {
    lines().filter_map(move |(first, rest)| (first == kind).then_some(rest))
}

/// Fails on what the product has lost, and on what the list lacks.
#[track_caller]
fn assert_listed<'a>(
    kind: &str,
    listed: impl Iterator<Item = &'a str>,
    product: &BTreeSet<String>,
) {
    let listed: BTreeSet<_> = listed.map(String::from).collect();
    let only_in = |one: &BTreeSet<String>, other| -> String {
        one.difference(other)
            .map(|name| format!("\n{kind} {name}"))
            .collect()
    };
    let (gone, new) = (only_in(&listed, product), only_in(product, &listed));
    assert!(
        gone.is_empty(),
        "users rely on these, so bring them back:{gone}"
    );
    assert!(
        new.is_empty(),
        "add a line to tests/it/released.txt for each of:{new}"
    );
}

/// Every command and group of commands, by the words that start it.
pub fn commands() -> Vec<(String, clap::Command)> {
    let mut all = Vec::new();
    let mut pending = vec![("tiphys".to_owned(), tiphys::cli::definition())];
    while let Some((name, command)) = pending.pop() {
        for below in command.get_subcommands() {
            pending.push((format!("{name} {}", below.get_name()), below.clone()));
        }
        all.push((name, command));
    }
    all
}

/// Every plugin parameter, with its type. All are announced where no source is detected.
pub fn parameters() -> BTreeMap<String, String> {
    let empty = Repo::new();
    let announced = tiphys(["parameters"]).dir(&empty).ok();
    let announced: Vec<Value> = serde_json::from_str(&announced).unwrap();
    let typed = |parameter: &Value| {
        let field = |name: &str| parameter[name].as_str().unwrap().to_owned();
        match field("collectionType").as_str() {
            "string" => (field("name"), field("itemType")),
            collection => (field("name"), collection.to_owned()),
        }
    };
    announced.iter().map(typed).collect()
}

/// Every key of the configuration file, as the error for an unknown one lists them.
pub fn configuration_keys() -> BTreeSet<String> {
    let keys = |above: &'static str| {
        let error = Config::parse(&configuration(&format!("{above}x"), "1")).unwrap_err();
        let known = error.split_once("expected one of").unwrap().1;
        let known = captures("([a-zA-Z]+)", known.split(" at line").next().unwrap());
        known.into_iter().map(move |key| format!("{above}{key}"))
    };
    let blocks = ["", "projects.NAME.", "repositories[].", "limits."];
    blocks.into_iter().flat_map(keys).collect()
}

/// A configuration file that sets one key.
fn configuration(key: &str, value: &str) -> String {
    match key.strip_prefix("repositories[].") {
        Some("url") => format!("repositories: [{{url: {value}}}]"),
        Some(key) => format!("repositories: [{{url: 'oci://example.com', {key}: {value}}}]"),
        None => key
            .rsplit('.')
            .fold(value.into(), |inner, key| format!("{{{key}: {inner}}}")),
    }
}

#[test]
fn every_line_is_of_a_kind_that_is_checked() {
    let kinds: BTreeSet<_> = lines().map(|(kind, _)| kind).collect();
    assert_eq!(kinds, KINDS.into());
}

/// A short flag has a line of its own, after the long one that it stands for.
#[test]
fn commands_and_flags_stay() {
    let (mut names, mut flags) = (BTreeSet::new(), BTreeSet::new());
    for (name, command) in commands() {
        for arg in command.get_arguments() {
            let long = arg.get_long().map(|long| format!(" --{long}"));
            let flag = format!("{name}{}", long.as_deref().unwrap_or_default());
            flags.extend(arg.get_short().map(|short| format!("{flag} -{short}")));
            flags.extend(long.is_some().then_some(flag));
        }
        names.extend((!command.has_subcommands()).then_some(name));
    }
    assert_listed("command", released("command"), &names);
    assert_listed("flag", released("flag"), &flags);
}

#[test]
fn parameters_keep_their_types() {
    let typed = parameters()
        .into_iter()
        .map(|(name, shape)| format!("{name} {shape}"));
    assert_listed("parameter", released("parameter"), &typed.collect());
}

/// A path is either taken, or refused by the variable's name.
#[test]
fn settings_are_read() {
    let is_read = |name: &str| match Settings::from_env([(name, "/probe")].into_iter().collect()) {
        Ok(settings) => format!("{settings:?}").contains("/probe"),
        Err(error) => error.to_string().contains(name),
    };
    for name in released("setting") {
        assert!(is_read(name), "{name} is not read");
    }
    assert!(!is_read("TIPHYS_NOTHING"));
}

/// Each of these takes a key, a terminal or a peer to show, so the tests of its feature do that.
#[test]
fn other_variables_are_in_the_code() {
    let source = source();
    for name in released("variable") {
        assert!(
            source.contains(&format!("\"{name}\"")),
            "{name} is not read"
        );
    }
}

/// A helmfile whose ConfigMap `web` has this template's result as its `greeting`.
fn greeting(template: &str) -> Repo {
    let repo = Repo::new();
    let release = format!("{{name: web, chart: ./chart, values: [{{greeting: '{template}'}}]}}");
    repo.chart("chart")
        .write("helmfile.yaml.gotmpl", format!("releases: [{release}]"));
    repo
}

#[test]
fn variables_are_passed_on_to_helmfiles() {
    let (pki, proxy) = (Pki::new(), Port::reserve());
    let value = |name: &str| match name {
        "HTTPS_PROXY" | "HTTP_PROXY" => proxy.url(),
        "SSL_CERT_FILE" => pki.file("ca.crt").display().to_string(),
        "SSL_CERT_DIR" => pki.file("").display().to_string(),
        _ => "123".into(),
    };
    let (mut template, mut expected) = (String::new(), String::new());
    for name in released("passed-on") {
        template += &format!("{name}={{{{ env \"{name}\" }}}};");
        expected += &format!("{name}={};", value(name));
    }
    let variables = released("passed-on").map(|name| (name, value(name)));
    let (repo, sidecar) = (
        greeting(&template),
        Sidecar::builder().envs(variables).start(),
    );
    let objects = sidecar.generate(&App::new(&repo, ".")).unwrap();
    assert_eq!(objects.config("web", "greeting"), expected);
}

/// As parameters, where a name that is not known is an error. `render::migration` has their effects.
#[test]
fn the_settings_of_argo_cd_helmfile_are_known() {
    let (repo, sidecar) = (greeting("hi"), Sidecar::start());
    let app =
        released("argo-cd-helmfile").fold(App::new(&repo, "."), |app, name| app.param(name, ""));
    assert_eq!(
        sidecar.generate(&app).unwrap().config("web", "greeting"),
        "hi"
    );
    let error = sidecar
        .generate(&app.param("HELMFILE_NOTHING", ""))
        .unwrap_err();
    assert_has(&error, &["unknown parameter", "HELMFILE_NOTHING"]);
}

/// After the key comes a value that it takes, then any key that must go with it.
#[test]
fn configuration_keys_take_their_values() {
    let samples = || released("key").map(|line| line.split_once(' ').expect("a key and a value"));
    assert_listed("key", samples().map(|(key, _)| key), &configuration_keys());
    for (key, value) in samples() {
        let text = configuration(key, value);
        Config::parse(&text).unwrap_or_else(|error| panic!("{text}: {error}"));
    }
}

#[test]
fn the_sidecar_serves_its_routes_and_metrics() {
    // A family is exported only once it has a member: so a download, a render, a refusal and a warning.
    let (charts, repo, sidecar) = (ChartRepository::start(), Repo::new(), Sidecar::start());
    charts.publish("demo", "1.0.0");
    repo.write("values.yaml", "{}\n");
    let app = App::new(&repo, ".")
        .param("chart", "demo")
        .param("chart-repo", &charts.url())
        .param("chart-version", "1.0.0");
    sidecar.generate(&app).unwrap();
    sidecar
        .generate(&app.array("value-files", &["../outside.yaml"]))
        .unwrap_err();
    repo.write("empty/helmfile.yaml", "releases: []\n");
    let doubtful = App::new(&repo, "empty").param("allow-empty", "true");
    sidecar.generate(&doubtful.env("HOME", "/")).unwrap();

    for route in released("route") {
        assert_eq!(sidecar.get(route).unwrap().0, 200, "{route}");
    }
    let names = captures(
        r"(?m)^(\w+?)(?:_bucket|_sum|_count)?[{ ]",
        &sidecar.metrics(),
    );
    assert_listed("metric", released("metric"), &names);
}

/// `install::manifests` builds them.
#[test]
fn kustomizations_keep_their_paths_and_kinds() {
    let top = tools::checkout("manifests");
    let shipped = files("manifests").filter(|path| path.ends_with("kustomization.yaml"));
    let shipped = shipped.map(|path| {
        let dir = path.parent().unwrap().strip_prefix(&top).unwrap();
        let kind = &Objects::parse(&read(&path))[0]["kind"];
        format!("{} {}", dir.display(), kind.as_str().unwrap())
    });
    assert_listed(
        "kustomization",
        released("kustomization"),
        &shipped.collect(),
    );
}
