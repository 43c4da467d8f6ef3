//! What one request renders, and where that is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{App, Error, Parameters};
use crate::config::Scope;
use crate::workspace::{PathError, Tree, Workspace};

/// An app in its workspace.
pub struct Target {
    /// On whose behalf, and under which limits.
    pub scope: Scope,
    /// What Argo CD says about it.
    pub app: App,
    /// What its author and the operator chose.
    pub parameters: Parameters,
    /// The copy of its repository.
    pub workspace: Arc<Workspace>,
    /// Its directory in the workspace, without links.
    pub dir: PathBuf,
}

impl Target {
    /// `path` is the app's directory, relative to the repository.
    pub fn new(
        scope: Scope,
        app: App,
        parameters: Parameters,
        workspace: &Arc<Workspace>,
        path: &Path,
    ) -> Result<Self, Error> {
        let mut target = Self {
            scope,
            app,
            parameters,
            workspace: workspace.clone(),
            dir: workspace.repo(),
        };
        target.dir = target.confine(path)?;
        Ok(target)
    }

    /// Confined access to the request's files.
    pub fn tree(&self) -> &Tree {
        self.workspace.tree()
    }

    /// A path from the Application, which must stay in the repository. As in native Helm, a leading
    /// `/` means the repository's root.
    pub fn confine(&self, path: &Path) -> Result<PathBuf, Error> {
        let repo = self.workspace.repo();
        let joined = path
            .strip_prefix("/")
            .map_or_else(|_| self.dir.join(path), |below| repo.join(below));
        match self.tree().resolve(&joined) {
            Ok(resolved) if resolved.starts_with(&repo) => Ok(resolved),
            Ok(_) | Err(PathError::Outside(_)) => {
                Err(PathError::Outside(path.display().to_string()).into())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// A file in the request's tree.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        let limit = self.scope.config.limits.chart_size;
        Ok(self.tree().read(path, limit, "limits.chartSize")?)
    }

    /// Refuses an answer of this many bytes, if that is too large.
    pub fn check_output_size(&self, bytes: usize) -> Result<(), Error> {
        match self.scope.config.limits.output_size {
            limit if bytes as u64 > limit => Err(Error::OutputSize(limit)),
            _ => Ok(()),
        }
    }
}
