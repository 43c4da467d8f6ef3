//! Follows a kustomization's references, to learn which files kustomize will read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::copy::Files;
use super::fields::{self, HelmChart, PLUGIN_FIELDS, References, Role};
use super::{ksops, mistakes};
use crate::manifest::{self, Content, Node, Scalar};
use crate::repositories::Wanted;
use crate::request::{Error, Target};
use crate::source::encrypted::Encrypted;
use crate::source::generator::{is_generator, warn_if_generator};
use crate::workspace::{Kind, PathError, lexical};
use crate::{sops, text};

/// What kustomize looks for in a directory.
pub const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

const MAX_DEPTH: usize = 100;

/// Where to start, and what to decrypt.
#[derive(Clone)]
pub struct Start {
    /// The kustomization's directory.
    pub dir: PathBuf,
    /// The directory that no reference may leave.
    pub boundary: PathBuf,
    /// Whether only the files of ksops generators are decrypted.
    pub only_ksops: bool,
}

/// What a kustomization is made of.
#[derive(Default)]
pub struct Followed {
    pub files: Files,
    /// Those of the files that may hold ciphertext.
    pub encrypted: BTreeMap<PathBuf, Encrypted>,
    /// Those of them whose plaintext names further files.
    pub awaited: BTreeSet<PathBuf>,
    /// What each file is for, but for those that name others.
    pub roles: BTreeSet<(Role, PathBuf)>,
    pub has_ksops: bool,
    /// Whether kustomize will fetch a base or a file.
    pub is_remote: bool,
    pub runs_helm: bool,
    /// The charts that kustomize will pull.
    pub pulled: Vec<Wanted>,
    /// Whether a kustomization makes a plugin's configuration, and so may change what it names.
    pub builds_plugins: bool,
    /// The first reference that could not be followed.
    pub fault: Option<Error>,
}

/// `opened` has the plaintext of the files that earlier walks awaited. Blocks.
pub fn follow(target: &Target, start: &Start, opened: &BTreeMap<PathBuf, Bytes>) -> Followed {
    let mut walk = Walk {
        target,
        start,
        opened,
        found: Followed::default(),
        visited: BTreeSet::new(),
        kept: BTreeSet::new(),
        depth: 0,
        size: 0,
    };
    let walked = walk.kustomization(&start.dir, None);
    walk.note(walked);
    walk.found
}

struct Walk<'a> {
    target: &'a Target,
    start: &'a Start,
    opened: &'a BTreeMap<PathBuf, Bytes>,
    found: Followed,
    visited: BTreeSet<(PathBuf, Option<PathBuf>)>,
    /// The kinds of the resources that stay encrypted for their operators.
    kept: BTreeSet<String>,
    depth: usize,
    size: usize,
}

/// Where a reference stands.
#[derive(Clone, Copy)]
struct Referrer<'a> {
    file: &'a Path,
    /// What its paths start from.
    root: &'a Path,
    /// If its resources are plugins, the directory of the kustomization that uses them.
    plugins_of: Option<&'a Path>,
}

