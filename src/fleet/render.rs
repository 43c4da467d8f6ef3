//! Renders one Application on one side.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::entry::{Entry, NoDirectory, Outcome, RenderedSource, Rendering};
use super::{Fleet, Reach, Side};
use crate::argocd::{Application, Source, Unknowable, repository};
use crate::checkout::Snapshot;
use crate::process::Use;
use crate::telemetry::Progress;
use crate::workspace::{Workspace, lexical};

#[derive(Clone, Default)]
pub struct How {
    pub no_cache: bool,
    pub no_decrypt: bool,
    /// See [`Rendering::is_outline`].
    pub outline: bool,
    pub progress: Progress,
}

impl Fleet<'_> {
    /// A source that only Argo CD can render does not keep the others from it.
    pub async fn render(&self, side: &Side, application: &Application, how: &How) -> Outcome {
        let mut rendering = Rendering {
            is_outline: how.outline,
            ..Rendering::default()
        };
        let mut missing = None;
        for source in &application.sources {
            match self.render_source(side, application, source, how).await {
                Ok(part) => rendering.parts.push(part),
                // The one app of a diff may have gained or lost a source.
                Err(error) if error.is::<NoDirectory>() && self.reach == Reach::Revision => {
                    missing = Some(error);
                }
                Err(error) if self.reach != Reach::Everything => return Err(error.into()),
                Err(error) => rendering.unknown.push(error.downcast()?),
            }
        }
        match missing {
            Some(error) if rendering.parts.is_empty() => Err(error.into()),
            _ => Ok(Arc::new(rendering)),
        }
    }

    /// The app with placeholders for its secrets, unless it does not render so. One that decrypted
    /// and inherited nothing is its own twin.
    pub async fn twin(&self, side: &Side, entry: &Entry) -> Option<Arc<Rendering>> {
        let real = entry.outcome.as_ref().ok()?;
        if entry.twin.is_none() && real.parts.iter().all(|it| it.rendered.opened.is_empty()) {
            return Some(real.clone());
        }
        let how = How {
            no_decrypt: true,
            ..How::default()
        };
        let application = entry.twin.as_ref().or(entry.application.as_ref())?;
        let rendering = self.render(side, application, &how);
        // Its warnings have been given.
        rendering
            .with_subscriber(NoSubscriber::default())
            .await
            .ok()
    }

    pub async fn render_source(
        &self,
        side: &Side,
        application: &Application,
        source: &Source,
        how: &How,
    ) -> anyhow::Result<RenderedSource> {
        self.check_plugin(source)?;
        let mut borrowed = Vec::new();
        for (lender, path) in source.borrowed(&application.refs) {
            let snapshot = self.locate(side, &lender.repository, &lender.target_revision);
            borrowed.push((snapshot.await?, path));
        }
        let snapshot = match (&source.chart, borrowed.first()) {
            (Some(_), Some((lender, _))) => lender.clone(),
            (Some(_), None) => side.snapshot.clone(),
            (None, _) => {
                let name = repository(&source.repo_url);
                self.locate(side, &name, &source.target_revision).await?
            }
        };
        let lenders = source.borrowed(&application.refs).into_iter();
        for ((lender, _), (files, _)) in lenders.zip(&borrowed) {
            if self.reach == Reach::Everything
                && lender.repo_url == source.repo_url
                && files.provenance.revision != snapshot.provenance.revision
            {
                bail!(
                    "Argo CD refuses ${}, which is another commit of the chart's own repository; give both sources one targetRevision",
                    lender.name
                );
            }
        }
        self.check_submodules(&snapshot, &[&lexical(&source.path)])?;
        let workspace = self.checkout.lend(&snapshot).await?;
        let repo = workspace.repo();
        if !repo.join(&source.path).is_dir() {
            return Err(NoDirectory(source.path.clone()).into());
        }
        workspace.watch().keep_reads();
        // The request is made from these, and through a link they can be any file of the repository.
        for path in source.consulted(&application.name) {
            let is_link = |above: &Path| repo.join(above).is_symlink();
            if source.chart.is_none()
                && (repo.join(&path).exists() || path.ancestors().any(is_link))
            {
                workspace.watch().own_use(Use::Look, &repo.join(path));
            }
        }
        for (lender, path) in borrowed.iter().filter(|it| !Arc::ptr_eq(&it.0, &snapshot)) {
            borrow(lender, path, &workspace).with_context(|| format!("the value file {path}"))?;
        }
        let (overrides, provenance) = (&side.overrides, &snapshot.provenance);
        let mut request =
            application.request(source, overrides, provenance, &repo, !how.no_cache)?;
        (request.no_decrypt, request.outline) = (how.no_decrypt, how.outline);
        request.progress = how.progress.clone();
        let rendered = Box::pin(self.renderer.render(&request, &workspace)).await?;
        if let Some(reads) = &rendered.reads {
            self.check_submodules(&snapshot, &reads.paths())?;
        }
        let path = request.path;
        Ok(RenderedSource { rendered, path })
    }

    /// Argo CD checks out submodules, so it would find files among `read` where there are none here.
    fn check_submodules(&self, snapshot: &Snapshot, read: &[&Path]) -> Result<(), Unknowable> {
        let mut absent = snapshot.absent_submodules().iter();
        match absent.find(|dir| read.iter().any(|path| path.starts_with(dir))) {
            Some(dir) if self.reach == Reach::Everything => Err(Unknowable(format!(
                "it reads the submodule {}, which is not checked out; run `git submodule update --init --recursive`",
                dir.display()
            ))),
            _ => Ok(()),
        }
    }

    fn check_plugin(&self, source: &Source) -> Result<(), Unknowable> {
        let own = &self.renderer.settings().plugin_name;
        let is_own = |name: &str| {
            let suffix = name.strip_prefix(own.as_str());
            suffix.is_some_and(|it| it.is_empty() || it == "-auto" || it.starts_with("-v"))
        };
        match source.plugin() {
            Some(name) if self.reach == Reach::Everything && !is_own(name) => {
                Err(Unknowable(format!(
                    "the plugin {name} renders it; if that is Tiphys, set TIPHYS_PLUGIN_NAME={name}"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Whether `earlier`, which is the same Application on the other side, holds for this one too.
    /// `changes` are the files in which the sides differ, and `revision` is the other side's.
    pub(super) fn still_holds(
        application: &Application,
        earlier: &Rendering,
        changes: &[PathBuf],
        revision: Option<&str>,
    ) -> bool {
        let sources = application.sources.iter();
        let consulted: Vec<_> = sources
            .flat_map(|it| it.consulted(&application.name))
            .collect();
        let is_touched = |path: &PathBuf| {
            let has_read = |part: &RenderedSource| {
                let reads = part.rendered.reads.as_ref();
                reads.is_none_or(|reads| reads.is_touched_by(path))
            };
            consulted.iter().any(|it| path.starts_with(it)) || earlier.parts.iter().any(has_read)
        };
        let shows = |revision: &str| {
            let short = &revision[..revision.len().min(7)];
            earlier.objects().any(|it| it.text().contains(short))
        };
        !changes.iter().any(is_touched) && !revision.is_some_and(shows)
    }
}

/// Puts a file of another revision in the place of the copy's own.
fn borrow(lender: &Snapshot, path: &str, workspace: &Workspace) -> anyhow::Result<()> {
    if path.contains(['*', '?', '[', '$']) {
        let reason = "it is a pattern, at another revision than its chart";
        return Err(Unknowable(reason.into()).into());
    }
    let path = lexical(Path::new(path.trim_start_matches('/')));
    let own = workspace.tree().resolve(&path)?;
    let _ = std::fs::remove_file(&own);
    if lender.files(&path).next().is_some() {
        std::fs::create_dir_all(own.parent().unwrap_or(&own))?;
        let real = lender.root().join(&path).canonicalize()?;
        if let Ok(target) = real.strip_prefix(lender.root().canonicalize()?) {
            workspace
                .watch()
                .own_use(Use::Look, &workspace.repo().join(target));
        }
        std::fs::copy(real, own)?;
    }
    Ok(())
}
