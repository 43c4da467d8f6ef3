//! What `render`, `diff` and `check` share: from a directory on this machine to Argo CD's request.

mod flags;
mod mask;
mod progress;

pub use flags::Flags;
pub use mask::Masker;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;

use crate::argocd::{Application, Overrides};
use crate::checkout::{Checkout, RepoState};
use crate::render::{Rendered, Renderer};
use crate::workspace::Workspace;

/// An app in a directory of this machine.
pub struct LocalApp<'a> {
    renderer: &'a Renderer,
    /// The Application's manifest, if there is one.
    file: Option<&'a Path>,
    overrides: Overrides,
    pub checkout: Checkout<'a>,
    pub application: Application,
}

/// One source of an app, rendered.
pub struct RenderedSource {
    /// Its directory, relative to the repository.
    pub path: PathBuf,
    pub rendered: Rendered,
    /// The copy of the repository that it was rendered in.
    pub workspace: Arc<Workspace>,
}

impl<'a> LocalApp<'a> {
    /// Finds the repository and reads the Application, or makes one up for `path`.
    pub async fn open(
        renderer: &'a Renderer,
        flags: &'a Flags,
        path: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let (mut checkout, below) =
            Checkout::around(renderer, path.unwrap_or(".".as_ref())).await?;
        let (file, overrides) = (flags.application.as_deref(), flags.overrides());
        let application = match file {
            None => Application::for_directory(checkout.root(), &below, &overrides),
            Some(file) => {
                let application = Application::read(file, &file.to_string_lossy(), &overrides)?;
                if path.is_none() && !application.is_in(checkout.root()) {
                    let beside = std::path::absolute(file)?.with_file_name("");
                    let (other, _) = Checkout::around(renderer, &beside).await?;
                    if application.is_in(other.root()) {
                        checkout = other;
                    }
                }
                application
            }
        };
        Ok(Self {
            renderer,
            file,
            overrides,
            checkout,
            application,
        })
    }

    /// Renders every source as it is in the work tree, where each must exist.
    pub async fn render(&self, cache: bool) -> anyhow::Result<Vec<RenderedSource>> {
        let root = self.checkout.root();
        if let Some(missing) = self.application.missing_in(root) {
            let hint = match self.file {
                Some(_) => "; give a checkout of the Application's repository as PATH",
                None => "",
            };
            bail!(
                "there is no directory {} in {}{hint}",
                missing.display(),
                root.display()
            );
        }
        self.render_at(&RepoState::WorkTree, cache).await
    }

    /// Renders the sources whose directories exist in `version`.
    pub async fn render_at(
        &self,
        version: &RepoState,
        cache: bool,
    ) -> anyhow::Result<Vec<RenderedSource>> {
        let mut first = Some(self.checkout.copy(version).await?);
        let older = match (version, &first) {
            (RepoState::Commit(_), Some(copy)) => self.application_in(&copy.repo())?,
            _ => None,
        };
        let application = older.as_ref().unwrap_or(&self.application);
        let provenance = self.checkout.provenance(version).await;

        let mut parts = Vec::new();
        for source in &application.sources {
            let workspace = match first.take() {
                Some(workspace) => workspace,
                None => self.checkout.copy(version).await?,
            };
            let repo = workspace.repo();
            if !repo.join(&source.path).is_dir() {
                continue;
            }
            let request =
                application.request(source, &self.overrides, &provenance, &repo, cache)?;
            let rendering = self.renderer.render(&request, &workspace);
            let rendered = progress::show(&request.progress, rendering).await?;
            parts.push(RenderedSource {
                path: request.path,
                rendered,
                workspace,
            });
        }
        Ok(parts)
    }

    /// The Application as a copy of the repository has it, if its file is part of the repository.
    fn application_in(&self, copy: &Path) -> anyhow::Result<Option<Application>> {
        let file = self.file.and_then(|file| file.canonicalize().ok());
        let below = file
            .as_ref()
            .and_then(|file| file.strip_prefix(self.checkout.root()).ok());
        let below = below.filter(|below| copy.join(below).is_file());
        let read = |below: &Path| {
            Application::read(&copy.join(below), &below.to_string_lossy(), &self.overrides)
        };
        below.map(read).transpose()
    }
}
