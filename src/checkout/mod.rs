//! The user's repository, which is only ever read: renders happen in copies of it.

mod copy;
mod git;

pub use copy::work_dir;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use tokio::sync::OnceCell;

use crate::argocd::Provenance;
use crate::render::Renderer;
use crate::workspace::{Workspace, clear_leftovers};
use copy::Listing;
use git::Git;

pub struct Checkout<'a> {
    renderer: &'a Renderer,
    root: PathBuf,
    /// `None` for a plain directory.
    git: Option<Git<'a>>,
    listing: OnceCell<Listing>,
}

/// A state of the repository.
pub enum RepoState {
    WorkTree,
    /// By its hash.
    Commit(String),
}

impl<'a> Checkout<'a> {
    /// All that is below `root`, whatever git would say about it.
    pub fn plain(renderer: &'a Renderer, root: PathBuf) -> Self {
        Self {
            renderer,
            root,
            git: None,
            listing: OnceCell::new(),
        }
    }

    /// The git work tree that holds `path`, or else `path` itself, and `path` relative to that.
    /// `path` need not exist: an app may have been removed since the revision of a diff.
    pub async fn around(renderer: &'a Renderer, path: &Path) -> anyhow::Result<(Self, PathBuf)> {
        let whole = resolve(path).with_context(|| format!("cannot read {}", path.display()))?;
        if whole.is_file() {
            bail!(
                "{} is a file; give the app's directory (name a helmfile with -p file=NAME, an Application with --application)",
                path.display()
            );
        }
        let mut checkout = Self::plain(renderer, whole.clone());
        if let Some(root) = whole.ancestors().find(|dir| dir.join(".git").exists()) {
            let git = Git::new(renderer.spawner(), &renderer.settings().env)?;
            let below = whole.strip_prefix(root)?;
            if root == whole || !git.is_ignored(root, below).await {
                (checkout.root, checkout.git) = (root.to_owned(), Some(git));
                return Ok((checkout, below.to_owned()));
            }
        }
        if !whole.is_dir() {
            bail!("there is no directory {}", path.display());
        }
        Ok((checkout, PathBuf::new()))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The commit that a branch, tag or other revision names.
    pub async fn state_at(&self, revision: &str) -> anyhow::Result<RepoState> {
        let commit = self.git()?.commit(&self.root, revision).await;
        commit.map(RepoState::Commit)
    }

    pub async fn provenance(&self, version: &RepoState) -> Provenance {
        let Some(git) = &self.git else {
            return Provenance::default();
        };
        let revision = async {
            match version {
                RepoState::Commit(hash) => Some(hash.clone()),
                RepoState::WorkTree => git.commit(&self.root, "HEAD").await.ok(),
            }
        };
        let url = git.ask(&self.root, &["config", "remote.origin.url"]);
        let (revision, url) = tokio::join!(revision, url);
        Provenance {
            revision: revision.unwrap_or_default(),
            url: without_password(url.unwrap_or_default()),
        }
    }

    /// A new workspace that holds `version`.
    pub async fn copy(&self, version: &RepoState) -> anyhow::Result<Arc<Workspace>> {
        let listing = self.listing.get_or_try_init(|| self.list()).await?;
        let dir = copy::work_dir(self.renderer.settings(), listing.size());
        // A command that was killed may have left plaintext there.
        let _ = clear_leftovers(&dir);
        let workspace = Workspace::create(&dir).with_context(|| {
            format!(
                "cannot make a work directory in {}; set ARGOCD_CMP_WORKDIR to another",
                dir.display()
            )
        })?;
        let repo = workspace.repo();
        match version {
            RepoState::WorkTree => listing.copy(&self.root, &repo).await?,
            RepoState::Commit(hash) => {
                let index = workspace.private().join("git-index");
                for link in self.git()?.export(&self.root, hash, &repo, &index).await? {
                    if copy::leaves_root(&repo, &link) {
                        std::fs::remove_file(repo.join(link))?;
                    }
                }
            }
        }
        if let (Some(git), Some(true)) = (&self.git, self.renderer.config().keep_git) {
            let Provenance { revision, url } = self.provenance(version).await;
            if !revision.is_empty() {
                git.add_history(&self.root, &revision, &url, &repo).await?;
            }
        }
        Ok(Arc::new(workspace))
    }

    async fn list(&self) -> anyhow::Result<Listing> {
        let limits = self.renderer.config().limits;
        let Some(git) = &self.git else {
            return Listing::of(&self.root, copy::walk(&self.root), &limits);
        };
        let files = git.files(&self.root).await?;
        Listing::of(&self.root, files.into_iter().map(Ok), &limits)
    }

    fn git(&self) -> anyhow::Result<&Git<'a>> {
        let git = self.git.as_ref();
        git.with_context(|| format!("{} is not part of a git work tree", self.root.display()))
    }
}

/// The absolute path without links, of which the end need not exist.
fn resolve(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == std::io::ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

/// A CI job's remote often carries its token.
fn without_password(url: String) -> String {
    match url::Url::parse(&url) {
        Ok(mut parsed) if parsed.scheme().starts_with("http") => {
            let _ = (parsed.set_username(""), parsed.set_password(None));
            parsed.into()
        }
        _ => url,
    }
}
