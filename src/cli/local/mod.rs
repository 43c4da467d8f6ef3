//! What `render`, `diff` and `check` share: from a directory on this machine to Argo CD's request.

mod application;
mod checkout;
mod copy;
mod fields;
mod flags;
mod git;
mod mask;
mod native;
mod progress;
mod request;
mod source;

pub use checkout::{Checkout, Version};
pub use flags::Flags;
pub use mask::Mask;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail};
use tokio::signal::unix::{SignalKind, signal};

use crate::render::{Rendered, Renderer};
use crate::workspace::Workspace;
use application::Application;

/// An app in a directory of this machine.
pub struct App<'a> {
    renderer: &'a Renderer,
    flags: &'a Flags,
    checkout: Checkout<'a>,
    application: Application,
}

/// One source of an app, rendered.
pub struct Part {
    /// Its directory, relative to the repository.
    pub path: PathBuf,
    pub rendered: Rendered,
    /// The copy of the repository that it was rendered in.
    pub workspace: Arc<Workspace>,
}

impl<'a> App<'a> {
    /// Finds the repository and reads the Application, or makes one up for `path`.
    pub async fn open(
        renderer: &'a Renderer,
        flags: &'a Flags,
        path: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let (mut checkout, below) =
            Checkout::around(renderer, path.unwrap_or(".".as_ref())).await?;
        let application = match &flags.application {
            None => Application::for_directory(checkout.root(), &below),
            Some(file) => {
                let application = Application::read(file, flags)?;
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
            flags,
            checkout,
            application,
        })
    }

    pub fn checkout(&self) -> &Checkout<'a> {
        &self.checkout
    }

    /// The AppProject that it renders as.
    pub fn project(&self) -> &str {
        self.flags
            .project
            .as_ref()
            .unwrap_or(&self.application.project)
    }

    /// Renders every source as it is in the work tree, where each must exist.
    pub async fn render(&self, cache: bool) -> anyhow::Result<Vec<Part>> {
        let root = self.checkout.root();
        if let Some(missing) = self.application.missing_in(root) {
            let hint = match self.flags.application {
                Some(_) => "; give a checkout of the Application's repository as PATH",
                None => "",
            };
            bail!(
                "there is no directory {} in {}{hint}",
                missing.display(),
                root.display()
            );
        }
        self.render_at(&Version::WorkTree, cache).await
    }

    /// Renders the sources whose directories exist in `version`.
    pub async fn render_at(&self, version: &Version, cache: bool) -> anyhow::Result<Vec<Part>> {
        let mut first = Some(self.checkout.copy(version).await?);
        let older = match (version, &first) {
            (Version::Commit(_), Some(copy)) => self.application_in(&copy.repo())?,
            _ => None,
        };
        let application = older.as_ref().unwrap_or(&self.application);
        let origin = self.checkout.origin(version).await;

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
            let mut request =
                request::build(application, source, self.flags, &origin, &repo, cache)?;
            let rendering = self.renderer.render(&request, &workspace);
            let rendered = progress::show(&request.progress, rendering).await?;
            parts.push(Part {
                path: std::mem::take(&mut request.path),
                rendered,
                workspace,
            });
        }
        Ok(parts)
    }

    /// The Application as a copy of the repository has it, if its file is part of the repository.
    fn application_in(&self, copy: &Path) -> anyhow::Result<Option<Application>> {
        let file = self
            .flags
            .application
            .as_ref()
            .and_then(|file| file.canonicalize().ok());
        let below = file
            .as_ref()
            .and_then(|file| file.strip_prefix(self.checkout.root()).ok());
        let Some(below) = below.filter(|below| copy.join(below).is_file()) else {
            return Ok(None);
        };
        let name = below.display().to_string();
        Application::parse(&fields::read(&copy.join(below), &name)?, self.flags)
            .context(name)
            .map(Some)
    }
}

/// Runs a command until it ends or is interrupted. Dropping it ends its programs and removes its
/// copies, which may hold plaintext.
pub async fn until_interrupted(
    command: impl Future<Output = anyhow::Result<ExitCode>>,
) -> anyhow::Result<ExitCode> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let kind = tokio::select! {
        // A program that got the terminal's signal too must not be reported as a failure.
        biased;
        _ = hangup.recv() => SignalKind::hangup(),
        _ = interrupt.recv() => SignalKind::interrupt(),
        _ = terminate.recv() => SignalKind::terminate(),
        result = command => return result,
    };
    Ok(ExitCode::from(u8::try_from(128 + kind.as_raw_value())?))
}

/// Writes to stdout. A reader that stalls, such as a pager, does not hold up an interrupt.
pub async fn print(text: String) -> anyhow::Result<()> {
    let written = tokio::task::spawn_blocking(move || super::print(text.as_bytes())).await?;
    written.context("cannot write to stdout")
}
