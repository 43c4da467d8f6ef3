//! One request, from an unpacked repository to manifests.
#![allow(missing_docs, unused)]

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use crate::config::{Config, Env, Settings};
use crate::manifest::Object;
use crate::secrets::{Opened, Redactor};
use crate::telemetry::Progress;
use crate::workspace::Workspace;

/// What Argo CD asks for. The local commands build the same.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The app's directory, relative to the workspace's repository.
    pub path: PathBuf,
    /// `ARGOCD_APP_*` (parameters as JSON in `ARGOCD_APP_PARAMETERS`), `KUBE_*`, `ARGOCD_ENV_*`, git credentials.
    pub env: Env,
    pub deadline: Option<Instant>,
    pub progress: Progress,
}

/// Whose rules programs run under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The sidecar's: a clean environment and the sandbox.
    Sidecar,
    /// The user's environment, logins and HOME.
    User,
}

/// The message of a failed request: masked, relative to the repository, at most 4 KiB.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

/// What an app's directory holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A helmfile; the file or directory relative to the app (`None`: given inline).
    Helmfile(Option<PathBuf>),
    Chart,
    RemoteChart,
}

impl Source {
    /// Why it was detected so, as a sentence.
    pub fn reason(&self) -> String {
        todo!()
    }
}

pub struct Rendered {
    pub source: Source,
    pub objects: Vec<Object>,
    pub opened: Vec<Opened>,
    pub redactor: Redactor,
}

/// A parameter as the Argo CD UI shows it. Serialises as `tiphys parameters` prints it.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Announcement {
    pub name: &'static str,
    pub title: &'static str,
    pub tooltip: &'static str,
    pub item_type: &'static str,
    pub collection_type: &'static str,
    pub string: String,
    pub array: Vec<String>,
    pub map: std::collections::BTreeMap<String, String>,
}

/// The process-wide pipeline: tools, keys, caches and limits.
pub struct Renderer {
    settings: Settings,
}

impl Renderer {
    /// Loads the configuration and probes the sandbox. A missing helm or helmfile fails only the requests that need it.
    pub fn new(settings: Settings, mode: Mode) -> Result<Self, Failure> {
        Ok(Self { settings })
    }
    pub fn settings(&self) -> &Settings {
        &self.settings
    }
    /// The configuration as of now.
    pub fn config(&self) -> Arc<Config> {
        Arc::default()
    }
    pub fn spawner(&self) -> &crate::process::Spawner {
        todo!()
    }
    pub fn aws(&self) -> &crate::aws::Aws {
        todo!()
    }
    pub fn secrets(&self) -> &crate::secrets::Secrets {
        todo!()
    }
    /// The path and version of `helm`, `helmfile` or `kustomize`.
    pub async fn tool_version(&self, name: &str) -> Result<(PathBuf, String), Failure> {
        todo!()
    }
    /// Learns helm's version ahead of the first request.
    pub async fn warm_up(&self) {}
    /// Renders. Writes into the workspace, so one workspace serves one render. Dropping the future ends all its work.
    pub async fn render(
        &self,
        request: &Request,
        workspace: &Arc<Workspace>,
    ) -> Result<Rendered, Failure> {
        todo!()
    }
    /// Whether auto-discovery claims the app. Blocks.
    pub fn discover(&self, request: &Request, repo: &Path) -> Result<bool, Failure> {
        todo!()
    }
    /// The parameters that apply to the app. Blocks.
    pub fn announce(&self, request: &Request, repo: &Path) -> Vec<Announcement> {
        todo!()
    }
}

/// The `ARGOCD_APP_PARAMETERS` entries for `-p` arguments: `NAME=VALUE`, repeated for an array, `NAME=KEY=VALUE` for a map.
pub fn parameters_from_flags(flags: &[String]) -> Result<Vec<serde_json::Value>, Failure> {
    todo!()
}
