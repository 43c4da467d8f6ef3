//! Any directory with a helmfile: cold, changed and unread, whole and with one release selected.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::answer;
use crate::settings::EXCLUDE_GIT;
use crate::stack::{BASELINE, FLOOR, HELMFILE_LINE, Rig, TIPHYS, verdict};
use crate::support::{App, Cmd, Objects, Repo};
use crate::table::{Table, against, median, seconds};
use crate::usage::Usage;

/// What to render, and how.
#[derive(clap::Args)]
#[command(next_help_heading = "A repository of your own")]
pub struct Directory {
    /// Measure a copy of this directory instead of the workloads
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// The app's path in it
    #[arg(long, default_value = ".")]
    path: String,
    /// helmfile's environment
    #[arg(long, default_value = "default")]
    environment: String,
    /// A variable for helmfile, as NAME=VALUE
    #[arg(long = "env", value_parser = pair)]
    variables: Vec<(String, String)>,
    /// The age identities that open its secrets
    #[arg(long, value_name = "FILE")]
    age_key: Option<PathBuf>,
    /// Also measure an app that selects this release
    #[arg(long)]
    release: Option<String>,
    /// The YAML file, from the root, to which a changed commit adds a comment [default: the helmfile]
    #[arg(long)]
    change: Option<PathBuf>,
    /// Instead of timing, compare answers with and without caches along its last N commits
    #[arg(long, value_name = "N")]
    pub history: Option<usize>,
    /// Let it reach the network. Only for a helmfile that you trust
    #[arg(long)]
    pub network: bool,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

impl Directory {
    pub fn root(&self) -> PathBuf {
        let dir = self.dir.as_ref().and_then(|dir| dir.canonicalize().ok());
        dir.expect("--dir names a directory")
    }

    /// The variable that names `--age-key`.
    pub fn keys(&self) -> Option<(String, String)> {
        let file = self.age_key.as_ref()?.canonicalize();
        let file = file.expect("--age-key names a file");
        Some(("SOPS_AGE_KEY_FILE".into(), file.display().to_string()))
    }

    /// The whole helmfile, and then the one release.
    pub fn selections(&self) -> impl Iterator<Item = Option<&str>> {
        [None].into_iter().chain(self.release.as_deref().map(Some))
    }

    /// With each release in its own namespace as under bare helmfile.
    pub fn app(&self, repo: &Repo, release: Option<&str>) -> App {
        let mut app = App::new(repo, &self.path)
            .name(release.unwrap_or("whole"))
            .param("environment", &self.environment)
            .param("force-namespace", "false");
        app.env.clone_from(&self.variables);
        match release {
            Some(name) => app.array("selectors", &[&format!("name={name}")]),
            None => app,
        }
    }

    fn baseline_line(&self, release: Option<&str>) -> String {
        let variables = self.variables.iter();
        let variables = variables.map(|(name, value)| format!("{name}={value}"));
        let mut flags = vec![format!("--environment={}", self.environment)];
        flags.extend(release.map(|name| format!("--selector=name={name}")));
        format!(
            "env {} {HELMFILE_LINE} {}",
            shell_words::join(variables),
            shell_words::join(flags)
        )
    }

    fn copy(&self) -> Repo {
        let repo = Repo::new();
        let entries = self.root().read_dir().unwrap().map(Result::unwrap);
        let entries = entries.filter(|entry| entry.file_name() != ".git");
        let command = Cmd::new("cp").arg("-PR");
        command
            .args(entries.map(|it| it.path()))
            .arg(repo.path())
            .ok();
        repo
    }

    fn changing(&self, repo: &Repo) -> PathBuf {
        let usual = ["helmfile.yaml", "helmfile.yaml.gotmpl"];
        let mut usual = usual.iter().map(|name| repo.join(&self.path).join(name));
        let given = self.change.as_ref().map(|file| repo.join(file));
        let file = given.or_else(|| usual.find(|file| file.exists()));
        file.expect("name the file to change with --change")
    }

