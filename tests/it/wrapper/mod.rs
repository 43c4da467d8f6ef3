//! `helm` with encrypted value files.

mod ecr;
mod process;
mod values;

use crate::support::*;

/// The product under the name `helm`, ahead of the real one on `PATH`.
fn wrapper(helm: Helm, repo: &Repo, args: &str) -> Cmd {
    let command = Cmd::new("/usr/bin/env")
        .on_path("helm", tools::binary())
        .helm(helm);
    command
        .arg("helm")
        .args(args.split_whitespace())
        .dir(repo.join("app"))
}

/// The chart `app`, whose `secrets.yaml` sets the password `hunter2-secret`.
fn checkout(key: &AgeKey) -> Repo {
    let repo = Repo::new();
    repo.chart("app")
        .encrypted("app/secrets.yaml", "password: hunter2-secret\n", key);
    repo
}
