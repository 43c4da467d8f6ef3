//! The order of releases, from helmfile's debug log.

use crate::process::Output;
use crate::render::Error;

/// For each release, the number of groups that `helmfile sync` would finish before it. Groups follow
/// `needs` within a helmfile, and one helmfile follows another.
pub fn depths(runs: &[Output], releases: &[&str]) -> Result<Vec<u32>, Error> {
    let logs: Vec<_> = runs
        .iter()
        .map(|run| String::from_utf8_lossy(&run.stderr))
        .collect();
    let mut found = Vec::new();
    let (mut depth, mut used) = (0, false);
    for line in logs.iter().flat_map(|log| log.lines()) {
        if line.starts_with("processing releases in group ") && used {
            (depth, used) = (depth + 1, false);
        } else if let Some((name, _)) = line
            .strip_prefix("Templating release=")
            .and_then(|rest| rest.split_once(", chart="))
        {
            found.push((name, depth));
            used = true;
        }
    }
    let has_groups = releases.is_empty()
        || logs
            .iter()
            .any(|log| log.contains("processing releases in group "));
    if !has_groups || !found.iter().map(|(name, _)| name).eq(releases) {
        return Err(Error::Program(
            "sync-waves: this helmfile version does not report the order of releases as expected; use the pinned version".into(),
        ));
    }
    Ok(found.into_iter().map(|(_, depth)| depth).collect())
}
