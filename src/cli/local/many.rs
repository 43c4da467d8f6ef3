//! `--apps`: every Application that some files define.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::bail;

use super::{Flags, LocalApp, progress};
use crate::checkout::{Checkout, RepoState};
use crate::fleet::{
    Earlier, Entries, Entry, Fleet, Input, Key, Kind, Reach, Revisions, Search, Side,
};
use crate::render::Renderer;
use crate::telemetry::Progress;

pub struct ManyApps<'a> {
    pub fleet: Rc<Fleet<'a>>,
    pub work_tree: Rc<Side>,
    /// The other side of a diff.
    pub base: Option<Side>,
    pub search: Search,
}

impl<'a> ManyApps<'a> {
    /// `path` is any directory of the repository, and `base` the revision of a diff.
    pub async fn open(
        renderer: &'a Renderer,
        flags: &Flags,
        path: Option<&Path>,
        base: Option<&str>,
    ) -> anyhow::Result<Self> {
        let checkout = match path {
            Some(path) => Checkout::around(renderer, path).await?.0,
            None => checkout_of_files(renderer, &flags.apps).await?,
        };
        let finding = &flags.finding;
        let revisions = Revisions::new(&checkout, &finding.repo, &finding.branch, base).await;
        let fleet = Fleet::new(renderer, checkout, Reach::Everything, revisions);
        let mut overrides = flags.overrides();
        let only = overrides.name.take();
        let base = async {
            let Some(revision) = base else {
                return anyhow::Ok(None);
            };
            let state = fleet.checkout.state_at(revision).await?;
            Ok(Some(fleet.side(state, overrides.clone()).await?))
        };
        let work_tree = fleet.side(RepoState::WorkTree, overrides.clone());
        let (base, work_tree) = tokio::try_join!(base, work_tree)?;

        let sides: Vec<_> = base.iter().chain([&work_tree]).collect();
        let input = |path: &PathBuf| Input::new(path, &fleet.checkout, &sides);
        let search = Search {
            paths: flags.apps.iter().map(input).collect::<Result<_, _>>()?,
            clusters: finding.clusters.as_ref().map(input).transpose()?,
            only,
            no_decrypt: finding.no_decrypt,
            outline: false,
            progress: Progress::default(),
        };
        Ok(Self {
            fleet: Rc::new(fleet),
            work_tree: Rc::new(work_tree),
            base,
            search,
        })
    }

    /// Leaves out helm's runs for the releases that define no Application.
    pub fn in_outline(mut self) -> Self {
        self.search.outline = true;
        self
    }

    /// Finds and renders the Applications of one side.
    pub async fn explore(
        &self,
        side: &Side,
        earlier: Option<&Earlier<'_>>,
    ) -> anyhow::Result<Entries> {
        let exploring = self.fleet.explore(side, &self.search, earlier);
        progress::apps(&self.search.progress, Box::pin(exploring)).await
    }

    /// What was asked for in the work tree: the apps, and whatever may hide further ones.
    pub async fn in_work_tree(&self) -> anyhow::Result<Vec<(Key, Entry)>> {
        let entries = self.explore(&self.work_tree, None).await?;
        let wanted = entries.iter().filter(|(key, entry)| {
            self.search.wants(key, &entries)
                && (key.kind == Kind::Application || entry.gap().is_some())
        });
        let wanted: Vec<_> = wanted
            .map(|(key, entry)| (key.clone(), entry.clone()))
            .collect();
        self.refuse_none(wanted.len())?;
        Ok(wanted)
    }

    /// A mistyped path or name must not look like a clean result.
    pub fn refuse_none(&self, count: usize) -> anyhow::Result<()> {
        match (count, &self.search.only) {
            (0, None) => bail!("those files define no Application, and generate none"),
            (0, Some(glob)) => {
                bail!("no Application matches --app {glob}; `tiphys apps` lists them")
            }
            _ => Ok(()),
        }
    }

    /// One of them, to be rendered again.
    pub fn app(&self, entry: &Entry) -> Option<LocalApp<'a>> {
        Some(LocalApp {
            fleet: self.fleet.clone(),
            side: self.work_tree.clone(),
            application: entry.application.clone()?,
            no_decrypt: self.search.no_decrypt,
            is_among_many: true,
        })
    }

    /// Says on stderr what is skipped or failed, and returns whether anything failed.
    pub fn report_gaps<'e>(entries: impl IntoIterator<Item = &'e (Key, Entry)>) -> bool {
        let mut failed = false;
        for (key, entry) in entries {
            let Some(fault) = entry.gap() else {
                continue;
            };
            failed |= !fault.cause.is_skip();
            let status = if fault.cause.is_skip() {
                "skipped"
            } else {
                "failed"
            };
            let line = entry.redact(&format!("{key}: {status}: {}", fault.message));
            let _ = writeln!(io::stderr(), "tiphys: {line}");
        }
        failed
    }
}

/// The repository around the first of `paths`, or else around the current directory.
async fn checkout_of_files<'a>(
    renderer: &'a Renderer,
    paths: &[PathBuf],
) -> anyhow::Result<Checkout<'a>> {
    let (here, _) = Checkout::around(renderer, ".".as_ref()).await?;
    let Some(path) = paths.iter().find(|it| it.is_file() || it.is_dir()) else {
        return Ok(here);
    };
    let whole = path.canonicalize()?;
    let dir = whole.ancestors().find(|it| it.is_dir()).unwrap_or(&whole);
    let (there, _) = Checkout::around(renderer, dir).await?;
    let is_here = here.relative(path).is_some();
    Ok(match (here.is_git(), there.is_git()) {
        (true, true) if is_here => here,
        (_, true) => there,
        (true, false) => here,
        (false, false) if is_here => here,
        (false, false) => there,
    })
}
