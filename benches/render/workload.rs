//! The generated repositories. Every chart is as `helm create` writes it.

use std::fmt::Write;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::index;
use crate::stack::{CHART_LINE, HELMFILE_LINE};
use crate::support::{App, Cmd, KmsKey, Objects, Repo, scratch};

/// The app's directory in every repository.
pub const APP: &str = "apps/shop";

/// Brings a release of the layered helmfile to some 170 KB.
const SETTINGS: &str = r#"{{- range $map := until 20 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-settings-{{ $map }}
data:
  {{- range until 135 }}
  setting-{{ . }}: "https://{{ $.Release.Name }}.{{ $.Values.domain }}/maps/{{ $map }}/keys/{{ . }}"
  {{- end }}
{{- end }}
"#;

const TEMPLATED_VALUES: &str = "domain: {{ .Release.Labels.team }}.{{ .Values.team0.domain }}\n\
    team: {{ get .Release.Labels.team .Values | toJson }}\n";

pub struct Workload {
    pub name: String,
    pub repo: Repo,
    /// What the baseline runs.
    pub line: &'static str,
    /// Each release's chart, as a directory.
    pub charts: Vec<PathBuf>,
    /// The plain value file that a commit changes, and what it holds besides the change.
    changing: (String, String),
    _elsewhere: Option<TempDir>,
}

impl Workload {
    pub fn chart(key: &KmsKey) -> Self {
        let repo = Repo::new();
        let chart = create_chart(repo.join(APP));
        repo.encrypted(&format!("{APP}/secrets.yaml"), &secrets(0), key);
        let values = std::fs::read_to_string(chart.join("values.yaml")).unwrap();
        Self {
            name: "One chart, one KMS file".into(),
            line: CHART_LINE,
            charts: vec![chart],
            changing: (
                format!("{APP}/values.yaml"),
                values.replace("podLabels: {}\n", ""),
            ),
            repo,
            _elsewhere: None,
        }
    }

    pub fn helmfile(key: &KmsKey, releases: usize) -> Self {
        let repo = Repo::new();
        let mut helmfile = String::from("releases:\n");
        let charts = in_parallel(releases, |release| {
            repo.encrypted(
                &format!("{APP}/secrets/r{release}.yaml"),
                &secrets(release),
                key,
            );
            create_chart(repo.join(format!("{APP}/charts/c{release}")))
        });
        for release in 0..releases {
            let chart = format!("chart: ./charts/c{release}, secrets: [secrets/r{release}.yaml]");
            add_release(&repo, &mut helmfile, release, &chart);
        }
        Self::of_helmfile(
            format!("Helmfile, {releases} releases, a KMS file each"),
            repo,
            &helmfile,
            charts,
        )
    }

    pub fn index(megabytes: usize) -> Self {
        let (repo, elsewhere) = (Repo::new(), scratch());
        let charts = in_parallel(3, |chart| {
            create_chart(elsewhere.path().join(format!("c{chart}")))
        });
        let url = index::serve(&charts, megabytes);
        let mut helmfile = format!("repositories:\n- {{name: public, url: '{url}'}}\nreleases:\n");
        for release in 0..charts.len() {
            add_release(
                &repo,
                &mut helmfile,
                release,
                &format!("chart: public/c{release}, version: 0.1.0"),
            );
        }
        let name = format!("3 pinned charts, {megabytes} MB index");
        Self {
            _elsewhere: Some(elsewhere),
            ..Self::of_helmfile(name, repo, &helmfile, charts)
        }
    }

    pub fn files(key: &KmsKey) -> Self {
        let workload = Self::helmfile(key, 3);
        let mut rng = fastrand::Rng::with_seed(1);
        for file in 0..5000 {
            let mut text = String::new();
            for line in 0..30 {
                writeln!(
                    text,
                    "setting{line}: a value that differs a little, {:08x}",
                    rng.u32(..)
                )
                .unwrap();
            }
            workload
                .repo
                .write(format!("others/{}/{file}.yaml", file / 20), text);
        }
        Self {
            name: "3 releases among 5,000 files".into(),
            ..workload
        }
    }

