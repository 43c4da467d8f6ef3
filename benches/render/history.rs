//! A repository's own commits: how many are replayed, and that none gets a stale answer.

use serde_json::Value;

use crate::directory::Directory;
use crate::stack::{Rig, verdict};
use crate::support::{App, Objects, Repo};
use crate::table::Table;

pub fn run(rig: &Rig, directory: &Directory, count: usize) -> Table {
    let (repo, root) = (Repo::new(), directory.root());
    repo.git(["fetch", "--quiet", root.to_str().unwrap(), "HEAD"]);
    let most = format!("--max-count={}", count + 1);
    let commits = repo.git([
        "rev-list",
        "--first-parent",
        "--reverse",
        &most,
        "FETCH_HEAD",
    ]);
    let sidecar = rig.tiphys();
    let runs = || sidecar.metric("tiphys_helmfile_runs_total", &[]);
    let mut table = Table::new(&["App", "Commits", "Rendered", "Replayed"]);
    for release in directory.selections() {
        let (mut rendered, mut replayed) = (0, 0);
        for (number, commit) in commits.lines().enumerate() {
            repo.git(["checkout", "--quiet", "--force", commit]);
            let app = directory.app(&repo, release).revision(commit);
            let before = runs();
            let answer = sidecar.generate(&app);
            let was_replayed = runs() == before;
            let why = verdict(&sidecar);
            let fresh = || sidecar.generate(&App::param(app.clone(), "cache", "false"));
            match (&answer, fresh()) {
                (Ok(answer), Ok(one)) if *answer == one => {}
                (Ok(answer), Ok(one)) => {
                    let all = |objects: &Objects| Value::Array(objects.0.clone());
                    let (one, other) = (all(&one), all(&fresh().unwrap()));
                    assert!(agrees(&all(answer), &one, &other), "{commit} is stale");
                }
                (Err(_), Err(error)) => eprintln!("{commit}: {error:.300}"),
                (_, fresh) => panic!("{commit}: {:?}, {:?}", answer.err(), fresh.err()),
            }
            if number > 0 && answer.is_ok() {
                rendered += 1;
                replayed += usize::from(was_replayed);
            }
            eprintln!("{commit}: {replayed} of {rendered} replayed; {why}");
        }
        let cells = [commits.lines().count() - 1, rendered, replayed];
        let name = release.unwrap_or("The whole helmfile");
        table.row(name, cells.map(|it| it.to_string()));
    }
    table
}

/// Whether `answer` has all that two fresh renders agree on. The rest is random.
fn agrees(answer: &Value, one: &Value, other: &Value) -> bool {
    match (one, other) {
        _ if one == other => answer == one,
        (Value::Array(ones), Value::Array(others)) if ones.len() == others.len() => {
            answer.as_array().map(Vec::len) == Some(ones.len())
                && (0..ones.len()).all(|at| agrees(&answer[at], &ones[at], &others[at]))
        }
        (Value::Object(ones), Value::Object(_)) => ones
            .keys()
            .all(|key| agrees(&answer[key], &one[key], &other[key])),
        _ => true,
    }
}
