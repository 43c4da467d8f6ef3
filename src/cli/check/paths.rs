//! Whether an Application's `manifest-generate-paths` covers what it reads.

use std::path::Path;

use super::report::{Findings, Topic};
use crate::argocd::generate_paths;
use crate::cli::local::{LocalApp, RenderedSource};

/// How many paths are named.
const MAX_PATHS: usize = 5;

pub fn check(app: &LocalApp, part: &RenderedSource, report: &mut Findings) {
    let (application, snapshot) = (&app.application, &app.side.snapshot);
    let (dir, rendered) = (&*part.path, &part.rendered);
    let read = rendered.reads.as_ref().map(|it| it.paths());
    let Some(missed) = application.unwatched(dir, read.as_deref().unwrap_or_default()) else {
        return;
    };
    let (Some(read), Some(reads)) = (read, &rendered.reads) else {
        let text =
            "what the app reads is unknown, so its manifest-generate-paths cannot be checked";
        return report.warn(Topic::Paths, text);
    };
    // A directory is covered if each file that counts in it is, as by `/values/*.yaml`.
    let is_stale = |path: &&Path| {
        let files = snapshot.files(path.strip_prefix(".").unwrap_or(path));
        let files: Vec<_> = files.filter(|it| reads.is_touched_by(it)).collect();
        application
            .unwatched(dir, &files)
            .is_some_and(|it| !it.is_empty())
    };
    let stale: Vec<_> = missed.iter().copied().filter(is_stale).collect();
    let absent: Vec<_> = missed
        .into_iter()
        .filter(|it| !snapshot.root().join(it).exists())
        .collect();
    let value = generate_paths::value(&[(dir, read)]);
    if !stale.is_empty() {
        let text = format!(
            "manifest-generate-paths misses {}, so after a change there Argo CD serves stale manifests; set it to {value}",
            listed(&stale)
        );
        report.fail(Topic::Paths, text);
    } else if !absent.is_empty() {
        let text = format!(
            "manifest-generate-paths misses {}, which would be read if it were added; set it to {value}",
            listed(&absent)
        );
        report.warn(Topic::Paths, text);
    } else {
        report.ok(
            Topic::Paths,
            "manifest-generate-paths covers what the app reads",
        );
    }
}

fn listed(paths: &[&Path]) -> String {
    let mut names: Vec<_> = paths
        .iter()
        .take(MAX_PATHS)
        .map(|it| it.display().to_string())
        .collect();
    if paths.len() > MAX_PATHS {
        names.push(format!("{} more", paths.len() - MAX_PATHS));
    }
    names.join(", ")
}
