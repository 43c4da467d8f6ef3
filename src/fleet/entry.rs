//! What became of one Application, ApplicationSet or file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::argocd::{Application, Unknowable};
use crate::manifest::{Node, Object};
use crate::render::{self, Failure, Rendered};
use crate::secrets::Redactor;

pub type Entries = BTreeMap<Key, Entry>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Kind {
    Application,
    ApplicationSet,
    File,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::ApplicationSet => write!(f, "ApplicationSet {}", self.name),
            Kind::Application | Kind::File => f.write_str(&self.name),
        }
    }
}

#[derive(Clone)]
pub struct Entry {
    /// The object, as `argocd::definition::declared` gives it.
    pub declared: Option<Node<'static>>,
    pub application: Option<Arc<Application>>,
    /// The Application with placeholders for the secrets that it inherited, if that differs.
    pub twin: Option<Arc<Application>>,
    /// What defines it: first a file, last its parent.
    pub origins: Vec<Key>,
    /// The secrets of the apps that rendered it, which may have passed them on.
    pub inherited: Vec<Redactor>,
    pub outcome: Outcome,
}

impl Entry {
    /// One that defines nothing, or is not rendered yet.
    pub(super) fn bare(outcome: Outcome) -> Self {
        Self {
            declared: None,
            application: None,
            twin: None,
            origins: Vec::new(),
            inherited: Vec::new(),
            outcome,
        }
    }

    /// An app that nothing else defines.
    pub fn of(application: Arc<Application>, outcome: Outcome) -> Self {
        Self {
            declared: application.declared.clone(),
            application: Some(application),
            ..Self::bare(outcome)
        }
    }

    /// Why some or all of it is not known, if that is so.
    pub fn gap(&self) -> Option<Fault> {
        let unknown = match &self.outcome {
            Ok(rendering) => &rendering.unknown,
            Err(fault) => return Some(fault.clone()),
        };
        let reasons: Vec<_> = unknown.iter().map(|it| &*it.0).collect();
        (!reasons.is_empty()).then(|| Fault {
            message: reasons.join("; "),
            cause: Cause::Unknowable,
        })
    }

    /// Its sources that were rendered.
    pub fn parts(&self) -> &[RenderedSource] {
        self.outcome.as_ref().map_or(&[], |it| &it.parts)
    }

    /// `text` without the secrets that it inherited.
    pub fn redact(&self, text: &str) -> String {
        let redact = |text: String, redactor: &Redactor| redactor.redact(&text);
        self.inherited.iter().fold(text.to_owned(), redact)
    }
}

pub type Outcome = Result<Arc<Rendering>, Fault>;

#[derive(Default)]
pub struct Rendering {
    pub parts: Vec<RenderedSource>,
    /// Why there may be more.
    pub unknown: Vec<Unknowable>,
    /// Whether it tells only what the app reads and which Applications it defines.
    pub is_outline: bool,
}

impl Rendering {
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.parts.iter().flat_map(|part| &part.rendered.objects)
    }
}

/// One source of an app, rendered.
pub struct RenderedSource {
    /// Its directory, relative to the repository.
    pub path: PathBuf,
    pub rendered: Rendered,
}

impl RenderedSource {
    /// Whether it has placeholders for every file that `real` decrypted. Inside helmfile, sops may
    /// have opened one with the user's own key for both.
    pub fn stands_in_for(&self, real: &Self) -> bool {
        let made = &self.rendered.placeholders;
        let mut opened = real.rendered.opened.iter();
        opened.all(|opened| made.iter().any(|it| it.file == opened.file))
    }
}

#[derive(Clone)]
pub struct Fault {
    pub message: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// Only Argo CD can tell.
    Unknowable,
    /// Placeholders do not do.
    NeedsKeys,
    /// The app's directory is not there.
    NoDirectory,
    /// What the parameters ask for is not there, or has no objects.
    Absent,
    Broken,
}

impl Cause {
    /// Whether the app may well be in order.
    pub fn is_skip(self) -> bool {
        matches!(self, Self::Unknowable | Self::NeedsKeys)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("there is no directory {}", .0.display())]
pub(super) struct NoDirectory(pub PathBuf);

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        let cause = match error.downcast_ref::<Failure>().map(Failure::cause) {
            Some(render::Cause::Absent) => Cause::Absent,
            Some(render::Cause::NeedsKeys) => Cause::NeedsKeys,
            _ if error.is::<Unknowable>() => Cause::Unknowable,
            _ if error.is::<NoDirectory>() => Cause::NoDirectory,
            _ => Cause::Broken,
        };
        let message = format!("{error:#}");
        Self { message, cause }
    }
}
