//! What the local commands share: from flags and a directory on this machine to Applications.

mod flags;
mod many;
mod mask;
pub mod progress;
mod twin;

pub use crate::fleet::RenderedSource;
pub use flags::{Finding, Flags};
pub use many::ManyApps;
pub use mask::{Masker, Twin};
pub use twin::{Paired, pair};

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, bail};

use crate::argocd::{Application, Unknowable, documents};
use crate::checkout::{Checkout, RepoState};
use crate::fleet::{Entry, Fleet, How, Reach, Revisions, Side};
use crate::render::Renderer;

/// An app in the work tree.
pub struct LocalApp<'a> {
    pub fleet: Rc<Fleet<'a>>,
    pub side: Rc<Side>,
    pub application: Arc<Application>,
    no_decrypt: bool,
    /// Whether it is one of many, which have one progress bar and may lack some sources.
    is_among_many: bool,
}

impl<'a> LocalApp<'a> {
    /// Finds the repository and reads the Application, or makes one up for `path`.
    pub async fn open(
        renderer: &'a Renderer,
        flags: &'a Flags,
        path: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let (checkout, below) = checkout_of_app(renderer, flags, path).await?;
        let (root, overrides) = (checkout.root(), flags.overrides());
        let application = match &flags.application {
            None => Application::for_directory(root, &below, &overrides),
            Some(file) => read(file, flags)?,
        };
        if let Some(missing) = application.missing_in(root) {
            let hint = match flags.application {
                Some(_) => "; give a checkout of the Application's repository as PATH",
                None => "",
            };
            bail!(
                "there is no directory {} in {}{hint}",
                missing.display(),
                root.display()
            );
        }
        let fleet = Fleet::new(renderer, checkout, Reach::Files, Revisions::default());
        Ok(Self {
            side: Rc::new(fleet.side(RepoState::WorkTree, overrides).await?),
            fleet: Rc::new(fleet),
            application: Arc::new(application),
            no_decrypt: flags.finding.no_decrypt,
            is_among_many: false,
        })
    }

    /// Renders every source.
    pub async fn render(&self, cache: bool) -> anyhow::Result<Vec<RenderedSource>> {
        let (how, mut parts) = (self.how(cache), Vec::new());
        for source in &self.application.sources {
            let rendering = self
                .fleet
                .render_source(&self.side, &self.application, source, &how);
            match self.is_among_many {
                false => parts.push(progress::releases(&how.progress, rendering).await?),
                true => match rendering.await {
                    Err(error) if error.is::<Unknowable>() => {}
                    part => parts.push(part?),
                },
            }
        }
        Ok(parts)
    }

    /// Renders it as one of many would be.
    pub async fn entry(&self) -> anyhow::Result<Entry> {
        let how = self.how(true);
        let rendering = self.fleet.render(&self.side, &self.application, &how);
        let outcome = progress::releases(&how.progress, rendering).await;
        let rendering = outcome.map_err(|fault| anyhow::Error::msg(fault.message))?;
        Ok(Entry::of(self.application.clone(), Ok(rendering)))
    }

    fn how(&self, cache: bool) -> How {
        How {
            no_cache: !cache,
            no_decrypt: self.no_decrypt,
            ..How::default()
        }
    }
}

/// The repository around `path`, and `path` in it. Without one it is the repository around the
/// current directory, unless only that around the Application's file has the app.
pub async fn checkout_of_app<'a>(
    renderer: &'a Renderer,
    flags: &Flags,
    path: Option<&Path>,
) -> anyhow::Result<(Checkout<'a>, PathBuf)> {
    let found = Checkout::around(renderer, path.unwrap_or(".".as_ref())).await?;
    if let (None, Some(file)) = (path, &flags.application)
        && file.is_file()
        && let Ok(application) = read(file, flags)
        && !application.is_in(found.0.root())
    {
        let beside = std::path::absolute(file)?.with_file_name("");
        let other = Checkout::around(renderer, &beside).await?;
        if application.is_in(other.0.root()) {
            return Ok(other);
        }
    }
    Ok(found)
}

fn read(file: &Path, flags: &Flags) -> anyhow::Result<Application> {
    let name = file.to_string_lossy();
    Application::choose(&documents(file, &name)?, &flags.overrides()).context(name.into_owned())
}
