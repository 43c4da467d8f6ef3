//! `helm dependency build` and `update`, without helm.

use std::path::Path;

use futures::StreamExt;

use super::Error;
use super::fetch::Wanted;
use super::given::Login;
use super::parent::{Met, Parent, Vendored};
use super::session::Session;
use super::version::{Range, Version};
use crate::chart;
use crate::chart::metadata::{ChartYaml, Dependency, Lock};
use crate::workspace::Tree;

/// How many of a chart's dependencies are fetched side by side.
const AT_ONCE: usize = 8;

/// When a chart's dependencies are fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependencies {
    /// As native Helm: build only if one is missing from charts/.
    Missing,
    /// `helm dependency build`.
    Build,
    /// `helm dependency update`.
    Update,
}

impl Session {
    /// Fills `chart`/charts inside `tree`, without running helm. Only files that differ are
    /// written, so a release may read the chart while another one builds it again.
    pub async fn dependencies(
        &self,
        tree: &Tree,
        chart: &Path,
        mode: Dependencies,
    ) -> Result<(), Error> {
        self.dependencies_as(tree, chart, chart, mode, &Login::default())
            .await
    }

    /// [`Session::dependencies`] with the command line's `login`, which helm uses for registries.
    /// `chart` may be a copy of `original`, where its `file://` paths start.
    pub async fn dependencies_as(
        &self,
        tree: &Tree,
        chart: &Path,
        original: &Path,
        mode: Dependencies,
        login: &Login,
    ) -> Result<(), Error> {
        let parent = match Parent::read(tree, chart, self.0.scope.config.limits) {
            Ok(Some(parent)) => Parent {
                original: tree.resolve(original)?,
                ..parent
            },
            // helm's own message about a broken Chart.yaml is the one that people know.
            Err(Error::Chart(chart::Error::Invalid(..))) if mode == Dependencies::Missing => {
                return Ok(());
            }
            other => return other.map(drop),
        };
        let turn = self.0.builds.join(parent.dir.clone());
        let _turn = turn.lock().await;
        let vendored = parent.on_thread(Parent::vendored).await?;
        let present =
            |wanted: &Dependency| vendored.iter().any(|has| has.metadata.name == wanted.name);
        if mode == Dependencies::Missing && parent.declared.iter().all(present) {
            return Ok(());
        }

        let old = parent.lock()?;
        let declared = self.without_aliases(&parent, old.as_ref().map(|(_, old)| old))?;
        let binding = old.as_ref().filter(|_| mode != Dependencies::Update);
        if let Some((file, old)) = binding
            && !old.is_for(&declared)
            && !(parent.legacy && old.is_helm2_for(&parent.declared))
        {
            let cause = format!(
                "is out of sync with {}; run helm dependency update and commit the result",
                parent.file
            );
            return Err(Error::invalid(file, cause));
        }
        let wanted = binding.map_or(&declared, |(_, old)| &old.dependencies);
        let meeting = wanted
            .iter()
            .map(|wanted| self.meet(&parent, wanted, &vendored, login));
        // In order, so that which fault is reported does not depend on timing.
        let meeting = futures::stream::iter(meeting.collect::<Vec<_>>());
        let met: Vec<_> = meeting.buffered(AT_ONCE).collect().await;
        let met = met.into_iter().collect::<Result<Vec<_>, _>>()?;

        let locked = wanted
            .iter()
            .zip(&met)
            .map(|(wanted, met)| wanted.locked(&met.version));
        let new = Some(Lock::new(&declared, locked.collect())).filter(|new| {
            binding.is_none() && old.as_ref().is_none_or(|(_, old)| old.digest != new.digest)
        });
        parent
            .on_thread(move |parent| parent.write(&met, &vendored, new))
            .await
    }

    /// The declared dependencies with `@NAME` and `alias:NAME` replaced by their URLs. Where no
    /// helmfile defines the alias, the lock file knows it, and its digest proves that.
    fn without_aliases(
        &self,
        parent: &Parent,
        lock: Option<&Lock>,
    ) -> Result<Vec<Dependency>, Error> {
        let mut declared = parent.declared.clone();
        for (at, dependency) in declared.iter_mut().enumerate() {
            let repository = &dependency.repository;
            let Some(alias) = repository
                .strip_prefix('@')
                .or(repository.strip_prefix("alias:"))
            else {
                continue;
            };
            let locked = || Some(lock?.dependencies.get(at)?.repository.clone());
            dependency.repository =
                self.repository(alias)
                    .or_else(locked)
                    .ok_or_else(|| Error::NoAlias {
                        chart: format!("dependency {} in {}", dependency.name, parent.file),
                        alias: alias.into(),
                    })?;
        }
        Ok(declared)
    }

    async fn meet(
        &self,
        parent: &Parent,
        wanted: &Dependency,
        vendored: &[Vendored],
        login: &Login,
    ) -> Result<Met, Error> {
        let what = format!("dependency {} in {}", wanted.name, parent.file);
        let range =
            Range::parse(&wanted.version).ok_or_else(|| Error::range(&what, &wanted.version))?;
        let fits =
            |has: &ChartYaml| Version::parse(&has.version).is_some_and(|has| range.allows(&has));
        let unfit = |has: &ChartYaml| Error::NoVersion {
            chart: what.clone(),
            wanted: wanted.version.clone(),
            newest: has.version.clone(),
        };
        let kept = |has: &Vendored, version: &str| Met {
            version: version.into(),
            file: has.file.clone(),
            content: None,
        };
        let mut namesakes = vendored
            .iter()
            .filter(|has| has.metadata.name == wanted.name);
        let fitting = namesakes.clone().find(|has| fits(&has.metadata));

        if wanted.repository.is_empty() {
            return match (fitting, namesakes.next()) {
                (Some(has), _) => Ok(kept(has, &wanted.version)),
                (None, Some(has)) => Err(unfit(&has.metadata)),
                (None, None) => Err(Error::invalid(
                    what,
                    "has no repository and is not in charts/; add either",
                )),
            };
        }
        if let Some(path) = wanted.repository.strip_prefix("file://") {
            let dir = parent.original.join(path);
            let (has, bytes) = parent.on_thread(move |parent| parent.package(&dir)).await?;
            return fits(&has)
                .then(|| Met::packed(&has.name, &has.version, bytes))
                .ok_or_else(|| unfit(&has));
        }
        if let Some(has) = fitting.filter(|_| Version::is_exact(&wanted.version)) {
            return Ok(kept(has, &has.metadata.version));
        }
        if !wanted.repository.contains("://") {
            return Err(Error::invalid(
                what,
                "its repository must be a URL, or @ and an alias",
            ));
        }
        let remote = Wanted {
            chart: wanted.name.clone(),
            repo: Some(wanted.repository.clone()),
            version: Some(wanted.version.clone()),
            devel: false,
            login: if wanted.repository.starts_with("oci://") {
                login.clone()
            } else {
                Login::default()
            },
        };
        let archive = self.fetch(&remote).await?;
        Ok(
            match namesakes.find(|has| has.metadata.version == archive.version) {
                Some(has) => kept(has, &archive.version),
                None => Met::packed(&archive.name, &archive.version, archive.bytes),
            },
        )
    }
}
