//! The user's repository, which is only ever read: renders happen in copies of it.

mod copy;
mod git;
mod snapshot;

pub use copy::work_dir;
pub use snapshot::{RepoState, Snapshot};

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use tokio::sync::OnceCell;

use crate::argocd::Provenance;
use crate::render::Renderer;
use crate::task::blocking;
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

    pub fn is_git(&self) -> bool {
        self.git.is_some()
    }

    /// `path` relative to the root, if it lies below that. It need not exist.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        Some(
            resolve(path)
                .ok()?
                .strip_prefix(&self.root)
                .ok()?
                .to_owned(),
        )
    }

    /// The commit that a branch, tag or other revision names. With `...` after it, the commit at
    /// which `HEAD` left that.
    pub async fn state_at(&self, revision: &str) -> anyhow::Result<RepoState> {
        let git = self.git()?;
        let Some(other) = revision
            .strip_suffix("...")
            .or(revision.strip_suffix("...HEAD"))
        else {
            return git
                .commit(&self.root, revision)
                .await
                .map(RepoState::Commit);
        };
        let commit = git.commit(&self.root, other).await?;
        let base = git.ask(&self.root, &["merge-base", &commit, "HEAD"]).await;
        base.map(RepoState::Commit).with_context(|| {
            format!("{other} and HEAD have no commit in common here; if the clone is shallow, fetch all of its history")
        })
    }

    /// The commit that Argo CD would take `revision` for. A local branch may lag behind its origin.
    pub async fn upstream_state(&self, revision: &str) -> Option<RepoState> {
        let branch = revision.trim_start_matches("refs/heads/");
        let (git, remote) = (self.git.as_ref()?, format!("refs/remotes/origin/{branch}"));
        let commit = match git.commit(&self.root, &remote).await {
            Ok(commit) => commit,
            Err(_) => git.commit(&self.root, revision).await.ok()?,
        };
        Some(RepoState::Commit(commit))
    }

    /// The branch that `revision` names, without its remote.
    pub async fn branch(&self, revision: &str) -> Option<String> {
        let revision = revision.split("...").next()?;
        let args = [
            "rev-parse",
            "--verify",
            "--quiet",
            "--symbolic-full-name",
            "--end-of-options",
            revision,
        ];
        let name = self.git.as_ref()?.ask(&self.root, &args).await?;
        let of_remote = || Some(name.strip_prefix("refs/remotes/")?.split_once('/')?.1);
        Some(
            name.strip_prefix("refs/heads/")
                .or_else(of_remote)?
                .to_owned(),
        )
    }

    /// The URLs of its remotes. They may hold credentials.
    pub async fn remotes(&self) -> Vec<String> {
        match &self.git {
            Some(git) => git.remotes(&self.root).await,
            None => Vec::new(),
        }
    }

    /// The files of `state`.
    pub async fn snapshot(&self, state: RepoState) -> anyhow::Result<Arc<Snapshot>> {
        let provenance = self.provenance(&state).await;
        let snapshot = if state == RepoState::WorkTree {
            let listing = self.listing.get_or_try_init(|| self.list()).await?;
            Snapshot::new(
                state,
                provenance,
                self.root.clone(),
                None,
                listing,
                self.is_git(),
            )
        } else {
            let export = self.copy(&state).await?;
            let (root, limits) = (export.repo(), self.renderer.config().limits);
            let listing = Listing::of(&root, copy::walk(&root), &limits)?;
            Snapshot::new(state, provenance, root, Some(export), &listing, true)
        };
        Ok(Arc::new(snapshot))
    }

    /// A workspace that holds `snapshot`, for one render. It is lent again once it is dropped.
    pub async fn lend(&self, snapshot: &Arc<Snapshot>) -> anyhow::Result<Arc<Workspace>> {
        while let Some(copy) = snapshot.idle() {
            let (snapshot, workspace) = (snapshot.clone(), copy.workspace.clone());
            if blocking(move || snapshot.restore(&copy)).await {
                workspace.watch().forget();
                return Ok(workspace);
            }
        }
        let workspace = self.copy(&snapshot.state).await?;
        let (snapshot, kept) = (snapshot.clone(), workspace.clone());
        blocking(move || snapshot.keep(kept)).await?;
        Ok(workspace)
    }

    async fn provenance(&self, version: &RepoState) -> Provenance {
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
