//! A kustomize overlay with 20 KMS files, against sops for each file and then kustomize.

use crate::answer;
use crate::stack::{BASELINE, FLOOR, Rig, TIPHYS};
use crate::support::{App, Key, Repo};
use crate::table::{Table, against, median, seconds};
use crate::workload::in_parallel;

const FILES: usize = 20;
const OVERLAY: &str = "apps/shop/production";

const LINE: &str = "set -e; for file in secrets/*.yaml; do \"$ORACLE_SOPS\" decrypt --in-place \"$file\"; done; kustomize build .";

/// A round that warms up, then `rounds` timed ones. Each call is for a new commit.
pub fn run(rig: &Rig, rounds: usize) -> Table {
    let repo = repository(&rig.key);
    let (repo_server, stock) = (rig.repo_server().start(), rig.baseline(LINE));
    let render = |plugin: &str, pid: u32| {
        repo.write("unread.txt", fastrand::u64(..).to_string());
        let app = App::new(&repo, OVERLAY).plugin(plugin);
        let app = app.revision(&repo.commit());
        let (objects, usage) = answer::measure(&repo_server, &app, pid, false);
        (objects, usage.seconds)
    };
    let round = |round: usize| {
        let sidecar = rig.tiphys();
        set_replicas(&repo, 2 * round + 1);
        let (expected, baseline) = render(BASELINE, stock.server.pid());
        assert_eq!(expected.len(), FILES + 1);
        let (objects, cold) = render(TIPHYS, sidecar.pid());
        assert_eq!(objects, expected);
        let (objects, unread) = render(TIPHYS, sidecar.pid());
        assert_eq!(objects, expected);
        assert_eq!(sidecar.metric("tiphys_kustomize_runs_total", &[]), 1.0);

        set_replicas(&repo, 2 * round + 2);
        let (objects, changed) = render(TIPHYS, sidecar.pid());
        let replicas = &objects.find("Deployment", "web")["spec"]["replicas"];
        assert_eq!(*replicas, 2 * round + 2);
        rig.floor.answer_with(&objects);
        let (_, floor) = render(FLOOR, std::process::id());
        [baseline, cold, changed, unread, floor]
    };
    round(0);
    let timed: Vec<_> = (1..=rounds).map(round).collect();
    let [baseline, cold, changed, unread, floor] =
        [0, 1, 2, 3, 4].map(|column| median(timed.iter().map(|times| times[column])));
    let mut table = Table::new(&["Workload", "Baseline", "Cold", "Changed", "Unread", "Floor"]);
    table.row(
        &format!("Kustomize overlay, {FILES} KMS files"),
        [
            seconds(baseline),
            against(cold, baseline),
            against(changed, baseline),
            against(unread, baseline),
            seconds(floor),
        ],
    );
    table
}

fn repository(key: &(impl Key + Sync)) -> Repo {
    let repo = Repo::new();
    let files = in_parallel(FILES, |number| {
        let file = format!("secrets/s{number}.yaml");
        let secret = format!(
            "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s{number}\nstringData:\n  password: password-number-{number}\n"
        );
        let encrypted = key.encrypt_with(&file, &secret, &["--encrypted-regex", "^stringData$"]);
        repo.write(format!("{OVERLAY}/{file}"), encrypted);
        file
    });
    let overlay = format!(
        "namespace: shop\nresources: [../base, {}]\n",
        files.join(", ")
    );
    repo.write(format!("{OVERLAY}/kustomization.yaml"), overlay)
        .write(
            "apps/shop/base/kustomization.yaml",
            "resources: [web.yaml]\n",
        );
    repo
}

fn set_replicas(repo: &Repo, replicas: usize) {
    let deployment = format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  replicas: {replicas}
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      containers: [{{name: web, image: 'web:1', envFrom: [{{secretRef: {{name: s0}}}}]}}]
"
    );
    repo.write("apps/shop/base/web.yaml", deployment);
}