impl Walk<'_> {
    /// A fault does not end the walk: whether it matters may depend on what else is found.
    fn note(&mut self, result: Result<(), Error>) {
        self.found.fault = self.found.fault.take().or(result.err());
    }

    fn shown(&self, path: &Path) -> String {
        self.target.tree().display(path)
    }

    fn kustomization(&mut self, dir: &Path, plugins_of: Option<&Path>) -> Result<(), Error> {
        let dir = &self.place(dir)?;
        let visit = (dir.clone(), plugins_of.map(Path::to_owned));
        if !self.visited.insert(visit) {
            return Ok(());
        }
        self.found.files.dirs.insert(dir.clone());
        for file in NAMES.map(|name| dir.join(name)) {
            if self.target.tree().kind(&file)? != Kind::File {
                continue;
            }
            let Some((real, text)) = self.read_text(&file)? else {
                continue;
            };
            let from = Referrer {
                file: &file,
                root: dir,
                plugins_of,
            };
            let mut documents = self.parse(&file, &text)?;
            let Some(root) = documents.first_mut() else {
                continue;
            };
            self.references(from, References::of_kustomization(root));
            if adopt_inline(root) {
                self.found
                    .files
                    .contents
                    .insert(real, root.to_yaml().into());
            }
        }
        Ok(())
    }

    fn references(&mut self, from: Referrer, references: References) {
        for (role, spelled) in references.files {
            let followed = self.reference(from, role, spelled);
            self.note(followed);
        }
        for chart in &references.charts {
            let followed = self.chart(from, chart);
            self.note(followed);
        }
    }

    fn reference(&mut self, from: Referrer, role: Role, spelled: &str) -> Result<(), Error> {
        if matches!(role, Role::Plugin | Role::Patch) && is_inline(spelled) {
            if role == Role::Plugin {
                let documents = self.parse(from.file, spelled)?;
                self.plugins(from.file, from.root, &documents)?;
            }
            return Ok(());
        }
        if !role.is_ksops() && may_be_remote(spelled) {
            self.found.is_remote = true;
            // A local file can have such a name too.
            if self.target.tree().kind(&from.root.join(spelled)).ok() == Some(Kind::Missing) {
                return Ok(());
            }
        }
        let path = self.locate(from, spelled)?;
        let plugins_of = match role {
            Role::Plugin => Some(from.root),
            Role::Resource => from.plugins_of,
            _ => None,
        };
        match (self.target.tree().kind(&path)?, plugins_of) {
            (Kind::Missing, _) if role == Role::Values => Ok(()),
            (Kind::Missing, _) => Err(Error::Input(format!(
                "{} names {spelled}, which does not exist; check the path, and that the file is committed",
                self.shown(from.file)
            ))),
            (Kind::Directory, _) if matches!(role, Role::Resource | Role::Plugin) => {
                self.found.builds_plugins |= plugins_of.is_some();
                self.deeper(&path, |walk| walk.kustomization(&path, plugins_of))
            }
            (_, Some(root)) => self.plugin_file(&path, root),
            (_, None) => self.file(&path, role),
        }
    }

    fn deeper(
        &mut self,
        dir: &Path,
        walk: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::Input(format!(
                "{} is more than {MAX_DEPTH} references deep; flatten the kustomization",
                self.shown(dir)
            )));
        }
        self.depth += 1;
        let walked = walk(self);
        self.depth -= 1;
        walked
    }

    fn file(&mut self, path: &Path, role: Role) -> Result<(), Error> {
        let (real, bytes) = self.read(path)?;
        self.found.roles.insert((role, real.clone()));
        if !matches!(role, Role::Data | Role::Values) {
            self.warn_if_empty(&real, &bytes);
        }
        if role == Role::Resource {
            warn_if_generator(&self.shown(&real), &bytes, &self.target.scope);
        }
        if !sops::may_be_encrypted(&bytes) || self.start.only_ksops && !role.is_ksops() {
            return Ok(());
        }
        // A patch may bring ciphertext for a resource whose own `sops` block covers it.
        if role == Role::Patch && !self.kept.is_empty() && !has_metadata(&bytes) {
            return Ok(());
        }
        let name = self.shown(&real);
        let encrypted = match role {
            Role::Resource => Encrypted::manifests(name, bytes, |_| true),
            Role::Patch => Encrypted::manifests(name, bytes, |kind| self.kept.contains(kind)),
            _ => Encrypted::whole(name, bytes),
        };
        self.kept.extend(encrypted.kept().cloned());
        let kept = encrypted.kept().count();
        match self.found.encrypted.insert(real, encrypted) {
            Some(earlier) if earlier.kept().count() != kept => Err(Error::Input(format!(
                "{} is both a resource that stays encrypted for its operator and a file to decrypt; use a copy for one",
                self.shown(path)
            ))),
            _ => Ok(()),
        }
    }

    /// A failed `sops encrypt > FILE` leaves such a file, and kustomize passes over it.
    fn warn_if_empty(&self, path: &Path, bytes: &[u8]) {
        if bytes.trim_ascii().is_empty() {
            let message = format!(
                "{} is empty; restore it, or take it out of the kustomization",
                self.shown(path)
            );
            self.target.scope.warnings.add("empty-file", message);
        }
    }

    fn plugin_file(&mut self, path: &Path, root: &Path) -> Result<(), Error> {
        let Some((real, text)) = self.read_text(path)? else {
            return Ok(());
        };
        self.warn_if_empty(&real, text.as_bytes());
        let mut documents = self.parse(path, &text)?;
        self.plugins(path, root, &documents)?;
        if let Some(adopted) = ksops::adopt_all(&mut documents) {
            self.found.files.contents.insert(real, adopted.into());
        }
        Ok(())
    }

    fn plugins(&mut self, file: &Path, root: &Path, documents: &[Node]) -> Result<(), Error> {
        let from = Referrer {
            file,
            root,
            plugins_of: None,
        };
        for plugin in documents {
            let kind = fields::text(plugin, "kind");
            if fields::text(plugin, "apiVersion") == "builtin" {
                self.references(from, References::of_builtin(plugin));
            } else if is_generator(plugin) {
                self.found.has_ksops = true;
                mistakes::check_generator(plugin, &self.shown(file), &self.target.scope)?;
                self.references(from, References::of_ksops(plugin));
            } else if kind == "List" {
                self.plugins(file, root, fields::list(plugin, "items"))?;
            } else {
                self.note(Err(Error::Input(format!(
                    "{} configures the kustomize plugin {kind:?}; only built-in plugins and ksops work here",
                    self.shown(file)
                ))));
            }
        }
        Ok(())
    }

    fn chart(&mut self, from: Referrer, chart: &HelmChart) -> Result<(), Error> {
        self.found.runs_helm = true;
        let dir = self.locate(from, &chart.dir())?;
        if self.target.tree().kind(&dir)? == Kind::Directory {
            self.whole_dir(&dir)?;
            let values = dir.join("values.yaml");
            if self.target.tree().kind(&values)? == Kind::File {
                self.file(&values, Role::Values)?;
            }
        } else if !chart.repo.is_empty() {
            let (name, repo) = if chart.repo.starts_with("oci://") {
                let repo = chart.repo.trim_end_matches('/');
                (format!("{repo}/{}", chart.name), None)
            } else {
                (chart.name.into(), Some(chart.repo.into()))
            };
            self.found.pulled.push(Wanted {
                chart: name,
                repo,
                version: Some(chart.version.to_owned()).filter(|it| !it.is_empty()),
                devel: chart.devel,
                ..Wanted::default()
            });
        }
        Ok(())
    }

    fn whole_dir(&mut self, dir: &Path) -> Result<(), Error> {
        let dir = self.place(dir)?;
        if !self.visited.insert((dir.join("*"), None)) {
            return Ok(());
        }
        self.found.files.dirs.insert(dir.clone());
        for name in self.target.tree().list(&dir)? {
            let path = dir.join(name);
            match self.target.tree().kind(&path)? {
                Kind::Directory => self.deeper(&path, |walk| walk.whole_dir(&path))?,
                Kind::File => drop(self.read(&path)?),
                Kind::Special | Kind::Missing => {}
            }
        }
        Ok(())
    }

    /// kustomize removes `..` from a path before it follows any link.
    fn locate(&self, from: Referrer, spelled: &str) -> Result<PathBuf, Error> {
        let path = lexical(&from.root.join(spelled));
        if spelled.starts_with('/') || !path.starts_with(&self.start.boundary) {
            let named = format!("{spelled}, which {} names,", self.shown(from.file));
            return Err(PathError::Outside(named).into());
        }
        Ok(path)
    }

    /// The path without links. The copy gets the links on the way, since they decide where `..` leads.
    fn place(&mut self, path: &Path) -> Result<PathBuf, Error> {
        let (tree, boundary) = (self.target.tree(), &self.start.boundary);
        let outside = || PathError::Outside(tree.display(path));
        let below = path.strip_prefix(boundary).map_err(|_| outside())?;
        if tree.resolve(path)? == path {
            return Ok(path.to_owned());
        }
        let mut real = boundary.clone();
        for part in below {
            let next = real.join(part);
            real = tree.resolve(&next)?;
            if !real.starts_with(boundary) {
                return Err(outside().into());
            } else if real != next {
                self.found.files.links.insert(next, real.clone());
            }
        }
        Ok(real)
    }

    /// Adds a file to the copy. Gives its path without links, and its committed bytes.
    fn read(&mut self, path: &Path) -> Result<(PathBuf, Bytes), Error> {
        let real = self.place(path)?;
        if let Some(bytes) = self.found.files.contents.get(&real) {
            return Ok((real, bytes.clone()));
        }
        let bytes = Bytes::from(self.target.read(&real)?);
        let limit = self.target.scope.config.limits.chart_size;
        self.size += bytes.len();
        if self.size as u64 > limit {
            return Err(Error::Path(PathError::TooLarge {
                path: format!("{} with all that it names", self.shown(&self.start.dir)),
                limit,
                setting: "limits.chartSize",
            }));
        }
        self.found
            .files
            .contents
            .insert(real.clone(), bytes.clone());
        Ok((real, bytes))
    }

    /// As [`Self::read`], for a file that names others. `None` until it has been decrypted.
    fn read_text(&mut self, path: &Path) -> Result<Option<(PathBuf, String)>, Error> {
        let (real, mut bytes) = self.read(path)?;
        if let Some(plaintext) = self.opened.get(&real) {
            bytes = plaintext.clone();
            self.found
                .files
                .contents
                .insert(real.clone(), bytes.clone());
        } else if sops::may_be_encrypted(&bytes) && !self.start.only_ksops {
            let encrypted = Encrypted::whole(self.shown(&real), bytes);
            self.found.encrypted.insert(real.clone(), encrypted);
            self.found.awaited.insert(real);
            return Ok(None);
        }
        Ok(Some((real, text::decode(&bytes).into_owned())))
    }

    fn parse<'t>(&self, file: &Path, text: &'t str) -> Result<Vec<Node<'t>>, Error> {
        let documents = manifest::documents(text).into_iter().map(|(_, root)| root);
        let documents: Result<_, _> = documents.collect();
        documents.map_err(|cause| Error::Input(format!("{}: {cause}", self.shown(file))))
    }
}

