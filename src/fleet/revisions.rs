//! Which files a `repoURL` and a `targetRevision` mean.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use super::{Fleet, Reach, Side};
use crate::argocd::{Unknowable, repository};
use crate::checkout::{Checkout, RepoState, Snapshot};
use crate::manifest::Node;
use crate::task::Flights;

/// How many pinned commits stay unpacked. Each app may be pinned to its own.
const MAX_RECENT: usize = 4;

#[derive(Default)]
pub struct Revisions {
    /// What Applications may call this repository.
    names: BTreeSet<String>,
    /// Its name by the Applications' own account. `None` if a server's is among `names`.
    inferred: Option<OnceLock<String>>,
    /// The branches that a side stands in for.
    changing: Vec<String>,
    checked_out: Option<String>,
    /// The commit of each other revision, if git knows it.
    commits: Flights<String, Option<Option<RepoState>>>,
    /// The commits that were needed last, in that order.
    recent: tokio::sync::Mutex<Vec<Arc<Snapshot>>>,
}

impl Revisions {
    /// `urls` and `branches` are the user's word, and `base` is the revision of a diff.
    pub async fn new(
        checkout: &Checkout<'_>,
        urls: &[String],
        branches: &[String],
        base: Option<&str>,
    ) -> Self {
        let base = async {
            let base = base.filter(|base| !["HEAD", "@"].contains(base))?;
            checkout.branch(base).await
        };
        let (remotes, base, checked_out, default) = tokio::join!(
            checkout.remotes(),
            base,
            checkout.branch("HEAD"),
            checkout.branch("refs/remotes/origin/HEAD")
        );
        let changing = match base {
            _ if !branches.is_empty() => branches.to_vec(),
            Some(base) => vec![base],
            None => {
                let usual = || vec!["main".to_owned(), "master".to_owned()];
                let mut branches = default.map_or_else(usual, |branch| vec![branch]);
                branches.extend(checked_out.clone());
                branches
            }
        };
        let mut names: BTreeSet<_> = urls
            .iter()
            .chain(&remotes)
            .map(|it| repository(it))
            .collect();
        let is_named = !urls.is_empty() || names.iter().any(|it| !it.starts_with(['/', '.']));
        names.insert(repository(&checkout.root().to_string_lossy()));
        Self {
            names,
            inferred: (!is_named).then(OnceLock::new),
            changing,
            checked_out,
            ..Self::default()
        }
    }

    /// A checkout without a server for a remote is taken to be the repository of which `objects`
    /// name the most directories that it has.
    pub(super) fn infer<'a>(&self, objects: impl Iterator<Item = &'a Node<'a>>, side: &Side) {
        let Some(inferred) = &self.inferred else {
            return;
        };
        let mut votes = BTreeMap::new();
        objects.for_each(|object| vote(object, &side.snapshot, &mut votes));
        if votes.keys().any(|name| self.names.contains(name)) {
            inferred.get_or_init(String::new);
        }
        let most = votes.values().max().copied();
        votes.retain(|_, count| Some(*count) == most);
        if let (Some((name, _)), None) = (votes.pop_first(), votes.pop_first()) {
            inferred.get_or_init(|| name);
        }
    }

    /// `name` is a result of [`repository`].
    fn is_here(&self, name: &str) -> bool {
        let inferred = self.inferred.as_ref().and_then(OnceLock::get);
        name.is_empty() || self.names.contains(name) || inferred.is_some_and(|it| it == name)
    }
}

/// Counts for each repository the paths that exist here, then those that may.
fn vote(node: &Node, snapshot: &Snapshot, votes: &mut BTreeMap<String, (usize, usize)>) {
    let url = node.text_at(&["repoURL"]).filter(|url| !url.contains("{{"));
    if let (Some(url), None) = (url, node.text_at(&["chart"])) {
        let path = node.text_at(&["path"]).unwrap_or(".").trim();
        let count = votes.entry(repository(url)).or_default();
        // Of a template, the directories before the first action.
        let known = match path.split_once("{{") {
            Some((start, _)) => start.rsplit_once('/').map_or(".", |(dirs, _)| dirs),
            None => path,
        };
        if known == "." {
            count.1 += 1;
        } else if snapshot.root().join(known).is_dir() {
            count.0 += 1;
        }
    }
    let values = node.entries().iter().map(|(_, value)| value);
    for below in values.chain(node.items()) {
        vote(below, snapshot, votes);
    }
}

impl Fleet<'_> {
    async fn pinned(&self, state: RepoState) -> anyhow::Result<Arc<Snapshot>> {
        let mut recent = self.revisions.recent.lock().await;
        let snapshot = match recent.iter().position(|it| it.state == state) {
            Some(position) => recent.remove(position),
            None => self.checkout.snapshot(state).await?,
        };
        if recent.len() == MAX_RECENT {
            recent.remove(0);
        }
        recent.push(snapshot.clone());
        Ok(snapshot)
    }

    /// The files of the repository `name`, a result of [`repository`], at `revision`.
    pub(super) async fn locate(
        &self,
        side: &Side,
        name: &str,
        revision: &str,
    ) -> anyhow::Result<Arc<Snapshot>> {
        let known = &self.revisions;
        if self.reach == Reach::Everything && !known.is_here(name) {
            let reason = format!(
                "{name} is another repository; if it is this one, pass its URL with --repo"
            );
            return Err(Unknowable(reason).into());
        }
        let branch = revision.trim_start_matches("refs/heads/");
        let is_work_tree = side.snapshot.state == RepoState::WorkTree;
        if self.reach == Reach::Files
            || ["", "HEAD"].contains(&revision)
            || known.changing.iter().any(|it| it == branch)
            || is_work_tree && known.checked_out.as_deref() == Some(branch)
        {
            return Ok(side.snapshot.clone());
        }
        let find = self.checkout.upstream_state(revision);
        match known.commits.once(revision.to_owned(), find).await {
            Some(state) => self.pinned(state).await,
            None if self.reach == Reach::Revision => {
                tracing::warn!(
                    "git knows no revision {revision}, so the side's own files stand in for it"
                );
                Ok(side.snapshot.clone())
            }
            None => {
                let reason = format!(
                    "git knows no revision {revision}; fetch it, or pass --branch {revision} if it is being changed"
                );
                Err(Unknowable(reason).into())
            }
        }
    }
}
