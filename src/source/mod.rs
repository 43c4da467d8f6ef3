//! The kinds of source. Each takes a request's [`Context`] and gives the text of its releases.

mod chart;
pub mod directory;
mod encrypted;
mod generator;
pub mod helmfile;
pub mod keyless;
pub mod kustomize;

mod outline;
mod programs;
mod support;
mod templater;
mod tools;

pub use programs::Programs;
pub use support::Support;
pub use tools::Tools;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::aws::Aws;
use crate::manifest::Origin;
use crate::release::{Manifests, Releases};
use crate::request::values::Loader;
use crate::request::{AskPass, Error, SourceKind, Target};

/// Each release's output, in order.
pub type Outputs = Vec<(Origin, Manifests)>;

/// All that a source is given. It hands its parts only what they use.
pub struct Context<'a> {
    /// What to render.
    pub target: Arc<Target>,
    /// The request's value files, secrets and chart repositories.
    pub loader: Loader,
    /// How to run programs.
    pub programs: Programs,
    /// The cache of rendered releases.
    pub releases: &'a Arc<Releases>,
    /// Earlier runs of helmfile.
    pub recordings: &'a helmfile::Recordings,
    /// The sidecar's AWS identities.
    pub aws: &'a Aws,
    /// How to get the app's git password.
    pub ask_pass: Option<AskPass>,
    /// Whether [`Notes::unfired_hooks`] is wanted.
    pub list_hooks: bool,
    /// Where a source leaves what it has learnt.
    pub notes: Mutex<Notes>,
}

/// What a source has learnt besides its manifests.
#[derive(Clone, Default)]
pub struct Notes {
    /// How often helmfile was asked, which is more than once if the namespace had to be found out.
    pub runs: usize,
    /// Whether the selected releases are all switched off, and the app's options allow that.
    pub is_switched_off: bool,
    /// If they were asked for: those of the app's releases, or `Err` if helmfile would not say.
    pub unfired_hooks: Option<Result<BTreeSet<UnfiredHook>, String>>,
}

/// A helmfile's hook for an event that no render has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnfiredHook {
    /// The state file, relative to the repository.
    pub file: String,
    /// The line, if only one names the event.
    pub line: Option<usize>,
    /// `None` for a hook of the whole file.
    pub release: Option<String>,
    /// The event.
    pub event: String,
}

/// What an app's directory holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Detected {
    /// A helmfile: the file or directory relative to the app, or `None` if argo-cd-helmfile's settings supply it.
    Helmfile(Option<PathBuf>),
    /// A chart.
    Chart,
    /// Value files for the chart that the `chart` parameter names.
    RemoteChart,
    /// A kustomization, with its file's name.
    Kustomize(&'static str),
    /// Plain manifests, some of them encrypted.
    Directory,
    /// What the `kind` parameter says.
    Chosen(SourceKind),
}

impl Detected {
    /// Why it was detected so.
    pub fn reason(&self) -> String {
        match self {
            Self::Helmfile(Some(file)) => format!("a helmfile, because of {}", file.display()),
            Self::Helmfile(None) => "a helmfile, because of argo-cd-helmfile's settings".into(),
            Self::Chart => "a chart, because it has Chart.yaml and no helmfile".into(),
            Self::RemoteChart => "a remote chart, because the chart parameter is set".into(),
            Self::Kustomize(file) => format!("a kustomization, because of {file}"),
            Self::Directory => "a directory, because it has an encrypted manifest".into(),
            Self::Chosen(kind) => {
                format!("of the kind {}, as its kind parameter says", kind.name())
            }
        }
    }

    /// Which parameters apply to it.
    pub fn kind(&self) -> SourceKind {
        match self {
            Self::Helmfile(_) => SourceKind::Helmfile,
            Self::Chart | Self::RemoteChart => SourceKind::Chart,
            Self::Kustomize(_) => SourceKind::Kustomize,
            Self::Directory => SourceKind::Directory,
            Self::Chosen(kind) => *kind,
        }
    }

    /// The text of each release.
    pub async fn render(&self, context: &Context<'_>) -> Result<Outputs, Error> {
        match self.kind() {
            SourceKind::Helmfile => helmfile::render(context).await,
            SourceKind::Chart => chart::render(context, helmfile::resolve_refs).await,
            SourceKind::Kustomize => kustomize::render(context, helmfile::with_helm).await,
            SourceKind::Directory => directory::render(context).await,
        }
    }
}
