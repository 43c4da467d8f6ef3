//! `helm dependency build` and `update`, without helm.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::StreamExt;

use super::Error;
use super::fetch::Wanted;
use super::given::Login;
use super::session::Session;
use super::version::{Range, Version};
use crate::chart::metadata::{self, ChartYaml, Dependency, Lock};
use crate::chart::{self, ChartFiles, read_optional};
use crate::config::Limits;
use crate::task::blocking;
use crate::workspace::{Kind, Tree};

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

/// A chart that declares dependencies.
#[derive(Clone)]
struct Parent {
    tree: Tree,
    dir: PathBuf,
    /// Where its `file://` paths start.
    original: PathBuf,
    limits: Limits,
    /// `apiVersion: v1`, whose lock file is `requirements.lock`.
    legacy: bool,
    /// The file that holds `declared`, for errors.
    file: String,
    declared: Vec<Dependency>,
}

/// A chart that is in `charts/` already.
struct Vendored {
    file: PathBuf,
    packed: bool,
    metadata: ChartYaml,
}

/// What meets one dependency.
struct Met {
    version: String,
    /// Its name in `charts/`.
    file: PathBuf,
    /// `None` if it is there already.
    content: Option<Bytes>,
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

/// `REPOSITORY/NAME` of each dependency of the chart in the trusted `dir`; none if it cannot
/// be read.
pub fn dependency_urls(dir: &Path) -> Vec<String> {
    let read = || {
        let tree = Tree::open(Path::new("/"), dir).ok()?;
        Parent::read(&tree, Path::new("."), Limits::default()).ok()?
    };
    let declared = read().into_iter().flat_map(|parent| parent.declared);
    declared
        .map(|dependency| {
            format!(
                "{}/{}",
                dependency.repository.trim_end_matches('/'),
                dependency.name
            )
        })
        .collect()
}

impl Met {
    fn packed(name: &str, version: &str, bytes: Bytes) -> Self {
        Self {
            version: version.into(),
            file: format!("{name}-{version}.tgz").into(),
            content: Some(bytes),
        }
    }
}

impl Parent {
    /// `None` for a chart without dependencies, which costs two small reads and no parsing.
    fn read(tree: &Tree, dir: &Path, limits: Limits) -> Result<Option<Self>, Error> {
        let [chart_file, requirements_file] =
            ["Chart.yaml", "requirements.yaml"].map(|name| dir.join(name));
        let Some(chart) = read_optional(tree, &chart_file, &limits)? else {
            return Ok(None);
        };
        let requirements = read_optional(tree, &requirements_file, &limits)?;
        if requirements.is_none() && memchr::memmem::find(&chart, b"dependencies").is_none() {
            return Ok(None);
        }
        let mut file = tree.display(&chart_file);
        let mut own: ChartYaml = metadata::parse(&file, &chart)?;
        if let Some(text) = requirements {
            let name = tree.display(&requirements_file);
            if let Some(declared) = metadata::parse::<ChartYaml>(&name, &text)?.dependencies {
                (file, own.dependencies) = (name, Some(declared));
            }
        }
        let Some(declared) = own.dependencies.filter(|declared| !declared.is_empty()) else {
            return Ok(None);
        };
        Ok(Some(Self {
            tree: tree.clone(),
            dir: tree.resolve(dir)?,
            original: dir.into(),
            limits,
            legacy: matches!(own.api_version.as_str(), "" | "v1"),
            file,
            declared,
        }))
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let parent = self.clone();
        blocking(move || work(&parent)).await
    }

    /// The lock file, and its name for errors.
    fn lock(&self) -> Result<Option<(String, Lock)>, Error> {
        for name in ["requirements.lock", "Chart.lock"] {
            let path = self.dir.join(name);
            if let Some(text) = read_optional(&self.tree, &path, &self.limits)? {
                let file = self.tree.display(&path);
                let lock: Option<Lock> = metadata::parse(&file, &text)?;
                return Ok(lock.map(|lock| (file, lock)));
            }
        }
        Ok(None)
    }

    /// Whatever in `charts/` is no chart is left for helm to judge.
    fn vendored(&self) -> Result<Vec<Vendored>, Error> {
        let (tree, charts) = (&self.tree, self.dir.join("charts"));
        if tree.kind(&charts)? == Kind::Missing {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        for name in tree.list(&charts)? {
            let (path, text) = (charts.join(&name), name.to_string_lossy());
            let packed = text.ends_with(".tgz");
            let metadata = if text.starts_with(['_', '.']) {
                continue;
            } else if packed {
                let bytes = read_optional(tree, &path, &self.limits)?.unwrap_or_default();
                ChartYaml::of_archive(&text, &bytes, &self.limits)
            } else {
                ChartYaml::of_directory(tree, &path, &self.limits)
            };
            found.extend(metadata.ok().map(|metadata| Vendored {
                file: name.into(),
                packed,
                metadata,
            }));
        }
        Ok(found)
    }

    fn package(&self, dir: &Path) -> Result<(ChartYaml, Bytes), Error> {
        let metadata = ChartYaml::of_directory(&self.tree, dir, &self.limits)?;
        let bytes = ChartFiles::read(&self.tree, dir, &self.limits)?.pack(&metadata.name)?;
        Ok((metadata, bytes))
    }

    fn write(&self, met: &[Met], vendored: &[Vendored], lock: Option<Lock>) -> Result<(), Error> {
        let charts = self.dir.join("charts");
        for (at, one) in met.iter().enumerate() {
            // Of two archives with one name, helm keeps the later.
            let last = met[at + 1..].iter().all(|later| later.file != one.file);
            if let (true, Some(content)) = (last, &one.content) {
                self.replace(&charts.join(&one.file), content)?;
            }
        }
        for has in vendored {
            let own = |declared: &Dependency| {
                declared.repository.is_empty() && declared.name == has.metadata.name
            };
            if has.packed
                && !met.iter().any(|met| met.file == has.file)
                && !self.declared.iter().any(own)
            {
                self.tree.remove_file(&charts.join(&has.file))?;
            }
        }
        let name = if self.legacy {
            "requirements.lock"
        } else {
            "Chart.lock"
        };
        lock.map_or(Ok(()), |lock| {
            self.replace(&self.dir.join(name), lock.to_yaml().as_bytes())
        })
    }

    /// Replaces a link, not what it points to.
    fn replace(&self, path: &Path, content: &[u8]) -> Result<(), Error> {
        match read_optional(&self.tree, path, &self.limits)? {
            Some(old) if old == content => return Ok(()),
            Some(_) => self.tree.remove_file(path)?,
            None => {}
        }
        Ok(self.tree.write(path, content)?)
    }
}
