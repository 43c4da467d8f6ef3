//! Many apps at once.

use std::thread;
use std::time::Instant;

use crate::answer::Answer;
use crate::stack::{BASELINE, FLOOR, HELMFILE_LINE, Rig, TIPHYS};
use crate::support::{App, Objects, Repo, RepoServer};
use crate::table::{Table, mebibytes, median, seconds};
use crate::usage;
use crate::workload::{APP, Workload, after_next_change, in_parallel, small_apps};

pub fn many_apps(rig: &Rig) -> Table {
    let (repo, apps) = small_apps(&rig.key, 100);
    let repo_server = rig.repo_server().start();
    rig.floor.answer_with(&Objects::default());
    all_at_once(&repo_server, &repo, &apps[..1], FLOOR);

    let mut table = Table::new(&["100 apps at once", "Last answer", "Median answer", "Memory"]);
    let mut run = |name: &str, plugin: &str, pid: Option<u32>| {
        let work = || all_at_once(&repo_server, &repo, &apps, plugin);
        let ((objects, times), usage) =
            usage::measure(pid.unwrap_or(std::process::id()), pid.is_some(), work);
        let last = times.iter().copied().fold(0.0, f64::max);
        let memory = pid.map(|_| mebibytes(usage.peak)).unwrap_or_default();
        table.row(name, [seconds(last), seconds(median(times)), memory]);
        objects
    };
    let stock = rig.baseline(HELMFILE_LINE);
    let expected = run("Baseline", BASELINE, Some(stock.server.pid()));
    let sidecar = rig.tiphys();
    for name in ["Tiphys, cold", "Tiphys, next commit"] {
        for (objects, expected) in run(name, TIPHYS, Some(sidecar.pid())).iter().zip(&expected) {
            objects.assert_same_as(expected);
        }
    }
    rig.floor.answer_with(&expected[0]);
    run("Floor", FLOOR, None);
    table
}

/// Each app selects one release of the layered helmfile, and a commit changes the first one's values.
pub fn selected_apps(rig: &Rig) -> Table {
    let workload = Workload::layered(100, false);
    let app = |number| {
        let app = App::new(&workload.repo, APP).name(&format!("a{number}"));
        app.array("selectors", &[&format!("name=r{number}")])
    };
    let apps: Vec<App> = (0..100).map(app).collect();
    let (repo_server, _sidecar) = (rig.repo_server().start(), rig.tiphys());
    workload.change(0);
    let commit = workload.repo.commit();
    // A few at a time: cold and all at once, they would outlast the repo-server's deadline.
    let mut expected = in_parallel(apps.len(), |number| {
        let app = apps[number].clone().revision(&commit);
        repo_server.generate(&app).unwrap()
    });
    expected[0] = after_next_change(&expected[0], 0);
    workload.change(1);

    let mut table = Table::new(&["100 apps of one helmfile", "Last answer", "Median answer"]);
    let mut run = |name: &str, plugin: &str| {
        let (objects, times) = all_at_once(&repo_server, &workload.repo, &apps, plugin);
        let last = times.iter().copied().fold(0.0, f64::max);
        table.row(name, [seconds(last), seconds(median(times))]);
        objects
    };
    for (objects, expected) in run("A commit touches one", TIPHYS).iter().zip(&expected) {
        objects.assert_same_as(expected);
    }
    rig.floor.answer_with(&expected[0]);
    run("Floor", FLOOR);
    table
}

pub fn memory(rig: &Rig) -> Table {
    let sidecar = rig.tiphys();
    let (repo, apps) = small_apps(&rig.key, 40);
    let repo_server = rig.repo_server().start();
    let mut table = Table::new(&["The sidecar alone", "Resident memory"]);
    let mut note =
        |name, figure| table.row(name, [mebibytes(usage::status(sidecar.pid(), figure))]);
    note("Idle, after its start", "VmRSS");
    all_at_once(&repo_server, &repo, &apps, TIPHYS);
    note("Peak with 40 small apps at once", "VmHWM");
    note("Idle again", "VmRSS");
    table
}

/// Renders every app at a new commit. Returns their objects, and how long each took.
fn all_at_once(
    repo_server: &RepoServer,
    repo: &Repo,
    apps: &[App],
    plugin: &str,
) -> (Vec<Objects>, Vec<f64>) {
    let commit = repo.commit();
    let start = Instant::now();
    let (answers, times): (Vec<_>, _) = thread::scope(|scope| {
        let call = |app: &App| {
            let app = app.clone().plugin(plugin).revision(&commit);
            scope.spawn(move || {
                let answer = Answer::ask(repo_server, &app);
                (answer, start.elapsed().as_secs_f64())
            })
        };
        let calls: Vec<_> = apps.iter().map(call).collect();
        calls.into_iter().map(|call| call.join().unwrap()).unzip()
    });
    (answers.iter().map(Answer::objects).collect(), times)
}
