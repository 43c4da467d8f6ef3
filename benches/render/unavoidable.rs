//! The time of the helmfile and helm runs that any plugin must make.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use crate::support::{Cmd, Helm, oracle, scratch, tools};
use crate::workload::{APP, Workload, in_parallel};

/// A helm that does nothing, and whose decrypted files are empty.
const IDLE_HELM: &str =
    "#!/bin/sh\ncase $1 in version) echo v4.0.0 ;; secrets) echo '{}' ;; esac\n";

/// Seconds for helmfile alone, then helm for every release on all processors; and the same with
/// helm for one release.
pub fn measure(workload: &Workload) -> [f64; 2] {
    let helm = |release: usize| oracle::helm(Helm::V4, "release", &workload.charts[release]).ok();
    let helmfile = helmfile_alone(workload);
    let all = time(|| in_parallel(workload.charts.len(), helm));
    [helmfile + all, helmfile + time(|| helm(0))]
}

fn helmfile_alone(workload: &Workload) -> f64 {
    let app = workload.repo.join(APP);
    if !app.join("helmfile.yaml").exists() {
        return 0.0;
    }
    let dir = scratch();
    let helm = dir.path().join("helm");
    fs::write(&helm, IDLE_HELM).unwrap();
    fs::set_permissions(&helm, Permissions::from_mode(0o755)).unwrap();
    let command = Cmd::tool("helmfile")
        .args(["template", "--skip-deps"])
        .on_path("helm", helm)
        .env(
            "HELM_PLUGINS",
            tools::checkout("tests/it/support/oracle/plugins"),
        )
        .dir(app);
    time(|| command.ok())
}

fn time<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}
