//! The order of releases, from helmfile's debug log.

use crate::process::Output;
use crate::request::Error;

/// For each release, the number of groups that `helmfile sync` would finish before it. Groups follow
/// `needs` within a helmfile, and one helmfile follows another.
pub fn depths(runs: &[Output], releases: &[&str]) -> Result<Vec<u32>, Error> {
    let logs: Vec<_> = runs
        .iter()
        .map(|run| String::from_utf8_lossy(&run.stderr))
        .collect();
    // Such a line reads "processing releases in group 1/2: data/db, cache".
    let groups = logs.iter().flat_map(|log| log.lines()).filter_map(|line| {
        line.strip_prefix("processing releases in group ")?
            .split_once(": ")
    });
    let mut planned = Vec::new();
    for (depth, (_, ids)) in (0..).zip(groups) {
        planned.extend(
            ids.split(", ")
                .filter_map(|id| Some((id.rsplit('/').next()?, depth))),
        );
    }
    // helmfile templates in the planned order.
    let mut planned = planned.into_iter();
    let depth = |release: &&str| {
        planned
            .find(|(name, _)| name == release)
            .map(|(_, depth)| depth)
    };
    releases.iter().map(depth).collect::<Option<_>>().ok_or(Error::Program(
        "sync-waves: this helmfile version does not report the order of releases as expected; use the pinned version".into(),
    ))
}
