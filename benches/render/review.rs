//! The review of a commit that touches one of 150 apps: `diff --apps`, and a loop of single diffs.

use std::path::Path;
use std::time::Instant;

use crate::support::{AgeKey, Cmd, Key, Objects, Repo};
use crate::table::{Table, against, seconds};

const APPS: usize = 150;

const SET: &str = r#"
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: all}
spec:
  goTemplate: true
  generators:
    - git: {repoURL: "https://git.example.com/mono.git", directories: [{path: apps/*}]}
  template:
    metadata: {name: "{{ .path.basename }}"}
    spec:
      project: default
      destination: {name: in-cluster, namespace: "{{ .path.basename }}"}
      source:
        repoURL: https://git.example.com/mono.git
        path: "{{ .path.path }}"
        plugin: {name: helmfile}
"#;

/// Each app has a plain and an encrypted value file for a chart that all share.
fn monorepo(key: &AgeKey) -> Repo {
    let repo = Repo::new();
    Cmd::tool("helm").args(["create", "web"]).dir(&repo).ok();
    let secrets = key.encrypt(
        "secrets.yaml",
        "podAnnotations: {password: not-a-real-one}\n",
    );
    let helmfile =
        "releases: [{name: web, chart: ../../web, values: [values.yaml], secrets: [secrets.yaml]}]";
    for app in 0..APPS {
        repo.write(format!("apps/a{app}/helmfile.yaml"), helmfile)
            .write(format!("apps/a{app}/values.yaml"), "replicaCount: 2\n")
            .write(format!("apps/a{app}/secrets.yaml"), &secrets);
    }
    repo.write("argocd/set.yaml", SET).commit();
    repo.write("apps/a7/values.yaml", "replicaCount: 3\n")
        .commit();
    repo
}

pub fn run(binary: &Path) -> Table {
    let key = AgeKey::new();
    let (repo, binary) = (monorepo(&key), binary.canonicalize().unwrap());
    let diff = |flags: &[&str]| {
        let command = Cmd::new(&binary).args(["diff", "HEAD~"]).args(flags);
        command.envs(key.env()).dir(&repo).run()
    };

    let start = Instant::now();
    let mut differing = 0;
    for app in 0..APPS {
        let outcome = diff(&[&format!("apps/a{app}"), "--namespace", &format!("a{app}")]);
        differing += outcome.status.code().unwrap();
    }
    let single = start.elapsed().as_secs_f64();
    assert_eq!(differing, 1);

    let start = Instant::now();
    let outcome = diff(&["--apps", "argocd", "--format", "json"]);
    let together = start.elapsed().as_secs_f64();
    let report = Objects::parse(&outcome.stdout);
    let apps = report[0]["apps"].as_array().unwrap();
    let count = |status: &str| apps.iter().filter(|app| app["status"] == status).count();
    assert_eq!(
        (count("changed"), count("same")),
        (1, APPS - 1),
        "{outcome:?}"
    );

    let mut table = Table::new(&["Review", "A `diff` for each app", "`diff --apps`"]);
    let name = format!("{APPS} helmfile apps, one changed");
    table.row(&name, [seconds(single), against(together, single)]);
    table
}
