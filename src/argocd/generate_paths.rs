//! The annotation that tells Argo CD which commits an app need not be rendered for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::application::Application;
use super::glob;
use crate::workspace::lexical;

pub const ANNOTATION: &str = "argocd.argoproj.io/manifest-generate-paths";

/// A value for sources, each given as its directory and the paths that it read.
pub fn value(sources: &[(&Path, Vec<&Path>)]) -> String {
    let mut outside = BTreeSet::new();
    let mut has_own = false;
    for (dir, read) in sources {
        let dir = absolute(dir);
        // At the root, `.` would be every commit.
        let is_root = dir.parent().is_none();
        has_own |= !is_root;
        let read = read.iter().map(|path| absolute(path));
        outside.extend(read.filter(|path| is_root || !path.starts_with(&dir)));
    }
    // `.` holds for every source.
    let has_own = has_own
        && sources
            .iter()
            .all(|(dir, _)| absolute(dir).parent().is_some());
    if !has_own {
        let dirs = sources.iter().map(|(dir, _)| absolute(dir));
        outside.extend(dirs.filter(|dir| dir.parent().is_some()));
    }
    let is_outermost = |path: &&PathBuf| !path.ancestors().skip(1).any(|it| outside.contains(it));
    let outside = outside
        .iter()
        .filter(is_outermost)
        .map(|it| it.to_string_lossy().into_owned());
    Vec::from_iter(has_own.then(|| ".".to_owned()).into_iter().chain(outside)).join(";")
}

impl Application {
    /// Those of `read` whose change Argo CD would take for none of the business of the source in
    /// `dir`. `None` if the Application has no such annotation.
    pub fn unwatched<'a>(&self, dir: &Path, read: &[&'a Path]) -> Option<Vec<&'a Path>> {
        let value = self
            .declared
            .as_ref()?
            .text_at(&["metadata", "annotations", ANNOTATION])?;
        let items = value
            .split(';')
            .map(str::trim)
            .filter(|item| !item.is_empty());
        let watched = items.map(|item| {
            let path = absolute(&dir.join(item));
            (glob::of_go(&path.to_string_lossy()).ok(), path)
        });
        let watched: Vec<_> = watched.collect();
        let is_watched = |path: &Path| {
            let path = absolute(path);
            let mut all = watched.iter();
            all.any(|(glob, above)| {
                path.starts_with(above) || glob.as_ref().is_some_and(|it| it.is_match(&path))
            })
        };
        (!watched.is_empty()).then(|| read.iter().copied().filter(|it| !is_watched(it)).collect())
    }
}

fn absolute(path: &Path) -> PathBuf {
    lexical(&Path::new("/").join(path))
}