    /// helmfile copies the environment's values for each base that follows them. Without
    /// `values_first` it reads the same files, and loads many times faster.
    pub fn layered(releases: usize, values_first: bool) -> Self {
        let repo = Repo::new();
        let chart = create_chart(repo.join(format!("{APP}/charts/web")));
        let environments = "environments: {default: {values: [env/*.yaml]}}\n";
        repo.write(chart.join("templates/settings.yaml"), SETTINGS)
            .write(
                format!("{APP}/templated/values.yaml.gotmpl"),
                TEMPLATED_VALUES,
            );
        let mut helmfile = String::from("bases:\n");
        for team in 0..30 {
            let mut values = format!("team{team}:\n  domain: example.test\n");
            for line in 0..100 {
                let limits = "{replicas: 2, cpu: 100m, memory: 128Mi, port: 80}";
                writeln!(values, "  service{line}: {limits}").unwrap();
            }
            let base = format!("commonLabels:\n  base{team}: {{{{ .Environment.Name }}}}\n");
            repo.write(format!("{APP}/env/{team}.yaml"), values)
                .write(format!("{APP}/bases/{team}.yaml.gotmpl"), base);
            writeln!(helmfile, "- bases/{team}.yaml.gotmpl").unwrap();
        }
        let mut helmfile = match values_first {
            true => format!("{environments}---\n{helmfile}---\nreleases:\n"),
            false => format!("{helmfile}---\n{environments}---\nreleases:\n"),
        };
        for release in 0..releases {
            repo.write(format!("{APP}/values/r{release}.yaml"), "replicaCount: 2\n");
            writeln!(
                helmfile,
                "- {{name: r{release}, chart: ./charts/web, labels: {{team: team{}}}, \
                 values: [templated/values.yaml.gotmpl, values/r{release}.yaml]}}",
                release % 30
            )
            .unwrap();
        }
        let name = format!("Layered helmfile, {releases} releases");
        Self::of_helmfile(name, repo, &helmfile, vec![chart; releases])
    }

    fn of_helmfile(name: String, repo: Repo, helmfile: &str, charts: Vec<PathBuf>) -> Self {
        repo.write(format!("{APP}/helmfile.yaml"), helmfile);
        Self {
            name,
            repo,
            line: HELMFILE_LINE,
            charts,
            changing: (format!("{APP}/values/r0.yaml"), String::new()),
            _elsewhere: None,
        }
    }

    /// Changes one release's values, for the next commit.
    pub fn change(&self, number: usize) {
        let (file, rest) = &self.changing;
        self.repo.write(
            file,
            format!("{rest}podLabels:\n  change: {}\n", label(number)),
        );
    }

    /// Changes a file that the app does not read, for the next commit.
    pub fn change_elsewhere(&self, number: usize) {
        self.repo.write("apps/other/values.yaml", label(number));
    }

    /// Commits, so that every call pays for a fetch, and returns the app at that commit.
    pub fn commit(&self, plugin: &str) -> App {
        App::new(&self.repo, APP)
            .plugin(plugin)
            .revision(&self.repo.commit())
    }
}

/// What `objects` of change `number` must be after the next change.
pub fn after_next_change(objects: &Objects, number: usize) -> Objects {
    let text = serde_json::to_string(&objects.0).unwrap();
    assert!(
        text.contains(&label(number)),
        "the change did not reach the objects"
    );
    Objects(serde_json::from_str(&text.replace(&label(number), &label(number + 1))).unwrap())
}

/// A repository of small apps, each a helmfile with one release and its own KMS file.
pub fn small_apps(key: &KmsKey, count: usize) -> (Repo, Vec<App>) {
    let repo = Repo::new();
    create_chart(repo.join("charts/web"));
    let apps = in_parallel(count, |app| {
        let helmfile = format!(
            "releases:\n- {{name: r{app}, chart: ../../charts/web, secrets: [secrets.yaml]}}\n"
        );
        repo.write(format!("apps/a{app}/helmfile.yaml"), helmfile);
        repo.encrypted(&format!("apps/a{app}/secrets.yaml"), &secrets(app), key);
        App::new(&repo, &format!("apps/a{app}")).name(&format!("a{app}"))
    });
    (repo, apps)
}

/// `job` for each number below `count`, as many at a time as there are processors.
pub fn in_parallel<T: Send>(count: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let numbers: Vec<usize> = (0..count).collect();
    let share = count.div_ceil(std::thread::available_parallelism().unwrap().get());
    std::thread::scope(|scope| {
        let start = |numbers: &[usize]| {
            let (numbers, job) = (numbers.to_vec(), &job);
            scope.spawn(move || numbers.into_iter().map(job).collect::<Vec<_>>())
        };
        let workers: Vec<_> = numbers.chunks(share).map(start).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    })
}

fn label(number: usize) -> String {
    format!("change-{number:04}")
}

fn secrets(number: usize) -> String {
    format!(
        "podAnnotations:\n  password: password-number-{number}\n  token: token-number-{number}\n"
    )
}

fn add_release(repo: &Repo, helmfile: &mut String, release: usize, chart: &str) {
    repo.write(format!("{APP}/values/r{release}.yaml"), "replicaCount: 2\n");
    writeln!(
        helmfile,
        "- {{name: r{release}, {chart}, values: [values/r{release}.yaml]}}"
    )
    .unwrap();
}

fn create_chart(dir: PathBuf) -> PathBuf {
    std::fs::create_dir_all(dir.parent().unwrap()).unwrap();
    Cmd::tool("helm").arg("create").arg(&dir).ok();
    dir
}
