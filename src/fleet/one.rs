//! The one app of a diff, as each side has it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use super::entry::{Entries, Entry, Key, Kind};
use super::explore::Earlier;
use super::files::Input;
use super::render::How;
use super::{Fleet, Side};
use crate::argocd::Application;
use crate::argocd::definition::{self, Defines};
use crate::manifest::Node;

/// How the user named it.
pub enum OneApp {
    /// Relative to the repository.
    Directory(PathBuf),
    /// The file of its Application.
    File(Input),
}

impl OneApp {
    /// It has one key on both sides, even if it was renamed.
    pub const KEY: Key = Key {
        name: String::new(),
        kind: Kind::Application,
    };

    /// Its Application on each of `sides`, if it has one. `root` is the user's repository.
    pub fn applications(
        &self,
        root: &Path,
        sides: [&Side; 2],
    ) -> [anyhow::Result<Option<Application>>; 2] {
        let input = match self {
            Self::File(input) => input,
            Self::Directory(path) => {
                return sides
                    .map(|it| Ok(Some(Application::for_directory(root, path, &it.overrides))));
            }
        };
        let files = sides.map(|side| input.read(&side.snapshot).pop());
        let names = files.each_ref().map(|file| match file {
            Some((_, Ok(documents))) => names(documents),
            _ => Vec::new(),
        });
        // Where a file gained or lost Applications, only the name tells which one is meant.
        let wanted = sides[0].overrides.name.as_ref().filter(|wanted| {
            names.iter().any(|names| names.len() > 1) && names.iter().any(|it| it.contains(wanted))
        });
        let mut each = sides.into_iter().zip(&names);
        files.map(|file| {
            let (Some((name, documents)), Some((side, names))) = (file, each.next()) else {
                return Ok(None);
            };
            let documents = documents?;
            if wanted.is_some_and(|wanted| !names.contains(wanted)) {
                return Ok(None);
            }
            Application::choose(&documents, &side.overrides)
                .map(Some)
                .context(name)
        })
    }

    /// Drops from each side the value files that flags name and only the other side has.
    pub fn leave_out_absent(&self, sides: [&mut Side; 2]) {
        let Self::Directory(dir) = self else {
            return;
        };
        let has = |side: &Side, parameter: &str| {
            let (name, file) = parameter.split_once('=')?;
            let path = file.strip_prefix('/').map_or(dir.join(file), PathBuf::from);
            let lists_files = ["value-files", "state-value-files"].contains(&name.trim());
            lists_files.then(|| side.snapshot.root().join(path).exists())
        };
        let [one, other] = sides;
        let kept = |own: &Side, theirs: &Side| {
            let mut parameters = own.overrides.parameters.clone();
            parameters.retain(|it| (has(own, it), has(theirs, it)) != (Some(false), Some(true)));
            parameters
        };
        (one.overrides.parameters, other.overrides.parameters) =
            (kept(one, other), kept(other, one));
    }
}

fn names(documents: &[Node]) -> Vec<String> {
    let applications =
        definition::objects(documents).filter(|it| Defines::of(it) == Some(Defines::Application));
    let name = |it: &Node| {
        it.text_at(&["metadata", "name"])
            .unwrap_or_default()
            .trim()
            .to_owned()
    };
    applications.map(name).collect()
}

impl Fleet<'_> {
    /// As [`Fleet::explore`], for one result of [`OneApp::applications`].
    pub async fn only(
        &self,
        side: &Side,
        application: anyhow::Result<Option<Application>>,
        how: &How,
        earlier: Option<&Earlier<'_>>,
    ) -> Entries {
        let entry = match application {
            Ok(None) => return Entries::new(),
            Err(error) => Entry::bare(Err(error.into())),
            Ok(Some(application)) => {
                let outcome =
                    match earlier.and_then(|it| it.outcome(&OneApp::KEY, &application, side)) {
                        Some(outcome) => outcome,
                        None => self.render(side, &application, how).await,
                    };
                Entry::of(Arc::new(application), outcome)
            }
        };
        Entries::from([(OneApp::KEY, entry)])
    }
}
