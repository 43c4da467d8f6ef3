//! On whose behalf work is done.

use std::sync::Arc;
use std::time::Instant;

use super::{Config, Policy, Repository, glob_matches};
use crate::telemetry::{Progress, Warnings};

/// How a request treats the caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheUse {
    /// Read and fill them.
    Normal,
    /// A repeated request, which is how a hard refresh looks: ask again, and keep the answers.
    Refresh,
    /// `cache: "false"`: ask again, and keep nothing.
    Bypass,
}

/// One request, as the services see it.
#[derive(Clone, Debug)]
pub struct Scope {
    /// The AppProject; empty if Argo CD did not say.
    pub project: String,
    /// The Application, as Argo CD names it.
    pub app: String,
    /// The commit, or a chart's version.
    pub revision: String,
    /// The configuration as it was when the request began.
    pub config: Arc<Config>,
    /// What that grants the project.
    pub policy: Arc<Policy>,
    /// How to treat the caches.
    pub cache: CacheUse,
    /// When the answer is due. Retries end before it.
    pub deadline: Option<Instant>,
    /// Whether this is a person's own command, which may use their helm and registry logins.
    pub as_user: bool,
    /// Whether placeholders stand in for encrypted values, so that no key is used.
    pub no_decrypt: bool,
    /// Whether releases that define no Application may be left out.
    pub outline: bool,
    /// Where to say what is being waited for.
    pub progress: Progress,
    /// Where to say what is doubtful.
    pub warnings: Warnings,
}

impl Scope {
    /// Whether the project may use this entry of `repositories`.
    pub fn may_use(&self, entry: &Repository) -> bool {
        let listed =
            |globs: &Vec<String>| globs.iter().any(|glob| glob_matches(glob, &self.project));
        entry.projects.as_ref().is_none_or(listed)
    }

    /// A scope for `project` with no app and no deadline.
    pub fn new(config: Arc<Config>, project: &str) -> Self {
        Self {
            project: project.to_owned(),
            app: String::new(),
            revision: String::new(),
            policy: Arc::new(Policy::of(&config, project)),
            config,
            cache: CacheUse::Normal,
            deadline: None,
            as_user: false,
            no_decrypt: false,
            outline: false,
            progress: Progress::default(),
            warnings: Warnings::default(),
        }
    }
}
