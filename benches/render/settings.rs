//! What the repo-server's settings save on a changed commit in a large repository.

use std::time::Instant;

use crate::stack::{Rig, TIPHYS};
use crate::support::{Objects, repo_server};
use crate::table::{Table, against, median};
use crate::workload::{Workload, after_next_change};

type Variable = (&'static str, &'static str);

pub const EXCLUDE_GIT: Variable = ("ARGOCD_REPO_SERVER_PLUGIN_TAR_EXCLUSIONS", ".git/*");
const CHUNK_SIZE: Variable = ("ARGOCD_CMP_CHUNK_SIZE", "1048576");
const OWN_PATHS: Variable = (
    "ARGOCD_REPO_SERVER_PLUGIN_USE_MANIFEST_GENERATE_PATHS",
    "true",
);

const VARIANTS: [(&str, &[Variable]); 5] = [
    ("Defaults", &[]),
    ("`.git` excluded", &[EXCLUDE_GIT]),
    ("1 MiB chunks", &[CHUNK_SIZE]),
    ("manifest-generate-paths", &[OWN_PATHS]),
    ("All three", &[EXCLUDE_GIT, CHUNK_SIZE, OWN_PATHS]),
];

pub fn run(rig: &Rig, rounds: usize) -> Table {
    let workload = Workload::files(&rig.key);
    let _sidecar = rig.tiphys();
    let servers = VARIANTS.map(|(_, variables)| {
        rig.repo_server()
            .with(|command| command.envs(variables.iter().copied()))
            .start()
    });

    let mut times = VARIANTS.map(|_| Vec::new());
    let mut expected: Option<Objects> = None;
    let mut change = 0;
    // In the first round each repo-server clones the repository.
    for round in 0..=rounds {
        for (server, times) in servers.iter().zip(&mut times) {
            workload.change(change);
            let mut request = repo_server::request(&workload.commit(TIPHYS));
            request.generate_paths = ".".into();
            let start = Instant::now();
            let objects = server.generate_request(request).unwrap();
            times.extend((round > 0).then(|| start.elapsed().as_secs_f64()));

            if let Some(expected) = &expected {
                objects.assert_same_as(expected);
            }
            expected = Some(after_next_change(&objects, change));
            change += 1;
        }
    }

    let medians = times.map(median);
    let mut table = Table::new(&["Repo-server setting", "Changed commit among 5,000 files"]);
    for ((name, _), time) in VARIANTS.into_iter().zip(medians) {
        table.row(name, [against(time, medians[0])]);
    }
    table
}
