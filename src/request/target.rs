//! What one request renders, and where that is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{App, Error, Parameters};
use crate::chart::SIZE_SETTING;
use crate::config::Scope;
use crate::workspace::{PathError, Tree, Workspace, lexical};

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
    /// Where the workspace's copy begins in the repository: below its root, if Argo CD has narrowed
    /// the upload to the app's `manifest-generate-paths`.
    upload: PathBuf,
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
        let source = app.env.get("ARGOCD_APP_SOURCE_PATH").unwrap_or_default();
        let (source, below) = (
            lexical(source.trim_start_matches('/').as_ref()),
            lexical(path),
        );
        let upload = source.ancestors().nth(below.iter().count());
        let upload = upload.filter(|_| source.ends_with(&below));
        let mut target = Self {
            upload: upload.map(Into::into).unwrap_or_default(),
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
        let joined = match path.strip_prefix("/") {
            Ok(below) => repo.join(self.uploaded(below)?),
            Err(_) => self.dir.join(path),
        };
        match self.tree().resolve(&joined) {
            Ok(resolved) if resolved.starts_with(&repo) => Ok(resolved),
            Ok(_) | Err(PathError::Outside(_)) => {
                Err(PathError::Outside(path.display().to_string()).into())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// A path from the repository's root, as one from the top of the upload.
    fn uploaded(&self, path: &Path) -> Result<PathBuf, Error> {
        let spelled = path.strip_prefix(".").unwrap_or(path);
        if let Ok(below) = spelled.strip_prefix(&self.upload) {
            return Ok(below.into());
        }
        match lexical(path).strip_prefix(&self.upload) {
            Ok(below) => Ok(below.into()),
            Err(_) => Err(Error::Input(format!(
                "/{} is outside {}, which is all that Argo CD has sent; add it to the Application's \
                 argocd.argoproj.io/manifest-generate-paths",
                path.display(),
                self.upload.display()
            ))),
        }
    }

    /// A file in the request's tree.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        let limit = self.scope.config.limits.chart_size;
        Ok(self.tree().read(path, limit, SIZE_SETTING)?)
    }

    /// Refuses an answer of this many bytes, if that is too large.
    pub fn check_output_size(&self, bytes: usize) -> Result<(), Error> {
        match self.scope.config.limits.output_size {
            limit if bytes as u64 > limit => Err(Error::OutputSize(limit)),
            _ => Ok(()),
        }
    }
}
