//! What works with helmfile, helm and native Argo CD works here, and gives their objects.

mod aliases;
mod chart_options;
mod servers;
mod surroundings;
mod versions;

use crate::support::*;

/// A repository with the small chart in `chart`, and this helmfile beside it.
fn helmfile_repo(helmfile: &str) -> Repo {
    let repo = Repo::new();
    repo.chart("chart").write("helmfile.yaml.gotmpl", helmfile);
    repo
}

/// A helmfile whose ConfigMap `web` has this template's result as its `greeting`.
fn greeting_repo(template: &str) -> Repo {
    helmfile_repo(&format!(
        "releases:\n- name: web\n  chart: ./chart\n  values:\n  - greeting: {{{{ {template} | toJson }}}}\n"
    ))
}

/// It has `demo` and `extra`, each at 1.0.0.
fn two_charts() -> ChartRepository {
    let charts = ChartRepository::start();
    charts.publish("demo", "1.0.0").publish("extra", "1.0.0");
    charts
}

#[track_caller]
fn render(sidecar: &Sidecar, repo: &Repo) -> Objects {
    sidecar.generate(&App::new(repo, ".")).unwrap()
}
