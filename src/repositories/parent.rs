//! A chart that declares dependencies: what it asks for, and what is in its `charts/`.

use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::Error;
use crate::chart::metadata::{self, ChartYaml, Dependency, Lock};
use crate::chart::{ChartFiles, read_optional};
use crate::config::Limits;
use crate::task::blocking;
use crate::workspace::{Kind, Tree};

/// A chart that declares dependencies.
#[derive(Clone)]
pub struct Parent {
    pub tree: Tree,
    pub dir: PathBuf,
    /// Where its `file://` paths start.
    pub original: PathBuf,
    pub limits: Limits,
    /// `apiVersion: v1`, whose lock file is `requirements.lock`.
    pub legacy: bool,
    /// The file that holds `declared`, for errors.
    pub file: String,
    pub declared: Vec<Dependency>,
}

/// A chart that is in `charts/` already.
pub struct Vendored {
    pub file: PathBuf,
    packed: bool,
    pub metadata: ChartYaml,
}

/// What meets one dependency.
pub struct Met {
    pub version: String,
    /// Its name in `charts/`.
    pub file: PathBuf,
    /// `None` if it is there already.
    pub content: Option<Bytes>,
}

impl Met {
    pub fn packed(name: &str, version: &str, bytes: Bytes) -> Self {
        Self {
            version: version.into(),
            file: format!("{name}-{version}.tgz").into(),
            content: Some(bytes),
        }
    }
}

impl Parent {
    /// `None` for a chart without dependencies, which costs two small reads and no parsing.
    pub fn read(tree: &Tree, dir: &Path, limits: Limits) -> Result<Option<Self>, Error> {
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

    pub async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let parent = self.clone();
        blocking(move || work(&parent)).await
    }

    /// The lock file, and its name for errors.
    pub fn lock(&self) -> Result<Option<(String, Lock)>, Error> {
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
    pub fn vendored(&self) -> Result<Vec<Vendored>, Error> {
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

    pub fn package(&self, dir: &Path) -> Result<(ChartYaml, Bytes), Error> {
        let metadata = ChartYaml::of_directory(&self.tree, dir, &self.limits)?;
        let bytes = ChartFiles::read(&self.tree, dir, &self.limits)?.pack(&metadata.name)?;
        Ok((metadata, bytes))
    }

    pub fn write(
        &self,
        met: &[Met],
        vendored: &[Vendored],
        lock: Option<Lock>,
    ) -> Result<(), Error> {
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
