//! The Applications of a repository at one state: finding them, and rendering them side by side.

mod definitions;
mod entry;
mod explore;
mod files;
mod one;
mod render;
mod revisions;

pub use entry::{Cause, Entries, Entry, Fault, Key, Kind, RenderedSource, Rendering};
pub use explore::{Earlier, Search};
pub use files::Input;
pub use one::OneApp;
pub use render::How;
pub use revisions::Revisions;

use std::sync::Arc;

use crate::argocd::Overrides;
use crate::argocd::appset::Engine;
use crate::checkout::{Checkout, RepoState, Snapshot};
use crate::render::Renderer;

/// How far an Application's `repoURL` and `targetRevision` count.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Neither does: the user asked for these files.
    Files,
    /// The revision does, if git knows it.
    Revision,
    /// Both do, and a source that is not at hand is skipped.
    Everything,
}

/// What all sides share.
pub struct Fleet<'a> {
    renderer: &'a Renderer,
    pub checkout: Checkout<'a>,
    reach: Reach,
    revisions: Revisions,
    engine: Engine<'a>,
}

/// A state of the repository that stands in for the branch which is being changed.
pub struct Side {
    pub snapshot: Arc<Snapshot>,
    pub overrides: Overrides,
}

impl<'a> Fleet<'a> {
    pub fn new(
        renderer: &'a Renderer,
        checkout: Checkout<'a>,
        reach: Reach,
        revisions: Revisions,
    ) -> Self {
        Self {
            engine: Engine::new(
                renderer.settings(),
                renderer.spawner(),
                renderer.rules().sandbox,
            ),
            renderer,
            checkout,
            reach,
            revisions,
        }
    }

    pub async fn side(&self, state: RepoState, overrides: Overrides) -> anyhow::Result<Side> {
        Ok(Side {
            snapshot: self.checkout.snapshot(state).await?,
            overrides,
        })
    }

    /// How many apps to work on at once. One more than there are CPUs fills the waits.
    pub fn width(&self) -> usize {
        self.renderer.settings().concurrency + 1
    }
}