    /// Medians of `rounds`, each with a new sidecar.
    pub fn measure(&self, rig: &Rig, rounds: usize) -> Table {
        let repo = self.copy();
        let changing = self.changing(&repo);
        let committed = fs::read(&changing).expect("--change names a file");
        // The copy's history is made up, so it says nothing about the real upload.
        let repo_server = rig.repo_server().with(|it| it.envs([EXCLUDE_GIT])).start();
        let mut table = Table::new(&[
            "App",
            "Objects",
            "Baseline",
            "Cold",
            "Changed",
            "Unread",
            "Floor",
            "CPU, baseline",
            "CPU, cold",
            "CPU, changed",
            "CPU, unread",
            "Runs of helmfile",
        ]);
        for release in self.selections() {
            let stock = rig.baseline(&self.baseline_line(release));
            let render = |plugin: &str, pid: u32| {
                let app = self.app(&repo, release).plugin(plugin);
                answer::measure(&repo_server, &app.revision(&repo.commit()), pid, false)
            };
            rig.floor.answer_with(&Objects::default());
            render(FLOOR, std::process::id());

            let (mut count, mut runs) = (0, String::new());
            let round = |round: usize| {
                let sidecar = rig.tiphys();
                let (expected, baseline) = render(BASELINE, stock.server.pid());
                let ours = |commit: &str| {
                    let so_far = || sidecar.metric("tiphys_helmfile_runs_total", &[]);
                    let before = so_far();
                    let (objects, usage) = render(TIPHYS, sidecar.pid());
                    eprintln!("{commit}: {}", verdict(&sidecar));
                    compare(&objects, &expected);
                    (usage, so_far() - before)
                };
                let mark = format!("\n# {release:?} {round}\n");
                repo.write("tiphys-bench/unread", "");
                let cold = ours("cold");
                fs::write(&changing, [&committed, mark.as_bytes()].concat()).unwrap();
                let changed = ours("changed");
                repo.write("tiphys-bench/unread", mark);
                let unread = ours("unread");
                rig.floor.answer_with(&expected);
                count = expected.len();
                let floor = render(FLOOR, std::process::id()).1;
                runs = format!("{}, {}, {}", cold.1, changed.1, unread.1);
                [baseline, cold.0, changed.0, unread.0, floor]
            };
            let all: Vec<[Usage; 5]> = (0..rounds).map(round).collect();
            let time = |at: usize| median(all.iter().map(|it| it[at].seconds));
            let cpu = |at: usize| median(all.iter().map(|it| it[at].cpu_seconds));
            let cells = [count.to_string(), seconds(time(0))].into_iter();
            let cells = cells
                .chain([1, 2, 3].map(|at| against(time(at), time(0))))
                .chain([seconds(time(4)), seconds(cpu(0))])
                .chain([1, 2, 3].map(|at| against(cpu(at), cpu(0))))
                .chain([runs]);
            table.row(release.unwrap_or("The whole helmfile"), cells);
        }
        table
    }
}

/// Real charts make up passwords and names. So the kinds must be the same, and objects that differ in
/// more than their namespace are only named.
fn compare(objects: &Objects, expected: &Objects) {
    let kinds = |objects: &Objects| {
        let mut kinds: Vec<_> = objects.iter().map(|it| it["kind"].to_string()).collect();
        kinds.sort();
        kinds
    };
    assert_eq!(kinds(objects), kinds(expected));
    let contents = |object: &Value| {
        let mut object = object.clone();
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("namespace");
        }
        object.sort_all_objects();
        object.to_string()
    };
    let expected: BTreeSet<String> = expected.iter().map(contents).collect();
    let differing = objects
        .iter()
        .filter(|it| !expected.contains(&contents(it)));
    let differing = Objects(differing.cloned().collect());
    if !differing.is_empty() {
        eprintln!("unlike the baseline's: {}", differing.names().join(" "));
    }
}