fn has_metadata(bytes: &[u8]) -> bool {
    let text = text::decode(bytes);
    let mut roots = manifest::documents(&text).into_iter();
    roots.any(|(_, root)| root.is_ok_and(|root| root.get(&["sops"]).is_some()))
}

/// Where kustomize takes a path or YAML.
fn is_inline(entry: &str) -> bool {
    entry.trim().contains('\n') || entry.trim_start().starts_with('{')
}

/// True of every spelling of a URL or a git repository. One that this missed would be a missing file.
fn may_be_remote(entry: &str) -> bool {
    let first = entry.split('/').next().unwrap_or(entry);
    first.contains([':', '@']) || first.eq_ignore_ascii_case("github.com")
}

/// [`ksops::adopt_all`] for the generators that are written into a kustomization.
fn adopt_inline(kustomization: &mut Node) -> bool {
    let Content::Mapping(entries) = &mut kustomization.content else {
        return false;
    };
    let mut changed = false;
    for (key, value) in entries {
        let lists_plugins = |name: &&str| name.eq_ignore_ascii_case(key.text());
        let Content::Sequence(items) = &mut value.content else {
            continue;
        };
        if !PLUGIN_FIELDS.iter().any(lists_plugins) {
            continue;
        }
        for item in items.iter_mut().filter(|item| is_inline(item.text())) {
            let text = item.text().to_owned();
            let documents = manifest::documents(&text).into_iter();
            let mut documents: Vec<_> = documents.filter_map(|(_, root)| root.ok()).collect();
            if let Some(adopted) = ksops::adopt_all(&mut documents) {
                *item = Scalar::string(adopted).into();
                changed = true;
            }
        }
    }
    changed
}
